//! How a block format's weights and activations are laid out for the kernel.
//!
//! The kernel multiplies unsigned codes of weights by signed bytes of activations, four terms to a word. A *step* is
//! one such word of every column, a *chunk* is eight steps, and a *run* is the four or eight steps that are summed before
//! any scale applies. Without VNNI, a run's sums are in 16 bits, and its length is the most that cannot overflow those.

use etalon_core::Dtype;

/// The terms of a chunk.
pub const CHUNK: usize = 32;
/// The registers across a panel.
pub const VECTORS: usize = 2;

/// Some bits of a step's codes: so many of one of a chunk's registers, from a bit of each byte on.
#[derive(Clone, Copy)]
pub struct Field {
    pub register: usize,
    pub lowest: u32,
    pub bits: u32,
}

impl Field {
    /// As many low bits of each byte.
    #[inline(always)]
    pub fn mask(self) -> u32 {
        0x0101_0101 * ((1 << self.bits) - 1)
    }
}

/// For each step of a chunk, the fields of its codes from the lowest bits up. Those that are left over have no bits.
pub type Fields = [[Field; 3]; 8];

macro_rules! fields {
    ($([$(($register:literal, $lowest:literal, $bits:literal)),+]),+) => {
        [$({
            let own = [$(Field { register: $register, lowest: $lowest, bits: $bits }),+];
            let mut all = [Field { register: 0, lowest: 0, bits: 0 }; 3];
            all.split_at_mut(own.len()).0.copy_from_slice(&own);
            all
        }),+]
    };
}

// As many steps as possible are the low bits of a register, which one `and` extracts.
const FOUR_BITS: Fields = fields!(
    [(0, 0, 4)],
    [(0, 4, 4)],
    [(1, 0, 4)],
    [(1, 4, 4)],
    [(2, 0, 4)],
    [(2, 4, 4)],
    [(3, 0, 4)],
    [(3, 4, 4)]
);
const FIVE_BITS: Fields = fields!(
    [(0, 0, 5)],
    [(1, 0, 5)],
    [(0, 5, 3), (1, 5, 2)],
    [(2, 0, 5)],
    [(3, 0, 5)],
    [(2, 5, 3), (3, 5, 2)],
    [(4, 0, 5)],
    [(4, 5, 3), (1, 7, 1), (3, 7, 1)]
);
const SIX_BITS: Fields = fields!(
    [(0, 0, 6)],
    [(1, 0, 6)],
    [(2, 0, 6)],
    [(0, 6, 2), (1, 6, 2), (2, 6, 2)],
    [(3, 0, 6)],
    [(4, 0, 6)],
    [(5, 0, 6)],
    [(3, 6, 2), (4, 6, 2), (5, 6, 2)]
);
const EIGHT_BITS: Fields = fields!(
    [(0, 0, 8)],
    [(1, 0, 8)],
    [(2, 0, 8)],
    [(3, 0, 8)],
    [(4, 0, 8)],
    [(5, 0, 8)],
    [(6, 0, 8)],
    [(7, 0, 8)]
);

/// Twice each level of mxfp4, plus 12.
pub const MXFP4_LEVELS: [u8; 16] = [12, 13, 14, 15, 16, 18, 20, 24, 12, 11, 10, 9, 8, 6, 4, 0];

/// One format, on one instruction set.
///
/// A block of a panel has each column's scale in 16 bits; if there are minima, their scale likewise and then a pair of
/// them for every two chunks; any groups' scales, as bytes; and then each chunk's registers of codes.
///
/// A block of a row of activations has their bytes; a word for each run to start from, which takes away what the
/// codes' `zero` adds, or else each chunk's sum as an i16; and then the block's step.
#[derive(Clone, Copy)]
pub struct Layout {
    pub dtype: Dtype,
    pub terms: usize,
    /// The groups of a block that have an integer scale.
    pub groups: usize,
    pub has_minima: bool,
    pub bits: usize,
    pub fields: Fields,
    /// The code of a weight of zero.
    pub zero: u8,
    /// The steps of a run.
    pub run: usize,
    pub vnni: bool,
}

impl Layout {
    /// None for a dtype that has no kernel.
    pub const fn of(dtype: Dtype, vnni: bool) -> Option<Layout> {
        // An i16 sums two products in each step, and holds 8 steps of weights within ±16, or 4 of those within ±32.
        let (terms, groups, bits, zero, run) = match dtype {
            Dtype::Q8_0 => (32, 0, 8, 128, 8),
            Dtype::Q4_0 => (32, 0, 4, 8, 8),
            Dtype::Q5_0 => (32, 0, 5, 16, 8),
            Dtype::MXFP4 => (32, 0, 4, MXFP4_LEVELS[0], 8),
            Dtype::Q4_K => (256, 8, 4, 0, 8),
            Dtype::Q5_K => (256, 8, 5, 0, if vnni { 8 } else { 4 }),
            Dtype::Q6_K => (256, 16, 6, 32, 4),
            _ => return None,
        };
        let fields = match bits {
            4 => FOUR_BITS,
            5 => FIVE_BITS,
            6 => SIX_BITS,
            _ => EIGHT_BITS,
        };
        Some(Layout { dtype, terms, groups, has_minima: zero == 0, bits, fields, zero, run, vnni })
    }

    /// Whether each activation is two digits of base 16, from -8 to 8, which take a run each. Products of two whole bytes
    /// would overflow 16 bits.
    pub const fn has_digits(&self) -> bool {
        self.bits == 8 && !self.vnni
    }

    /// Whether the codes index [`MXFP4_LEVELS`], and the scale is a bf16 and not an f16.
    pub const fn is_mxfp4(&self) -> bool {
        matches!(self.dtype, Dtype::MXFP4)
    }

    /// The runs of a chunk.
    pub const fn runs(&self) -> usize {
        if self.has_digits() { 2 } else { 8 / self.run }
    }

    /// In a block of activations: where the starts or the sums are, where the step is, and the end.
    pub const fn starts(&self) -> usize {
        if self.has_digits() { 2 * self.terms } else { self.terms }
    }

    pub const fn step(&self) -> usize {
        self.starts() + self.terms / CHUNK * if self.has_minima { 2 } else { 4 * self.runs() }
    }

    pub const fn row_bytes(&self) -> usize {
        self.step() + 4
    }

    /// In a block of a panel, in bytes for each column: where the groups' scales are, where the codes are, and the end.
    pub const fn scales(&self) -> usize {
        if self.has_minima { 4 + self.groups } else { 2 }
    }

    pub const fn codes(&self) -> usize {
        self.scales() + self.groups
    }

    pub const fn column_bytes(&self) -> usize {
        self.codes() + self.terms * self.bits / 8
    }
}
