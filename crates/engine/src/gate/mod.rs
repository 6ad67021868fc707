//! `etalon ab`: two backends meet on each case in one pair of fresh workers after another.
//!
//! Blocks of one pair share its memory layout, so only whole pairs count as independent. A sitting is
//! one pair's turn at all cases that are still open.

mod duel;

use std::time::{Duration, Instant};

use etalon_host::Trace;
use etalon_results::{GateInfo, Record, Run, Timing};

use self::duel::Duel;
use crate::api_log::save_api_logs;
use crate::contender::{Contender, Workshop};
use crate::ledger::Ledger;
use crate::measure::Passed;
use crate::one_case::run_case;
use crate::{Error, Event, Selected};

/// The seconds of timing that one worker gets for a case.
pub(crate) const SITTING_S: f64 = 0.02;
/// The cases that share their workers. A kill loses only those of them that are still open.
const AT_ONCE: usize = 16;

/// One case in one sitting.
pub(crate) struct Sitting<'a, 'b> {
    /// Among those that are being settled.
    pub(crate) case: usize,
    pub(crate) is_first: bool,
    /// Whether the workers have no more to do after it.
    pub(crate) is_last: bool,
    pub(crate) contenders: &'a mut [&'b mut Contender],
}

pub(crate) fn run_cases(
    gate: &GateInfo,
    due: &[(usize, &Selected)],
    workshop: &Workshop,
    ledger: &mut Ledger,
    contenders: &mut [Contender],
    tell: &mut dyn FnMut(Event),
) -> Result<(), Error> {
    let run =
        Run { timing: Timing { max_time_s: SITTING_S, ..ledger.run.timing }, ..ledger.run.clone() };
    let (folder, mut settled) = (ledger.folder().to_owned(), 0);
    for cases in due.chunks(AT_ONCE).take_while(|_| !workshop.is_interrupted()) {
        let mut passed = Vec::from_iter(cases.iter().map(|_| Passed::default()));
        let sit = |Sitting { case, is_first, is_last, contenders }: Sitting| {
            let ((index, selected), again) =
                (cases[case], (!is_first).then_some(&mut passed[case]));
            let mut records = run_case(workshop, &run, selected, contenders, is_last, again)?;
            if is_first || records.iter().any(|record| record.status.is_failure()) {
                save_api_logs(
                    &folder,
                    (index, &selected.id, selected.title()),
                    contenders,
                    &mut records,
                )?;
            }
            Ok(records)
        };
        tell(Event::Case { index: cases[0].0, done: settled as f64 / due.len() as f64 });
        let mut tell = |event: Event| {
            tell(event);
            settled += 1;
            if let Some(&(index, _)) = due.get(settled) {
                tell(Event::Case { index, done: settled as f64 / due.len() as f64 });
            }
        };
        settle(gate, cases.len(), workshop, ledger, contenders, sit, &mut tell)?;
    }
    Ok(())
}

/// Holds sittings until each of some cases is settled and stored, or the run is interrupted.
pub(crate) fn settle(
    gate: &GateInfo,
    cases: usize,
    workshop: &Workshop,
    ledger: &mut Ledger,
    contenders: &mut [Contender],
    mut sit: impl FnMut(Sitting) -> Result<Vec<Record>, Error>,
    tell: &mut dyn FnMut(Event),
) -> Result<(), Error> {
    // OLD is on each thread count, and then NEW is. If one is missing, there is nothing to compare.
    let pairs = contenders.len() / 2;
    if !ledger.run.missing.is_empty() {
        return Ok(());
    }
    let budget = Duration::from_secs_f64(ledger.run.timing.max_time_s);
    let duels = |case| (case, Vec::from_iter((0..pairs).map(|_| Duel::default())));
    let mut open = Vec::from_iter((0..cases).map(duels));
    for sitting in 0.. {
        let Some(&(last, _)) = open.last() else { break };
        for (case, duels) in &mut open {
            let (old, new) = contenders.split_at_mut(pairs);
            let sides = old.iter_mut().zip(new).zip(&*duels).filter(|(_, duel)| duel.is_open());
            // Neither always gets its worker and its memory first.
            let order = |((old, new), _)| if sitting % 2 == 0 { [old, new] } else { [new, old] };
            let (mut seated, started) = (Vec::from_iter(sides.flat_map(order)), Instant::now());
            let (is_first, is_last) = (sitting == 0, *case == last);
            let records = sit(Sitting { case: *case, is_first, is_last, contenders: &mut seated })?;
            let took = started.elapsed() / seated.len() as u32;
            for trace in seated.iter().filter_map(|contender| contender.trace.as_ref()) {
                Trace::take(trace)?;
            }
            if records.len() < seated.len() {
                return Ok(());
            }
            let mut records = records.into_iter();
            for duel in duels.iter_mut().filter(|duel| duel.is_open()) {
                let mut pair = [(); 2].map(|()| records.next().expect("a result of each"));
                pair.rotate_left(sitting % 2);
                duel.add(gate, pair, took, budget);
            }
            if !duels.iter().any(Duel::is_open) {
                ledger.append(duels.drain(..).flat_map(Duel::results).collect(), tell)?;
            }
            if workshop.is_interrupted() {
                return Ok(());
            }
        }
        open.retain(|(_, duels)| !duels.is_empty());
        contenders.iter_mut().for_each(|contender| drop(contender.dismiss()));
    }
    Ok(())
}
