//! Statistics of trials. None assumes a distribution: times are skewed, and have outliers.
//!
//! Trials of one block share the machine's state, so intervals count blocks, not trials.

use statrs::distribution::{Binomial, DiscreteCDF};
use statrs::statistics::{Data, OrderStatistics, Statistics};

use crate::{Block, Latency, Record, Summary};

/// Five values bracket their median 94% of the time; fewer come nowhere near 95%.
pub const FEWEST_BLOCKS: usize = 5;

/// The median, which is NaN for no values.
pub fn median(values: &[f64]) -> f64 {
    Data::new(values.to_vec()).median()
}

/// The usual statistics; none for no values.
pub fn summary(values: &[f64]) -> Option<Summary> {
    (!values.is_empty()).then(|| Summary {
        min: Statistics::min(values),
        median: median(values),
        mean: values.mean(),
        sd: if values.len() > 1 { values.std_dev() } else { 0.0 },
        max: Statistics::max(values),
    })
}

/// The same with the tail. A percentile is the least value that so many are no greater than.
pub fn latency(values: &[f64]) -> Option<Latency> {
    let Summary { min, median, mean, sd, max } = summary(values)?;
    let mut data = Data::new(values.to_vec());
    let [p90, p99] =
        [90, 99].map(|percent| data.order_statistic((values.len() * percent).div_ceil(100)));
    Some(Latency { min, mean, sd, p50: median, p90, p99, max })
}

/// Half the distance between the quartiles, as a share of the median.
pub fn spread(values: &[f64]) -> f64 {
    Data::new(values.to_vec()).interquartile_range() / 2.0 / median(values)
}

/// Every trial of some blocks, by the host's clock.
pub fn trials(blocks: &[Block]) -> Vec<f64> {
    blocks.iter().flat_map(|block| &block.ns).copied().collect()
}

impl Record {
    /// Every trial by the host's clock.
    pub fn samples(&self) -> Vec<f64> {
        trials(&self.blocks)
    }
}

/// The median of each block.
pub fn block_medians(blocks: &[Block]) -> Vec<f64> {
    blocks.iter().map(|block| median(&block.ns)).collect()
}

/// The time in the last third of some blocks over that in the first, if their intervals are over 10% apart.
pub fn drift(blocks: &[Block]) -> Option<f64> {
    let third = blocks.len() / 3;
    let (early, late) =
        (Estimate::time(&blocks[..third])?, Estimate::time(&blocks[blocks.len() - third..])?);
    let ([early_low, early_high], [late_low, late_high]) = (early.interval?, late.interval?);
    (late_low > 1.1 * early_high || early_low > 1.1 * late_high).then_some(late.value / early.value)
}

/// The geometric mean, from the sum of the values' natural logarithms.
#[derive(Clone, Copy, Debug, Default)]
pub struct GeometricMean {
    log_sum: f64,
    /// How many values it has seen.
    pub count: usize,
}

impl GeometricMean {
    /// Adds a positive value.
    pub fn add(&mut self, value: f64) {
        self.log_sum += value.ln();
        self.count += 1;
    }

    /// The mean; none of no values.
    pub fn value(self) -> Option<f64> {
        (self.count > 0).then(|| (self.log_sum / self.count as f64).exp())
    }
}

/// A median, and how well it is known.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Estimate {
    /// The median of the values.
    pub value: f64,
    /// A 95% interval for the true median; none from fewer than [`FEWEST_BLOCKS`] values.
    pub interval: Option<[f64; 2]>,
}

impl Estimate {
    /// From independent values, by the sign test.
    pub fn of(mut values: Vec<f64>) -> Option<Estimate> {
        values.sort_unstable_by(f64::total_cmp);
        let count = values.len();
        let interval = (count >= FEWEST_BLOCKS).then(|| {
            let below = Binomial::new(0.5, count as u64).expect("a valid probability");
            let dropped = (below.inverse_cdf(0.025) as usize).saturating_sub(1);
            [values[dropped], values[count - 1 - dropped]]
        });
        (count > 0).then(|| Estimate { value: median(&values), interval })
    }

    /// The median time of some blocks.
    pub fn time(blocks: &[Block]) -> Option<Estimate> {
        Estimate::of(block_medians(blocks))
    }

    /// The baseline's time over the other's, from the rounds that both took part in.
    pub fn speedup(baseline: &[Block], other: &[Block]) -> Option<Estimate> {
        let ratio = |block: &Block| {
            let paired = baseline.binary_search_by_key(&block.round, |block| block.round).ok()?;
            Some(median(&baseline[paired].ns) / median(&block.ns))
        };
        Estimate::of(other.iter().filter_map(ratio).collect())
    }

    /// Half the interval's width, as a share of the value.
    pub fn uncertainty(self) -> Option<f64> {
        self.interval.map(|[low, high]| (high - low) / 2.0 / self.value)
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::Rng;
    use proptest::test_runner::{RngAlgorithm, TestRng};

    use super::*;

    #[test]
    fn a_summary_of_known_values() {
        let found = summary(&[4.0, 1.0, 3.0, 8.0]).unwrap();
        assert_eq!((found.min, found.median, found.mean, found.max), (1.0, 3.5, 4.0, 8.0));
        assert!((found.sd - (26.0f64 / 3.0).sqrt()).abs() < 1e-12);
        assert_eq!(summary(&[2.0]).unwrap().sd, 0.0);
    }

    #[test]
    fn intervals_take_the_ranks_of_the_sign_test() {
        let ranks =
            |count: u8| Estimate::of((1..=count).map(f64::from).collect()).unwrap().interval;
        assert_eq!(ranks(4), None);
        assert_eq!(ranks(5), Some([1.0, 5.0]));
        assert_eq!(ranks(10), Some([2.0, 9.0]));
        assert_eq!(ranks(20), Some([6.0, 15.0]));
        assert_eq!(ranks(100), Some([40.0, 61.0]));
    }

    #[test]
    fn intervals_cover_the_median_of_skewed_times() {
        let mut random = TestRng::deterministic_rng(RngAlgorithm::ChaCha);
        let mut exponential = || -(random.next_u32() as f64 / u32::MAX as f64).ln();
        let covers = |_: &u32| {
            let [low, high] =
                Estimate::of((0..40).map(|_| exponential()).collect()).unwrap().interval.unwrap();
            (low..=high).contains(&2f64.ln())
        };
        // The exact coverage at 40 values is 96.2%.
        assert!((1890..=1955).contains(&(0..2000).filter(covers).count()));
    }

    #[test]
    fn a_time_that_moves_has_drifted_and_one_that_only_scatters_has_not() {
        let blocks = |time: fn(usize) -> f64| {
            Vec::from_iter((0..30).map(|round| Block {
                round,
                ns: vec![time(round)],
                ..Block::default()
            }))
        };
        assert_eq!(drift(&blocks(|round| if round < 15 { 100.0 } else { 125.0 })), Some(1.25));
        assert_eq!(drift(&blocks(|round| 100.0 + 50.0 * (round % 3) as f64)), None);
    }

    #[test]
    fn pairing_cancels_a_drift_that_both_sides_share() {
        let blocks = |time: f64, rounds: std::ops::Range<usize>| -> Vec<Block> {
            rounds
                .map(|round| Block {
                    round,
                    ns: vec![time * (1 + round) as f64],
                    ..Block::default()
                })
                .collect()
        };
        let found = Estimate::speedup(&blocks(30.0, 0..8), &blocks(10.0, 2..50)).unwrap();
        assert_eq!(found, Estimate { value: 3.0, interval: Some([3.0, 3.0]) });
    }
}
