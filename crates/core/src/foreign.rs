//! A call into a C library whose arguments are put together at run time.
//!
//! Under x86-64's System V ABI and Arm's AAPCS64, every integer, enum and pointer takes the next integer register or
//! 8-byte stack slot, every float takes the next vector register, and the caller cleans up. So one
//! prototype reaches any function of such arguments, which ignores those that it does not have.
//! libffi would do the same, but adds tens of nanoseconds to each timed call.

use std::ffi::c_void;

use bytemuck::{Pod, cast_slice_mut};

use crate::Dtype;

const _: () = assert!(
    cfg!(all(unix, target_endian = "little", any(target_arch = "x86_64", target_arch = "aarch64"))),
    "the calling convention is not known"
);

const WORDS: usize = 18;
const FLOATS: usize = 4;

/// A function with its arguments.
#[derive(Debug)]
pub struct Foreign {
    address: *const c_void,
    words: [usize; WORDS],
    floats: [f64; FLOATS],
    /// How many of each there are.
    counts: (usize, usize),
    /// What pointer arguments point to.
    kept: Vec<Box<[u128]>>,
}

impl Foreign {
    /// With no arguments yet. There is room for 18 integers and pointers, and 4 floats.
    pub fn new(address: *const c_void) -> Foreign {
        Foreign {
            address,
            words: [0; WORDS],
            floats: [0.0; FLOATS],
            counts: (0, 0),
            kept: Vec::new(),
        }
    }

    /// Adds an integer of any width that holds the value, an enum or an address.
    pub fn word(&mut self, value: isize) {
        self.words[self.counts.0] = value.cast_unsigned();
        self.counts.0 += 1;
    }

    /// Adds a pointer to a copy of these values, which lasts as long as the call does.
    pub fn pointer_to<T: Pod>(&mut self, values: &[T]) {
        let bytes: &[u8] = bytemuck::cast_slice(values);
        let mut copy = vec![0u128; bytes.len().div_ceil(size_of::<u128>())].into_boxed_slice();
        cast_slice_mut(&mut copy)[..bytes.len()].copy_from_slice(bytes);
        self.kept.push(copy);
        let address = self.kept.last_mut().expect("just added").as_mut_ptr().expose_provenance();
        self.word(address.cast_signed());
    }

    /// Adds a pointer to these numbers as f32 or f64.
    pub fn pointer_to_reals(&mut self, dtype: Dtype, values: &[f64]) {
        match dtype {
            Dtype::F32 => {
                self.pointer_to(&Vec::from_iter(values.iter().map(|&value| value as f32)))
            }
            _ => self.pointer_to(values),
        }
    }

    /// Adds an f32 or an f64, or a structure of two of either, by value.
    #[inline]
    pub fn reals(&mut self, dtype: Dtype, parts: &[f64]) {
        let narrow = |part: f64| u64::from((part as f32).to_bits());
        let mut add = |bits| {
            self.floats[self.counts.1] = f64::from_bits(bits);
            self.counts.1 += 1;
        };
        match (dtype, parts) {
            // Only x86-64 puts two f32 in one register.
            (Dtype::F32, &[re, im]) if cfg!(target_arch = "x86_64") => {
                add(narrow(re) | narrow(im) << 32)
            }
            (Dtype::F32, _) => parts.iter().for_each(|&part| add(narrow(part))),
            _ => parts.iter().for_each(|part| add(part.to_bits())),
        }
    }

    /// Takes back all that were added by value, which do not affect the other arguments.
    #[inline]
    pub fn clear_reals(&mut self) {
        self.counts.1 = 0;
    }

    /// Calls the function.
    ///
    /// # Safety
    /// It takes these arguments, is safe to call with them, and returns an `R`: nothing, an integer
    /// or a float.
    #[inline(always)]
    pub unsafe fn call<R>(&self) -> R {
        macro_rules! with {
            ($($word:literal)+) => {{
                let function: unsafe extern "C" fn($(with!(@ $word),)+ f64, f64, f64, f64) -> R =
                    // SAFETY: the address is that of a C function which returns an `R`. On these targets, this
                    // prototype puts each word and float where that function looks for it.
                    unsafe { std::mem::transmute(self.address) };
                let [a, b, c, d] = self.floats;
                // SAFETY: the caller added arguments that the function is safe to call with, and it ignores the rest.
                unsafe { function($(self.words[$word],)+ a, b, c, d) }
            }};
            (@ $word:literal) => { usize };
        }
        match self.counts.0 {
            ..=6 => with!(0 1 2 3 4 5),
            7..=12 => with!(0 1 2 3 4 5 6 7 8 9 10 11),
            _ => with!(0 1 2 3 4 5 6 7 8 9 10 11 12 13 14 15 16 17),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[repr(C)]
    struct Pair(f32, f32);

    #[allow(clippy::too_many_arguments, reason = "some must go on the stack")]
    extern "C" fn mixed(
        a: i32,
        x: f32,
        b: &f64,
        c: u8,
        pair: Pair,
        d: i64,
        e: i32,
        f: i32,
        g: i32,
        y: f64,
        h: i32,
    ) -> f32 {
        assert_eq!((a, x, *b, c, pair.0, pair.1), (-1, 2.5, 7.0, 3, 0.25, -8.0));
        assert_eq!((d, e, f, g, y, h), (1 << 40, 5, 6, -7, 1e300, 8));
        x * 2.0
    }

    #[test]
    fn arguments_of_mixed_types_arrive_in_registers_and_on_the_stack() {
        let mut call = Foreign::new(mixed as *const c_void);
        call.word(-1);
        call.reals(Dtype::F32, &[2.5]);
        call.pointer_to(&[7.0f64]);
        call.word(3);
        call.reals(Dtype::F32, &[0.25, -8.0]);
        [1 << 40, 5, 6, -7, 8].into_iter().for_each(|value| call.word(value));
        call.reals(Dtype::F64, &[1e300]);
        // SAFETY: those are its arguments.
        assert_eq!(unsafe { call.call::<f32>() }, 5.0);
    }
}
