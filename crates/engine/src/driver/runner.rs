//! What every kind of run has: open backends and a folder, from its start to its end.

use std::io;
use std::path::Path;
use std::time::{Duration, Instant};

use etalon_host::{Counters, Launcher, Load, defines_all};
use etalon_ops::Timed;
use etalon_reference::Math;
use etalon_results::{Record, Run, Status, Store, WorkloadInfo};

use super::plan::Plan;
use crate::backend::{BackendInstance, OpenOptions, RunContext, open_all};
use crate::config::select::Selected;
use crate::output::{Outcome, ResultWriter, save_api_logs};
use crate::timing::{environment, roof};
use crate::{Error, Event};

/// A run that is longer measures its roofs again, since the machine may have been busy at first.
const LONG_RUN: Duration = Duration::from_secs(10);
/// The share of a sample's time after which no case begins. The rest is for the last one, and for the report.
const TIME_FOR_CASES: f64 = 0.9;
/// So many cases of a sample are measured however long they take, since fewer give no error worth having.
const LEAST_SAMPLE: usize = 10;

pub(super) struct Runner<'a> {
    pub(super) plan: &'a Plan,
    pub(super) context: RunContext<'a>,
    pub(super) backends: Vec<BackendInstance>,
    pub(super) writer: ResultWriter,
    pub(super) began: (Instant, Option<Load>),
}

/// A case that lacks a result.
#[derive(Clone, Copy)]
pub(super) struct DueCase<'a> {
    pub(super) selected: &'a Selected,
    /// Its position in the plan.
    index: usize,
    /// The share of the work that comes before it, roughly.
    done: f64,
    pub(super) is_last: bool,
}

impl DueCase<'_> {
    /// That it begins.
    pub(super) fn event(&self) -> Event<'static> {
        Event::Case { index: self.index, done: self.done }
    }

    /// The same, in a run that `began` then and may end by the clock.
    pub(super) fn event_since(&self, began: Instant, run: &Run) -> Event<'static> {
        let spent =
            run.timing.sample_time_s.map_or(0.0, |seconds| began.elapsed().as_secs_f64() / seconds);
        Event::Case { index: self.index, done: self.done.max(spent.min(1.0)) }
    }

    /// Gives its results the name and the weight that the selection has for it.
    pub(super) fn named(&self, mut records: Vec<Record>) -> Vec<Record> {
        let Selected { name, weight, .. } = self.selected;
        for record in &mut records {
            (record.name, record.count) = (name.clone(), weight.map(|own| own.count));
            (record.recorded_ns, record.sampling) =
                weight.map(|own| (own.recorded_ns, own.sampling)).unwrap_or_default();
        }
        records
    }

    /// Whether a sample that `began` then has no time for it. The run then ends whole, with the cases before it.
    pub(super) fn is_too_late(&self, began: Instant, run: &mut Run) -> bool {
        let is_over = |seconds| began.elapsed().as_secs_f64() > TIME_FOR_CASES * seconds;
        let is_too_late =
            self.index >= LEAST_SAMPLE && run.timing.sample_time_s.is_some_and(is_over);
        run.cases = if is_too_late { self.index } else { run.cases };
        is_too_late
    }

    pub(super) fn save_api_logs(
        &self,
        folder: &Path,
        backends: &[&mut BackendInstance],
        records: &mut [Record],
    ) -> Result<(), Error> {
        let case = (self.index, &*self.selected.id, self.selected.title());
        save_api_logs(folder, case, backends, records)
    }
}

impl<'a> Runner<'a> {
    /// Opens the backends, and begins or resumes the stored run.
    pub(super) fn start(
        plan: &'a Plan,
        run: Run,
        launcher: &'a Launcher,
        store: Store,
        tell: &mut dyn FnMut(Event),
    ) -> Result<Runner<'a>, Error> {
        let mut runner = Runner {
            plan,
            context: RunContext {
                may_sum_in_f16: plan.maths().any(|math| math == Math::F16),
                measures_error: plan.compares_precisions(),
                ..RunContext::new(launcher, Duration::from_secs_f64(plan.timing.timeout_s))?
            },
            backends: Vec::new(),
            writer: ResultWriter::new(store, run),
            began: (Instant::now(), Load::now().ok()),
        };
        match runner.open(tell) {
            Ok(()) => Ok(runner),
            Err(error) => Err(runner.writer.abandon(error)),
        }
    }

    fn open(&mut self, tell: &mut dyn FnMut(Event)) -> Result<(), Error> {
        let Runner { plan, context, backends, writer, .. } = self;
        writer.begin(&plan.cases)?;
        let folder = writer.folder().to_owned();
        let options = OpenOptions { folder: &folder, roofline: plan.roofline };
        *backends = open_all(&plan.lineup, context, options, &mut writer.run, tell)?;
        if plan.roofline {
            roof::measure(context, backends, &mut writer.run);
        }
        if let Some(WorkloadInfo { program: Some(program), preloads, .. }) =
            &mut writer.run.workload
        {
            let libraries = writer
                .run
                .backends
                .iter()
                .filter_map(|own| Some((own.label.clone(), own.facts.get("library")?.clone())));
            preloads.extend(libraries.filter(|(_, file)| {
                !program.symbols.is_empty() && defines_all(Path::new(file), &program.symbols)
            }));
        }
        writer.resume(&plan.cases)?;
        if plan.timing.sample_time_s.is_some() {
            // A sample that is resumed gets its time anew, and grows.
            (writer.run.cases, writer.run.timing) = (plan.cases.len(), plan.timing);
        }
        match plan.timing.counters.then(Counters::absence) {
            Some(Some(why)) => writer.warn(format!("--counters: {why}"), tell),
            Some(None) => backends.iter_mut().for_each(|backend| backend.has_counters = true),
            None => {}
        }
        if !plan.check_only {
            let found =
                environment::at_the_start(&writer.run, Path::new("/sys/devices/system/cpu"));
            found.into_iter().for_each(|warning| writer.warn(warning, tell));
        }
        writer.write_run()
    }

    /// The cases that lack a result, in order.
    pub(super) fn due_cases(&self) -> Vec<DueCase<'a>> {
        let (mut due, mut total) = (Vec::new(), 0.0);
        for (index, selected) in self.plan.cases.iter().enumerate() {
            if self.writer.lacks(&selected.id) {
                due.push(DueCase { selected, index, done: total, is_last: false });
                total += if self.plan.timing.sample_time_s.is_some() {
                    1.0
                } else {
                    self.plan.seconds(selected)
                };
            }
        }
        due.iter_mut().for_each(|case| case.done /= total);
        due.last_mut().into_iter().for_each(|case| case.is_last = true);
        due
    }

    /// Stores how the run has ended.
    pub(super) fn finish(mut self, tell: &mut dyn FnMut(Event)) -> Result<Outcome, Error> {
        let Runner { plan, context, backends, writer, began: (began, load_then) } = &mut self;
        let interrupted = context.is_interrupted();
        backends.iter_mut().for_each(|backend| drop(backend.kill_worker()));
        // Until they have ended, their work would count as another program's.
        plan.user_ops().for_each(|op| op.close());
        if plan.roofline && began.elapsed() > LONG_RUN && plan.timing.sample_time_s.is_none() {
            roof::measure(context, backends, &mut writer.run);
        }
        let load = load_then.filter(|_| !plan.check_only).zip(Load::now().ok());
        let cpus = writer.run.machine.usable_cpus;
        if let Some(warning) =
            load.and_then(|(then, now)| environment::busy_machine(now.since(then), cpus))
        {
            writer.warn(warning, tell);
        }
        let computes =
            |selected: &Selected| plan.case(selected).signature().timed == Timed::Compute;
        let computes = writer.run.is_of_models() || plan.cases.iter().any(computes);
        let outcome = self.writer.finish(&self.backends, computes, interrupted)?;
        match self.context.files.replaced() {
            Some(file) => Err(Error::System(io::Error::other(format!(
                "{} changed during the run, so new workers would not run the code that was measured; \
                 put it back to resume, or run again on a copy that no build writes to",
                file.display()
            )))),
            None => Ok(outcome),
        }
    }
}

/// The backends that have no result of a case yet. Where an interruption has parted a timed case's
/// results, the baseline takes its turns again, only to be paired with.
pub(super) fn backends_due<'b>(
    backends: &'b mut [BackendInstance],
    writer: &ResultWriter,
    case: &str,
) -> Vec<&'b mut BackendInstance> {
    let Run { baseline, check_only, .. } = &writer.run;
    let is_due = |(at, backend): &(usize, &mut BackendInstance)| {
        let is_paired_with = !check_only && baseline.as_ref() == Some(&backend.info.label);
        writer.stored(case, *at).is_none_or(|status| is_paired_with && status == Status::Ok)
    };
    backends.iter_mut().enumerate().filter(is_due).map(|(_, backend)| backend).collect()
}
