//! The buffers and prepared work of the case that a worker holds, and the timing of its calls.

mod audit;
mod guarded;

use std::ops::Range;
use std::time::{Duration, Instant};

use etalon_core::{Error, Result, Step};
use memmap2::{Advice, Mmap, MmapMut, MmapOptions};

use super::session::{Buffer, Prepared, Session};
use crate::{Block, Exchange, Region, Sample, Work};

pub(super) struct Case {
    staged: Mmap,
    returned: MmapMut,
    regions: Vec<Region>,
    buffers: Vec<Buffer>,
    work: Work,
    prepared: Option<Prepared>,
    /// What the constant buffers held when it was prepared.
    constants: Vec<Vec<u8>>,
    calls_since_restore: u64,
    contents: Contents,
}

/// Where the values of the inputs have come from.
#[derive(Clone, Copy)]
enum Contents {
    Staged,
    /// The returned side, by writes that took so long. No call has seen them.
    New(Duration),
    /// That side too, but a call has been made on them.
    Used,
}

pub(super) fn timed<T>(call: impl FnOnce() -> Result<T>) -> Result<(T, Duration)> {
    let started = Instant::now();
    Ok((call()?, started.elapsed()))
}

impl Case {
    pub(super) fn alloc(
        session: &Session,
        exchange: &Exchange,
        regions: Vec<Region>,
    ) -> Result<(Case, Duration)> {
        let options = MmapOptions::new();
        // SAFETY: the parent changes the files only between requests, and resizes them only
        // between cases. Any bytes are valid in them.
        let mapped =
            unsafe { (options.map(&exchange.staged), options.map_mut(&exchange.returned)) };
        let (staged, returned) =
            (mapped.0.map_err(Error::failed)?, mapped.1.map_err(Error::failed)?);
        let (buffers, time) = timed(|| alloc_all(session, &regions))?;
        let work = Work::Steps(Vec::new());
        Ok((
            Case {
                staged,
                returned,
                regions,
                buffers,
                work,
                prepared: None,
                constants: Vec::new(),
                calls_since_restore: 0,
                contents: Contents::Staged,
            },
            time,
        ))
    }

    /// The same work on buffers of its own, ready to run.
    pub(super) fn duplicate(&self, session: &Session, exchange: &Exchange) -> Result<Case> {
        let (mut other, _) = Case::alloc(session, exchange, self.regions.clone())?;
        other.prepare(session, self.work.clone())?;
        other.write(session)?;
        Ok(other)
    }

    /// The size of all its buffers.
    pub(super) fn bytes(&self) -> usize {
        self.regions.iter().map(|region| region.whole.len()).sum()
    }

    pub(super) fn write(&mut self, session: &Session) -> Result<Duration> {
        let constants = self.regions.iter().filter(|region| region.constant);
        if !constants.map(|region| &self.staged[region.whole.clone()]).eq(&self.constants) {
            self.prepare(session, self.work.clone())?;
        }
        let mut total = Duration::ZERO;
        for (region, buffer) in self.regions.iter().zip(&self.buffers).filter(|(r, _)| !r.constant)
        {
            let ((), time) =
                timed(|| session.write(buffer, 0, &self.staged[region.whole.clone()]))?;
            total += time * region.upload.into();
        }
        (self.calls_since_restore, self.contents) = (0, Contents::Staged);
        Ok(total)
    }

    pub(super) fn read(&mut self, session: &Session) -> Result<Duration> {
        let mut total = Duration::ZERO;
        for (region, buffer) in self.regions.iter().zip(&self.buffers) {
            let ((), time) =
                timed(|| session.read(buffer, 0, &mut self.returned[region.whole.clone()]))?;
            total += time * region.download.into();
        }
        Ok(total)
    }

    pub(super) fn prepare(&mut self, session: &Session, work: Work) -> Result<Duration> {
        self.prepared.take().map_or(Ok(()), |earlier| session.release(earlier))?;
        self.constants = self.write_constants(session)?;
        let (prepared, time) = timed(|| match &work {
            Work::Steps(steps) => session.prepare(steps, &self.buffers).map(Some),
            Work::Allocation { .. } | Work::Write { .. } => Ok(None),
        })?;
        (self.work, self.prepared) = (work, prepared);
        // Mapping the case's pages at once is several times quicker than a fault for each. A kernel
        // that cannot refuses the hint.
        let (start, bytes) = (self.regions[0].whole.start, self.bytes());
        let _ = self.staged.advise_range(Advice::PopulateRead, start, bytes);
        let _ = self.returned.advise_range(Advice::PopulateRead, start, bytes);
        Ok(time)
    }

    pub(super) fn transform_tile(&self, session: &Session, step: &Step) -> Result<usize> {
        session.transform_tile(step, &self.buffers)
    }

    pub(super) fn supports(&self, session: &Session, work: &Work) -> Result<()> {
        let Work::Steps(steps) = work else { return Ok(()) };
        self.write_constants(session)?;
        steps.iter().try_for_each(|step| session.supports(step, &self.buffers))
    }

    /// Gives what it wrote to each constant buffer.
    fn write_constants(&self, session: &Session) -> Result<Vec<Vec<u8>>> {
        let write = |(region, buffer): (&Region, &Buffer)| {
            let contents = &self.staged[region.whole.clone()];
            session.write(buffer, 0, contents).map(|()| contents.to_vec())
        };
        self.regions.iter().zip(&self.buffers).filter(|(r, _)| r.constant).map(write).collect()
    }

    pub(super) fn run(&mut self, session: &Session, repeat: u64) -> Result<Duration> {
        Ok(self.calls(session, repeat, true)?.host)
    }

    pub(super) fn time(&mut self, session: &Session, block: Block) -> Result<Vec<Sample>> {
        let started = Instant::now();
        let mut samples = Vec::with_capacity(block.trials);
        // Tested before the clock is, so that a warm-up that was asked for is at least one trial.
        let mut warming = !block.warm_up.is_zero();
        // The new values must stay unseen until their trial.
        let roundtrip = block.roundtrip && block.fresh.is_none();
        while warming {
            session.unread(|| self.trial(session, Block { fresh: None, roundtrip, ..block }))?;
            warming = started.elapsed() < block.warm_up;
        }
        for left in (0..block.trials).rev() {
            let mut trial = || self.trial(session, block);
            samples.push(if left == 0 && !block.is_unread {
                trial()
            } else {
                session.unread(trial)
            }?);
        }
        Ok(samples)
    }

    pub(super) fn free(self, session: &Session) -> Result<()> {
        self.prepared.map_or(Ok(()), |prepared| session.release(prepared))?;
        free_all(session, self.buffers)
    }

    pub(super) fn trial(&mut self, session: &Session, block: Block) -> Result<Sample> {
        if let (true, Work::Steps(steps)) = (block.roundtrip, &self.work) {
            let mut total = Sample { host: Duration::ZERO, device: Some(Duration::ZERO) };
            for _ in 0..block.batch {
                let staged = block.fresh.is_none().then_some(&*self.staged);
                let one = roundtrip(session, steps, &self.regions, staged, &mut self.returned)?;
                total.host += one.host;
                total.device = total.device.zip(one.device).map(|(total, one)| total + one);
            }
            return Ok(total);
        }
        self.restore_for(session, block)?;
        let mut sample = self.awaited_calls(session, block)?;
        if let (Some(fresh), Contents::New(write)) = (block.fresh, self.contents) {
            sample.host += write * fresh.times_write.into();
            if fresh.times_read {
                sample.host += self.read_outputs(session)?.time;
            }
            self.contents = Contents::Used;
        }
        Ok(sample)
    }

    /// The calls of a trial, on what the buffers hold.
    fn awaited_calls(&mut self, session: &Session, block: Block) -> Result<Sample> {
        let sample = self.calls(session, block.batch, block.by_repeat_count)?;
        let waited = if block.reads_back { self.peek(session)? } else { Duration::ZERO };
        Ok(Sample { host: sample.host + waited, ..sample })
    }

    pub(super) fn lag(&mut self, session: &Session, block: Block) -> Result<[Duration; 3]> {
        Ok([self.trial(session, block)?.host, self.peek(session)?, self.peek(session)?])
    }

    /// The time to read the first byte of an output.
    fn peek(&self, session: &Session) -> Result<Duration> {
        let output = self.regions.iter().position(|region| region.download).unwrap_or_default();
        let (buffer, start) = (&self.buffers[output], self.regions[output].data.start);
        timed(|| session.read(buffer, start, &mut [0])).map(|((), time)| time)
    }

    /// Gives the buffers the values that a trial needs. In-place operands are restored only if they could
    /// not take another.
    pub(super) fn restore_for(&mut self, session: &Session, block: Block) -> Result<()> {
        match (block.fresh, self.contents) {
            (Some(_), Contents::New(_)) => {}
            (Some(_), _) => {
                self.contents = Contents::New(self.write_inputs(session, &self.returned)?.time)
            }
            (None, Contents::New(_) | Contents::Used) => drop(self.write(session)?),
            _ if self.calls_since_restore + block.batch > block.calls_between_restores => {
                for (region, buffer) in
                    self.regions.iter().zip(&self.buffers).filter(|(r, _)| r.in_place)
                {
                    session.write(buffer, 0, &self.staged[region.whole.clone()])?;
                }
                self.calls_since_restore = 0;
            }
            _ => {}
        }
        Ok(())
    }

    fn calls(&mut self, session: &Session, count: u64, by_repeat_count: bool) -> Result<Sample> {
        self.calls_since_restore += count;
        let host_only = |((), host)| Sample { host, device: None };
        match &self.work {
            Work::Steps(_) => {
                let (enqueues, repeat) = if by_repeat_count { (1, count) } else { (count, 1) };
                session.timed(self.prepared.as_ref().expect("prepared steps"), enqueues, repeat)
            }
            &Work::Allocation { bytes, element } => {
                let last = vec![1; element];
                let once = |_| {
                    let buffer = session.alloc(bytes)?;
                    // Drivers and kernels put off the real work until memory is first used.
                    session.write(&buffer, bytes - element, &last)?;
                    session.free(buffer)
                };
                timed(|| (0..count).try_for_each(once)).map(host_only)
            }
            Work::Write { from, to, offset } => {
                let (buffer, data) = (&self.buffers[to.0], &self.staged[from.clone()]);
                timed(|| (0..count).try_for_each(|_| session.write(buffer, *offset, data)))
                    .map(host_only)
            }
        }
    }
}

/// The bytes of the exchange that a region's operand spans.
fn data(region: &Region) -> Range<usize> {
    region.whole.start + region.data.start..region.whole.start + region.data.end
}

fn alloc_all(session: &Session, regions: &[Region]) -> Result<Vec<Buffer>> {
    regions.iter().map(|region| session.alloc(region.whole.len())).collect()
}

fn free_all(session: &Session, buffers: Vec<Buffer>) -> Result<()> {
    buffers.into_iter().try_for_each(|buffer| session.free(buffer))
}

/// One call from host memory to host memory. Steps are bound to their buffers, so they must be
/// prepared anew each time; the clock stands still for that, so only constants are written before it.
/// Without `staged`, the inputs are in `returned`.
fn roundtrip(
    session: &Session,
    steps: &[Step],
    regions: &[Region],
    staged: Option<&[u8]>,
    returned: &mut [u8],
) -> Result<Sample> {
    let staged = staged.unwrap_or(returned);
    let upload = |buffers: &[Buffer], constant: bool| {
        let all = regions.iter().zip(buffers);
        all.filter(|(own, _)| own.upload && own.constant == constant)
            .try_for_each(|(own, buffer)| session.write(buffer, own.data.start, &staged[data(own)]))
    };
    let (buffers, allocation) = timed(|| {
        let buffers = alloc_all(session, regions)?;
        upload(&buffers, true).map(|()| buffers)
    })?;
    let prepared = session.prepare(steps, &buffers)?;
    let ((), there) = timed(|| upload(&buffers, false))?;
    let call = session.timed(&prepared, 1, 1)?;
    session.release(prepared)?;
    let ((), back) = timed(|| {
        for (region, buffer) in regions.iter().zip(&buffers).filter(|(region, _)| region.download) {
            session.read(buffer, region.data.start, &mut returned[data(region)])?;
        }
        free_all(session, buffers)
    })?;
    Ok(Sample { host: allocation + there + call.host + back, device: call.device })
}
