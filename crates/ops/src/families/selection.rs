//! The largest or smallest few elements of each line.

use etalon_core::{Dtype, Flags, Value};

use super::{OFFSET_X, OFFSET_Z, SHAPE, VIEW, WIDE_DTYPE};
use crate::Fallback::Derived;
use crate::error::require;
use crate::signature::count;
use crate::{Group, Kind, Numerics, Op, Param, Signature, Tensor};

pub(crate) static TOP_K: Op = Op {
    name: "top_k",
    synonyms: &["topk"],
    groups: &[Group::Custom],
    blas: None,
    about: "z = the first k of x along `axis` after a stable sort, and `indices` their places, in i64; NaN is above all numbers",
    params: &[
        WIDE_DTYPE,
        SHAPE,
        Param::size("k", "how many are kept"),
        Param::new("axis", Kind::Axes, Derived("the last"), "the axis to sort along"),
        Param::word("keep", &["largest", "smallest"], "which come first"),
        VIEW,
        OFFSET_X,
        OFFSET_Z,
    ],
    shorthands: &[],
    usual: &["shape=1x50257/k=50", "shape=512x1000/k=5"],
    example: "shape=4/k=2",
    accumulating: None,
    edge_case: |sampler, _| {
        let shape = sampler.filled_shape();
        let axis = sampler.below(shape.len());
        let k = 1 + sampler.below(shape[axis].min(300));
        format!("{}/axis={axis}/k={k}", sampler.array(&shape, &["x", "z"]))
    },
    definition: None,
    shape_rule: |args| {
        let shape = args.shape("shape");
        let (axis, k) = (args.settled_axis(shape.len(), shape.len() - 1)?, args.at_least_one("k")?);
        require(k <= shape[axis], || {
            format!("k is {k}, but axis {axis} has {} elements", shape[axis])
        })?;
        let kept = [&shape[..axis], &[k], &shape[axis + 1..]].concat();
        let tensors = vec![
            Tensor::input("x", args, &shape),
            Tensor::output("z", args, &kept),
            Tensor::dense("indices", Dtype::I64, Flags::WRITE, &kept),
        ];
        let signature = Signature::new(tensors, count(&shape), Numerics::Comparison);
        let keep = Value::Text(args.word("keep").to_owned());
        Ok(signature.with_ints("axis", &[axis]).with("keep", keep))
    },
};
