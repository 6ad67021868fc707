//! From a finished attempt to its stored result.

use etalon_ops::{Case, Rate, Tensor, Timed};
use etalon_reference::Math;
use etalon_results::stats::{self, Estimate};
use etalon_results::{self as results, Block, Record, Run, Statistic, Status};

use crate::attempt::{Attempt, nanoseconds};
use crate::contender::Contender;
use crate::{Selected, Spec, warnings};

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
        if attempt.is_live() && !run.check_only {
            let baseline = baseline(run, attempt, attempts.iter());
            add_times(&mut record, run.timing.statistic, &attempt.blocks, baseline);
            add_rates(&mut record, run.timing.statistic, case, attempt);
            record.warnings.extend(warnings::device_timer(&record));
        }
        record
    };
    attempts.iter().map(record).collect()
}

/// The blocks of the baseline on the same number of threads, or else the only one that there is.
pub(crate) fn baseline<'a, 'b: 'a>(
    run: &Run,
    attempt: &Attempt,
    attempts: impl Iterator<Item = &'a Attempt<'b>>,
) -> Option<&'a [Block]> {
    let labelled =
        attempts.filter(|other| Some(&other.contender.info.label) == run.baseline.as_ref());
    let threads = attempt.contender.info.threads_requested;
    labelled
        .min_by_key(|other| other.contender.info.threads_requested != threads)
        .filter(|other| other.is_live())
        .map(|other| &other.blocks[..])
}

/// What a result says of its backend and its verdict, whatever its case.
pub(crate) fn of_attempt(attempt: &Attempt) -> Record {
    let (contender, ending) = (&attempt.contender, attempt.ending.as_ref());
    let log = contender.log.as_ref().filter(|(folder, log)| folder.join(log).exists());
    Record {
        backend: contender.info.label.clone(),
        threads: contender.threads(),
        threads_requested: contender.info.threads_requested,
        status: ending.map_or(Status::Ok, |ending| ending.status),
        reason: ending.map(|ending| ending.reason.clone()),
        output: ending.map(|ending| ending.output.clone()).filter(|output| !output.is_empty()),
        math: Some(contender.choice.spec.math)
            .filter(|&math| math != Math::Strict)
            .map(|math| math.word().to_owned()),
        warnings: attempt.warnings.clone(),
        log: log.map(|(_, log)| log.clone()),
        ..Record::default()
    }
}

fn identify(run: &Run, selected: &Selected, case: &Case, attempt: &Attempt) -> Record {
    let items = case.signature().items;
    let is_wrong = attempt.ending.as_ref().is_some_and(|ending| ending.status == Status::Wrong);
    // What was wrong before it was timed fails a check too, which is quicker.
    let check_only = run.check_only || is_wrong && attempt.pace.is_none();
    let mut flags = Vec::new();
    if !check_only {
        flags.extend(run.timing.roundtrip.then_some("--roundtrip"));
        flags.extend(run.timing.cold.then_some("--cold"));
        flags.extend((run.timing.statistic == Statistic::Min).then_some("--statistic=min"));
    }
    let verb = if check_only { "check" } else { "run" };
    Record {
        case: selected.id.clone(),
        name: selected.name.clone(),
        op: case.op().name.to_owned(),
        params: case.params().map(|(name, value)| (name.to_owned(), value)).collect(),
        operand_bytes: Some(case.signature().tensors.iter().map(Tensor::footprint).sum()),
        routine: case.op().routine(case.dtype()),
        family: case.op().family(),
        pass: items.map(|_| if case.is_backward() { "backward" } else { "forward" }.to_owned()),
        items,
        timed: match case.signature().timed {
            Timed::Compute if run.timing.roundtrip => results::Timed::Roundtrip,
            Timed::Compute => results::Timed::Compute,
            Timed::Allocation => results::Timed::Allocation,
            Timed::Write { .. } => results::Timed::Write,
        },
        cold: run.timing.cold,
        check: attempt.checks.first().cloned(),
        other_checks: attempt.checks.iter().skip(1).chain(&attempt.battery).cloned().collect(),
        same_bits: attempt.same_bits,
        command: command(run, attempt.contender, verb, &["-r", &selected.id], &flags),
        ..of_attempt(attempt)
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

/// Adds what follows from those and the case.
fn add_rates(record: &mut Record, statistic: Statistic, case: &Case, attempt: &Attempt) {
    let (time, cost) = (record.time_ns.expect("a time"), case.signature().cost);
    let rate = |amount: f64| (cost.rate != Rate::None).then_some(amount / statistic.of(time));
    // No check can see a backend keep its answer until an operand is written, since that answer is
    // right. Cold caches and sleeping threads explain far less than this margin.
    if nanoseconds(attempt.quickest_call) > 20.0 * time.median + 500e3 {
        let warning = "timed calls were over 20 times as quick as any on new inputs; the backend \
                       may be reusing an answer, and its time is suspect";
        record.warnings.push(format!("{}: {warning}", case.id()));
    }
    *record = Record {
        gflops: rate(cost.flops),
        gbps: rate(cost.bytes),
        items_per_s: record.items.map(|items| items as f64 * 1e9 / statistic.of(time)),
        rate: match cost.rate {
            Rate::Flops => Some(results::Rate::Gflops),
            Rate::Bytes => Some(results::Rate::Gbps),
            Rate::None => None,
        },
        batch: attempt.pace.map(|pace| pace.block.batch),
        setup_ns: Some(attempt.setup),
        ..std::mem::take(record)
    };
}

/// The command that repeats one result. `case` are the words that select it.
pub(crate) fn command(
    run: &Run,
    contender: &Contender,
    verb: &str,
    case: &[&str],
    flags: &[&str],
) -> String {
    let spec = Spec { threads: None, ..contender.choice.spec.clone() }.to_string();
    let (threads, seed) = (contender.info.threads_requested.to_string(), run.seed.to_string());
    let mut words =
        [&["etalon", verb, "-b", &spec], case, &["--threads", &threads, "--seed", &seed], flags]
            .concat();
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
