//! AVX2 and AVX-512.

pub mod bytes;
mod half;
mod transpose;
mod vectors;
mod words;

use std::arch::x86_64::{
    __m128, _MM_HINT_T0, _MM_HINT_T1, _mm_prefetch, _mm_unpackhi_ps, _mm_unpacklo_ps,
};

pub use self::vectors::{F32x8, F32x16, F64x4, F64x8};
pub use self::words::Avx2Words as Words8;
use self::words::Avx512Words;
use super::{OnWords, Width};

pub const ABOUT: &str =
    "Etalon's own AVX-512 and AVX2 kernels; simd=avx512bf16|avx512vnni|avx512|avx2|portable";

/// The fastest first, each with whether the processor has it.
pub fn paths() -> [(&'static str, Width, bool); 4] {
    macro_rules! has {
        ($($feature:tt)+) => { $(is_x86_feature_detected!($feature))&&+ };
    }
    let avx2 = has!("avx2" "fma" "f16c" "bmi1" "bmi2");
    let avx512 = avx2 && has!("avx512f" "avx512bw");
    [
        ("avx512bf16", Width::Bits512, avx512 && has!("avx512vnni" "avx512bf16")),
        ("avx512vnni", Width::Bits512, avx512 && has!("avx512vnni")),
        ("avx512", Width::Bits512, avx512),
        ("avx2", Width::Bits256, avx2),
    ]
}

pub fn on_words<U: OnWords>(path: &str, user: U) -> Option<U::Output> {
    type Plain = Avx512Words<false, false>;
    type Vnni = Avx512Words<true, false>;
    Some(match path {
        "avx512bf16" => user.call::<Plain, Vnni, Avx512Words<true, true>>(),
        "avx512vnni" => user.call::<Plain, Vnni, Vnni>(),
        "avx512" => user.call::<Plain, Plain, Plain>(),
        "avx2" => user.call::<Words8, Words8, Words8>(),
        _ => return None,
    })
}

#[inline(always)]
pub fn prefetch_line<const NEAREST: bool>(address: *const i8) {
    // SAFETY: every x86-64 has it, and it reads nothing.
    unsafe {
        if NEAREST {
            _mm_prefetch::<_MM_HINT_T0>(address)
        } else {
            _mm_prefetch::<_MM_HINT_T1>(address)
        }
    }
}

/// Four lanes of 32 bits, which every x86-64 has.
pub type Quad = __m128;

/// The lanes of the two in turns.
#[inline(always)]
pub fn interleave(a: Quad, b: Quad) -> [Quad; 2] {
    // SAFETY: every x86-64 has SSE.
    unsafe { [_mm_unpacklo_ps(a, b), _mm_unpackhi_ps(a, b)] }
}
