//! Attention for a few rows, as in decoding, which waits for the cache of keys and values to come from memory.
//!
//! Lanes lie along a head, and keys and values are read in place, once for all the rows that share them. Threads
//! share the keys as well as the heads, and their partial results are merged, as in Flash-Decoding.
//! Like the conversions that it uses, it has only AVX2's registers.

use std::ops::Range;

use etalon_core::{Dtype, HostBuffer, Result};
use half::{bf16, f16};

use super::Problem;
use crate::fast::gemm::steps;
use crate::fast::pool::{NANOSECONDS_A_BYTE, share};
use crate::fast::simd::F32x8;
use crate::fast::simd::half::Half;
use crate::fast::simd::hints::{LINE_BYTES, opaque, prefetch};
use crate::fast::simd::{Lanes, Vector};
use crate::fast::{Call, Cpu};

type Eight = Lanes<F32x8>;

/// With more rows, lanes that are rows waste less than sums across lanes do.
const MOST_ROWS: usize = 12;
/// The rows of a tile, and its keys.
const TILE: [usize; 2] = [3, 4];
/// The keys of a block. The next block is prefetched while one is worked on.
const KEYS: usize = 64;
/// A row's state is its q, its sums of values, and this many words: its running maximum, its sum, and padding.
const STATISTICS: usize = 16;

/// A number of a key or a value.
trait Stored: Copy + 'static {
    /// # Safety
    /// The processor has a path other than `portable`, and `from` has eight numbers.
    unsafe fn eight(from: *const Self) -> Eight;
}

impl Stored for f32 {
    #[inline(always)]
    unsafe fn eight(from: *const f32) -> Eight {
        // SAFETY: the processor has `F32x8`, and `from` has a whole vector.
        unsafe { Lanes::load(from, 8) }
    }
}

impl<H: Half> Stored for H {
    #[inline(always)]
    unsafe fn eight(from: *const H) -> Eight {
        // SAFETY: the processor has `F32x8` and F16C, and `from` has a whole vector.
        unsafe { Lanes::from(H::load(from)) }
    }
}

/// The work of up to a tile's rows on one block of keys.
///
/// It is *valid* if the processor has a path other than `portable`, `k` and `v` have `keys` contiguous rows of `head_dim`, a multiple
/// of 8, at their strides in bytes, and the states and the scores are this thread's.
struct Block {
    /// The rows' states, one after another.
    states: *mut f32,
    head_dim: usize,
    k: (*const u8, isize),
    v: (*const u8, isize),
    keys: usize,
    /// The keys of the block that each row sees.
    visible: [Range<usize>; TILE[0]],
    /// A line of [`KEYS`] for each row.
    scores: *mut f32,
}

/// Each takes a valid block with one row more than its index.
type Kernels = [unsafe fn(&Block); TILE[0]];

pub fn suits(problem: &Problem) -> bool {
    let Problem { k, v, head_dim, .. } = problem;
    let is_contiguous = [k, v].iter().all(|own| own.strides[3] == own.dtype.size() as isize);
    problem.rows() <= MOST_ROWS && head_dim % 8 == 0 && is_contiguous
}

/// For a problem that it [`suits`], on a path with AVX2.
pub fn prepare(cpu: &mut Cpu, problem: Problem) -> Result<Call> {
    fn kernels<T: Stored>() -> Kernels {
        [attend::<T, 1>, attend::<T, 2>, attend::<T, 3>]
    }
    let Problem { k, batch, kv_heads, head_dim, mask, .. } = problem;
    let kernels = match k.dtype {
        Dtype::F16 => kernels::<f16>(),
        Dtype::BF16 => kernels::<bf16>(),
        _ => kernels::<f32>(),
    };
    let keys = mask.visible_to_any(&(0..mask.queries));
    let bytes = 2 * batch * kv_heads * keys.len() * head_dim * k.dtype.size();
    let parts = cpu.pool.parts(problem.nanoseconds(20.0) + bytes as f64 * NANOSECONDS_A_BYTE);
    // Where the heads of a token are neighbours, a task takes them all, and so reads memory in order.
    let is_interleaved = k.strides[1].abs() < k.strides[2].abs() && keys.len() >= parts * KEYS / 2;
    let together = if is_interleaved { kv_heads } else { 1 };
    let sets = batch * kv_heads / together;
    let splits = if sets % parts == 0 || sets >= 4 * parts { 1 } else { parts.min(keys.len()) };
    let each = together * problem.rows() * (2 * head_dim + STATISTICS);
    cpu.pool.reserve_workspace(sets * splits * each * size_of::<f32>())?;
    Ok(Box::new(move |cpu, _| {
        let (workspace, heads) =
            (cpu.pool.workspace(), |set: usize| set * together..(set + 1) * together);
        let states = |task: usize| workspace.start().cast::<f32>().wrapping_add(task * each);
        // SAFETY: the processor has `F32x8`, the operands outlive the call, and the workspace has states for each task.
        // The rows of z are written once each, by the task that has all their keys or else after all tasks.
        unsafe {
            cpu.pool.deal(parts, sets * splits, |task, scratch| {
                let own = share(keys.len(), splits, 4, task % splits);
                let own = keys.start + own.start..keys.start + own.end;
                run(&problem, kernels, heads(task / splits), own, states(task), scratch);
                if splits == 1 {
                    merge(&problem, heads(task), states(task), [1, each]);
                }
            });
            for set in (0..sets).filter(|_| splits > 1) {
                merge(&problem, heads(set), states(set * splits), [splits, each]);
            }
        }
    }))
}

/// Visits each row of some kv heads, which are numbered over all items, with the index of its state.
#[inline(always)]
fn for_each_row(problem: &Problem, heads: Range<usize>, mut visit: impl FnMut(usize, [usize; 3])) {
    for (index, head) in heads.enumerate() {
        let head = [head / problem.kv_heads, head % problem.kv_heads];
        (0..problem.rows())
            .for_each(|row| visit(index * problem.rows() + row, problem.place(head, row)));
    }
}

/// Makes the states of the rows of some kv heads, over some keys.
unsafe fn run(
    problem: &Problem,
    kernels: Kernels,
    heads: Range<usize>,
    keys: Range<usize>,
    states: *mut f32,
    scratch: &HostBuffer,
) {
    let Problem { q, k, v, kv_heads, group, head_dim, mask, scale, .. } = *problem;
    let (each, rows) = (2 * head_dim + STATISTICS, problem.rows());
    // SAFETY: there is a state for each row, q has that row, and k and v have these keys.
    unsafe {
        for_each_row(problem, heads.clone(), |index, place| {
            let state = std::slice::from_raw_parts_mut(states.add(index * each), each);
            q.read(place, state.as_mut_ptr(), head_dim);
            state[..head_dim].iter_mut().for_each(|own| *own *= scale);
            state[head_dim..].fill(0.0);
            state[2 * head_dim] = f32::MIN;
        });
        let tile_rows = rows.div_ceil(rows.div_ceil(TILE[0]));
        for first in keys.clone().step_by(KEYS) {
            let count = KEYS.min(keys.end - first);
            let within = |key: usize| key.clamp(first, first + count) - first;
            for (index, head) in heads.clone().enumerate() {
                let place = [head / kv_heads, head % kv_heads, first];
                for own in steps(rows, tile_rows) {
                    let visible = [0, 1, 2].map(|row| {
                        let keys = mask.visible((own.start + row).min(own.end - 1) / group);
                        within(keys.start)..within(keys.end)
                    });
                    kernels[own.len() - 1](&Block {
                        states: states.add((index * rows + own.start) * each),
                        head_dim,
                        k: (k.row(place), k.strides[2]),
                        v: (v.row(place), v.strides[2]),
                        keys: count,
                        visible,
                        scores: scratch.start().cast(),
                    });
                }
            }
        }
    }
}

/// Writes the rows of some kv heads, from so many sets of states that are so far apart.
unsafe fn merge(
    problem: &Problem,
    heads: Range<usize>,
    states: *mut f32,
    [splits, apart]: [usize; 2],
) {
    let head_dim = problem.head_dim;
    // SAFETY: each set has a state for each row, and z has that row. The first state's q is no longer needed.
    for_each_row(problem, heads, |index, place| unsafe {
        let state = |split: usize| states.add(split * apart + index * (2 * head_dim + STATISTICS));
        let statistic = |split: usize, which: usize| *state(split).add(2 * head_dim + which);
        let largest = (0..splits).map(|split| statistic(split, 0)).fold(f32::MIN, f32::max);
        let weight =
            |split: usize| if splits == 1 { 1.0 } else { (statistic(split, 0) - largest).exp2() };
        let total: f32 = (0..splits).map(|split| weight(split) * statistic(split, 1)).sum();
        let z = std::slice::from_raw_parts_mut(state(0), head_dim);
        z.fill(0.0);
        for split in 0..splits {
            let (sums, share) = (
                std::slice::from_raw_parts(state(split).add(head_dim), head_dim),
                weight(split) / total,
            );
            z.iter_mut().zip(sums).for_each(|(z, sum)| *z += share * sum);
        }
        problem.z.write(place, z.as_ptr(), head_dim);
    });
}

/// # Safety
/// The block is valid.
unsafe fn attend<T: Stored, const ROWS: usize>(block: &Block) {
    // SAFETY: every row of k and v that is read is one of the block's; a tile past the last repeats it. The lines of
    // scores have room for whole vectors. A prefetch reads nothing.
    unsafe {
        F32x8::enabled(
            #[inline(always)]
            move || {
                let Block { states, head_dim, k, keys, scores, .. } = *block;
                let (each, zero) = (2 * head_dim + STATISTICS, Eight::splat(0.0));
                for first in (0..keys).step_by(TILE[1]) {
                    let mut rows = [k.0.cast::<T>(); TILE[1]];
                    for key in 0..TILE[1] {
                        rows[key] = k.0.offset((first + key).min(keys - 1) as isize * k.1).cast();
                        prefetch::<false>(
                            rows[key].wrapping_byte_offset(KEYS as isize * k.1),
                            head_dim * size_of::<T>(),
                        );
                    }
                    let mut tile = [[zero; TILE[1]]; ROWS];
                    for at in (0..head_dim).step_by(8) {
                        for key in 0..TILE[1] {
                            // Three rows load q again for each key, since the tile would be spilled to keep it.
                            let (own, q) =
                                (T::eight(rows[key].add(at)), states.add(at).cast_const());
                            let q = if ROWS == 3 { opaque(q) } else { q };
                            for row in 0..ROWS {
                                tile[row][key] =
                                    own.mul_add(Eight::load(q.add(row * each), 8), tile[row][key]);
                            }
                        }
                    }
                    for row in 0..ROWS {
                        Eight::store_sums(tile[row], scores.add(row * KEYS + first));
                    }
                }

                let (mut rescaling, vectors) = ([zero; ROWS], keys.div_ceil(8));
                for row in 0..ROWS {
                    let (scores, statistics) =
                        (scores.add(row * KEYS), states.add(row * each + 2 * head_dim));
                    let Range { start, end } = block.visible[row];
                    (0..start)
                        .chain(end..8 * vectors)
                        .for_each(|key| *scores.add(key) = f32::NEG_INFINITY);
                    let (earlier, mut total) = (Eight::splat(*statistics), zero);
                    let mut largest = earlier;
                    for vector in 0..vectors {
                        largest = largest.at_least(Eight::load(scores.add(8 * vector), 8));
                    }
                    *statistics = largest.largest();
                    let largest = Eight::splat(*statistics);
                    for vector in 0..vectors {
                        let weights =
                            (Eight::load(scores.add(8 * vector), 8) - largest).falling_exp2();
                        weights.store(scores.add(8 * vector), 8);
                        total = total + weights;
                    }
                    rescaling[row] = (earlier - largest).falling_exp2();
                    *statistics.add(1) =
                        *statistics.add(1) * rescaling[row].to_array()[0] + total.sum();
                }

                // Twelve sums and the rows' weights would not fit the registers.
                let mut at = 0;
                while at < head_dim {
                    at += match (head_dim - at) / 8 {
                        4.. if const { ROWS < 3 } => {
                            add_values::<T, ROWS, 4>(block, at, &rescaling)
                        }
                        3 | 5.. if const { ROWS == 3 } => {
                            add_values::<T, ROWS, 3>(block, at, &rescaling)
                        }
                        2.. => add_values::<T, ROWS, 2>(block, at, &rescaling),
                        _ => add_values::<T, ROWS, 1>(block, at, &rescaling),
                    };
                }
            },
        );
    }
}

/// Rescales the rows' sums from an element on, and adds the block's values times their weights. Gives the elements
/// that are done.
///
/// # Safety
/// The block is valid, and a head has these vectors.
#[inline(always)]
unsafe fn add_values<T: Stored, const ROWS: usize, const VECTORS: usize>(
    block: &Block,
    at: usize,
    rescaling: &[Eight; ROWS],
) -> usize {
    let Block { states, head_dim, v, keys, scores, .. } = *block;
    // SAFETY: each state has these sums, each of the block's values has these elements, and each row has its weights.
    unsafe {
        let (sums, each) = (states.add(head_dim + at), 2 * head_dim + STATISTICS);
        let mut tile = [[rescaling[0]; VECTORS]; ROWS];
        for row in 0..ROWS {
            for vector in 0..VECTORS {
                tile[row][vector] =
                    Eight::load(sums.add(row * each + 8 * vector), 8) * rescaling[row];
            }
        }
        let mut from = v.0.cast::<T>().add(at);
        for key in 0..keys {
            let bytes = (8 * VECTORS * size_of::<T>()).next_multiple_of(LINE_BYTES);
            prefetch::<false>(from.wrapping_byte_offset(KEYS as isize * v.1), bytes);
            let mut weights = *rescaling;
            for row in 0..ROWS {
                weights[row] = Eight::splat(*scores.add(row * KEYS + key));
            }
            for vector in 0..VECTORS {
                let own = T::eight(from.add(8 * vector));
                for row in 0..ROWS {
                    tile[row][vector] = own.mul_add(weights[row], tile[row][vector]);
                }
            }
            from = from.wrapping_byte_offset(v.1);
        }
        for row in 0..ROWS {
            for vector in 0..VECTORS {
                tile[row][vector].store(sums.add(row * each + 8 * vector), 8);
            }
        }
    }
    8 * VECTORS
}
