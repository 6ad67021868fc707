//! The finding `special-values`: calls on NaN and infinities, in `etalon check`.

use std::cell::LazyCell;

use etalon_host::Mapped;
use etalon_ops::Case;
use etalon_reference::Special;
use etalon_results::FindingKind::SpecialValues;

use super::OpState;
use crate::error::Interrupted;
use crate::random::Stream;
use crate::verify::special::SpecialInputs;
use crate::verify::{InputKind, Layout, stage, stray};
use crate::workload::live;

/// A run of up to so many cases makes every call on each. A larger one spreads the calls over its cases.
pub(super) const FEW_CASES: usize = 32;
/// Work is counted in bytes of operands, and 32 FLOPs count as one. Beyond this, one case in a few has a call.
const LITTLE_WORK: f64 = (1 << 14) as f64;
const ONE_CASE_IN: usize = 4;
/// Beyond this none has, since every element is compared, with no projection.
const MOST_WORK: f64 = (1 << 24) as f64;

/// Takes backends that are prepared for the case through its special values. The first stream is of the
/// dense inputs that those are put among.
pub(super) fn check(
    layout: &Layout,
    Mapped { staged, returned }: &mut Mapped,
    makes_all: bool,
    [of_dense, stream]: [Stream; 2],
    states: &mut [OpState],
) -> Result<(), Interrupted> {
    let calls = calls(&layout.case, makes_all, stream.branch(0));
    if calls.is_empty() || live(states).next().is_none() {
        return Ok(());
    }
    stage(layout, InputKind::Dense, of_dense, staged);
    let dense = (calls.len() > 1).then(|| staged[layout.extent()].to_vec());
    for (special, operand) in calls {
        dense.iter().for_each(|dense| staged[layout.extent()].copy_from_slice(dense));
        let own = stream.branch(special as u64).branch(operand as u64);
        let Some(inputs) = SpecialInputs::stage(layout, special, operand, own, staged) else {
            continue;
        };
        for allowance in super::checks::allowances(states.iter()) {
            let allowed = LazyCell::new(|| inputs.allowed(layout, allowance, staged));
            for state in live(states).filter(|state| state.session.allowance() == allowance) {
                state.call_once(layout, returned)?;
                let [before, after] = [&staged[..], returned].map(|side| layout.buffers(side));
                if let Some(fault) =
                    state.is_live().then(|| stray::first(layout, &before, &after)).flatten()
                {
                    state.session.wrong(fault);
                }
                if !state.is_live() {
                    state.session.add_context(format_args!("with {}", inputs.description));
                } else if let Some(detail) = inputs.difference(layout, &allowed, returned) {
                    state.find(SpecialValues, detail);
                }
            }
        }
    }
    Ok(())
}

/// The kind of each call, and the operand that holds its special values. Each call has the same
/// inputs whichever others are made, so the command of one result repeats its finding.
fn calls(case: &Case, makes_all: bool, stream: Stream) -> Vec<(Special, usize)> {
    let of_kind =
        |special: Special| special.operands(case).into_iter().map(move |at| (special, at));
    let mut calls = Vec::from_iter(Special::ALL.into_iter().flat_map(of_kind));
    let cost = case.signature().cost;
    let work = cost.flops / 32.0 + cost.bytes;
    stream.shuffle(&mut calls);
    if work > MOST_WORK {
        calls.clear();
    } else if !makes_all && work > LITTLE_WORK {
        calls.truncate(usize::from(stream.below(0, ONE_CASE_IN) == 0));
    } else if !makes_all {
        let first = |is_nan| calls.iter().copied().find(|call| (call.0 == Special::Nan) == is_nan);
        calls = [true, false].into_iter().filter_map(first).collect();
    }
    calls
}
