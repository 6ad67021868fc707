//! Matrices whose rows and columns each run over several axes, such as the patches of an image.

use std::ops::Range;

use super::inside;
use crate::fast::gemm::{Matrix, steps};
use crate::fast::real::Real;
use crate::fast::simd::{Lanes, Vector};
use crate::fast::stages::copy;

/// A position in memory, and along the height and the width of an image.
pub type Position = [isize; 3];

#[inline(always)]
fn moved(from: Position, step: Position, times: usize) -> Position {
    let times = times as isize;
    [from[0] + step[0] * times, from[1] + step[1] * times, from[2] + step[2] * times]
}

#[inline(always)]
fn shared(a: Range<usize>, b: Range<usize>) -> Range<usize> {
    let start = a.start.max(b.start);
    start..start.max(a.end.min(b.end))
}

/// The axes that the rows, or the columns, run over.
#[derive(Clone, Debug)]
pub struct Side(Vec<(usize, Position)>);

impl Side {
    /// From sizes and steps, the outermost first. Axes that continue one another are merged.
    pub fn new(axes: impl DoubleEndedIterator<Item = (usize, Position)>) -> Side {
        let mut inner_first: Vec<(usize, Position)> = Vec::new();
        for (size, step) in axes.rev().filter(|axis| axis.0 != 1) {
            match inner_first.last_mut() {
                Some(inner) if moved([0; 3], inner.1, inner.0) == step => inner.0 *= size,
                _ => inner_first.push((size, step)),
            }
        }
        Side(if inner_first.is_empty() { vec![(1, [1, 0, 0])] } else { inner_first })
    }

    pub fn len(&self) -> usize {
        self.0.iter().map(|axis| axis.0).product()
    }

    fn step(&self) -> Position {
        self.0[0].1
    }

    /// How far apart its neighbours are. A side of one element has none.
    pub fn nearness(&self) -> usize {
        if self.len() == 1 { usize::MAX } else { self.step()[0].unsigned_abs() }
    }

    /// Roughly the cycles that gathering an element along it takes: its own, and its share of a stretch's.
    fn effort(&self) -> f64 {
        let (len, [step, ..]) = self.0[0];
        20.0 / len as f64 + if matches!(step, 1 | 2) { 0.1 * step as f64 } else { 1.5 }
    }

    /// Cuts some of its indices into stretches along the innermost axis: each one's start and length.
    fn stretches(&self, mut indices: Range<usize>) -> impl Iterator<Item = (Position, usize)> {
        std::iter::from_fn(move || {
            let (mut at, mut rest) = ([0; 3], indices.clone().next()?);
            let len = indices.len().min(self.0[0].0 - rest % self.0[0].0);
            for &(size, step) in &self.0 {
                (at, rest) = (moved(at, step, rest % size), rest / size);
            }
            indices.start += len;
            Some((at, len))
        })
    }
}

/// An element is zero if its position is outside `limits`.
#[derive(Clone, Debug)]
pub struct Spread {
    pub origin: Position,
    pub limits: [usize; 2],
    pub rows: Side,
    pub columns: Side,
}

/// Some rows and columns.
pub type Block = [Range<usize>; 2];

impl Spread {
    pub fn transposed(self) -> Spread {
        Spread { rows: self.columns, columns: self.rows, ..self }
    }

    /// If its elements are evenly spaced, and none is outside.
    pub fn as_matrix<T>(&self, memory: *mut T) -> Option<Matrix<T>> {
        let (&[(_, [down, 0, 0])], &[(_, [across, 0, 0])]) =
            (&self.rows.0[..], &self.columns.0[..])
        else {
            return None;
        };
        let is_inside =
            (0..2).all(|side| (0..self.limits[side] as isize).contains(&self.origin[1 + side]));
        is_inside.then(|| Matrix { first: memory.wrapping_offset(self.origin[0]), down, across })
    }

    /// Room for a block in `buffer`, in rows or else in columns.
    pub fn room<T>([rows, columns]: &Block, in_rows: bool, buffer: *mut T) -> Matrix<T> {
        // An odd number of cache lines, so that rows do not all fall into one set of the cache.
        let pitch =
            |len: usize| (((len * size_of::<T>()).div_ceil(64) | 1) * 64 / size_of::<T>()) as isize;
        match in_rows {
            true => Matrix { first: buffer, down: pitch(columns.len()), across: 1 },
            false => Matrix { first: buffer, down: 1, across: pitch(rows.len()) },
        }
    }

    /// Whether it is gathered faster along its rows than along its columns.
    pub fn lies_in_rows(&self) -> bool {
        self.columns.effort() <= self.rows.effort()
    }

    /// Visits each stretch of a block, with where it is in the block's room, its length, the part of
    /// it that is inside, its position in memory, and its step there.
    #[inline(always)]
    fn for_each_stretch<T>(
        &self,
        [rows, columns]: Block,
        room: Matrix<T>,
        mut visit: impl FnMut(*mut T, usize, Range<usize>, isize, isize),
    ) {
        let ((outer, lines), (inner, along), room) = match room.across == 1 {
            true => ((&self.rows, rows), (&self.columns, columns), room),
            false => ((&self.columns, columns), (&self.rows, rows), room.transposed()),
        };
        let (stretches, mut line) = (Vec::from_iter(inner.stretches(along)), 0);
        for (first, count) in outer.stretches(lines) {
            let mut column = 0;
            for &(at, len) in &stretches {
                let start = moved(moved(self.origin, first, 1), at, 1);
                // The lines in which both ends of the stretch are inside, if there are enough to pay.
                let whole = match count {
                    ..8 => 0..0,
                    _ => shared(
                        self.inside(start, outer, count),
                        self.inside(moved(start, inner.step(), len - 1), outer, count),
                    ),
                };
                for index in 0..count {
                    let at = moved(start, outer.step(), index);
                    let inside =
                        if whole.contains(&index) { 0..len } else { self.inside(at, inner, len) };
                    visit(room.at(line + index, column).first, len, inside, at[0], inner.step()[0]);
                }
                column += len;
            }
            line += count;
        }
    }

    /// Those of so many elements along a side's innermost axis that are inside.
    #[inline(always)]
    fn inside(&self, start: Position, side: &Side, count: usize) -> Range<usize> {
        let step = side.step();
        shared(
            inside(start[1], step[1], count, self.limits[0]),
            inside(start[2], step[2], count, self.limits[1]),
        )
    }

    /// Copies a block into its room.
    ///
    /// # Safety
    /// The processor has `V`, the elements are in `memory`, and the room is that of the block.
    pub unsafe fn gather<V: Vector>(
        &self,
        memory: *const V::Real,
        block: Block,
        room: Matrix<V::Real>,
    ) {
        // SAFETY: the caller's promise.
        unsafe {
            V::enabled(
                #[inline(always)]
                || {
                    self.for_each_stretch(
                        block,
                        room,
                        #[inline(always)]
                        |to, len, inside, at, step| {
                            for piece in steps(if inside.len() < len { len } else { 0 }, V::LANES) {
                                Lanes::<V>::splat(Real::of(0.0))
                                    .store(to.add(piece.start), piece.len());
                            }
                            let from = memory.wrapping_offset(at + inside.start as isize * step);
                            copy::line::<V>(from, step, to.add(inside.start), inside.len());
                        },
                    );
                },
            );
        }
    }

    /// The other way round, for a block that has no element outside. It replaces them, or adds to them.
    ///
    /// # Safety
    /// As for `gather`, and no other thread has those elements.
    pub unsafe fn scatter<T: Real>(
        &self,
        memory: *mut T,
        block: Block,
        room: Matrix<T>,
        adds: bool,
    ) {
        // SAFETY: the caller's promise.
        self.for_each_stretch(block, room, |from, len, _, at, step| unsafe {
            let to = memory.offset(at);
            match (adds, step) {
                (false, 1) => to.copy_from_nonoverlapping(from, len),
                (true, 1) => (0..len).for_each(|index| *to.add(index) += *from.add(index)),
                (false, _) => {
                    (0..len).for_each(|index| *to.offset(index as isize * step) = *from.add(index))
                }
                (true, _) => {
                    (0..len).for_each(|index| *to.offset(index as isize * step) += *from.add(index))
                }
            }
        });
    }
}
