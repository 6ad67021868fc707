//! Operators that cut, join and repeat.

use super::arrays::resized;
use super::builder::Builder;
use super::call::all_settled;
use super::constants::sizes;
use super::{Call, Operator, Result, ensure, one, unsupported};
use crate::Element;
use crate::program::Value;

pub(super) const OPERATORS: &[Operator] = &[
    ("Concat", |b, call| one(b.concat(&call.inputs()?, call.axis(1, call.input(0)?.rank())?))),
    ("Pad", |b, call| one(pad(b, call))),
    ("Slice", |b, call| one(slice(b, call))),
    ("Tile", |b, call| {
        let (x, counts) = (call.input(0)?, sizes(&call.required(b, "repeats", 1)?)?);
        ensure(counts.len() == x.rank(), || "it needs a count for each axis".to_owned())?;
        one((0..x.rank()).try_fold(x.clone(), |x, axis| b.repeat(&x, axis, axis, counts[axis])))
    }),
    ("Trilu", |b, call| {
        let (x, is_upper) = (call.ranked(0, 2)?, call.flag("upper", true));
        let shift = call.optional(1).map_or(Ok(0.0), |k| b.single(k, "diagonal"))?;
        let (matrix, columns) = (&x.shape()[x.rank() - 2..], x.shape()[x.rank() - 1]);
        let stays = b.constant(Element::BOOL, matrix, |at| {
            let above = (at % columns) as f64 - (at / columns) as f64;
            f64::from(if is_upper { above >= shift } else { above <= shift })
        })?;
        one(b.choose_or(&stays, x, 0.0))
    }),
];

impl Builder {
    /// Makes an axis so many times as long: by all of it again if `place` is that axis, and by each
    /// element again if it is the next.
    pub(super) fn repeat(
        &mut self,
        x: &Value,
        axis: usize,
        place: usize,
        count: usize,
    ) -> Result<Value> {
        let wider = x.with_axes(&[place]);
        let all = resized(wider.shape(), place, count);
        self.fits(&all, x.view.dtype)?;
        self.reshape(&wider.broadcast(&all)?, &resized(x.shape(), axis, x.shape()[axis] * count))
    }
}

fn slice(b: &mut Builder, call: &Call) -> Result<Value> {
    let mut x = call.input(0)?.clone();
    let (starts, ends) = (call.required(b, "starts", 1)?, call.required(b, "ends", 2)?);
    let axes = call.list(b, "axes", 3)?.unwrap_or_else(|| (0..starts.len() as i64).collect());
    let steps = call.list(b, "steps", 4)?.unwrap_or_else(|| vec![1; starts.len()]);
    ensure(
        [&ends, &axes, &steps].iter().all(|list| list.len() == starts.len()) && !steps.contains(&0),
        || "it needs a start, an end and a step other than 0 for each axis".to_owned(),
    )?;
    for (at, axis) in all_settled(&axes, x.rank())?.into_iter().enumerate() {
        let size = x.shape()[axis] as i64;
        let step = steps[at].clamp(-size - 1, size + 1);
        let [start, end] =
            [starts[at], ends[at]].map(|place| if place < 0 { place + size } else { place });
        let (start, span) = match step > 0 {
            true => (start.clamp(0, size), end.clamp(0, size) - start.clamp(0, size)),
            false if size == 0 => (0, 0),
            false => (start.clamp(0, size - 1), start.clamp(0, size - 1) - end.clamp(-1, size - 1)),
        };
        let len = (span.max(0) as usize).div_ceil(step.unsigned_abs() as usize);
        x = b.slice(&x, axis, [start as usize, len], step as isize)?;
    }
    Ok(x)
}

fn pad(b: &mut Builder, call: &Call) -> Result<Value> {
    let (mut x, pads) = (call.input(0)?.clone(), call.required(b, "pads", 1)?);
    let mode = call.word("mode", &["constant", "edge", "reflect", "wrap"])?;
    let given = call.optional(2).filter(|value| value.view.count() > 0);
    let value = given.map_or(Ok(call.real("value", 0.0)), |value| b.single(value, "value"))?;
    let axes = call.list(b, "axes", 3)?.unwrap_or_else(|| (0..x.rank() as i64).collect());
    ensure(pads.len() == 2 * axes.len(), || "it needs two pads for each axis".to_owned())?;
    let mut sides = vec![[0; 2]; x.rank()];
    for (at, axis) in all_settled(&axes, x.rank())?.into_iter().enumerate() {
        let own = [pads[at], pads[at + axes.len()]];
        let [ahead, behind] = own.map(|pad| pad.min(0).unsigned_abs() as usize);
        let size = x.shape()[axis];
        if ahead.saturating_add(behind) > size {
            return unsupported(format!("it cuts more than axis {axis} has"));
        }
        x = x.part(axis, ahead, size - ahead - behind);
        sides[axis] = own.map(|pad| pad.max(0) as usize);
    }
    if mode == "constant" {
        return b.pad(&x, &sides, value);
    }
    for (axis, [before, after]) in sides.into_iter().enumerate().filter(|(_, own)| *own != [0, 0]) {
        let size = x.shape()[axis];
        ensure(size > 0, || format!("axis {axis} has nothing to pad with"))?;
        let (last, len) = (size as i64 - 1, size.saturating_add(before).saturating_add(after));
        x = b.take_by(&x, axis, &[len], |at| {
            let place = at as i64 - before as i64;
            (match mode {
                "edge" => place.clamp(0, last),
                "wrap" => place.rem_euclid(last + 1),
                _ => last - (place.rem_euclid((2 * last).max(1)) - last).abs(),
            }) as usize
        })?;
    }
    Ok(x)
}
