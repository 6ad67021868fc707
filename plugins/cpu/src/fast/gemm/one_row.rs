//! The method for a vector times a row-major matrix: rows of B, scaled, are added to the one row of C.
//!
//! Each element of B is used once, so all that matters is to read B in the order of memory.

use num_traits::Zero;

use super::product::steps;
use super::{Method, Product};
use crate::fast::simd::Vector;

/// How many pages of B are read side by side.
const STREAMS: usize = 8;

pub fn suits<T>(&Product { m, b, c, .. }: &Product<T>) -> bool {
    m == 1 && b.across == 1 && c.across == 1
}

pub fn method<V: Vector>(product: &Product<V::Real>, _: usize) -> Method<V::Real> {
    let band = STREAMS * product.b.rows_in_a_page();
    // SAFETY: the processor has `V`, by way of `Simd`, and a method is given valid products.
    Box::new(move |product, _| unsafe {
        V::enabled(
            #[inline(always)]
            || {
                for terms in steps(product.k, band) {
                    let rest = add_rows::<V, 8>(product.piece(0..1, 0..product.n, terms), None);
                    let rest = add_rows::<V, 1>(add_rows::<V, 4>(rest, None), None);
                    if rest.n > 0 {
                        add_rows::<V, 1>(Product { n: V::LANES, ..rest }, Some(V::first(rest.n)));
                    }
                }
            },
        );
    })
}

/// Computes as many groups of `VECTORS` vectors as there are, and returns the columns left over.
///
/// # Safety
/// The processor has `V`. The product suits this method, and is valid in the lanes of `mask`.
#[inline(always)]
unsafe fn add_rows<V: Vector, const VECTORS: usize>(
    mut product: Product<V::Real>,
    mask: Option<V::Mask>,
) -> Product<V::Real> {
    let Product { k, a, alpha, beta, .. } = product;
    while product.n >= VECTORS * V::LANES {
        // SAFETY: the caller's promise.
        unsafe {
            let mut sums = [V::splat(Zero::zero()); VECTORS];
            for term in 0..k {
                let (scale, row) = (V::splat(*a.at(0, term).first), product.b.at(term, 0).first);
                for (vector, sum) in sums.iter_mut().enumerate() {
                    *sum = V::load_some(row.add(vector * V::LANES), mask).mul_add(scale, *sum);
                }
            }
            for (vector, sum) in sums.iter().enumerate() {
                sum.update(
                    product.c.first.add(vector * V::LANES),
                    mask,
                    alpha,
                    (!beta.is_zero()).then_some(beta),
                );
            }
        }
        product = product.piece(0..1, VECTORS * V::LANES..product.n, 0..k);
    }
    product
}
