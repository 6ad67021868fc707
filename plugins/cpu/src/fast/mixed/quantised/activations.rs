//! Rounds activations to 8 bits, in blocks of the weights' length, with a step of each block's largest magnitude over 127.

use std::arch::x86_64::*;

use etalon_core::Dtype;

use super::layout::{CHUNK, Layout};
use crate::fast::mixed::kernel::Lines;
use crate::fast::simd::half::widen;

/// A block whose magnitudes are all below this is rounded as if it had one this large, since 127 over less may overflow.
const SMALLEST: f32 = 1e-36;

/// Writes strips of `height` rows, which hold one block of each row after another. Any rows that are left over are
/// strips of one.
///
/// # Safety
/// The processor has the path `avx2`. The activations have these rows and terms, in whole blocks; `to` has room for
/// them; and `spare` has room for a row in f32.
#[target_feature(enable = "avx2,fma,f16c")]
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
            for index in 0..blocks {
                block(layout, values.add(index * layout.terms), first.add(index * height * bytes));
            }
        }
    }
}

#[inline]
#[target_feature(enable = "avx2,fma")]
unsafe fn block(layout: &Layout, values: *const f32, to: *mut u8) {
    // SAFETY: the block has the layout's terms, in whole chunks, and `to` has its `row_bytes`.
    unsafe {
        // Compared as integers, so that a NaN is the largest, and reaches the outputs by way of the step.
        let mut largest = _mm256_setzero_si256();
        for chunk in 0..layout.terms / CHUNK {
            let magnitudes = |vector: usize| {
                _mm256_and_si256(
                    _mm256_loadu_si256(values.add(chunk * CHUNK + 8 * vector).cast()),
                    _mm256_set1_epi32(i32::MAX),
                )
            };
            let (low, high) = (
                _mm256_max_epi32(magnitudes(0), magnitudes(1)),
                _mm256_max_epi32(magnitudes(2), magnitudes(3)),
            );
            largest = _mm256_max_epi32(largest, _mm256_max_epi32(low, high));
        }
        let four =
            _mm_max_epi32(_mm256_castsi256_si128(largest), _mm256_extracti128_si256::<1>(largest));
        let two = _mm_max_epi32(four, _mm_shuffle_epi32::<0x4E>(four));
        let one = _mm_max_epi32(two, _mm_shuffle_epi32::<0xB1>(two));
        let largest = _mm_cvtss_f32(_mm_castsi128_ps(one));
        // A step of zero keeps a block of zeros from making subnormal products.
        let (step, inverse) = if largest < SMALLEST {
            (if largest == 0.0 { 0.0 } else { SMALLEST / 127.0 }, 127.0 / SMALLEST)
        } else {
            (largest / 127.0, 127.0 / largest)
        };
        to.add(layout.step()).cast::<f32>().write_unaligned(step);

        for chunk in 0..layout.terms / CHUNK {
            let rounded = |vector: usize| {
                _mm256_cvtps_epi32(_mm256_mul_ps(
                    _mm256_loadu_ps(values.add(chunk * CHUNK + 8 * vector)),
                    _mm256_set1_ps(inverse),
                ))
            };
            let bytes = _mm256_packs_epi16(
                _mm256_packs_epi32(rounded(0), rounded(1)),
                _mm256_packs_epi32(rounded(2), rounded(3)),
            );
            // Packing has interleaved the registers' halves.
            let codes =
                _mm256_permutevar8x32_epi32(bytes, _mm256_setr_epi32(0, 4, 1, 5, 2, 6, 3, 7));
            let starts = to.add(layout.starts());
            if layout.has_digits() {
                // The low digit is from -8 to 7. The code less that is a multiple of 16 from -128 to 128.
                let biased = _mm256_add_epi8(codes, _mm256_set1_epi8(8));
                let low = _mm256_sub_epi8(
                    _mm256_and_si256(biased, _mm256_set1_epi8(15)),
                    _mm256_set1_epi8(8),
                );
                let halved = _mm256_avg_epu8(
                    _mm256_xor_si256(codes, _mm256_set1_epi8(-128)),
                    _mm256_set1_epi8(7),
                );
                let high = _mm256_and_si256(_mm256_srli_epi16::<3>(halved), _mm256_set1_epi8(31));
                for (run, digits) in
                    [_mm256_sub_epi8(high, _mm256_set1_epi8(8)), low].into_iter().enumerate()
                {
                    _mm256_storeu_si256(to.add(run * CHUNK).cast(), digits);
                    starts
                        .cast::<i32>()
                        .add(run)
                        .write_unaligned(sums(digits, -i16::from(layout.zero), false)[2]);
                }
                continue;
            }
            _mm256_storeu_si256(to.add(chunk * CHUNK).cast(), codes);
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

/// The sums of a chunk's first half, of its second and of both, times a factor. Each is an i32 if `is_wide`, and
/// otherwise two i16 that wrap, for the low and the high two bytes of every step.
#[inline]
#[target_feature(enable = "avx2")]
fn sums(codes: __m256i, factor: i16, is_wide: bool) -> [i32; 3] {
    let pairs = _mm256_maddubs_epi16(_mm256_set1_epi8(1), codes);
    let two = _mm256_add_epi16(pairs, _mm256_shuffle_epi32::<0x4E>(pairs));
    let halves = _mm256_add_epi16(two, _mm256_shuffle_epi32::<0xB1>(two));
    let (first, second) = (_mm256_castsi256_si128(halves), _mm256_extracti128_si256::<1>(halves));
    let all = _mm_unpacklo_epi64(_mm_unpacklo_epi32(first, second), _mm_add_epi16(first, second));
    let factor = _mm_set1_epi16(factor);
    let all = if is_wide { _mm_madd_epi16(all, factor) } else { _mm_mullo_epi16(all, factor) };
    [_mm_cvtsi128_si32(all), _mm_extract_epi32::<1>(all), _mm_extract_epi32::<2>(all)]
}
