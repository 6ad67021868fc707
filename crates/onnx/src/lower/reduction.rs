//! Operators along axes.

use super::builder::Builder;
use super::call::{all_settled, settled};
use super::{Call, Operator, Result, ensure, one};
use crate::Element;
use crate::program::Value;

pub(super) const OPERATORS: &[Operator] = &[
    ("ReduceSum", |b, call| reduce(b, call, |b, x, axes| b.reduce("sum", x, axes))),
    ("ReduceMean", |b, call| reduce(b, call, |b, x, axes| b.reduce("mean", x, axes))),
    ("ReduceProd", |b, call| reduce(b, call, |b, x, axes| b.reduce("prod", x, axes))),
    ("ReduceMin", |b, call| reduce(b, call, |b, x, axes| b.reduce("reduce_min", x, axes))),
    ("ReduceMax", |b, call| reduce(b, call, |b, x, axes| b.reduce("reduce_max", x, axes))),
    ("ReduceL1", |b, call| reduce(b, call, |b, x, axes| b.reduce("norm1", x, axes))),
    ("ReduceL2", |b, call| reduce(b, call, |b, x, axes| b.reduce("norm2", x, axes))),
    ("ReduceSumSquare", |b, call| {
        reduce(b, call, |b, x, axes| {
            b.pair("multiply", x, x).and_then(|x| b.reduce("sum", &x, axes))
        })
    }),
    ("ReduceLogSum", |b, call| {
        reduce(b, call, |b, x, axes| b.reduce("sum", x, axes).and_then(|sum| b.map("log", &sum)))
    }),
    ("ReduceLogSumExp", |b, call| {
        reduce(b, call, |b, x, axes| {
            let [peak, _, rest] = log_sum_exp(b, x, axes)?;
            b.pair("add", &peak, &rest)
        })
    }),
    ("ArgMax", |b, call| one(search(b, call, "argmax"))),
    ("ArgMin", |b, call| one(search(b, call, "argmin"))),
    ("Softmax", |b, call| one(of_rows(b, call, |b, x, axis| b.along("softmax", x, &[axis])))),
    ("LogSoftmax", |b, call| {
        one(of_rows(b, call, |b, x, axis| {
            let [_, shifted, rest] = log_sum_exp(b, x, &[axis])?;
            b.pair("subtract", &shifted, &rest)
        }))
    }),
    ("CumSum", |b, call| one(running_sum(b, call))),
    ("TopK", top_k),
];

fn top_k(b: &mut Builder, call: &Call) -> Result<Vec<Value>> {
    // Any order will do if none is asked for.
    call.ignore(&["sorted"]);
    let (x, keep) =
        (call.ranked(0, 1)?, if call.flag("largest", true) { "largest" } else { "smallest" });
    let (axis, given) = (call.axis(-1, x.rank())?, call.attribute("k").and_then(|own| own.int));
    let k = match given {
        Some(k) => k,
        None => b.settled(call.input(1)?)?.first().map_or(-1, |&k| k as i64),
    };
    ensure((0..=x.shape()[axis] as i64).contains(&k), || {
        format!("it keeps {k} of {} elements", x.shape()[axis])
    })?;
    if k == 0 {
        let none = x.part(axis, 0, 0);
        return Ok(vec![none.clone(), b.filled(Element::I64, none.shape(), 0.0)?]);
    }
    let (real, shape) = (b.real(x)?, etalon_ops::join(x.shape(), "x"));
    let outputs =
        b.emit("top_k", &format!("shape={shape}/k={k}/axis={axis}/keep={keep}"), &[("x", &real)])?;
    Ok([x.element, Element::I64]
        .into_iter()
        .zip(outputs)
        .map(|(element, view)| Value { element, view })
        .collect())
}

fn kept(shape: &[usize], axes: &[usize]) -> Vec<usize> {
    (0..shape.len()).map(|axis| if axes.contains(&axis) { 1 } else { shape[axis] }).collect()
}

impl Builder {
    /// A reduction along any axes, or none, of any size.
    pub(super) fn reduce(&mut self, op: &str, x: &Value, axes: &[usize]) -> Result<Value> {
        let limits = match x.element {
            Element::BOOL => [0.0, 1.0],
            Element::I32 => [i32::MIN.into(), i32::MAX.into()],
            _ => [f64::NEG_INFINITY, f64::INFINITY],
        };
        let of_nothing = match op {
            _ if axes.is_empty() && op.starts_with("norm") => return self.map("abs", x),
            _ if axes.is_empty() => return Ok(x.clone()),
            _ if x.view.count() > 0 => return self.along(op, x, axes),
            "reduce_max" => limits[0],
            "reduce_min" => limits[1],
            "mean" => f64::NAN,
            "prod" => 1.0,
            _ => 0.0,
        };
        self.number(x)?;
        self.filled(x.element, &kept(x.shape(), axes), of_nothing)
    }
}

/// Drops the axes of a reduction, unless the node keeps them.
fn finish(b: &mut Builder, call: &Call, z: &Value, axes: &[usize]) -> Result<Value> {
    let keeps = call.flag("keepdims", true);
    let left = (0..z.rank()).filter(|axis| keeps || !axes.contains(axis));
    b.reshape(z, &Vec::from_iter(left.map(|axis| z.shape()[axis])))
}

fn reduce(
    b: &mut Builder,
    call: &Call,
    op: fn(&mut Builder, &Value, &[usize]) -> Result<Value>,
) -> Result<Vec<Value>> {
    let x = call.input(0)?;
    let mut axes = all_settled(&call.list(b, "axes", 1)?.unwrap_or_default(), x.rank())?;
    if !call.flag("noop_with_empty_axes", false) && axes.is_empty() {
        axes.extend(0..x.rank());
    }
    let z = op(b, x, &axes)?;
    one(finish(b, call, &z, &axes))
}

/// The peak of x, x less that, and the logarithm of the sum of the exponentials of the latter.
fn log_sum_exp(b: &mut Builder, x: &Value, axes: &[usize]) -> Result<[Value; 3]> {
    let most = x.element.carrier().float().expect("a real dtype").largest;
    // An infinite peak would make NaN of itself.
    let peak = b.reduce("reduce_max", x, axes)?;
    let peak = b.with("maximum", &peak, -most).and_then(|peak| b.with("minimum", &peak, most))?;
    let shifted = b.pair("subtract", x, &peak)?;
    let sum = b.map("exp", &shifted).and_then(|terms| b.reduce("sum", &terms, axes))?;
    Ok([peak, shifted, b.map("log", &sum)?])
}

fn reversed(b: &mut Builder, x: &Value, axis: usize) -> Result<Value> {
    let size = x.shape()[axis];
    b.slice(x, axis, [size.saturating_sub(1), size], -1)
}

fn search(b: &mut Builder, call: &Call, op: &str) -> Result<Value> {
    let x = call.input(0)?;
    let axis = call.axis(0, x.rank())?;
    ensure(x.shape()[axis] > 0, || format!("axis {axis} has no elements to search"))?;
    let found = if call.flag("select_last_index", false) {
        let from_end = reversed(b, x, axis).and_then(|x| b.along(op, &x, &[axis]))?;
        b.map("neg", &from_end)
            .and_then(|back| b.with("add", &back, (x.shape()[axis] - 1) as f64))?
    } else {
        b.along(op, x, &[axis])?
    };
    finish(b, call, &found, &[axis])
}

/// Before opset 13, a row was made of all axes from `axis` on.
fn of_rows(
    b: &mut Builder,
    call: &Call,
    op: fn(&mut Builder, &Value, usize) -> Result<Value>,
) -> Result<Value> {
    let x = call.input(0)?;
    let axis = call.axis(if call.opset < 13 { 1 } else { -1 }, x.rank())?;
    if call.opset >= 13 || axis + 1 == x.rank() {
        return op(b, x, axis);
    }
    let z = b.flatten(x, axis).and_then(|rows| op(b, &rows, 1))?;
    b.reshape(&z, x.shape())
}

fn running_sum(b: &mut Builder, call: &Call) -> Result<Value> {
    let x = call.input(0)?;
    let axis = settled(b.single(call.input(1)?, "axis")? as i64, x.rank())?;
    let (size, step) = (x.shape()[axis], if call.flag("reverse", false) { -1 } else { 1 });
    let ordered = |b: &mut Builder, x: &Value| {
        b.slice(x, axis, [if step < 0 { size.max(1) - 1 } else { 0 }, size], step)
    };
    let mut terms = ordered(b, x)?;
    if call.flag("exclusive", false) && size > 0 {
        terms = b.pad_axis(&terms.part(axis, 0, size - 1), axis, [1, 0], 0.0)?;
    }
    prefix_sums(b, &terms, axis).and_then(|sums| ordered(b, &sums))
}

/// From those of the sums of neighbouring pairs, so that the work is linear (Brent and Kung).
fn prefix_sums(b: &mut Builder, x: &Value, axis: usize) -> Result<Value> {
    let size = x.shape()[axis];
    if size < 2 || x.view.count() == 0 {
        return Ok(x.clone());
    }
    let (pairs, even) = (size.div_ceil(2), b.pad_axis(x, axis, [0, size % 2], 0.0)?);
    let (first, second) =
        (b.slice(&even, axis, [0, pairs], 2)?, b.slice(&even, axis, [1, pairs], 2)?);
    let to_second = b.pair("add", &first, &second).and_then(|sums| prefix_sums(b, &sums, axis))?;
    let before = b.pad_axis(&to_second.part(axis, 0, pairs - 1), axis, [1, 0], 0.0)?;
    let both = [b.pair("add", &before, &first)?, to_second].map(|own| own.with_axes(&[axis + 1]));
    Ok(b.concat(&both, axis + 1).and_then(|all| b.reshape(&all, even.shape()))?.part(axis, 0, size))
}
