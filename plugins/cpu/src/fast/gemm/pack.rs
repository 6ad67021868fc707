//! Copies blocks of A and B into the order in which tiles read them.

use super::Matrix;
use super::product::steps;
use crate::fast::simd::arch::{Quad, interleave};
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
    // SAFETY: the processor has `V`, `from` has `rows` by `columns` elements, and `to` has room for all panels. `width`
    // is a whole number of vectors, so the padding stays within a panel's row.
    unsafe {
        V::enabled(
            #[inline(always)]
            || match from.across {
                1 => by_rows::<V>(from, rows, columns, width, to),
                _ => {
                    for panel in steps(columns, width) {
                        let to = Matrix {
                            first: to.add(panel.start * rows),
                            down: width as isize,
                            across: 1,
                        };
                        for row in (0..rows).take_while(|_| !panel.len().is_multiple_of(V::LANES)) {
                            V::zero().store(to.at(row, panel.len() / V::LANES * V::LANES).first);
                        }
                        across_lines::<V, _>(
                            from.at(0, panel.start),
                            to,
                            [rows, panel.len()],
                            rows,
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
                // SAFETY: the processor has `V`. This row of `from` is contiguous, and lanes past the panel's last
                // column are masked off. The row in `to` has `width` elements, a whole number of vectors.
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

/// Copies a matrix whose rows are not contiguous to one whose rows are, `band` rows at a time.
///
/// # Safety
/// The processor has `V`, and the two have those rows and columns, and share no element.
#[inline(always)]
pub unsafe fn across_lines<V: Vector, E: Copy>(
    from: Matrix<E>,
    to: Matrix<E>,
    [rows, columns]: [usize; 2],
    band: usize,
) {
    let side = square::<E>();
    // SAFETY: the processor has `V`, and both have `rows` by `columns` elements and share none. Squares are used only
    // if both sizes are at least `side`, and one that would cross an edge is moved back inside.
    unsafe {
        if from.down != 1 || rows.min(columns) < side {
            return one_by_one(from, to, [rows, columns]);
        }
        for band in steps(rows, band) {
            // Two squares fill a cache line of the copy. One that would cross an edge overlaps its neighbour.
            for across in steps(columns, 2 * side) {
                let (left, right) = (across.start.min(columns - side), across.end - side);
                for down in steps(band.len(), side) {
                    let row = (band.start + down.start).min(rows - side);
                    V::transpose(
                        from.at(row, left).first,
                        from.across,
                        to.at(row, left).first,
                        to.down,
                    );
                    if right > left {
                        V::transpose(
                            from.at(row, right).first,
                            from.across,
                            to.at(row, right).first,
                            to.down,
                        );
                    }
                }
            }
        }
    }
}

/// Copies a matrix of any strides, or one too thin for squares. It is apart from any path, whose gather instructions can be many times slower.
///
/// # Safety
/// The two have those rows and columns.
#[inline(never)]
pub unsafe fn one_by_one<E: Copy>(from: Matrix<E>, to: Matrix<E>, [rows, columns]: [usize; 2]) {
    if size_of::<[E; 4]>() == size_of::<Quad>() && from.down == 1 && to.across == 1 {
        // SAFETY: both have these rows and columns, which are at least the block's.
        unsafe {
            match (rows, columns) {
                (4.., 4..) => return in_blocks::<E, 4, 4>(from, to, [rows, columns]),
                (2.., 4..) => return in_blocks::<E, 2, 4>(from, to, [rows, columns]),
                (4.., 2..) => return in_blocks::<E, 4, 2>(from, to, [rows, columns]),
                _ => {}
            }
        }
    }
    // The longer side is the inner loop, if the other is too short to repay starting one.
    let (from, to, rows, columns) = match columns < rows.min(8) {
        true => (from.transposed(), to.transposed(), columns, rows),
        false => (from, to, rows, columns),
    };
    for row in 0..rows {
        // SAFETY: both have `rows` by `columns` elements; if they were transposed, so were the sizes.
        (0..columns)
            .for_each(|column| unsafe { *to.at(row, column).first = *from.at(row, column).first });
    }
}

/// Transposes by blocks that are smaller than a square. One that would cross an edge overlaps its neighbour.
///
/// # Safety
/// The two have those rows and columns, and no fewer than a block. The columns of `from` and the rows of `to` are contiguous.
#[inline(always)]
unsafe fn in_blocks<E: Copy, const ROWS: usize, const COLUMNS: usize>(
    from: Matrix<E>,
    to: Matrix<E>,
    [rows, columns]: [usize; 2],
) {
    let (from, to) = (Matrix { down: 1, ..from }, Matrix { across: 1, ..to });
    // SAFETY: the block is inside both, and is read and written along their contiguous sides. Any bits are a `Quad`.
    let block = |row: usize, column: usize| unsafe {
        let mut lines = [std::mem::zeroed::<Quad>(); 4];
        for own in 0..COLUMNS {
            let line = from.at(row, column + own).first;
            (&raw mut lines[own]).cast::<E>().copy_from_nonoverlapping(line, ROWS);
        }
        let (even, odd) = (interleave(lines[0], lines[2]), interleave(lines[1], lines[3]));
        let lines = [interleave(even[0], odd[0]), interleave(even[1], odd[1])];
        for own in 0..ROWS {
            let line = (&raw const lines[own / 2][own % 2]).cast::<E>();
            to.at(row + own, column).first.copy_from_nonoverlapping(line, COLUMNS);
        }
    };
    let starts = |len: usize, side: usize| steps(len, side).map(move |own| own.end - side);
    // The longer side is the inner loop.
    match rows < columns {
        true => starts(rows, ROWS)
            .for_each(|row| starts(columns, COLUMNS).for_each(|column| block(row, column))),
        false => starts(columns, COLUMNS)
            .for_each(|column| starts(rows, ROWS).for_each(|row| block(row, column))),
    }
}

/// The distance between packed rows of A: an odd number of vectors, so that they do not all fall
/// into one set of the cache.
pub fn packed_row<V: Vector>(terms: usize) -> usize {
    (terms.div_ceil(V::LANES) | 1) * V::LANES
}
