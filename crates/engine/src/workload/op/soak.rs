//! `check --soak`: call after call, each of which is verified, for faults that show only now and then.

use std::time::{Duration, Instant};

use etalon_host::{Failure, Mapped, Worker};
use etalon_reference::{Allowance, Math};

use super::OpState;
use super::calls::call_into;
use crate::backend::SoakBudget;
use crate::error::Interrupted;
use crate::random::Stream;
use crate::verify::{InputKind, Layout, Verifier, restage};
use crate::workload::live;

/// The calls on each set of values. A repeat of the same bits needs no reference, so most are quick.
const CALLS_OF_A_SET: u64 = 64;
/// After a wrong call, it goes on for so many more wrong ones, or so long, to learn how often they come.
const ENOUGH_WRONG: u64 = 10;
const LONGEST_COUNT: Duration = Duration::from_secs(1);

/// How the reason of a fault that a soak has found begins.
pub(crate) const SOAK_FAULT: &str = "wrong in";

/// Gives each backend its share of what is left of its soak.
pub(super) fn spend_budgets(
    layout: &Layout,
    memory: &mut Mapped,
    stream: Stream,
    states: &mut [OpState],
) -> Result<(), Interrupted> {
    for state in live(states).filter(|state| state.session.backend.soak.cases > 0) {
        let (SoakBudget { time, cases }, started) = (state.session.backend.soak, Instant::now());
        let mut kinds = InputKind::of_case(&layout.case, true, state.session.math() == Math::F16);
        kinds.push(InputKind::Dense);
        let (inputs, length) =
            ((&kinds[..], state.session.allowance()), Length::Time(time / cases));
        let soak = state
            .session
            .turn(|worker| Soak::of(worker, layout, memory, inputs, stream, length))?;
        state.session.add_context("in a soak");
        state.session.backend.soak =
            SoakBudget { time: time.saturating_sub(started.elapsed()), cases: cases - 1 };
        state.own.soak_calls = soak.as_ref().map(|soak| soak.calls);
        soak.and_then(|soak| soak.fault()).into_iter().for_each(|fault| state.session.wrong(fault));
    }
    Ok(())
}

/// What came of many calls of one case.
#[derive(Debug, Default)]
pub(super) struct Soak {
    pub(super) calls: u64,
    wrong: u64,
    first_fault: Option<String>,
}

/// When a soak that finds nothing ends.
#[derive(Clone, Copy)]
pub(super) enum Length {
    Time(Duration),
    Calls(u64),
}

impl Soak {
    /// The worker must hold the case. The kinds of input take turns, each time with new values.
    pub(super) fn of(
        worker: &mut Worker,
        layout: &Layout,
        Mapped { staged, returned }: &mut Mapped,
        (kinds, allowance): (&[InputKind], Allowance),
        stream: Stream,
        length: Length,
    ) -> Result<Soak, Failure> {
        let (mut soak, started, mut found) = (Soak::default(), Instant::now(), None::<Instant>);
        for (set, &inputs) in kinds.iter().cycle().enumerate() {
            // Constants change with the kind alone, since new ones are prepared anew.
            restage(layout, inputs, [stream.branch(set as u64), stream], staged);
            let (verifier, mut right) =
                (Verifier::new(layout, inputs, allowance, staged, stream), Vec::new());
            for _ in 0..CALLS_OF_A_SET {
                call_into(worker, layout, returned)?;
                soak.calls += 1;
                if returned[layout.extent()] != right {
                    match verifier.verdict(returned, &[]).fault {
                        None => right = returned[layout.extent()].to_vec(),
                        Some(fault) => {
                            soak.wrong += 1;
                            soak.first_fault.get_or_insert(format!("{fault} [{inputs} inputs]"));
                            found.get_or_insert_with(Instant::now);
                        }
                    }
                }
                let is_over = match (found, length) {
                    (Some(found), _) => {
                        soak.wrong >= ENOUGH_WRONG || found.elapsed() >= LONGEST_COUNT
                    }
                    (None, Length::Time(time)) => started.elapsed() >= time,
                    (None, Length::Calls(calls)) => soak.calls >= calls,
                };
                if is_over {
                    return Ok(soak);
                }
            }
        }
        Ok(soak)
    }

    /// How often it was wrong, and how, if it ever was.
    pub(super) fn fault(&self) -> Option<String> {
        let Soak { calls, wrong, first_fault } = self;
        let period = (*calls as f64 / *wrong as f64).round();
        let fault = first_fault.as_ref()?;
        Some(format!("{SOAK_FAULT} {wrong} of {calls} calls, or about 1 in {period}: {fault}"))
    }
}
