//! Whether a case fits in memory.

use bytesize::ByteSize;
use etalon_ops::{Case, Group, Numerics, Tensor};

use crate::Error;

/// How many times over the checks of a case keep its operands as f64.
fn copies_in_f64(case: &Case) -> f64 {
    match (case.op().name, &case.signature().numerics) {
        // Its own process holds moved inputs and each element's differences, and sends values with bounds.
        _ if case.op().definition().is_some() => 10.0,
        // Values are kept with their squares, and outputs with their bounds, by head and then whole.
        (_, Numerics::Attention) => 4.0,
        // The unrounded problem is staged in f64, and has a reference of its own.
        _ if case.is_low_precision() => 3.0,
        ("gemm", _) => 1.0,
        // The reference streams these, unless the call changes nothing.
        ("swap" | "copy" | "scal" | "scal_real" | "axpy" | "rot" | "rotm", _)
            if !case.params().any(|(name, value)| {
                matches!((name, &*value), ("alpha", "0") | ("flag", "-2"))
            }) =>
        {
            0.0
        }
        // A packed matrix is twice as large when whole, and a solution is also kept as it is.
        _ if case.op().level().is_some() => 3.0,
        // Each costly element is kept with its bound, and a backward pass has its forward pass.
        (_, Numerics::Sums { .. } | Numerics::Transcendental) => 2.0,
        _ => 2.0 * f64::from(case.is_backward()),
    }
}

fn operand_bytes(case: &Case) -> f64 {
    case.signature().tensors.iter().map(Tensor::footprint).sum()
}

fn elements(tensor: &Tensor) -> f64 {
    tensor.shape.iter().map(|&size| size.max(1) as f64).product()
}

/// The bytes that checking a case takes, when workers hold this many copies of its operands.
fn needed(case: &Case, copies: usize) -> u64 {
    let tensors = &case.signature().tensors;
    let in_f64 = |tensor: &Tensor| 8.0 * tensor.dtype.format().numbers() as f64 * elements(tensor);
    // The reference of a product keeps its operands as f64, and a few words on each row and column.
    let lines: f64 = tensors[tensors.len() - 1].shape.iter().map(|&size| size as f64).sum();
    let reference = copies_in_f64(case) * (tensors.iter().map(in_f64).sum::<f64>() + 64.0 * lines);
    // The exchange holds one copy going out and one coming back.
    (operand_bytes(case) * (2 + copies) as f64 + reference) as u64
}

/// The same with a margin, for a case that the user has not chosen: each backend may copy the elements
/// of all operands, and the reference of a layer may keep a value and its bound for each.
pub(crate) fn most_memory(case: &Case, backends: usize) -> u64 {
    let kept = if case.op().groups[0] == Group::Custom { 24 } else { 0 };
    let margin =
        |tensor: &Tensor| elements(tensor) * (backends * tensor.dtype.size() + kept) as f64;
    let margin: f64 = case.signature().tensors.iter().map(margin).sum();
    needed(case, backends).saturating_add(margin as u64)
}

/// Refuses a case whose operands do not fit in memory, when workers hold this many copies of them.
pub(crate) fn check_fits(case: &Case, copies: usize, available: u64) -> Result<(), Error> {
    let (operands, needed) = (operand_bytes(case), needed(case, copies));
    if needed <= available {
        return Ok(());
    }
    let [operands, in_all, available] =
        [operands as u64, needed, available].map(|bytes| ByteSize(bytes).display().si());
    Err(Error::input(format!(
        "{} needs {needed} bytes of memory ({in_all}: {operands} of operands for each worker, and \
         copies for checking), but {available} is available",
        case.id()
    )))
}
