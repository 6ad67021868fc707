//! Calls that show whether a backend gains from being given the same work again.

use std::ops::Range;
use std::time::{Duration, Instant};

use etalon_core::Result;

use super::{Case, Contents, timed};
use crate::child::session::{Buffer, Session};
use crate::{AuditRound, Block, FreshCall, Region, Transfer};

/// A multiple of the size of any element.
const TOUCH_BYTES: usize = 16;

impl Case {
    /// Each call follows another at once, so that all find the caches as warm and the threads as awake.
    pub(in crate::child) fn audit(
        &mut self,
        session: &Session,
        block: Block,
        with_controls: bool,
    ) -> Result<AuditRound> {
        let idle_transfers = with_controls.then(|| self.idle_transfers(session)).transpose()?;
        let single = Block { batch: 1, ..block };
        let round = session.unread(|| self.known_values(session, block, with_controls))?;

        let write = self.write_inputs(session, &self.returned)?;
        let call = self.awaited_calls(session, single)?.host;
        let fresh = FreshCall { write, call, read: self.read_outputs(session)? };
        self.contents = Contents::Used;
        Ok(AuditRound { fresh, idle_transfers, ..round })
    }

    /// The calls of a round on values that the backend has seen.
    fn known_values(
        &mut self,
        session: &Session,
        block: Block,
        with_controls: bool,
    ) -> Result<AuditRound> {
        let single = Block { batch: 1, ..block };
        if block.batch > 1 {
            // The batch was sized for calls that may be cached, and could take hours while the cache is empty.
            self.trial(session, single)?;
        }
        let trial = (self.time(session, Block { trials: 1, ..block })?[0].host, block.batch);

        self.restore_for(session, single)?;
        let mut latency = Duration::MAX;
        for (_, buffer, bytes) in self.ends() {
            let read = || session.read(buffer, bytes.start, &mut [0; TOUCH_BYTES][..bytes.len()]);
            latency = latency.min(timed(read)?.1);
        }
        let entry = session.entry_time()?.min(session.entry_time()?);
        let repeated = self.awaited_calls(session, single)?.host;

        self.restore_for(session, single)?;
        for (region, buffer, bytes) in self.ends() {
            session.write(buffer, bytes.start, &self.staged[region.whole.clone()][bytes])?;
        }
        let touched = self.awaited_calls(session, single)?.host;

        let pause = self.write_inputs(session, &self.staged)?.time;
        let same = self.awaited_calls(session, single)?.host;
        let paused = with_controls.then(|| self.call_after(pause, session, single)).transpose()?;
        let latency = entry + if latency == Duration::MAX { Duration::ZERO } else { latency };
        Ok(AuditRound { trial, latency, repeated, touched, same, paused, ..AuditRound::default() })
    }

    /// The pause keeps the CPU, as a write would.
    fn call_after(
        &mut self,
        pause: Duration,
        session: &Session,
        single: Block,
    ) -> Result<Duration> {
        self.restore_for(session, single)?;
        let started = Instant::now();
        while started.elapsed() < pause {
            std::hint::spin_loop();
        }
        Ok(self.awaited_calls(session, single)?.host)
    }

    /// The times to write the inputs and to read the outputs, with no step for the backend to work on.
    /// It writes known values, since a backend could work on the new ones here or in `prepare`.
    fn idle_transfers(&mut self, session: &Session) -> Result<[Duration; 2]> {
        self.prepared.take().map_or(Ok(()), |prepared| session.release(prepared))?;
        // The read lands on the new values of an in-place operand.
        let in_place = self.regions.iter().filter(|region| region.in_place);
        let kept = Vec::from_iter(
            in_place.map(|own| (own.whole.clone(), self.returned[own.whole.clone()].to_vec())),
        );
        let times =
            [self.write_inputs(session, &self.staged)?.time, self.read_outputs(session)?.time];
        kept.into_iter().for_each(|(bytes, new)| self.returned[bytes].copy_from_slice(&new));
        self.contents = Contents::Used;
        self.prepare(session, self.work.clone()).map(|_| times)
    }

    /// The first bytes of each operand that is not constant, and its last.
    fn ends(&self) -> impl Iterator<Item = (&Region, &Buffer, Range<usize>)> {
        let varying = self.regions.iter().zip(&self.buffers);
        varying.filter(|(region, _)| !region.constant && !region.data.is_empty()).flat_map(
            |(region, buffer)| {
                let (Range { start, end }, bytes) =
                    (region.data.clone(), region.data.len().min(TOUCH_BYTES));
                [(region, buffer, start..start + bytes), (region, buffer, end - bytes..end)]
            },
        )
    }

    /// Writes the inputs that are not constant, from a side of the exchange. Where there are none, it
    /// writes the outputs, so that the call has something to do.
    pub(super) fn write_inputs(&self, session: &Session, side: &[u8]) -> Result<Transfer> {
        let is_input = |region: &Region| !region.constant && (region.in_place || !region.download);
        let has_inputs = self.regions.iter().any(is_input);
        let mut transfer = Transfer::default();
        for (region, buffer) in self.regions.iter().zip(&self.buffers) {
            if is_input(region) || !has_inputs && region.download {
                let contents = &side[region.whole.clone()];
                transfer.add(contents.len(), timed(|| session.write(buffer, 0, contents))?.1);
            }
        }
        Ok(transfer)
    }

    pub(super) fn read_outputs(&mut self, session: &Session) -> Result<Transfer> {
        let mut transfer = Transfer::default();
        for (region, buffer) in self.regions.iter().zip(&self.buffers).filter(|(r, _)| r.download) {
            let contents = &mut self.returned[region.whole.clone()];
            transfer.add(contents.len(), timed(|| session.read(buffer, 0, contents))?.1);
        }
        Ok(transfer)
    }
}
