//! Reductions along axes.

use etalon_core::{Dtype, Flags, Operand, Step};

use super::pairwise::{WITH, both};
use super::{OFFSET_X, OFFSET_Y, OFFSET_Z, REAL_DTYPE, SHAPE, VIEW};
use crate::args::Args;
use crate::error::require;
use crate::param::join;
use crate::sampler::Sampler;
use crate::signature::count;
use crate::{Error, Fallback, Group, Kind, Numerics, Op, Param, Reducing, Signature, Tensor};

const AXIS: Param = Param::new("axis", Kind::Axes, Fallback::Derived("all"), "the axes to reduce");

pub(crate) static SUM: Op = Op {
    name: "sum",
    synonyms: &["reduce_sum"],
    groups: &[Group::Accumulation],
    blas: None,
    about: "z = the sum of x along `axes`; z keeps those axes, with size 1",
    params: &[REAL_DTYPE, SHAPE, AXIS, VIEW, OFFSET_X, OFFSET_Z],
    shorthands: &[],
    usual: &["shape=1000000", "shape=1000x1000/axis=0", "shape=1000x1000/axis=1"],
    example: "shape=4",
    accumulating: None,
    edge_case: |sampler, _| {
        let shape = sampler.shape();
        format!("{}/axis={}", sampler.array(&shape, &["x", "z"]), sampler.axes(shape.len()))
    },
    definition: None,
    shape_rule: |args| of_one(args, Reducing::Sum, 0),
};

pub(crate) static MEAN: Op = Op {
    name: "mean",
    synonyms: &["reduce_mean"],
    about: "z = the sum of x along `axes`, divided by the number of terms",
    edge_case: never_empty,
    definition: None,
    shape_rule: |args| of_one(args, Reducing::Sum, 1),
    ..SUM
};

pub(crate) static PROD: Op = Op {
    name: "prod",
    synonyms: &["reduce_prod"],
    about: "z = the product of x along `axes`",
    definition: None,
    shape_rule: |args| of_one(args, Reducing::Product, 0),
    ..SUM
};

pub(crate) static REDUCE_MIN: Op = Op {
    name: "reduce_min",
    synonyms: &[],
    about: "z = the smallest of x along `axes`, or NaN if any is",
    definition: None,
    shape_rule: |args| of_one(args, Reducing::Extreme, 1),
    ..MEAN
};

pub(crate) static REDUCE_MAX: Op = Op {
    name: "reduce_max",
    synonyms: &[],
    about: "z = the largest of x along `axes`, or NaN if any is",
    ..REDUCE_MIN
};

pub(crate) static NORM1: Op = Op {
    name: "norm1",
    synonyms: &["reduce_norm1"],
    about: "z = the sum of |x| along `axes`",
    ..SUM
};

pub(crate) static NORM2: Op = Op {
    name: "norm2",
    synonyms: &["reduce_norm2"],
    about: "z = the root of the sum of x * x along `axes`, with no scaling against overflow",
    ..SUM
};

pub(crate) static ARGMAX: Op = Op {
    name: "argmax",
    synonyms: &[],
    groups: &[Group::IndexAccumulation],
    about: "z = the row-major place, as i64, of the first NaN or else the first largest of x along `axes`",
    definition: None,
    shape_rule: |args| {
        let x = Tensor::input("x", args, &args.shape("shape"));
        reduction(args, vec![x], Reducing::Extreme, 1, Dtype::I64)
    },
    ..MEAN
};

pub(crate) static ARGMIN: Op = Op {
    name: "argmin",
    about: "z = the row-major place, as i64, of the first NaN or else the first smallest of x along `axes`",
    ..ARGMAX
};

pub(crate) static REDUCE_DOT: Op = Op {
    name: "reduce_dot",
    synonyms: &[],
    groups: &[Group::Accumulation3],
    about: "z = the sum of x * y along `axes`",
    params: &[REAL_DTYPE, SHAPE, WITH, AXIS, VIEW, OFFSET_X, OFFSET_Y, OFFSET_Z],
    edge_case: |sampler, _| {
        let shape = sampler.shape();
        pair_edge_case(sampler, &shape)
    },
    definition: None,
    shape_rule: |args| of_two(args, Reducing::Sum, 0),
    ..SUM
};

pub(crate) static COSINE_SIMILARITY: Op = Op {
    name: "cosine_similarity",
    about: "z = the sum of x * y along `axes`, over the product of their norms",
    edge_case: |sampler, _| {
        let shape = sampler.filled_shape();
        pair_edge_case(sampler, &shape)
    },
    definition: None,
    shape_rule: |args| of_two(args, Reducing::Sum, 1),
    ..REDUCE_DOT
};

pub(crate) static EUCLIDEAN_DISTANCE: Op = Op {
    name: "euclidean_distance",
    about: "z = the root of the sum of (x - y)^2 along `axes`",
    definition: None,
    shape_rule: |args| of_two(args, Reducing::Distance, 0),
    ..REDUCE_DOT
};

pub(crate) static MANHATTAN_DISTANCE: Op = Op {
    name: "manhattan_distance",
    about: "z = the sum of |x - y| along `axes`",
    ..EUCLIDEAN_DISTANCE
};

pub(crate) static VARIANCE: Op = Op {
    name: "variance",
    synonyms: &["var", "reduce_variance"],
    groups: &[Group::SummaryStatistics],
    about: "z = the sum of (x - its mean)^2 along `axes`, over the number of terms less `correction`",
    params: &[
        REAL_DTYPE,
        SHAPE,
        AXIS,
        Param::new("correction", Kind::Size, Fallback::Is("0"), "1 for the variance of a sample"),
        VIEW,
        OFFSET_X,
        OFFSET_Z,
    ],
    edge_case: |sampler, choices| {
        format!(
            "{}/correction={}",
            never_empty(sampler, choices),
            sampler.draw("correction", &[0, 0, 1])
        )
    },
    definition: None,
    shape_rule: |args| {
        let correction = args.size("correction");
        let signature = of_one(args, Reducing::Spread, correction.saturating_add(1))?;
        Ok(signature.with_ints("correction", &[correction]))
    },
    ..SUM
};

pub(crate) static STANDARD_DEVIATION: Op = Op {
    name: "standard_deviation",
    synonyms: &["std", "reduce_stdev"],
    about: "z = the root of the variance of x along `axes`",
    ..VARIANCE
};

fn never_empty(sampler: &mut Sampler, _: &Args) -> String {
    let shape = sampler.filled_shape();
    format!("{}/axis={}", sampler.array(&shape, &["x", "z"]), sampler.axes(shape.len()))
}

fn pair_edge_case(sampler: &mut Sampler, shape: &[usize]) -> String {
    let with = shape.iter().map(|&size| sampler.draw("stretched", &[size, size, size, 1]));
    let with = join(with, "x");
    format!(
        "{}/with={with}/axis={}",
        sampler.array(shape, &["x", "y", "z"]),
        sampler.axes(shape.len())
    )
}

fn of_one(args: &mut Args, into: Reducing, least: usize) -> Result<Signature, Error> {
    let x = Tensor::input("x", args, &args.shape("shape"));
    reduction(args, vec![x], into, least, args.dtype())
}

fn of_two(args: &mut Args, into: Reducing, least: usize) -> Result<Signature, Error> {
    let inputs = both(args)?.to_vec();
    reduction(args, inputs, into, least, args.dtype())
}

/// An output is defined only if it has `least` terms.
fn reduction(
    args: &mut Args,
    mut tensors: Vec<Tensor>,
    into: Reducing,
    least: usize,
    result: Dtype,
) -> Result<Signature, Error> {
    let shape = tensors[0].shape.clone();
    let axes =
        if args.has("axis") { args.settled_axes(shape.len())? } else { (0..shape.len()).collect() };
    let mut kept = shape.clone();
    axes.iter().for_each(|&axis| kept[axis] = 1);
    let terms: f64 = axes.iter().map(|&axis| shape[axis] as f64).product();
    require(terms >= least as f64 || count(&kept) == 0.0, || {
        format!("each output has {terms} elements to go on, but needs at least {least}")
    })?;
    let flops = tensors.len() as f64 * count(&shape);
    tensors.push(Tensor::dense("z", result, Flags::WRITE, &kept));
    let numerics = Numerics::Reduces { axes: axes.clone(), into };
    Ok(Signature::new(tensors, flops, numerics).with_ints("axes", &axes))
}

/// A step of the accumulation group.
#[derive(Clone, Debug)]
pub struct Reduction {
    /// The input.
    pub x: Operand,
    /// The output, of the same rank, with size 1 along the reduced axes.
    pub z: Operand,
    /// The reduced axes, in rising order.
    pub axes: Vec<usize>,
}

impl Reduction {
    /// Reads a step.
    pub fn read(step: &Step) -> etalon_core::Result<Reduction> {
        let axes = step.ints("axes")?.iter().map(|&axis| axis as usize).collect();
        Ok(Reduction { x: step.operand("x")?.clone(), z: step.operand("z")?.clone(), axes })
    }

    /// How many elements go into each output.
    pub fn terms(&self) -> usize {
        self.axes.iter().map(|&axis| self.x.shape[axis]).product()
    }
}

#[cfg(test)]
mod tests {
    use crate::Case;

    #[test]
    fn axes_count_from_either_end_and_are_checked() {
        let case: Case = "sum/shape=2x3x4/axis=-1x0".parse().unwrap();
        assert_eq!(case.id(), "sum/dtype=f32/shape=2x3x4/axis=0x2");
        assert_eq!(case.signature().tensors[1].shape, [1, 3, 1]);
        let error = "mean/shape=5/axis=1".parse::<Case>().unwrap_err();
        assert_eq!(error.to_string(), "a shape of rank 1 has no axis 1");
    }
}
