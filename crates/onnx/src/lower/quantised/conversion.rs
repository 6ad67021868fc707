//! Between real numbers and integers with a scale and a zero point.

use etalon_core::Dtype;

use super::super::builder::Builder;
use super::super::elementwise::cast;
use super::super::{Result, ensure, unsupported};
use super::bytes::Affine;
use crate::program::Value;
use crate::{Element, shape_text, view};

/// A scale and any zero point: one of each, or one for each index or block of indices along an axis.
#[derive(Clone, Copy)]
pub(super) struct Grid<'a> {
    pub(super) scale: &'a Value,
    pub(super) zero: Option<&'a Value>,
    pub(super) axis: usize,
    /// The indices of a block, or 0.
    pub(super) block: usize,
}

fn is_byte(element: Element) -> bool {
    [Element::I8, Element::U8].contains(&element)
}

impl Grid<'_> {
    /// The parameters as `quantize` and the products take them, if they can.
    fn affine(self, b: &mut Builder, element: Element) -> Result<Option<Affine>> {
        let count = self.scale.view.count().max(self.zero.map_or(1, |zero| zero.view.count()));
        let is_vector = |own: &Value| {
            [1, own.shape().iter().copied().max().unwrap_or(1)].contains(&own.view.count())
        };
        let are_vectors = self.zero.into_iter().chain([self.scale]).all(is_vector);
        if !(is_byte(element)
            && self.scale.element == Element::F32
            && self.block == 0
            && are_vectors)
        {
            return Ok(None);
        }
        let mut vector = |own: &Value| b.reshape(own, &[own.view.count()])?.broadcast(&[count]);
        let (scale, zero) = (vector(self.scale)?, self.zero.map(vector).transpose()?);
        let zero = match zero {
            Some(zero) => b.bytes(&zero)?,
            None => b.unit(element).zero.stretched(&[count]),
        };
        Ok(Some(Affine { scale: b.real(&scale)?, zero }))
    }

    /// One of the two, so that it broadcasts to x.
    fn spread(self, b: &mut Builder, own: &Value, x: &Value) -> Result<Value> {
        let (own, len) =
            (cast(b, own, Element::F32)?, x.shape().get(self.axis).copied().unwrap_or(1));
        if own.view.count() == 1 {
            return b.reshape(&own, &[]);
        }
        match (self.block, own.rank()) {
            (0, 1) => Ok(own.with_axes(&Vec::from_iter(1..x.rank().saturating_sub(self.axis)))),
            (0, _) => Ok(own),
            (block, rank) => {
                ensure(rank == x.rank() && own.shape()[self.axis] == len.div_ceil(block), || {
                    let [own, x] = [&own, x].map(|own| shape_text(own.shape()));
                    format!("scales of {own} do not fit blocks of {block} in {x}")
                })?;
                b.take_by(&own, self.axis, &[len], |at| at / block)
            }
        }
    }

    pub(super) fn quantise(self, b: &mut Builder, x: &Value, element: Element) -> Result<Value> {
        let x = cast(b, x, Element::F32)?;
        if self.scale.view.count() == 1
            && x.view.count() > 0
            && let Some(affine) = self.affine(b, element)?
        {
            let (real, unit) = (b.real(&x)?, b.unit(element));
            let bytes = b.quantise(&real, &affine)?;
            return Ok(Value { element, view: b.dequantise(&bytes, &unit)? });
        }
        let (min, max) = match element {
            Element::I8 => (-128.0, 127.0),
            Element::U8 => (0.0, 255.0),
            Element::I16 => (-32768.0, 32767.0),
            Element::U16 => (0.0, 65535.0),
            _ => return unsupported(format!("it quantises to {element}")),
        };
        let scale = self.spread(b, self.scale, &x)?;
        let mut steps = b.pair("divide", &x, &scale).and_then(|steps| b.map("round", &steps))?;
        if let Some(zero) = self.zero {
            steps = self.spread(b, zero, &x).and_then(|zero| b.pair("add", &steps, &zero))?;
        }
        Ok(Value { element, ..b.map_with("clip", &[("min", min), ("max", max)], &steps)? })
    }

    /// In f32.
    pub(super) fn dequantise(self, b: &mut Builder, x: &Value) -> Result<Value> {
        let affine = self.affine(b, x.element)?.filter(|_| x.view.count() > 0);
        if let Some(affine) = affine.as_ref().filter(|own| own.scale.count() == 1) {
            let bytes = b.bytes(x)?;
            return Ok(Value { element: Element::F32, view: b.dequantise(&bytes, affine)? });
        }
        let mut z = cast(b, x, Element::F32)?;
        let is_zero = |zero: &&Value| {
            zero.view.is_constant
                && b.known(zero).is_some_and(|all| all.iter().all(|&own| own == 0.0))
        };
        if let Some(zero) = self.zero.filter(|zero| !is_zero(zero)) {
            z = self.spread(b, zero, x).and_then(|zero| b.pair("subtract", &z, &zero))?;
        }
        z = self.spread(b, self.scale, x).and_then(|scale| b.pair("multiply", &z, &scale))?;
        let is_along_axis = |own: &Affine| {
            let last_axes = |own: &Value| own.rank() < 2 || own.shape().last() != Some(&1);
            z.shape() == x.shape()
                && x.shape().get(self.axis) == Some(&own.scale.count())
                && self.zero.into_iter().chain([self.scale]).all(last_axes)
        };
        if let Some(affine) = affine.filter(is_along_axis) {
            let (bytes, apart) = (b.bytes(x)?, z.view.strides[self.axis] as usize);
            if bytes.offset == 0 && view::has_strides(&bytes, &z.view.strides) && apart > 0 {
                b.note_source(&z.view, &bytes, affine, apart);
            }
        }
        Ok(z)
    }
}

/// As `DynamicQuantizeLinear`: the result in u8, its scale, and its zero point.
pub(super) fn dynamic(b: &mut Builder, x: &Value) -> Result<[Value; 3]> {
    let axes = Vec::from_iter(0..x.rank());
    let mut end = |op, limit| {
        let extreme = b.reduce(op, x, &axes).and_then(|own| b.reshape(&own, &[]))?;
        b.with(limit, &extreme, 0.0)
    };
    let (least, most) = (end("reduce_min", "minimum")?, end("reduce_max", "maximum")?);
    let step =
        b.pair("subtract", &most, &least).and_then(|range| b.with("divide", &range, 255.0))?;
    let (is_flat, one) = (b.with("equals", &step, 0.0)?, b.filled(x.element, &[], 1.0)?);
    let (scale, below) = (b.choose(&is_flat, &one, &step)?, b.map("neg", &least)?);
    let grid = Grid { scale: &scale, zero: None, axis: 0, block: 0 };
    let zero = grid.quantise(b, &below, Element::U8)?;
    let z = Grid { zero: Some(&zero), ..grid }.quantise(b, x, Element::U8)?;
    Ok([z, scale, zero])
}

/// The product of two tensors of integers, less their zero points, in i32. `axes` are those of their zero points.
pub(super) fn exact_product(
    b: &mut Builder,
    [x, w]: [(&Value, Option<&Value>); 2],
    axes: [usize; 2],
    product: impl Fn(&mut Builder, [Value; 2]) -> Result<Value>,
) -> Result<Value> {
    let scale = &b.filled(Element::F32, &[], 1.0)?;
    let mut centred = |(own, zero), axis| {
        let centred = Grid { scale, zero, axis, block: 0 }.dequantise(b, own)?;
        b.note_integers(&centred.view);
        Ok::<_, super::super::Stop>(centred)
    };
    let factors = [centred(x, axes[0])?, centred(w, axes[1])?];
    let mut z = product(b, factors.clone())?;
    if z.view.dtype != Dtype::I32 {
        let wide = [cast(b, &factors[0], Element::F64)?, cast(b, &factors[1], Element::F64)?];
        z = product(b, wide)?;
    }
    Ok(Value { element: Element::I32, ..z })
}
