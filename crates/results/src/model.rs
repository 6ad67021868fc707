//! What a run of `etalon model` stores beyond any other. Times are in nanoseconds.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

/// The model of a run, and what was asked of it.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(default)]
pub struct ModelInfo {
    /// What results call it.
    pub name: String,
    /// Its file.
    pub file: String,
    /// The hash of that and of its external data.
    pub hash: String,
    /// The version of ONNX's operators that it uses.
    pub opset: Option<i64>,
    /// How many of its nodes the outputs need.
    pub nodes: usize,
    /// What was fed.
    pub inputs: Vec<ModelInput>,
    /// What was fetched.
    pub outputs: Vec<String>,
    /// What was computed and not fetched.
    pub targets: Vec<String>,
    /// Whether backends were offered fused steps.
    pub fuse: bool,
    /// How runs were paced, beyond the run's `timing`.
    pub pacing: Pacing,
    /// What the table shows.
    pub show: Show,
    /// The backend whose outputs were taken as expected.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub reference: Option<String>,
    /// What it is, if it is a decoder.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub decoder: Option<DecoderInfo>,
    /// The size of an ONNX file, with its external data.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub file_bytes: Option<u64>,
    /// In a run of several ONNX files or sizes, the case that this is of.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub case: Option<String>,
}

/// A language model.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(default)]
pub struct DecoderInfo {
    /// As its file names it.
    pub architecture: String,
    /// The number of its layers.
    pub layers: usize,
    /// The numbers in its weights.
    pub parameters: usize,
    /// The tokens that it knows.
    pub vocabulary: usize,
    /// The size of its files.
    pub file_bytes: u64,
    /// The formats of its matrices, from the one with the most bytes down.
    pub formats: Vec<String>,
    /// The dtype of its key-value cache.
    pub cache_type: String,
}

/// What a decoder does with some tokens.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(rename_all = "snake_case")]
pub enum Phase {
    /// It takes them all in one pass.
    Prefill,
    /// It takes them one by one.
    Decode,
}

impl Phase {
    /// As results spell it.
    pub fn word(self) -> &'static str {
        match self {
            Phase::Prefill => "prefill",
            Phase::Decode => "decode",
        }
    }
}

/// How near the distributions of some logits are to those of expected ones.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
pub struct Agreement {
    /// How many were compared, one for each position.
    pub positions: usize,
    /// The mean of KL(expected ‖ actual), in nats.
    pub kl_divergence: f64,
    /// The share of the positions at which both have the same likeliest token.
    pub top1_agreement: f64,
}

/// One input of a model.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
pub struct ModelInput {
    /// Its name.
    pub name: String,
    /// The type of its elements.
    pub dtype: String,
    /// Its size along each axis.
    pub shape: Vec<usize>,
    /// Where its values came from, in words.
    pub source: String,
}

/// How the runs of a model follow each other.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
pub struct Pacing {
    /// The most that are timed, unless their number is exact.
    pub max_runs: usize,
    /// Those that go before the timed ones.
    pub warmup_runs: usize,
    /// The seconds of sleep after each.
    pub inference_delay_s: f64,
    /// The seconds of sleep before the warm-up, the timed runs and the traced ones.
    pub inter_benchmark_delay_s: f64,
}

/// The parts of a model's table. A list of nodes has its most rows, with 0 for all.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
pub struct Show {
    /// Nodes in the order of a run.
    pub run_order: Option<usize>,
    /// Those that take longest.
    pub time: Option<usize>,
    /// Those whose results are largest.
    pub memory: Option<usize>,
    /// The sums for each type of node.
    pub by_type: bool,
    /// How the nodes' times add up.
    pub summary: bool,
    /// The operations of each node and type.
    pub flops: bool,
    /// The shapes of each node's results.
    pub sizes: bool,
}

/// What one backend made of a model.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(default)]
pub struct ModelResult {
    /// Reading and lowering it, and writing its weights; or else the backend's own loading.
    pub load_ns: Option<f64>,
    /// Compiling and planning. A backend that takes whole models does that as it loads.
    pub prepare_ns: Option<f64>,
    /// The first run.
    pub first_run_ns: Option<f64>,
    /// Of the untraced runs.
    pub latency_ns: Option<Latency>,
    /// One over their mean time.
    pub runs_per_s: Option<f64>,
    /// The floating-point operations of a run before any fusion, if the model can be lowered.
    pub flops: Option<f64>,
    /// Whether some of those are on f16, bf16, i8 or a block format.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub has_low_precision: bool,
    /// How far the worker's resident memory rose, from before loading to the last timed run.
    pub peak_memory_bytes: Option<u64>,
    /// The size of all buffers, wherever the device keeps them.
    pub buffer_bytes: Option<usize>,
    /// The steps that the backend was given.
    pub steps: Option<usize>,
    /// How many of them passed a check on their own inputs.
    pub steps_checked: usize,
    /// The shape of each output, as the backend gave it.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub output_shapes: BTreeMap<String, Vec<usize>>,
    /// How far off each output was.
    pub outputs: Vec<OutputCheck>,
    /// A decoder's logits against the reference's, if they are finite.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub logits: Option<Agreement>,
    /// The same against the reference's for the run's first file, in the results of the others.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub against_first_file: Option<Agreement>,
    /// The items of an ONNX model's batch, over the mean latency.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub items_per_s: Option<f64>,
    /// The case of the run's first ONNX file at the same sizes, if this is of another file.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub first_case: Option<String>,
    /// How near its first output is to what is expected of that case, if they have the same inputs.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub similarity: Option<Similarity>,
    /// Which steps were the backend's own, if another ran the rest.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub rest: Option<Rest>,
    /// The first node that is wrong, if one was found.
    pub diverges_at: Option<String>,
    /// The nodes that keep it from running.
    pub unsupported: Vec<Unsupported>,
}

/// Statistics of some runs.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[allow(missing_docs, reason = "each is what its name says")]
pub struct Latency {
    pub min: f64,
    pub mean: f64,
    pub sd: f64,
    pub p50: f64,
    pub p90: f64,
    pub p99: f64,
    pub max: f64,
}

/// The normwise check of one output.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
pub struct OutputCheck {
    /// Its name.
    pub name: String,
    /// `reference`, the file of `--expect`, or `the backend` and the label of that of `--reference`.
    pub against: String,
    /// Its relative error; none if that is infinite.
    pub error: Option<f64>,
    /// The most that is allowed.
    pub bound: f64,
}

/// How near an output of one variant of a model is to that of another.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
pub struct Similarity {
    /// The output's name.
    pub output: String,
    /// In the 2-norm.
    pub relative_error: f64,
    /// The cosine of the angle between the two.
    pub cosine: f64,
    /// The share of the rows, along the last axis of several elements, whose largest elements are in one place.
    pub top1_agreement: f64,
}

/// How a model's steps were shared between a backend and that of its option `rest`.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
pub struct Rest {
    /// The one that ran the rest.
    pub backend: String,
    /// The steps of an inference, or of a decoder's first pass.
    pub steps: usize,
    /// Those that the backend ran itself.
    pub own_steps: usize,
    /// Their ops.
    pub ops: Vec<String>,
    /// Their nodes.
    pub nodes: Vec<String>,
    /// Their share of the time.
    pub own_share: Option<f64>,
    /// The share of copying their operands between the two.
    pub copy_share: Option<f64>,
}

/// A node that a backend cannot run.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
pub struct Unsupported {
    /// Its name.
    pub name: String,
    /// Its operator.
    #[serde(rename = "type")]
    pub kind: String,
    /// Why not.
    pub reason: String,
}

/// Where the time of a model goes, from runs of their own.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
pub struct Profile {
    /// How many those were.
    pub runs: usize,
    /// In the order of a run.
    pub nodes: Vec<Node>,
}

impl Profile {
    /// The sum of the nodes' times.
    pub fn total_ns(&self) -> f64 {
        self.nodes.iter().map(|node| node.average_ns).sum()
    }
}

/// One node of a profile.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(default)]
pub struct Node {
    /// Its name.
    pub name: String,
    /// Its operator.
    #[serde(rename = "type")]
    pub kind: String,
    /// When it begins in a run, on average.
    pub start_ns: f64,
    /// Its time in the first traced run.
    pub first_ns: f64,
    /// Its mean time in a run.
    pub average_ns: f64,
    /// The size of its results.
    pub bytes: u64,
    /// Its calls, or steps, in a run.
    pub calls: usize,
    /// Its floating-point operations. This and the rest are known only of lowered models.
    pub flops: Option<f64>,
    /// The dtype and shape of each result.
    pub results: Vec<String>,
    /// The case of each step.
    pub cases: Vec<String>,
    /// The other nodes whose work it does.
    pub fused: Vec<String>,
}
