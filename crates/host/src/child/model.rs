//! The model that a worker holds: as lists of steps over buffers, or whole.
//!
//! Its data passes through the exchange's files in small pieces. Pages of a mapping would count as
//! the backend's own memory.

use std::ops::Range;
use std::os::unix::fs::FileExt;
use std::time::{Duration, Instant};

use etalon_core::{Error, Result};

use super::case::timed;
use super::guest::{Guest, Pair, Segment};
use super::session::{Buffer, Session};
use super::whole::Whole;
use super::{had, tracer};
use crate::commands::Command;
use crate::protocol::{Answer, ModelRequest, Response};
use crate::{Exchange, ModelOutput, NOT_RETURNED, Sample};

const PIECE_BYTES: usize = 1 << 18;

/// The backend that has the buffers, and any that runs the steps that it has in its place.
type Sessions<'a> = (&'a Session, Option<&'a Session>);

#[derive(Default)]
pub(super) struct Model {
    buffers: Vec<Buffer>,
    /// In the order in which a run takes them.
    lists: Vec<Vec<Segment>>,
    guest: Guest,
    whole: Option<Whole>,
    /// What each run ends by reading, for a backend whose `sync` does not wait.
    read_back: Option<ModelOutput>,
}

impl Model {
    pub(super) fn answer(
        &mut self,
        request: ModelRequest,
        sessions @ (session, guest): Sessions,
        exchange: &Exchange,
    ) -> Response {
        if let ModelRequest::Put { buffer, .. } = request {
            self.guest.forget(buffer);
        }
        let pair = guest.map(|guest| Pair { host: session, guest });
        Ok(match request {
            ModelRequest::Alloc(sizes) => {
                let alloc = |bytes| session.alloc(bytes).map(|buffer| self.buffers.push(buffer));
                Answer::Took(timed(|| sizes.into_iter().try_for_each(alloc))?.1)
            }
            ModelRequest::Put { buffer, offset, bytes } => Answer::Took(write(
                session,
                exchange,
                &self.buffers[buffer.0],
                offset..offset + bytes,
                &mut 0,
            )?),
            ModelRequest::Get(buffer) => {
                let buffer = &self.buffers[buffer.0];
                Answer::Took(read(session, exchange, buffer, 0..buffer.bytes, &mut 0)?)
            }
            ModelRequest::Submit { commands, is_logged } => {
                let mut submit = || self.submit(&commands, sessions, exchange);
                let is_read = commands.iter().any(|command| matches!(command, Command::Read(..)));
                let submit = || if is_read { submit() } else { session.unread(submit) };
                Answer::Samples(if is_logged {
                    submit()
                } else {
                    tracer::untraced(session.plugin.trace, submit)
                }?)
            }
            ModelRequest::Prepare(steps) => {
                let (list, time) = timed(|| match pair {
                    Some(pair) => self.guest.prepare(pair, &self.buffers, &steps),
                    None => Ok(vec![Segment::Host(session.prepare(&steps, &self.buffers)?)]),
                })?;
                self.lists.push(list);
                Answer::Took(time)
            }
            ModelRequest::Load(file) => {
                let (whole, time) = timed(|| Whole::load(session, &file))?;
                self.whole = Some(whole);
                Answer::Took(time)
            }
            ModelRequest::Feed(name, described) => {
                let mut data = vec![0; described.bytes];
                exchange.staged.read_exact_at(&mut data, 0).map_err(Error::failed)?;
                Answer::Took(timed(|| had(&mut self.whole).feed(&name, &described, &data))?.1)
            }
            ModelRequest::Fetch(name) => {
                let ((described, data), time) = timed(|| had(&mut self.whole).fetch(&name))?;
                exchange.returned.write_all_at(&data, 0).map_err(Error::failed)?;
                Answer::Fetched(described, time)
            }
            ModelRequest::Run(list) => Answer::Samples(vec![self.run(sessions, list)?]),
            ModelRequest::Time { runs } => {
                Answer::Samples(tracer::untraced(session.plugin.trace, || {
                    let mut run = |_| self.run(sessions, 0);
                    let mut samples =
                        session.unread(|| (1..runs).map(&mut run).collect::<Result<Vec<_>>>())?;
                    samples.extend((runs > 0).then(|| run(0)).transpose()?);
                    Ok::<_, Error>(samples)
                })?)
            }
            ModelRequest::TimeEach => {
                Answer::Spans(tracer::untraced(session.plugin.trace, || {
                    let started = Instant::now();
                    let lists = 0..self.lists.len();
                    lists
                        .map(|list| Ok((started.elapsed(), self.run(sessions, list)?)))
                        .collect::<Result<_>>()
                })?)
            }
            ModelRequest::Lag { runs, output } => {
                Answer::Lag(tracer::untraced(session.plugin.trace, || {
                    let ran =
                        (0..runs).map(|_| Ok(self.run(sessions, 0)?.host)).sum::<Result<_>>()?;
                    Ok::<_, Error>([
                        ran,
                        self.peek(session, &output)?,
                        self.peek(session, &output)?,
                    ])
                })?)
            }
            ModelRequest::ReadBack(output) => {
                self.read_back = Some(output);
                Answer::Done
            }
            ModelRequest::Takes(steps) => {
                let pair = pair.expect("a second backend");
                let takes = |step| Ok(self.guest.accept(pair, &self.buffers, step)?.is_some());
                Answer::Takes(steps.iter().map(takes).collect::<Result<_>>()?)
            }
            ModelRequest::TransformTile(step) => Answer::Tile(match pair {
                Some(pair) => self.guest.transform_tile(pair, &self.buffers, &step)?,
                None => session.transform_tile(&step, &self.buffers)?,
            }),
            ModelRequest::TimeSplit => Answer::TimeSplit(std::mem::take(&mut self.guest.split)),
            ModelRequest::Profile => Answer::Calls(had(&mut self.whole).profile()?),
            ModelRequest::Release => {
                self.release(sessions)?;
                Answer::Done
            }
            ModelRequest::Free => {
                self.release(sessions)?;
                self.read_back = None;
                guest.map(|guest| self.guest.free(guest)).transpose()?;
                self.buffers.drain(..).try_for_each(|buffer| session.free(buffer))?;
                Answer::Done
            }
        })
    }

    fn submit(
        &mut self,
        commands: &[Command],
        sessions @ (session, _): Sessions,
        exchange: &Exchange,
    ) -> Result<Vec<Sample>> {
        let (mut staged, mut returned, on_host) = (0, 0, |host| Sample { host, device: None });
        let carry_out = |command: &Command| match command {
            Command::Write(buffer, bytes) => {
                write(session, exchange, &self.buffers[buffer.0], bytes.clone(), &mut staged)
                    .map(on_host)
            }
            Command::Run(lists) => self.run_lists(sessions, lists),
            Command::Read(buffer, bytes) => {
                read(session, exchange, &self.buffers[buffer.0], bytes.clone(), &mut returned)
                    .map(on_host)
            }
        };
        commands.iter().map(carry_out).collect()
    }

    fn run_lists(&mut self, (host, guest): Sessions, lists: &[usize]) -> Result<Sample> {
        let segments = lists.iter().flat_map(|&list| &self.lists[list]);
        match guest {
            Some(guest) => self.guest.run(Pair { host, guest }, &self.buffers, segments),
            None => host.timed_lists(
                segments.map(|(Segment::Host(list) | Segment::Guest { step: list, .. })| list),
                1,
            ),
        }
    }

    fn run(&mut self, sessions @ (session, _): Sessions, list: usize) -> Result<Sample> {
        let mut sample = match &self.whole {
            Some(whole) => timed(|| whole.run()).map(|((), host)| Sample { host, device: None }),
            None => self.run_lists(sessions, &[list]),
        }?;
        if let Some(output) = &self.read_back {
            sample.host += self.peek(session, output)?;
        }
        Ok(sample)
    }

    /// The time to read as little of an output as the backend's table allows.
    fn peek(&self, session: &Session, output: &ModelOutput) -> Result<Duration> {
        let read = || match output {
            ModelOutput::Buffer(buffer) => session.read(&self.buffers[buffer.0], 0, &mut [0]),
            ModelOutput::Named(name) => {
                self.whole.as_ref().expect("a whole model").fetch(name).map(drop)
            }
        };
        timed(read).map(|((), time)| time)
    }

    fn release(&mut self, (host, guest): Sessions) -> Result<()> {
        self.whole.take().map_or(Ok(()), Whole::unload)?;
        self.lists.drain(..).flatten().try_for_each(|segment| match segment {
            Segment::Host(list) => host.release(list),
            Segment::Guest { step, .. } => {
                guest.expect("the backend that prepared it").release(step)
            }
        })
    }
}

/// Fills some bytes of a buffer from the exchange at `cursor`, which moves on. Gives the backend's time.
fn write(
    session: &Session,
    exchange: &Exchange,
    buffer: &Buffer,
    bytes: Range<usize>,
    cursor: &mut u64,
) -> Result<Duration> {
    let (mut piece, mut total) = (vec![0; bytes.len().min(PIECE_BYTES)], Duration::ZERO);
    for offset in bytes.clone().step_by(PIECE_BYTES) {
        let piece = &mut piece[..PIECE_BYTES.min(bytes.end - offset)];
        exchange.staged.read_exact_at(piece, *cursor).map_err(Error::failed)?;
        total += timed(|| session.write(buffer, offset, piece))?.1;
        *cursor += piece.len() as u64;
    }
    Ok(total)
}

/// The other way round.
fn read(
    session: &Session,
    exchange: &Exchange,
    buffer: &Buffer,
    bytes: Range<usize>,
    cursor: &mut u64,
) -> Result<Duration> {
    let mut total = Duration::ZERO;
    for offset in bytes.clone().step_by(PIECE_BYTES) {
        let mut piece = vec![NOT_RETURNED; PIECE_BYTES.min(bytes.end - offset)];
        total += timed(|| session.read(buffer, offset, &mut piece))?.1;
        exchange.returned.write_all_at(&piece, *cursor).map_err(Error::failed)?;
        *cursor += piece.len() as u64;
    }
    Ok(total)
}
