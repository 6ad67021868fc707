//! The method for a vector times a row-major matrix: rows of B, scaled, are added to the one row of C.
//!
//! Each element of B is used once, so all that matters is to read B in the order of memory.

use num_traits::Zero;

use super::product::steps;
use super::{Method, Product};
use crate::fast::simd::Vector;

/// The rows of B that are added to C in one pass.
const BAND: usize = 8;
/// The part of C that stays in the first-level cache while all rows are added to it.
const C_BYTES: usize = 16 << 10;

pub fn suits<T>(&Product { m, k, b, c, .. }: &Product<T>) -> bool {
    m == 1 && k >= BAND && b.across == 1 && c.across == 1
}

pub fn method<V: Vector>(_: &Product<V::Real>, _: usize) -> Method<V::Real> {
    // SAFETY: the processor has `V`, by way of `Simd`, and a method is given valid products.
    Box::new(|product, _| unsafe {
        V::enabled(
            #[inline(always)]
            || {
                for columns in steps(product.n, C_BYTES / size_of::<V::Real>()) {
                    let in_bands = product.k / BAND * BAND;
                    for terms in steps(in_bands, BAND) {
                        add_rows::<V, BAND>(&product.piece(0..1, columns.clone(), terms));
                    }
                    for term in in_bands..product.k {
                        add_rows::<V, 1>(&product.piece(0..1, columns.clone(), term..term + 1));
                    }
                }
            },
        );
    })
}

/// # Safety
/// The processor has `V`. The product is valid, suits this method, and has `TERMS` terms.
#[inline(always)]
unsafe fn add_rows<V: Vector, const TERMS: usize>(product: &Product<V::Real>) {
    // SAFETY: the caller's promise; lanes beyond the last column are masked off.
    unsafe {
        let mut scales = [V::splat(Zero::zero()); TERMS];
        for (term, scale) in scales.iter_mut().enumerate() {
            *scale = V::splat(*product.a.at(0, term).first);
        }
        let whole = product.n / V::LANES * V::LANES;
        for vector in 0..product.n / V::LANES {
            add_vector(product, &scales, vector * V::LANES, None);
        }
        if whole < product.n {
            add_vector(product, &scales, whole, Some(V::first(product.n - whole)));
        }
    }
}

#[inline(always)]
unsafe fn add_vector<V: Vector, const TERMS: usize>(
    &Product { b, c, alpha, beta, .. }: &Product<V::Real>,
    scales: &[V; TERMS],
    column: usize,
    mask: Option<V::Mask>,
) {
    // SAFETY: as for `add_rows`.
    unsafe {
        // C comes in last, so that one pass need not wait for the one before.
        let mut sum = V::load_some(b.first.add(column), mask).mul(scales[0]);
        for (term, scale) in scales.iter().enumerate().skip(1) {
            sum = V::load_some(b.at(term, 0).first.add(column), mask).mul_add(*scale, sum);
        }
        sum.update(c.first.add(column), mask, alpha, (!beta.is_zero()).then_some(beta));
    }
}
