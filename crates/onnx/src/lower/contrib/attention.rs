//! ONNX Runtime's three forms of attention.

use crate::Element;
use crate::lower::attention::{by_heads, by_tokens};
use crate::lower::builder::Builder;
use crate::lower::constants::sizes;
use crate::lower::rotary::rotate;
use crate::lower::{Call, Result, ensure, unsupported};
use crate::program::{Value, number_text};

/// Which keys a query sees, by their places alone.
#[derive(Clone, Copy)]
struct Causality {
    is_causal: bool,
    window: Option<usize>,
}

/// From q, k and v by heads to z by tokens. `added` goes to the scores. With nothing of that it is one step.
fn attend(
    b: &mut Builder,
    call: &Call,
    [q, k, v]: [&Value; 3],
    added: &[Value],
    rule: Causality,
) -> Result<Value> {
    let (&[batch, heads, queries, size], &[_, kv_heads, keys, _]) = (q.shape(), k.shape()) else {
        unreachable!("four axes")
    };
    let given = Some(call.real("scale", 0.0)).filter(|&scale| scale != 0.0);
    if added.is_empty() && k.shape() == v.shape() && given.is_none_or(|scale| scale > 0.0) {
        let (queried, keyed, valued) = (b.float(q)?, b.float(k)?, b.float(v)?);
        let params = format!(
            "batch={batch}/heads={heads}/kv_heads={kv_heads}/queries={queries}/keys={keys}/head_dim={size}/layout=bshd/\
             causal={}/window={}/{}",
            rule.is_causal,
            rule.window.unwrap_or(0),
            given
                .map(|scale| format!("scale={}", number_text(queried.dtype, scale)))
                .unwrap_or_default(),
        );
        let z =
            b.emit_one("attention", &params, &[("q", &queried), ("k", &keyed), ("v", &valued)])?;
        return by_tokens(b, &q.like(z));
    }
    let (k, v) =
        (b.repeat(k, 1, 2, heads / kv_heads.max(1))?, b.repeat(v, 1, 2, heads / kv_heads.max(1))?);
    let scaled = b.with("multiply", q, given.unwrap_or((size as f64).sqrt().recip()))?;
    let mut scores = b.matmul(&scaled, &k.transposed(), None)?;
    let hidden = rule.is_causal.then(|| {
        b.constant(q.element, &[queries, keys], |at| {
            let behind = (at / keys + keys).checked_sub(queries + at % keys);
            if behind.is_some_and(|behind| behind < rule.window.unwrap_or(usize::MAX)) {
                0.0
            } else {
                f64::NEG_INFINITY
            }
        })
    });
    // The terms are small, so they are summed before the one pass over the scores.
    let mut terms = added.iter().cloned().chain(hidden.transpose()?);
    if let Some(first) = terms.next() {
        let sum = terms.try_fold(first, |sum, term| b.pair("add", &sum, &term))?;
        scores = b.pair("add", &scores, &sum)?;
    }
    let z = b.along("softmax", &scores, &[3]).and_then(|weights| b.matmul(&weights, &v, None))?;
    by_tokens(b, &z)
}

/// What a padding mask and a bias, at these inputs, add to the scores of q and k.
fn added(
    b: &mut Builder,
    call: &Call,
    [mask, bias]: [usize; 2],
    [q, k]: [&Value; 2],
) -> Result<Vec<Value>> {
    let (filler, mut all) =
        (call.real("mask_filter_value", -1e4), Vec::from_iter(call.optional(bias).cloned()));
    let Some(mask) = call.optional(mask) else { return Ok(all) };
    let sees = match *mask.shape() {
        [items] if items == q.shape()[0] => {
            let keys = b.constant(mask.element, &[k.shape()[2]], |key| key as f64)?;
            b.pair("less", &keys, &mask.with_axes(&[1, 2, 3]))?
        }
        [_, _] => b.with("greater", &mask.with_axes(&[1, 2]), 0.0)?,
        [_, _, _] => b.with("greater", &mask.with_axes(&[1]), 0.0)?,
        _ => return unsupported("its mask has starts as well as ends, or 4 axes"),
    };
    let zero = b.filled(q.element, &[], 0.0)?;
    all.push(b.choose_or(&sees, &zero, filler)?);
    Ok(all)
}

fn unidirectional(call: &Call) -> Causality {
    Causality { is_causal: call.flag("unidirectional", false), window: None }
}

/// Cuts the last axis in three.
fn thirds(all: &Value, widths: [usize; 3]) -> Result<[Value; 3]> {
    let total = widths.into_iter().fold(0, usize::saturating_add);
    ensure(all.shape().last() == Some(&total), || {
        format!("it cannot be cut into q, k and v of {widths:?}")
    })?;
    Ok([0, 1, 2].map(|which| all.part(all.rank() - 1, widths[..which].iter().sum(), widths[which])))
}

fn after(b: &mut Builder, past: Option<&Value>, new: Value) -> Result<Value> {
    b.concat(&Vec::from_iter(past.cloned().into_iter().chain([new])), 2)
}

fn refuse_inputs(call: &Call, mut inputs: std::ops::Range<usize>, what: &str) -> Result<()> {
    if inputs.any(|input| call.optional(input).is_some()) {
        unsupported(format!("it has {what}"))
    } else {
        Ok(())
    }
}

/// `Attention`, which makes q, k and v itself.
pub(super) fn with_projections(b: &mut Builder, call: &Call) -> Result<Vec<Value>> {
    refuse_inputs(call, 6..7, "a preallocated cache")?;
    if call.flag("do_rotary", false) || call.flag("past_present_share_buffer", false) {
        return unsupported("it has a rotary embedding, or a preallocated cache");
    }
    let all = b.affine(call.ranked(0, 3)?, call.ranked(1, 2)?, call.optional(2))?;
    let given = sizes(&call.ints("qkv_hidden_sizes").unwrap_or_default())?.try_into();
    let [q, k, v] = thirds(&all, given.unwrap_or([all.shape()[2] / 3; 3]))?
        .map(|own| by_heads(b, &own, call.int("num_heads", 0)));
    let past = call.optional(4).map(|_| call.ranked(4, 5)).transpose()?;
    ensure(past.is_none_or(|both| both.shape()[0] == 2), || {
        "its past needs keys and values".to_owned()
    })?;
    let past = |which| past.map(|both| both.part(0, which, 1).permuted(&[1, 2, 3, 4]));
    let (q, k, v) = (q?, after(b, past(0).as_ref(), k?)?, after(b, past(1).as_ref(), v?)?);
    let added = added(b, call, [3, 5], [&q, &k])?;
    let mut outputs = vec![attend(b, call, [&q, &k, &v], &added, unidirectional(call))?];
    if call.wants(1) {
        outputs.push(b.concat(&[k.with_axes(&[0]), v.with_axes(&[0])], 0)?);
    }
    Ok(outputs)
}

pub(super) fn multi_head(b: &mut Builder, call: &Call) -> Result<Vec<Value>> {
    refuse_inputs(call, 8..10, "a preallocated cache")?;
    if call.optional(2).is_none() {
        return unsupported("its q, k and v are packed");
    }
    let given = [call.ranked(0, 3)?, call.ranked(1, 3)?, call.ranked(2, 3)?];
    let widths = given
        .map(|own| if own.rank() == 3 { own.shape()[2] } else { own.shape()[1] * own.shape()[3] });
    let biases = call.optional(3).map(|all| thirds(all, widths)).transpose()?;
    let [q, k, v] = [0, 1, 2].map(|which| {
        // Keys and values that are by heads already are from a cache, and have had their bias.
        let bias = biases.as_ref().map(|all| &all[which]).filter(|_| given[which].rank() == 3);
        super::plus(b, given[which], bias)
            .and_then(|own| by_heads(b, &own, call.int("num_heads", 0)))
    });
    let (q, k, v) = (q?, after(b, call.optional(6), k?)?, after(b, call.optional(7), v?)?);
    let added = added(b, call, [4, 5], [&q, &k])?;
    Ok(vec![attend(b, call, [&q, &k, &v], &added, unidirectional(call))?, k, v])
}

/// `GroupQueryAttention`, where every item has all of its cache.
pub(super) fn grouped(b: &mut Builder, call: &Call) -> Result<Vec<Value>> {
    refuse_inputs(call, 11..17, "a sink, a quantised cache, norms of q and k, or padded queries")?;
    if call.real("softcap", 0.0) != 0.0
        || call.int("smooth_softmax", 0) == 1
        || call.flag("qk_output", false)
    {
        return unsupported("it has a softcap or a smooth softmax, or gives its scores");
    }
    let counts = ["num_heads", "kv_num_heads", "kv_num_heads"].map(|name| call.int(name, 0));
    let (first, heads) = (call.ranked(0, 3)?, sizes(&counts)?);
    let given = match call.optional(1) {
        Some(k) => [first.clone(), k.clone(), call.input(2)?.clone()],
        None => {
            let size =
                first.shape()[2] / heads.iter().copied().fold(0, usize::saturating_add).max(1);
            thirds(first, [0, 1, 2].map(|which| heads[which] * size))?
        }
    };
    let [q, k, v] = [0, 1, 2].map(|which| by_heads(b, &given[which], counts[which]));
    let (mut q, mut k) = (q?, k?);
    let past =
        call.optional(3).map(|_| call.ranked(3, 4)).transpose()?.map_or(0, |own| own.shape()[2]);
    let total = past + k.shape()[2];
    if b.settled(call.input(5)?)?.iter().any(|&last| last + 1.0 != total as f64) {
        return unsupported(format!(
            "its seqlens_k are not those of {past} past tokens and {} new ones, as with padding or a preallocated cache",
            total - past
        ));
    }
    let is_interleaved = call.flag("rotary_interleaved", false);
    if call.flag("do_rotary", false) {
        let in_order =
            b.constant(Element::I64, &[1, total - past], |token| (past + token) as f64)?;
        let (tables, positions) =
            ([call.input(7)?, call.input(8)?], Some(call.optional(9).unwrap_or(&in_order)));
        (q, k) = (
            rotate(b, &q, tables, positions, is_interleaved)?,
            rotate(b, &k, tables, positions, is_interleaved)?,
        );
    }
    let (k, v) = (after(b, call.optional(3), k)?, after(b, call.optional(4), v?)?);
    let window =
        usize::try_from(call.int("local_window_size", -1)).ok().filter(|&window| window > 0);
    let rule = Causality { is_causal: call.flag("causal", true), window };
    Ok(vec![
        attend(b, call, [&q, &k, &v], &Vec::from_iter(call.optional(10).cloned()), rule)?,
        k,
        v,
    ])
}
