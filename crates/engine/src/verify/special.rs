//! Puts NaN and infinities among dense inputs, and finds where a backend's outputs then differ from
//! what they must be.

use std::fmt::Write;

use etalon_core::{Flags, Operand};
use etalon_reference::{Allowance, Allowed, Output, Run, Special, allowed, encode, runs};

use super::diagnosis::{number, value_name, within};
use super::element_name;
use super::layout::Layout;
use super::pattern::Pattern;
use crate::random::Stream;

/// The elements that one call has special values in, at most.
const MOST_PLACES: usize = 3;
/// The lengths of a mask's runs. A long one hides whole vectors and blocks from a running maximum.
const MASK_RUNS: [usize; 4] = [1, 3, 16, 70];

/// Inputs with special values in one operand.
pub(crate) struct SpecialInputs {
    special: Special,
    /// Where they are, in words.
    pub(crate) description: String,
}

impl SpecialInputs {
    /// Puts them into the staged dense inputs. None if the operand has no element that is used.
    pub(crate) fn stage(
        layout: &Layout,
        special: Special,
        operand: usize,
        stream: Stream,
        staged: &mut [u8],
    ) -> Option<SpecialInputs> {
        let (own, buffer) =
            (&layout.operands[operand], &mut staged[layout.regions[operand].whole.clone()]);
        let mut description = match special {
            Special::Masked => mask(own, stream, buffer),
            _ => scatter(layout, own, special, stream, buffer)?,
        };
        if special == Special::NanTimesZero {
            let (other, region) = (&layout.operands[1 - operand], &layout.regions[1 - operand]);
            let (buffer, size) = (&mut staged[region.whole.clone()], other.dtype.size());
            layout.used(other).for_each(|used| buffer[used.start * size..used.end * size].fill(0));
            write!(description, ", and {} all zeros", other.name.to_uppercase()).expect("a string");
        }
        Some(SpecialInputs { special, description })
    }

    /// What each output may be.
    pub(crate) fn allowed(
        &self,
        layout: &Layout,
        allowance: Allowance,
        staged: &[u8],
    ) -> Vec<Vec<Allowed>> {
        allowed(&layout.step(), self.special, allowance, &layout.buffers(staged))
            .expect("a reference, and the memory for it")
    }

    /// The first value of an output that is not allowed, in words.
    pub(crate) fn difference(
        &self,
        layout: &Layout,
        allowed: &[Vec<Allowed>],
        returned: &[u8],
    ) -> Option<String> {
        let buffers = layout.buffers(returned);
        let mut outputs = layout.outputs.iter().zip(allowed);
        let found = outputs.find_map(|(output, allowed)| {
            first_difference(output, allowed, &output.with_values(&buffers, |all| all.to_vec()))
        })?;
        Some(format!("with {}: {found}", self.description))
    }
}

/// Sets a few elements, of which the first and the last are likely ones, since kernels slip there.
fn scatter(
    layout: &Layout,
    operand: &Operand,
    special: Special,
    stream: Stream,
    buffer: &mut [u8],
) -> Option<String> {
    let mut places = Vec::new();
    for drawn in 0..=stream.below(0, MOST_PLACES) {
        let own = stream.branch(1 + drawn as u64);
        let pick = |position, count: usize| match own.below(0, 4) {
            0 => 0,
            1 => count - 1,
            _ => own.below(position, count),
        };
        let (at, name) = match layout.matrix.filter(|matrix| matrix.buffer == operand.buffer) {
            Some(matrix) => {
                let has_some = |row: &usize| !matrix.stored(*row).is_empty();
                let rows = Vec::from_iter((0..matrix.rows).filter(has_some));
                let row = rows.first().map(|_| rows[pick(1, rows.len())])?;
                let column = matrix.stored(row).start + pick(2, matrix.stored(row).len());
                let (shape, flat) = ([matrix.rows, matrix.columns], row * matrix.columns + column);
                (matrix.position(row, column) as usize, element_name(operand, &shape, flat))
            }
            None => {
                let flat = pick(1, operand.count());
                (
                    runs(operand, flat..flat + 1).next()?.at,
                    element_name(operand, &operand.shape, flat),
                )
            }
        };
        let parts = operand.dtype.parts();
        let part = own.below(3, parts);
        let at = at * parts + part;
        if places.iter().any(|(earlier, _)| *earlier == at) {
            continue;
        }
        let size = if special == Special::Infinity { f64::INFINITY } else { f64::NAN };
        // Either sign of NaN too: a maximum that compares bits orders the two differently.
        let value = if own.below(4, 2) == 0 { size } else { -size };
        encode(operand.dtype.part(), buffer, Run { at, stride: 1, len: 1 }, |_| value);
        let part = if parts == 1 { "" } else { [".re", ".im"][part] };
        places.push((at, format!("{name}{part} = {value}")));
    }
    Some(etalon_ops::join(places.into_iter().map(|(_, words)| words), ", "))
}

fn mask(operand: &Operand, stream: Stream, buffer: &mut [u8]) -> String {
    let fitting = MASK_RUNS.partition_point(|&len| 2 * len <= operand.count()).max(1);
    let (len, count) = (MASK_RUNS[stream.below(0, fitting)], operand.count());
    // The first run is always masked, so that a row starts with no finite maximum.
    let is_masked = |start: &usize| *start == 0 || stream.below(*start, 2) == 0;
    for start in (0..count).step_by(len).filter(is_masked) {
        for run in runs(operand, start..count.min(start + len)) {
            encode(operand.dtype, buffer, run, |_| f64::NEG_INFINITY);
        }
    }
    format!("about half of {} = -inf", operand.name.to_uppercase())
}

fn first_difference(output: &Output, allowed: &[Allowed], values: &[f64]) -> Option<String> {
    let (dtype, parts) = (output.operand.dtype, output.parts());
    // An output starts as NaN, which must not pass for the NaN that is expected.
    let is_unwritten = |flat: usize| {
        !output.operand.flags.contains(Flags::READ)
            && Pattern::behind(values[flat]) == Some(Pattern::Unwritten)
    };
    let flat = output.stored(0..values.len()).into_iter().flatten().find(|&flat| {
        is_unwritten(flat)
            || !allowed[flat].admits(values[flat], &values[flat / parts * parts..][..parts])
    })?;
    let (name, actual) = (value_name(output, flat), number(dtype, values[flat]));
    let expected = match allowed[flat] {
        Allowed::Near(expected) | Allowed::NearOrNotFinite(expected) if !is_unwritten(flat) => {
            within(dtype, expected)
        }
        Allowed::NotFinite if !is_unwritten(flat) => {
            format!("NaN or an infinity{}", if parts == 1 { "" } else { " in either part" })
        }
        Allowed::Finite if !is_unwritten(flat) => "a finite number".to_owned(),
        _ => return Some(format!("{name} was never written")),
    };
    Some(format!("{name} is {actual}, expected {expected}"))
}
