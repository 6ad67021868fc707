//! Tensors in i8, beside the f32 that a value is held in.
//!
//! Each value of a quantised model has its store of f32, so that any operator can read it. The builder notes which store
//! of i8 that was made from, and operators that can take i8 read that one. What nothing reads in the end is pruned.

use etalon_core::Dtype;
use etalon_ops::join;
use etalon_ops::quantised::{MOST_TERMS, PRODUCTS};
use etalon_ops::recipe::{Place, Strided};

use super::super::Result;
use super::super::builder::Builder;
use crate::program::Value;
use crate::{Element, view};

/// The scales in f32 and the zero points in i8, as vectors of one length.
#[derive(Clone)]
pub(in crate::lower) struct Affine {
    pub(super) scale: Strided,
    pub(super) zero: Strided,
}

/// What a store of f32 was made from.
#[derive(Clone)]
pub(in crate::lower) struct Source {
    /// A store of i8, with each element at the same index.
    bytes: Place,
    affine: Affine,
    /// The elements of the store from one scale to the next, if there are several.
    apart: usize,
    /// Whether its products are to be summed in i32.
    is_integer: bool,
}

impl Builder {
    /// A scale of 1, and the zero point at which i8 stands for the integers of an 8-bit type.
    pub(super) fn unit(&mut self, element: Element) -> Affine {
        let zero = if element == Element::U8 { -128.0 } else { 0.0 };
        Affine {
            scale: self.program.add_constant(Dtype::F32, &[1], |_| 1.0),
            zero: self.program.add_constant(Dtype::I8, &[1], |_| zero),
        }
    }

    /// `quantize` or `dequantize`, whose result lies in memory as x does.
    fn convert(&mut self, x: &Strided, Affine { scale, zero }: &Affine) -> Result<Strided> {
        let (op, names) = match x.dtype {
            Dtype::I8 => ("dequantize", ["x_scale", "x_zero"]),
            _ => ("quantize", ["z_scale", "z_zero"]),
        };
        let own = x.distinct().with_axes(if x.shape.is_empty() { &[0] } else { &[] });
        let order = view::memory_order(&own);
        let own = own.permuted(&order);
        let inputs = [("x", &own), (names[0], scale), (names[1], zero)];
        let z = self.emit_one(op, &format!("shape={}", join(&own.shape, "x")), &inputs)?;
        Ok(z.permuted(&view::inverse(&order)[..x.shape.len()]).stretched(&x.shape))
    }

    fn source(&self, real: &Strided) -> Option<(Strided, &Source)> {
        let source = self.sources.get(&view::store(real))?;
        Some((Strided { place: source.bytes, dtype: Dtype::I8, ..real.clone() }, source))
    }

    /// With one scale. What was dequantised with the same is not computed again.
    pub(super) fn quantise(&mut self, real: &Strided, affine: &Affine) -> Result<Strided> {
        let is_same = |one: &Strided, other: &Strided| {
            let values = |own: &Strided| own.is_constant.then(|| self.program.values(own));
            one == other || values(one).is_some_and(|own| Some(own) == values(other))
        };
        match self.source(real) {
            Some((bytes, Source { affine: own, .. }))
                if is_same(&own.scale, &affine.scale) && is_same(&own.zero, &affine.zero) =>
            {
                Ok(bytes)
            }
            _ => self.convert(real, affine),
        }
    }

    /// With one scale.
    pub(super) fn dequantise(&mut self, bytes: &Strided, affine: &Affine) -> Result<Strided> {
        let real = self.convert(bytes, affine)?;
        let is_alike = bytes.offset == 0 && view::has_strides(bytes, &real.strides);
        let bytes = if is_alike { bytes.clone() } else { self.convert(&real, affine)? };
        self.note_source(&real, &bytes, affine.clone(), 1);
        Ok(real)
    }

    /// The integers of an 8-bit value, in i8.
    pub(super) fn bytes(&mut self, x: &Value) -> Result<Strided> {
        let (real, unit) = (self.real(x)?, self.unit(x.element));
        self.quantise(&real, &unit)
    }

    /// The two lie alike, and have a scale for every so many elements.
    pub(super) fn note_source(
        &mut self,
        real: &Strided,
        bytes: &Strided,
        affine: Affine,
        apart: usize,
    ) {
        let source = Source { bytes: bytes.place, affine, apart, is_integer: false };
        self.sources.insert(view::store(real), source);
    }

    /// Asks that the products of a dequantised value be summed in i32.
    pub(super) fn note_integers(&mut self, real: &Strided) {
        self.sources.entry(view::store(real)).and_modify(|own| own.is_integer = true);
    }

    /// Gives a copy of a dequantised tensor a source too.
    pub(in crate::lower) fn note_copy(&mut self, from: &Strided, copy: &Strided) -> Result<()> {
        let source =
            self.sources.get(&view::store(from)).filter(|own| own.affine.scale.count() == 1);
        if let Some(source) = source.cloned() {
            let bytes = self.convert(copy, &source.affine)?.place;
            self.sources.insert(view::store(copy), Source { bytes, ..source });
        }
        Ok(())
    }

    /// `copy`, in i8.
    pub(in crate::lower) fn copy_bytes(&mut self, from: &Strided) -> Result<Strided> {
        let Affine { scale, zero } = self.unit(Element::I8);
        [("dequantize", "i8"), ("quantize", "f32")].into_iter().try_fold(
            from.clone(),
            |x, (op, dtype)| {
                let id = format!("{op}/dtype={dtype}/shape={}", join(&x.shape, "x"));
                let case = id.parse().expect("a tensor that fits in memory");
                Ok(self.push(case, vec![x, scale.clone(), zero.clone()])?.swap_remove(0))
            },
        )
    }

    /// The step in i8 for one of `conv2d`, `dense` or `batch_matmul`, if both factors were dequantised in a way that it takes.
    pub(in crate::lower) fn integer_product(
        &mut self,
        op: &str,
        params: &str,
        [x, w]: [&Strided; 2],
        bias: Option<&Strided>,
    ) -> Result<Option<Strided>> {
        let (Some((x, of_x)), Some((w, of_w))) = (self.source(x), self.source(w)) else {
            return Ok(None);
        };
        let (of_x, of_w, is_batch) = (of_x.clone(), of_w.clone(), op == "batch_matmul");
        let (axis, scales) = (if is_batch { 2 } else { 0 }, of_w.affine.scale.count());
        let (filters, terms) =
            (w.shape[axis], if is_batch { w.shape[1] } else { w.count() / w.shape[0].max(1) });
        let is_by_filter = (scales, of_w.apart as isize) == (filters, w.strides[axis])
            && (w.offset / of_w.apart).is_multiple_of(scales);
        let is_empty = x.count() == 0 || w.count() == 0;
        if of_x.affine.scale.count() > 1
            || (scales > 1 && !is_by_filter)
            || terms > MOST_TERMS
            || is_empty
        {
            return Ok(None);
        }
        let [w_scale, w_zero] =
            [&of_w.affine.scale, &of_w.affine.zero].map(|own| own.stretched(&[filters]));
        let zeros = w_zero.is_constant.then(|| self.program.values(&w_zero)).flatten();
        let is_asymmetric = zeros.is_none_or(|all| all.iter().any(|&zero| zero != 0.0));
        let mut params = params.replace("shared=y", "shared=w");
        if !w_zero.is_constant {
            params = params.replace("weights=constant", "weights=variable");
        }
        let out = if of_x.is_integer && of_w.is_integer { Dtype::I32 } else { Dtype::F32 };
        let Affine { scale: x_scale, zero: x_zero } = &of_x.affine;
        let mut inputs = vec![
            ("x", &x),
            ("w", &w),
            ("x_zero", x_zero),
            ("w_zero", &w_zero),
            ("x_scale", x_scale),
            ("w_scale", &w_scale),
        ];
        inputs.extend(bias.map(|bias| ("b", bias)));
        let (_, op) = PRODUCTS.into_iter().find(|own| own.0 == op).expect("a product");
        self.emit_one(op, &format!("{params}/out={out}/asymmetric={is_asymmetric}"), &inputs)
            .map(Some)
    }
}
