//! The micro-kernel for a tile whose B a diagonal crosses. Each vector of columns takes only the terms
//! in which it has anything but zeros.

use std::ops::Range;

use super::Product;
use super::tile::finish;
use crate::fast::simd::Vector;
use crate::fast::simd::hints::opaque;

/// The most vectors in a row of a tile.
const WIDEST: usize = 4;

/// The rows of a tile.
pub const ROWS: usize = 6;

/// `terms` gives those of some columns. Neither end of them may fall from one vector to the next.
///
/// # Safety
/// As for a tile with a packed B, of [`ROWS`] rows and more than one vector.
#[inline(always)]
pub unsafe fn compute<V: Vector>(
    product: &Product<V::Real>,
    terms: impl Fn(Range<usize>) -> Range<usize>,
) {
    let terms: [_; WIDEST] = std::array::from_fn(|vector| {
        let columns = vector * V::LANES..product.n.min((vector + 1) * V::LANES);
        if columns.is_empty() { 0..0 } else { terms(columns) }
    });
    // SAFETY: the processor has `V`, the product is valid, and each arm's tile is as wide as it is.
    unsafe {
        match product.n.div_ceil(V::LANES) {
            2 => tile::<V, 2>(product, &terms),
            3 if const { V::REGISTERS >= 32 } => tile::<V, 3>(product, &terms),
            4 if const { V::REGISTERS >= 32 } => tile::<V, 4>(product, &terms),
            vectors => unreachable!("no triangular tile of {vectors} vectors"),
        }
    }
}

unsafe fn tile<V: Vector, const VECTORS: usize>(
    product: &Product<V::Real>,
    terms: &[Range<usize>; WIDEST],
) {
    // SAFETY: the product is valid and has `ROWS` rows, no term is past its last, and the rows of its packed
    // B are padded to `VECTORS` whole vectors.
    unsafe {
        V::enabled(
            #[inline(always)]
            || {
                let Product { k, a, b, .. } = *product;
                let a_rows: [_; ROWS] = std::array::from_fn(|row| a.at(row, 0).first.cast_const());
                let (mut sums, mut term) = ([[V::zero(); VECTORS]; ROWS], 0);
                macro_rules! add {
                    ($($vectors:expr, until $end:expr;)+) => {$(
                        while term < k.min($end) {
                            let b_row = opaque(b.at(term, 0).first);
                            for row in 0..ROWS {
                                let a_value = V::splat(*a_rows[row].add(term));
                                for vector in 0..VECTORS {
                                    let sum = &mut sums[row][vector];
                                    if $vectors.contains(&vector) {
                                        *sum = a_value.mul_add(V::load(b_row.add(vector * V::LANES)), *sum);
                                    }
                                }
                            }
                            term += 1;
                        }
                    )+};
                }
                // The vectors join in turn, and leave in turn.
                add! {
                    0..1, until terms[1].start;
                    0..2, until terms[2].start;
                    0..3, until terms[3].start;
                    0..4, until terms[0].end;
                    1..4, until terms[1].end;
                    2..4, until terms[2].end;
                    3..4, until terms[3].end;
                }
                finish(sums, product);
            },
        );
    }
}
