//! The summary's table of a timed run: one line for each case and thread count.

use std::collections::BTreeMap;
use std::io::{self, Write};
use std::path::Path;

use console::measure_text_width;
use etalon_results::{Record, Run, Status};

use super::answer::Answer;
use super::heading::measure;
use super::titles::Titles;
use crate::recorder::Recorder;
use crate::source::for_each_case;
use crate::speedup::Speedup;
use crate::table::{Cell, GAP, NARROW, Page, Row, TableStyle, write_pages};
use crate::text::{duration, printable, rate, ratio};

/// Titles are shortened to this before a cell gives up its speed-up, and to `NARROWEST` before
/// the backends are split over pages.
const READABLE: usize = 30;
const NARROWEST: usize = 20;

/// What a cell has beside the time, the most first.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Detail {
    RateAndSpeedup,
    Speedup,
    Time,
}

const DETAILS: [Detail; 3] = [Detail::RateAndSpeedup, Detail::Speedup, Detail::Time];

/// A speed-up over the baseline, with `~` unless its interval leaves out 1.
pub(super) fn speedup(run: &Run, record: &Record) -> Option<String> {
    let is_ranked = record.status == Status::Ok && Some(&record.backend) != run.baseline.as_ref();
    let is_unsure = record.speedup_interval.is_none() || Speedup::of(record)?.may_be_noise;
    let mark = if is_unsure { "~" } else { "" };
    record.speedup.filter(|_| is_ranked).map(|value| format!("{mark}{}", ratio(value)))
}

fn cell(run: &Run, record: &Record, detail: Detail) -> Cell {
    let mut cell = Cell::text(String::new());
    cell.style = Cell::style_of(record);
    let time = record.time_ns.filter(|_| !record.status.is_failure());
    let Some(time) = time.map(|time| duration(run.timing.statistic.of(time))) else {
        let is_absent = record.status == Status::Unsupported;
        let word = if is_absent { "-".to_owned() } else { record.status.word().to_uppercase() };
        cell.parts[0] = format!("{word:>7}");
        return cell;
    };
    let rate = record.shown_rate().zip(record.rate).map(|(value, unit)| rate(value, unit));
    let words = [
        Some(format!("{time:>7}{}", if record.noisy { "?" } else { " " })),
        (detail == Detail::RateAndSpeedup).then(|| format!("{:>13} ", rate.unwrap_or_default())),
        speedup(run, record).filter(|_| detail != Detail::Time).map(|text| format!("{text:>6}")),
        record.math.as_ref().map(|math| format!(" {}", printable(math))),
        record.transform_tile.map(|_| " tiled".to_owned()),
        record.has_fresh_inputs().then(|| " fresh".to_owned()),
        (record.status == Status::Unchecked).then(|| " unchecked".to_owned()),
    ];
    cell.parts[0] = String::from_iter(words.into_iter().flatten()).trim_end().to_owned();
    cell
}

/// What the first pass learns.
struct Survey {
    titles: Titles,
    /// For each column, its width at each level of detail.
    widths: Vec<[usize; DETAILS.len()]>,
    has_noise: bool,
    has_unsure_speedup: bool,
    has_unsupported: bool,
    has_tiles: bool,
}

impl Survey {
    fn of(folder: &Path, answer: &mut Answer) -> io::Result<Survey> {
        let label =
            |label: &&str| [measure_text_width(&printable(label)).min(NARROW); DETAILS.len()];
        let mut survey = Survey {
            titles: Titles::default(),
            widths: answer.backends.labels.iter().map(label).collect(),
            has_noise: false,
            has_unsure_speedup: false,
            has_unsupported: false,
            has_tiles: false,
        };
        for_each_case(folder, |case| {
            answer.survey(case);
            survey.titles.add(&case[0]);
            for record in case {
                let Some(column) = answer.backends.column(record) else { continue };
                for (width, detail) in survey.widths[column].iter_mut().zip(DETAILS) {
                    *width = cell(answer.run, record, detail).width().max(*width);
                }
                survey.has_tiles |= record.transform_tile.is_some();
                survey.has_noise |= record.noisy;
                survey.has_unsure_speedup |=
                    speedup(answer.run, record).is_some_and(|text| text.starts_with('~'));
                survey.has_unsupported |= record.status == Status::Unsupported;
            }
            Ok(())
        })?;
        Ok(survey)
    }

    /// The most detail that leaves the titles readable within `width`, and the width of those.
    fn layout(&self, width: usize) -> (Detail, usize) {
        let widest = self.titles.widest.max("case".len());
        let fits = |(detail, least): (Detail, usize)| {
            let cells: usize = self.widths.iter().map(|widths| widths[detail as usize] + GAP).sum();
            let room = width.saturating_sub(cells);
            (room >= least.min(widest)).then_some((detail, room.min(widest)))
        };
        let choices = [
            (Detail::RateAndSpeedup, READABLE + 10),
            (Detail::Speedup, READABLE),
            (Detail::Time, NARROWEST),
        ];
        choices
            .into_iter()
            .find_map(fits)
            .unwrap_or((Detail::Time, widest.min(READABLE).min(width / 2)))
    }

    fn legend(&self, run: &Run, detail: Detail, title_width: usize) -> String {
        let has_speedups = detail != Detail::Time && self.widths.len() > 1;
        let baseline = run.baseline.as_ref().filter(|_| has_speedups);
        let parts = [
            Some(measure(run)),
            (detail == Detail::RateAndSpeedup).then(|| "rate".to_owned()),
            baseline.map(|label| format!("speed-up over {label}")),
        ];
        let marks = [
            (run.threads.len() > 1, "t= threads"),
            (self.has_unsupported, "- unsupported"),
            (self.has_tiles, "tiled: transform-based"),
            (self.has_noise, "? noisy"),
            (self.has_unsure_speedup && has_speedups, "~ may be noise"),
            (self.titles.widest > title_width, "… id shortened"),
        ];
        let marks =
            Vec::from_iter(marks.into_iter().filter_map(|(is_used, mark)| is_used.then_some(mark)));
        let marks =
            if marks.is_empty() { String::new() } else { format!(" ({})", marks.join(", ")) };
        Vec::from_iter(parts.into_iter().flatten()).join(", ") + &marks
    }
}

pub(super) fn write(
    folder: &Path,
    answer: &mut Answer,
    style: TableStyle,
    out: &mut dyn Write,
) -> io::Result<()> {
    let (run, survey) = (answer.run, Survey::of(folder, answer)?);
    if survey.titles.widest == 0 {
        return Ok(());
    }
    let by_threads = run.threads.len() > 1;
    let most = run.backends.iter().map(|backend| backend.threads_requested).max().unwrap_or(1);
    let threads_width = if by_threads { format!(" t={most}").len() } else { 0 };
    let (detail, title_width) = survey.layout(style.width.saturating_sub(threads_width));
    let legend = printable(&survey.legend(run, detail, title_width));
    writeln!(out, "{}", textwrap::fill(&legend, style.width))?;

    let widths = Vec::from_iter(survey.widths.iter().map(|widths| widths[detail as usize]));
    let pages = Page::of_single_lines(title_width + threads_width, &widths, style.width);
    let labels = answer.backends.labels.clone();
    write_pages("case", &labels, &pages, style, out, |each| {
        for_each_case(folder, |case| {
            answer.compare(case);
            let title = survey.titles.fitted(&case[0], title_width);
            let mut rows = BTreeMap::new();
            for record in case {
                let Some(column) = answer.backends.column(record) else { continue };
                let cells = rows.entry(by_threads.then_some(record.threads_requested));
                cells.or_insert_with(|| vec![Cell::default(); labels.len()])[column] =
                    cell(run, record, detail);
            }
            rows.into_iter().try_for_each(|(threads, cells)| {
                let gap = " ".repeat(title_width.saturating_sub(measure_text_width(&title)));
                let threads = threads.map(|count| format!("{gap} t={count}")).unwrap_or_default();
                each(Row::new(format!("{title}{threads}"), cells))
            })
        })
    })?;
    Recorder::of(folder, run)?.map_or(Ok(()), |recorder| recorder.write(style, out))
}
