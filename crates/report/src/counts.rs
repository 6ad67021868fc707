//! What `etalon check` prints: the failures, and then how each backend did on each op.

use std::collections::BTreeMap;
use std::io::{self, Write};
use std::path::Path;

use console::Style;
use etalon_results::{Run, Status, read_records};

use crate::cell::Cell;
use crate::notes::Notes;
use crate::table::{Look, Row, devices, labels, write_rows};

type Counts = BTreeMap<Status, usize>;

fn cell(counts: &Counts) -> Cell {
    let count = |status| counts.get(&status).copied().unwrap_or(0);
    let others = [Status::Crashed, Status::Timeout, Status::Error]
        .into_iter()
        .filter(|&status| count(status) > 0);
    let others: String =
        others.map(|status| format!(", {} {}", count(status), status.word())).collect();
    let mut cell = Cell::stacked([
        format!("{} passed", count(Status::Ok)),
        format!("{} wrong{others}", count(Status::Wrong)),
        format!("{} unsupported", count(Status::Unsupported)),
    ]);
    if counts.keys().any(|status| status.is_failure()) {
        cell.style = Style::new().red().bold();
    } else if count(Status::Ok) == 0 {
        cell.style = Style::new().dim();
    }
    cell
}

pub(crate) fn write_counts(
    folder: &Path,
    run: &Run,
    look: Look,
    out: &mut impl Write,
) -> io::Result<()> {
    let (labels, mut notes) = (labels(run), Notes::default());
    // In the order of the run, with the counts of each backend.
    let mut ops: Vec<(String, Vec<Counts>)> = Vec::new();
    for record in read_records(folder).map_err(io::Error::other)? {
        let record = record.map_err(io::Error::other)?;
        notes.add(run, &record);
        let row = ops.iter().position(|(op, _)| *op == record.op).unwrap_or_else(|| {
            ops.push((record.op.clone(), vec![Counts::new(); labels.len()]));
            ops.len() - 1
        });
        if let Some(column) = labels.iter().position(|label| *label == record.backend) {
            *ops[row].1[column].entry(record.status).or_default() += 1;
        }
    }
    writeln!(out, "{}", devices(run, look))?;
    notes.write_details(run, look.width, out)?;
    write_rows("op", &labels, look, out, |each| {
        ops.iter().try_for_each(|(op, counts)| {
            each(Row::new(op.clone(), counts.iter().map(cell).collect()))
        })
    })?;
    notes.write_totals(run, out)
}
