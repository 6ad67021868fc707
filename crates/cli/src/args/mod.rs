//! The command line. Scripts are written against it: add freely, but never change or remove.

mod decoding;
mod files;
mod gate;
mod model;
mod record;
mod report;
mod resume;

use std::path::PathBuf;

use clap::builder::RangedU64ValueParser;
use clap::{Args, Parser, Subcommand, ValueEnum};
use etalon_engine::{Axis, OpFile, OptionSweep, Selection, ShardSpec, Spec, usable_cpus};
use etalon_host::{Launcher, plugin_folders};

pub use self::decoding::Decoding;
pub use self::files::{CompletionsArgs, Language, ManArgs, NewPluginArgs};
pub use self::gate::{AbArgs, CompareArgs, Limits};
pub use self::model::{ModelArgs, Tensors};
pub use self::record::RecordArgs;
pub use self::report::{Export, ReportArgs};
pub use self::resume::command;

/// In seconds.
pub const USUAL_TIMEOUT: f64 = 60.0;
const MAX_TRIALS: u64 = 1_000_000;

/// Says whether compute backends are right, and how fast they are, side by side.
#[derive(Debug, Parser)]
#[command(name = "etalon", version, max_term_width = 100)]
#[command(after_help = "Examples:\n  etalon backends\n  etalon run\n  etalon check -b ./my.so\n\n\
    Exit codes: 0 good, 1 slower, 2 bad input, 3 a wrong result, 4 could not measure, 130 interrupted.")]
pub struct Cli {
    #[command(subcommand)]
    pub command: Command,
}

#[derive(Debug, Subcommand)]
pub enum Command {
    /// Show what was found, on which devices, and why anything is unusable
    #[command(after_help = "Example:\n  etalon backends --plugins build/")]
    Backends(BackendsArgs),
    /// Show the op registry, and which backend supports what
    #[command(
        after_help = "Examples:\n  etalon ops\n  etalon ops gemm -b ./my.so\n  etalon ops --format json"
    )]
    Ops(OpsArgs),
    /// Show the suites and their cases, or the cases that a selection stands for
    #[command(after_help = "Examples:\n  etalon list\n  etalon list -r gemm -a size=64..1024:x2")]
    List(ListArgs),
    /// Check and time cases on backends
    #[command(
        after_help = "Examples:\n  etalon run\n  etalon run -r nd4j.sum,nd4j.mean -n 100\n  \
        etalon run -b cpu -b ./my.so -r gemm -a size=64..1024:x2 --threads 1,2\n  \
        etalon run -r img_crop -n 100 --batch 10\n  \
        etalon run -b cpu -b cblas:lib=./libblas.so --cases sizes.csv --format json"
    )]
    Run(RunArgs),
    /// Check backends on dozens of edge cases of each op, and shrink what fails
    #[command(
        after_help = "Examples:\n  etalon check -b ./my.so\n  etalon check -b cpu -r sgemm,add --threads 1,2\n  \
        etalon check -b ./my.so -r gemm/order=col --junit check.xml"
    )]
    Check(CheckArgs),
    /// Check, time and profile an ONNX model, or language models, on backends
    #[command(
        after_help = "The flags of TensorFlow's benchmark_model are aliases.\n\nExamples:\n  \
        etalon model net.onnx --dim batch=1\n  \
        etalon model net.onnx --dim batch=8 -b cpu -b onnxruntime\n  \
        etalon model net.onnx --input x=x.npy --expect y=y.npy --trace trace.json\n  \
        etalon model smol-q8_0.gguf smol-q4_0.gguf -b cpu -b ggml --prompt 128 --generate 32"
    )]
    Model(Box<ModelArgs>),
    /// Run a program, and write the BLAS calls that it makes as a table of cases with counts
    #[command(
        after_help = "It exits as the program does.\n\nExamples:\n  etalon record --out cases.csv -- python3 train.py\n  \
        etalon record --out cases.csv --from mkl.log\n  etalon run --cases cases.csv -b openblas -b mkl -b cpu"
    )]
    Record(RecordArgs),
    /// Check two backends, time them in pairs, and fail if NEW is wrong or slower
    #[command(after_help = "Examples:\n  etalon ab main/my.so pr/my.so\n  \
        etalon ab openblas mkl -r sgemm/size=256 --threads 1 --threshold 2%\n  \
        etalon ab cpu:simd=avx2 cpu --model net.onnx --dim batch=1 --strict")]
    Ab(Box<AbArgs>),
    /// Give the verdicts of `ab` from two stored runs, less surely
    #[command(
        after_help = "Examples:\n  etalon compare runs/monday runs/tuesday\n  etalon compare old new -b cpu --threshold 20%"
    )]
    Compare(CompareArgs),
    /// Make a page, Markdown or an export from one stored run or many
    #[command(after_help = "Examples:\n  etalon report runs/monday\n  \
        etalon report legs/ --require cpu,opencl --out site\n  \
        etalon report before=runs/monday after=runs/tuesday --format csv --out all.csv")]
    Report(ReportArgs),
    /// Write a plugin's project, with one working op, a README and a workflow for CI
    #[command(
        after_help = "Examples:\n  etalon new-plugin mine --lang rust\n  etalon new-plugin src/warp --lang c"
    )]
    NewPlugin(NewPluginArgs),
    /// Print a script that completes commands and flags in a shell
    #[command(after_help = "Example:\n  etalon completions bash > etalon.bash")]
    Completions(CompletionsArgs),
    /// Write the manual pages
    #[command(after_help = "Example:\n  etalon man man/man1")]
    Man(ManArgs),
}

#[derive(Debug, Args)]
pub struct BackendsArgs {
    #[command(flatten)]
    pub plugins: Plugins,
    #[command(flatten)]
    pub output: Output,
}

#[derive(Debug, Args)]
pub struct OpsArgs {
    /// An op's name, synonym or hash
    #[arg(value_name = "NAME|HASH", allow_negative_numbers = true)]
    pub op: Option<String>,
    /// An op of your own; repeat it for several
    #[arg(long = "op", value_name = "FILE.py")]
    pub op_files: Vec<OpFile>,
    #[command(flatten)]
    pub backends: Backends,
    #[command(flatten)]
    pub output: Output,
}

#[derive(Debug, Args)]
pub struct ListArgs {
    #[command(flatten)]
    pub cases: Cases,
    #[command(flatten)]
    pub output: Output,
}

#[derive(Debug, Args)]
pub struct RunArgs {
    #[command(flatten)]
    pub work: Work,
    #[command(flatten)]
    pub common: Common,
    /// Sweep an option of each backend that takes it: block=16,32,64 or block=16..256:x2
    #[arg(short, long, value_name = "KEY=VALUES")]
    pub option: Vec<OptionSweep>,
    /// The backend that speed-ups are against; naming one adds a table by routine [default: the first]
    #[arg(long, value_name = "NAME")]
    pub baseline: Option<String>,
    /// Take exactly this many trials [default: 5 to 1000, as needed]
    #[arg(short, long, visible_alias = "nTrials", value_name = "N", value_parser = up_to(MAX_TRIALS))]
    pub n_trials: Option<usize>,
    /// Seconds of timing for each case and backend, unless -n is given [default: 1, or down to 0.1
    /// in a run of many]. For cases with counts, the seconds for them all [default: 120 for a sample]
    #[arg(long, value_name = "S", value_parser = seconds)]
    pub max_time: Option<f64>,
    /// The trial that rates and speed-ups are taken from
    #[arg(long, value_enum, default_value_t = Statistic::Median, ignore_case = true)]
    pub statistic: Statistic,
    /// Time allocation and transfers too
    #[arg(long)]
    pub roundtrip: bool,
    /// Push the operands out of all caches before each trial
    #[arg(long)]
    pub cold: bool,
    /// Count the cycles, instructions, cache misses and branch misses of a call
    #[arg(long, conflicts_with_all = ["cold", "roundtrip"])]
    pub counters: bool,
    /// Then run the one case's timed loop under this command, such as 'perf record -g', for --max-time [default: 3]
    #[arg(long, value_name = "COMMAND", value_parser = command_line)]
    pub profile_with: Option<CommandLine>,
    /// Do not measure the peak FLOP/s and bandwidth of each device
    #[arg(long)]
    pub no_roofline: bool,
    /// Fail a result that has a finding: special-values, fp-environment or leak
    #[arg(long)]
    pub strict: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, ValueEnum)]
pub enum Statistic {
    Median,
    Min,
}

#[derive(Debug, Args)]
#[command(mut_arg("suite", |suite| suite.help("A built-in suite, in place of the conformance cases")))]
pub struct CheckArgs {
    #[command(flatten)]
    pub work: Work,
    #[command(flatten)]
    pub common: Common,
    /// Fail a result that has a finding: special-values, fp-environment or leak
    #[arg(long)]
    pub strict: bool,
    /// Sweep an option of each backend that takes it: block=16,32,64 or block=16..256:x2
    #[arg(short, long, value_name = "KEY=VALUES")]
    pub option: Vec<OptionSweep>,
    /// Report each failure as it is, and look for no simpler case
    #[arg(long)]
    pub no_shrink: bool,
    /// Also call each backend over and over for so long in all, and verify every call
    #[arg(long, value_name = "SECONDS", value_parser = seconds)]
    pub soak: Option<f64>,
    /// Add sizes past 2^16, 2^24 and, as memory allows, 2^31
    #[arg(long)]
    pub large: bool,
    /// Leave out the large cases that need more memory, such as 4GB [default: 3/4 of what is available]
    #[arg(long, value_name = "SIZE", requires = "large")]
    pub max_memory: Option<bytesize::ByteSize>,
    /// Also write the results to this file, as JUnit XML
    #[arg(long, value_name = "FILE", value_parser = new_file)]
    pub junit: Option<PathBuf>,
}

/// What all commands that make a run share.
#[derive(Debug, Args)]
pub struct Common {
    #[command(flatten)]
    pub backends: Backends,
    /// Thread counts to run on [default: the CPUs that this process may use]
    #[arg(long, value_name = "N,N", value_delimiter = ',', alias = "num_threads", allow_negative_numbers = true, value_parser = threads)]
    pub threads: Vec<usize>,
    /// Backends whose absence is a failure
    #[arg(long, value_name = "A,B", value_delimiter = ',')]
    pub require: Vec<String>,
    /// Log each backend's driver and library calls, in a file for each result under logs/
    #[arg(long)]
    pub api_log: bool,
    /// The seed of all inputs, and of the conformance cases
    #[arg(long, default_value_t = 0)]
    pub seed: u64,
    /// The run's folder [default: a new one under etalon-runs/]
    #[arg(long, value_name = "DIR")]
    pub out: Option<PathBuf>,
    /// Continue the run in this folder. Alone, it repeats that run's command; with a command, it also
    /// begins the run if need be
    #[arg(long, value_name = "RUN")]
    pub resume: Option<PathBuf>,
    /// That of a stored run, where it stands for this process's own.
    #[arg(skip)]
    pub command: Option<Vec<String>>,
    /// Print the detailed tables of report.txt, in place of the summary
    #[arg(short, long)]
    pub verbose: bool,
    #[command(flatten)]
    pub output: Output,
}

/// The cases of a run.
#[derive(Debug, Args)]
pub struct Work {
    #[command(flatten)]
    pub cases: Cases,
    /// List the cases and estimate the time, and run nothing
    #[arg(long)]
    pub dry_run: bool,
    /// A run whose list of cases stands for the selection.
    #[arg(skip)]
    pub stored: Option<PathBuf>,
}

#[derive(Debug, Args)]
pub struct Cases {
    /// Case names, globs, case ids, op names, or routines such as sgemm
    #[arg(short, long, value_name = "A,B", value_delimiter = ',')]
    run: Vec<String>,
    /// A built-in suite [default: quick]
    #[arg(long, value_name = "NAME")]
    suite: Option<String>,
    /// A CSV table or TOML suite of your own
    #[arg(long, value_name = "FILE")]
    cases: Option<PathBuf>,
    /// An op of your own, whose default case is the default selection; repeat it for several
    #[arg(long = "op", value_name = "FILE.py")]
    pub op_files: Vec<OpFile>,
    /// Sweep a parameter: dtype=f32,f64 or size=64..4096:x2 or k=64..512:+64
    #[arg(short, long, value_name = "KEY=VALUES")]
    axis: Vec<Axis>,
    /// The items in each batch, for every case that has one
    #[arg(long, value_name = "N", value_parser = up_to(u32::MAX.into()))]
    batch: Option<usize>,
    /// Only this one of N parts of like cost, which are the same on every machine
    #[arg(long, value_name = "I/N")]
    pub shard: Option<ShardSpec>,
}

impl Cases {
    pub fn selection(&self) -> Selection {
        Selection {
            suite: self.suite.clone(),
            file: self.cases.clone(),
            patterns: self.run.clone(),
            axes: self.axis.clone(),
            batch: self.batch,
            conformance: None,
        }
    }
}

#[derive(Debug, Args)]
pub struct Backends {
    /// A backend, such as cpu, cpu:threads=1, cblas:lib=PATH, ./my.so or ./mine.py; label=TEXT names its
    /// column. Repeat it for several [default: all usable]
    #[arg(short, long, value_name = "SPEC")]
    pub backend: Vec<Spec>,
    /// Seconds after which a call counts as hung
    #[arg(long, value_name = "S", default_value_t = USUAL_TIMEOUT, value_parser = seconds)]
    pub timeout: f64,
    #[command(flatten)]
    pub plugins: Plugins,
}

#[derive(Debug, Args)]
pub struct Plugins {
    /// A folder to search for plugins, before the usual ones
    #[arg(long, value_name = "DIR", value_parser = folder)]
    pub plugins: Vec<PathBuf>,
}

impl Plugins {
    pub fn folders(&self, launcher: &Launcher) -> Vec<PathBuf> {
        plugin_folders(&self.plugins, &launcher.program)
    }
}

#[derive(Debug, Args)]
pub struct Output {
    /// What goes to stdout
    #[arg(long, value_enum, default_value_t = Format::Table, ignore_case = true)]
    pub format: Format,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, ValueEnum)]
pub enum Format {
    Table,
    Json,
}

/// A program and its arguments.
#[derive(Clone, Debug)]
pub struct CommandLine(pub Vec<String>);

/// Split as a shell would, but with nothing expanded.
fn command_line(text: &str) -> Result<CommandLine, String> {
    let words = shlex::split(text).ok_or("a quote is never closed")?;
    if words.is_empty() { Err("it names no program".to_owned()) } else { Ok(CommandLine(words)) }
}

fn up_to(most: u64) -> RangedU64ValueParser<usize> {
    RangedU64ValueParser::new().range(1..=most)
}

/// As in benchmark_model, -1 stands for all.
fn threads(text: &str) -> Result<usize, String> {
    match text.parse() {
        Ok(count @ 1..=Spec::MAX_THREADS) => Ok(count),
        _ if text == "-1" => Ok(usable_cpus()),
        _ => Err(format!("give a number from 1 to {}", Spec::MAX_THREADS)),
    }
}

fn seconds(text: &str) -> Result<f64, String> {
    let seconds = text.parse().ok().filter(|seconds| (1e-3..=1e6).contains(seconds));
    seconds.ok_or_else(|| "give a number of seconds from 0.001 to 1000000".to_owned())
}

fn folder(text: &str) -> Result<PathBuf, String> {
    let folder = PathBuf::from(text);
    if folder.is_dir() {
        Ok(folder)
    } else {
        Err("it is not a folder; for one file, use -b PATH".to_owned())
    }
}

/// Refused now, and not after the run.
fn new_file(text: &str) -> Result<PathBuf, String> {
    let file = std::path::absolute(text).map_err(|why| why.to_string())?;
    match file.parent() {
        _ if file.is_dir() => Err("it is a folder".to_owned()),
        Some(folder) if folder.is_dir() => Ok(file),
        _ => Err("its folder does not exist".to_owned()),
    }
}
