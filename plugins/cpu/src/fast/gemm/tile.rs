//! The micro-kernel of a product of matrices.
//!
//! Every function here requires that the processor has `V`, and a valid product of one tile in
//! which the rows of A, B and C are contiguous.

use num_traits::Zero;

use super::Product;
use super::ahead::{Ahead, turns};
use super::sums::{UNROLL, add_term, for_shape, opaque, prefetch};
use crate::fast::simd::Vector;

/// How much of a row of A a tile takes: enough to make loading and storing C a small part.
pub const A_ROW_BYTES: usize = 2048;

/// Where a tile's B is.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Source {
    /// In a copy whose rows are padded to whole vectors.
    Packed,
    /// In place, and in cache.
    Cached,
    /// In place, and on its way from memory.
    Streamed,
}

/// Computes a tile. With something `ahead`, it fetches that and its own part of C, which pays unless
/// all is in cache.
#[inline(always)]
pub unsafe fn compute<V: Vector>(product: &Product<V::Real>, b: Source, ahead: Option<Ahead>) {
    let (rows, columns) = (product.m, product.n);
    let fills_its_panel = product.b.down == columns.next_multiple_of(V::LANES) as isize;
    let kernel: unsafe fn(&Product<V::Real>, &Ahead) = match b {
        Source::Packed if ahead.is_some() && fills_its_panel => {
            for_shape!(V, rows, columns, tile::<V, ROWS, VECTORS, true, false>)
        }
        _ if b == Source::Packed || b == Source::Cached && columns.is_multiple_of(V::LANES) => {
            for_shape!(V, rows, columns, tile::<V, ROWS, VECTORS, false, false>)
        }
        _ => for_shape!(V, rows, columns, tile::<V, ROWS, VECTORS, false, true>),
    };
    // SAFETY: as the module requires, and the kernel is of its shape.
    unsafe { kernel(product, &ahead.unwrap_or(Ahead::NOTHING)) }
}

/// `FETCHES` C and what is ahead, and takes a B with no gaps. `CAREFUL` reads no further than B's last column, and fetches the
/// columns of a later tile.
unsafe fn tile<
    V: Vector,
    const ROWS: usize,
    const VECTORS: usize,
    const FETCHES: bool,
    const CAREFUL: bool,
>(
    product: &Product<V::Real>,
    ahead: &Ahead,
) {
    // SAFETY: as the module requires. The tile has `ROWS` rows, and more than `VECTORS - 1` vectors
    // of columns; lanes beyond those are masked off, or padding.
    unsafe {
        V::enabled(
            #[inline(always)]
            || {
                let Product { n, k, a, b, c, .. } = *product;
                let (last, row_bytes) =
                    (V::first(n - (VECTORS - 1) * V::LANES), size_of::<[V; VECTORS]>());
                let mut a_rows = [a.first.cast_const(); ROWS];
                for (row, a_row) in a_rows.iter_mut().enumerate() {
                    *a_row = opaque(a.at(row, 0).first);
                }
                let mut sums = [[V::zero(); VECTORS]; ROWS];
                let (mut b_row, mut term) = (b.first.cast_const(), 0);
                macro_rules! add {
                    ($count:expr) => {{
                        for within in 0..$count {
                            let own = if FETCHES {
                                b_row.add(within * VECTORS * V::LANES)
                            } else {
                                b_row
                            };
                            add_term(
                                &mut sums,
                                (a_rows, (term + within) as isize),
                                (own, CAREFUL.then_some(last)),
                            );
                            prefetch::<true>(
                                own.wrapping_byte_add(256),
                                if CAREFUL { row_bytes } else { 0 },
                            );
                            b_row = opaque(b_row.wrapping_offset(if FETCHES { 0 } else { b.down }));
                        }
                        b_row = b_row.wrapping_add(if FETCHES {
                            $count * VECTORS * V::LANES
                        } else {
                            0
                        });
                        term += $count;
                    }};
                }
                // Fetches that come all at once hold up the loads behind them, so each row has a round of its own.
                for round in if FETCHES { 0 } else { ROWS - 1 }..ROWS {
                    let end = if round + 1 < ROWS {
                        term + turns(ROWS, k) * UNROLL
                    } else {
                        k / UNROLL * UNROLL
                    };
                    let (mut next, step) =
                        (ahead.first.wrapping_offset(round as isize * ahead.apart), ahead.step);
                    prefetch::<false>(c.at(round, 0).first, if FETCHES { row_bytes } else { 0 });
                    while term < end {
                        prefetch::<false>(next, usize::from(FETCHES));
                        next = next.wrapping_add(step);
                        add!(UNROLL);
                    }
                }
                while term < k {
                    add!(1);
                }
                finish(sums, product);
            },
        );
    }
}

/// Scales the sums of a whole tile, and adds them to C.
#[inline(always)]
pub(super) unsafe fn finish<V: Vector, const ROWS: usize, const VECTORS: usize>(
    sums: [[V; VECTORS]; ROWS],
    product: &Product<V::Real>,
) {
    // SAFETY: as in `tile`.
    unsafe {
        let last = V::first(product.n - (VECTORS - 1) * V::LANES);
        // Beta = 0 must not read C: callers may pass NaN there.
        match (product.beta.is_zero(), product.n == VECTORS * V::LANES) {
            (true, true) => store::<V, ROWS, VECTORS, false>(sums, product, None),
            (true, false) => store::<V, ROWS, VECTORS, false>(sums, product, Some(last)),
            (false, true) => store::<V, ROWS, VECTORS, true>(sums, product, None),
            (false, false) => store::<V, ROWS, VECTORS, true>(sums, product, Some(last)),
        }
    }
}

/// `last` masks the last vector of each row.
#[inline(always)]
unsafe fn store<V: Vector, const ROWS: usize, const VECTORS: usize, const READ: bool>(
    sums: [[V; VECTORS]; ROWS],
    &Product { c, alpha, beta, .. }: &Product<V::Real>,
    last: Option<V::Mask>,
) {
    for (row, sums) in sums.iter().enumerate() {
        for (vector, sum) in sums.iter().enumerate() {
            let (to, mask) = (
                c.at(row, 0).first.wrapping_add(vector * V::LANES),
                last.filter(|_| vector == VECTORS - 1),
            );
            // SAFETY: as in `tile`.
            unsafe { sum.update(to, mask, alpha, READ.then_some(beta)) };
        }
    }
}
