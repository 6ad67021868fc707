//! `run.json`: what was run, where, and with what.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use crate::{GateInfo, ModelInfo, Record, Summary, Weight, WorkloadInfo};

/// The version of the stored format.
pub const FORMAT: u32 = 1;
/// How the warning of a busy machine begins, in the runs of every release.
pub const BUSY_WARNING: &str = "the machine was busy";

/// One invocation.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
pub struct Run {
    /// The version of the stored format.
    pub format: u32,
    /// The version of Etalon.
    pub etalon: String,
    /// The command line.
    pub command: Vec<String>,
    /// The folder that it was given in.
    #[serde(default)]
    pub directory: String,
    /// The plugin folders that it named.
    pub plugins: Vec<String>,
    /// When it started, in RFC 3339.
    pub started: String,
    /// Each time that it was resumed.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub resumed: Vec<String>,
    /// When it ended, unless it was killed.
    pub finished: Option<String>,
    /// How far it got.
    pub state: State,
    /// The number of cases that it set out to run or, of a sample that has ended, that it had time for.
    pub cases: usize,
    /// The seed of all inputs.
    pub seed: u64,
    /// The thread counts that were asked for.
    pub threads: Vec<usize>,
    /// The label of the backend that speed-ups are against.
    pub baseline: Option<String>,
    /// Whether the user named it, so that reports end with the recorder.
    pub recorder: bool,
    /// Whether cases were only checked, so that no result has a time.
    pub check_only: bool,
    /// Whether a finding makes a result wrong.
    #[serde(default)]
    pub strict: bool,
    /// The seconds for which each backend was called over and over, if it was.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub soak_s: Option<f64>,
    /// How calls were timed.
    pub timing: Timing,
    /// The machine.
    pub machine: Machine,
    /// Each backend, once for each thread count.
    pub backends: Vec<BackendInfo>,
    /// Named or required backends that could not be used, each with the reason.
    pub missing: BTreeMap<String, String>,
    /// What else was asked for and not measured.
    #[serde(default)]
    pub shortfalls: Vec<String>,
    /// What may have spoilt its times, and what to do about it.
    #[serde(default)]
    pub warnings: Vec<String>,
    /// Which part of a selection it has, unless it has all.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub shard: Option<Shard>,
    /// What was asked of it, if it is a gate.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub gate: Option<GateInfo>,
    /// The model, if that is the run's one case.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub model: Option<ModelInfo>,
    /// The decoders, if its cases are their phases. A result's parameter `model` names its own.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub models: Vec<ModelInfo>,
    /// The ops of `--op`.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub user_ops: Vec<UserOpInfo>,
    /// The whole that its cases are of, if they have counts.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub workload: Option<WorkloadInfo>,
}

/// An op of the user's own.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
pub struct UserOpInfo {
    /// What its cases call it.
    pub name: String,
    /// What to give `--op` to get it again.
    pub spec: String,
    /// The hash of its file.
    pub hash: String,
}

/// One of the cases that a run sets out to have.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Listed {
    /// Its id.
    pub case: String,
    /// Its short name in its suite.
    pub name: Option<String>,
    /// What it is to its workload, if it is of one.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub weight: Option<Weight>,
}

/// One part of a selection of cases.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
pub struct Shard {
    /// Which, from 1.
    pub index: usize,
    /// Of how many.
    pub count: usize,
    /// The cases in all of them.
    pub cases: usize,
    /// A hash of those cases' ids, which the other parts share.
    pub selection: String,
}

/// How far a run got.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(rename_all = "snake_case")]
pub enum State {
    /// It is still going, or was killed.
    #[default]
    Running,
    /// Every case has a result for every backend.
    Complete,
    /// The user stopped it.
    Interrupted,
}

/// The settings that govern timing.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(default)]
pub struct Timing {
    /// The exact number of trials, if one was asked for.
    pub trials: Option<usize>,
    /// Otherwise, the seconds that each case may take on each backend.
    pub max_time_s: f64,
    /// The seconds after which a sample of a workload takes no more cases.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub sample_time_s: Option<f64>,
    /// The seconds after which a call counts as hung.
    pub timeout_s: f64,
    /// Whether allocation and transfers are inside the time.
    pub roundtrip: bool,
    /// Whether operands are pushed out of all caches before each trial.
    pub cold: bool,
    /// Whether the calls around the timed ones are logged.
    pub api_log: bool,
    /// Whether hardware counters were asked for.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub counters: bool,
    /// What rates and speed-ups are taken from.
    pub statistic: Statistic,
}

/// The one time that stands for a result's trials.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(rename_all = "snake_case")]
pub enum Statistic {
    /// Their median.
    #[default]
    Median,
    /// The best of them.
    Min,
}

impl Statistic {
    /// That time.
    pub fn of(self, trials: Summary) -> f64 {
        match self {
            Statistic::Median => trials.median,
            Statistic::Min => trials.min,
        }
    }
}

/// The machine that a run was made on.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
pub struct Machine {
    /// The processor's model.
    pub cpu: String,
    /// Its instruction set.
    pub arch: String,
    /// The CPUs that the process could use, after affinity and quota.
    pub usable_cpus: usize,
    /// The memory, after any container's limit.
    pub memory_bytes: u64,
    /// The operating system.
    pub os: String,
    /// The kernel's version.
    pub kernel: String,
}

/// The most that a device was measured to do.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
pub struct Roof {
    /// Whether the device is the CPUs of the backend's worker.
    pub is_host: bool,
    /// By fused multiply-adds on registers.
    pub f32_gflops: f64,
    /// Likewise, if it has f64.
    pub f64_gflops: Option<f64>,
    /// Bytes read and written in a nanosecond, over more memory than its caches hold.
    pub gbps: f64,
    /// The same by reads alone, if that was measured.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub read_gbps: Option<f64>,
    /// The size of those caches, if it is known.
    pub cache_bytes: Option<u64>,
    /// The level 1 data caches, if they were measured.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub l1: Option<CacheRoof>,
    /// Likewise for level 2.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub l2: Option<CacheRoof>,
    /// Likewise for level 3.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub l3: Option<CacheRoof>,
}

/// One level of a device's caches.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
pub struct CacheRoof {
    /// What it and the levels nearer to the cores hold together.
    pub bytes: u64,
    /// Bytes read and written in a nanosecond, over memory that fits in it.
    pub gbps: f64,
}

impl Roof {
    /// The levels that were measured, each with its name, the nearest to the cores first.
    pub fn caches(self) -> impl Iterator<Item = (&'static str, CacheRoof)> {
        let levels = [("L1", self.l1), ("L2", self.l2), ("L3", self.l3)];
        levels.into_iter().filter_map(|(name, cache)| Some((name, cache?)))
    }

    /// The higher of two measurements of each limit.
    pub fn max(self, other: Roof) -> Roof {
        let faster = |own: Option<CacheRoof>, other: Option<CacheRoof>| {
            own.into_iter().chain(other).max_by(|a, b| a.gbps.total_cmp(&b.gbps))
        };
        Roof {
            f32_gflops: self.f32_gflops.max(other.f32_gflops),
            f64_gflops: self.f64_gflops.into_iter().chain(other.f64_gflops).reduce(f64::max),
            gbps: self.gbps.max(other.gbps),
            read_gbps: self.read_gbps.into_iter().chain(other.read_gbps).reduce(f64::max),
            l1: faster(self.l1, other.l1),
            l2: faster(self.l2, other.l2),
            l3: faster(self.l3, other.l3),
            ..self
        }
    }
}

/// One backend, with one set of options.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
pub struct BackendInfo {
    /// What results call it.
    pub label: String,
    /// What its plugin calls it.
    pub name: String,
    /// The version that it reports.
    pub version: String,
    /// What to give `-b` to get it again.
    pub spec: String,
    /// The plugin's file; none for a built-in one.
    pub file: Option<String>,
    /// The hash of that file, or else of the binary.
    pub file_hash: Option<String>,
    /// The hash of the file that its fact `library` names.
    pub library_hash: Option<String>,
    /// The thread count that it was asked to use.
    pub threads_requested: usize,
    /// The CPUs that its worker was pinned to.
    pub cpus: Vec<usize>,
    /// What it said of itself when it opened.
    pub facts: BTreeMap<String, String>,
    /// The limits of its device, if they were measured.
    #[serde(default)]
    pub roof: Option<Roof>,
}

impl Run {
    /// Whether it is of `etalon model` or `etalon ab --model`.
    pub fn is_of_models(&self) -> bool {
        self.model.is_some() || !self.models.is_empty()
    }

    /// Whether its models are ONNX files.
    pub fn is_of_onnx(&self) -> bool {
        self.model.iter().chain(&self.models).any(|model| model.decoder.is_none())
    }

    /// The model that one of its results is of.
    pub fn model_of(&self, record: &Record) -> Option<&ModelInfo> {
        let is_named = |model: &&ModelInfo| match &model.case {
            Some(case) => *case == record.case,
            None => Some(&model.name) == record.params.get("model"),
        };
        self.model.as_ref().or_else(|| self.models.iter().find(is_named))
    }

    /// Its latest warning that the machine was busy.
    pub fn busy_warning(&self) -> Option<&str> {
        self.warnings.iter().map(String::as_str).rfind(|text| text.starts_with(BUSY_WARNING))
    }

    /// The name of a user's op that another run has from a different file, so that their cases only look alike.
    pub fn redefined_op(&self, other: &Run) -> Option<&str> {
        let differs = |own: &&UserOpInfo| {
            other.user_ops.iter().any(|theirs| theirs.name == own.name && theirs.hash != own.hash)
        };
        self.user_ops.iter().find(differs).map(|own| own.name.as_str())
    }

    /// The position of a result's backend.
    pub fn backend_of(&self, record: &Record) -> Option<usize> {
        self.backends.iter().position(|backend| backend.owns(record))
    }
}

impl BackendInfo {
    /// Whether a result is this backend's.
    pub fn owns(&self, record: &Record) -> bool {
        record.backend == self.label && record.threads_requested == self.threads_requested
    }
}
