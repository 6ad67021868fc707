//! The flags of `etalon model`. Each alias with underscores is benchmark_model's name for the flag.

use std::path::PathBuf;

use clap::ArgAction::Set;
use clap::Args;
use clap::builder::BoolishValueParser;
use etalon_engine::{Axis, Error, Feeds, Named, Request, Spec};
use etalon_results::{Pacing, Show, Timing};

use super::decoding::Decoding;
use super::{Common, MAX_TRIALS, new_file, seconds, up_to};

#[derive(Debug, Args)]
pub struct ModelArgs {
    /// The models: one or more FILE.onnx, or else decoders, each a FILE.gguf or a Hugging Face folder
    #[arg(value_name = "MODEL", required_unless_present = "graph")]
    file: Vec<PathBuf>,
    /// The model, as a flag
    #[arg(long, value_name = "FILE.onnx", conflicts_with = "file")]
    graph: Option<PathBuf>,
    #[command(flatten)]
    pub common: Common,
    /// The backend that speed-ups are against [default: the first]
    #[arg(long, value_name = "NAME")]
    pub baseline: Option<String>,
    /// What results call the model [default: its file's name]
    #[arg(long, alias = "benchmark_name", value_name = "TEXT")]
    name: Option<String>,
    /// Give backends the steps of each node as they are
    #[arg(long)]
    no_fuse: bool,
    /// Do not measure the peak FLOP/s and bandwidth of each device
    #[arg(long)]
    pub no_roofline: bool,
    /// Fail a result that has a finding: fp-environment or leak
    #[arg(long)]
    pub strict: bool,
    /// Write the profile as a Chrome trace, which Perfetto opens
    #[arg(long, value_name = "FILE", value_parser = new_file)]
    pub trace: Option<PathBuf>,
    /// Write the model's distinct cases as a suite: TOML for FILE.toml, and otherwise CSV
    #[arg(long, value_name = "FILE", value_parser = new_file)]
    pub export_cases: Option<PathBuf>,
    /// Also write the JSON document to PREFIX, the model's name and .json
    #[arg(long, alias = "output_prefix", value_name = "PREFIX")]
    output_prefix: Option<String>,
    #[command(flatten)]
    pub tensors: Tensors,
    #[command(flatten)]
    pub decoding: Decoding,
    #[command(flatten)]
    runs: Runs,
    #[command(flatten)]
    sections: Sections,
}

#[derive(Debug, Args)]
#[command(next_help_heading = "Inputs and outputs")]
pub struct Tensors {
    /// The size of a named dimension, such as batch=1, or a sweep such as batch=1..32:x2
    #[arg(long, value_name = "NAME=SIZE", value_parser = dimensions)]
    dim: Vec<Dimensions>,
    /// The values of an input, or FILE.npz for several; a decoder's is tokens [default: generated from the seed]
    #[arg(long, value_name = "NAME=FILE.npy")]
    input: Vec<Named<PathBuf>>,
    /// What an output must be, or FILE.npz for several; a decoder's is logits [default: what the reference computes]
    #[arg(long, value_name = "NAME=FILE.npy")]
    expect: Vec<Named<PathBuf>>,
    /// Take this backend's outputs as the expected ones, as for a model that cannot be lowered
    #[arg(long, value_name = "BACKEND")]
    reference: Option<Spec>,
    /// The tensors to feed, which may be inside the graph [default: the model's inputs]
    #[arg(long, alias = "input_layer", value_name = "A,B", value_delimiter = ',')]
    input_layer: Vec<String>,
    /// A shape for each of those: 1,3,224,224:1,10
    #[arg(long, aliases = ["input_layer_shape", "input-layer-shape"], value_name = "SHAPES", allow_hyphen_values = true)]
    input_shape: Option<String>,
    /// A type for each: float,int32
    #[arg(long, aliases = ["input_layer_type", "input-layer-type"], value_name = "TYPES")]
    input_type: Option<String>,
    /// The first values of each, after which come zeros: 1,2,3:0.5
    #[arg(long, aliases = ["input_layer_values", "input-layer-values"], value_name = "VALUES", allow_hyphen_values = true)]
    input_values: Option<String>,
    /// The tensors or nodes to fetch and check [default: the model's outputs]
    #[arg(long = "output", aliases = ["output_layer", "output-layer"], value_name = "A,B", value_delimiter = ',')]
    outputs: Vec<String>,
    /// Tensors or nodes to run and not fetch
    #[arg(long, aliases = ["target_layer", "target-layer"], value_name = "A,B", value_delimiter = ',')]
    target: Vec<String>,
}

#[derive(Debug, Args)]
#[command(next_help_heading = "Timing")]
struct Runs {
    /// Time exactly this many runs
    #[arg(short, long, visible_alias = "nTrials", value_name = "N", value_parser = up_to(MAX_TRIALS))]
    n_trials: Option<usize>,
    /// Otherwise, the most runs to time on each backend; 0 for as many as --max-time allows
    #[arg(long, aliases = ["max_num_runs", "max-num-runs"], value_name = "N", default_value_t = 1000, allow_negative_numbers = true, value_parser = -1..=MAX_TRIALS as i64)]
    max_runs: i64,
    /// And the most seconds of inference, sleeps excluded; 0 for no limit
    #[arg(long, alias = "max_time", value_name = "S", default_value = "10", allow_negative_numbers = true, value_parser = seconds_or_none)]
    max_time: f64,
    /// Runs before the timed ones
    #[arg(long, alias = "warmup_runs", value_name = "N", default_value_t = 1, value_parser = 0..=MAX_TRIALS as i64)]
    warmup_runs: i64,
    /// Seconds of sleep after each run
    #[arg(long, alias = "inference_delay", value_name = "S", default_value = "0", allow_negative_numbers = true, value_parser = seconds_or_none)]
    inference_delay: f64,
    /// Seconds of sleep before the warm-up, the timed runs and the traced ones
    #[arg(long, alias = "inter_benchmark_delay", value_name = "S", default_value = "0", allow_negative_numbers = true, value_parser = seconds_or_none)]
    inter_benchmark_delay: f64,
}

#[derive(Debug, Args)]
#[command(next_help_heading = "The table")]
struct Sections {
    /// List the nodes in the order of a run
    #[arg(long, alias = "show_run_order", default_value = "true", value_name = "BOOL", action = Set, num_args = 0..=1, require_equals = true, default_missing_value = "true", value_parser = BoolishValueParser::new(), hide_possible_values = true)]
    show_run_order: bool,
    /// The most of those; 0 for all
    #[arg(long, alias = "run_order_limit", default_value_t = 0, value_name = "N")]
    run_order_limit: usize,
    /// List the nodes that take longest
    #[arg(long, alias = "show_time", default_value = "true", value_name = "BOOL", action = Set, num_args = 0..=1, require_equals = true, default_missing_value = "true", value_parser = BoolishValueParser::new(), hide_possible_values = true)]
    show_time: bool,
    /// The most of those
    #[arg(long, alias = "time_limit", default_value_t = 10, value_name = "N")]
    time_limit: usize,
    /// List the nodes whose results are largest
    #[arg(long, alias = "show_memory", default_value = "true", value_name = "BOOL", action = Set, num_args = 0..=1, require_equals = true, default_missing_value = "true", value_parser = BoolishValueParser::new(), hide_possible_values = true)]
    show_memory: bool,
    /// The most of those
    #[arg(long, alias = "memory_limit", default_value_t = 10, value_name = "N")]
    memory_limit: usize,
    /// Sum the nodes by type
    #[arg(long, alias = "show_type", default_value = "true", value_name = "BOOL", action = Set, num_args = 0..=1, require_equals = true, default_missing_value = "true", value_parser = BoolishValueParser::new(), hide_possible_values = true)]
    show_type: bool,
    /// End with each backend's time, and the sum of its nodes
    #[arg(long, alias = "show_summary", default_value = "true", value_name = "BOOL", action = Set, num_args = 0..=1, require_equals = true, default_missing_value = "true", value_parser = BoolishValueParser::new(), hide_possible_values = true)]
    show_summary: bool,
    /// Add the operations of each node and type
    #[arg(long, alias = "show_flops", default_value = "false", value_name = "BOOL", action = Set, num_args = 0..=1, require_equals = true, default_missing_value = "true", value_parser = BoolishValueParser::new(), hide_possible_values = true)]
    show_flops: bool,
    /// Add the shapes of each node's results
    #[arg(long, alias = "show_sizes", default_value = "false", value_name = "BOOL", action = Set, num_args = 0..=1, require_equals = true, default_missing_value = "true", value_parser = BoolishValueParser::new(), hide_possible_values = true)]
    show_sizes: bool,
}

/// What one `--dim` gives.
pub type Dimensions = Vec<Named<Vec<usize>>>;

/// The sizes of one dimension.
#[derive(Clone)]
struct Sizes(Vec<usize>);

impl std::str::FromStr for Sizes {
    type Err = String;

    fn from_str(text: &str) -> Result<Sizes, String> {
        Axis::counts(text).map(Sizes)
    }
}

/// A comma parts two dimensions only after sizes, and ahead of what is none, since exporters write names such as `min(a, b)`.
fn dimensions(text: &str) -> Result<Dimensions, String> {
    let (mut all, mut start) = (Vec::<Named<Sizes>>::new(), 0);
    for (end, _) in text.match_indices(',') {
        let next = text[end + 1..].split(',').next().unwrap_or_default();
        if next.parse::<Sizes>().is_err()
            && let Ok(one @ Named { name: Some(_), .. }) = text[start..end].parse()
        {
            all.push(one);
            start = end + 1;
        }
    }
    all.push(text[start..].parse()?);
    Ok(all.into_iter().map(|Named { name, value }| Named { name, value: value.0 }).collect())
}

/// As in benchmark_model, 0 or less stands for none.
fn seconds_or_none(text: &str) -> Result<f64, String> {
    if text.parse().is_ok_and(|value: f64| value <= 0.0) { Ok(0.0) } else { seconds(text) }
}

impl Tensors {
    pub fn dimensions(&self) -> Dimensions {
        self.dim.concat()
    }

    /// With the first size of each dimension, all else as it is by default, and nothing for the table.
    pub fn request(&self, file: PathBuf) -> Request {
        Request {
            file,
            name: None,
            feeds: Feeds {
                dimensions: self
                    .dimensions()
                    .into_iter()
                    .map(|Named { name, value }| Named { name, value: value[0] })
                    .collect(),
                files: self.input.clone(),
                layers: self
                    .input_layer
                    .iter()
                    .filter(|name| !name.trim().is_empty())
                    .cloned()
                    .collect(),
                shapes: self.input_shape.clone(),
                types: self.input_type.clone(),
                values: self.input_values.clone(),
            },
            outputs: self.outputs.clone(),
            targets: self.target.clone(),
            expected: self.expect.clone(),
            reference: self.reference.clone(),
            fuse: true,
            pacing: Pacing { max_runs: 1000, warmup_runs: 1, ..Pacing::default() },
            show: Show::default(),
        }
    }
}

impl ModelArgs {
    /// There is at least one.
    pub fn files(&self) -> Vec<PathBuf> {
        self.file.iter().chain(&self.graph).cloned().collect()
    }

    pub fn request(&self) -> Result<Request, Error> {
        let ModelArgs { tensors, runs, sections, .. } = self;
        if runs.max_runs <= 0 && runs.max_time == 0.0 && runs.n_trials.is_none() {
            return Err(Error::Input(
                "--max-runs and --max-time cannot both be without a limit".to_owned(),
            ));
        }
        Ok(Request {
            name: self.name.clone(),
            fuse: !self.no_fuse,
            pacing: Pacing {
                max_runs: if runs.max_runs > 0 {
                    runs.max_runs as usize
                } else {
                    MAX_TRIALS as usize
                },
                warmup_runs: runs.warmup_runs as usize,
                inference_delay_s: runs.inference_delay,
                inter_benchmark_delay_s: runs.inter_benchmark_delay,
            },
            show: Show {
                run_order: sections.show_run_order.then_some(sections.run_order_limit),
                time: sections.show_time.then_some(sections.time_limit),
                memory: sections.show_memory.then_some(sections.memory_limit),
                by_type: sections.show_type,
                summary: sections.show_summary,
                flops: sections.show_flops,
                sizes: sections.show_sizes,
            },
            ..tensors.request(self.files().swap_remove(0))
        })
    }

    pub fn timing(&self, common: Timing) -> Timing {
        Timing { trials: self.runs.n_trials, max_time_s: self.runs.max_time, ..common }
    }

    /// The file of `--output-prefix`. As in benchmark_model, a slash in the name becomes `__`.
    pub fn document(&self, name: &str) -> Result<Option<PathBuf>, Error> {
        let file = |prefix| {
            let file = format!("{prefix}{}.json", name.replace('/', "__"));
            new_file(&file).map_err(|why| Error::Input(format!("--output-prefix: {file}: {why}")))
        };
        self.output_prefix.as_ref().filter(|prefix| !prefix.is_empty()).map(file).transpose()
    }
}
