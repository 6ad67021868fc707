//! Finds a backend whose `sync` returns early, and whose next read then waits for the work.

use std::time::Duration;

use etalon_host::{Block, Failure};

/// Far more than waking a driver's thread takes.
const LEAST_LAG: Duration = Duration::from_micros(100);
/// Each must show the lag, since any one read may be interrupted.
const TRIES: usize = 5;
/// For calls that are too short to show it alone.
const BATCH: u64 = 32;
/// A call that has taken this long is not tried again.
const WAITED: Duration = Duration::from_millis(20);

/// The whole time of a call, if much of it is after `sync`. `call` is the time until then, and `lag` is
/// as `Worker::lag`.
pub(crate) fn true_call(
    block: Block,
    call: Duration,
    mut lag: impl FnMut(Block) -> Result<[Duration; 3], Failure>,
) -> Result<Option<Duration>, Failure> {
    let batches = [(call < WAITED).then_some(1), (call < LEAST_LAG).then_some(BATCH)];
    'batches: for batch in batches.into_iter().flatten() {
        let (batch, mut least) = (batch.min(block.calls_between_restores), Duration::MAX);
        for _ in 0..TRIES {
            let [trial, first, second] = lag(Block { batch, ..block })?;
            if first.saturating_sub(2 * second) < LEAST_LAG.max(trial / 2) {
                continue 'batches;
            }
            least = least.min(trial + first);
        }
        return Ok(Some(least / batch as u32));
    }
    Ok(None)
}
