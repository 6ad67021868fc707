//! Inputs for the ops of affine quantisation. The scales are such that few outputs saturate.

use etalon_core::Operand;
use etalon_ops::Case;
use etalon_reference::stored;

use super::InputKind;
use super::inputs::{fill, integer, signed};
use crate::random::Stream;

/// About normal, with a standard deviation of 1, as trained weights are.
fn bell(bits: u64) -> f64 {
    let sum: f64 = bits.to_le_bytes()[..4].iter().map(|&byte| f64::from(byte)).sum();
    (sum - 510.0) / 147.8
}

pub(super) fn generate(
    case: &Case,
    operand: &Operand,
    inputs: InputKind,
    stream: Stream,
    buffer: &mut [u8],
) {
    use InputKind::*;
    const ENDS: [f64; 4] = [127.0, 127.0, 126.0, -128.0];
    let (tensors, is_product) = (&case.signature().tensors, case.op().takes("out"));
    let outputs = tensors[tensors.len() - 1].shape.iter().product::<usize>().max(1);
    let terms = (case.signature().cost.flops / 2.0 / outputs as f64).max(1.0);
    // The spread of the weights: a kernel that sums in 16 bits is right only on some.
    let spread = match inputs {
        Integers => 4.0,
        Uneven => 20.0,
        FullScale => 128.0 * terms.sqrt(),
        _ => 32.0,
    };
    let byte = |bits: u64| f64::from(bits as i8);
    fill(&stored(operand), buffer, stream, |bits| match (&*operand.name, inputs) {
        // With a scale of 1/64, each is a sixteenth of a step from a tie, or on it.
        ("x", Ties) => (byte(bits) + 0.5 + (integer(bits, 2) / 2.0).trunc() / 16.0) / 64.0,
        ("z_scale", Ties) => 1.0 / 64.0,
        ("x", Huge) => signed(bits, 0.5) * 2f64.powi((bits >> 1 & 63) as i32),
        ("x", _) if operand.dtype.is_real() => signed(bits, 0.0),
        ("x" | "y", FullScale | Uneven) | ("w", FullScale) => ENDS[bits as usize % ENDS.len()],
        ("w", _) => (spread * bell(bits)).round().clamp(-128.0, 127.0),
        ("x_zero", FullScale) => -128.0,
        // The product of the zero points would outweigh a sum of such small weights.
        ("x_zero", Integers) => integer(bits, 4),
        ("w_zero", FullScale) => byte(bits),
        ("w_zero", _) => integer(bits, 2),
        ("z_zero", _) => integer(bits, 48),
        ("x_scale" | "y_scale", _) => signed(bits, 0.5).abs() / 128.0,
        ("w_scale", _) => signed(bits, 0.5).abs() / (spread * terms.sqrt()),
        ("z_scale", _) => signed(bits, 0.5).abs() / if is_product { 32.0 } else { 64.0 },
        ("b" | "r", _) => signed(bits, 0.0),
        _ => byte(bits),
    });
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use super::*;
    use crate::verify::{Layout, expected, stage};

    #[test]
    fn on_each_kind_of_input_most_outputs_are_exact_and_not_saturated() {
        for id in [
            "quantize/shape=999",
            "qadd/shape=999",
            "qdense/rows=9/inputs=4000/outputs=99/asymmetric=true",
        ] {
            let layout = Layout::new(id.parse().unwrap(), 0);
            for inputs in [InputKind::Dense].into_iter().chain(
                InputKind::of_case(&layout.case, false, false)
                    .into_iter()
                    .filter(|_| id.contains("dense")),
            ) {
                let mut memory = vec![0u64; layout.extent().end / 8];
                stage(&layout, inputs, Stream(3), bytemuck::cast_slice_mut(&mut memory));
                let all = expected(&layout, bytemuck::cast_slice(&memory), "z");
                let telling = Vec::from_iter(
                    all.iter().filter(|own| own.bound == 0.0 && own.value.abs() < 127.0),
                );
                let levels = BTreeSet::from_iter(telling.iter().map(|own| own.value as i8));
                assert!(
                    telling.len() > all.len() * 3 / 4 && levels.len() > 30,
                    "{id} on {inputs} inputs"
                );
            }
        }
    }
}
