use std::f64::consts::TAU;

use etalon_core::{Dtype, Result, Step};
use etalon_ops::random::{PHILOX_KEY_STEPS, PHILOX_MULTIPLIERS};

use super::Boxed;
use crate::Expected;
use crate::indexed::each;
use crate::rounded::Rounded;

/// Philox4x32-10, of Salmon, Moraes, Dror and Shaw.
fn philox(mut words: [u32; 4], mut key: [u32; 2]) -> [u32; 4] {
    for _ in 0..10 {
        let [first, second] =
            [0, 1].map(|half| u64::from(words[2 * half]) * u64::from(PHILOX_MULTIPLIERS[half]));
        let mixed =
            |product: u64, half: usize| (product >> 32) as u32 ^ words[2 * half + 1] ^ key[half];
        words = [mixed(second, 0), second as u32, mixed(first, 1), first as u32];
        key = [0, 1].map(|half| key[half].wrapping_add(PHILOX_KEY_STEPS[half]));
    }
    words
}

/// The uniform number of an element: from the top of one word in f32, and of two in f64.
fn uniform(dtype: Dtype, seed: u64, element: usize) -> f64 {
    let word = element * dtype.size() / 4;
    let counter = (word / 4) as u64;
    let words =
        philox([counter as u32, (counter >> 32) as u32, 0, 0], [seed as u32, (seed >> 32) as u32]);
    match dtype {
        Dtype::F32 => f64::from(words[word % 4] >> 8) / f64::from(1 << 24),
        _ => {
            let bits = u64::from(words[word % 4]) << 32 | u64::from(words[word % 4 + 1]);
            (bits >> 11) as f64 / (1u64 << 53) as f64
        }
    }
}

pub(super) fn reference(step: &Step) -> Result<Boxed<'static>> {
    let (z, seed) = (step.operand("z")?, step.ints("seed")?[0].cast_unsigned());
    let (dtype, shape) = (z.dtype, [z.count()]);
    let (u, of) =
        (move |element| uniform(dtype, seed, element), move |value| Rounded::exact(dtype, value));
    Ok(match step.op() {
        "uniform" => {
            let (low, high) = (of(step.real("low")?), of(step.real("high")?));
            each(&shape, 1, move |index| low + (high - low) * u(index[0]))
        }
        "normal" => {
            let (mean, deviation) = (of(step.real("mean")?), step.real("deviation")?);
            each(&shape, 1, move |index| {
                let radius = (of(1.0 - u(index[0] & !1)).ln() * -2.0).sqrt();
                let angle = of(u(index[0] | 1)) * TAU;
                let wave = if index[0] % 2 == 0 { angle.value.cos() } else { angle.value.sin() };
                let wave =
                    of(wave).widened(angle.bound + Expected::within_ulps(dtype, 5.0, wave).bound);
                mean + radius * wave * deviation
            })
        }
        _ => {
            let p = step.real("p")?;
            each(&shape, 1, move |index| Expected::exactly(f64::from(u(index[0]) < p)))
        }
    })
}

#[cfg(test)]
mod tests {
    use super::super::testing::expected;
    use super::philox;

    /// The known answers that come with Random123.
    #[test]
    fn the_words_are_those_of_philox4x32_10() {
        assert_eq!(philox([0; 4], [0; 2]), [0x6627_E8D5, 0xE169_C58D, 0xBC57_AC4C, 0x9B00_DBD8]);
        let pi = philox(
            [0x243F_6A88, 0x85A3_08D3, 0x1319_8A2E, 0x0370_7344],
            [0xA409_3822, 0x299F_31D0],
        );
        assert_eq!(pi, [0xD16C_FE09, 0x94FD_CCEB, 0x5001_E420, 0x2412_6EA1]);
    }

    #[test]
    fn each_distribution_has_its_mean_and_variance() {
        for (op, mean, variance) in [
            ("uniform/low=-1/high=5", 2.0, 3.0),
            ("normal/mean=1/deviation=2", 1.0, 4.0),
            ("bernoulli/p=0.2", 0.2, 0.16),
        ] {
            let all = expected(&format!("{op}/shape=100000"), &[&[]]);
            let moment =
                |power| all.iter().map(|one| (one.value - mean).powi(power)).sum::<f64>() / 1e5;
            assert!(moment(1).abs() < 0.02 && (moment(2) / variance - 1.0).abs() < 0.02, "{op}");
        }
    }
}
