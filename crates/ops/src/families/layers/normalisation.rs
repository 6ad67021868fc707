//! Layers that scale x by statistics of itself.

use etalon_core::{Flags, Operand, Step, Value};

use super::image::{self, CHANNELS, HEIGHT, LAYOUT, WIDTH};
use super::passes::{BATCH, GRAD, OFFSET_W, draw_placement, wants};
use super::{BATCH_OF_SHAPES, Layer, Operands, PASS, batched, draw_batch, is_backward};
use crate::Fallback::{Derived, Is};
use crate::args::Args;
use crate::error::require;
use crate::families::{OFFSET_X, OFFSET_Z, REAL_DTYPE, SHAPE, VIEW};
use crate::param::{Arg, join};
use crate::signature::count;
use crate::{Group, Kind, Numerics, Op, Param, Reducing, Signature, Tensor, Values};

const EPSILON: Param = Param::new("epsilon", Kind::Small, Is("0.00001"), "added to the variance");
const SAVE_STATISTICS: Param = Param::new(
    "save_statistics",
    Kind::Flag,
    Is("true"),
    "whether the forward pass writes the mean and variance of x, which inference does not need",
);

pub(crate) static BATCH_NORM: Op = Op {
    name: "batch_norm",
    synonyms: &["batchnorm"],
    groups: &[Group::Custom, Group::Layer],
    blas: None,
    about: "z = (x - mean) / sqrt(variance + epsilon) * w + b, with one of each for a channel",
    params: &[
        REAL_DTYPE,
        BATCH,
        CHANNELS,
        HEIGHT,
        WIDTH,
        EPSILON,
        Param::word("statistics", &["batch", "running"], "made from x, or given"),
        SAVE_STATISTICS,
        LAYOUT,
        PASS,
        GRAD,
        VIEW,
        OFFSET_X,
        OFFSET_W,
        OFFSET_Z,
    ],
    shorthands: image::SIZE,
    usual: &["batch=8/channels=64/size=56", "channels=256/size=56/statistics=running/layout=nhwc"],
    example: "batch=2/channels=2/size=2",
    accumulating: None,
    edge_case: |sampler, choices| {
        let channels = image::draw_channels(sampler, "channels");
        let (sizes, epsilon) =
            (image::draw_sizes(sampler, channels, [1, 1]), sampler.draw("epsilon", &[1e-5, 0.1]));
        format!("{sizes}/epsilon={epsilon}{}", draw_placement(sampler, choices))
    },
    definition: None,
    shape_rule: |args| {
        let shape = image::shape(args)?;
        let ([x, z], channels) = (image::images(args, shape, shape), [shape[1]]);
        let statistics = args.word("statistics");
        let mut moments = ["mean", "variance"].map(|name| Tensor::output(name, args, &channels));
        let mut layer = Layer::new(x, z);
        if statistics == "running" {
            moments.iter_mut().for_each(|moment| moment.flags = Flags::READ);
            moments[1].values = Values::Positive;
        } else {
            layer = layer.mixing_items();
        }
        let axes = vec![0, 2, 3];
        let signature = normalisation(args, layer, moments, &shape, [axes.clone(), axes]);
        Ok(signature.with("statistics", Value::Text(statistics.to_owned())))
    },
};

pub(crate) static LAYER_NORM: Op = Op {
    name: "layer_norm",
    synonyms: &["layernorm"],
    about: "z = (x - mean) / sqrt(variance + epsilon) * w + b, over the axes from `axis` on",
    params: &[
        REAL_DTYPE,
        BATCH_OF_SHAPES,
        SHAPE,
        Param::new("axis", Kind::Axes, Derived("the last"), "the first normalised axis of `shape`"),
        EPSILON,
        SAVE_STATISTICS,
        PASS,
        GRAD,
        VIEW,
        OFFSET_X,
        OFFSET_W,
        OFFSET_Z,
    ],
    shorthands: &[],
    usual: &["shape=128x768", "batch=8/shape=512x1024"],
    example: "shape=2x3",
    edge_case: |sampler, choices| {
        let shape = sampler.filled_shape();
        let axis = sampler.draw("axis", &[1, 1, 2]).min(shape.len());
        let (batch, epsilon) =
            (draw_batch(sampler, count(&shape)), sampler.draw("epsilon", &[1e-5, 0.1]));
        let placement = draw_placement(sampler, choices);
        format!("shape={}/axis=-{axis}{batch}/epsilon={epsilon}{placement}", join(shape, "x"))
    },
    definition: None,
    shape_rule: |args| {
        let (shape, rank) = (batched(args)?, args.shape("shape").len());
        require(count(&shape) > 0.0, || "layer_norm needs a shape with elements".to_owned())?;
        let axis = args.settled_axis(rank, rank - 1)? + shape.len() - rank;
        let kept = [&shape[..axis], &vec![1; shape.len() - axis]].concat();
        let moments = ["mean", "variance"].map(|name| Tensor::output(name, args, &kept).of_items());
        let layer = Layer::new(Tensor::input("x", args, &shape), Tensor::output("z", args, &shape));
        let axes = [(axis..shape.len()).collect(), (0..axis).collect()];
        Ok(normalisation(args, layer, moments, &shape, axes).with_ints("axis", &[axis]))
    },
    ..BATCH_NORM
};

pub(crate) static LRN: Op = Op {
    name: "lrn",
    synonyms: &["local_response_norm"],
    about: "z = x / (k + alpha / window * the sum of x * x over neighbouring channels)^beta",
    params: &[
        REAL_DTYPE,
        BATCH,
        CHANNELS,
        HEIGHT,
        WIDTH,
        Param::new("window", Kind::Size, Is("5"), "the channels in each sum: odd, and at most 63"),
        Param::real("alpha", "0.0001", "scales the mean square"),
        Param::real("beta", "0.75", "the exponent, at most 2"),
        Param::real("k", "1", "added to the scaled mean square"),
        LAYOUT,
        PASS,
        VIEW,
        OFFSET_X,
        OFFSET_Z,
    ],
    usual: &["channels=96/size=55"],
    edge_case: |sampler, _| {
        let (channels, window) =
            (image::draw_channels(sampler, "channels"), sampler.draw("window", &[1, 3, 5, 5, 9]));
        let scalars =
            sampler.draw("scalars", &["", "alpha=2", "alpha=0.7/k=2", "alpha=3/beta=1.3/k=0.5"]);
        let sizes = image::draw_sizes(sampler, channels, [1, 1]);
        format!("{sizes}/window={window}/{scalars}{}", sampler.placement(&["x", "z"]))
    },
    definition: None,
    shape_rule: |args| {
        let (shape, window) = (image::shape(args)?, args.size("window"));
        require(window % 2 == 1 && window < 64, || {
            format!("window is {window}, but must be odd, and at most 63")
        })?;
        let beta = args.positive("alpha").and(args.positive("k")).and(args.positive("beta"))?;
        require(beta <= 2.0, || format!("beta is {beta}, but may be at most 2"))?;
        let ([x, z], flops) =
            (image::images(args, shape, shape), count(&shape) * (2 * window + 4) as f64);
        let signature = match is_backward(args) {
            true => Layer::new(x, z).backward(args, &["x"], 2.0 * flops, Numerics::Slope),
            false => Layer::new(x, z).forward(args, flops, Numerics::Slope),
        };
        Ok(signature.with_ints("window", &[window]).with_scalars(args, &["alpha", "beta", "k"]))
    },
    ..BATCH_NORM
};

/// The moments are over the first axes. The second are those that w and b lack.
fn normalisation(
    args: &mut Args,
    layer: Layer,
    moments: [Tensor; 2],
    shape: &[usize],
    [axes, shared]: [Vec<usize>; 2],
) -> Signature {
    // Moments that are read cannot be left out, so those cases have one id whatever was given.
    if is_backward(args) || moments[0].flags == Flags::READ {
        args.0.insert(SAVE_STATISTICS.name, Arg::Word("true"));
    }
    let has_moments = args.flag(SAVE_STATISTICS.name);
    let layer = layer.with(moments.into_iter().filter(|_| has_moments));
    let own = (0..shape.len()).filter(|axis| !shared.contains(axis)).map(|axis| shape[axis]);
    let own: Vec<usize> = own.collect();
    let layer = layer.with(["w", "b"].map(|name| Tensor::input(name, args, &own)));
    let signature = if is_backward(args) {
        let is_bias = !wants(args, "input") && !wants(args, "weights");
        let needed: &[&str] = if is_bias { &[] } else { &["x", "w", "mean", "variance"] };
        let flops = count(shape) * if is_bias { 1.0 } else { 10.0 };
        layer.backward(args, needed, flops, Numerics::Sums { operand: 0, axes: shared })
    } else {
        layer.forward(args, 7.0 * count(shape), Numerics::Reduces { axes, into: Reducing::Moments })
    };
    let signature = signature.with_scalars(args, &["epsilon"]);
    // A backend that expects the moments does not know this attribute, and so refuses the step.
    if has_moments { signature } else { signature.with_ints(SAVE_STATISTICS.name, &[0]) }
}

/// A step of `batch_norm` or `layer_norm`.
#[derive(Clone, Debug)]
pub struct Normalisation {
    /// All have the rank of x, with size 1 along the axes that they lack.
    pub operands: Operands,
    /// The mean and the variance, likewise. A step that makes only db has none, nor has a forward
    /// step with `save_statistics=false`.
    pub moments: Option<[Operand; 2]>,
    /// Whether those are statistics of x, which the forward pass writes and the backward pass reads.
    /// If not, they are given, and x does not affect them.
    pub follow_x: bool,
    /// The axes that each mean is over.
    pub axes: Vec<usize>,
    /// The axes that w and b lack.
    pub shared: Vec<usize>,
    /// Added to the variance.
    pub epsilon: f64,
}

impl Normalisation {
    /// Reads a step.
    pub fn read(step: &Step) -> etalon_core::Result<Normalisation> {
        let mut operands = Operands::read(step);
        let rank = operands.output().shape.len();
        let (axes, shared, follow_x): (Vec<_>, Vec<_>, _) = if step.op() == "batch_norm" {
            (vec![0, 2, 3], vec![0, 2, 3], step.text("statistics")? == "batch")
        } else {
            let axis = step.ints("axis")?[0] as usize;
            ((axis..rank).collect(), (0..axis).collect(), true)
        };
        step.ignore(SAVE_STATISTICS.name);
        let moments = step.optional("mean").cloned().zip(step.optional("variance").cloned());
        let mut moments = moments.map(<[Operand; 2]>::from);
        let Operands { w, b, dw, db, .. } = &mut operands;
        for operand in [w, b, dw, db].into_iter().flatten().chain(moments.iter_mut().flatten()) {
            if operand.shape.len() < rank {
                for &axis in &shared {
                    operand.shape.insert(axis, 1);
                    operand.strides.insert(axis, 0);
                }
            }
        }
        Ok(Normalisation {
            operands,
            moments,
            follow_x,
            axes,
            shared,
            epsilon: step.real("epsilon")?,
        })
    }
}

/// A step of `lrn`.
#[derive(Clone, Debug)]
pub struct Lrn {
    /// Forward, x and z. Backward, x, dz and dx.
    pub operands: Operands,
    /// The channels in each sum, an odd number.
    pub window: usize,
    /// Scales the sum, once divided by the window.
    pub alpha: f64,
    /// The exponent.
    pub beta: f64,
    /// Added to the scaled sum.
    pub k: f64,
}

impl Lrn {
    /// Reads a step.
    pub fn read(step: &Step) -> etalon_core::Result<Lrn> {
        let (alpha, beta, k) = (step.real("alpha")?, step.real("beta")?, step.real("k")?);
        let window = step.ints("window")?[0] as usize;
        Ok(Lrn { operands: Operands::read(step), window, alpha, beta, k })
    }
}

#[cfg(test)]
mod tests {
    use crate::Case;

    #[test]
    fn only_moments_that_would_be_written_can_be_left_out() {
        for (draft, operands) in [
            ("layer_norm/shape=2x3", "x w b z"),
            ("batch_norm/channels=2/size=3", "x w b z"),
            ("batch_norm/channels=2/size=3/statistics=running", "x mean variance w b z"),
            ("layer_norm/shape=2x3/grad=input", "dz x w mean variance dx"),
        ] {
            let case: Case = format!("{draft}/save_statistics=false").parse().unwrap();
            let names = Vec::from_iter(case.signature().tensors.iter().map(|tensor| tensor.name));
            assert_eq!(names.join(" "), operands);
            let is_marked =
                case.signature().attributes.iter().any(|own| own.0 == "save_statistics");
            assert_eq!([case.id().contains("save_statistics"), is_marked], [names.len() == 4; 2]);
        }
    }
}
