//! What a result says of a backend that has only some of a model's steps, with `rest=` for the others.

use std::collections::BTreeSet;

use etalon_host::{Failure, TimeSplit, Worker};
use etalon_ops::Scheduled;
use etalon_results::Rest;

/// Why such a backend is unsupported, if it takes no step.
pub(super) const NO_STEP: &str =
    "it has none of the model's steps, so the time would not be its own at all";

/// Those of some steps that the worker's own backend takes. Their buffers are allocated.
pub(super) fn own_steps<'s>(
    worker: &mut Worker,
    steps: &[&'s Scheduled],
) -> Result<Vec<&'s Scheduled>, Failure> {
    let takes = worker.takes(steps.iter().map(|one| one.step.clone()).collect())?;
    Ok(steps.iter().zip(takes).filter(|(_, takes)| *takes).map(|(one, _)| *one).collect())
}

/// With no times yet.
pub(super) fn describe(backend: &str, own: &[&Scheduled], all: usize) -> Rest {
    let mut nodes = Vec::from_iter(own.iter().map(|one| one.origin.name.clone()));
    nodes.dedup();
    let ops = BTreeSet::from_iter(own.iter().map(|one| one.case.op().name.to_owned()));
    Rest {
        backend: backend.to_owned(),
        own_steps: own.len(),
        steps: all,
        ops: ops.into_iter().collect(),
        nodes,
        ..Rest::default()
    }
}

/// Notes how the time of the runs since the last call was split.
pub(super) fn note_split(worker: &mut Worker, rest: &mut Option<Rest>) -> Result<(), Failure> {
    let Some(rest) = rest else { return Ok(()) };
    let TimeSplit { guest, copies, all } = worker.time_split()?;
    let share = |part: std::time::Duration| (!all.is_zero()).then(|| part.div_duration_f64(all));
    (rest.own_share, rest.copy_share) = (share(guest), share(copies));
    Ok(())
}
