//! `rms_norm`, `rope` and `swiglu`.

use etalon_core::{Result, Step};
use etalon_ops::transformer::{Pairing, Rope};

use super::{Boxed, array, ulps};
use crate::Array;
use crate::bound::{rounded, smallest_normal};
use crate::indexed::{ByLine, each, moved};
use crate::rounded::Rounded;

/// A backend may divide by the reciprocal of a frequency, as ggml does, and OpenCL's division is within 2.5 ULP.
const ANGLE_ROUNDINGS: usize = 12;

pub(super) fn rms_norm<'a>(step: &Step, buffers: &[&'a [u8]]) -> Result<Boxed<'a>> {
    let (x, w) = (array(step, "x", buffers)?, array(step, "w", buffers)?.to_vec());
    let (dtype, shape, epsilon) = (x.operand.dtype, x.operand.shape.clone(), step.real("epsilon")?);
    let last = shape.len() - 1;
    let scales = ByLine::new(&shape, &[last], |line| {
        let squares = line.sum(dtype, |index| x.get(index) * x.get(index));
        // The root and its reciprocal in one, since the root's own bound may reach below zero.
        (squares.share(1.0 / line.len() as f64) + squares.constant(epsilon)).through(8.0, |sum| {
            if sum < epsilon / 2.0 { epsilon / 2.0 } else { sum }.sqrt().recip()
        })
    });
    Ok(each(&shape, 1, move |index| x.get(index) * *scales.at(index) * w[index[last]]))
}

pub(super) fn rope<'a>(step: &Step, buffers: &[&'a [u8]]) -> Result<Boxed<'a>> {
    let Rope { x, positions, frequencies, pairing, .. } = Rope::read(step)?;
    let [positions, frequencies] =
        [positions, frequencies].map(|own| Array::new(&own, buffers).to_vec());
    let (dtype, pairs) = (x.dtype, frequencies.len());
    let turn = |angle: f64| {
        let (sin, cos) = angle.sin_cos();
        let own = 2 * ulps("sin").unwrap_or_default() as usize;
        let error = rounded(dtype, ANGLE_ROUNDINGS, angle.abs()) + rounded(dtype, own, 1.0);
        [cos, sin].map(|value| Rounded::exact(dtype, value).widened(error))
    };
    let angles =
        positions.iter().flat_map(|position| frequencies.iter().map(move |own| position * own));
    let (turns, x) = (Vec::from_iter(angles.map(turn)), Array::new(&x, buffers));
    Ok(each(&x.operand.shape.clone(), 1, move |index| {
        let pair = if pairing == Pairing::Half { index[3] % pairs } else { index[3] / 2 };
        let ([first, second], [cos, sin]) =
            (pairing.elements(pair, pairs), turns[index[2] * pairs + pair]);
        match index[3] == first {
            true => x.get(index) * cos - x.get(&moved(index, 3, second)) * sin,
            false => x.get(index) * cos + x.get(&moved(index, 3, first)) * sin,
        }
    }))
}

pub(super) fn swiglu<'a>(step: &Step, buffers: &[&'a [u8]]) -> Result<Boxed<'a>> {
    let (gate, up) = (array(step, "gate", buffers)?, array(step, "up", buffers)?);
    let (dtype, own) = (gate.operand.dtype, ulps("sigmoid").unwrap_or_default());
    Ok(each(&gate.operand.shape.clone(), 1, move |index| {
        let gate = gate.get(index);
        let share = 1.0 / (1.0 + (-gate.value).exp());
        // An exponential that is made from a power of two rounds its argument first.
        let moved = share * (1.0 - share) * rounded(dtype, 2, gate.value.abs());
        // It may also halve that power, so that it cannot overflow, and the half may be flushed.
        let error =
            crate::Expected::within_ulps(dtype, own, share).bound + moved + smallest_normal(dtype);
        gate * gate.constant(share).widened(error) * up.get(index)
    }))
}

#[cfg(test)]
mod tests {
    use std::f32::consts::FRAC_PI_2;

    use bytemuck::cast_slice;

    use super::super::testing::expected;

    fn assert_gives(id: &str, data: &[&[f32]], values: &[f64]) {
        for (found, &value) in expected(id, data).into_iter().zip(values) {
            assert!(found.admits(value) && found.bound < 1e-4, "{id}: {found:?}, not {value}");
        }
    }

    #[test]
    fn each_op_gives_its_values_and_is_tight() {
        let x = [1.0, 7.0, 3.0, -3.0];
        let rms = [2.0 / 6.0, 70.0 / 6.0, 6.0 / 20f64.sqrt(), -30.0 / 20f64.sqrt()];
        assert_gives("rms_norm/shape=2x2/epsilon=11", &[&x, &[2.0, 10.0], &[]], &rms);
        let gate = [0.0, 3f32.ln()];
        assert_gives("swiglu/shape=2", &[&gate, &[5.0, 4.0], &[]], &[0.0, 3.0 * 3f64.ln()]);
    }

    #[test]
    fn a_quarter_turn_shows_the_pairing() {
        let (x, id) = ([1.0, 2.0, 3.0, 4.0], "rope/heads=1/tokens=1/head_dim=4");
        let data: [&[f32]; 4] = [&x, cast_slice(&[2i64]), &[FRAC_PI_2 / 2.0, 0.0], &[]];
        assert_gives(id, &data, &[-3.0, 2.0, 1.0, 4.0]);
        assert_gives(&format!("{id}/pairing=adjacent"), &data, &[-2.0, 1.0, 3.0, 4.0]);
    }
}
