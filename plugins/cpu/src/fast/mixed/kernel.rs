//! What the blocking loop knows of a number format and an instruction set.

use etalon_core::Dtype;

/// The bytes of a thread's spare memory, which packing and kernels may use as they like. It holds the widest panel, or
/// [`PACKED_ROWS`], with a word for each term and a cache line after each line.
pub const SPARE_BYTES: usize = 64 * (4 * MOST_TERMS + 64);
/// The most rows of A that are packed at once. Every kernel's `rows` divides it.
pub const PACKED_ROWS: usize = 48;
/// The most terms of a block.
pub const MOST_TERMS: usize = 4096;

/// A matrix of any dtype. A factor's lines are the rows of A or the columns of B, and so run along the terms.
#[derive(Clone, Copy, Debug)]
pub struct Lines {
    pub first: *mut u8,
    pub dtype: Dtype,
    /// The bytes from one line to the next, and from one element of a line to the next.
    pub apart: isize,
    pub along: isize,
    /// The base-2 logarithm of the numbers in an element, which is zero unless that is a block.
    pub numbers_log2: u32,
}

// SAFETY: it is only an address. Threads read the factors together, and each writes its own part of the output.
unsafe impl Sync for Lines {}

impl Lines {
    /// The part from this line and this number of it on.
    #[inline(always)]
    pub fn at(self, line: usize, number: usize) -> Lines {
        let away = line as isize * self.apart + (number >> self.numbers_log2) as isize * self.along;
        Lines { first: self.first.wrapping_offset(away), ..self }
    }

    pub fn transposed(self) -> Lines {
        Lines { apart: self.along, along: self.apart, ..self }
    }
}

/// A few packed rows of A times a block of B, to be added to some sums.
///
/// A strip is *valid* if the processor has its kernel's instruction set; `a` is as that kernel packed it, and followed
/// by readable memory up to the kernel's `rows`; `b` is its packed panels, or else has those columns and terms; and the
/// sums and the spare memory are this thread's. There are sums for the kernel's `rows`, and for whole panels.
#[derive(Clone, Copy)]
pub struct Strip {
    pub a: *const u8,
    pub b: Lines,
    pub rows: usize,
    pub columns: usize,
    pub terms: usize,
    /// Words, of f32 or i32, in rows that are `pitch` bytes apart.
    pub sums: *mut u8,
    pub pitch: usize,
    pub spare: *mut u8,
}

/// The form in which a kernel reads one factor.
#[derive(Clone, Copy)]
pub struct Packing {
    /// What a line of so many terms takes.
    pub line_bytes: fn(usize) -> usize,
    /// Takes a factor, its lines and terms, where to put them, and spare memory. The processor must have the kernel's
    /// instruction set, and the target must have room for those lines, or for whole panels of B.
    pub pack: unsafe fn(Lines, [usize; 2], *mut u8, *mut u8),
}

#[derive(Clone, Copy)]
pub struct Kernel {
    /// The most rows of a strip.
    pub rows: usize,
    /// The columns of a panel, and the most that suit a block.
    pub columns: usize,
    pub most_columns: usize,
    /// Blocks start at multiples of this many terms. The most is a multiple of that, up to [`MOST_TERMS`].
    pub terms: usize,
    pub most_terms: usize,
    /// Roughly the products that it adds in a nanosecond.
    pub rate: f64,
    pub a: Packing,
    /// None if B is read in place.
    pub b: Option<Packing>,
    /// Takes a valid strip.
    pub multiply: unsafe fn(&Strip),
}
