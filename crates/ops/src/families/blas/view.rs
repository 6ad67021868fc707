//! A matrix over its storage: full, band or packed; general, symmetric, Hermitian or triangular.

use std::ops::Range;

use etalon_core::{BufferId, Dtype, Operand};

/// What the elements that are not stored stand for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Structure {
    /// Zeros. Triangular and band matrices are of this kind too.
    General,
    /// Ones on the diagonal, and zeros elsewhere.
    Unit,
    /// The stored elements across the diagonal.
    Symmetric,
    /// Their conjugates. The imaginary parts on the diagonal count as zero.
    Hermitian,
}

/// Where an element of a view comes from.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Element {
    /// It is this number, 0 or 1.
    Implied(f64),
    /// It is at this position of the buffer, and its imaginary part is multiplied by 1, -1 or 0.
    At(usize, f64),
}

/// A matrix, or a vector as its one column.
///
/// Element (i, j) is stored if j - i is in `diagonals`, and then it is at
/// `origin + i * down + j * across + bend[0] * i * (i - 1) / 2 + bend[1] * j * (j - 1) / 2`.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct View {
    /// The buffer that holds it.
    pub buffer: BufferId,
    /// The type of its elements, in which positions are counted.
    pub dtype: Dtype,
    /// Its rows.
    pub rows: usize,
    /// Its columns.
    pub columns: usize,
    /// The position that element (0, 0) has, or would have.
    pub origin: isize,
    /// From the first row to the second.
    pub down: isize,
    /// From the first column to the second.
    pub across: isize,
    /// What each further row adds to `down`, and each column to `across`. Zero unless it is packed.
    pub bend: [isize; 2],
    /// The lowest and the highest diagonal that is stored; 0 is the main one.
    pub diagonals: [isize; 2],
    /// What the other elements are.
    pub structure: Structure,
    /// Whether every element stands for its conjugate. Never in a real dtype.
    pub conjugated: bool,
}

impl View {
    /// All the elements of a vector or a matrix.
    pub fn of(operand: &Operand) -> View {
        let (rows, columns) = (operand.shape[0], operand.shape.get(1).copied().unwrap_or(1));
        View {
            buffer: operand.buffer,
            dtype: operand.dtype,
            rows,
            columns,
            origin: operand.offset as isize,
            down: operand.strides[0],
            across: operand.strides.get(1).copied().unwrap_or(0),
            bend: [0; 2],
            diagonals: [-(rows as isize), columns as isize],
            structure: Structure::General,
            conjugated: false,
        }
    }

    /// All the elements of a matrix of this one's shape, in rows that are `pitch` apart from the
    /// start of some other memory.
    #[inline]
    pub fn dense(self, pitch: usize) -> View {
        View {
            origin: 0,
            down: pitch as isize,
            across: 1,
            bend: [0; 2],
            diagonals: [-(self.rows as isize), self.columns as isize],
            structure: Structure::General,
            conjugated: false,
            ..self
        }
    }

    /// Where a stored element is.
    #[inline(always)]
    pub fn position(&self, row: usize, column: usize) -> isize {
        let (i, j) = (row as isize, column as isize);
        self.origin
            + i * self.down
            + j * self.across
            + ((self.bend[0] * i * (i - 1) + self.bend[1] * j * (j - 1)) >> 1)
    }

    #[inline(always)]
    fn between(&self, row: usize, [lowest, highest]: [isize; 2]) -> Range<usize> {
        let column =
            |diagonal: isize| (row as isize + diagonal).max(0).min(self.columns as isize) as usize;
        column(lowest)..column(highest + 1)
    }

    /// The columns of a row that are stored.
    #[inline(always)]
    pub fn stored(&self, row: usize) -> Range<usize> {
        self.between(row, self.diagonals)
    }

    /// The lowest and the highest diagonal that may hold anything but zeros.
    #[inline(always)]
    pub fn filled(&self) -> [isize; 2] {
        let [lowest, highest] = self.diagonals;
        match self.structure {
            Structure::General => [lowest, highest],
            Structure::Unit => [lowest.min(0), highest.max(0)],
            Structure::Symmetric | Structure::Hermitian => {
                [lowest.min(-highest), highest.max(-lowest)]
            }
        }
    }

    /// The columns of a row that may hold anything but zeros.
    #[inline(always)]
    pub fn reach(&self, row: usize) -> Range<usize> {
        self.between(row, self.filled())
    }

    /// Where any element comes from.
    #[inline(always)]
    pub fn element(&self, row: usize, column: usize) -> Element {
        let is_stored = |diagonal| (self.diagonals[0]..=self.diagonals[1]).contains(&diagonal);
        let (diagonal, sign) =
            (column as isize - row as isize, if self.conjugated { -1.0 } else { 1.0 });
        let at = |row, column, sign| Element::At(self.position(row, column) as usize, sign);
        match self.structure {
            Structure::Hermitian if diagonal == 0 => at(row, column, 0.0),
            _ if is_stored(diagonal) => at(row, column, sign),
            Structure::Unit if diagonal == 0 => Element::Implied(1.0),
            Structure::Symmetric if is_stored(-diagonal) => at(column, row, sign),
            Structure::Hermitian if is_stored(-diagonal) => at(column, row, -sign),
            _ => Element::Implied(0.0),
        }
    }

    /// Whether it is symmetric or Hermitian.
    pub fn is_mirrored(&self) -> bool {
        matches!(self.structure, Structure::Symmetric | Structure::Hermitian)
    }

    /// Whether all its elements are stored, at even distances.
    #[inline]
    pub fn is_plain(&self) -> bool {
        self.structure == Structure::General
            && self.bend == [0; 2]
            && self.diagonals[0] <= 1 - self.rows as isize
            && self.diagonals[1] >= self.columns as isize - 1
    }

    /// Whether the stored elements of each row follow one another. If not, those of a BLAS matrix's
    /// columns do.
    #[inline]
    pub fn lies_in_rows(&self) -> bool {
        self.across == 1 && self.bend[1] == 0
    }

    /// Whether no element below the diagonal is stored.
    pub fn is_upper(&self) -> bool {
        self.diagonals[0] >= 0
    }

    /// With rows for columns.
    #[inline]
    pub fn transposed(self) -> View {
        View {
            rows: self.columns,
            columns: self.rows,
            down: self.across,
            across: self.down,
            bend: [self.bend[1], self.bend[0]],
            diagonals: [-self.diagonals[1], -self.diagonals[0]],
            ..self
        }
    }

    /// With each element conjugated.
    pub fn conjugate(self) -> View {
        View { conjugated: self.dtype.is_complex() && !self.conjugated, ..self }
    }

    /// Some rows and columns: a square on the diagonal, or else a block with no implied element
    /// but zeros.
    #[inline]
    pub fn block(self, rows: Range<usize>, columns: Range<usize>) -> View {
        let shift = rows.start as isize - columns.start as isize;
        View {
            origin: self.position(rows.start, columns.start),
            down: self.down + self.bend[0] * rows.start as isize,
            across: self.across + self.bend[1] * columns.start as isize,
            diagonals: self.diagonals.map(|diagonal| diagonal + shift),
            structure: if shift == 0 { self.structure } else { Structure::General },
            rows: rows.len(),
            columns: columns.len(),
            ..self
        }
    }

    /// The unbroken stretches of its buffer that a BLAS matrix uses, from low to high.
    pub fn stretches(self) -> impl Iterator<Item = Range<usize>> {
        let view = if self.lies_in_rows() { self } else { self.transposed() };
        (0..view.rows)
            .map(move |row| (row, view.stored(row)))
            .filter(|(_, stored)| !stored.is_empty())
            .map(move |(row, stored)| {
                let first = view.position(row, stored.start) as usize;
                first..first + stored.len()
            })
    }
}
