//! The method for a few vectors times a row-major matrix: rows of B, scaled, are added to the rows of C.
//!
//! Each element of B is read once, so all that matters is to read B in the order of memory.

use num_traits::Zero;

use super::product::steps;
use super::sums::add_term;
use super::{Method, Product};
use crate::fast::simd::Vector;

const MOST_ROWS: usize = 4;
/// How many pages of B are read side by side.
const STREAMS: usize = 16;

/// On a B in cache, it gains only where its tiles are wider than the usual ones. Short rows would be left to its narrowest.
pub fn suits<V: Vector>(&Product { m, n, k, b, .. }: &Product<V::Real>, l2_bytes: usize) -> bool {
    let is_cached = k * n * size_of::<V::Real>() <= l2_bytes / 2;
    b.across == 1 && n >= 4 * V::LANES && m <= if is_cached { 2 } else { MOST_ROWS }
}

pub fn method<V: Vector>(product: &Product<V::Real>, _: usize) -> Method<V::Real> {
    let band = STREAMS * product.b.rows_in_a_page();
    // SAFETY: the processor has `V`, by way of `Simd`, and a method is given valid products.
    Box::new(move |product, _| unsafe {
        // As wide as the registers allow.
        match (product.m, V::REGISTERS) {
            (1, _) => in_bands::<V, 1, 8, 4>(product, band),
            (2, 32..) => in_bands::<V, 2, 8, 4>(product, band),
            (3, 32..) => in_bands::<V, 3, 4, 2>(product, band),
            (_, 32..) => in_bands::<V, 4, 4, 2>(product, band),
            (2, _) => in_bands::<V, 2, 4, 2>(product, band),
            (3, _) => in_bands::<V, 3, 2, 1>(product, band),
            _ => in_bands::<V, 4, 2, 1>(product, band),
        }
    })
}

/// # Safety
/// The processor has `V`. The product suits this method, is valid, and has `ROWS` rows.
unsafe fn in_bands<V: Vector, const ROWS: usize, const WIDE: usize, const NARROW: usize>(
    product: &Product<V::Real>,
    band: usize,
) {
    // SAFETY: the processor has `V`, and each piece is part of a valid product of `ROWS` rows whose B and C have
    // contiguous rows. The last vector is masked to the `rest.n` columns that are left.
    unsafe {
        V::enabled(
            #[inline(always)]
            || {
                for terms in steps(product.k, band) {
                    let rest = add_rows::<V, ROWS, WIDE>(
                        product.piece(0..ROWS, 0..product.n, terms),
                        None,
                    );
                    let rest =
                        add_rows::<V, ROWS, 1>(add_rows::<V, ROWS, NARROW>(rest, None), None);
                    if rest.n > 0 {
                        add_rows::<V, ROWS, 1>(
                            Product { n: V::LANES, ..rest },
                            Some(V::first(rest.n)),
                        );
                    }
                }
            },
        );
    }
}

/// Computes as many groups of `VECTORS` vectors as there are, and returns the columns left over.
///
/// # Safety
/// As for `in_bands`, in the lanes of `mask`.
#[inline(always)]
unsafe fn add_rows<V: Vector, const ROWS: usize, const VECTORS: usize>(
    mut product: Product<V::Real>,
    mask: Option<V::Mask>,
) -> Product<V::Real> {
    let Product { k, a, alpha, beta, .. } = product;
    let a_rows: [_; ROWS] = std::array::from_fn(|row| a.at(row, 0).first.cast_const());
    while product.n >= VECTORS * V::LANES {
        // SAFETY: the processor has `V`, and the product is valid in the lanes of `mask`, with `ROWS` rows. By the
        // loop's test, the contiguous rows of B and C have `VECTORS` vectors left.
        unsafe {
            let mut sums = [[V::zero(); VECTORS]; ROWS];
            for term in 0..k {
                add_term(
                    &mut sums,
                    (a_rows, term as isize * a.across),
                    (product.b.at(term, 0).first, mask),
                );
            }
            for (row, sums) in sums.iter().enumerate() {
                for (vector, sum) in sums.iter().enumerate() {
                    let to = product.c.at(row, 0).first.add(vector * V::LANES);
                    sum.update(to, mask, alpha, (!beta.is_zero()).then_some(beta));
                }
            }
        }
        product = product.piece(0..ROWS, VECTORS * V::LANES..product.n, 0..k);
    }
    product
}
