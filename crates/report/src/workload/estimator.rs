//! A sum over all cases of a workload, from those that were measured.

use etalon_results::{Sampling, WorkloadInfo, students_t};

/// A sum, and half its 95% interval if that is known. An exact one has 0.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct Sum {
    pub(crate) value: f64,
    pub(crate) error: Option<f64>,
}

/// `terms` has one for each case that was measured. None if those are neither all nor a sample.
///
/// In a priority sample, a case whose size reaches the least priority was sure to be taken, and stands for itself. The
/// others were taken in proportion to their sizes, so their mean of term over size is scaled to all that is left (Hájek's
/// estimator).
pub(super) fn sum(workload: &WorkloadInfo, terms: &[(Option<Sampling>, f64)]) -> Option<Sum> {
    if terms.len() == workload.cases {
        return Some(Sum {
            value: terms.iter().fold(0.0, |sum, (_, term)| sum + term),
            error: Some(0.0),
        });
    }
    let terms = terms
        .iter()
        .map(|&(sampling, term)| Some((sampling?, term)))
        .collect::<Option<Vec<_>>>()?;
    let threshold = terms.iter().map(|(own, _)| own.priority).min()?;
    let (sure, drawn): (Vec<_>, Vec<_>) =
        terms.into_iter().partition(|(own, _)| own.size >= threshold);
    let rest = workload.size? as f64 - sure.iter().map(|(own, _)| own.size as f64).sum::<f64>();
    let ratios = Vec::from_iter(drawn.iter().map(|(own, term)| term / own.size as f64));
    let mean = ratios.iter().sum::<f64>() / ratios.len().max(1) as f64;
    // The finite population correction: a case that was nearly sure to be taken adds little doubt.
    let doubts = drawn.iter().zip(&ratios).map(|((own, _), ratio)| {
        (ratio - mean).powi(2) * (1.0 - own.size as f64 / threshold as f64)
    });
    let count = ratios.len() as f64;
    let error = students_t(ratios.len(), 0.05)
        .map(|t| t * (doubts.sum::<f64>() / (count * (count - 1.0))).sqrt());
    Some(Sum {
        value: sure.iter().map(|(_, term)| term).sum::<f64>() + rest * mean,
        error: error.map(|own| rest * own),
    })
}

#[cfg(test)]
mod tests {
    use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};

    use super::*;

    #[test]
    fn the_interval_of_a_sample_holds_the_true_sum_about_19_times_in_20() {
        let uniform = |key: [u64; 2]| {
            BuildHasherDefault::<DefaultHasher>::new().hash_one(key) as f64 / 2f64.powi(64)
        };
        // Sizes by Zipf's law, and terms that are further above them for small cases.
        let all = Vec::from_iter((1..=3000).map(|rank| {
            let size = 1_000_000_000 / rank;
            (size, size as f64 * (1.0 + uniform([0, rank]) + rank as f64 / 1000.0))
        }));
        let size = Some(all.iter().map(|(size, _)| size).sum());
        let workload = WorkloadInfo { cases: all.len(), size, ..WorkloadInfo::default() };
        let truth: f64 = all.iter().map(|(_, term)| term).sum();
        let misses = (1..=200).filter(|&seed| {
            let mut terms = Vec::from_iter(all.iter().map(|&(size, term)| {
                (
                    Some(Sampling { size, priority: (size as f64 / uniform([seed, size])) as u64 }),
                    term,
                )
            }));
            terms.sort_by_key(|(own, _)| std::cmp::Reverse(own.unwrap().priority));
            let Sum { value, error } = sum(&workload, &terms[..100]).unwrap();
            assert!(error.unwrap() < 0.1 * truth, "{error:?} of {truth}");
            (value - truth).abs() > error.unwrap()
        });
        assert!((2..=20).contains(&misses.count()));
        assert_eq!(sum(&workload, &[(None, 1.0)]), None);
    }
}
