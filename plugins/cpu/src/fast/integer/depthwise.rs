//! The sums of a depthwise convolution, with a channel in each lane.

use std::arch::x86_64::*;

use super::block::BLOCK;
use crate::fast::simd::Vector;
use crate::fast::simd::x86::F32x8;

/// A tap's place in the image, and its weight for each of a block of channels, less their zero points.
pub type Tap = (usize, [i32; BLOCK]);

/// # Safety
/// The processor has AVX2, the image has a block of bytes at each tap of each pixel, and `sums` a block for each pixel.
pub unsafe fn multiply(image: *const u8, pixels: &[isize], taps: &[Tap], sums: *mut i32) {
    // SAFETY: as this function requires.
    unsafe {
        F32x8::enabled(
            #[inline(always)]
            || {
                for (row, &pixel) in pixels.iter().enumerate() {
                    let mut own = [_mm256_setzero_si256(); 2];
                    for (offset, weights) in taps {
                        for half in 0..2 {
                            let from = image.offset(pixel).add(offset + 8 * half);
                            // The upper half of each word of the image is zero, so that of the weight does not count.
                            let bytes = _mm256_cvtepu8_epi32(_mm_loadu_si64(from));
                            let weights = _mm256_loadu_si256(weights.as_ptr().add(8 * half).cast());
                            own[half] =
                                _mm256_add_epi32(own[half], _mm256_madd_epi16(bytes, weights));
                        }
                    }
                    sums.add(row * BLOCK).cast::<[__m256i; 2]>().write_unaligned(own);
                }
            },
        );
    }
}
