//! Into i8, out of it, and the sum of two tensors in it.

use etalon_core::{Dtype, Flags};

use super::{I8_DTYPE, scale, zero};
use crate::args::Args;
use crate::families::{OFFSET_X, OFFSET_Y, OFFSET_Z, REAL_DTYPE, SHAPE, VIEW};
use crate::signature::count;
use crate::{Group, Kind, Numerics, Op, Param, Signature, Tensor};

pub(crate) static QUANTIZE: Op = Op {
    name: "quantize",
    synonyms: &["quantise", "quantize_linear"],
    groups: &[Group::Custom],
    blas: None,
    about: "z = x / z_scale, rounded to the nearest integer, plus z_zero, saturated to i8; x is not NaN",
    params: &[
        Param { kind: Kind::Dtype(&[Dtype::F32]), ..REAL_DTYPE },
        SHAPE,
        VIEW,
        OFFSET_X,
        OFFSET_Z,
    ],
    shorthands: &[],
    usual: &["shape=128x384", "shape=10000000"],
    example: "shape=4",
    accumulating: None,
    edge_case: |sampler, _| {
        let shape = sampler.shape();
        sampler.array(&shape, &["x", "z"])
    },
    definition: None,
    shape_rule: |args| {
        Ok(signature(args, &["x"], [scale("z_scale", 1), zero("z_zero", 1)], Dtype::I8))
    },
};

pub(crate) static DEQUANTIZE: Op = Op {
    name: "dequantize",
    synonyms: &["dequantise", "dequantize_linear"],
    about: "z = (x - x_zero) * x_scale, in f32",
    params: &[I8_DTYPE, SHAPE, VIEW, OFFSET_X, OFFSET_Z],
    definition: None,
    shape_rule: |args| {
        Ok(signature(args, &["x"], [scale("x_scale", 1), zero("x_zero", 1)], Dtype::F32))
    },
    ..QUANTIZE
};

pub(crate) static QADD: Op = Op {
    name: "qadd",
    synonyms: &["quantized_add"],
    about: "z = `quantize` of the sum of x and y, each as `dequantize` gives it",
    params: &[I8_DTYPE, SHAPE, VIEW, OFFSET_X, OFFSET_Y, OFFSET_Z],
    usual: &["shape=56x56x256", "shape=10000000"],
    edge_case: |sampler, _| {
        let shape = sampler.shape();
        sampler.array(&shape, &["x", "y", "z"])
    },
    definition: None,
    shape_rule: |args| {
        let names = [("x_scale", "x_zero"), ("y_scale", "y_zero"), ("z_scale", "z_zero")];
        let parameters = names.into_iter().flat_map(|own| [scale(own.0, 1), zero(own.1, 1)]);
        Ok(signature(args, &["x", "y"], parameters, Dtype::I8))
    },
    ..QUANTIZE
};

fn signature(
    args: &Args,
    inputs: &[&'static str],
    parameters: impl IntoIterator<Item = Tensor>,
    out: Dtype,
) -> Signature {
    let shape = args.shape("shape");
    let arrays = inputs.iter().map(|name| Tensor::input(name, args, &shape));
    let z = Tensor::dense("z", out, Flags::WRITE, &shape);
    let flops = inputs.len() as f64 * count(&shape);
    Signature::new(arrays.chain(parameters).chain([z]).collect(), flops, Numerics::Elementwise)
}
