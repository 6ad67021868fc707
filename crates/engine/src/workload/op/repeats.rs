//! Proves that a backend honours the repeat count, on a case whose calls add up.

use etalon_host::{Failure, Mapped, Worker};
use etalon_reference::{Claim, Expected, Math, Run, claim, encode};

use super::OpState;
use super::calls::{read_back, set_up};
use super::soak::{Length, Soak};
use crate::backend::RepeatSupport;
use crate::error::Interrupted;
use crate::random::Stream;
use crate::verify::{InputKind, Layout, Verifier, stage};

/// More than a byte holds, and few enough for sums of small integers to stay exact.
const REPEAT: u64 = 300;

/// Notes whether the backend honours a repeat count on this op. Its answer is kept for later cases.
pub(super) fn settle(
    state: &mut OpState,
    accumulating: &Layout,
    memory: &mut Mapped,
    stream: Stream,
    is_timed: bool,
) -> Result<(), Interrupted> {
    let (id, session) = (accumulating.case.id(), &mut state.session);
    let key = match is_timed {
        true => id.to_owned(),
        // No time depends on it, so once for each dtype will do.
        false => accumulating.case.dtype().to_string(),
    };
    // Sums of larger integers would pass 2048, where f16 rounds them.
    let inputs = if session.math() == Math::F16 { InputKind::Signs } else { InputKind::Integers };
    let support = match session.backend.repeats.get(&key) {
        Some(known) => Some(known.clone()),
        None => session.turn(|worker| prove(worker, accumulating, memory, (inputs, stream)))?,
    };
    let kept = support.clone().map(|found| match found {
        // It says nothing of the other ops that share this key.
        RepeatSupport::Intermittent { .. } if !is_timed => {
            RepeatSupport::Unproven { warning: None }
        }
        found => found,
    });
    session.backend.repeats.extend(kept.map(|found| (key, found)));
    match support {
        Some(RepeatSupport::Honoured) => state.own.honours_repeats = true,
        // The warning is about how calls are timed.
        Some(RepeatSupport::Unproven { warning }) => {
            state.warnings.extend(warning.filter(|_| is_timed))
        }
        Some(RepeatSupport::Ignored { reason } | RepeatSupport::Intermittent { reason }) => {
            session.wrong(reason)
        }
        None => session.add_context(format!("on {id}, which proves the repeat count")),
    }
    Ok(())
}

/// Runs the accumulating case, and leaves the worker with the case that it had.
fn prove(
    worker: &mut Worker,
    accumulating: &Layout,
    memory: &mut Mapped,
    inputs: (InputKind, Stream),
) -> Result<RepeatSupport, Failure> {
    if set_up(worker, accumulating)?.is_err() {
        return Ok(RepeatSupport::Unproven { warning: None });
    }
    let id = accumulating.case.id();
    let repeats = match fault_after(worker, accumulating, memory, inputs, REPEAT)? {
        None => RepeatSupport::Honoured,
        // The count is to blame only if single calls are right, and stay so.
        Some(fault) => match fault_after(worker, accumulating, memory, inputs, 1)? {
            None => {
                let (kinds, length) =
                    ((&[inputs.0][..], Math::Strict.into()), Length::Calls(4 * REPEAT));
                match Soak::of(worker, accumulating, memory, kinds, inputs.1, length)?.fault() {
                    Some(fault) => {
                        RepeatSupport::Intermittent { reason: format!("{id} is {fault}") }
                    }
                    None => RepeatSupport::Ignored {
                        reason: format!(
                            "the repeat count is not honoured: one call of {id} is right, but after \
                             counts that add up to {REPEAT}, {fault}"
                        ),
                    },
                }
            }
            Some(fault) => RepeatSupport::Unproven {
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
    accumulating: &Layout,
    memory: &mut Mapped,
    (inputs, stream): (InputKind, Stream),
    repeat: u64,
) -> Result<Option<String>, Failure> {
    stage(accumulating, inputs, stream, &mut memory.staged);
    worker.write()?;
    // In two parts, which also catches a backend that skips work when nothing was written between.
    for part in [repeat - 1, 1].into_iter().filter(|&part| part > 0) {
        worker.run(part)?;
    }
    read_back(worker, accumulating, &mut memory.returned)?;
    // The last call is judged, on what the reference says that those before it left.
    for _ in 1..repeat {
        apply_reference(accumulating, &mut memory.staged);
    }
    Ok(Verifier::new(accumulating, inputs, Math::Strict, &memory.staged, stream)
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
