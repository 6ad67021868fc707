//! The micro-kernel of a correlation: a few pixels by a few vectors of filters.

use std::ops::Range;

use super::pixels::Row;
use super::prefetch::PREFETCHES;
use crate::fast::gemm::steps;
use crate::fast::gemm::sums::{UNROLL, add_term, for_shape};
use crate::fast::simd::hints::{opaque, prefetch};
use crate::fast::simd::{Lanes, Vector};

/// A tile is *valid* if each term of each run can be read at each row of the image, the panel has
/// all terms, and each row of C, of the addend and of the bias has its columns.
pub struct Tile<'a, T> {
    pub rows: &'a [Row],
    pub columns: usize,
    pub image: *const T,
    pub in_image: &'a [isize],
    pub runs: &'a [Range<usize>],
    pub panel: *const T,
    pub bias: Option<*const T>,
    /// It lies as C does, and may be C.
    pub addend: Option<*const T>,
    /// The least and the most that a result may be.
    pub limits: [Option<T>; 2],
    pub c: *mut T,
    /// Memory for later tiles, and the bytes between two prefetches of it.
    pub prefetch: (*const u8, usize),
}

/// # Safety
/// The processor has `V`, and the tile is valid.
#[inline(always)]
pub unsafe fn compute<V: Vector>(tile: &Tile<V::Real>) {
    let kernel: unsafe fn(&Tile<V::Real>) =
        for_shape!(V, tile.rows.len(), tile.columns, of_shape::<V, ROWS, VECTORS>);
    // SAFETY: the processor has `V`, the tile is valid, and the kernel has its shape.
    unsafe { kernel(tile) }
}

unsafe fn of_shape<V: Vector, const ROWS: usize, const VECTORS: usize>(tile: &Tile<V::Real>) {
    // SAFETY: the tile is valid, and has `ROWS` rows. Lanes beyond the last column are masked off, or padding.
    unsafe {
        V::enabled(
            #[inline(always)]
            || {
                let rows = &*tile.rows.as_ptr().cast::<[Row; ROWS]>();
                let (width, last) =
                    (VECTORS * V::LANES, V::first(tile.columns - (VECTORS - 1) * V::LANES));
                let mut start = [V::zero(); VECTORS];
                if let Some(bias) = tile.bias {
                    for (vector, start) in start.iter_mut().enumerate() {
                        *start = V::load_some(
                            bias.add(vector * V::LANES),
                            (vector == VECTORS - 1).then_some(last),
                        );
                    }
                }
                let (mut sums, mut a_rows) = ([start; ROWS], [tile.image; ROWS]);
                for row in 0..ROWS {
                    a_rows[row] = opaque(tile.image.wrapping_offset(rows[row].image));
                }
                // A few sums would each wait for their own last addition, so terms take turns on several sets.
                let sets = const { if ROWS * VECTORS <= 4 { UNROLL } else { 1 } };
                let mut others = [[[V::zero(); VECTORS]; ROWS]; UNROLL];
                let (mut next, step) = tile.prefetch;
                for (round, run) in tile.runs.iter().enumerate() {
                    // One row to a run, since prefetches that come all at once hold up the loads behind them.
                    if let Some(row) = rows.get(round) {
                        prefetch::<false>(tile.c.wrapping_offset(row.c), size_of::<[V; VECTORS]>());
                        if let Some(addend) = tile.addend {
                            prefetch::<false>(
                                addend.wrapping_offset(row.c),
                                size_of::<[V; VECTORS]>(),
                            );
                        }
                    }
                    let (mut at, mut b_row) =
                        (tile.in_image.as_ptr().add(run.start), tile.panel.add(run.start * width));
                    let (count, end) = (run.end - run.start, tile.in_image.as_ptr().add(run.end));
                    while at != end.sub(count % UNROLL) {
                        for line in 0..PREFETCHES {
                            prefetch::<false>(next.wrapping_add(line * step), 1);
                        }
                        for term in 0..UNROLL {
                            add_term(
                                if term % sets == 0 { &mut sums } else { &mut others[term] },
                                (a_rows, *at.add(term)),
                                (b_row.add(term * width), None),
                            );
                            b_row = opaque(b_row);
                        }
                        (at, b_row, next) = (
                            at.add(UNROLL),
                            b_row.add(UNROLL * width),
                            next.wrapping_add(PREFETCHES * step),
                        );
                    }
                    while at != end {
                        add_term(&mut sums, (a_rows, *at), (b_row, None));
                        (at, b_row) = (opaque(at.add(1)), b_row.add(width));
                    }
                }
                for set in 1..sets {
                    for row in 0..ROWS {
                        for vector in 0..VECTORS {
                            sums[row][vector] = sums[row][vector].add(others[set][row][vector]);
                        }
                    }
                }
                match tile.columns == width {
                    true => finish(sums, tile, rows, None),
                    false => finish(sums, tile, rows, Some(last)),
                }
            },
        );
    }
}

/// `last` masks the last vector of each row.
#[inline(always)]
unsafe fn finish<V: Vector, const ROWS: usize, const VECTORS: usize>(
    mut sums: [[V; VECTORS]; ROWS],
    &Tile { addend, limits: [least, most], c, .. }: &Tile<V::Real>,
    rows: &[Row; ROWS],
    last: Option<V::Mask>,
) {
    // A copy, which no store to C can change.
    let rows = *rows;
    macro_rules! each {
        (|$sum:ident, $at:pat, $mask:pat_param| $body:expr) => {
            for row in 0..ROWS {
                for vector in 0..VECTORS {
                    let $sum = &mut sums[row][vector];
                    let ($at, $mask) = (
                        rows[row].c + (vector * V::LANES) as isize,
                        if vector == VECTORS - 1 { last } else { None },
                    );
                    $body;
                }
            }
        };
    }
    // A NaN passes both limits.
    // SAFETY: each row of C and of the addend has the tile's columns, and `last` masks off the lanes beyond.
    unsafe {
        if let Some(addend) = addend {
            each!(|sum, at, mask| *sum = sum.add(V::load_some(addend.offset(at), mask)));
        }
        if let Some(least) = least {
            each!(|sum, _, _| *sum = V::splat(least).max(*sum));
        }
        if let Some(most) = most {
            each!(|sum, _, _| *sum = V::splat(most).min(*sum));
        }
        each!(|sum, at, mask| sum.store_some(c.offset(at), mask));
    }
}

/// Applies GELU to a tile that has just been stored.
///
/// # Safety
/// As for `compute`.
pub unsafe fn gelu<V: Vector>(tile: &Tile<V::Real>) {
    // SAFETY: the processor has `V`, and no lane is past the columns that each row of C has.
    unsafe {
        V::enabled(
            #[inline(always)]
            || {
                for row in tile.rows {
                    for lanes in steps(tile.columns, V::LANES) {
                        let at = tile.c.offset(row.c).add(lanes.start);
                        Lanes::<V>::load(at, lanes.len()).gelu().store(at, lanes.len());
                    }
                }
            },
        );
    }
}
