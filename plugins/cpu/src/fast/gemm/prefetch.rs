//! Memory for later tiles, which the tiles before them prefetch a little at a time.

use super::Product;
use super::sums::UNROLL;
use crate::fast::simd::hints::LINE_BYTES;

/// What one tile prefetches: a piece of one line of a matrix for each of its rows.
#[derive(Clone, Copy, Debug)]
pub struct Prefetch {
    pub first: *const u8,
    /// From one line to the next, and from one prefetch to the next, in bytes.
    pub apart: isize,
    pub step: usize,
}

impl Prefetch {
    pub const NOTHING: Prefetch = Prefetch { first: &0, apart: 0, step: 0 };
}

/// The iterations of its loop that a tile has for each of its rows. It prefetches once in each.
#[inline(always)]
pub fn iterations(rows: usize, terms: usize) -> usize {
    terms / UNROLL / rows
}

/// Lines that are yet to be prefetched.
pub struct PrefetchQueue {
    next: Prefetch,
    lines: usize,
    /// The bytes of each line, and how many of them are done.
    bytes: usize,
    done: usize,
}

impl PrefetchQueue {
    pub const NOTHING: Self = Self { next: Prefetch::NOTHING, lines: 0, bytes: 0, done: 0 };

    /// The rows of A below a strip of so many tiles, for those to share.
    #[inline(always)]
    pub fn below<T>(strip: &Product<T>, tiles: usize) -> Self {
        let prefetches = tiles * iterations(strip.m, strip.k);
        Self::new(strip.a.at(strip.m, 0).first, strip.a.down, [strip.m, strip.k], prefetches)
    }

    /// A block of B, as soon as tiles of these rows can prefetch it.
    pub fn of_b<T>(&Product { n, k, b, .. }: &Product<T>, rows: usize) -> Self {
        let (apart, size) = if b.across == 1 { (b.down, [k, n]) } else { (b.across, [n, k]) };
        Self::new(b.first, apart, size, iterations(rows, k))
    }

    #[inline(always)]
    fn new<T>(first: *mut T, apart: isize, [lines, len]: [usize; 2], prefetches: usize) -> Self {
        let bytes = len * size_of::<T>();
        let step = bytes.div_ceil(prefetches.max(1)).min(LINE_BYTES);
        let next = Prefetch { first: first.cast(), apart: apart * size_of::<T>() as isize, step };
        Self { next, lines, bytes, done: 0 }
    }

    /// The part of a tile, if any is left.
    #[inline(always)]
    pub fn take<T>(&mut self, tile: &Product<T>) -> Option<Prefetch> {
        if self.lines == 0 {
            return None;
        }
        let own = Prefetch { first: self.next.first.wrapping_add(self.done), ..self.next };
        self.done += own.step * iterations(tile.m, tile.k);
        if self.done >= self.bytes {
            self.next.first = self.next.first.wrapping_offset(tile.m as isize * own.apart);
            (self.lines, self.done) = (self.lines.saturating_sub(tile.m), 0);
        }
        Some(own)
    }
}
