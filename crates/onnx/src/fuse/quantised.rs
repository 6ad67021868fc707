//! A step in i8 takes over the scaling and the quantisation of its results.

use etalon_core::{Dtype, Flags};
use etalon_ops::Draft;
use etalon_ops::quantised::PRODUCTS;
use etalon_ops::recipe::Strided;

use super::{Fuser, Merger, Other};
use crate::program::Instruction;
use crate::view;

const INTEGER_PRODUCTS: [&str; 3] = [PRODUCTS[0].1, PRODUCTS[1].1, PRODUCTS[2].1];

/// The product at one index, with the result of the instruction at another, and with other parameters and operands.
fn extended(
    fuser: &Fuser,
    [at, next]: [usize; 2],
    params: &str,
    mut views: Vec<(&'static str, Strided)>,
) -> Option<Merger> {
    let (product, z) = (fuser.get(at, &INTEGER_PRODUCTS)?, fuser.z(next));
    views.push(("z", Strided { place: z.place, dtype: z.dtype, ..fuser.z(at).clone() }));
    views.extend(product.operands().map(|(tensor, view)| (tensor.name, view.clone())));
    let case =
        product.case.id().parse::<Draft>().and_then(|own| own.assign(params)?.finish()).ok()?;
    Some(Merger { parts: vec![at, next], case, views, kind: None })
}

/// What follows `MatMulInteger` in a dynamically quantised model: a cast to f32, and a product with the scales.
pub(super) fn find_scaling(fuser: &mut Fuser, at: usize) -> Option<Merger> {
    let product = fuser.get(at, &INTEGER_PRODUCTS)?.clone();
    let z = fuser.z(at).clone();
    let axis = if product.case.op().name == "qmatmul" { 2 } else { 1 };
    if z.dtype == Dtype::I32 {
        let next =
            fuser.next_on_x(at, &["cast"]).filter(|&next| fuser.z(next).dtype == Dtype::F32)?;
        let ones = [("x_scale", 1), ("w_scale", z.shape[axis])];
        let ones =
            ones.map(|(name, len)| (name, fuser.program.add_constant(Dtype::F32, &[len], |_| 1.0)));
        return extended(fuser, [at, next], "out=f32", ones.into());
    }
    let is_bare =
        !["bias=", "residual=", "activation="].iter().any(|own| product.case.id().contains(own));
    let next = fuser.next(at, &["multiply"]).filter(|_| is_bare)?;
    let (name, scale) = match fuser.other(next, &z)? {
        Other::Number(number) => {
            ("x_scale", fuser.program.add_constant(Dtype::F32, &[1], |_| number))
        }
        Other::Array(array) if array.distinct().count() == 1 => {
            ("x_scale", view::reshaped(&array.distinct(), &[1]).ok()?)
        }
        Other::Array(array) => ("w_scale", super::along(&array, z.shape[axis], z.strides[axis])?),
    };
    let old = fuser.program.values(product.view(name).filter(|own| own.is_constant)?)?;
    old.iter()
        .all(|&own| own == 1.0)
        .then(|| extended(fuser, [at, next], "", vec![(name, scale)]))?
}

/// The operands that say what an instruction quantises to.
fn target(quantize: &Instruction) -> Vec<(&'static str, Strided)> {
    Vec::from_iter(
        ["z_scale", "z_zero"]
            .into_iter()
            .filter_map(|name| Some((name, quantize.view(name)?.clone()))),
    )
}

/// A product in f32 that is only quantised.
pub(super) fn find_requantisation(fuser: &mut Fuser, at: usize) -> Option<Merger> {
    fuser.get(at, &INTEGER_PRODUCTS)?;
    let next = fuser.next_on_x(at, &["quantize"])?;
    extended(fuser, [at, next], "out=i8", target(fuser.get(next, &["quantize"])?))
}

/// The sum of two dequantised tensors that is only quantised. Where zero is the least level, a `relu` between changes nothing.
pub(super) fn find_sum(fuser: &mut Fuser, at: usize) -> Option<Merger> {
    let (sum, z) = (fuser.get(at, &["add"])?, fuser.z(at));
    let relu = fuser.next_on_x(at, &["relu"]);
    let next = fuser.next_on_x(relu.unwrap_or(at), &["quantize"])?;
    let mut views = target(fuser.get(next, &["quantize"])?);
    if relu.is_some() && !(views[1].1.is_constant && fuser.program.values(&views[1].1)? == [-128.0])
    {
        return None;
    }
    for names in [["x", "x_scale", "x_zero"], ["y", "y_scale", "y_zero"]] {
        let term = sum.view(names[0])?;
        let writes =
            |one: &&Instruction| one.stores(Flags::WRITE).any(|own| own == view::store(term));
        let source = fuser.slots[..at]
            .iter()
            .rev()
            .flatten()
            .find(writes)
            .filter(|one| one.case.op().name == "dequantize")?;
        let bytes = source.view("x").filter(|own| view::is_row_major(own))?;
        let bytes = Strided {
            place: bytes.place,
            dtype: Dtype::I8,
            offset: bytes.offset + term.offset,
            ..term.clone()
        };
        if !view::is_row_major(&bytes) {
            return None;
        }
        views.extend(names.into_iter().zip([
            bytes,
            source.view("x_scale")?.clone(),
            source.view("x_zero")?.clone(),
        ]));
    }
    views.push(("z", Strided { place: fuser.z(next).place, dtype: Dtype::I8, ..z.clone() }));
    let case = format!("qadd/shape={}", etalon_ops::join(&z.shape, "x")).parse().ok()?;
    Some(Merger {
        parts: [at].into_iter().chain(relu).chain([next]).collect(),
        case,
        views,
        kind: None,
    })
}
