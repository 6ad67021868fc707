//! Covers one output with its reference, at a cost that stays near a second for a whole case.

use std::collections::{BTreeSet, HashMap};
use std::ops::Range;
use std::sync::{Mutex, PoisonError};

use etalon_core::Dtype;
use etalon_reference::{Array, Expected, Output, Reference};
use etalon_results::Method;
use rayon::prelude::*;

use super::tally::{Tally, fingerprint};
use crate::random::Stream;

/// The most terms for which one set of inputs gets a full reference. A case has up to six sets.
const FULL_TERMS: f64 = (1u64 << 26) as f64;
/// The terms that a projection aims at. Narrower groups cost more, and have tighter bounds.
const PROJECTION_TERMS: f64 = (1u64 << 25) as f64;
/// Elements this cheap are computed again for each backend, in place of being kept.
const CHEAP_TERMS: usize = 16;
/// Elements that are handled at once: few enough to stay in cache.
const CHUNK: usize = 512;
/// Elements that one thread takes at a time.
const TASK: usize = 1 << 16;
/// How much of each end of each edge is compared one by one.
const EDGE: usize = 256;
const RANDOM_ELEMENTS: usize = 1024;
/// Groups that fail their projection are compared one by one, up to this many.
const SUSPECT_GROUPS: usize = 32;

pub(super) struct Expectation<'a> {
    reference: Box<dyn Reference + 'a>,
    output: &'a Output,
    count: usize,
    cover: Cover,
    /// Earlier comparisons, by the hash of the buffer. Right answers often agree to the bit.
    seen: Mutex<HashMap<Vec<[u8; 32]>, Tally>>,
}

enum Cover {
    Recomputed,
    Kept(Vec<Expected>),
    Projected(Projection),
}

struct Projection {
    /// The length of the axis that is projected, and the distance between neighbours along it.
    line: usize,
    apart: usize,
    weights: Vec<f64>,
    groups: Vec<Expected>,
    picks: Vec<(usize, Expected)>,
}

impl<'a> Expectation<'a> {
    pub(super) fn new(
        reference: Box<dyn Reference + 'a>,
        output: &'a Output,
        stream: Stream,
    ) -> Self {
        let count = output.count();
        let cover = if reference.terms() <= CHEAP_TERMS {
            Cover::Recomputed
        } else if let Some(projection) = Projection::new(&*reference, output, stream) {
            Cover::Projected(projection)
        } else {
            let mut all = vec![Expected::default(); count];
            // Few chunks, since a reference may decode all weights again for each.
            let share = count / (4 * rayon::current_num_threads());
            let together =
                TASK.div_ceil(reference.terms()).max(share).next_multiple_of(output.parts());
            all.par_chunks_mut(together).enumerate().for_each(|(chunk, expected)| {
                let first = chunk * together;
                for some in output.stored(first..first + expected.len()) {
                    reference
                        .elements(some.start, &mut expected[some.start - first..some.end - first]);
                }
            });
            Cover::Kept(all)
        };
        Expectation { reference, output, count, cover, seen: Mutex::default() }
    }

    pub(super) fn method(&self) -> Method {
        if matches!(self.cover, Cover::Projected(_)) { Method::Projection } else { Method::Full }
    }

    pub(super) fn compare(&self, actual: &Array) -> Tally {
        let hash =
            actual.buffer.par_chunks(1 << 20).map(|part| blake3::hash(part).into()).collect();
        let mut seen = self.seen.lock().unwrap_or_else(PoisonError::into_inner);
        *seen.entry(hash).or_insert_with(|| self.compare_anew(actual))
    }

    fn compare_anew(&self, actual: &Array) -> Tally {
        // Collected before they are merged, so that the sums come out the same on any machine.
        let parts: Vec<Tally> = match &self.cover {
            Cover::Recomputed | Cover::Kept(_) => (0..self.count.div_ceil(TASK))
                .into_par_iter()
                .map(|task| self.tally(actual, task * TASK..self.count.min((task + 1) * TASK)))
                .collect(),
            Cover::Projected(projection) => {
                let values = actual.to_vec();
                let is_stored =
                    |group: &Vec<Range<usize>>| !self.output.stored(group[0].clone()).is_empty();
                let (is_rounded, dtype) = (self.reference.is_rounded(), self.output.operand.dtype);
                let suspects = projection.suspects(&values, is_rounded, dtype).filter(is_stored);
                let suspects: Vec<_> = suspects.take(SUSPECT_GROUPS).flatten().collect();
                let picks = (projection.picks.iter())
                    .filter(|(flat, _)| !suspects.iter().any(|group| group.contains(flat)))
                    .map(|&(flat, expected)| Tally::of(flat, &[values[flat]], &[expected]));
                let mut parts: Vec<_> = picks.collect();
                parts.par_extend(suspects.into_par_iter().map(|group| self.tally(actual, group)));
                // Each set of inputs has other picks, so the fingerprint must be of the whole.
                let fingerprint = fingerprint(&values);
                return Tally {
                    fingerprint,
                    ..parts.into_iter().fold(Tally::default(), Tally::merged)
                };
            }
        };
        parts.into_iter().fold(Tally::default(), Tally::merged)
    }

    fn tally(&self, actual: &Array, flat: Range<usize>) -> Tally {
        let most = flat.len().min(CHUNK);
        let (mut values, mut computed) = (vec![0.0; most], vec![Expected::default(); most]);
        let chunk = |(start, len): (usize, usize)| {
            actual.read(start, &mut values[..len]);
            let expected = match &self.cover {
                Cover::Kept(all) => &all[start..][..len],
                _ => {
                    self.reference.elements(start, &mut computed[..len]);
                    &computed[..len]
                }
            };
            Tally::of(start, &values[..len], expected)
        };
        let cut = |some: Range<usize>| {
            some.clone().step_by(CHUNK).map(move |start| (start, CHUNK.min(some.end - start)))
        };
        self.output
            .stored(flat)
            .into_iter()
            .flat_map(cut)
            .map(chunk)
            .fold(Tally::default(), Tally::merged)
    }
}

impl Projection {
    /// None where the full reference is affordable, or a projection would save little.
    fn new(reference: &dyn Reference, output: &Output, stream: Stream) -> Option<Projection> {
        let (count, row) = (output.count(), output.shape().last()? * output.parts());
        let (line, apart) = reference.projected_axis().map_or((row, 1), |axis| {
            (output.shape()[axis], output.shape()[axis + 1..].iter().product())
        });
        let terms = count as f64 * reference.terms() as f64;
        let width = ((terms / PROJECTION_TERMS).ceil() as usize)
            .next_multiple_of(output.parts())
            .min(line)
            .min(1024);
        if terms <= FULL_TERMS
            || width < 2 * output.parts()
            || count <= 4 * (EDGE + RANDOM_ELEMENTS)
        {
            return None;
        }
        // All of a size, so that none drowns another, yet unlikely to let two errors cancel.
        let (for_weights, for_picks) = (stream.branch(u64::MAX), stream.branch(u64::MAX - 1));
        let weights: Vec<f64> =
            (0..width).map(|index| (512 + for_weights.below(index, 512)) as f64).collect();
        let ends = |len: usize| (0..len.min(EDGE)).chain(len.saturating_sub(EDGE)..len);
        let mut picked: BTreeSet<usize> =
            (0..RANDOM_ELEMENTS).map(|i| for_picks.below(i, count)).collect();
        picked.extend(ends(row).flat_map(|column| [column, count - row + column]));
        picked.extend(ends(count / row).flat_map(|line| [line * row, line * row + row - 1]));
        picked.retain(|&flat| !output.stored(flat..flat + 1).is_empty());
        let pick = |flat| {
            let mut expected = [Expected::default()];
            reference.elements(flat, &mut expected);
            (flat, expected[0])
        };
        let (groups, picks) = rayon::join(
            || reference.project(&weights),
            || picked.into_par_iter().map(pick).collect(),
        );
        Some(Projection { line, apart, groups: groups?, weights, picks })
    }

    /// The elements of each group whose weighted sum is off. If each is within its bound, none is.
    fn suspects<'s>(
        &'s self,
        values: &'s [f64],
        is_rounded: bool,
        dtype: Dtype,
    ) -> impl Iterator<Item = Vec<Range<usize>>> + 's {
        let (line, apart, width) = (self.line, self.apart, self.weights.len());
        let groups = (0..values.len()).step_by(line * apart).flat_map(move |start| {
            (0..line).step_by(width).flat_map(move |along| {
                (0..apart)
                    .map(move |inner| (start + along * apart + inner, width.min(line - along)))
            })
        });
        groups.zip(&self.groups).filter_map(move |((first, len), expected)| {
            let members = (first..).step_by(apart).take(len);
            let value = |flat: usize| if is_rounded { values[flat].round() } else { values[flat] };
            let sum =
                members.clone().zip(&self.weights).map(|(flat, weight)| value(flat) * weight).sum();
            let mut expected = *expected;
            if let Some(float) = dtype.float().filter(|_| dtype.is_half_precision()) {
                // The weighted sum is that of the results in f32. An integer that the dtype holds was not rounded.
                let least = if expected.bound == 0.0 { 1.0 } else { 0.0 };
                let ulps = members.clone().map(|flat| float.ulp(values[flat])).zip(&self.weights);
                let moved = ulps.filter(|(ulp, _)| *ulp > least).map(|(ulp, weight)| ulp * weight);
                expected.bound += moved.sum::<f64>() / 2.0;
            }
            let together = if apart == 1 { len } else { 1 };
            (!expected.admits(sum))
                .then(|| members.step_by(together).map(|flat| flat..flat + together).collect())
        })
    }
}

#[cfg(test)]
mod tests {
    use etalon_reference::Math;

    use super::*;
    use crate::verify::Layout;
    use crate::verify::{InputKind, Verifier, expected, stage};

    #[test]
    fn a_projection_across_channels_suspects_nothing_right_and_finds_one_wrong_element() {
        for pass in ["pass=forward/bias=true", "grad=input", "grad=weights"] {
            let id =
                format!("conv2d/channels=64/size=32/filters=120/kernel=3/pad=1/layout=nhwc/{pass}");
            let layout = Layout::new(id.parse().unwrap(), 0);
            let (output, mut memory) =
                (&layout.outputs[0].operand, vec![0u64; layout.extent().end / 4]);
            let (staged, returned) =
                bytemuck::cast_slice_mut(&mut memory).split_at_mut(layout.extent().end);
            stage(&layout, InputKind::Integers, Stream(1), staged);
            let mut values =
                Vec::from_iter(expected(&layout, staged, &output.name).iter().map(|one| one.value));
            let verifier =
                Verifier::new(&layout, InputKind::Integers, Math::Strict, staged, Stream(2));
            layout.copy_staged(staged, returned);
            layout.store(output, &values, returned);
            let right = verifier.verdict(returned, &[]);
            assert_eq!((right.fault, right.checks[0].method), (None, Method::Projection));

            values[40_404] += 1.0;
            layout.store(output, &values, returned);
            let wrong = verifier.verdict(returned, &[]);
            assert!(wrong.fault.unwrap().contains("(at least 1 of "));
            // Only the one group is compared besides.
            assert!(
                (1..=4).contains(&(wrong.checks[0].elements - right.checks[0].elements)),
                "{pass}"
            );
        }
    }
}
