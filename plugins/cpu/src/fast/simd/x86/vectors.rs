//! The vectors of AVX2 and AVX-512.

use std::arch::x86_64::*;
use std::mem::transmute;

use super::transpose;
use crate::fast::simd::Vector;
use crate::fast::simd::vector::methods;

macro_rules! vector {
    (
        $name:ident($register:ty): [$real:ty; $lanes:literal], $registers:literal, $features:literal, $mask:ty,
        [$splat:ident, $load:ident, $store:ident, $add:ident, $mul:ident, $mul_add:ident, $max:ident],
        [$min:ident, $sub:ident, $div:ident, $sqrt:ident],
        [$to_bits:ident, $from_bits:ident, $and:ident, $xor:ident, $left:ident, $right:ident, $mantissa:literal],
        $($own:tt)*
    ) => {
        #[derive(Clone, Copy)]
        pub struct $name(pub(super) $register);

        impl Vector for $name {
            type Real = $real;
            type Mask = $mask;
            const LANES: usize = $lanes;
            const REGISTERS: usize = $registers;
            const FUSED: bool = true;
            const PREFETCHES: bool = true;

            #[inline]
            #[target_feature(enable = $features)]
            unsafe fn enabled<R>(work: impl FnOnce() -> R) -> R {
                work()
            }

            methods! {
                fn splat(value: $real) -> Self = Self($splat(value));
                fn load(from: *const $real) -> Self = Self($load(from));
                fn store(self, to: *mut $real) = $store(to, self.0);
                fn add(self, other: Self) -> Self = Self($add(self.0, other.0));
                fn mul(self, other: Self) -> Self = Self($mul(self.0, other.0));
                fn mul_add(self, factor: Self, addend: Self) -> Self = Self($mul_add(self.0, factor.0, addend.0));
                fn max(self, other: Self) -> Self = Self($max(self.0, other.0));
                fn min(self, other: Self) -> Self = Self($min(self.0, other.0));
                fn sub(self, other: Self) -> Self = Self($sub(self.0, other.0));
                fn div(self, other: Self) -> Self = Self($div(self.0, other.0));
                fn sqrt(self) -> Self = Self($sqrt(self.0));
                fn and(self, other: Self) -> Self = Self($from_bits($and($to_bits(self.0), $to_bits(other.0))));
                fn xor(self, other: Self) -> Self = Self($from_bits($xor($to_bits(self.0), $to_bits(other.0))));
                fn shift_up(self) -> Self = Self($from_bits($left::<$mantissa>($to_bits(self.0))));
                fn shift_down(self) -> Self = Self($from_bits($right::<$mantissa>($to_bits(self.0))));
                $($own)*
            }

            #[inline(always)]
            unsafe fn transpose<E: Copy>(from: *const E, from_stride: isize, to: *mut E, to_stride: isize) {
                // SAFETY: every instruction set here includes AVX, and both pointers are valid for a whole square.
                unsafe { transpose::square(from, from_stride, to, to_stride) }
            }
        }
    };
}

methods! {
    fn sum_of_halves(both: __m256) -> [f32; 4] =
        transmute::<__m128, [f32; 4]>(_mm_add_ps(_mm256_castps256_ps128(both), _mm256_extractf128_ps::<1>(both)));
}

#[inline(always)]
fn bits_between(start: isize, end: isize, lanes: isize) -> u32 {
    (u32::MAX << start.clamp(0, lanes)) & !(u32::MAX << end.clamp(0, lanes))
}

vector! {
    F32x16(__m512): [f32; 16], 32, "avx512f,avx512bw,avx2,fma,f16c,bmi1,bmi2", __mmask16,
    [_mm512_set1_ps, _mm512_loadu_ps, _mm512_storeu_ps, _mm512_add_ps, _mm512_mul_ps, _mm512_fmadd_ps, _mm512_max_ps],
    [_mm512_min_ps, _mm512_sub_ps, _mm512_div_ps, _mm512_sqrt_ps],
    [_mm512_castps_si512, _mm512_castsi512_ps, _mm512_and_si512, _mm512_xor_si512, _mm512_slli_epi32, _mm512_srli_epi32, 23],
    fn floor(self) -> Self = Self(_mm512_roundscale_ps::<{ _MM_FROUND_TO_NEG_INF | _MM_FROUND_NO_EXC }>(self.0));
    fn less(self, other: Self) -> __mmask16 = _mm512_cmp_ps_mask::<_CMP_LT_OQ>(self.0, other.0);
    fn equals(self, other: Self) -> __mmask16 = _mm512_cmp_ps_mask::<_CMP_EQ_OQ>(self.0, other.0);
    fn select(self, mask: __mmask16, other: Self) -> Self = Self(_mm512_mask_blend_ps(mask, other.0, self.0));
    fn bits(mask: __mmask16) -> u32 = mask.into();
    fn first(lanes: usize) -> __mmask16 = ((1u32 << lanes) - 1) as __mmask16;
    fn load_masked(from: *const f32, mask: __mmask16) -> Self = Self(_mm512_maskz_loadu_ps(mask, from));
    fn store_masked(self, to: *mut f32, mask: __mmask16) = _mm512_mask_storeu_ps(to, mask, self.0);
    fn between(start: isize, end: isize) -> __mmask16 = bits_between(start, end, 16) as __mmask16;
    fn abs(self) -> Self = Self(_mm512_abs_ps(self.0));
    fn evens(self, other: Self) -> Self = {
        let places = _mm512_setr_epi32(0, 2, 4, 6, 8, 10, 12, 14, 16, 18, 20, 22, 24, 26, 28, 30);
        Self(_mm512_permutex2var_ps(self.0, places, other.0))
    };
    fn swap_pairs(self) -> Self = Self(_mm512_permute_ps::<0xB1>(self.0));
    fn keep(self, mask: __mmask16) -> Self = Self(_mm512_maskz_mov_ps(mask, self.0));
    fn sum(self) -> f32 = _mm512_reduce_add_ps(self.0);
    fn sums(all: [Self; 4]) -> [f32; 4] = {
        let [Self(a), Self(b), Self(c), Self(d)] = all;
        let ab = _mm512_add_ps(_mm512_unpacklo_ps(a, b), _mm512_unpackhi_ps(a, b));
        let cd = _mm512_add_ps(_mm512_unpacklo_ps(c, d), _mm512_unpackhi_ps(c, d));
        let [low, high] = transmute::<__m512, [__m256; 2]>(_mm512_add_ps(_mm512_shuffle_ps::<0x44>(ab, cd), _mm512_shuffle_ps::<0xEE>(ab, cd)));
        sum_of_halves(_mm256_add_ps(low, high))
    };
    fn largest(self) -> f32 = _mm512_reduce_max_ps(self.0);
}

vector! {
    F64x8(__m512d): [f64; 8], 32, "avx512f,avx512bw,avx2,fma,f16c,bmi1,bmi2", __mmask8,
    [_mm512_set1_pd, _mm512_loadu_pd, _mm512_storeu_pd, _mm512_add_pd, _mm512_mul_pd, _mm512_fmadd_pd, _mm512_max_pd],
    [_mm512_min_pd, _mm512_sub_pd, _mm512_div_pd, _mm512_sqrt_pd],
    [_mm512_castpd_si512, _mm512_castsi512_pd, _mm512_and_si512, _mm512_xor_si512, _mm512_slli_epi64, _mm512_srli_epi64, 52],
    fn floor(self) -> Self = Self(_mm512_roundscale_pd::<{ _MM_FROUND_TO_NEG_INF | _MM_FROUND_NO_EXC }>(self.0));
    fn less(self, other: Self) -> __mmask8 = _mm512_cmp_pd_mask::<_CMP_LT_OQ>(self.0, other.0);
    fn equals(self, other: Self) -> __mmask8 = _mm512_cmp_pd_mask::<_CMP_EQ_OQ>(self.0, other.0);
    fn select(self, mask: __mmask8, other: Self) -> Self = Self(_mm512_mask_blend_pd(mask, other.0, self.0));
    fn bits(mask: __mmask8) -> u32 = mask.into();
    fn first(lanes: usize) -> __mmask8 = ((1u32 << lanes) - 1) as __mmask8;
    fn load_masked(from: *const f64, mask: __mmask8) -> Self = Self(_mm512_maskz_loadu_pd(mask, from));
    fn store_masked(self, to: *mut f64, mask: __mmask8) = _mm512_mask_storeu_pd(to, mask, self.0);
    fn between(start: isize, end: isize) -> __mmask8 = bits_between(start, end, 8) as __mmask8;
    fn abs(self) -> Self = Self(_mm512_abs_pd(self.0));
    fn evens(self, other: Self) -> Self = Self(_mm512_permutex2var_pd(self.0, _mm512_setr_epi64(0, 2, 4, 6, 8, 10, 12, 14), other.0));
    fn swap_pairs(self) -> Self = Self(_mm512_permute_pd::<0x55>(self.0));
    fn keep(self, mask: __mmask8) -> Self = Self(_mm512_maskz_mov_pd(mask, self.0));
    fn sum(self) -> f64 = _mm512_reduce_add_pd(self.0);
    fn largest(self) -> f64 = _mm512_reduce_max_pd(self.0);
}

vector! {
    F32x8(__m256): [f32; 8], 16, "avx2,fma,f16c,bmi1,bmi2", __m256i,
    [_mm256_set1_ps, _mm256_loadu_ps, _mm256_storeu_ps, _mm256_add_ps, _mm256_mul_ps, _mm256_fmadd_ps, _mm256_max_ps],
    [_mm256_min_ps, _mm256_sub_ps, _mm256_div_ps, _mm256_sqrt_ps],
    [_mm256_castps_si256, _mm256_castsi256_ps, _mm256_and_si256, _mm256_xor_si256, _mm256_slli_epi32, _mm256_srli_epi32, 23],
    fn floor(self) -> Self = Self(_mm256_floor_ps(self.0));
    fn less(self, other: Self) -> __m256i = _mm256_castps_si256(_mm256_cmp_ps::<_CMP_LT_OQ>(self.0, other.0));
    fn equals(self, other: Self) -> __m256i = _mm256_castps_si256(_mm256_cmp_ps::<_CMP_EQ_OQ>(self.0, other.0));
    fn select(self, mask: __m256i, other: Self) -> Self = Self(_mm256_blendv_ps(other.0, self.0, _mm256_castsi256_ps(mask)));
    fn bits(mask: __m256i) -> u32 = _mm256_movemask_ps(_mm256_castsi256_ps(mask)).cast_unsigned();
    fn first(lanes: usize) -> __m256i =
        _mm256_cmpgt_epi32(_mm256_set1_epi32(lanes as i32), _mm256_setr_epi32(0, 1, 2, 3, 4, 5, 6, 7));
    fn load_masked(from: *const f32, mask: __m256i) -> Self = Self(_mm256_maskload_ps(from, mask));
    fn store_masked(self, to: *mut f32, mask: __m256i) = _mm256_maskstore_ps(to, mask, self.0);
    fn between(start: isize, end: isize) -> __m256i =
        _mm256_andnot_si256(Self::first(start.clamp(0, 8) as usize), Self::first(end.clamp(0, 8) as usize));
    fn abs(self) -> Self = Self(_mm256_andnot_ps(_mm256_set1_ps(-0.0), self.0));
    fn evens(self, other: Self) -> Self =
        Self(_mm256_castpd_ps(_mm256_permute4x64_pd::<0xD8>(_mm256_castps_pd(_mm256_shuffle_ps::<0x88>(self.0, other.0)))));
    fn swap_pairs(self) -> Self = Self(_mm256_permute_ps::<0xB1>(self.0));
    fn keep(self, mask: __m256i) -> Self = Self(_mm256_and_ps(self.0, _mm256_castsi256_ps(mask)));
    fn sum(self) -> f32 = {
        let four = _mm_add_ps(_mm256_castps256_ps128(self.0), _mm256_extractf128_ps::<1>(self.0));
        let two = _mm_add_ps(four, _mm_movehl_ps(four, four));
        _mm_cvtss_f32(_mm_add_ss(two, _mm_movehdup_ps(two)))
    };
    fn sums(all: [Self; 4]) -> [f32; 4] = {
        let [Self(a), Self(b), Self(c), Self(d)] = all;
        let ab = _mm256_add_ps(_mm256_unpacklo_ps(a, b), _mm256_unpackhi_ps(a, b));
        let cd = _mm256_add_ps(_mm256_unpacklo_ps(c, d), _mm256_unpackhi_ps(c, d));
        sum_of_halves(_mm256_add_ps(_mm256_shuffle_ps::<0x44>(ab, cd), _mm256_shuffle_ps::<0xEE>(ab, cd)))
    };
    fn largest(self) -> f32 = {
        let four = _mm_max_ps(_mm256_castps256_ps128(self.0), _mm256_extractf128_ps::<1>(self.0));
        let two = _mm_max_ps(four, _mm_movehl_ps(four, four));
        _mm_cvtss_f32(_mm_max_ss(two, _mm_movehdup_ps(two)))
    };
}

vector! {
    F64x4(__m256d): [f64; 4], 16, "avx2,fma,f16c,bmi1,bmi2", __m256i,
    [_mm256_set1_pd, _mm256_loadu_pd, _mm256_storeu_pd, _mm256_add_pd, _mm256_mul_pd, _mm256_fmadd_pd, _mm256_max_pd],
    [_mm256_min_pd, _mm256_sub_pd, _mm256_div_pd, _mm256_sqrt_pd],
    [_mm256_castpd_si256, _mm256_castsi256_pd, _mm256_and_si256, _mm256_xor_si256, _mm256_slli_epi64, _mm256_srli_epi64, 52],
    fn floor(self) -> Self = Self(_mm256_floor_pd(self.0));
    fn less(self, other: Self) -> __m256i = _mm256_castpd_si256(_mm256_cmp_pd::<_CMP_LT_OQ>(self.0, other.0));
    fn equals(self, other: Self) -> __m256i = _mm256_castpd_si256(_mm256_cmp_pd::<_CMP_EQ_OQ>(self.0, other.0));
    fn select(self, mask: __m256i, other: Self) -> Self = Self(_mm256_blendv_pd(other.0, self.0, _mm256_castsi256_pd(mask)));
    fn bits(mask: __m256i) -> u32 = _mm256_movemask_pd(_mm256_castsi256_pd(mask)).cast_unsigned();
    fn first(lanes: usize) -> __m256i =
        _mm256_cmpgt_epi64(_mm256_set1_epi64x(lanes as i64), _mm256_setr_epi64x(0, 1, 2, 3));
    fn load_masked(from: *const f64, mask: __m256i) -> Self = Self(_mm256_maskload_pd(from, mask));
    fn store_masked(self, to: *mut f64, mask: __m256i) = _mm256_maskstore_pd(to, mask, self.0);
    fn between(start: isize, end: isize) -> __m256i =
        _mm256_andnot_si256(Self::first(start as usize), Self::first(end as usize));
    fn abs(self) -> Self = Self(_mm256_andnot_pd(_mm256_set1_pd(-0.0), self.0));
    fn evens(self, other: Self) -> Self = Self(_mm256_permute4x64_pd::<0xD8>(_mm256_unpacklo_pd(self.0, other.0)));
    fn swap_pairs(self) -> Self = Self(_mm256_permute_pd::<0x5>(self.0));
    fn keep(self, mask: __m256i) -> Self = Self(_mm256_and_pd(self.0, _mm256_castsi256_pd(mask)));
    fn sum(self) -> f64 = {
        let two = _mm_add_pd(_mm256_castpd256_pd128(self.0), _mm256_extractf128_pd::<1>(self.0));
        _mm_cvtsd_f64(_mm_add_sd(two, _mm_unpackhi_pd(two, two)))
    };
    fn largest(self) -> f64 = {
        let two = _mm_max_pd(_mm256_castpd256_pd128(self.0), _mm256_extractf128_pd::<1>(self.0));
        _mm_cvtsd_f64(_mm_max_sd(two, _mm_unpackhi_pd(two, two)))
    };
}
