//! The kinds of stage.

use super::{Correlation, Strided};
use crate::layers::{Pooled, Window};

/// One pass over some memory.
#[derive(Clone, Debug)]
pub enum Stage {
    /// A function of each element.
    Map(Map),
    /// A reduction.
    Fold(Fold),
    /// Where an extreme is first found.
    Search {
        /// What is searched.
        x: Strided,
        /// Its extremes, in its shape. A NaN is found by a NaN.
        extremes: Strided,
        /// The places, of i64, in its shape too.
        z: Strided,
        /// The axes that are searched, whose elements are numbered in row-major order.
        axes: Vec<usize>,
    },
    /// The first few of each line, after a stable sort.
    Selection(Box<Selection>),
    /// Sums of products, with a sliding window.
    Correlation(Box<Correlation>),
    /// Either pass of a pooling layer.
    Pool(Box<Pool>),
    /// `z[i] = x[i + indices[i] * step]`, where `i` stands for an element's place in each.
    Gather {
        /// The elements that an index of 0 picks, in the shape of z.
        x: Strided,
        /// Of i64, in the shape of z. Each is below `choices`.
        indices: Strided,
        /// How far an index of 1 moves in x.
        step: isize,
        /// The number of elements that an index picks among.
        choices: usize,
        /// The output.
        z: Strided,
        /// If set, the other way round: z is subtracted from the element of x, and stays as it is.
        subtracts: bool,
    },
    /// Random elements, numbered in row-major order.
    Random {
        /// How they are made from uniform ones.
        distribution: Distribution,
        /// The distribution's numbers.
        scalars: [f64; 2],
        /// The generator's key.
        seed: u64,
        /// The output, which has no gaps.
        z: Strided,
    },
}

/// The op `top_k`. Its lines lie along the last axis of each view.
#[derive(Clone, Debug)]
pub struct Selection {
    /// The input.
    pub x: Strided,
    /// The elements that are kept, and their places in x.
    pub outputs: [Strided; 2],
    /// Whether the largest come first, and not the smallest.
    pub descends: bool,
}

/// z = a function of a, b and c, converted to the dtype of z.
#[derive(Clone, Debug)]
pub struct Map {
    /// The function.
    pub function: Function,
    /// Up to three, in the shape of z, which may itself be one. Only the third may be of bool,
    /// and only that of `Widen` of any other dtype than the recipe's.
    pub inputs: Vec<Strided>,
    /// p, q and r. p also stands in for each input that is left out.
    pub scalars: [f64; 3],
    /// The output.
    pub z: Strided,
}

/// What a [`Map`] computes. Those that are named as an op are that op.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[allow(missing_docs, reason = "an op of the same name defines each")]
pub enum Function {
    /// a.
    Copy,
    Abs,
    Neg,
    Exp,
    Log,
    Sqrt,
    Reciprocal,
    Sin,
    Cos,
    Tanh,
    Erf,
    Sigmoid,
    /// With a slope of p.
    LeakyRelu,
    Gelu,
    Floor,
    /// From p to q.
    Clip,
    Add,
    Subtract,
    Multiply,
    Divide,
    Pow,
    Minimum,
    Maximum,
    /// 1 or 0, as for the next two.
    Less,
    Greater,
    Equals,
    /// a if c is not 0, and else b.
    Where,
    /// b if p < a < q, and else r * b: the gradient of whatever has two slopes.
    Gate,
    /// b times the derivative of gelu at a.
    GeluSlope,
    /// b * a * (1 - a).
    SigmoidSlope,
    /// b * (1 - a * a).
    TanhSlope,
    /// a * b + c.
    MultiplyAdd,
    /// a - p * b * c.
    SubtractProduct,
    /// (a - b) * c.
    ShiftScale,
    /// exp(a - b) * c.
    ExpScale,
    /// a * (p + q * b)^r, where that base is positive.
    Damp,
    /// c, which is the one input that may be of another dtype.
    Widen,
    /// a * sigmoid(a) * b.
    SwiGlu,
    /// a / sqrt(b + p) * c.
    RootScale,
    Round,
    Atan,
}

/// z = `scale` times the combination of all terms that fall on it.
#[derive(Clone, Debug)]
pub struct Fold {
    /// How terms are combined.
    pub combine: Combine,
    /// What each term is. Only a sum has any but `X`.
    pub term: Term,
    /// The input, which is not empty.
    pub x: Strided,
    /// A second, in its shape.
    pub y: Option<Strided>,
    /// The output, in its shape too, with strides of zero along the axes that are reduced.
    pub z: Strided,
    /// 1, unless it is a sum.
    pub scale: f64,
}

/// How a [`Fold`] combines two terms. Each gives NaN if either is.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[allow(missing_docs, reason = "each is what its name says")]
pub enum Combine {
    Add,
    Multiply,
    Minimum,
    Maximum,
}

impl Combine {
    /// The term that changes nothing.
    pub fn identity(self) -> f64 {
        match self {
            Combine::Add => 0.0,
            Combine::Multiply => 1.0,
            Combine::Minimum => f64::INFINITY,
            Combine::Maximum => f64::NEG_INFINITY,
        }
    }
}

/// A term of a [`Fold`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Term {
    /// x.
    X,
    /// x * y.
    Product,
    /// |x - y|, where y is 0 if there is none, as in the next two.
    Distance,
    /// (x - y)^2.
    SquaredDistance,
    /// exp(x - y).
    Exp,
}

/// A pooling layer, over images of four axes.
#[derive(Clone, Debug)]
pub struct Pool {
    /// What is made of each window.
    pub pooled: Pooled,
    /// Along the height, and along the width.
    pub windows: [Window; 2],
    /// The input; in the backward pass of a mean, dx again.
    pub x: Strided,
    /// The output; in the backward pass, dz.
    pub z: Strided,
    /// The output of the backward pass.
    pub dx: Option<Strided>,
}

/// What is made of uniform numbers u, with the scalars p and q.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Distribution {
    /// p + q * u.
    Uniform,
    /// p + q * n, for normal n.
    Normal,
    /// 1 if u < p, and else 0.
    Bernoulli,
}
