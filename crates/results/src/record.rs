//! A line of `results.jsonl`: one case on one backend.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use crate::{Comparison, Finding, ModelResult, Phase, Profile, Sampling, Status};

/// The result of one case on one backend. Times are in nanoseconds for one call.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(default)]
pub struct Record {
    /// The case's id.
    pub case: String,
    /// Its short name in the suite.
    pub name: Option<String>,
    /// How often its workload makes this call.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub count: Option<u64>,
    /// The time that a recorded program spent in all of those.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub recorded_ns: Option<u64>,
    /// Its place in a sample of that workload.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub sampling: Option<Sampling>,
    /// Its op.
    pub op: String,
    /// The parameters in its id, and the fixed defaults of the others.
    pub params: BTreeMap<String, String>,
    /// The op in the case's dtype, such as `sgemm` or `add f32`.
    pub routine: String,
    /// The op's level of BLAS, such as `level 3`, or else its main group.
    pub family: String,
    /// `forward` or `backward`, if it is of a layer.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub pass: Option<String>,
    /// The items in a layer's batch.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub items: Option<usize>,
    /// The size of its operands, padding included.
    pub operand_bytes: Option<f64>,
    /// The backend's label.
    pub backend: String,
    /// The thread count that was in effect.
    pub threads: usize,
    /// The thread count that was asked for.
    pub threads_requested: usize,
    /// The verdict.
    pub status: Status,
    /// Why it is not `ok`.
    pub reason: Option<String>,
    /// What fails it only under `--strict`.
    pub findings: Vec<Finding>,
    /// The number of trials.
    pub trials: usize,
    /// By the host's clock. Only `ok` and `unchecked` have it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub time_ns: Option<Summary>,
    /// By the device's clock, where there is one.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub device_time_ns: Option<Summary>,
    /// The case's floating-point operations over its time, by the run's statistic.
    pub gflops: Option<f64>,
    /// Its bytes over that time.
    pub gbps: Option<f64>,
    /// Which of the two says more about the case.
    pub rate: Option<Rate>,
    /// A layer's items over that time.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub items_per_s: Option<f64>,
    /// What a decoder did.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub phase: Option<Phase>,
    /// Its tokens over the median time.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub tokens_per_s: Option<f64>,
    /// The baseline's time over this one's: from paired blocks, or of the best trials.
    pub speedup: Option<f64>,
    /// A 95% interval for the speed-up.
    pub speedup_interval: Option<[f64; 2]>,
    /// A 95% interval for the median time.
    pub median_interval_ns: Option<[f64; 2]>,
    /// Half the distance between the trials' quartiles, as a share of the median.
    pub spread: Option<f64>,
    /// Whether the median is too uncertain to rank by.
    pub noisy: bool,
    /// The time in the last third of its blocks over that in the first, if they are clearly apart.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub drift: Option<f64>,
    /// How it did against OLD, if it is NEW's in a gate.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub gate: Option<Comparison>,
    /// What the clock ran around.
    pub timed: Timed,
    /// Whether the operands were in no cache.
    pub cold: bool,
    /// Whether each timed call got new values.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub inputs: Option<Inputs>,
    /// The side of the tiles of a convolution that the backend declares to be transform-based. In a model, the largest.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub transform_tile: Option<usize>,
    /// The CPU time of the worker and its descendants, over the wall time of its timed blocks.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub cpu_use: Option<f64>,
    /// The processor's events in one warm call, with `--counters`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub counters: Option<Counters>,
    /// The calls in each trial.
    pub batch: Option<u64>,
    /// The times that are outside `time_ns`.
    pub setup_ns: Option<Setup>,
    /// The reduced precision that the user allowed, such as `tf32`.
    pub math: Option<String>,
    /// How the output was checked, and how far off it was.
    pub check: Option<Check>,
    /// The same for each other output, and for each consistency check that applied.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub other_checks: Vec<Check>,
    /// The first output's relative error in the 2-norm, against the f64 result of the timed problem before its inputs
    /// were rounded. It is measured in a run that has a low-precision case, or a backend with `math`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub unrounded_error: Option<f64>,
    /// Whether a second call on the same inputs gave the same bits, where `etalon check` tried.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub same_bits: Option<bool>,
    /// The calls that were made and verified one after another, as for `--soak`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub soak_calls: Option<u64>,
    /// What the user should know about this result.
    pub warnings: Vec<String>,
    /// The last that the worker printed, if it failed.
    pub output: Option<String>,
    /// The worker's log, relative to the run's folder, if it printed anything.
    pub log: Option<String>,
    /// Its API log, relative to the run's folder, if one was asked for.
    pub api_log: Option<String>,
    /// The command that repeats this result.
    pub command: String,
    /// A simpler case that fails with the same status, where `etalon check` found one.
    pub shrunk: Option<Shrunk>,
    /// If it is the best setting of a backend whose options were swept, the second measurement that says so.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub tuning: Option<Tuning>,
    /// What else is known, if the case is a model.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub model: Option<ModelResult>,
    /// Where a model's time goes.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub profile: Option<Profile>,
    /// Every trial.
    pub blocks: Vec<Block>,
}

impl Record {
    /// Whether its case computes in f64.
    pub fn is_double(&self) -> bool {
        self.params.get("dtype").is_some_and(|dtype| dtype == "f64" || dtype == "c64")
    }

    /// Whether its case has inputs in f16, bf16, i8 or a block format.
    pub fn is_low_precision(&self) -> bool {
        let is_low = |dtype: &String| ["f16", "bf16", "i8"].contains(&dtype.as_str());
        self.params.get("dtype").is_some_and(is_low)
            || self.params.contains_key("format")
            || self.model.as_ref().is_some_and(|model| model.has_low_precision)
    }

    /// Whether it says how fast a backend computes, which allocations and writes do not.
    pub fn computes(&self) -> bool {
        matches!(self.timed, Timed::Compute | Timed::Roundtrip)
    }

    /// Whether each timed call got new values.
    pub fn has_fresh_inputs(&self) -> bool {
        self.inputs == Some(Inputs::Fresh)
    }

    /// The one of its two rates that says more about the case.
    pub fn shown_rate(&self) -> Option<f64> {
        match self.rate? {
            Rate::Gflops => self.gflops,
            Rate::Gbps => self.gbps,
        }
    }
}

/// The two fastest settings of a backend, measured again on their own.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
pub struct Tuning {
    /// How many settings passed.
    pub settings: usize,
    /// The best one's median time.
    pub median_ns: f64,
    /// Its 95% confidence interval.
    pub median_interval_ns: Option<[f64; 2]>,
    /// The label of the other.
    pub runner_up: String,
    /// The other's time over the best one's, from paired blocks.
    pub speedup: f64,
    /// Its 95% confidence interval. If that includes 1, the two are tied.
    pub speedup_interval: Option<[f64; 2]>,
}

/// Events in user space, over all of a worker's threads. One that the processor does not count is missing.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
pub struct Counters {
    /// Clock cycles.
    pub cycles: Option<f64>,
    /// Retired instructions.
    pub instructions: Option<f64>,
    /// Usually those of the last level.
    pub cache_misses: Option<f64>,
    /// Mispredicted branches.
    pub branch_misses: Option<f64>,
}

/// What a failure was shrunk to.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
pub struct Shrunk {
    /// The case's id.
    pub case: String,
    /// How it fails.
    pub reason: String,
    /// The command that repeats that.
    pub command: String,
}

/// One of a result's two rates.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(rename_all = "snake_case")]
pub enum Rate {
    /// GFLOP/s.
    Gflops,
    /// GB/s.
    Gbps,
}

/// What the clock ran around.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(rename_all = "snake_case")]
pub enum Timed {
    /// Enqueue and sync.
    #[default]
    Compute,
    /// Those, with allocation and transfers.
    Roundtrip,
    /// An allocation, and no computation.
    Allocation,
    /// A write from the host, and no computation.
    Write,
}

/// What the timed calls were made on.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(rename_all = "snake_case")]
pub enum Inputs {
    /// The same values, call after call.
    Repeated,
    /// New values for each call, since the backend gains from repetition.
    Fresh,
}

/// Statistics of some trials.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[allow(missing_docs, reason = "each is what its name says")]
pub struct Summary {
    pub min: f64,
    pub median: f64,
    pub mean: f64,
    pub sd: f64,
    pub max: f64,
}

/// The trials of one turn. Blocks of one round were timed side by side.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
pub struct Block {
    /// The round.
    pub round: usize,
    /// Each trial by the host's clock.
    pub ns: Vec<f64>,
    /// Each trial by the device's clock, where there is one.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub device_ns: Vec<f64>,
}

/// What it took to get a case running, each measured once.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
pub struct Setup {
    /// Allocating all operands.
    pub alloc: f64,
    /// Compiling and planning.
    pub prepare: f64,
    /// The first call.
    pub first_call: f64,
    /// Writing the inputs.
    pub upload: f64,
    /// Reading the outputs.
    pub download: f64,
}

/// The check on the timed inputs or, for a wrong result, the one that failed.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
pub struct Check {
    /// How the output was covered.
    pub method: Method,
    /// What was compared.
    #[serde(default)]
    pub of: Subject,
    /// The output that it is about, unless it is about all together.
    #[serde(default)]
    pub output: Option<String>,
    /// The kind of inputs.
    pub inputs: String,
    /// How many elements were compared one by one.
    pub elements: usize,
    /// Of |a - b|, over the finite ones among them.
    pub absolute: ErrorStats,
    /// Of |a - b| / (|a| + |b|), likewise.
    pub relative: ErrorStats,
}

/// What a check compares.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(rename_all = "snake_case")]
pub enum Subject {
    /// The outputs, with their reference.
    #[default]
    Outputs,
    /// A solve's right-hand side, with what its solution makes of it.
    Residual,
    /// The two sides of each equation that defines the outputs.
    Identities,
    /// The outputs of a batch, with those of its items run one by one.
    Items,
    /// A gradient along a random direction, with central differences of the forward pass.
    Differences,
}

/// How a check covered an output.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(rename_all = "snake_case")]
pub enum Method {
    /// Every element, one by one.
    Full,
    /// Edges and random elements one by one, and all by random projection.
    Projection,
}

/// Statistics of the errors of some elements.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
pub struct ErrorStats {
    /// Their mean.
    pub mean: f64,
    /// Their standard deviation.
    pub sd: f64,
    /// The largest.
    pub max: f64,
    /// The element that has it.
    pub worst_index: Vec<usize>,
}
