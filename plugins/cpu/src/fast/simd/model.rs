//! Each primitive of [`Words`] in scalar code, so that tests can run a kernel for an instruction set that the processor
//! lacks. Where it has one, a test holds the real instructions against this.

use std::array::from_fn;

use bytemuck::{Pod, cast};
use half::f16;

use super::Words;

#[derive(Clone, Copy)]
pub struct Model<const LANES: usize, const VNNI: bool, const BF16: bool>([u32; LANES]);

impl<const LANES: usize, const VNNI: bool, const BF16: bool> Model<LANES, VNNI, BF16> {
    /// Word by word, from the words of three registers as other types.
    fn zip<A: Pod, B: Pod, C: Pod, R: Pod>(
        [a, b, c]: [Self; 3],
        function: impl Fn(A, B, C) -> R,
    ) -> Self {
        Self(from_fn(|lane| cast(function(cast(a.0[lane]), cast(b.0[lane]), cast(c.0[lane])))))
    }

    fn with<A: Pod, R: Pod>(self, other: Self, function: impl Fn(A, A) -> R) -> Self {
        Self(from_fn(|lane| cast(function(cast(self.0[lane]), cast(other.0[lane])))))
    }

    unsafe fn read<A: Pod, R: Pod>(from: *const u8, function: impl Fn(A) -> R) -> Self {
        // SAFETY: the caller has an `A` for each lane.
        Self(from_fn(|lane| cast(function(unsafe { from.cast::<A>().add(lane).read_unaligned() }))))
    }
}

fn flushed(value: f32) -> f32 {
    if value.is_subnormal() { 0.0f32.copysign(value) } else { value }
}

/// They are not inlined, so that unrolled kernels compile quickly.
macro_rules! modelled {
    ($(fn $name:ident($($parameter:tt)*) $(-> $result:ty)? = $body:expr;)*) => {$(
        #[inline(never)]
        unsafe fn $name($($parameter)*) $(-> $result)? {
            // SAFETY: a body reads or writes only the numbers that fill one register.
            #[allow(unused_unsafe, reason = "most bodies are plain arithmetic")]
            unsafe { $body }
        }
    )*};
}

impl<const LANES: usize, const VNNI: bool, const BF16: bool> Words for Model<LANES, VNNI, BF16> {
    const LANES: usize = LANES;
    const REGISTERS: usize = 2 * LANES;
    const VNNI: bool = VNNI;
    const BF16: bool = BF16;

    unsafe fn enabled<R>(work: impl FnOnce() -> R) -> R {
        work()
    }

    modelled! {
        fn splat(word: u32) -> Self = Self([word; LANES]);
        fn load(from: *const u8) -> Self = Self::read(from, |word: u32| word);
        fn store(self, to: *mut u8) = to.cast::<[u32; LANES]>().write_unaligned(self.0);
        fn load_i8_as_i32(from: *const u8) -> Self = Self::read(from, |byte: i8| i32::from(byte));
        fn load_i8_as_i16(from: *const u8) -> Self = Self::read(from, |bytes: [i8; 2]| bytes.map(i16::from));
        fn interleave_i8_as_i16(low: *const u8, high: *const u8) -> Self =
            Self::load_i8_as_i32(low).with(Self::load_i8_as_i32(high), |low: i32, high| [low as i16, high as i16]);
        fn load_u16_as_u32(from: *const u8) -> Self = Self::read(from, |bits: u16| u32::from(bits));
        fn load_f16_as_f32(from: *const u8) -> Self = Self::read(from, f16::to_f32);
        fn load_bf16_as_f32(from: *const u8) -> Self = Self::read(from, |bits: u16| [0, bits]);
        fn and(self, other: Self) -> Self = self.with(other, |a: u32, b| a & b);
        fn or(self, other: Self) -> Self = self.with(other, |a: u32, b| a | b);
        fn xor(self, other: Self) -> Self = self.with(other, |a: u32, b| a ^ b);
        fn shift_left(self, bits: u32) -> Self = Self(self.0.map(|word| word << bits));
        fn shift_right(self, bits: u32) -> Self = Self(self.0.map(|word| word >> bits));
        fn pick_bytes(self, indices: Self) -> Self = Self(from_fn(|lane| {
            let pick = |index: u8| self.0[lane / 4 * 4..][..4][usize::from(index / 4)].to_le_bytes()[usize::from(index % 4)];
            u32::from_le_bytes(indices.0[lane].to_le_bytes().map(pick))
        }));
        fn add_i32(self, other: Self) -> Self = self.with(other, i32::wrapping_add);
        fn mul_i32(self, other: Self) -> Self = self.with(other, i32::wrapping_mul);
        fn dot_i16(self, other: Self) -> Self = self.with(other, |a: [i16; 2], b| {
            (i32::from(a[0]) * i32::from(b[0])).wrapping_add(i32::from(a[1]) * i32::from(b[1]))
        });
        fn dot_bytes(self, unsigned: Self, signed: Self) -> Self =
            Self::zip([self, unsigned, signed], |sum: i32, a: [u8; 4], b: [i8; 4]| {
                let pairs = [0, 2].map(|at| i32::from(a[at]) * i32::from(b[at]) + i32::from(a[at + 1]) * i32::from(b[at + 1]));
                if VNNI {
                    return sum.wrapping_add(pairs[0] + pairs[1]);
                }
                let sums: [i16; 2] = cast(sum);
                cast([0, 1].map(|half| sums[half].wrapping_add(pairs[half].clamp(i16::MIN.into(), i16::MAX.into()) as i16)))
            });
        fn dot_bf16(self, a: Self, b: Self) -> Self = Self::zip([self, a, b], |sum: f32, a: [u16; 2], b: [u16; 2]| {
            assert!(BF16);
            let wide = |bits: u16| flushed(cast([0, bits]));
            [1, 0].into_iter().fold(flushed(sum), |sum, at| flushed(wide(a[at]).mul_add(wide(b[at]), sum)))
        });
        fn i32_as_f32(self) -> Self = self.with(self, |whole: i32, _| whole as f32);
        fn mul_f32(self, other: Self) -> Self = self.with(other, |a: f32, b| a * b);
        fn mul_add_f32(self, factor: Self, addend: Self) -> Self = Self::zip([self, factor, addend], f32::mul_add);
        fn sum_i32(self) -> i32 = self.0.into_iter().fold(0, u32::wrapping_add).cast_signed();
        fn sum_f32(self) -> f32 = self.0.into_iter().map(f32::from_bits).sum();
        fn pinned(self) -> Self = self;
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::Rng;
    use proptest::test_runner::{RngAlgorithm, TestRng};

    use super::super::{OnWords, Simd};
    use super::*;

    /// The bits that each primitive makes of three registers' bytes.
    unsafe fn results<W: Words>(bytes: &[[u8; 64]; 3]) -> Vec<(&'static str, [u8; 64])> {
        let (from, mut all) = (bytes.each_ref().map(|own| own.as_ptr()), Vec::new());
        // SAFETY: the processor has `W`, and no register has more than 64 bytes.
        unsafe {
            W::enabled(
                #[inline(always)]
                || {
                    let [a, b, c] = [W::load(from[0]), W::load(from[1]), W::load(from[2])];
                    // From 2 to 4 in magnitude, in each f32 and in each half of it, with few enough bits to add exactly.
                    let (bits, two) = (W::splat(0x807F_807F), W::splat(0x4000_4000));
                    let (x, y) = (a.and(bits).or(two), b.and(bits).or(two));
                    let z = c.and(bits).or(two).shift_left(16);
                    let finite = bytes[0].map(|byte| byte & 0xBF);
                    macro_rules! record {
                        ($($value:expr),+) => {$(
                            all.push((stringify!($value), [0; 64]));
                            $value.store(all.last_mut().unwrap().1.as_mut_ptr());
                        )+};
                    }
                    record!(
                        W::broadcast(from[0]),
                        W::load_i8_as_i32(from[0]),
                        W::load_i8_as_i16(from[0]),
                        W::interleave_i8_as_i16(from[0], from[1]),
                        W::load_u16_as_u32(from[0]),
                        W::load_f16_as_f32(finite.as_ptr()),
                        W::load_bf16_as_f32(from[0]),
                        a.and(b).xor(c).or(a.shift_left(3)).add_i32(b.shift_right(5)).pinned(),
                        a.pick_bytes(b.and(W::splat(0x0F0F_0F0F))),
                        a.mul_i32(b),
                        a.dot_i16(b),
                        a.dot_bytes(b, c),
                        a.i32_as_f32(),
                        x.mul_f32(y),
                        x.mul_add_f32(y, z),
                        W::splat(a.sum_i32().cast_unsigned()),
                        W::splat(z.sum_f32().to_bits())
                    );
                    if W::BF16 {
                        record!(z.dot_bf16(x, y));
                    }
                },
            );
        }
        all
    }

    type Results = unsafe fn(&[[u8; 64]; 3]) -> Vec<(&'static str, [u8; 64])>;

    /// A path's own results, and those of its model.
    struct Both;

    impl OnWords for Both {
        type Output = [Results; 2];

        fn call<W: Words, V: Words, H: Words>(self) -> [Results; 2] {
            let modelled: Results = match (H::LANES, H::VNNI, H::BF16) {
                (8, false, _) => results::<Model<8, false, false>>,
                (8, true, _) => results::<Model<8, true, false>>,
                (_, false, _) => results::<Model<16, false, false>>,
                (_, true, false) => results::<Model<16, true, false>>,
                (_, true, true) => results::<Model<16, true, true>>,
            };
            [results::<H>, modelled]
        }
    }

    #[test]
    fn each_instruction_that_the_processor_has_agrees_with_its_model() {
        let mut random = TestRng::deterministic_rng(RngAlgorithm::ChaCha);
        for simd in Simd::available() {
            let Some(both) = simd.on_words(Both) else { continue };
            for _ in 0..200 {
                let mut bytes = [[0; 64]; 3];
                random.fill_bytes(bytes.as_flattened_mut());
                // SAFETY: the processor has the path.
                let [real, modelled] = both.map(|results| unsafe { results(&bytes) });
                real.iter()
                    .zip(&modelled)
                    .for_each(|(real, modelled)| assert_eq!(real, modelled, "{simd}"));
            }
        }
    }
}
