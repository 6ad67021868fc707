//! A backend that runs only the steps that it has, in a model whose buffers and other steps are another's.
//!
//! It gets a copy of each buffer that its steps use. Operands are copied in and out around each of those steps.

use std::collections::HashMap;
use std::ops::Range;
use std::time::{Duration, Instant};

use etalon_core::{BufferId, Flags, Operand, Result, Status, Step};

use super::session::{Buffer, Prepared, Session};
use crate::{Sample, TimeSplit};

/// Few enough bytes to stay in cache on their way.
const PIECE_BYTES: usize = 1 << 16;

/// Some bytes of one of the model's buffers.
type Span = (BufferId, Range<usize>);

/// A stretch of a list of steps.
pub(super) enum Segment {
    Host(Prepared),
    Guest { step: Prepared, inputs: Vec<Span>, outputs: Vec<Span> },
}

/// The two open backends.
#[derive(Clone, Copy)]
pub(super) struct Pair<'a> {
    pub(super) host: &'a Session,
    pub(super) guest: &'a Session,
}

#[derive(Default)]
pub(super) struct Guest {
    copies: Vec<Buffer>,
    /// For each of the model's buffers that has a copy, the id of that.
    ids: HashMap<usize, BufferId>,
    /// The constants that their copies hold.
    constants: Vec<Span>,
    piece: Vec<u8>,
    pub(super) split: TimeSplit,
}

fn span(operand: &Operand) -> Span {
    let (Range { start, end }, size) = (operand.span(), operand.dtype.size());
    (operand.buffer, start * size..end * size)
}

impl Guest {
    /// To be called when one of the model's buffers is written from outside.
    pub(super) fn forget(&mut self, buffer: BufferId) {
        self.constants.retain(|own| own.0 != buffer);
    }

    /// The step on the copies, if the guest takes it.
    pub(super) fn accept(
        &mut self,
        pair: Pair,
        buffers: &[Buffer],
        step: &Step,
    ) -> Result<Option<Step>> {
        let mut operands = step.operands().to_vec();
        for operand in &mut operands {
            if !self.ids.contains_key(&operand.buffer.0) {
                self.copies.push(pair.guest.alloc(buffers[operand.buffer.0].bytes)?);
                self.ids.insert(operand.buffer.0, BufferId(self.copies.len() - 1));
            }
            // Its copy must last for other lists.
            operand.flags = Flags(operand.flags.0 & !Flags::DISCARDABLE.0);
            operand.buffer = self.ids[&operand.buffer.0];
        }
        let own = Step::new(step.op(), step.attributes().to_vec(), operands);
        match pair.guest.supports(&own, &self.copies) {
            Err(error) if error.status == Status::UNSUPPORTED => Ok(None),
            answer => answer.map(|()| Some(own)),
        }
    }

    /// That of whichever backend runs the step.
    pub(super) fn transform_tile(
        &mut self,
        pair: Pair,
        buffers: &[Buffer],
        step: &Step,
    ) -> Result<usize> {
        match self.accept(pair, buffers, step)? {
            Some(own) => pair.guest.transform_tile(&own, &self.copies),
            None => pair.host.transform_tile(step, buffers),
        }
    }

    pub(super) fn prepare(
        &mut self,
        pair: Pair,
        buffers: &[Buffer],
        steps: &[Step],
    ) -> Result<Vec<Segment>> {
        let (mut segments, mut waiting) = (Vec::new(), 0);
        let of_host = |some: &[Step]| pair.host.prepare(some, buffers).map(Segment::Host);
        for (at, step) in steps.iter().enumerate() {
            let Some(own) = self.accept(pair, buffers, step)? else { continue };
            let having = |flag| step.operands().iter().filter(move |own| own.flags.contains(flag));
            for constant in having(Flags::CONSTANT).map(span) {
                if !self.constants.contains(&constant) {
                    self.copy(pair, buffers, &constant, true)?;
                    self.constants.push(constant);
                }
            }
            segments.extend((waiting < at).then(|| of_host(&steps[waiting..at])).transpose()?);
            // What lies in the gaps of an output must come back as it was.
            let is_needed = |own: &&Operand| {
                let has_gaps = own.span().len() > own.count();
                !own.flags.contains(Flags::CONSTANT)
                    && (own.flags.contains(Flags::READ) || has_gaps)
            };
            segments.push(Segment::Guest {
                step: pair
                    .guest
                    .prepare(&[own], &self.copies)
                    .map_err(|error| error.at_step(at))?,
                inputs: step.operands().iter().filter(is_needed).map(span).collect(),
                outputs: having(Flags::WRITE).map(span).collect(),
            });
            waiting = at + 1;
        }
        segments.extend((waiting < steps.len()).then(|| of_host(&steps[waiting..])).transpose()?);
        Ok(segments)
    }

    /// The time includes the copies, so that no work can hide in them.
    pub(super) fn run<'s>(
        &mut self,
        pair: Pair,
        buffers: &[Buffer],
        segments: impl Iterator<Item = &'s Segment>,
    ) -> Result<Sample> {
        let (started, mut parts) = (Instant::now(), [Duration::ZERO; 2]);
        for segment in segments {
            match segment {
                Segment::Host(steps) => parts[0] += pair.host.timed(steps, 1, 1)?.host,
                Segment::Guest { step, inputs, outputs } => {
                    inputs.iter().try_for_each(|own| self.copy(pair, buffers, own, true))?;
                    parts[1] += pair.guest.timed(step, 1, 1)?.host;
                    outputs.iter().try_for_each(|own| self.copy(pair, buffers, own, false))?;
                }
            }
        }
        let host = started.elapsed();
        self.split.guest += parts[1];
        self.split.copies += host - parts[0] - parts[1];
        self.split.all += host;
        Ok(Sample { host, device: None })
    }

    fn copy(
        &mut self,
        pair: Pair,
        buffers: &[Buffer],
        (buffer, bytes): &Span,
        is_inward: bool,
    ) -> Result<()> {
        let mut ends =
            [(pair.guest, &self.copies[self.ids[&buffer.0].0]), (pair.host, &buffers[buffer.0])];
        ends.swap(0, is_inward.into());
        self.piece.resize(PIECE_BYTES, 0);
        bytes.clone().step_by(PIECE_BYTES).try_for_each(|offset| {
            let piece = &mut self.piece[..PIECE_BYTES.min(bytes.end - offset)];
            ends[0].0.read(ends[0].1, offset, piece)?;
            ends[1].0.write(ends[1].1, offset, piece)
        })
    }

    /// Every segment has been released.
    pub(super) fn free(&mut self, guest: &Session) -> Result<()> {
        std::mem::take(self).copies.into_iter().try_for_each(|copy| guest.free(copy))
    }
}
