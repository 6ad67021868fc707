//! The edge cases of an op in f16, bf16, i8 and the block formats.
//!
//! They are drawn after those of the other dtypes, which therefore stay as they are for every seed.

use etalon_core::Dtype;

use crate::blas_form::Form;
use crate::param::Arg;
use crate::sampler::Sampler;
use crate::{Case, Draft, Kind, Op};

/// Of the cases in a number format that is not asked for by name, one in so many is taken.
const ONE_IN: usize = 6;
/// The parameters that give an operand another number format than `dtype`.
const MIXING: [&str; 3] = ["out", "format", "to"];

/// A dtype, and the parameter and value that mix another into it.
type Formats = (Dtype, Option<(&'static str, Dtype)>);

impl Op {
    /// Every setting of its number formats in which one is of low precision.
    fn low_precision_formats(&self) -> Vec<Formats> {
        let dtypes = || self.dtypes().iter().copied();
        let mut all =
            Vec::from_iter(dtypes().filter(|own| own.is_low_precision()).map(|own| (own, None)));
        for param in self.params.iter().filter(|param| MIXING.contains(&param.name)) {
            let Kind::Dtype(others) = param.kind else { continue };
            let mixes = |&(dtype, other): &(Dtype, Dtype)| match param.name {
                "out" => dtype.is_half_precision() && other == dtype.accumulator(),
                "format" => dtype.accumulator() == other.accumulator() && other.is_low_precision(),
                _ => other.is_low_precision() && !dtype.is_low_precision(),
            };
            let pairs = dtypes().flat_map(|dtype| others.iter().map(move |&other| (dtype, other)));
            let pairs = pairs.filter(|pair| pair.0 != pair.1).filter(mixes);
            all.extend(pairs.map(|(dtype, other)| (dtype, Some((param.name, other)))));
        }
        all
    }
}

impl Draft {
    /// Whether it asks for these formats, and does not merely allow them.
    fn names(&self, (dtype, mixed): Formats) -> bool {
        (dtype == Dtype::F32 || self.args.has("dtype") || self.op().dtypes() == [dtype])
            && mixed.is_none_or(|(name, _)| self.args.has(name))
    }

    /// `count` cases of these combinations in the formats that the draft names, and a few in each other one.
    pub(crate) fn low_precision_cases(
        &self,
        combinations: &[Draft],
        count: usize,
        below: &mut dyn FnMut(usize) -> usize,
    ) -> Vec<Case> {
        let (op, mut cases) = (self.op(), Vec::new());
        for formats @ (dtype, mixed) in op.low_precision_formats() {
            let has_format = matches!(mixed, Some(("format", _)));
            // Only the forward pass has a format, and any weights are constant.
            let suits = |own: &&Draft| {
                let is = |(name, word)| !own.args.has(name) || own.args.word(name) == word;
                let forward = [("pass", "forward"), ("grad", "all"), ("weights", "constant")];
                !has_format || forward.into_iter().all(is)
            };
            let combinations = Vec::from_iter(combinations.iter().filter(suits));
            let taken = match (self.names(formats), has_format && dtype != Dtype::F32) {
                (true, _) => usize::MAX,
                (false, true) => 1,
                (false, false) => count / ONE_IN,
            };
            let mut sampler = Sampler::new(below);
            let corners = op.blas.map(Form::corner_cases).unwrap_or_default();
            let all = (0..count).map(|_| None).chain(corners.into_iter().map(Some));
            // Each is drawn in any event, so that a part of the cases is the same as among all.
            for (index, corner) in all.enumerate() {
                let formats = [("dtype", dtype)].into_iter().chain(mixed);
                let with_formats = |draft: Draft| {
                    formats
                        .clone()
                        .fold(draft, |draft, (name, own)| draft.with(name, Arg::Dtype(own)))
                };
                let draft = with_formats(sampler.draw("combination", &combinations).clone());
                let drawn = corner.unwrap_or_else(|| (op.edge_case)(&mut sampler, &draft.args));
                // A product of integers is not scaled.
                let scalars = match dtype == Dtype::I8 && op.takes("alpha") {
                    true => format!("alpha=1/beta={}", sampler.draw("added", &[0, 0, 1])),
                    false => String::new(),
                };
                let differs = |(name, own): (&&str, &Arg)| {
                    self.args.0.get(name).is_some_and(|given| given != own)
                };
                if index < taken && !draft.args.0.iter().any(differs) {
                    let variant = op.variant(index).filter(|_| index % 2 == 1).unwrap_or_default();
                    let draft =
                        [&drawn, &scalars, variant].into_iter().try_fold(draft, Draft::assign);
                    let draft = with_formats(draft.expect("parameters of the op"));
                    cases.extend(draft.overlaid(self).finish());
                }
            }
        }
        cases
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use super::*;

    fn cases(draft: &str) -> Vec<Case> {
        let mut state = 1u64;
        draft.parse::<Draft>().unwrap().conformance(&mut |limit| {
            state = state.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1);
            (state >> 33) as usize % limit
        })
    }

    #[test]
    fn every_format_has_a_few_cases_which_are_among_the_many_that_it_has_by_name() {
        for (op, named, routine) in [
            ("gemm", "dtype=i8", "gemm i8"),
            ("gemv", "dtype=bf16/out=f32", "gemv bf16 to f32"),
            ("dense", "format=q5_k", "dense f32 q5_k"),
            ("dense", "dtype=f16/format=mxfp4", "dense f16 mxfp4"),
            ("softmax", "dtype=f16", "softmax f16"),
        ] {
            let [few, many] = [op.to_owned(), format!("{op}/{named}")].map(|draft| {
                let own = cases(&draft).into_iter().filter(|case| case.routine() == routine);
                BTreeSet::from_iter(own.map(|case| case.id().to_owned()))
            });
            assert!(!few.is_empty() && many.len() >= 20.max(4 * few.len()), "{routine}");
            assert!(few.is_subset(&many), "{routine}");
        }
    }

    #[test]
    fn every_dtype_is_cast_to_half_precision() {
        let all = cases("cast");
        for from in ["f32", "f64", "i32", "i64", "bool"] {
            let is_narrowed =
                |case: &Case| case.dtype().to_string() == from && case.id().contains("/to=bf16");
            assert!(all.iter().any(is_narrowed), "{from}");
        }
    }
}
