//! A gate, for a terminal.

use std::io::{self, Write};

use console::Style;
use etalon_results::{Record, Verdict};

use super::Gate;
use crate::Matrix;
use crate::busy::write_busy_warning;
use crate::notes::{FAILURES_SHOWN, failure, write_notes};
use crate::table::{Cell, Row, TableStyle, write_rows};
use crate::text::printable;

impl Gate {
    /// Writes whether the machine was busy, a row for each case, the failures among NEW's results, and last
    /// the outcome.
    pub fn write_table(
        &self,
        new: &Matrix,
        style: TableStyle,
        out: &mut dyn Write,
    ) -> io::Result<()> {
        write_busy_warning(self.busy.as_deref(), style, out)?;
        self.write_verdicts(new, style, out)
    }

    pub(crate) fn write_verdicts(
        &self,
        new: &Matrix,
        style: TableStyle,
        out: &mut dyn Write,
    ) -> io::Result<()> {
        writeln!(
            out,
            "{}",
            textwrap::fill(
                &printable(&self.legend()),
                textwrap::Options::new(style.width).break_words(false)
            )
        )?;
        write_rows(Gate::HEADER[0], &Gate::HEADER[1..], style, out, |each| {
            // The worst are last, beside the outcome.
            let groups = self.cases.chunk_by(|a, b| a.comparison.verdict == b.comparison.verdict);
            groups.rev().flatten().chain(&self.workload).try_for_each(|line| {
                let mut cells = line.cells().map(Cell::text);
                cells[4].style = match line.comparison.verdict {
                    Verdict::Faster | Verdict::Fixed => Style::new().green(),
                    Verdict::Inconclusive => Style::new().yellow(),
                    verdict if verdict <= Verdict::Slower => Style::new().red().bold(),
                    _ => Style::new(),
                };
                each(Row::new(printable(&line.title), cells.into()))
            })
        })?;
        let failed = new
            .latest()
            .map(|(_, entry)| &entry.record)
            .filter(|record: &&Record| record.status.is_failure());
        failed
            .take(FAILURES_SHOWN)
            .try_for_each(|record| writeln!(out, "\n{}", failure(record, style.width)))?;
        let lost = self
            .cases
            .iter()
            .filter(|line| line.comparison.verdict == Verdict::Lost)
            .take(FAILURES_SHOWN);
        let lost = lost.map(|line| {
            format!("{} is lost: {}", line.title, line.reason.as_deref().unwrap_or_default())
        });
        write_notes(
            &Vec::from_iter(lost.chain(self.notes()).chain(self.gaps.iter().cloned())),
            style.width,
            out,
        )?;
        writeln!(out, "\n{}", self.headline)
    }
}
