//! f16 and bf16 in registers of f32.
//!
//! AVX-512's paths use these too: conversions wait for memory, and wider registers would double the kernels to compile.

use etalon_core::Dtype;
use half::{bf16, f16};

use super::hints::{opaque, prefetch};
use super::{F32x8, Lanes, Vector};

pub type Pair = [Lanes<F32x8>; 2];
/// The numbers in a pair of registers.
pub const PAIR: usize = 16;
/// How many numbers ahead a conversion prefetches. Its callers convert piece after piece, with other work between.
const AHEAD: usize = 2048;

/// A number of 16 bits. Results are rounded to nearest, with ties to even.
///
/// # Safety
/// Each method needs `F32x8`, and a pointer to as many numbers as its vectors have lanes.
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

/// Converts `len` numbers, at least one, in f16, bf16 or f32, which are `step` bytes apart, to consecutive f32.
///
/// # Safety
/// The processor has `F32x8`. Both have those numbers, aligned, and share none.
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
    use super::super::Simd;
    use super::*;

    #[test]
    fn conversions_agree_with_the_half_crate_at_and_beside_every_tie() {
        let ties = (0..1u32 << 20)
            .flat_map(|high| [0, 1, 0xFFF].map(|low| f32::from_bits(high << 12 | low)));
        let values = Vec::from_iter(ties);
        let (mut halves, mut back) = (vec![0u16; values.len()], values.clone());
        for dtype in [Dtype::F16, Dtype::BF16].into_iter().filter(|_| !Simd::best().is_portable()) {
            // SAFETY: the processor has `F32x8`, and the three vectors have one length.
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
