//! From the state of each backend at the end of a workload to its stored result.

use etalon_reference::Math;
use etalon_results::stats::{self, Estimate};
use etalon_results::{Block, Inputs, Record, Run, Statistic, Status};

use crate::backend::BackendInstance;
use crate::config::shell;
use crate::config::spec::Spec;
use crate::timing::probes;
use crate::workload::{BenchmarkState, Invocation, Workload};

/// A median that is less certain than this is marked as noisy.
const NOISY_BEYOND: f64 = 0.05;

/// The results of all backends on a workload, in their order.
pub(crate) fn records<W: Workload>(
    run: &Run,
    workload: &W,
    states: &[BenchmarkState<W::Own>],
) -> Vec<Record> {
    let record = |state: &BenchmarkState<W::Own>| {
        let command = command(run, state.session.backend, workload.invocation(state));
        let mut record = Record { command, ..verdict(state) };
        if state.is_live() && !run.check_only {
            record.counters = state.counters;
            record.inputs = Some(state.fresh.map_or(Inputs::Repeated, |_| Inputs::Fresh));
            add_times(
                &mut record,
                run.timing.statistic,
                &state.blocks,
                baseline(run, state, states),
            );
        }
        let mut record = workload.describe(state, record);
        record.warnings.extend(probes::device_timer(&record));
        record
    };
    states.iter().map(record).collect()
}

/// The blocks of the baseline on the same number of threads, or else the only one that there is. None
/// unless both are checked and right.
fn baseline<'s, Own>(
    run: &Run,
    state: &BenchmarkState<Own>,
    states: &'s [BenchmarkState<Own>],
) -> Option<&'s [Block]> {
    let threads = state.session.backend.info.threads_requested;
    (states.iter())
        .filter(|other| Some(&other.session.backend.info.label) == run.baseline.as_ref())
        .min_by_key(|other| other.session.backend.info.threads_requested != threads)
        .filter(|other| [state.status(), other.status()] == [Status::Ok; 2])
        .map(|other| &other.blocks[..])
}

/// What a result says of its backend and its verdict, whatever its workload.
fn verdict<Own>(state: &BenchmarkState<Own>) -> Record {
    let (backend, exit) = (&state.session.backend, state.session.exit.as_ref());
    let log = backend.log.as_ref().filter(|(folder, log)| folder.join(log).exists());
    Record {
        backend: backend.info.label.clone(),
        threads: backend.threads(),
        threads_requested: backend.info.threads_requested,
        status: state.status(),
        reason: exit.map(|exit| exit.reason.clone()).or_else(|| state.unchecked.clone()),
        output: exit.map(|exit| exit.output.clone()).filter(|output| !output.is_empty()),
        math: Some(state.session.math())
            .filter(|&math| math != Math::Strict)
            .map(|math| math.word().to_owned()),
        transform_tile: Some(state.session.tile).filter(|&tile| tile > 0),
        cpu_use: state.cpu_use.map(|cpus| (cpus * 1e3).round() / 1e3),
        warnings: state.warnings.clone(),
        findings: state.findings.clone(),
        log: log.map(|(_, log)| log.clone()),
        ..Record::default()
    }
}

/// Adds what follows from the trials alone.
pub(crate) fn add_times(
    record: &mut Record,
    statistic: Statistic,
    blocks: &[Block],
    baseline: Option<&[Block]>,
) {
    let host = stats::trials(blocks);
    let device: Vec<f64> = blocks.iter().flat_map(|block| &block.device_ns).copied().collect();
    let (time, median) =
        (stats::summary(&host).expect("at least one trial"), Estimate::time(blocks));
    let speedup = baseline.and_then(|baseline| match statistic {
        Statistic::Median => Estimate::speedup(baseline, blocks),
        Statistic::Min => stats::summary(&stats::trials(baseline))
            .map(|theirs| Estimate { value: theirs.min / time.min, interval: None }),
    });
    *record = Record {
        trials: host.len(),
        time_ns: Some(time),
        device_time_ns: stats::summary(&device),
        speedup: speedup.map(|speedup| speedup.value),
        speedup_interval: speedup.and_then(|speedup| speedup.interval),
        median_interval_ns: median.and_then(|median| median.interval),
        spread: Some(stats::spread(&host)),
        noisy: statistic == Statistic::Median
            && median.and_then(Estimate::uncertainty) > Some(NOISY_BEYOND),
        drift: stats::drift(blocks),
        blocks: blocks.to_vec(),
        ..std::mem::take(record)
    };
}

/// The command that repeats one result.
fn command(run: &Run, backend: &BackendInstance, invocation: Invocation) -> String {
    let spec = Spec { threads: None, ..backend.choice.spec.clone() }.to_string();
    let (threads, seed) = (backend.info.threads_requested.to_string(), run.seed.to_string());
    let mut words = vec!["etalon", invocation.subcommand, "-b", &spec];
    words.extend(invocation.selection.iter().map(String::as_str));
    words.extend(["--threads", &threads, "--seed", &seed]);
    words.extend(invocation.flags);
    let soak = run.soak_s.map(|seconds| seconds.to_string());
    words.extend(soak.iter().flat_map(|seconds| ["--soak", seconds]));
    words.extend(run.strict.then_some("--strict"));
    words.extend(run.plugins.iter().flat_map(|folder| ["--plugins", folder]));
    shell::join(words)
}
