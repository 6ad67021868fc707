//! `etalon ab`: times two backends on each case, in one pair of fresh workers after another.
//!
//! Blocks of one pair share its memory layout, so only whole pairs count as independent. A repetition
//! is one pair's turn at all cases that are still open.

use std::time::{Duration, Instant};

use etalon_host::Trace;
use etalon_results::{GateInfo, Record, Run, Timing};

use super::comparison::PairedComparison;
use super::runner::Runner;
use crate::backend::{BackendInstance, RunContext};
use crate::output::{ResultWriter, records};
use crate::workload::measure;
use crate::workload::op::{Mode, OpWorkload, VerdictCache};
use crate::{Error, Event};

/// The seconds of timing that one worker gets for a case.
const REPETITION_S: f64 = 0.02;
/// The cases that share their workers. A kill loses only those of them that are still open.
const AT_ONCE: usize = 16;

/// One case in one repetition.
pub(super) struct Repetition<'a, 'b> {
    /// Among those that are being settled.
    pub(super) case: usize,
    pub(super) is_first: bool,
    /// Whether the workers have no more to do after it.
    pub(super) is_last: bool,
    pub(super) backends: &'a mut [&'b mut BackendInstance],
}

/// How a case is timed in one repetition of a gate.
pub(super) fn repetition_timing(timing: Timing) -> Timing {
    Timing { max_time_s: REPETITION_S, ..timing }
}

pub(super) fn compare_cases(
    runner: &mut Runner,
    gate: &GateInfo,
    tell: &mut dyn FnMut(Event),
) -> Result<(), Error> {
    let due_cases = runner.due_cases();
    let Runner { plan, context, backends, writer, began: (began, _) } = runner;
    let run = Run { timing: repetition_timing(writer.run.timing), ..writer.run.clone() };
    let folder = writer.folder().to_owned();
    let mut settled = 0;
    for batch in due_cases.chunks(AT_ONCE).take_while(|_| !context.is_interrupted()) {
        if batch[0].is_too_late(*began, &mut writer.run) {
            break;
        }
        tell(batch[0].event());
        let mut verdicts = Vec::from_iter(batch.iter().map(|_| VerdictCache::default()));
        let repeat = |Repetition { case: at, is_first, is_last, backends }: Repetition| {
            let (due, mode) = (batch[at], if is_first { Mode::Time } else { Mode::Repeat });
            let case = plan.case(due.selected);
            let mut workload = OpWorkload::new(context, &run, case, mode, &mut verdicts[at])?;
            let states = measure(&mut workload, backends, is_last);
            workload.check_op_file()?;
            let mut records = due.named(records(&run, &workload, &states));
            if is_first || records.iter().any(|record| record.status.is_failure()) {
                due.save_api_logs(&folder, backends, &mut records)?;
            }
            Ok(records)
        };
        // Cases are settled in any order, so progress goes by their number.
        let mut tell = |stored: Event| {
            tell(stored);
            settled += 1;
            due_cases.get(settled).into_iter().for_each(|next| tell(next.event()));
        };
        settle(gate, batch.len(), context, writer, backends, repeat, &mut tell)?;
    }
    Ok(())
}

/// Repeats some cases until each is settled and stored, or the run is interrupted.
pub(super) fn settle(
    gate: &GateInfo,
    cases: usize,
    context: &RunContext,
    writer: &mut ResultWriter,
    backends: &mut [BackendInstance],
    mut repeat: impl FnMut(Repetition) -> Result<Vec<Record>, Error>,
    tell: &mut dyn FnMut(Event),
) -> Result<(), Error> {
    // OLD is on each thread count, and then NEW is. If one is missing, there is nothing to compare.
    let pairs = backends.len() / 2;
    if !writer.run.missing.is_empty() {
        return Ok(());
    }
    let budget = Duration::from_secs_f64(writer.run.timing.max_time_s);
    let comparisons =
        |case| (case, Vec::from_iter((0..pairs).map(|_| PairedComparison::default())));
    let mut open = Vec::from_iter((0..cases).map(comparisons));
    for repetition in 0.. {
        let Some(&(last, _)) = open.last() else { break };
        for (case, comparisons) in &mut open {
            let (old, new) = backends.split_at_mut(pairs);
            let sides = old
                .iter_mut()
                .zip(new)
                .zip(&*comparisons)
                .filter(|(_, comparison)| comparison.is_open());
            // Neither always gets its worker and its memory first.
            let order = |((old, new), _)| if repetition % 2 == 0 { [old, new] } else { [new, old] };
            let (mut active, started) = (Vec::from_iter(sides.flat_map(order)), Instant::now());
            let (is_first, is_last) = (repetition == 0, *case == last);
            let records =
                repeat(Repetition { case: *case, is_first, is_last, backends: &mut active })?;
            let took = started.elapsed() / active.len() as u32;
            for trace in active.iter().filter_map(|backend| backend.trace.as_ref()) {
                Trace::take(trace)?;
            }
            if records.len() < active.len() {
                return Ok(());
            }
            let mut records = records.into_iter();
            for comparison in comparisons.iter_mut().filter(|comparison| comparison.is_open()) {
                let mut pair = [(); 2].map(|()| records.next().expect("a result of each"));
                pair.rotate_left(repetition % 2);
                comparison.add(gate, pair, took, budget);
            }
            if !comparisons.iter().any(PairedComparison::is_open) {
                writer.append(
                    comparisons.drain(..).flat_map(PairedComparison::results).collect(),
                    tell,
                )?;
            }
            if context.is_interrupted() {
                return Ok(());
            }
        }
        open.retain(|(_, comparisons)| !comparisons.is_empty());
        backends.iter_mut().for_each(|backend| drop(backend.kill_worker()));
    }
    Ok(())
}
