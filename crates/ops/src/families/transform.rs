//! A function of each element. Those that networks use as activations have a backward pass too.

use etalon_core::{Dtype, Flags, Operand, Step};

use super::layers::{BATCH_OF_SHAPES, Layer, PASS, batched, draw_batch, is_backward};
use super::{IN_PLACE, OFFSET_X, OFFSET_Z, REAL_DTYPE, SHAPE, VIEW};
use crate::Numerics::{Arithmetic, Transcendental};
use crate::args::Args;
use crate::error::require;
use crate::sampler::Sampler;
use crate::signature::{MAX_CALLS, count};
use crate::{Error, Fallback, Group, Kind, Numerics, Op, Param, Signature, Tensor, Values};

pub(crate) static ABS: Op = Op {
    name: "abs",
    synonyms: &[],
    groups: &[Group::Transform],
    blas: None,
    about: "z = |x|",
    params: &[REAL_DTYPE, SHAPE, IN_PLACE, VIEW, OFFSET_X, OFFSET_Z],
    shorthands: &[],
    usual: &["shape=10000", "shape=10000000"],
    example: "shape=4",
    accumulating: None,
    edge_case,
    definition: None,
    shape_rule: |args| Ok(transform(args, Arithmetic, Values::Any, MAX_CALLS)),
};

macro_rules! transforms {
    ($($op:ident $name:literal $synonyms:expr, $about:literal, $numerics:ident, $values:ident, $calls:expr;)*) => {$(
        pub(crate) static $op: Op = Op {
            name: $name,
            synonyms: &$synonyms,
            about: $about,
            definition: None,
            shape_rule: |args| Ok(transform(args, $numerics, Values::$values, $calls)),
            ..ABS
        };
    )*};
}

transforms! {
    NEG "neg" ["negative"], "z = -x", Arithmetic, Any, MAX_CALLS;
    EXP "exp" [], "z = e^x", Transcendental, Any, 2;
    LOG "log" ["ln"], "z = the natural logarithm of x", Transcendental, Positive, 1;
    SQRT "sqrt" [], "z = the square root of x", Transcendental, Positive, MAX_CALLS;
    RECIPROCAL "reciprocal" [], "z = 1 / x", Transcendental, Any, MAX_CALLS;
    SIN "sin" [], "z = the sine of x", Transcendental, Any, MAX_CALLS;
    COS "cos" [], "z = the cosine of x", Transcendental, Any, MAX_CALLS;
    ATAN "atan" ["arctan"], "z = the arc tangent of x", Transcendental, Any, MAX_CALLS;
    ROUND "round" ["rint"], "z = the whole number nearest to x; a tie goes to the even one", Transcendental, Any, MAX_CALLS;
    ERF "erf" [], "z = the error function of x", Transcendental, Any, MAX_CALLS;
    FLOOR "floor" [], "z = the largest whole number that is at most x", Transcendental, Any, MAX_CALLS;
}

pub(crate) static CAST: Op = Op {
    name: "cast",
    about: "z = x in another dtype; an integer is truncated and saturates, and NaN gives 0",
    params: &[
        Param { kind: Kind::Dtype(CAST_TO), ..REAL_DTYPE },
        SHAPE,
        Param::new(
            "to",
            Kind::Dtype(CAST_TO),
            Fallback::Required,
            "the dtype of z; x or z is floating-point",
        ),
        VIEW,
        OFFSET_X,
        OFFSET_Z,
    ],
    usual: &["shape=1000000/to=f64", "shape=1000000/to=i32"],
    example: "shape=4/to=f32",
    edge_case: |sampler, choices| {
        let to = match choices.dtype() {
            from if from.is_half_precision() => CAST_TO,
            from if from.is_float() => &CAST_TO[..5],
            _ => &CAST_TO[..2],
        };
        let shape = sampler.shape();
        format!("{}/to={}", sampler.array(&shape, &["x", "z"]), sampler.draw("to", to))
    },
    definition: None,
    shape_rule: |args| {
        let (shape, from, to) = (args.shape("shape"), args.dtype(), args.dtype_of("to"));
        require(from.is_float() || to.is_float(), || {
            format!("a cast is from or to a floating-point dtype, so not from {from} to {to}")
        })?;
        let (values, numerics) = match from {
            Dtype::BOOL => (Values::Below(2), Numerics::Elementwise),
            Dtype::I32 | Dtype::I64 => (Values::Whole, Numerics::Elementwise),
            _ => (Values::Any, Transcendental),
        };
        let x = Tensor::input("x", args, &shape).holding(values);
        Ok(Signature::new(with_output(vec![x], false, to), count(&shape), numerics))
    },
    ..ABS
};
const CAST_TO: &[Dtype] =
    &[Dtype::F32, Dtype::F64, Dtype::I32, Dtype::I64, Dtype::BOOL, Dtype::F16, Dtype::BF16];

macro_rules! activation_params {
    ($($own:expr),*) => {
        &[REAL_DTYPE, BATCH_OF_SHAPES, SHAPE, $($own,)* PASS, IN_PLACE, VIEW, OFFSET_X, OFFSET_Z]
    };
}

pub(crate) static RELU: Op = Op {
    name: "relu",
    groups: &[Group::Transform, Group::Layer],
    about: "z = max(x, 0); backward, dx = dz where x > 0, and else 0",
    params: activation_params!(),
    edge_case: activation_edge_case,
    definition: None,
    shape_rule: |args| activation(args, Arithmetic, "x", vec![0.0], MAX_CALLS),
    ..ABS
};

pub(crate) static LEAKY_RELU: Op = Op {
    name: "leaky_relu",
    synonyms: &["lrelu"],
    about: "z = x where x > 0, and else alpha * x; backward, dx = dz or alpha * dz likewise",
    params: activation_params!(Param::real("alpha", "0.01", "the slope below zero")),
    edge_case: |sampler, choices| {
        let alpha = sampler.draw("alpha", &[0.01, 0.2, 1.5, -0.5]);
        format!("{}/alpha={alpha}", activation_edge_case(sampler, choices))
    },
    definition: None,
    shape_rule: |args| {
        Ok(activation(args, Arithmetic, "x", vec![0.0], 3)?.with_scalars(args, &["alpha"]))
    },
    ..RELU
};

pub(crate) static CLIP: Op = Op {
    name: "clip",
    synonyms: &["clamp", "clip_by_value"],
    about: "z = x, kept from min to max; backward, dx = dz where min < x < max, and else 0",
    params: activation_params!(
        Param::real("min", "0", "the least value"),
        Param::real("max", "6", "the greatest value")
    ),
    edge_case: |sampler, choices| {
        let (min, max) =
            sampler.draw("limits", &[(0.0, 6.0), (-0.5, 0.3), (-1.0, 1.0), (0.5, 0.5)]);
        format!("{}/min={min}/max={max}", activation_edge_case(sampler, choices))
    },
    definition: None,
    shape_rule: |args| {
        let (min, max) = (args.scalar("min"), args.scalar("max"));
        require(min <= max, || format!("min is {min}, which is above max, {max}"))?;
        let signature = activation(args, Transcendental, "x", vec![min, max], MAX_CALLS)?;
        Ok(signature.with_scalars(args, &["min", "max"]))
    },
    ..RELU
};

pub(crate) static GELU: Op = Op {
    name: "gelu",
    about: "z = x * (1 + erf(x / sqrt(2))) / 2; backward, dx is from x and dz",
    definition: None,
    shape_rule: |args| activation(args, Transcendental, "x", Vec::new(), 32),
    ..RELU
};

pub(crate) static SIGMOID: Op = Op {
    name: "sigmoid",
    synonyms: &["logistic"],
    about: "z = 1 / (1 + exp(-x)); backward, dx = dz * z * (1 - z)",
    definition: None,
    shape_rule: |args| activation(args, Transcendental, "z", Vec::new(), MAX_CALLS),
    ..RELU
};

pub(crate) static TANH: Op = Op {
    name: "tanh",
    synonyms: &[],
    about: "z = the hyperbolic tangent of x; backward, dx = dz * (1 - z * z)",
    ..SIGMOID
};

fn edge_case(sampler: &mut Sampler, choices: &Args) -> String {
    let shape = sampler.shape();
    sampler.array(&shape, if choices.flag("in_place") { &["x"] } else { &["x", "z"] })
}

fn activation_edge_case(sampler: &mut Sampler, choices: &Args) -> String {
    let shape = sampler.shape();
    let operands: &[&str] = if choices.flag("in_place") { &["x"] } else { &["x", "z"] };
    sampler.array(&shape, operands) + &draw_batch(sampler, count(&shape))
}

/// In place, so many `calls` keep values finite and normal.
fn transform(args: &Args, numerics: Numerics, values: Values, calls: u64) -> Signature {
    let shape = args.shape("shape");
    let x = Tensor::input("x", args, &shape).holding(values);
    let tensors = with_output(vec![x], args.flag("in_place"), args.dtype());
    Signature { calls_between_restores: calls, ..Signature::new(tensors, count(&shape), numerics) }
}

/// The gradient is made from dz and the operand that is named `needed`.
fn activation(
    args: &mut Args,
    numerics: Numerics,
    needed: &'static str,
    kinks: Vec<f64>,
    calls: u64,
) -> Result<Signature, Error> {
    let shape = batched(args)?;
    let (x, z) = (Tensor::input("x", args, &shape), Tensor::output("z", args, &shape));
    let layer = Layer::new(x, z);
    let signature = if is_backward(args) {
        args.0.remove("in_place");
        layer.backward(args, &[needed], count(&shape), Numerics::Slope)
    } else {
        let mut signature = layer.forward(args, count(&shape), numerics);
        if args.flag("in_place") {
            signature.tensors.pop();
            signature.tensors[0].flags = Flags::READ | Flags::WRITE;
        }
        signature
    };
    Ok(Signature { kinks, calls_between_restores: calls, ..signature })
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
