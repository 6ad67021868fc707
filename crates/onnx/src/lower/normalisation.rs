//! Operators that scale x by statistics of itself.

use etalon_ops::recipe::Strided;

use super::builder::Builder;
use super::constants::sizes;
use super::elementwise::cast;
use super::{Call, Operator, Result, ensure, one, unsupported};
use crate::program::{Value, epsilon_text, number_text};

pub(super) const OPERATORS: &[Operator] = &[
    ("BatchNormalization", batch),
    ("GroupNormalization", |b, call| {
        one(grouped(b, call, sizes(&[call.int("num_groups", 0)])?[0]))
    }),
    ("InstanceNormalization", |b, call| one(grouped(b, call, call.ranked(0, 2)?.shape()[1]))),
    ("LayerNormalization", layer),
    ("LRN", |b, call| {
        let x = call.ranked(0, 2)?;
        let images = as_images(b, x)?;
        let [alpha, beta, k] = [("alpha", 1e-4), ("beta", 0.75), ("bias", 1.0)]
            .map(|(name, usual)| number_text(images.dtype, call.real(name, usual)));
        let params = format!(
            "{}/window={}/alpha={alpha}/beta={beta}/k={k}",
            b.image(&images),
            call.int("size", 0)
        );
        let z = b.emit_one("lrn", &params, &[("x", &images)])?;
        one(b.reshape(&x.like(z), x.shape()))
    }),
    ("RMSNormalization", |b, call| {
        let (x, scale) = (call.input(0)?, call.input(1)?);
        let axes = Vec::from_iter(call.axis(-1, x.rank())?..x.rank());
        let mean =
            b.pair("multiply", x, x).and_then(|squares| b.reduce("mean", &squares, &axes))?;
        let root = b.with("add", &mean, epsilon(call)).and_then(|mean| b.map("sqrt", &mean))?;
        let z = b.pair("divide", x, &root).and_then(|z| cast(b, &z, scale.element))?;
        one(b.pair("multiply", &z, scale))
    }),
];

fn epsilon(call: &Call) -> f64 {
    epsilon_or(call, 1e-5)
}

pub(super) fn epsilon_or(call: &Call, usual: f64) -> f64 {
    call.ignore(&["stash_type"]);
    call.real("epsilon", usual)
}

/// With four axes, of which the first two are those of x.
fn as_images(b: &mut Builder, x: &Value) -> Result<Strided> {
    let rest = x.shape()[2..].iter().product();
    let images = if x.rank() == 4 {
        x.clone()
    } else {
        b.reshape(x, &[x.shape()[0], x.shape()[1], 1, rest])?
    };
    b.float(&images)
}

fn batch(b: &mut Builder, call: &Call) -> Result<Vec<Value>> {
    let (x, momentum) = (call.ranked(0, 1)?, call.real("momentum", 0.9));
    let is_training = call.flag("training_mode", false);
    if !call.flag("spatial", true) {
        return unsupported("it has statistics for each pixel");
    }
    let images = as_images(b, &x.with_axes(if x.rank() == 1 { &[1] } else { &[] }))?;
    let given = [1, 2, 3, 4]
        .map(|index| cast(b, call.input(index)?, x.element).and_then(|own| b.float(&own)));
    let given = given.into_iter().collect::<Result<Vec<_>>>()?;
    let named =
        ["x", "w", "b", "mean", "variance"].into_iter().zip([&images].into_iter().chain(&given));
    let statistics = if is_training { "batch" } else { "running" };
    let epsilon = epsilon_text(images.dtype, epsilon(call));
    let params = format!("{}/statistics={statistics}/epsilon={epsilon}", b.image(&images));
    let made = b.emit("batch_norm", &params, &Vec::from_iter(named))?;
    let mut outputs = vec![b.reshape(&x.like(made[0].clone()), x.shape())?];
    for (new, old) in made[1..].iter().zip(&given[2..]) {
        let old = b.with("multiply", &x.like(old.clone()), momentum)?;
        let new = b.with("multiply", &x.like(new.clone()), 1.0 - momentum)?;
        outputs.push(b.pair("add", &old, &new)?);
    }
    Ok(outputs)
}

/// z, the means and the variances of the rows of a matrix. Where there is no scale or shift, that
/// changes nothing.
pub(super) fn of_rows(
    b: &mut Builder,
    x: &Value,
    affine: [Option<Value>; 2],
    epsilon: f64,
) -> Result<Vec<Value>> {
    let (rows, columns) = (b.float(x)?, x.shape()[1]);
    let mut or = |given: Option<Value>, usual| {
        let row = given.map_or_else(|| b.filled(x.element, &[columns], usual), Ok)?;
        b.reshape(&row, &[columns]).and_then(|row| b.float(&row))
    };
    let [scale, shift] = affine;
    let (scale, shift) = (or(scale, 1.0)?, or(shift, 0.0)?);
    let params =
        format!("shape={}x{columns}/epsilon={}", x.shape()[0], epsilon_text(rows.dtype, epsilon));
    let made = b.emit("layer_norm", &params, &[("x", &rows), ("w", &scale), ("b", &shift)])?;
    Ok(made.into_iter().map(|view| x.like(view)).collect())
}

fn layer(b: &mut Builder, call: &Call) -> Result<Vec<Value>> {
    let (x, epsilon) = (call.input(0)?, epsilon(call));
    let axis = call.axis(-1, x.rank())?;
    let (row, affine) = (&x.shape()[axis..], [Some(call.input(1)?), call.optional(2)]);
    let is_per_row = affine.iter().flatten().all(|own| own.rank() <= row.len());
    let [scale, shift] =
        affine.map(|own| own.filter(|_| is_per_row).map(|own| own.broadcast(row)).transpose());
    let made = b.flatten(x, axis).and_then(|rows| of_rows(b, &rows, [scale?, shift?], epsilon))?;
    let mut z = b.reshape(&made[0], x.shape())?;
    for (op, own) in ["multiply", "add"].into_iter().zip(affine).filter(|_| !is_per_row) {
        z = own.map_or(Ok(z.clone()), |own| b.pair(op, &z, &own.broadcast(x.shape())?))?;
    }
    let kept = [&x.shape()[..axis], &vec![1; row.len()]].concat();
    let root = b.with("add", &made[2], epsilon).and_then(|sum| b.map("sqrt", &sum))?;
    let mut outputs = vec![z];
    for moment in [made[1].clone(), b.map("reciprocal", &root)?] {
        // These are of `stash_type`, whatever x is.
        let moment = cast(b, &moment, crate::Element(call.int("stash_type", 1) as i32))?;
        outputs.push(b.reshape(&moment, &kept)?);
    }
    Ok(outputs)
}

fn grouped(b: &mut Builder, call: &Call, groups: usize) -> Result<Value> {
    let x = call.ranked(0, 2)?;
    let (batch, channels) = (x.shape()[0], x.shape()[1]);
    ensure(groups > 0 && channels.is_multiple_of(groups), || {
        format!("{channels} channels are not in {groups} groups")
    })?;
    let rest: usize = x.shape()[2..].iter().product();
    let rows = b.reshape(x, &[batch * groups, channels / groups * rest])?;
    let mut z = of_rows(b, &rows, [None, None], epsilon(call))?.swap_remove(0);
    for (op, own) in [("multiply", call.input(1)?), ("add", call.input(2)?)] {
        // Opset 18 had one for each group, and later ones have one for each channel.
        let parts = if own.view.count() == groups { groups } else { channels };
        let (all, own) = (
            b.reshape(&z, &[batch, parts, channels / parts * rest])?,
            b.reshape(own, &[parts, 1])?,
        );
        z = b.pair(op, &all, &own)?;
    }
    b.reshape(&z, x.shape())
}
