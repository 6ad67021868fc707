//! How far one tensor is from another, as a whole.

use etalon_onnx::{Data, Element, shape_text};
use etalon_reference::Math;

use super::unravel;

/// A file of `--expect` was computed in the same precision, so two right results can be twice as far apart.
pub(crate) const BOTH_INEXACT: f64 = 2.0;

/// The relative error that is allowed where this is the narrowest type that is computed in.
pub(crate) fn bound(narrowest: Element, math: Math) -> f64 {
    // In f32 and f64 it is 2048 unit roundoffs. In shorter types that would allow anything, so it is 32.
    let exponent = match (narrowest, math) {
        (Element::BF16, _) | (_, Math::Bf16) => -3,
        (Element::F16, _) | (_, Math::Tf32 | Math::F16) => -6,
        (Element::F64, _) => -42,
        _ => -13,
    };
    2f64.powi(exponent)
}

pub(crate) struct Distance {
    /// The larger of the relative errors in the 2-norm and in the maximum norm. It is infinite for
    /// another shape, or where either has a NaN or an infinity that the other lacks.
    pub(crate) error: f64,
    /// Those two.
    pub(crate) norms: [f64; 2],
    /// The difference that is largest, in words.
    worst: String,
}

impl Distance {
    /// In whichever norm is nearer to its bound, or further past it, and that bound.
    pub(crate) fn against(self, bounds: [f64; 2]) -> (Distance, f64) {
        let share = |norm: usize| self.norms[norm] / bounds[norm].max(f64::MIN_POSITIVE);
        let norm = usize::from(share(1) > share(0));
        (Distance { error: self.norms[norm], ..self }, bounds[norm])
    }

    /// In words, unless it is within a bound.
    pub(crate) fn beyond(self, bound: f64) -> Option<String> {
        let Distance { error, worst, .. } = self;
        (error > bound).then(|| match error.is_finite() && bound > 0.0 {
            true => {
                format!("its relative error is {error:.1e}, and {bound:.1e} is allowed; {worst}")
            }
            false => worst,
        })
    }
}

pub(crate) fn distance(actual: &Data, expected: &Data) -> Distance {
    if actual.shape() != expected.shape() {
        let worst = format!(
            "its shape is {}, expected {}",
            shape_text(actual.shape()),
            shape_text(expected.shape())
        );
        return Distance { error: f64::INFINITY, norms: [f64::INFINITY; 2], worst };
    }
    let (ours, theirs) = (actual.values(), expected.values());
    let gap = |(a, e): (&f64, &f64)| match a - e {
        _ if a == e || a.is_nan() && e.is_nan() => 0.0,
        gap if gap.is_nan() => f64::INFINITY,
        gap => gap.abs(),
    };
    let gaps: Vec<f64> = ours.iter().zip(&theirs).map(gap).collect();
    let Some(at) = (0..gaps.len())
        .rev()
        .max_by(|&a, &b| gaps[a].total_cmp(&gaps[b]))
        .filter(|&at| gaps[at] > 0.0)
    else {
        return Distance { error: 0.0, norms: [0.0; 2], worst: String::new() };
    };
    let sizes = || theirs.iter().filter(|value| value.is_finite()).map(|value| value.abs());
    let largest = sizes().fold(0.0, f64::max);
    // Scaled, so that no square overflows.
    let square = |value: f64| (value / largest).powi(2);
    let squares = gaps.iter().copied().map(square).sum::<f64>() / sizes().map(square).sum::<f64>();
    let text = |value: f64| {
        if actual.element() == Element::F64 {
            value.to_string()
        } else {
            format!("{:?}", value as f32)
        }
    };
    let index = etalon_ops::join(unravel(at, actual.shape()), ",");
    let most = gaps[at] / largest;
    Distance {
        error: most.max(squares.sqrt()),
        norms: [if squares.is_nan() { most } else { squares.sqrt() }, most],
        worst: format!("element [{index}] is {}, expected {}", text(ours[at]), text(theirs[at])),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn error(actual: &[f64], expected: &[f64]) -> f64 {
        let data = |values: &[f64]| Data::from_fn(Element::F64, &[values.len()], |at| values[at]);
        distance(&data(actual), &data(expected)).error
    }

    #[test]
    fn neither_one_wrong_element_nor_many_small_ones_can_hide() {
        let mut one_off = vec![1.0; 10_000];
        one_off[7] = 1.5;
        assert_eq!(error(&one_off, &[1.0; 10_000]), 0.5);
        let (mut peak, mut haze) = (vec![0.0; 101], vec![0.125; 101]);
        (peak[0], haze[0]) = (1.0, 1.0);
        assert_eq!(error(&haze, &peak), 1.25);
        assert_eq!(error(&[0.0; 1000], &[0.001; 1000]), 1.0);
    }

    #[test]
    fn what_is_not_finite_must_match() {
        let (nan, infinity) = (f64::NAN, f64::INFINITY);
        assert_eq!(error(&[nan, infinity, 3.0], &[nan, infinity, 2.0]), 0.5);
        for (actual, expected) in [(nan, 1.0), (1.0, nan), (-infinity, infinity), (1e-30, 0.0)] {
            assert_eq!(error(&[actual], &[expected]), infinity);
        }
        assert_eq!(error(&[1.0], &[1.0, 1.0]), infinity);
    }
}
