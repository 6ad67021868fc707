//! The warm-up runs and the sleeps around a model's timed runs.

use std::time::{Duration, Instant};

use etalon_host::{Failure, Sample};
use etalon_results::Pacing;

use crate::backend::RunContext;

/// What a stop and another backend's turn have cost is lost in a run this long.
const NEEDS_NO_WARM_UP: Duration = Duration::from_millis(250);

#[derive(Clone, Copy)]
pub(super) struct Pacer<'a> {
    pub(super) pacing: Pacing,
    pub(super) context: &'a RunContext<'a>,
}

impl Pacer<'_> {
    /// Ends early if the user interrupts, which the next request to a worker then reports.
    fn sleep(self, seconds: f64) {
        let end = Instant::now() + Duration::from_secs_f64(seconds);
        while let Some(left) =
            end.checked_duration_since(Instant::now()).filter(|_| !self.context.is_interrupted())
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

    /// Whether a turn begins with a run that does not count, where a run takes so long.
    pub(super) fn warms_up(self, run_time: Duration) -> bool {
        self.pacing.warmup_runs > 0 && run_time < NEEDS_NO_WARM_UP
    }

    /// Times so many runs, after those that warm up. `time` makes any number of them.
    pub(super) fn block(
        self,
        round: usize,
        runs: usize,
        run_time: Duration,
        mut time: impl FnMut(usize) -> Result<Vec<Sample>, Failure>,
    ) -> Result<Vec<Sample>, Failure> {
        if round == 0 {
            self.sleep_between_benchmarks();
            self.runs(self.pacing.warmup_runs, 1, &mut time)?;
            self.sleep_between_benchmarks();
        } else {
            self.runs(self.warms_up(run_time).into(), 1, &mut time)?;
        }
        self.runs(runs, runs, &mut time)
    }

    /// The worker is not stopped during a delay, so that its threads go idle as they would in service.
    fn runs(
        self,
        runs: usize,
        together: usize,
        time: &mut dyn FnMut(usize) -> Result<Vec<Sample>, Failure>,
    ) -> Result<Vec<Sample>, Failure> {
        let together = if self.pacing.inference_delay_s > 0.0 { 1 } else { together };
        let mut samples = Vec::new();
        while samples.len() < runs {
            samples.extend(time(together.min(runs - samples.len()))?);
            self.sleep_between_runs();
        }
        Ok(samples)
    }
}
