//! The micro-kernel of a product of matrices.
//!
//! Every function here requires that the processor has `V`, and a valid product of one tile in
//! which the rows of A, B and C are contiguous.

use num_traits::Zero;

use super::Product;
use super::prefetch::{Prefetch, iterations};
use super::sums::{UNROLL, add_term, for_shape};
use crate::fast::simd::Vector;
use crate::fast::simd::hints::{opaque, prefetch};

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

type Kernel<T> = unsafe fn(&Product<T>, &Prefetch);

/// Computes a tile. Given something to prefetch, it prefetches that and its own part of C, which pays
/// unless all is in cache.
#[inline(always)]
pub unsafe fn compute<V: Vector>(product: &Product<V::Real>, b: Source, wanted: Option<Prefetch>) {
    let (rows, columns) = (product.m, product.n);
    let kernel = match b {
        Source::Packed if wanted.is_some() && fills_its_panel::<V>(product) => {
            prefetching::<V>(rows, columns)
        }
        _ if b == Source::Packed || b == Source::Cached && columns.is_multiple_of(V::LANES) => {
            unmasked::<V>(rows, columns)
        }
        _ => for_shape!(V, rows, columns, tile::<V, ROWS, VECTORS, false, true>),
    };
    // SAFETY: the kernel has the tile's shape, and loads whole vectors of B only if B is padded to
    // them or ends with one.
    unsafe { kernel(product, &wanted.unwrap_or(Prefetch::NOTHING)) }
}

/// The same for a packed B. A path that calls only this has no masked kernels compiled.
#[inline(always)]
pub unsafe fn compute_packed<V: Vector>(product: &Product<V::Real>, wanted: Option<Prefetch>) {
    let kernel = if const { V::PREFETCHES } && wanted.is_some() && fills_its_panel::<V>(product) {
        prefetching::<V>(product.m, product.n)
    } else {
        unmasked::<V>(product.m, product.n)
    };
    // SAFETY: the kernel has the tile's shape, and the rows of a packed B are padded to whole vectors.
    unsafe { kernel(product, &wanted.unwrap_or(Prefetch::NOTHING)) }
}

/// Whether the rows of B follow one another with no gaps.
#[inline(always)]
fn fills_its_panel<V: Vector>(product: &Product<V::Real>) -> bool {
    product.b.down == product.n.next_multiple_of(V::LANES) as isize
}

#[inline]
fn prefetching<V: Vector>(rows: usize, columns: usize) -> Kernel<V::Real> {
    for_shape!(V, rows, columns, tile::<V, ROWS, VECTORS, true, false>)
}

#[inline]
fn unmasked<V: Vector>(rows: usize, columns: usize) -> Kernel<V::Real> {
    for_shape!(V, rows, columns, tile::<V, ROWS, VECTORS, false, false>)
}

/// `PREFETCHES` C and what is `wanted`, and takes a B with no gaps. `MASKED` reads no further than B's last
/// column, and prefetches the columns of a later tile.
unsafe fn tile<
    V: Vector,
    const ROWS: usize,
    const VECTORS: usize,
    const PREFETCHES: bool,
    const MASKED: bool,
>(
    product: &Product<V::Real>,
    wanted: &Prefetch,
) {
    // SAFETY: the processor has `V`, and the product is valid. It has `ROWS` rows, and more than `VECTORS - 1` vectors
    // of columns; lanes beyond those are masked off, or padding.
    unsafe {
        V::enabled(
            #[inline(always)]
            || {
                let Product { n, k, a, b, c, .. } = *product;
                let (last, row_bytes) =
                    (V::first(n - (VECTORS - 1) * V::LANES), size_of::<[V; VECTORS]>());
                let mut a_rows = [a.first.cast_const(); ROWS];
                for row in 0..ROWS {
                    a_rows[row] = opaque(a.at(row, 0).first);
                }
                let mut sums = [[V::zero(); VECTORS]; ROWS];
                let (mut b_row, mut term) = (b.first.cast_const(), 0);
                macro_rules! add {
                    ($count:expr) => {{
                        for within in 0..$count {
                            let own = if PREFETCHES {
                                b_row.add(within * VECTORS * V::LANES)
                            } else {
                                b_row
                            };
                            add_term(
                                &mut sums,
                                (a_rows, (term + within) as isize),
                                (own, MASKED.then_some(last)),
                            );
                            prefetch::<true>(
                                own.wrapping_byte_add(256),
                                if MASKED { row_bytes } else { 0 },
                            );
                            b_row =
                                opaque(b_row.wrapping_offset(if PREFETCHES { 0 } else { b.down }));
                        }
                        b_row = b_row.wrapping_add(if PREFETCHES {
                            $count * VECTORS * V::LANES
                        } else {
                            0
                        });
                        term += $count;
                    }};
                }
                // Prefetches that come all at once hold up the loads behind them, so each row has a round of its own.
                for round in if PREFETCHES { 0 } else { ROWS - 1 }..ROWS {
                    let end = if round + 1 < ROWS {
                        term + iterations(ROWS, k) * UNROLL
                    } else {
                        k / UNROLL * UNROLL
                    };
                    let (mut next, step) =
                        (wanted.first.wrapping_offset(round as isize * wanted.apart), wanted.step);
                    prefetch::<false>(c.at(round, 0).first, if PREFETCHES { row_bytes } else { 0 });
                    while term < end {
                        prefetch::<false>(next, usize::from(PREFETCHES));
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
    // SAFETY: C has `ROWS` rows of `n` columns, and `last` masks off the lanes beyond them.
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
    for row in 0..ROWS {
        for vector in 0..VECTORS {
            let (to, mask) = (
                c.at(row, 0).first.wrapping_add(vector * V::LANES),
                if vector == VECTORS - 1 { last } else { None },
            );
            // SAFETY: the lanes of the mask are elements of this row of C.
            unsafe {
                sums[row][vector].update(to, mask, alpha, if READ { Some(beta) } else { None })
            };
        }
    }
}
