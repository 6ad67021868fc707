//! Transfers and runs that a worker makes back to back, with no request between them.

use std::ops::Range;

use etalon_core::BufferId;
use serde::{Deserialize, Serialize};

/// Its data follows that of the command before, on its side of the exchange.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) enum Command {
    Write(BufferId, Range<usize>),
    Run(Vec<usize>),
    Read(BufferId, Range<usize>),
}

/// What [`Worker::submit`](crate::Worker::submit) takes.
#[derive(Clone, Debug, Default)]
pub struct CommandList {
    pub(crate) commands: Vec<Command>,
    pub(crate) written: Vec<u8>,
    pub(crate) read_bytes: usize,
    /// Whether its calls go into the API log.
    pub is_logged: bool,
}

impl CommandList {
    /// Adds a write at the start of a buffer.
    pub fn write(&mut self, buffer: BufferId, data: &[u8]) {
        self.commands.push(Command::Write(buffer, 0..data.len()));
        self.written.extend_from_slice(data);
    }

    /// Adds an `enqueue` of each of these prepared lists, and one `sync`.
    pub fn run(&mut self, lists: &[usize]) {
        self.commands.push(Command::Run(lists.to_vec()));
    }

    /// Adds a read of some bytes of a buffer.
    pub fn read(&mut self, buffer: BufferId, bytes: Range<usize>) {
        self.read_bytes += bytes.len();
        self.commands.push(Command::Read(buffer, bytes));
    }
}
