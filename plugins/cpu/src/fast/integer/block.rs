//! Sixteen numbers at a time, between memory and the registers of AVX2.

use std::arch::x86_64::*;
use std::mem::transmute;

use crate::fast::simd::Lanes;
use crate::fast::simd::x86::F32x8;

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
/// The processor has AVX2.
#[inline(always)]
pub unsafe fn floats(values: [f32; BLOCK]) -> Floats {
    // SAFETY: the processor has AVX2, and the array fills both registers.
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

/// The scale and the zero point of an input, in registers.
#[derive(Clone, Copy)]
pub struct Dequantiser(__m256, __m256i);

/// Those of an output, with the reciprocal of the scale.
#[derive(Clone, Copy)]
pub struct Quantiser(__m256, __m256i);

impl Affine {
    /// # Safety
    /// The processor has AVX2, and each line has an element.
    #[inline(always)]
    pub unsafe fn dequantiser(self) -> Dequantiser {
        // SAFETY: the processor has AVX2, and each line has an element.
        unsafe {
            Dequantiser(
                _mm256_set1_ps(*self.scale.first),
                _mm256_set1_epi32((*self.zero.first).into()),
            )
        }
    }

    /// # Safety
    /// The same.
    #[inline(always)]
    pub unsafe fn quantiser(self) -> Quantiser {
        // SAFETY: the processor has AVX2, and each line has an element.
        unsafe {
            let zero = _mm256_set1_epi16((*self.zero.first).into());
            Quantiser(_mm256_set1_ps((*self.scale.first).recip()), zero)
        }
    }
}

impl Dequantiser {
    #[inline(always)]
    pub fn apply(self, bytes: [i8; BLOCK]) -> Floats {
        // SAFETY: one is made only where the processor has AVX2, and each load reads half of the array.
        unsafe {
            let low = _mm256_cvtepi8_epi32(_mm_loadu_si64(bytes.as_ptr().cast()));
            let high = _mm256_cvtepi8_epi32(_mm_loadu_si64(bytes.as_ptr().add(8).cast()));
            let low = _mm256_cvtepi32_ps(_mm256_sub_epi32(low, self.1));
            let high = _mm256_cvtepi32_ps(_mm256_sub_epi32(high, self.1));
            floats(transmute::<[__m256; 2], [f32; BLOCK]>([
                _mm256_mul_ps(low, self.0),
                _mm256_mul_ps(high, self.0),
            ]))
        }
    }
}

impl Quantiser {
    #[inline(always)]
    pub fn apply(self, real: Floats) -> [i8; BLOCK] {
        // SAFETY: one is made only where the processor has AVX2.
        unsafe {
            let [low, high] = transmute::<[f32; BLOCK], [__m256; 2]>(numbers(real));
            // What is beyond i32 converts to its least value, which is right only below zero.
            let most = _mm256_set1_ps(1024.0);
            let low = _mm256_cvtps_epi32(_mm256_min_ps(_mm256_mul_ps(low, self.0), most));
            let high = _mm256_cvtps_epi32(_mm256_min_ps(_mm256_mul_ps(high, self.0), most));
            let words = _mm256_adds_epi16(_mm256_packs_epi32(low, high), self.1);
            let bytes = _mm_packs_epi16(
                _mm256_castsi256_si128(words),
                _mm256_extracti128_si256::<1>(words),
            );
            transmute(_mm_shuffle_epi32::<0b11_01_10_00>(bytes))
        }
    }
}
