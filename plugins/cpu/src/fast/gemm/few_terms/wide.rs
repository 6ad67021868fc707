//! Short sums in long rows: a few rows of A stay in registers, while those of C are written from end to end.

use num_traits::Zero;

use super::{Kernel, Product, for_terms};
use crate::fast::simd::Vector;
use crate::fast::simd::hints::prefetch;

/// For rows of at least one vector. A large C is prefetched.
#[inline]
pub fn kernel<V: Vector>(product: &Product<V::Real>, is_large: bool) -> Kernel<V::Real> {
    // Beta = 0 must not read C: callers may pass NaN there.
    for_terms!(
        product.k,
        match (product.beta.is_zero(), is_large) {
            (true, false) => all_rows::<V, TERMS, false, false>,
            (true, true) => all_rows::<V, TERMS, false, true>,
            (false, false) => all_rows::<V, TERMS, true, false>,
            (false, true) => all_rows::<V, TERMS, true, true>,
        }
    )
}

unsafe fn all_rows<V: Vector, const TERMS: usize, const READS: bool, const PREFETCHES: bool>(
    product: &Product<V::Real>,
) {
    // SAFETY: the processor has `V`, and the product is valid, with `TERMS` terms and at least a vector of columns.
    unsafe {
        V::enabled(
            #[inline(always)]
            || {
                let mut rest = *product;
                // As many rows as the registers allow. One term has no loads of B to save.
                if const { TERMS > 1 && V::REGISTERS >= 32 } {
                    rows::<V, TERMS, 4, READS, PREFETCHES>(&mut rest);
                } else if const { TERMS > 1 } {
                    rows::<V, TERMS, 2, READS, PREFETCHES>(&mut rest);
                }
                rows::<V, TERMS, 1, READS, PREFETCHES>(&mut rest);
            },
        );
    }
}

/// Computes as many groups of `ROWS` rows as there are, and leaves the rest.
#[inline(always)]
unsafe fn rows<
    V: Vector,
    const TERMS: usize,
    const ROWS: usize,
    const READS: bool,
    const PREFETCHES: bool,
>(
    rest: &mut Product<V::Real>,
) {
    while rest.m >= ROWS {
        let Product { n, a, b, c, alpha, beta, .. } = *rest;
        // SAFETY: the processor has `V`, and the product is valid, with these terms and at least these rows. No vector starts
        // after `last`, so none ends beyond a row.
        unsafe {
            let mut factors = [[V::zero(); TERMS]; ROWS];
            for row in 0..ROWS {
                for term in 0..TERMS {
                    factors[row][term] = V::splat(alpha * *a.at(row, term).first);
                }
            }
            macro_rules! sums {
                ($at:expr) => {{
                    let mut sums = [V::zero(); ROWS];
                    for term in 0..TERMS {
                        let own = V::load(b.at(term, 0).first.add($at));
                        for row in 0..ROWS {
                            let (sum, factor) = (&mut sums[row], factors[row][term]);
                            *sum =
                                if term == 0 { factor.mul(own) } else { factor.mul_add(own, *sum) };
                        }
                    }
                    for row in 0..if READS { ROWS } else { 0 } {
                        let old = V::load(c.at(row, 0).first.add($at));
                        sums[row] = old.mul_add(V::splat(beta), sums[row]);
                    }
                    sums
                }};
            }
            // A masked store would hold up the next row's first load. So the last vector overlaps its neighbour, and is
            // computed first and stored last.
            let (last, mut at) = (n - V::LANES, 0);
            let ends = sums!(last);
            while at < last {
                let sums = sums!(at);
                for row in 0..ROWS {
                    let below = c.at(row + ROWS, 0).first.wrapping_add(at);
                    prefetch::<true>(below, usize::from(PREFETCHES));
                    sums[row].store(c.at(row, 0).first.add(at));
                }
                at += V::LANES;
            }
            for row in 0..ROWS {
                ends[row].store(c.at(row, 0).first.add(last));
            }
        }
        *rest = rest.piece(ROWS..rest.m, 0..n, 0..TERMS);
    }
}
