//! Takes all backends through one case: check, time, check again.

mod again;
mod clock;

use std::time::Duration;

use etalon_host::{Block, Mapped, Worker};
use etalon_ops::Timed;
use etalon_reference::Math;
use etalon_results::Timing;

pub(crate) use self::again::Passed;
use crate::attempt::{Attempt, read_back};
use crate::battery;
use crate::check::{Inputs, Judge, Moment, restage};
use crate::error::Interrupted;
use crate::layout::{Layout, Twins};
use crate::random::Stream;

/// A case, laid out in the exchange.
pub(crate) struct Measurement<'a> {
    pub(crate) layout: &'a Layout,
    pub(crate) twins: &'a Twins,
    pub(crate) timing: Timing,
    pub(crate) block_time: Duration,
    pub(crate) stream: Stream,
}

impl Measurement<'_> {
    /// `is_timed` is false where the case is only checked.
    pub(crate) fn take(
        &self,
        attempts: &mut [Attempt],
        memory: &mut Mapped,
        is_timed: bool,
    ) -> Result<(), Interrupted> {
        // First, since it says more of a wrong batch than the reference can.
        for attempt in attempts.iter_mut() {
            if let Some(item) = self.twins.item.as_ref().filter(|_| attempt.is_live()) {
                battery::items(attempt, [self.layout, item], memory, self.stream.branch(3))?;
            }
        }
        let battery = Inputs::battery(&self.layout.case.signature().numerics, is_timed);
        for &inputs in &battery {
            self.check_on(inputs, &[Moment::BeforeTiming], attempts, memory)?;
        }
        if is_timed {
            self.check_and_time(attempts, memory)?;
            // The first kind has the tightest bounds. Only dense ones keep the steps that were
            // prepared for the timed constants.
            let dense =
                (battery.is_empty() || self.layout.has_constants()).then_some(&Inputs::Dense);
            for &inputs in dense.into_iter().chain(battery.first()) {
                self.check_on(inputs, &[Moment::Fresh], attempts, memory)?;
            }
        } else {
            self.check_on(
                Inputs::Dense,
                &[Moment::BeforeTiming, Moment::Repeat],
                attempts,
                memory,
            )?;
            for attempt in attempts.iter_mut() {
                self.prove_repeats(attempt, memory, false)?;
                // They are about how calls would be timed.
                attempt.warnings.clear();
            }
            // Otherwise the same prepared steps have had new inputs already.
            if battery.is_empty() || self.layout.has_constants() {
                self.check_on(Inputs::Dense, &[Moment::Again], attempts, memory)?;
            }
        }
        for attempt in attempts.iter_mut() {
            if let Some(forward) = self.twins.forward.as_ref().filter(|_| attempt.is_live()) {
                battery::differences(
                    attempt,
                    [self.layout, forward],
                    memory,
                    self.stream.branch(4),
                )?;
            }
        }
        self.check_exact_twin(attempts, memory)?;
        attempts.iter_mut().try_for_each(|attempt| attempt.turn(Worker::free).map(drop))
    }

    /// Checks the dense inputs on both sides of timing them, by the same judges.
    fn check_and_time(
        &self,
        attempts: &mut [Attempt],
        memory: &mut Mapped,
    ) -> Result<(), Interrupted> {
        let proven = attempts.iter_mut().map(|attempt| self.prove_repeats(attempt, memory, true));
        let proven = proven.collect::<Result<Vec<_>, _>>()?;
        let judges = self.judges(Inputs::Dense, Moment::BeforeTiming, attempts, &mut memory.staged);
        self.check_by(&judges, &[Moment::BeforeTiming], attempts, &mut memory.returned)?;
        for (attempt, proven) in attempts.iter_mut().zip(proven) {
            self.pace(attempt, proven)?;
        }
        self.time(attempts)?;
        let moments = [Moment::AsTimed, Moment::AfterTiming, Moment::Roundtrip];
        self.check_by(
            &judges,
            &moments[..2 + usize::from(self.is_roundtrip())],
            attempts,
            &mut memory.returned,
        )
    }

    /// An alpha of 0.7 rounds even a sum of integers, and a lost term would hide in the bound.
    fn check_exact_twin(
        &self,
        attempts: &mut [Attempt],
        memory: &mut Mapped,
    ) -> Result<(), Interrupted> {
        let Some(twin) = self.layout.case.exact_twin() else { return Ok(()) };
        let layout = &Layout::new(twin, self.layout.extent().start);
        for attempt in attempts.iter_mut() {
            attempt.turn(|worker| worker.prepare(&layout.work()))?;
        }
        Measurement { layout, ..*self }.check_on(
            Inputs::Integers,
            &[Moment::SimplerScalars],
            attempts,
            memory,
        )
    }

    fn is_roundtrip(&self) -> bool {
        self.timing.roundtrip && self.layout.case.signature().timed == Timed::Compute
    }

    fn stream_of(&self, inputs: Inputs, moment: Moment) -> Stream {
        self.stream
            .branch(u64::from(matches!(moment, Moment::Fresh | Moment::Again)))
            .branch(inputs as u64)
    }

    fn check_on(
        &self,
        inputs: Inputs,
        moments: &[Moment],
        attempts: &mut [Attempt],
        memory: &mut Mapped,
    ) -> Result<(), Interrupted> {
        let judges = self.judges(inputs, moments[0], attempts, &mut memory.staged);
        self.check_by(&judges, moments, attempts, &mut memory.returned)
    }

    /// Stages inputs, if any backend is left. Those that are allowed the same precision share a judge.
    fn judges<'j>(
        &'j self,
        inputs: Inputs,
        moment: Moment,
        attempts: &[Attempt],
        staged: &'j mut [u8],
    ) -> Vec<(Math, Judge<'j>)> {
        let streams = [moment, Moment::BeforeTiming].map(|moment| self.stream_of(inputs, moment));
        if attempts.iter().any(Attempt::is_live) {
            restage(self.layout, inputs, streams, staged);
        }
        let staged = &*staged;
        let in_use = Math::ALL
            .into_iter()
            .filter(|&math| attempts.iter().any(|attempt| attempt.is_live_in(math)));
        in_use
            .map(|math| (math, Judge::new(self.layout, inputs, math, staged, streams[0])))
            .collect()
    }

    fn check_by(
        &self,
        judges: &[(Math, Judge)],
        moments: &[Moment],
        attempts: &mut [Attempt],
        returned: &mut [u8],
    ) -> Result<(), Interrupted> {
        for (math, judge) in judges {
            for attempt in attempts.iter_mut().filter(|attempt| attempt.is_live_in(*math)) {
                moments
                    .iter()
                    .try_for_each(|&moment| self.check(judge, moment, attempt, returned))?;
            }
        }
        Ok(())
    }

    fn check(
        &self,
        judge: &Judge,
        moment: Moment,
        attempt: &mut Attempt,
        returned: &mut [u8],
    ) -> Result<(), Interrupted> {
        match moment {
            Moment::AsTimed => {
                attempt.turn(|worker| read_back(worker, self.layout, returned))?;
            }
            Moment::Roundtrip => {
                // A round trip fetches only the outputs.
                judge.copy_staged(returned);
                let block = Block { trials: 1, traced: true, ..self.block(false) };
                attempt.turn(|worker| worker.time(block))?;
            }
            Moment::Repeat => battery::repeat(attempt, self.layout, returned)?,
            _ => attempt.call_once(self.layout, returned)?,
        }
        if attempt.is_live() {
            self.judge(judge, moment, attempt, returned);
        }
        Ok(())
    }

    /// Ends the attempt if what it has returned is wrong.
    fn judge(&self, judge: &Judge, moment: Moment, attempt: &mut Attempt, returned: &[u8]) {
        let first = attempt.fingerprints.is_empty();
        let only_strays = match moment {
            // An in-place output has been through many calls, so only what surrounds it is known.
            Moment::AsTimed => self.layout.regions.iter().any(|region| region.in_place),
            Moment::Repeat => attempt.same_bits == Some(true),
            _ => false,
        };
        let fault = if only_strays {
            judge.stray(returned)
        } else {
            let verdict = judge.verdict(returned, &attempt.fingerprints);
            attempt.fingerprints.push(verdict.fingerprint);
            if moment == Moment::BeforeTiming || verdict.fault.is_some() {
                attempt.checks = verdict.checks;
            }
            verdict.fault
        };
        if let Some(fault) = fault {
            let context = moment.context(judge.inputs(), &self.layout.case, first);
            attempt.wrong(format!("{fault} [{context}]"));
        }
    }
}
