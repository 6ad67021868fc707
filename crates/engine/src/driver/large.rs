//! `check --large`: runs each large case that the memory allows, and says which it has left out.

use std::collections::{BTreeMap, BTreeSet};

use bytesize::ByteSize;
use etalon_ops::{Case, Tensor, join};
use etalon_results::{Record, Run};

use crate::Error;
use crate::backend::{BackendInstance, RunContext};
use crate::config::machine;
use crate::output::records;
use crate::workload::op::{OpWorkload, VerdictCache, most_memory};

/// From 2^24 elements of f32 on, a case gets a single call.
const LEAST_BYTES: f64 = (1 << 26) as f64;
/// Most of the time goes on touching new memory.
const SECONDS_A_BYTE: f64 = 6e-10;
const OPS_NAMED: usize = 4;

/// The large cases of a run.
pub(super) struct LargeCases {
    /// The bytes that the user allows; none without `--large`.
    limit: Option<u64>,
    /// By the whole bits of the elements that the largest operand spans.
    left_out: BTreeMap<u32, LeftOut>,
    /// The least memory that a case which was left out could have had.
    least_allowed: u64,
}

#[derive(Default)]
struct LeftOut {
    ops: BTreeSet<&'static str>,
    least_needed: Option<u64>,
}

fn shown(bytes: u64) -> String {
    ByteSize(bytes).display().si().to_string()
}

impl LargeCases {
    pub(super) fn new(limit: Option<u64>) -> LargeCases {
        LargeCases { limit, left_out: BTreeMap::new(), least_allowed: u64::MAX }
    }

    /// Whether a case is one of them.
    pub(super) fn has(&self, case: &Case) -> bool {
        let tensors = case.signature().tensors.iter();
        self.limit.is_some() && tensors.map(Tensor::footprint).sum::<f64>() >= LEAST_BYTES
    }

    /// Other programs come and go, so this is asked before each case. A quarter is left for them.
    fn allowed(&self) -> Result<u64, Error> {
        Ok((machine::describe()?.1 / 4 * 3).min(self.limit.unwrap_or(u64::MAX)))
    }

    /// Roughly the seconds that one of them takes, on so many backends.
    pub(super) fn seconds(&self, case: &Case, backends: usize) -> f64 {
        let needed = most_memory(case, backends);
        if self.allowed().is_ok_and(|allowed| needed > allowed) {
            0.0
        } else {
            needed as f64 * SECONDS_A_BYTE
        }
    }

    pub(super) fn check(
        &mut self,
        context: &RunContext,
        run: &Run,
        case: Case,
        backends: &mut [&mut BackendInstance],
    ) -> Result<Vec<Record>, Error> {
        let (needed, mut allowed) = (most_memory(&case, backends.len()), self.allowed()?);
        if needed > allowed {
            // The exchange may still hold the case before.
            context.exchange.map(1)?;
            allowed = self.allowed()?;
        }
        let (fits, mut verdicts) = (needed <= allowed, VerdictCache::default());
        if !fits {
            self.note(&case, needed, allowed);
        }
        let mut workload = OpWorkload::large(context, run, case, fits, &mut verdicts)?;
        let states = match fits {
            true => workload.check_once(backends),
            false => OpWorkload::leave_out(backends, "left out for lack of memory"),
        };
        workload.check_op_file()?;
        Ok(records(run, &workload, &states))
    }

    fn note(&mut self, case: &Case, needed: u64, allowed: u64) {
        let elements = |tensor: &Tensor| tensor.footprint() as u64 / tensor.dtype.size() as u64;
        let most = case.signature().tensors.iter().map(elements).max().unwrap_or(1);
        let own = self.left_out.entry(most.ilog2()).or_default();
        own.ops.insert(case.op().name);
        own.least_needed = Some(own.least_needed.map_or(needed, |least| least.min(needed)));
        self.least_allowed = self.least_allowed.min(allowed);
    }

    /// The sizes that were left out, if any were.
    pub(super) fn warning(&self) -> Option<String> {
        let sizes = self.left_out.iter().map(|(bits, LeftOut { ops, least_needed })| {
            let more = ops.len().saturating_sub(OPS_NAMED);
            let more = if more > 0 { format!(" and {more} more") } else { String::new() };
            let (ops, least) =
                (join(ops.iter().take(OPS_NAMED), ", "), least_needed.unwrap_or_default());
            format!("2^{bits} elements ({ops}{more}; {} or more)", shown(least))
        });
        (!self.left_out.is_empty()).then(|| {
            format!(
                "for lack of memory, --large left out sizes past {}; it could use {}, and each \
                 backend of a run adds to the need",
                join(sizes, ", "),
                shown(self.least_allowed)
            )
        })
    }
}
