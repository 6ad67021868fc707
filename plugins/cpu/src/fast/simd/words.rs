//! Registers as 32-bit words, for products in half precision and in integers.

use super::{Lanes, Vector};

/// One register of words. Each is an f32, an i32, or the two or four narrower numbers that fill one.
///
/// # Safety
/// Every method needs the type's instruction set, and is fast only inside [`Words::enabled`]. A load reads the
/// numbers that fill one register, and a store writes them; neither needs alignment.
pub trait Words: Copy + 'static {
    const LANES: usize;
    const REGISTERS: usize;
    /// Whether [`dot_bytes`](Words::dot_bytes) sums in 32 bits.
    const VNNI: bool;
    /// Whether there is [`dot_signed_bytes`](Words::dot_signed_bytes), which is then the faster.
    const SDOT: bool = false;
    /// Whether there is [`dot_bf16`](Words::dot_bf16).
    const BF16: bool;

    /// Runs `work`, an `#[inline(always)]` closure, compiled for the instruction set.
    unsafe fn enabled<R>(work: impl FnOnce() -> R) -> R;
    unsafe fn splat(word: u32) -> Self;
    unsafe fn load(from: *const u8) -> Self;
    unsafe fn store(self, to: *mut u8);
    unsafe fn load_i8_as_i32(from: *const u8) -> Self;
    unsafe fn load_i8_as_i16(from: *const u8) -> Self;
    /// As i16, with the bytes of `low` in the low half of each word, and those of `high` in the other.
    unsafe fn interleave_i8_as_i16(low: *const u8, high: *const u8) -> Self;
    unsafe fn load_u16_as_u32(from: *const u8) -> Self;
    unsafe fn load_f16_as_f32(from: *const u8) -> Self;
    unsafe fn load_bf16_as_f32(from: *const u8) -> Self;
    unsafe fn and(self, other: Self) -> Self;
    unsafe fn or(self, other: Self) -> Self;
    unsafe fn xor(self, other: Self) -> Self;
    unsafe fn shift_left(self, bits: u32) -> Self;
    /// Shifts zeros in.
    unsafe fn shift_right(self, bits: u32) -> Self;
    /// `vpshufb`: each index, which is below 16, picks a byte among its own 16 of `self`.
    unsafe fn pick_bytes(self, indices: Self) -> Self;
    /// Wraps, as does the next.
    unsafe fn add_i32(self, other: Self) -> Self;
    unsafe fn mul_i32(self, other: Self) -> Self;
    /// `vpmaddwd`: the sum of the two products of i16 in each word.
    unsafe fn dot_i16(self, other: Self) -> Self;
    /// With VNNI, `vpdpbusd`: adds each word's four products to its i32. Without, `vpmaddubsw` and `vpaddw`: each half of
    /// a word sums two products, which saturates, and adds that to its i16, which wraps.
    unsafe fn dot_bytes(self, unsigned: Self, signed: Self) -> Self;
    /// Arm's `sdot`: adds each word's four products to its i32.
    unsafe fn dot_signed_bytes(self, _: Self, _: Self) -> Self {
        unreachable!("only Arm has it")
    }
    /// `vdpbf16ps`: adds each word's two products to its f32. Subnormal numbers count as zero.
    unsafe fn dot_bf16(self, a: Self, b: Self) -> Self;
    unsafe fn i32_as_f32(self) -> Self;
    unsafe fn mul_f32(self, other: Self) -> Self;
    unsafe fn mul_add_f32(self, factor: Self, addend: Self) -> Self;
    /// The sum of the lanes, as is the next.
    unsafe fn sum_i32(self) -> i32;
    unsafe fn sum_f32(self) -> f32;
    /// The same value, which the compiler must have in a register here. It would otherwise regroup a chain of integer
    /// additions into a tree, whose branches do not fit the registers.
    unsafe fn pinned(self) -> Self;

    /// The word at an address, in every lane.
    #[inline(always)]
    unsafe fn broadcast(from: *const u8) -> Self {
        // SAFETY: the processor has this type's instruction set, and the caller has the four bytes.
        unsafe { Self::splat(from.cast::<u32>().read_unaligned()) }
    }
}

/// A vector of f32 that converts from and to integers.
pub trait Convert: Vector<Real = f32> {
    /// As wide, and of the same instruction set.
    type Words: Words;

    /// Rounds to nearest, with ties to even, adds `zero`, and saturates. If one vector has 16 lanes, the second is ignored.
    fn round_to_bytes(numbers: [Lanes<Self>; 2], zero: i8) -> [i8; 16];
}

/// Something that is generic in the words of a path.
pub trait OnWords {
    type Output;

    /// `W` is its registers with no extension, `V` with dot products of bytes if it has those, and `H` with all that it has,
    /// so that paths share the kernels that an extension does not change.
    fn call<W: Words, V: Words, H: Words>(self) -> Self::Output;
}
