//! Packs factors into words: A in rows, and B in panels that hold one word of each column after another.
//!
//! Every unsafe function here needs the processor to have `W`, and its factor to have the lines and terms that it is
//! given. Terms past the last are packed as zeros.

use super::arithmetic::Arithmetic;
use super::kernel::{Lines, Packing};
use crate::fast::gemm::pack::across_lines;
use crate::fast::gemm::{Matrix, steps};
use crate::fast::simd::F32x8;
use crate::fast::simd::hints::prefetch;
use crate::fast::simd::{Vector, Words};

/// The bytes of the widest register.
const WIDEST: usize = 64;
/// How many terms ahead a factor is prefetched, where each term starts a stream too short for hardware to follow.
const AHEAD: usize = 16;

/// The columns of a panel.
pub const fn panel_columns<W: Words>() -> usize {
    W::REGISTERS / 8 * W::LANES
}

/// An odd number of cache lines, so that the rows of a strip fall into different sets.
#[inline(always)]
pub fn row_bytes<T: Arithmetic>(terms: usize) -> usize {
    ((4 * terms.div_ceil(T::TERMS)).div_ceil(WIDEST) | 1) * WIDEST
}

pub fn rows<W: Words, T: Arithmetic>() -> Packing {
    Packing {
        line_bytes: row_bytes::<T>,
        // SAFETY: the target has these rows, each of whole registers, and the spare memory has room for their words.
        pack: |from, [lines, terms], to, spare| unsafe {
            let pitch = row_bytes::<T>(terms);
            if from.along == T::SIZE as isize || from.apart != T::SIZE as isize || lines < 4 {
                return along::<W, T>(from, [lines, terms], to, pitch);
            }
            let (width, words) = (lines.next_multiple_of(W::LANES), terms.div_ceil(T::TERMS));
            across::<W, T>(from, [lines, terms], spare, width);
            for line in 0..lines {
                W::enabled(|| {
                    W::splat(0)
                        .store(to.add(line * pitch + 4 * ((words - 1) / W::LANES * W::LANES)))
                });
            }
            transpose((spare, 4 * width), (to, pitch), [lines, words]);
        },
    }
}

pub fn panels<W: Words, T: Arithmetic>() -> Packing {
    Packing {
        line_bytes: |terms| 4 * terms.div_ceil(T::TERMS),
        // SAFETY: the target has whole panels, and the spare memory has room for one in rows.
        pack: |from, [lines, terms], to, spare| unsafe {
            let (width, words, pitch) =
                (panel_columns::<W>(), terms.div_ceil(T::TERMS), row_bytes::<T>(terms));
            // Leftover bits could be subnormal numbers, which some processors multiply slowly.
            if !lines.is_multiple_of(width) {
                to.add(lines / width * width * 4 * words).write_bytes(0, width * 4 * words);
            }
            if from.apart == T::SIZE as isize {
                return across::<W, T>(from, [lines, terms], to, width);
            }
            for panel in steps(lines, width) {
                along::<W, T>(from.at(panel.start, 0), [panel.len(), terms], spare, pitch);
                transpose(
                    (spare, pitch),
                    (to.add(panel.start * 4 * words), 4 * width),
                    [words, panel.len()],
                );
            }
        },
    }
}

/// Up to a register's worth of numbers that are `step` bytes apart, and then zeros.
#[inline(never)]
pub unsafe fn gathered(from: *const u8, step: isize, size: usize, count: usize) -> [u8; WIDEST] {
    let mut all = [0; WIDEST];
    let to = all[..count * size].as_mut_ptr();
    // SAFETY: `from` has `count` numbers of `size` bytes, and slicing has shown that the array has room for them.
    unsafe {
        if step == size as isize {
            to.copy_from_nonoverlapping(from, count * size);
            return all;
        }
        for at in 0..count {
            let (from, to) = (from.offset(at as isize * step), to.add(at * size));
            match size {
                1 => to.copy_from_nonoverlapping(from, 1),
                2 => to.copy_from_nonoverlapping(from, 2),
                _ => to.copy_from_nonoverlapping(from, 4),
            }
        }
    }
    all
}

/// Writes each line as whole registers of words, `pitch` bytes after the one before.
unsafe fn along<W: Words, T: Arithmetic>(
    from: Lines,
    [lines, terms]: [usize; 2],
    to: *mut u8,
    pitch: usize,
) {
    // SAFETY: registers are read in place only where the line has all their terms, consecutively.
    unsafe {
        W::enabled(
            #[inline(always)]
            move || {
                let each = W::LANES * T::TERMS;
                let whole = if from.along == T::SIZE as isize { terms / each } else { 0 };
                for line in 0..lines {
                    let (own, to) = (from.at(line, 0).first, to.add(line * pitch));
                    for register in 0..whole {
                        let first = own.add(register * each * T::SIZE);
                        prefetch::<false>(first.wrapping_offset(2 * from.apart), 1);
                        T::along::<W>(first).store(to.add(register * 4 * W::LANES));
                    }
                    for register in whole..terms.div_ceil(each) {
                        let (first, count) = (
                            own.offset((register * each) as isize * from.along),
                            terms - register * each,
                        );
                        let some = gathered(first, from.along, T::SIZE, count.min(each));
                        T::along::<W>(some.as_ptr()).store(to.add(register * 4 * W::LANES));
                    }
                }
            },
        );
    }
}

/// Writes consecutive lines as panels of `width`, which is whole registers.
pub unsafe fn across<W: Words, T: Arithmetic>(
    from: Lines,
    [lines, terms]: [usize; 2],
    to: *mut u8,
    width: usize,
) {
    let words = terms.div_ceil(T::TERMS);
    // SAFETY: a register is read in place only if all its lines and terms exist, and otherwise from a copy of those
    // that do. Each is written within a row of a panel.
    unsafe {
        W::enabled(
            #[inline(always)]
            move || {
                for word in 0..words {
                    let (first, count) =
                        (from.at(0, word * T::TERMS).first, T::TERMS.min(terms - word * T::TERMS));
                    for term in AHEAD..AHEAD + T::TERMS {
                        prefetch::<false>(
                            first.wrapping_offset(term as isize * from.along),
                            lines * T::SIZE + 1,
                        );
                    }
                    let (mut line, mut within, mut row) = (0, 0, to.add(word * 4 * width));
                    while line < lines {
                        let first = first.add(line * T::SIZE);
                        let values = if count == T::TERMS && line + W::LANES <= lines {
                            T::across::<W>(first, from.along)
                        } else {
                            let (mut some, step) = ([[0; WIDEST]; 4], T::SIZE as isize);
                            for term in 0..count {
                                let first = first.offset(term as isize * from.along);
                                some[term] =
                                    gathered(first, step, T::SIZE, W::LANES.min(lines - line));
                            }
                            T::across::<W>(some.as_ptr().cast(), WIDEST as isize)
                        };
                        values.store(row.add(4 * within));
                        (line, within) = (line + W::LANES, within + W::LANES);
                        if within == width {
                            (within, row) = (0, row.wrapping_add(4 * width * words));
                        }
                    }
                }
            },
        );
    }
}

/// Transposes words into so many rows and columns. Each pointer comes with the bytes between its rows.
unsafe fn transpose(from: (*mut u8, usize), to: (*mut u8, usize), size: [usize; 2]) {
    let from = Matrix { first: from.0.cast::<u32>(), down: 1, across: from.1 as isize / 4 };
    let to = Matrix { first: to.0.cast(), down: to.1 as isize / 4, across: 1 };
    // SAFETY: every `W` comes with `F32x8`. Both matrices have these words, and one of them is in the spare memory.
    unsafe {
        F32x8::enabled(
            #[inline(always)]
            || across_lines::<F32x8, u32>(from, to, size, 32),
        )
    }
}
