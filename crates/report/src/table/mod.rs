//! The table: a row for each case, and the backends side by side.

mod page;

use std::collections::{BTreeMap, BTreeSet};
use std::io::{self, Write};
use std::path::Path;

use etalon_results::stats::GeometricMean;
use etalon_results::{BackendInfo, Record, Run, Timed, read_records, read_run};

use self::page::Sizes;
use crate::cell::{Cell, ratio};
use crate::notes::Notes;
use crate::text::{counted, printable};

/// How the table is drawn.
#[derive(Clone, Copy, Debug)]
pub struct Look {
    /// The columns of the terminal.
    pub width: usize,
    /// Whether to use colour.
    pub colour: bool,
}

struct Row {
    title: String,
    /// Whether the cells are the backends' labels.
    is_header: bool,
    /// One for each backend.
    cells: Vec<Cell>,
}

/// Writes a stored run as a table, followed by its failures and totals.
pub fn write_table(folder: &Path, look: Look, out: &mut impl Write) -> io::Result<()> {
    let run = read_run(folder).map_err(io::Error::other)?;
    let mut labels: Vec<&str> = run.backends.iter().map(|backend| backend.label.as_str()).collect();
    labels.dedup();
    for line in caption(&run) {
        writeln!(out, "{}", textwrap::fill(&printable(&line), look.width))?;
    }
    let (mut notes, mut clocked) = (Notes::default(), BTreeSet::new());
    let times = Table { folder, run: &run, labels: labels.clone(), topic: Topic::Times };
    times.write(look, out, |record| {
        notes.add(&run, record);
        clocked.extend(record.device_time_ns.map(|_| record.backend.clone()));
    })?;
    labels.retain(|&label| clocked.contains(label));
    Table { labels, topic: Topic::Setup, ..times }.write(look, out, |_| ())?;
    notes.write(&run, look.width, out)
}

/// What the cells of a table hold.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Topic {
    Times,
    /// What devices spent outside those times.
    Setup,
}

struct Table<'a> {
    folder: &'a Path,
    run: &'a Run,
    labels: Vec<&'a str>,
    topic: Topic,
}

fn caption(run: &Run) -> Vec<String> {
    let Run { machine, threads, baseline, timing, backends, .. } = run;
    let own_counts = backends.iter().any(|backend| !threads.contains(&backend.threads_requested));
    let threads = match threads[..] {
        [only] if !own_counts => format!(", {}", counted(only, "thread")),
        _ => String::new(),
    };
    let mut lines = vec![format!("{}{threads}", machine.cpu)];
    lines.extend(backends.iter().filter_map(|BackendInfo { label, facts, .. }| {
        let kind =
            facts.get("device_kind").map(|kind| format!(" the {} device", kind.to_uppercase()));
        Some(format!("{label} is on{} {}", kind.unwrap_or_default(), facts.get("device")?))
    }));
    lines.dedup();
    let timed = if timing.roundtrip { "round trip" } else { "call" };
    let cold = if timing.cold { "cold " } else { "" };
    let baseline =
        baseline.as_ref().map(|label| format!(", speed-up over {label}")).unwrap_or_default();
    lines.push(format!("Median time of a {cold}{timed} ± spread, rate{baseline}, and verdict"));
    lines
}

impl Table<'_> {
    fn write(
        &self,
        look: Look,
        out: &mut impl Write,
        each_record: impl FnMut(&Record),
    ) -> io::Result<()> {
        if self.labels.is_empty() {
            return Ok(());
        }
        let mut sizes = Sizes::new(&self.labels);
        self.for_each_row(each_record, |row| {
            sizes.add(&row);
            Ok(())
        })?;
        let title = if self.topic == Topic::Times { "case" } else { "set-up" };
        for page in sizes.pages(look.width) {
            let labels = self.labels.iter().map(|label| Cell::text(printable(label)).bold());
            writeln!(out)?;
            page.write(
                &Row { title: title.to_owned(), is_header: true, cells: labels.collect() },
                look,
                out,
            )?;
            writeln!(out, "{}", "-".repeat(page.width()))?;
            self.for_each_row(|_| (), |row| page.write(&row, look, out))?;
        }
        Ok(())
    }

    /// Reads the results once. A case has a row for each thread count, and the means come last.
    fn for_each_row(
        &self,
        mut each_record: impl FnMut(&Record),
        mut each_row: impl FnMut(Row) -> io::Result<()>,
    ) -> io::Result<()> {
        let by_threads = self.run.threads.len() > 1;
        let suffix = |threads: Option<usize>| {
            threads.map(|n| format!(" ({})", counted(n, "thread"))).unwrap_or_default()
        };
        let mut means: BTreeMap<Option<usize>, Vec<GeometricMean>> = BTreeMap::new();
        let mut rows: BTreeMap<Option<usize>, Row> = BTreeMap::new();
        let mut records = read_records(self.folder).map_err(io::Error::other)?.peekable();
        while let Some(record) = records.next() {
            let record = record.map_err(io::Error::other)?;
            each_record(&record);
            let column = self.labels.iter().position(|label| *label == record.backend);
            let cell = match self.topic {
                Topic::Times => Some(Cell::of(&record)),
                Topic::Setup => Cell::of_setup(&record),
            };
            if let Some((column, cell)) = column.zip(cell) {
                let threads = by_threads.then_some(record.threads_requested);
                let row = rows.entry(threads).or_insert_with(|| Row {
                    title: title(&record) + &suffix(threads),
                    is_header: false,
                    cells: vec![Cell::default(); self.labels.len()],
                });
                row.cells[column] = cell;
                // Allocations and writes say nothing of how fast a backend computes.
                let counts = record.rate.is_some() && self.topic == Topic::Times;
                if let Some(speedup) = record.speedup.filter(|_| counts) {
                    let blank = || vec![GeometricMean::default(); self.labels.len()];
                    means.entry(threads).or_insert_with(blank)[column].add(speedup);
                }
            }
            if !matches!(records.peek(), Some(Ok(next)) if next.case == record.case) {
                std::mem::take(&mut rows).into_values().try_for_each(&mut each_row)?;
            }
        }
        means.retain(|_, means| means.len() > 1 && means.iter().any(|mean| mean.count > 1));
        means.into_iter().try_for_each(|(threads, means)| {
            let cell = |mean: &GeometricMean| {
                let parts = mean.value().map(|value| {
                    [ratio(value), format!("on {}", counted(mean.count, "case")), String::new()]
                });
                parts.map(Cell::stacked).unwrap_or_default().bold()
            };
            each_row(Row {
                title: format!("geometric mean{}", suffix(threads)),
                is_header: false,
                cells: means.iter().map(cell).collect(),
            })
        })
    }
}

fn title(record: &Record) -> String {
    let label = match record.timed {
        Timed::Compute | Timed::Roundtrip => "",
        Timed::Allocation => " (allocation)",
        Timed::Write => " (write)",
    };
    printable(record.name.as_ref().unwrap_or(&record.case)) + label
}

#[cfg(test)]
mod tests;
