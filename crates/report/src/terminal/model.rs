//! The detailed tables of a model: its backends side by side, and then where the time of each goes.

use std::io::{self, Write};
use std::path::Path;

use etalon_results::{ModelInfo, Run, Status};

use super::heading::devices;
use crate::backends::Backends;
use crate::model::{Column, by_reason, columns, heading, nodes, rows};
use crate::notes::{Notes, explained};
use crate::speedup::Speedup;
use crate::table::{TableStyle, write_rows};
use crate::text::{counted, duration, printable, verdict};

pub(super) fn write_details(
    folder: &Path,
    run: &Run,
    style: TableStyle,
    out: &mut dyn Write,
) -> io::Result<()> {
    let (columns, backends, mut notes) =
        (columns(folder, run)?, Backends::of(run), Notes::default());
    writeln!(out, "{}", devices(run, style))?;
    if let Some(model) = &run.model {
        write_case(run, model, &columns, style, out)?;
    } else {
        super::models::write_table(run, &columns, style, out)?;
        for case in columns.chunk_by(|a, b| a.record.case == b.record.case) {
            writeln!(out)?;
            run.model_of(&case[0].record)
                .map_or(Ok(()), |model| write_case(run, model, case, style, out))?;
        }
    }
    columns.iter().for_each(|column| notes.add(run, backends.info(&column.record), &column.record));
    notes.write_details(run, style.width, out)?;
    notes.write_totals(run, out)
}

fn write_case(
    run: &Run,
    model: &ModelInfo,
    columns: &[Column],
    style: TableStyle,
    out: &mut dyn Write,
) -> io::Result<()> {
    for line in heading(model, columns) {
        writeln!(out, "{}", textwrap::fill(&printable(&line), style.width))?;
    }
    let (columns, unsupported): (Vec<_>, Vec<_>) =
        columns.iter().cloned().partition(|column| column.record.status != Status::Unsupported);
    let labels = Vec::from_iter(columns.iter().map(|column| column.label.as_str()));
    write_rows("backend", &labels, style, out, |each| {
        rows(run.baseline.as_ref(), &columns).into_iter().try_for_each(each)
    })?;
    for column in &columns {
        nodes::lists(column, model.show).iter().try_for_each(|list| list.write(out))?;
    }
    if model.show.by_type {
        let types = nodes::Types::of(&columns);
        types.lists(model.show).iter().try_for_each(|list| list.write(out))?;
        if types.labels.len() > 1 {
            write_rows("type", &types.labels, style, out, |each| types.rows().try_for_each(each))?;
        }
    }
    let unchecked = columns.iter().filter(|column| column.record.status == Status::Unchecked);
    for (record, backends) in by_reason(unsupported.iter().chain(unchecked)) {
        writeln!(out, "\n{}", explained(record, &backends, style.width))?;
    }
    if model.show.summary {
        write_node_totals(&columns, style, out)?;
    }
    Ok(())
}

fn write_node_totals(columns: &[Column], style: TableStyle, out: &mut dyn Write) -> io::Result<()> {
    let line = |Column { label, record }: &Column| {
        let (profile, time) = record.profile.as_ref().zip(record.time_ns)?;
        let speedup = Speedup::of(record)
            .filter(|_| columns.len() > 1)
            .map(|speedup| format!(", {}", speedup.text()));
        Some(format!(
            "{label}: {}{} {}; {} add up to {} in {}, {:.0}% of the untraced mean",
            duration(time.median),
            speedup.unwrap_or_default(),
            verdict(record),
            counted(profile.nodes.len(), "node"),
            duration(profile.total_ns()),
            counted(profile.runs, "traced run"),
            100.0 * profile.total_ns() / time.mean
        ))
    };
    let lines = Vec::from_iter(columns.iter().filter_map(line));
    let options = textwrap::Options::new(style.width).subsequent_indent("  ");
    lines.iter().enumerate().try_for_each(|(at, line)| {
        writeln!(
            out,
            "{}{}",
            if at == 0 { "\n" } else { "" },
            textwrap::fill(&printable(line), &options)
        )
    })
}
