//! What a workload comes to on each backend.

use super::blocks::{Block, Grid};
use crate::Matrix;
use crate::workload::Workload;

pub(super) fn blocks(matrix: &Matrix) -> Vec<Block> {
    // The matrix has just been read from the same files.
    let Ok(Some(workload)) = Workload::of(&matrix.sources) else { return Vec::new() };
    let mut blocks = vec![Block::text(workload.heading())];
    for (title, header, rows) in workload.tables() {
        let header = Vec::from_iter(header.iter().map(String::as_str));
        blocks.push(Block::Grid(Grid::of_rows(&title, &header, rows)));
    }
    for (text, command) in workload.remarks() {
        blocks.push(Block::text(text));
        blocks.extend(command.map(|command| Block::code(&command, Vec::new())));
    }
    blocks
}
