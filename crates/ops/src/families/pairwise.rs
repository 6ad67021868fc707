//! Ops on two values, each in three forms: with a scalar, pairwise, and broadcast.

use etalon_core::{Dtype, Flags, Operand, Step, Value};

use super::transform::with_output;
use super::{IN_PLACE, OFFSET_X, OFFSET_Y, OFFSET_Z, REAL_DTYPE, SHAPE};
use crate::Fallback::Derived;
use crate::args::Args;
use crate::awkward::Dealer;
use crate::param::{Arg, join};
use crate::signature::count;
use crate::{Error, Group, Kind, Numerics, Op, Param, Signature, Tensor};

const FORMS: &[Group] = &[Group::Pairwise, Group::Scalar, Group::Broadcast];
const WITH: Param =
    Param::new("with", Kind::Shape, Derived("shape"), "the shape of y; broadcasts as in NumPy");
const SCALAR: Param =
    Param::new("scalar", Kind::Scalar, Derived("none"), "a number that stands in for y");

pub(super) static ADD: Op = Op {
    name: "add",
    synonyms: &["plus"],
    groups: FORMS,
    blas: None,
    about: "z = x + y",
    params: &[REAL_DTYPE, SHAPE, WITH, SCALAR, IN_PLACE, OFFSET_X, OFFSET_Y, OFFSET_Z],
    shorthands: &[],
    usual: &["shape=1000000", "shape=1000x1000/with=1000", "shape=1000000/scalar=1"],
    example: "shape=4",
    accumulating: Some("shape=5/in_place=true"),
    awkward: |dealer, choices| awkward(dealer, choices.flag("in_place")),
    shape_rule: |args| pairwise(args, args.flag("in_place"), args.dtype(), Numerics::Elementwise),
};

pub(super) static LESS: Op = Op {
    name: "less",
    synonyms: &["lt", "less_than"],
    groups: FORMS,
    blas: None,
    about: "z = x < y, as bool",
    params: &[REAL_DTYPE, SHAPE, WITH, SCALAR, OFFSET_X, OFFSET_Y, OFFSET_Z],
    shorthands: &[],
    usual: &["shape=1000000", "shape=1000000/scalar=0"],
    example: "shape=4",
    accumulating: None,
    awkward: |dealer, _| awkward(dealer, false),
    shape_rule: |args| pairwise(args, false, Dtype::BOOL, Numerics::Comparison),
};

fn awkward(dealer: &mut Dealer, in_place: bool) -> String {
    let shape = dealer.shape();
    let form =
        dealer.deal("form", &[Group::Pairwise, Group::Scalar, Group::Broadcast, Group::Broadcast]);
    let mut operands = if in_place { vec!["x"] } else { vec!["x", "z"] };
    if form == Group::Scalar {
        return format!(
            "{}/scalar={}",
            dealer.array(&shape, &operands),
            dealer.deal("scalar", &[0.0, 1.0, -0.1])
        );
    }
    let [mut x, mut y] = [shape.clone(), shape];
    for axis in (0..x.len()).filter(|_| form == Group::Broadcast) {
        match dealer.deal("stretched", &["x", "y", "y", "neither"]) {
            "x" if !in_place => x[axis] = 1,
            "y" => y[axis] = 1,
            _ => {}
        }
    }
    // With fewer axes than x, where that says the same.
    let first = y.iter().position(|&size| size != 1).unwrap_or(y.len() - 1);
    operands.push("y");
    format!("{}/with={}", dealer.array(&x, &operands), join(&y[first..], "x"))
}

fn pairwise(
    args: &mut Args,
    in_place: bool,
    result: Dtype,
    numerics: Numerics,
) -> Result<Signature, Error> {
    let x = args.shape("shape");
    if args.has("scalar") && args.has("with") {
        return Err(Error::Inconsistent("give `with` or `scalar`, not both".to_owned()));
    }
    let y =
        if args.differs("with", &Arg::Shape(x.clone())) { args.shape("with") } else { x.clone() };
    let shapes = || format!("{} and {}", join(&x, "x"), join(&y, "x"));
    let Some(z) = broadcast(&x, &y) else {
        return Err(Error::Inconsistent(format!("shapes {} do not broadcast", shapes())));
    };
    if in_place && z != x {
        let why = format!("shapes {} broadcast to more than x, so not in place", shapes());
        return Err(Error::Inconsistent(why));
    }
    let mut inputs = vec![stretched("x", args.dtype(), &x, &z)];
    if !args.has("scalar") {
        inputs.push(stretched("y", args.dtype(), &y, &z));
    }
    let signature = Signature::new(with_output(inputs, in_place, result), count(&z), numerics);
    Ok(match args.has("scalar") {
        true => signature.with("scalar", Value::Reals(vec![args.scalar("scalar")])),
        false => signature,
    })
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
