//! Everything that a run is made from, and what can be refused before it starts.

use std::path::PathBuf;

use etalon_ops::{Case, Registry};
use etalon_reference::Math;
use etalon_results::{FORMAT, GateInfo, Run, Shard, Timing, WorkloadInfo};

use super::large::LargeCases;
use crate::Error;
use crate::backend::{BackendChoice, BackendSet};
use crate::config::machine;
use crate::config::select::{NEVER_SAMPLED, Selected};
use crate::output::now;
use crate::verify::UserOp;
use crate::workload::model::ModelJob;
use crate::workload::op::check_fits;

/// The seconds of a workload's sample, unless the user gives them.
const SAMPLE_S: f64 = 120.0;

/// Everything that a run is made from.
#[derive(Clone, Debug)]
pub struct Plan {
    /// The command line, for the record.
    pub command: Vec<String>,
    /// The folders of `--plugins`, which a command that repeats a result needs too.
    pub plugins: Vec<PathBuf>,
    /// The ops that the cases are of.
    pub registry: Registry,
    /// The cases.
    pub cases: Vec<Selected>,
    /// Which part of a selection they are, unless they are all of it.
    pub shard: Option<Shard>,
    /// The whole that they are of, if they have counts.
    pub workload: Option<WorkloadInfo>,
    /// What to ask of two backends, if the run is a gate.
    pub gate: Option<GateInfo>,
    /// The backends.
    pub lineup: BackendSet,
    /// The backend whose outputs are the expected ones of a model, which need not be among those.
    pub reference: Option<BackendChoice>,
    /// Each backend runs on each of these thread counts, unless its spec has one.
    pub threads: Vec<usize>,
    /// The seed of all inputs.
    pub seed: u64,
    /// How calls are timed.
    pub timing: Timing,
    /// Whether cases are only checked.
    pub check_only: bool,
    /// Whether a check looks for a simpler case that fails too.
    pub shrinks: bool,
    /// Whether a finding makes a result wrong.
    pub strict: bool,
    /// The seconds for which a check calls each backend over and over, over all cases.
    pub soak_s: Option<f64>,
    /// With `check --large`, the most bytes of memory that a large case may take.
    pub large: Option<u64>,
    /// Whether the limits of each device are measured.
    pub roofline: bool,
}

impl Plan {
    /// One for each backend on each of its thread counts.
    pub fn results_of_a_case(&self) -> usize {
        self.lineup
            .choices
            .iter()
            .map(|choice| choice.spec.thread_counts(&self.threads).len())
            .sum()
    }

    /// Over all shards.
    pub fn all_cases(&self) -> usize {
        self.shard.as_ref().map_or(self.cases.len(), |shard| shard.cases)
    }

    /// Its timing under `--max-time`. That is for each result, where `usual` is the default, but for all together if the
    /// cases have counts.
    pub fn timing_within(&self, max_time: Option<f64>, usual: f64) -> Timing {
        let workload = self.workload.as_ref().filter(|own| own.has_counts);
        let sample_time_s = workload.and_then(|own| own.size).map(|_| max_time.unwrap_or(SAMPLE_S));
        let cases = sample_time_s.map_or(self.cases.len(), |_| NEVER_SAMPLED);
        // Checks take about as long as timing does.
        let share = |whole: f64| whole / (2 * cases * self.results_of_a_case()).max(1) as f64;
        let max_time_s = match workload {
            Some(_) => sample_time_s.or(max_time).map(share),
            None => max_time,
        };
        Timing { max_time_s: max_time_s.unwrap_or(usual), sample_time_s, ..self.timing }
    }

    /// Refuses what cannot be run on this machine. Call it before making a folder.
    pub fn check(&self) -> Result<(), Error> {
        let copies = self.results_of_a_case() * (1 + usize::from(self.timing.roundtrip));
        let (_, available) = machine::describe()?;
        // A large case that does not fit is left out when its turn comes.
        let (large, cases) =
            (LargeCases::new(self.large), self.cases.iter().map(|own| self.case(own)));
        cases
            .filter(|case| !large.has(case))
            .try_for_each(|case| check_fits(&case, copies, available))
    }

    /// Refuses a model that cannot be run on this machine. Call it before making a folder.
    pub fn check_model(&self, job: &ModelJob) -> Result<(), Error> {
        job.check_fits(self.results_of_a_case())
    }

    /// What each backend is allowed.
    pub(super) fn maths(&self) -> impl Iterator<Item = Math> {
        self.lineup.choices.iter().map(|choice| choice.spec.math)
    }

    /// Whether it times a case in low precision, or a backend that is allowed less than its cases' precision.
    pub(super) fn compares_precisions(&self) -> bool {
        let is_low = |selected| self.case(selected).is_low_precision();
        !self.check_only
            && self.gate.is_none()
            && (self.maths().any(|math| math != Math::Strict) || self.cases.iter().any(is_low))
    }

    pub(super) fn user_ops(&self) -> impl Iterator<Item = &'static UserOp> {
        self.registry.iter().filter_map(UserOp::of)
    }

    pub(super) fn case(&self, selected: &Selected) -> Case {
        selected.case_in(&self.registry)
    }

    /// What is stored of it, before any backend is opened.
    pub(super) fn describe(&self) -> Result<Run, Error> {
        Ok(Run {
            format: FORMAT,
            etalon: env!("CARGO_PKG_VERSION").to_owned(),
            command: self.command.clone(),
            directory: std::env::current_dir().unwrap_or_default().display().to_string(),
            plugins: self.plugins.iter().map(|folder| folder.display().to_string()).collect(),
            started: now(),
            cases: self.cases.len(),
            seed: self.seed,
            threads: self.threads.clone(),
            baseline: self.lineup.baseline.clone(),
            recorder: self.lineup.baseline.is_some() && self.gate.is_none(),
            shard: self.shard.clone(),
            workload: self.workload.clone(),
            gate: self.gate.clone(),
            check_only: self.check_only,
            strict: self.strict,
            soak_s: self.soak_s,
            timing: self.timing,
            machine: machine::describe()?.0,
            missing: self.lineup.missing.clone(),
            user_ops: self.user_ops().map(|op| op.info.clone()).collect(),
            ..Run::default()
        })
    }
}
