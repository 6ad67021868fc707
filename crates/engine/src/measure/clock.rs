//! The timed part of a case: how each backend's calls are batched, and their turns.

use std::time::{Duration, Instant};

use etalon_host::{Block, Mapped};
use etalon_ops::Timed;

use super::Measurement;
use crate::attempt::{Attempt, nanoseconds};
use crate::contender::Repeats;
use crate::error::Interrupted;
use crate::repeats;
use crate::timing::{Turn, calibrate, take_turns, true_call};

impl Measurement<'_> {
    /// A block of single calls, with no warm-up and no trials yet.
    pub(super) fn block(&self, by_repeat_count: bool) -> Block {
        Block {
            warm_up: Duration::ZERO,
            trials: 0,
            batch: 1,
            by_repeat_count,
            roundtrip: self.is_roundtrip(),
            reads_back: false,
            cold: None,
            traced: false,
            calls_between_restores: self.layout.case.signature().calls_between_restores,
        }
    }

    /// Whether the backend is known to honour a repeat count on this op.
    pub(super) fn prove_repeats(
        &self,
        attempt: &mut Attempt,
        memory: &mut Mapped,
        is_timed: bool,
    ) -> Result<bool, Interrupted> {
        let mut proven = false;
        if let Some(twin) = self.twins.accumulating.as_ref().filter(|_| attempt.is_live()) {
            let id = twin.case.id();
            let key = match is_timed {
                true => id.to_owned(),
                // No time depends on it, so once for each dtype will do.
                false => twin.case.dtype().to_string(),
            };
            let repeats = match attempt.contender.repeats.get(&key) {
                Some(known) => Some(known.clone()),
                None => attempt.turn(|worker| repeats::prove(worker, twin, memory, self.stream))?,
            };
            attempt.contender.repeats.extend(repeats.clone().map(|found| (key, found)));
            match (repeats, &mut attempt.ending) {
                (Some(Repeats::Honoured), _) => proven = true,
                (Some(Repeats::Unproven { warning }), _) => attempt.warnings.extend(warning),
                (Some(Repeats::Ignored { reason }), _) => attempt.wrong(reason),
                (None, Some(ending)) => {
                    ending.reason += &format!(" [on {id}, which proves the repeat count]")
                }
                (None, None) => {
                    unreachable!("a turn gives nothing only once the attempt has ended")
                }
            }
        }
        Ok(proven)
    }

    /// Settles how the attempt's calls are batched. A repeat count is used only once it is `proven`.
    pub(super) fn pace(&self, attempt: &mut Attempt, proven: bool) -> Result<(), Interrupted> {
        let cold = self.timing.cold.then(|| attempt.contender.caches());
        let (block, mut call) = (self.block(proven && !self.is_roundtrip()), attempt.quickest_call);
        // A round trip ends with a read anyway.
        let can_lag = !self.is_roundtrip() && self.layout.case.signature().timed == Timed::Compute;
        let unwaited = attempt.turn(|worker| match can_lag {
            true => true_call(block, call, |block| worker.lag(block)),
            false => Ok(None),
        })?;
        let block = Block { cold, reads_back: unwaited.flatten().is_some(), ..block };
        if let Some(whole) = unwaited.flatten() {
            call = whole;
            let warning = "sync returns while work is still going on, so each trial also waits for a read; make \
                           sync wait for all that was enqueued";
            attempt.warnings.push(warning.to_owned());
        }
        attempt.pace = attempt.turn(|worker| calibrate(block, call, |block| worker.time(block)))?;
        if attempt.pace.is_some_and(|pace| pace.skips_repeats) {
            let warning =
                "calls were enqueued one by one, since a repeat count made them implausibly cheap";
            attempt.warnings.push(warning.to_owned());
        }
        Ok(())
    }

    pub(super) fn time(&self, attempts: &mut [Attempt]) -> Result<(), Interrupted> {
        let trial_times: Vec<_> =
            attempts.iter().map(|attempt| attempt.pace.map(|pace| pace.trial)).collect();
        let blocks = take_turns(
            &trial_times,
            self.timing,
            self.block_time,
            self.stream.branch(2),
            |index, trials| {
                let block =
                    Block { trials, ..attempts[index].pace.expect("a paced attempt").block };
                let started = Instant::now();
                let samples = attempts[index].turn(|worker| worker.time(block))?;
                // A picosecond is finer than any clock, and keeps stored numbers short.
                let per_call =
                    |time| ((nanoseconds(time) / block.batch as f64 * 1e3).round() / 1e3).max(1e-3);
                Ok(samples.map(|samples| Turn {
                    took: started.elapsed(),
                    block: etalon_results::Block {
                        round: 0,
                        ns: samples.iter().map(|sample| per_call(sample.host)).collect(),
                        device_ns: samples
                            .iter()
                            .filter_map(|sample| sample.device.map(per_call))
                            .collect(),
                    },
                }))
            },
        )?;
        attempts.iter_mut().zip(blocks).for_each(|(attempt, blocks)| attempt.blocks = blocks);
        Ok(())
    }
}
