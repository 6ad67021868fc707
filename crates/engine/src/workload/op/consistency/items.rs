//! A batch against its items, run one by one.

use etalon_core::Flags;
use etalon_host::Mapped;
use etalon_reference::Expected;
use etalon_results::{Check, Method, Subject};

use super::on_derived;
use crate::error::Interrupted;
use crate::random::Stream;
use crate::verify::{InputKind, Layout, Tally, Verifier, stage};
use crate::workload::op::OpState;

/// The two agree if both are within the bounds of the batch. If neither is, that is left for the
/// reference to explain.
pub(in crate::workload::op) fn items(
    state: &mut OpState,
    [batch, item]: [&Layout; 2],
    memory: &mut Mapped,
    stream: Stream,
) -> Result<(), Interrupted> {
    stage(batch, InputKind::Dense, stream, &mut memory.staged);
    let Some(gathered) = one_by_one(state, [batch, item], memory, stream)? else { return Ok(()) };
    state.call_once(batch, &mut memory.returned)?;
    if !state.is_live() {
        return Ok(());
    }
    let verifier =
        Verifier::new(batch, InputKind::Dense, state.session.allowance(), &memory.staged, stream);
    let together = verifier.verdict(&memory.returned, &[]);
    for (output, values) in batch.outputs.iter().zip(&gathered) {
        let alone: Vec<_> =
            values.iter().map(|&value| Expected { value, bound: f64::INFINITY }).collect();
        let tally = Tally::of(0, &batch.load(&output.operand, &memory.returned), &alone);
        let check = tally.check_of(output, Method::Full, InputKind::Dense);
        state.own.consistency.push(Check { of: Subject::Items, ..check });
    }
    batch.copy_staged(&memory.staged, &mut memory.returned);
    for (output, values) in batch.outputs.iter().zip(&gathered) {
        batch.store(&output.operand, values, &mut memory.returned);
    }
    let alone = verifier.verdict(&memory.returned, &[]);
    let (reason, checks) = match (together.fault, alone.fault) {
        (Some(fault), None) => (
            format!(
                "{fault} [each item is right when run alone: items leak into each other, or are mixed up]"
            ),
            together.checks,
        ),
        (None, Some(fault)) => (
            format!("{fault} [the batch is right, but not its items when run alone]"),
            alone.checks,
        ),
        _ => return Ok(()),
    };
    state.own.checks = checks;
    state.session.wrong(reason);
    Ok(())
}

/// Each output of the batch: the items' one after another or, for a parameter's gradient, their sum.
fn one_by_one(
    state: &mut OpState,
    [batch, item]: [&Layout; 2],
    memory: &mut Mapped,
    stream: Stream,
) -> Result<Option<Vec<Vec<f64>>>, Interrupted> {
    let signature = batch.case.signature();
    let is_per_item = |index: usize| signature.tensors[index].per_item;
    let inputs = batch.operands.iter().filter(|operand| operand.flags.contains(Flags::READ));
    // Blocks cannot be stored from their values, and need not be: the same stream makes the same ones.
    let inputs = inputs.filter(|input| input.dtype.block().is_none());
    let inputs: Vec<_> =
        inputs.map(|input| (input.buffer.0, batch.load(input, &memory.staged))).collect();
    stage(item, InputKind::Dense, stream, &mut memory.staged);
    on_derived(state, item, |worker| {
        let mut gathered = vec![Vec::new(); item.outputs.len()];
        for turn in 0..signature.items.unwrap_or(1) {
            for (index, values) in inputs.iter().filter(|input| turn == 0 || is_per_item(input.0)) {
                let operand = &item.operands[*index];
                item.store(
                    operand,
                    &values[turn * operand.count()..][..operand.count()],
                    &mut memory.staged,
                );
            }
            worker.call_once()?;
            for (all, output) in gathered.iter_mut().zip(&item.outputs) {
                let values = item.load(&output.operand, &memory.returned);
                if turn == 0 || is_per_item(output.operand.buffer.0) {
                    all.extend(values);
                } else {
                    all.iter_mut().zip(values).for_each(|(sum, value)| *sum += value);
                }
            }
        }
        Ok(gathered)
    })
}
