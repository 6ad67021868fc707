//! Layers that are linear in x and in their weights.

use etalon_core::{Flags, Operand, Step};

use super::epilogue::{self, ACTIVATION, RESIDUAL};
use super::image::{self, CHANNELS, HEIGHT, LAYOUT, PAD, PAD_END, STRIDE, WIDTH, Window};
use super::passes::{BATCH, GRAD, OFFSET_W, draw_placement, wants};
use super::weight_format::{self, FORMAT};
use super::{Layer, Operands, PASS, is_backward};
use crate::Fallback::{Is, Required};
use crate::args::Args;
use crate::error::require;
use crate::families::{OFFSET_X, OFFSET_Z, REAL_DTYPE, VIEW};
use crate::param::Arg;
use crate::sampler::Sampler;
use crate::signature::count;
use crate::{Error, Group, Kind, Numerics, Op, Param, Rate, Signature, Tensor};

pub(crate) const BIAS: Param =
    Param::flag("bias", "add b, which has an element for each output channel");
pub(crate) const WEIGHTS: Param = Param::word(
    "weights",
    &["variable", "constant"],
    "constant ones are written before `prepare`, which may repack them",
);

pub(crate) static CONV2D: Op = Op {
    name: "conv2d",
    synonyms: &["conv"],
    groups: &[Group::Custom, Group::Layer],
    blas: None,
    about: "z = x correlated with w, plus b; w is filters by channels of a group by the kernel",
    params: &[
        REAL_DTYPE,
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
        BIAS,
        RESIDUAL,
        ACTIVATION,
        LAYOUT,
        WEIGHTS,
        PASS,
        GRAD,
        VIEW,
        OFFSET_X,
        OFFSET_W,
        OFFSET_Z,
    ],
    shorthands: image::SIZE,
    usual: &[
        "channels=64/size=56/filters=64/kernel=3/pad=1/bias=true",
        "channels=256/size=14/filters=1024/kernel=1/layout=nhwc",
        "channels=128/size=56/filters=128/kernel=3/pad=1/depthwise=true/layout=nhwc",
    ],
    example: "channels=2/size=4/filters=2/kernel=3",
    accumulating: None,
    edge_case: conv2d_edge_case,
    definition: None,
    shape_rule: conv2d,
};

pub(crate) static DENSE: Op = Op {
    name: "dense",
    synonyms: &["linear", "fully_connected"],
    about: "z = x times the transpose of w, plus b; w is outputs by inputs",
    params: &[
        REAL_DTYPE,
        FORMAT,
        BATCH,
        Param::new("rows", Kind::Size, Is("1"), "the rows of x in each item, such as tokens"),
        Param::size("inputs", "the columns of x"),
        Param::size("outputs", "the columns of z"),
        BIAS,
        RESIDUAL,
        ACTIVATION,
        WEIGHTS,
        PASS,
        GRAD,
        VIEW,
        OFFSET_X,
        OFFSET_W,
        OFFSET_Z,
    ],
    shorthands: &[("size", &["inputs", "outputs"])],
    usual: &["inputs=2048/outputs=1000/bias=true", "rows=128/size=768/bias=true"],
    example: "size=3",
    edge_case: |sampler, choices| {
        if choices.has("format") {
            return weight_format::edge_case(sampler, choices);
        }
        let sizes = sampler.sizes(3, &[1021], 1 << 16);
        let [rows, inputs, outputs] = [0, 1, 2].map(|axis| sizes[axis].max(1));
        let (batch, placement) =
            (sampler.draw("batch", &[1, 2, 3]), draw_placement(sampler, choices));
        let epilogue = epilogue::draw(sampler, choices);
        format!("batch={batch}/rows={rows}/inputs={inputs}/outputs={outputs}{placement}{epilogue}")
    },
    definition: None,
    shape_rule: |args| {
        let [batch, rows, inputs, outputs] =
            ["batch", "rows", "inputs", "outputs"].map(|name| args.at_least_one(name));
        let (rows, inputs, outputs) = (batch?.saturating_mul(rows?), inputs?, outputs?);
        let x = Tensor::input("x", args, &[rows, inputs]);
        let (w, z) = (
            Tensor::input("w", args, &[outputs, inputs]),
            Tensor::output("z", args, &[rows, outputs]),
        );
        let format = weight_format::settle(args)?;
        let signature = linear(args, [x, z], w)?;
        Ok(weight_format::apply(format, args, signature))
    },
    ..CONV2D
};

fn conv2d_edge_case(sampler: &mut Sampler, choices: &Args) -> String {
    let (channels, filters, groups) = if choices.flag("depthwise") {
        let channels = image::draw_channels(sampler, "channels");
        (channels, channels * sampler.draw("multiplier", &[1, 1, 1, 2]), channels)
    } else {
        let groups = sampler.draw("groups", &[1, 1, 1, 1, 2, 3]);
        let [channels, filters] = ["channels", "filters"]
            .map(|pool| image::draw_channels(sampler, pool).div_ceil(groups) * groups);
        (channels, filters, groups)
    };
    let kernel: [usize; 2] =
        sampler.draw("kernel", &[[1, 1], [1, 1], [3, 3], [3, 3], [2, 2], [1, 3], [5, 2], [4, 7]]);
    let dilation: [usize; 2] = sampler.draw("dilation", &[[1, 1], [1, 1], [1, 1], [2, 2], [1, 3]]);
    let pad = sampler.draw("pad", &[[0, 0], [0, 0], [1, 1], [2, 0], [1, 3]]);
    let stride = sampler.draw("stride", &["1x1", "1x1", "1x1", "2x2", "2x2", "1x3", "3x2"]);
    let pad_end = sampler.draw("pad_end", &[pad, pad, pad, pad, pad, [1, 1], [0, 2]]);
    let least = [0, 1].map(|side| {
        ((kernel[side] - 1) * dilation[side]).saturating_sub(pad[side] + pad_end[side]) + 1
    });
    let [kernel, dilation, pad, pad_end] = [kernel, dilation, pad, pad_end].map(Arg::Pair);
    format!(
        "{}/filters={filters}/groups={groups}/kernel={kernel}/dilation={dilation}/pad={pad}/pad_end={pad_end}/stride={stride}{}{}",
        image::draw_sizes(sampler, channels, least),
        draw_placement(sampler, choices),
        epilogue::draw(sampler, choices)
    )
}

fn conv2d(args: &mut Args) -> Result<Signature, Error> {
    let x @ [batch, channels, ..] = image::shape(args)?;
    let (filters, mut groups) = (args.at_least_one("filters")?, args.at_least_one("groups")?);
    if args.flag("depthwise") {
        require([1, channels].contains(&groups), || {
            format!(
                "depthwise means {channels} groups, one for each channel, but groups is {groups}"
            )
        })?;
        groups = channels;
    }
    require(channels.is_multiple_of(groups) && filters.is_multiple_of(groups), || {
        format!("{channels} channels and {filters} filters do not divide into {groups} groups")
    })?;
    // One id, whichever way it was said.
    let is_depthwise = groups == channels && groups > 1;
    args.0.insert("depthwise", Arg::Word(if is_depthwise { "true" } else { "false" }));
    args.0.insert("groups", Arg::Size(if is_depthwise { 1 } else { groups }));

    let (kernel, dilation) = (args.pair("kernel"), args.pair("dilation"));
    let [height, width] = image::slid(args, kernel, dilation)?;
    let w = Tensor::input("w", args, &[filters, channels / groups, kernel[0], kernel[1]]);
    let (images, w) =
        (image::images(args, x, [batch, filters, height, width]), image::laid_out(w, args));
    let signature = image::with_window(linear(args, images, w)?, args, kernel);
    Ok(signature.with_ints("dilation", &dilation).with_ints("groups", &[groups]))
}

fn linear(args: &mut Args, [x, z]: [Tensor; 2], mut w: Tensor) -> Result<Signature, Error> {
    let is_backward = is_backward(args);
    let (r, activation) = epilogue::of(args, &z, is_backward)?;
    if is_backward && args.word("grad") == "bias" {
        args.0.insert("bias", Arg::Word("true"));
    }
    let mut b = args.flag("bias").then(|| Tensor::input("b", args, &w.shape[..1]));
    if args.word("weights") == "constant" {
        b.iter_mut()
            .chain([&mut w])
            .for_each(|tensor| tensor.flags = Flags::READ | Flags::CONSTANT);
    }
    let (outputs, rank) = (count(&z.shape), w.shape.len());
    let product = 2.0 * outputs * count(&w.shape[1..]);
    let bias = if b.is_some() { outputs } else { 0.0 };
    let after = outputs * (r.iter().count() + activation.iter().count()) as f64;
    let layer = Layer::new(x, z).with([w]).with(b).with(r);
    let all_but = |skipped| (0..rank).filter(|&axis| axis != skipped).collect();
    if !is_backward {
        let numerics = Numerics::Sums { operand: 1, axes: all_but(0) };
        let mut signature = layer.forward(args, product + bias + after, numerics);
        signature.attributes.extend(activation);
        return Ok(signature.rated(Rate::Flops));
    }
    let needed = [("weights", "x"), ("input", "w")].into_iter().filter(|(of, _)| wants(args, of));
    let needed: Vec<_> = needed.map(|(_, operand)| operand).collect();
    let flops = product * needed.len() as f64 + if wants(args, "bias") { bias } else { 0.0 };
    // dx alone sums along the same axes of w as dw and db do of dz.
    let numerics = Numerics::Sums { operand: usize::from(needed == ["w"]), axes: all_but(1) };
    let rate = if needed.is_empty() { Rate::Bytes } else { Rate::Flops };
    Ok(layer.backward(args, &needed, flops, numerics).rated(rate))
}

/// A step of `conv2d` or `qconv2d`, or of `dense` or `qdense` as a convolution of images of one pixel.
#[derive(Clone, Debug)]
pub struct Convolution {
    /// All but b and db have four axes.
    pub operands: Operands,
    /// Along the height, and along the width.
    pub windows: [Window; 2],
    /// Each has its share of the channels and of the filters.
    pub groups: usize,
}

impl Convolution {
    /// Reads a step.
    pub fn read(step: &Step) -> etalon_core::Result<Convolution> {
        let mut operands = Operands::read(step);
        if step.op().ends_with("conv2d") {
            let groups = step.ints("groups")?[0] as usize;
            return Ok(Convolution { operands, windows: Window::read(step)?, groups });
        }
        let Operands { x, w, z, dz, dx, dw, .. } = &mut operands;
        for Operand { shape, strides, .. } in [x, w, z, dz, dx, dw].into_iter().flatten() {
            shape.extend([1, 1]);
            strides.extend([1, 1]);
        }
        Ok(Convolution { operands, windows: [Window::POINT; 2], groups: 1 })
    }
}

#[cfg(test)]
mod tests {
    use crate::Case;

    fn case(rest: &str) -> Result<Case, String> {
        let id = format!("conv2d/channels=4/height=9/width=20/filters=8/{rest}");
        id.parse().map_err(|error: crate::Error| error.to_string())
    }

    #[test]
    fn the_output_follows_from_the_window_and_the_layout_is_in_the_strides() {
        let case = case("kernel=3x5/pad=1x0/stride=2x3/dilation=1x2/groups=2/layout=NHWC").unwrap();
        let [_, w, z] = &case.signature().tensors[..] else { panic!() };
        assert_eq!((&w.shape[..], &w.strides[..]), (&[8, 2, 3, 5][..], &[30, 1, 10, 2][..]));
        assert_eq!((&z.shape[..], &z.strides[..]), (&[1, 8, 5, 4][..], &[160, 1, 32, 8][..]));
        assert_eq!(case.signature().cost.flops, 2.0 * 160.0 * 30.0);
    }

    #[test]
    fn depthwise_has_one_id_and_a_bad_window_names_the_cause() {
        assert_eq!(
            case("kernel=3/groups=4").unwrap().id(),
            case("kernel=3x3/depthwise=yes").unwrap().id()
        );
        assert_eq!(
            case("kernel=6/dilation=2").unwrap_err(),
            "the kernel spans 11, but the padded height is 9"
        );
        assert_eq!(
            case("kernel=3/pad=1/pad_end=1").unwrap().id(),
            case("kernel=3/pad=1").unwrap().id()
        );
        assert_eq!(
            case("kernel=10/pad_end=1x0").unwrap().signature().tensors[2].shape,
            [1, 8, 1, 11]
        );
        assert!(case("kernel=1/activation=relu/grad=input").unwrap_err().contains("forward pass"));
        assert!(case("kernel=1/groups=3").unwrap_err().contains("do not divide into 3 groups"));
        assert!(case("kernel=1/stride=0x1").unwrap_err().contains("at least 1"));
        assert!(case("kernel=1x2x3").unwrap_err().contains("a height and a width"));
    }
}
