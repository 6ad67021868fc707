//! Trials on operands that are in no cache, for any backend: this uses nothing but `core.1`.

use std::hint::black_box;
use std::thread;

use etalon_core::Result;

use super::case::Case;
use super::session::{Buffer, Session};
use crate::cpus::UNKNOWN_CACHE_BYTES;
use crate::{Block, Caches, Exchange, Sample, cpus};

/// How many times its own size passes through a cache, since none evicts strictly by age.
const FLOOD: usize = 2;
const LINE_BYTES: usize = 64;

pub(super) struct Cold {
    cpus: Vec<usize>,
    flood: Vec<u8>,
    /// The bytes of `flood` that are read on the host.
    host_bytes: usize,
    /// Where the flood is written to on a device with caches of its own, and its size.
    on_device: Option<(Buffer, usize)>,
    /// The same case on other buffers. Calls on it undo what the flood does to all but the operands:
    /// the backend's code is cached again, and its threads are awake.
    spare: Option<Case>,
}

impl Cold {
    pub(super) fn new(
        session: &Session,
        exchange: &Exchange,
        cpus: &[usize],
        case: &Case,
        block: Block,
    ) -> Result<Cold> {
        let host_bytes = FLOOD * cpus::cache_bytes(cpus).unwrap_or(UNKNOWN_CACHE_BYTES);
        let device_bytes = FLOOD
            * match block.cold {
                None | Some(Caches::Host) => 0,
                Some(Caches::Device { bytes }) => bytes.unwrap_or(UNKNOWN_CACHE_BYTES),
            };
        let on_device = (device_bytes > 0).then(|| session.alloc(device_bytes)).transpose()?;
        // Larger operands would flood the caches themselves. A round trip starts from the exchange,
        // which a spare would share.
        let needs_spare = case.bytes() < host_bytes.max(device_bytes) && !block.roundtrip;
        Ok(Cold {
            cpus: cpus.to_vec(),
            // Not zeros, which would all be one page.
            flood: vec![1; host_bytes.max(device_bytes)],
            host_bytes,
            on_device: on_device.map(|buffer| (buffer, device_bytes)),
            spare: needs_spare.then(|| case.duplicate(session, exchange)).transpose()?,
        })
    }

    pub(super) fn time(
        &mut self,
        session: &Session,
        case: &mut Case,
        block: Block,
    ) -> Result<Vec<Sample>> {
        let mut trial = |_| {
            case.restore_for(session, block)?;
            self.evict(session)?;
            if let Some(spare) = &mut self.spare {
                spare.time(session, Block { trials: 0, ..block })?;
            }
            case.trial(session, block)
        };
        (0..block.trials).map(&mut trial).collect()
    }

    pub(super) fn free(self, session: &Session) -> Result<()> {
        self.spare.map_or(Ok(()), |spare| spare.free(session))?;
        self.on_device.map_or(Ok(()), |(buffer, _)| session.free(buffer))
    }

    fn evict(&self, session: &Session) -> Result<()> {
        if let Some((buffer, bytes)) = &self.on_device {
            session.write(buffer, 0, &self.flood[..*bytes])?;
        }
        // On every CPU, since each has caches to itself. Reading leaves no line to be written back.
        let shares =
            self.flood[..self.host_bytes].chunks(self.host_bytes.div_ceil(self.cpus.len()));
        thread::scope(|scope| {
            let sweep = |(&cpu, share)| scope.spawn(move || read_on(cpu, share));
            let threads: Vec<_> = self.cpus.iter().zip(shares).map(sweep).collect();
            threads
                .into_iter()
                .try_for_each(|thread| thread.join().expect("reading does not panic"))
        })
        .map_err(|why| etalon_core::Error::failed(format!("cannot evict a CPU's caches: {why}")))
    }
}

fn read_on(cpu: usize, memory: &[u8]) -> nix::Result<()> {
    cpus::pin_thread(cpu)?;
    black_box(black_box(memory).iter().step_by(LINE_BYTES).fold(0, |all, byte| all ^ byte));
    Ok(())
}
