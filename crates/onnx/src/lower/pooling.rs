//! The largest or the mean of each window.

use super::builder::Builder;
use super::lookup::take_elements;
use super::window::Slide;
use super::{Call, Operator, Result, one, unsupported};
use crate::Element;
use crate::program::Value;

pub(super) const OPERATORS: &[Operator] = &[
    ("AveragePool", |b, call| one(average(b, call))),
    ("MaxPool", largest),
    ("GlobalAveragePool", |b, call| one(global(b, call.ranked(0, 3)?, "avg_pool", "mean"))),
    ("GlobalMaxPool", |b, call| one(global(b, call.ranked(0, 3)?, "max_pool", "reduce_max"))),
];

fn global(b: &mut Builder, x: &Value, pool: &str, reduction: &str) -> Result<Value> {
    match x.rank() {
        4 => in_one_step(b, x, pool, ""),
        rank => b.reduce(reduction, x, &Vec::from_iter(2..rank)),
    }
}

fn in_one_step(b: &mut Builder, x: &Value, op: &str, params: &str) -> Result<Value> {
    let real = if op == "max_pool" { b.real(x)? } else { b.float(x)? };
    let images = real.with_axes(if x.rank() == 3 { &[2] } else { &[] });
    let z = b.emit_one(op, &format!("{}/{params}", b.image(&images)), &[("x", &images)])?;
    Ok(x.like(if x.rank() == 3 { z.permuted(&[0, 1, 3]) } else { z }))
}

fn slides(call: &Call, x: &Value) -> Result<Vec<Slide>> {
    let kernel = call.ints("kernel_shape").unwrap_or_default();
    Slide::all(call, &x.shape()[2..], kernel, call.flag("ceil_mode", false))
}

/// Whether the ops of the registry have such windows.
fn is_usual(slides: &[Slide]) -> bool {
    let is_usual = |slide: &Slide| {
        slide.dilation == 1 && slide.pads[0].max(slide.pads[1] + slide.overhang) < slide.kernel
    };
    slides.len() <= 2 && slides.iter().all(is_usual)
}

/// x with two axes in place of one: the windows, and the taps of each. Outside x those are `fill`.
fn windows(b: &mut Builder, x: &Value, axis: usize, slide: Slide, fill: f64) -> Result<Value> {
    let padded = b.pad_axis(x, axis, [slide.pads[0], slide.pads[1] + slide.overhang], fill)?;
    let place = |at: usize| at / slide.kernel * slide.stride + at % slide.kernel * slide.dilation;
    b.take_by(&padded, axis, &[slide.count, slide.kernel], place)
}

/// Drops the axis of the taps, which has been reduced.
fn without(x: &Value, axis: usize) -> Value {
    x.permuted(&Vec::from_iter((0..x.rank()).filter(|&own| own != axis)))
}

fn average(b: &mut Builder, call: &Call) -> Result<Value> {
    let (x, counts_pads) = (call.ranked(0, 3)?, call.flag("count_include_pad", false));
    let slides = slides(call, x)?;
    // ONNX Runtime and PyTorch leave out of the count what sticks out of the padding, and so does this.
    // ONNX's own test in three dimensions counts it.
    let is_disputed = counts_pads && slides.iter().any(|slide| slide.overhang > 0);
    if is_disputed && slides.len() > 2 {
        return unsupported("runtimes disagree on ceil_mode with count_include_pad in 3-D");
    }
    if is_usual(&slides) && !is_disputed {
        return in_one_step(
            b,
            x,
            "avg_pool",
            &format!("{}/count_pad={counts_pads}", Slide::params(&slides)),
        );
    }
    (2..).zip(slides).try_fold(x.clone(), |x, (axis, slide)| {
        let ([before, after], size) = (slide.pads, x.shape()[axis]);
        let counted = if counts_pads { 0..before + size + after } else { before..before + size };
        let shape = [&[slide.count][..], &vec![1; x.rank() - axis - 1]].concat();
        let counts = b.constant(x.element, &shape, |window| {
            let places = (0..slide.kernel).map(|tap| window * slide.stride + tap * slide.dilation);
            places.filter(|place| counted.contains(place)).count() as f64
        })?;
        let sums =
            windows(b, &x, axis, slide, 0.0).and_then(|taps| b.along("sum", &taps, &[axis + 1]))?;
        b.pair("divide", &without(&sums, axis + 1), &counts)
    })
}

fn largest(b: &mut Builder, call: &Call) -> Result<Vec<Value>> {
    let (mut x, by_columns) = (call.ranked(0, 3)?.clone(), call.flag("storage_order", false));
    let slides = slides(call, &x)?;
    if is_usual(&slides) && !call.wants(1) {
        return one(in_one_step(b, &x, "max_pool", &Slide::params(&slides)));
    }
    let mut order = Vec::from_iter(0..x.rank());
    if by_columns {
        order[2..].reverse();
    }
    let numbered =
        |b: &mut Builder| b.constant(Element::I64, x.permuted(&order).shape(), |at| at as f64);
    let mut places =
        call.wants(1).then(|| numbered(b)).transpose()?.map(|places| places.permuted(&order));
    // From the last axis on, so that the first of equal elements is found.
    for (axis, slide) in (2..x.rank()).zip(slides).rev() {
        let taps = windows(b, &x, axis, slide, f64::NEG_INFINITY)?;
        x = without(&b.along("reduce_max", &taps, &[axis + 1])?, axis + 1);
        if let Some(places) = &mut places {
            let (all, best) =
                (windows(b, places, axis, slide, -1.0)?, b.along("argmax", &taps, &[axis + 1])?);
            *places = without(&take_elements(b, &all, axis + 1, &best)?, axis + 1);
        }
    }
    Ok([x].into_iter().chain(places).collect())
}
