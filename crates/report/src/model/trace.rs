//! A profile in Chrome's trace format, whose times are in microseconds.

use std::io::{self, Write};
use std::path::Path;

use etalon_results::read_run;
use serde_json::json;

use super::{Column, columns};

/// Writes the average run of each result of a stored run, as a process of its own.
pub fn write_trace(folder: &Path, out: &mut dyn Write) -> io::Result<()> {
    let (run, mut events) = (read_run(folder).map_err(io::Error::other)?, Vec::new());
    for (id, Column { label, record }) in (1..).zip(columns(folder, &run)?) {
        let title = if run.is_of_onnx() { Some(record.case) } else { record.name };
        let label = title
            .filter(|_| run.model.is_none())
            .map_or(label.clone(), |own| format!("{own}: {label}"));
        let Some(profile) = record.profile else { continue };
        events.push(json!({"ph": "M", "name": "process_name", "pid": id, "tid": id, "args": {"name": label}}));
        let mut free = 0.0;
        for node in profile.nodes {
            // Perfetto drops a slice that overlaps another, as the sum of a node's calls may.
            let start = node.start_ns.max(free);
            free = start + node.average_ns + 1.0;
            events.push(json!({
                "ph": "X", "name": node.name, "cat": node.kind, "pid": id, "tid": id,
                "ts": start / 1e3, "dur": node.average_ns / 1e3,
                "args": {"type": node.kind, "bytes": node.bytes, "calls": node.calls, "cases": node.cases, "fused": node.fused},
            }));
        }
    }
    writeln!(out, "{}", json!({"traceEvents": events, "displayTimeUnit": "ms"}))
}
