//! Copies between lines and matrices of any strides.

use crate::fast::gemm::{Matrix, steps};
use crate::fast::simd::{Lanes, Vector, square};

/// The side of a block whose cache lines, of both matrices, are used up while they are near.
pub const BAND: usize = 32;

/// Takes the two matrices, their rows and their columns. The processor must have its path, and the
/// matrices must have those elements, and share none.
pub type Copier<T> = unsafe fn(Matrix<T>, Matrix<T>, usize, usize);

pub fn copier<V: Vector>() -> Copier<V::Real> {
    matrix::<V>
}

/// Copies `len` elements, `step` apart, to neighbouring places.
///
/// # Safety
/// The processor has `V`, and both have those elements.
#[inline(always)]
pub unsafe fn line<V: Vector>(from: *const V::Real, step: isize, to: *mut V::Real, len: usize) {
    // SAFETY: the caller's promise.
    unsafe {
        if !matches!(step, 1 | 2) {
            return one_by_one(from, step, to, 1, len);
        }
        for piece in steps(len, V::LANES) {
            let (from, count) = (from.add(piece.start * step as usize), piece.len());
            let values = match step {
                1 => Lanes::<V>::load(from, count),
                // Nothing past the last element is read.
                _ => Lanes::load(from, 2 * count - 1).evens(Lanes::load(
                    from.wrapping_add(V::LANES),
                    (2 * count - 1).saturating_sub(V::LANES),
                )),
            };
            values.store(to.add(piece.start), count);
        }
    }
}

/// Apart from any path, whose gather instructions can be many times slower than this.
#[inline(never)]
unsafe fn one_by_one<T: Copy>(
    from: *const T,
    from_step: isize,
    to: *mut T,
    to_step: isize,
    len: usize,
) {
    // SAFETY: as for `line`.
    (0..len as isize)
        .for_each(|index| unsafe { *to.offset(index * to_step) = *from.offset(index * from_step) });
}

unsafe fn matrix<V: Vector>(
    mut from: Matrix<V::Real>,
    mut to: Matrix<V::Real>,
    mut rows: usize,
    mut columns: usize,
) {
    if to.across != 1 && to.down == 1 {
        (from, to, rows, columns) = (from.transposed(), to.transposed(), columns, rows);
    }
    let side = square::<V::Real>();
    let whole = |len: usize| if from.down == 1 && to.across == 1 { len / side * side } else { 0 };
    // SAFETY: as a copier requires.
    unsafe {
        V::enabled(
            #[inline(always)]
            || {
                for band in steps(whole(rows), BAND) {
                    for column in steps(whole(columns), side) {
                        for row in steps(band.len(), side) {
                            let at = |matrix: Matrix<V::Real>| {
                                matrix.at(band.start + row.start, column.start).first
                            };
                            V::transpose(at(from), from.across, at(to), to.down);
                        }
                    }
                }
                for row in if whole(columns) == columns { whole(rows) } else { 0 }..rows {
                    let done = if row < whole(rows) { whole(columns) } else { 0 };
                    let (first, target) = (from.at(row, done).first, to.at(row, done).first);
                    match to.across {
                        1 => line::<V>(first, from.across, target, columns - done),
                        step => one_by_one(first, from.across, target, step, columns - done),
                    }
                }
            },
        );
    }
}
