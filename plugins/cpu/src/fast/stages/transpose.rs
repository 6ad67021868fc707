//! Copies between views whose elements follow one another along different axes.

use etalon_ops::recipe::Strided;

use super::rows::Rows;
use super::{Pass, Site, memory_order, share};
use crate::fast::gemm::{Matrix, steps};
use crate::fast::pool::NANOSECONDS_A_BYTE;
use crate::fast::real::Real;
use crate::fast::simd::{Vector, on_path, square};

/// The side of a block whose cache lines, of both matrices, are used up while they are near.
const BLOCK: usize = 32;

/// Takes the two matrices, their rows and their columns. The processor must have its path, and the
/// matrices must have those elements, and share none.
pub type Copier<T> = unsafe fn(Matrix<T>, Matrix<T>, usize, usize);

pub fn copier<V: Vector>() -> Copier<V::Real> {
    copy::<V>
}

unsafe fn copy<V: Vector>(
    mut from: Matrix<V::Real>,
    mut to: Matrix<V::Real>,
    mut rows: usize,
    mut columns: usize,
) {
    if to.across.abs() > to.down.abs() {
        (from, to, rows, columns) = (from.transposed(), to.transposed(), columns, rows);
    }
    let side = square::<V::Real>();
    let whole = |len: usize| if from.down == 1 && to.across == 1 { len / side * side } else { 0 };
    // SAFETY: as a copier requires.
    unsafe {
        V::enabled(
            #[inline(always)]
            || {
                for band in steps(whole(rows), BLOCK) {
                    for column in steps(whole(columns), side) {
                        for row in steps(band.len(), side) {
                            let at = |matrix: Matrix<V::Real>| {
                                matrix.at(band.start + row.start, column.start).first
                            };
                            V::transpose(at(from), from.across, at(to), to.down);
                        }
                    }
                }
            },
        );
        for row in 0..rows {
            for column in if row < whole(rows) { whole(columns) } else { 0 }..columns {
                *to.at(row, column).first = *from.at(row, column).first;
            }
        }
    }
}

/// None unless x and z are such views, of one dtype.
pub fn prepare<T: Real>(site: &Site, x: &Strided, z: &Strided) -> Option<Pass> {
    let unit = |view: &Strided| {
        (0..view.shape.len())
            .find(|&axis| view.strides[axis] == 1 && view.shape[axis] >= square::<T>())
    };
    let (down, across) =
        unit(x).zip(unit(z)).filter(|(down, across)| down != across && x.dtype == z.dtype)?;
    // Each matrix is cut into bands, which threads share.
    let bands = z.shape[down].div_ceil(BLOCK);
    let [corners_x, corners_z] = [x, z].map(|view| view.part(across, 0, 1, 1).part(down, 0, 1, 1));
    let corners = Rows::of([Some(&corners_x), Some(&corners_z)], &memory_order(z));
    let (count, [rows, columns]) = (corners_z.count() * bands, [z.shape[down], z.shape[across]]);
    let matrices = [x, z].map(|view| Matrix {
        first: site.memory::<T>(view).0,
        down: view.strides[down],
        across: view.strides[across],
    });
    let copy = on_path!(site.cpu.simd, T, copier());
    let parts = site.cpu.pool.parts((3 * z.count() * size_of::<T>()) as f64 * NANOSECONDS_A_BYTE);
    Some(Box::new(move |pool| {
        pool.run(parts, |part, _| {
            let own = share(count, parts, 1, part);
            for matrix in own.start / bands..own.end.div_ceil(bands) {
                let [start, end] = [own.start, own.end]
                    .map(|band| rows.min(band.saturating_sub(matrix * bands) * BLOCK));
                corners.for_each(matrix..matrix + 1, |at, _| {
                    let [from, to] = [0, 1].map(|view| {
                        Matrix {
                            first: matrices[view].first.wrapping_add(at[view]),
                            ..matrices[view]
                        }
                        .at(start, 0)
                    });
                    // SAFETY: both have these rows of the matrix, and no other thread has them.
                    unsafe { copy(from, to, end - start, columns) };
                });
            }
        });
    }))
}
