//! NEON, which every AArch64 has. A vector is two registers, so tiles have the shapes of AVX2's, such as 6x16.

pub mod bytes;
mod half;
mod vectors;
mod words;

use std::arch::aarch64::{float32x4_t, vzip1q_f32, vzip2q_f32};
use std::arch::{asm, is_aarch64_feature_detected};

pub use self::vectors::{F32x8, F64x4};
use self::words::NeonWords;
use super::{OnWords, Width};

pub type Words8 = NeonWords<false>;

pub const ABOUT: &str = "Etalon's own NEON kernels; simd=neondot|neon|portable";

/// The fastest first, each with whether the processor has it.
pub fn paths() -> [(&'static str, Width, bool); 2] {
    [
        ("neondot", Width::Bits256, is_aarch64_feature_detected!("dotprod")),
        ("neon", Width::Bits256, true),
    ]
}

pub fn on_words<U: OnWords>(path: &str, user: U) -> Option<U::Output> {
    Some(match path {
        "neondot" => user.call::<Words8, NeonWords<true>, NeonWords<true>>(),
        "neon" => user.call::<Words8, Words8, Words8>(),
        _ => return None,
    })
}

#[inline(always)]
pub fn prefetch_line<const NEAREST: bool>(address: *const i8) {
    // SAFETY: it reads nothing, and cannot fault.
    unsafe {
        match NEAREST {
            true => {
                asm!("prfm pldl1keep, [{}]", in(reg) address.addr(), options(nomem, nostack, preserves_flags))
            }
            false => {
                asm!("prfm pldl2keep, [{}]", in(reg) address.addr(), options(nomem, nostack, preserves_flags))
            }
        }
    }
}

/// Both registers of a vector, from an expression in the index of each.
macro_rules! both {
    (|$half:ident| $value:expr) => {
        [
            {
                let $half: usize = 0;
                $value
            },
            {
                let $half: usize = 1;
                $value
            },
        ]
    };
}
use both;

/// Four lanes of 32 bits.
pub type Quad = float32x4_t;

/// The lanes of the two in turns.
#[inline(always)]
pub fn interleave(a: Quad, b: Quad) -> [Quad; 2] {
    // SAFETY: every AArch64 has NEON.
    unsafe { [vzip1q_f32(a, b), vzip2q_f32(a, b)] }
}
