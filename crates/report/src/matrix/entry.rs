//! A result, with what a report derives from it.

use etalon_results::{BackendInfo, Rate, Record, Run, Status, stats};

use crate::utilisation::Utilisation;

const BINS: usize = 24;
/// The height of the fullest bin.
const TALLEST: usize = 8;

/// How a result's trials are spread.
#[derive(Clone, Debug)]
pub(crate) struct Histogram {
    /// The last bin also has the slowest few, which are beyond this.
    pub(crate) range: [f64; 2],
    /// A digit for each bin. Only an empty one is 0.
    pub(crate) heights: String,
}

impl Histogram {
    fn of(mut samples: Vec<f64>) -> Option<Histogram> {
        samples.sort_unstable_by(f64::total_cmp);
        let (low, high) = (*samples.first()?, samples[samples.len() - 1 - samples.len() / 50]);
        let mut counts = [0usize; BINS];
        for sample in samples {
            counts[(((sample - low) / (high - low) * BINS as f64) as usize).min(BINS - 1)] += 1;
        }
        let fullest = counts.into_iter().max()?;
        let heights = counts.map(|count| (count * TALLEST).div_ceil(fullest).to_string());
        Some(Histogram { range: [low, high], heights: heights.concat() })
    }
}

#[derive(Clone, Debug)]
pub(crate) struct Entry {
    pub(crate) source: usize,
    /// Among those of its run.
    pub(crate) backend: usize,
    pub(crate) column: usize,
    /// With no blocks. Its speed-up is over the report's baseline.
    pub(crate) record: Record,
    /// Whether that is from one run, where the two took turns.
    pub(crate) is_paired: bool,
    /// By its run's statistic.
    pub(crate) time: Option<f64>,
    /// Of its blocks' medians, without the outer twentieths.
    pub(crate) block_range: Option<[f64; 2]>,
    pub(crate) histogram: Option<Histogram>,
    pub(crate) utilisation: Option<Utilisation>,
}

impl Entry {
    pub(super) fn new(
        [source, backend, column]: [usize; 3],
        run: &Run,
        mut record: Record,
    ) -> Entry {
        // Whatever was stored, nothing that failed has a time, and nothing unchecked a rank.
        if !matches!(record.status, Status::Ok | Status::Unchecked) {
            (record.time_ns, record.device_time_ns, record.median_interval_ns) = (None, None, None);
            (record.gflops, record.gbps, record.items_per_s) = (None, None, None);
            record.tokens_per_s = None;
            record.blocks.clear();
        }
        if record.status != Status::Ok {
            (record.speedup, record.speedup_interval) = (None, None);
        }
        let BackendInfo { roof, .. } = &run.backends[backend];
        let mut medians = stats::block_medians(&record.blocks);
        medians.sort_by(f64::total_cmp);
        let inner = &medians[medians.len() / 20..medians.len() - medians.len() / 20];
        Entry {
            block_range: inner.first().zip(inner.last()).map(|(&least, &most)| [least, most]),
            source,
            backend,
            column,
            is_paired: true,
            time: record.time_ns.map(|time| run.timing.statistic.of(time)),
            histogram: Histogram::of(record.samples()),
            utilisation: roof.and_then(|roof| Utilisation::of(&record, roof)),
            record: Record { blocks: Vec::new(), ..record },
        }
    }

    /// Its time, if that may be ranked.
    pub(crate) fn checked_time(&self) -> Option<f64> {
        self.time.filter(|&time| self.record.status == Status::Ok && time > 0.0)
    }

    pub(crate) fn rate(&self) -> Option<(f64, Rate)> {
        self.record.shown_rate().zip(self.record.rate)
    }

    pub(crate) fn is_suspect(&self) -> bool {
        self.utilisation.is_some_and(|share| share.is_suspect)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_outlier_does_not_squeeze_the_others_into_one_bin() {
        let samples = [vec![10.0; 80], vec![16.0; 10], vec![22.0; 9], vec![1e6]].concat();
        let found = Histogram::of(samples).unwrap();
        assert_eq!((found.range, &*found.heights), ([10.0, 22.0], "800000000000100000000001"));
        assert_eq!(Histogram::of(vec![5.0; 3]).unwrap().heights[..2], *"80");
    }
}
