//! The interleaving scheduler. Backends take turns in short shuffled blocks, so that whatever the
//! machine does, it does to all alike.

use std::time::Duration;

use etalon_host::Sample;
use etalon_results::stats::{Estimate, FEWEST_BLOCKS};
use etalon_results::{Block, Timing};

use super::nanoseconds;
use crate::error::Interrupted;
use crate::random::Stream;

const BLOCK_TIME: Duration = Duration::from_millis(2);
/// A shared machine changes its speed within milliseconds. A gate needs no more than the ratio, so it
/// gives up trials for blocks that are closer together.
const GATE_BLOCK_TIME: Duration = Duration::from_micros(350);
/// Long enough that one run of a model to warm up after each stop is a small part of it.
const MODEL_BLOCK_TIME: Duration = Duration::from_millis(500);
/// Blocks, not trials, make an interval narrow, so the trials are spread over at least so many.
const BLOCKS: usize = 20;

/// How long the blocks are, and when timing ends.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Schedule {
    block_time: Duration,
    most_trials_in_a_block: usize,
    stopping_criterion: StoppingCriterion,
    /// Gives the order of each round.
    stream: Stream,
}

#[derive(Clone, Copy, Debug)]
enum StoppingCriterion {
    /// Exactly so many trials, shared out over the same rounds for all, so that all blocks pair.
    Trials(usize),
    /// A backend stops at the first of its limits.
    Limits {
        max_time: Duration,
        most_trials: usize,
        /// It gets these blocks even past `max_time`.
        fewest_blocks: usize,
        /// All stop once each median is known within this share of itself.
        precision: Option<f64>,
    },
}

impl Schedule {
    /// For calls of one op: many short blocks, until the medians are known.
    pub(crate) fn of_op(timing: Timing, is_gate: bool, stream: Stream) -> Schedule {
        let limits = StoppingCriterion::Limits {
            max_time: Duration::from_secs_f64(timing.max_time_s),
            most_trials: 1000,
            fewest_blocks: FEWEST_BLOCKS,
            precision: Some(0.005),
        };
        Schedule {
            block_time: if is_gate { GATE_BLOCK_TIME } else { BLOCK_TIME },
            most_trials_in_a_block: 10,
            stopping_criterion: timing.trials.map_or(limits, StoppingCriterion::Trials),
            stream,
        }
    }

    /// For runs of a model, whose tail latency needs all the runs that the limits allow. A `max_time_s` of
    /// 0 is no limit.
    pub(crate) fn of_model(timing: Timing, most_runs: usize, stream: Stream) -> Schedule {
        let max_time = match timing.trials.is_none() && timing.max_time_s > 0.0 {
            true => Duration::from_secs_f64(timing.max_time_s),
            false => Duration::MAX,
        };
        let most_trials = timing.trials.unwrap_or(most_runs);
        let limits =
            StoppingCriterion::Limits { max_time, most_trials, fewest_blocks: 1, precision: None };
        Schedule {
            block_time: MODEL_BLOCK_TIME.min(max_time / BLOCKS as u32),
            most_trials_in_a_block: most_trials.div_ceil(BLOCKS).max(1),
            stopping_criterion: timing.trials.map_or(limits, StoppingCriterion::Trials),
            stream,
        }
    }

    /// How long one of so many backends will be timed for, if its trials and warm-ups take so long.
    pub(crate) fn expected_seconds(
        &self,
        warm_up: Duration,
        trial: Duration,
        backends: usize,
    ) -> f64 {
        /// To resume a worker and stop it again.
        const SWITCH_S: f64 = 3e-4;
        /// The blocks after which a median is usually known. All backends go on until each one's is.
        const USUAL_BLOCKS: usize = 25;
        let (overhead, per_block) =
            (warm_up.as_secs_f64() + SWITCH_S, self.trials_in_a_block(trial));
        match self.stopping_criterion {
            StoppingCriterion::Trials(total) => {
                let blocks = total.div_ceil(per_block).max(total.min(BLOCKS));
                blocks as f64 * overhead + total as f64 * trial.as_secs_f64()
            }
            StoppingCriterion::Limits { max_time, most_trials, fewest_blocks, precision } => {
                let block = overhead + per_block as f64 * trial.as_secs_f64();
                let until_known = precision.map_or(usize::MAX, |_| USUAL_BLOCKS * backends);
                let most = until_known.min(most_trials.div_ceil(per_block)) as f64 * block;
                most.min(max_time.as_secs_f64()).max(fewest_blocks as f64 * block)
            }
        }
    }

    /// The trials of this length that fill a block.
    fn trials_in_a_block(&self, trial: Duration) -> usize {
        (self.block_time.div_duration_f64(trial) as usize).clamp(1, self.most_trials_in_a_block)
    }
}

/// What one backend's turn gave.
pub(crate) struct TimedBlock {
    /// One for each trial.
    pub(crate) samples: Vec<Sample>,
    /// The calls in each trial.
    pub(crate) batch: u64,
    /// What it counts for against the time limit.
    pub(crate) took: Duration,
}

impl TimedBlock {
    /// Of runs of a model, whose sleeps and warm-up runs do not count against the limit.
    pub(crate) fn of_runs(samples: Vec<Sample>) -> TimedBlock {
        let took = samples.iter().map(|sample| sample.host).sum();
        TimedBlock { samples, batch: 1, took }
    }

    fn stored(&self, round: usize) -> Block {
        // A picosecond is finer than any clock, and keeps stored numbers short.
        let per_call =
            |time| ((nanoseconds(time) / self.batch as f64 * 1e3).round() / 1e3).max(1e-3);
        Block {
            round,
            ns: self.samples.iter().map(|sample| per_call(sample.host)).collect(),
            device_ns: self
                .samples
                .iter()
                .filter_map(|sample| sample.device.map(per_call))
                .collect(),
        }
    }
}

/// How far one backend has come.
#[derive(Default)]
struct Progress {
    index: usize,
    /// About how long a trial takes; none once the backend has failed.
    trial: Option<Duration>,
    blocks: Vec<Block>,
    trials: usize,
    spent: Duration,
}

impl Progress {
    /// The trials that are its due in this round. An exact number is shared out over `rounds`.
    fn due(&self, schedule: &Schedule, round: usize, rounds: usize) -> usize {
        let Some(trial) = self.trial else { return 0 };
        match schedule.stopping_criterion {
            StoppingCriterion::Trials(total) => {
                ((round + 1) * total).div_ceil(rounds).min(total) - self.trials
            }
            StoppingCriterion::Limits { max_time, most_trials, fewest_blocks, .. } => {
                let affordable = match max_time.saturating_sub(self.spent) {
                    _ if self.blocks.len() < fewest_blocks => usize::MAX,
                    left => left.div_duration_f64(trial).ceil() as usize,
                };
                schedule.trials_in_a_block(trial).min(most_trials - self.trials).min(affordable)
            }
        }
    }

    fn is_known(&self, schedule: &Schedule) -> bool {
        let StoppingCriterion::Limits { precision: Some(precision), .. } =
            schedule.stopping_criterion
        else {
            return false;
        };
        self.blocks.len() >= BLOCKS
            && Estimate::time(&self.blocks).and_then(Estimate::uncertainty) <= Some(precision)
    }
}

/// Times each backend that has a trial time, and returns the blocks of each.
///
/// `time_block(index, round, trials)` gives none if that backend has failed.
pub(crate) fn interleave(
    schedule: &Schedule,
    trial_times: &[Option<Duration>],
    mut time_block: impl FnMut(usize, usize, usize) -> Result<Option<TimedBlock>, Interrupted>,
) -> Result<Vec<Vec<Block>>, Interrupted> {
    let progress = |(index, &trial)| Progress { index, trial, ..Progress::default() };
    let mut backends = Vec::from_iter(trial_times.iter().enumerate().map(progress));
    let rounds = match schedule.stopping_criterion {
        StoppingCriterion::Trials(total) => (trial_times.iter().flatten())
            .map(|&trial| total.div_ceil(schedule.trials_in_a_block(trial)))
            .fold(total.min(BLOCKS), usize::max),
        StoppingCriterion::Limits { .. } => usize::MAX,
    };
    for round in 0..rounds {
        let due = |backend: &Progress| backend.due(schedule, round, rounds);
        let mut active = Vec::from_iter(backends.iter_mut().filter(|backend| due(backend) > 0));
        // One that is known goes on while others are not, since they need its blocks to pair with.
        if active.iter().all(|backend| backend.is_known(schedule)) {
            break;
        }
        schedule.stream.branch(round as u64).shuffle(&mut active);
        for backend in active {
            let trials = due(backend);
            match time_block(backend.index, round, trials)? {
                Some(timed) => {
                    backend.blocks.push(timed.stored(round));
                    backend.trials += trials;
                    backend.spent += timed.took;
                }
                None => backend.trial = None,
            }
        }
    }
    Ok(backends.into_iter().map(|backend| backend.blocks).collect())
}

#[cfg(test)]
mod tests {
    use super::*;

    const AUTO: Timing = Timing {
        trials: None,
        max_time_s: 1.0,
        timeout_s: 60.0,
        roundtrip: false,
        cold: false,
        api_log: false,
        counters: false,
        sample_time_s: None,
        statistic: etalon_results::Statistic::Median,
    };

    fn timed(trial: Duration, trials: usize) -> TimedBlock {
        let samples = vec![Sample { host: trial, device: None }; trials];
        TimedBlock { samples, batch: 1, took: trial * trials as u32 }
    }

    /// Runs on a fake clock. `slowdown(now, turn)` scales every trial. Also returns who ran when.
    fn simulate(
        micros: &[u64],
        schedule: Schedule,
        slowdown: impl Fn(Duration, usize) -> f64,
    ) -> (Vec<Vec<Block>>, Vec<usize>) {
        let times: Vec<_> = micros.iter().map(|&time| Some(Duration::from_micros(time))).collect();
        let (mut now, mut order) = (Duration::ZERO, Vec::new());
        let blocks = interleave(&schedule, &times, |index, _, trials| {
            let trial = Duration::from_micros(micros[index]).mul_f64(slowdown(now, order.len()));
            now += trial * trials as u32;
            order.push(index);
            Ok(Some(timed(trial, trials)))
        });
        (blocks.unwrap(), order)
    }

    fn op(trials: Option<usize>) -> Schedule {
        Schedule::of_op(Timing { trials, ..AUTO }, false, Stream(1))
    }

    fn trials(blocks: &[Vec<Block>]) -> Vec<usize> {
        blocks.iter().map(|blocks| blocks.iter().map(|block| block.ns.len()).sum()).collect()
    }

    fn noise(_: Duration, turn: usize) -> f64 {
        1.0 + Stream(2).below(turn, 1000) as f64 / 1000.0
    }

    #[test]
    fn an_exact_number_of_trials_is_exact_for_fast_and_slow_alike() {
        for total in [1, 7, 203, 5000] {
            let (blocks, _) = simulate(&[100, 700, 3_000_000], op(Some(total)), noise);
            assert_eq!(trials(&blocks), [total; 3]);
            assert!(blocks.iter().all(|own| own.len() == total), "every block has partners");
        }
    }

    #[test]
    fn timing_ends_early_when_steady_and_at_its_limits_when_not() {
        assert_eq!(trials(&simulate(&[100], op(None), |_, _| 1.0).0), [200]);
        assert_eq!(trials(&simulate(&[100, 10_000_000], op(None), noise).0), [1000, 5]);
        assert!((55..=80).contains(&trials(&simulate(&[10_000], op(None), noise).0)[0]));
    }

    #[test]
    fn the_order_is_shuffled_and_a_drifting_machine_favours_nobody() {
        let (blocks, order) = simulate(&[200, 200], op(None), |now, _| 1.0 + now.as_secs_f64());
        let first_goes_first = order.chunks(2).filter(|round| round[0] == 0).count();
        assert!((35..=65).contains(&first_goes_first), "{first_goes_first} of {}", order.len() / 2);
        assert!((Estimate::speedup(&blocks[0], &blocks[1]).unwrap().value - 1.0).abs() < 0.005);
    }

    #[test]
    fn a_model_gets_all_the_runs_that_its_limits_allow_however_steady_it_is() {
        let runs = |max_time_s, most_runs| {
            let schedule = Schedule::of_model(Timing { max_time_s, ..AUTO }, most_runs, Stream(1));
            let (blocks, _) = simulate(&[100, 30_000, 20_000_000], schedule, |_, _| 1.0);
            assert!(blocks[..2].iter().all(|own| own.len() >= BLOCKS));
            trials(&blocks)
        };
        assert_eq!(runs(10.0, 1000), [1000, 334, 1]);
        assert_eq!(runs(0.0, 40), [40; 3]);
    }

    #[test]
    fn the_expected_time_is_what_a_schedule_takes_under_each_of_its_limits() {
        let short = Schedule::of_op(Timing { max_time_s: 0.1, ..AUTO }, false, Stream(1));
        for (micros, schedule) in [(5000, short), (900_000, op(None)), (20_000, op(Some(70)))] {
            let trial = Duration::from_micros(micros);
            let (blocks, _) =
                simulate(&[micros], schedule, |_, turn| 0.9 + noise(trial, turn) / 15.0);
            let took = blocks[0].iter().flat_map(|block| &block.ns).sum::<f64>() / 1e9;
            let expected = schedule.expected_seconds(Duration::ZERO, trial, 1);
            assert!((expected / took - 1.0).abs() < 0.1, "{expected} s, and not {took}");
        }
    }

    #[test]
    fn a_failure_ends_one_backend_only() {
        let times = [Some(Duration::from_millis(5)), None, Some(Duration::from_millis(5))];
        let blocks = interleave(&op(Some(6)), &times, |index, _, trials| {
            Ok((index == 2).then(|| timed(Duration::from_micros(1), trials)))
        });
        assert_eq!(trials(&blocks.unwrap()), [0, 0, 6]);
    }
}
