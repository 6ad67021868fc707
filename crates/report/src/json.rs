//! The document that `--format json` prints.

use std::io::{self, Write};
use std::path::Path;

use etalon_results::{read_records, read_run};

use crate::recorder::Recorder;

/// Writes `{"format": ..., "run": ..., "results": [...]}`, with a line for each result, and
/// `"recorder"` if the user named a baseline.
pub fn write_json(folder: &Path, out: &mut impl Write) -> io::Result<()> {
    let run = read_run(folder).map_err(io::Error::other)?;
    write!(
        out,
        "{{\"format\":{},\"run\":{},\"results\":[",
        run.format,
        serde_json::to_string(&run)?
    )?;
    for (index, record) in read_records(folder).map_err(io::Error::other)?.enumerate() {
        let separator = if index == 0 { "" } else { "," };
        write!(out, "{separator}\n{}", serde_json::to_string(&record.map_err(io::Error::other)?)?)?;
    }
    write!(out, "\n]")?;
    if let Some(recorder) = Recorder::of(folder, &run)? {
        write!(out, ",\"recorder\":{}", recorder.json())?;
    }
    writeln!(out, "}}")
}
