//! Operators that change the resolution of an image.

use std::ops::RangeInclusive;

use etalon_core::Dtype;
use etalon_ops::join;

use super::builder::Builder;
use super::call::all_settled;
use super::constants::sizes;
use super::{Call, Operator, Result, Stop, ensure, one};
use crate::program::Value;
use crate::{Element, view};

pub(super) const OPERATORS: &[Operator] = &[
    ("DepthToSpace", |b, call| {
        let ([n, c, h, w], s) = blocks(call)?;
        let (split, order) = match call.word("mode", &["DCR", "CRD"])? {
            "DCR" => ([n, s, s, c / (s * s), h, w], [0, 3, 4, 1, 5, 2]),
            _ => ([n, c / (s * s), s, s, h, w], [0, 1, 4, 2, 5, 3]),
        };
        let x = b.reshape(call.input(0)?, &split)?.permuted(&order);
        one(b.reshape(&x, &[n, c / (s * s), h * s, w * s]))
    }),
    ("Resize", |b, call| one(resize(b, call))),
    ("SpaceToDepth", |b, call| {
        let ([n, c, h, w], s) = blocks(call)?;
        let order = match call.word("mode", &["DCR", "CRD"])? {
            "DCR" => [0, 3, 5, 1, 2, 4],
            _ => [0, 1, 3, 5, 2, 4],
        };
        let x = b.reshape(call.input(0)?, &[n, c, h / s, s, w / s, s])?.permuted(&order);
        one(b.reshape(&x, &[n, c * s * s, h / s, w / s]))
    }),
];

/// The shape of x, and the side of a block.
fn blocks(call: &Call) -> Result<([usize; 4], usize)> {
    let side = call.int("blocksize", 0);
    ensure((1..=1 << 15).contains(&side), || format!("its blocksize is {side}"))?;
    let shape = call.input(0)?.shape().try_into();
    Ok((shape.map_err(|_| Stop::Invalid("its input needs 4 axes".to_owned()))?, side as usize))
}

/// How one axis is resized.
#[derive(Clone, Copy)]
struct Stretch {
    axis: usize,
    from: usize,
    to: usize,
    /// As a fraction, so that a ratio of sizes rounds no tie away.
    scale: [f64; 2],
    /// The ends of the region that is kept, as shares of the axis.
    region: [f64; 2],
}

const TRANSFORMATIONS: [&str; 7] = [
    "half_pixel",
    "half_pixel_symmetric",
    "pytorch_half_pixel",
    "align_corners",
    "asymmetric",
    "tf_half_pixel_for_nn",
    "tf_crop_and_resize",
];

impl Stretch {
    /// Where an element of the result lies in x.
    fn source(self, transformation: &str, at: usize) -> f64 {
        let (at, from, to, [start, end]) =
            (at as f64, self.from as f64, self.to as f64, self.region);
        let back = |place: f64| place * self.scale[1] / self.scale[0];
        match transformation {
            "pytorch_half_pixel" | "align_corners" if self.to == 1 => 0.0,
            "tf_crop_and_resize" if self.to == 1 => (start + end) * (from - 1.0) / 2.0,
            "tf_crop_and_resize" => {
                start * (from - 1.0) + at * (end - start) * (from - 1.0) / (to - 1.0)
            }
            "align_corners" => at * (from - 1.0) / (to - 1.0),
            "asymmetric" => back(at),
            "tf_half_pixel_for_nn" => back(at + 0.5),
            "half_pixel_symmetric" => (from - back(to)) / 2.0 + back(at + 0.5) - 0.5,
            _ => back(at + 0.5) - 0.5,
        }
    }

    fn inside(self, place: f64) -> usize {
        place.clamp(0.0, self.from as f64 - 1.0) as usize
    }
}

/// Those that change anything, with the ones that shrink most first.
fn stretches(b: &Builder, call: &Call, is_cropped: bool) -> Result<Vec<Stretch>> {
    let x = call.input(0)?;
    let given = |index: usize, what| {
        call.optional(index)
            .filter(|own| own.view.count() > 0)
            .map(|own| b.numbers(own, what))
            .transpose()
    };
    let axes = all_settled(
        &call.ints("axes").unwrap_or_else(|| (0..x.rank() as i64).collect()),
        x.rank(),
    )?;
    let (scales, lengths) =
        (given(if call.opset < 11 { 1 } else { 2 }, "scales")?, given(3, "sizes")?);
    let region = if is_cropped { given(1, "region")? } else { None };
    let listed = lengths.as_ref().or(scales.as_ref()).map_or(0, Vec::len);
    ensure(listed == axes.len() && region.iter().all(|ends| ends.len() == 2 * listed), || {
        "it needs a scale or a size for each axis".to_owned()
    })?;
    let from = |at: usize| x.shape()[axes[at]] as f64;
    let ratios = || lengths.iter().flatten().enumerate().map(|(at, length)| length / from(at));
    let common =
        match call.word("keep_aspect_ratio_policy", &["stretch", "not_larger", "not_smaller"])? {
            "not_larger" => ratios().reduce(f64::min),
            "not_smaller" => ratios().reduce(f64::max),
            _ => None,
        };
    let mut all = Vec::new();
    for (at, &axis) in axes.iter().enumerate() {
        let (scale, to) = match (common, &lengths, &scales) {
            (Some(scale), ..) => ([scale, 1.0], (scale * from(at)).round()),
            (_, Some(lengths), _) => ([lengths[at], from(at)], lengths[at]),
            (.., scales) => {
                scales.as_ref().map(|own| ([own[at], 1.0], own[at] * from(at))).unwrap_or_default()
            }
        };
        let (to, region) = (
            sizes(&[to as i64])?[0],
            region.as_ref().map_or([0.0, 1.0], |ends| [ends[at], ends[at + listed]]),
        );
        ensure(to == 0 || from(at) > 0.0, || format!("axis {axis} has nothing to resize"))?;
        let is_same = to == x.shape()[axis] && scale[0] == scale[1] && region == [0.0, 1.0];
        all.extend((!is_same).then_some(Stretch {
            axis,
            from: x.shape()[axis],
            to,
            scale,
            region,
        }));
    }
    // The last axis to grow makes most elements, and an outer one has the longest rows.
    all.reverse();
    all.sort_by(|a, b| (a.scale[0] / a.scale[1]).total_cmp(&(b.scale[0] / b.scale[1])));
    Ok(all)
}

/// A linear or a cubic filter.
#[derive(Clone, Copy)]
struct Filter {
    /// Keys' `a`, if it is cubic.
    cubic: Option<f64>,
    antialias: bool,
    excludes_outside: bool,
}

impl Filter {
    fn weight(self, distance: f64) -> f64 {
        match (self.cubic, distance.abs()) {
            (None, d) => (1.0 - d).max(0.0),
            (Some(a), d @ ..=1.0) => ((a + 2.0) * d - (a + 3.0)) * d * d + 1.0,
            (Some(a), d) => a * (d - 1.0) * (2.0 - d).max(0.0).powi(2),
        }
    }

    /// How much wider it is than usual, and its taps from the element at or before a source.
    fn footprint(self, stretch: Stretch) -> (f64, RangeInclusive<i64>) {
        let widening =
            if self.antialias { (stretch.scale[1] / stretch.scale[0]).max(1.0) } else { 1.0 };
        let reach = (widening * if self.cubic.is_some() { 2.0 } else { 1.0 }).ceil() as i64;
        (widening, 1 - reach..=reach)
    }

    /// As one step of `resample`.
    fn apply(self, b: &mut Builder, x: &Value, stretch: Stretch, sources: &[f64]) -> Result<Value> {
        let (widening, taps) = self.footprint(stretch);
        let shape = [stretch.to, 2 * *taps.end() as usize];
        b.fits(&shape, x.view.dtype)?;
        let (mut places, mut weights) = (Vec::new(), Vec::new());
        for source in sources {
            let own = taps.clone().map(|tap| source.floor() + tap as f64);
            let counts =
                |place: f64| !self.excludes_outside || (0.0..stretch.from as f64).contains(&place);
            let weight =
                |place: f64| f64::from(counts(place)) * self.weight((place - source) / widening);
            let total = own.clone().map(weight).sum::<f64>().max(f64::MIN_POSITIVE);
            places.extend(own.clone().map(|place| stretch.inside(place)));
            weights.extend(own.map(|place| weight(place) / total));
        }
        b.in_memory_order(x, stretch.axis, |b, x, axis| {
            let indices = b.constant(Element::I64, &shape, |at| places[at] as f64)?;
            let w = b.constant(x.element, &shape, |at| weights[at])?;
            let (real, w, indices) =
                (b.float(x)?, b.float(&w)?, b.stored_as(&indices, Dtype::I64)?);
            let params = format!(
                "shape={}/axis={axis}/to={}/taps={}",
                join(x.shape(), "x"),
                shape[0],
                shape[1]
            );
            Ok(x.like(b.emit_one(
                "resample",
                &params,
                &[("x", &real), ("w", &w), ("indices", &indices)],
            )?))
        })
    }
}

impl Builder {
    /// Changes one axis of x, and leaves the result laid out as x is.
    fn in_memory_order(
        &mut self,
        x: &Value,
        axis: usize,
        change: impl FnOnce(&mut Builder, &Value, usize) -> Result<Value>,
    ) -> Result<Value> {
        let order = view::memory_order(&x.view);
        let back = view::inverse(&order);
        Ok(change(self, &x.permuted(&order), back[axis])?.permuted(&back))
    }
}

fn resize(b: &mut Builder, call: &Call) -> Result<Value> {
    // Opset 10 has no such attributes.
    let is_early = call.opset < 11;
    let transformation = if is_early {
        "asymmetric"
    } else {
        call.word("coordinate_transformation_mode", &TRANSFORMATIONS)?
    };
    let rounding =
        call.word("nearest_mode", &["round_prefer_floor", "round_prefer_ceil", "floor", "ceil"])?;
    let (mode, a) =
        (call.word("mode", &["nearest", "linear", "cubic"])?, call.real("cubic_coeff_a", -0.75));
    let filter = Filter {
        cubic: (mode == "cubic").then_some(a),
        antialias: call.flag("antialias", false),
        excludes_outside: call.flag("exclude_outside", false),
    };
    let (is_cropped, outside) =
        (transformation == "tf_crop_and_resize", call.real("extrapolation_value", 0.0));
    let mut x = call.input(0)?.clone();
    for stretch @ Stretch { axis, from, to, .. } in stretches(b, call, is_cropped)? {
        b.fits(&[to], Element::F64.carrier())?;
        let sources = Vec::from_iter((0..to).map(|at| stretch.source(transformation, at)));
        let nearest = |at: usize| {
            stretch.inside(match rounding {
                _ if is_early && to < from => sources[at].ceil(),
                _ if is_early => sources[at].floor(),
                "round_prefer_floor" => (sources[at] - 0.5).ceil(),
                "round_prefer_ceil" => (sources[at] + 0.5).floor(),
                "floor" => sources[at].floor(),
                _ => sources[at].ceil(),
            })
        };
        x = match mode == "nearest" || to == 0 || x.view.count() == 0 {
            true => b.in_memory_order(&x, axis, |b, x, axis| b.take_by(x, axis, &[to], nearest))?,
            false => filter.apply(b, &x, stretch, &sources)?,
        };
        let is_inside = |at: usize| (0.0..=from as f64 - 1.0).contains(&sources[at]);
        if is_cropped && !(0..to).all(is_inside) {
            let shape = [&[to], &vec![1; x.rank() - axis - 1][..]].concat();
            let is_inside = b.constant(Element::BOOL, &shape, |at| is_inside(at).into())?;
            x = b.choose_or(&is_inside, &x, outside)?;
        }
    }
    Ok(x)
}
