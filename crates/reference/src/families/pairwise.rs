use etalon_core::{Result, Step};
use etalon_ops::pairwise::{Pairwise, Second};

use super::transform::{approximately, mapped};
use super::{Boxed, array};
use crate::{Array, Expected};

pub(super) fn reference<'a>(step: &Step, buffers: &[&'a [u8]]) -> Result<Boxed<'a>> {
    let Pairwise { x, y, .. } = Pairwise::read(step)?;
    let (dtype, x) = (x.dtype, Array::new(&x, buffers));
    // IEEE 754 fixes these results. Rounding one through f64 on the way to f32 changes nothing.
    let nearest = move |value| Expected::nearest(dtype, value);
    let ulps = super::ulps(step.op()).unwrap_or_default();
    let truth = |holds| Expected::exactly(f64::from(holds));
    macro_rules! paired {
        (|$x:ident, $y:ident $(, $third:ident = $array:ident)?| $result:expr) => {
            match y {
                Second::Array(y) => {
                    mapped([x, Array::new(&y, buffers) $(, $array)?], move |[$x, $y $(, $third)?]| $result)
                }
                Second::Scalar($y) => mapped([x $(, $array)?], move |[$x $(, $third)?]| $result),
            }
        };
    }
    Ok(match step.op() {
        "add" => paired!(|x, y| nearest(x + y)),
        "subtract" => paired!(|x, y| nearest(x - y)),
        "multiply" => paired!(|x, y| nearest(x * y)),
        "divide" => paired!(|x, y| approximately(dtype, ulps, x / y, &[x, y])),
        "pow" => paired!(|x, y| approximately(dtype, ulps, x.powf(y), &[x, y])),
        "minimum" => paired!(|x, y| Expected::exactly(if x < y || x.is_nan() { x } else { y })),
        "maximum" => paired!(|x, y| Expected::exactly(if x > y || x.is_nan() { x } else { y })),
        "less" => paired!(|x, y| truth(x < y)),
        "greater" => paired!(|x, y| truth(x > y)),
        "equals" => paired!(|x, y| truth(x == y)),
        _ => {
            let condition = array(step, "condition", buffers)?;
            paired!(|x, y, holds = condition| nearest(if holds != 0.0 { x } else { y }))
        }
    })
}

#[cfg(test)]
mod tests {
    use super::super::testing::{exact, expected};

    #[test]
    fn each_form_gives_its_values() {
        let x = [1., 2., 3., 4.];
        let row = expected("add/shape=2x2/with=2/in_place=true", &[&x, &[10., 20.]]);
        let values =
            |found: Vec<crate::Expected>| Vec::from_iter(found.iter().map(|one| one.value));
        assert_eq!(values(row), [11., 22., 13., 24.]);
        let column = expected("add/shape=2x2/with=2x1", &[&x, &[10., 20.], &[]]);
        assert_eq!(values(column), [11., 12., 23., 24.]);
        assert_eq!(expected("less/shape=4/scalar=3", &[&x, &[]]), exact(&[1., 1., 0., 0.]));
    }
}
