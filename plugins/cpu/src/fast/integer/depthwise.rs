//! The sums of a depthwise convolution, with a channel in each lane.

use super::block::BLOCK;
use crate::fast::simd::{Words, Words8};

/// A tap's place in the image, and its weight for each of a block of channels, less their zero points.
pub type Tap = (usize, [i32; BLOCK]);

/// # Safety
/// The processor has `F32x8`, the image has a block of bytes at each tap of each pixel, and `sums` a block for each pixel.
pub unsafe fn multiply(image: *const u8, pixels: &[isize], taps: &[Tap], sums: *mut i32) {
    // SAFETY: as this function requires.
    unsafe {
        Words8::enabled(
            #[inline(always)]
            || {
                for (row, &pixel) in pixels.iter().enumerate() {
                    let mut own = [Words8::splat(0); 2];
                    for (offset, weights) in taps {
                        for half in 0..2 {
                            let from = image.offset(pixel).add(offset + 8 * half);
                            // The upper half of each word of the image is zero, so that of the weight does not count.
                            let bytes = Words8::load_i8_as_i32(from).and(Words8::splat(0xFF));
                            let weights = Words8::load(weights.as_ptr().add(8 * half).cast());
                            own[half] = own[half].add_i32(bytes.dot_i16(weights));
                        }
                    }
                    sums.add(row * BLOCK).cast::<[Words8; 2]>().write_unaligned(own);
                }
            },
        );
    }
}
