//! Rotary position embedding.

use etalon_core::{Dtype, Flags, Operand, Step, Value};

use super::{HEAD_DIM, LAYOUT, laid_out};
use crate::error::require;
use crate::families::layers::BATCH;
use crate::families::{OFFSET_X, OFFSET_Z, REAL_DTYPE, VIEW};
use crate::signature::count;
use crate::{Fallback, Group, Kind, Numerics, Op, Param, Signature, Tensor, Values};

/// f32 holds every position up to this.
const LONGEST_CONTEXT: usize = 1 << 24;

pub(crate) static ROPE: Op = Op {
    name: "rope",
    synonyms: &["rotary_embedding"],
    groups: &[Group::Custom],
    blas: None,
    about: "pair i of each head, (a, b), becomes (a cos t - b sin t, b cos t + a sin t), \
            where t = positions[token] * frequencies[i]",
    params: &[
        REAL_DTYPE,
        BATCH,
        Param::size("heads", "the heads of x"),
        Param::size("tokens", "the tokens of x, each with a position of i64"),
        HEAD_DIM,
        Param::word(
            "pairing",
            &["half", "adjacent"],
            "whether pair i is elements i and i + head_dim / 2, as in GPT-NeoX, or 2i and 2i + 1",
        ),
        Param::new("context", Kind::Size, Fallback::Is("4096"), "every position is below this"),
        LAYOUT,
        VIEW,
        OFFSET_X,
        OFFSET_Z,
    ],
    shorthands: &[],
    usual: &["heads=32/tokens=1/head_dim=128", "heads=32/tokens=512/head_dim=128"],
    example: "heads=2/tokens=3/head_dim=4",
    accumulating: None,
    edge_case: |sampler, _| {
        format!(
            "batch={}/heads={}/tokens={}/head_dim={}/context={}{}",
            sampler.draw("batch", &[1, 1, 2, 3]),
            sampler.draw("heads", &[1, 2, 3, 9]),
            sampler.draw("tokens", &[1, 1, 2, 5, 16, 33]),
            sampler.draw("head_dim", &[2, 6, 8, 16, 18, 32, 40, 64, 80, 128]),
            sampler.draw("context", &[16, 4096, 4096, 131_072]),
            sampler.placement(&["x", "z"]),
        )
    },
    definition: None,
    shape_rule: |args| {
        let sizes = ["batch", "heads", "tokens", "head_dim"].map(|name| args.at_least_one(name));
        let shape = sizes.into_iter().collect::<Result<Vec<_>, _>>()?;
        let (tokens, head_dim, context) = (shape[2], shape[3], args.at_least_one("context")?);
        require(head_dim % 2 == 0, || format!("head_dim is {head_dim}, but must be even"))?;
        require(context <= LONGEST_CONTEXT, || {
            format!("context may be at most {LONGEST_CONTEXT}")
        })?;
        let vector = |name, dtype, len| Tensor::dense(name, dtype, Flags::READ, &[len]);
        let tensors = vec![
            laid_out(Tensor::input("x", args, &shape), args, tokens),
            vector("positions", Dtype::I64, tokens).holding(Values::Below(context)),
            vector("frequencies", args.dtype().accumulator(), head_dim / 2)
                .holding(Values::Frequencies),
            laid_out(Tensor::output("z", args, &shape), args, tokens),
        ];
        let signature = Signature::new(tensors, 3.0 * count(&shape), Numerics::Elementwise);
        let pairing = Value::Text(args.word("pairing").to_owned());
        Ok(Signature { items: Some(shape[0]), ..signature }.with("pairing", pairing))
    },
};

/// Which two elements of a head turn together.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Pairing {
    /// i and i + head_dim / 2.
    Half,
    /// 2i and 2i + 1.
    Adjacent,
}

impl Pairing {
    /// The value of the parameter.
    pub fn word(self) -> &'static str {
        if self == Pairing::Half { "half" } else { "adjacent" }
    }

    /// The places of one of so many pairs.
    #[inline]
    pub fn elements(self, pair: usize, pairs: usize) -> [usize; 2] {
        if self == Pairing::Half { [pair, pair + pairs] } else { [2 * pair, 2 * pair + 1] }
    }
}

/// A step of `rope`.
#[derive(Clone, Debug)]
#[allow(missing_docs, reason = "each is the operand or the attribute of that name")]
pub struct Rope {
    pub x: Operand,
    pub positions: Operand,
    pub frequencies: Operand,
    pub z: Operand,
    pub pairing: Pairing,
}

impl Rope {
    /// Reads a step.
    pub fn read(step: &Step) -> etalon_core::Result<Rope> {
        let (operand, word) = (|name| step.operand(name).cloned(), step.text("pairing")?);
        let pairing = [Pairing::Half, Pairing::Adjacent].into_iter().find(|own| own.word() == word);
        Ok(Rope {
            x: operand("x")?,
            positions: operand("positions")?,
            frequencies: operand("frequencies")?,
            z: operand("z")?,
            pairing: pairing.ok_or_else(|| step.unsupported())?,
        })
    }
}
