//! The gated activation of a transformer's feed-forward network.

use crate::families::{OFFSET_Z, REAL_DTYPE, VIEW};
use crate::signature::count;
use crate::{Fallback, Group, Kind, Numerics, Op, Param, Signature, Tensor};

pub(crate) static SWIGLU: Op = Op {
    name: "swiglu",
    synonyms: &[],
    groups: &[Group::Custom],
    blas: None,
    about: "z = gate * sigmoid(gate) * up",
    params: &[
        REAL_DTYPE,
        Param::new("shape", Kind::Shape, Fallback::Required, "the shape of all three"),
        VIEW,
        Param::offset("offset_gate"),
        Param::offset("offset_up"),
        OFFSET_Z,
    ],
    shorthands: &[],
    usual: &["shape=1x14336", "shape=512x14336"],
    example: "shape=4",
    accumulating: None,
    edge_case: |sampler, _| {
        let shape = sampler.shape();
        sampler.array(&shape, &["gate", "up", "z"])
    },
    definition: None,
    shape_rule: |args| {
        let shape = args.shape("shape");
        let [gate, up] = ["gate", "up"].map(|name| Tensor::input(name, args, &shape));
        let tensors = vec![gate, up, Tensor::output("z", args, &shape)];
        Ok(Signature::new(tensors, 5.0 * count(&shape), Numerics::Slope))
    },
};
