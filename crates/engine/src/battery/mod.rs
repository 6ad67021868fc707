//! The checks of `etalon check` that compare a backend with itself.

mod differences;
mod items;

use etalon_host::{Failure, Worker};

pub(crate) use self::differences::differences;
pub(crate) use self::items::items;
use crate::attempt::{Attempt, set_up};
use crate::error::Interrupted;
use crate::layout::Layout;

/// Calls again, and notes whether the outputs are those that `returned` holds, to the bit.
pub(crate) fn repeat(
    attempt: &mut Attempt,
    layout: &Layout,
    returned: &mut [u8],
) -> Result<(), Interrupted> {
    let outputs = || {
        layout.regions.iter().filter(|region| region.download).map(|region| region.whole.clone())
    };
    let before: Vec<Vec<u8>> = outputs().map(|bytes| returned[bytes].to_vec()).collect();
    attempt.call_once(layout, returned)?;
    attempt.same_bits =
        attempt.is_live().then(|| outputs().map(|bytes| &returned[bytes]).eq(&before));
    Ok(())
}

/// Gives the worker a twin for some calls, and then its own case back. None if it lacks the twin, or fails.
fn on_twin<T>(
    attempt: &mut Attempt,
    twin: &Layout,
    calls: impl FnOnce(&mut Worker) -> Result<T, Failure>,
) -> Result<Option<T>, Interrupted> {
    let done = attempt.turn(|worker| match set_up(worker, twin)? {
        Ok(_) => calls(worker).and_then(|found| worker.free().map(|()| Some(found))),
        Err(_) => Ok(None),
    })?;
    if let Some(ending) = &mut attempt.ending {
        ending.reason += &format!(" [on {}, which it is compared with]", twin.case.id());
    }
    Ok(done.flatten())
}
