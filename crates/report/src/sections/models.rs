//! For each model: its figures, its time by type of node, and the nodes of each backend.

use std::collections::{HashMap, HashSet};

use etalon_results::{ModelInfo, Show, Status};

use super::blocks::{Block, Grid, Item, Plot};
use crate::Matrix;
use crate::matrix::{Entry, Row};
use crate::model::nodes::{List, Types, lists};
use crate::model::{Column, decoders, heading, rest_note, rows, variants};
use crate::notes::explained;
use crate::plot::{self, Axis, Point, Series, Size, points};
use crate::text::plain;

const TYPES_DRAWN: usize = 10;

/// All of it, whatever the terminal was to show, since a page can fold.
const SHOW: Show = Show {
    run_order: Some(5000),
    time: Some(15),
    memory: Some(15),
    by_type: true,
    summary: true,
    flops: true,
    sizes: true,
};

pub(super) fn blocks(matrix: &Matrix) -> Vec<Block> {
    let blocks = |row: &Row| {
        let first = matrix.cells(row).next()?;
        Some(model(matrix, row, matrix.sources[first.source].run.model_of(&first.record)?))
    };
    [overview(matrix), choice(matrix)]
        .into_iter()
        .flatten()
        .chain(matrix.rows.iter().filter_map(blocks).flatten())
        .collect()
}

fn column(matrix: &Matrix, entry: &Entry) -> Column {
    Column { label: matrix.titles[entry.column].clone(), record: entry.record.clone() }
}

/// The table of all decoders.
fn overview(matrix: &Matrix) -> Vec<Block> {
    let mut all = Vec::new();
    for row in &matrix.rows {
        for entry in matrix.cells(row).filter(|entry| entry.record.phase.is_some()) {
            let own = column(matrix, entry);
            let label = matrix.qualified(&own.label, &row.setting);
            all.push((&matrix.sources[entry.source].run, Column { label, ..own }));
        }
    }
    let phases = Vec::from_iter(all.iter().map(|(_, own)| decoders::phase(&own.record)));
    all.sort_by_cached_key(|(_, own)| {
        phases.iter().position(|phase| *phase == decoders::phase(&own.record))
    });
    let (header, rows) = decoders::table(&Vec::from_iter(all.iter().map(|(run, own)| (*run, own))));
    let note = "KL divergence, in nats, and top-1 agreement are against the reference's logits for the same file, and for \
                the first file of the run. The roof is the memory bandwidth of reads that was measured on the device.";
    match rows.is_empty() {
        true => Vec::new(),
        false => vec![
            Block::heading("Decoders"),
            Block::Grid(Grid::of_rows("model", &header, rows)),
            Block::text(note),
        ],
    }
}

/// The table of ONNX files and sizes, if there are several, and their throughput against their latency.
fn choice(matrix: &Matrix) -> Vec<Block> {
    let is_onnx = |entry: &&Entry| {
        entry.record.model.is_some()
            && entry.record.phase.is_none()
            && entry.record.params.contains_key("model")
    };
    let rows = matrix.rows.iter().filter(|row| matrix.cells(row).any(|entry| is_onnx(&entry)));
    let (mut all, mut series, mut cases) = (Vec::new(), Vec::<Series>::new(), HashSet::new());
    for (row, entry) in
        rows.flat_map(|row| matrix.cells(row).filter(is_onnx).map(move |entry| (row, entry)))
    {
        let own = column(matrix, entry);
        let label = matrix.qualified(&own.label, &row.setting);
        let title = format!("{} on {label}", own.record.params["model"]);
        let at = series.iter().position(|own| own.label == title).unwrap_or_else(|| {
            series.push(Series { label: title, pen: series.len(), points: Vec::new() });
            series.len() - 1
        });
        let figures = own.record.model.as_ref().filter(|_| entry.checked_time().is_some());
        let figures = figures.and_then(|own| own.latency_ns.zip(own.items_per_s));
        series[at].points.extend(figures.map(|(latency, y)| Point {
            x: latency.p50,
            y,
            ..Point::default()
        }));
        cases.insert(&entry.record.case);
        all.push((&matrix.sources[entry.source].run, Column { label, ..own }));
    }
    if cases.len() < 2 {
        return Vec::new();
    }
    let sizes = Vec::from_iter(all.iter().map(|(_, own)| variants::sizes(&own.record)));
    all.sort_by_cached_key(|(_, own)| {
        sizes.iter().position(|size| *size == variants::sizes(&own.record))
    });
    let (header, rows) = variants::table(&Vec::from_iter(all.iter().map(|(run, own)| (*run, own))));
    series.retain(|own| !own.points.is_empty());
    let plot = (!series.is_empty()).then(|| {
        let x = Axis::of_times(points(&series).map(|point| point.x));
        let y = Axis::linear("items/s", points(&series).map(|point| point.y), plain);
        let note = "Each point is one size, at its median latency. Up and to the left is better.";
        Block::Plots(vec![Plot::new(
            "Throughput against latency",
            note,
            Size::Large,
            plot::lines(Size::Large, [x, y], &series),
        )])
    });
    let note = "The ratio to the first is the speed over that of the run's first file on the same backend. The relative error, the cosine \
                and the top-1 agreement are of the first output, against what is expected of that file on the same inputs.";
    let table = [
        Block::heading("Files and sizes"),
        Block::Grid(Grid::of_rows("model", &header, rows)),
        Block::text(note),
    ];
    table.into_iter().chain(plot).collect()
}

fn model(matrix: &Matrix, row: &Row, info: &ModelInfo) -> Vec<Block> {
    let all = matrix.cells(row).map(|entry| column(matrix, entry));
    let (columns, refused): (Vec<_>, Vec<_>) =
        all.partition(|column| column.record.status != Status::Unsupported);
    let (labels, types) =
        (Vec::from_iter(columns.iter().map(|column| &*column.label)), Types::of(&columns));
    let lines = heading(info, &columns);
    let mut blocks = vec![
        Block::heading(matrix.qualified(&lines[0], &row.setting)),
        Block::text(lines[1..].join("; ")),
    ];
    blocks.extend(columns.iter().filter_map(rest_note).map(Block::text));
    let is_traced = !types.labels.is_empty();
    let beside = [
        is_traced.then(|| Block::Plots(vec![draw(matrix, &types)])),
        is_traced.then(|| Block::Grid(Grid::of_rows("type of node", &types.labels, types.rows()))),
        (!columns.is_empty()).then(|| {
            Block::Grid(Grid::of_rows("figure", &labels, rows(matrix.baseline.as_ref(), &columns)))
        }),
    ];
    blocks.push(Block::Beside(beside.into_iter().flatten().collect()));
    let tables =
        types.lists(SHOW).into_iter().chain(columns.iter().flat_map(|column| lists(column, SHOW)));
    blocks.extend(tables.map(folded));
    let unchecked = columns.iter().filter(|column| column.record.status == Status::Unchecked);
    blocks.extend(unchecked.chain(&refused).map(|Column { label, record }| {
        let why = Block::code(&explained(record, label, 100), Vec::new());
        Block::folded(format!("{label}: why it is {}", record.status.word()), vec![why])
    }));
    blocks
}

fn folded(list: List) -> Block {
    let mut grid =
        Grid::new(&list.header, list.rows.iter().map(|row| row.iter().map(Item::new).collect()));
    grid.numeric[list.numbers()].fill(true);
    Block::folded(list.title, vec![Block::Grid(grid)])
}

fn draw(matrix: &Matrix, types: &Types) -> Plot {
    let kinds = &types.kinds[..types.kinds.len().min(TYPES_DRAWN)];
    let columns: HashMap<&str, usize> = matrix.titles.iter().map(String::as_str).zip(0..).collect();
    let series = |(backend, &label): (usize, &&str)| {
        let bar = |(at, kind): (usize, &&str)| {
            Some(Point { x: types.ns(backend, kind)? / 1e6, y: at as f64, ..Point::default() })
        };
        let pen = columns.get(label).copied().unwrap_or_default();
        Series {
            label: label.to_owned(),
            pen,
            points: kinds.iter().enumerate().filter_map(bar).collect(),
        }
    };
    let series = Vec::from_iter(types.labels.iter().enumerate().map(series));
    let x = Axis::linear("ms in a traced run", points(&series).map(|point| point.x), plain);
    let note = "A fused node counts as the type that its backend gives it.";
    Plot::new("Time by type of node", note, Size::Small, plot::bars(kinds, x, &series))
}
