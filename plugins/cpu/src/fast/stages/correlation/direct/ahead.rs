//! What the tiles of a block fetch for later ones, a little in each turn of their loops.

use std::ops::Range;

use super::pixels::Row;
use super::terms::Block;
use crate::fast::gemm::sums::{LINE_BYTES, UNROLL};

/// The lines that a tile fetches in each turn.
pub const FETCHES: usize = 2;

/// A stretch of memory that is yet to be fetched.
pub struct Ahead {
    next: *const u8,
    left: usize,
    step: usize,
}

/// How many fetches a tile makes over these runs.
pub fn fetches(runs: &[Range<usize>]) -> usize {
    runs.iter().map(|run| run.len() / UNROLL * FETCHES).sum()
}

impl Ahead {
    /// So many elements, spread over so many fetches if those are enough.
    pub fn new<T>(first: *const T, len: usize, fetches: usize) -> Ahead {
        let left = len * size_of::<T>();
        Ahead { next: first.cast(), left, step: left.div_ceil(fetches.max(1)).min(LINE_BYTES) }
    }

    /// The part of the image that the last tap of a strip reads, which no strip before it has.
    pub fn of_strip<T>(image: *const T, rows: &[Row], block: &Block, fetches: usize) -> Ahead {
        let (first, last) = (rows[0].image, rows[rows.len() - 1].image);
        let apart = (last - first).unsigned_abs() / (rows.len() - 1).max(1);
        let end = image.wrapping_offset(first + block.in_image[block.len() - 1] + 1);
        Ahead::new(end.wrapping_sub(apart), apart * rows.len(), fetches)
    }

    /// Where a tile with so many fetches starts, and the bytes between them.
    #[inline(always)]
    pub fn take(&mut self, fetches: usize) -> (*const u8, usize) {
        let (first, step) = (self.next, if self.left > 0 { self.step } else { 0 });
        (self.next, self.left) =
            (first.wrapping_add(step * fetches), self.left.saturating_sub(step * fetches));
        (first, step)
    }
}
