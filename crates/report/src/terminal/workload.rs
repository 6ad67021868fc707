//! What a workload comes to on each backend, which ends its run.

use std::io::{self, Write};
use std::path::Path;

use crate::Source;
use crate::notes::INDENT;
use crate::table::{TableStyle, write_rows};
use crate::workload::Workload;

/// Empty if the run has no workload.
pub(super) fn text(folder: &Path, style: TableStyle) -> io::Result<String> {
    let (sources, mut out) = ([Source::open(folder).map_err(io::Error::other)?], Vec::new());
    let Some(workload) = Workload::of(&sources)? else { return Ok(String::new()) };
    let filled =
        |text: &str| textwrap::fill(text, textwrap::Options::new(style.width).break_words(false));
    writeln!(out, "{}", filled(&workload.heading()))?;
    for (at, (title, header, _)) in workload.tables().iter().enumerate() {
        let header = Vec::from_iter(header.iter().map(String::as_str));
        write_rows(title, &header, style, &mut out, |each| {
            workload.tables().swap_remove(at).2.into_iter().try_for_each(each)
        })?;
    }
    for (at, (text, command)) in workload.remarks().iter().enumerate() {
        writeln!(out, "{}{}", if at == 0 { "\n" } else { "" }, filled(text))?;
        command.iter().try_for_each(|command| writeln!(out, "{INDENT}{command}"))?;
    }
    String::from_utf8(out).map_err(io::Error::other)
}
