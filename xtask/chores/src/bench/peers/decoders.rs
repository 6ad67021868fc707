//! A language model on `cpu` and on `ggml`, beside llama-bench on the same file.

use std::path::{Path, PathBuf};

use anyhow::{Context, ensure};
use etalon_results::stats::GeometricMean;
use etalon_results::{Phase, Record, Status, read_records};
use serde_json::Value;
use xshell::cmd;

use crate::bench::{Bench, Targets, document, number};
use crate::setup::{llama_cpp, vendor_folder};

const MODEL: &str = "https://huggingface.co/HuggingFaceTB/SmolLM2-135M-Instruct/resolve/main";
const FILES: [&str; 4] =
    ["config.json", "model.safetensors", "tokenizer.json", "tokenizer_config.json"];
const FORMATS: [&str; 4] = ["f16", "q8_0", "q4_0", "q4_k_m"];
const DEPTHS: [&str; 2] = ["0", "2048"];
/// By geometric mean, and in the worst case.
const SPEED: [f64; 2] = [1.15, 0.95];
const MEMORY: f64 = 1.2;
/// How far `ggml` may be from llama-bench.
const FAIRNESS: f64 = 0.1;

/// The file of each format, which llama.cpp's own tools make once.
fn files(bench: &Bench, llama: &Path) -> anyhow::Result<Vec<PathBuf>> {
    let (shell, all) =
        (bench.shell, dirs::cache_dir().context("no home folder")?.join("etalon/models"));
    let (folder, files) =
        (all.join("smollm2"), FORMATS.map(|format| all.join(format!("smollm2-{format}.gguf"))));
    for name in FILES.into_iter().filter(|name| !folder.join(name).exists()) {
        cmd!(shell, "curl --fail --location --no-progress-meter --create-dirs --remove-on-error --output {folder}/{name} {MODEL}/{name}").run()?;
    }
    let (python, whole, partial) =
        (vendor_folder()?.join("python/bin/python3"), &files[0], all.join("partial.gguf"));
    for (format, file) in FORMATS.iter().zip(&files).filter(|(_, file)| !file.exists()) {
        let make = match file == whole {
            true => cmd!(
                shell,
                "{python} {llama}/convert_hf_to_gguf.py {folder} --outtype {format} --outfile {partial}"
            ),
            false => cmd!(shell, "{llama}/build/bin/llama-quantize {whole} {partial} {format}"),
        };
        make.ignore_stdout().ignore_stderr().run()?;
        std::fs::rename(&partial, file)?;
    }
    Ok(files.into())
}

/// One run of llama-bench.
struct Peer {
    /// In prefill and in decoding.
    tokens_per_s: [f64; 2],
    peak_bytes: f64,
}

fn llama_bench(
    bench: &Bench,
    llama: &Path,
    file: &Path,
    threads: &str,
    depth: &str,
) -> anyhow::Result<Peer> {
    let peak = bench.new_folder()?.join("peak");
    let run = cmd!(
        bench.shell,
        "time -f %M -o {peak} {llama}/build/bin/llama-bench -m {file} -t {threads} -d {depth} -p 512 -n 128 -r 1 -o json"
    );
    let tests: Value = serde_json::from_str(&run.quiet().ignore_stderr().read()?)?;
    Ok(Peer {
        tokens_per_s: [number(&tests[0]["avg_ts"])?, number(&tests[1]["avg_ts"])?],
        peak_bytes: 1024.0 * bench.shell.read_file(peak)?.trim().parse::<f64>()?,
    })
}

/// Every result must be right. At a depth only `cpu` runs, since `ggml` would double the time.
fn etalon(
    bench: &Bench,
    out: &Path,
    file: &Path,
    threads: &str,
    depth: &str,
) -> anyhow::Result<Vec<Record>> {
    let flags = [
        "--threads",
        threads,
        "--depth",
        depth,
        "-n",
        "3",
        "--warmup-runs",
        "0",
        "--timeout",
        "600",
        "-b",
        "cpu",
    ];
    let mut command = bench.making("model", out, &flags);
    document(command.arg(file).args(["-b", "ggml"].into_iter().filter(|_| depth == "0")))?;
    let results = read_records(out)?.collect::<Result<Vec<_>, _>>()?;
    for own in &results {
        ensure!(own.status == Status::Ok, "{} on {}: {:?}", own.case, own.backend, own.reason);
    }
    Ok(results)
}

fn mean_and_range(ratios: &[f64]) -> [f64; 3] {
    let mut mean = GeometricMean::default();
    ratios.iter().for_each(|&ratio| mean.add(ratio));
    let [least, most] = [f64::min, f64::max].map(|pick| ratios.iter().copied().reduce(pick));
    [mean.value(), least, most].map(Option::unwrap_or_default)
}

/// llama-bench runs before and after each run of Etalon, and its two rates are averaged.
pub fn measure(bench: &Bench, folder: &Path, targets: &mut Targets) -> anyhow::Result<()> {
    let llama = llama_cpp::install(bench.shell)?;
    let files = files(bench, &llama)?;
    for threads in ["1", "2"] {
        let (mut speeds, mut fairness, mut memory) = (Vec::new(), Vec::new(), Vec::new());
        for (format, file, depth) in FORMATS
            .iter()
            .zip(&files)
            .flat_map(|(format, file)| DEPTHS.map(|depth| (format, file, depth)))
        {
            let before = llama_bench(bench, &llama, file, threads, depth)?;
            let results = etalon(
                bench,
                &folder.join(format!("{format}-{threads}-{depth}")),
                file,
                threads,
                depth,
            )?;
            let after = llama_bench(bench, &llama, file, threads, depth)?;
            for own in &results {
                let phase = usize::from(own.phase == Some(Phase::Decode));
                let (rate, peer) = (
                    own.tokens_per_s.context("no rate")?,
                    [&before, &after].map(|run| run.tokens_per_s[phase]),
                );
                let ratio = 2.0 * rate / (peer[0] + peer[1]);
                let peak = own
                    .model
                    .as_ref()
                    .and_then(|model| model.peak_memory_bytes)
                    .context("no peak memory")? as f64;
                println!(
                    "          {ratio:.2}x  {} on {}: {rate:.1} tokens/s and {:.0} MB; llama-bench {:.1}, {:.1} and {:.0} MB",
                    own.name.as_deref().unwrap_or_default(),
                    own.backend,
                    peak / 1e6,
                    peer[0],
                    peer[1],
                    before.peak_bytes / 1e6
                );
                if own.backend == "cpu" {
                    speeds.push(ratio);
                    memory.push(peak / before.peak_bytes);
                } else {
                    fairness.push(ratio);
                }
            }
        }
        let ([mean, worst, _], [fair, least, most]) =
            (mean_and_range(&speeds), mean_and_range(&fairness));
        let memory = mean_and_range(&memory)[2];
        targets.show(
            mean >= SPEED[0] && worst >= SPEED[1],
            format!(
                "decoders over llama-bench, threads={threads}: {mean:.2}x, at worst {worst:.2}x, of {} cases (target {:.2}x and {:.2}x)",
                speeds.len(), SPEED[0], SPEED[1]
            ),
        );
        targets.show(
            memory <= MEMORY,
            format!("their peak memory, threads={threads}: at most {memory:.2}x llama-bench's (target {MEMORY:.2}x)"),
        );
        targets.show(
            least >= 1.0 - FAIRNESS && most <= 1.0 + FAIRNESS,
            format!(
                "ggml over llama-bench, threads={threads}: {fair:.2}x, from {least:.2}x to {most:.2}x (target within {:.0}%)",
                100.0 * FAIRNESS
            ),
        );
    }
    Ok(())
}
