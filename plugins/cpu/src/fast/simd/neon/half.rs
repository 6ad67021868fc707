//! f16 and bf16 with NEON.

use std::arch::aarch64::*;
use std::arch::asm;

use half::{bf16, f16};

use super::{F32x8, both};
use crate::fast::simd::Lanes;
use crate::fast::simd::half::{Half, Pair};
use crate::fast::simd::vector::methods;

/// The intrinsics for these two need the extension for arithmetic in f16, which the instructions do not.
#[inline(always)]
pub fn f16_as_f32(halves: uint16x4_t) -> float32x4_t {
    let wide;
    // SAFETY: it only converts a register.
    unsafe {
        asm!("fcvtl {:v}.4s, {:v}.4h", lateout(vreg) wide, in(vreg) halves, options(pure, nomem, nostack))
    };
    wide
}

#[inline(always)]
fn f32_as_f16(wide: float32x4_t) -> uint16x4_t {
    let halves;
    // SAFETY: it only converts a register.
    unsafe {
        asm!("fcvtn {:v}.4h, {:v}.4s", lateout(vreg) halves, in(vreg) wide, options(pure, nomem, nostack))
    };
    halves
}

#[inline(always)]
fn bf16_as_f32(halves: uint16x4_t) -> float32x4_t {
    // SAFETY: every AArch64 has NEON.
    unsafe { vreinterpretq_f32_u32(vshll_n_u16::<16>(halves)) }
}

#[inline(always)]
fn f32_as_bf16(wide: float32x4_t) -> uint16x4_t {
    // SAFETY: every AArch64 has NEON.
    unsafe {
        let bits = vreinterpretq_u32_f32(wide);
        let odd = vandq_u32(vshrq_n_u32::<16>(bits), vdupq_n_u32(1));
        let sum = vaddq_u32(vaddq_u32(bits, vdupq_n_u32(0x7FFF)), odd);
        // The carry could turn a NaN into zero or an infinity. All ones are a NaN.
        vshrn_n_u32::<16>(vornq_u32(sum, vceqq_f32(wide, wide)))
    }
}

macro_rules! half {
    ($type:ident, $widen:ident, $narrow:ident) => {
        impl Half for $type {
            methods! {
                fn of(value: f32) -> Self = Self::from_bits(vget_lane_u16::<0>($narrow(vdupq_n_f32(value))));
                fn wide(self) -> f32 = vgetq_lane_f32::<0>($widen(vdup_n_u16(self.to_bits())));
                fn load(from: *const Self) -> F32x8 = F32x8(both!(|half| $widen(vld1_u16(from.add(4 * half).cast()))));
                fn load_pair(from: *const Self) -> Pair = both!(|half| Lanes(Self::load(from.add(8 * half))));
                fn store_pair(values: Pair, to: *mut Self) = _ = both!(|half| {
                    let Lanes(F32x8([low, high])) = values[half];
                    vst1q_u16(to.add(8 * half).cast(), vcombine_u16($narrow(low), $narrow(high)))
                });
                fn store_ordered(values: Pair, to: *mut Self) = Self::store_pair(values, to);
            }
        }
    };
}

half!(f16, f16_as_f32, f32_as_f16);
half!(bf16, bf16_as_f32, f32_as_bf16);
