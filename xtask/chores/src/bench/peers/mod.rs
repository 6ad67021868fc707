//! `cpu` beside oneDNN, OpenBLAS, ggml, PyTorch, ONNX Runtime and llama-bench, against its targets.

mod decoders;
mod direct;
mod drawn;
mod goals;
mod half;
mod runs;
mod work;

use std::path::PathBuf;
use std::process::ExitCode;
use std::time::Instant;

use etalon_results::stats::{Estimate, GeometricMean};

use self::goals::{GOALS, Goal};
use self::runs::{Runner, Timed};
use self::work::Part;
use super::{Bench, Targets};

/// The most cases of a target that are timed again, if they seem to miss it.
const MOST_RETRIES: usize = 4;
/// A case under this ratio is listed as lost.
const LOST: f64 = 0.9;
const SHARE_OF_PEAK: f64 = 0.9;

#[derive(clap::Args)]
pub struct Options {
    /// The folder with DeepBench's sizes, as the tables that docs/performance.md describes
    #[arg(long, value_name = "DIR", default_value = "../shared/deepbench")]
    deepbench: PathBuf,
    /// Measure only these parts
    #[arg(long, value_name = "PART", value_delimiter = ',')]
    only: Vec<Part>,
    /// Hold cpu, OpenBLAS and oneDNN to AVX2, and leave out the parts that have another peer
    #[arg(long)]
    avx2: bool,
    /// What the parts drawn-sgemm and drawn-conv draw their shapes from. Tune on some seeds, and report on another
    #[arg(long, value_name = "N", default_value_t = 0)]
    seed: u64,
}

pub fn peers(bench: &Bench, options: &Options) -> anyhow::Result<ExitCode> {
    let parts =
        if options.only.is_empty() { clap::ValueEnum::value_variants() } else { &options.only[..] };
    let parts = Vec::from_iter(parts.iter().filter(|part| !options.avx2 || part.can_be_held()));
    // All inputs first, so that a missing one is named at once.
    let batches = parts
        .iter()
        .map(|part| part.batches(bench, options))
        .collect::<anyhow::Result<Vec<_>>>()?;
    let (started, mut runner) = (Instant::now(), Runner::new(bench)?);
    let (mut targets, mut all) = (Targets::default(), Vec::new());
    for (part, batches) in parts.into_iter().zip(batches) {
        match part {
            Part::Direct => direct::measure(bench, &mut targets)?,
            Part::Decoders => decoders::measure(bench, runner.folder(), &mut targets)?,
            _ => {}
        }
        let lacking = part.lacking_peer(bench)?;
        let mut own = Vec::new();
        for batch in batches.iter().filter(|_| lacking.is_none()) {
            match part {
                Part::Half => half::measure(batch, &mut runner, &mut targets)?,
                _ => own.extend(runner.run(batch, "1,2")?),
            }
        }
        for goal in GOALS.iter().filter(|goal| goal.part == *part) {
            if let Some(reason) = &lacking {
                println!("no peer {}: not measured, because {reason}", goal.work);
                continue;
            }
            for threads in [1, 2] {
                judge(goal, threads, &own, &mut runner, &mut targets)?;
            }
        }
        if *part == Part::Models {
            peak_memory(&own, &mut targets);
        }
        println!("        {} s so far", started.elapsed().as_secs());
        all.extend(own.into_iter().map(|timed| (*part, timed)));
    }
    for threads in [1, 2] {
        let large = all.iter().filter(|(part, timed)| {
            *part == Part::Sgemm && !options.avx2 && timed.threads == threads && timed.is_large()
        });
        share_of_peak(&Vec::from_iter(large.map(|own| &own.1)), runner.peak(threads), &mut targets);
    }
    second_thread(&Vec::from_iter(all.iter().map(|own| &own.1)), &mut runner, &mut targets)?;
    println!("{} s; the runs are in {}", started.elapsed().as_secs(), runner.folder().display());
    Ok(targets.exit())
}

/// Among many short measurements, the lowest is mostly noise. So the worst case is that of a second,
/// longer one, while the mean keeps the first, which no choice has biased.
fn judge(
    goal: &Goal,
    threads: usize,
    all: &[Timed],
    runner: &mut Runner,
    targets: &mut Targets,
) -> anyhow::Result<()> {
    let own = all.iter().filter(|timed| timed.threads == threads && (goal.has)(&timed.cpu));
    let mut ratios = Vec::from_iter(own.map(|timed| (timed.over_best_peer(), timed)));
    anyhow::ensure!(!ratios.is_empty(), "no case of {} ran", goal.work);
    let mut mean = GeometricMean::default();
    ratios.iter().for_each(|own| mean.add(own.0));
    ratios.sort_by(|a, b| a.0.total_cmp(&b.0));
    for (ratio, timed) in ratios.iter_mut().take(MOST_RETRIES).filter(|own| own.0 < goal.worst) {
        *ratio = runner.run(&timed.again(), &threads.to_string())?[0].over_best_peer();
    }
    ratios.sort_by(|a, b| a.0.total_cmp(&b.0));
    let (mean, worst) = (mean.value().unwrap_or_default(), ratios[0].0);
    targets.show(
        mean >= goal.mean && worst >= goal.worst,
        format!(
            "{}, threads={threads}: {mean:.2}x, at worst {worst:.2}x, of {} cases (target {:.2}x and {:.2}x)",
            goal.work, ratios.len(), goal.mean, goal.worst
        ),
    );
    for (ratio, timed) in ratios.iter().filter(|own| own.0 < LOST || own.1.cpu.op == "model") {
        println!("          {ratio:.2}x  {}{}", timed.name(), timed.each_peer());
    }
    Ok(())
}

fn peak_memory(models: &[Timed], targets: &mut Targets) {
    let mut ratios = Vec::from_iter(
        models.iter().filter_map(|timed| Some((timed.memory_over_peers()?, timed.name()))),
    );
    ratios.sort_by(|a, b| b.0.total_cmp(&a.0));
    let Some(&(most, name)) = ratios.first() else { return };
    let figure = format!(
        "peak memory over ONNX Runtime's: {:.2} at least, and {most:.2} at most, on {name} (target 1)",
        ratios[ratios.len() - 1].0
    );
    targets.show(most <= 1.0, figure);
}

/// The peak is the best of many short tries, so it is compared with each case's best trial.
fn share_of_peak(large: &[&Timed], peak: f64, targets: &mut Targets) {
    let Some(first) = large.first() else { return };
    let mut shares = Vec::from_iter(large.iter().map(|timed| timed.best_gflops() / peak));
    shares.sort_by(f64::total_cmp);
    let (typical, best) = (shares[shares.len() / 2], shares[shares.len() - 1]);
    let figure = format!(
        "large sgemm, threads={}: {:.0}% of a peak of {peak:.0} GFLOP/s at best, and {:.0}% in the median of {} cases (target {:.0}%)",
        first.threads,
        100.0 * best,
        100.0 * typical,
        shares.len(),
        100.0 * SHARE_OF_PEAK
    );
    targets.show(best >= SHARE_OF_PEAK, figure);
}

/// A case is slower on two threads if the whole interval of its paired ratio says so, and does again.
fn second_thread(all: &[&Timed], runner: &mut Runner, targets: &mut Targets) -> anyhow::Result<()> {
    let loss = |one: &Timed, two: &Timed| {
        let gain = Estimate::speedup(&one.cpu.blocks, &two.cpu.blocks)?;
        (gain.interval.map_or(gain.value, |[_, high]| high) < 1.0).then_some(gain.value)
    };
    let (pairs, mut slower) = (all.chunks_exact(2), Vec::new());
    let count = pairs.len();
    if count == 0 {
        return Ok(());
    }
    for pair in pairs.filter(|pair| loss(pair[0], pair[1]).is_some()) {
        let again = runner.run(&pair[0].again().alone(), "1,2")?;
        slower.extend(loss(&again[0], &again[1]).map(|ratio| (ratio, pair[0].name())));
    }
    slower.sort_by(|a, b| a.0.total_cmp(&b.0));
    targets.show(
        slower.is_empty(),
        format!(
            "two threads are slower than one on {} of {count} cases (target none)",
            slower.len()
        ),
    );
    slower.iter().for_each(|(ratio, name)| println!("          {ratio:.3}x  {name}"));
    Ok(())
}
