//! The flags of `etalon ab` and `etalon compare`.

use std::path::PathBuf;

use clap::Args;
use etalon_engine::Spec;

use super::model::Tensors;
use super::{Common, Decoding, Output, Work, new_file, seconds};

#[derive(Debug, Args)]
#[command(
    mut_arg("backend", |arg| arg.hide(true).conflicts_with("old")),
    mut_arg("require", |arg| arg.hide(true).conflicts_with("old")),
    // A gate prints its one table either way.
    mut_arg("verbose", |arg| arg.hide(true)),
    mut_group("Tensors", |group| group.requires("model")),
    mut_group("Decoding", |group| group.requires("model"))
)]
pub struct AbArgs {
    /// The backend as it was, such as ./main/my.so, openblas or cpu:simd=avx2
    pub old: Spec,
    /// The backend as it is to be
    pub new: Spec,
    #[command(flatten)]
    pub work: Work,
    /// A model, in place of cases: FILE.onnx, FILE.gguf or a Hugging Face folder
    #[arg(long, value_name = "MODEL", conflicts_with_all = ["Cases", "dry_run"])]
    pub model: Option<PathBuf>,
    #[command(flatten)]
    pub limits: Limits,
    /// Seconds for each case and backend, after which an open case is inconclusive [default: 10, or down
    /// to 2 in a run of many]
    #[arg(long, value_name = "S", value_parser = seconds)]
    pub max_time: Option<f64>,
    /// Time allocation and transfers too
    #[arg(long, conflicts_with = "model")]
    pub roundtrip: bool,
    /// Push the operands out of all caches before each trial
    #[arg(long, conflicts_with = "model")]
    pub cold: bool,
    #[command(flatten)]
    pub common: Common,
    #[command(flatten)]
    pub tensors: Tensors,
    #[command(flatten)]
    pub decoding: Decoding,
}

#[derive(Debug, Args)]
pub struct CompareArgs {
    /// The earlier run's folder, or a folder of its shards
    pub old: PathBuf,
    /// The later one's
    pub new: PathBuf,
    /// The label of a backend to compare; repeat it for several [default: all]
    #[arg(short, long, value_name = "LABEL")]
    pub backend: Vec<String>,
    #[command(flatten)]
    pub limits: Limits,
    /// How far two runs of this machine may differ, beyond what their own trials show
    #[arg(long, value_name = "PERCENT", default_value = "3%", value_parser = percent)]
    pub drift: f64,
    /// Compare runs whose CPU, device, thread count, timing mode or model differs
    #[arg(long)]
    pub force: bool,
    #[command(flatten)]
    pub output: Output,
}

/// What fails a gate, and where its summary goes.
#[derive(Debug, Args)]
pub struct Limits {
    /// The change in time that counts
    #[arg(long, value_name = "PERCENT", default_value = "5%", value_parser = percent)]
    pub threshold: f64,
    /// Fail on an inconclusive case too
    #[arg(long)]
    pub strict: bool,
    /// Add a Markdown summary to this file [default: $GITHUB_STEP_SUMMARY, if that is set]
    #[arg(long, value_name = "FILE", value_parser = new_file)]
    pub summary: Option<PathBuf>,
}

/// Gives a share.
fn percent(text: &str) -> Result<f64, String> {
    let number = text.trim().trim_end_matches('%').trim_end().parse::<f64>().ok();
    match number.filter(|number| (0.0..=1000.0).contains(number)) {
        Some(number) if number > 0.0 && number < 1.0 && !text.contains('%') => Err(format!(
            "that may be {number}% or {}%; write the % sign",
            (number * 1e8).round() / 1e6
        )),
        Some(number) => Ok(number / 100.0),
        None => Err("give a percentage from 0% to 1000%, such as 5%".to_owned()),
    }
}
