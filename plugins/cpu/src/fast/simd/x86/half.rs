//! f16 and bf16 with AVX2 and F16C.

use std::arch::x86_64::*;

use half::{bf16, f16};

use super::F32x8;
use crate::fast::simd::Lanes;
use crate::fast::simd::half::{Half, Pair};
use crate::fast::simd::vector::methods;

impl Half for f16 {
    methods! {
        fn of(value: f32) -> f16 =
            f16::from_bits(_mm_cvtsi128_si32(_mm_cvtps_ph::<_MM_FROUND_TO_NEAREST_INT>(_mm_set_ss(value))) as u16);
        fn wide(self) -> f32 = _mm_cvtss_f32(_mm_cvtph_ps(_mm_cvtsi32_si128(self.to_bits().into())));
        fn load(from: *const f16) -> F32x8 = F32x8(_mm256_cvtph_ps(_mm_loadu_si128(from.cast())));
        fn load_pair(from: *const f16) -> Pair = [Lanes(Self::load(from)), Lanes(Self::load(from.add(8)))];
        fn store_pair(values: Pair, to: *mut f16) = {
            _mm_storeu_si128(to.cast(), _mm256_cvtps_ph::<_MM_FROUND_TO_NEAREST_INT>(values[0].0.0));
            _mm_storeu_si128(to.add(8).cast(), _mm256_cvtps_ph::<_MM_FROUND_TO_NEAREST_INT>(values[1].0.0));
        };
        fn store_ordered(values: Pair, to: *mut f16) = Self::store_pair(values, to);
    }
}

impl Half for bf16 {
    methods! {
        fn of(value: f32) -> bf16 = bf16::from_f32(value);
        fn wide(self) -> f32 = f32::from_bits(u32::from(self.to_bits()) << 16);
        fn load(from: *const bf16) -> F32x8 =
            F32x8(_mm256_castsi256_ps(_mm256_slli_epi32::<16>(_mm256_cvtepu16_epi32(_mm_loadu_si128(from.cast())))));
        fn load_pair(from: *const bf16) -> Pair = {
            let both = _mm256_loadu_si256(from.cast());
            let (even, odd) = (_mm256_slli_epi32::<16>(both), _mm256_and_si256(both, _mm256_set1_epi32(!0xFFFF)));
            [Lanes(F32x8(_mm256_castsi256_ps(even))), Lanes(F32x8(_mm256_castsi256_ps(odd)))]
        };
        fn store_pair(values: Pair, to: *mut bf16) = {
            let (even, odd) = (_mm256_srli_epi32::<16>(rounded(values[0])), rounded(values[1]));
            _mm256_storeu_si256(to.cast(), _mm256_blend_epi16::<0xAA>(even, odd));
        };
        fn store_ordered(values: Pair, to: *mut bf16) = {
            let (low, high) = (_mm256_srli_epi32::<16>(rounded(values[0])), _mm256_srli_epi32::<16>(rounded(values[1])));
            _mm256_storeu_si256(to.cast(), _mm256_permute4x64_epi64::<0xD8>(_mm256_packus_epi32(low, high)));
        };
    }
}

/// The nearest bf16, in the high half of each lane.
#[inline(always)]
unsafe fn rounded(Lanes(F32x8(values)): Lanes<F32x8>) -> __m256i {
    // SAFETY: the processor has AVX2.
    unsafe {
        let bits = _mm256_castps_si256(values);
        let odd = _mm256_and_si256(_mm256_srli_epi32::<16>(bits), _mm256_set1_epi32(1));
        let sum = _mm256_add_epi32(_mm256_add_epi32(bits, _mm256_set1_epi32(0x7FFF)), odd);
        // The carry could turn a NaN into zero or an infinity. All ones are a NaN.
        _mm256_or_si256(sum, _mm256_castps_si256(_mm256_cmp_ps::<_CMP_UNORD_Q>(values, values)))
    }
}
