//! Convolutions over one to three axes, transposed ones, and the short-time Fourier transform.

use std::f64::consts::TAU;

use etalon_ops::join;
use etalon_ops::recipe::Strided;

use super::builder::Builder;
use super::constants::sizes;
use super::linear::layer;
use super::window::{Slide, image};
use super::{Call, Layouts, Operator, Result, ensure, one, unsupported};
use crate::program::Value;
use crate::shape_text;

pub(super) const OPERATORS: &[Operator] = &[
    ("Conv", |b, call| one(convolution(b, call))),
    ("ConvTranspose", |b, call| one(transposed(b, call))),
    ("STFT", |b, call| one(fourier(b, call))),
];

/// x, w, the groups and the kernel's sizes. `channels` gives those that w takes, from its shape and the groups.
fn operands<'a>(
    call: &'a Call,
    most_axes: usize,
    channels: fn(&[usize], usize) -> usize,
) -> Result<(&'a Value, &'a Value, usize, Vec<i64>)> {
    call.ignore(&["kernel_shape"]);
    let (x, w, groups) = (call.ranked(0, 3)?, call.input(1)?, sizes(&[call.int("group", 1)])?[0]);
    if x.rank() - 2 > most_axes {
        return unsupported(format!(
            "it is over {} axes, and at most {most_axes} are lowered",
            x.rank() - 2
        ));
    }
    ensure(w.rank() == x.rank() && channels(w.shape(), groups) == x.shape()[1], || {
        let [x, w] = [x, w].map(|own| shape_text(own.shape()));
        format!("weights of {w}, in {groups} groups, do not fit an input of {x}")
    })?;
    Ok((x, w, groups, w.shape()[2..].iter().map(|&size| size as i64).collect()))
}

impl Builder {
    /// With four axes: a signal is an image of one row.
    fn as_images(&mut self, x: &Value) -> Result<Strided> {
        Ok(self.float(x)?.with_axes(if x.rank() == 3 { &[2] } else { &[] }))
    }

    /// The parameters of a `conv2d` that slides so over some images.
    fn window_params(
        &self,
        images: &Strided,
        slides: &[Slide],
        groups: usize,
        filters: usize,
    ) -> String {
        let dilations = [1].into_iter().chain(slides.iter().map(|slide| slide.dilation));
        format!(
            "{}/{}/dilation={}/groups={groups}/filters={filters}",
            image(images, self.layouts == Layouts::Free),
            Slide::params(slides),
            join(dilations.skip(slides.len() - 1), "x"),
        )
    }

    /// Over one axis or two.
    fn convolve(
        &mut self,
        [x, w]: [&Value; 2],
        bias: Option<&Value>,
        slides: &[Slide],
        groups: usize,
    ) -> Result<Value> {
        let (images, filters) = (self.as_images(x)?, self.as_images(w)?);
        let params = self.window_params(&images, slides, groups, w.shape()[0]);
        let z = layer(self, "conv2d", &params, [&images, &filters], bias)?;
        Ok(x.like(if x.rank() == 3 { z.permuted(&[0, 1, 3]) } else { z }))
    }
}

pub(super) fn convolution(b: &mut Builder, call: &Call) -> Result<Value> {
    let (x, w, groups, kernel) = operands(call, 3, |w, groups| w[1].saturating_mul(groups))?;
    let slides = Slide::all(call, &x.shape()[2..], kernel, false)?;
    let &[batch, channels, _, height, width] = x.shape() else {
        return b.convolve([x, w], call.optional(2), &slides, groups);
    };
    // A volume's slices are a batch of images, and each slice of the kernel adds its own convolution of them.
    let (depth, mut sum) = (slides[0], None);
    let order: &[usize] =
        if b.layouts == Layouts::Free { &[0, 2, 3, 4, 1] } else { &[0, 2, 1, 3, 4] };
    let padded =
        b.row_major(&x.permuted(order)).and_then(|x| b.pad_axis(&x, 1, depth.pads, 0.0))?;
    let padded = padded.permuted(&crate::view::inverse(order)).permuted(&[0, 2, 1, 3, 4]);
    for tap in 0..depth.kernel {
        let slices =
            b.slice(&padded, 1, [tap * depth.dilation, depth.count], depth.stride as isize)?;
        let images = b.reshape(&slices, &[batch * depth.count, channels, height, width])?;
        let filters = w.part(2, tap, 1).permuted(&[0, 1, 3, 4]);
        let own = b.convolve(
            [&images, &filters],
            call.optional(2).filter(|_| tap == 0),
            &slides[1..],
            groups,
        )?;
        sum = Some(sum.map_or(Ok(own.clone()), |sum| b.pair("add", &own, &sum))?);
    }
    let sum = sum.expect("a tap");
    Ok(b.reshape(&sum, &[&[batch, depth.count], &sum.shape()[1..]].concat())?
        .permuted(&[0, 2, 1, 3, 4]))
}

/// It is the gradient of a convolution's input.
fn transposed(b: &mut Builder, call: &Call) -> Result<Value> {
    let (x, w, groups, kernel) = operands(call, 2, |w, _| w[0])?;
    let all = Slide::transposed(call, &x.shape()[2..], kernel)?;
    let slides = Vec::from_iter(all.iter().map(|own| own.slide));
    let mut shape = vec![x.shape()[0], w.shape()[1].saturating_mul(groups)];
    shape.extend(all.iter().map(|own| own.size));
    let like = b.filled(x.element, &shape, 0.0).and_then(|z| b.as_images(&z))?;
    let (gradient, filters) = (b.as_images(x)?, b.as_images(w)?);
    let weights = if filters.is_constant { "constant" } else { "variable" };
    let params = format!(
        "{}/grad=input/weights={weights}",
        b.window_params(&like, &slides, groups, w.shape()[0])
    );
    let z = b.emit_one("conv2d", &params, &[("dz", &gradient), ("w", &filters)])?;
    let z = x.like(if x.rank() == 3 { z.permuted(&[0, 1, 3]) } else { z });
    let z = b.pad(
        &z,
        &Vec::from_iter([[0; 2]; 2].into_iter().chain(all.iter().map(|own| [0, own.zeros]))),
        0.0,
    )?;
    let Some(bias) = call.optional(2) else { return Ok(z) };
    let bias = b.reshape(bias, &[&shape[1..2], &vec![1; all.len()]].concat())?;
    b.pair("add", &z, &bias)
}

/// Each frame times the matrix of the discrete Fourier transform, which has the window in it.
fn fourier(b: &mut Builder, call: &Call) -> Result<Value> {
    let (x, window) = (call.ranked(0, 2)?, call.optional(2));
    let (batch, len, parts) = (x.shape()[0], x.shape()[1], x.shape().get(2).copied().unwrap_or(1));
    let hop = b.single(call.input(1)?, "frame step")? as usize;
    let frame = call.optional(3).map(|own| b.single(own, "frame length")).transpose()?;
    let frame = frame.map(|own| own as usize).or(window.map(|own| own.view.count())).unwrap_or(len);
    ensure(
        hop > 0
            && (1..=len).contains(&frame)
            && (1..=2).contains(&parts)
            && window.is_none_or(|own| own.shape() == [frame]),
        || {
            format!(
                "frames of {frame}, {hop} apart, do not fit its window and its signal of {}",
                shape_text(x.shape())
            )
        },
    )?;
    let (frames, bins) =
        ((len - frame) / hop + 1, if call.flag("onesided", true) { frame / 2 + 1 } else { frame });
    let mut basis = b.constant(x.element, &[frame, parts, bins, 2], |at| {
        let (bin, is_imaginary, part, time) =
            (at / 2 % bins, at % 2, at / (2 * bins) % parts, at / (2 * bins * parts));
        let (sin, cos) = (TAU * (bin * time % frame) as f64 / frame as f64).sin_cos();
        [[cos, -sin], [sin, cos]][part][is_imaginary]
    })?;
    if let Some(window) = window {
        basis = b.pair("multiply", &basis, &window.with_axes(&[1, 2, 3]))?;
    }
    let (signal, basis) = (b.row_major(x)?, b.reshape(&basis, &[frame * parts, 2 * bins])?);
    let (shape, strides) = (
        vec![batch, frames, frame * parts],
        [len * parts, hop.min(len) * parts, 1].map(|own| own as isize),
    );
    let framed = x.like(Strided { shape, strides: strides.into(), ..signal.view });
    let spectra = b.row_major(&framed).and_then(|framed| b.matmul(&framed, &basis, None))?;
    b.reshape(&spectra, &[batch, frames, bins, 2])
}
