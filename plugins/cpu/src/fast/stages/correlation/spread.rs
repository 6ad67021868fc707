//! Matrices whose rows and columns each run over several axes, such as the patches of an image.

use std::ops::Range;

use super::inside;
use crate::fast::gemm::{Matrix, steps};
use crate::fast::real::Real;
use crate::fast::simd::{Lanes, Vector};

/// A position in memory, and along the height and the width of an image.
pub type Position = [isize; 3];

#[inline(always)]
fn moved(from: Position, step: Position, times: usize) -> Position {
    let times = times as isize;
    [from[0] + step[0] * times, from[1] + step[1] * times, from[2] + step[2] * times]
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

    /// Room for a block in `buffer`, which lies as the elements do.
    pub fn room<T>(&self, [rows, columns]: &Block, buffer: *mut T) -> Matrix<T> {
        // An odd number of cache lines, so that rows do not all fall into one set of the cache.
        let pitch =
            |len: usize| (((len * size_of::<T>()).div_ceil(64) | 1) * 64 / size_of::<T>()) as isize;
        match self.lies_in_rows() {
            true => Matrix { first: buffer, down: pitch(columns.len()), across: 1 },
            false => Matrix { first: buffer, down: 1, across: pitch(rows.len()) },
        }
    }

    fn lies_in_rows(&self) -> bool {
        self.columns.nearness() <= self.rows.nearness()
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
        let ((outer, lines), (inner, along), pitch) = match self.lies_in_rows() {
            true => ((&self.rows, rows), (&self.columns, columns), room.down),
            false => ((&self.columns, columns), (&self.rows, rows), room.across),
        };
        let (stretches, step) = (Vec::from_iter(inner.stretches(along)), inner.step());
        let mut line = room.first;
        for (first, count) in outer.stretches(lines) {
            for index in 0..count {
                let (start, mut to) =
                    (moved(moved(self.origin, first, 1), outer.step(), index), line);
                for &(at, len) in &stretches {
                    let at = moved(start, at, 1);
                    let down = inside(at[1], step[1], len, self.limits[0]);
                    let across = inside(at[2], step[2], len, self.limits[1]);
                    let first = down.start.max(across.start);
                    visit(to, len, first..first.max(down.end.min(across.end)), at[0], step[0]);
                    to = to.wrapping_add(len);
                }
                line = line.wrapping_offset(pitch);
            }
        }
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
                            let (from, to) = (
                                memory.wrapping_offset(at + inside.start as isize * step),
                                to.add(inside.start),
                            );
                            if step != 1 {
                                return (0..inside.len()).for_each(|index| {
                                    *to.add(index) = *from.offset(index as isize * step)
                                });
                            }
                            for piece in steps(inside.len(), V::LANES) {
                                Lanes::<V>::load(from.add(piece.start), piece.len())
                                    .store(to.add(piece.start), piece.len());
                            }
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
