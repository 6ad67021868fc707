//! The roundings that the ops' bounds allow a backend, for the reference to make too.

use etalon_core::Dtype;
use etalon_reference::{Math, unit_roundoff};
use ndarray::Array2;
use rayon::prelude::*;

/// How the reference computes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Rounding {
    /// In f64, but for the cache.
    Exact,
    /// With errors of the kinds and sizes that a sound backend makes. How far they move the outputs shows how well
    /// those are determined.
    Perturbed {
        /// What the backend is allowed.
        math: Math,
        /// Each number gives other errors.
        draw: u64,
    },
}

/// The errors of one node.
#[derive(Clone, Copy)]
pub(crate) struct Noise {
    math: Math,
    seed: u64,
}

/// The largest code of an activation that is rounded to 8 bits.
const LEVELS: f64 = 127.0;

impl Rounding {
    pub(crate) fn of_node(self, node: usize) -> Option<Noise> {
        let Rounding::Perturbed { math, draw } = self else { return None };
        Some(Noise { math, seed: (draw << 56) ^ ((node as u64) << 40) })
    }
}

impl Noise {
    /// A number from -1 to 1 for each place.
    pub(crate) fn sway(self, place: usize) -> f64 {
        let bits = (self.seed ^ place as u64).wrapping_mul(0x9E37_79B9_7F4A_7C15);
        (bits ^ bits >> 29).wrapping_mul(0xBF58_476D_1CE4_E5B9).cast_signed() as f64 / 2f64.powi(63)
    }

    fn for_each_row(
        self,
        matrix: &mut Array2<f64>,
        len: usize,
        change: impl Fn(usize, &mut [f64]) + Sync,
    ) {
        let rows = matrix
            .as_slice_mut()
            .expect("a row-major matrix")
            .par_chunks_mut(len)
            .with_min_len(4096 / len + 1);
        rows.enumerate().for_each(|(row, values)| change(row * len, values));
    }

    /// Moves each element by up to a share of itself.
    pub(crate) fn jitter(self, matrix: &mut Array2<f64>, share: f64) {
        self.for_each_row(matrix, matrix.ncols(), |first, row| {
            (first..).zip(row).for_each(|(place, own)| *own *= 1.0 + share * self.sway(place));
        });
    }

    /// The most that the factors of a product lose together, as a share of it. Hardware may truncate both.
    pub(crate) fn of_factors(self) -> f64 {
        match self.math {
            Math::Strict => 0.0,
            Math::Bf16 => 3.0 * unit_roundoff(Dtype::BF16),
            _ => 3.0 * unit_roundoff(Dtype::F16),
        }
    }

    /// Adds what sums of so many terms lose, which is a random walk with steps of the size of a usual sum's last place.
    pub(crate) fn of_sums(self, sums: &mut Array2<f64>, terms: usize) {
        let unit = unit_roundoff(if self.math == Math::F16 { Dtype::F16 } else { Dtype::F32 });
        self.for_each_row(sums, sums.ncols(), |first, row| {
            let usual = row.iter().map(|own| own.abs()).sum::<f64>() / row.len() as f64;
            let reach = unit * (terms as f64).sqrt() / 2.0;
            (first..)
                .zip(row)
                .for_each(|(place, own)| *own += reach * (usual + own.abs()) * self.sway(!place));
        });
    }

    /// Rounds activations to 8 bits in blocks of this length. Each draw has slightly other steps.
    pub(crate) fn quantise(self, activations: &mut Array2<f64>, block: usize) {
        self.for_each_row(activations, block, |first, block| {
            let largest = block.iter().fold(f64::MIN_POSITIVE, |most, own| most.max(own.abs()));
            let step = largest / LEVELS * (1.0 + self.sway(first) / 32.0);
            let rounded = block.iter_mut().filter(|own| own.abs() < largest);
            rounded.for_each(|own| *own = (*own / step).round_ties_even() * step);
        });
    }
}
