//! Softmax, and the loss that is built on it.

use etalon_core::{Dtype, Flags};

use super::passes::BATCH;
use super::{BATCH_OF_SHAPES, Layer, PASS, batched, draw_batch, is_backward};
use crate::Fallback::{Derived, Is};
use crate::families::{OFFSET_X, OFFSET_Z, REAL_DTYPE, SHAPE, VIEW};
use crate::signature::count;
use crate::{Group, Kind, Numerics, Op, Param, Tensor, Values};

pub(crate) static SOFTMAX: Op = Op {
    name: "softmax",
    synonyms: &[],
    groups: &[Group::Custom, Group::Layer],
    blas: None,
    about: "z = exp(x) over its sum along `axis`; backward, dx is from z and dz",
    params: &[
        REAL_DTYPE,
        BATCH_OF_SHAPES,
        SHAPE,
        Param::new("axis", Kind::Axes, Derived("the last"), "the axis of `shape` to sum along"),
        PASS,
        VIEW,
        OFFSET_X,
        OFFSET_Z,
    ],
    shorthands: &[],
    usual: &["shape=1000", "shape=12x128x128", "shape=400000"],
    example: "shape=4",
    accumulating: None,
    edge_case: |sampler, choices| {
        // One is so long that a tolerance for the whole array would let zeros pass.
        let is_long =
            choices.word("pass") == "forward" && sampler.draw("long", &Vec::from_iter(0..12)) == 0;
        let shape = if is_long { vec![400_000] } else { sampler.shape() };
        let axis =
            if sampler.draw("last", &[true, false]) { 0 } else { sampler.below(shape.len()) };
        let batch = draw_batch(sampler, count(&shape));
        format!("{}/axis=-{}{batch}", sampler.array(&shape, &["x", "z"]), axis + 1)
    },
    definition: None,
    shape_rule: |args| {
        let (shape, rank) = (batched(args)?, args.shape("shape").len());
        let axis = args.settled_axis(rank, rank - 1)? + shape.len() - rank;
        let layer = Layer::new(Tensor::input("x", args, &shape), Tensor::output("z", args, &shape));
        let signature = match is_backward(args) {
            true => layer.backward(
                args,
                &["z"],
                4.0 * count(&shape),
                Numerics::Sums { operand: 0, axes: vec![axis] },
            ),
            false => layer.forward(args, 5.0 * count(&shape), Numerics::Softmax),
        };
        Ok(signature.with_ints("axis", &[axis]))
    },
};

pub(crate) static SOFTMAX_CROSS_ENTROPY: Op = Op {
    name: "softmax_cross_entropy",
    synonyms: &["cross_entropy"],
    about: "z[i] = -log(softmax(x[i])[labels[i]]), for labels of i64",
    params: &[
        REAL_DTYPE,
        BATCH,
        Param::new("rows", Kind::Size, Is("1"), "the rows of x in each item, such as tokens"),
        Param::size("classes", "the columns of x"),
        PASS,
        VIEW,
        OFFSET_X,
        OFFSET_Z,
    ],
    usual: &["batch=32/classes=1000", "rows=20/classes=30522"],
    example: "classes=4",
    edge_case: |sampler, _| {
        let sizes = sampler.sizes(2, &[1021, 32_771], 1 << 12);
        let (batch, placement) =
            (draw_batch(sampler, count(&sizes)), sampler.placement(&["x", "z"]));
        format!("rows={}/classes={}{batch}{placement}", sizes[0].max(1), sizes[1].max(1))
    },
    definition: None,
    shape_rule: |args| {
        let rows = args.at_least_one("batch")?.saturating_mul(args.at_least_one("rows")?);
        let shape = [rows, args.at_least_one("classes")?];
        let labels = Tensor::dense("labels", Dtype::I64, Flags::READ, &[rows]);
        let layer =
            Layer::new(Tensor::input("x", args, &shape), Tensor::output("z", args, &[rows]))
                .with([labels.holding(Values::Below(shape[1])).of_items()]);
        Ok(match is_backward(args) {
            true => layer.backward(args, &["x", "labels"], 6.0 * count(&shape), Numerics::Softmax),
            false => layer.forward(args, 4.0 * count(&shape), Numerics::Softmax),
        })
    },
    ..SOFTMAX
};
