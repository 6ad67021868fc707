//! Ops that time a backend's allocations and transfers. They are never prepared as steps.

use etalon_core::Flags;

use super::{SHAPE, WIDE_DTYPE};
use crate::args::Args;
use crate::signature::count;
use crate::{Error, Fallback, Group, Kind, Numerics, Op, Param, Rate, Signature, Tensor, Timed};

/// For conformance: less than a page, and more.
const SIZES: [usize; 3] = [1, 17, 100_003];

pub(crate) static LINEAR_VIEW: Op = Op {
    name: "linear_view",
    synonyms: &[],
    groups: &[Group::Memory],
    blas: None,
    about: "allocates x, writes its last element by its flat index, and frees it",
    params: &[WIDE_DTYPE, SHAPE],
    shorthands: &[],
    usual: &["shape=2x500000"],
    example: "shape=2x2",
    accumulating: None,
    edge_case: |sampler, _| format!("shape={}", sampler.draw("size", &SIZES)),
    definition: None,
    shape_rule: |args| Ok(signature(vec![array(args, 0)?], Timed::Allocation)),
};

pub(crate) static PUT_SCALAR: Op = Op {
    name: "put_scalar",
    about: "writes `value` from the host over one element of x",
    params: &[
        WIDE_DTYPE,
        SHAPE,
        Param::new("index", Kind::Size, Fallback::Is("0"), "the element's flat index"),
    ],
    usual: &["shape=10000"],
    edge_case: |sampler, _| {
        let size = sampler.draw("size", &SIZES);
        format!("shape={size}/index={}", sampler.draw("index", &[0, size / 2, size - 1]))
    },
    definition: None,
    shape_rule: |args| {
        let index = args.size("index");
        let value = Tensor::dense("value", args.dtype(), Flags::READ, &[1]);
        Ok(signature(vec![value, array(args, index)?], Timed::Write { index }))
    },
    ..LINEAR_VIEW
};

/// The array, which must have an element at `index`.
fn array(args: &Args, index: usize) -> Result<Tensor, Error> {
    let shape = args.shape("shape");
    if index as f64 >= count(&shape) {
        let why = format!("an array of {} elements has no element {index}", count(&shape));
        return Err(Error::Inconsistent(why));
    }
    Ok(Tensor::dense("x", args.dtype(), Flags::READ | Flags::WRITE, &shape))
}

fn signature(tensors: Vec<Tensor>, timed: Timed) -> Signature {
    let mut signature = Signature::new(tensors, 0.0, Numerics::Elementwise).rated(Rate::None);
    signature.cost.bytes = 0.0;
    Signature { timed, ..signature }
}
