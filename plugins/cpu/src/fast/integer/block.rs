//! Sixteen numbers at a time, between memory and registers.

use crate::fast::simd::{Convert, Lanes, Words};

/// The numbers of a block.
pub const BLOCK: usize = 16;

/// A block in registers. If it fits the first, the second is the same, and costs nothing.
pub type Floats<V> = [Lanes<V>; 2];

/// Something for each register of a block of `V`.
macro_rules! each {
    ($vector:ty, |$part:ident| $value:expr) => {{
        let $part = 0;
        let first = $value;
        let $part = 1;
        [first, if <$vector>::LANES < BLOCK { $value } else { first }]
    }};
}
pub(super) use each;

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

    /// The same line, in a form that tells the compiler so if it `is_contiguous`.
    #[inline(always)]
    pub fn known(self, is_contiguous: bool) -> Line<T> {
        Line { step: if is_contiguous { 1 } else { self.step }, ..self }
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
/// The processor has `V`.
#[inline(always)]
pub unsafe fn floats<V: Convert>(values: [f32; BLOCK]) -> Floats<V> {
    // SAFETY: the processor has `V`, and the array fills the registers.
    each!(V, |part| unsafe { Lanes::load(values.as_ptr().add(part * V::LANES), V::LANES) })
}

#[inline(always)]
pub fn numbers<V: Convert>(floats: Floats<V>) -> [f32; BLOCK] {
    let mut all = [0.0; BLOCK];
    // SAFETY: the array holds the registers.
    each!(V, |part| unsafe { floats[part].store(all.as_mut_ptr().add(part * V::LANES), V::LANES) });
    all
}

/// A block of whole numbers, likewise.
pub type Integers<V> = [<V as Convert>::Words; 2];

/// # Safety
/// The processor has `V`, and a block can be read.
#[inline(always)]
pub unsafe fn integers<V: Convert>(from: *const i32) -> Integers<V> {
    // SAFETY: as this function requires.
    each!(V, |part| unsafe { V::Words::load(from.add(part * V::LANES).cast()) })
}

#[inline(always)]
pub fn words<V: Convert>(integers: Integers<V>) -> [i32; BLOCK] {
    let mut all = [0; BLOCK];
    // SAFETY: the processor has these registers, since they exist, and the array holds them.
    each!(V, |part| unsafe { integers[part].store(all.as_mut_ptr().add(part * V::LANES).cast()) });
    all
}

#[inline(always)]
pub fn as_floats<V: Convert>(integers: Integers<V>) -> Floats<V> {
    // SAFETY: the processor has these registers, since they exist.
    unsafe { floats(bytemuck::cast(words::<V>(each!(V, |part| integers[part].i32_as_f32())))) }
}

/// The scale of an input, and minus its zero point, in registers.
#[derive(Clone, Copy)]
pub struct Dequantiser<V: Convert>(Lanes<V>, V::Words);

/// The reciprocal of an output's scale, and its zero point.
#[derive(Clone, Copy)]
pub struct Quantiser<V>(Lanes<V>, i8);

impl Affine {
    /// # Safety
    /// The processor has `V`, and each line has an element.
    #[inline(always)]
    pub unsafe fn dequantiser<V: Convert>(self) -> Dequantiser<V> {
        // SAFETY: the processor has `V`, and each line has an element.
        unsafe {
            let offset = -i32::from(*self.zero.first);
            Dequantiser(Lanes::splat(*self.scale.first), Words::splat(offset.cast_unsigned()))
        }
    }

    /// # Safety
    /// The same.
    #[inline(always)]
    pub unsafe fn quantiser<V: Convert>(self) -> Quantiser<V> {
        // SAFETY: the processor has `V`, and each line has an element.
        unsafe { Quantiser(Lanes::splat((*self.scale.first).recip()), *self.zero.first) }
    }
}

impl<V: Convert> Dequantiser<V> {
    #[inline(always)]
    pub fn apply(self, bytes: [i8; BLOCK]) -> Floats<V> {
        // SAFETY: the processor has these registers, since they exist, and the loads read the array.
        let real = as_floats::<V>(each!(V, |part| unsafe {
            V::Words::load_i8_as_i32(bytes.as_ptr().add(part * V::LANES).cast()).add_i32(self.1)
        }));
        each!(V, |part| real[part] * self.0)
    }
}

impl<V: Convert> Quantiser<V> {
    #[inline(always)]
    pub fn apply(self, real: Floats<V>) -> [i8; BLOCK] {
        V::round_to_bytes(each!(V, |part| real[part] * self.0), self.1)
    }
}
