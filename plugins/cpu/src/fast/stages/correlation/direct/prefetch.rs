//! What the tiles of a block prefetch for later ones, a little in each iteration of their loops.

use std::ops::Range;

use super::pixels::Row;
use super::terms::Block;
use crate::fast::gemm::sums::UNROLL;
use crate::fast::simd::hints::LINE_BYTES;

/// The lines that a tile prefetches in each iteration.
pub const PREFETCHES: usize = 2;

/// A stretch of memory that is yet to be prefetched.
pub struct PrefetchQueue {
    next: *const u8,
    left: usize,
    step: usize,
}

/// How many prefetches a tile makes over these runs.
pub fn prefetches(runs: &[Range<usize>]) -> usize {
    runs.iter().map(|run| run.len() / UNROLL * PREFETCHES).sum()
}

impl PrefetchQueue {
    /// So many elements, spread over so many prefetches if those are enough.
    pub fn new<T>(first: *const T, len: usize, prefetches: usize) -> PrefetchQueue {
        let left = len * size_of::<T>();
        PrefetchQueue {
            next: first.cast(),
            left,
            step: left.div_ceil(prefetches.max(1)).min(LINE_BYTES),
        }
    }

    /// The part of the image that the last tap of a strip reads, which no strip before it has.
    pub fn of_strip<T>(
        image: *const T,
        rows: &[Row],
        block: &Block,
        prefetches: usize,
    ) -> PrefetchQueue {
        let (first, last) = (rows[0].image, rows[rows.len() - 1].image);
        let apart = (last - first).unsigned_abs() / (rows.len() - 1).max(1);
        let end = image.wrapping_offset(first + block.in_image[block.len() - 1] + 1);
        PrefetchQueue::new(end.wrapping_sub(apart), apart * rows.len(), prefetches)
    }

    /// Where a tile with so many prefetches starts, and the bytes between them.
    #[inline(always)]
    pub fn take(&mut self, prefetches: usize) -> (*const u8, usize) {
        let (first, step) = (self.next, if self.left > 0 { self.step } else { 0 });
        (self.next, self.left) =
            (first.wrapping_add(step * prefetches), self.left.saturating_sub(step * prefetches));
        (first, step)
    }
}
