//! Operators whose results follow from shapes and attributes alone.

use super::builder::Builder;
use super::{Call, Operator, Result, Stop, ensure, one, unsupported};
use crate::program::Value;
use crate::{Element, data};

pub(super) const OPERATORS: &[Operator] = &[
    ("Constant", |b, call| one(constant(b, call))),
    ("ConstantOfShape", |b, call| {
        let shape = sizes(&call.required(b, "shape", 0)?)?;
        let Some(tensor) = call.attribute("value").and_then(|value| value.tensor.as_ref()) else {
            return one(b.filled(Element::F32, &shape, 0.0));
        };
        let value = b.stored(call.model, tensor)?;
        one(b.filled(value.element, &shape, b.single(&value, "value")?))
    }),
    ("Range", |b, call| one(range(b, call))),
    ("Shape", |b, call| {
        let (shape, rank) = (call.input(0)?.shape(), call.input(0)?.rank() as i64);
        let [start, end] = [call.int("start", 0), call.int("end", rank)]
            .map(|at| if at < 0 { at + rank } else { at }.clamp(0, rank) as usize);
        one(b.constant(Element::I64, &[end.saturating_sub(start)], |at| shape[start + at] as f64))
    }),
    ("Size", |b, call| one(b.filled(Element::I64, &[], call.input(0)?.view.count() as f64))),
];

pub(super) fn sizes(dims: &[i64]) -> Result<Vec<usize>> {
    data::sizes(dims).map_err(Stop::Invalid)
}

fn constant(b: &mut Builder, call: &Call) -> Result<Value> {
    if let Some(tensor) = call.attribute("value").and_then(|value| value.tensor.as_ref()) {
        b.stored(call.model, tensor)
    } else if let Some(list) = call.attribute("value_floats") {
        b.constant(Element::F32, &[list.floats.len()], |at| list.floats[at].into())
    } else if let Some(list) = call.ints("value_ints") {
        b.constant(Element::I64, &[list.len()], |at| list[at] as f64)
    } else if call.attribute("value_float").is_some() {
        b.filled(Element::F32, &[], call.real("value_float", 0.0))
    } else if call.attribute("value_int").is_some() {
        b.filled(Element::I64, &[], call.int("value_int", 0) as f64)
    } else {
        unsupported("its value is sparse, or text")
    }
}

fn range(b: &mut Builder, call: &Call) -> Result<Value> {
    call.ignore(&["stash_type"]);
    let element = call.input(0)?.element;
    b.number(call.input(0)?)?;
    let [start, limit, delta] = [0, 1, 2].map(|index| b.single(call.input(index)?, "range"));
    let (start, limit, delta) = (start?, limit?, delta?);
    ensure(delta != 0.0, || "its step is 0".to_owned())?;
    let count = ((limit - start) / delta).ceil() as usize;
    b.constant(element, &[count], |at| start + at as f64 * delta)
}
