//! The calls that a worker has traced. They pass through a file, so that they outlive the worker.

use std::collections::HashMap;
use std::fs::File;
use std::io::{self, Read};
use std::os::unix::fs::FileExt;
use std::time::{Duration, SystemTime};

use nix::fcntl::{FcntlArg, OFlag, fcntl};
use nix::sys::memfd::{MFdFlags, memfd_create};
use serde::{Deserialize, Serialize};

use crate::protocol;

/// A call to a plugin's table, or by a plugin to its driver or library.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Call {
    /// When it began.
    pub time: SystemTime,
    /// The kernel's id of the thread that made it.
    pub thread: i32,
    /// The index of its device, if it has one.
    pub device: Option<u32>,
    /// The function's name.
    pub function: String,
    /// Its arguments, as text.
    pub arguments: String,
    /// Its status and duration; none if it never returned.
    pub returned: Option<(String, Duration)>,
}

/// What a worker did next.
#[derive(Clone, Debug)]
pub enum Traced {
    /// It made a call.
    Call(Call),
    /// It began a block of timed trials, whose calls are not traced.
    Timing,
}

/// What a worker writes. A call is written before it is made, in case it never returns.
#[derive(Debug, Serialize, Deserialize)]
pub(crate) enum Mark {
    Begin(Call),
    End { thread: i32, status: String, took: Duration },
    Timing,
}

/// A memory file that workers append to.
#[derive(Debug)]
pub struct Trace(pub(crate) File);

impl Trace {
    /// An empty trace.
    pub fn new() -> io::Result<Trace> {
        let file = memfd_create("etalon-trace", MFdFlags::MFD_CLOEXEC)?;
        fcntl(&file, FcntlArg::F_SETFL(OFlag::O_APPEND))?;
        Ok(Trace(file.into()))
    }

    /// All that was traced since the last call to this. The worker must be stopped or gone.
    pub fn take(&self) -> io::Result<Vec<Traced>> {
        let mut bytes = vec![0; self.0.metadata()?.len() as usize];
        self.0.read_exact_at(&mut bytes, 0)?;
        self.0.set_len(0)?;
        let (mut rest, mut all) = (&bytes[..], Vec::new());
        // For each thread, where in `all` its unfinished calls are.
        let mut open: HashMap<i32, Vec<usize>> = HashMap::new();
        while let Ok(mark) = protocol::receive::<_, io::Error>(|bytes| rest.read_exact(bytes)) {
            match mark {
                Mark::Begin(call) => {
                    open.entry(call.thread).or_default().push(all.len());
                    all.push(Traced::Call(call));
                }
                Mark::End { thread, status, took } => {
                    let begun = open.get_mut(&thread).and_then(Vec::pop);
                    if let Some(Traced::Call(call)) = begun.map(|index| &mut all[index]) {
                        call.returned = Some((status, took));
                    }
                }
                Mark::Timing => all.push(Traced::Timing),
            }
        }
        Ok(all)
    }
}

#[cfg(test)]
mod tests {
    use std::io::Write;

    use super::*;

    #[test]
    fn calls_nest_on_each_thread_and_a_cut_off_mark_loses_no_other() {
        let begin = |thread, function: &str| {
            let (time, function, arguments) = (SystemTime::now(), function.into(), String::new());
            Mark::Begin(Call { time, thread, device: None, function, arguments, returned: None })
        };
        let end = |thread, status: &str| Mark::End {
            thread,
            status: status.into(),
            took: Duration::ZERO,
        };
        let trace = Trace::new().unwrap();
        for mark in
            [begin(1, "outer"), begin(1, "inner"), begin(2, "other"), end(1, "a"), end(2, "b")]
        {
            protocol::send(&mut &trace.0, &mark).unwrap();
        }
        (&trace.0).write_all(&[9, 0, 0, 0, 1]).unwrap();
        let status = |traced| match traced {
            Traced::Call(call) => call.returned.map(|(status, _)| status),
            Traced::Timing => panic!("nothing was timed"),
        };
        let statuses: Vec<_> = trace.take().unwrap().into_iter().map(status).collect();
        assert_eq!(statuses, [None, Some("a".to_owned()), Some("b".to_owned())]);
        assert!(trace.take().unwrap().is_empty());
    }
}
