//! Signal processing.

use etalon_core::Flags;

use super::{OFFSET_X, OFFSET_Y, OFFSET_Z, REAL_DTYPE};
use crate::Fallback::Required;
use crate::args::Args;
use crate::{Error, Group, Kind, Numerics, Op, Param, Rate, Signature, Tensor};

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
