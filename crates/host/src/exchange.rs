//! Shared memory that carries operands between the parent and all its workers.

use std::fs::File;
use std::{io, thread};

use memmap2::{MmapMut, MmapOptions};
use nix::sys::memfd::{MFdFlags, memfd_create};

/// What memory is filled with before a backend reads into it, so that an earlier right answer cannot
/// be taken for this one.
pub const NOT_RETURNED: u8 = 0xEE;
const KEPT_BYTES: u64 = 1 << 24;

/// Two memory files of one size, which every worker inherits.
#[derive(Debug)]
pub struct Exchange {
    pub(crate) staged: File,
    pub(crate) returned: File,
}

/// The parent's view of an [`Exchange`].
#[derive(Debug)]
pub struct Mapped {
    /// What buffers hold before a call. Workers map it read-only.
    pub staged: MmapMut,
    /// Where a worker puts what its buffers hold afterwards.
    pub returned: MmapMut,
}

impl Exchange {
    /// An empty exchange.
    pub fn new() -> io::Result<Exchange> {
        let create = |name: &str| memfd_create(name, MFdFlags::MFD_CLOEXEC).map(File::from);
        Ok(Exchange { staged: create("etalon-staged")?, returned: create("etalon-returned")? })
    }

    /// Maps this much of both files, which may hold anything. Drop any earlier view first.
    pub fn map(&self, bytes: usize) -> io::Result<Mapped> {
        let map = |file: &File| {
            // Small files do not shrink, since giving pages back and clearing new ones costs more than
            // a tiny case does.
            let len = file.metadata()?.len();
            if len < bytes as u64 || len > KEPT_BYTES {
                file.set_len(bytes as u64)?;
            }
            // SAFETY: the only other writers are workers, and the parent does not look at the
            // memory while one runs. Any bytes are valid in it.
            unsafe { MmapOptions::new().len(bytes).populate().map_mut(file) }
        };
        if bytes < 1 << 24 {
            return Ok(Mapped { staged: map(&self.staged)?, returned: map(&self.returned)? });
        }
        // Side by side, since clearing the pages of large operands takes seconds.
        thread::scope(|scope| {
            let returned = scope.spawn(|| map(&self.returned));
            let staged = map(&self.staged)?;
            Ok(Mapped { staged, returned: returned.join().expect("mapping does not panic")? })
        })
    }
}
