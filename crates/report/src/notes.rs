//! What follows the table: each failure, the warnings and the totals.

use std::collections::{BTreeMap, BTreeSet};
use std::io::{self, Write};

use etalon_results::{BackendInfo, Record, Run, Shrunk, State, Status, Tuning};

use crate::findings::Findings;
use crate::text::{counted, duration, printable, ratio, title};
use crate::utilisation::Utilisation;

/// More are only counted: the stored results have them all.
pub(crate) const FAILURES_SHOWN: usize = 20;
const REASON_LINES: usize = 20;
const OUTPUT_LINES: usize = 5;
pub(crate) const INDENT: &str = "       ";

/// The case, reason and command of a failure, or of what it has been shrunk to.
pub(crate) fn shown_failure(record: &Record) -> (&str, &str, &str) {
    match &record.shrunk {
        Some(Shrunk { case, reason, command }) => (case, reason, command),
        None => (&record.case, record.reason.as_deref().unwrap_or_default(), &record.command),
    }
}

/// A failed result: what happened, what the worker last printed, and the command that repeats it.
pub(crate) fn failure(record: &Record, width: usize) -> String {
    let (case, why, command) = shown_failure(record);
    let word = record.status.word().to_uppercase();
    let mut lines = vec![printable(&format!("{word}  {}  {case}", record.backend))];
    let reason = textwrap::Options::new(width)
        .initial_indent(INDENT)
        .subsequent_indent(INDENT)
        .break_words(false);
    // A reason of several lines ends with a compiler's log.
    let mut reasons = why.lines();
    lines.push(textwrap::fill(&printable(reasons.next().unwrap_or_default()), reason));
    lines.extend(reasons.take(REASON_LINES).map(|line| format!("{INDENT}| {}", printable(line))));
    let output: Vec<&str> = record.output.iter().flat_map(|output| output.lines()).collect();
    let last = &output[output.len().saturating_sub(OUTPUT_LINES)..];
    lines.extend(last.iter().map(|line| format!("{INDENT}| {}", printable(line))));
    lines.extend(record.api_log.iter().map(|log| format!("{INDENT}API log: {}", printable(log))));
    lines.extend(record.shrunk.iter().map(|_| format!("{INDENT}shrunk from {}", record.case)));
    lines.push(format!("{INDENT}{}", printable(command)));
    lines.join("\n")
}

/// Why a result that has not failed is not `ok` either. Each line of the reason is shown.
pub(crate) fn explained(record: &Record, backends: &str, width: usize) -> String {
    let options = textwrap::Options::new(width)
        .initial_indent(INDENT)
        .subsequent_indent("         ")
        .break_words(false);
    let reasons = record.reason.iter().flat_map(|reason| reason.lines());
    let mut lines = vec![format!("{}  {}", record.status.word(), printable(backends))];
    lines.extend(reasons.map(|line| textwrap::fill(&printable(line), &options)));
    lines.join("\n")
}

pub(crate) fn write_notes(notes: &[String], width: usize, out: &mut dyn Write) -> io::Result<()> {
    if !notes.is_empty() {
        writeln!(out)?;
    }
    let options = textwrap::Options::new(width)
        .initial_indent("note: ")
        .subsequent_indent("      ")
        .break_words(false);
    notes
        .iter()
        .try_for_each(|note| writeln!(out, "{}", textwrap::fill(&printable(note), &options)))
}

/// `12 ok, 1 wrong`.
pub(crate) fn in_words(counts: &BTreeMap<Status, usize>) -> String {
    let each =
        Vec::from_iter(counts.iter().map(|(status, count)| format!("{count} {}", status.word())));
    if each.is_empty() { "no results".to_owned() } else { each.join(", ") }
}

fn best_setting(record: &Record, tuning: &Tuning) -> String {
    let Tuning { settings, runner_up, .. } = tuning;
    let lead = match tuning.speedup_interval {
        Some([low, high]) if low > 1.0 => {
            format!("{} ({} to {}) over", ratio(tuning.speedup), ratio(low), ratio(high))
        }
        Some([low, high]) => format!("tied ({} to {}) with", ratio(low), ratio(high)),
        None => format!("~{}, from too few trials, over", ratio(tuning.speedup)),
    };
    let (best, time) = (&record.backend, duration(tuning.median_ns));
    format!(
        "best of {settings} on {}: {best} at {time}, {lead} {runner_up} when measured again",
        title(record)
    )
}

/// Gathers the notes while the results go by.
#[derive(Default)]
pub(crate) struct Notes {
    failures: Vec<Record>,
    findings: Findings,
    /// Of the first cases whose backends' options were swept.
    best_settings: Vec<String>,
    warnings: BTreeSet<String>,
    statuses: BTreeMap<Status, usize>,
    noisy: usize,
    soak_calls: u64,
    /// By backend, how many times beat the hardware's measured peak, and the first of them.
    suspect: BTreeMap<String, (usize, String)>,
    /// How many times drifted, and the first of them.
    drifted: Option<(usize, String)>,
    /// By backend, how many cases gave other bits on a repeat, and their ops.
    nondeterministic: BTreeMap<String, (usize, BTreeSet<String>)>,
}

impl Notes {
    pub(crate) fn add(&mut self, run: &Run, backend: Option<&BackendInfo>, record: &Record) {
        *self.statuses.entry(record.status).or_default() += 1;
        self.findings.add(record);
        if self.best_settings.len() < FAILURES_SHOWN {
            self.best_settings
                .extend(record.tuning.as_ref().map(|tuning| best_setting(record, tuning)));
        }
        self.noisy += usize::from(record.noisy);
        self.soak_calls += record.soak_calls.unwrap_or(0);
        let utilisation = backend.and_then(|backend| Utilisation::of(record, backend.roof?));
        if let Some(share) = utilisation.filter(|share| share.is_suspect) {
            let first = || (0, format!("{}, at {}", title(record), share.of_its_limit()));
            self.suspect.entry(record.backend.clone()).or_insert_with(first).0 += 1;
        }
        if let Some(drift) = record.drift {
            let first = || {
                (
                    0,
                    format!(
                        "{} on {}, by {:+.0}%",
                        title(record),
                        record.backend,
                        100.0 * (drift - 1.0)
                    ),
                )
            };
            self.drifted.get_or_insert_with(first).0 += 1;
        }
        if record.same_bits == Some(false) {
            let (cases, ops) = self.nondeterministic.entry(record.backend.clone()).or_default();
            *cases += 1;
            ops.insert(record.op.clone());
        }
        // In a check, one bug fails many cases, and it is the first of them that has been shrunk.
        let is_alike = |shown: &Record| {
            (&shown.backend, &shown.routine, shown.status)
                == (&record.backend, &record.routine, record.status)
        };
        let is_new = !(run.check_only && self.failures.iter().any(is_alike));
        if record.status.is_failure() && is_new && self.failures.len() < FAILURES_SHOWN {
            self.failures.push(record.clone());
        }
        self.warnings
            .extend(record.warnings.iter().map(|warning| format!("{}: {warning}", record.backend)));
        // A model's tables give their own reasons.
        if let (Status::Unchecked, None, Some(why)) = (record.status, &record.model, &record.reason)
        {
            self.warnings.insert(format!("{} is unchecked: {why}", record.op));
        }
        let kind = backend.and_then(|backend| backend.facts.get("device_kind"));
        if record.threads != record.threads_requested
            && record.time_ns.is_some()
            && kind.is_none_or(|kind| kind == "cpu")
        {
            let threads = counted(record.threads, "thread");
            self.warnings.insert(format!(
                "{} ran on {threads}, not {}",
                record.backend, record.threads_requested
            ));
        }
    }

    /// What to know about the results, beyond their verdicts.
    pub(crate) fn remarks(&self) -> Vec<String> {
        let mut notes = self.best_settings.clone();
        notes.extend(self.findings.notes().chain(self.warnings.iter().cloned()));
        notes.extend(self.suspect.iter().map(|(backend, (count, first))| {
            format!(
                "{backend} has {} above the measured peak, such as that of {first}; it may skip work, or the \
                 machine was busy while the peak was measured",
                counted(*count, "suspect rate")
            )
        }));
        for (backend, (cases, ops)) in &self.nondeterministic {
            let names = Vec::from_iter(ops.iter().map(String::as_str)).join(", ");
            let cases = counted(*cases, "case");
            notes.push(format!(
                "{backend} gave other bits on a repeat of {cases}, which is allowed: {names}"
            ));
        }
        notes.extend(self.drifted.iter().map(|(count, first)| {
            format!(
                "{} drifted while being taken, such as that of {first}; the machine may be throttling or shared, so \
                 trust the speed-ups, which are paired",
                counted(*count, "time")
            )
        }));
        if self.noisy > 0 {
            notes.push("a noisy median is uncertain by over 5%; quieten the machine, or raise --max-time or -n".into());
        }
        notes
    }

    /// The failures, and then the notes.
    pub(crate) fn write_details(
        &self,
        run: &Run,
        width: usize,
        out: &mut dyn Write,
    ) -> io::Result<()> {
        for record in &self.failures {
            writeln!(out, "\n{}", failure(record, width))?;
        }
        let failed: usize =
            self.statuses.iter().filter(|(status, _)| status.is_failure()).map(|(_, n)| n).sum();
        if failed > self.failures.len() {
            writeln!(out, "\n... and {} more, in results.jsonl", failed - self.failures.len())?;
        }
        let missing =
            run.missing.iter().map(|(backend, reason)| format!("{backend} is missing: {reason}"));
        let mut notes = Vec::from_iter(self.remarks().into_iter().chain(missing));
        if run.timing.api_log {
            notes.push("each result has an API log under logs/ in the run's folder".into());
        }
        write_notes(&notes, width, out)
    }

    pub(crate) fn write_totals(&self, run: &Run, out: &mut dyn Write) -> io::Result<()> {
        writeln!(out, "\n{}", self.totals(run))
    }

    /// `12 ok, 1 wrong; the run was cut short`.
    pub(crate) fn totals(&self, run: &Run) -> String {
        let end = if run.state == State::Complete { "" } else { "; the run was cut short" };
        let findings = self.findings.total().map(|total| format!("; {total}"));
        let soak =
            run.soak_s.map(|_| format!("; {} soaked", counted(self.soak_calls as usize, "call")));
        in_words(&self.statuses) + &soak.unwrap_or_default() + &findings.unwrap_or_default() + end
    }
}
