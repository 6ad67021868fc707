//! The method for outer products and other short sums: each row of C is written once, in the order of memory.

use num_traits::Zero;

use super::buffered::transpose;
use super::product::{even, steps};
use super::{Matrix, Method, Product};
use crate::fast::simd::Vector;

const MOST_TERMS: usize = 4;
/// The bytes of B that all rows pass over at a time.
const BLOCK_BYTES: usize = 24 << 10;

/// Tiles are better for short rows, and for so few that they are one strip.
pub fn suits<V: Vector>(&Product { m, n, k, beta, .. }: &Product<V::Real>) -> bool {
    // A row's first load waits for the masked store that ends the row before.
    let vectors = if beta.is_zero() || n.is_multiple_of(V::LANES) { k + 1 } else { 24 };
    k <= MOST_TERMS && n >= vectors * V::LANES && m > MOST_TERMS
}

pub fn method<V: Vector>(product: &Product<V::Real>, _: usize) -> Method<V::Real> {
    let columns = even(product.n, BLOCK_BYTES / size_of::<V::Real>() / product.k, 16);
    Box::new(move |product, scratch| {
        let kernel = [rows::<V, 1>, rows::<V, 2>, rows::<V, 3>, rows::<V, 4>][product.k - 1];
        let copy = Matrix { first: scratch.start().cast(), down: columns as isize, across: 1 };
        for some in steps(product.n, columns) {
            let mut block = product.piece(0..product.m, some, 0..product.k);
            // SAFETY: the processor has `V`, by way of `Simd`. A method is given valid products, and a block fits the scratch memory.
            unsafe {
                if block.b.across != 1 {
                    transpose::<V>(block.b, copy, [block.k, block.n]);
                    block.b = copy;
                }
                kernel(&block);
            }
        }
    })
}

/// # Safety
/// The processor has `V`. The product is valid, and has `TERMS` terms and contiguous rows in B and C.
unsafe fn rows<V: Vector, const TERMS: usize>(
    &Product { m, n, a, b, c, alpha, beta, .. }: &Product<V::Real>,
) {
    // SAFETY: as this function requires. The last vector of a row is masked to its columns.
    unsafe {
        V::enabled(
            #[inline(always)]
            move || {
                let (whole, last, scale) =
                    (n / V::LANES * V::LANES, V::first(n % V::LANES), V::splat(beta));
                for row in 0..m {
                    let (mut factors, to) = ([V::zero(); TERMS], c.at(row, 0).first);
                    for term in 0..TERMS {
                        factors[term] = V::splat(alpha * *a.at(row, term).first);
                    }
                    macro_rules! vector {
                        ($at:expr, $mask:expr, $reads:expr) => {{
                            let mut sum = factors[0].mul(V::load_some(b.first.add($at), $mask));
                            for term in 1..TERMS {
                                sum = factors[term].mul_add(
                                    V::load_some(b.at(term, 0).first.add($at), $mask),
                                    sum,
                                );
                            }
                            if $reads {
                                sum = V::load_some(to.add($at), $mask).mul_add(scale, sum);
                            }
                            sum.store_some(to.add($at), $mask);
                        }};
                    }
                    // Beta = 0 must not read C: callers may pass NaN there.
                    match beta.is_zero() {
                        true => {
                            for at in (0..whole).step_by(V::LANES) {
                                vector!(at, None, false)
                            }
                        }
                        false => {
                            for at in (0..whole).step_by(V::LANES) {
                                vector!(at, None, true)
                            }
                        }
                    }
                    if whole < n {
                        vector!(whole, Some(last), !beta.is_zero());
                    }
                }
            },
        );
    }
}
