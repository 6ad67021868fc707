//! Proves that a backend honours the repeat count, on a case whose calls add up.

use etalon_host::{Failure, Mapped, Worker};
use etalon_reference::{Claim, Expected, Math, Run, claim, encode};

use crate::attempt::{read_back, set_up};
use crate::check::{Inputs, Judge, stage};
use crate::contender::Repeats;
use crate::layout::Layout;
use crate::random::Stream;

/// More than a byte holds, and few enough for sums of small integers to stay exact.
const REPEAT: u64 = 300;

/// Runs the accumulating case `twin`, and leaves the worker with the case that it had.
pub(crate) fn prove(
    worker: &mut Worker,
    twin: &Layout,
    memory: &mut Mapped,
    stream: Stream,
) -> Result<Repeats, Failure> {
    if set_up(worker, twin)?.is_err() {
        return Ok(Repeats::Unproven { warning: None });
    }
    let id = twin.case.id();
    let repeats = match fault_after(worker, twin, memory, stream, REPEAT)? {
        None => Repeats::Honoured,
        // The count is to blame only if a single call is right.
        Some(fault) => match fault_after(worker, twin, memory, stream, 1)? {
            None => Repeats::Ignored {
                reason: format!(
                    "the repeat count is not honoured: one call of {id} is right, but after \
                     counts that add up to {REPEAT}, {fault}"
                ),
            },
            Some(fault) => Repeats::Unproven {
                warning: Some(format!(
                    "calls were enqueued one by one, since {id} is wrong and cannot prove the \
                     repeat count: {fault}"
                )),
            },
        },
    };
    worker.free()?;
    Ok(repeats)
}

fn fault_after(
    worker: &mut Worker,
    twin: &Layout,
    memory: &mut Mapped,
    stream: Stream,
    repeat: u64,
) -> Result<Option<String>, Failure> {
    stage(twin, Inputs::Integers, stream, &mut memory.staged);
    worker.write()?;
    // In two parts, which also catches a backend that skips work when nothing was written between.
    for part in [repeat - 1, 1].into_iter().filter(|&part| part > 0) {
        worker.run(part)?;
    }
    read_back(worker, twin, &mut memory.returned)?;
    // The last call is judged, on what the reference says that those before it left.
    for _ in 1..repeat {
        apply_reference(twin, &mut memory.staged);
    }
    Ok(Judge::new(twin, Inputs::Integers, Math::Strict, &memory.staged, stream)
        .verdict(&memory.returned, &[])
        .fault)
}

fn apply_reference(layout: &Layout, staged: &mut [u8]) {
    let output = &layout.outputs[0];
    let mut expected = vec![Expected::default(); output.count()];
    let timed = layout.case.signature().timed;
    match claim(&layout.step(), timed, Math::Strict, &layout.buffers(staged)) {
        Ok(Claim::Elements(references)) => references[0].elements(0, &mut expected),
        _ => unreachable!("an accumulating case has a reference for its one output"),
    }
    let buffer = &mut staged[layout.regions[output.operand.buffer.0].whole.clone()];
    for flat in output.stored(0..expected.len()).into_iter().flatten() {
        let run = Run { at: output.position(flat), stride: 1, len: 1 };
        encode(output.operand.dtype.part(), buffer, run, |_| expected[flat].value);
    }
}
