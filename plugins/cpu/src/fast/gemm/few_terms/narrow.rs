//! Short sums in rows of a few vectors: all of B stays in registers, while the rows of A and C pass.

use super::{Kernel, Product, for_terms};
use crate::fast::gemm::tile::finish;
use crate::fast::simd::Vector;
use crate::fast::simd::hints::opaque;

pub const fn most_columns<V: Vector>() -> usize {
    V::REGISTERS / 8 * V::LANES
}

/// For up to [`most_columns`].
#[inline]
pub fn kernel<V: Vector>(product: &Product<V::Real>) -> Kernel<V::Real> {
    for_terms!(
        product.k,
        match product.n.div_ceil(V::LANES) {
            1 => all_rows::<V, TERMS, 1, 8>,
            3 if const { V::REGISTERS >= 32 } => all_rows::<V, TERMS, 3, 4>,
            4 if const { V::REGISTERS >= 32 } => all_rows::<V, TERMS, 4, 2>,
            _ if const { V::REGISTERS >= 32 } => all_rows::<V, TERMS, 2, 4>,
            _ => all_rows::<V, TERMS, 2, 2>,
        }
    )
}

unsafe fn all_rows<V: Vector, const TERMS: usize, const VECTORS: usize, const ROWS: usize>(
    product: &Product<V::Real>,
) {
    // SAFETY: the processor has `V`, and the product is valid. It has `TERMS` terms, and more than `VECTORS - 1` vectors of
    // columns; lanes beyond those are masked off.
    unsafe {
        V::enabled(
            #[inline(always)]
            || {
                let (mut rest, last) = (*product, V::first(product.n - (VECTORS - 1) * V::LANES));
                let mut b = [[V::zero(); VECTORS]; TERMS];
                for term in 0..TERMS {
                    for vector in 0..VECTORS {
                        let from = rest.b.at(term, 0).first.add(vector * V::LANES);
                        b[term][vector] =
                            V::load_some(from, (vector == VECTORS - 1).then_some(last));
                    }
                }
                rows::<V, TERMS, VECTORS, ROWS>(&mut rest, &b);
                rows::<V, TERMS, VECTORS, 1>(&mut rest, &b);
            },
        );
    }
}

/// Computes as many groups of `ROWS` rows as there are, and leaves the rest.
#[inline(always)]
unsafe fn rows<V: Vector, const TERMS: usize, const VECTORS: usize, const ROWS: usize>(
    rest: &mut Product<V::Real>,
    b: &[[V; VECTORS]; TERMS],
) {
    while rest.m >= ROWS {
        // SAFETY: the processor has `V`, and the product is valid, with these terms and vectors and at least these rows.
        unsafe {
            let mut sums = [[V::zero(); VECTORS]; ROWS];
            for row in 0..ROWS {
                let a_row = opaque(rest.a.first);
                for term in 0..TERMS {
                    let a = V::splat(*a_row.offset(term as isize * rest.a.across));
                    for vector in 0..VECTORS {
                        let (sum, b) = (&mut sums[row][vector], b[term][vector]);
                        *sum = if term == 0 { a.mul(b) } else { a.mul_add(b, *sum) };
                    }
                }
                rest.a.first = a_row.wrapping_offset(rest.a.down).cast_mut();
            }
            finish(sums, rest);
        }
        (rest.m, rest.c) = (rest.m - ROWS, rest.c.at(ROWS, 0));
    }
}
