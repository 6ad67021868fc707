//! The method for outer products and other short sums, whose time goes to writing C. One factor stays in registers.

mod narrow;
mod wide;

use num_traits::Zero;

use super::buffered::transpose;
use super::product::{even, steps};
use super::{Matrix, Method, Product};
use crate::fast::real::Real;
use crate::fast::simd::{F32x8, Vector};

pub const MOST_TERMS: usize = 4;
/// The bytes of B that all rows pass over at a time.
const BLOCK_BYTES: usize = 24 << 10;

/// It takes a valid product whose B and C have contiguous rows, on a processor that has its vectors.
type Kernel<T> = unsafe fn(&Product<T>);

/// Evaluates `$kernel` with the constant `TERMS`.
macro_rules! for_terms {
    ($terms:expr, $kernel:expr) => {
        for_terms!($terms, $kernel, 1 2 3 4)
    };
    ($terms:expr, $kernel:expr, $($each:literal)+) => {
        match $terms {
            $($each => {
                const TERMS: usize = $each;
                $kernel
            })+
            terms => unreachable!("no kernel for {terms} terms"),
        }
    };
}
use for_terms;

pub fn method<V: Vector>(product: &Product<V::Real>, l2_bytes: usize) -> Method<V::Real> {
    let size = size_of::<V::Real>();
    let columns = even(product.n, BLOCK_BYTES / size / product.k, 16);
    // Beyond a core's share of the last-level cache.
    let is_large = product.m * product.n * size > 12 * l2_bytes;
    Box::new(move |product, scratch| {
        let copy = Matrix { first: scratch.start().cast(), down: columns as isize, across: 1 };
        for some in steps(product.n, columns) {
            let mut block = product.piece(0..product.m, some, 0..product.k);
            let kernel = match block.n {
                // The idle half of a wider vector would only straddle cache lines.
                n if n * size <= size_of::<F32x8>() => {
                    narrow::kernel::<<V::Real as Real>::Bits256>(&block)
                }
                // With few registers, the narrow kernel would wait on a masked store every other row.
                n if V::REGISTERS < 32 && !block.beta.is_zero() && !n.is_multiple_of(V::LANES) => {
                    wide::kernel::<V>(&block, is_large)
                }
                n if n <= narrow::most_columns::<V>() => narrow::kernel::<V>(&block),
                _ => wide::kernel::<V>(&block, is_large),
            };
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
