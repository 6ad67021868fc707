//! The gradients of attention.
//!
//! With weights P, dP = dz * v^T and dS = P * (dP - the mean of dP under P): dq = scale * dS * k, dk = scale * dS^T * q and
//! dv = P^T * dz. A backend may get that mean from dz and a z that was rounded to the dtype.

use ndarray::linalg::general_mat_mul;
use ndarray::{Array2, Array4, ArrayView2, Axis};
use rayon::prelude::*;

use super::weights::{Head, attention_blocks};
use super::{OTHER_ROUNDINGS, Problem, head_of, rows_of};
use crate::Expected;
use crate::bound::rounded;

/// A matrix, and a bound for each of its elements.
struct Bounded([Array2<f64>; 2]);

impl Bounded {
    fn zeros(shape: (usize, usize)) -> Bounded {
        Bounded([Array2::zeros(shape), Array2::zeros(shape)])
    }

    fn expected(&self) -> impl Iterator<Item = Expected> {
        self.0[0].iter().zip(&self.0[1]).map(|(&value, &bound)| Expected { value, bound })
    }

    /// Adds to some rows the product of a matrix with bounds and an exact one.
    fn add(
        &mut self,
        first: usize,
        scale: f64,
        left: [ArrayView2<f64>; 2],
        right: ArrayView2<f64>,
    ) {
        let sizes = right.mapv(f64::abs);
        for ((sums, left), right) in self.0.iter_mut().zip(left).zip([right.view(), sizes.view()]) {
            let mut rows = sums.slice_axis_mut(Axis(0), (first..first + left.nrows()).into());
            general_mat_mul(scale, &left, &right, 1.0, &mut rows);
        }
    }
}

impl Problem {
    /// dq, dk and dv.
    pub(super) fn backward(&self, dz: &Array4<f64>) -> [Vec<Expected>; 3] {
        let parts: Vec<_> = self.kv_heads().map(|head| self.gradients(&head, dz)).collect();
        [0, 1, 2].map(|which| parts.iter().flat_map(|part| &part[which]).copied().collect())
    }

    fn gradients(&self, head: &Head, dz: &Array4<f64>) -> [Vec<Expected>; 3] {
        let Problem { mask, scale, math, dtype, .. } = *self;
        let [mut dk, mut dv] = [(); 2].map(|()| Bounded::zeros(head.k.dim()));
        let (mut all_dq, sizes_of_v) = (Vec::new(), head.v.mapv(f64::abs));
        // The share of its size that a factor of the last products may lose, in them or before.
        let longest_sum = mask.keys.max(mask.queries * head.group.len()) + OTHER_ROUNDINGS;
        let last = math.bound(dtype, longest_sum, 1.0) + self.narrowing();
        let of_slope = math.bound(dtype, head.k.ncols() + OTHER_ROUNDINGS, 1.0);
        for (index, q) in head.group.clone().zip(head.queries()) {
            let mut dq = Bounded::zeros(q.dim());
            for rows in attention_blocks(mask) {
                let (keys, dz) =
                    (mask.visible_to_any(&rows), rows_of(head_of(dz, head.item, index), &rows));
                let (weights, errors) = head.weights(q, rows.clone());
                let mut slopes = dz.dot(&rows_of(head.v, &keys).t());
                let mut bounds = dz.mapv(f64::abs).dot(&rows_of(sizes_of_v.view(), &keys).t());
                let mut weight_bounds = Array2::zeros(weights.dim());
                for (row, error) in errors.into_iter().enumerate() {
                    let (p, mut slopes, mut bounds) =
                        (weights.row(row), slopes.row_mut(row), bounds.row_mut(row));
                    let (mean, size) = (p.dot(&slopes), p.dot(&bounds));
                    let summed = rounded(dtype, error.terms + OTHER_ROUNDINGS, 1.0) + error.lost;
                    let spread: f64 =
                        p.iter().zip(&slopes).map(|(p, own)| p * (own - mean).abs()).sum();
                    let of_mean = error.share * spread
                        + (of_slope
                            + math.bound(dtype, error.terms, 1.0)
                            + summed
                            + 2.0 * self.narrowing())
                            * size
                        + error.lost * bounds.iter().copied().fold(0.0, f64::max);
                    let moved =
                        (1.0 + error.share + summed) * (1.0 + self.narrowing()) * (1.0 + last)
                            - 1.0;
                    for key in 0..keys.len() {
                        let (p, away) = (p[key], slopes[key] - mean);
                        let of_weight = moved * p + self.underflow();
                        let of_away = of_slope * bounds[key] + of_mean;
                        slopes[key] = p * away;
                        bounds[key] =
                            of_weight * away.abs() + (p + of_weight) * of_away + self.underflow();
                        weight_bounds[[row, key]] = of_weight;
                    }
                }
                let k = rows_of(head.k, &keys);
                dq.add(rows.start, scale, [slopes.view(), bounds.view()], k);
                dk.add(keys.start, scale, [slopes.t(), bounds.t()], rows_of(q, &rows));
                dv.add(keys.start, 1.0, [weights.t(), weight_bounds.t()], dz);
            }
            all_dq.extend(dq.expected());
        }
        let floor = rounded(dtype, longest_sum, 0.0) + math.underflow(dtype, longest_sum, 1.0);
        [all_dq, dk.expected().collect(), dv.expected().collect()].map(|mut all| {
            all.iter_mut().for_each(|one| one.bound += floor);
            all
        })
    }
}

#[cfg(test)]
mod tests {
    use super::super::super::testing::{expected, ragged};

    #[test]
    fn dq_is_the_slope_of_the_forward_pass_and_zeros_do_not_pass() {
        let (data, id) =
            (ragged(100), "attention/heads=2/kv_heads=1/queries=3/keys=5/head_dim=4/causal=true");
        let (dz, q, k, v) = (&data[..24], &data[24..48], &data[50..70], &data[77..97]);
        let loss = |moved: f32| {
            let mut q = q.to_vec();
            q[17] += moved;
            let z = expected(id, &[&q, k, v, &[]]);
            z.iter().zip(dz).map(|(z, &dz)| z.value * f64::from(dz)).sum::<f64>()
        };
        let dq = expected(&format!("{id}/pass=backward"), &[dz, q, k, v, &[], &[], &[]])[17];
        let slope = (loss(1.0 / 256.0) - loss(-1.0 / 256.0)) * 128.0;
        assert!(
            (dq.value - slope).abs() < 1e-4 && dq.bound < 1e-2 * slope.abs(),
            "{dq:?}, {slope}"
        );
    }
}
