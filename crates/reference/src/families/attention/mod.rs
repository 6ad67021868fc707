//! Attention, a block of queries at a time, by matrix products in f64.
//!
//! The bound admits the online softmax of FlashAttention as well as the plain one. In half precision it admits weights
//! that are rounded to the dtype of v before they multiply it, and with a `format`, a q that is rounded to that.

mod backward;
mod weights;

use std::ops::Range;

use etalon_core::{Dtype, Operand, Result, Step};
use etalon_ops::transformer::{Attention, Mask};
use ndarray::{Array2, Array4, ArrayView2, Axis, concatenate};
use rayon::prelude::*;

use self::weights::Head;
pub use self::weights::{attention_blocks, attention_weights};
use super::Boxed;
use crate::bound::{matches_reference, rounded};
use crate::{Array, Expected, Math, Reference, unit_roundoff};

/// Roundings beside those of a sum's terms: the scale, the division by the sum of weights, and merging blocks of keys.
const OTHER_ROUNDINGS: usize = 16;

struct Problem {
    /// Each is batch, heads, tokens and head_dim.
    q: Array4<f64>,
    k: Array4<f64>,
    v: Array4<f64>,
    mask: Mask,
    scale: f64,
    math: Math,
    /// Of q, and of k and v.
    dtype: Dtype,
    format: Dtype,
}

/// An output that is computed whole.
struct Computed(Vec<Expected>);

impl Reference for Computed {
    fn elements(&self, start: usize, expected: &mut [Expected]) {
        expected.copy_from_slice(&self.0[start..][..expected.len()]);
    }
}

fn heads(operand: &Operand, buffers: &[&[u8]]) -> Array4<f64> {
    let shape: [usize; 4] = operand.shape[..].try_into().expect("a tensor of heads");
    Array4::from_shape_vec(shape, Array::new(operand, buffers).to_vec()).expect("as many values")
}

fn head_of(all: &Array4<f64>, item: usize, head: usize) -> ArrayView2<'_, f64> {
    all.index_axis(Axis(0), item).index_axis_move(Axis(0), head)
}

fn rows_of<'a>(matrix: ArrayView2<'a, f64>, rows: &Range<usize>) -> ArrayView2<'a, f64> {
    matrix.slice_axis_move(Axis(0), rows.clone().into())
}

/// For z, or else for dq, dk and dv.
pub(super) fn references<'a>(step: &Step, math: Math, buffers: &[&[u8]]) -> Result<Vec<Boxed<'a>>> {
    let Attention { q, k, v, z, gradients, mask, scale } = Attention::read(step)?;
    let (dtype, format) = (q.dtype, k.dtype);
    let [q, k, v] = [q, k, v].map(|operand| heads(&operand, buffers));
    let problem = Problem { q, k, v, mask, scale, math, dtype, format };
    let outputs = match gradients {
        Some(_) => problem.backward(&heads(&z, buffers)).into(),
        None => vec![problem.forward()],
    };
    // In f64, the reference's own products are as far off as a backend's.
    let times = if matches_reference(dtype) { 2.0 } else { 1.0 };
    let boxed = |mut all: Vec<Expected>| -> Boxed {
        all.iter_mut().for_each(|one| one.bound *= times);
        Box::new(Computed(all))
    };
    Ok(outputs.into_iter().map(boxed).collect())
}

impl Problem {
    /// Each item's kv heads, in order.
    fn kv_heads(&self) -> impl IndexedParallelIterator<Item = Head<'_>> {
        let (batch, kv_heads, ..) = self.k.dim();
        (0..batch * kv_heads)
            .into_par_iter()
            .map(move |at| Head::new(self, at / kv_heads, at % kv_heads))
    }

    /// The relative error of rounding a weight to half precision, where that is allowed.
    fn narrowing(&self) -> f64 {
        if self.format.is_half_precision() { unit_roundoff(self.format) } else { 0.0 }
    }

    /// The most that a small factor loses to underflow.
    fn underflow(&self) -> f64 {
        match self.format == Dtype::F16 || self.math.within(self.dtype) == Math::F16 {
            true => Dtype::F16.float().map_or(0.0, |float| float.ulp(0.0)),
            false => crate::smallest_normal(self.dtype),
        }
    }

    fn forward(&self) -> Vec<Expected> {
        let of_kv_head = |head: Head| {
            let squares = head.v.mapv(|value| value * value);
            let moments = concatenate![Axis(1), head.v, squares];
            let tasks =
                head.queries().flat_map(|q| attention_blocks(self.mask).map(move |rows| (q, rows)));
            let task = |(q, rows)| self.attend(&head, q, rows, moments.view());
            Vec::from_iter(tasks).into_par_iter().flat_map_iter(task).collect::<Vec<_>>()
        };
        self.kv_heads().flat_map_iter(of_kv_head).collect()
    }

    /// Some rows of z. `moments` are the values and, beside them, their squares.
    ///
    /// If the weights move by a share of themselves and still add up to 1, z moves by that share of the values' spread
    /// around it. So the bound is tight for a query that picks one key, however large its scores are.
    fn attend(
        &self,
        head: &Head,
        q: ArrayView2<f64>,
        rows: Range<usize>,
        moments: ArrayView2<f64>,
    ) -> Vec<Expected> {
        let (keys, head_dim) = (self.mask.visible_to_any(&rows), q.ncols());
        let (weights, errors) = head.weights(q, rows);
        let sums: Array2<f64> = weights.dot(&rows_of(moments, &keys));
        let mut all = Vec::with_capacity(sums.len() / 2);
        for (sums, error) in sums.rows().into_iter().zip(errors) {
            let roundings = error.terms + OTHER_ROUNDINGS;
            for (element, &largest) in head.largest_values.iter().enumerate() {
                let (value, square) = (sums[element], sums[head_dim + element]);
                let cancelled = rounded(Dtype::F64, 3 * roundings, square);
                let spread = ((square - value * value).max(0.0) + cancelled).sqrt();
                // The root mean square is at least the weighted sum of the values' sizes.
                let size = square.sqrt();
                let bound = (error.share * spread).min(2.0 * largest)
                    + self.math.bound(self.dtype, roundings, size)
                    + rounded(self.dtype, roundings, value.abs())
                    + self.narrowing() * size
                    + self.math.underflow(self.dtype, roundings, 1.0)
                    + 2.0 * error.lost * largest;
                all.push(Expected { value, bound });
            }
        }
        all
    }
}

#[cfg(test)]
mod tests {
    use super::super::testing::{expected, ragged};

    #[test]
    fn each_query_averages_the_values_that_it_sees() {
        let (q, k, v) = ([0.0, 3f32.ln()], [0.0, 0.0, 1.0], [4.0, 8.0, 18.0]);
        let id = "attention/heads=1/queries=2/keys=3/head_dim=1";
        for (rest, values) in [
            ("", [10.0, 13.2]),
            ("causal=true", [6.0, 13.2]),
            ("causal=true/window=2", [6.0, 15.5]),
        ] {
            let found = expected(&format!("{id}/{rest}"), &[&q, &k, &v, &[]]);
            for (found, value) in found.into_iter().zip(values) {
                assert!(found.admits(value) && found.bound < 2e-4, "{rest}: {found:?}");
            }
        }
    }

    #[test]
    fn heads_that_are_neighbours_share_a_kv_head() {
        let id = "attention/heads=4/kv_heads=2/keys=1/head_dim=1";
        let found = expected(id, &[&[1.0; 4], &[1.0; 2], &[5.0, 7.0], &[]]);
        assert_eq!(Vec::from_iter(found.iter().map(|one| one.value)), [5.0, 5.0, 7.0, 7.0]);
    }

    #[test]
    fn a_query_that_picks_one_key_has_a_tight_bound_however_large_its_score() {
        let (mut k, v) = (vec![0.0; 4096], ragged(4096));
        k[1234] = 1.0;
        let id = "attention/heads=1/queries=1/keys=4096/head_dim=1";
        let found = expected(id, &[&[1000.0], &k, &v, &[]])[0];
        assert!(found.admits(v[1234].into()) && found.bound < 3e-6, "{found:?}");
    }
}
