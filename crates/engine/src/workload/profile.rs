//! From the times of a model's steps to those of its nodes.

use std::time::Duration;

use etalon_core::Flags;
use etalon_onnx::shape_text;
use etalon_ops::Scheduled;
use etalon_results::{Node, Profile};

use crate::timing::nanoseconds;

/// One call, or step, of a node.
pub(super) struct Span {
    pub(super) node: usize,
    pub(super) run: usize,
    pub(super) start: Duration,
    pub(super) duration: Duration,
}

/// Adds the times to the nodes. The spans are in the order in which they began.
pub(super) fn averaged(mut nodes: Vec<Node>, spans: &[Span], runs: usize) -> Profile {
    let mut last_run = vec![None; nodes.len()];
    let mut seen = vec![0.0; nodes.len()];
    for &Span { node: at, run, start, duration } in spans {
        let node = &mut nodes[at];
        if last_run[at].replace(run) != Some(run) {
            seen[at] += 1.0;
            node.start_ns += nanoseconds(start);
        }
        if seen[at] == 1.0 {
            node.first_ns += nanoseconds(duration);
            node.calls += 1;
        }
        node.average_ns += nanoseconds(duration);
    }
    for (node, seen) in nodes.iter_mut().zip(seen) {
        (node.start_ns, node.average_ns) =
            ((node.start_ns / seen).round(), (node.average_ns / runs as f64).round());
    }
    Profile { runs, nodes }
}

/// The nodes of some steps, and which of them each step is of.
pub(super) fn nodes_of(all: &[Scheduled]) -> (Vec<Node>, Vec<usize>) {
    let (mut nodes, mut owners) = (Vec::new(), Vec::new());
    for steps in all.chunk_by(|a, b| a.origin == b.origin) {
        let origin = &steps[0].origin;
        let operands = steps.iter().flat_map(|one| one.step.operands());
        let results = operands.filter(|operand| operand.flags.contains(Flags::WRITE));
        let fused =
            steps.iter().flat_map(|one| &one.fused).filter(|other| other.name != origin.name);
        owners.extend(steps.iter().map(|_| nodes.len()));
        nodes.push(Node {
            name: origin.name.clone(),
            kind: origin.kind.clone(),
            bytes: results
                .clone()
                .map(|result| (result.count() * result.dtype.size()) as u64)
                .sum(),
            flops: Some(steps.iter().map(|one| one.case.signature().cost.flops).sum()),
            results: results
                .map(|result| format!("{} {}", result.dtype, shape_text(&result.shape)))
                .collect(),
            cases: steps.iter().map(|one| one.case.id().to_owned()).collect(),
            fused: fused.map(|other| other.name.clone()).collect(),
            ..Node::default()
        });
    }
    (nodes, owners)
}
