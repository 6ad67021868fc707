//! Finds how many calls make a trial.

use std::time::Duration;

use etalon_host::{Block, Failure, Sample};

/// Thousands of times the cost of reading the clock.
const SHORTEST_TRIAL: Duration = Duration::from_micros(100);
/// Long enough for threads to wake, and for wide vector units to reach their clock.
const WARM_UP: Duration = Duration::from_micros(500);
/// A cold start is lost in a call this long, and warming up would double the run.
const NEEDS_NO_WARM_UP: Duration = Duration::from_millis(100);

/// Roughly what it takes to empty the caches before a cold trial.
const EVICTION: Duration = Duration::from_millis(10);

/// How a backend is timed on a case.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Calibration {
    /// What to ask for, but for the number of trials.
    pub(crate) block: Block,
    /// About how long a trial takes.
    pub(crate) trial: Duration,
    /// Whether calls came out far cheaper by a repeat count than one by one, so that it is not used.
    pub(crate) skips_repeats: bool,
}

fn warm_up(call: Duration) -> Duration {
    if call < NEEDS_NO_WARM_UP { WARM_UP } else { Duration::ZERO }
}

/// How long a block's warm-up and each of its trials will be, where a call takes so long.
pub(crate) fn expected_trial(call: Duration, is_cold: bool) -> (Duration, Duration) {
    let trial = if is_cold { call + EVICTION } else { call.max(SHORTEST_TRIAL) };
    (if warm_up(call).is_zero() { Duration::ZERO } else { WARM_UP.max(trial) }, trial)
}

/// `block` has everything but the batch, the trials and the warm-up; `call` is the time of a cold call.
pub(crate) fn calibrate(
    block: Block,
    call: Duration,
    mut time: impl FnMut(Block) -> Result<Vec<Sample>, Failure>,
) -> Result<Calibration, Failure> {
    let warm_up = warm_up(call);
    let mut calibration = Calibration {
        block: Block { warm_up, batch: 1, ..block },
        trial: call,
        skips_repeats: false,
    };
    if block.cold.is_some() {
        // A second call would find the operands cached.
        return Ok(Calibration { trial: call + EVICTION, ..calibration });
    }
    // Only a call that is read back is sure to have been made, and only one can be on fresh inputs.
    if call >= SHORTEST_TRIAL * 100 || block.reads_back || block.fresh.is_some() {
        return Ok(calibration);
    }
    let mut fastest = |batch, by_repeat_count| -> Result<Duration, Failure> {
        let samples = time(Block { warm_up, trials: 3, batch, by_repeat_count, ..block })?;
        Ok(samples.iter().map(|sample| sample.host).min().unwrap_or_default())
    };
    loop {
        let batch = calibration.block.batch;
        calibration.trial = fastest(batch, false)?;
        if calibration.trial >= SHORTEST_TRIAL || batch >= block.calls_between_restores {
            break;
        }
        let short_by = SHORTEST_TRIAL.div_duration_f64(calibration.trial).min(100.0);
        calibration.block.batch =
            ((batch as f64 * short_by * 1.1).ceil() as u64).min(block.calls_between_restores);
    }
    // No check can see a backend drop repeats that change nothing, but the clock can. What one
    // crossing of the boundary costs is far below this margin.
    let crossings = Duration::from_nanos(100 * calibration.block.batch);
    if block.by_repeat_count && calibration.block.batch > 1 {
        calibration.skips_repeats =
            fastest(calibration.block.batch, true)?.mul_f64(1.7) + crossings < calibration.trial;
        calibration.block.by_repeat_count = !calibration.skips_repeats;
    }
    Ok(calibration)
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The calibration of a backend that takes `nanoseconds(batch, by_repeat_count)` for a trial.
    fn calibration(
        calls_between_restores: u64,
        nanoseconds: impl Fn(u64, bool) -> u64,
    ) -> Calibration {
        let block = Block {
            warm_up: Duration::ZERO,
            trials: 0,
            batch: 0,
            by_repeat_count: true,
            is_unread: false,
            roundtrip: false,
            reads_back: false,
            cold: None,
            traced: false,
            calls_between_restores,
            fresh: None,
        };
        let host =
            |block: Block| Duration::from_nanos(nanoseconds(block.batch, block.by_repeat_count));
        let cold = host(Block { batch: 1, ..block }) * 20;
        calibrate(block, cold, |block| Ok(vec![Sample { host: host(block), device: None }]))
            .unwrap()
    }

    #[test]
    fn short_calls_are_batched_well_above_the_clock() {
        let found = calibration(1 << 20, |batch, _| 30 + 10 * batch);
        assert!(
            (10_000..12_000).contains(&found.block.batch) && found.block.by_repeat_count,
            "{found:?}"
        );
        assert_eq!(calibration(1 << 20, |batch, _| 200_000 * batch).block.batch, 1);
    }

    #[test]
    fn a_batch_never_outlasts_an_in_place_operand() {
        assert_eq!(calibration(60, |batch, _| 10 * batch).block.batch, 60);
    }

    #[test]
    fn a_backend_that_drops_repeats_is_called_once_for_each() {
        let found = calibration(
            1 << 20,
            |batch, by_repeat_count| if by_repeat_count { 5000 } else { 5000 * batch },
        );
        assert!(found.skips_repeats && !found.block.by_repeat_count);
    }
}
