//! What a run measures: one trait, with ops, models and decoders behind it, and the one path that takes backends
//! through any of them.

mod audit;
mod counters;
pub(crate) mod decoder;
mod measure;
pub(crate) mod model;
pub(crate) mod op;
mod pacing;
mod profile;
mod reference_cache;
mod refusals;
mod rest;
mod side_effects;

use std::time::Duration;

use etalon_host::{AuditRound, Failure, Fresh, FreshCall, Worker};
use etalon_results::{Block, Counters, Finding, FindingKind, ModelResult, Record, Status, stats};

pub(crate) use self::measure::{measure, measure_in_turns};
use crate::backend::{BackendInstance, BackendSession};
use crate::error::Interrupted;
use crate::timing::burst::Burst;
use crate::timing::caching::RoundPlan;
use crate::timing::probes::SyncSample;
use crate::timing::{Schedule, TimedBlock};

/// A kind of work. [`measure`] calls these in their order. A fault of a backend ends its session, and
/// is no error here.
pub(crate) trait Workload {
    /// What the workload keeps for each backend.
    type Own: Default;

    /// The id of its case.
    fn id(&self) -> String;

    /// Whether backends are audited. In a gate, only the first pair of workers is.
    fn is_audited(&self) -> bool;

    /// Gets a worker, and gives it the work.
    fn set_up(&mut self, state: &mut BenchmarkState<Self::Own>) -> Result<(), Interrupted>;

    /// Checks all backends, which share the expected outputs. It leaves each ready to be timed.
    fn verify(&mut self, states: &mut [BenchmarkState<Self::Own>]) -> Result<(), Interrupted>;

    /// None if nothing is timed.
    fn schedule(&self) -> Option<Schedule>;

    /// Makes up to so many warm calls on the timed inputs.
    fn burst(&self, own: &Self::Own, worker: &mut Worker, calls: u64) -> Result<Burst, Failure>;

    /// Makes up to so many calls, and reads an output twice. None if a trial ends with a read anyway.
    fn sample_sync(
        &self,
        own: &Self::Own,
        worker: &mut Worker,
        calls: u64,
    ) -> Result<Option<SyncSample>, Failure>;

    /// Settles what a trial is, from the time of a call, and gives about how long one takes. With
    /// `reads_back`, each trial must end with a read.
    fn calibrate(
        &mut self,
        state: &mut BenchmarkState<Self::Own>,
        call: Duration,
        reads_back: bool,
    ) -> Result<Option<Duration>, Interrupted>;

    /// Times so many trials, on new values for each if the state says so. None if the backend has failed.
    fn time_block(
        &mut self,
        state: &mut BenchmarkState<Self::Own>,
        round: usize,
        trials: usize,
    ) -> Result<Option<TimedBlock>, Interrupted>;

    /// Checks what the calls on repeated inputs have left, and that new inputs are still heeded.
    fn verify_again(&mut self, states: &mut [BenchmarkState<Self::Own>])
    -> Result<(), Interrupted>;

    /// Gives the timed inputs back to the backends that are `due`.
    fn restore_inputs(
        &mut self,
        states: &mut [BenchmarkState<Self::Own>],
        due: &[bool],
    ) -> Result<(), Interrupted>;

    /// Makes a round of the audit for caching. None if the backend has failed.
    fn audit_round(
        &mut self,
        state: &mut BenchmarkState<Self::Own>,
        plan: RoundPlan,
    ) -> Result<Option<AuditRound>, Interrupted>;

    /// Checks the last call on new values of each backend that has just made one, in a round or in a trial.
    /// It came straight after another, whose outputs nothing had read, so no other check is like it.
    fn verify_fresh(&mut self, states: &mut [BenchmarkState<Self::Own>])
    -> Result<(), Interrupted>;

    /// Makes the checks that change what is prepared, and frees the work.
    fn finish(&mut self, states: &mut [BenchmarkState<Self::Own>]) -> Result<(), Interrupted>;

    /// Adds what is particular to the workload to a result that has its verdict and its times.
    fn describe(&self, state: &BenchmarkState<Self::Own>, record: Record) -> Record;

    /// The command that repeats a result, but for its backend, threads and seed.
    fn invocation(&self, state: &BenchmarkState<Self::Own>) -> Invocation;
}

/// The words of a command that are particular to a workload.
pub(crate) struct Invocation {
    pub(crate) subcommand: &'static str,
    /// The arguments that select the work.
    pub(crate) selection: Vec<String>,
    /// Those that say how it is timed.
    pub(crate) flags: Vec<&'static str>,
}

/// What the check of a model's steps has found.
#[derive(Default)]
struct StepVerdict {
    passed: usize,
    /// The first node that is wrong, and a sentence on it.
    fault: Option<(String, String)>,
}

/// A result with what every model's has. No time is shown for what is wrong.
fn with_model(record: Record, model: ModelResult) -> Record {
    let latency_ns = stats::latency(&record.samples());
    let model = match latency_ns {
        Some(latency) => ModelResult { latency_ns, runs_per_s: Some(1e9 / latency.mean), ..model },
        None => ModelResult { load_ns: None, prepare_ns: None, first_run_ns: None, ..model },
    };
    Record {
        op: "model".to_owned(),
        routine: "model".to_owned(),
        family: "models".to_owned(),
        batch: latency_ns.map(|_| 1),
        model: Some(model),
        ..record
    }
}

/// One backend's way through one workload.
pub(crate) struct BenchmarkState<'a, Own> {
    pub(crate) session: BackendSession<'a>,
    /// Why its time earns no rank, if it is not wrong either.
    pub(crate) unchecked: Option<String>,
    /// The least time of a call on operands that had just been written.
    pub(crate) quickest_call: Duration,
    /// The quickest checked call on dense values that were new to the backend.
    pub(crate) checked_call: Option<FreshCall>,
    /// How it is timed on fresh inputs, if it is.
    pub(crate) fresh: Option<Fresh>,
    pub(crate) blocks: Vec<Block>,
    /// The CPUs that it kept busy in them.
    pub(crate) cpu_use: Option<f64>,
    pub(crate) counters: Option<Counters>,
    pub(crate) warnings: Vec<String>,
    pub(crate) findings: Vec<Finding>,
    pub(crate) own: Own,
}

impl<'a, Own: Default> BenchmarkState<'a, Own> {
    fn new(backend: &'a mut BackendInstance) -> Self {
        BenchmarkState {
            session: BackendSession::new(backend),
            unchecked: None,
            quickest_call: Duration::MAX,
            checked_call: None,
            fresh: None,
            blocks: Vec::new(),
            cpu_use: None,
            counters: None,
            warnings: Vec::new(),
            findings: Vec::new(),
            own: Own::default(),
        }
    }
}

impl<Own> BenchmarkState<'_, Own> {
    pub(crate) fn is_live(&self) -> bool {
        self.session.is_live()
    }

    /// Does some work in the second worker.
    fn aside<T>(&mut self, work: impl FnOnce(&mut Self) -> T) -> T {
        self.session.backend.swap_workers();
        let done = work(self);
        self.session.backend.swap_workers();
        done
    }

    /// Adds a warning, unless it has been given.
    fn warn(&mut self, warning: &str) {
        if !self.warnings.iter().any(|given| given == warning) {
            self.warnings.push(warning.to_owned());
        }
    }

    /// Notes the times of a checked call on dense values that were new to the backend.
    fn note_checked_call(&mut self, new: FreshCall) {
        let total = |one: &FreshCall| one.write.time + one.call + one.read.time;
        self.checked_call = self.checked_call.into_iter().chain([new]).min_by_key(total);
    }

    /// Notes a finding, unless there is one of its kind. Under `--strict` that ends the session.
    pub(crate) fn find(&mut self, kind: FindingKind, detail: String) {
        if self.findings.iter().any(|known| known.kind == kind) {
            return;
        }
        let finding = Finding { kind, detail };
        if self.session.backend.is_strict && self.is_live() {
            self.session.wrong(finding.to_string());
        }
        self.findings.push(finding);
    }

    pub(crate) fn status(&self) -> Status {
        let live = if self.unchecked.is_some() { Status::Unchecked } else { Status::Ok };
        self.session.exit.as_ref().map_or(live, |exit| exit.status)
    }
}

/// Those whose sessions have not ended.
fn live<'s, 'a, Own>(
    states: &'s mut [BenchmarkState<'a, Own>],
) -> impl Iterator<Item = &'s mut BenchmarkState<'a, Own>> {
    states.iter_mut().filter(|state| state.is_live())
}
