//! Measures the audits: what each kind of cache still gains, and whether a sound backend is accused.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::Context;
use clap::Args;
use serde_json::Value;
use xshell::cmd;

use super::{Bench, Neighbour, Targets, number};

/// Those of `tests/plugins/c/caching.c` that give right answers.
const TRICKS: [&str; 11] = [
    "digest",
    "sample",
    "half",
    "patient",
    "packed",
    "flag",
    "flag-half",
    "whole-writes",
    "eager",
    "lazy",
    "merging",
];
const TRICKED: &str = "gemm/size=16,gemm/size=48,gemm/size=200,gemm/m=1/n=512/k=64";
const MOST_GAIN: f64 = 1.3;
/// The default suite's shorter cases, where caches and threads weigh most.
const TIMED: &str =
    "nd4j.sum,nd4j.mean,gemm.64,gemm.128,gemm.256,gemm.1x3072x1024,blas.*,ops.*,layers.*";
/// `onnxruntime` runs only models.
const SOUND: [&str; 8] = ["cpu", "ndarray", "openblas", "mkl", "blis", "onednn", "ggml", "opencl"];
/// The bugs that docs/backends.md lists: a backend, the start of an id, and a part of the reason.
const KNOWN_BUGS: [[&str; 3]; 9] = [
    ["openblas", "scal", "a read past the end of X"],
    ["openblas", "hemv/dtype=c64", "a read past the end of Y"],
    ["mkl", "rotmg", "which must equal"],
    ["blis", "gbmv/dtype=c", "hung in run"],
    ["onednn", "lrn", "wide-range inputs"],
    ["ggml", "relu", "[special inputs"],
    ["ggml", "leaky_relu", "[special inputs"],
    ["ggml", "clip", "[special inputs"],
    ["ggml", "gelu", "[special inputs"],
];
/// Each seed checks one of so many parts of its edge cases.
const SHARDS: u64 = 20;
const MODEL_RUNNERS: [&str; 3] = ["cpu", "onednn", "onnxruntime"];

#[derive(Args)]
pub struct Options {
    /// The seeds of each command, from 0
    #[arg(long, default_value_t = 20)]
    seeds: u64,
    /// Only these parts [default: all]
    #[arg(long, value_delimiter = ',', value_parser = ["tricks", "run", "model", "check"])]
    only: Vec<String>,
    /// Only these states of the machine
    #[arg(long, value_delimiter = ',', default_value = "idle,busy", value_parser = ["idle", "busy"])]
    machine: Vec<String>,
    /// An installed `etalon` to measure, in place of a new build
    #[arg(long, value_name = "FILE")]
    pub etalon: Option<PathBuf>,
}

pub fn audits(bench: &Bench, options: &Options) -> anyhow::Result<ExitCode> {
    let mut targets = Targets::default();
    let is_due = |part: &str| options.only.is_empty() || options.only.iter().any(|own| own == part);
    let named = |names: &[&'static str]| Vec::from_iter(names.iter().flat_map(|name| ["-b", name]));
    let folder = bench.new_folder()?;
    if is_due("model") {
        bench.make_networks(&folder, &["squeezenet"])?;
    }
    let network = folder.join("squeezenet.onnx").display().to_string();
    let timed = ["-n", "10", "--no-roofline"];
    let commands = [
        ("run", [&named(&SOUND)[..], &timed, &["-r", TIMED]].concat()),
        ("model", [&named(&MODEL_RUNNERS)[..], &timed, &[&network]].concat()),
        (
            "model",
            [
                &named(&MODEL_RUNNERS)[..],
                &timed,
                &["tests/models/example.onnx", "--dim", "batch=1"],
            ]
            .concat(),
        ),
        ("check", [&named(&SOUND[..7])[..], &["--timeout", "10", "--no-shrink"]].concat()),
    ];
    for place in &options.machine {
        let _neighbour = (place == "busy").then(Neighbour::start).transpose()?;
        if is_due("tricks") {
            let (gain, trick) = bench.greatest_gain()?;
            let figure = format!(
                "{place}: the most that a cache gains is {gain:.2}x, by {trick} (target: under {MOST_GAIN}x)"
            );
            targets.show(gain < MOST_GAIN, figure);
        }
        for (verb, arguments) in commands.iter().filter(|(verb, _)| is_due(verb)) {
            let (results, accused) = bench.accusations(verb, arguments, options.seeds)?;
            let count: usize = accused.values().sum();
            let figure = format!(
                "{place}: `{verb}` on {} seeds accuses {count} of {results} results of sound backends (target: 0)",
                options.seeds
            );
            targets.show(count == 0, figure);
            accused.iter().for_each(|(what, count)| println!("        {count} x {what}"));
        }
    }
    Ok(targets.exit())
}

/// A failure that is no known bug, fresh inputs, a leak or a changed environment. Special values are findings of real libraries.
fn accusation(result: &Value) -> Option<String> {
    let text = |field: &str| result[field].as_str().unwrap_or_default();
    let is_known = |&[backend, id, reason]: &[&str; 3]| {
        text("backend") == backend
            && text("case").starts_with(id)
            && text("reason").contains(reason)
    };
    if KNOWN_BUGS.iter().any(is_known) {
        return None;
    }
    let mut findings = result["findings"].as_array().into_iter().flatten();
    let why = match (result["status"].as_str(), result["inputs"].as_str()) {
        (Some("ok" | "unsupported"), Some("fresh")) => &result["warnings"],
        (Some("ok" | "unsupported"), _) => findings.find(|one| one["kind"] != "special-values")?,
        _ => &result["reason"],
    };
    Some(format!("{} {}: {why}", result["backend"], result["case"]))
}

impl Bench<'_> {
    /// Over the same plugin with no cache, and the trick and case that have it.
    fn greatest_gain(&self) -> anyhow::Result<(f64, String)> {
        let plugin = self.new_folder()?.join("caching.so");
        cmd!(
            self.shell,
            "cc -O2 -shared -fPIC -Icrates/core/include tests/plugins/c/caching.c -o {plugin}"
        )
        .quiet()
        .run()?;
        let specs = ["none"]
            .iter()
            .chain(&TRICKS)
            .map(|trick| format!("{}:trick={trick},label={trick}", plugin.display()));
        let specs = Vec::from_iter(specs);
        let mut arguments = vec!["-r", TRICKED, "--max-time", "0.2"];
        arguments.extend(specs.iter().flat_map(|spec| ["-b", spec]));
        let mut most = (0.0, String::new());
        for result in self.run(&arguments)?["results"].as_array().context("no results")? {
            let gain = number(&result["speedup"])?;
            if gain > most.0 && result["backend"] != "none" {
                most = (gain, format!("{} on {}", result["backend"], result["case"]));
            }
        }
        Ok(most)
    }

    /// The results that were checked, and how often each accusation was made. Seeds take turns at 1 thread and 2.
    fn accusations(
        &self,
        verb: &str,
        arguments: &[&str],
        seeds: u64,
    ) -> anyhow::Result<(usize, BTreeMap<String, usize>)> {
        let (mut checked, mut accused) = (0, BTreeMap::new());
        for seed in 0..seeds {
            let shard = format!("--shard={}/{SHARDS}", 1 + seed % SHARDS);
            let (threads, seed, out) =
                ((1 + seed % 2).to_string(), seed.to_string(), self.new_folder()?);
            let mut command = self.making(
                verb,
                &out,
                &[arguments, &["--seed", &seed, "--threads", &threads]].concat(),
            );
            command.args((verb == "check").then_some(shard));
            let output = command.current_dir(self.shell.current_dir()).output()?;
            let document: Value = serde_json::from_slice(&output.stdout)
                .with_context(|| String::from_utf8_lossy(&output.stderr).into_owned())?;
            for result in document["results"].as_array().context("no results")? {
                checked += usize::from(result["status"] != "unsupported");
                accusation(result)
                    .into_iter()
                    .for_each(|what| *accused.entry(what).or_default() += 1);
            }
            self.shell.remove_path(out)?;
        }
        Ok((checked, accused))
    }
}
