//! What a run prints: a summary that ends with the answer, or the detailed tables.

mod answer;
mod cases;
mod compact;
mod counters;
mod counts;
mod heading;
mod model;
mod model_summary;
mod models;
mod standings;
mod titles;
mod unsupported;
mod workload;

use std::io::{self, Write};
use std::path::Path;

use etalon_results::{Run, read_run};

use self::answer::Answer;
use crate::busy::write_busy_warning;
use crate::gate::Gate;
use crate::matrix::Matrix;
use crate::source::Source;
use crate::table::TableStyle;

/// Writes a stored run as detailed tables, with its failures and totals.
pub fn write_table(folder: &Path, style: TableStyle, out: &mut dyn Write) -> io::Result<()> {
    let run = read_run(folder).map_err(io::Error::other)?;
    write_busy_warning(run.busy_warning(), style, out)?;
    match () {
        _ if run.gate.is_some() => write_gate(folder, &run, style, out),
        _ if run.is_of_models() => model::write_details(folder, &run, style, out),
        _ if run.check_only => counts::write_details(folder, &run, style, out),
        _ => {
            cases::write_details(folder, &run, style, out)?;
            counters::write(folder, &run, style, out)?;
            let workload = workload::text(folder, style)?;
            write!(out, "{}{workload}", if workload.is_empty() { "" } else { "\n" })
        }
    }
}

/// Writes a line for each case of a stored run, and then the answer in fewer than 20 lines: who is
/// wrong, who is fastest at what, and where `report` is. A gate has only its one table.
pub fn write_summary(
    folder: &Path,
    report: Option<&Path>,
    style: TableStyle,
    out: &mut dyn Write,
) -> io::Result<()> {
    let run = read_run(folder).map_err(io::Error::other)?;
    write_busy_warning(run.busy_warning(), style, out)?;
    if run.gate.is_some() {
        return write_gate(folder, &run, style, out);
    }
    let mut answer = Answer::new(&run);
    writeln!(out, "{}", heading::devices(&run, style))?;
    match &run.model {
        Some(model) => model_summary::write(folder, model, &mut answer, style, out),
        None if run.is_of_models() => models::write_summary(folder, &mut answer, style, out),
        None if run.check_only => counts::write_summary(folder, &mut answer, style, out),
        None => compact::write(folder, &mut answer, style, out),
    }?;
    counters::write(folder, &run, style, out)?;
    answer.workload = workload::text(folder, style)?;
    answer.write(report, style, out)
}

fn write_gate(folder: &Path, run: &Run, style: TableStyle, out: &mut dyn Write) -> io::Result<()> {
    let matrix = Source::open(folder)
        .and_then(|source| Matrix::read(vec![source], None))
        .map_err(io::Error::other)?;
    writeln!(out, "{}", heading::devices(run, style))?;
    Gate::of(&matrix).expect("a gate").write_verdicts(&matrix, style, out)
}

#[cfg(test)]
mod tests;
