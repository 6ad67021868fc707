//! A function of each element, row by row. A row that has gaps, or another dtype, passes through a
//! small buffer.

use etalon_core::Dtype;
use etalon_ops::recipe::{Function, Map, Strided};

use super::functions::{Input, kernel};
use super::rows::Rows;
use super::{Address, LINE, Pass, Site, memory_order, share, transpose};
use crate::fast::gemm::steps;
use crate::fast::pool::NANOSECONDS_A_BYTE;
use crate::fast::real::Real;
use crate::fast::simd::{Simd, on_path};

/// The elements of a buffer: few enough to stay in the first-level cache.
pub const CHUNK: usize = 512;

/// How kernels get at one view.
pub struct Feed<T> {
    memory: Address<u8>,
    dtype: Dtype,
    /// Along a row.
    stride: isize,
    /// What stands in for a view that is missing.
    scalar: Option<[T; 16]>,
    simd: Simd,
}

impl<T: Real> Feed<T> {
    pub fn new(site: &Site, view: Option<&Strided>, stride: isize, scalar: f64) -> Feed<T> {
        let real = if size_of::<T>() == 4 { Dtype::F32 } else { Dtype::F64 };
        Feed {
            memory: view.map_or(Address(std::ptr::null_mut()), |view| site.memory(view)),
            dtype: view.map_or(real, |view| view.dtype),
            stride,
            scalar: view.is_none().then(|| [T::of(scalar); 16]),
            simd: site.cpu.simd,
        }
    }

    #[inline(always)]
    fn is_real(&self) -> bool {
        matches!(self.dtype, Dtype::F32 if size_of::<T>() == 4)
            || matches!(self.dtype, Dtype::F64 if size_of::<T>() == 8)
    }

    /// Whether a row of any length can be read with no buffer.
    pub fn is_direct(&self) -> bool {
        self.is_real() && matches!(self.stride, 0 | 1)
    }

    /// `len` elements, from `skipped` past the one at a position. Unless it is direct, at most a chunk.
    ///
    /// # Safety
    /// The view has them, and `buffer` has room for a chunk.
    #[inline(always)]
    pub unsafe fn read(
        &self,
        position: usize,
        skipped: usize,
        len: usize,
        buffer: *mut T,
    ) -> Input<T> {
        if let Some(scalar) = &self.scalar {
            return Input { first: scalar.as_ptr(), moves: 0 };
        }
        let at = position.wrapping_add_signed(skipped as isize * self.stride);
        let real = self.memory.0.cast::<T>().wrapping_add(at);
        // SAFETY: the caller's promise.
        unsafe {
            match (self.is_real(), self.stride) {
                (true, 1) => return Input { first: real, moves: usize::MAX },
                (true, 0) => {
                    *buffer.cast() = [*real; 16];
                    return Input { first: buffer, moves: 0 };
                }
                (true, _) => {
                    convert(self.simd, (real, self.stride), (buffer, 1), len, |value| value)
                }
                _ => convert(
                    self.simd,
                    (self.memory.at(at), self.stride),
                    (buffer, 1),
                    len,
                    |byte| T::of(byte.into()),
                ),
            }
        }
        Input { first: buffer, moves: usize::MAX }
    }

    /// The other way round, from a buffer.
    unsafe fn write(&self, at: usize, len: usize, buffer: *const T) {
        macro_rules! to {
            ($type:ty, $function:expr) => {
                // SAFETY: as for `read`.
                unsafe {
                    convert(
                        self.simd,
                        (buffer, 1),
                        (self.memory.0.cast::<$type>().add(at), self.stride),
                        len,
                        $function,
                    )
                }
            };
        }
        match self.dtype {
            Dtype::F32 => to!(f32, |value| value.wide() as f32),
            Dtype::F64 => to!(f64, T::wide),
            Dtype::I32 => to!(i32, |value| whole(value.wide())),
            Dtype::I64 => to!(i64, |value| value.wide() as i64),
            _ => to!(u8, |value| u8::from(!value.is_zero())),
        }
    }
}

/// What `as` gives, in a form that vectorises.
#[inline(always)]
fn whole(value: f64) -> i32 {
    let held = if value.is_nan() { 0.0 } else { value.clamp(i32::MIN.into(), i32::MAX.into()) };
    // SAFETY: it is in range.
    unsafe { held.to_int_unchecked() }
}

/// # Safety
/// Each pointer has `len` elements at its stride, and the two share none.
#[inline(never)]
unsafe fn convert<A: Copy, B>(
    simd: Simd,
    (from, from_stride): (*const A, isize),
    (to, to_stride): (*mut B, isize),
    len: usize,
    function: impl Fn(A) -> B,
) {
    // SAFETY: the caller's promise.
    unsafe {
        if (from_stride, to_stride) != (1, 1) {
            for index in 0..len as isize {
                *to.offset(index * to_stride) = function(*from.offset(index * from_stride));
            }
            return;
        }
        let (from, to) =
            (std::slice::from_raw_parts(from, len), std::slice::from_raw_parts_mut(to, len));
        simd.vectorised(
            #[inline(always)]
            || {
                for (to, &from) in to.iter_mut().zip(from) {
                    *to = function(from);
                }
            },
        );
    }
}

pub fn prepare<T: Real>(site: &Site, Map { function, inputs, scalars, z }: Map) -> Pass {
    if let (Function::Copy, [x]) = (function, &inputs[..])
        && let Some(pass) = transpose::prepare::<T>(site, x, &z)
    {
        return pass;
    }
    let views = [inputs.first(), inputs.get(1), inputs.get(2), Some(&z)];
    let rows = Rows::of(views, &memory_order(&z));
    let [a, b, c, output]: [Feed<T>; 4] =
        std::array::from_fn(|view| Feed::new(site, views[view], rows.strides()[view], scalars[0]));
    let is_direct = output.is_direct();
    let chunk = if is_direct && [&a, &b, &c].iter().all(|feed| feed.is_direct()) {
        rows.width()
    } else {
        CHUNK
    };
    let ((kernel, effort), count) = (on_path!(site.cpu.simd, T, kernel(function)), z.count());
    let bytes = (inputs.len() as f64 + 1.0 + effort) * (count * size_of::<T>()) as f64;
    let (parts, scalars) = (site.cpu.pool.parts(bytes * NANOSECONDS_A_BYTE), scalars.map(T::of));
    Box::new(move |pool| {
        pool.run(parts, |part, scratch| {
            let buffer = |view: usize| scratch.start().cast::<T>().wrapping_add(view * CHUNK);
            rows.for_each(share(count, parts, LINE, part), |at, row| {
                for piece in steps(row.len(), chunk) {
                    let (skipped, len) = (piece.start, piece.len());
                    let to = at[3].wrapping_add_signed(skipped as isize * output.stride);
                    // SAFETY: each view has this piece of a row, and no other thread has it.
                    unsafe {
                        let inputs = [
                            a.read(at[0], skipped, len, buffer(0)),
                            b.read(at[1], skipped, len, buffer(1)),
                            c.read(at[2], skipped, len, buffer(2)),
                        ];
                        if is_direct {
                            kernel(output.memory.0.cast::<T>().add(to), &inputs, len, &scalars);
                        } else if function == Function::Copy && inputs[0].moves != 0 {
                            output.write(to, len, inputs[0].first);
                        } else {
                            kernel(buffer(3), &inputs, len, &scalars);
                            output.write(to, len, buffer(3));
                        }
                    }
                }
            });
        });
    })
}
