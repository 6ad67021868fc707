//! x * (1 + erf(x / sqrt(2))) / 2, as exporters spell it before opset 20.

use std::f64::consts::{FRAC_1_SQRT_2, SQRT_2};

use etalon_ops::join;
use etalon_ops::recipe::Strided;

use super::{Fuser, Merger, Other, is_same};
use crate::view;

pub(super) fn find(fuser: &mut Fuser, at: usize) -> Option<Merger> {
    let first = fuser.get(at, &["divide", "multiply"])?;
    let x = first.view("x")?;
    let Other::Number(scale) = fuser.other(at, x)? else { return None };
    let wanted = if first.case.op().name == "divide" { SQRT_2 } else { FRAC_1_SQRT_2 };
    let erf = fuser.next_on_x(at, &["erf"]).filter(|_| (scale - wanted).abs() < 1e-7)?;
    let (raised, _) = fuser.next_with_number(erf, "add").filter(|next| next.1 == 1.0)?;

    // The three factors come in any order.
    let product = fuser.next(raised, &["multiply"])?;
    let rest = match fuser.other(product, fuser.z(raised))? {
        Other::Number(0.5) => {
            let last = fuser.next(product, &["multiply"])?;
            let by_x = matches!(fuser.other(last, fuser.z(product))?, Other::Array(own) if is_same(&own, x));
            by_x.then_some([product, last])?
        }
        Other::Array(own) if is_same(&own, x) => {
            [product, fuser.next_with_number(product, "multiply").filter(|next| next.1 == 0.5)?.0]
        }
        Other::Array(own) => {
            let is_half = |&half: &usize| {
                fuser.get(half, &["multiply"]).is_some()
                    && matches!(fuser.other(half, x), Some(Other::Number(0.5)))
                    && fuser.readers(half) == [product]
                    && is_same(&own, fuser.z(half))
            };
            [fuser.readers[&view::store(x)].iter().copied().find(is_half)?, product]
        }
        Other::Number(_) => return None,
    };
    let case = format!("gelu/dtype={}/shape={}", x.dtype, join(&x.shape, "x")).parse().ok()?;
    let z = Strided { place: fuser.z(rest[1]).place, ..view::dense(0, x.dtype, &x.shape) };
    let parts = [at, erf, raised].into_iter().chain(rest).collect();
    Some(Merger { parts, case, views: vec![("x", x.clone()), ("z", z)], kind: Some("Gelu") })
}
