//! How far rows of logits, or of a cache, are from the expected ones.

use etalon_results::Agreement;
use rayon::prelude::*;

/// The relative errors of some rows, in the 2-norm. A row that is not finite has an infinite one.
#[derive(Clone, Debug, Default)]
pub(super) struct RowErrors(pub(super) Vec<f64>);

impl RowErrors {
    pub(super) fn of(actual: &[f32], expected: &[f32], width: usize) -> RowErrors {
        let error = |(actual, expected): (&[f32], &[f32])| {
            let (mut gaps, mut sizes) = (0.0, f64::MIN_POSITIVE);
            for (&a, &e) in actual.iter().zip(expected) {
                gaps += (f64::from(a) - f64::from(e)).powi(2);
                sizes += f64::from(e).powi(2);
            }
            Some((gaps / sizes).sqrt()).filter(|error| !error.is_nan()).unwrap_or(f64::INFINITY)
        };
        RowErrors(actual.chunks(width).zip(expected.chunks(width)).map(error).collect())
    }

    pub(super) fn largest(&self) -> f64 {
        self.0.iter().copied().fold(0.0, f64::max)
    }

    pub(super) fn root_mean_square(&self) -> f64 {
        (self.0.iter().map(|error| error * error).sum::<f64>() / self.0.len() as f64).sqrt()
    }
}

/// The logit that is furthest from the expected one.
pub(super) fn furthest(actual: &[f32], expected: &[f32]) -> usize {
    let gap = |at: &usize| (actual[*at] - expected[*at]).abs();
    (0..actual.len()).rev().max_by(|a, b| gap(a).total_cmp(&gap(b))).unwrap_or_default()
}

fn likeliest(logits: &[f32]) -> usize {
    (0..logits.len()).rev().max_by(|&a, &b| logits[a].total_cmp(&logits[b])).unwrap_or_default()
}

fn log_sum_exp(logits: &[f32]) -> f64 {
    let most = f64::from(logits[likeliest(logits)]);
    most + logits.iter().map(|&own| (f64::from(own) - most).exp()).sum::<f64>().ln()
}

/// None if a logit is not finite.
pub(super) fn agreement(actual: &[f32], expected: &[f32], vocabulary: usize) -> Option<Agreement> {
    let compare = |(actual, expected): (&[f32], &[f32])| {
        let totals = [actual, expected].map(log_sum_exp);
        let term = |(&a, &e): (&f32, &f32)| {
            let (a, e) = (f64::from(a) - totals[0], f64::from(e) - totals[1]);
            e.exp() * (e - a)
        };
        (
            actual.iter().zip(expected).map(term).sum::<f64>(),
            likeliest(actual) == likeliest(expected),
        )
    };
    let all: Vec<_> =
        actual.par_chunks(vocabulary).zip(expected.par_chunks(vocabulary)).map(compare).collect();
    let (positions, sum) = (all.len(), all.iter().map(|own| own.0).sum::<f64>());
    sum.is_finite().then(|| Agreement {
        positions,
        kl_divergence: (sum / positions as f64).max(0.0),
        top1_agreement: all.iter().filter(|own| own.1).count() as f64 / positions as f64,
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn kl_divergence_is_from_the_expected_distribution_and_ignores_a_shift() {
        let (even, tilted) = ([5.0, 5.0], [0.0, 3f32.ln()]);
        let found =
            agreement(&[even, [7.0, 7.0 + 3f32.ln()]].concat(), &[tilted, tilted].concat(), 2)
                .unwrap();
        let of_the_first = 0.25 * 0.5f64.ln() + 0.75 * 1.5f64.ln();
        assert!((found.kl_divergence - of_the_first / 2.0).abs() < 1e-7, "{found:?}");
        assert_eq!((found.positions, found.top1_agreement), (2, 0.5));
        assert_eq!(agreement(&[f32::NAN, 0.0], &even, 2), None);
    }

    #[test]
    fn each_row_is_held_against_its_own_size() {
        let errors = RowErrors::of(
            &[3.0, 4.5, 0.0, 0.0, f32::NAN, 1.0],
            &[3.0, 4.0, 0.0, 1e-9, 1.0, 1.0],
            2,
        );
        assert_eq!(errors.0, [0.1, 1.0, f64::INFINITY]);
    }
}
