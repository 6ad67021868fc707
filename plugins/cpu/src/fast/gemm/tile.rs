//! The micro-kernel of a product of matrices.
//!
//! Every function here requires that the processor has `V`, and a valid product of one tile in
//! which the rows of B and C are contiguous.

use num_traits::Zero;

use super::Product;
use super::prefetch::{Prefetch, iterations};
use super::sums::{UNROLL, add_term, for_shape};
use crate::fast::simd::Vector;
use crate::fast::simd::hints::{opaque, opaque_offset, prefetch};

/// How much of a row of A a tile takes: enough to make loading and storing C a small part.
pub const A_ROW_BYTES: usize = 2048;

/// Tiles of one shape that one call computes, since calling costs as much as a few terms.
#[derive(Clone, Copy, Debug)]
pub struct Run {
    pub tiles: usize,
    /// From each tile's A, B and C to the next's, in elements.
    pub steps: [isize; 3],
}

impl Run {
    pub const ONE: Run = Run { tiles: 1, steps: [0; 3] };
}

type Kernel<T> = unsafe fn(&Product<T>, &Run, &Prefetch);

/// Computes tiles whose A may have any strides. With `is_masked`, they read no further than the last column of B, and
/// prefetch later columns. Without, the rows of B are whole vectors.
#[inline(always)]
pub unsafe fn compute<V: Vector>(first: &Product<V::Real>, run: &Run, is_masked: bool) {
    let kernel =
        if is_masked { masked::<V>(first.m, first.n) } else { unmasked::<V>(first.m, first.n) };
    // SAFETY: the kernel has the tiles' shape, and loads whole vectors of B only if B is padded to them or ends with one.
    unsafe { kernel(first, run, &Prefetch::NOTHING) }
}

/// Computes a tile whose B is packed, and whose A has contiguous rows. Even with nothing to prefetch, the kernel that does is
/// the faster, since its strides are constants.
#[inline(always)]
pub unsafe fn compute_packed<V: Vector>(product: &Product<V::Real>, wanted: Option<Prefetch>) {
    let kernel = if const { V::PREFETCHES } && fills_its_panel::<V>(product) {
        prefetching::<V>(product.m, product.n)
    } else {
        unmasked::<V>(product.m, product.n)
    };
    // SAFETY: the kernel has the tile's shape, and the rows of a packed B are padded to whole vectors.
    unsafe { kernel(product, &Run::ONE, &wanted.unwrap_or(Prefetch::NOTHING)) }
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

#[inline]
fn masked<V: Vector>(rows: usize, columns: usize) -> Kernel<V::Real> {
    for_shape!(V, rows, columns, tile::<V, ROWS, VECTORS, false, true>)
}

/// `PREFETCHES` C and what is `wanted`, and takes one tile, with no gaps in A's rows or in B. `MASKED` reads no further than B's last
/// column, and prefetches the columns of a later tile.
unsafe fn tile<
    V: Vector,
    const ROWS: usize,
    const VECTORS: usize,
    const PREFETCHES: bool,
    const MASKED: bool,
>(
    first: &Product<V::Real>,
    run: &Run,
    wanted: &Prefetch,
) {
    // SAFETY: the processor has `V`, and the product is valid. It has `ROWS` rows, and more than `VECTORS - 1` vectors
    // of columns; lanes beyond those are masked off, or padding.
    unsafe {
        V::enabled(
            #[inline(always)]
            || {
                let mut product = *first;
                let (last, row_bytes) =
                    (V::first(first.n - (VECTORS - 1) * V::LANES), size_of::<[V; VECTORS]>());
                for _ in 0..if PREFETCHES { 1 } else { run.tiles } {
                    let Product { k, a, b, c, .. } = product;
                    let mut a_rows = [a.first.cast_const(); ROWS];
                    for row in 0..ROWS {
                        a_rows[row] = opaque(a.at(row, 0).first);
                    }
                    // A few sums would each wait for their own last addition, so terms take turns on two sets.
                    let ([mut sums, mut others], has_two) = (
                        [[[V::zero(); VECTORS]; ROWS]; 2],
                        const { !PREFETCHES && ROWS * VECTORS <= 6 },
                    );
                    let (mut b_row, mut term, mut at) = (b.first.cast_const(), 0, 0);
                    macro_rules! add {
                        ($count:expr) => {{
                            for within in 0..$count {
                                if PREFETCHES {
                                    let own = b_row.add(within * VECTORS * V::LANES);
                                    add_term(
                                        &mut sums,
                                        (a_rows, (term + within) as isize),
                                        (own, None),
                                    );
                                    b_row = opaque(b_row);
                                } else {
                                    add_term(
                                        if has_two && within == 1 {
                                            &mut others
                                        } else {
                                            &mut sums
                                        },
                                        (a_rows, at),
                                        (b_row, MASKED.then_some(last)),
                                    );
                                    prefetch::<false>(
                                        b_row.wrapping_byte_add(256),
                                        if MASKED { row_bytes } else { 0 },
                                    );
                                    b_row = opaque(b_row.wrapping_offset(b.down));
                                    at = opaque_offset(at + a.across);
                                }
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
                    for round in 0..if PREFETCHES { ROWS } else { 0 } {
                        let end = if round + 1 < ROWS {
                            term + iterations(ROWS, k) * UNROLL
                        } else {
                            k / UNROLL * UNROLL
                        };
                        let (mut next, step) = (
                            wanted.first.wrapping_offset(round as isize * wanted.apart),
                            wanted.step,
                        );
                        prefetch::<false>(c.at(round, 0).first, row_bytes);
                        while term < end {
                            prefetch::<false>(next, 1);
                            next = next.wrapping_add(step);
                            add!(UNROLL);
                        }
                    }
                    while !PREFETCHES && term + 2 <= k {
                        add!(2);
                    }
                    while term < k {
                        add!(1);
                    }
                    for row in 0..if has_two { ROWS } else { 0 } {
                        for vector in 0..VECTORS {
                            sums[row][vector] = sums[row][vector].add(others[row][vector]);
                        }
                    }
                    finish(sums, &product);
                    product.a.first = a.first.wrapping_offset(run.steps[0]);
                    product.b.first = b.first.wrapping_offset(run.steps[1]);
                    product.c.first = c.first.wrapping_offset(run.steps[2]);
                }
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
    mut sums: [[V; VECTORS]; ROWS],
    &Product { c, alpha, beta, .. }: &Product<V::Real>,
    last: Option<V::Mask>,
) {
    macro_rules! each {
        (|$sum:ident, $at:ident, $mask:ident| $body:expr) => {
            for row in 0..ROWS {
                for vector in 0..VECTORS {
                    let ($sum, $at) = (
                        &mut sums[row][vector],
                        c.at(row, 0).first.wrapping_add(vector * V::LANES),
                    );
                    let $mask = if vector == VECTORS - 1 { last } else { None };
                    $body;
                }
            }
        };
    }
    // SAFETY: the lanes of the mask are elements of this row of C.
    unsafe {
        if !READ {
            each!(|sum, at, mask| sum.update(at, mask, alpha, None));
            return;
        }
        // All loads come first. One that follows a masked store to the row before, whose vector reaches into its own, would
        // wait for that to retire.
        each!(|sum, at, mask| *sum =
            V::load_some(at, mask).mul_add(V::splat(beta), sum.mul(V::splat(alpha))));
        each!(|sum, at, mask| sum.store_some(at, mask));
    }
}
