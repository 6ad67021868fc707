//! Small squares, transposed in registers. Each register is loaded as two halves from rows half a
//! square apart, which leaves only shuffles that stay within a half.
//!
//! All functions need AVX, and pointers that are valid for a whole square.

use std::arch::x86_64::*;

/// A square of 32 bytes a side, of elements of 4, 8 or 16 bytes.
#[inline(always)]
pub unsafe fn square<E: Copy>(from: *const E, from_stride: isize, to: *mut E, to_stride: isize) {
    // SAFETY: the processor has AVX, and both pointers have a square of 32 bytes a side. Each arm moves just that
    // square, in units of the size of `E`, and shuffles keep every bit.
    unsafe {
        match size_of::<E>() {
            4 => f32_8x8(from.cast(), from_stride, to.cast(), to_stride),
            8 => f64_4x4(from.cast(), from_stride, to.cast(), to_stride),
            _ => {
                for row in 0..2 {
                    let from = from.offset(row);
                    _mm256_storeu_pd(
                        to.offset(row * to_stride).cast(),
                        _mm256_loadu2_m128d(from.offset(from_stride).cast(), from.cast()),
                    );
                }
            }
        }
    }
}

#[inline(always)]
unsafe fn f32_8x8(from: *const f32, from_stride: isize, to: *mut f32, to_stride: isize) {
    for half in [0, 4] {
        // SAFETY: the processor has AVX, and both squares are 8 by 8. This reads four columns of one from `half` on,
        // and writes those four rows of the other.
        unsafe {
            let (low, high) = (from.offset(half), from.offset(half + 4 * from_stride));
            let a = _mm256_loadu2_m128(high, low);
            let b = _mm256_loadu2_m128(high.offset(from_stride), low.offset(from_stride));
            let c = _mm256_loadu2_m128(high.offset(2 * from_stride), low.offset(2 * from_stride));
            let d = _mm256_loadu2_m128(high.offset(3 * from_stride), low.offset(3 * from_stride));
            let (ab_low, ab_high) = (_mm256_unpacklo_ps(a, b), _mm256_unpackhi_ps(a, b));
            let (cd_low, cd_high) = (_mm256_unpacklo_ps(c, d), _mm256_unpackhi_ps(c, d));
            let to = to.offset(half * to_stride);
            _mm256_storeu_ps(to, _mm256_shuffle_ps::<0x44>(ab_low, cd_low));
            _mm256_storeu_ps(to.offset(to_stride), _mm256_shuffle_ps::<0xEE>(ab_low, cd_low));
            _mm256_storeu_ps(to.offset(2 * to_stride), _mm256_shuffle_ps::<0x44>(ab_high, cd_high));
            _mm256_storeu_ps(to.offset(3 * to_stride), _mm256_shuffle_ps::<0xEE>(ab_high, cd_high));
        }
    }
}

#[inline(always)]
unsafe fn f64_4x4(from: *const f64, from_stride: isize, to: *mut f64, to_stride: isize) {
    for half in [0, 2] {
        // SAFETY: the processor has AVX, and both squares are 4 by 4. This reads two columns of one from `half` on, and
        // writes those two rows of the other.
        unsafe {
            let (low, high) = (from.offset(half), from.offset(half + 2 * from_stride));
            let a = _mm256_loadu2_m128d(high, low);
            let b = _mm256_loadu2_m128d(high.offset(from_stride), low.offset(from_stride));
            let to = to.offset(half * to_stride);
            _mm256_storeu_pd(to, _mm256_unpacklo_pd(a, b));
            _mm256_storeu_pd(to.offset(to_stride), _mm256_unpackhi_pd(a, b));
        }
    }
}
