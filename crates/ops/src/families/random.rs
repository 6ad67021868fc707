//! Random arrays. Each element follows from the seed and its own index, so it can be checked.

use super::{OFFSET_Z, WIDE_DTYPE};
use crate::Fallback::{Is, Required};
use crate::args::Args;
use crate::error::require;
use crate::param::join;
use crate::sampler::Sampler;
use crate::signature::count;
use crate::{Error, Group, Kind, Numerics, Op, Param, Signature, Tensor};

/// The multipliers of Philox4x32-10, for the first word and the third.
pub const PHILOX_MULTIPLIERS: [u32; 2] = [0xD251_1F53, 0xCD9E_8D57];
/// What its key grows by after each round.
pub const PHILOX_KEY_STEPS: [u32; 2] = [0x9E37_79B9, 0xBB67_AE85];

macro_rules! params {
    ($($own:expr),*) => {
        &[
            WIDE_DTYPE,
            Param::new("shape", Kind::Shape, Required, "the shape of z"),
            $($own,)*
            Param::new("seed", Kind::Size, Is("0"), "the generator's key"),
            OFFSET_Z,
        ]
    };
}

pub(crate) static UNIFORM: Op = Op {
    name: "uniform",
    synonyms: &["random_uniform"],
    groups: &[Group::Random],
    blas: None,
    about: "z = low + (high - low) * u, for u uniform in [0, 1) from Philox4x32-10",
    params: params!(
        Param::real("low", "0", "the lower end"),
        Param::real("high", "1", "the upper end")
    ),
    shorthands: &[],
    usual: &["shape=10000", "shape=1000000"],
    example: "shape=4",
    accumulating: None,
    edge_case: |sampler, _| edge_case(sampler, &["", "", "low=-1", "low=0.3/high=70"]),
    definition: None,
    shape_rule: |args| {
        let (low, high) = (args.scalar("low"), args.scalar("high"));
        require(low <= high, || format!("low is {low}, which is above high, {high}"))?;
        random(args, &["low", "high"])
    },
};

pub(crate) static NORMAL: Op = Op {
    name: "normal",
    synonyms: &["random_normal", "gaussian"],
    about: "z = mean + deviation * n, for n from pairs of u by Box and Muller's method",
    params: params!(
        Param::real("mean", "0", "the mean"),
        Param::real("deviation", "1", "the standard deviation")
    ),
    edge_case: |sampler, _| edge_case(sampler, &["", "deviation=0.02", "mean=-3/deviation=2"]),
    definition: None,
    shape_rule: |args| args.positive("deviation").and(random(args, &["mean", "deviation"])),
    ..UNIFORM
};

pub(crate) static BERNOULLI: Op = Op {
    name: "bernoulli",
    synonyms: &["random_bernoulli"],
    about: "z = 1 where u < p, and else 0",
    params: params!(Param::real("p", "0.5", "the chance of a 1")),
    edge_case: |sampler, _| edge_case(sampler, &["", "p=0.1", "p=0.97", "p=0", "p=1"]),
    definition: None,
    shape_rule: |args| {
        let p = args.scalar("p");
        require((0.0..=1.0).contains(&p), || format!("p is {p}, but must be from 0 to 1"))?;
        random(args, &["p"])
    },
    ..UNIFORM
};

fn edge_case(sampler: &mut Sampler, scalars: &[&str]) -> String {
    let (shape, seed) = (join(sampler.shape(), "x"), sampler.draw("seed", &[0u64, 7, 3 << 40 | 5]));
    format!(
        "shape={shape}/seed={seed}/{}{}",
        sampler.draw("scalars", scalars),
        sampler.offsets(&["z"])
    )
}

fn random(args: &Args, scalars: &[&str]) -> Result<Signature, Error> {
    let (shape, seed) = (args.shape("shape"), args.size("seed"));
    require(i64::try_from(seed).is_ok(), || format!("seed is {seed}, but must be below 2^63"))?;
    let z = Tensor::output("z", args, &shape);
    let signature = Signature::new(vec![z], count(&shape), Numerics::Elementwise);
    Ok(signature.with_scalars(args, scalars).with_ints("seed", &[seed]))
}
