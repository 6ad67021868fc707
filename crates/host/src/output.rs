//! What a worker prints: its start goes to a log, and its end explains a failure.

use std::collections::VecDeque;
use std::fs::File;
use std::io::{PipeReader, Read, Write};
use std::path::PathBuf;
use std::sync::{Arc, Mutex, PoisonError, mpsc};
use std::time::Duration;
use std::{io, thread};

/// A plugin that prints in every call must not fill the disk.
const MAX_LOG_BYTES: usize = 1 << 20;
const TAIL_BYTES: usize = 2000;

#[derive(Debug)]
pub(crate) struct Output {
    tail: Arc<Mutex<VecDeque<u8>>>,
    /// Disconnects when the pipe has been read to its end.
    drained: mpsc::Receiver<()>,
}

impl Output {
    /// Reads the pipe on a thread of its own, so that a worker never blocks on it.
    pub(crate) fn drain(mut pipe: PipeReader, log: Option<PathBuf>) -> io::Result<Output> {
        let tail = Arc::new(Mutex::new(VecDeque::new()));
        let (alive, drained) = mpsc::channel();
        let kept = Arc::clone(&tail);
        thread::Builder::new().spawn(move || {
            let _alive = alive;
            let (mut chunk, mut logged) = ([0; 8192], 0);
            while let Ok(count @ 1..) = pipe.read(&mut chunk) {
                if let Some(log) = log.as_ref().filter(|_| logged < MAX_LOG_BYTES) {
                    logged += count;
                    let cut =
                        if logged < MAX_LOG_BYTES { "" } else { "\n[the rest is not logged]\n" };
                    // A full disk shows when the next result is stored; the log is not worth a run.
                    let _ = (File::options().append(true).create(true).open(log)).and_then(
                        |mut file| file.write_all(&[&chunk[..count], cut.as_bytes()].concat()),
                    );
                }
                let mut tail = kept.lock().unwrap_or_else(PoisonError::into_inner);
                tail.extend(&chunk[..count]);
                let excess = tail.len().saturating_sub(TAIL_BYTES);
                tail.drain(..excess);
            }
        })?;
        Ok(Output { tail, drained })
    }

    /// The last output of a worker that has ended.
    pub(crate) fn last(&self) -> String {
        // A process that left the worker's group can keep the pipe open for ever.
        let _ = self.drained.recv_timeout(Duration::from_millis(500));
        let mut tail = self.tail.lock().unwrap_or_else(PoisonError::into_inner);
        String::from_utf8_lossy(tail.make_contiguous()).trim().to_owned()
    }
}
