//! Scaled dot-product attention, with grouped heads and a causal mask.

use std::ops::Range;

use etalon_core::{Dtype, Flags, Operand, Step, Value};

use super::{HEAD_DIM, LAYOUT, laid_out};
use crate::Fallback::{Derived, Is};
use crate::args::Args;
use crate::error::require;
use crate::families::layers::{BATCH, PASS, is_backward};
use crate::families::{OFFSET_Z, REAL_DTYPE, VIEW};
use crate::param::Arg;
use crate::sampler::Sampler;
use crate::signature::count;
use crate::{Error, Group, Kind, Numerics, Op, Param, Rate, Signature, Tensor};

pub(crate) static ATTENTION: Op = Op {
    name: "attention",
    synonyms: &["sdpa", "scaled_dot_product_attention", "flash_attention"],
    groups: &[Group::Custom, Group::Layer],
    blas: None,
    about: "z = softmax(q * k^T * scale) * v in each head; head h uses kv head h / (heads / kv_heads)",
    params: &[
        REAL_DTYPE,
        Param::new(
            "format",
            Kind::Dtype(&[Dtype::F32, Dtype::F16, Dtype::BF16]),
            Derived("dtype"),
            "how k and v are stored beside q and z in f32, as in a key-value cache",
        ),
        BATCH,
        Param::size("heads", "the heads of q and z"),
        Param::new("kv_heads", Kind::Size, Derived("heads"), "the heads of k and v"),
        Param::new("queries", Kind::Size, Derived("keys"), "the tokens of q and z"),
        Param::size("keys", "the tokens of k and v"),
        HEAD_DIM,
        Param::flag("causal", "whether query i sees only the keys up to i + keys - queries"),
        Param::new(
            "window",
            Kind::Size,
            Is("0"),
            "a sliding window: a causal query sees only the last so many of its keys; 0 for all",
        ),
        Param::new("scale", Kind::Scalar, Derived("1 / sqrt(head_dim)"), "multiplies the scores"),
        LAYOUT,
        Param::new(
            "capacity",
            Kind::Size,
            Derived("keys"),
            "the tokens that k and v have room for, which sets their strides",
        ),
        PASS,
        VIEW,
        Param::offset("offset_q"),
        Param::offset("offset_k"),
        Param::offset("offset_v"),
        OFFSET_Z,
    ],
    shorthands: &[],
    usual: &[
        "heads=12/keys=512/head_dim=64/causal=true",
        "heads=32/kv_heads=8/queries=1/keys=2048/head_dim=128/causal=true",
    ],
    example: "heads=2/keys=3/head_dim=4",
    accumulating: None,
    edge_case,
    definition: None,
    shape_rule,
};

fn shape_rule(args: &mut Args) -> Result<Signature, Error> {
    let [batch, heads, keys, head_dim] =
        ["batch", "heads", "keys", "head_dim"].map(|name| args.at_least_one(name));
    let (batch, heads, keys, head_dim) = (batch?, heads?, keys?, head_dim?);
    let mut size_or = |name, usual| match args.differs(name, &Arg::Size(usual)) {
        true => args.at_least_one(name),
        false => Ok(usual),
    };
    let (kv_heads, queries, capacity) =
        (size_or("kv_heads", heads)?, size_or("queries", keys)?, size_or("capacity", keys)?);
    let (is_causal, window) = (args.flag("causal"), args.size("window"));
    require(heads.is_multiple_of(kv_heads), || {
        format!("{heads} heads do not divide into groups for {kv_heads} kv_heads")
    })?;
    require(capacity >= keys, || format!("capacity is {capacity}, but there are {keys} keys"))?;
    require(!is_causal || queries <= keys, || {
        format!("the first of {queries} causal queries would see none of {keys} keys")
    })?;
    require(is_causal || window == 0, || "a window needs causal=true".to_owned())?;
    let (dtype, is_backward) = (args.dtype(), is_backward(args));
    let format = args.differs("format", &Arg::Dtype(dtype)).then(|| args.dtype_of("format"));
    require(format.is_none() || (dtype == Dtype::F32 && !is_backward), || {
        "only the forward pass in f32 has a format".to_owned()
    })?;

    let of_queries = |name, flags| {
        let tensor = Tensor::dense(name, dtype, flags, &[batch, heads, queries, head_dim]);
        laid_out(tensor, args, queries)
    };
    let of_keys = |name, flags, room| {
        let shape = [batch, kv_heads, keys, head_dim];
        laid_out(Tensor::dense(name, format.unwrap_or(dtype), flags, &shape), args, room)
    };
    let mut tensors = Vec::from_iter(is_backward.then(|| of_queries("dz", Flags::READ)));
    tensors.push(of_queries("q", Flags::READ));
    tensors.extend(["k", "v"].map(|name| of_keys(name, Flags::READ, capacity)));
    tensors.push(of_queries(if is_backward { "dq" } else { "z" }, Flags::WRITE));
    if is_backward {
        tensors.extend(["dk", "dv"].map(|name| of_keys(name, Flags::WRITE, keys)));
    }
    let mask = Mask { queries, keys, is_causal, window: Some(window).filter(|&own| own > 0) };
    // Two products, or else five: the backward pass computes the scores again.
    let flops =
        count(&[batch, heads, head_dim]) * mask.pairs() * if is_backward { 10.0 } else { 4.0 };
    let signature = Signature::new(tensors, flops, Numerics::Attention).rated(Rate::Flops);
    let mut signature =
        Signature { items: Some(batch), ..signature }.with_ints("causal", &[is_causal.into()]);
    // A backend that does not know one of these refuses the step.
    if window > 0 {
        signature = signature.with_ints("window", &[window]);
    }
    if args.has("scale") {
        args.positive("scale")?;
        signature = signature.with_scalars(args, &["scale"]);
    }
    signature.attributes.extend(format.map(|own| ("format".into(), Value::Text(own.to_string()))));
    Ok(signature)
}

/// Kernels take keys and queries in blocks, and have a path of their own for one query or a few.
fn edge_case(sampler: &mut Sampler, choices: &Args) -> String {
    let keys: usize = sampler.draw("keys", &[1, 2, 3, 7, 8, 16, 17, 31, 33, 63, 64, 65, 97, 129]);
    let queries = sampler.draw("queries", &[keys, keys, 1, 1, 2, 5, 17, 33, keys + 3]);
    let queries = if choices.flag("causal") { queries.min(keys) } else { queries };
    let head_dim = sampler.draw("head_dim", &[1, 3, 8, 13, 16, 24, 32, 40, 64, 64, 80, 128]);
    let (batch, (heads, kv_heads)) = match queries * keys * head_dim > 1 << 16 {
        true => (1, (2, 1)),
        false => (
            sampler.draw("batch", &[1, 1, 2, 3]),
            sampler.draw("heads", &[(1, 1), (2, 2), (2, 1), (4, 2), (6, 2), (7, 1)]),
        ),
    };
    let window =
        if choices.flag("causal") { sampler.draw("window", &[0, 0, 0, 1, 5, 20]) } else { 0 };
    format!(
        "batch={batch}/heads={heads}/kv_heads={kv_heads}/queries={queries}/keys={keys}/\
         head_dim={head_dim}/window={window}/capacity={}/{}{}",
        keys + sampler.draw("room", &[0, 0, 1, 15]),
        sampler.draw("scale", &["", "", "", "scale=0.3"]),
        sampler.placement(&["q", "k", "v", "z"]),
    )
}

/// Which keys each query sees.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Mask {
    /// The tokens of q.
    pub queries: usize,
    /// The tokens of k and v.
    pub keys: usize,
    /// Whether the queries are the last of the keys' tokens, and see none after their own.
    pub is_causal: bool,
    /// The most keys that a causal query sees.
    pub window: Option<usize>,
}

impl Mask {
    /// The keys of a query, of which there is at least one.
    #[inline]
    pub fn visible(self, query: usize) -> Range<usize> {
        let end = if self.is_causal { self.keys - self.queries + query + 1 } else { self.keys };
        self.window.map_or(0, |window| end.saturating_sub(window))..end
    }

    /// The keys that any of some queries sees.
    #[inline]
    pub fn visible_to_any(self, queries: &Range<usize>) -> Range<usize> {
        self.visible(queries.start).start..self.visible(queries.end - 1).end
    }

    /// The pairs of a query and a key that it sees.
    pub fn pairs(self) -> f64 {
        let [fewest, most] = [0, self.queries - 1].map(|query| self.visible(query).len() as f64);
        // Each query sees one more than the one before, until the window is full.
        self.queries as f64 * most - (most - fewest) * (most - fewest + 1.0) / 2.0
    }
}

/// A step of `attention`.
#[derive(Clone, Debug)]
#[allow(missing_docs, reason = "each operand is the one of that name")]
pub struct Attention {
    pub q: Operand,
    pub k: Operand,
    pub v: Operand,
    /// In the backward pass, dz.
    pub z: Operand,
    /// Only the backward pass has them.
    pub gradients: Option<Gradients>,
    pub mask: Mask,
    pub scale: f64,
}

/// The outputs of the backward pass.
#[derive(Clone, Debug)]
#[allow(missing_docs, reason = "each is the operand of that name")]
pub struct Gradients {
    pub dq: Operand,
    pub dk: Operand,
    pub dv: Operand,
}

impl Attention {
    /// Reads a step.
    pub fn read(step: &Step) -> etalon_core::Result<Attention> {
        let operand = |name| step.operand(name).cloned();
        let (q, k, v) = (operand("q")?, operand("k")?, operand("v")?);
        let (z, gradients) = match step.optional("dz") {
            None => (operand("z")?, None),
            Some(dz) => {
                let (dq, dk, dv) = (operand("dq")?, operand("dk")?, operand("dv")?);
                (dz.clone(), Some(Gradients { dq, dk, dv }))
            }
        };
        // The dtype of k says as much.
        step.ignore("format");
        let mask = Mask {
            queries: q.shape[2],
            keys: k.shape[2],
            is_causal: step.ints("causal")?[0] != 0,
            window: step.ints("window").ok().map(|window| window[0] as usize),
        };
        let scale = step.real("scale").unwrap_or((q.shape[3] as f64).sqrt().recip());
        Ok(Attention { q, k, v, z, gradients, mask, scale })
    }

    /// The heads of q that share one of k and v.
    pub fn group(&self) -> usize {
        self.q.shape[1] / self.k.shape[1]
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Case;

    fn case(rest: &str) -> Result<Case, String> {
        let id = format!("attention/heads=4/keys=10/head_dim=8/{rest}");
        id.parse().map_err(|error: Error| error.to_string())
    }

    #[test]
    fn a_cache_with_room_to_spare_shows_only_in_the_strides() {
        let strides = |rest| case(rest).unwrap().signature().tensors[1].strides.clone();
        assert_eq!(strides("kv_heads=2/capacity=16"), [256, 128, 8, 1]);
        assert_eq!(strides("kv_heads=2/capacity=16/layout=bshd"), [256, 8, 16, 1]);
        let same = case("kv_heads=4/queries=10/capacity=10/format=f32").unwrap();
        assert_eq!(same.id(), "attention/dtype=f32/heads=4/keys=10/head_dim=8");
    }

    #[test]
    fn the_last_query_sees_the_last_key_and_only_visible_pairs_are_counted() {
        let mask = Mask { queries: 4, keys: 6, is_causal: true, window: Some(5) };
        assert_eq!([0, 1, 2, 3].map(|query| mask.visible(query)), [0..3, 0..4, 0..5, 1..6]);
        assert_eq!(mask.pairs(), 17.0);
        assert_eq!(Mask { is_causal: false, window: None, ..mask }.pairs(), 24.0);
    }

    #[test]
    fn what_cannot_be_is_refused_with_the_cause() {
        for (rest, why) in [
            ("kv_heads=3", "4 heads do not divide"),
            ("queries=11/causal=true", "would see none"),
            ("window=3", "needs causal=true"),
            ("capacity=9", "there are 10 keys"),
            ("format=f16/pass=backward", "only the forward pass"),
            ("scale=-1", "above 0"),
        ] {
            assert!(case(rest).unwrap_err().contains(why), "{rest}");
        }
    }
}
