//! The words of NEON, with or without its dot-product instructions.

use std::arch::aarch64::*;
use std::arch::asm;

use super::both;
use super::half::f16_as_f32;
use crate::fast::simd::Words;
use crate::fast::simd::vector::methods;

#[derive(Clone, Copy)]
#[repr(transparent)]
pub struct NeonWords<const DOT: bool>([int32x4_t; 2]);

#[inline(never)]
#[target_feature(enable = "dotprod")]
fn with_dotprod<R>(work: impl FnOnce() -> R) -> R {
    work()
}

/// Its intrinsic is not stable.
#[inline]
#[target_feature(enable = "dotprod")]
fn sdot(mut sums: int32x4_t, a: int32x4_t, b: int32x4_t) -> int32x4_t {
    // SAFETY: it only computes on registers.
    unsafe {
        asm!("sdot {:v}.4s, {:v}.16b, {:v}.16b", inout(vreg) sums, in(vreg) a, in(vreg) b, options(pure, nomem, nostack))
    };
    sums
}

impl<const DOT: bool> NeonWords<DOT> {
    methods! {
        fn of(floats: [float32x4_t; 2]) -> Self = Self(both!(|half| vreinterpretq_s32_f32(floats[half])));
        fn floats(self, half: usize) -> float32x4_t = vreinterpretq_f32_s32(self.0[half]);
        fn of_i16(shorts: [int16x8_t; 2]) -> Self = Self(both!(|half| vreinterpretq_s32_s16(shorts[half])));
        fn shorts(self, half: usize) -> int16x8_t = vreinterpretq_s16_s32(self.0[half]);
        fn widened(bytes: int8x16_t) -> Self = Self::of_i16([vmovl_s8(vget_low_s8(bytes)), vmovl_high_s8(bytes)]);
    }
}

impl<const DOT: bool> Words for NeonWords<DOT> {
    const LANES: usize = 8;
    const REGISTERS: usize = 16;
    const VNNI: bool = DOT;
    const SDOT: bool = DOT;
    const BF16: bool = false;

    #[inline(always)]
    unsafe fn enabled<R>(work: impl FnOnce() -> R) -> R {
        // SAFETY: the processor has the extension if the type names it.
        if const { DOT } { unsafe { with_dotprod(work) } } else { work() }
    }

    methods! {
        fn splat(word: u32) -> Self = Self([vdupq_n_s32(word.cast_signed()); 2]);
        fn load(from: *const u8) -> Self = from.cast::<Self>().read_unaligned();
        fn store(self, to: *mut u8) = to.cast::<Self>().write_unaligned(self);
        fn load_i8_as_i32(from: *const u8) -> Self = {
            let shorts = vmovl_s8(vld1_s8(from.cast()));
            Self([vmovl_s16(vget_low_s16(shorts)), vmovl_high_s16(shorts)])
        };
        fn load_i8_as_i16(from: *const u8) -> Self = Self::widened(vld1q_s8(from.cast()));
        fn interleave_i8_as_i16(low: *const u8, high: *const u8) -> Self = {
            let zipped = vzip_s8(vld1_s8(low.cast()), vld1_s8(high.cast()));
            Self::widened(vcombine_s8(zipped.0, zipped.1))
        };
        fn load_u16_as_u32(from: *const u8) -> Self =
            Self(both!(|half| vreinterpretq_s32_u32(vmovl_u16(vreinterpret_u16_u8(vld1_u8(from.add(8 * half)))))));
        fn load_f16_as_f32(from: *const u8) -> Self =
            Self::of(both!(|half| f16_as_f32(vreinterpret_u16_u8(vld1_u8(from.add(8 * half))))));
        fn load_bf16_as_f32(from: *const u8) -> Self = Self::load_u16_as_u32(from).shift_left(16);
        fn and(self, other: Self) -> Self = Self(both!(|half| vandq_s32(self.0[half], other.0[half])));
        fn or(self, other: Self) -> Self = Self(both!(|half| vorrq_s32(self.0[half], other.0[half])));
        fn xor(self, other: Self) -> Self = Self(both!(|half| veorq_s32(self.0[half], other.0[half])));
        fn shift_left(self, bits: u32) -> Self = Self(both!(|half| vshlq_s32(self.0[half], vdupq_n_s32(bits.cast_signed()))));
        fn shift_right(self, bits: u32) -> Self = Self(both!(|half| {
            vreinterpretq_s32_u32(vshlq_u32(vreinterpretq_u32_s32(self.0[half]), vdupq_n_s32(-bits.cast_signed())))
        }));
        fn pick_bytes(self, indices: Self) -> Self = Self(both!(|half| {
            vreinterpretq_s32_u8(vqtbl1q_u8(vreinterpretq_u8_s32(self.0[half]), vreinterpretq_u8_s32(indices.0[half])))
        }));
        fn add_i32(self, other: Self) -> Self = Self(both!(|half| vaddq_s32(self.0[half], other.0[half])));
        fn mul_i32(self, other: Self) -> Self = Self(both!(|half| vmulq_s32(self.0[half], other.0[half])));
        fn dot_i16(self, other: Self) -> Self = Self(both!(|half| {
            let (a, b) = (self.shorts(half), other.shorts(half));
            vpaddq_s32(vmull_s16(vget_low_s16(a), vget_low_s16(b)), vmull_high_s16(a, b))
        }));
        fn dot_bytes(self, unsigned: Self, signed: Self) -> Self = if const { DOT } {
            // The unsigned bytes less 128 are signed ones, and a second product puts that back.
            let least = Self::splat(0x8080_8080);
            let (sums, excess) = (self.dot_signed_bytes(unsigned.xor(least), signed), Self::splat(0).dot_signed_bytes(least, signed));
            Self(both!(|half| vsubq_s32(sums.0[half], excess.0[half])))
        } else {
            let (even, odd) = (unsigned.and(Self::splat(0x00FF_00FF)), unsigned.shift_right(8).and(Self::splat(0x00FF_00FF)));
            Self::of_i16(both!(|half| {
                let b = signed.shorts(half);
                let low = vmulq_s16(even.shorts(half), vshrq_n_s16::<8>(vshlq_n_s16::<8>(b)));
                vaddq_s16(self.shorts(half), vqaddq_s16(low, vmulq_s16(odd.shorts(half), vshrq_n_s16::<8>(b))))
            }))
        };
        fn dot_signed_bytes(self, a: Self, b: Self) -> Self = Self(both!(|half| sdot(self.0[half], a.0[half], b.0[half])));
        fn dot_bf16(self, _: Self, _: Self) -> Self = unreachable!("no path uses Arm's BF16");
        fn i32_as_f32(self) -> Self = Self::of(both!(|half| vcvtq_f32_s32(self.0[half])));
        fn mul_f32(self, other: Self) -> Self = Self::of(both!(|half| vmulq_f32(self.floats(half), other.floats(half))));
        fn mul_add_f32(self, factor: Self, addend: Self) -> Self =
            Self::of(both!(|half| vfmaq_f32(addend.floats(half), self.floats(half), factor.floats(half))));
        fn sum_i32(self) -> i32 = vaddvq_s32(vaddq_s32(self.0[0], self.0[1]));
        fn sum_f32(self) -> f32 = vaddvq_f32(vaddq_f32(self.floats(0), self.floats(1)));
        fn pinned(self) -> Self = Self(both!(|half| {
            let mut value = self.0[half];
            asm!("/* {:v} */", inout(vreg) value, options(nomem, nostack, preserves_flags));
            value
        }));
    }
}
