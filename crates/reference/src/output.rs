//! A written operand as references number its values: row by row, and part by part.

use std::ops::Range;

use bytemuck::cast_slice;
use etalon_core::{Dtype, Flags, Operand, Step};
use etalon_ops::blas::{Element, Structure, View, structured};

use crate::lines::Lines;
use crate::{Array, runs};

/// A written operand. One that holds a triangle stands for the whole matrix.
#[derive(Clone, Debug)]
pub struct Output {
    /// As the step has it.
    pub operand: Operand,
    triangle: Option<View>,
}

impl Output {
    /// Those of a step, in order.
    pub fn all(step: &Step) -> Vec<Output> {
        let matrix = structured(step);
        let written = step.operands().iter().filter(|operand| operand.flags.contains(Flags::WRITE));
        let output = |operand: &Operand| Output {
            operand: operand.clone(),
            triangle: matrix.filter(|matrix| matrix.buffer == operand.buffer),
        };
        written.map(output).collect()
    }

    /// The parts of an element.
    pub fn parts(&self) -> usize {
        self.operand.dtype.parts()
    }

    /// Its shape, in elements.
    pub fn shape(&self) -> Vec<usize> {
        self.triangle
            .map_or_else(|| self.operand.shape.clone(), |view| vec![view.rows, view.columns])
    }

    /// The number of its values.
    pub fn count(&self) -> usize {
        self.shape().iter().product::<usize>() * self.parts()
    }

    /// The number of its values that are stored.
    pub fn stored_count(&self) -> usize {
        self.triangle.map_or(self.operand.count(), |view| view.rows * (view.rows + 1) / 2)
            * self.parts()
    }

    /// Those of some values that are stored, and not mirrored from others.
    pub fn stored(&self, flat: Range<usize>) -> Vec<Range<usize>> {
        let Some(view) = self.triangle.filter(|_| !flat.is_empty()) else { return vec![flat] };
        let (parts, width) = (self.parts(), view.columns * self.parts());
        let within = |row: usize| {
            let Range { start, end } = view.stored(row);
            flat.start.max(row * width + start * parts)..flat.end.min(row * width + end * parts)
        };
        (flat.start / width..flat.end.div_ceil(width))
            .map(within)
            .filter(|some| !some.is_empty())
            .collect()
    }

    /// Where a stored value is in the buffer, counted in parts.
    pub fn position(&self, flat: usize) -> usize {
        let (element, part) = (flat / self.parts(), flat % self.parts());
        let at = match self.triangle {
            Some(view) => view.position(element / view.columns, element % view.columns) as usize,
            None => runs(&self.operand, element..element + 1).next().expect("one element").at,
        };
        at * self.parts() + part
    }

    /// Hands `read` its values within `buffers`.
    pub fn with_values<R>(&self, buffers: &[&[u8]], read: impl FnOnce(&Array) -> R) -> R {
        let Some(view) = self.triangle else { return read(&Array::new(&self.operand, buffers)) };
        let lines = Lines::of(view, buffers, None).expect("the memory for a matrix");
        let (mut values, count) = (lines.into_values(), self.count());
        if view.structure == Structure::Hermitian {
            // A view ignores the imaginary parts of the diagonal, but they are output too.
            let stored = Array::new(&self.operand, buffers);
            for row in 0..view.rows {
                let Element::At(at, _) = view.element(row, row) else {
                    unreachable!("it is stored")
                };
                values.as_mut()[2 * row * (view.columns + 1) + 1] = stored.value_at(2 * at + 1);
            }
        }
        let operand = Operand {
            dtype: Dtype::F64,
            shape: vec![count],
            strides: vec![1],
            offset: 0,
            ..self.operand.clone()
        };
        read(&Array { operand, buffer: cast_slice(values.as_mut()) })
    }
}
