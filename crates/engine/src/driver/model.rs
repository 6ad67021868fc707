//! `etalon model`, and `etalon ab --model`: checks, times and profiles one model on all backends.

use etalon_host::Launcher;
use etalon_results::{Record, Run, Store, Timing};

use super::ab::{self, Repetition};
use super::plan::Plan;
use super::runner::Runner;
use crate::backend::{BackendInstance, RunContext};
use crate::output::{Outcome, ResultWriter, records, save_api_logs};
use crate::workload::measure;
use crate::workload::model::{ModelJob, ModelWorkload, PreparedModel};
use crate::{Error, Event};

/// The seconds of inference that one worker gets in a gate.
const REPETITION_S: f64 = 0.1;

pub(super) fn run_model(
    plan: &Plan,
    job: &ModelJob,
    launcher: &Launcher,
    store: Store,
    tell: &mut dyn FnMut(Event),
) -> Result<Outcome, Error> {
    let run = Run { cases: 1, recorder: false, model: Some(job.info.clone()), ..plan.describe()? };
    let mut runner = Runner::start(plan, run, launcher, store, tell)?;
    if !runner.writer.lacks(&job.id()) {
        return runner.finish(tell);
    }
    job.warning.iter().for_each(|warning| runner.writer.warn(warning.clone(), tell));
    let model = match PreparedModel::new(
        job,
        &runner.context,
        &runner.backends,
        plan.reference.as_ref(),
        tell,
    ) {
        Ok(Some(model)) => model,
        Ok(None) => return runner.finish(tell),
        Err(error) => return Err(runner.writer.abandon(error)),
    };

    let Runner { context, backends, writer, .. } = &mut runner;
    measure_case(
        plan,
        (0, &job.id(), job.name()),
        context,
        writer,
        backends,
        tell,
        |run, backends, is_first, tell| {
            let mut workload = ModelWorkload::new(&model, context, run, is_first, tell);
            let states = measure(&mut workload, backends, true);
            records(run, &workload, &states)
        },
    )?;
    runner.finish(tell)
}

/// Stores the results of one case of a model, unless it has them: from one set of workers, or from a gate's pairs.
/// The case is its place, its id and its name. Only in the first set that `measure` gets are steps checked and traced.
pub(super) fn measure_case(
    plan: &Plan,
    case: (usize, &str, &str),
    context: &RunContext,
    writer: &mut ResultWriter,
    backends: &mut [BackendInstance],
    tell: &mut dyn FnMut(Event),
    measure: impl Fn(&Run, &mut [&mut BackendInstance], bool, &mut dyn FnMut(Event)) -> Vec<Record>,
) -> Result<(), Error> {
    if !writer.lacks(case.1) {
        return Ok(());
    }
    let folder = writer.folder().to_owned();
    let Some(gate) = &plan.gate else {
        let mut backends = Vec::from_iter(backends);
        let mut records = measure(&writer.run, &mut backends, true, tell);
        save_api_logs(&folder, case, &backends, &mut records)?;
        return writer.append(records, tell);
    };
    tell(Event::Stage(&format!("{}: checking and timing, in pairs of fresh workers", case.2)));
    let timing = Timing { max_time_s: REPETITION_S, ..writer.run.timing };
    let run = Run { timing, ..writer.run.clone() };
    let repeat = |Repetition { backends, is_first, .. }: Repetition| {
        let mut records = measure(&run, backends, is_first, &mut |_| {});
        if is_first {
            save_api_logs(&folder, case, backends, &mut records)?;
        }
        Ok(records)
    };
    ab::settle(gate, 1, context, writer, backends, repeat, tell)
}
