//! Gets blocks of any view to kernels, which take only rows of reals with no gaps. A block that is not
//! so passes through a small buffer.

use etalon_core::Dtype;
use etalon_ops::recipe::Strided;

use super::copy::{BAND, Copier, copier};
use super::rows::Rows;
use super::{Address, Site};
use crate::fast::gemm::Matrix;
use crate::fast::real::Real;
use crate::fast::simd::half::{narrow, widen};
use crate::fast::simd::{Lanes, Simd, Vector, on_path};

/// The elements of a buffer: few enough for several to stay in the first-level cache.
pub const BUFFER: usize = 2048;

/// A row of an input, whose matrix has 1 or 0 for its step across.
#[derive(Clone, Copy)]
pub struct Input<T> {
    first: *const T,
    /// All ones if its elements follow one another, and zero if one vector of them stands for all.
    moves: usize,
}

impl<T: Real> Input<T> {
    /// # Safety
    /// The block has that row, and `spare` outlasts the result.
    #[inline(always)]
    pub unsafe fn row(block: Matrix<T>, row: usize, spare: &mut [T; 16]) -> Input<T> {
        let first = block.at(row, 0).first;
        if block.across != 0 {
            return Input { first, moves: usize::MAX };
        }
        // SAFETY: the block has this row, whose one element is at `first`.
        *spare = [unsafe { *first }; 16];
        Input { first: spare.as_ptr(), moves: 0 }
    }

    /// # Safety
    /// The processor has `V`, and the row has these elements.
    #[inline(always)]
    pub unsafe fn load<V: Vector<Real = T>>(self, at: usize, count: usize) -> Lanes<V> {
        // SAFETY: the processor has `V`. Either the row has these elements from `at` on, or `moves` is zero and this
        // reads the start of the 16 spare ones, which fill any vector.
        unsafe { Lanes::load(self.first.add(at & self.moves), count) }
    }
}

/// One view of a walk.
pub struct Feed<T> {
    memory: Address<u8>,
    /// None if it is that of `T`.
    other_dtype: Option<Dtype>,
    down: isize,
    across: isize,
    /// What stands in for a view that is missing.
    scalar: Option<T>,
    simd: Simd,
    copy: Copier<T>,
}

impl<T: Real> Feed<T> {
    /// For the view that is number `which` of `rows`.
    pub fn new<const N: usize>(
        site: &Site,
        view: Option<&Strided>,
        rows: &Rows<N>,
        which: usize,
        scalar: f64,
    ) -> Feed<T> {
        Feed {
            memory: view.map_or(Address(std::ptr::null_mut()), |view| site.memory(view)),
            other_dtype: view.map(|view| view.dtype).filter(|&dtype| dtype != T::DTYPE),
            down: rows.down()[which],
            across: rows.strides()[which],
            scalar: view.is_none().then(|| T::of(scalar)),
            simd: site.cpu.simd,
            copy: on_path!(site.cpu.simd, T, copier()),
        }
    }

    /// Whether a block of any size needs no buffer.
    pub fn is_direct(&self) -> bool {
        self.other_dtype.is_none() && matches!(self.across, 0 | 1)
    }

    /// The most rows and columns of a block that all of these can take, if rows are this wide.
    pub fn most<'a>(feeds: impl IntoIterator<Item = &'a Feed<T>>, width: usize) -> [usize; 2] {
        let buffered = Vec::from_iter(feeds.into_iter().filter(|feed| !feed.is_direct()));
        // A view that lies in columns is transposed in bands, which use all of each cache line.
        let least_rows = if buffered.iter().any(|feed| feed.down == 1) { BAND } else { 1 };
        let columns = width.min(BUFFER / least_rows);
        if buffered.is_empty() { [usize::MAX; 2] } else { [BUFFER / columns, columns] }
    }

    /// The block at a position, where it lies, if that is in reals.
    #[inline(always)]
    pub fn in_place(&self, at: usize) -> Option<Matrix<T>> {
        let first = match &self.scalar {
            Some(scalar) => std::ptr::from_ref(scalar).cast_mut(),
            None => self.memory.0.cast::<T>().wrapping_add(at),
        };
        self.other_dtype.is_none().then_some(Matrix { first, down: self.down, across: self.across })
    }

    /// A row of the block at a position, in a view of f16 or bf16.
    pub fn half_row(&self, at: usize, row: usize) -> *mut u8 {
        self.memory.at(2 * at).wrapping_offset(2 * row as isize * self.down)
    }

    /// The block at a position, for a kernel to read.
    ///
    /// # Safety
    /// The view has it, and unless the feed is direct, it fits the buffer.
    #[inline(always)]
    pub unsafe fn read(&self, at: usize, [rows, len]: [usize; 2], buffer: *mut T) -> Matrix<T> {
        let room = Matrix { first: buffer, down: len as isize, across: 1 };
        macro_rules! from {
            ($type:ty) => {
                for row in 0..rows {
                    let first = self.memory.0.cast::<$type>().wrapping_add(at);
                    let from =
                        (first.wrapping_offset(row as isize * self.down).cast_const(), self.across);
                    // SAFETY: the view has this row of `len`, of this type. The feed is not direct, so the block fits
                    // the buffer, which is apart from the view.
                    unsafe {
                        convert(self.simd, from, (room.at(row, 0).first, 1), len, |whole| {
                            T::of(whole as f64)
                        })
                    }
                }
            };
        }
        match (self.in_place(at), self.other_dtype) {
            (Some(block), _) if self.is_direct() => return block,
            // SAFETY: `copy` is of the processor's path, and the view has the block. The feed is not direct, so the
            // block fits the buffer, which is apart from the view.
            (Some(block), _) => unsafe { (self.copy)(block, room, rows, len) },
            (_, Some(Dtype::F32)) => from!(f32),
            (_, Some(Dtype::I8)) => from!(i8),
            (_, Some(Dtype::I32)) => from!(i32),
            (_, Some(Dtype::I64)) => from!(i64),
            (_, Some(dtype @ (Dtype::F16 | Dtype::BF16))) => {
                for row in 0..rows {
                    // SAFETY: only recipes in f32, on a path that comes with `F32x8`, have such views. This one has this row of
                    // `len`. The feed is not direct, so the block fits the buffer, which is apart from the view.
                    unsafe {
                        widen(
                            dtype,
                            (self.half_row(at, row), 2 * self.across),
                            room.at(row, 0).first.cast(),
                            len,
                        )
                    }
                }
            }
            _ => from!(u8),
        }
        room
    }

    /// The other way round, from a block of any strides, or with no gaps in its rows if the view is in f16 or bf16.
    ///
    /// # Safety
    /// Both have those elements, and no other thread uses the view's.
    pub unsafe fn write(&self, at: usize, [rows, len]: [usize; 2], block: Matrix<T>) {
        macro_rules! to {
            ($type:ty, $function:expr) => {
                for row in 0..rows {
                    let to = self
                        .memory
                        .0
                        .cast::<$type>()
                        .wrapping_add(at)
                        .wrapping_offset(row as isize * self.down);
                    // SAFETY: the block and the view, which is of this type, each have this row of `len` at their
                    // strides. They share no element, and no other thread uses the view's.
                    unsafe {
                        convert(
                            self.simd,
                            (block.at(row, 0).first, block.across),
                            (to, self.across),
                            len,
                            $function,
                        )
                    }
                }
            };
        }
        match (self.in_place(at), self.other_dtype) {
            // SAFETY: `copy` is of the processor's path. The block and the view each have `rows` by `len` elements and
            // share none, and no other thread uses the view's.
            (Some(to), _) => unsafe { (self.copy)(block, to, rows, len) },
            (_, Some(Dtype::F32)) => to!(f32, |value| value.wide() as f32),
            (_, Some(Dtype::F64)) => to!(f64, T::wide),
            (_, Some(Dtype::I8)) => to!(i8, |value| value.wide() as i8),
            (_, Some(Dtype::I32)) => to!(i32, |value| whole(value.wide())),
            (_, Some(Dtype::I64)) => to!(i64, |value| value.wide() as i64),
            (_, Some(dtype @ (Dtype::F16 | Dtype::BF16))) => {
                for row in 0..rows {
                    let from = block.at(row, 0).first.cast();
                    // SAFETY: only recipes in f32, on a path that comes with `F32x8`, have such views. The block, whose rows
                    // have no gaps, and the view each have this row of `len`. They share no element, and no other
                    // thread uses the view's.
                    unsafe { narrow(dtype, from, (self.half_row(at, row), 2 * self.across), len) }
                }
            }
            _ => to!(u8, |value| u8::from(!value.is_zero())),
        }
    }
}

/// What `as` gives, in a form that vectorises.
#[inline(always)]
fn whole(value: f64) -> i32 {
    let held = if value.is_nan() { 0.0 } else { value.clamp(i32::MIN.into(), i32::MAX.into()) };
    // SAFETY: `held` is not NaN, and has been clamped to the range of `i32`.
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
    // SAFETY: each pointer has `len` elements at its stride, and the two share none. They become slices only if both
    // strides are 1.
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
