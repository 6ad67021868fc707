//! One case on OLD and NEW, from pair to pair of workers until its verdict is in.

use std::time::Duration;

use etalon_results::stats::{self, Estimate};
use etalon_results::{Block, Comparison, GateInfo, Record, Statistic, Verdict};

use crate::output::add_times;

#[derive(Default)]
pub(super) struct PairedComparison {
    /// OLD's and NEW's, from the first pair or the one that failed, with the blocks of all.
    records: Vec<Record>,
    ratios: Vec<f64>,
    /// By each of the two.
    spent: Duration,
    rounds: usize,
    comparison: Option<Comparison>,
}

impl PairedComparison {
    pub(super) fn is_open(&self) -> bool {
        self.comparison.is_none()
    }

    /// Adds the results of a pair of workers, each of which `took` so long.
    pub(super) fn add(
        &mut self,
        gate: &GateInfo,
        pair: [Record; 2],
        took: Duration,
        budget: Duration,
    ) {
        let [old, new] = &pair;
        let verdict = Verdict::of_statuses(Some(old.status), Some(new.status));
        self.ratios.extend(Estimate::speedup(&new.blocks, &old.blocks).map(|ratio| ratio.value));
        self.spent += took;
        let can_afford =
            |pairs: usize| self.spent.mul_f64(pairs as f64 / self.ratios.len() as f64) <= budget;
        self.comparison =
            verdict.map(Comparison::from).or_else(|| gate.settle(&self.ratios, can_afford));

        let first = self.rounds;
        for (side, mut record) in pair.into_iter().enumerate() {
            record.blocks.iter_mut().for_each(|block| block.round += first);
            self.rounds =
                record.blocks.iter().map(|block| block.round + 1).fold(self.rounds, usize::max);
            match self.records.get_mut(side) {
                None => self.records.push(record),
                Some(kept) if kept.status == record.status => kept.blocks.extend(record.blocks),
                Some(kept) => *kept = record,
            }
        }
    }

    /// OLD's result and NEW's.
    pub(super) fn results(self) -> Vec<Record> {
        let mut records = Vec::from_iter(self.records.into_iter().map(over_all_blocks));
        let (Some(comparison), [old, new]) = (self.comparison, &mut records[..]) else {
            return Vec::new();
        };
        old.speedup = old.time_ns.map(|_| 1.0);
        new.speedup = comparison.ratio.map(f64::recip);
        new.speedup_interval = comparison.interval.map(|[low, high]| [high.recip(), low.recip()]);
        new.gate = Some(Comparison { old_ns: old.time_ns.map(|time| time.median), ..comparison });
        records
    }
}

/// A result whose times and rates are of its first blocks, with those of all.
fn over_all_blocks(mut record: Record) -> Record {
    let Some(first) = record.time_ns else { return record };
    let blocks: Vec<Block> = std::mem::take(&mut record.blocks);
    add_times(&mut record, Statistic::Median, &blocks, None);
    let samples = record.samples();
    for rate in
        [&mut record.gflops, &mut record.gbps, &mut record.items_per_s, &mut record.tokens_per_s]
            .into_iter()
            .flatten()
    {
        *rate *= first.median / stats::median(&samples);
    }
    if let Some(model) = &mut record.model {
        model.latency_ns = stats::latency(&samples);
        model.runs_per_s = model.latency_ns.map(|latency| 1e9 / latency.mean);
    }
    // Its verdict says how well the ratio is known, which is what a gate is for.
    Record { noisy: false, drift: None, ..record }
}

#[cfg(test)]
mod tests {
    use etalon_results::Status;

    use super::*;
    use crate::random::Stream;

    /// Runs a case on a fake clock. Each worker has a layout of its own, the machine drifts from round to
    /// round, and one block in ten is disturbed. `spoilt` of 100 pairs are off by up to a half.
    fn simulate(gate: &GateInfo, ratio: f64, spoilt: usize, stream: Stream) -> Comparison {
        let (mut paired, mut drawn) = (PairedComparison::default(), 0..);
        let mut uniform =
            || stream.below(drawn.next().unwrap(), 1 << 20) as f64 / f64::from(1 << 20);
        while paired.is_open() {
            let machine = [(); 12].map(|()| 1.0 + uniform());
            let pair = [1.0, ratio].map(|time| {
                let normal = (0..12).map(|_| uniform()).sum::<f64>() - 6.0;
                let accident =
                    if uniform() * 200.0 < spoilt as f64 { 1.0 + uniform() / 2.0 } else { 1.0 };
                let own = time * (0.015 * normal).exp() * accident;
                let block = |(round, machine): (usize, &f64)| {
                    let ns =
                        own * machine * if uniform() < 0.1 { 3.0 } else { 1.0 + uniform() / 50.0 };
                    Block { round, ns: vec![ns], ..Block::default() }
                };
                Record {
                    status: Status::Ok,
                    blocks: machine.iter().enumerate().map(block).collect(),
                    ..Record::default()
                }
            });
            paired.add(gate, pair, Duration::from_millis(50), Duration::from_secs(2));
        }
        paired.comparison.unwrap()
    }

    fn gate(comparisons: usize) -> GateInfo {
        GateInfo { threshold: 0.05, comparisons, ..GateInfo::default() }
    }

    fn misses(comparison: &Comparison, ratio: f64) -> bool {
        comparison.interval.is_none_or(|[low, high]| !(low..=high).contains(&ratio))
    }

    #[test]
    fn an_interval_keeps_its_coverage_although_a_case_stops_when_it_is_settled() {
        // The worst is a ratio at the threshold, where any verdict is reached by luck.
        for (ratio, spoilt) in [(1.0, 0), (1.05, 0), (1.1, 0), (1.05, 10)] {
            let all = Vec::from_iter(
                (0..400).map(|seed| simulate(&gate(1), ratio, spoilt, Stream(seed))),
            );
            let missed = all.iter().filter(|found| misses(found, ratio)).count();
            assert!(missed <= 20, "{missed} of 400 at {ratio}");
        }
    }

    #[test]
    fn the_intervals_of_many_cases_hold_together() {
        let has_a_miss = |run: &u64| {
            (0..10)
                .any(|case| misses(&simulate(&gate(10), 1.05, 5, Stream(*run).branch(case)), 1.05))
        };
        let missed = (0..600).filter(has_a_miss).count();
        assert!(missed <= 30, "{missed} of 600");
    }

    #[test]
    fn a_clear_case_is_settled_early_and_rightly_and_a_close_one_gets_the_time() {
        for (ratio, verdict, pairs) in [
            (1.0, Verdict::Same, 5..=14),
            (1.1, Verdict::Slower, 5..=14),
            (0.5, Verdict::Faster, 5..=5),
            (1.05, Verdict::Inconclusive, 40..=40),
        ] {
            let all = (0..100).map(|seed| simulate(&gate(1), ratio, 0, Stream(seed)));
            let expected = all
                .filter(|found| found.verdict == verdict && pairs.contains(&found.ratios.len()))
                .count();
            assert!(expected >= 90, "{expected} of 100 at {ratio}");
        }
    }
}
