//! The words of AVX2 and AVX-512.

use std::arch::asm;
use std::arch::x86_64::*;
use std::mem::transmute;

use crate::fast::simd::vector::methods;
use crate::fast::simd::{Vector, Words};

#[derive(Clone, Copy)]
pub struct Avx2Words(__m256i);

/// With BF16, the processor has VNNI too.
#[derive(Clone, Copy)]
pub struct Avx512Words<const VNNI: bool, const BF16: bool>(__m512i);

macro_rules! compiled_for {
    ($($name:ident: $features:literal,)+) => {$(
        #[inline]
        #[target_feature(enable = $features)]
        fn $name<R>(work: impl FnOnce() -> R) -> R {
            work()
        }
    )+};
}
compiled_for! {
    avx2: "avx2,fma,f16c,bmi1,bmi2",
    avx512: "avx512f,avx512bw,avx2,fma,f16c,bmi1,bmi2",
    avx512_vnni: "avx512vnni,avx512f,avx512bw,avx2,fma,f16c,bmi1,bmi2",
    avx512_bf16: "avx512bf16,avx512vnni,avx512f,avx512bw,avx2,fma,f16c,bmi1,bmi2",
}

macro_rules! pin {
    ($name:ident, $register:ty, $class:ident, $feature:literal) => {
        #[inline]
        #[target_feature(enable = $feature)]
        fn $name(mut value: $register) -> $register {
            // SAFETY: there is no instruction.
            unsafe { asm!("/* {} */", inout($class) value, options(nomem, nostack, preserves_flags)) };
            value
        }
    };
}
pin!(pin_256, __m256i, ymm_reg, "avx");
pin!(pin_512, __m512i, zmm_reg, "avx512f");

impl Avx2Words {
    methods! {
        fn of(floats: __m256) -> Self = Self(_mm256_castps_si256(floats));
        fn floats(self) -> __m256 = _mm256_castsi256_ps(self.0);
    }
}

impl Words for Avx2Words {
    const LANES: usize = 8;
    const REGISTERS: usize = 16;
    const VNNI: bool = false;
    const BF16: bool = false;

    #[inline(always)]
    unsafe fn enabled<R>(work: impl FnOnce() -> R) -> R {
        // SAFETY: the processor has the path `avx2`, which has these features.
        unsafe { avx2(work) }
    }

    methods! {
        fn splat(word: u32) -> Self = Self(_mm256_set1_epi32(word.cast_signed()));
        fn load(from: *const u8) -> Self = Self(_mm256_loadu_si256(from.cast()));
        fn store(self, to: *mut u8) = _mm256_storeu_si256(to.cast(), self.0);
        fn load_i8_as_i32(from: *const u8) -> Self = Self(_mm256_cvtepi8_epi32(_mm_loadu_si64(from)));
        fn load_i8_as_i16(from: *const u8) -> Self = Self(_mm256_cvtepi8_epi16(_mm_loadu_si128(from.cast())));
        fn interleave_i8_as_i16(low: *const u8, high: *const u8) -> Self =
            Self(_mm256_cvtepi8_epi16(_mm_unpacklo_epi8(_mm_loadu_si64(low), _mm_loadu_si64(high))));
        fn load_u16_as_u32(from: *const u8) -> Self = Self(_mm256_cvtepu16_epi32(_mm_loadu_si128(from.cast())));
        fn load_f16_as_f32(from: *const u8) -> Self = Self::of(_mm256_cvtph_ps(_mm_loadu_si128(from.cast())));
        fn load_bf16_as_f32(from: *const u8) -> Self = Self::load_u16_as_u32(from).shift_left(16);
        fn and(self, other: Self) -> Self = Self(_mm256_and_si256(self.0, other.0));
        fn or(self, other: Self) -> Self = Self(_mm256_or_si256(self.0, other.0));
        fn xor(self, other: Self) -> Self = Self(_mm256_xor_si256(self.0, other.0));
        fn shift_left(self, bits: u32) -> Self = Self(_mm256_sllv_epi32(self.0, Self::splat(bits).0));
        fn shift_right(self, bits: u32) -> Self = Self(_mm256_srlv_epi32(self.0, Self::splat(bits).0));
        fn pick_bytes(self, indices: Self) -> Self = Self(_mm256_shuffle_epi8(self.0, indices.0));
        fn add_i32(self, other: Self) -> Self = Self(_mm256_add_epi32(self.0, other.0));
        fn mul_i32(self, other: Self) -> Self = Self(_mm256_mullo_epi32(self.0, other.0));
        fn dot_i16(self, other: Self) -> Self = Self(_mm256_madd_epi16(self.0, other.0));
        fn dot_bytes(self, unsigned: Self, signed: Self) -> Self =
            Self(_mm256_add_epi16(self.0, _mm256_maddubs_epi16(unsigned.0, signed.0)));
        fn dot_bf16(self, _: Self, _: Self) -> Self = unreachable!("AVX2 has no BF16");
        fn i32_as_f32(self) -> Self = Self::of(_mm256_cvtepi32_ps(self.0));
        fn mul_f32(self, other: Self) -> Self = Self::of(_mm256_mul_ps(self.floats(), other.floats()));
        fn mul_add_f32(self, factor: Self, addend: Self) -> Self =
            Self::of(_mm256_fmadd_ps(self.floats(), factor.floats(), addend.floats()));
        fn sum_i32(self) -> i32 = {
            let four = _mm_add_epi32(_mm256_castsi256_si128(self.0), _mm256_extracti128_si256::<1>(self.0));
            let two = _mm_add_epi32(four, _mm_shuffle_epi32::<0xEE>(four));
            _mm_cvtsi128_si32(_mm_add_epi32(two, _mm_shuffle_epi32::<0x55>(two)))
        };
        fn sum_f32(self) -> f32 = super::F32x8(self.floats()).sum();
        fn pinned(self) -> Self = Self(pin_256(self.0));
    }
}

impl<const VNNI: bool, const BF16: bool> Avx512Words<VNNI, BF16> {
    methods! {
        fn of(floats: __m512) -> Self = Self(_mm512_castps_si512(floats));
        fn floats(self) -> __m512 = _mm512_castsi512_ps(self.0);
        fn halves(self) -> __m512bh = transmute::<__m512i, __m512bh>(self.0);
    }
}

impl<const VNNI: bool, const BF16: bool> Words for Avx512Words<VNNI, BF16> {
    const LANES: usize = 16;
    const REGISTERS: usize = 32;
    const VNNI: bool = VNNI;
    const BF16: bool = BF16;

    #[inline(always)]
    unsafe fn enabled<R>(work: impl FnOnce() -> R) -> R {
        // SAFETY: the processor has the path `avx512` and the extensions that the type names, and so these features.
        unsafe {
            if const { BF16 } {
                avx512_bf16(work)
            } else if const { VNNI } {
                avx512_vnni(work)
            } else {
                avx512(work)
            }
        }
    }

    methods! {
        fn splat(word: u32) -> Self = Self(_mm512_set1_epi32(word.cast_signed()));
        fn load(from: *const u8) -> Self = Self(_mm512_loadu_si512(from.cast()));
        fn store(self, to: *mut u8) = _mm512_storeu_si512(to.cast(), self.0);
        fn load_i8_as_i32(from: *const u8) -> Self = Self(_mm512_cvtepi8_epi32(_mm_loadu_si128(from.cast())));
        fn load_i8_as_i16(from: *const u8) -> Self = Self(_mm512_cvtepi8_epi16(_mm256_loadu_si256(from.cast())));
        fn interleave_i8_as_i16(low: *const u8, high: *const u8) -> Self =
            Self::load_i8_as_i32(low).and(Self::splat(0xFFFF)).or(Self::load_i8_as_i32(high).shift_left(16));
        fn load_u16_as_u32(from: *const u8) -> Self = Self(_mm512_cvtepu16_epi32(_mm256_loadu_si256(from.cast())));
        fn load_f16_as_f32(from: *const u8) -> Self = Self::of(_mm512_cvtph_ps(_mm256_loadu_si256(from.cast())));
        fn load_bf16_as_f32(from: *const u8) -> Self = Self::load_u16_as_u32(from).shift_left(16);
        fn and(self, other: Self) -> Self = Self(_mm512_and_si512(self.0, other.0));
        fn or(self, other: Self) -> Self = Self(_mm512_or_si512(self.0, other.0));
        fn xor(self, other: Self) -> Self = Self(_mm512_xor_si512(self.0, other.0));
        fn shift_left(self, bits: u32) -> Self = Self(_mm512_sllv_epi32(self.0, Self::splat(bits).0));
        fn shift_right(self, bits: u32) -> Self = Self(_mm512_srlv_epi32(self.0, Self::splat(bits).0));
        fn pick_bytes(self, indices: Self) -> Self = Self(_mm512_shuffle_epi8(self.0, indices.0));
        fn add_i32(self, other: Self) -> Self = Self(_mm512_add_epi32(self.0, other.0));
        fn mul_i32(self, other: Self) -> Self = Self(_mm512_mullo_epi32(self.0, other.0));
        fn dot_i16(self, other: Self) -> Self = Self(_mm512_madd_epi16(self.0, other.0));
        fn dot_bytes(self, unsigned: Self, signed: Self) -> Self = Self(if const { VNNI } {
            _mm512_dpbusd_epi32(self.0, unsigned.0, signed.0)
        } else {
            _mm512_add_epi16(self.0, _mm512_maddubs_epi16(unsigned.0, signed.0))
        });
        fn dot_bf16(self, a: Self, b: Self) -> Self = Self::of(_mm512_dpbf16_ps(self.floats(), a.halves(), b.halves()));
        fn i32_as_f32(self) -> Self = Self::of(_mm512_cvtepi32_ps(self.0));
        fn mul_f32(self, other: Self) -> Self = Self::of(_mm512_mul_ps(self.floats(), other.floats()));
        fn mul_add_f32(self, factor: Self, addend: Self) -> Self =
            Self::of(_mm512_fmadd_ps(self.floats(), factor.floats(), addend.floats()));
        fn sum_i32(self) -> i32 = _mm512_reduce_add_epi32(self.0);
        fn sum_f32(self) -> f32 = _mm512_reduce_add_ps(self.floats());
        fn pinned(self) -> Self = Self(pin_512(self.0));
    }
}
