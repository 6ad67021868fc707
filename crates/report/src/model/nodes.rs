//! The lists of a profile's nodes, and their sums by type.

use std::collections::BTreeMap;
use std::io::{self, Write};

use comfy_table::{CellAlignment, Table, presets};
use etalon_results::{Node, Profile, Show};

use super::{Column, operations};
use crate::cell::Cell;
use crate::table::{Look, Row, write_rows};
use crate::text::{counted, duration, printable};

fn percent(part: f64, profile: &Profile) -> String {
    format!("{:.1}", 100.0 * part / profile.total_ns().max(1.0))
}

fn kilobytes(bytes: u64) -> String {
    format!("{:.1}", bytes as f64 / 1e3)
}

/// Numbers are set to the right. The first column is text, and so are those from `name` on.
fn write_grid(
    title: &str,
    header: &[&str],
    rows: Vec<Vec<String>>,
    out: &mut impl Write,
) -> io::Result<()> {
    let mut table = Table::new();
    table.load_style(presets::NOTHING).set_header(header);
    table.add_rows(rows.iter().map(|row| Vec::from_iter(row.iter().map(|text| printable(text)))));
    let numbers = 1..header.iter().position(|title| *title == "name").unwrap_or(header.len());
    for (at, column) in table.column_iter_mut().enumerate() {
        column.set_padding((0, 2));
        column.set_cell_alignment(if numbers.contains(&at) {
            CellAlignment::Right
        } else {
            CellAlignment::Left
        });
    }
    writeln!(out, "\n{}\n{}", printable(title), table.trim_fmt())
}

pub(super) fn write_lists(
    Column { label, record }: &Column,
    show: Show,
    out: &mut impl Write,
) -> io::Result<()> {
    let Some(profile) = record.profile.as_ref().filter(|profile| !profile.nodes.is_empty()) else {
        return Ok(());
    };
    let flops = show.flops && profile.nodes[0].flops.is_some();
    let sizes = show.sizes && !profile.nodes[0].results.is_empty();
    let mut header = vec!["type", "start", "first", "average", "%", "cum. %", "KB", "calls"];
    header.extend(
        [flops.then_some("work"), Some("name"), sizes.then_some("results")].into_iter().flatten(),
    );
    let in_order: fn(&Node) -> f64 = |_| 0.0;
    let lists = [
        (show.run_order, "nodes in run order", in_order),
        (show.time, "top by time", |node| node.average_ns),
        (show.memory, "top by memory", |node| node.bytes as f64),
    ];
    for (limit, title, weight) in lists {
        let Some(limit) = limit else { continue };
        let (mut nodes, mut sum) = (Vec::from_iter(&profile.nodes), 0.0);
        nodes.sort_by(|a, b| weight(b).total_cmp(&weight(a)));
        let row = |node: &Node| {
            sum += node.average_ns;
            let mut row = vec![node.kind.clone()];
            row.extend([node.start_ns, node.first_ns, node.average_ns].map(duration));
            row.extend([
                percent(node.average_ns, profile),
                percent(sum, profile),
                kilobytes(node.bytes),
                node.calls.to_string(),
            ]);
            let last = [
                node.flops.filter(|_| flops).map(operations),
                Some(node.name.clone()),
                sizes.then(|| node.results.join(", ")),
            ];
            row.extend(last.into_iter().flatten());
            row
        };
        let rows =
            nodes.into_iter().take(if limit == 0 { usize::MAX } else { limit }).map(row).collect();
        write_grid(&format!("{label}: {title}"), &header, rows, out)?;
    }
    Ok(())
}

/// The nodes of one type.
#[derive(Default)]
struct Sum {
    nodes: usize,
    ns: f64,
    bytes: u64,
    calls: usize,
    flops: Option<f64>,
}

/// With the longest first.
fn sums<'a>(nodes: impl IntoIterator<Item = &'a Node>) -> Vec<(&'a str, Sum)> {
    let mut all: BTreeMap<&str, Sum> = BTreeMap::new();
    for node in nodes {
        let sum = all.entry(&node.kind).or_default();
        *sum = Sum {
            nodes: sum.nodes + 1,
            ns: sum.ns + node.average_ns,
            bytes: sum.bytes + node.bytes,
            calls: sum.calls + node.calls,
            flops: node.flops.map(|flops| flops + sum.flops.unwrap_or(0.0)),
        };
    }
    let mut all = Vec::from_iter(all);
    all.sort_by(|a, b| b.1.ns.total_cmp(&a.1.ns));
    all
}

/// A list for each backend and, if there are several, their times side by side.
pub(super) fn write_types(
    columns: &[Column],
    show: Show,
    look: Look,
    out: &mut impl Write,
) -> io::Result<()> {
    let traced = columns
        .iter()
        .filter_map(|column| Some((column.label.as_str(), column.record.profile.as_ref()?)));
    let (labels, profiles): (Vec<_>, Vec<_>) =
        traced.filter(|(_, profile)| !profile.nodes.is_empty()).unzip();
    let each = Vec::from_iter(profiles.iter().map(|profile| sums(&profile.nodes)));
    for ((label, profile), sums) in labels.iter().zip(&profiles).zip(&each) {
        let (flops, mut total) = (show.flops && sums[0].1.flops.is_some(), 0.0);
        let row = |(kind, sum): &(&str, Sum)| {
            total += sum.ns;
            let row = [
                (*kind).to_owned(),
                sum.nodes.to_string(),
                duration(sum.ns),
                percent(sum.ns, profile),
                percent(total, profile),
                kilobytes(sum.bytes),
                sum.calls.to_string(),
            ];
            row.into_iter().chain(sum.flops.filter(|_| flops).map(operations)).collect()
        };
        let header = ["type", "nodes", "average", "%", "cum. %", "KB", "calls", "work"];
        write_grid(
            &format!("{label}: by type"),
            &header[..7 + usize::from(flops)],
            sums.iter().map(row).collect(),
            out,
        )?;
    }
    if labels.len() < 2 {
        return Ok(());
    }
    let kinds = sums(profiles.iter().flat_map(|profile| &profile.nodes));
    write_rows("type", &labels, look, out, |each_row| {
        kinds.iter().try_for_each(|(kind, _)| {
            let cell = |(sums, profile): (&Vec<(&str, Sum)>, &&Profile)| {
                let (_, sum) = sums.iter().find(|(own, _)| own == kind)?;
                Some(Cell::stacked([
                    duration(sum.ns),
                    format!("{}%", percent(sum.ns, profile)),
                    counted(sum.nodes, "node"),
                ]))
            };
            each_row(Row::new(
                printable(kind),
                each.iter().zip(&profiles).map(|pair| cell(pair).unwrap_or_default()).collect(),
            ))
        })
    })
}
