//! Vectors of AVX2 and AVX-512 behind one trait, so that each kernel is written once.

use std::arch::x86_64::*;

use super::transpose;
use crate::fast::real::Real;

/// One register of reals.
///
/// # Safety
/// Every method needs the type's instruction set, and is fast only inside [`Vector::enabled`].
/// Pointers must be valid for each lane that is not masked off; they need no alignment.
pub trait Vector: Copy {
    type Real: Real;
    type Mask: Copy;
    const LANES: usize;
    const REGISTERS: usize;
    /// The side of the square that [`Vector::transpose`] moves.
    const SQUARE: usize = 32 / size_of::<Self::Real>();

    /// Runs `work`, an `#[inline(always)]` closure, compiled for the instruction set.
    unsafe fn enabled<R>(work: impl FnOnce() -> R) -> R;
    /// Selects the first `lanes` lanes.
    unsafe fn first(lanes: usize) -> Self::Mask;
    unsafe fn splat(value: Self::Real) -> Self;
    unsafe fn load(from: *const Self::Real) -> Self;
    /// Lanes that are masked off become zero.
    unsafe fn load_masked(from: *const Self::Real, mask: Self::Mask) -> Self;
    #[inline(always)]
    unsafe fn load_some(from: *const Self::Real, mask: Option<Self::Mask>) -> Self {
        // SAFETY: the contract of the trait.
        unsafe {
            if let Some(mask) = mask { Self::load_masked(from, mask) } else { Self::load(from) }
        }
    }
    unsafe fn store(self, to: *mut Self::Real);
    unsafe fn store_masked(self, to: *mut Self::Real, mask: Self::Mask);
    /// Stores `alpha * self + beta * old`. With no beta, the old value is not read: it may be NaN.
    #[inline(always)]
    unsafe fn update(
        self,
        to: *mut Self::Real,
        mask: Option<Self::Mask>,
        alpha: Self::Real,
        beta: Option<Self::Real>,
    ) {
        // SAFETY: the contract of the trait.
        unsafe {
            let mut value = self.mul(Self::splat(alpha));
            if let Some(beta) = beta {
                value = Self::load_some(to, mask).mul_add(Self::splat(beta), value);
            }
            if let Some(mask) = mask { value.store_masked(to, mask) } else { value.store(to) }
        }
    }
    unsafe fn add(self, other: Self) -> Self;
    unsafe fn mul(self, other: Self) -> Self;
    /// `self * factor + addend`, rounded once.
    unsafe fn mul_add(self, factor: Self, addend: Self) -> Self;
    /// The sum of the lanes.
    unsafe fn sum(self) -> Self::Real;
    /// Copies a square, transposed. The strides are between its rows.
    unsafe fn transpose(
        from: *const Self::Real,
        from_stride: isize,
        to: *mut Self::Real,
        to_stride: isize,
    );
}

/// Methods whose bodies are single intrinsics.
macro_rules! methods {
    ($(fn $name:ident($($parameter:tt)*) $(-> $result:ty)? = $body:expr;)*) => {$(
        #[inline(always)]
        unsafe fn $name($($parameter)*) $(-> $result)? {
            // SAFETY: the contract of the trait.
            #[allow(unused_unsafe, reason = "some bodies are plain arithmetic")]
            unsafe { $body }
        }
    )*};
}

macro_rules! vector {
    (
        $name:ident($register:ty): [$real:ty; $lanes:literal], $registers:literal, $features:literal, $mask:ty,
        $transpose:ident, [$splat:ident, $load:ident, $store:ident, $add:ident, $mul:ident, $mul_add:ident],
        $($own:tt)*
    ) => {
        #[derive(Clone, Copy)]
        pub struct $name($register);

        impl Vector for $name {
            type Real = $real;
            type Mask = $mask;
            const LANES: usize = $lanes;
            const REGISTERS: usize = $registers;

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
                fn transpose(from: *const $real, from_stride: isize, to: *mut $real, to_stride: isize) =
                    transpose::$transpose(from, from_stride, to, to_stride);
                $($own)*
            }
        }
    };
}

vector! {
    F32x16(__m512): [f32; 16], 32, "avx512f,avx512bw,avx2,fma", __mmask16, f32_8x8,
    [_mm512_set1_ps, _mm512_loadu_ps, _mm512_storeu_ps, _mm512_add_ps, _mm512_mul_ps, _mm512_fmadd_ps],
    fn first(lanes: usize) -> __mmask16 = ((1u32 << lanes) - 1) as __mmask16;
    fn load_masked(from: *const f32, mask: __mmask16) -> Self = Self(_mm512_maskz_loadu_ps(mask, from));
    fn store_masked(self, to: *mut f32, mask: __mmask16) = _mm512_mask_storeu_ps(to, mask, self.0);
    fn sum(self) -> f32 = _mm512_reduce_add_ps(self.0);
}

vector! {
    F64x8(__m512d): [f64; 8], 32, "avx512f,avx512bw,avx2,fma", __mmask8, f64_4x4,
    [_mm512_set1_pd, _mm512_loadu_pd, _mm512_storeu_pd, _mm512_add_pd, _mm512_mul_pd, _mm512_fmadd_pd],
    fn first(lanes: usize) -> __mmask8 = ((1u32 << lanes) - 1) as __mmask8;
    fn load_masked(from: *const f64, mask: __mmask8) -> Self = Self(_mm512_maskz_loadu_pd(mask, from));
    fn store_masked(self, to: *mut f64, mask: __mmask8) = _mm512_mask_storeu_pd(to, mask, self.0);
    fn sum(self) -> f64 = _mm512_reduce_add_pd(self.0);
}

vector! {
    F32x8(__m256): [f32; 8], 16, "avx2,fma", __m256i, f32_8x8,
    [_mm256_set1_ps, _mm256_loadu_ps, _mm256_storeu_ps, _mm256_add_ps, _mm256_mul_ps, _mm256_fmadd_ps],
    fn first(lanes: usize) -> __m256i =
        _mm256_cmpgt_epi32(_mm256_set1_epi32(lanes as i32), _mm256_setr_epi32(0, 1, 2, 3, 4, 5, 6, 7));
    fn load_masked(from: *const f32, mask: __m256i) -> Self = Self(_mm256_maskload_ps(from, mask));
    fn store_masked(self, to: *mut f32, mask: __m256i) = _mm256_maskstore_ps(to, mask, self.0);
    fn sum(self) -> f32 = {
        let four = _mm_add_ps(_mm256_castps256_ps128(self.0), _mm256_extractf128_ps::<1>(self.0));
        let two = _mm_add_ps(four, _mm_movehl_ps(four, four));
        _mm_cvtss_f32(_mm_add_ss(two, _mm_movehdup_ps(two)))
    };
}

vector! {
    F64x4(__m256d): [f64; 4], 16, "avx2,fma", __m256i, f64_4x4,
    [_mm256_set1_pd, _mm256_loadu_pd, _mm256_storeu_pd, _mm256_add_pd, _mm256_mul_pd, _mm256_fmadd_pd],
    fn first(lanes: usize) -> __m256i =
        _mm256_cmpgt_epi64(_mm256_set1_epi64x(lanes as i64), _mm256_setr_epi64x(0, 1, 2, 3));
    fn load_masked(from: *const f64, mask: __m256i) -> Self = Self(_mm256_maskload_pd(from, mask));
    fn store_masked(self, to: *mut f64, mask: __m256i) = _mm256_maskstore_pd(to, mask, self.0);
    fn sum(self) -> f64 = {
        let two = _mm_add_pd(_mm256_castpd256_pd128(self.0), _mm256_extractf128_pd::<1>(self.0));
        _mm_cvtsd_f64(_mm_add_sd(two, _mm_unpackhi_pd(two, two)))
    };
}
