//! Outputs that each sum products of some of one array with some of a line of another.

use std::sync::OnceLock;

use etalon_core::Dtype;
use etalon_ops::layers::Activation;
use ndarray::{Array2, ArrayView2, Axis};
use rayon::prelude::*;

use super::tiles::Tiles;
use super::transform::activated;
use crate::bound::{matches_reference, rounded};
use crate::sum::{Compensated, Profile, dot};
use crate::{Expected, Math, Reference};

/// The rows of one matrix product, where all values are made at once.
const BAND: usize = 128;

/// Neighbouring terms of one output.
#[derive(Clone, Copy, Debug)]
pub(super) struct Stretch {
    /// Where their first factors start, and how far apart they are.
    pub(super) left: usize,
    pub(super) apart: usize,
    /// Where their second factors start, within the output's line.
    pub(super) right: usize,
    pub(super) len: usize,
}

/// What a contraction is made from.
pub(super) struct Factors {
    pub(super) dtype: Dtype,
    pub(super) math: Math,
    /// Of the output.
    pub(super) shape: [usize; 4],
    /// An output's index along this axis picks its line and its bias.
    pub(super) axis: usize,
    /// Whether the outputs along that axis have the same first factors.
    pub(super) share_left: bool,
    /// Whether a sum of integers need only round to its value, as that of a transform would.
    pub(super) may_round: bool,
    /// If the backend has declared a transform.
    pub(super) tiles: Option<Tiles>,
    pub(super) left: Vec<f64>,
    /// One line after another.
    pub(super) right: Vec<f64>,
    /// Empty if there is none.
    pub(super) bias: Vec<f64>,
    /// One for each output, or none.
    pub(super) residual: Vec<f64>,
    pub(super) activation: Option<Activation>,
    /// About how many terms an output has.
    pub(super) terms: usize,
}

pub(super) struct Contraction<W> {
    of: Factors,
    /// Gives each stretch of the output at an index.
    walk: W,
    line_len: usize,
    /// Whether each line has a zero.
    has_zeros: Vec<bool>,
    /// How many first factors ahead of each are not zero, as a wrapping count.
    nonzero_before: OnceLock<Vec<u32>>,
    /// The most factors in any line that are not zero.
    most_terms: usize,
    /// The largest factor.
    reach: f64,
    /// Whether all factors are integers, and whether no backend may round their sums.
    integers: bool,
    exact: bool,
}

impl<W: Fn([usize; 4], &mut dyn FnMut(Stretch)) + Sync> Contraction<W> {
    pub(super) fn new(of: Factors, walk: W) -> Contraction<W> {
        let line_len = of.right.len() / of.shape[of.axis].max(1);
        let [left, bias, residual] =
            [&of.left, &of.bias, &of.residual].map(|values| Profile::of(values));
        let added = bias.largest + residual.largest;
        let lines: Vec<Profile> = of.right.chunks(line_len.max(1)).map(Profile::of).collect();
        let largest =
            |line: &Profile| line.absolute_sum.min(line.largest * of.terms as f64) * left.largest;
        let integers = left.integers && lines.iter().all(|line| line.integers);
        let exact = integers
            && bias.integers
            && residual.integers
            && lines
                .iter()
                .all(|line| of.math.within(of.dtype).is_exact(&[1.0], largest(line) + added));
        let has_zeros = lines.iter().map(|line| line.nonzero < line_len).collect();
        let nonzero_before = OnceLock::new();
        let most_terms = lines.iter().map(|line| line.nonzero).max().unwrap_or(0);
        let reach = lines.iter().map(|line| line.largest).fold(left.largest, f64::max);
        Contraction {
            of,
            walk,
            line_len,
            has_zeros,
            nonzero_before,
            most_terms,
            reach,
            integers,
            exact,
        }
    }

    /// What an output may lose in the subnormal numbers of f16.
    fn underflow(&self) -> f64 {
        self.of.math.underflow(self.of.dtype, self.most_terms.min(self.of.terms) + 3, self.reach)
    }

    /// For each of some indices, the bare sums with all lines. They use no more than `terms` of each line.
    fn sums(&self, indices: impl ExactSizeIterator<Item = [usize; 4]>) -> Array2<f64> {
        let (terms, mut start) = (self.of.terms, 0);
        let mut patches = vec![0.0; indices.len() * terms];
        for (patch, index) in patches.chunks_mut(terms).zip(indices) {
            (self.walk)(index, &mut |Stretch { left, apart, right, len }| {
                start = right / terms * terms;
                let factors = self.of.left[left..].iter().step_by(apart);
                patch[right - start..][..len]
                    .iter_mut()
                    .zip(factors)
                    .for_each(|(to, own)| *to = *own);
            });
        }
        let matrix = |values, width: usize| {
            ArrayView2::from_shape((<[f64]>::len(values) / width, width), values)
                .expect("whole rows")
        };
        let lines = matrix(&self.of.right, self.line_len)
            .slice_axis_move(Axis(1), (start..start + terms).into());
        matrix(&patches, terms).dot(&lines.t())
    }

    /// The output at an index, with this line and this bias, and the sum of its terms' sizes. Each
    /// of the two is given as values and as sizes.
    fn sum(
        &self,
        index: [usize; 4],
        [line, sizes]: [&[f64]; 2],
        bias: [f64; 2],
        has_zeros: bool,
    ) -> (Expected, f64) {
        let (mut sum, mut magnitude, mut terms) = (Compensated::default(), bias[1].abs(), 0);
        sum.add(bias[0]);
        let nonzero_before = self.nonzero_before.get_or_init(|| {
            let counts = self.of.left.iter().scan(0u32, |count, &factor| {
                *count = count.wrapping_add((factor != 0.0).into());
                Some(*count)
            });
            [0].into_iter().chain(counts).collect()
        });
        (self.walk)(index, &mut |Stretch { left, apart, right, len }| {
            let counts = &nonzero_before[left..];
            let (left, line, sizes) =
                (&self.of.left[left..], &line[right..][..len], &sizes[right..][..len]);
            if apart == 1 && len >= 8 {
                let (value, size) = dot(self.of.dtype, &left[..len], line, sizes);
                sum.add(value.re);
                let counts = match has_zeros {
                    true => {
                        left.iter().zip(sizes).filter(|(left, size)| *left * *size != 0.0).count()
                    }
                    false => counts[len].wrapping_sub(counts[0]) as usize,
                };
                (magnitude, terms) = (magnitude + size, terms + counts);
                return;
            }
            for (term, (right, size)) in line.iter().zip(sizes).enumerate() {
                let size = (left[term * apart] * size).abs();
                if size != 0.0 {
                    sum.add(left[term * apart] * right);
                    (magnitude, terms) = (magnitude + size, terms + 1);
                }
            }
        });
        let roundings = terms.min(self.most_terms) + 2 + usize::from(!self.of.residual.is_empty());
        let mut bound = self.of.math.bound(self.of.dtype, roundings, magnitude);
        if let Some(tiles) = &self.of.tiles {
            // Under `math`, it is the transformed factors that are rounded coarsely.
            let of_tile = tiles.magnitude(index, sizes);
            let coarse =
                self.of.math.bound(self.of.dtype, 0, of_tile) * (tiles.roundings / 32) as f64;
            bound += rounded(self.of.dtype, tiles.roundings, of_tile) + coarse;
        }
        (Expected { value: sum.value(), bound }, magnitude)
    }
}

fn unravel(mut flat: usize, shape: [usize; 4]) -> [usize; 4] {
    let mut index = [0; 4];
    for axis in (0..4).rev() {
        (index[axis], flat) = (flat % shape[axis], flat / shape[axis]);
    }
    index
}

impl<W: Fn([usize; 4], &mut dyn FnMut(Stretch)) + Sync> Reference for Contraction<W> {
    fn elements(&self, start: usize, expected: &mut [Expected]) {
        for (flat, expected) in (start..).zip(expected) {
            let index = unravel(flat, self.of.shape);
            let own = index[self.of.axis];
            let line = &self.of.right[own * self.line_len..][..self.line_len];
            let [bias, residual] = [self.of.bias.get(own), self.of.residual.get(flat)]
                .map(|value| value.copied().unwrap_or(0.0));
            let (added, has_zeros) = (
                [bias + residual, bias.abs() + residual.abs()],
                self.has_zeros.get(own) == Some(&true),
            );
            *expected = self.sum(index, [line; 2], added, has_zeros).0;
            expected.bound += self.underflow();
            if self.exact {
                expected.bound = if self.of.may_round { expected.bound.min(0.49) } else { 0.0 };
            }
            if let Some(activation) = self.of.activation {
                *expected = activated(self.of.dtype, activation, *expected);
            }
        }
    }

    /// As matrix products (im2col). Their sums are not compensated, which f64 cannot afford unless they are of integers.
    fn values(&self) -> Option<Vec<f64>> {
        let Factors { shape, axis, ref bias, ref residual, activation, dtype, .. } = self.of;
        let (lines, count) = (shape[axis], shape.iter().product::<usize>());
        let is_precise = self.integers || !matches_reference(dtype);
        // A zero of padding times an infinity would be NaN.
        if !(self.of.share_left
            && is_precise
            && self.reach.is_finite()
            && count * self.line_len > 0)
        {
            return None;
        }
        let (mut others, inner) = (shape, shape[axis + 1..].iter().product::<usize>());
        others[axis] = 1;
        // Each product of a batch has its own part of the lines.
        let together =
            if self.line_len > self.of.terms { count / lines / shape[0] } else { count / lines };
        let firsts = (0..count / lines).step_by(together).flat_map(|start| {
            (start..start + together)
                .step_by(BAND)
                .map(move |first| first..(first + BAND).min(start + together))
        });
        let finished = |sum: f64, line: usize, flat: usize| {
            let value = sum + bias.get(line).unwrap_or(&0.0) + residual.get(flat).unwrap_or(&0.0);
            activation.map_or(value, |own| activated(dtype, own, Expected::exactly(value)).value)
        };
        // A band's sums lie together, by place and then by line. That is their final order unless an axis follows.
        let (mut values, mut bands) = (vec![0.0; count], Vec::new());
        firsts.fold(&mut values[..], |rest, band| {
            let (own, rest) = rest.split_at_mut(band.len() * lines);
            bands.push((band, own));
            rest
        });
        bands.into_par_iter().for_each(|(band, own)| {
            let sums = self.sums(band.clone().map(|flat| unravel(flat, others)));
            for ((place, own), sums) in band.zip(own.chunks_mut(lines)).zip(sums.rows()) {
                let first = place / inner * lines * inner + place % inner;
                for (line, (own, &sum)) in own.iter_mut().zip(sums).enumerate() {
                    *own = finished(sum, line, first + line * inner);
                }
            }
        });
        if inner > 1 {
            let by_place = std::mem::replace(&mut values, vec![0.0; count]);
            values.par_chunks_mut(inner).enumerate().for_each(|(plane, own)| {
                let sums =
                    by_place[plane / lines * inner * lines + plane % lines..].iter().step_by(lines);
                own.iter_mut().zip(sums).for_each(|(own, sum)| *own = *sum);
            });
        }
        Some(values)
    }

    fn terms(&self) -> usize {
        self.of.terms.max(1)
    }

    /// A weighted sum of outputs is one output for the same sum of their lines.
    fn project(&self, weights: &[f64]) -> Option<Vec<Expected>> {
        let Factors { mut shape, axis, ref right, ref bias, share_left, .. } = self.of;
        let combined = |all: &[f64], len: usize| -> Vec<[Vec<f64>; 2]> {
            let group = |lines: &[f64]| {
                let (mut values, mut sizes) = (vec![0.0; len], vec![0.0; len]);
                for (line, weight) in lines.chunks(len).zip(weights) {
                    for ((value, size), factor) in values.iter_mut().zip(&mut sizes).zip(line) {
                        *value += weight * factor;
                        *size += weight * factor.abs();
                    }
                }
                [values, sizes]
            };
            all.par_chunks(len * weights.len()).map(group).collect()
        };
        let is_linear = self.of.residual.is_empty() && self.of.activation.is_none();
        let has_zeros = self.has_zeros.contains(&true);
        let (lines, biases) = (share_left && is_linear)
            .then(|| (combined(right, self.line_len), combined(bias, 1)))?;
        shape[axis] = lines.len();
        let underflow = self.underflow() * weights.iter().sum::<f64>();
        let group = |flat| {
            let index = unravel(flat, shape);
            let bias =
                biases.get(index[axis]).map_or([0.0; 2], |[value, size]| [value[0], size[0]]);
            let (own, magnitude) =
                self.sum(index, lines[index[axis]].each_ref().map(Vec::as_slice), bias, has_zeros);
            let bound = own.bound + underflow + rounded(Dtype::F64, 2 * weights.len(), magnitude);
            Expected { bound: if self.exact { 0.0 } else { bound }, ..own }
        };
        Some((0..shape.iter().product()).into_par_iter().map(group).collect())
    }

    fn projected_axis(&self) -> Option<usize> {
        Some(self.of.axis)
    }

    fn is_rounded(&self) -> bool {
        self.exact && self.of.may_round
    }
}
