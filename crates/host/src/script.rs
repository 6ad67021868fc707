//! A Python process that is no worker: it holds no backend, and exchanges frames of bytes with the parent.

use std::ffi::OsStr;
use std::io::{self, ErrorKind, Read, Write};
use std::os::fd::OwnedFd;
use std::os::unix::net::UnixStream;
use std::os::unix::process::CommandExt;
use std::path::PathBuf;
use std::process::{Child, Command};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use nix::sys::prctl::set_pdeathsig;
use nix::sys::signal::{Signal, killpg};
use nix::unistd::Pid;

use crate::output::Output;
use crate::{Launcher, python};

/// How often a waiting parent looks for an interrupt.
const SLICE: Duration = Duration::from_millis(50);

/// An interpreter whose standard input is a socket. It and its group end when this is dropped.
#[derive(Debug)]
pub struct Script {
    process: Child,
    channel: UnixStream,
    output: Output,
    timeout: Duration,
    interrupt: Arc<AtomicBool>,
}

/// Why a [`Script`] is of no more use.
#[derive(Debug)]
pub enum ScriptFailure {
    /// It sent nothing for the whole timeout.
    Hung,
    /// How it ended, and the last that it printed.
    Ended(String),
    /// The user has asked the run to stop.
    Interrupted,
}

impl Launcher {
    /// Runs Python source. The process is killed when the calling thread ends, so call from one that lasts.
    pub fn script(
        &self,
        source: &str,
        interpreter: Option<&OsStr>,
        timeout: Duration,
    ) -> io::Result<Script> {
        let (channel, theirs) = UnixStream::pair()?;
        channel.set_read_timeout(Some(SLICE))?;
        channel.set_write_timeout(Some(SLICE))?;
        let (printed, prints) = io::pipe()?;
        let program =
            interpreter.map_or_else(|| python::usual_interpreter(&self.program), PathBuf::from);
        let mut command = Command::new(&program);
        command.args(["-u", "-c", &format!("{}\n{source}", python::CLEAN_PATH)]);
        command.stdin(OwnedFd::from(theirs)).stdout(prints.try_clone()?).stderr(prints);
        // A group of its own, so that Ctrl-C reaches only the parent.
        command.process_group(0);
        // SAFETY: the closure only makes a system call; it neither allocates nor locks.
        unsafe { command.pre_exec(|| Ok(set_pdeathsig(Signal::SIGKILL)?)) };
        let output = Output::drain(printed, None)?;
        let process = command.spawn().map_err(|error| {
            io::Error::other(format!("{} cannot be started: {error}", program.display()))
        })?;
        Ok(Script { process, channel, output, timeout, interrupt: Arc::clone(&self.interrupt) })
    }
}

impl Script {
    /// Sends a frame, after its length, and resumes the process if it is stopped.
    pub fn send(&mut self, frame: &[u8]) -> Result<(), ScriptFailure> {
        self.signal(Signal::SIGCONT);
        for bytes in [&(frame.len() as u64).to_le_bytes()[..], frame] {
            self.transfer(bytes.len(), |channel, done| channel.write(&bytes[done..]))?;
        }
        Ok(())
    }

    /// Waits for the next frame.
    pub fn receive(&mut self) -> Result<Vec<u8>, ScriptFailure> {
        let mut length = [0; 8];
        self.transfer(length.len(), |channel, done| channel.read(&mut length[done..]))?;
        let mut frame = vec![0; u64::from_le_bytes(length) as usize];
        self.transfer(frame.len(), |channel, done| channel.read(&mut frame[done..]))?;
        Ok(frame)
    }

    /// How long it may be silent from now on.
    pub fn set_timeout(&mut self, timeout: Duration) {
        self.timeout = timeout;
    }

    /// Until the next `send`, so that its libraries' idle threads cannot spin while a backend is timed.
    pub fn stop(&self) {
        self.signal(Signal::SIGSTOP);
    }

    fn signal(&self, signal: Signal) {
        // It fails only where the process has ended, which the next transfer shows.
        let _ = killpg(Pid::from_raw(self.process.id().cast_signed()), signal);
    }

    fn transfer(
        &mut self,
        bytes: usize,
        mut part: impl FnMut(&mut UnixStream, usize) -> io::Result<usize>,
    ) -> Result<(), ScriptFailure> {
        let (mut done, mut since) = (0, Instant::now());
        while done < bytes {
            if self.interrupt.load(Ordering::Relaxed) {
                return Err(ScriptFailure::Interrupted);
            }
            match part(&mut self.channel, done).map_err(|error| error.kind()) {
                Ok(more @ 1..) => (done, since) = (done + more, Instant::now()),
                Err(ErrorKind::WouldBlock | ErrorKind::Interrupted) => {
                    if since.elapsed() > self.timeout {
                        return Err(ScriptFailure::Hung);
                    }
                }
                Ok(0) | Err(_) => return Err(self.ending()),
            }
        }
        Ok(())
    }

    fn ending(&mut self) -> ScriptFailure {
        // First, since this waits for the process to finish its last words.
        let printed = self.output.last();
        self.signal(Signal::SIGKILL);
        let status = self.process.wait().map_or_else(|why| why.to_string(), |end| end.to_string());
        ScriptFailure::Ended(match printed.is_empty() {
            true => status,
            false => format!("{status}, after printing: {printed}"),
        })
    }
}

impl Drop for Script {
    fn drop(&mut self) {
        // Once it has been reaped, its id may be another's.
        if matches!(self.process.try_wait(), Ok(None)) {
            self.signal(Signal::SIGKILL);
            let _ = self.process.wait();
        }
    }
}
