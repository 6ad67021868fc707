//! The micro-kernel of the block formats. Each lane is a column, so no sum is ever added across lanes.

use super::layout::{CHUNK, Layout, MXFP4_LEVELS, VECTORS};
use crate::fast::mixed::kernel::Strip;
use crate::fast::simd::Words;
use crate::fast::simd::hints::{opaque, prefetch};

/// The rows of a whole strip, which share the decoding of each weight.
pub const TILE_ROWS: usize = 4;
/// How far ahead the weights are prefetched, in bytes.
const AHEAD: usize = 2048;
/// Indices that copy the low half of each word to its high half.
const BOTH_HALVES: [[u8; 16]; 4] = [[0, 1, 0, 1, 4, 5, 4, 5, 8, 9, 8, 9, 12, 13, 12, 13]; 4];

/// A layout that is known when its kernel is compiled.
pub trait Format: 'static {
    type Words: Words;
    const LAYOUT: Layout;
}

/// # Safety
/// The strip is valid.
pub unsafe fn multiply<F: Format>(strip: &Strip) {
    let row_bytes = strip.terms / F::LAYOUT.terms * F::LAYOUT.row_bytes();
    // SAFETY: a strip of fewer rows than a tile's is packed as that many strips of one.
    unsafe {
        if strip.rows == TILE_ROWS {
            return panels::<F, F::Words, TILE_ROWS>(strip);
        }
        for row in 0..strip.rows {
            let (a, sums) = (strip.a.add(row * row_bytes), strip.sums.add(row * strip.pitch));
            panels::<F, F::Words, 1>(&Strip { a, sums, ..*strip });
        }
    }
}

/// Runs the body for each register of a tile.
macro_rules! each {
    ($row:ident, $vector:ident, $body:expr) => {
        for $row in 0..ROWS {
            for $vector in 0..VECTORS {
                $body;
            }
        }
    };
}

unsafe fn panels<F: Format, W: Words, const ROWS: usize>(strip: &Strip) {
    // SAFETY: the processor has `W`. The panels follow one another, and each has the strip's blocks, as A has for each of
    // `ROWS` rows. The sums have whole panels.
    unsafe {
        W::enabled(
            #[inline(always)]
            move || {
                // Whatever a closure captures is no constant to its body, so these are found here.
                let (width, blocks) = (VECTORS * W::LANES, strip.terms / const { F::LAYOUT.terms });
                let (mut b, pitch) = (strip.b.first.cast_const(), strip.pitch);
                for panel in 0..strip.columns.div_ceil(width) {
                    let (mut a, sums) = (strip.a, strip.sums.add(4 * panel * width));
                    for _ in 0..blocks {
                        add_scaled::<F, W, ROWS>(totals::<F, W, ROWS>(a, b), a, b, (sums, pitch));
                        a = a.add(ROWS * const { F::LAYOUT.row_bytes() });
                        b = b.add(width * const { F::LAYOUT.column_bytes() });
                    }
                }
            },
        );
    }
}

/// The integer sums of a block of `ROWS` rows times a block of a panel.
#[inline(always)]
unsafe fn totals<F: Format, W: Words, const ROWS: usize>(
    a: *const u8,
    b: *const u8,
) -> [[W; VECTORS]; ROWS] {
    let (width, chunks) = (VECTORS * W::LANES, const { F::LAYOUT.terms / CHUNK });
    let (scales_bytes, chunk_bytes) =
        (width * const { F::LAYOUT.codes() }, width * const { 4 * F::LAYOUT.bits });
    // SAFETY: the processor has `W`, and the panel's block has these chunks after its scales.
    unsafe {
        let mut totals = [[W::splat(0); VECTORS]; ROWS];
        prefetch::<true>(b.wrapping_add(AHEAD), scales_bytes);
        for chunk in 0..chunks {
            let codes = b.add(scales_bytes + chunk * chunk_bytes);
            prefetch::<true>(codes.wrapping_add(AHEAD), chunk_bytes);
            add_run::<F, W, ROWS, 0>(&mut totals, a, b, codes, chunk);
            if const { F::LAYOUT.runs() == 2 } {
                add_run::<F, W, ROWS, 1>(&mut totals, a, b, codes, chunk);
            }
        }
        totals
    }
}

/// Scales those by the blocks' scales and steps, takes away any minima, and adds the result to a tile of sums in f32.
#[inline(always)]
unsafe fn add_scaled<F: Format, W: Words, const ROWS: usize>(
    totals: [[W; VECTORS]; ROWS],
    a: *const u8,
    b: *const u8,
    (sums, pitch): (*mut u8, usize),
) {
    let (width, row_bytes) = (VECTORS * W::LANES, const { F::LAYOUT.row_bytes() });
    // SAFETY: the processor has `W`, every offset within a block is the layout's, and the sums have the tile.
    unsafe {
        for vector in 0..VECTORS {
            let own = b.add(2 * vector * W::LANES);
            let scale = if const { F::LAYOUT.is_mxfp4() } {
                W::load_bf16_as_f32(own)
            } else {
                W::load_f16_as_f32(own)
            };
            for row in 0..ROWS {
                let (a, to) =
                    (a.add(row * row_bytes), sums.add(row * pitch + 4 * vector * W::LANES));
                let mut total = totals[row][vector].i32_as_f32().mul_f32(scale);
                if const { F::LAYOUT.has_minima } {
                    let mut offsets = W::splat(0);
                    for pair in 0..const { F::LAYOUT.groups / 2 } {
                        let minima = W::load_i8_as_i16(own.add((4 + 2 * pair) * width));
                        let both = W::broadcast(a.add(4 * pair + const { F::LAYOUT.starts() }));
                        offsets = offsets.add_i32(minima.dot_i16(both));
                    }
                    let min_scale = W::load_f16_as_f32(own.add(2 * width));
                    total = offsets.i32_as_f32().mul_add_f32(min_scale, total);
                }
                let step = W::broadcast(a.add(const { F::LAYOUT.step() }));
                total.mul_add_f32(step, W::load(to)).store(to);
            }
        }
    }
}

/// Adds one run of a chunk, times its integer scale. `a` and `b` are the blocks, and `codes` the chunk's registers.
#[inline(always)]
unsafe fn add_run<F: Format, W: Words, const ROWS: usize, const RUN: usize>(
    totals: &mut [[W; VECTORS]; ROWS],
    a: *const u8,
    b: *const u8,
    codes: *const u8,
    chunk: usize,
) {
    let (width, row_bytes) = (VECTORS * W::LANES, const { F::LAYOUT.row_bytes() });
    // SAFETY: the processor has `W`, and every offset is the layout's, within one block of a panel or of `ROWS` rows.
    unsafe {
        let mut sums = [[W::splat(0); VECTORS]; ROWS];
        if const { !F::LAYOUT.has_minima } {
            let start =
                const { F::LAYOUT.starts() } + 4 * (chunk * const { F::LAYOUT.runs() } + RUN);
            each!(row, vector, sums[row][vector] = W::broadcast(a.add(row * row_bytes + start)));
        }
        // The second digit reads the same codes, which would not stay in registers.
        let (bytes, codes) = (
            a.add(CHUNK * if const { F::LAYOUT.has_digits() } { RUN } else { chunk }),
            opaque(codes),
        );
        macro_rules! steps {
            ($($step:literal)+) => {$(
                if const { F::LAYOUT.run == 8 || $step / 4 == RUN } {
                    let mut weights = [W::splat(0); VECTORS];
                    for vector in 0..VECTORS {
                        weights[vector] = decode::<F, W, $step>(codes.add(4 * vector * W::LANES));
                    }
                    each!(row, vector, {
                        let activations = W::broadcast(bytes.add(row * row_bytes + 4 * $step));
                        let (sum, codes) = (sums[row][vector], weights[vector]);
                        // Shorter codes are the same whether signed or not.
                        sums[row][vector] = match const { W::SDOT && F::LAYOUT.bits < 8 } {
                            true => sum.dot_signed_bytes(codes, activations),
                            false => sum.dot_bytes(codes, activations).pinned(),
                        };
                    });
                }
            )+};
        }
        steps!(0 1 2 3 4 5 6 7);
        // Without VNNI, one instruction adds a word's two i16 and applies the scale, which both halves then hold.
        for vector in 0..VECTORS {
            let scale = if const { F::LAYOUT.groups == 0 } {
                W::splat(if const { F::LAYOUT.has_digits() && RUN == 0 } {
                    0x0010_0010
                } else {
                    0x0001_0001
                })
            } else {
                let group = if const { F::LAYOUT.groups * CHUNK > F::LAYOUT.terms } {
                    2 * chunk + RUN
                } else {
                    chunk
                };
                let scale = W::load_i8_as_i32(
                    b.add((const { F::LAYOUT.scales() } + group) * width + vector * W::LANES),
                );
                if W::VNNI { scale } else { scale.pick_bytes(W::load(BOTH_HALVES.as_ptr().cast())) }
            };
            for row in 0..ROWS {
                let scaled = match (W::VNNI, const { F::LAYOUT.groups }) {
                    (true, 0) => sums[row][vector],
                    (true, _) => sums[row][vector].mul_i32(scale),
                    (false, _) => sums[row][vector].dot_i16(scale),
                };
                totals[row][vector] = totals[row][vector].add_i32(scaled);
            }
        }
    }
}

/// The codes of a step, as bytes, from the first of a chunk's registers for these columns.
#[inline(always)]
unsafe fn decode<F: Format, W: Words, const STEP: usize>(codes: *const u8) -> W {
    // SAFETY: the processor has `W`, and each field names one of the chunk's registers. The table fills any register.
    unsafe {
        let (mut all, mut done) = (W::splat(0), 0);
        macro_rules! fields {
            ($($index:literal)+) => {$(
                if const { F::LAYOUT.fields[STEP][$index].bits > 0 } {
                    let field = const { F::LAYOUT.fields[STEP][$index] };
                    let register = W::load(codes.add(4 * field.register * VECTORS * W::LANES));
                    let mask = W::splat(field.mask() << done);
                    all = all.or(register.shift_right(field.lowest - done).and(mask));
                    done += field.bits;
                }
            )+};
        }
        fields!(0 1 2);
        debug_assert_eq!(done as usize, F::LAYOUT.bits);
        if const { F::LAYOUT.is_mxfp4() } {
            W::load([MXFP4_LEVELS; 4].as_ptr().cast()).pick_bytes(all)
        } else {
            all
        }
    }
}
