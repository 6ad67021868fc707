//! The measured bound on an output of a quantised model.

use etalon_onnx::{Data, Element};

use crate::verify::norm::distance;

/// A sound backend may be this many times as far off as the reference's two perturbed runs are apart.
const MARGIN: f64 = 2.0;
/// No bound admits more than this share of the error of an answer that is only the output's mean.
const OF_GARBAGE: f64 = 0.5;

/// Each is in the 2-norm and in the maximum norm.
#[derive(Clone, Copy)]
pub(super) struct Noise {
    /// How far off a sound backend may be.
    pub(super) reach: [f64; 2],
    /// The same, but no further than tells it from garbage.
    pub(super) bounds: [f64; 2],
}

impl Noise {
    /// From the output in the two runs of the reference whose roundings near a tie fall opposite ways.
    pub(super) fn of([one, other]: [&Data; 2]) -> Noise {
        let values = one.values();
        let finite = Vec::from_iter(values.iter().filter(|own| own.is_finite()));
        // The mean of one number is no garbage, but zero is.
        let mean = finite.iter().copied().sum::<f64>() / finite.len() as f64;
        let guess = |at: usize| match values[at] {
            own if !own.is_finite() => own,
            _ if finite.len() > 1 => mean,
            _ => 0.0,
        };
        let garbage = distance(&Data::from_fn(Element::F64, one.shape(), guess), one).norms;
        let reach = distance(other, one).norms.map(|apart| MARGIN * apart);
        Noise { reach, bounds: [0, 1].map(|norm| reach[norm].min(OF_GARBAGE * garbage[norm])) }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_bound_follows_the_noise_but_never_admits_the_mean() {
        let data =
            |spread: f64| Data::from_fn(Element::F64, &[2], |at| 100.0 + [spread, -spread][at]);
        let bounds = |moved: f64| Noise::of([&data(8.0), &data(8.0 + moved)]).bounds[1];
        assert_eq!([bounds(0.0), bounds(1.0), bounds(50.0)], [0.0, 2.0 / 108.0, 4.0 / 108.0]);
    }
}
