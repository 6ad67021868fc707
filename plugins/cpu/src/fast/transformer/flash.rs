//! Attention for many rows, by the online softmax of FlashAttention: only one block of scores ever exists.
//!
//! Each lane is a row, so q and z are held transposed, in panels of two or three vectors. Keys and values are then only
//! broadcast, and no maximum or sum is ever taken across lanes.

use std::ops::Range;

use etalon_core::HostBuffer;

use super::Problem;
use crate::fast::gemm::pack::across_lines;
use crate::fast::gemm::{Matrix, even, steps};
use crate::fast::simd::hints::opaque;
use crate::fast::simd::{Lanes, Vector};
use crate::fast::{Call, Cpu};

/// The keys of a block, which are whole tiles. A panel's scores take about a third of the first-level cache.
const KEYS: usize = 144;
/// The rows of a task, which share the widening of each block of keys.
const MOST_ROWS: usize = 192;
/// Every path's tile has a number of keys, or of a head's elements, that divides this.
const TILE_UNIT: usize = 24;
/// After a panel's lines of q and of z come these: the running maximum and sum, the ends of the visible keys, and the
/// factor by which a block rescales the sums.
const STATISTICS: usize = 5;

/// The vectors across a panel. With 16 registers, a tile of three by four would be spilled.
const fn vectors<V: Vector>() -> usize {
    if V::REGISTERS == 16 { 2 } else { 3 }
}

/// A panel's work on one block of keys.
///
/// It is *valid* if the processor has the kernel's path, and each pointer has what its comment says, in this thread's
/// scratch memory. Lines have so many [`vectors`].
struct Panel {
    /// Lines for q and for z, as many for each as `head_dim` rounded up to [`TILE_UNIT`], and then [`STATISTICS`].
    state: *mut f32,
    head_dim: usize,
    /// Rows for `keys`, and for as many more as fill a tile, which are `pitch` apart.
    k: *const f32,
    v: *const f32,
    pitch: usize,
    keys: Range<usize>,
    /// Those that every row sees.
    unmasked: Range<usize>,
    /// A line for each of those rows.
    scores: *mut f32,
}

/// What a path provides.
#[derive(Clone, Copy)]
struct Kernels {
    lanes: usize,
    /// The lanes of a line.
    width: usize,
    /// Each takes a valid panel that uses one vector more than its index.
    attend: &'static [unsafe fn(&Panel)],
    /// As [`across_lines`].
    transpose: unsafe fn(Matrix<f32>, Matrix<f32>, [usize; 2]),
    /// Multiplies so many lines, each by the last.
    scale: unsafe fn(*mut f32, usize, *const f32),
}

pub fn prepare<V: Vector<Real = f32>>(cpu: &Cpu, problem: Problem) -> Call {
    let attend: &[unsafe fn(&Panel)] = match const { vectors::<V>() == 2 } {
        true => &[attend::<V, 8, 1>, attend::<V, 6, 2>],
        false => &[attend::<V, 8, 1>, attend::<V, 8, 2>, attend::<V, 8, 3>],
    };
    let kernels = Kernels {
        lanes: V::LANES,
        width: vectors::<V>() * V::LANES,
        attend,
        // SAFETY: the processor has `V`, and the caller has both matrices.
        transpose: |from, to, size| unsafe {
            V::enabled(
                #[inline(always)]
                || across_lines::<V, f32>(from, to, size, 64),
            )
        },
        // SAFETY: the processor has `V`, and the caller has those lines.
        scale: |first, lines, factors| unsafe {
            V::enabled(
                #[inline(always)]
                || {
                    for at in 0..lines * vectors::<V>() {
                        let (own, factor) =
                            (first.add(at * V::LANES), factors.add(at % vectors::<V>() * V::LANES));
                        V::load(own).mul(V::load(factor)).store(own);
                    }
                },
            )
        },
    };
    plan(cpu, problem, kernels)
}

fn plan(cpu: &Cpu, problem: Problem, kernels: Kernels) -> Call {
    let (heads, width) = (problem.batch * problem.kv_heads, kernels.width);
    let parts = cpu.pool.parts(problem.nanoseconds(5.0 * kernels.lanes as f64));
    // A causal mask makes tasks unequal, so each thread has several.
    let wanted = if parts == 1 { 1 } else { (4 * parts).div_ceil(heads) };
    let rows = even(problem.rows(), problem.rows().div_ceil(wanted).clamp(width, MOST_ROWS), width);
    let tiles = problem.rows().div_ceil(rows);
    Box::new(move |cpu, _| {
        cpu.pool.deal(parts, heads * tiles, |task, scratch| {
            // The last rows see the most keys, and so go first.
            let (head, first) = (task / tiles, (tiles - 1 - task % tiles) * rows);
            let head = [head / problem.kv_heads, head % problem.kv_heads];
            // SAFETY: the kernels are of the processor's path, the operands outlive the call, and no other task has
            // these rows of z.
            unsafe {
                run(&problem, kernels, head, first..problem.rows().min(first + rows), scratch)
            };
        });
    })
}

/// Makes some rows of z, for an item's kv head.
unsafe fn run(
    problem: &Problem,
    kernels: Kernels,
    head: [usize; 2],
    rows: Range<usize>,
    scratch: &HostBuffer,
) {
    let Problem { q, k, v, z, group, head_dim, mask, scale, .. } = *problem;
    let (width, lines) = (kernels.width, head_dim.next_multiple_of(TILE_UNIT));
    // An odd number of cache lines, so that the rows fall into different sets.
    let (pitch, each) = (16 * (lines.div_ceil(16) | 1), (2 * lines + STATISTICS) * width);
    let (scores, block) = (scratch.start().cast::<f32>(), (KEYS + TILE_UNIT) * pitch);
    let panels = || {
        steps(rows.len(), width).map(|own| rows.start + own.start..rows.start + own.end).enumerate()
    };
    let queries = |rows: &Range<usize>| rows.start / group..(rows.end - 1) / group + 1;
    // SAFETY: with heads of at most `LONGEST_HEAD`, scratch memory holds the scores, two blocks and all panels. Each
    // operand has these rows. A block has room for a panel's rows, which pass through it to be transposed.
    unsafe {
        let keys = scores.add((KEYS + TILE_UNIT) * width);
        let (values, states) = (keys.add(block), keys.add(2 * block));
        let by_row = Matrix { first: keys, down: pitch as isize, across: 1 };
        let by_line = |first| Matrix { first, down: width as isize, across: 1 };
        for (index, own) in panels() {
            let state = states.add(index * each);
            let [largest, sum, start, end] =
                [0, 1, 2, 3].map(|line| state.add((2 * lines + line) * width));
            for lane in 0..width {
                // Lanes past the last row repeat it, so that they widen no range of keys.
                let row = (own.start + lane).min(own.end - 1);
                let visible = mask.visible(row / group);
                q.read(problem.place(head, row), keys.add(lane * pitch), head_dim);
                // An unsigned conversion branches, which the compiler hoists onto an absent window, and Memcheck reports.
                [*start.add(lane), *end.add(lane)] =
                    [visible.start, visible.end].map(|key| key.cast_signed() as f32);
                (*largest.add(lane), *sum.add(lane), *scores.add(lane)) = (f32::MIN, 0.0, scale);
            }
            (kernels.transpose)(by_row.transposed(), by_line(state), [head_dim, width]);
            (kernels.scale)(state, head_dim, scores);
            state.add(lines * width).write_bytes(0, lines * width);
        }

        let all = mask.visible_to_any(&queries(&rows));
        for first in all.clone().step_by(KEYS) {
            let held = first..all.end.min(first + KEYS);
            for (from, to) in [(k, keys), (v, values)] {
                for key in held.clone() {
                    from.read([head[0], head[1], key], to.add((key - first) * pitch), head_dim);
                }
            }
            for (index, own) in panels() {
                let own_queries = queries(&own);
                let visible = mask.visible_to_any(&own_queries);
                let (start, end) = (visible.start.max(held.start), visible.end.min(held.end));
                if start >= end {
                    continue;
                }
                let [earliest, latest] =
                    [own_queries.start, own_queries.end - 1].map(|own| mask.visible(own));
                let (k, v) =
                    (keys.add((start - first) * pitch), values.add((start - first) * pitch));
                let (state, unmasked) =
                    (states.add(index * each), latest.start..earliest.end.min(end));
                let panel =
                    Panel { state, head_dim, k, v, pitch, keys: start..end, unmasked, scores };
                kernels.attend[own.len().div_ceil(kernels.lanes) - 1](&panel);
            }
        }

        for (index, own) in panels() {
            let sums = states.add(index * each + lines * width);
            (0..width).for_each(|lane| {
                *scores.add(lane) = (*sums.add((lines + 1) * width + lane)).recip()
            });
            (kernels.scale)(sums, head_dim, scores);
            (kernels.transpose)(by_line(sums).transposed(), by_row, [width, head_dim]);
            for (lane, row) in own.enumerate() {
                z.write(problem.place(head, row), keys.add(lane * pitch), head_dim);
            }
        }
    }
}

/// Adds to a tile the products of so many lines, each times one number for each row of the tile. Those numbers are
/// `apart`, and move by `along` from line to line.
#[inline(always)]
unsafe fn multiply<V: Vector<Real = f32>, const TILE: usize, const USED: usize>(
    sums: &mut [[Lanes<V>; USED]; TILE],
    (mut lines, count): (*const f32, usize),
    mut numbers: *const f32,
    [apart, along]: [usize; 2],
) {
    macro_rules! add {
        ($($within:literal)+) => {$({
            let mut line = [sums[0][0]; USED];
            for vector in 0..USED {
                line[vector] = Lanes::load(lines.add(($within * vectors::<V>() + vector) * V::LANES), V::LANES);
            }
            for row in 0..TILE {
                let number = Lanes::<V>::splat(*numbers.add(row * apart));
                for vector in 0..USED {
                    sums[row][vector] = line[vector].mul_add(number, sums[row][vector]);
                }
            }
            numbers = opaque(numbers.add(along));
        })+};
    }
    // SAFETY: the processor has `V`, and the caller has those lines and numbers.
    unsafe {
        for _ in 0..count / 4 {
            add!(0 1 2 3);
            lines = lines.add(4 * vectors::<V>() * V::LANES);
        }
        for _ in 0..count % 4 {
            add!(0);
            lines = lines.add(vectors::<V>() * V::LANES);
        }
    }
}

/// # Safety
/// The panel is valid.
unsafe fn attend<V: Vector<Real = f32>, const TILE: usize, const USED: usize>(panel: &Panel) {
    // SAFETY: every line and row that is used is one that a valid panel has. `TILE` divides `TILE_UNIT`.
    unsafe {
        V::enabled(
            #[inline(always)]
            move || {
                let Panel { state, head_dim, k, v, pitch, scores, .. } = *panel;
                let (width, lines) =
                    (vectors::<V>() * V::LANES, head_dim.next_multiple_of(TILE_UNIT));
                let (count, zero) = (panel.keys.len(), Lanes::<V>::splat(0.0));
                let (sums, statistics) = (state.add(lines * width), state.add(2 * lines * width));
                macro_rules! at {
                    ($first:expr, $line:expr, $vector:expr) => {
                        $first.add($line * width + $vector * V::LANES)
                    };
                }
                macro_rules! load {
                    ($($place:tt)+) => {
                        Lanes::<V>::load(at!($($place)+), V::LANES)
                    };
                }

                // No vector outlives either loop of products, since a tile needs every register.
                for first in (0..count).step_by(TILE) {
                    let mut tile = [[zero; USED]; TILE];
                    multiply(&mut tile, (state, head_dim), k.add(first * pitch), [pitch, 1]);
                    for row in 0..TILE {
                        for vector in 0..USED {
                            tile[row][vector].store(at!(scores, first + row, vector), V::LANES);
                        }
                    }
                }

                let Range { start, end } = panel.keys;
                let seen =
                    panel.unmasked.start.clamp(start, end)..panel.unmasked.end.clamp(start, end);
                for key in (start..seen.start).chain(seen.end.max(seen.start)..end) {
                    let (own, hidden) = (Lanes::<V>::splat(key as f32), zero.of(f64::NEG_INFINITY));
                    for vector in 0..USED {
                        let score = load!(scores, key - start, vector)
                            .only_if(own.less(load!(statistics, 3, vector)), hidden);
                        let score = hidden.only_if(own.less(load!(statistics, 2, vector)), score);
                        score.store(at!(scores, key - start, vector), V::LANES);
                    }
                }
                let mut largest = [zero; USED];
                for vector in 0..USED {
                    largest[vector] = load!(statistics, 0, vector);
                }
                for key in 0..count {
                    for vector in 0..USED {
                        largest[vector] = largest[vector].at_least(load!(scores, key, vector));
                    }
                }

                let mut totals = [zero; USED];
                for key in 0..count {
                    for vector in 0..USED {
                        let weight = (load!(scores, key, vector) - largest[vector]).falling_exp2();
                        weight.store(at!(scores, key, vector), V::LANES);
                        totals[vector] = totals[vector] + weight;
                    }
                }
                for vector in 0..USED {
                    let rescaling = (load!(statistics, 0, vector) - largest[vector]).falling_exp2();
                    rescaling.store(at!(statistics, 4, vector), V::LANES);
                    largest[vector].store(at!(statistics, 0, vector), V::LANES);
                    let total = load!(statistics, 1, vector).mul_add(rescaling, totals[vector]);
                    total.store(at!(statistics, 1, vector), V::LANES);
                }

                for first in (0..head_dim).step_by(TILE) {
                    let mut tile = [[zero; USED]; TILE];
                    for row in 0..TILE {
                        for vector in 0..USED {
                            tile[row][vector] =
                                load!(sums, first + row, vector) * load!(statistics, 4, vector);
                        }
                    }
                    multiply(&mut tile, (scores, count), v.add(first), [1, pitch]);
                    for row in 0..TILE {
                        for vector in 0..USED {
                            tile[row][vector].store(at!(sums, first + row, vector), V::LANES);
                        }
                    }
                }
            },
        );
    }
}
