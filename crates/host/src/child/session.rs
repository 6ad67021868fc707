//! An open backend, behind safe calls.

use std::cell::Cell;
use std::ffi::c_void;
use std::ptr;
use std::time::{Duration, Instant};

use etalon_core::abi::{Setting, Timer1};
use etalon_core::{Error, Facts, Result, Status, Step};

use super::encode::{c_string, with_steps};
use super::plugin::{Plugin, call};
use super::reply::Replies;
use crate::Sample;

/// Device memory that has not been freed.
pub(super) struct Buffer {
    handle: *mut c_void,
    bytes: usize,
}

/// A prepared list that has not been released. Its buffers must not be freed before it is.
pub(super) struct Prepared(*mut c_void);

pub(super) struct Session {
    plugin: Plugin,
    handle: *mut c_void,
    replies: Replies,
    /// None once the backend has said that it has no clock.
    timer: Cell<Option<&'static Timer1>>,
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
        let (replies, backend, mut handle) = (Replies::new(), c_string(backend)?, ptr::null_mut());
        // SAFETY: the name and the settings outlive the call.
        unsafe {
            call!(
                replies,
                plugin.core.open,
                backend.as_ptr(),
                settings.as_ptr(),
                settings.len(),
                &mut handle
            )
        }?;
        let facts = replies.take().facts;
        Ok((Session { plugin, handle, replies, timer: Cell::new(plugin.timer) }, facts))
    }

    pub(super) fn alloc(&self, bytes: usize) -> Result<Buffer> {
        let mut handle = ptr::null_mut();
        // SAFETY: the session is open.
        unsafe { call!(self.replies, self.plugin.core.alloc, self.handle, bytes, &mut handle) }?;
        Ok(Buffer { handle, bytes })
    }

    pub(super) fn write(&self, buffer: &Buffer, offset: usize, data: &[u8]) -> Result<()> {
        assert!(offset + data.len() <= buffer.bytes);
        let (from, bytes) = (data.as_ptr().cast(), data.len());
        // SAFETY: the buffer is live, and the range is inside it.
        unsafe {
            call!(
                self.replies,
                self.plugin.core.write,
                self.handle,
                buffer.handle,
                offset,
                from,
                bytes
            )
        }
    }

    pub(super) fn read(&self, buffer: &Buffer, offset: usize, data: &mut [u8]) -> Result<()> {
        assert!(offset + data.len() <= buffer.bytes);
        let (to, bytes) = (data.as_mut_ptr().cast(), data.len());
        // SAFETY: the buffer is live, and the range is inside it.
        unsafe {
            call!(
                self.replies,
                self.plugin.core.read,
                self.handle,
                buffer.handle,
                offset,
                to,
                bytes
            )
        }
    }

    pub(super) fn prepare(&self, steps: &[Step], buffers: &[Buffer]) -> Result<Prepared> {
        for operand in steps.iter().flat_map(Step::operands) {
            assert!(operand.span().end * operand.dtype.size() <= buffers[operand.buffer.0].bytes);
        }
        let handles: Vec<_> = buffers.iter().map(|buffer| buffer.handle).collect();
        let (mut prepared, mut failed) = (ptr::null_mut(), 0);
        with_steps(steps, &handles, |steps| {
            let (first, count) = (steps.as_ptr(), steps.len());
            // SAFETY: the steps outlive the call, and their operands are inside live buffers.
            unsafe {
                call!(
                    self.replies,
                    self.plugin.core.prepare,
                    self.handle,
                    first,
                    count,
                    &mut prepared,
                    &mut failed
                )
            }
        })
        .map_err(|error: Error| error.at_step(failed))?;
        Ok(Prepared(prepared))
    }

    /// Times `enqueues` calls to `enqueue`, each with this repeat count, and the wait for them.
    pub(super) fn timed(&self, prepared: &Prepared, enqueues: u64, repeat: u64) -> Result<Sample> {
        let Session { plugin: Plugin { core, .. }, handle, replies, .. } = self;
        let timer = self.start_timer()?;
        let (started, mut nanoseconds) = (Instant::now(), 0);
        // SAFETY: the list is live, and the calls are in the order that the tables state.
        unsafe {
            for _ in 0..enqueues {
                call!(replies, core.enqueue, *handle, prepared.0, repeat)?;
            }
            if let Some(timer) = timer {
                call!(replies, timer.stop, *handle)?;
            }
            call!(replies, core.sync, *handle)?;
            let host = started.elapsed();
            if let Some(timer) = timer {
                call!(replies, timer.elapsed, *handle, &mut nanoseconds)?;
            }
            Ok(Sample { host, device: timer.map(|_| Duration::from_nanos(nanoseconds)) })
        }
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
        unsafe { call!(self.replies, self.plugin.core.release, self.handle, prepared.0) }
    }

    pub(super) fn free(&self, buffer: Buffer) -> Result<()> {
        // SAFETY: the buffer is live, and is consumed here.
        unsafe { call!(self.replies, self.plugin.core.free, self.handle, buffer.handle) }
    }

    pub(super) fn close(self) -> Result<()> {
        // SAFETY: the session is open, and is consumed here.
        unsafe { call!(self.replies, self.plugin.core.close, self.handle) }
    }
}
