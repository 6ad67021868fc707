//! f16 and bf16 in registers of f32, with AVX2 and F16C.
//!
//! AVX-512's paths use these too: conversions wait for memory, and wider registers would double the kernels to compile.

use std::arch::x86_64::*;

use etalon_core::Dtype;
use half::{bf16, f16};

use super::hints::{opaque, prefetch};
use super::vector::methods;
use super::x86::F32x8;
use super::{Lanes, Vector};

type Pair = [Lanes<F32x8>; 2];
/// The numbers in a pair of registers.
pub const PAIR: usize = 16;
/// How many numbers ahead a conversion prefetches. Its callers convert piece after piece, with other work between.
const AHEAD: usize = 2048;

/// A number of 16 bits. Results are rounded to nearest, with ties to even.
///
/// # Safety
/// Each method needs the path `avx2`, and a pointer to as many numbers as its vectors have lanes.
pub trait Half: Copy + 'static {
    unsafe fn of(value: f32) -> Self;
    unsafe fn wide(self) -> f32;
    unsafe fn load(from: *const Self) -> F32x8;
    /// In whichever order is cheapest, which [`store_pair`](Half::store_pair) undoes.
    unsafe fn load_pair(from: *const Self) -> Pair;
    unsafe fn store_pair(values: Pair, to: *mut Self);
    /// With the lanes in order.
    unsafe fn store_ordered(values: Pair, to: *mut Self);
}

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

/// Converts `len` numbers, at least one, in f16, bf16 or f32, which are `step` bytes apart, to consecutive f32.
///
/// # Safety
/// The processor has the path `avx2`. Both have those numbers, aligned, and share none.
pub unsafe fn widen(dtype: Dtype, (from, step): (*const u8, isize), to: *mut f32, len: usize) {
    #[inline(always)]
    unsafe fn of<H: Half>(from: *const H, step: isize, to: *mut f32, len: usize) {
        // SAFETY: the processor has the path, and both have `len` numbers. Vectors are used only on consecutive ones,
        // and the last is moved back to end with them.
        unsafe {
            if step == 0 {
                return std::slice::from_raw_parts_mut(to, len).fill((*from).wide());
            }
            if step != 2 || len < 8 {
                for at in 0..len {
                    *to.add(at) = (*opaque(from.byte_offset(at as isize * step))).wide();
                }
                return;
            }
            for line in 0..len / 32 {
                prefetch::<true>(from.wrapping_add(32 * line + AHEAD), 1);
                for at in [0, 8, 16, 24] {
                    H::load(from.add(32 * line + at)).store(to.add(32 * line + at));
                }
            }
            for vector in len / 32 * 4..len.div_ceil(8) {
                let at = (8 * vector).min(len - 8);
                H::load(from.add(at)).store(to.add(at));
            }
        }
    }
    // SAFETY: the processor has the path, and `from` has `len` numbers of the type that the dtype names.
    unsafe {
        F32x8::enabled(
            #[inline(always)]
            || match dtype {
                Dtype::F16 => of::<f16>(from.cast(), step, to, len),
                Dtype::BF16 => of::<bf16>(from.cast(), step, to, len),
                _ => copy_words((from, step), (to.cast(), 4), len),
            },
        )
    }
}

/// The other way round. Any other dtype of four bytes keeps its bits.
///
/// # Safety
/// As for [`widen`].
pub unsafe fn narrow(dtype: Dtype, from: *const f32, (to, step): (*mut u8, isize), len: usize) {
    #[inline(always)]
    unsafe fn of<H: Half>(from: *const f32, to: *mut H, step: isize, len: usize) {
        // SAFETY: the processor has the path, and both have `len` numbers. Vectors are used only on consecutive ones,
        // and the last pair is moved back to end with them.
        unsafe {
            if step != 2 || len < PAIR {
                for at in 0..len {
                    *to.byte_offset(at as isize * step) = H::of(*opaque(from.add(at)));
                }
                return;
            }
            for pair in 0..len.div_ceil(PAIR) {
                let at = (PAIR * pair).min(len - PAIR);
                prefetch::<true>(to.wrapping_add(at + AHEAD), 1);
                H::store_ordered(
                    [Lanes::load(from.add(at), 8), Lanes::load(from.add(at + 8), 8)],
                    to.add(at),
                );
            }
        }
    }
    // SAFETY: the processor has the path, and `to` has `len` numbers of the type that the dtype names.
    unsafe {
        F32x8::enabled(
            #[inline(always)]
            || match dtype {
                Dtype::F16 => of::<f16>(from, to.cast(), step, len),
                Dtype::BF16 => of::<bf16>(from, to.cast(), step, len),
                _ => copy_words((from.cast(), 4), (to, step), len),
            },
        )
    }
}

/// Each pointer comes with the bytes between its words. It is apart from any path, whose gathers can be slower.
#[inline(never)]
unsafe fn copy_words(from: (*const u8, isize), to: (*mut u8, isize), len: usize) {
    // SAFETY: both have `len` words at their steps, and share none.
    unsafe {
        if (from.1, to.1) == (4, 4) {
            return to.0.copy_from_nonoverlapping(from.0, 4 * len);
        }
        for at in 0..len as isize {
            to.0.offset(at * to.1).copy_from_nonoverlapping(from.0.offset(at * from.1), 4);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::super::{Path, Simd};
    use super::*;

    #[test]
    fn conversions_agree_with_the_half_crate_at_and_beside_every_tie() {
        let ties = (0..1u32 << 20)
            .flat_map(|high| [0, 1, 0xFFF].map(|low| f32::from_bits(high << 12 | low)));
        let values = Vec::from_iter(ties);
        let (mut halves, mut back) = (vec![0u16; values.len()], values.clone());
        for dtype in
            [Dtype::F16, Dtype::BF16].into_iter().filter(|_| Simd::best().path() != Path::Portable)
        {
            // SAFETY: the processor has AVX2, and the three vectors have one length.
            unsafe {
                narrow(dtype, values.as_ptr(), (halves.as_mut_ptr().cast(), 2), values.len());
                widen(dtype, (halves.as_ptr().cast(), 2), back.as_mut_ptr(), values.len());
            }
            for (&value, &found) in values.iter().zip(&back) {
                let expected = if dtype == Dtype::F16 {
                    f16::from_f32(value).to_f32()
                } else {
                    bf16::from_f32(value).to_f32()
                };
                assert!(
                    found.to_bits() == expected.to_bits() || found.is_nan() && value.is_nan(),
                    "{value} in {dtype}"
                );
            }
        }
    }
}
