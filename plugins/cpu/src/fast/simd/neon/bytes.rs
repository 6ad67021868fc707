//! Rounding to bytes, and sums of them, as x86's module of this name defines them.

use std::arch::aarch64::*;
use std::mem::transmute;

use super::{F32x8, Words8, both};
use crate::fast::simd::{Convert, Lanes};

impl Convert for F32x8 {
    type Words = Words8;

    #[inline(always)]
    fn round_to_bytes(real: [Lanes<F32x8>; 2], zero: i8) -> [i8; 16] {
        // SAFETY: every AArch64 has NEON, and the bytes fill two half registers.
        unsafe {
            transmute::<[int8x8_t; 2], [i8; 16]>(both!(|half| {
                let Lanes(F32x8([low, high])) = real[half];
                let shorts = vqmovn_high_s32(vqmovn_s32(vcvtnq_s32_f32(low)), vcvtnq_s32_f32(high));
                vqmovn_s16(vqaddq_s16(shorts, vdupq_n_s16(zero.into())))
            }))
        }
    }
}

#[inline(always)]
pub fn round_small_to_bytes([a, b, c, d]: [Lanes<F32x8>; 4]) -> [i8; 32] {
    bytemuck::cast([F32x8::round_to_bytes([a, b], 0), F32x8::round_to_bytes([c, d], 0)])
}

/// # Safety
/// It needs nothing here.
#[inline(always)]
pub unsafe fn sums(codes: [i8; 32], factor: i16, is_wide: bool) -> [i32; 3] {
    // SAFETY: each half of the bytes fills a register.
    let [first, second] = both!(|half| unsafe {
        let pairs = vpaddlq_s8(vld1q_s8(codes.as_ptr().add(16 * half)));
        [
            vaddv_s16(vget_low_s16(vuzp1q_s16(pairs, pairs))),
            vaddv_s16(vget_low_s16(vuzp2q_s16(pairs, pairs))),
        ]
    });
    [first, second, both!(|half| first[half] + second[half])].map(|[low, high]| match is_wide {
        true => i32::from(low + high) * i32::from(factor),
        false => bytemuck::cast([low.wrapping_mul(factor), high.wrapping_mul(factor)]),
    })
}

/// # Safety
/// So many vectors can be read.
#[inline(always)]
pub unsafe fn largest_magnitude(values: *const f32, vectors: usize) -> f32 {
    // SAFETY: each vector is two registers. `fmax` keeps a NaN.
    unsafe {
        let magnitudes = (0..2 * vectors).map(|at| vabsq_f32(vld1q_f32(values.add(4 * at))));
        vmaxvq_f32(magnitudes.fold(vdupq_n_f32(0.0), |most, own| vmaxq_f32(most, own)))
    }
}
