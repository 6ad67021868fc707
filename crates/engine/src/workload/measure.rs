//! Takes backends through a workload: set up, verify, calibrate, time in turns, verify again, audit.

use std::time::Duration;

use super::{BenchmarkState, Workload, audit, counters, side_effects};
use crate::backend::BackendInstance;
use crate::error::Interrupted;
use crate::timing::caching::Headline;
use crate::timing::{interleave, probes};

/// The state of each backend at the end or, if the run is interrupted, of those whose verdict was
/// already known. After the last workload of their workers, the backends are closed.
pub(crate) fn measure<'a, W: Workload>(
    workload: &mut W,
    backends: &'a mut [&mut BackendInstance],
    is_last: bool,
) -> Vec<BenchmarkState<'a, W::Own>> {
    let backends = backends.iter_mut().map(|backend| &mut **backend).collect();
    measure_in_turns(vec![(workload, backends)], is_last).swap_remove(0)
}

/// A workload, and the state of each of its backends.
type Entry<'w, 'a, W> = (&'w mut W, Vec<BenchmarkState<'a, <W as Workload>::Own>>);

/// The same for several workloads, each with workers of its own. All take turns, on the schedule of the first.
pub(crate) fn measure_in_turns<'a, W: Workload>(
    all: Vec<(&mut W, Vec<&'a mut BackendInstance>)>,
    is_last: bool,
) -> Vec<Vec<BenchmarkState<'a, W::Own>>> {
    let entry = |(workload, backends): (_, Vec<_>)| {
        (workload, backends.into_iter().map(BenchmarkState::new).collect())
    };
    let mut all: Vec<Entry<W>> = all.into_iter().map(entry).collect();
    let done = verify_and_time(&mut all);
    for (_, states) in &mut all {
        match done {
            // An interrupt here comes too late to take anything from these results.
            Ok(()) if is_last => _ = states.iter_mut().try_for_each(|state| state.session.close()),
            Ok(()) => {}
            Err(Interrupted) => states.retain(|state| !state.is_live()),
        }
    }
    all.into_iter().map(|(_, states)| states).collect()
}

fn verify_and_time<W: Workload>(all: &mut [Entry<W>]) -> Result<(), Interrupted> {
    let mut allocated = Vec::new();
    for (workload, states) in &mut *all {
        states.iter_mut().try_for_each(|state| workload.set_up(state))?;
        workload.verify(states)?;
        allocated.push(side_effects::allocated(*workload, states)?);
    }
    let (headlines, mut is_caching) = (time(all)?, false);
    for (((workload, states), allocated), headlines) in all.iter_mut().zip(allocated).zip(headlines)
    {
        side_effects::find_leaks(*workload, states, &allocated)?;
        workload.verify_again(states)?;
        is_caching |= audit::find_caching(*workload, states, &headlines)?;
    }
    if is_caching {
        // All take their turns again, since a speed-up pairs the blocks of one round.
        for (workload, states) in &mut *all {
            let all = vec![true; states.len()];
            workload.restore_inputs(states, &all)?;
        }
        time(all)?;
        all.iter_mut().try_for_each(|(workload, states)| workload.verify_again(states))?;
    }
    all.iter_mut().try_for_each(|(workload, states)| {
        workload.finish(states)?;
        side_effects::settle(*workload, states)
    })
}

/// Times the backends in turns. Gives what the audit needs of each that has passed, if anything is timed.
fn time<W: Workload>(all: &mut [Entry<W>]) -> Result<Vec<Vec<Option<Headline>>>, Interrupted> {
    let Some(schedule) = all[0].0.schedule() else {
        return Ok(all.iter().map(|_| Vec::new()).collect());
    };
    let (mut places, mut trial_times, mut before) = (Vec::new(), Vec::new(), Vec::new());
    for (entry, (workload, states)) in all.iter_mut().enumerate() {
        for (index, state) in states.iter_mut().enumerate() {
            places.push((entry, index));
            trial_times.push(calibrate(*workload, state)?);
            before.push(audit::usage(state)?.unwrap_or_default());
        }
    }
    let mut timed = vec![Duration::ZERO; places.len()];
    let blocks = interleave(&schedule, &trial_times, |place, round, trials| {
        let (workload, states) = &mut all[places[place].0];
        let block = workload.time_block(&mut states[places[place].1], round, trials)?;
        timed[place] += block.iter().flat_map(|block| &block.samples).map(|one| one.host).sum();
        Ok(block)
    })?;
    let mut each = blocks.into_iter().zip(before).zip(timed);
    let mut headlines = Vec::new();
    for (workload, states) in all {
        if states.iter().any(|state| state.fresh.is_some()) {
            workload.verify_fresh(states)?;
            let due = Vec::from_iter(states.iter().map(|state| state.fresh.is_some()));
            workload.restore_inputs(states, &due)?;
        }
        let audit = |(state, ((blocks, before), timed)): (&mut BenchmarkState<W::Own>, _)| {
            state.blocks = blocks;
            let headline = audit::clock_and_cpus(*workload, state, before, timed)?;
            counters::count(*workload, state).map(|()| headline)
        };
        headlines.push(states.iter_mut().zip(&mut each).map(audit).collect::<Result<_, _>>()?);
    }
    Ok(headlines)
}

/// About how long a trial takes; none if the backend has failed.
fn calibrate<W: Workload>(
    workload: &mut W,
    state: &mut BenchmarkState<W::Own>,
) -> Result<Option<Duration>, Interrupted> {
    let (call, own) = (state.quickest_call, &state.own);
    let probed = state.session.turn(|worker| {
        probes::early_sync(call, |calls| workload.sample_sync(own, worker, calls))
    })?;
    let Some(whole_call) = probed else { return Ok(None) };
    whole_call.inspect(|_| state.warn(probes::EARLY_SYNC));
    let (fresh, fresh_call) =
        state.session.backend.fresh_cases.get(&workload.id()).copied().unzip();
    state.fresh = fresh;
    workload.calibrate(state, fresh_call.or(whole_call).unwrap_or(call), whole_call.is_some())
}
