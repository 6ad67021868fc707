//! Operators that pick elements by index.

use etalon_ops::recipe::Strided;

use super::arrays::resized;
use super::builder::Builder;
use super::{Call, Operator, Result, ensure, one};
use crate::program::Value;
use crate::{Element, view};

pub(super) const OPERATORS: &[Operator] = &[
    ("Gather", |b, call| {
        let x = call.input(0)?;
        let axis = call.axis(0, x.rank())?;
        let indices = from_start(b, call.input(1)?, x.shape()[axis])?;
        one(b.take(x, axis, &indices))
    }),
    ("GatherElements", |b, call| {
        let x = call.input(0)?;
        one(take_elements(b, x, call.axis(0, x.rank())?, call.input(1)?))
    }),
    ("GatherND", |b, call| one(take_points(b, call))),
];

/// Indices into an axis of this size, with those that count from its end turned round.
fn from_start(b: &mut Builder, indices: &Value, size: usize) -> Result<Value> {
    ensure(indices.element.is_integer(), || format!("its indices are of {}", indices.element))?;
    let (indices, size) = (Value { element: Element::I64, ..indices.clone() }, size as f64);
    let outside = b
        .program
        .values(&indices.view)
        .into_iter()
        .flatten()
        .find(|index| !(-size..size).contains(index));
    ensure(outside.is_none(), || {
        format!("it looks up element {} of {size}", outside.unwrap_or(0.0))
    })?;
    // A run may have the values of an input in other places, so all of its store counts.
    let (store, dtype) = (view::store(&indices.view), indices.view.dtype);
    let all: Strided = view::dense(store, dtype, &[b.program.stores[store].bytes / dtype.size()]);
    if b.program.values(&all).is_some_and(|all| all.iter().all(|&index| index >= 0.0)) {
        return Ok(indices);
    }
    let (is_negative, turned) = (b.with("less", &indices, 0.0)?, b.with("add", &indices, size)?);
    b.choose(&is_negative, &turned, &indices)
}

/// At each place, the element of x that is there but for its index along one axis.
pub(super) fn take_elements(
    b: &mut Builder,
    x: &Value,
    axis: usize,
    indices: &Value,
) -> Result<Value> {
    let shape = indices.shape();
    let fits = |at: usize| at == axis || shape[at] <= x.shape()[at];
    ensure(shape.len() == x.rank() && (0..x.rank()).all(fits), || {
        "its indices do not fit its data".to_owned()
    })?;
    let strides = view::dense(0, x.view.dtype, x.shape()).strides;
    let others = resized(shape, axis, 1);
    let bases = b.constant(Element::I64, &others, |flat| {
        let place = |(base, rest): (usize, usize), at: usize| {
            (base + rest % others[at] * strides[at] as usize, rest / others[at])
        };
        (0..others.len()).rev().fold((0, flat), place).0 as f64
    })?;
    let own = from_start(b, indices, x.shape()[axis])?;
    let places = b
        .with("multiply", &own, strides[axis] as f64)
        .and_then(|own| b.pair("add", &own, &bases))?;
    let flat = b.reshape(x, &[x.view.count()])?;
    b.take(&flat, 0, &places)
}

/// The last axis of the indices has a coordinate for each of the first axes of x after the batch's.
fn take_points(b: &mut Builder, call: &Call) -> Result<Value> {
    let (x, indices) = (call.input(0)?, call.ranked(1, 1)?);
    let (batch, last) = (call.int("batch_dims", 0) as usize, indices.rank() - 1);
    let end = batch.saturating_add(indices.shape()[last]);
    ensure(
        batch <= last && end <= x.rank() && x.shape()[..batch] == indices.shape()[..batch],
        || "its indices do not fit its data".to_owned(),
    )?;
    let items = [&x.shape()[..batch], &vec![1; indices.rank() - batch]].concat();
    let mut places = b.constant(Element::I64, &items, |item| item as f64)?;
    for (coordinate, &size) in x.shape()[batch..end].iter().enumerate() {
        let own = from_start(b, &indices.part(last, coordinate, 1), size)?;
        places = b
            .with("multiply", &places, size as f64)
            .and_then(|outer| b.pair("add", &outer, &own))?;
    }
    let places = b.reshape(&places, &indices.shape()[..last])?;
    let rows = b.reshape(x, &[&[x.shape()[..end].iter().product()], &x.shape()[end..]].concat())?;
    b.take(&rows, 0, &places)
}
