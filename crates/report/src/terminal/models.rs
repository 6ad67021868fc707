//! The summary of several models: their one table and, for decoders, where the time of its first rows goes.

use std::collections::{BTreeMap, HashSet};
use std::io::{self, Write};
use std::path::Path;

use etalon_results::Run;

use super::answer::Answer;
use super::model_summary::{name, weigh};
use crate::model::nodes::percent;
use crate::model::{Column, columns, decoders, heading, reference_note, variants};
use crate::table::{Cell, Row, TableStyle, write_rows};
use crate::text::{printable, truncated};

const PROFILED_ROWS: usize = 8;

pub(super) fn write_summary(
    folder: &Path,
    answer: &mut Answer,
    style: TableStyle,
    out: &mut dyn Write,
) -> io::Result<()> {
    let (run, columns) = (answer.run, columns(folder, answer.run)?);
    weigh(answer, &columns);
    write_table(run, &columns, style, out)?;
    answer.remarks.extend(run.models.first().and_then(reference_note));
    if run.is_of_onnx() { Ok(()) } else { write_shares(&columns, style, out) }
}

pub(super) fn write_table(
    run: &Run,
    columns: &[Column],
    style: TableStyle,
    out: &mut dyn Write,
) -> io::Result<()> {
    let mut seen = HashSet::new();
    for model in run.models.iter().filter(|model| seen.insert(&model.name)) {
        writeln!(out, "{}", truncated(&printable(&heading(model, &[])[0]), style.width))?;
    }
    let results = Vec::from_iter(columns.iter().map(|column| (run, column)));
    let table = if run.is_of_onnx() { variants::table } else { decoders::table };
    write_rows("model", &table(&results).0, style, out, |each| {
        table(&results).1.into_iter().try_for_each(each)
    })
}

fn write_shares(columns: &[Column], style: TableStyle, out: &mut dyn Write) -> io::Result<()> {
    let traced =
        columns.iter().filter_map(|column| Some((column, column.record.profile.as_ref()?)));
    let (traced, mut totals) = (Vec::from_iter(traced.take(PROFILED_ROWS)), BTreeMap::new());
    for node in traced.iter().flat_map(|(_, profile)| &profile.nodes) {
        *totals.entry(&*node.kind).or_insert(0.0) += node.average_ns;
    }
    let mut ops = Vec::from_iter(totals.keys().copied());
    ops.sort_by(|a, b| totals[b].total_cmp(&totals[a]));
    let header = Vec::from_iter(["backend"].into_iter().chain(ops.iter().copied()));
    write_rows("share of the time", &header, style, out, |each| {
        traced.iter().try_for_each(|(Column { label, record }, profile)| {
            let share = |op: &&str| {
                let ns = profile
                    .nodes
                    .iter()
                    .filter(|node| node.kind == *op)
                    .map(|node| node.average_ns)
                    .sum();
                format!("{:>4}%", percent(ns, profile))
            };
            let cells =
                [name(label)].into_iter().chain(ops.iter().map(share)).map(Cell::text).collect();
            each(Row::new(printable(record.name.as_deref().unwrap_or_default()), cells))
        })
    })
}
