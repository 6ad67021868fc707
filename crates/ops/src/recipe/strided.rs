//! Views of operands and of temporaries.

use std::cmp::Reverse;

use etalon_core::{BufferId, Dtype, Flags, Operand};

use crate::blas::View;

/// Some memory.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Place {
    /// An operand's.
    Buffer(BufferId),
    /// One of the recipe's own.
    Temporary(usize),
}

/// Some elements of a place. The fields mean what an [`Operand`]'s do.
#[derive(Clone, Debug, PartialEq, Eq)]
#[allow(missing_docs, reason = "as in an operand")]
pub struct Strided {
    pub place: Place,
    pub dtype: Dtype,
    pub shape: Vec<usize>,
    pub strides: Vec<isize>,
    pub offset: usize,
    pub is_constant: bool,
}

/// All the elements of a full matrix, whichever are stored.
impl From<View> for Strided {
    fn from(view: View) -> Strided {
        Strided {
            place: Place::Buffer(view.buffer),
            dtype: view.dtype,
            shape: vec![view.rows, view.columns],
            strides: vec![view.down, view.across],
            offset: view.origin as usize,
            is_constant: false,
        }
    }
}

impl From<&Operand> for Strided {
    fn from(operand: &Operand) -> Strided {
        let Operand { buffer, dtype, flags, shape, strides, offset, .. } = operand.clone();
        let is_constant = flags.contains(Flags::CONSTANT);
        Strided { place: Place::Buffer(buffer), dtype, shape, strides, offset, is_constant }
    }
}

impl Strided {
    /// The number of elements.
    pub fn count(&self) -> usize {
        self.shape.iter().product()
    }

    /// `len` elements of an axis, `step` apart from `start` on.
    pub fn part(&self, axis: usize, start: usize, step: isize, len: usize) -> Strided {
        let mut part = self.clone();
        if len > 0 {
            part.offset = self.offset.wrapping_add_signed(start as isize * self.strides[axis]);
        }
        part.shape[axis] = len;
        part.strides[axis] *= if len > 1 { step } else { 1 };
        part
    }

    /// With axis `order[i]` as axis `i`.
    pub fn permuted(&self, order: &[usize]) -> Strided {
        let (shape, strides) = order.iter().map(|&a| (self.shape[a], self.strides[a])).unzip();
        Strided { shape, strides, ..self.clone() }
    }

    /// With a new axis of one element at each of these places, in turn.
    pub fn with_axes(&self, places: &[usize]) -> Strided {
        let mut wider = self.clone();
        for &axis in places {
            wider.shape.insert(axis, 1);
            wider.strides.insert(axis, 0);
        }
        wider
    }

    /// With an axis cut into `groups` equal parts, which lie along a new first axis.
    pub(super) fn grouped(&self, axis: usize, groups: usize) -> Strided {
        let mut grouped = self.clone();
        grouped.shape[axis] /= groups;
        grouped.strides.insert(0, self.strides[axis] * grouped.shape[axis] as isize);
        grouped.shape.insert(0, groups);
        grouped
    }

    /// Its axes, from the outermost in memory to the innermost.
    pub fn memory_order(&self) -> Vec<usize> {
        let mut order = Vec::from_iter(0..self.shape.len());
        // An axis that is broadcast moves nothing, so it is best left outside.
        order.sort_by_key(|&axis| Reverse(self.strides[axis].unsigned_abs().wrapping_sub(1)));
        order
    }

    /// With one element along each axis that is broadcast.
    pub fn distinct(&self) -> Strided {
        let size = |(&size, &by): (&usize, &isize)| if by == 0 { size.min(1) } else { size };
        Strided { shape: self.shape.iter().zip(&self.strides).map(size).collect(), ..self.clone() }
    }

    /// Broadcast to a shape of the same rank.
    pub fn stretched(&self, shape: &[usize]) -> Strided {
        let stride =
            |axis: usize| if self.shape[axis] == shape[axis] { self.strides[axis] } else { 0 };
        Strided {
            shape: shape.to_vec(),
            strides: (0..shape.len()).map(stride).collect(),
            ..self.clone()
        }
    }

    /// With strides that leave no gaps, in the same order.
    pub(super) fn compact(&self) -> Strided {
        let mut inner_first: Vec<usize> = (0..self.shape.len()).rev().collect();
        inner_first.sort_by_key(|&axis| self.strides[axis].unsigned_abs());
        let (mut compact, mut next) = (self.clone(), 1);
        for axis in inner_first {
            compact.strides[axis] = next;
            next *= self.shape[axis] as isize;
        }
        compact
    }
}
