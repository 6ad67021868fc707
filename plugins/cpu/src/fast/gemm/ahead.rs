//! Memory for later tiles, which the tiles before them fetch a little at a time.

use super::Product;
use super::sums::{LINE_BYTES, UNROLL};

/// What one tile fetches: a piece of one line of a matrix for each of its rows.
#[derive(Clone, Copy, Debug)]
pub struct Ahead {
    pub first: *const u8,
    /// From one line to the next, and from one fetch to the next, in bytes.
    pub apart: isize,
    pub step: usize,
}

impl Ahead {
    pub const NOTHING: Ahead = Ahead { first: &0, apart: 0, step: 0 };
}

/// The turns of its loop that a tile has for each of its rows. It makes one fetch in each.
#[inline(always)]
pub fn turns(rows: usize, terms: usize) -> usize {
    terms / UNROLL / rows
}

/// Lines that are yet to be fetched.
pub struct Later {
    next: Ahead,
    lines: usize,
    /// The bytes of each line, and how many of them are done.
    bytes: usize,
    done: usize,
}

impl Later {
    pub const NOTHING: Later = Later { next: Ahead::NOTHING, lines: 0, bytes: 0, done: 0 };

    /// The rows of A below a strip of so many tiles, for those to share.
    #[inline(always)]
    pub fn below<T>(strip: &Product<T>, tiles: usize) -> Later {
        let fetches = tiles * turns(strip.m, strip.k);
        Later::new(strip.a.at(strip.m, 0).first, strip.a.down, [strip.m, strip.k], fetches)
    }

    /// A block of B, as soon as tiles of these rows can fetch it.
    pub fn of_b<T>(&Product { n, k, b, .. }: &Product<T>, rows: usize) -> Later {
        let (apart, size) = if b.across == 1 { (b.down, [k, n]) } else { (b.across, [n, k]) };
        Later::new(b.first, apart, size, turns(rows, k))
    }

    #[inline(always)]
    fn new<T>(first: *mut T, apart: isize, [lines, len]: [usize; 2], fetches: usize) -> Later {
        let bytes = len * size_of::<T>();
        let step = bytes.div_ceil(fetches.max(1)).min(LINE_BYTES);
        let next = Ahead { first: first.cast(), apart: apart * size_of::<T>() as isize, step };
        Later { next, lines, bytes, done: 0 }
    }

    /// The part of a tile, if any is left.
    #[inline(always)]
    pub fn take<T>(&mut self, tile: &Product<T>) -> Option<Ahead> {
        if self.lines == 0 {
            return None;
        }
        let own = Ahead { first: self.next.first.wrapping_add(self.done), ..self.next };
        self.done += own.step * turns(tile.m, tile.k);
        if self.done >= self.bytes {
            self.next.first = self.next.first.wrapping_offset(tile.m as isize * own.apart);
            (self.lines, self.done) = (self.lines.saturating_sub(tile.m), 0);
        }
        Some(own)
    }
}
