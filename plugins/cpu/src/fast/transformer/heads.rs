//! A tensor of heads, whose rows are read and written as f32.

use etalon_core::{Buffers, Dtype, HostBuffer, Operand};

use crate::fast::simd::half::{narrow, widen};

/// A row is the elements of one head of one token, and is found by its item, head and token.
///
/// Its unsafe methods need the row to exist, with `len` elements; and for half precision, a path other than `portable`.
#[derive(Clone, Copy)]
pub struct Heads {
    first: *mut u8,
    pub dtype: Dtype,
    /// In bytes.
    pub strides: [isize; 4],
}

// SAFETY: it is only an address. Threads read the inputs together, and each writes its own rows of the output.
unsafe impl Sync for Heads {}

impl Heads {
    pub fn of(operand: &Operand, buffers: &Buffers<HostBuffer>) -> Heads {
        let (buffer, size) = (buffers.get(operand.buffer), operand.dtype.size());
        // This panics unless the operand lies within its buffer.
        _ = buffer.lowest_address(operand);
        let mut strides = [0, 1, 2, 3].map(|axis| operand.strides[axis] * size as isize);
        if operand.shape[3] == 1 {
            strides[3] = size as isize;
        }
        Heads {
            first: buffer.start().wrapping_add(operand.offset * size),
            dtype: operand.dtype,
            strides,
        }
    }

    #[inline(always)]
    pub fn row(self, [item, head, token]: [usize; 3]) -> *mut u8 {
        let [a, b, c, _] = self.strides;
        self.first.wrapping_offset(item as isize * a + head as isize * b + token as isize * c)
    }

    /// The row itself, if its elements are consecutive f32.
    #[inline(always)]
    pub fn in_place(self, place: [usize; 3]) -> Option<*mut f32> {
        (self.dtype == Dtype::F32 && self.strides[3] == 4).then(|| self.row(place).cast())
    }

    pub unsafe fn read(self, place: [usize; 3], to: *mut f32, len: usize) {
        let (from, step) = (self.row(place), self.strides[3]);
        // SAFETY: the row has `len` elements at this step, as `to` has, and half precision comes with `F32x8`.
        unsafe {
            match self.dtype {
                half if half != Dtype::F32 => widen(half, (from, step), to, len),
                _ if step == 4 => to.copy_from_nonoverlapping(from.cast(), len),
                _ => (0..len).for_each(|at| *to.add(at) = *from.offset(at as isize * step).cast()),
            }
        }
    }

    pub unsafe fn write(self, place: [usize; 3], from: *const f32, len: usize) {
        let (to, step) = (self.row(place), self.strides[3]);
        // SAFETY: the row has `len` elements at this step, as `from` has, and half precision comes with `F32x8`.
        unsafe {
            match self.dtype {
                half if half != Dtype::F32 => narrow(half, from, (to, step), len),
                _ if step == 4 => from.copy_to_nonoverlapping(to.cast(), len),
                _ => (0..len).for_each(|at| *to.offset(at as isize * step).cast() = *from.add(at)),
            }
        }
    }
}
