//! Operators on each element.

use std::f64::consts::FRAC_2_PI;

use etalon_core::Dtype;

use super::arrays::{common_shape, same_element};
use super::builder::{Builder, is_moderate};
use super::{Call, Operator, Result, one, unsupported};
use crate::Element;
use crate::program::Value;

pub(super) const OPERATORS: &[Operator] = &[
    ("Abs", |b, call| one(b.map("abs", call.input(0)?))),
    ("Atan", |b, call| one(b.map("atan", call.input(0)?))),
    ("Cos", |b, call| one(b.map("cos", call.input(0)?))),
    ("Erf", |b, call| one(b.map("erf", call.input(0)?))),
    ("Exp", |b, call| one(b.map("exp", call.input(0)?))),
    ("Floor", |b, call| one(b.map("floor", call.input(0)?))),
    ("Log", |b, call| one(b.map("log", call.input(0)?))),
    ("Neg", |b, call| one(b.map("neg", call.input(0)?))),
    ("Reciprocal", |b, call| one(b.map("reciprocal", call.input(0)?))),
    ("Relu", |b, call| one(b.map("relu", call.input(0)?))),
    ("Round", |b, call| one(b.map("round", call.input(0)?))),
    ("Sigmoid", |b, call| one(b.map("sigmoid", call.input(0)?))),
    ("Sin", |b, call| one(b.map("sin", call.input(0)?))),
    ("Sqrt", |b, call| one(b.map("sqrt", call.input(0)?))),
    ("Tanh", |b, call| one(b.map("tanh", call.input(0)?))),
    ("Ceil", |b, call| one(chain(b, &["neg", "floor", "neg"], call.input(0)?))),
    ("LeakyRelu", |b, call| {
        one(b.map_with("leaky_relu", &[("alpha", call.real("alpha", 0.01))], call.input(0)?))
    }),
    ("Clip", |b, call| one(clip(b, call))),
    ("Elu", |b, call| one(elu(b, call))),
    ("Gelu", |b, call| one(gelu(b, call))),
    ("HardSigmoid", |b, call| {
        one(hard_sigmoid(b, call.input(0)?, call.real("alpha", 0.2), call.real("beta", 0.5)))
    }),
    ("HardSwish", |b, call| {
        let gate = hard_sigmoid(b, call.input(0)?, 1.0 / 6.0, 0.5)?;
        one(b.pair("multiply", call.input(0)?, &gate))
    }),
    ("PRelu", |b, call| {
        let x = call.input(0)?;
        let (is_low, low) = (b.with("less", x, 0.0)?, b.pair("multiply", x, call.input(1)?)?);
        one(b.choose(&is_low, &low, x))
    }),
    ("Softplus", |b, call| one(softplus(b, call.input(0)?))),
    ("Swish", |b, call| one(swish(b, call.input(0)?, call.real("alpha", 1.0)))),
    ("Add", |b, call| one(folded(b, "add", call))),
    ("Sub", |b, call| one(folded(b, "subtract", call))),
    ("Mul", |b, call| one(folded(b, "multiply", call))),
    ("Sum", |b, call| one(folded(b, "add", call))),
    ("Min", |b, call| one(folded(b, "minimum", call))),
    ("Max", |b, call| one(folded(b, "maximum", call))),
    ("Mean", |b, call| {
        let sum = folded(b, "add", call)?;
        one(b.with("divide", &sum, call.inputs()?.len() as f64))
    }),
    ("Div", |b, call| match call.input(0)?.element.is_integer() {
        true => one(truncated(b, "divide", call.input(0)?, call.input(1)?)),
        false => one(folded(b, "divide", call)),
    }),
    ("Mod", |b, call| one(remainder(b, call))),
    ("Sign", |b, call| one(sign(b, call.input(0)?))),
    ("Pow", |b, call| one(pow(b, call))),
    ("Less", |b, call| one(folded(b, "less", call))),
    ("Greater", |b, call| one(folded(b, "greater", call))),
    ("Equal", |b, call| one(folded(b, "equals", call))),
    ("LessOrEqual", |b, call| one(or_equal(b, "less", call))),
    ("GreaterOrEqual", |b, call| one(or_equal(b, "greater", call))),
    ("And", |b, call| one(folded(b, "minimum", call))),
    ("Or", |b, call| one(folded(b, "maximum", call))),
    ("Xor", |b, call| one(folded(b, "equals", call).and_then(|same| not(b, &same)))),
    ("Not", |b, call| one(not(b, call.input(0)?))),
    ("IsNaN", |b, call| {
        let same = b.pair("equals", call.input(0)?, call.input(0)?)?;
        one(not(b, &same))
    }),
    ("Where", |b, call| one(b.choose(call.input(0)?, call.input(1)?, call.input(2)?))),
    ("Cast", |b, call| one(cast_node(b, call, Element(call.int("to", 0) as i32)))),
    ("CastLike", |b, call| one(cast_node(b, call, call.input(1)?.element))),
];

fn chain(b: &mut Builder, ops: &[&str], x: &Value) -> Result<Value> {
    ops.iter().try_fold(x.clone(), |x, op| b.map(op, &x))
}

/// An op between all inputs, from the left.
fn folded(b: &mut Builder, op: &str, call: &Call) -> Result<Value> {
    let inputs = call.inputs()?;
    inputs[1..].iter().try_fold(inputs[0].clone(), |x, y| b.pair(op, &x, y))
}

fn not(b: &mut Builder, x: &Value) -> Result<Value> {
    b.with("equals", x, 0.0)
}

/// The opposite of the other strict order would hold for NaN.
fn or_equal(b: &mut Builder, op: &str, call: &Call) -> Result<Value> {
    let (strictly, equal) = (folded(b, op, call)?, folded(b, "equals", call)?);
    b.pair("maximum", &strictly, &equal)
}

/// A quotient or a power of integers, rounded toward zero. A backend's may be a few units off, so it
/// is moved away from zero first. That is exact below 2^45.
fn truncated(b: &mut Builder, op: &str, x: &Value, y: &Value) -> Result<Value> {
    b.number(x)?;
    let [left, right] = [cast(b, x, Element::F64)?, cast(b, y, Element::F64)?];
    let near = b.pair(op, &left, &right)?;
    let beyond = b.with("multiply", &near, 1.0 + 2f64.powi(-46))?;
    cast(b, &beyond, x.element)
}

/// For shapes. No op of the registry makes a remainder exactly, so it is computed here.
fn remainder(b: &mut Builder, call: &Call) -> Result<Value> {
    let (x, y, has_sign_of_x) = (call.input(0)?, call.input(1)?, call.flag("fmod", false));
    let shape = common_shape(&[x.shape(), y.shape()])?;
    same_element(&[x, y]).and_then(|()| b.number(x)).and_then(|real| b.fits(&shape, real.dtype))?;
    let (left, right) = (
        b.numbers(&x.broadcast(&shape)?, "dividend")?,
        b.numbers(&y.broadcast(&shape)?, "divisor")?,
    );
    b.constant(x.element, &shape, |at| match left[at] % right[at] {
        rest if !has_sign_of_x && rest != 0.0 && (rest < 0.0) != (right[at] < 0.0) => {
            rest + right[at]
        }
        rest => rest,
    })
}

fn sign(b: &mut Builder, x: &Value) -> Result<Value> {
    [("greater", 1.0), ("less", -1.0)].into_iter().try_fold(x.clone(), |rest, (op, sign)| {
        let (has_it, sign) = (b.with(op, x, 0.0)?, b.filled(x.element, &[], sign)?);
        b.choose(&has_it, &sign, &rest)
    })
}

fn pow(b: &mut Builder, call: &Call) -> Result<Value> {
    let (x, y) = (call.input(0)?, call.input(1)?);
    if x.element.is_integer() {
        return truncated(b, "pow", x, y);
    }
    let is_scalar = y.view.is_constant && y.view.count() == 1 && y.rank() <= x.rank();
    match b.known(y).filter(|_| is_scalar).as_deref() {
        Some([2.0]) => b.pair("multiply", x, x),
        Some([3.0]) => b.pair("multiply", x, x).and_then(|square| b.pair("multiply", &square, x)),
        _ => cast(b, y, x.element).and_then(|y| b.pair("pow", x, &y)),
    }
}

fn clip(b: &mut Builder, call: &Call) -> Result<Value> {
    let x = call.input(0)?;
    let mut limit = |name, index| match (call.attribute(name), call.optional(index)) {
        (Some(_), _) => b.filled(x.element, &[], call.real(name, 0.0)).map(Some),
        (None, given) => given.map(|given| b.reshape(given, &[])).transpose(),
    };
    let limits = [limit("min", 1)?, limit("max", 2)?];
    let fixed = limits
        .iter()
        .flatten()
        .filter(|limit| limit.view.is_constant)
        .flat_map(|limit| b.known(limit));
    match Vec::from_iter(fixed.flatten())[..] {
        [min, max]
            if is_moderate(min) && is_moderate(max) && min <= max && x.element.is_float() =>
        {
            b.map_with("clip", &[("min", min), ("max", max)], x)
        }
        _ => {
            ["maximum", "minimum"].into_iter().zip(&limits).try_fold(x.clone(), |x, (op, limit)| {
                limit.as_ref().map_or(Ok(x.clone()), |limit| b.pair(op, &x, limit))
            })
        }
    }
}

fn hard_sigmoid(b: &mut Builder, x: &Value, slope: f64, offset: f64) -> Result<Value> {
    let scaled = b.with("multiply", x, slope)?;
    let line = b.with("add", &scaled, offset)?;
    b.map_with("clip", &[("min", 0.0), ("max", 1.0)], &line)
}

fn elu(b: &mut Builder, call: &Call) -> Result<Value> {
    let x = call.input(0)?;
    let (is_low, grown) = (b.with("less", x, 0.0)?, b.map("exp", x)?);
    let curve = b.with("subtract", &grown, 1.0)?;
    let low = b.with("multiply", &curve, call.real("alpha", 1.0))?;
    b.choose(&is_low, &low, x)
}

/// As max(x, 0) + log(1 + exp(-|x|)), which cannot overflow.
fn softplus(b: &mut Builder, x: &Value) -> Result<Value> {
    let small = chain(b, &["abs", "neg", "exp"], x)?;
    let near_one = b.with("add", &small, 1.0)?;
    let (line, rest) = (b.map("relu", x)?, b.map("log", &near_one)?);
    b.pair("add", &line, &rest)
}

pub(super) fn swish(b: &mut Builder, x: &Value, alpha: f64) -> Result<Value> {
    let gate = b.with("multiply", x, alpha).and_then(|scaled| b.map("sigmoid", &scaled))?;
    b.pair("multiply", x, &gate)
}

fn gelu(b: &mut Builder, call: &Call) -> Result<Value> {
    match call.word("approximate", &["none", "tanh"])? {
        "none" => b.map("gelu", call.input(0)?),
        _ => gelu_by_tanh(b, call.input(0)?),
    }
}

pub(super) fn gelu_by_tanh(b: &mut Builder, x: &Value) -> Result<Value> {
    // (1 + tanh(t)) / 2 is sigmoid(2t), which does not cancel below zero.
    let (scale, square) = (2.0 * FRAC_2_PI.sqrt(), b.pair("multiply", x, x)?);
    let cubic = b.with("multiply", &square, 0.044715 * scale)?;
    let factor = b.with("add", &cubic, scale)?;
    let inner = b.pair("multiply", x, &factor)?;
    let gate = b.map("sigmoid", &inner)?;
    b.pair("multiply", x, &gate)
}

fn cast_node(b: &mut Builder, call: &Call, to: Element) -> Result<Value> {
    call.ignore(&["saturate", "round_mode"]);
    cast(b, call.input(0)?, to)
}

pub(super) fn cast(b: &mut Builder, x: &Value, to: Element) -> Result<Value> {
    let view = match to.dtype() {
        _ if x.element == to => x.view.clone(),
        None if let Some(half) = to.half() => b.rounded(x, half)?,
        None => return unsupported(format!("it casts to {to}")),
        Some(Dtype::I32 | Dtype::I64) if !x.element.is_float() => x.view.clone(),
        Some(dtype) => b.stored_as(x, dtype)?,
    };
    Ok(Value { element: to, view })
}
