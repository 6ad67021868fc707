//! Puts a wrong output into words, with its likely cause.

use etalon_core::{Dtype, Flags, Operand};
use etalon_reference::{Array, runs};
use etalon_results::Method;

use super::pattern::Pattern;
use super::tally::{Miss, Tally};
use super::{Inputs, element_name};

pub(super) struct Evidence<'a> {
    pub(super) before: Array<'a>,
    pub(super) after: Array<'a>,
    pub(super) inputs: Inputs,
    pub(super) method: Method,
    /// Whether the backend gave this very output for other inputs.
    pub(super) seen_before: bool,
}

/// None if nothing is wrong.
pub(super) fn explain(tally: &Tally, evidence: &Evidence) -> Option<String> {
    let miss = tally.first?;
    let operand = &evidence.after.operand;
    let within = match miss.expected.bound {
        0.0 => "exactly".to_owned(),
        bound => format!("within {bound:.1e}"),
    };
    let at_least = if evidence.method == Method::Projection { "at least " } else { "" };
    let finding = format!(
        "{} is {}, expected {} {within} ({at_least}{} of {} elements{})",
        element_name(operand, miss.flat),
        number(operand.dtype, miss.actual),
        number(operand.dtype, miss.expected.value),
        tally.wrong,
        operand.count(),
        shared_row(tally, miss, evidence).unwrap_or_default(),
    );
    Some(match cause(tally, miss, evidence) {
        Some(cause) => format!("{finding}: {cause}"),
        None => finding,
    })
}

fn cause(tally: &Tally, miss: Miss, evidence: &Evidence) -> Option<String> {
    let operand = &evidence.after.operand;
    let name = operand.name.to_uppercase();
    let untouched = bytes(&evidence.before, miss.flat) == bytes(&evidence.after, miss.flat);
    let good_bits = (tally.largest_expected / tally.absolute.max).log2();
    Some(match Pattern::behind(miss.actual) {
        _ if untouched && !operand.flags.contains(Flags::READ) => "it was never written".to_owned(),
        _ if tally.zeros == tally.compared => "the output is all zeros".to_owned(),
        _ if evidence.seen_before => {
            "a remembered answer, the same as for earlier inputs".to_owned()
        }
        Some(Pattern::Unwritten) => {
            format!("{name} was read before it was written (beta = 0 must not read it)")
        }
        Some(Pattern::Padding) => {
            "it was computed from padding or from outside an operand; check strides and offsets"
                .to_owned()
        }
        None if untouched => format!("{name} was left as it was before the call"),
        None if tally.wild == 0 && evidence.inputs != Inputs::Integers && good_bits >= 5.0 => {
            format!(
                "reduced precision, right to only about {good_bits:.0} bits in {}",
                operand.dtype
            )
        }
        None => return None,
    })
}

/// `, all in row 16`, where several wrong elements of a matrix are.
fn shared_row(tally: &Tally, miss: Miss, evidence: &Evidence) -> Option<String> {
    let &[(2..), columns] = &evidence.after.operand.shape[..] else { return None };
    let row = miss.flat / columns;
    (evidence.method == Method::Full && tally.wrong > 1 && tally.last_wrong / columns == row)
        .then(|| format!(", all in row {row}"))
}

fn bytes<'a>(array: &Array<'a>, flat: usize) -> &'a [u8] {
    let Array { operand: operand @ Operand { dtype, .. }, buffer } = array;
    let at = runs(operand, flat..flat + 1).next().expect("one element").at;
    &buffer[at * dtype.size()..][..dtype.size()]
}

/// With as many digits as tell two values of the dtype apart.
fn number(dtype: Dtype, value: f64) -> String {
    let text =
        if dtype == Dtype::F32 { format!("{:?}", value as f32) } else { format!("{value:?}") };
    text.trim_end_matches(".0").to_owned()
}
