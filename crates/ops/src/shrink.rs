//! Cases that are one step simpler than another, for shrinking a failure.

use std::collections::BTreeSet;

use crate::args::Args;
use crate::param::Arg;
use crate::{Case, Draft, Tensor};

/// Smaller sizes, the smallest first: the least, what is left over from each width, and ever
/// shorter steps down. Never 0, where a backend may well fail for another reason.
fn below(size: usize) -> BTreeSet<usize> {
    let bits = 1..=size.max(1).ilog2();
    let some = bits.flat_map(|bit| [size % (1 << bit), 1 << bit, size - (size >> bit)]);
    some.chain([1]).filter(|smaller| (1..size).contains(smaller)).collect()
}

fn shapes(args: &mut Args) -> impl Iterator<Item = &mut Vec<usize>> {
    args.0
        .values_mut()
        .filter_map(|value| if let Arg::Shape(shape) = value { Some(shape) } else { None })
}

/// Without the axis that is this far from the last, in all shapes, since those broadcast from the end.
fn without_axis(mut args: Args, rank: usize, from_end: usize) -> Option<Args> {
    for shape in shapes(&mut args).filter(|shape| shape.len() > from_end.max(1)) {
        shape.remove(shape.len() - 1 - from_end);
    }
    let dropped = (rank - 1 - from_end) as i64;
    for value in args.0.values_mut() {
        if let Arg::Axes(axes) = value {
            axes.retain(|&axis| axis != dropped);
            axes.iter_mut().for_each(|axis| *axis -= i64::from(*axis > dropped));
            axes.first()?;
        }
    }
    Some(args)
}

impl Case {
    /// Valid cases of the same op and dtype that each differ from this one by a parameter left out,
    /// an axis dropped or a size made smaller. Following them always comes to an end.
    pub fn simpler(&self) -> Vec<Case> {
        let (own, mut all) = (&self.draft.args, Vec::new());
        let mut change = |edit: &dyn Fn(&mut Args)| {
            let mut args = own.clone();
            edit(&mut args);
            all.push(args);
        };
        for name in own.0.keys().filter(|name| **name != "dtype" && !self.op().has_user_size(name))
        {
            change(&|args| drop(args.0.remove(name)));
        }
        let (mut rank, mut lengths) = (0, BTreeSet::new());
        for (name, value) in &own.0 {
            match value {
                Arg::Size(size) => below(*size).into_iter().for_each(|smaller| {
                    change(&|args| drop(args.0.insert(name, Arg::Size(smaller))))
                }),
                Arg::Increment(..-1) => {
                    change(&|args| drop(args.0.insert(name, Arg::Increment(-1))))
                }
                Arg::Pair(pair) => {
                    for (side, smaller) in [0, 1].into_iter().flat_map(|side| {
                        below(pair[side]).into_iter().map(move |smaller| (side, smaller))
                    }) {
                        let mut pair = *pair;
                        pair[side] = smaller;
                        change(&|args| drop(args.0.insert(name, Arg::Pair(pair))));
                    }
                }
                Arg::Shape(shape) => {
                    rank = rank.max(shape.len());
                    lengths.extend(shape.iter().copied());
                }
                _ => {}
            }
        }
        // In all shapes at once, so that they still broadcast.
        for (length, smaller) in lengths
            .into_iter()
            .rev()
            .flat_map(|length| below(length).into_iter().map(move |smaller| (length, smaller)))
        {
            change(&|args| {
                shapes(args)
                    .flatten()
                    .filter(|size| **size == length)
                    .for_each(|size| *size = smaller)
            });
        }
        let flatter = (0..rank).filter_map(|from_end| without_axis(own.clone(), rank, from_end));
        let finish = |args| Draft { op: self.op(), args }.finish().ok();
        // Leaving a parameter out may make a case far larger, as a gather along another axis is.
        let bytes =
            |case: &Case| case.signature().tensors.iter().map(Tensor::footprint).sum::<f64>();
        let most = f64::max(4.0 * bytes(self), 1e7);
        let is_simpler = |case: &Case| case.id() != self.id() && bytes(case) <= most;
        flatter.chain(all).filter_map(finish).filter(is_simpler).collect()
    }
}

#[cfg(test)]
mod tests {
    use crate::Case;

    fn shrunk(id: &str, fails: impl Fn(&Case) -> bool) -> String {
        let first: Case = id.parse().unwrap();
        let steps =
            std::iter::successors(Some(first), |case| case.simpler().into_iter().find(&fails));
        steps.last().unwrap().id().to_owned()
    }

    #[test]
    fn only_what_a_failure_needs_is_left() {
        let id = "gemm/dtype=f64/order=col/m=255/n=97/k=2053/trans_b=t/beta=2/ldc=300/offset_a=3";
        let fails = |case: &Case| {
            let (a, c) = (&case.signature().tensors[0], &case.signature().tensors[2]);
            a.offset > 0 && c.shape[0] % 16 == 15 && a.shape[1] > 300
        };
        assert_eq!(shrunk(id, fails), "gemm/dtype=f64/m=15/n=1/k=301/offset_a=1");
    }

    #[test]
    fn no_simpler_case_needs_far_more_memory() {
        let case: Case = "gather/shape=1x100003/axis=1/indices=150000".parse().unwrap();
        assert!(case.simpler().iter().all(|case| case.signature().cost.bytes < 1e7));
    }

    #[test]
    fn axes_go_and_shapes_still_broadcast() {
        let broadcasts = |case: &Case| {
            let y = &case.signature().tensors[1];
            y.name == "y" && y.strides.contains(&0)
        };
        assert_eq!(
            shrunk("add/shape=9x33x7/with=33x1", broadcasts),
            "add/dtype=f32/shape=2/with=1"
        );
        let keeps_some =
            |case: &Case| case.signature().tensors[1].shape.iter().any(|&size| size > 4);
        assert_eq!(
            shrunk("sum/shape=9x33x7/axis=0x2", keeps_some),
            "sum/dtype=f32/shape=1x5/axis=0"
        );
    }
}
