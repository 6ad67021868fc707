//! Operators that pick elements by index.

use std::collections::HashMap;

use etalon_ops::recipe::Strided;

use super::arrays::resized;
use super::builder::Builder;
use super::{Call, Operator, Result, ensure, one, unsupported};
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
    ("ScatterND", |b, call| one(put_points(b, call))),
];

/// Indices into an axis of this size, with those that count from its end turned round.
pub(super) fn from_start(b: &mut Builder, indices: &Value, size: usize) -> Result<Value> {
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

/// The indices must be known, so that each slice of the result can be looked up instead.
fn put_points(b: &mut Builder, call: &Call) -> Result<Value> {
    /// Each is a few steps.
    const MOST_ROUNDS: usize = 1024;
    let (x, indices, updates) = (call.input(0)?, call.ranked(1, 1)?, call.input(2)?);
    let reduction = call.word("reduction", &["none", "add", "mean", "mul", "max", "min"])?;
    let op = match reduction {
        "none" => None,
        "add" | "mean" => Some("add"),
        "mul" => Some("multiply"),
        "max" => Some("maximum"),
        _ => Some("minimum"),
    };
    let (&depth, points) = indices.shape().split_last().expect("an axis");
    let fits = (1..=x.rank()).contains(&depth)
        && updates.shape() == [points, &x.shape()[depth..]].concat();
    ensure(fits, || "its indices and updates do not fit its data".to_owned())?;
    let (z, updates) = (b.flatten(x, depth)?, b.flatten(updates, points.len())?);
    // For each slice, the updates that go to it.
    let (slices, mut sources) = (z.shape()[0], HashMap::<usize, Vec<usize>>::new());
    for (update, point) in b.whole_numbers(indices, "indices")?.chunks(depth).enumerate() {
        let place = point.iter().zip(x.shape()).try_fold(0, |flat, (&index, &size)| {
            let is_inside = (-(size as i64)..size as i64).contains(&index);
            ensure(is_inside, || format!("it writes element {index} of {size}"))
                .map(|()| flat * size + index.rem_euclid(size as i64) as usize)
        })?;
        sources.entry(place).or_default().push(update);
    }
    let rounds = sources.values().map(Vec::len).max().unwrap_or(0);
    if rounds > MOST_ROUNDS {
        return unsupported(format!("it writes one element over {MOST_ROUNDS} times"));
    }
    // Those with most updates come first, so each round changes only some first ones, and no other slice.
    let mut written = Vec::from_iter(&sources);
    written.sort_by_key(|(slice, own)| (std::cmp::Reverse(own.len()), **slice));
    let (mut new, mut parts) =
        (b.take_by(&z, 0, &[written.len()], |at| *written[at].0)?, Vec::new());
    for round in 0..rounds {
        let count = written.partition_point(|(_, own)| own.len() > round);
        parts.push(new.part(0, count, new.shape()[0] - count));
        let update = b.take_by(&updates, 0, &[count], |at| written[at].1[round])?;
        new = op.map_or(Ok(update.clone()), |op| b.pair(op, &new.part(0, 0, count), &update))?;
    }
    new = b.concat(&Vec::from_iter([new].into_iter().chain(parts.into_iter().rev())), 0)?;
    if reduction == "mean" {
        let terms =
            b.constant(x.element, &[written.len(), 1], |at| 1.0 + written[at].1.len() as f64)?;
        new = b.pair("divide", &new, &terms)?;
    }
    let places = HashMap::<usize, usize>::from_iter(written.iter().map(|own| *own.0).zip(slices..));
    let all = b.concat(&[z, new], 0)?;
    let z = b.take_by(&all, 0, &[slices], |slice| places.get(&slice).copied().unwrap_or(slice))?;
    b.reshape(&z, x.shape())
}
