//! The speed-up over each sweep along two sizes.

use super::blocks::{Block, Plot, explained};
use crate::Matrix;
use crate::heat_map::{HeatMap, Speedups};
use crate::plot::{self, Size};

pub(super) fn blocks(matrix: &Matrix) -> Vec<Block> {
    let (mut speedups, Some(baseline)) = (Speedups::default(), &matrix.baseline) else {
        return Vec::new();
    };
    for (row, entry) in matrix.latest().filter(|(_, entry)| entry.record.backend != *baseline) {
        speedups.add(&entry.record, &matrix.titles[entry.column], &matrix.describe(&row.setting));
    }
    let draw = |map: &HeatMap, size: Size| {
        let title = format!("{}: {} over {baseline}", map.op, map.backend);
        let mut note = map.in_words(baseline);
        note[..1].make_ascii_uppercase();
        Plot::new(&title, &note, size, plot::heat_map(size, map))
    };
    explained(
        "Blue is faster than the baseline, and orange slower. The worst region has a frame.",
        Block::plots(&speedups.maps(), draw),
    )
}
