//! Convolutions, dense layers and batches of products in i8, whose sums are exact.

use etalon_core::{Dtype, Flags};

use super::{I8_DTYPE, scale, zero};
use crate::Fallback::{Is, Required};
use crate::args::Args;
use crate::error::require;
use crate::families::layers::{
    ACTIVATION, BATCH, BIAS, CHANNELS, CONV2D, DENSE, HEIGHT, LAYOUT, OFFSET_W, PAD, PAD_END,
    RESIDUAL, STRIDE, WEIGHTS, WIDTH,
};
use crate::families::matmul::{self, BATCH_MATMUL};
use crate::families::{OFFSET_X, OFFSET_Z, VIEW};
use crate::param::Arg;
use crate::sampler::Sampler;
use crate::signature::count;
use crate::{Error, Group, Kind, Op, Param, Signature, Tensor};

/// With no more terms than this, no sum overflows i32, whatever the zero points.
pub const MOST_TERMS: usize = 1 << 15;

const OUT: Param = Param::new(
    "out",
    Kind::Dtype(&[Dtype::I8, Dtype::F32, Dtype::I32]),
    Is("i8"),
    "the dtype of z: in i32 it is the bare sum, and in i8 the result in f32 after `quantize`",
);
const ASYMMETRIC: Param = Param::flag("asymmetric", "w has zero points, `w_zero`");

pub(crate) static QCONV2D: Op = Op {
    name: "qconv2d",
    synonyms: &["quantized_conv2d", "qlinear_conv"],
    groups: &[Group::Custom],
    about: "`conv2d` of x - x_zero and w, summed exactly, times x_scale and the filter's w_scale; b and r are in f32",
    params: &[
        I8_DTYPE,
        OUT,
        BATCH,
        CHANNELS,
        HEIGHT,
        WIDTH,
        Param::size("filters", "the channels of z"),
        Param::new("kernel", Kind::Pair, Required, "the taps of a filter"),
        PAD,
        PAD_END,
        STRIDE,
        Param::new("dilation", Kind::Pair, Is("1x1"), "the distance between taps"),
        Param::new("groups", Kind::Size, Is("1"), "each has its share of channels and filters"),
        Param::flag("depthwise", "a group for each channel"),
        ASYMMETRIC,
        BIAS,
        RESIDUAL,
        ACTIVATION,
        LAYOUT,
        WEIGHTS,
        VIEW,
        OFFSET_X,
        OFFSET_W,
        OFFSET_Z,
    ],
    usual: &[
        "channels=64/size=56/filters=64/kernel=3/pad=1/bias=true/layout=nhwc/weights=constant",
        "channels=256/size=14/filters=1024/kernel=1/bias=true/layout=nhwc/weights=constant",
        "channels=128/size=56/filters=128/kernel=3/pad=1/depthwise=true/layout=nhwc/weights=constant",
    ],
    edge_case: |sampler, choices| edge_case(&CONV2D, sampler, choices),
    definition: None,
    shape_rule: |args| quantised((CONV2D.shape_rule)(args)?, args, 0),
    ..CONV2D
};

pub(crate) static QDENSE: Op = Op {
    name: "qdense",
    synonyms: &["quantized_dense", "qlinear"],
    groups: &[Group::Custom],
    about: "`dense` of x - x_zero and w, summed exactly, times x_scale and the output's w_scale; b and r are in f32",
    params: &[
        I8_DTYPE,
        OUT,
        BATCH,
        Param::new("rows", Kind::Size, Is("1"), "the rows of x in each item, such as tokens"),
        Param::size("inputs", "the columns of x"),
        Param::size("outputs", "the columns of z"),
        ASYMMETRIC,
        BIAS,
        RESIDUAL,
        ACTIVATION,
        WEIGHTS,
        VIEW,
        OFFSET_X,
        OFFSET_W,
        OFFSET_Z,
    ],
    usual: &[
        "inputs=2048/outputs=1000/bias=true/weights=constant",
        "out=f32/rows=128/size=768/bias=true/weights=constant",
    ],
    edge_case: |sampler, choices| edge_case(&DENSE, sampler, choices),
    definition: None,
    shape_rule: |args| quantised((DENSE.shape_rule)(args)?, args, 0),
    ..DENSE
};

pub(crate) static QMATMUL: Op = Op {
    name: "qmatmul",
    synonyms: &["quantized_matmul", "qlinear_matmul"],
    about: "`batch_matmul` of x - x_zero and w, summed exactly, times x_scale and the column's w_scale",
    params: &[
        I8_DTYPE,
        OUT,
        Param::new("batch", Kind::Size, Is("1"), "the number of products"),
        Param::size("m", "the rows of x and z"),
        Param::size("n", "the columns of w and z"),
        Param::size("k", "the terms in each sum"),
        Param::word("trans_a", &["n", "t"], "whether each x is stored transposed"),
        Param::word("trans_b", &["n", "t"], "whether each w is stored transposed"),
        Param::word("shared", &["none", "x", "w"], "an input that is one matrix, broadcast"),
        ASYMMETRIC,
        VIEW,
        OFFSET_X,
        OFFSET_W,
        OFFSET_Z,
    ],
    usual: &["batch=12/m=128/n=128/k=64/trans_b=t/asymmetric=true"],
    edge_case: |sampler, _| {
        let (batch, sizes) =
            (sampler.draw("batch", &[1, 2, 3, 7]), sampler.sizes(3, &[1021], 1 << 17));
        let [m, n, k] = [0, 1, 2].map(|axis| sizes[axis].max(1));
        let placement = sampler.placement(&["x", "w", "z"]);
        let out = sampler.draw("out", &[Dtype::I8, Dtype::F32, Dtype::I32]);
        format!("out={out}/batch={batch}/m={m}/n={n}/k={k}{placement}")
    },
    definition: None,
    shape_rule: |args| {
        ["batch", "m", "n", "k"].iter().try_for_each(|name| args.at_least_one(name).map(drop))?;
        quantised(matmul::signature(args, "w"), args, 2)
    },
    ..BATCH_MATMUL
};

/// One of the same layer's in floating point.
fn edge_case(float: &Op, sampler: &mut Sampler, choices: &Args) -> String {
    let mut forward = choices.clone();
    forward.0.extend([("pass", Arg::Word("forward")), ("grad", Arg::Word("all"))]);
    let sizes = (float.edge_case)(sampler, &forward);
    let is_bare = !choices.flag("bias") && sizes.ends_with("/residual=false/activation=none");
    let out = if is_bare {
        sampler.draw("bare", &[Dtype::I32, Dtype::I32, Dtype::I8])
    } else {
        sampler.draw("out", &[Dtype::I8, Dtype::F32])
    };
    format!("{sizes}/out={out}")
}

/// From the signature of the same op in floating point. The filters lie along this axis of w.
fn quantised(float: Signature, args: &Args, axis: usize) -> Result<Signature, Error> {
    let (out, mut tensors) = (args.dtype_of("out"), float.tensors.clone());
    let (z, w) = (tensors.pop().expect("an output"), tensors[1].clone());
    let terms = if axis == 0 { count(&w.shape[1..]) } else { w.shape[1] as f64 };
    require(terms <= MOST_TERMS as f64, || {
        format!("a sum has {terms} terms, and over {MOST_TERMS} could overflow i32")
    })?;
    let has_activation = float.attributes.iter().any(|own| own.0 == "activation");
    require(out != Dtype::I32 || (tensors.len() == 2 && !has_activation), || {
        "a sum in i32 has no bias, residual or activation".to_owned()
    })?;
    tensors[2..].iter_mut().for_each(|added| added.dtype = Dtype::F32);
    tensors.push(zero("x_zero", 1));
    let w_zero = args.flag("asymmetric").then(|| zero("w_zero", w.shape[axis]));
    tensors.extend(w_zero.map(|own| Tensor { flags: w.flags, ..own }));
    if out != Dtype::I32 {
        tensors.extend([scale("x_scale", 1), scale("w_scale", w.shape[axis])]);
    }
    if out == Dtype::I8 {
        tensors.extend([scale("z_scale", 1), zero("z_zero", 1)]);
    }
    tensors.push(Tensor { dtype: out, flags: Flags::WRITE, ..z });
    let bytes = tensors.iter().map(Tensor::bytes).sum();
    Ok(Signature { tensors, cost: crate::Cost { bytes, ..float.cost }, ..float })
}

#[cfg(test)]
mod tests {
    use crate::Case;

    fn operands(rest: &str) -> String {
        let named = |case: Case| {
            let all = case.signature().tensors.iter();
            crate::join(all.map(|own| format!("{}:{}", own.name, own.dtype)), " ")
        };
        format!("qdense/outputs=2/{rest}").parse().map_or_else(|why| format!("{why}"), named)
    }

    #[test]
    fn each_output_has_only_the_operands_that_it_needs() {
        assert_eq!(operands("inputs=3/out=i32"), "x:i8 w:i8 x_zero:i8 z:i32");
        assert_eq!(
            operands("inputs=3/out=f32/bias=true/asymmetric=true"),
            "x:i8 w:i8 b:f32 x_zero:i8 w_zero:i8 x_scale:f32 w_scale:f32 z:f32"
        );
        assert!(operands("inputs=3").ends_with("z_scale:f32 z_zero:i8 z:i8"));
        assert!(operands("inputs=3/out=i32/bias=true").contains("has no bias"));
        assert!(operands("inputs=32769").contains("could overflow i32"));
    }
}
