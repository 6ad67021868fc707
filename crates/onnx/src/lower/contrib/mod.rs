//! ONNX Runtime's own operators (its "contrib ops"), as its optimiser and its decoder exports write them.

mod attention;

use super::builder::Builder;
use super::elementwise::{cast, gelu_by_tanh, swish};
use super::lookup::from_start;
use super::normalisation::{epsilon_or, of_rows};
use super::{Call, Operator, Result, ensure, one, unsupported};
use crate::Element;
use crate::program::{Value, epsilon_text};

pub(super) const OPERATORS: &[Operator] = &[
    ("com.microsoft.Attention", attention::with_projections),
    ("com.microsoft.GroupQueryAttention", attention::grouped),
    ("com.microsoft.MultiHeadAttention", attention::multi_head),
    ("com.microsoft.BiasGelu", |b, call| {
        one(plus(b, call.input(0)?, call.optional(1)).and_then(|x| b.map("gelu", &x)))
    }),
    ("com.microsoft.FastGelu", |b, call| {
        one(plus(b, call.input(0)?, call.optional(1)).and_then(|x| gelu_by_tanh(b, &x)))
    }),
    ("com.microsoft.Gelu", |b, call| one(b.map("gelu", call.input(0)?))),
    ("com.microsoft.QuickGelu", |b, call| one(swish(b, call.input(0)?, call.real("alpha", 1.702)))),
    ("com.microsoft.FusedMatMul", |b, call| {
        let [x, y] = [
            factor(call, 0, ["transBatchA", "transA"])?,
            factor(call, 1, ["transBatchB", "transB"])?,
        ];
        one(b.matmul(&x, &y, None).and_then(|z| b.with("multiply", &z, call.real("alpha", 1.0))))
    }),
    ("com.microsoft.EmbedLayerNormalization", embedding),
    ("com.microsoft.SkipLayerNormalization", |b, call| {
        let sum = with_skip(b, call, 4)?;
        let z = layer_norm(b, call, &sum, [2, 3])?;
        Ok(vec![z.clone(), z.clone(), z, sum])
    }),
    ("com.microsoft.SkipSimplifiedLayerNormalization", |b, call| {
        let sum = with_skip(b, call, 3)?;
        let z = rms_norm(b, &sum, call.input(2)?, sum.rank() - 1, epsilon_or(call, 1e-12))?;
        Ok(vec![z.clone(), z.clone(), z, sum])
    }),
    // It is in ONNX's domain, although ONNX does not have it.
    ("SimplifiedLayerNormalization", |b, call| {
        let x = call.input(0)?;
        one(rms_norm(b, x, call.input(1)?, call.axis(-1, x.rank())?, epsilon_or(call, 1e-5)))
    }),
];

fn plus(b: &mut Builder, x: &Value, other: Option<&Value>) -> Result<Value> {
    other.map_or(Ok(x.clone()), |other| b.pair("add", x, other))
}

/// The flags move its first axis to the second last place, and swap its last two.
fn factor(call: &Call, index: usize, flags: [&'static str; 2]) -> Result<Value> {
    let (x, [moves, swaps]) = (call.ranked(index, 1)?, flags.map(|name| call.flag(name, false)));
    let mut order = Vec::from_iter(0..x.rank());
    if x.rank() > 1 {
        order[..x.rank() - 1].rotate_left(moves.into());
        order[x.rank() - 2..].rotate_left(swaps.into());
    }
    Ok(x.permuted(&order))
}

/// The bias goes first, so that the layer before can take it and then the skip.
fn with_skip(b: &mut Builder, call: &Call, bias: usize) -> Result<Value> {
    if call.wants(1) || call.wants(2) {
        return unsupported("its statistics are not lowered");
    }
    plus(b, call.ranked(0, 1)?, call.optional(bias)).and_then(|x| b.pair("add", &x, call.input(1)?))
}

/// Along the last axis, with the scale and the shift at these inputs.
fn layer_norm(b: &mut Builder, call: &Call, x: &Value, affine: [usize; 2]) -> Result<Value> {
    let rows = b.flatten(x, x.rank() - 1)?;
    let made = of_rows(
        b,
        &rows,
        affine.map(|input| call.optional(input).cloned()),
        epsilon_or(call, 1e-12),
    )?;
    b.reshape(&made[0], x.shape())
}

/// Over the axes from one on.
fn rms_norm(b: &mut Builder, x: &Value, scale: &Value, axis: usize, epsilon: f64) -> Result<Value> {
    let rows = cast(b, x, scale.element).and_then(|x| b.flatten(&x, axis))?;
    let (count, len) = (rows.shape()[0], rows.shape()[1]);
    let row = b.reshape(scale, &[len])?;
    let (rows, row) = (b.float(&rows)?, b.float(&row)?);
    let params = format!("shape={count}x{len}/epsilon={}", epsilon_text(rows.dtype, epsilon));
    let z = b.emit_one("rms_norm", &params, &[("x", &rows), ("w", &row)])?;
    b.reshape(&scale.like(z), x.shape())
}

/// The sum of a word's, a position's and a segment's embeddings, normalised; and the tokens that each item's mask keeps.
fn embedding(b: &mut Builder, call: &Call) -> Result<Vec<Value>> {
    call.ignore(&["mask_index_type"]);
    let words = call.input(0)?;
    ensure(words.rank() == 2, || "its ids need 2 axes".to_owned())?;
    let in_order = b.constant(Element::I64, &[1, words.shape()[1]], |token| token as f64)?;
    let mut look_up = |ids: &Value, table: usize| {
        let table = call.ranked(table, 2)?;
        from_start(b, ids, table.shape()[0]).and_then(|ids| b.take(table, 0, &ids))
    };
    let (of_words, of_positions) =
        (look_up(words, 2)?, look_up(call.optional(8).unwrap_or(&in_order), 3)?);
    let of_segments = call.optional(1).map(|ids| look_up(ids, 4)).transpose()?;
    let sum = b
        .pair("add", &of_words, &of_positions)
        .and_then(|sum| plus(b, &sum, of_segments.as_ref()))?;
    let kept = match call.optional(7) {
        Some(_) => b
            .reduce("sum", call.ranked(7, 2)?, &[1])
            .and_then(|sums| b.reshape(&sums, &words.shape()[..1])),
        None => b.filled(Element::I32, &words.shape()[..1], 0.0),
    }?;
    Ok(vec![layer_norm(b, call, &sum, [5, 6])?, kept, sum])
}
