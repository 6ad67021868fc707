//! Rounding to bytes, and sums of them. Each function needs AVX2, which the processor has if the vectors exist.

use std::arch::x86_64::*;
use std::mem::transmute;

use super::{Avx512Words, F32x8, F32x16, Words8};
use crate::fast::simd::{Convert, Lanes};

/// What is beyond i32 converts to its least value, which is right only below zero. So numbers are first cut off here.
const MOST: f32 = 1024.0;

impl Convert for F32x8 {
    type Words = Words8;

    #[inline(always)]
    fn round_to_bytes([low, high]: [Lanes<F32x8>; 2], zero: i8) -> [i8; 16] {
        // SAFETY: the processor has AVX2.
        unsafe {
            let most = _mm256_set1_ps(MOST);
            let low = _mm256_cvtps_epi32(_mm256_min_ps(low.0.0, most));
            let high = _mm256_cvtps_epi32(_mm256_min_ps(high.0.0, most));
            let words =
                _mm256_adds_epi16(_mm256_packs_epi32(low, high), _mm256_set1_epi16(zero.into()));
            let bytes = _mm_packs_epi16(
                _mm256_castsi256_si128(words),
                _mm256_extracti128_si256::<1>(words),
            );
            transmute(_mm_shuffle_epi32::<0b11_01_10_00>(bytes))
        }
    }
}

impl Convert for F32x16 {
    type Words = Avx512Words<false, false>;

    #[inline(always)]
    fn round_to_bytes([all, _]: [Lanes<F32x16>; 2], zero: i8) -> [i8; 16] {
        // SAFETY: the processor has AVX-512, since the vector exists.
        unsafe {
            // At both ends, so that adding the zero point cannot wrap.
            let within =
                _mm512_max_ps(_mm512_min_ps(all.0.0, _mm512_set1_ps(MOST)), _mm512_set1_ps(-MOST));
            let words =
                _mm512_add_epi32(_mm512_cvtps_epi32(within), _mm512_set1_epi32(zero.into()));
            transmute(_mm512_cvtsepi32_epi8(words))
        }
    }
}

/// Rounds 32 numbers that are within the range of a byte.
#[inline(always)]
pub fn round_small_to_bytes([a, b, c, d]: [Lanes<F32x8>; 4]) -> [i8; 32] {
    // SAFETY: the processor has AVX2.
    unsafe {
        let bytes = _mm256_packs_epi16(
            _mm256_packs_epi32(_mm256_cvtps_epi32(a.0.0), _mm256_cvtps_epi32(b.0.0)),
            _mm256_packs_epi32(_mm256_cvtps_epi32(c.0.0), _mm256_cvtps_epi32(d.0.0)),
        );
        // Packing has interleaved the registers' halves.
        transmute(_mm256_permutevar8x32_epi32(bytes, _mm256_setr_epi32(0, 4, 1, 5, 2, 6, 3, 7)))
    }
}

/// The sums of the first half of the bytes, of the second and of both, times a factor. Each is an i32 if `is_wide`, and
/// otherwise two i16 that wrap, for the low and the high two bytes of every word.
///
/// # Safety
/// The processor has AVX2.
#[inline(always)]
pub unsafe fn sums(codes: [i8; 32], factor: i16, is_wide: bool) -> [i32; 3] {
    // SAFETY: the processor has AVX2, and the bytes fill a register.
    unsafe {
        let pairs =
            _mm256_maddubs_epi16(_mm256_set1_epi8(1), transmute::<[i8; 32], __m256i>(codes));
        let two = _mm256_add_epi16(pairs, _mm256_shuffle_epi32::<0x4E>(pairs));
        let halves = _mm256_add_epi16(two, _mm256_shuffle_epi32::<0xB1>(two));
        let (first, second) =
            (_mm256_castsi256_si128(halves), _mm256_extracti128_si256::<1>(halves));
        let all =
            _mm_unpacklo_epi64(_mm_unpacklo_epi32(first, second), _mm_add_epi16(first, second));
        let factor = _mm_set1_epi16(factor);
        let all = if is_wide { _mm_madd_epi16(all, factor) } else { _mm_mullo_epi16(all, factor) };
        [_mm_cvtsi128_si32(all), _mm_extract_epi32::<1>(all), _mm_extract_epi32::<2>(all)]
    }
}

/// The largest magnitude of so many vectors. They are compared as integers, so that a NaN is the largest.
///
/// # Safety
/// The processor has AVX2, and those can be read.
#[inline(always)]
pub unsafe fn largest_magnitude(values: *const f32, vectors: usize) -> f32 {
    // SAFETY: as this function requires.
    unsafe {
        let mut largest = _mm256_setzero_si256();
        for vector in 0..vectors {
            let bits = _mm256_loadu_si256(values.add(8 * vector).cast());
            largest =
                _mm256_max_epi32(largest, _mm256_and_si256(bits, _mm256_set1_epi32(i32::MAX)));
        }
        let four =
            _mm_max_epi32(_mm256_castsi256_si128(largest), _mm256_extracti128_si256::<1>(largest));
        let two = _mm_max_epi32(four, _mm_shuffle_epi32::<0x4E>(four));
        _mm_cvtss_f32(_mm_castsi128_ps(_mm_max_epi32(two, _mm_shuffle_epi32::<0xB1>(two))))
    }
}
