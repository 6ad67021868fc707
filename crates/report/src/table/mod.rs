//! The table: a row for each case, and the backends side by side.

use std::collections::BTreeMap;
use std::io::{self, Write};
use std::ops::Range;
use std::path::Path;

use console::{Alignment, Style, measure_text_width, pad_str};
use etalon_results::stats::GeometricMean;
use etalon_results::{Record, Run, Timed, read_records, read_run};

use crate::cell::{Cell, Height, ratio};
use crate::notes::Notes;
use crate::text::{counted, printable};

const GAP: usize = 2;
/// Titles and labels are wrapped, if need be, down to this width.
const NARROW: usize = 14;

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
    /// One for each backend.
    cells: Vec<Cell>,
}

/// Writes a stored run as a table, followed by its failures and totals.
pub fn write_table(folder: &Path, look: Look, out: &mut impl Write) -> io::Result<()> {
    let run = read_run(folder).map_err(io::Error::other)?;
    let mut labels: Vec<&str> = run.backends.iter().map(|backend| backend.label.as_str()).collect();
    labels.dedup();
    let table = Table { folder, run: &run, labels };
    let (mut sizes, mut notes) = (Sizes::new(&table.labels), Notes::default());
    table.for_each_row(
        |record| notes.add(record),
        |row| {
            sizes.add(&row);
            Ok(())
        },
    )?;
    for line in table.caption() {
        writeln!(out, "{}", textwrap::fill(&printable(&line), look.width))?;
    }
    for page in sizes.pages(look.width).into_iter().filter(|_| sizes.title > 0) {
        let labels = table.labels.iter().map(|label| Cell::text(printable(label)).bold());
        writeln!(out)?;
        page.write(&Row { title: "case".to_owned(), cells: labels.collect() }, look, out)?;
        writeln!(out, "{}", "-".repeat(page.width()))?;
        table.for_each_row(|_| (), |row| page.write(&row, look, out))?;
    }
    notes.write(&run, look.width, out)
}

struct Table<'a> {
    folder: &'a Path,
    run: &'a Run,
    labels: Vec<&'a str>,
}

impl Table<'_> {
    fn caption(&self) -> [String; 2] {
        let Run { machine, threads, baseline, timing, .. } = self.run;
        let own_counts =
            self.run.backends.iter().any(|backend| !threads.contains(&backend.threads_requested));
        let threads = match threads[..] {
            [only] if !own_counts => format!(", {}", counted(only, "thread")),
            _ => String::new(),
        };
        let timed = if timing.roundtrip { "round trip" } else { "call" };
        let baseline =
            baseline.as_ref().map(|label| format!(", speed-up over {label}")).unwrap_or_default();
        [
            format!("{}{threads}", machine.cpu),
            format!("Median time of a {timed} ± spread, rate{baseline}, and verdict"),
        ]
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
            let column =
                self.labels.iter().position(|label| *label == record.backend).unwrap_or_default();
            let threads = by_threads.then_some(record.threads_requested);
            let row = rows.entry(threads).or_insert_with(|| Row {
                title: title(&record) + &suffix(threads),
                cells: vec![Cell::default(); self.labels.len()],
            });
            row.cells[column] = Cell::of(&record);
            // Allocations and writes say nothing of how fast a backend computes.
            if let Some(speedup) = record.speedup.filter(|_| record.rate.is_some()) {
                means
                    .entry(threads)
                    .or_insert_with(|| vec![GeometricMean::default(); self.labels.len()])[column]
                    .add(speedup);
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

/// The widths that the titles need, and that each column needs at each height.
struct Sizes {
    title: usize,
    columns: Vec<[usize; 3]>,
    labels: Vec<usize>,
}

impl Sizes {
    fn new(labels: &[&str]) -> Sizes {
        let labels: Vec<_> =
            labels.iter().map(|label| measure_text_width(&printable(label))).collect();
        Sizes {
            title: 0,
            columns: labels.iter().map(|&label| [label.min(NARROW); 3]).collect(),
            labels,
        }
    }

    fn add(&mut self, row: &Row) {
        self.title = self.title.max(measure_text_width(&row.title)).max("case".len());
        for (widths, cell) in self.columns.iter_mut().zip(&row.cells) {
            for (width, height) in widths.iter_mut().zip(Height::ALL) {
                *width = cell
                    .lines(height)
                    .iter()
                    .map(|line| measure_text_width(line))
                    .fold(*width, usize::max);
            }
        }
    }

    /// The layout with the fewest lines that fits. Only if none does are the backends split up.
    fn pages(&self, width: usize) -> Vec<Page> {
        let page = |backends: Range<usize>, height: Height| {
            let mut columns: Vec<_> = self.columns[backends.clone()]
                .iter()
                .map(|widths| widths[height as usize])
                .collect();
            let mut room = width.checked_sub(columns.iter().map(|column| column + GAP).sum())?;
            // A title may take as many lines as the cells do.
            let least = self
                .title
                .div_ceil(height as usize + 1)
                .clamp(self.title.min(NARROW + 6), self.title);
            let least = if height == Height::Three { least.min(NARROW) } else { least };
            let title = self.title.min(room);
            room -= title;
            for (column, label) in columns.iter_mut().zip(&self.labels[backends.clone()]) {
                let more = label.saturating_sub(*column).min(room);
                (*column, room) = (*column + more, room - more);
            }
            (title >= least).then_some(Page { backends, height, title, columns })
        };
        let (mut pages, mut first) = (Vec::new(), 0);
        while first < self.columns.len() {
            let fits = |end| Height::ALL.into_iter().find_map(|height| page(first..end, height));
            let widest =
                (first + 1..=self.columns.len()).rev().find_map(fits).unwrap_or_else(|| Page {
                    backends: first..first + 1,
                    height: Height::Three,
                    title: NARROW,
                    columns: vec![self.columns[first][Height::Three as usize]],
                });
            first = widest.backends.end;
            pages.push(widest);
        }
        pages
    }
}

/// Some backends' columns.
struct Page {
    backends: Range<usize>,
    height: Height,
    title: usize,
    columns: Vec<usize>,
}

impl Page {
    fn width(&self) -> usize {
        self.title + self.columns.iter().map(|column| column + GAP).sum::<usize>()
    }

    fn write(&self, row: &Row, look: Look, out: &mut impl Write) -> io::Result<()> {
        let mut columns = vec![(wrap(&row.title, self.title), self.title, Style::new())];
        for (cell, &width) in row.cells[self.backends.clone()].iter().zip(&self.columns) {
            let lines = cell.lines(self.height).iter().flat_map(|line| wrap(line, width)).collect();
            columns.push((lines, width, cell.style.clone()));
        }
        for index in 0..columns.iter().map(|column| column.0.len()).max().unwrap_or_default() {
            let piece = |(lines, width, style): &(Vec<String>, usize, Style)| {
                let text = lines.get(index).map(|text| {
                    style.clone().force_styling(look.colour).apply_to(text).to_string()
                });
                pad_str(&text.unwrap_or_default(), width + GAP, Alignment::Left, None).into_owned()
            };
            writeln!(out, "{}", columns.iter().map(piece).collect::<String>().trim_end())?;
        }
        Ok(())
    }
}

/// Breaks after the slashes of an id and at spaces, but not within brackets. Later lines are indented.
fn wrap(text: &str, width: usize) -> Vec<String> {
    let words = textwrap::WordSeparator::Custom(|text| {
        let mut in_brackets = false;
        let pieces = text.split_inclusive(move |c| {
            in_brackets = (in_brackets || c == '(') && c != ')';
            c == '/' || (c == ' ' && !in_brackets)
        });
        Box::new(pieces.map(textwrap::core::Word::from))
    });
    let options = textwrap::Options::new(width).subsequent_indent(" ").word_separator(words);
    textwrap::wrap(text, options).into_iter().map(String::from).collect()
}

#[cfg(test)]
mod tests;
