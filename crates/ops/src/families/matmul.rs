//! A batch of matrix products.

use super::{OFFSET_X, OFFSET_Y, OFFSET_Z, REAL_DTYPE, VIEW};
use crate::args::Args;
use crate::signature::count;
use crate::{Fallback, Group, Kind, Numerics, Op, Param, Rate, Signature, Tensor};

pub(crate) static BATCH_MATMUL: Op = Op {
    name: "batch_matmul",
    synonyms: &["batched_matmul", "bmm"],
    groups: &[Group::Custom],
    blas: None,
    about: "z[i] = x[i] * y[i], for matrices of m by k and k by n; strides say how each is stored",
    params: &[
        REAL_DTYPE,
        Param::new("batch", Kind::Size, Fallback::Is("1"), "the number of products"),
        Param::size("m", "the rows of x and z"),
        Param::size("n", "the columns of y and z"),
        Param::size("k", "the terms in each sum"),
        Param::word("trans_a", &["n", "t"], "whether each x is stored transposed"),
        Param::word("trans_b", &["n", "t"], "whether each y is stored transposed"),
        Param::word("shared", &["none", "x", "y"], "an input that is one matrix, broadcast"),
        VIEW,
        OFFSET_X,
        OFFSET_Y,
        OFFSET_Z,
    ],
    shorthands: &[("size", &["m", "n", "k"])],
    usual: &["batch=12/m=128/n=128/k=64/trans_b=t", "batch=1000/size=16"],
    example: "batch=2/size=2",
    accumulating: None,
    edge_case: |sampler, _| {
        let (batch, sizes) =
            (sampler.draw("batch", &[0, 1, 2, 3, 3, 7]), sampler.sizes(3, &[1021], 1 << 17));
        let placement = sampler.placement(&["x", "y", "z"]);
        format!("batch={batch}/m={}/n={}/k={}{placement}", sizes[0], sizes[1], sizes[2])
    },
    definition: None,
    shape_rule: |args| Ok(signature(args, "y")),
};

/// The second factor has this name.
pub(super) fn signature(args: &Args, second: &'static str) -> Signature {
    let [batch, m, n, k] = ["batch", "m", "n", "k"].map(|name| args.size(name));
    let tensors = vec![
        factor(args, "x", "trans_a", [batch, m, k]),
        factor(args, second, "trans_b", [batch, k, n]),
        Tensor::output("z", args, &[batch, m, n]),
    ];
    let numerics = Numerics::Sums { operand: 0, axes: vec![2] };
    Signature::new(tensors, 2.0 * count(&[batch, m, n, k]), numerics).rated(Rate::Flops)
}

fn factor(args: &Args, name: &'static str, trans: &str, shape: [usize; 3]) -> Tensor {
    let order = if args.word(trans) == "t" { [0, 2, 1] } else { [0, 1, 2] };
    let mut tensor = Tensor::input(name, args, &shape).in_order(&order);
    if args.word("shared") == name {
        tensor.strides[0] = 0;
    }
    tensor
}
