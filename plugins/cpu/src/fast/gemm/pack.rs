//! Copies blocks of A and B into the order in which tiles read them.

use num_traits::Zero;

use super::Matrix;
use super::product::steps;
use crate::fast::simd::{Vector, square};

/// Copies `rows` by `columns` of a matrix into panels of `width` columns. Each panel holds its rows
/// one after another, `width` apart, and the last is padded with zeros to a whole vector.
///
/// # Safety
/// The processor has `V`, those elements can be read, and `to` has room for all panels. `width`
/// is a whole number of vectors.
pub unsafe fn pack<V: Vector>(
    from: Matrix<V::Real>,
    rows: usize,
    columns: usize,
    width: usize,
    to: *mut V::Real,
) {
    // SAFETY: the caller's promise.
    unsafe {
        V::enabled(
            #[inline(always)]
            || match from.across {
                1 => by_rows::<V>(from, rows, columns, width, to),
                _ => {
                    for panel in steps(columns, width) {
                        by_squares::<V>(
                            from.at(0, panel.start),
                            rows,
                            panel.len(),
                            width,
                            to.add(panel.start * rows),
                        );
                    }
                }
            },
        );
    }
}

/// Reads a few rows at a time from end to end, which is what prefetchers follow best.
#[inline(always)]
unsafe fn by_rows<V: Vector>(
    from: Matrix<V::Real>,
    rows: usize,
    columns: usize,
    width: usize,
    to: *mut V::Real,
) {
    for band in steps(rows, 8) {
        for panel in steps(columns, width) {
            for row in band.clone() {
                // SAFETY: as for `pack`.
                unsafe {
                    let (from, to) =
                        (from.at(row, panel.start).first, to.add(panel.start * rows + row * width));
                    let whole = panel.len() / V::LANES * V::LANES;
                    for lanes in steps(whole, V::LANES) {
                        V::load(from.add(lanes.start)).store(to.add(lanes.start));
                    }
                    if whole < panel.len() {
                        let rest = V::load_masked(from.add(whole), V::first(panel.len() - whole));
                        rest.store(to.add(whole));
                    }
                }
            }
        }
    }
}

/// One panel of a matrix whose rows are not contiguous.
#[inline(always)]
unsafe fn by_squares<V: Vector>(
    from: Matrix<V::Real>,
    rows: usize,
    columns: usize,
    width: usize,
    to: *mut V::Real,
) {
    let to = Matrix { first: to, down: width as isize, across: 1 };
    for across in steps(columns.next_multiple_of(V::LANES), square::<V::Real>()) {
        for down in steps(rows, square::<V::Real>()) {
            let (source, target) =
                (from.at(down.start, across.start), to.at(down.start, across.start));
            // SAFETY: as for `pack`.
            unsafe {
                if from.down == 1
                    && down.len() == square::<V::Real>()
                    && across.start + square::<V::Real>() <= columns
                {
                    V::transpose(source.first, from.across, target.first, to.down);
                    continue;
                }
                for row in down {
                    for column in across.clone() {
                        *to.at(row, column).first = if column < columns {
                            *from.at(row, column).first
                        } else {
                            Zero::zero()
                        };
                    }
                }
            }
        }
    }
}

/// The distance between packed rows of A: an odd number of vectors, so that they do not all fall
/// into one set of the cache.
pub fn packed_row<V: Vector>(terms: usize) -> usize {
    (terms.div_ceil(V::LANES) | 1) * V::LANES
}
