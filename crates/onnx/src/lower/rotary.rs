//! Rotary embeddings by tables of cosines and sines, in ONNX's form and in ONNX Runtime's.

use super::attention::{by_heads, by_tokens};
use super::builder::Builder;
use super::lookup::from_start;
use super::{Call, Operator, Result, ensure, one, unsupported};
use crate::Element;
use crate::program::Value;

pub(super) const OPERATORS: &[Operator] = &[
    ("RotaryEmbedding", |b, call| {
        let (x, tables) = (
            by_heads(b, call.input(0)?, call.int("num_heads", 0))?,
            [call.input(1)?, call.input(2)?],
        );
        one(embedding(b, call, &x, tables, call.optional(3)))
    }),
    ("com.microsoft.RotaryEmbedding", |b, call| {
        if call.flag("is_packed_batching", false) || call.real("scale", 1.0) != 1.0 {
            return unsupported("its batch is packed, or it has a scale");
        }
        let (x, given, tables) =
            (call.ranked(0, 3)?, call.input(1)?, [call.ranked(2, 2)?, call.input(3)?]);
        let whole_heads = x.shape()[2] / (2 * tables[0].shape()[1]).max(1);
        let heads =
            Some(call.int("num_heads", 0)).filter(|&heads| heads > 0).unwrap_or(whole_heads as i64);
        let x = by_heads(b, x, heads)?;
        // One number is the first of consecutive positions.
        let later = b.constant(Element::I64, &[1, x.shape()[2]], |token| token as f64)?;
        let positions =
            if given.rank() < 2 { b.pair("add", &later, given)? } else { given.clone() };
        one(embedding(b, call, &x, tables, Some(&positions)))
    }),
];

fn embedding(
    b: &mut Builder,
    call: &Call,
    x: &Value,
    tables: [&Value; 2],
    positions: Option<&Value>,
) -> Result<Value> {
    // The tables' width says as much.
    call.ignore(&["rotary_embedding_dim"]);
    let z = rotate(b, x, tables, positions, call.flag("interleaved", false))?;
    if call.input(0)?.rank() == 3 { by_tokens(b, &z) } else { Ok(z) }
}

/// x is batch, heads, tokens and features, of which only as many pairs turn as the tables have columns. Those have a row for
/// each position, or else for each token of each item.
pub(super) fn rotate(
    b: &mut Builder,
    x: &Value,
    tables: [&Value; 2],
    positions: Option<&Value>,
    is_interleaved: bool,
) -> Result<Value> {
    let mut rows = |table: &Value| {
        let own = match positions.zip(table.shape().first()) {
            Some((positions, &count)) => {
                from_start(b, positions, count).and_then(|at| b.take(table, 0, &at))?
            }
            None => table.clone(),
        };
        ensure(own.rank() == 3 && 2 * own.shape()[2] <= x.shape()[3], || {
            "its tables do not fit its heads".to_owned()
        })?;
        Ok::<_, super::Stop>(own.with_axes(&[1]))
    };
    let (cos, sin) = (rows(tables[0])?, rows(tables[1])?);
    let pairs = cos.shape()[3];
    let half = |which: usize| match is_interleaved {
        true => x.like(x.view.part(3, which, 2, pairs)),
        false => x.part(3, which * pairs, pairs),
    };
    let mut turned = Vec::new();
    for (which, op) in ["subtract", "add"].into_iter().enumerate() {
        let (own, other) =
            (b.pair("multiply", &half(which), &cos)?, b.pair("multiply", &half(1 - which), &sin)?);
        turned.push(b.pair(op, &own, &other)?);
    }
    if is_interleaved {
        let both = b.concat(&Vec::from_iter(turned.iter().map(|own| own.with_axes(&[4]))), 4)?;
        turned = vec![b.reshape(&both, &[&x.shape()[..3], &[2 * pairs]].concat())?];
    }
    turned.push(x.part(3, 2 * pairs, x.shape()[3] - 2 * pairs));
    b.concat(&turned, 3)
}
