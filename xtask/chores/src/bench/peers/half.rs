//! `cpu`'s array ops in f16 and bf16, against its own in f32.

use anyhow::{Context, ensure};
use etalon_results::stats::GeometricMean;

use super::runs::{Batch, Runner, Timed};
use crate::bench::{Targets, median};

/// The least speed-ups, by geometric mean and in the worst case.
const TARGET: [f64; 2] = [1.6, 1.3];
/// Different cases cannot take turns in one run, so their times are not paired. Each ratio is the median of so many runs.
const RUNS: usize = 3;

pub fn measure(batch: &Batch, runner: &mut Runner, targets: &mut Targets) -> anyhow::Result<()> {
    let runs = (0..RUNS).map(|_| runner.run(batch, "1,2")).collect::<anyhow::Result<Vec<_>>>()?;
    let time = |run: &[Timed], case: &str, threads| {
        let own = run.iter().find(|own| own.cpu.case == case && own.threads == threads);
        own.and_then(|own| Some(own.cpu.time_ns.as_ref()?.median))
            .with_context(|| format!("{case} has no time"))
    };
    for threads in [1, 2] {
        let (mut ratios, mut mean) = (Vec::new(), GeometricMean::default());
        for case in runs[0].iter().filter(|own| own.threads == threads).map(Timed::name) {
            let wide = case.replace("=bf16", "=f32").replace("=f16", "=f32");
            if wide != case {
                let each = runs
                    .iter()
                    .map(|run| Ok(time(run, &wide, threads)? / time(run, case, threads)?));
                ratios.push((median(each.collect::<anyhow::Result<Vec<_>>>()?), case));
            }
        }
        ensure!(!ratios.is_empty(), "no case in half precision ran");
        ratios.iter().for_each(|own| mean.add(own.0));
        ratios.sort_by(|a, b| a.0.total_cmp(&b.0));
        let (mean, worst) = (mean.value().unwrap_or_default(), ratios[0].0);
        targets.show(
            mean >= TARGET[0] && worst >= TARGET[1],
            format!(
                "f16 and bf16 array ops over f32, threads={threads}: {mean:.2}x, at worst {worst:.2}x, of {} cases (target {:.2}x and {:.2}x)",
                ratios.len(), TARGET[0], TARGET[1]
            ),
        );
        ratios.iter().for_each(|(ratio, case)| println!("          {ratio:.2}x  {case}"));
    }
    Ok(())
}
