//! Reductions along any axes, in one pass over the input in memory order.

use std::ops::Range;

use etalon_ops::recipe::{Combine, Fold, Strided, Term};
use num_traits::Float;

use super::feed::{BUFFER, Feed, Input};
use super::half_functions::HalfFold;
use super::rows::Rows;
use super::{Address, LINE, Pass, Site, share};
use crate::fast::gemm::{Matrix, steps};
use crate::fast::pool::NANOSECONDS_A_BYTE;
use crate::fast::real::Real;
use crate::fast::simd::{Lanes, Vector, along, on_path};

/// Takes the totals, x and y, and their rows and columns. The processor must have its path, and each
/// block must be as a feed gives it.
type Kernel<T> = unsafe fn([Matrix<T>; 3], [usize; 2]);

/// Several totals at once, so that the operations do not wait for each other.
const HELD: usize = 4;
/// The rows that are read side by side, where they share their totals.
const DOWN: usize = 6;

#[inline(always)]
fn combined<T: Float>(combine: Combine, a: T, b: T) -> T {
    match combine {
        Combine::Add => a + b,
        Combine::Multiply => a * b,
        Combine::Minimum if a < b || a.is_nan() => a,
        Combine::Maximum if a > b || a.is_nan() => a,
        _ => b,
    }
}

#[inline(always)]
fn combined_lanes<V: Vector>(combine: Combine, a: Lanes<V>, b: Lanes<V>) -> Lanes<V> {
    match combine {
        Combine::Add => a + b,
        Combine::Multiply => a * b,
        Combine::Minimum => a.minimum(b),
        Combine::Maximum => a.maximum(b),
    }
}

/// Some rows that all fall on one row of totals, which are loaded once for them all.
#[inline(always)]
unsafe fn fold_down<V: Vector>(
    combine: Combine,
    totals: *mut V::Real,
    x: Matrix<V::Real>,
    len: usize,
) {
    // SAFETY: the processor has `V`. The totals, which are this thread's, and `DOWN` rows of x each have `len` elements
    // with no gaps, and lanes past those are masked off.
    unsafe {
        along!(V, len, |some| {
            let (at, count) = some;
            let mut total = Lanes::<V>::load(totals.add(at), count);
            for row in 0..DOWN {
                let terms = Lanes::load(x.at(row, 0).first.add(at), count);
                total = combined_lanes(combine, total, terms);
            }
            total.store(totals.add(at), count);
        });
    }
}

/// One row. Across, there is a total for each term, and otherwise one for all.
#[inline(always)]
unsafe fn fold<V: Vector>(
    (combine, term): (Combine, Term),
    (totals, is_across): (*mut V::Real, bool),
    [x, y]: [Input<V::Real>; 2],
    len: usize,
) {
    // SAFETY: the processor has `V`, x and y are rows of `len`, and lanes past those are masked off. The totals are
    // this thread's, and are `len` with no gaps if `is_across`, and otherwise one.
    unsafe {
        macro_rules! terms {
            ($at:expr, $count:expr) => {{
                let (x, y) = (x.load::<V>($at, $count), y.load::<V>($at, $count));
                match term {
                    Term::X => x,
                    Term::Product => x * y,
                    Term::Distance => (x - y).abs(),
                    Term::SquaredDistance => (x - y) * (x - y),
                    Term::Exp => (x - y).exp(),
                }
            }};
        }
        let mut at = 0;
        if is_across {
            while at < len {
                let total = Lanes::load(totals.add(at), len - at);
                combined_lanes(combine, total, terms!(at, len - at))
                    .store(totals.add(at), len - at);
                at += V::LANES;
            }
            return;
        }
        let mut held = [Lanes::<V>::splat(Real::of(combine.identity())); HELD];
        while at + HELD * V::LANES <= len {
            for held in &mut held {
                *held = combined_lanes(combine, *held, terms!(at, V::LANES));
                at += V::LANES;
            }
        }
        let [a, b, c, d] = held;
        let mut total =
            combined_lanes(combine, combined_lanes(combine, a, b), combined_lanes(combine, c, d));
        while at < len {
            total = combined_lanes(
                combine,
                total,
                terms!(at, len - at).only_first(len - at, combine.identity()),
            );
            at += V::LANES;
        }
        if combine == Combine::Add {
            return *totals += total.sum();
        }
        // Comparing lane by lane would branch on the values, which is quick only while they repeat.
        if combine != Combine::Multiply && total.all(total.equals(total)) {
            let sign = total.of(if combine == Combine::Maximum { 1.0 } else { -1.0 });
            let extreme = (total * sign).largest();
            let extreme = if combine == Combine::Maximum { extreme } else { -extreme };
            return *totals = combined(combine, *totals, extreme);
        }
        let (mut lanes, mut half) = (total.to_array(), V::LANES / 2);
        while half > 0 {
            for lane in 0..half {
                lanes[lane] = combined(combine, lanes[lane], lanes[lane + half]);
            }
            half /= 2;
        }
        *totals = combined(combine, *totals, lanes[0]);
    }
}

fn kernel<V: Vector>(combine: Combine, term: Term) -> Kernel<V::Real> {
    macro_rules! table {
        ($($combine:ident $term:ident),*) => {
            match (combine, term) {
                $((Combine::$combine, Term::$term) => |[totals, x, y], [rows, len]| {
                    // SAFETY: the processor has `V`. Each block has `rows` by `len` elements, 1 or 0 apart along a row,
                    // and the spare arrays outlast the inputs. `fold_down` gets only whole bands of contiguous rows.
                    unsafe {
                        V::enabled(#[inline(always)] || {
                            let [mut for_x, mut for_y] = [[Real::of(0.0); 16]; 2];
                            let is_down = Term::$term == Term::X && (totals.down, totals.across, x.across) == (0, 1, 1);
                            let together = if is_down { rows / DOWN * DOWN } else { 0 };
                            for band in steps(together, DOWN) {
                                fold_down::<V>(Combine::$combine, totals.first, x.at(band.start, 0), len);
                            }
                            for row in together..rows {
                                let inputs = [Input::row(x, row, &mut for_x), Input::row(y, row, &mut for_y)];
                                let totals = (totals.at(row, 0).first, totals.across != 0);
                                fold::<V>((Combine::$combine, Term::$term), totals, inputs, len);
                            }
                        })
                    }
                },)*
                _ => unreachable!("only a sum has terms of other kinds"),
            }
        };
    }
    table!(Add X, Add Product, Add Distance, Add SquaredDistance, Add Exp, Multiply X, Minimum X, Maximum X)
}

pub fn prepare<T: Real>(site: &Site, Fold { combine, term, x, y, z, scale }: Fold) -> Pass {
    // The totals lie in the order of x, with no gaps.
    let order = x.memory_order();
    let (mut totals, mut outputs, mut count) = (Strided { offset: 0, ..z.clone() }, z.clone(), 1);
    for &axis in order.iter().rev() {
        if z.strides[axis] == 0 {
            outputs.shape[axis] = 1;
        } else {
            totals.strides[axis] = count as isize;
            count *= z.shape[axis];
        }
    }
    let rows = Rows::of([Some(&x), y.as_ref(), Some(&totals)], &order);
    let feeds = [(Some(&x), 0), (y.as_ref(), 1)]
        .map(|(view, which)| Feed::<T>::new(site, view, &rows, which, 0.0));
    let (most, kernel) =
        (Feed::most(&feeds, rows.width()), on_path!(site.cpu.simd, T, kernel(combine, term)));

    // Threads have outputs of their own if the outermost axis is kept. If not, each has a copy of
    // them all, where that is small beside the input.
    let (terms, effort) = (x.count(), if term == Term::Exp { 4.0 } else { 1.0 });
    let parts = site.cpu.pool.parts(effort * (terms * size_of::<T>()) as f64 * NANOSECONDS_A_BYTE);
    let (parts, unit, copies) = match rows.outermost() {
        (size, [.., apart]) if apart != 0 && size >= parts => (parts, terms / size, 1),
        // In whole rows if those are many, so that equal columns get equal totals.
        _ if 4 * parts * count <= terms => {
            (parts, if 4 * parts * rows.width() <= terms { rows.width() } else { LINE }, parts)
        }
        _ => (1, 1, 1),
    };
    let pitch = if copies == 1 { count } else { count.next_multiple_of(LINE) + LINE };
    let (mut memory, identity) =
        (vec![T::zero(); copies * pitch + LINE], T::of(combine.identity()));
    let (outputs, z, scale) =
        (Rows::of([Some(&outputs)], &order), site.memory::<T>(&z), T::of(scale));

    let in_registers = HalfFold::new(combine, x.dtype).filter(|_| {
        term == Term::X
            && matches!(rows.strides(), [1, _, 0])
            && rows.width() >= HalfFold::SHORTEST_ROW
    });
    let add = move |flat: Range<usize>, totals: *mut T, buffers: *mut T| {
        if let Some(half) = in_registers {
            // SAFETY: only recipes in f32, on a path that comes with `F32x8`, have such views. x has this piece of a row, the
            // buffer has room for what it shrinks to, and no other thread has the row's total.
            return rows.for_each(flat, |at, row| unsafe {
                let len =
                    half.shrink(feeds[0].half_row(at[0], 0).cast(), row.len(), buffers.cast());
                let terms = Matrix { first: buffers, down: 0, across: 1 };
                let total = Matrix { first: totals.add(at[2]), down: 0, across: 0 };
                kernel([total, terms, terms], [1, len]);
            });
        }
        // SAFETY: each view has the block, and no other thread has these totals.
        rows.for_each_block(flat, most, |at, height, len| unsafe {
            let [x, y] = [0, 1]
                .map(|view| feeds[view].read(at[view], [height, len], buffers.add(view * BUFFER)));
            let totals = Matrix {
                first: totals.add(at[2]),
                down: rows.down()[2],
                across: rows.strides()[2],
            };
            kernel([totals, x, y], [height, len]);
        });
    };
    Box::new(move |pool| {
        let aligned = memory.as_ptr().align_offset(LINE);
        let all = &mut memory[aligned..][..copies * pitch];
        all.fill(identity);
        let first = Address(all.as_mut_ptr());
        pool.run(parts, |part, scratch| {
            add(
                share(terms, parts, unit, part),
                first.at(part % copies * pitch),
                scratch.start().cast(),
            );
        });
        let (totals, others) = all.split_at_mut(pitch);
        for copy in others.chunks(pitch) {
            totals
                .iter_mut()
                .zip(copy)
                .for_each(|(total, &own)| *total = combined(combine, *total, own));
        }
        outputs.for_each(0..count, |[at], row| {
            // Copies, which a store cannot change, so that the loop becomes one of vectors.
            let (first, [stride], scale) = (z.at(at), outputs.strides(), scale);
            for (index, &total) in totals[row].iter().enumerate() {
                // SAFETY: z has this row.
                unsafe { *first.offset(index as isize * stride) = total * scale };
            }
        });
    })
}
