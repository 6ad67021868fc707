//! The document that `--format json` prints. It has what is stored, unknown fields included.

use std::io::{self, Write};

use etalon_results::{FORMAT, read_raw_records, read_records, read_run_as};
use serde_json::Value;

use crate::busy::busy_warning;
use crate::recorder::Recorder;
use crate::utilisation::Utilisation;
use crate::workload::Workload;
use crate::{Gate, Matrix, Source};

/// Writes `{"format": ..., "run": ..., "results": [...]}`, with a line for each result. One run adds
/// `"recorder"` if the user named a baseline. Several add `"runs"`, and its position to each result.
/// A gate adds `"gate"`, counts add `"workload"`, and a busy machine `"busy"`. A result that beats the hardware gets `"suspect"`.
pub fn write_json(sources: &[Source], out: &mut dyn Write) -> io::Result<()> {
    let runs = sources.iter().map(|source| read_run_as::<Value>(&source.folder));
    let runs = runs.collect::<Result<Value, _>>().map_err(io::Error::other)?;
    write!(out, "{{\"format\":{FORMAT}")?;
    if let Some(warning) = busy_warning(sources) {
        write!(out, ",\"busy\":{}", Value::String(warning))?;
    }
    write!(out, ",\"run\":{}", runs[0])?;
    if sources.len() > 1 {
        write!(out, ",\"runs\":{runs}")?;
    }
    write!(out, ",\"results\":[")?;
    let mut separator = "";
    for (index, source) in sources.iter().enumerate() {
        let raw = read_raw_records(&source.folder).map_err(io::Error::other)?;
        for (record, known) in raw.zip(read_records(&source.folder).map_err(io::Error::other)?) {
            let (mut record, known) =
                (record.map_err(io::Error::other)?, known.map_err(io::Error::other)?);
            // It is not stored, since the peaks are measured again when a run ends.
            let roof = source.run.backend_of(&known).and_then(|at| source.run.backends[at].roof);
            if roof
                .and_then(|roof| Utilisation::of(&known, roof))
                .is_some_and(|share| share.is_suspect)
            {
                record.insert("suspect".to_owned(), true.into());
            }
            record.extend((sources.len() > 1).then(|| ("run".to_owned(), index.into())));
            let line = Value::Object(record).to_string();
            write!(out, "{separator}\n{line}")?;
            separator = ",";
        }
    }
    write!(out, "\n]")?;
    if let [Source { folder, run, .. }] = sources
        && let Some(recorder) = Recorder::of(folder, run)?
    {
        write!(out, ",\"recorder\":{}", recorder.json())?;
    }
    if let Some(workload) = Workload::of(sources)? {
        write!(out, ",\"workload\":{}", workload.json())?;
    }
    if sources.last().is_some_and(|source| source.run.gate.is_some()) {
        let mut matrix = Matrix::read(sources.to_vec(), None).map_err(io::Error::other)?;
        if sources.len() > 1 {
            matrix.require_shards();
        }
        write!(out, ",\"gate\":{}", serde_json::to_string(&Gate::of(&matrix))?)?;
    }
    writeln!(out, "}}")
}
