//! Reads the trace that the library writes. Its times are in microseconds.

use std::time::Duration;

use etalon_core::{Error, NodeCall, Result};
use serde::Deserialize;

#[derive(Deserialize)]
struct Event {
    cat: String,
    name: String,
    ts: u64,
    dur: u64,
    #[serde(default)]
    args: Arguments,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Arguments {
    op_name: String,
    output_size: String,
}

impl Event {
    fn node(&self) -> Option<&str> {
        self.name.strip_suffix("_kernel_time").filter(|_| self.cat == "Node")
    }
}

/// The calls of all runs. A node within a branch or a loop is part of the node that has that.
pub fn calls(text: &str) -> Result<Vec<NodeCall>> {
    let events: Vec<Event> = serde_json::from_str(text)
        .map_err(|why| Error::unsupported(format!("its profile cannot be read: {why}")))?;
    let (mut calls, mut run, mut nodes) = (Vec::new(), 0, Vec::<&Event>::new());
    // Each is written when it ends.
    for event in &events {
        if event.node().is_some() {
            if ["If", "Loop", "Scan"].contains(&event.args.op_name.as_str()) {
                nodes.retain(|inner| inner.ts < event.ts);
            }
            nodes.push(event);
        } else if event.name == "model_run" {
            calls.extend(nodes.drain(..).map(|node| NodeCall {
                name: node.node().unwrap_or_default().to_owned(),
                kind: node.args.op_name.clone(),
                run,
                start: Duration::from_micros(node.ts.saturating_sub(event.ts)),
                duration: Duration::from_micros(node.dur),
                bytes: node.args.output_size.parse().unwrap_or(0),
            }));
            run += 1;
        }
    }
    Ok(calls)
}
