//! Hardware counters, read around calls of their own so that no timed call pays for them.

use std::time::Duration;

use etalon_results::Counters;

use super::{BenchmarkState, Workload};
use crate::error::Interrupted;
use crate::timing::burst::calls_in;

/// Long enough that the request itself is a thousandth of what is counted.
const BURST: Duration = Duration::from_millis(20);

pub(super) fn count<W: Workload>(
    workload: &W,
    state: &mut BenchmarkState<W::Own>,
) -> Result<(), Interrupted> {
    if !state.session.backend.has_counters {
        return Ok(());
    }
    let (own, call) = (&state.own, state.quickest_call);
    state.counters = state.session.turn(|worker| {
        let call = workload.burst(own, worker, calls_in(BURST / 10, call))?.per_call();
        let counters = worker.counters();
        let calls = workload.burst(own, worker, calls_in(BURST, call))?.calls as f64;
        let [cycles, instructions, cache_misses, branch_misses] =
            counters.read().map(|count| Some(count? / calls));
        Ok(Counters { cycles, instructions, cache_misses, branch_misses })
    })?;
    Ok(())
}
