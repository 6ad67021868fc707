//! A copy of the image in unsigned bytes, channels-last and with its padding, so that a tile checks no bounds.

use etalon_ops::recipe::Correlation;

use super::Operands;
use super::block::Line;
use crate::fast::pool::{NANOSECONDS_A_BYTE, Pool, share};
use crate::fast::simd::hints::LINE_BYTES;
use crate::fast::simd::{F32x8, Vector};
use crate::fast::stages::rows::Rows;

/// Flips an i8 to the u8 that is 128 more.
const SIGN: u8 = 0x80;

pub struct Image {
    /// Of the copy: between groups, items, channels, rows and columns.
    pub strides: [isize; 5],
    /// With a cache line behind the last pixel, since kernels read whole words and vectors.
    pub bytes: usize,
    from: Line<u8>,
    zero: Line<u8>,
    is_padded: bool,
    /// The part of the image that any tap reads, and its place in the copy.
    rows: Rows<2>,
    count: usize,
}

impl Image {
    pub fn new(operands: Operands, correlation: &Correlation, zero: Line<u8>) -> Image {
        let Correlation { image, filter, z, slides, .. } = correlation;
        let (mut read, [groups, items, channels]) =
            (image.clone(), [0, 1, 2].map(|axis| image.shape[axis]));
        let [height, width] = [0, 1].map(|side| {
            let (slide, axis) = (slides[side], 3 + side);
            let reach = (z.shape[axis] - 1) * slide.stride as usize
                + (filter.shape[axis] - 1) * slide.dilation as usize
                + 1;
            read.shape[axis] = image.shape[axis].min(reach.saturating_add_signed(slide.start));
            reach
        });
        let pixel = groups * channels;
        let strides =
            [channels, height * width * pixel, 1, width * pixel, pixel].map(usize::cast_signed);
        let ahead = -slides[0].start * strides[3] - slides[1].start * strides[4];
        let copy = etalon_ops::recipe::Strided {
            strides: strides.into(),
            offset: ahead as usize,
            ..read.clone()
        };
        let from = operands.line(image, 0);
        read.offset = 0;
        Image {
            strides,
            bytes: (items * height * width * pixel).next_multiple_of(LINE_BYTES) + LINE_BYTES,
            from,
            zero,
            is_padded: read.shape[3..] != [height, width],
            rows: Rows::of([Some(&read), Some(&copy)], &read.memory_order()),
            count: read.count(),
        }
    }

    /// The byte that stands for zero in the copy.
    ///
    /// # Safety
    /// The step's buffers are alive.
    pub unsafe fn zero(&self) -> u8 {
        // SAFETY: the operand has one element.
        unsafe { *self.zero.first ^ SIGN }
    }

    /// # Safety
    /// The processor has `F32x8`, the step's buffers are alive, and `to` has `bytes` that nothing else uses.
    pub unsafe fn copy(&self, pool: &mut Pool, to: Line<u8>) {
        if self.is_padded {
            // SAFETY: `to` has those bytes.
            unsafe { to.first.write_bytes(self.zero(), self.bytes) };
        }
        let (parts, steps) =
            (pool.parts(2.0 * self.count as f64 * NANOSECONDS_A_BYTE), self.rows.strides());
        pool.run(parts, |part, _| {
            // SAFETY: the processor has `F32x8`. The image and the copy each have the row, and no other thread writes it.
            self.rows.for_each(share(self.count, parts, LINE_BYTES, part), |at, row| unsafe {
                let from = Line { step: steps[0], ..self.from.moved(at[0].cast_signed()) };
                let to = Line { step: steps[1], ..to.moved(at[1].cast_signed()) };
                if steps != [1, 1] {
                    return (0..row.len())
                        .for_each(|at| *to.from(at).first = *from.from(at).first ^ SIGN);
                }
                let from = std::slice::from_raw_parts(from.first, row.len());
                let to = std::slice::from_raw_parts_mut(to.first, row.len());
                F32x8::enabled(
                    #[inline(always)]
                    || to.iter_mut().zip(from).for_each(|(to, from)| *to = from ^ SIGN),
                );
            });
        });
    }
}
