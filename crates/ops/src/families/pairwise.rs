//! Ops on two values, each in three forms: with a scalar, pairwise, and broadcast.

use etalon_core::{Dtype, Flags, Operand, Step};

use super::transform::with_output;
use super::{IN_PLACE, OFFSET_X, OFFSET_Y, OFFSET_Z, REAL_DTYPE, SHAPE, VIEW};
use crate::Fallback::Derived;
use crate::args::Args;
use crate::error::require;
use crate::param::{Arg, join};
use crate::sampler::Sampler;
use crate::signature::count;
use crate::{Error, Group, Kind, Numerics, Op, Param, Signature, Tensor, Values};

const FORMS: &[Group] = &[Group::Pairwise, Group::Scalar, Group::Broadcast];
pub(super) const WITH: Param =
    Param::new("with", Kind::Shape, Derived("shape"), "the shape of y; broadcasts as in NumPy");
const SCALAR: Param =
    Param::new("scalar", Kind::Scalar, Derived("none"), "a number that stands in for y");

pub(crate) static ADD: Op = Op {
    name: "add",
    synonyms: &["plus"],
    groups: FORMS,
    blas: None,
    about: "z = x + y",
    params: &[REAL_DTYPE, SHAPE, WITH, SCALAR, IN_PLACE, VIEW, OFFSET_X, OFFSET_Y, OFFSET_Z],
    shorthands: &[],
    usual: &["shape=1000000", "shape=1000x1000/with=1000", "shape=1000000/scalar=1"],
    example: "shape=4",
    accumulating: Some("shape=5/in_place=true"),
    edge_case: |sampler, choices| edge_case(sampler, choices.flag("in_place")),
    definition: None,
    shape_rule: |args| pairwise(args, args.flag("in_place"), args.dtype(), Numerics::Arithmetic),
};

pub(crate) static SUBTRACT: Op =
    Op { name: "subtract", synonyms: &["sub", "minus"], about: "z = x - y", ..ADD };

pub(crate) static MULTIPLY: Op = Op {
    name: "multiply",
    synonyms: &["mul"],
    about: "z = x * y",
    accumulating: None,
    definition: None,
    shape_rule: |args| Ok(Signature { calls_between_restores: 3, ..(ADD.shape_rule)(args)? }),
    ..ADD
};

pub(crate) static DIVIDE: Op =
    Op { name: "divide", synonyms: &["div"], about: "z = x / y", ..MULTIPLY };

pub(crate) static POW: Op = Op {
    name: "pow",
    synonyms: &["power"],
    about: "z = x to the power of y",
    usual: &["shape=1000000", "shape=1000x1000/with=1000", "shape=1000000/scalar=1.5"],
    definition: None,
    shape_rule: |args| {
        let mut signature = (ADD.shape_rule)(args)?;
        signature.tensors[0].values = Values::Positive;
        Ok(Signature { calls_between_restores: 1, numerics: Numerics::Transcendental, ..signature })
    },
    ..MULTIPLY
};

pub(crate) static MINIMUM: Op = Op {
    name: "minimum",
    synonyms: &[],
    about: "z = the smaller of x and y, or NaN if either is",
    accumulating: None,
    ..ADD
};

pub(crate) static MAXIMUM: Op =
    Op { name: "maximum", about: "z = the larger of x and y, or NaN if either is", ..MINIMUM };

pub(crate) static LESS: Op = Op {
    name: "less",
    synonyms: &["lt", "less_than"],
    about: "z = x < y, as bool",
    params: COMPARED,
    usual: &["shape=1000000", "shape=1000000/scalar=0"],
    edge_case: |sampler, _| edge_case(sampler, false),
    definition: None,
    shape_rule: |args| pairwise(args, false, Dtype::BOOL, Numerics::Comparison),
    ..MINIMUM
};
const COMPARED: &[Param] = &[REAL_DTYPE, SHAPE, WITH, SCALAR, VIEW, OFFSET_X, OFFSET_Y, OFFSET_Z];

pub(crate) static GREATER: Op =
    Op { name: "greater", synonyms: &["gt", "greater_than"], about: "z = x > y, as bool", ..LESS };

pub(crate) static EQUALS: Op =
    Op { name: "equals", synonyms: &["eq", "equal"], about: "z = x == y, as bool", ..LESS };

pub(crate) static WHERE: Op = Op {
    name: "where",
    synonyms: &["select"],
    about: "z = x where `condition`, a bool of the shape of x, is true, and else y",
    definition: None,
    shape_rule: |args| {
        let Signature { mut tensors, attributes, cost, numerics, .. } =
            pairwise(args, false, args.dtype(), Numerics::Arithmetic)?;
        let condition = Tensor { name: "condition", dtype: Dtype::BOOL, ..tensors[0].clone() };
        tensors.insert(tensors.len() - 1, condition.holding(Values::Below(2)));
        Ok(Signature { attributes, ..Signature::new(tensors, cost.flops, numerics) })
    },
    ..LESS
};

fn edge_case(sampler: &mut Sampler, in_place: bool) -> String {
    let shape = sampler.shape();
    let form =
        sampler.draw("form", &[Group::Pairwise, Group::Scalar, Group::Broadcast, Group::Broadcast]);
    let mut operands = if in_place { vec!["x"] } else { vec!["x", "z"] };
    if form == Group::Scalar {
        return format!(
            "{}/scalar={}",
            sampler.array(&shape, &operands),
            sampler.draw("scalar", &[0.0, 2.0, -0.1])
        );
    }
    let [mut x, mut y] = [shape.clone(), shape];
    for axis in (0..x.len()).filter(|_| form == Group::Broadcast) {
        match sampler.draw("stretched", &["x", "y", "y", "neither"]) {
            "x" if !in_place => x[axis] = 1,
            "y" => y[axis] = 1,
            _ => {}
        }
    }
    // With fewer axes than x, where that says the same.
    let first = y.iter().position(|&size| size != 1).unwrap_or(y.len() - 1);
    operands.push("y");
    format!("{}/with={}", sampler.array(&x, &operands), join(&y[first..], "x"))
}

fn pairwise(
    args: &mut Args,
    in_place: bool,
    result: Dtype,
    numerics: Numerics,
) -> Result<Signature, Error> {
    require(!(args.has("scalar") && args.has("with")), || {
        "give `with` or `scalar`, not both".to_owned()
    })?;
    let mut inputs = both(args)?.to_vec();
    let z = inputs[0].shape.clone();
    require(!in_place || z == args.shape("shape"), || {
        format!("x and y broadcast to {}, which is more than x, so not in place", join(&z, "x"))
    })?;
    let scalar: &[&str] = if args.has("scalar") { &["scalar"] } else { &[] };
    inputs.truncate(2 - scalar.len());
    let tensors = with_output(inputs, in_place, result);
    Ok(Signature::new(tensors, count(&z), numerics).with_scalars(args, scalar))
}

/// x of `shape` and y of `with`, broadcast to one shape.
pub(super) fn both(args: &mut Args) -> Result<[Tensor; 2], Error> {
    let x = args.shape("shape");
    let y =
        if args.differs("with", &Arg::Shape(x.clone())) { args.shape("with") } else { x.clone() };
    let z = broadcast(&x, &y).ok_or_else(|| {
        Error::Inconsistent(format!(
            "shapes {} and {} do not broadcast",
            join(&x, "x"),
            join(&y, "x")
        ))
    })?;
    Ok([stretched("x", args.dtype(), &x, &z), stretched("y", args.dtype(), &y, &z)])
}

fn padded(shape: &[usize], rank: usize) -> Vec<usize> {
    [&vec![1; rank - shape.len()], shape].concat()
}

fn broadcast(x: &[usize], y: &[usize]) -> Option<Vec<usize>> {
    let rank = x.len().max(y.len());
    let size = |(a, b)| if a == b || b == 1 { Some(a) } else { (a == 1).then_some(b) };
    padded(x, rank).into_iter().zip(padded(y, rank)).map(size).collect()
}

/// An input of shape `own`, seen as shape `to` through strides of zero.
fn stretched(name: &'static str, dtype: Dtype, own: &[usize], to: &[usize]) -> Tensor {
    let mut tensor = Tensor::dense(name, dtype, Flags::READ, &padded(own, to.len()));
    for (axis, &size) in to.iter().enumerate() {
        if tensor.shape[axis] != size {
            (tensor.shape[axis], tensor.strides[axis]) = (size, 0);
        }
    }
    tensor
}

/// The second value of a pairwise step.
#[derive(Clone, Debug)]
pub enum Second {
    /// An array, already broadcast to the output's shape.
    Array(Operand),
    /// One number.
    Scalar(f64),
}

/// A step of the pairwise group, in any form.
#[derive(Clone, Debug)]
pub struct Pairwise {
    /// The first input, already broadcast to the output's shape.
    pub x: Operand,
    /// The second input.
    pub y: Second,
    /// The output; none if the step works in place, on `x`.
    pub z: Option<Operand>,
}

impl Pairwise {
    /// Reads a step.
    pub fn read(step: &Step) -> etalon_core::Result<Pairwise> {
        let y = match step.optional("y") {
            Some(y) => Second::Array(y.clone()),
            None => Second::Scalar(step.real("scalar")?),
        };
        Ok(Pairwise { x: step.operand("x")?.clone(), y, z: step.optional("z").cloned() })
    }

    /// The operand that is written.
    pub fn output(&self) -> &Operand {
        self.z.as_ref().unwrap_or(&self.x)
    }
}

#[cfg(test)]
mod tests {
    use crate::Case;

    #[test]
    fn both_inputs_broadcast_through_strides_of_zero() {
        let case: Case = "add/shape=4x1/with=3".parse().unwrap();
        let tensors = &case.signature().tensors;
        assert!(tensors.iter().all(|tensor| tensor.shape == [4, 3]));
        let strides: Vec<_> = tensors.iter().map(|tensor| &tensor.strides[..]).collect();
        assert_eq!(strides, [[1, 0], [0, 1], [3, 1]]);
        assert_eq!(case.signature().cost.bytes, 4.0 * (4 + 3 + 12) as f64);
    }

    #[test]
    fn shapes_that_do_not_fit_are_named() {
        let error = |id: &str| id.parse::<Case>().unwrap_err().to_string();
        assert_eq!(error("add/shape=4x2/with=3"), "shapes 4x2 and 3 do not broadcast");
        assert!(error("add/shape=3/with=2x3/in_place=true").contains("not in place"));
    }
}
