//! The vectors of NEON.

use std::arch::aarch64::*;
use std::mem::transmute;

use super::both;
use crate::fast::simd::vector::methods;
use crate::fast::simd::{Vector, square};

macro_rules! vector {
    (
        $name:ident($register:ty): [$real:ty; $lanes:literal], $bits:ty: [$word:ty; $($lane:literal)+],
        [$splat:ident, $load:ident, $store:ident, $add:ident, $sub:ident, $mul:ident, $div:ident, $mul_add:ident],
        [$abs:ident, $sqrt:ident, $floor:ident, $less:ident, $equals:ident, $select:ident, $evens:ident, $sum:ident],
        [$to_bits:ident, $from_bits:ident, $and:ident, $xor:ident, $left:ident, $right:ident, $mantissa:literal],
        [$largest:ident, $sum_bits:ident, $swap_pairs:expr]
    ) => {
        #[derive(Clone, Copy)]
        #[repr(transparent)]
        pub struct $name(pub(super) [$register; 2]);

        impl Vector for $name {
            type Real = $real;
            type Mask = [$bits; 2];
            const LANES: usize = $lanes;
            const REGISTERS: usize = 16;
            const FUSED: bool = true;
            const PREFETCHES: bool = true;

            // One copy of each kernel.
            #[inline(never)]
            unsafe fn enabled<R>(work: impl FnOnce() -> R) -> R {
                work()
            }

            methods! {
                fn first(lanes: usize) -> Self::Mask = Self::between(0, lanes as isize);
                fn between(start: isize, end: isize) -> Self::Mask =
                    transmute::<[$word; $lanes], Self::Mask>([$(<$word>::from((start <= $lane) & ($lane < end)).wrapping_neg()),+]);
                fn splat(value: $real) -> Self = Self([$splat(value); 2]);
                fn load(from: *const $real) -> Self = Self(both!(|half| $load(from.add(half * $lanes / 2))));
                fn store(self, to: *mut $real) = _ = both!(|half| $store(to.add(half * $lanes / 2), self.0[half]));
                // NEON has no masked loads or stores.
                fn load_masked(from: *const $real, mask: Self::Mask) -> Self = match Self::bits(mask) {
                    bits if bits + 1 == 1 << $lanes => Self::load(from),
                    bits => transmute::<[$real; $lanes], Self>([$(if bits >> $lane & 1 == 1 { *from.wrapping_add($lane) } else { 0.0 }),+]),
                };
                fn store_masked(self, to: *mut $real, mask: Self::Mask) = match Self::bits(mask) {
                    bits if bits + 1 == 1 << $lanes => self.store(to),
                    bits => {
                        let lanes = transmute::<Self, [$real; $lanes]>(self);
                        $(if bits >> $lane & 1 == 1 { *to.wrapping_add($lane) = lanes[$lane] })+
                    }
                };
                fn add(self, other: Self) -> Self = Self(both!(|half| $add(self.0[half], other.0[half])));
                fn sub(self, other: Self) -> Self = Self(both!(|half| $sub(self.0[half], other.0[half])));
                fn mul(self, other: Self) -> Self = Self(both!(|half| $mul(self.0[half], other.0[half])));
                fn div(self, other: Self) -> Self = Self(both!(|half| $div(self.0[half], other.0[half])));
                fn mul_add(self, factor: Self, addend: Self) -> Self =
                    Self(both!(|half| $mul_add(addend.0[half], self.0[half], factor.0[half])));
                fn abs(self) -> Self = Self(both!(|half| $abs(self.0[half])));
                fn sqrt(self) -> Self = Self(both!(|half| $sqrt(self.0[half])));
                fn floor(self) -> Self = Self(both!(|half| $floor(self.0[half])));
                // `fmax` and `fmin` would give NaN if either is.
                fn max(self, other: Self) -> Self = self.select(other.less(self), other);
                fn min(self, other: Self) -> Self = self.select(self.less(other), other);
                fn and(self, other: Self) -> Self = other.keep(both!(|half| $to_bits(self.0[half])));
                fn xor(self, other: Self) -> Self =
                    Self(both!(|half| $from_bits($xor($to_bits(self.0[half]), $to_bits(other.0[half])))));
                fn shift_up(self) -> Self = Self(both!(|half| $from_bits($left::<$mantissa>($to_bits(self.0[half])))));
                fn shift_down(self) -> Self = Self(both!(|half| $from_bits($right::<$mantissa>($to_bits(self.0[half])))));
                fn less(self, other: Self) -> Self::Mask = both!(|half| $less(self.0[half], other.0[half]));
                fn equals(self, other: Self) -> Self::Mask = both!(|half| $equals(self.0[half], other.0[half]));
                fn select(self, mask: Self::Mask, other: Self) -> Self =
                    Self(both!(|half| $select(mask[half], self.0[half], other.0[half])));
                fn keep(self, mask: Self::Mask) -> Self = Self(both!(|half| $from_bits($and($to_bits(self.0[half]), mask[half]))));
                fn bits(mask: Self::Mask) -> u32 = {
                    let places = transmute::<[$word; $lanes], Self::Mask>([$(1 << $lane),+]);
                    $sum_bits($xor($and(mask[0], places[0]), $and(mask[1], places[1]))) as _
                };
                fn evens(self, other: Self) -> Self = Self([$evens(self.0[0], self.0[1]), $evens(other.0[0], other.0[1])]);
                fn swap_pairs(self) -> Self = Self(both!(|half| $swap_pairs(self.0[half])));
                fn sum(self) -> $real = $sum($add(self.0[0], self.0[1]));
                fn largest(self) -> $real = $largest(self.0[0]).max($largest(self.0[1]));
            }

            #[inline(always)]
            unsafe fn transpose<E: Copy>(from: *const E, from_stride: isize, to: *mut E, to_stride: isize) {
                // SAFETY: both pointers are valid for a whole square.
                unsafe { transpose(from, from_stride, to, to_stride) }
            }
        }
    };
}

vector! {
    F32x8(float32x4_t): [f32; 8], uint32x4_t: [u32; 0 1 2 3 4 5 6 7],
    [vdupq_n_f32, vld1q_f32, vst1q_f32, vaddq_f32, vsubq_f32, vmulq_f32, vdivq_f32, vfmaq_f32],
    [vabsq_f32, vsqrtq_f32, vrndmq_f32, vcltq_f32, vceqq_f32, vbslq_f32, vuzp1q_f32, vaddvq_f32],
    [vreinterpretq_u32_f32, vreinterpretq_f32_u32, vandq_u32, veorq_u32, vshlq_n_u32, vshrq_n_u32, 23],
    [vmaxvq_f32, vaddvq_u32, vrev64q_f32]
}

vector! {
    F64x4(float64x2_t): [f64; 4], uint64x2_t: [u64; 0 1 2 3],
    [vdupq_n_f64, vld1q_f64, vst1q_f64, vaddq_f64, vsubq_f64, vmulq_f64, vdivq_f64, vfmaq_f64],
    [vabsq_f64, vsqrtq_f64, vrndmq_f64, vcltq_f64, vceqq_f64, vbslq_f64, vuzp1q_f64, vaddvq_f64],
    [vreinterpretq_u64_f64, vreinterpretq_f64_u64, vandq_u64, veorq_u64, vshlq_n_u64, vshrq_n_u64, 52],
    [vmaxvq_f64, vaddvq_u64, |pair| vextq_f64::<1>(pair, pair)]
}

/// # Safety
/// Both pointers are valid for a whole square.
#[inline(always)]
unsafe fn transpose<E: Copy>(from: *const E, from_stride: isize, to: *mut E, to_stride: isize) {
    // Elements of four bytes move as four squares of 4x4.
    let (side, step) = (square::<E>() as isize, if size_of::<E>() == 4 { 4 } else { 1 });
    for row in (0..side).step_by(step) {
        for column in (0..side).step_by(step) {
            // SAFETY: each part lies within both squares, and shuffles keep every bit.
            unsafe {
                let (from, to) =
                    (from.offset(row * from_stride + column), to.offset(column * to_stride + row));
                if step == 1 {
                    *to = *from;
                    continue;
                }
                let [a, b, c, d] =
                    [0, 1, 2, 3].map(|at| vld1q_u32(from.offset(at * from_stride).cast()));
                let (even, odd) = (vzipq_u32(a, c), vzipq_u32(b, d));
                let (low, high) = (vzipq_u32(even.0, odd.0), vzipq_u32(even.1, odd.1));
                for (at, line) in (0..).zip([low.0, low.1, high.0, high.1]) {
                    vst1q_u32(to.offset(at * to_stride).cast(), line);
                }
            }
        }
    }
}
