//! Rounds activations to 8 bits, in blocks of the weights' length, with a step of each block's largest magnitude over 127.

use etalon_core::Dtype;

use super::layout::{CHUNK, Layout};
use crate::fast::mixed::kernel::Lines;
use crate::fast::simd::arch::bytes::{largest_magnitude, round_small_to_bytes, sums};
use crate::fast::simd::half::widen;
use crate::fast::simd::{F32x8, Lanes, Vector};

/// A block whose magnitudes are all below this is rounded as if it had one this large, since 127 over less may overflow.
const SMALLEST: f32 = 1e-36;

/// Writes strips of `height` rows, which hold one block of each row after another. Any rows that are left over are
/// strips of one.
///
/// # Safety
/// The processor has a path other than `portable`. The activations have these rows and terms, in whole blocks; `to` has room for
/// them; and `spare` has room for a row in f32.
pub unsafe fn quantise(
    layout: &Layout,
    height: usize,
    from: Lines,
    [rows, terms]: [usize; 2],
    to: *mut u8,
    spare: *mut u8,
) {
    let (blocks, bytes) = (terms / layout.terms, layout.row_bytes());
    for row in 0..rows {
        let height = if row < rows / height * height { height } else { 1 };
        let (own, within) = (from.at(row, 0), row % height);
        // SAFETY: the row has `terms`, which are consecutive f32 once any copy is made. Its blocks have their own places.
        unsafe {
            let mut values = own.first.cast::<f32>();
            if (own.dtype, own.along) != (Dtype::F32, 4) {
                values = spare.cast();
                widen(own.dtype, (own.first, own.along), values, terms);
            }
            let first = to.add(((row - within) * blocks + within) * bytes);
            F32x8::enabled(
                #[inline(always)]
                || {
                    for index in 0..blocks {
                        block(
                            layout,
                            values.add(index * layout.terms),
                            first.add(index * height * bytes),
                        );
                    }
                },
            );
        }
    }
}

#[inline(always)]
unsafe fn block(layout: &Layout, values: *const f32, to: *mut u8) {
    // SAFETY: the block has the layout's terms, in whole chunks, and `to` has its `row_bytes`.
    unsafe {
        // A NaN reaches the outputs by way of the step.
        let largest = largest_magnitude(values, layout.terms / CHUNK * 4);
        // A step of zero keeps a block of zeros from making subnormal products.
        let (step, inverse) = if largest < SMALLEST {
            (if largest == 0.0 { 0.0 } else { SMALLEST / 127.0 }, 127.0 / SMALLEST)
        } else {
            (largest / 127.0, 127.0 / largest)
        };
        to.add(layout.step()).cast::<f32>().write_unaligned(step);

        for chunk in 0..layout.terms / CHUNK {
            let mut scaled = [Lanes::<F32x8>::splat(inverse); 4];
            for vector in 0..4 {
                scaled[vector] =
                    scaled[vector] * Lanes::load(values.add(chunk * CHUNK + 8 * vector), 8);
            }
            let (codes, starts) = (round_small_to_bytes(scaled), to.add(layout.starts()));
            if layout.has_digits() {
                // The low digit is from -8 to 7. The code less that is a multiple of 16 from -128 to 128.
                let mut digits = [codes; 2];
                for at in 0..CHUNK {
                    digits[0][at] = (codes[at] >> 4) + (codes[at] >> 3 & 1);
                    digits[1][at] = codes[at] << 4 >> 4;
                }
                to.cast::<[[i8; CHUNK]; 2]>().write(digits);
                for run in 0..2 {
                    starts
                        .cast::<i32>()
                        .add(run)
                        .write_unaligned(sums(digits[run], -i16::from(layout.zero), false)[2]);
                }
                continue;
            }
            to.add(chunk * CHUNK).cast::<[i8; CHUNK]>().write(codes);
            if layout.has_minima {
                starts.cast::<i16>().add(chunk).write_unaligned(sums(codes, 1, true)[2] as i16);
                continue;
            }
            let [first, second, both] = sums(codes, -i16::from(layout.zero), layout.vnni);
            match layout.runs() {
                1 => starts.cast::<i32>().add(chunk).write_unaligned(both),
                _ => starts.cast::<[i32; 2]>().add(chunk).write_unaligned([first, second]),
            }
        }
    }
}
