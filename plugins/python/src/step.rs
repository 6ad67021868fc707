//! A step as a Python function sees it: the `Step` of `etalon_worker/protocol.py`.

use std::collections::HashMap;
use std::sync::LazyLock;

use etalon_core::{BufferId, Error, Flags, Operand, Result, Step, Value};
use etalon_ops::Registry;
use serde_json::{Map, json};

use crate::user_ops::{USER_OPS, lists};

/// Attributes that are tuples, even of one.
const TUPLES: [&str; 10] = [
    "axes",
    "permutation",
    "start",
    "step",
    "before",
    "kernel",
    "pad",
    "stride",
    "pad_end",
    "dilation",
];
/// Attributes that make a factor of `gemm` or `gemv` a transposed view, each with the flag for a conjugate.
const TRANSPOSITIONS: [[&str; 3]; 3] = [
    ["trans_a", "a", "conjugate_a"],
    ["trans_b", "b", "conjugate_b"],
    ["trans", "a", "conjugate_a"],
];
const BACKWARD: &str = "_backward";
/// The order in which a backward function returns them, whichever are wanted.
const GRADIENTS: [&str; 3] = ["dx", "dw", "db"];
/// Attributes that are `True` or `False`.
const FLAGS: [&str; 1] = ["causal"];

/// What a backend's functions may be called.
pub fn function_names() -> Vec<String> {
    let registry = Registry::builtin();
    let backward =
        registry.iter().filter(|op| op.takes("pass")).map(|op| format!("{}{BACKWARD}", op.name));
    registry
        .iter()
        .map(|op| op.name.to_owned())
        .chain(backward)
        .chain(USER_OPS.keys().cloned())
        .collect()
}

pub fn describe(step: &Step, id_of: impl Fn(BufferId) -> u64) -> Result<serde_json::Value> {
    let mut operands = step.operands().to_vec();
    let (mut attributes, mut changed) = (Map::new(), Vec::new());
    let user_op = USER_OPS.get(step.op());
    for (name, value) in step.attributes() {
        step.ignore(name);
        let transposition = TRANSPOSITIONS.iter().find(|[own, ..]| own == name);
        if let (Some([_, factor, flag]), "gemm" | "gemv") = (transposition, step.op()) {
            let (factor, trans) =
                (operands.iter_mut().find(|own| own.name == *factor), step.text(name)?);
            let factor = factor.ok_or_else(|| step.unsupported())?;
            if trans != "n" {
                *factor = factor.transposed();
            }
            let conjugates = trans == "c" && factor.dtype.is_complex();
            attributes.insert((*flag).to_owned(), conjugates.into());
            changed.extend(conjugates.then_some(*flag));
            continue;
        }
        let (is_tuple, is_usual) = match user_op {
            Some(op) => {
                (lists(op, "tuples", json!(name)), lists(op, "usual", json!([name, value])))
            }
            None => (TUPLES.contains(&name.as_str()), is_usual(step, name, value)),
        };
        let sent = match user_op.is_none() && FLAGS.contains(&name.as_str()) {
            true => json!(step.ints(name)? != [0]),
            false => attribute(value, is_tuple),
        };
        attributes.insert(name.clone(), sent);
        if !is_usual {
            changed.push(name);
        }
    }
    let is_backward = user_op.is_none() && step.optional("dz").is_some();
    let written = operands.iter().filter(|operand| operand.flags.contains(Flags::WRITE));
    let results = match is_backward && step.op() != "attention" {
        true => GRADIENTS.to_vec(),
        false => written.map(|operand| operand.name.as_str()).collect(),
    };
    let described = operands.iter().map(|own| {
        step.ignore(&own.name);
        operand(own, id_of(own.buffer))
    });
    Ok(json!({
        "function": format!("{}{}", step.op(), if is_backward { BACKWARD } else { "" }),
        "operands": described.collect::<Result<Vec<_>>>()?,
        "attributes": attributes,
        "changed": changed,
        "results": results,
    }))
}

/// Whether an attribute is as it would be in a case that does not set it.
fn is_usual(step: &Step, name: &str, value: &Value) -> bool {
    type Attributes = Vec<(String, Value)>;
    // An example sets only sizes. Scalars are rounded to the dtype, so each has its own.
    static EXAMPLES: LazyLock<HashMap<&str, Attributes>> = LazyLock::new(|| {
        let all = |op: &'static etalon_ops::Op| {
            op.examples().flat_map(|case| case.signature().attributes.clone())
        };
        Registry::builtin().iter().map(|op| (op.name, all(op).collect())).collect()
    });
    let rank = step.operands().first().map_or(0, |first| first.shape.len());
    match (step.op(), name, value) {
        // These only repeat what the operands say.
        (_, "order" | "save_statistics", _) | ("conv2d", "kernel", _) => true,
        (_, "axes", Value::Ints(axes)) => axes.len() == rank,
        ("softmax" | "layer_norm", "axis", Value::Ints(axis)) => axis[..] == [rank as i64 - 1],
        (op, ..) => EXAMPLES
            .get(op)
            .is_some_and(|all| all.iter().any(|(own, usual)| own == name && usual == value)),
    }
}

/// JSON has no infinity, so reals go as text.
fn attribute(value: &Value, is_tuple: bool) -> serde_json::Value {
    match value {
        Value::Ints(all) if all.len() == 1 && !is_tuple => json!(all[0]),
        Value::Ints(all) => json!(all),
        Value::Reals(parts) => {
            json!({ "parts": Vec::from_iter(parts.iter().map(|part| format!("{part:e}"))) })
        }
        Value::Text(text) => json!(text),
        _ => serde_json::Value::Null,
    }
}

/// Weights in a block format are their bytes, with a row for each output.
fn operand(own: &Operand, buffer: u64) -> Result<serde_json::Value> {
    let (size, span) = (own.dtype.size(), own.span());
    let (mut dtype, mut item, mut shape, mut strides) =
        (own.dtype.to_string(), size, own.shape.clone(), own.strides.clone());
    if own.dtype.block().is_some() {
        if !own.is_contiguous() {
            return Err(Error::unsupported(format!(
                "the blocks of `{}` are not contiguous",
                own.name
            )));
        }
        shape[1] *= size;
        (dtype, item, strides) = ("u8".to_owned(), 1, vec![shape[1] as isize, 1]);
    }
    Ok(json!({
        "name": own.name,
        "buffer": buffer,
        "dtype": dtype,
        "item_bytes": item,
        "shape": shape,
        "strides": strides,
        "offset": own.offset * size / item,
        "span": [span.start * size, span.end * size],
        "is_read": own.flags.contains(Flags::READ) || own.flags.contains(Flags::CONSTANT),
        "is_written": own.flags.contains(Flags::WRITE),
    }))
}
