//! A matrix product as kernels see it: raw views, which threads cut into disjoint pieces.

use std::ops::Range;

use crate::fast::real::Real;

/// Where a matrix's elements are. It owns nothing, and knows no sizes.
#[derive(Debug)]
pub struct Matrix<T> {
    pub first: *mut T,
    /// From one row to the next, in elements.
    pub down: isize,
    /// From one column to the next.
    pub across: isize,
}

impl<T> Clone for Matrix<T> {
    fn clone(&self) -> Self {
        *self
    }
}

impl<T> Copy for Matrix<T> {}

// SAFETY: threads read A and B together, which `T: Sync` allows, and each writes only its own part of C,
// which `T: Send` allows.
unsafe impl<T: Send + Sync> Sync for Matrix<T> {}

impl<T> Matrix<T> {
    /// The part from this row and column on.
    #[inline(always)]
    pub fn at(self, row: usize, column: usize) -> Matrix<T> {
        let away = row as isize * self.down + column as isize * self.across;
        Matrix { first: self.first.wrapping_offset(away), ..self }
    }

    /// Hardware prefetchers follow a page at a time, and only so many pages at once.
    pub fn rows_in_a_page(self) -> usize {
        4096 / (self.down.unsigned_abs() * size_of::<T>()).clamp(1, 4096)
    }

    pub fn transposed(self) -> Matrix<T> {
        Matrix { down: self.across, across: self.down, ..self }
    }
}

/// `C = alpha * A * B + beta * C`, where A is m by k and B is k by n.
///
/// A product is *valid* if all those elements can be read, those of C are distinct and can be
/// written, and C shares none with A or B.
#[derive(Clone, Copy, Debug)]
pub struct Product<T> {
    pub m: usize,
    pub n: usize,
    pub k: usize,
    pub a: Matrix<T>,
    pub b: Matrix<T>,
    pub c: Matrix<T>,
    pub alpha: T,
    pub beta: T,
}

impl<T: Real> Product<T> {
    /// The same product, as `C' = alpha * B' * A' + beta * C'`.
    pub fn transposed(self) -> Self {
        let (a, b, c) = (self.b.transposed(), self.a.transposed(), self.c.transposed());
        Product { m: self.n, n: self.m, a, b, c, ..self }
    }

    /// Some rows and columns of C, over some terms. Only the piece with the first term applies beta.
    #[inline(always)]
    pub fn piece(self, rows: Range<usize>, columns: Range<usize>, terms: Range<usize>) -> Self {
        Product {
            m: rows.len(),
            n: columns.len(),
            k: terms.len(),
            a: self.a.at(rows.start, terms.start),
            b: self.b.at(terms.start, columns.start),
            c: self.c.at(rows.start, columns.start),
            beta: if terms.start == 0 { self.beta } else { T::one() },
            ..self
        }
    }

    /// Sets an element of C to `alpha * sum + beta * C`.
    ///
    /// # Safety
    /// The product is valid, and has that element.
    #[inline(always)]
    pub unsafe fn update(&self, row: usize, column: usize, sum: T) {
        let c = self.c.at(row, column).first;
        // SAFETY: the product is valid and has this element of C, so it can be read and written. Beta = 0 must not read
        // C: callers may pass NaN there.
        unsafe {
            *c = if self.beta.is_zero() {
                self.alpha * sum
            } else {
                self.alpha * sum + self.beta * *c
            }
        };
    }
}

#[inline(always)]
pub fn overlap(a: Range<usize>, b: &Range<usize>) -> Range<usize> {
    a.start.max(b.start)..a.end.min(b.end)
}

/// Cuts `0..len` into pieces of `step`, the last of which may be short.
#[inline(always)]
pub fn steps(len: usize, step: usize) -> impl Iterator<Item = Range<usize>> {
    // `step_by` would divide, which shows in the smallest products.
    let mut start = 0;
    std::iter::from_fn(move || {
        let piece = start..len.min(start + step);
        start = piece.end;
        (!piece.is_empty()).then_some(piece)
    })
}

/// The size, a multiple of `unit`, that cuts `len` into the fewest even pieces of about `most`.
pub fn even(len: usize, most: usize, unit: usize) -> usize {
    len.div_ceil(len.div_ceil(most.max(unit))).next_multiple_of(unit)
}
