//! Puts the nodes that cannot be run into words.

use etalon_onnx::{Obstacle, Origin};
use etalon_results::Unsupported;

/// Of each operator. The stored result has them all.
const NAMES_SHOWN: usize = 3;

pub(super) fn of_node(Origin { name, kind }: &Origin, reason: &str) -> Unsupported {
    Unsupported { name: name.clone(), kind: kind.clone(), reason: reason.to_owned() }
}

pub(super) fn of_obstacles(obstacles: &[Obstacle]) -> Vec<Unsupported> {
    obstacles.iter().map(|obstacle| of_node(&obstacle.node, &obstacle.reason)).collect()
}

/// A line for each operator, with its first nodes and the first one's reason.
pub(super) fn list(nodes: &[Unsupported]) -> String {
    let mut nodes = Vec::from_iter(nodes);
    nodes.sort_by_key(|node| &node.kind);
    let line = |alike: &[&Unsupported]| {
        let names =
            Vec::from_iter(alike.iter().take(NAMES_SHOWN).map(|node| format!("`{}`", node.name)));
        let more = match alike.len() - names.len() {
            0 => String::new(),
            more => format!(" and {more} more"),
        };
        format!("{} {}{more}: {}", alike[0].kind, names.join(", "), alike[0].reason)
    };
    Vec::from_iter(nodes.chunk_by(|a, b| a.kind == b.kind).map(line)).join("\n")
}
