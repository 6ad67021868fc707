//! A case once more, on fresh workers of backends that have passed it.

use std::cell::OnceCell;

use etalon_host::{Mapped, Worker};
use etalon_reference::Math;

use super::Measurement;
use crate::attempt::{Attempt, read_back};
use crate::check::{Inputs, Judge, Moment, restage};
use crate::error::Interrupted;

/// The hashes of all buffers after calls that were right. The same bits again need no reference.
#[derive(Debug, Default)]
pub(crate) struct Passed(Vec<(Math, blake3::Hash)>);

impl Measurement<'_> {
    /// Times the same inputs, and checks each worker on them before and after.
    pub(crate) fn take_again(
        &self,
        attempts: &mut [Attempt],
        memory: &mut Mapped,
        Passed(passed): &mut Passed,
    ) -> Result<(), Interrupted> {
        let proven = attempts.iter_mut().map(|attempt| self.prove_repeats(attempt, memory, true));
        let proven = proven.collect::<Result<Vec<_>, _>>()?;
        let stream = self.stream_of(Inputs::Dense, Moment::BeforeTiming);
        restage(self.layout, Inputs::Dense, [stream; 2], &mut memory.staged);

        let (staged, returned) = (&memory.staged, &mut memory.returned);
        let judges = Math::ALL.map(|math| (math, OnceCell::new()));
        let mut check = |attempt: &mut Attempt, moment| {
            match moment {
                Moment::AsTimed => {
                    attempt.turn(|worker| read_back(worker, self.layout, returned)).map(drop)?
                }
                _ => attempt.call_once(self.layout, returned)?,
            }
            let Some((math, judge)) = judges.iter().find(|(math, _)| attempt.is_live_in(*math))
            else {
                return Ok(());
            };
            let bits = (*math, blake3::hash(&returned[self.layout.extent()]));
            if !passed.contains(&bits) {
                let judge = judge
                    .get_or_init(|| Judge::new(self.layout, Inputs::Dense, *math, staged, stream));
                self.judge(judge, moment, attempt, returned);
                passed.extend(attempt.is_live().then_some(bits));
            }
            Ok(())
        };
        for (attempt, proven) in attempts.iter_mut().zip(proven) {
            check(attempt, Moment::BeforeTiming)?;
            self.pace(attempt, proven)?;
        }
        self.time(attempts)?;
        // What the timed calls have left, where that is known.
        let is_known =
            !self.is_roundtrip() && !self.layout.regions.iter().any(|region| region.in_place);
        attempts.iter_mut().try_for_each(|attempt| {
            check(attempt, if is_known { Moment::AsTimed } else { Moment::AfterTiming })?;
            attempt.turn(Worker::free).map(drop)
        })
    }
}
