//! Sums up a workload's cases, and orders those of a large one as a priority sample.

use std::cmp::Reverse;

use etalon_ops::{Cost, Registry};
use etalon_results::{Sampling, Weight, WorkloadInfo};

use super::Selected;
use crate::random::Stream;

/// A workload of no more cases is measured whole.
pub const NEVER_SAMPLED: usize = 100;
/// A call's nanoseconds, and those of each operation and byte. Only their proportions matter, and a poor guess only
/// widens the error.
const NOMINAL_NS: [f64; 3] = [50.0, 0.02, 0.1];

/// Gives the workload of the cases that have a weight, if any has. `notes` is what their file says beside them.
pub(super) fn sum_up(cases: &[Selected], notes: WorkloadInfo) -> Option<WorkloadInfo> {
    let weights = cases.iter().filter_map(|case| case.weight);
    let Weight { count, recorded_ns, .. } = weights.clone().reduce(Weight::plus)?;
    let program = notes.program.filter(|_| recorded_ns.is_some());
    Some(WorkloadInfo { cases: weights.count(), calls: count, recorded_ns, program, ..notes })
}

/// Puts a large workload's cases in the order of falling priority, after any others.
pub fn prioritise(
    registry: &Registry,
    cases: &mut [Selected],
    workload: &mut WorkloadInfo,
    seed: u64,
) {
    if !workload.has_counts || workload.cases <= NEVER_SAMPLED {
        return;
    }
    let mut total = 0u64;
    for (index, case) in cases.iter_mut().enumerate() {
        let Some(weight) = case.weight else { continue };
        let size =
            weight.recorded_ns.filter(|_| workload.recorded_ns.is_some()).unwrap_or_else(|| {
                let Cost { flops, bytes, .. } = case.case_in(registry).signature().cost;
                (weight.count as f64
                    * (NOMINAL_NS[0] + NOMINAL_NS[1] * flops + NOMINAL_NS[2] * bytes))
                    as u64
            });
        let (size, uniform) =
            (size.max(1), (Stream(seed).bits(index as u64) as f64 + 1.0) / 2f64.powi(64));
        let priority = ((size as f64 / uniform) as u64).max(size.saturating_add(1));
        case.weight = Some(Weight { sampling: Some(Sampling { size, priority }), ..weight });
        total = total.saturating_add(size);
    }
    cases.sort_by_key(|case| {
        case.weight.and_then(|own| own.sampling).map(|own| Reverse(own.priority))
    });
    workload.size = Some(total);
}
