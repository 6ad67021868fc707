//! What recording costs a program, and how near a predicted time is to that of really switching.

use std::path::Path;
use std::time::Instant;

use anyhow::Context;
use xshell::cmd;

use super::{Bench, Targets, median, number};
use crate::setup::vendor_folder;

/// About a second of `program.c`.
const STEPS: &str = "5000";
const OTHERS: [&str; 3] = ["mkl", "blis", "netlib"];

pub fn measure(bench: &Bench, targets: &mut Targets) -> anyhow::Result<()> {
    let (shell, etalon, folder) = (bench.shell, &bench.etalon, vendor_folder()?.join("lib"));
    let path = format!("-Wl,-rpath,{}", folder.display());
    let program =
        bench.compile("program", &[&folder.join("libopenblas.so.0").to_string_lossy(), &path])?;
    let table = program.with_file_name("cases.csv");
    let _one_thread = shell.push_env("OPENBLAS_NUM_THREADS", "1");

    let added = |_| -> anyhow::Result<f64> {
        let recorded =
            cmd!(shell, "{etalon} record --out {table} -- {program}").ignore_stderr().read()?;
        Ok(recorded.parse::<f64>()? - cmd!(shell, "{program}").read()?.parse::<f64>()?)
    };
    let added = median((0..7).map(added).collect::<anyhow::Result<Vec<_>>>()?);
    targets.show(
        added <= 100.0,
        format!("recording adds {added:.0} ns to a call (target: at most 100)"),
    );

    let rounds = (0..5).map(|_| predicted_over_measured(bench, &program, &table));
    let rounds = rounds.collect::<anyhow::Result<Vec<_>>>()?;
    for (at, library) in OTHERS.iter().enumerate() {
        let [ratio, slowdown] =
            [0, 1].map(|figure| median(rounds.iter().map(|round| round[at][figure])));
        let figure = format!(
            "a program's predicted time under {library} is {ratio:.2} of the measured one, which is {slowdown:.2} of \
             that under OpenBLAS (target: within 15%)"
        );
        targets.show((ratio - 1.0).abs() <= 0.15, figure);
    }
    Ok(())
}

/// For each other library: that ratio, and the measured time over the recorded one.
fn predicted_over_measured(
    bench: &Bench,
    program: &Path,
    table: &Path,
) -> anyhow::Result<Vec<[f64; 2]>> {
    let (shell, etalon) = (bench.shell, &bench.etalon);
    cmd!(shell, "{etalon} record --out {table} -- {program} {STEPS}").quiet().output()?;
    let netlib = format!(
        "cblas:lib=/usr/lib/{}-linux-gnu/blas/libblas.so.3,label=netlib",
        std::env::consts::ARCH
    );
    let backends = ["openblas", "mkl", "blis", &netlib].map(|spec| ["-b", spec]);
    let run = bench.run(
        &[backends.as_flattened(), &["--cases", &table.to_string_lossy(), "--max-time", "3"]]
            .concat(),
    )?;
    let one = |library: &str| {
        let totals = run["workload"].as_array().into_iter().flatten();
        let total = totals.into_iter().find(|own| own["backend"] == library).context("a total")?;
        let (switch, started) =
            (total["switch"].as_str().context("a setting")?.split(' '), Instant::now());
        cmd!(shell, "env {switch...} {program} {STEPS}").quiet().run()?;
        let measured = started.elapsed().as_nanos() as f64;
        Ok([
            number(&total["predicted_ns"])? / measured,
            measured / number(&run["run"]["workload"]["program"]["ns"])?,
        ])
    };
    OTHERS.into_iter().map(one).collect()
}
