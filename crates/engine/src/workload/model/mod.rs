//! An ONNX model, as a workload.

mod arrays;
mod checks;
mod feeds;
mod fresh;
mod job;
mod load;
mod loaded;
mod noise;
mod peer;
mod profile;
mod reference;
mod routing;
mod similarity;
mod steps;
mod sweep;

use std::time::Duration;

use etalon_core::ModelFile;
use etalon_host::{AuditRound, Failure, Fresh, ModelOutput, Sample, Worker};
use etalon_onnx::{Data, Program};
use etalon_results::{ModelResult, Profile, Rate, Record, Run, Timing};
use tempfile::TempDir;

use self::fresh::FreshRuns;
pub use self::job::{ModelJob, ModelSource};
use self::loaded::Loaded;
use self::profile::Tracing;
use self::reference::ReferenceOutputs;
pub use self::sweep::ModelSweep;
use super::pacing::Pacer;
use super::{BenchmarkState, Invocation, Workload, live, rest, with_model};
use crate::backend::{BackendChoice, BackendInstance, RunContext, if_supported};
use crate::error::{Error, Interrupted};
use crate::event::Event;
use crate::random::Stream;
use crate::timing::burst::Burst;
use crate::timing::caching::RoundPlan;
use crate::timing::probes::SyncSample;
use crate::timing::{Schedule, TimedBlock};

const MOST_IN_A_BURST: u64 = 10_000;

/// A model with its expected outputs, ready for any number of workers.
pub(crate) struct PreparedModel<'a> {
    job: &'a ModelJob<'a>,
    reference: ReferenceOutputs<'a>,
    /// For backends that take whole models. It lasts for as long as what comes with it.
    file: Option<(ModelFile, Option<TempDir>)>,
    /// What it is a variant of.
    pub(crate) first: Option<FirstFile>,
}

/// What the other files of a run are compared with.
#[derive(Clone)]
pub(crate) struct FirstFile {
    case: String,
    /// The names and the expected values of its outputs, where those are known.
    outputs: Vec<(String, Option<Data>)>,
}

impl<'a> PreparedModel<'a> {
    /// Refuses a model that none of these backends could run. None if the user interrupts.
    pub(crate) fn new(
        job: &'a ModelJob,
        context: &RunContext<'a>,
        backends: &[BackendInstance],
        peer: Option<&BackendChoice>,
        tell: &mut dyn FnMut(Event),
    ) -> Result<Option<PreparedModel<'a>>, Error> {
        // A runtime that takes whole models may have its own view of what breaks ONNX's rules.
        let file = match backends.iter().any(BackendInstance::takes_whole_models) {
            true => Some(job.file_of(&job.graph)?),
            false => job.check_valid().map(|()| None)?,
        };
        let mut expected = job.expected.clone();
        if let Some(peer) = peer.filter(|_| job.random_nodes().is_empty()) {
            tell(Event::Stage(&format!("taking the outputs of {}", peer.label)));
            let Some(outputs) = peer::outputs(peer, job, context)? else { return Ok(None) };
            // An output that is no tensor of numbers has come back empty.
            for (expected, output) in
                expected.iter_mut().zip(outputs).filter(|(_, own)| own.shape() != [0])
            {
                expected.get_or_insert((format!("the backend {}", peer.label), output));
            }
        }
        let progress = &mut |[done, all]: [usize; 2]| {
            tell(Event::Stage(&format!(
                "{}: computing the reference's outputs, step {} of {all}",
                job.name(),
                done + 1
            )));
        };
        match ReferenceOutputs::new(job, expected, context, progress) {
            Err(etalon_onnx::Error::Interrupted) => Ok(None),
            reference => Ok(Some(PreparedModel { job, reference: reference?, file, first: None })),
        }
    }

    pub(crate) fn as_first_file(&self) -> FirstFile {
        let outputs = self.job.graph.outputs.iter().cloned().zip(self.reference.expected());
        FirstFile { case: self.job.id(), outputs: outputs.collect() }
    }
}

/// What every backend is checked by.
#[derive(Clone, Copy)]
struct ModelContext<'a> {
    context: &'a RunContext<'a>,
    job: &'a ModelJob<'a>,
    reference: &'a ReferenceOutputs<'a>,
    first: Option<&'a FirstFile>,
    stream: Stream,
}

/// A model on one set of workers.
pub(crate) struct ModelWorkload<'a> {
    model: ModelContext<'a>,
    file: Option<&'a ModelFile>,
    timing: Timing,
    /// Whether each step is checked and traced, and the time audited. A gate does that only in its first repetition.
    traces: bool,
    /// How many sets of new inputs have been made.
    renewals: u64,
    tell: &'a mut dyn FnMut(Event),
}

/// What is known of one backend on a model.
#[derive(Default)]
pub(crate) struct ModelProgress {
    loaded: Option<Loaded>,
    result: ModelResult,
    /// The worker's resident bytes before it had the model.
    resident: Option<u64>,
    /// What it first made of the job's other inputs.
    other_outputs: Vec<Data>,
    /// The new inputs of its last run, if that is not checked yet.
    unchecked_inputs: Option<Vec<Data>>,
    /// About how long a run takes.
    run_time: Duration,
    /// The output that each run ends by reading, if `sync` does not wait.
    read_back: Option<ModelOutput>,
    timed_runs: usize,
    tracing: Option<Tracing>,
    profile: Option<Profile>,
}

type ModelState<'a> = BenchmarkState<'a, ModelProgress>;

impl<'a> ModelWorkload<'a> {
    pub(crate) fn new(
        PreparedModel { job, reference, file, first }: &'a PreparedModel,
        context: &'a RunContext,
        run: &Run,
        traces: bool,
        tell: &'a mut dyn FnMut(Event),
    ) -> ModelWorkload<'a> {
        let model = ModelContext {
            context,
            job,
            reference,
            first: first.as_ref(),
            stream: Stream(run.seed),
        };
        let file = file.as_ref().map(|(file, _)| file);
        ModelWorkload { model, file, timing: run.timing, traces, renewals: 0, tell }
    }

    fn announce(&mut self, stage: &str, state: &ModelState) {
        let (model, backend) = (self.model.job.name(), &state.session.backend.info.label);
        (self.tell)(Event::Stage(&format!("{model}: {stage} {backend}")));
    }

    fn fresh_runs<'r>(&mut self, own: &'r ModelProgress) -> FreshRuns<'r>
    where
        'a: 'r,
    {
        self.renewals += 1;
        FreshRuns::new(self.model, own.loaded.as_ref().expect("it has run"), self.renewals)
    }

    /// Each run has a turn of its own, so that making its inputs takes nothing from the backend.
    fn fresh_block(
        &mut self,
        ModelState { session, own, .. }: &mut ModelState,
        fresh: Fresh,
        pacer: Pacer,
        runs: usize,
    ) -> Result<Option<Vec<Sample>>, Interrupted> {
        let (mut samples, warms_up) = (Vec::new(), pacer.warms_up(own.run_time));
        while samples.len() < runs && session.is_live() {
            let run = self.fresh_runs(own);
            samples.extend(session.turn(|worker| run.trial(worker, fresh, warms_up))?);
            own.unchecked_inputs = Some(run.inputs);
            pacer.sleep_between_runs();
        }
        Ok(Some(samples))
    }

    fn last_output(&self, own: &ModelProgress) -> Option<ModelOutput> {
        own.loaded.as_ref()?.last_output(&self.model.job.graph)
    }
}

impl Workload for ModelWorkload<'_> {
    type Own = ModelProgress;

    fn id(&self) -> String {
        self.model.job.id()
    }

    fn is_audited(&self) -> bool {
        self.traces
    }

    fn set_up(&mut self, state: &mut ModelState) -> Result<(), Interrupted> {
        self.announce("loading", state);
        state.load(self.model.context, self.model.job, self.file)
    }

    fn verify(&mut self, states: &mut [ModelState]) -> Result<(), Interrupted> {
        for state in live(states) {
            self.announce("checking", state);
            state.check_before_timing(self.model)?;
        }
        if self.traces {
            for state in live(states) {
                let title = format!(
                    "{}: checking {}",
                    self.model.job.name(),
                    state.session.backend.info.label
                );
                state.begin_tracing(self.model, &mut |[done, all]| {
                    (self.tell)(Event::Stage(&format!("{title}, step {} of {all}", done + 1)));
                })?;
            }
        }
        (self.tell)(Event::Stage("timing"));
        Ok(())
    }

    fn schedule(&self) -> Option<Schedule> {
        let most_runs = self.model.job.request.pacing.max_runs;
        Some(Schedule::of_model(self.timing, most_runs, self.model.stream))
    }

    fn burst(&self, _: &ModelProgress, worker: &mut Worker, calls: u64) -> Result<Burst, Failure> {
        // Each run's time is in the answer, which must not take long to send.
        let runs = calls.min(MOST_IN_A_BURST);
        worker.time_model(0)?;
        Burst::of(runs, || worker.time_model(runs as usize))
    }

    fn sample_sync(
        &self,
        own: &ModelProgress,
        worker: &mut Worker,
        calls: u64,
    ) -> Result<Option<SyncSample>, Failure> {
        let Some(output) = self.last_output(own) else { return Ok(None) };
        // An output that is no tensor of numbers cannot be read.
        let times = if_supported(worker.model_lag(calls, output))?;
        Ok(times.ok().map(|times| SyncSample { calls, times }))
    }

    fn calibrate(
        &mut self,
        ModelState { session, own, .. }: &mut ModelState,
        call: Duration,
        reads_back: bool,
    ) -> Result<Option<Duration>, Interrupted> {
        (own.run_time, own.read_back) = (call, self.last_output(own).filter(|_| reads_back));
        session.turn(|worker| rest::note_split(worker, &mut own.result.rest))?;
        if let Some(output) = own.read_back.clone() {
            session.turn(|worker| worker.end_runs_with_read(output))?;
        }
        Ok(session.is_live().then_some(call))
    }

    fn time_block(
        &mut self,
        state: &mut ModelState,
        round: usize,
        trials: usize,
    ) -> Result<Option<TimedBlock>, Interrupted> {
        let pacer = Pacer { pacing: self.model.job.request.pacing, context: self.model.context };
        let run_time = state.own.run_time;
        let samples = match state.fresh {
            Some(fresh) => self.fresh_block(state, fresh, pacer, trials)?,
            None => state.session.turn(|worker| {
                pacer.block(round, trials, run_time, |runs| worker.time_model(runs))
            })?,
        };
        if round == 0 {
            pacer.sleep_between_benchmarks();
        }
        state.own.timed_runs += trials;
        state.trace(pacer)?;
        Ok(samples.filter(|_| state.is_live()).map(TimedBlock::of_runs))
    }

    fn verify_again(&mut self, states: &mut [ModelState]) -> Result<(), Interrupted> {
        for state in live(states) {
            self.announce("checking again", state);
            state.session.turn(|worker| rest::note_split(worker, &mut state.own.result.rest))?;
            state.check_after_timing(self.model)?;
        }
        Ok(())
    }

    fn restore_inputs(
        &mut self,
        states: &mut [ModelState],
        due: &[bool],
    ) -> Result<(), Interrupted> {
        let ModelContext { context, job, .. } = self.model;
        for (ModelState { session, own, .. }, _) in
            states.iter_mut().zip(due).filter(|(_, is_due)| **is_due)
        {
            let Some(loaded) = &own.loaded else { continue };
            session
                .turn(|worker| loaded.feed(worker, &context.exchange, &job.graph, &job.inputs))?;
        }
        Ok(())
    }

    fn audit_round(
        &mut self,
        ModelState { session, own, .. }: &mut ModelState,
        plan: RoundPlan,
    ) -> Result<Option<AuditRound>, Interrupted> {
        let runs = self.fresh_runs(own);
        let round = session.turn(|worker| runs.audit(worker, plan));
        own.unchecked_inputs = Some(runs.inputs);
        round
    }

    fn verify_fresh(&mut self, states: &mut [ModelState]) -> Result<(), Interrupted> {
        live(states).try_for_each(|state| state.check_fresh(self.model))
    }

    fn finish(&mut self, states: &mut [ModelState]) -> Result<(), Interrupted> {
        for state in live(states) {
            state.end_tracing()?;
            state.session.turn(Worker::free_model)?;
        }
        Ok(())
    }

    fn describe(&self, state: &ModelState, record: Record) -> Record {
        let job = self.model.job;
        let flops = job.program.as_ref().ok().map(Program::flops);
        let first_case = self.model.first.map(|first| first.case.clone());
        let mut record =
            with_model(record, ModelResult { flops, first_case, ..state.own.result.clone() });
        if let Some(own) = &mut record.model {
            let mut cases = job.program.iter().flat_map(Program::cases);
            own.has_low_precision = cases.any(|case| case.is_low_precision());
            own.items_per_s = own.runs_per_s.map(|runs| runs * job.items() as f64);
            own.similarity.take_if(|_| !state.is_live());
        }
        let gflops = flops
            .filter(|&flops| flops > 0.0)
            .zip(record.model.as_ref().and_then(|own| own.latency_ns));
        let gflops = gflops.map(|(flops, latency)| flops / latency.p50);
        Record {
            case: job.id(),
            name: Some(job.name().to_owned()),
            params: job.params(),
            gflops,
            rate: gflops.map(|_| Rate::Gflops),
            profile: state.own.profile.clone().filter(|_| state.is_live()),
            ..record
        }
    }

    fn invocation(&self, _: &ModelState) -> Invocation {
        let selection = self.model.job.request.words();
        Invocation { subcommand: "model", selection, flags: Vec::new() }
    }
}
