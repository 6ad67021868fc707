//! The hardware counters of each result that has them.

use std::io::{self, Write};
use std::path::Path;

use etalon_results::{Counters, Run, read_records};

use crate::table::{Cell, Row, TableStyle, write_rows};
use crate::text::{printable, three_digits, title};

const HEADER: [&str; 7] =
    ["backend", "threads", "cycles", "instructions", "IPC", "cache misses", "branch misses"];

pub(super) fn write(
    folder: &Path,
    run: &Run,
    style: TableStyle,
    out: &mut dyn Write,
) -> io::Result<()> {
    let header = if run.timing.counters { &HEADER[..] } else { &[] };
    write_rows("in each call", header, style, out, |each| {
        for record in read_records(folder).map_err(io::Error::other)? {
            let record = record.map_err(io::Error::other)?;
            let Some(Counters { cycles, instructions, cache_misses, branch_misses }) =
                record.counters
            else {
                continue;
            };
            let ipc = instructions.zip(cycles).map(|(instructions, cycles)| instructions / cycles);
            let figures = [cycles, instructions, ipc, cache_misses, branch_misses]
                .map(|own| own.map_or("-".to_owned(), three_digits));
            let cells =
                [printable(&record.backend), record.threads.to_string()].into_iter().chain(figures);
            each(Row::new(title(&record), cells.map(Cell::text).collect()))?;
        }
        Ok(())
    })
}
