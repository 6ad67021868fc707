//! Sixteen numbers at a time, between memory and registers.

use std::mem::transmute;

use crate::fast::simd::arch::bytes::round_to_bytes;
use crate::fast::simd::{F32x8, Lanes, Words, Words8};

/// The numbers of a block.
pub const BLOCK: usize = 16;

pub type Floats = [Lanes<F32x8>; 2];

/// Evenly spaced elements.
pub struct Line<T> {
    pub first: *mut T,
    pub step: isize,
}

impl<T> Clone for Line<T> {
    fn clone(&self) -> Self {
        *self
    }
}

impl<T> Copy for Line<T> {}

// SAFETY: it is only an address. Threads read inputs together, and each writes its own part of an output.
unsafe impl<T> Sync for Line<T> {}

impl<T: Copy + Default> Line<T> {
    /// So many elements of memory further on.
    #[inline(always)]
    pub fn moved(self, by: isize) -> Line<T> {
        Line { first: self.first.wrapping_offset(by), ..self }
    }

    /// From one of its own elements on.
    #[inline(always)]
    pub fn from(self, index: usize) -> Line<T> {
        self.moved(index as isize * self.step)
    }

    /// The same place, with elements of another type.
    #[inline(always)]
    pub fn cast<U>(self) -> Line<U> {
        Line { first: self.first.cast(), step: self.step }
    }

    /// Its first `count` elements, and then zeros.
    ///
    /// # Safety
    /// It has those, or else a whole block.
    #[inline(always)]
    pub unsafe fn read(self, count: usize) -> [T; BLOCK] {
        // SAFETY: it has each element that is read.
        unsafe {
            match count >= BLOCK && self.step == 1 {
                true => self.first.cast::<[T; BLOCK]>().read_unaligned(),
                false => self.gather(count),
            }
        }
    }

    #[inline(never)]
    unsafe fn gather(self, count: usize) -> [T; BLOCK] {
        let mut values = [T::default(); BLOCK];
        // SAFETY: it has `count` elements.
        (0..count.min(BLOCK)).for_each(|at| values[at] = unsafe { *self.from(at).first });
        values
    }

    /// # Safety
    /// As for `read`, and no other thread uses those elements.
    #[inline(always)]
    pub unsafe fn write(self, count: usize, values: [T; BLOCK]) {
        // SAFETY: it has each element that is written.
        unsafe {
            match count >= BLOCK && self.step == 1 {
                true => self.first.cast::<[T; BLOCK]>().write_unaligned(values),
                false => self.scatter(count, values),
            }
        }
    }

    #[inline(never)]
    unsafe fn scatter(self, count: usize, values: [T; BLOCK]) {
        // SAFETY: it has `count` elements.
        (0..count.min(BLOCK)).for_each(|at| unsafe { *self.from(at).first = values[at] });
    }
}

/// Where the scale and the zero point of a tensor are. A model may change them from one call to the next.
#[derive(Clone, Copy)]
pub struct Affine {
    pub scale: Line<f32>,
    pub zero: Line<i8>,
}

/// # Safety
/// The processor has `F32x8`.
#[inline(always)]
pub unsafe fn floats(values: [f32; BLOCK]) -> Floats {
    // SAFETY: the processor has `F32x8`, and the array fills both registers.
    unsafe { [Lanes::load(values.as_ptr(), 8), Lanes::load(values.as_ptr().add(8), 8)] }
}

#[inline(always)]
pub fn numbers([low, high]: Floats) -> [f32; BLOCK] {
    let mut all = [0.0; BLOCK];
    // SAFETY: the array holds both registers.
    unsafe {
        low.store(all.as_mut_ptr(), 8);
        high.store(all.as_mut_ptr().add(8), 8);
    }
    all
}

/// A block of whole numbers.
pub type Integers = [Words8; 2];

#[inline(always)]
pub fn as_floats([low, high]: Integers) -> Floats {
    // SAFETY: the processor has these registers, since they exist, and any bits are an f32.
    unsafe { floats(transmute::<Integers, [f32; BLOCK]>([low.i32_as_f32(), high.i32_as_f32()])) }
}

/// The scale of an input, and minus its zero point, in registers.
#[derive(Clone, Copy)]
pub struct Dequantiser(Lanes<F32x8>, Words8);

/// The reciprocal of an output's scale, and its zero point.
#[derive(Clone, Copy)]
pub struct Quantiser(Lanes<F32x8>, i8);

impl Affine {
    /// # Safety
    /// The processor has `F32x8`, and each line has an element.
    #[inline(always)]
    pub unsafe fn dequantiser(self) -> Dequantiser {
        // SAFETY: the processor has `F32x8`, and each line has an element.
        unsafe {
            let offset = -i32::from(*self.zero.first);
            Dequantiser(Lanes::splat(*self.scale.first), Words8::splat(offset.cast_unsigned()))
        }
    }

    /// # Safety
    /// The same.
    #[inline(always)]
    pub unsafe fn quantiser(self) -> Quantiser {
        // SAFETY: the processor has `F32x8`, and each line has an element.
        unsafe { Quantiser(Lanes::splat((*self.scale.first).recip()), *self.zero.first) }
    }
}

impl Dequantiser {
    #[inline(always)]
    pub fn apply(self, bytes: [i8; BLOCK]) -> Floats {
        // SAFETY: the processor has these registers, since they exist, and each load reads half of the array.
        let [low, high] = as_floats(unsafe {
            let first = bytes.as_ptr().cast();
            [
                Words8::load_i8_as_i32(first).add_i32(self.1),
                Words8::load_i8_as_i32(first.add(8)).add_i32(self.1),
            ]
        });
        [low * self.0, high * self.0]
    }
}

impl Quantiser {
    #[inline(always)]
    pub fn apply(self, [low, high]: Floats) -> [i8; BLOCK] {
        round_to_bytes([low * self.0, high * self.0], self.1)
    }
}
