//! The conformance cases of an op: every combination of its choices, each at awkward sizes.

use std::collections::HashMap;

use crate::blas::Form;
use crate::param::{Arg, join};
use crate::view::VIEWS;
use crate::{Case, Draft, Kind, Op};

/// Nothing, one, primes, and either side of the widths of vectors and tiles.
const SIZES: [usize; 32] = [
    0, 1, 2, 3, 4, 5, 7, 8, 9, 12, 13, 15, 16, 17, 23, 24, 25, 31, 32, 33, 47, 48, 63, 64, 65, 97,
    127, 128, 129, 255, 256, 257,
];
/// The cases of each dtype of a routine of BLAS, by its number of axes, unless it has more
/// combinations of choices.
/// With one axis or three, each gets every size; with two, each does among the op's dtypes.
const CASES: [usize; 3] = [36, 48, 108];
/// The same for any other op.
const OTHER_CASES: usize = 24;

/// Deals values from named decks. A deck gives each of its cards before any comes again.
pub(crate) struct Dealer<'a> {
    below: &'a mut dyn FnMut(usize) -> usize,
    /// The positions of each deck's cards that have not been dealt.
    decks: HashMap<String, Vec<usize>>,
}

impl Dealer<'_> {
    pub(crate) fn deal<T: Copy>(&mut self, deck: &str, cards: &[T]) -> T {
        let left = self.decks.entry(deck.to_owned()).or_default();
        if left.is_empty() {
            left.extend(0..cards.len());
        }
        cards[left.swap_remove((self.below)(left.len()))]
    }

    /// Sizes whose product is at most `most`. One of them, in turn, may also be one of `long`.
    pub(crate) fn sizes(&mut self, count: usize, long: &[usize], most: usize) -> Vec<usize> {
        let lead = self.deal(&format!("lead of {count}"), &Vec::from_iter(0..count));
        let mut sizes = vec![1; count];
        // The decks go by the distance from the last axis, which is the one that vectors lie along.
        sizes[lead] = self.deal(&format!("size {}", count - lead), &[&SIZES, long].concat());
        for axis in (0..count).filter(|&axis| axis != lead) {
            let room = most / sizes.iter().map(|&size| size.max(1)).product::<usize>();
            let fitting = SIZES.partition_point(|&size| size <= room.max(1));
            sizes[axis] = SIZES[(self.below)(fitting)];
        }
        sizes
    }

    /// A shape for an array op. The longest are enough for several threads.
    pub(crate) fn shape(&mut self) -> Vec<usize> {
        let rank = self.deal("rank", &[1, 1, 2, 2, 3, 4]);
        let most = self.deal("elements", &[8, 9, 10, 11, 12, 12, 13, 16]);
        self.sizes(rank, &[1021, 4099, 32_771, 100_003], 1 << most)
    }

    /// The same, with no axis empty.
    pub(crate) fn filled_shape(&mut self) -> Vec<usize> {
        self.shape().into_iter().map(|size| size.max(1)).collect()
    }

    /// One of the numbers from 0 to `limit - 1`.
    pub(crate) fn below(&mut self, limit: usize) -> usize {
        (self.below)(limit)
    }

    /// Some of the axes of a shape, and at least one.
    pub(crate) fn axes(&mut self, rank: usize) -> String {
        let some = self.deal(&format!("axes of {rank}"), &Vec::from_iter(1..1 << rank));
        join((0..rank).filter(|axis| some >> axis & 1 == 1), "x")
    }

    /// Whether a case is to have tight and aligned operands, as fast paths need.
    pub(crate) fn is_plain(&mut self) -> bool {
        self.deal("plain", &[true, false])
    }

    /// Parameters that move these operands off their cache lines, or within one.
    pub(crate) fn offsets(&mut self, operands: &[&str]) -> String {
        let offset =
            |name| format!("/offset_{name}={}", self.deal("offset", &[0, 0, 1, 2, 3, 4, 17]));
        operands.iter().map(offset).collect()
    }

    /// In half of all cases, a view for the inputs and offsets for these operands.
    pub(crate) fn placement(&mut self, operands: &[&str]) -> String {
        match self.is_plain() {
            true => String::new(),
            false => format!("/view={}{}", self.deal("view", VIEWS), self.offsets(operands)),
        }
    }

    /// The shape of an array op, and its placement.
    pub(crate) fn array(&mut self, shape: &[usize], operands: &[&str]) -> String {
        format!("shape={}{}", join(shape, "x"), self.placement(operands))
    }
}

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

    /// Every way to set the parameters that are words or flags, but for those that are dealt.
    fn combinations(&'static self) -> Vec<Draft> {
        const DEALT: [&str; 3] = ["view", "residual", "activation"];
        let mut all = vec![Draft::new(self)];
        for param in self.params.iter().filter(|param| !DEALT.contains(&param.name)) {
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
    /// The op's conformance cases that have this draft's choices, with its other parameters put in.
    /// `below(n)` gives random numbers from 0 to n - 1.
    pub fn conformance(&self, below: &mut dyn FnMut(usize) -> usize) -> Vec<Case> {
        // An op with no sizes has a case with nothing set, and the command that repeats it gets here.
        let (op, mut cases) = (self.op(), Vec::from_iter(self.clone().finish()));
        let combinations = op.combinations();
        let count = op.least_cases().max(combinations.len());
        for &dtype in op.dtypes() {
            let mut dealer = Dealer { below, decks: HashMap::new() };
            let corners = op.blas.map(Form::corners).unwrap_or_default();
            let corners = corners.into_iter().map(|corner| (&combinations[0], Some(corner)));
            for (combination, corner) in
                combinations.iter().cycle().take(count).map(|own| (own, None)).chain(corners)
            {
                let draft = combination.clone().with("dtype", Arg::Dtype(dtype));
                let differs = |(name, own): (&&str, &Arg)| {
                    self.args.0.get(name).is_some_and(|given| given != own)
                };
                // Dealt in any event, so that a part of the cases is the same as among all.
                let dealt = corner.unwrap_or_else(|| (op.awkward)(&mut dealer, &draft.args));
                if !draft.args.0.iter().any(differs) {
                    let draft = draft.assign(&dealt).expect("parameters of the op").overlaid(self);
                    // Some draws make no case, such as a mean of nothing.
                    cases.extend(draft.finish());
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
    use crate::OPS;

    fn cases(draft: &str) -> Vec<Case> {
        let mut state = 1u64;
        draft.parse::<Draft>().unwrap().conformance(&mut |limit| {
            state = state.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1);
            (state >> 33) as usize % limit
        })
    }

    #[test]
    fn nearly_every_draw_is_a_case_and_each_operand_is_sometimes_offset() {
        for op in OPS {
            let all = cases(op.name);
            assert!(all.len() * 10 >= op.dtypes().len() * op.least_cases() * 9, "{}", op.name);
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
    fn a_choice_picks_among_the_cases_and_any_other_parameter_is_put_in() {
        let all: Vec<_> = cases("gemm").iter().map(|case| case.id().to_owned()).collect();
        let some = cases("sgemm/order=col");
        assert!(
            some.len() == CASES[2] / 2
                && some.iter().all(|case| all.iter().any(|id| id == case.id()))
        );
        assert!(cases("gemm/beta=5").iter().all(|case| case.id().contains("/beta=5")));
    }
}
