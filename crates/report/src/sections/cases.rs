//! The matrix of cases by backends, and all that is known of each result.

use std::path::Path;

use etalon_results::{Check, Method, Rate, Record, Setup, Status, Summary};
use serde::Serialize;

use super::blocks::{Block, Item, Link, Tone};
use crate::Matrix;
use crate::category::category;
use crate::matrix::{self, Entry, Histogram};
use crate::speedup::{Speedup, unpaired_interval};
use crate::text::{counted, duration, printable, printable_lines, rate, ratio, shortened};

/// The most of a reason that is kept for each of thousands of results.
const REASON: usize = 500;

/// What a result's facts are, in their order.
pub(crate) const FACTS: [&str; 12] = [
    "reason",
    "findings",
    "time",
    "trials",
    "device time",
    "rates",
    "speed-up",
    "limit",
    "error",
    "set-up",
    "warnings",
    "earlier",
];

/// A result, as the page's script and the Markdown get it.
#[derive(Debug, Serialize)]
pub(crate) struct Cell {
    #[serde(flatten)]
    pub(crate) item: Item,
    status: Status,
    /// What else it can be filtered by.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    flags: Vec<&'static str>,
    /// What it can be sorted by: speed-up, time, rate and share of the limit.
    keys: [Option<f32>; 4],
    /// The heights of its histogram's bins, and the times at its ends.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) bins: Option<[String; 3]>,
    pub(crate) facts: [String; FACTS.len()],
    pub(crate) command: String,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub(crate) links: Vec<Link>,
}

#[derive(Debug, Serialize)]
pub(crate) struct Row {
    pub(crate) title: String,
    /// Its id, if that is not its title.
    pub(crate) id: String,
    /// Empty if there is only one.
    pub(crate) setting: String,
    category: &'static str,
    /// Its level of BLAS, or its group in libnd4j.
    family: String,
    pub(crate) cells: Vec<Option<Cell>>,
}

#[derive(Debug, Default, Serialize)]
pub(crate) struct Cases {
    pub(crate) columns: Vec<String>,
    facts: [&'static str; FACTS.len()],
    pub(crate) rows: Vec<Row>,
}

pub(super) fn blocks(matrix: &Matrix) -> Vec<Block> {
    let mut says = Vec::new();
    if matrix.entries.iter().any(|entry| entry.time.is_some()) {
        says.push("Each cell has the time of one call, its rate, and its share of the nearer limit of its device.".to_owned());
    }
    if let Some(baseline) = matrix.baseline.as_ref().filter(|_| shows_speedups(matrix)) {
        says.push(format!(
            "Speed-ups are over {baseline}: ▲ is at least 10% faster, and ▼ slower. One with ~ and no \
             arrow may be noise."
        ));
    }
    if matrix.latest().any(|(_, entry)| !entry.is_paired && entry.record.speedup.is_some()) {
        says.push(
            "One marked ~ is a ratio of two times that were not paired, so it is less sure."
                .to_owned(),
        );
    }
    let legend = (!says.is_empty()).then(|| Block::text(says.join(" ")));
    legend.into_iter().chain((!matrix.rows.is_empty()).then_some(Block::Cases)).collect()
}

fn shows_speedups(matrix: &Matrix) -> bool {
    matrix.columns.len() > 1 && matrix.entries.iter().any(|entry| entry.record.speedup.is_some())
}

/// A ratio, with an arrow if it is surely far enough from 1 to be coloured.
pub(super) fn speedup(Speedup { value, may_be_noise }: Speedup, is_paired: bool) -> Item {
    let tone = if may_be_noise { Tone::Plain } else { Tone::of_speedup(value) };
    let arrow = if tone == Tone::Plain {
        ""
    } else if value > 1.0 {
        "▲ "
    } else {
        "▼ "
    };
    let mark = if is_paired && !may_be_noise { "" } else { "~" };
    Item::new(format!("{arrow}{mark}{}", ratio(value))).tone(tone)
}

pub(super) fn links(matrix: &Matrix, entry: &Entry, folder: &Path) -> Vec<Link> {
    let logs = [("API log", &entry.record.api_log), ("worker's log", &entry.record.log)];
    let link = |(text, log): (&'static str, &Option<String>)| {
        Some(Link { text, href: matrix.sources[entry.source].link(log.as_ref()?, folder)? })
    };
    logs.into_iter().filter_map(link).collect()
}

impl Cases {
    pub(super) fn of(matrix: &Matrix, folder: &Path) -> Cases {
        let with_speedups = shows_speedups(matrix);
        let cell = |row: &matrix::Row, entry: &Entry| {
            let record = &entry.record;
            let flags = [
                (record.noisy, "noisy"),
                (entry.is_suspect(), "suspect"),
                (record.has_fresh_inputs(), "fresh inputs"),
                (!record.findings.is_empty(), "findings"),
            ];
            let share = entry.utilisation.and_then(|share| share.value());
            Cell {
                item: item(entry, matrix.baseline_in(row), with_speedups),
                status: record.status,
                flags: flags
                    .into_iter()
                    .filter_map(|(is_so, flag)| is_so.then_some(flag))
                    .collect(),
                keys: [record.speedup, entry.checked_time(), record.shown_rate(), share]
                    .map(|key| key.filter(|_| record.status == Status::Ok).map(|key| key as f32)),
                bins: entry.histogram.as_ref().map(|Histogram { range, heights }| {
                    [heights.clone(), duration(range[0]), duration(range[1])]
                }),
                facts: facts(matrix, row, entry)
                    .map(|fact| printable_lines(&fact.unwrap_or_default())),
                command: printable(
                    record.shrunk.as_ref().map_or(&record.command, |shrunk| &shrunk.command),
                ),
                links: links(matrix, entry, folder),
            }
        };
        let row = |row: &matrix::Row| {
            let case = matrix.case(row);
            let cells =
                (0..matrix.columns.len()).map(|column| Some(cell(row, matrix.cell(row, column)?)));
            Row {
                title: super::title(matrix, row),
                id: case.name.as_ref().map(|_| printable(&case.case)).unwrap_or_default(),
                setting: match matrix.settings.len() {
                    1 => String::new(),
                    _ => printable(&matrix.describe(&row.setting)),
                },
                category: category(case),
                family: printable(&case.family),
                cells: cells.collect(),
            }
        };
        Cases {
            columns: matrix.titles.iter().map(|title| printable(title)).collect(),
            facts: FACTS,
            rows: matrix.rows.iter().map(row).collect(),
        }
    }
}

fn joined(parts: impl IntoIterator<Item = Option<String>>, separator: &str) -> Option<String> {
    Some(Vec::from_iter(parts.into_iter().flatten()).join(separator))
        .filter(|text| !text.is_empty())
}

/// The kinds of a result's findings.
fn findings(record: &Record) -> Option<String> {
    joined(record.findings.iter().map(|finding| Some(finding.kind.to_string())), ", ")
}

fn item(entry: &Entry, baseline: Option<&Entry>, with_speedups: bool) -> Item {
    let record = &entry.record;
    let Some(time) = entry.time else {
        return match record.status {
            Status::Ok if record.findings.is_empty() => Item::new("✓ ok").tone(Tone::Good),
            Status::Ok => {
                Item::new("✓ ok").tone(Tone::Doubt).note(findings(record).unwrap_or_default())
            }
            Status::Unsupported | Status::Unchecked => {
                Item::new(record.status.word()).tone(Tone::Faint)
            }
            failed => Item::new(format!("✗ {}", failed.word().to_uppercase())).tone(Tone::Bad),
        };
    };
    let interval = match entry.is_paired {
        true => record.speedup_interval,
        false => baseline.and_then(|baseline| unpaired_interval(record, &baseline.record)),
    };
    let ratio = record.speedup.filter(|_| with_speedups);
    let ratio = ratio.map(|value| speedup(Speedup::within(value, interval), entry.is_paired));
    let is_doubted = entry.is_suspect() || record.status == Status::Unchecked;
    let tone = if is_doubted {
        Tone::Doubt
    } else {
        ratio.as_ref().map_or(Tone::Plain, |ratio| ratio.tone)
    };
    let notes = [
        (record.status == Status::Unchecked).then(|| "UNCHECKED".to_owned()),
        entry.rate().map(|(value, unit)| rate(value, unit)),
        entry.utilisation.map(|share| share.to_string()),
        record.math.clone(),
        record.transform_tile.map(|tile| format!("transform-based, in {tile}x{tile} tiles")),
        record.has_fresh_inputs().then(|| "fresh inputs".to_owned()),
        findings(record),
        record.noisy.then(|| "noisy".to_owned()),
    ];
    let text = joined([Some(duration(time)), ratio.map(|ratio| ratio.text)], "  ");
    Item::new(text.unwrap_or_default()).tone(tone).note(joined(notes, ", ").unwrap_or_default())
}

fn facts(matrix: &Matrix, row: &matrix::Row, entry: &Entry) -> [Option<String>; FACTS.len()] {
    let record = &entry.record;
    let within = |ends: Option<[f64; 2]>, show: fn(f64) -> String| {
        ends.map(|[low, high]| format!(" (95%: {} to {})", show(low), show(high)))
            .unwrap_or_default()
    };
    let trials = |Summary { min, mean, sd, max, .. }| {
        let [min, mean, sd, max] = [min, mean, sd, max].map(duration);
        let calls = counted(record.batch.unwrap_or(1) as usize, "call");
        let cpus = record.cpu_use.map(|cpus| format!("; {cpus:.2} CPUs busy")).unwrap_or_default();
        let trials = record.trials;
        format!("{trials}, each of {calls}: min {min}, mean {mean}, sd {sd}, max {max}{cpus}")
    };
    let rates = [(record.gflops, Rate::Gflops), (record.gbps, Rate::Gbps)];
    let earlier = matrix.history(row, entry.column).rev().skip(1).take(10).map(|earlier| {
        let what = earlier.time.map_or_else(|| earlier.record.status.word().to_owned(), duration);
        Some(format!("{}: {what}", matrix.sources[earlier.source].date()))
    });
    let shrunk = record.shrunk.as_ref().map(|shrunk| format!("shrunk to {}", shrunk.case));
    [
        joined([record.reason.as_ref().map(|reason| shortened(reason, REASON)), shrunk], "\n"),
        joined(record.findings.iter().map(|one| Some(shortened(&one.to_string(), REASON))), "\n"),
        record.time_ns.map(|time| {
            format!(
                "median {}{}",
                duration(time.median),
                within(record.median_interval_ns, duration)
            )
        }),
        record.time_ns.map(trials),
        record.device_time_ns.map(|time| format!("median {}", duration(time.median))),
        joined(
            rates.map(|(value, unit)| Some(rate(value.filter(|&value| value > 0.0)?, unit))),
            ", ",
        ),
        record.speedup.map(|value| ratio(value) + &within(record.speedup_interval, ratio)),
        entry.utilisation.map(|share| share.to_string()),
        errors(record),
        setup(record),
        joined(record.warnings.iter().map(|warning| Some(shortened(warning, REASON))), "\n"),
        joined(earlier, "\n"),
    ]
}

fn setup(record: &Record) -> Option<String> {
    let times = match (record.setup_ns, &record.model) {
        (Some(Setup { alloc, prepare, first_call, upload, download }), _) => vec![
            ("compile", Some(prepare)),
            ("first call", Some(first_call)),
            ("allocate", Some(alloc)),
            ("upload", Some(upload)),
            ("download", Some(download)),
        ],
        (None, Some(model)) => {
            vec![
                ("load", model.load_ns),
                ("compile", model.prepare_ns),
                ("first run", model.first_run_ns),
            ]
        }
        (None, None) => return None,
    };
    joined(times.into_iter().map(|(what, ns)| Some(format!("{what} {}", duration(ns?)))), ", ")
}

fn errors(record: &Record) -> Option<String> {
    let small = |value: f64| if value == 0.0 { "0".to_owned() } else { format!("{value:.1e}") };
    if let Some(model) = &record.model {
        let outputs = model.outputs.iter().take(10).map(|output| {
            let error = small(output.error.unwrap_or(f64::INFINITY));
            Some(format!("{}: {error}, where {} is allowed", output.name, small(output.bound)))
        });
        return joined(outputs, "\n");
    }
    let Check { method, elements, absolute, relative, .. } = record.check.as_ref()?;
    let [absolute, relative] =
        [("absolute", absolute), ("relative", relative)].map(|(kind, error)| {
            let [mean, sd, max] = [error.mean, error.sd, error.max].map(small);
            let place = (error.max > 0.0).then(|| format!(" at {:?}", error.worst_index));
            Some(format!("{kind}: mean {mean}, sd {sd}, max {max}{}", place.unwrap_or_default()))
        });
    let rest = if *method == Method::Projection { ", and all by projection" } else { "" };
    let others = record.other_checks.iter().map(|check| check.relative.max).reduce(f64::max);
    let others = others.map(|max| {
        format!(
            "{}: relative max {}",
            counted(record.other_checks.len(), "other check"),
            small(max)
        )
    });
    joined(
        [absolute, relative, Some(format!("over {}{rest}", counted(*elements, "element"))), others],
        "\n",
    )
}
