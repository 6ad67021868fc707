//! The table: a row for each case, and the backends side by side.

mod page;

use std::collections::{BTreeMap, BTreeSet};
use std::io::{self, Write};
use std::path::Path;

use etalon_results::stats::GeometricMean;
use etalon_results::{BackendInfo, Record, Run, Statistic, Timed, read_records, read_run};

pub(crate) use self::page::{Row, write_rows};
use crate::cell::{Cell, ratio};
use crate::counts::write_counts;
use crate::model::write_model;
use crate::notes::Notes;
use crate::recorder::Recorder;
use crate::text::{counted, printable};
use crate::{Gate, Matrix, Source};

/// How the table is drawn.
#[derive(Clone, Copy, Debug)]
pub struct Look {
    /// The columns of the terminal.
    pub width: usize,
    /// Whether to use colour.
    pub colour: bool,
}

/// The backends' labels, each once.
pub(crate) fn labels(run: &Run) -> Vec<&str> {
    let mut labels: Vec<&str> = run.backends.iter().map(|backend| backend.label.as_str()).collect();
    labels.dedup();
    labels
}

/// Writes a stored run as a table, with its failures and totals.
pub fn write_table(folder: &Path, look: Look, out: &mut impl Write) -> io::Result<()> {
    let run = read_run(folder).map_err(io::Error::other)?;
    if run.gate.is_some() {
        let matrix = Source::open(folder)
            .and_then(|source| Matrix::read(vec![source], None))
            .map_err(io::Error::other)?;
        writeln!(out, "{}", devices(&run, look))?;
        return Gate::of(&matrix).expect("a gate").write_table(&matrix, look, out);
    }
    if let Some(model) = &run.model {
        return write_model(folder, &run, model, look, out);
    }
    if run.check_only {
        return write_counts(folder, &run, look, out);
    }
    writeln!(
        out,
        "{}\n{}",
        devices(&run, look),
        textwrap::fill(&printable(&legend(&run)), look.width)
    )?;
    let (mut labels, mut notes) = (labels(&run), Notes::default());
    let (mut clocked, mut layered) = (BTreeSet::new(), BTreeSet::new());
    for record in read_records(folder).map_err(io::Error::other)? {
        let record = record.map_err(io::Error::other)?;
        notes.add(&run, &record);
        layered.extend(record.items_per_s.map(|_| record.backend.clone()));
        clocked.extend(record.device_time_ns.map(|_| record.backend));
    }
    let times = Table { folder, run: &run, labels: labels.clone(), topic: Topic::Times };
    write_rows("case", &times.labels, look, out, |each| times.for_each_row(each))?;
    labels.retain(|&label| layered.contains(label));
    let layers = Table { labels, topic: Topic::Layers, ..times };
    write_rows("layer", &layers.labels, look, out, |each| layers.for_each_row(each))?;
    let labels = times.labels.into_iter().filter(|&label| clocked.contains(label)).collect();
    let setup = Table { labels, topic: Topic::Setup, ..layers };
    write_rows("set-up", &setup.labels, look, out, |each| setup.for_each_row(each))?;
    notes.write_details(&run, look.width, out)?;
    notes.write_totals(&run, out)?;
    Recorder::of(folder, &run)?.map_or(Ok(()), |recorder| recorder.write(look, out))
}

/// What the cells of a table hold.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Topic {
    Times,
    /// The spread of the layers' times, and their items a second.
    Layers,
    /// What devices spent outside those times.
    Setup,
}

struct Table<'a> {
    folder: &'a Path,
    run: &'a Run,
    labels: Vec<&'a str>,
    topic: Topic,
}

/// The machine, and the device of each backend that names one.
pub(crate) fn devices(run: &Run, look: Look) -> String {
    let Run { machine, threads, backends, .. } = run;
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
    lines
        .iter()
        .map(|line| textwrap::fill(&printable(line), look.width))
        .collect::<Vec<_>>()
        .join("\n")
}

fn legend(Run { timing, baseline, .. }: &Run) -> String {
    let statistic = if timing.statistic == Statistic::Min { "Best" } else { "Median" };
    let timed = if timing.roundtrip { "round trip" } else { "call" };
    let cold = if timing.cold { "cold " } else { "" };
    let baseline =
        baseline.as_ref().map(|label| format!(", speed-up over {label}")).unwrap_or_default();
    format!("{statistic} time of a {cold}{timed} ± spread, rate{baseline}, and verdict")
}

impl Table<'_> {
    /// Reads the results once. A case has a row for each thread count, and the means come last.
    fn for_each_row(&self, mut each_row: impl FnMut(Row) -> io::Result<()>) -> io::Result<()> {
        let by_threads = self.run.threads.len() > 1;
        let suffix = |threads: Option<usize>| {
            threads.map(|n| format!(" ({})", counted(n, "thread"))).unwrap_or_default()
        };
        let mut means: BTreeMap<Option<usize>, Vec<GeometricMean>> = BTreeMap::new();
        let mut rows: BTreeMap<Option<usize>, Row> = BTreeMap::new();
        let mut records = read_records(self.folder).map_err(io::Error::other)?.peekable();
        while let Some(record) = records.next() {
            let record = record.map_err(io::Error::other)?;
            let column = self.labels.iter().position(|label| *label == record.backend);
            let cell = match self.topic {
                Topic::Times => Some(Cell::of(&record, self.run.timing.statistic)),
                Topic::Layers => Cell::of_layer(&record),
                Topic::Setup => Cell::of_setup(&record),
            };
            if let Some((column, cell)) = column.zip(cell) {
                let threads = by_threads.then_some(record.threads_requested);
                let blank = || {
                    Row::new(
                        title(&record) + &suffix(threads),
                        vec![Cell::default(); self.labels.len()],
                    )
                };
                let row = rows.entry(threads).or_insert_with(blank);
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
            each_row(Row::new(
                format!("geometric mean{}", suffix(threads)),
                means.iter().map(cell).collect(),
            ))
        })
    }
}

pub(crate) fn title(record: &Record) -> String {
    let label = match record.timed {
        Timed::Compute | Timed::Roundtrip => "",
        Timed::Allocation => " (allocation)",
        Timed::Write => " (write)",
    };
    printable(record.name.as_ref().unwrap_or(&record.case)) + label
}

#[cfg(test)]
mod tests;
