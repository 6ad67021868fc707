//! Scaled dot-product attention, as two products around a softmax.

use super::builder::Builder;
use super::elementwise::cast;
use super::{Call, Operator, Result, ensure, unsupported};
use crate::Element;
use crate::program::Value;

pub(super) const OPERATORS: &[Operator] = &[("Attention", attention)];

/// An input as batch, heads, tokens and features.
pub(super) fn by_heads(b: &mut Builder, x: &Value, heads: i64) -> Result<Value> {
    let &[batch, tokens, all] = x.shape() else {
        return ensure(x.rank() == 4, || format!("an input has {} axes", x.rank()))
            .map(|()| x.clone());
    };
    ensure(heads > 0, || "it does not say how many heads there are".to_owned())?;
    let heads = heads as usize;
    Ok(b.reshape(x, &[batch, tokens, heads, all / heads])?.permuted(&[0, 2, 1, 3]))
}

/// The other way round.
pub(super) fn by_tokens(b: &mut Builder, x: &Value) -> Result<Value> {
    let [batch, heads, tokens, size] = *x.shape() else { unreachable!("four axes") };
    b.reshape(&x.permuted(&[0, 2, 1, 3]), &[batch, tokens, heads * size])
}

fn attention(b: &mut Builder, call: &Call) -> Result<Vec<Value>> {
    if ![Element::F32, Element::F64].contains(&Element(call.int("softmax_precision", 1) as i32)) {
        return unsupported("its softmax is in 16 bits");
    }
    let queries = by_heads(b, call.input(0)?, call.int("q_num_heads", 0))?;
    let (mut present, mut shared) = (Vec::new(), Vec::new());
    for (new, past) in [(1, 4), (2, 5)] {
        let mut all = by_heads(b, call.input(new)?, call.int("kv_num_heads", 0))?;
        if call.optional(past).is_some() {
            all = b.concat(&[call.ranked(past, 4)?.clone(), all], 2)?;
        }
        shared.push(b.repeat(&all, 1, 2, queries.shape()[1] / all.shape()[1].max(1))?);
        present.push(all);
    }
    let scale = call.real("scale", (queries.shape()[3] as f64).sqrt().recip());
    let scaled = b.with("multiply", &queries, scale)?;
    let raw = b.matmul(&scaled, &shared[0].transposed(), None)?;
    let capped = match call.real("softcap", 0.0) {
        0.0 => raw.clone(),
        cap => {
            let bent = b.with("divide", &raw, cap).and_then(|scores| b.map("tanh", &scores))?;
            b.with("multiply", &bent, cap)?
        }
    };
    let bias = bias(b, call, &raw)?;
    let scores = bias.as_ref().map_or(Ok(capped.clone()), |bias| b.pair("add", &capped, bias))?;
    let mut weights = b.along("softmax", &scores, &[3])?;
    if let Some(bias) = bias {
        // A query that may see no key gets zeros, and not NaN.
        let best = b.reduce("reduce_max", &bias, &[bias.rank() - 1])?;
        let sees = b.with("greater", &best, f64::NEG_INFINITY)?;
        if b.known(&sees).is_none_or(|all| all.contains(&0.0)) {
            weights = b.choose_or(&sees, &weights, 0.0)?;
        }
    }
    let mut z = b.matmul(&weights, &shared[1], None)?;
    if call.input(0)?.rank() == 3 {
        z = by_tokens(b, &z)?;
    }
    let shown = [raw, capped, scores, weights]
        .into_iter()
        .nth(call.int("qk_matmul_output_mode", 0) as usize);
    Ok([z].into_iter().chain(present).chain(shown).collect())
}

/// What is added to the scores: minus infinity where a query must not see a key.
fn bias(b: &mut Builder, call: &Call, scores: &Value) -> Result<Option<Value>> {
    let [batch, _, queries, keys] = *scores.shape() else { unreachable!("four axes") };
    let lengths = call.optional(6).map(|lengths| b.numbers(lengths, "lengths")).transpose()?;
    ensure(lengths.iter().all(|all| all.len() == batch), || {
        "it needs a length for each item".to_owned()
    })?;
    let past = call.optional(4).map_or(0.0, |past| past.shape()[2] as f64);
    let [behind, mut ahead] = ["left_window_size", "right_window_size"].map(|name| {
        Some(call.int(name, -1) as f64).filter(|size| *size >= 0.0).unwrap_or(f64::INFINITY)
    });
    if call.flag("is_causal", false) {
        ahead = 0.0;
    }
    let mut parts = Vec::new();
    if lengths.is_some() || behind.min(ahead).is_finite() {
        let items = lengths.as_ref().map_or(1, Vec::len);
        parts.push(b.constant(scores.element, &[items, 1, queries, keys], |at| {
            let (length, key) =
                (lengths.as_ref().map(|all| all[at / keys / queries]), (at % keys) as f64);
            let place = length.map_or(past, |length| length - queries as f64)
                + (at / keys % queries) as f64;
            let sees = (place - behind..=place + ahead).contains(&key)
                && length.is_none_or(|length| key < length);
            if sees { 0.0 } else { f64::NEG_INFINITY }
        })?);
    }
    if call.optional(3).is_some() {
        let (mask, zero) = (call.ranked(3, 1)?, b.filled(scores.element, &[], 0.0)?);
        let added = match mask.element {
            Element::BOOL => b.choose_or(mask, &zero, f64::NEG_INFINITY)?,
            _ => cast(b, mask, scores.element)?,
        };
        let last = mask.rank() - 1;
        parts.push(b.pad_axis(
            &added,
            last,
            [0, keys.saturating_sub(mask.shape()[last])],
            f64::NEG_INFINITY,
        )?);
    }
    match &parts[..] {
        [first, second] => b.pair("add", first, second).map(Some),
        _ => Ok(parts.pop()),
    }
}
