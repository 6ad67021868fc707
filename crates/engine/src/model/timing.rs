//! The untraced runs of a model. Backends take turns, as they do on a case.

use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use etalon_host::{Failure, Sample, Worker};
use etalon_results::{Block, Pacing, Timing};

use crate::attempt::{Attempt, nanoseconds};
use crate::error::Interrupted;
use crate::random::Stream;

/// Long enough that one run to warm up after each stop is a small part of it.
const BLOCK_TIME: Duration = Duration::from_millis(250);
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

    pub(super) fn sleep_between_benchmarks(self) {
        self.sleep(self.pacing.inter_benchmark_delay_s);
    }

    pub(super) fn sleep_between_runs(self) {
        self.sleep(self.pacing.inference_delay_s);
    }

    pub(super) fn most_runs(self) -> usize {
        self.timing.trials.unwrap_or(self.pacing.max_runs)
    }

    /// The inference that one backend may do, in nanoseconds.
    pub(super) fn budget(self) -> f64 {
        let is_limited = self.timing.trials.is_none() && self.timing.max_time_s > 0.0;
        if is_limited { self.timing.max_time_s * 1e9 } else { f64::INFINITY }
    }

    /// The worker is not stopped during a delay, so that its threads go idle as they would in service.
    pub(super) fn runs(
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

    pub(super) fn time(
        self,
        attempts: &mut [&mut Attempt],
        stream: Stream,
    ) -> Result<(), Interrupted> {
        self.sleep_between_benchmarks();
        for attempt in attempts.iter_mut() {
            attempt.turn(|worker| self.runs(worker, self.pacing.warmup_runs, 1))?;
        }
        self.sleep_between_benchmarks();
        let mut spent = vec![Spent::default(); attempts.len()];
        for round in 0.. {
            let due = |index: usize| {
                Some((index, self.due(attempts[index], &spent[index]))).filter(|turn| turn.1 > 0)
            };
            let mut turns: Vec<_> = (0..attempts.len()).filter_map(due).collect();
            if turns.is_empty() {
                break;
            }
            stream.branch(round as u64).shuffle(&mut turns);
            for (index, runs) in turns {
                // What a stop and another backend's turn have cost is lost in a long run.
                let warms_up =
                    self.pacing.warmup_runs > 0 && attempts[index].quickest_call < BLOCK_TIME;
                let samples = attempts[index].turn(|worker| {
                    self.runs(worker, warms_up.into(), 1)?;
                    self.runs(worker, runs, runs)
                })?;
                let Some(samples) = samples else { continue };
                let ns =
                    Vec::from_iter(samples.iter().map(|sample| nanoseconds(sample.host).max(1.0)));
                let device_ns =
                    samples.iter().filter_map(|sample| sample.device.map(nanoseconds)).collect();
                spent[index] = Spent {
                    runs: spent[index].runs + runs,
                    ns: spent[index].ns + ns.iter().sum::<f64>(),
                };
                attempts[index].blocks.push(Block { round, ns, device_ns });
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
