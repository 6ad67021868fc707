//! Signal processing.

use etalon_core::{Dtype, Flags};

use super::{OFFSET_X, OFFSET_Y, OFFSET_Z, REAL_DTYPE, SHAPE, VIEW};
use crate::Fallback::{self, Required};
use crate::args::Args;
use crate::error::require;
use crate::signature::count;
use crate::{Error, Group, Kind, MAX_RANK, Numerics, Op, Param, Rate, Signature, Tensor, Values};

pub(crate) static CONVOLVE: Op = Op {
    name: "convolve",
    synonyms: &[],
    groups: &[Group::Custom],
    blas: None,
    about: "z[j] = the sum over i of x[i] * y[j - i]: the full convolution, m + n - 1 long",
    params: &[
        REAL_DTYPE,
        Param::new("m", Kind::Size, Required, "the length of x"),
        Param::new("n", Kind::Size, Required, "the length of y"),
        OFFSET_X,
        OFFSET_Y,
        OFFSET_Z,
    ],
    shorthands: &[("size", &["m", "n"])],
    usual: &["size=1000", "m=100000/n=64"],
    example: "size=4",
    accumulating: None,
    edge_case: |sampler, _| {
        let sizes = sampler.sizes(2, &[1021, 4099, 32_771], 1 << 21);
        let offsets =
            if sampler.is_plain() { String::new() } else { sampler.offsets(&["x", "y", "z"]) };
        format!("m={}/n={}{offsets}", sizes[0].max(1), sizes[1].max(1))
    },
    definition: None,
    shape_rule: convolve,
};

fn convolve(args: &mut Args) -> Result<Signature, Error> {
    let (m, n) = (args.size("m"), args.size("n"));
    if m == 0 || n == 0 {
        return Err(Error::Inconsistent("convolve needs m and n of at least 1".to_owned()));
    }
    let tensors = vec![
        Tensor::dense("x", args.dtype(), Flags::READ, &[m]),
        Tensor::dense("y", args.dtype(), Flags::READ, &[n]),
        Tensor::dense("z", args.dtype(), Flags::WRITE, &[m.saturating_add(n - 1)]),
    ];
    // Every output draws on the shorter input, so that is the one to make sparse.
    let numerics = Numerics::Sums { operand: usize::from(n < m), axes: vec![0] };
    Ok(Signature::new(tensors, 2.0 * m as f64 * n as f64, numerics).rated(Rate::Flops))
}

pub(crate) static RESAMPLE: Op = Op {
    name: "resample",
    synonyms: &["interpolate"],
    about: "z[i] = the sum over t of w[i, t] * x[indices[i, t]] along `axis`, as a resize does; `indices` are i64",
    params: &[
        REAL_DTYPE,
        SHAPE,
        Param::new("axis", Kind::Axes, Fallback::Derived("0"), "the axis to resample"),
        Param::size("to", "the size of z along it"),
        Param::new("taps", Kind::Size, Fallback::Is("2"), "the terms of each sum"),
        VIEW,
        OFFSET_X,
        OFFSET_Z,
    ],
    shorthands: &[],
    usual: &["shape=64x64x32/axis=1/to=128", "shape=3x1000x1000/axis=2/to=224/taps=4"],
    example: "shape=2x3/to=2",
    edge_case: |sampler, _| {
        let shape = sampler.filled_shape();
        let axis = sampler.below(shape.len());
        let (to, taps) =
            (1 + sampler.below(shape[axis] + 2), sampler.draw("taps", &[1, 2, 2, 3, 4, 9]));
        format!("{}/axis={axis}/to={to}/taps={taps}", sampler.array(&shape, &["x", "z"]))
    },
    definition: None,
    shape_rule: |args| {
        let mut shape = args.shape("shape");
        let axis = args.settled_axis(shape.len(), 0)?;
        let taps = [args.at_least_one("to")?, args.at_least_one("taps")?];
        require(!shape.contains(&0) && shape.len() < MAX_RANK, || {
            format!("x must have elements, and fewer than {MAX_RANK} axes")
        })?;
        let indices = Tensor::dense("indices", Dtype::I64, Flags::READ, &taps)
            .holding(Values::Below(shape[axis]));
        let mut tensors =
            vec![Tensor::input("x", args, &shape), Tensor::input("w", args, &taps), indices];
        shape[axis] = taps[0];
        tensors.push(Tensor::output("z", args, &shape));
        let flops = 2.0 * count(&shape) * taps[1] as f64;
        Ok(Signature::new(tensors, flops, Numerics::Sums { operand: 1, axes: vec![1] })
            .with_ints("axis", &[axis]))
    },
    ..CONVOLVE
};
