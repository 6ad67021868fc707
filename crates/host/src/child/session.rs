//! An open backend, behind safe calls.

use std::cell::Cell;
use std::ffi::c_void;
use std::ptr;
use std::time::{Duration, Instant};

use etalon_core::abi::{Setting, Timer1};
use etalon_core::{Error, Facts, Result, Status, Step, arguments};

use super::encode::{c_string, with_steps};
use super::plugin::{Plugin, call};
use super::reply::Replies;
use super::tracer;
use crate::Sample;

/// Calls an entry of `core.1` on an open session. The variables in brackets are for the API log.
macro_rules! core {
    ($session:ident.$entry:ident($($argument:expr),*), [$($shown:ident),*]) => {
        tracer::entry(stringify!($entry), || arguments!($($shown),*), || {
            call!($session.replies, $session.plugin.core.$entry, $session.handle $(, $argument)*)
        })
    };
}

/// Device memory that has not been freed.
pub(super) struct Buffer {
    handle: *mut c_void,
    pub(super) bytes: usize,
}

/// A prepared list that has not been released. Its buffers must not be freed before it is.
pub(super) struct Prepared(*mut c_void);

pub(super) struct Session {
    pub(super) plugin: Plugin,
    pub(super) handle: *mut c_void,
    replies: Replies,
    /// None once the backend has said that it has no clock.
    timer: Cell<Option<&'static Timer1>>,
    /// False while calls are made whose outputs nobody will read.
    collects: Cell<bool>,
}

impl Session {
    pub(super) fn open(
        plugin: Plugin,
        backend: &str,
        options: &[(String, String)],
    ) -> Result<(Session, Facts)> {
        let owned = options.iter().map(|(key, value)| Ok((c_string(key)?, c_string(value)?)));
        let owned = owned.collect::<Result<Vec<_>>>()?;
        let settings: Vec<_> = owned
            .iter()
            .map(|(key, value)| Setting { key: key.as_ptr(), value: value.as_ptr() })
            .collect();
        let (replies, name, mut handle) =
            (Replies::new(), plugin.name_of(backend)?, ptr::null_mut());
        let (first, count) = (settings.as_ptr(), settings.len());
        // SAFETY: the name and the settings outlive the call.
        let open = || unsafe {
            call!(replies, plugin.core.open, name.as_ptr(), first, count, &mut handle)
        };
        tracer::entry("open", || arguments!(backend, options), open)?;
        let facts = replies.take().facts;
        Ok((
            Session {
                plugin,
                handle,
                replies,
                timer: Cell::new(plugin.timer),
                collects: Cell::new(true),
            },
            facts,
        ))
    }

    pub(super) fn alloc(&self, bytes: usize) -> Result<Buffer> {
        let mut handle = ptr::null_mut();
        // SAFETY: the session is open.
        unsafe { core!(self.alloc(bytes, &mut handle), [bytes]) }?;
        Ok(Buffer { handle, bytes })
    }

    pub(super) fn write(&self, buffer: &Buffer, offset: usize, data: &[u8]) -> Result<()> {
        assert!(offset + data.len() <= buffer.bytes);
        let (buffer, from, bytes) = (buffer.handle, data.as_ptr().cast(), data.len());
        // SAFETY: the buffer is live, and the range is inside it.
        unsafe { core!(self.write(buffer, offset, from, bytes), [buffer, offset, bytes]) }
    }

    pub(super) fn read(&self, buffer: &Buffer, offset: usize, data: &mut [u8]) -> Result<()> {
        assert!(offset + data.len() <= buffer.bytes);
        let (buffer, to, bytes) = (buffer.handle, data.as_mut_ptr().cast(), data.len());
        // SAFETY: the buffer is live, and the range is inside it.
        unsafe { core!(self.read(buffer, offset, to, bytes), [buffer, offset, bytes]) }
    }

    pub(super) fn prepare(&self, steps: &[Step], buffers: &[Buffer]) -> Result<Prepared> {
        let handles = handles_for(steps, buffers);
        let ops: Vec<_> = steps.iter().map(Step::op).collect();
        let (mut prepared, mut failed) = (ptr::null_mut(), 0);
        with_steps(steps, &handles, |steps| {
            let (first, count) = (steps.as_ptr(), steps.len());
            // SAFETY: the steps outlive the call, and their operands are inside live buffers.
            unsafe { core!(self.prepare(first, count, &mut prepared, &mut failed), [ops]) }
        })
        .map_err(|error: Error| error.at_step(failed))?;
        Ok(Prepared(prepared))
    }

    /// Whether `prepare` would take a step. A plugin with no `support.1` has to prepare it.
    pub(super) fn supports(&self, step: &Step, buffers: &[Buffer]) -> Result<()> {
        let (steps, op) = (std::slice::from_ref(step), step.op());
        let Some(table) = self.plugin.support else {
            return self.release(self.prepare(steps, buffers)?);
        };
        with_steps(steps, &handles_for(steps, buffers), |steps| {
            // SAFETY: the step outlives the call, and its operands are inside live buffers.
            let ask =
                || unsafe { call!(self.replies, table.supports, self.handle, steps.as_ptr()) };
            tracer::entry("supports", || arguments!(op), ask)
        })
    }

    /// The side of the tiles of a convolution that the backend declares to be transform-based, or else 0.
    pub(super) fn transform_tile(&self, step: &Step, buffers: &[Buffer]) -> Result<usize> {
        const LARGEST: u32 = 6;
        let Some(table) = self.plugin.convolution else { return Ok(0) };
        let (steps, mut tile) = (std::slice::from_ref(step), 0);
        with_steps(steps, &handles_for(steps, buffers), |steps| {
            // SAFETY: the step and `tile` outlive the call, and the operands are inside live buffers.
            unsafe {
                call!(
                    self.replies,
                    table.transform_tile,
                    self.handle,
                    steps.as_ptr(),
                    &raw mut tile
                )
            }
        })?;
        match tile {
            0 | 2..=LARGEST => Ok(tile as usize),
            _ => Err(Error::failed(format!(
                "it declares tiles of {tile} outputs a side, but an error bound admits 2 to {LARGEST}"
            ))),
        }
    }

    /// Times `enqueues` calls to `enqueue`, each with this repeat count, and the wait for them.
    pub(super) fn timed(&self, prepared: &Prepared, enqueues: u64, repeat: u64) -> Result<Sample> {
        self.timed_lists((0..enqueues).map(|_| prepared), repeat)
    }

    /// The same for a call with each of some lists.
    pub(super) fn timed_lists<'p>(
        &self,
        mut lists: impl Iterator<Item = &'p Prepared>,
        repeat: u64,
    ) -> Result<Sample> {
        let Session { plugin: Plugin { core, .. }, handle, replies, .. } = self;
        let timer = self.start_timer()?;
        let (started, mut nanoseconds) = (Instant::now(), 0);
        // SAFETY: the lists are live, and the calls are in the order that the tables state.
        unsafe {
            // Traced as one, so that the loop that is timed does not ask whether to trace.
            let enqueue = |list: &Prepared| call!(replies, core.enqueue, *handle, list.0, repeat);
            tracer::entry("enqueue", || arguments!(repeat), || lists.try_for_each(enqueue))?;
            if let Some(timer) = timer {
                call!(replies, timer.stop, *handle)?;
            }
            core!(self.sync(), [])?;
            let host = started.elapsed();
            self.plugin
                .collect
                .filter(|_| self.collects.get())
                .map_or(Ok(()), |collect| collect())?;
            if let Some(timer) = timer {
                call!(replies, timer.elapsed, *handle, &mut nanoseconds)?;
            }
            Ok(Sample { host, device: timer.map(|_| Duration::from_nanos(nanoseconds)) })
        }
    }

    /// Makes calls whose outputs will not be read. What a Python function returns is then not fetched, which would
    /// leave the caches colder for the next call than a program's loop does.
    pub(super) fn unread<T>(&self, calls: impl FnOnce() -> T) -> T {
        let before = self.collects.replace(false);
        let done = calls();
        self.collects.set(before);
        done
    }

    /// What a trial spends on entering Python's interpreter; nothing for a native plugin.
    pub(super) fn entry_time(&self) -> Result<Duration> {
        if self.plugin.collect.is_none() {
            return Ok(Duration::ZERO);
        }
        let started = Instant::now();
        // SAFETY: the session is open.
        unsafe { core!(self.sync(), []) }.map(|()| started.elapsed())
    }

    fn start_timer(&self) -> Result<Option<&'static Timer1>> {
        if let Some(timer) = self.timer.get() {
            // SAFETY: the session is open.
            match unsafe { call!(self.replies, timer.start, self.handle) } {
                Err(error) if error.status == Status::UNSUPPORTED => self.timer.set(None),
                started => started?,
            }
        }
        Ok(self.timer.get())
    }

    pub(super) fn release(&self, prepared: Prepared) -> Result<()> {
        // SAFETY: the list is live, and is consumed here.
        unsafe { core!(self.release(prepared.0), []) }
    }

    pub(super) fn free(&self, buffer: Buffer) -> Result<()> {
        let buffer = buffer.handle;
        // SAFETY: the buffer is live, and is consumed here.
        unsafe { core!(self.free(buffer), [buffer]) }
    }

    pub(super) fn close(self) -> Result<()> {
        // SAFETY: the session is open, and is consumed here.
        unsafe { core!(self.close(), []) }
    }
}

/// The handles of the buffers, which must hold every operand of the steps.
fn handles_for(steps: &[Step], buffers: &[Buffer]) -> Vec<*mut c_void> {
    for operand in steps.iter().flat_map(Step::operands) {
        assert!(operand.span().end * operand.dtype.size() <= buffers[operand.buffer.0].bytes);
    }
    buffers.iter().map(|buffer| buffer.handle).collect()
}
