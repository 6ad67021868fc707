//! Lets a method compute a C whose rows are not contiguous, by way of a buffer.

use num_traits::Zero;

use super::pack::{across_lines, packed_row};
use super::product::{even, steps};
use super::{Choose, Matrix, Method, Product};
use crate::fast::pool::SCRATCH_BYTES;
use crate::fast::simd::{Vector, square};

/// The end of a thread's scratch memory, which the method must leave alone.
const BYTES: usize = 128 << 10;
/// The rows of the buffer. A product of more reads, or packs, all of B again for each so many.
pub const MOST_ROWS: usize = 96;

pub fn method<V: Vector>(
    product: &Product<V::Real>,
    l2_bytes: usize,
    choose: Choose<V::Real>,
) -> Method<V::Real> {
    let (room, rows) = (BYTES / size_of::<V::Real>(), even(product.m, MOST_ROWS, 1));
    let columns = even(product.n, (room / rows - 2 * V::LANES) / 64 * 64, 64).min(product.n);
    let buffer =
        Matrix { first: std::ptr::null_mut(), down: packed_row::<V>(columns) as isize, across: 1 };
    let inner = choose(
        &Product { c: buffer, ..product.piece(0..rows, 0..columns, 0..product.k) },
        l2_bytes,
    );
    Box::new(move |product, scratch| {
        let sums =
            Matrix { first: scratch.start().wrapping_add(SCRATCH_BYTES - BYTES).cast(), ..buffer };
        for across in steps(product.n, columns) {
            for down in steps(product.m, rows) {
                let piece = product.piece(down, across.clone(), 0..product.k);
                // SAFETY: a method is given valid products, the processor has `V`, and the buffer has the piece.
                unsafe {
                    if !piece.beta.is_zero() {
                        transpose::<V>(piece.c, sums, [piece.m, piece.n]);
                    }
                    inner(&Product { c: sums, ..piece }, scratch);
                    transpose::<V>(sums.transposed(), piece.c.transposed(), [piece.n, piece.m]);
                }
            }
        }
    })
}

/// # Safety
/// The processor has `V`, and the two have these rows and columns.
#[inline(never)]
pub unsafe fn transpose<V: Vector>(from: Matrix<V::Real>, to: Matrix<V::Real>, size: [usize; 2]) {
    // SAFETY: as this function requires. Squares need the rows of `to` to be contiguous.
    unsafe {
        if to.across != 1 || size[0].min(size[1]) < square::<V::Real>() {
            return super::pack::one_by_one(from, to, size);
        }
        V::enabled(
            #[inline(always)]
            || across_lines::<V, _>(from, to, size, 32),
        );
    }
}
