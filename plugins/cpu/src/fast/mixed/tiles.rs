//! The micro-kernels of products in f16, bf16 and i8.
//!
//! Every unsafe function here takes a valid strip. `A` and `B` are the arithmetics of the two factors.

use std::hint::select_unpredictable;

use super::arithmetic::Arithmetic;
use super::kernel::{Kernel, Lines, MOST_TERMS, Strip};
use super::pack::{self, across, gathered, panel_columns, row_bytes};
use crate::fast::gemm::steps;
use crate::fast::simd::Words;
use crate::fast::simd::hints::{LINE_BYTES, opaque, prefetch};

/// The rows of a tile on packed panels. Its sums leave a quarter of the registers for A and B.
pub const TILE_ROWS: usize = 6;
/// The rows of a tile on a B that is read in place.
pub const FEW_ROWS: usize = 4;
/// How many rows of such a B are read side by side. Hardware prefetchers follow only so many streams.
const STREAMS: usize = 8;
/// How many bytes ahead dot products prefetch each column.
const AHEAD: usize = 768;

/// How B reaches the registers.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Method {
    /// From packed panels, for any number of rows.
    Packed,
    /// In place, where it is contiguous along the terms: dot products.
    Dots,
    /// In place, where it is contiguous along the columns: its rows are scaled and added.
    Axpy,
}

pub fn kernel<W: Words, A: Arithmetic, B: Arithmetic>(method: Method, rows: usize) -> Kernel {
    let packed = Kernel {
        rows: TILE_ROWS,
        columns: panel_columns::<W>(),
        most_columns: 1024,
        terms: W::LANES * B::TERMS,
        most_terms: MOST_TERMS,
        rate: (5 * W::LANES * B::TERMS) as f64,
        a: pack::rows::<W, A>(),
        b: Some(pack::panels::<W, B>()),
        multiply: packed::<W, B::Packed>,
    };
    let in_place = Kernel { rows: FEW_ROWS, b: None, ..packed };
    match method {
        Method::Packed => packed,
        // Columns that are a power of two apart share few sets of the cache, so a block that is used again has few.
        Method::Dots => {
            let most_columns = if rows > FEW_ROWS { 48 } else { 1008 };
            Kernel { columns: 12, most_columns, multiply: dots::<W, B>, ..in_place }
        }
        // A block that is used again has few terms, so that its rows are still long enough to stream.
        Method::Axpy => {
            let most_terms = if rows > FEW_ROWS { 64 } else { MOST_TERMS };
            Kernel {
                most_columns: 4096 / rows.min(FEW_ROWS),
                most_terms,
                multiply: axpy::<W, B>,
                ..in_place
            }
        }
    }
}

/// Evaluates `$call` with `VECTORS`, the registers in a row of a panel.
macro_rules! with_vectors {
    ($W:ty, $call:expr) => {
        if const { <$W>::REGISTERS == 16 } {
            const VECTORS: usize = 2;
            $call
        } else {
            const VECTORS: usize = 4;
            $call
        }
    };
}

unsafe fn packed<W: Words, B: Arithmetic>(strip: &Strip) {
    let (words, apart) = (strip.terms.div_ceil(B::TERMS), row_bytes::<B>(strip.terms));
    // SAFETY: the strip is valid, so it has room for an even number of rows. `VECTORS` fill a row of a panel.
    unsafe {
        with_vectors!(
            W,
            match strip.rows {
                1 | 2 => panels::<W, B, 2, VECTORS>(strip, words, apart),
                3 | 4 => panels::<W, B, 4, VECTORS>(strip, words, apart),
                _ => panels::<W, B, TILE_ROWS, VECTORS>(strip, words, apart),
            }
        );
        remove_offset::<W, B>(strip);
    }
}

/// Takes so many words of rows of A that are `apart` bytes apart.
unsafe fn panels<W: Words, B: Arithmetic, const ROWS: usize, const VECTORS: usize>(
    strip: &Strip,
    words: usize,
    apart: usize,
) {
    // SAFETY: each panel has `words` rows of `VECTORS` registers, and so many sums in each of `ROWS` rows. Each of
    // those rows of A has `words`.
    unsafe {
        W::enabled(
            #[inline(always)]
            move || {
                let (register, panels) = (4 * W::LANES, strip.columns.div_ceil(VECTORS * W::LANES));
                // Each panel prefetches its share of the next strip, which follows this one.
                let share = (ROWS * apart).div_ceil(panels * words.div_ceil(4)).min(LINE_BYTES);
                let (mut b, mut next) =
                    (strip.b.first.cast_const(), strip.a.wrapping_add(ROWS * apart));
                let mut a = [strip.a; ROWS];
                for row in 0..ROWS {
                    a[row] = opaque(strip.a.add(row * apart));
                }
                for panel in 0..panels {
                    let to = strip.sums.add(panel * VECTORS * register);
                    let mut sums = load::<W, ROWS, VECTORS>(to, strip.pitch);
                    for row in 0..ROWS {
                        let row = if panel + 1 < panels {
                            to.add(VECTORS * register + row * strip.pitch)
                        } else {
                            strip.sums.wrapping_add((ROWS + row) * strip.pitch)
                        };
                        prefetch::<true>(row, VECTORS * register);
                    }
                    let mut word = 0;
                    macro_rules! add {
                        ($($within:literal)+) => {{
                            $(
                                let mut values = [W::splat(0); VECTORS];
                                for vector in 0..VECTORS {
                                    values[vector] = W::load(b.add(vector * register));
                                }
                                add_word::<W, B, ROWS, VECTORS>(&mut sums, a, word + $within, values);
                                b = opaque(b.add(VECTORS * register));
                            )+
                            word += [$($within),+].len();
                        }};
                    }
                    while word + 4 <= words {
                        prefetch::<false>(next, 1);
                        next = next.wrapping_add(share);
                        add!(0 1 2 3);
                    }
                    while word < words {
                        add!(0);
                    }
                    store(sums, to, strip.pitch);
                }
            },
        );
    }
}

unsafe fn axpy<W: Words, B: Arithmetic>(strip: &Strip) {
    let width = panel_columns::<W>();
    let (columns, terms) = (strip.columns / width * width, strip.terms / B::TERMS * B::TERMS);
    // SAFETY: the strip is valid, so it has room for four rows. Whole panels of whole words are read in place. The
    // columns beyond those, and then the last terms, are packed into the spare memory, which holds either.
    unsafe {
        let whole = Strip { columns, terms, ..*strip };
        let apart = row_bytes::<B>(strip.terms);
        with_vectors!(
            W,
            match strip.rows {
                1 => bands::<W, B, 1, VECTORS>(&whole, apart),
                2 => bands::<W, B, 2, VECTORS>(&whole, apart),
                _ => bands::<W, B, FEW_ROWS, VECTORS>(&whole, apart),
            }
        );
        for (columns, terms) in
            [(columns..strip.columns, 0..strip.terms), (0..columns, terms..strip.terms)]
        {
            if !columns.is_empty() && !terms.is_empty() {
                let words = terms.len().div_ceil(B::TERMS);
                across::<W, B>(
                    strip.b.at(columns.start, terms.start),
                    [columns.len(), terms.len()],
                    strip.spare,
                    width,
                );
                let (a, sums) =
                    (strip.a.add(4 * terms.start / B::TERMS), strip.sums.add(4 * columns.start));
                let b = Lines { first: strip.spare, ..strip.b };
                let edge = Strip { a, b, columns: columns.len(), sums, ..*strip };
                with_vectors!(W, panels::<W, B::Packed, FEW_ROWS, VECTORS>(&edge, words, apart));
            }
        }
        remove_offset::<W, B>(strip);
    }
}

/// Takes whole panels of whole words, and rows of A that are `apart` bytes apart.
unsafe fn bands<W: Words, B: Arithmetic, const ROWS: usize, const VECTORS: usize>(
    strip: &Strip,
    apart: usize,
) {
    let Strip { b, pitch, .. } = *strip;
    let band = STREAMS * (4096 / b.along.unsigned_abs().clamp(1024, 4096)) / B::TERMS.min(2);
    // SAFETY: B has each of these columns and terms, and its columns are consecutive. There are `ROWS` rows of A and of
    // sums.
    unsafe {
        W::enabled(
            #[inline(always)]
            move || {
                let mut a = [strip.a; ROWS];
                for row in 0..ROWS {
                    a[row] = strip.a.add(row * apart);
                }
                for words in steps(strip.terms / B::TERMS, band) {
                    for panel in 0..strip.columns / (VECTORS * W::LANES) {
                        let column = panel * VECTORS * W::LANES;
                        let to = strip.sums.add(4 * column);
                        let mut sums = load::<W, ROWS, VECTORS>(to, pitch);
                        let mut from = b
                            .first
                            .offset((words.start * B::TERMS) as isize * b.along)
                            .add(column * B::SIZE)
                            .cast_const();
                        for word in words.clone() {
                            let mut values = [W::splat(0); VECTORS];
                            for vector in 0..VECTORS {
                                values[vector] =
                                    B::across(from.add(vector * W::LANES * B::SIZE), b.along);
                            }
                            add_word::<W, B, ROWS, VECTORS>(&mut sums, a, word, values);
                            from = opaque(from.wrapping_offset(B::TERMS as isize * b.along));
                        }
                        store(sums, to, pitch);
                    }
                }
            },
        );
    }
}

unsafe fn dots<W: Words, B: Arithmetic>(strip: &Strip) {
    // SAFETY: the strip is valid, so it has room for four rows, and each tile's columns divide a panel's 12.
    unsafe {
        match strip.rows {
            1 => dot_tiles::<W, B, 1, 6>(strip),
            2 => dot_tiles::<W, B, 2, 4>(strip),
            _ => dot_tiles::<W, B, FEW_ROWS, 3>(strip),
        }
        remove_offset::<W, B>(strip);
    }
}

unsafe fn dot_tiles<W: Words, B: Arithmetic, const ROWS: usize, const COLUMNS: usize>(
    strip: &Strip,
) {
    // SAFETY: each column of B has `terms`, consecutively; one past the last repeats it. The last few terms are read
    // from a copy. The rows of A are whole registers, and the sums have room for whole tiles.
    unsafe {
        W::enabled(
            #[inline(always)]
            move || {
                let Strip { a, b, columns, terms, .. } = *strip;
                let (each, apart) = (W::LANES * B::TERMS, row_bytes::<B>(terms));
                // A tile's columns lie far apart, and the next tile has the one after each. B is then read as a few long
                // streams, which the hardware prefetches.
                let tiles = columns.div_ceil(COLUMNS);
                for tile in 0..tiles {
                    let mut lines = [b.first.cast_const(); COLUMNS];
                    for column in 0..COLUMNS {
                        lines[column] = b.at((tile + column * tiles).min(columns - 1), 0).first;
                    }
                    let mut sums = [[W::splat(0); COLUMNS]; ROWS];
                    macro_rules! add {
                        ($register:expr, |$column:ident| $value:expr) => {{
                            let mut values = [W::splat(0); COLUMNS];
                            for $column in 0..COLUMNS {
                                values[$column] = $value;
                            }
                            for row in 0..ROWS {
                                let own = W::load(a.add(row * apart + $register * 4 * W::LANES));
                                for column in 0..COLUMNS {
                                    sums[row][column] =
                                        B::accumulate(sums[row][column], own, values[column]);
                                }
                            }
                        }};
                    }
                    let mut turn = 0;
                    let whole = terms / each;
                    let in_a_line = LINE_BYTES / (each * B::SIZE);
                    while turn + in_a_line <= whole {
                        // Prefetching goes on from the end of each column to the start of the next tile's.
                        let (bytes, at) = (terms * B::SIZE, turn * each * B::SIZE);
                        let ahead = at + AHEAD.min(bytes);
                        let ahead = ahead as isize
                            + select_unpredictable(ahead < bytes, 0, b.apart - bytes as isize);
                        for column in 0..COLUMNS {
                            prefetch::<true>(lines[column].wrapping_offset(ahead), 1);
                        }
                        for within in 0..in_a_line {
                            add!(turn + within, |column| B::along(
                                lines[column].add((turn + within) * each * B::SIZE)
                            ));
                        }
                        turn += in_a_line;
                    }
                    if turn * each < terms {
                        let mut rest = [[0; LINE_BYTES]; COLUMNS];
                        for column in 0..COLUMNS {
                            let first = lines[column].add(turn * each * B::SIZE);
                            rest[column] =
                                gathered(first, B::SIZE as isize, B::SIZE, terms - turn * each);
                        }
                        for register in turn..terms.div_ceil(each) {
                            add!(register, |column| B::along(
                                rest[column].as_ptr().add((register - turn) * each * B::SIZE)
                            ));
                        }
                    }
                    for row in 0..ROWS {
                        for column in 0..COLUMNS {
                            let (to, own) = (
                                strip.sums.add(row * strip.pitch + 4 * (tile + column * tiles)),
                                sums[row][column],
                            );
                            match B::IS_INTEGER {
                                true => *to.cast::<i32>() = own.sum_i32().wrapping_add(*to.cast()),
                                false => *to.cast::<f32>() += own.sum_f32(),
                            }
                        }
                    }
                }
            },
        );
    }
}

/// Subtracts what B's offset has added to each sum. Both may wrap, and their difference is still exact.
#[inline(always)]
unsafe fn remove_offset<W: Words, B: Arithmetic>(strip: &Strip) {
    if const { B::OFFSET == 0 } {
        return;
    }
    // SAFETY: each row of A is whole registers, with zeros after its terms, and has a row of sums.
    unsafe {
        W::enabled(
            #[inline(always)]
            || {
                for row in 0..strip.rows {
                    let (a, mut added) =
                        (strip.a.add(row * row_bytes::<B>(strip.terms)), W::splat(0));
                    for register in 0..strip.terms.div_ceil(W::LANES * B::TERMS) {
                        let offsets = W::splat(u32::from_ne_bytes([B::OFFSET; 4]));
                        added =
                            B::accumulate(added, W::load(a.add(register * 4 * W::LANES)), offsets);
                    }
                    let (sums, added) =
                        (strip.sums.add(row * strip.pitch).cast::<i32>(), added.sum_i32());
                    (0..strip.columns)
                        .for_each(|at| *sums.add(at) = (*sums.add(at)).wrapping_sub(added));
                }
            },
        );
    }
}

/// Adds one word of each row of A, times a word of each column of B.
#[inline(always)]
unsafe fn add_word<W: Words, B: Arithmetic, const ROWS: usize, const VECTORS: usize>(
    sums: &mut [[W; VECTORS]; ROWS],
    a: [*const u8; ROWS],
    word: usize,
    b: [W; VECTORS],
) {
    for row in 0..ROWS {
        // SAFETY: the processor has `W`, and each row of A has this word.
        unsafe {
            let own = W::broadcast(a[row].add(4 * word));
            for vector in 0..VECTORS {
                sums[row][vector] = B::accumulate(sums[row][vector], own, b[vector]);
            }
        }
    }
}

/// A tile of sums, whose rows are `pitch` bytes apart.
#[inline(always)]
pub unsafe fn load<W: Words, const ROWS: usize, const VECTORS: usize>(
    from: *const u8,
    pitch: usize,
) -> [[W; VECTORS]; ROWS] {
    // SAFETY: the processor has `W`, and the caller has the tile.
    unsafe {
        let mut sums = [[W::splat(0); VECTORS]; ROWS];
        for row in 0..ROWS {
            for vector in 0..VECTORS {
                sums[row][vector] = W::load(from.add(row * pitch + vector * 4 * W::LANES));
            }
        }
        sums
    }
}

#[inline(always)]
pub unsafe fn store<W: Words, const ROWS: usize, const VECTORS: usize>(
    sums: [[W; VECTORS]; ROWS],
    to: *mut u8,
    pitch: usize,
) {
    for row in 0..ROWS {
        for vector in 0..VECTORS {
            // SAFETY: the processor has `W`, and the caller has the tile.
            unsafe { sums[row][vector].store(to.add(row * pitch + vector * 4 * W::LANES)) };
        }
    }
}
