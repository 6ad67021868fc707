//! The summary of a model: a line for each backend, and the slowest nodes of the first few.

use std::io::{self, Write};
use std::path::Path;

use etalon_results::{ModelInfo, Status};

use super::answer::Answer;
use super::compact::speedup;
use crate::model::nodes::percent;
use crate::model::{Column, by_reason, columns, heading, reference_note, rest_note, with_shape};
use crate::table::{Cell, Row, TableStyle, write_rows};
use crate::text::{bytes, duration, printable, truncated, verdict, without_middle};

/// The rows of the table of nodes, which the backends share, and the least and most that one has.
const NODE_ROWS: usize = 12;
const NODES_EACH: [usize; 2] = [3, 5];
/// The columns that a label or a node's type may take.
const NAME: usize = 24;

pub(super) fn write(
    folder: &Path,
    model: &ModelInfo,
    answer: &mut Answer,
    style: TableStyle,
    out: &mut dyn Write,
) -> io::Result<()> {
    let (run, columns) = (answer.run, columns(folder, answer.run)?);
    weigh(answer, &columns);
    writeln!(out, "{}", truncated(&printable(&heading(model, &columns)[0]), style.width))?;
    let outputs = Vec::from_iter(model.outputs.iter().map(|name| with_shape(name, &columns)));
    if !outputs.is_empty() {
        writeln!(
            out,
            "{}",
            truncated(&printable(&format!("outputs: {}", outputs.join(", "))), style.width)
        )?;
    }
    answer.remarks.extend(reference_note(model));
    let row = |Column { label, record }: &Column| {
        let figures = record.model.as_ref().filter(|_| record.time_ns.is_some());
        let latency = figures.and_then(|model| model.latency_ns);
        let word = verdict(record);
        let texts = [
            Some(if record.status.is_failure() { word.to_uppercase() } else { word }),
            latency.map(|latency| duration(latency.p50)),
            latency.map(|latency| duration(latency.p99)),
            figures.and_then(|model| model.peak_memory_bytes).map(bytes),
            speedup(run, record),
        ];
        let mut cells = texts.map(|text| Cell::text(text.unwrap_or_default()));
        cells[0].style = Cell::style_of(record);
        Row::new(name(label), cells.into())
    };
    let over = run.baseline.as_ref().filter(|_| answer.backends.labels.len() > 1);
    let over = over.map(|label| format!("speed-up over {}", name(label)));
    let header =
        Vec::from_iter(["verdict", "p50", "p99", "peak memory"].into_iter().chain(over.as_deref()));
    write_rows("backend", &header, style, out, |each| columns.iter().map(row).try_for_each(each))?;
    write_rows("slowest nodes", &["type", "time", "share", "name"], style, out, |each| {
        slowest_nodes(&columns, style).into_iter().try_for_each(each)
    })
}

/// Gives all results to the answer.
pub(super) fn weigh(answer: &mut Answer, columns: &[Column]) {
    let records = Vec::from_iter(columns.iter().map(|column| column.record.clone()));
    let cases = || records.chunk_by(|a, b| a.case == b.case);
    cases().for_each(|case| answer.survey(case));
    cases().for_each(|case| answer.compare(case));
    answer.remarks.extend(columns.iter().filter_map(rest_note));
    let doubts = columns
        .iter()
        .filter(|column| matches!(column.record.status, Status::Unsupported | Status::Unchecked));
    answer.remarks.extend(by_reason(doubts).into_iter().map(|(record, backends)| {
        let reason =
            record.reason.as_deref().unwrap_or_default().replace(":\n", ": ").replace('\n', "; ");
        format!("{} on {backends}: {reason}", record.status.word())
    }));
}

/// A label's end may be its thread count, so a long one loses its middle.
pub(super) fn name(label: &str) -> String {
    without_middle(&printable(label), NAME)
}

fn slowest_nodes(columns: &[Column], style: TableStyle) -> Vec<Row> {
    let traced = columns.iter().filter_map(|Column { label, record }| {
        Some((label, record.profile.as_ref().filter(|profile| !profile.nodes.is_empty())?))
    });
    let traced = Vec::from_iter(traced.take(NODE_ROWS / NODES_EACH[0]));
    let each = (NODE_ROWS / traced.len().max(1)).min(NODES_EACH[1]);
    let room = style.width.saturating_sub(2 * NAME + 20).max(NAME / 2);
    let mut rows = Vec::new();
    for (label, profile) in traced {
        let mut nodes = Vec::from_iter(&profile.nodes);
        nodes.sort_by(|a, b| b.average_ns.total_cmp(&a.average_ns));
        rows.extend(nodes.into_iter().take(each).map(|node| {
            let share = format!("{:>4}%", percent(node.average_ns, profile));
            let own = without_middle(&printable(&node.name), room);
            let texts = [name(&node.kind), format!("{:>7}", duration(node.average_ns)), share, own];
            Row::new(name(label), texts.map(Cell::text).into())
        }));
    }
    rows
}
