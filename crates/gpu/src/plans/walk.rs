//! How a kernel walks several operands at once. The types mirror those of `common.h`.

use etalon_core::Dtype;
use etalon_ops::MAX_RANK;
use etalon_ops::recipe::Strided;

use crate::launch::Storage;
use crate::{Argument, Profile, Tiles};

/// The vectors that a thread loads before it uses the first.
pub(super) const BATCH: usize = 4;

/// A position or a step in x, y and z, in elements.
pub(super) type Places = [i64; 3];
pub(super) const X: usize = 0;
pub(super) const Y: usize = 1;
pub(super) const Z: usize = 2;

/// Where x, y and z are. A kernel that has no y is given x again.
#[derive(Clone, Copy, Debug)]
pub(super) struct Operands {
    pub(super) storage: [Storage; 3],
    pub(super) start: Places,
    /// The dtype of each that is in half precision.
    pub(super) halves: [Option<Dtype>; 3],
}

/// Its dtype, if that is f16 or bf16.
pub(super) fn half_of(view: &Strided) -> Option<Dtype> {
    view.dtype.is_half_precision().then_some(view.dtype)
}

impl Operands {
    pub(super) fn of(views: [&Strided; 3]) -> Operands {
        Operands {
            storage: views.map(|view| view.place.into()),
            start: views.map(|view| view.offset as i64),
            halves: views.map(half_of),
        }
    }

    /// With one of the three moved to the start of other memory.
    pub(super) fn with(mut self, which: usize, storage: Storage) -> Operands {
        (self.storage[which], self.start[which], self.halves[which]) = (storage, 0, None);
        self
    }

    /// The three pointers, and then these arguments.
    pub(super) fn and(
        self,
        rest: impl IntoIterator<Item = Argument<Storage>>,
    ) -> Vec<Argument<Storage>> {
        self.storage.map(Argument::Memory).into_iter().chain(rest).collect()
    }
}

/// With its step in each of `N` operands.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Axis<const N: usize = 3> {
    pub(super) size: usize,
    pub(super) step: [i64; N],
}

impl<const N: usize> Axis<N> {
    /// Stands in where there is no axis.
    pub(super) const ONE: Self = Axis { size: 1, step: [0; N] };

    /// Those of views of one shape.
    pub(super) fn all(views: [&Strided; N]) -> impl Iterator<Item = Self> {
        let sizes = views[0].shape.iter().enumerate();
        sizes.map(move |(axis, &size)| Axis {
            size,
            step: views.map(|view| view.strides[axis] as i64),
        })
    }

    /// `LINE_STEP` for this line. Only the usual steps, in whole vectors, are worth a kernel of their own.
    pub(super) fn step_macro(self, usual: [i64; N], width: usize) -> String {
        match self.step == usual && width > 1 {
            true => format!("{{{}}}", usual.map(|step| step.to_string()).join(",")),
            false => "line.step".to_owned(),
        }
    }

    pub(super) fn indices(self) -> impl Iterator<Item = i64> {
        [self.size as i64].into_iter().chain(self.step)
    }
}

/// As few axes as walk the same elements, from the outermost in the memory of operand `lead`.
pub(super) fn merged<const N: usize>(
    axes: impl IntoIterator<Item = Axis<N>>,
    lead: usize,
) -> Vec<Axis<N>> {
    let mut axes = Vec::from_iter(axes);
    axes.sort_by_key(|axis| std::cmp::Reverse(axis.step[lead].abs()));
    joined(axes)
}

/// As few as walk them in the same order.
pub(super) fn joined<const N: usize>(mut axes: Vec<Axis<N>>) -> Vec<Axis<N>> {
    axes.retain(|axis| axis.size != 1);
    axes.dedup_by(|inner, outer| {
        let continues = inner.step.map(|step| step * inner.size as i64) == outer.step;
        if continues {
            *outer = Axis { size: outer.size * inner.size, step: inner.step };
        }
        continues
    });
    axes
}

pub(super) fn count<const N: usize>(axes: &[Axis<N>]) -> usize {
    axes.iter().map(|axis| axis.size).product()
}

/// An `Axes`, from the outermost axis on.
pub(super) fn axes_argument<const N: usize>(axes: &[Axis<N>]) -> Argument<Storage> {
    let (outermost, others) =
        axes.split_first().map_or((Axis::ONE, axes), |(first, rest)| (*first, rest));
    assert!(others.len() < MAX_RANK, "a shape has at most {MAX_RANK} axes");
    let mut all = vec![count(axes) as i64];
    all.extend(outermost.step.into_iter().chain([others.len() as i64]));
    all.extend(others.iter().rev().flat_map(|axis| axis.indices()));
    all.resize(N + 2 + (N + 1) * (MAX_RANK - 1), 0);
    Argument::indices(all)
}

/// Whether vectors of an operand, taken along a line, are aligned wherever these axes lead.
pub(super) fn is_aligned<const N: usize>(
    start: [i64; N],
    axes: &[Axis<N>],
    which: usize,
    width: usize,
) -> bool {
    let steps = axes.iter().filter(|axis| axis.size > 1).map(|axis| axis.step[which]);
    steps.chain([start[which]]).all(|elements| elements % width as i64 == 0)
}

/// `width` if the device can take vectors along `line` in each operand, and otherwise one.
pub(super) fn usable_width<const N: usize>(
    profile: Profile,
    width: usize,
    start: [i64; N],
    axes: &[Axis<N>],
    line: Axis<N>,
) -> usize {
    let fits = |which| line.step[which] != 1 || is_aligned(start, axes, which, width);
    if profile.tiles == Tiles::Cpu || (0..N).all(fits) { width } else { 1 }
}

/// How rows are shared out among teams of threads.
#[derive(Clone, Copy, Debug)]
pub(super) struct Split {
    /// The threads in a team: a power of two.
    pub(super) team: usize,
    pub(super) blocks: usize,
    pub(super) rows: usize,
    pub(super) spans: usize,
    pub(super) span: usize,
}

impl Split {
    /// Cuts rows of `length` into about `pieces`: between rows if there are enough, and else within
    /// them too, at multiples of what a team loads at once.
    pub(super) fn new(
        pieces: usize,
        rows: usize,
        length: usize,
        team: usize,
        width: usize,
    ) -> Split {
        let (rows, length, pieces) = (rows.max(1), length.max(1), pieces.max(1));
        let block = rows.div_ceil(pieces);
        let span = length.div_ceil(pieces.div_ceil(rows)).next_multiple_of(team * width * BATCH);
        Split {
            team,
            blocks: rows.div_ceil(block),
            rows: block,
            spans: length.div_ceil(span),
            span,
        }
    }

    pub(super) fn pieces(self) -> usize {
        self.blocks * self.spans
    }

    pub(super) fn argument(self) -> Argument<Storage> {
        let team_bits = self.team.ilog2() as usize;
        Argument::indices(
            [team_bits, self.blocks, self.rows, self.spans, self.span].map(|n| n as i64),
        )
    }
}

/// The threads that cover a line of `length` if each takes `each` elements, up to a whole group.
pub(super) fn team_for(profile: Profile, length: usize, each: usize) -> usize {
    length.div_ceil(each).next_power_of_two().min(profile.threads())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn axes_merge_only_where_all_three_operands_go_on_evenly() {
        let axis = |size, step| Axis { size, step };
        let axes =
            [axis(5, [1, 1, 1]), axis(2, [15, 0, 15]), axis(1, [9, 9, 9]), axis(3, [5, 5, 5])];
        assert_eq!(merged(axes, Z), [axis(2, [15, 0, 15]), axis(15, [1, 1, 1])]);
    }

    #[test]
    fn a_split_covers_every_element_with_no_empty_piece() {
        for (pieces, rows, length) in [(1, 1, 1), (7, 3, 1000), (7, 100, 3), (64, 1, 65), (5, 6, 7)]
        {
            let split = Split::new(pieces, rows, length, 2, 4);
            assert!((split.blocks - 1) * split.rows < rows && rows <= split.blocks * split.rows);
            assert!((split.spans - 1) * split.span < length && length <= split.spans * split.span);
        }
    }
}
