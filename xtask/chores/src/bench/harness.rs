//! Measures the harness itself. Run it on an idle machine.

use std::process::{ExitCode, Stdio};
use std::time::{Duration, Instant};
use std::{fs, thread};

use anyhow::{Context, ensure};
use serde_json::Value;
use xshell::cmd;

use super::bare::{self, Convolution};
use super::{Bench, Targets, median, number};
use crate::setup::vendor_folder;

pub fn harness(bench: &Bench) -> anyhow::Result<ExitCode> {
    let mut targets = Targets::default();
    super::recording::measure(bench, &mut targets)?;
    for (path, flag) in [("by a repeat count", "-DRIGHT=1"), ("one at a time", "-DRIGHT=0")] {
        let library = bench.compile("tiny_blas", &["-shared", "-fPIC", flag])?;
        let pairs = bench.beside_a_bare_loop(&format!("cblas:lib={}", library.display()), 0)?;
        let added = median(pairs.iter().map(|(harness, bare)| harness - bare));
        targets.show(
            added < 20.0,
            format!(
                "calls enqueued {path} take {added:.1} ns more than in a bare C loop (target: under 20)"
            ),
        );
    }
    let pairs = bench.beside_a_bare_loop("openblas", 64)?;
    let ratio = median(pairs.iter().map(|(harness, bare)| harness / bare));
    let nanoseconds = median(pairs.iter().map(|(_, bare)| *bare));
    let figure = format!(
        "64x64x64 sgemm takes {ratio:.3} of a bare C loop's {nanoseconds:.0} ns (target: within 3%)"
    );
    targets.show((ratio - 1.0).abs() <= 0.03, figure);
    for convolution @ [channels, size, kernel] in [[64, 28, 3], [64, 7, 1]] {
        let pairs = bench.beside_bare_onednn(convolution)?;
        let ratio = median(pairs.iter().map(|(harness, bare)| harness / bare));
        let figure = format!(
            "a {kernel}x{kernel} convolution of {size}x{size}x{channels} takes {ratio:.3} of a bare \
             oneDNN loop's {:.0} ns (target: within 5%)",
            median(pairs.iter().map(|(_, bare)| *bare))
        );
        targets.show((ratio - 1.0).abs() <= 0.05, figure);
    }
    for size in [8, 20_000] {
        let pairs = bench.beside_timeit(size)?;
        let added = median(pairs.iter().map(|(harness, bare)| harness - bare));
        let nanoseconds = median(pairs.iter().map(|(_, bare)| *bare));
        let figure = format!(
            "a Python function takes {added:.0} ns more than timeit's {nanoseconds:.0} ns (target: within 1 µs or 3%)"
        );
        targets.show(added.abs() <= f64::max(1e3, 0.03 * nanoseconds), figure);
    }
    let seconds = bench.one_numpy_case()?;
    targets.show(
        seconds <= 2.0,
        format!("a run of one small NumPy case takes {seconds:.2} s (target: 2)"),
    );
    let (close, worst) = bench.identical_code()?;
    let figure = format!(
        "identical code is within 2% in {close} of 20 runs, at worst {:.1}% off (target: 19)",
        100.0 * worst
    );
    targets.show(close >= 19, figure);
    let [few, many] = [bench.peak_kilobytes(100)?, bench.peak_kilobytes(1000)?];
    let figure = format!(
        "the runner peaks at {few} kB for 100 cases and {many} kB for 1,000 (target: within 10%)"
    );
    targets.show(many * 10 <= few * 11, figure);
    let [written, megabytes, opened] = bench.large_report()?;
    let figure = format!(
        "a report of 10,000 results is written in {written:.1} s, has {megabytes:.1} MB, and opens in \
         {opened:.1} s (targets: 5, 15 and 2)"
    );
    targets.show(written < 5.0 && megabytes < 15.0 && opened < 2.0, figure);
    Ok(targets.exit())
}

/// The interpreter that `cargo xtask setup` installs.
fn python() -> anyhow::Result<String> {
    Ok(vendor_folder()?.join("python/bin/python3").display().to_string())
}

impl Bench<'_> {
    /// Pairs of Etalon's median on a case and a bare loop's. Two programs cannot take turns in blocks,
    /// so they alternate in many short runs on one CPU. `program` gets the backend of the run, and gives
    /// a command that then takes the trials and the calls in each.
    fn alternated(
        &self,
        spec: &str,
        case: &str,
        count: usize,
        program: impl Fn(&Value) -> anyhow::Result<Vec<String>>,
    ) -> anyhow::Result<Vec<(f64, f64)>> {
        let pair = |_| {
            let run = self.run(&["-b", spec, "-r", case, "-n", "200"])?;
            let (backend, result) = (&run["run"]["backends"][0], &run["results"][0]);
            let batch = result["batch"].as_u64().context("the calls in a trial")?;
            let direct = bare::time(&program(backend)?, backend, [200, batch])?;
            Ok((number(&result["time_ns"]["median"])?, direct))
        };
        (0..count).map(pair).collect()
    }

    /// Those pairs, for a square sgemm on one library.
    fn beside_a_bare_loop(&self, spec: &str, size: usize) -> anyhow::Result<Vec<(f64, f64)>> {
        let program = self.bare_blas(3, size)?;
        self.alternated(spec, &format!("gemm/size={size}"), 101, |backend| {
            Ok(vec![program.clone(), bare::library(backend)?])
        })
    }

    /// And for a convolution of so many channels, of this size, with this kernel.
    fn beside_bare_onednn(
        &self,
        [channels, size, kernel]: [usize; 3],
    ) -> anyhow::Result<Vec<(f64, f64)>> {
        let [program, spec] = self.bare_onednn("dnnl_nhwc")?;
        let convolution = Convolution([channels, size, channels, kernel, 1, 1]);
        self.alternated(&spec, &convolution.case(), 101, |_| Ok(convolution.words(&program)))
    }

    /// And for a Python function on so many elements. There are fewer, since each imports NumPy twice.
    fn beside_timeit(&self, size: usize) -> anyhow::Result<Vec<(f64, f64)>> {
        let (python, file) = (python()?, "xtask/chores/src/bench/bare_timeit.py");
        let words = [&python, "-I", file, &size.to_string()].map(str::to_owned);
        let spec = format!("{}:python={python}", crate::root().join(file).display());
        self.alternated(&spec, &format!("sigmoid/shape={size}"), 31, |_| Ok(words.to_vec()))
    }

    /// The median seconds from the command to its table, with every flag at its default.
    fn one_numpy_case(&self) -> anyhow::Result<f64> {
        let (etalon, spec) = (&self.etalon, format!("numpy:python={}", python()?));
        let once = |_| {
            let (out, started) = (self.new_folder()?, Instant::now());
            cmd!(self.shell, "{etalon} run -b {spec} -r add/shape=1000 --out {out}")
                .quiet()
                .output()?;
            Ok(started.elapsed().as_secs_f64())
        };
        Ok(median((0..3).map(once).collect::<anyhow::Result<Vec<_>>>()?))
    }

    /// In how many of 20 runs a backend is within 2% of itself, and the worst deviation.
    fn identical_code(&self) -> anyhow::Result<(usize, f64)> {
        let deviation = |_| {
            let run = self.run(&["-b", "cpu", "-b", "cpu", "-r", "gemm/size=128"])?;
            Ok((number(&run["results"][1]["speedup"])? - 1.0).abs())
        };
        let deviations = (0..20).map(deviation).collect::<anyhow::Result<Vec<f64>>>()?;
        Ok((
            deviations.iter().filter(|&&d| d <= 0.02).count(),
            deviations.into_iter().fold(0.0, f64::max),
        ))
    }

    /// The seconds to write a page, its megabytes, and the seconds that Chromium takes over it, less
    /// those that it takes over a blank one.
    fn large_report(&self) -> anyhow::Result<[f64; 3]> {
        let sweep = "-b cpu -b ndarray -r gemm/k=8 -a m=1..100 -a n=1..50 -n 10";
        let (etalon, folder) =
            (&self.etalon, self.scratch.path().join("large").display().to_string());
        let sweep = sweep.split(' ');
        cmd!(self.shell, "{etalon} run --threads 1 --out {folder} {sweep...}").quiet().output()?;
        let seconds = |command: xshell::Cmd| {
            let started = Instant::now();
            command.quiet().output().map(|_| started.elapsed().as_secs_f64())
        };
        let written = seconds(cmd!(self.shell, "{etalon} report {folder}"))?;
        let page = format!("{folder}/report.html");
        let shot = format!("--screenshot={folder}/page.png");
        let open = |page: &str| {
            seconds(cmd!(self.shell, "chromium --headless --no-sandbox {shot} {page}"))
        };
        let blank = open("about:blank")?.min(open("about:blank")?);
        Ok([written, fs::metadata(&page)?.len() as f64 / 1e6, open(&page)? - blank])
    }

    /// The high-water mark of the runner's own resident memory, over cases of one size.
    fn peak_kilobytes(&self, cases: usize) -> anyhow::Result<u64> {
        let axis = format!("alpha=1..{cases}");
        let mut command = self.command(&[
            "-b",
            "cpu",
            "-b",
            "ndarray",
            "-r",
            "gemm/size=16",
            "-a",
            &axis,
            "-n",
            "50",
        ])?;
        let mut runner = command.stdout(Stdio::null()).stderr(Stdio::null()).spawn()?;
        let mut peak = 0;
        while runner.try_wait()?.is_none() {
            let status = fs::read_to_string(format!("/proc/{}/status", runner.id()))?;
            let mark = status.lines().find_map(|line| {
                line.strip_prefix("VmHWM:")?.trim_end_matches("kB").trim().parse().ok()
            });
            peak = peak.max(mark.unwrap_or(0));
            thread::sleep(Duration::from_millis(2));
        }
        ensure!(runner.wait()?.success(), "the run of {cases} cases failed");
        Ok(peak)
    }
}
