//! A function of each element.

use etalon_core::{Dtype, Flags, Operand, Step};

use super::{IN_PLACE, OFFSET_X, OFFSET_Z, REAL_DTYPE, SHAPE};
use crate::args::Args;
use crate::signature::count;
use crate::{Error, Group, Numerics, Op, Signature, Tensor};

pub(super) static SIGMOID: Op = Op {
    name: "sigmoid",
    synonyms: &["logistic"],
    groups: &[Group::Transform],
    blas: None,
    about: "z = 1 / (1 + exp(-x))",
    params: &[REAL_DTYPE, SHAPE, IN_PLACE, OFFSET_X, OFFSET_Z],
    shorthands: &[],
    usual: &["shape=10000", "shape=10000000"],
    example: "shape=4",
    accumulating: None,
    awkward: |dealer, choices| {
        let shape = dealer.shape();
        dealer.array(&shape, if choices.flag("in_place") { &["x"] } else { &["x", "z"] })
    },
    shape_rule: transform,
};

fn transform(args: &mut Args) -> Result<Signature, Error> {
    let shape = args.shape("shape");
    let x = Tensor::dense("x", args.dtype(), Flags::READ, &shape);
    let tensors = with_output(vec![x], args.flag("in_place"), args.dtype());
    Ok(Signature::new(tensors, count(&shape), Numerics::Transcendental))
}

/// Adds an output `z` of the first input's shape or, in place, makes that input the output.
pub(super) fn with_output(mut inputs: Vec<Tensor>, in_place: bool, dtype: Dtype) -> Vec<Tensor> {
    if in_place {
        inputs[0].flags = Flags::READ | Flags::WRITE;
    } else {
        inputs.push(Tensor::dense("z", dtype, Flags::WRITE, &inputs[0].shape));
    }
    inputs
}

/// A step of the transform group.
#[derive(Clone, Debug)]
pub struct Transform {
    /// The input.
    pub x: Operand,
    /// The output; none if the step works in place, on `x`.
    pub z: Option<Operand>,
}

impl Transform {
    /// Reads a step.
    pub fn read(step: &Step) -> etalon_core::Result<Transform> {
        Ok(Transform { x: step.operand("x")?.clone(), z: step.optional("z").cloned() })
    }

    /// The operand that is written.
    pub fn output(&self) -> &Operand {
        self.z.as_ref().unwrap_or(&self.x)
    }
}
