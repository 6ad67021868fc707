//! From a finished attempt to its stored result.

use etalon_ops::{Case, Rate, Timed};
use etalon_reference::Math;
use etalon_results::stats::{self, Estimate};
use etalon_results::{self as results, Record, Run, Statistic, Status};

use crate::attempt::{Attempt, nanoseconds};
use crate::contender::Contender;
use crate::{Selected, Spec};

/// A median that is less certain than this is marked as noisy.
const NOISY_BEYOND: f64 = 0.05;

/// The results of all attempts at a case, in their order.
pub(crate) fn records(
    run: &Run,
    selected: &Selected,
    case: &Case,
    attempts: &[Attempt],
) -> Vec<Record> {
    let record = |attempt: &Attempt| {
        let mut record = identify(run, selected, case, attempt);
        match &attempt.ending {
            Some(ending) => {
                record.status = ending.status;
                record.reason = Some(ending.reason.clone());
                record.output = Some(ending.output.clone()).filter(|output| !output.is_empty());
            }
            None if run.check_only => record.status = Status::Ok,
            None => {
                let baseline = baseline(run, attempt, attempts);
                add_times(&mut record, run.timing.statistic, case, attempt, baseline);
            }
        }
        record
    };
    attempts.iter().map(record).collect()
}

/// The baseline on the same number of threads, or else the only one that there is.
fn baseline<'a, 'b>(
    run: &Run,
    attempt: &Attempt,
    attempts: &'a [Attempt<'b>],
) -> Option<&'a Attempt<'b>> {
    let labelled =
        attempts.iter().filter(|other| Some(&other.contender.info.label) == run.baseline.as_ref());
    let threads = attempt.contender.info.threads_requested;
    labelled
        .min_by_key(|other| other.contender.info.threads_requested != threads)
        .filter(|other| other.is_live())
}

fn identify(run: &Run, selected: &Selected, case: &Case, attempt: &Attempt) -> Record {
    let (contender, items) = (&attempt.contender, case.signature().items);
    let log = contender.log.as_ref().filter(|(folder, log)| folder.join(log).exists());
    let is_wrong = attempt.ending.as_ref().is_some_and(|ending| ending.status == Status::Wrong);
    let failed_untimed = is_wrong && attempt.pace.is_none();
    Record {
        case: selected.id.clone(),
        name: selected.name.clone(),
        op: case.op().name.to_owned(),
        routine: case.op().routine(case.dtype()),
        family: case.op().family(),
        pass: items.map(|_| if case.is_backward() { "backward" } else { "forward" }.to_owned()),
        items,
        backend: contender.info.label.clone(),
        threads: contender.threads(),
        threads_requested: contender.info.threads_requested,
        timed: match case.signature().timed {
            Timed::Compute if run.timing.roundtrip => results::Timed::Roundtrip,
            Timed::Compute => results::Timed::Compute,
            Timed::Allocation => results::Timed::Allocation,
            Timed::Write { .. } => results::Timed::Write,
        },
        cold: run.timing.cold,
        math: Some(contender.choice.spec.math)
            .filter(|&math| math != Math::Strict)
            .map(|math| math.word().to_owned()),
        check: attempt.checks.first().cloned(),
        other_checks: attempt.checks.iter().skip(1).chain(&attempt.battery).cloned().collect(),
        same_bits: attempt.same_bits,
        warnings: attempt.warnings.clone(),
        log: log.map(|(_, log)| log.clone()),
        // What was wrong before it was timed fails a check too, which is quicker.
        command: command(run, selected, contender, run.check_only || failed_untimed),
        ..Record::default()
    }
}

fn trials(attempt: &Attempt) -> Vec<f64> {
    attempt.blocks.iter().flat_map(|block| &block.ns).copied().collect()
}

fn add_times(
    record: &mut Record,
    statistic: Statistic,
    case: &Case,
    attempt: &Attempt,
    baseline: Option<&Attempt>,
) {
    let blocks = &attempt.blocks;
    let host = trials(attempt);
    let device: Vec<f64> = blocks.iter().flat_map(|block| &block.device_ns).copied().collect();
    let (time, cost) = (stats::summary(&host).expect("at least one trial"), case.signature().cost);
    let rate = |amount: f64| (cost.rate != Rate::None).then_some(amount / statistic.of(time));
    // No check can see a backend keep its answer until an operand is written, since that answer is
    // right. Cold caches and sleeping threads explain far less than this margin.
    if nanoseconds(attempt.quickest_call) > 20.0 * time.median + 500e3 {
        let warning = "timed calls were over 20 times as quick as any on new inputs; the backend \
                       may be reusing an answer, and its time is suspect";
        record.warnings.push(format!("{}: {warning}", case.id()));
    }
    let median = Estimate::time(blocks);
    let speedup = baseline.and_then(|baseline| match statistic {
        Statistic::Median => Estimate::speedup(&baseline.blocks, blocks),
        Statistic::Min => stats::summary(&trials(baseline))
            .map(|theirs| Estimate { value: theirs.min / time.min, interval: None }),
    });
    *record = Record {
        status: Status::Ok,
        trials: host.len(),
        time_ns: Some(time),
        device_time_ns: stats::summary(&device),
        gflops: rate(cost.flops),
        gbps: rate(cost.bytes),
        items_per_s: record.items.map(|items| items as f64 * 1e9 / statistic.of(time)),
        rate: match cost.rate {
            Rate::Flops => Some(results::Rate::Gflops),
            Rate::Bytes => Some(results::Rate::Gbps),
            Rate::None => None,
        },
        speedup: speedup.map(|speedup| speedup.value),
        speedup_interval: speedup.and_then(|speedup| speedup.interval),
        median_interval_ns: median.and_then(|median| median.interval),
        spread: Some(stats::spread(&host)),
        noisy: statistic == Statistic::Median
            && median.and_then(Estimate::uncertainty) > Some(NOISY_BEYOND),
        batch: attempt.pace.map(|pace| pace.block.batch),
        setup_ns: Some(attempt.setup),
        blocks: blocks.clone(),
        ..std::mem::take(record)
    };
}

/// The command that repeats one result.
fn command(run: &Run, selected: &Selected, contender: &Contender, check_only: bool) -> String {
    let spec = Spec { threads: None, ..contender.choice.spec.clone() }.to_string();
    let (threads, seed) = (contender.info.threads_requested.to_string(), run.seed.to_string());
    let mut words = vec![
        "etalon",
        if check_only { "check" } else { "run" },
        "-b",
        &spec,
        "-r",
        &selected.id,
        "--threads",
        &threads,
        "--seed",
        &seed,
    ];
    if !check_only {
        words.extend(run.timing.roundtrip.then_some("--roundtrip"));
        words.extend(run.timing.cold.then_some("--cold"));
        words.extend((run.timing.statistic == Statistic::Min).then_some("--statistic=min"));
    }
    words.extend(run.plugins.iter().flat_map(|folder| ["--plugins", folder]));
    // Shells need no quotes around the `=` and `,` that fill specs and ids, though shlex adds them.
    let is_plain =
        |word: &str| word.chars().all(|c| c.is_ascii_alphanumeric() || "=,:/._-".contains(c));
    let quote = |word| match is_plain(word) {
        true => word.into(),
        false => shlex::try_quote(word).expect("no argument holds a NUL"),
    };
    words.into_iter().map(quote).collect::<Vec<_>>().join(" ")
}
