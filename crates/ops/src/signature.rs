//! What follows from a case's parameters: operands, attributes and cost.

use etalon_core::{BufferId, Dtype, Flags, Operand, Value};

use crate::args::Args;

/// The calls between restores where values stay in range. A sum grows only linearly, and this many
/// terms leave it most of its precision.
pub(crate) const MAX_CALLS: u64 = 1 << 20;

/// A case as a step will carry it, before its operands have buffers.
#[derive(Clone, Debug, PartialEq)]
pub struct Signature {
    /// The step's attributes.
    pub attributes: Vec<(String, Value)>,
    /// The step's operands.
    pub tensors: Vec<Tensor>,
    /// The work in one call.
    pub cost: Cost,
    /// Which inputs expose a wrong implementation.
    pub numerics: Numerics,
    /// What the clock runs around.
    pub timed: Timed,
    /// How many calls in a row keep an in-place operand finite and normal.
    pub calls_between_restores: u64,
    /// The items in a layer's batch.
    pub items: Option<usize>,
    /// The values of x at which a layer has no derivative.
    pub kinks: Vec<f64>,
}

impl Signature {
    /// A computation that is rated by the bytes of its operands.
    pub(crate) fn new(tensors: Vec<Tensor>, flops: f64, numerics: Numerics) -> Signature {
        let bytes = tensors.iter().map(|tensor| tensor.bytes() * tensor.passes()).sum();
        Signature {
            attributes: Vec::new(),
            tensors,
            cost: Cost { flops, bytes, rate: Rate::Bytes },
            numerics,
            timed: Timed::Compute,
            calls_between_restores: MAX_CALLS,
            items: None,
            kinks: Vec::new(),
        }
    }

    pub(crate) fn with(mut self, name: &str, value: Value) -> Signature {
        self.attributes.push((name.to_owned(), value));
        self
    }

    pub(crate) fn with_ints(self, name: &str, all: &[usize]) -> Signature {
        self.with(name, Value::Ints(all.iter().map(|&size| stride(size) as i64).collect()))
    }

    /// With these scalars of the case as attributes.
    pub(crate) fn with_scalars(self, args: &Args, names: &[&str]) -> Signature {
        names.iter().fold(self, |own, name| own.with(name, Value::Reals(vec![args.scalar(name)])))
    }

    pub(crate) fn rated(mut self, rate: Rate) -> Signature {
        self.cost.rate = rate;
        self
    }
}

/// The work in one call.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Cost {
    /// Floating-point operations.
    pub flops: f64,
    /// Bytes read and written, if each element moves once.
    pub bytes: f64,
    /// Which of the two says more about the case.
    pub rate: Rate,
}

/// The rate that a table shows for a case.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Rate {
    /// GFLOP/s.
    Flops,
    /// GB/s.
    Bytes,
    /// Neither.
    None,
}

/// How an op's arithmetic can go wrong.
#[derive(Clone, Debug, PartialEq)]
pub enum Numerics {
    /// Each output is a copy, or rounded a few times.
    Elementwise,
    /// Likewise, and NaN, infinities and zeros have results of their own.
    Arithmetic,
    /// Equal inputs matter too.
    Comparison,
    /// Inputs far from zero and close to it matter too.
    Transcendental,
    /// The same as `Elementwise`, but inputs that lie on a kink, or far out, matter.
    Slope,
    /// Each output sums terms along some axes of an operand.
    Sums {
        /// The index of that operand.
        operand: usize,
        /// The axes that are summed.
        axes: Vec<usize>,
    },
    /// Each output is made from the first operand's elements along some axes.
    Reduces {
        /// Those axes.
        axes: Vec<usize>,
        /// What is made of them.
        into: Reducing,
    },
    /// Exponentials are summed, so a few may outweigh the rest.
    Softmax,
    /// Values are averaged with the weights of a softmax, which on dense inputs are nearly equal.
    Attention,
    /// A triangular system is solved, so its matrix must be well conditioned.
    Solve,
    /// Squares are summed, which may overflow or underflow.
    Norm,
    /// The largest element is looked for, so equal ones matter.
    Search,
    /// A few numbers define a rotation.
    Rotation {
        /// What each operand's values are multiplied by.
        scales: Vec<f64>,
        /// How many of the first operands are never negative.
        weights: usize,
    },
}

/// What a reduction makes of its elements.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Reducing {
    /// A sum.
    Sum,
    /// A sum over their differences from the second operand's.
    Distance,
    /// A product.
    Product,
    /// The largest or the smallest.
    Extreme,
    /// Their variance.
    Spread,
    /// The mean and variance that a layer normalises by.
    Moments,
}

/// What an input may hold.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Values {
    /// Anything of its dtype.
    Any,
    /// Numbers above zero, except where NaN and its kin are tried.
    Positive,
    /// Numbers from 2^-16 to 1, with as many in each octave.
    Frequencies,
    /// Indices from 0 to one less than this.
    Below(usize),
    /// Integers of any size that their dtype and an f64 both hold.
    Whole,
    /// What the forward pass leaves in its output of this name.
    Saved,
}

/// What the clock runs around.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Timed {
    /// The backend runs the step.
    Compute,
    /// The first operand is allocated, its last element written, and it is freed.
    Allocation,
    /// The first operand, one element, is written from the host into the second.
    Write {
        /// The element of the second operand that it replaces.
        index: usize,
    },
}

/// An operand of a case.
#[derive(Clone, Debug, PartialEq)]
pub struct Tensor {
    /// Its name within the op.
    pub name: &'static str,
    /// The type of its elements.
    pub dtype: Dtype,
    /// Whether it is read, written or both.
    pub flags: Flags,
    /// Its size along each axis.
    pub shape: Vec<usize>,
    /// The distance between neighbours along each axis, in elements. Zero broadcasts.
    pub strides: Vec<isize>,
    /// How many elements past the start of a cache line its lowest one is.
    pub offset: usize,
    /// What it may hold, if it is read.
    pub values: Values,
    /// Whether its elements, in row-major order, are those of one item of the batch after another.
    pub per_item: bool,
}

impl Tensor {
    /// A row-major tensor with no gaps.
    pub(crate) fn dense(name: &'static str, dtype: Dtype, flags: Flags, shape: &[usize]) -> Tensor {
        let mut strides = vec![1; shape.len()];
        for axis in (1..shape.len()).rev() {
            strides[axis - 1] = stride(shape[axis].max(1)).saturating_mul(strides[axis]);
        }
        let shape = shape.to_vec();
        Tensor {
            name,
            dtype,
            flags,
            shape,
            strides,
            offset: 0,
            values: Values::Any,
            per_item: false,
        }
    }

    /// A row-major input in the case's dtype.
    pub(crate) fn input(name: &'static str, args: &Args, shape: &[usize]) -> Tensor {
        Tensor::dense(name, args.dtype(), Flags::READ, shape)
    }

    /// A row-major output in the case's dtype.
    pub(crate) fn output(name: &'static str, args: &Args, shape: &[usize]) -> Tensor {
        Tensor::dense(name, args.dtype(), Flags::WRITE, shape)
    }

    pub(crate) fn holding(self, values: Values) -> Tensor {
        Tensor { values, ..self }
    }

    pub(crate) fn of_items(self) -> Tensor {
        Tensor { per_item: true, ..self }
    }

    /// With no gaps, and these axes from the outermost in memory to the innermost.
    pub(crate) fn in_order(mut self, order: &[usize]) -> Tensor {
        let mut next = 1isize;
        for &axis in order.iter().rev() {
            self.strides[axis] = next;
            next = next.saturating_mul(stride(self.shape[axis].max(1)));
        }
        self
    }

    /// As an operand whose lowest element is this many, and then its own offset, into a buffer.
    pub fn placed(&self, buffer: BufferId, margin: usize) -> Operand {
        let Tensor { name, dtype, flags, shape, strides, offset, .. } = self.clone();
        let mut operand = Operand {
            name: name.to_owned(),
            buffer,
            dtype,
            flags,
            shape,
            strides,
            offset: usize::MAX / 2,
        };
        // With negative strides, element (0, 0, ...) is not the lowest.
        operand.offset -= operand.span().start - (margin + offset);
        operand
    }

    /// One if it is read or written, and two if both.
    pub(crate) fn passes(&self) -> f64 {
        if self.flags.contains(Flags::READ | Flags::WRITE) { 2.0 } else { 1.0 }
    }

    /// The bytes of its distinct elements.
    pub(crate) fn bytes(&self) -> f64 {
        let sizes = self.shape.iter().zip(&self.strides).filter(|(_, stride)| **stride != 0);
        sizes.map(|(size, _)| *size as f64).product::<f64>() * self.dtype.size() as f64
    }

    /// The bytes that it spans, padding included. An empty axis counts as one, so that no product
    /// of its sizes can overflow unseen.
    pub fn footprint(&self) -> f64 {
        let (mut span, mut count) = (1.0, 1.0);
        for (&size, &stride) in self.shape.iter().zip(&self.strides) {
            span += size.saturating_sub(1) as f64 * stride.unsigned_abs() as f64;
            count *= if stride == 0 { 1.0 } else { size.max(1) as f64 };
        }
        (f64::max(span, count) + self.offset as f64) * self.dtype.size() as f64
    }
}

/// A size as a stride. One that saturates has a footprint that no case passes with.
pub(crate) fn stride(size: usize) -> isize {
    isize::try_from(size).unwrap_or(isize::MAX)
}

/// The number of elements of a shape, without overflow.
pub(crate) fn count(shape: &[usize]) -> f64 {
    shape.iter().map(|&size| size as f64).product()
}
