//! The softmax of a block of scores, and how far off a backend's can be.

use std::ops::Range;

use etalon_ops::transformer::Mask;
use ndarray::{Array2, ArrayView1, ArrayView2};

use super::{OTHER_ROUNDINGS, Problem, head_of, rows_of};
use crate::bound::rounded;
use crate::unit_roundoff;

/// The scores of a block stay in the second-level cache or near it.
const QUERIES_IN_A_BLOCK: usize = 48;
/// Of a vectorised exponential, such as PyTorch's, which is within 20 ULP.
const EXP_ROUNDINGS: usize = 48;

/// The queries, in blocks that suit [`attention_weights`].
pub fn attention_blocks(mask: Mask) -> impl Iterator<Item = Range<usize>> {
    let starts = (0..mask.queries).step_by(QUERIES_IN_A_BLOCK);
    starts.map(move |start| start..mask.queries.min(start + QUERIES_IN_A_BLOCK))
}

/// The weights of some rows of one head's q, with a column for each key that any of those rows sees.
pub fn attention_weights(
    [q, k]: [ArrayView2<f64>; 2],
    rows: Range<usize>,
    mask: Mask,
    scale: f64,
) -> Array2<f64> {
    let keys = mask.visible_to_any(&rows);
    let mut weights = Array2::zeros((rows.len(), keys.len()));
    let (q, k) = (rows_of(q, &rows), rows_of(k, &keys));
    ndarray::linalg::general_mat_mul(scale, &q, &k.t(), 0.0, &mut weights);
    for (query, row) in rows.zip(weights.rows_mut()) {
        let (row, visible) = (row.into_slice().expect("a row-major matrix"), mask.visible(query));
        let (before, rest) = row.split_at_mut(visible.start - keys.start);
        let (row, after) = rest.split_at_mut(visible.len());
        before.fill(0.0);
        after.fill(0.0);
        let largest =
            row.iter().fold(f64::NEG_INFINITY, |most, &own| if own > most { own } else { most });
        row.iter_mut().for_each(|score| *score = (*score - largest).exp());
        let share = row.iter().sum::<f64>().recip();
        row.iter_mut().for_each(|weight| *weight *= share);
    }
    weights
}

/// How far off the weights of one query can be.
#[derive(Clone, Copy)]
pub(super) struct WeightError {
    /// As a share of each weight.
    pub(super) share: f64,
    /// The weights that are large enough to round a sum.
    pub(super) terms: usize,
    /// The sum of the others, and of what underflows.
    pub(super) lost: f64,
}

/// One kv head of one item.
pub(super) struct Head<'a> {
    problem: &'a Problem,
    pub(super) item: usize,
    /// The heads of q that share it.
    pub(super) group: Range<usize>,
    pub(super) k: ArrayView2<'a, f64>,
    pub(super) v: ArrayView2<'a, f64>,
    /// The largest size in each column of k, and of v.
    largest_keys: Vec<f64>,
    pub(super) largest_values: Vec<f64>,
    longest_key: f64,
}

fn largest_in_columns(matrix: ArrayView2<f64>) -> Vec<f64> {
    let mut all = vec![0.0; matrix.ncols()];
    for row in matrix.rows() {
        all.iter_mut().zip(row).for_each(|(most, own): (&mut f64, _)| *most = most.max(own.abs()));
    }
    all
}

impl<'a> Head<'a> {
    pub(super) fn new(problem: &'a Problem, item: usize, index: usize) -> Head<'a> {
        let [k, v] = [&problem.k, &problem.v].map(|all| head_of(all, item, index));
        let heads = problem.q.dim().1 / problem.k.dim().1;
        Head {
            problem,
            item,
            group: index * heads..(index + 1) * heads,
            k,
            v,
            largest_keys: largest_in_columns(k),
            largest_values: largest_in_columns(v),
            longest_key: k.rows().into_iter().map(|key| key.dot(&key)).fold(0.0, f64::max).sqrt(),
        }
    }

    /// The q of each head of its group.
    pub(super) fn queries(&self) -> impl Iterator<Item = ArrayView2<'a, f64>> + use<'a> {
        let (q, item) = (&self.problem.q, self.item);
        self.group.clone().map(move |head| head_of(q, item, head))
    }

    pub(super) fn weights(
        &self,
        q: ArrayView2<f64>,
        rows: Range<usize>,
    ) -> (Array2<f64>, Vec<WeightError>) {
        let Problem { mask, scale, .. } = *self.problem;
        let weights = attention_weights([q.view(), self.k.view()], rows.clone(), mask, scale);
        let errors = rows.zip(weights.rows()).map(|(query, own)| self.error(q.row(query), own));
        let errors = errors.collect();
        (weights, errors)
    }

    fn error(&self, q: ArrayView1<f64>, weights: ArrayView1<f64>) -> WeightError {
        let Problem { scale, math, dtype, format, .. } = *self.problem;
        let (negligible, underflow) =
            (unit_roundoff(dtype.accumulator()), self.problem.underflow());
        let (mut terms, mut lost) = (0, 0.0);
        for &weight in weights.to_slice().expect("a row-major matrix") {
            terms += usize::from(weight >= negligible);
            lost += if weight < negligible || weight < underflow { weight } else { underflow };
        }
        // Either is at least the sum of the sizes of any score's terms.
        let by_columns: f64 = q.iter().zip(&self.largest_keys).map(|(q, k)| q.abs() * k).sum();
        let size = scale * by_columns.min(q.dot(&q).sqrt() * self.longest_key);
        let roundings = q.iter().filter(|&&own| own != 0.0).count() + OTHER_ROUNDINGS;
        let of_format = if format == dtype { 0.0 } else { unit_roundoff(format) * size };
        let may_underflow = format != dtype || math != crate::Math::Strict;
        let of_underflow =
            f64::from(may_underflow) * underflow * self.largest_keys.iter().sum::<f64>();
        // An online softmax rescales a weight at most once for each larger one.
        let exponent = math.bound(dtype, roundings, size)
            + of_format
            + of_underflow * scale.max(1.0)
            + rounded(dtype, terms + EXP_ROUNDINGS, 1.0);
        // A weight may rise by as much as the sum of all falls.
        WeightError { share: (2.0 * exponent).min(80.0).exp_m1(), terms, lost }
    }
}
