//! Operators that only see the same elements in another way.

use super::arrays::common_shape;
use super::builder::Builder;
use super::call::all_settled;
use super::constants::sizes;
use super::{Call, IS_RANDOM, Operator, Result, ensure, one, unsupported};
use crate::program::Value;
use crate::{Element, shape_text};

pub(super) const OPERATORS: &[Operator] = &[
    ("Identity", |_, call| one(call.input(0).cloned())),
    ("Dropout", dropout),
    ("Reshape", |b, call| one(reshape(b, call))),
    ("Flatten", |b, call| {
        let x = call.input(0)?;
        let is_end = call.int("axis", 1) == x.rank() as i64;
        one(b.flatten(x, if is_end { x.rank() } else { call.axis(1, x.rank())? }))
    }),
    ("Squeeze", |b, call| {
        let x = call.input(0)?;
        let axes = call.list(b, "axes", 1)?.map(|axes| all_settled(&axes, x.rank())).transpose()?;
        let stays =
            |axis: &usize| axes.as_ref().map_or(x.shape()[*axis] != 1, |axes| !axes.contains(axis));
        one(b.reshape(x, &Vec::from_iter((0..x.rank()).filter(stays).map(|axis| x.shape()[axis]))))
    }),
    ("Unsqueeze", |b, call| {
        let (x, axes) = (call.input(0)?, call.required(b, "axes", 1)?);
        let mut places = all_settled(&axes, x.rank() + axes.len())?;
        places.sort_unstable();
        Ok(vec![x.with_axes(&places)])
    }),
    ("Transpose", |_, call| {
        let x = call.input(0)?;
        let order = call.ints("perm").unwrap_or_else(|| (0..x.rank() as i64).rev().collect());
        ensure(order.len() == x.rank(), || format!("{order:?} is no order of {} axes", x.rank()))?;
        Ok(vec![x.permuted(&all_settled(&order, x.rank())?)])
    }),
    ("Expand", |b, call| {
        let x = call.input(0)?;
        let shape = common_shape(&[x.shape(), &sizes(&call.required(b, "shape", 1)?)?])?;
        b.fits(&shape, x.view.dtype)?;
        one(x.broadcast(&shape))
    }),
    ("Split", split),
];

fn dropout(b: &mut Builder, call: &Call) -> Result<Vec<Value>> {
    call.ignore(&["seed", "ratio"]);
    let x = call.input(0)?;
    let given =
        |index, usual| call.optional(index).map_or(Ok(usual), |value| b.single(value, "mode"));
    if given(2, 0.0)? != 0.0 && given(1, 0.5)? != 0.0 {
        return unsupported(format!("in training {IS_RANDOM}"));
    }
    let mask = if call.opset < 10 { x.element } else { Element::BOOL };
    Ok(vec![x.clone(), b.filled(mask, x.shape(), 1.0)?])
}

fn reshape(b: &mut Builder, call: &Call) -> Result<Value> {
    let (x, mut asked) = (call.input(0)?, call.required(b, "shape", 1)?);
    if !call.flag("allowzero", false) {
        let copied = asked.iter_mut().zip(x.shape()).filter(|(size, _)| **size == 0);
        copied.for_each(|(size, &own)| *size = own as i64);
    }
    if let Some(open) = asked.iter().position(|&size| size == -1) {
        let others = asked.iter().fold(-1, |count: i64, &size| count.saturating_mul(size));
        let count = x.view.count() as i64;
        ensure(others > 0 && count % others == 0, || {
            format!("{} cannot be reshaped to {asked:?}", shape_text(x.shape()))
        })?;
        asked[open] = count / others;
    }
    b.reshape(x, &sizes(&asked)?)
}

fn split(b: &mut Builder, call: &Call) -> Result<Vec<Value>> {
    call.ignore(&["num_outputs"]);
    let (x, parts) = (call.input(0)?, call.outputs());
    let axis = call.axis(0, x.rank())?;
    let (size, even) = (x.shape()[axis], x.shape()[axis].div_ceil(parts));
    let lengths = match call.list(b, "split", 1)? {
        Some(lengths) => sizes(&lengths)?,
        None => (0..parts).map(|part| size.saturating_sub(part * even).min(even)).collect(),
    };
    let total = lengths.iter().copied().fold(0, usize::saturating_add);
    ensure(total == size && lengths.len() == parts, || {
        format!("{size} elements cannot be split into {parts} parts of {lengths:?}")
    })?;
    let starts = lengths.iter().scan(0, |next, len| Some(std::mem::replace(next, *next + len)));
    Ok(starts.zip(&lengths).map(|(start, &len)| x.part(axis, start, len)).collect())
}
