//! Root mean square normalisation.

use crate::error::require;
use crate::families::layers::OFFSET_W;
use crate::families::{OFFSET_X, OFFSET_Z, REAL_DTYPE, SHAPE, VIEW};
use crate::param::join;
use crate::signature::count;
use crate::{Fallback, Group, Kind, Numerics, Op, Param, Reducing, Signature, Tensor};

pub(crate) static RMS_NORM: Op = Op {
    name: "rms_norm",
    synonyms: &["rmsnorm"],
    groups: &[Group::Custom],
    blas: None,
    about: "z = x / sqrt(mean(x * x) + epsilon) * w, along the last axis",
    params: &[
        REAL_DTYPE,
        SHAPE,
        Param::new("epsilon", Kind::Small, Fallback::Is("0.00001"), "added to the mean square"),
        VIEW,
        OFFSET_X,
        OFFSET_W,
        OFFSET_Z,
    ],
    shorthands: &[],
    usual: &["shape=1x4096", "shape=512x4096"],
    example: "shape=2x3",
    accumulating: None,
    edge_case: |sampler, _| {
        let (shape, epsilon) =
            (sampler.filled_shape(), sampler.draw("epsilon", &[1e-5, 1e-5, 0.1]));
        format!(
            "shape={}/epsilon={epsilon}{}",
            join(shape, "x"),
            sampler.placement(&["x", "w", "z"])
        )
    },
    definition: None,
    shape_rule: |args| {
        let shape = args.shape("shape");
        require(count(&shape) > 0.0, || "rms_norm needs a shape with elements".to_owned())?;
        let last = shape.len() - 1;
        let tensors = vec![
            Tensor::input("x", args, &shape),
            Tensor::input("w", args, &shape[last..]),
            Tensor::output("z", args, &shape),
        ];
        let numerics = Numerics::Reduces { axes: vec![last], into: Reducing::Moments };
        Ok(Signature::new(tensors, 4.0 * count(&shape), numerics).with_scalars(args, &["epsilon"]))
    },
};
