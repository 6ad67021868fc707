//! What ends a summary: who is wrong, who is fastest at what, what to doubt, and where the report is.

use std::collections::{BTreeMap, BTreeSet};
use std::io::{self, Write};
use std::path::Path;

use console::Style;
use etalon_results::{BUSY_WARNING, Record, Run, Status};

use super::standings::Standings;
use crate::backends::Backends;
use crate::heat_map::Speedups;
use crate::notes::{INDENT, Notes, in_words, shown_failure};
use crate::ranking::Ranking;
use crate::table::TableStyle;
use crate::text::{counted, printable, truncated};

/// Blank lines count. The command adds one more, on stderr, for the run's folder.
const MOST_LINES: usize = 19;
/// A failure's heading, one line of its reason, and its command.
const FAILURE_LINES: usize = 3;
/// The most that one failure, or one note, takes where there is room.
const LONGEST_FAILURE: usize = 7;
const LONGEST_NOTE: usize = 2;

/// Gives a part of the answer in at most so many lines.
type Part<'a> = &'a dyn Fn(usize) -> Vec<String>;

/// The failures of one backend.
struct Failures {
    /// The first wrong result, or else the first failure. In a check, that is the one that was shrunk.
    example: Record,
    counts: BTreeMap<Status, usize>,
}

/// Gathers the answer while the cases go by. Of each it keeps only the speed-ups.
pub(super) struct Answer<'a> {
    pub(super) run: &'a Run,
    pub(super) backends: Backends<'a>,
    /// Notes that the caller adds to those of the results.
    pub(super) remarks: Vec<String>,
    /// What a workload comes to. It takes the place of the standings, in which every case counts alike.
    pub(super) workload: String,
    notes: Notes,
    failures: BTreeMap<String, Failures>,
    standings: Standings,
    speedups: Speedups,
}

impl<'a> Answer<'a> {
    pub(super) fn new(run: &'a Run) -> Answer<'a> {
        Answer {
            run,
            backends: Backends::of(run),
            remarks: Vec::new(),
            workload: String::new(),
            notes: Notes::default(),
            failures: BTreeMap::new(),
            standings: Standings::default(),
            speedups: Speedups::default(),
        }
    }

    /// The first pass over the results of each case.
    pub(super) fn survey(&mut self, case: &[Record]) {
        self.standings.add(self.run, &self.backends, case, Ranking::survey);
        for record in case {
            self.notes.add(self.run, self.backends.info(record), record);
            if self.run.baseline.as_ref() != Some(&record.backend) {
                let threads = (self.run.threads.len() > 1)
                    .then(|| counted(record.threads_requested, "thread"));
                self.speedups.add(record, &record.backend, &threads.unwrap_or_default());
            }
            if record.status.is_failure() {
                let first = || Failures { example: record.clone(), counts: BTreeMap::new() };
                let own = self.failures.entry(record.backend.clone()).or_insert_with(first);
                if record.status == Status::Wrong && own.example.status != Status::Wrong {
                    own.example = record.clone();
                }
                *own.counts.entry(record.status).or_default() += 1;
            }
        }
    }

    /// The second pass, which only the ranking needs.
    pub(super) fn compare(&mut self, case: &[Record]) {
        self.standings.add(self.run, &self.backends, case, Ranking::compare);
    }

    pub(super) fn write(
        &self,
        report: Option<&Path>,
        style: TableStyle,
        out: &mut dyn Write,
    ) -> io::Result<()> {
        let (run, width) = (self.run, style.width);
        let missing =
            run.missing.iter().map(|(backend, why)| format!("{backend} is missing: {why}"));
        let gaps = Vec::from_iter(missing.chain(run.shortfalls.iter().cloned()));
        // In short, since the whole warning is above the table, which may have scrolled away.
        let busy = format!("warning: {BUSY_WARNING}, so trust only paired ratios");
        let busy = Vec::from_iter(run.busy_warning().map(|_| truncated(&busy, width)));
        let warnings = run.warnings.iter().rev().filter(|text| !text.starts_with(BUSY_WARNING));
        let warnings = warnings.map(|text| format!("warning: {text}"));
        // The worst of each backend.
        let (maps, mut named) = (self.speedups.maps(), BTreeSet::new());
        let regions = maps.iter().filter(|map| named.insert(&map.backend));
        let regions = regions.filter_map(|map| Some(map.in_words(run.baseline.as_ref()?)));
        let notes = self.remarks.iter().cloned().chain(regions).chain(self.notes.remarks());
        let notes = Vec::from_iter(warnings.chain(notes.map(|text| format!("note: {text}"))));
        let gaps = Vec::from_iter(gaps.iter().map(|text| format!("error: {text}")));

        let mut end = vec![truncated(&self.notes.totals(run), width)];
        end.extend(
            report.map(|file| format!("report: {}", printable(&file.display().to_string()))),
        );
        // Each part has the lines that it is sure of. Then each in turn may take what is left.
        let parts: [(usize, Part); 4] = [
            (7, &|most| self.failure_lines(most, style)),
            (2, &|most| listed(&gaps, most, width)),
            (4, &|most| match self.workload.is_empty() {
                true => self.standings.lines(&self.backends.labels, most, width),
                false => Vec::new(),
            }),
            (3 - busy.len(), &|most| listed(&notes, most, width)),
        ];
        let mut texts = parts.map(|(least, lines)| lines(least));
        let spare = |texts: &[Vec<String>]| {
            MOST_LINES - 1 - busy.len() - end.len() - texts.iter().map(Vec::len).sum::<usize>()
        };
        for (at, (least, lines)) in parts.into_iter().enumerate() {
            let most = texts[at].len() + spare(&texts);
            if most > least {
                texts[at] = lines(most);
            }
        }
        texts[2].iter_mut().for_each(|line| *line = truncated(line, width));
        let mut blanks = spare(&texts);
        writeln!(out)?;
        busy.iter().try_for_each(|line| writeln!(out, "{line}"))?;
        for text in texts.iter().filter(|text| !text.is_empty()) {
            writeln!(out, "{}{}", text.join("\n"), if blanks > 0 { "\n" } else { "" })?;
            blanks = blanks.saturating_sub(1);
        }
        if !self.workload.is_empty() {
            writeln!(out, "{}", self.workload)?;
        }
        writeln!(out, "{}", end.join("\n"))
    }

    /// A failure of each backend, the wrong ones first. Those that have no room are named on one line.
    fn failure_lines(&self, most: usize, style: TableStyle) -> Vec<String> {
        let mut all = Vec::from_iter(self.failures.values());
        all.sort_by_key(|own| (own.example.status, self.backends.column(&own.example)));
        let shown =
            if all.len() * FAILURE_LINES <= most { all.len() } else { (most - 1) / FAILURE_LINES };
        let (shown, others) = all.split_at(shown);
        let each = (most - usize::from(!others.is_empty())) / shown.len().max(1);
        let mut lines = Vec::from_iter(
            shown.iter().flat_map(|own| own.lines(each.min(LONGEST_FAILURE), style)),
        );
        if !others.is_empty() {
            let each = others
                .iter()
                .map(|own| format!("{} ({})", own.example.backend, in_words(&own.counts)));
            let line = format!(
                "{} failed: {}",
                counted(others.len(), "more backend"),
                Vec::from_iter(each).join(", ")
            );
            lines.push(truncated(&printable(&line), style.width));
        }
        lines
    }
}

impl Failures {
    /// The command is never cut, so that it can be pasted.
    fn lines(&self, most: usize, style: TableStyle) -> Vec<String> {
        let (record, width) = (&self.example, style.width);
        let (case, why, command) = shown_failure(record);
        let word = record.status.word().to_uppercase();
        let total: usize = self.counts.values().sum();
        let count = if total > 1 { format!("  (1 of {total} failures)") } else { String::new() };
        let heading = printable(&format!("{word}  {}  {case}", record.backend));
        let heading = truncated(&heading, width.saturating_sub(count.len())) + &count;
        let red = Style::new().red().bold().force_styling(style.colour);

        // A reason of several lines ends with a compiler's log.
        let mut reasons = why.lines();
        let first = format!("{INDENT}{}", reasons.next().unwrap_or_default());
        let mut details = wrapped(&first, INDENT, most - 2, width);
        let output = record.output.iter().filter_map(|output| output.lines().last());
        let logs = reasons.chain(output).map(|line| format!("| {line}"));
        let origin = record.shrunk.iter().map(|_| format!("shrunk from {}", record.case));
        let more = logs.chain(origin).take(most - 2 - details.len());
        details.extend(more.map(|line| truncated(&printable(&format!("{INDENT}{line}")), width)));
        [
            vec![red.apply_to(heading).to_string()],
            details,
            vec![format!("{INDENT}{}", printable(command))],
        ]
        .concat()
    }
}

/// A text on at most so many lines.
fn wrapped(text: &str, indent: &str, most: usize, width: usize) -> Vec<String> {
    let options = textwrap::Options::new(width)
        .subsequent_indent(indent)
        .break_words(false)
        .word_separator(textwrap::WordSeparator::AsciiSpace)
        .word_splitter(textwrap::WordSplitter::NoHyphenation);
    let mut lines =
        Vec::from_iter(textwrap::wrap(&printable(text), options).into_iter().map(String::from));
    if lines.len() > most {
        lines.truncate(most);
        lines[most - 1] += " …";
    }
    lines.iter().map(|line| truncated(line, width)).collect()
}

/// As many of these as fit in `most` lines, which is at least 2, and then the count of the others.
fn listed(texts: &[String], most: usize, width: usize) -> Vec<String> {
    let mut lines = Vec::new();
    for (at, text) in texts.iter().enumerate() {
        let room = most - lines.len() - usize::from(at + 1 < texts.len());
        if room == 0 {
            lines.push(format!("… and {} more, in the report", texts.len() - at));
            break;
        }
        lines.extend(wrapped(text, "  ", room.min(LONGEST_NOTE), width));
    }
    lines
}
