//! How each dtype's terms are grouped into words, and how two words are multiplied.

use crate::fast::simd::Words;

/// # Safety
/// Every method needs the instruction set of `W`, and pointers to the numbers that it says it reads.
pub trait Arithmetic: 'static {
    /// The consecutive terms in a word, and the bytes that each has in its operand.
    const TERMS: usize;
    const SIZE: usize;
    const IS_INTEGER: bool;
    /// What is added to each term, so that an instruction can take it as unsigned.
    const OFFSET: u8 = 0;
    /// Another with the same words and products, so that the two share a kernel for packed operands.
    type Packed: Arithmetic;

    /// A register of words from one line, whose terms are consecutive.
    unsafe fn along<W: Words>(from: *const u8) -> W;
    /// A word from each of a register's lines, which are consecutive. Their terms are `step` bytes apart.
    #[inline(always)]
    unsafe fn across<W: Words>(from: *const u8, _step: isize) -> W {
        // SAFETY: with one term in a word, both read the same consecutive numbers.
        unsafe { Self::along(from) }
    }
    /// Adds the products of each word of A and that of B to a sum.
    #[inline(always)]
    unsafe fn accumulate<W: Words>(sums: W, a: W, b: W) -> W {
        // SAFETY: the processor has `W`.
        unsafe { a.mul_add_f32(b, sums) }
    }
}

macro_rules! arithmetic {
    ($($(#[$doc:meta])* $name:ident: $terms:literal of $size:literal, $is_integer:literal, $packed:ty {
        $(const OFFSET = $offset:expr;)?
        $(fn $method:ident($($parameter:tt)*) = $body:expr;)+
    })+) => {$(
        $(#[$doc])*
        pub struct $name;

        impl Arithmetic for $name {
            const TERMS: usize = $terms;
            const SIZE: usize = $size;
            const IS_INTEGER: bool = $is_integer;
            $(const OFFSET: u8 = $offset;)?
            type Packed = $packed;
            $(
                #[inline(always)]
                unsafe fn $method<W: Words>($($parameter)*) -> W {
                    // SAFETY: the processor has `W`, and the body reads only the numbers that the method says it does.
                    unsafe { $body }
                }
            )+
        }
    )+};
}

arithmetic! {
    /// Only ever the activations beside weights in half precision.
    F32: 1 of 4, false, F32 {
        fn along(from: *const u8) = W::load(from);
    }
    F16: 1 of 2, false, F32 {
        fn along(from: *const u8) = W::load_f16_as_f32(from);
    }
    Bf16: 1 of 2, false, F32 {
        fn along(from: *const u8) = W::load_bf16_as_f32(from);
    }
    /// For processors with BF16.
    Bf16Pairs: 2 of 2, false, Bf16Pairs {
        fn along(from: *const u8) = W::load(from);
        fn across(from: *const u8, step: isize) =
            W::load_u16_as_u32(from).or(W::load_u16_as_u32(from.offset(step)).shift_left(16));
        fn accumulate(sums: W, a: W, b: W) = sums.dot_bf16(a, b);
    }
    /// Widened to i16, because `vpmaddubsw` would saturate on the full range of i8.
    I8Pairs: 2 of 1, true, I8Pairs {
        fn along(from: *const u8) = W::load_i8_as_i16(from);
        fn across(from: *const u8, step: isize) = W::interleave_i8_as_i16(from, from.offset(step));
        fn accumulate(sums: W, a: W, b: W) = sums.add_i32(a.dot_i16(b)).pinned();
    }
    /// A's side for processors with VNNI, and both for those with `sdot`.
    I8Quads: 4 of 1, true, I8Quads {
        fn along(from: *const u8) = W::load(from);
        fn across(from: *const u8, step: isize) = {
            let mut words = W::splat(0);
            for term in 0..4 {
                let bytes = W::load_i8_as_i32(from.offset(term * step)).and(W::splat(0xFF));
                words = words.or(bytes.shift_left(8 * term as u32));
            }
            words
        };
        fn accumulate(sums: W, a: W, b: W) = sums.dot_signed_bytes(a, b);
    }
    /// B's side, since VNNI multiplies signed bytes only by unsigned ones.
    U8Quads: 4 of 1, true, U8Quads {
        const OFFSET = 128;
        fn along(from: *const u8) = W::load(from).xor(W::splat(0x8080_8080));
        fn across(from: *const u8, step: isize) = I8Quads::across::<W>(from, step).xor(W::splat(0x8080_8080));
        fn accumulate(sums: W, a: W, b: W) = sums.dot_bytes(b, a);
    }
}
