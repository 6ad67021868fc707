//! The conformance cases of an op: every combination of its choices, each at edge-case sizes.

use crate::blas_form::Form;
use crate::param::Arg;
use crate::sampler::Sampler;
use crate::{Case, Draft, Kind, Op};

/// The cases of each dtype of a routine of BLAS, by its number of axes, unless it has more
/// combinations of choices.
/// With one axis or three, each gets every size; with two, each does among the op's dtypes.
const CASES: [usize; 3] = [36, 48, 108];
/// The same for any other op.
const OTHER_CASES: usize = 24;

impl Op {
    /// The least number of its cases in each dtype. A bandwidth does not count as an axis.
    fn least_cases(&self) -> usize {
        let count = |names: &[&str]| names.iter().filter(|name| self.takes(name)).count();
        match self.level() {
            Some(3) => CASES[count(&["m", "n", "k"]) - 1],
            Some(_) => CASES[count(&["m", "n"]).max(1) - 1],
            None => OTHER_CASES,
        }
    }

    /// Every way to set the parameters that are words or flags, but for those that are sampled.
    fn combinations(&'static self) -> Vec<Draft> {
        const SAMPLED: [&str; 4] = ["view", "residual", "activation", "save_statistics"];
        let mut all = vec![Draft::new(self)];
        for param in self.params.iter().filter(|param| !SAMPLED.contains(&param.name)) {
            let words = match param.kind {
                Kind::Word(words) => words,
                Kind::Flag => &["false", "true"],
                _ => continue,
            };
            let with = |draft: Draft| {
                words.iter().map(move |word| draft.clone().with(param.name, Arg::Word(word)))
            };
            all = all.into_iter().flat_map(with).collect();
        }
        all
    }
}

impl Draft {
    /// The op's conformance cases that have this draft's choices, with its other parameters put in,
    /// and then its boundary cases with all of them put in.
    /// `below(n)` gives random numbers from 0 to n - 1.
    pub fn conformance(&self, below: &mut dyn FnMut(usize) -> usize) -> Vec<Case> {
        if self.op().definition().is_some() {
            return self.user_edge_cases(below);
        }
        // An op with no sizes has a case with nothing set, and the command that repeats it gets here.
        let (op, mut cases) = (self.op(), Vec::from_iter(self.clone().finish()));
        let combinations = op.combinations();
        let count = op.least_cases().max(combinations.len());
        for &dtype in op.dtypes().iter().filter(|dtype| !dtype.is_low_precision()) {
            let mut sampler = Sampler::new(below);
            let corners = op.blas.map(Form::corner_cases).unwrap_or_default();
            let corners = corners.into_iter().map(|corner| (&combinations[0], Some(corner)));
            let all = combinations.iter().cycle().take(count).map(|own| (own, None)).chain(corners);
            for (index, (combination, corner)) in all.enumerate() {
                let draft = combination.clone().with("dtype", Arg::Dtype(dtype));
                let differs = |(name, own): (&&str, &Arg)| {
                    self.args.0.get(name).is_some_and(|given| given != own)
                };
                // Drawn in any event, so that a part of the cases is the same as among all.
                let drawn = corner.unwrap_or_else(|| (op.edge_case)(&mut sampler, &draft.args));
                if !draft.args.0.iter().any(differs) {
                    let draft = draft.assign(&drawn).expect("parameters of the op");
                    let variant = op.variant(index).and_then(|own| draft.clone().assign(own).ok());
                    // Some draws make no case, such as a mean of nothing.
                    let [case, variant] =
                        [Some(draft), variant].map(|own| own?.overlaid(self).finish().ok());
                    let is_new =
                        |own: &Case| case.as_ref().is_none_or(|case| case.id() != own.id());
                    let variant = variant.filter(is_new);
                    cases.extend(case.into_iter().chain(variant));
                }
            }
        }
        let boundaries = op.boundary_cases().map(|draft| draft.overlaid(self).finish());
        cases.extend(boundaries.flatten());
        cases.extend(self.low_precision_cases(&combinations, count, below));
        cases
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use super::*;
    use crate::Registry;
    use crate::sampler::SIZES;

    fn cases(draft: &str) -> Vec<Case> {
        let mut state = 1u64;
        draft.parse::<Draft>().unwrap().conformance(&mut |limit| {
            state = state.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1);
            (state >> 33) as usize % limit
        })
    }

    #[test]
    fn nearly_every_draw_is_a_case_and_each_operand_is_sometimes_offset() {
        for op in Registry::builtin().iter() {
            let all = cases(op.name);
            let dtypes = op.dtypes().iter().filter(|dtype| !dtype.is_low_precision()).count();
            assert!(all.len() * 10 >= dtypes * op.least_cases() * 9, "{}", op.name);
            for param in op.params.iter().filter(|param| param.name.starts_with("offset_")) {
                assert!(all.iter().any(|case| case.id().contains(param.name)), "{}", param.name);
            }
        }
    }

    #[test]
    fn gemm_has_every_size_on_every_axis_and_every_combination() {
        let all = cases("dgemm");
        for axis in ["m", "n", "k"] {
            let has = |size| {
                all.iter()
                    .any(|case| format!("{}/", case.id()).contains(&format!("/{axis}={size}/")))
            };
            assert!(SIZES.into_iter().all(has), "{axis}");
        }
        let words = |case: &Case| format!("{:?}", &case.signature().attributes[..3]);
        assert_eq!(all.iter().map(words).collect::<BTreeSet<_>>().len(), 2 * 3 * 3);
    }

    #[test]
    fn zero_increments_and_norms_that_save_nothing_are_among_the_cases() {
        for (draft, part) in [
            ("saxpy", "/incx=0"),
            ("zcopy", "/incx=0"),
            ("ddot", "/incy=0"),
            ("cdotc", "/incx=0/incy=0"),
            ("layer_norm/dtype=f32", "/save_statistics=false"),
            ("batch_norm/dtype=f64", "/save_statistics=false"),
        ] {
            let count = cases(draft).iter().filter(|case| case.id().contains(part)).count();
            assert!(count >= 4, "{draft}: {count}");
        }
        assert!(cases("axpy/incx=2").iter().all(|case| case.id().contains("/incx=2")));
    }

    #[test]
    fn a_choice_picks_among_the_cases_and_any_other_parameter_is_put_in() {
        let all: Vec<_> = cases("gemm").iter().map(|case| case.id().to_owned()).collect();
        let mut some = cases("sgemm/order=col");
        let boundaries = some.split_off(some.len() - some[0].op().boundary_cases().count());
        assert!(boundaries.iter().all(|case| case.id().contains("/order=col/")));
        assert!(
            some.len() == CASES[2] / 2
                && some.iter().all(|case| all.iter().any(|id| id == case.id()))
        );
        assert!(cases("gemm/beta=5").iter().all(|case| case.id().contains("/beta=5")));
    }
}
