//! The untraced runs of a model. Backends take turns, as they do on a case.

use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use etalon_host::{Failure, Sample, Worker};
use etalon_results::{Block, Pacing, Timing};

use super::entrant::Entrant;
use crate::attempt::{Attempt, nanoseconds};
use crate::error::Interrupted;
use crate::random::Stream;

/// Long enough that one run to warm up after each stop is a small part of it.
const BLOCK_TIME: Duration = Duration::from_millis(500);
/// The runs are spread over at least so many blocks, which is what narrows an interval.
const BLOCKS: usize = 20;

#[derive(Clone, Copy)]
pub(super) struct Clock<'a> {
    pub(super) timing: Timing,
    pub(super) pacing: Pacing,
    pub(super) stop: &'a AtomicBool,
}

impl Clock<'_> {
    /// Ends early if the user interrupts, which the next request to a worker then reports.
    fn sleep(self, seconds: f64) {
        let end = Instant::now() + Duration::from_secs_f64(seconds);
        while let Some(left) = end
            .checked_duration_since(Instant::now())
            .filter(|_| !self.stop.load(Ordering::Relaxed))
        {
            std::thread::sleep(left.min(Duration::from_millis(50)));
        }
    }

    fn sleep_between_benchmarks(self) {
        self.sleep(self.pacing.inter_benchmark_delay_s);
    }

    pub(super) fn sleep_between_runs(self) {
        self.sleep(self.pacing.inference_delay_s);
    }

    fn most_runs(self) -> usize {
        self.timing.trials.unwrap_or(self.pacing.max_runs)
    }

    /// The inference that one backend may do, in nanoseconds.
    fn budget(self) -> f64 {
        let is_limited = self.timing.trials.is_none() && self.timing.max_time_s > 0.0;
        if is_limited { self.timing.max_time_s * 1e9 } else { f64::INFINITY }
    }

    /// The worker is not stopped during a delay, so that its threads go idle as they would in service.
    fn runs(
        self,
        worker: &mut Worker,
        runs: usize,
        together: usize,
    ) -> Result<Vec<Sample>, Failure> {
        let together = if self.pacing.inference_delay_s > 0.0 { 1 } else { together };
        let mut samples = Vec::new();
        while samples.len() < runs {
            samples.extend(worker.time_model(together.min(runs - samples.len()))?);
            self.sleep_between_runs();
        }
        Ok(samples)
    }

    /// The runs that are an attempt's due in its next block.
    fn due(self, attempt: &Attempt, spent: &Spent) -> usize {
        let run = if spent.runs == 0 {
            nanoseconds(attempt.quickest_call)
        } else {
            spent.ns / spent.runs as f64
        }
        .max(1.0);
        let by_time = nanoseconds(BLOCK_TIME)
            .min(self.budget() / BLOCKS as f64)
            .min(self.budget() - spent.ns)
            / run;
        let by_count = self.most_runs().div_ceil(BLOCKS).min(self.most_runs() - spent.runs);
        if attempt.is_live() && spent.ns < self.budget() {
            (by_time as usize).max(1).min(by_count)
        } else {
            0
        }
    }

    /// Whether a turn begins with a run that does not count. What a stop and another backend's turn
    /// have cost is lost in a long run.
    pub(super) fn warms_up(self, attempt: &Attempt) -> bool {
        self.pacing.warmup_runs > 0 && attempt.quickest_call < BLOCK_TIME / 2
    }

    fn block(
        self,
        attempt: &mut Attempt,
        round: usize,
        runs: usize,
        spent: &mut Spent,
    ) -> Result<(), Interrupted> {
        let warms_up = round > 0 && self.warms_up(attempt);
        let samples = attempt.turn(|worker| {
            self.runs(worker, warms_up.into(), 1)?;
            if round == 0 {
                self.sleep_between_benchmarks();
                self.runs(worker, self.pacing.warmup_runs, 1)?;
                self.sleep_between_benchmarks();
            }
            self.runs(worker, runs, runs)
        })?;
        let Some(samples) = samples else { return Ok(()) };
        let ns = Vec::from_iter(samples.iter().map(|sample| nanoseconds(sample.host).max(1.0)));
        let device_ns =
            samples.iter().filter_map(|sample| sample.device.map(nanoseconds)).collect();
        *spent = Spent { runs: spent.runs + runs, ns: spent.ns + ns.iter().sum::<f64>() };
        attempt.blocks.push(Block { round, ns, device_ns });
        Ok(())
    }

    pub(super) fn time(self, entrants: &mut [Entrant], stream: Stream) -> Result<(), Interrupted> {
        let mut spent = vec![Spent::default(); entrants.len()];
        for round in 0.. {
            let due = |index: usize| (index, self.due(&entrants[index].attempt, &spent[index]));
            let mut turns: Vec<_> =
                (0..entrants.len()).map(due).filter(|turn| turn.1 > 0).collect();
            if turns.is_empty() {
                break;
            }
            stream.branch(round as u64).shuffle(&mut turns);
            for (index, runs) in turns {
                self.block(&mut entrants[index].attempt, round, runs, &mut spent[index])?;
                if round == 0 {
                    self.sleep_between_benchmarks();
                }
                entrants[index].trace(self, spent[index].runs)?;
            }
        }
        Ok(())
    }
}

#[derive(Clone, Default)]
struct Spent {
    runs: usize,
    ns: f64,
}
