//! The requests that take a case's operands to a worker and back.

use std::time::Duration;

use etalon_host::{Block, Failure, FreshCall, NOT_RETURNED, Region, Transfer, Worker};
use etalon_results::Setup;
use rayon::prelude::*;

use super::OpState;
use crate::backend::if_supported;
use crate::error::Interrupted;
use crate::timing::nanoseconds;
use crate::verify::Layout;

/// Allocates and prepares a case. If it is unsupported, frees it again and gives the reason.
pub(super) fn set_up(
    worker: &mut Worker,
    layout: &Layout,
) -> Result<Result<Setup, String>, Failure> {
    let alloc = nanoseconds(worker.alloc(&layout.regions)?);
    match if_supported(worker.prepare(&layout.work()))? {
        Ok(prepare) => Ok(Ok(Setup { alloc, prepare: nanoseconds(prepare), ..Setup::default() })),
        Err(reason) => worker.free().map(|()| Err(reason)),
    }
}

/// A block with nothing switched on, and no trials yet.
pub(super) fn single_calls(layout: &Layout) -> Block {
    Block {
        warm_up: Duration::ZERO,
        trials: 0,
        batch: 1,
        by_repeat_count: false,
        is_unread: false,
        roundtrip: false,
        reads_back: false,
        cold: None,
        traced: false,
        calls_between_restores: layout.case.signature().calls_between_restores,
        fresh: None,
    }
}

/// Reads all buffers into `returned`.
pub(super) fn read_back(
    worker: &mut Worker,
    layout: &Layout,
    returned: &mut [u8],
) -> Result<(), Failure> {
    clear(layout, returned);
    worker.read().map(drop)
}

/// Writes the staged operands, makes one call, and reads all buffers into `returned`.
pub(super) fn call_into(
    worker: &mut Worker,
    layout: &Layout,
    returned: &mut [u8],
) -> Result<[Duration; 3], Failure> {
    clear(layout, returned);
    worker.call_once()
}

fn clear(layout: &Layout, returned: &mut [u8]) {
    returned[layout.extent()].par_chunks_mut(1 << 22).for_each(|part| part.fill(NOT_RETURNED));
}

impl OpState<'_> {
    /// [`call_into`] in a turn, whose times are noted and given.
    pub(super) fn call_once(
        &mut self,
        layout: &Layout,
        returned: &mut [u8],
    ) -> Result<Option<FreshCall>, Interrupted> {
        let times = self.session.turn(|worker| call_into(worker, layout, returned))?;
        let Some([upload, call, download]) = times else { return Ok(None) };
        let setup = &mut self.own.setup;
        if self.own.fingerprints.is_empty() {
            setup.first_call = nanoseconds(call);
        }
        // The latest, since the first transfer also pays for touching new memory.
        (setup.upload, setup.download) = (nanoseconds(upload), nanoseconds(download));
        self.quickest_call = self.quickest_call.min(call);

        let transfer = |time, is_timed: fn(&&Region) -> bool| {
            let sizes = layout.regions.iter().filter(is_timed).map(|region| region.whole.len());
            Transfer { count: sizes.clone().count(), bytes: sizes.sum(), time }
        };
        let write = transfer(upload, |region| region.upload && !region.constant);
        Ok(Some(FreshCall { write, call, read: transfer(download, |region| region.download) }))
    }
}
