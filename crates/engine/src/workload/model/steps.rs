//! Checks each step of a model against the reference, on the inputs that the backend itself has made.

use std::ops::Range;

use etalon_core::{BufferId, Flags};
use etalon_host::{Exchange, Failure, Worker};
use etalon_onnx::{Memory, Schedule, Scheduled};
use etalon_ops::Values;
use etalon_reference::{Allowance, Array};

use crate::backend::BackendSession;
use crate::error::Interrupted;
use crate::random::Stream;
use crate::verify::{InputKind, Layout, Verifier, mark_unwritten};
use crate::workload::StepVerdict;

/// All buffers of the backend, before a step and after it.
struct Mirror {
    places: Vec<Range<usize>>,
    before: Memory,
    after: Memory,
}

impl Mirror {
    fn of(
        worker: &mut Worker,
        exchange: &Exchange,
        schedule: &Schedule,
    ) -> Result<Mirror, Failure> {
        let place = |end: &mut usize, size: &usize| Some(std::mem::replace(end, *end + size)..*end);
        let places: Vec<_> = schedule.buffers.iter().scan(0, place).collect();
        let mut before = Memory::zeroed(schedule.buffers.iter().sum());
        for (buffer, place) in places.iter().enumerate() {
            worker.get(exchange, BufferId(buffer), &mut before[place.clone()])?;
        }
        Ok(Mirror { places, after: Memory::zeroed(before.len()), before })
    }

    /// Runs one step on outputs that show what it leaves unwritten, and reads back all its operands.
    fn run(
        &mut self,
        worker: &mut Worker,
        exchange: &Exchange,
        (list, one): (usize, &Scheduled),
        layout: &Layout,
    ) -> Result<(), Failure> {
        for output in
            one.step.operands().iter().filter(|operand| operand.flags.contains(Flags::WRITE))
        {
            let (buffer, size) =
                (&mut self.before[self.places[output.buffer.0].clone()], output.dtype.size());
            mark_unwritten(layout, output, buffer);
            let Range { start, end } = output.span();
            worker.put(
                exchange,
                (output.buffer, start * size),
                &buffer[start * size..end * size],
            )?;
        }
        worker.run_model(list)?;
        one.step.operands().iter().try_for_each(|operand| {
            worker
                .get(
                    exchange,
                    operand.buffer,
                    &mut self.after[self.places[operand.buffer.0].clone()],
                )
                .map(drop)
        })
    }
}

/// What the backend declares of a step, if that is a convolution.
pub(super) fn transform_tile(worker: &mut Worker, one: &Scheduled) -> Result<usize, Failure> {
    if one.step.op() == "conv2d" { worker.model_transform_tile(one.step.clone()) } else { Ok(0) }
}

/// Whether the op says what must come of these inputs. A mask may hold minus infinity.
fn is_defined(layout: &Layout, before: &[u8]) -> bool {
    let (buffers, tensors) = (layout.buffers(before), &layout.case.signature().tensors);
    let inputs = tensors
        .iter()
        .zip(&layout.operands)
        .filter(|(_, operand)| !operand.flags.contains(Flags::WRITE));
    inputs.into_iter().all(|(tensor, operand)| {
        let values = || Array::new(operand, &buffers).to_vec().into_iter();
        match tensor.values {
            Values::Below(limit) => values().all(|index| (0.0..limit as f64).contains(&index)),
            _ => {
                operand.flags.contains(Flags::CONSTANT)
                    || values().all(|value| value < f64::INFINITY)
            }
        }
    })
}

/// The worker has a list for each step, and the model's inputs.
pub(super) fn check(
    session: &mut BackendSession,
    exchange: &Exchange,
    schedule: &Schedule,
    stream: Stream,
    progress: &mut dyn FnMut([usize; 2]),
) -> Result<StepVerdict, Interrupted> {
    let (mut verdict, math) = (StepVerdict::default(), session.math());
    let Some(mut mirror) = session.turn(|worker| Mirror::of(worker, exchange, schedule))? else {
        return Ok(verdict);
    };
    for (list, one) in schedule.steps.iter().enumerate() {
        progress([list, schedule.steps.len()]);
        let layout = Layout::of_step(one.case.clone(), &one.step, &mirror.places);
        if session.turn(|worker| mirror.run(worker, exchange, (list, one), &layout))?.is_none() {
            session.add_context(format!("at {}", one.origin));
            break;
        }
        if is_defined(&layout, &mirror.before) {
            let tile = session.turn(|worker| transform_tile(worker, one))?.unwrap_or(0);
            let verifier = Verifier::new(
                &layout,
                InputKind::Model,
                Allowance { math, tile },
                &mirror.before,
                stream.branch(list as u64),
            );
            if let Some(fault) = verifier.verdict(&mirror.after, &[]).fault {
                let sentence = format!(
                    "the first node that diverges is {}: {fault} [step {} of {}, {}]",
                    one.origin,
                    list + 1,
                    schedule.steps.len(),
                    one.case.id()
                );
                verdict.fault = Some((one.origin.name.clone(), sentence));
                break;
            }
            verdict.passed += 1;
        }
        for region in &layout.regions {
            mirror.before[region.whole.clone()]
                .copy_from_slice(&mirror.after[region.whole.clone()]);
        }
    }
    Ok(verdict)
}
