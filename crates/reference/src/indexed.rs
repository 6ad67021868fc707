//! References that are written as a formula of an element's index.

use std::ops::Range;

use etalon_core::Dtype;
use etalon_ops::MAX_RANK;
use rayon::prelude::*;

use crate::rounded::{Rounded, Total};
use crate::{Expected, Reference};

/// An index that can be changed. Only as many axes count as the shape has.
pub(crate) type Index = [usize; MAX_RANK];

/// Visits the indices with these flat, row-major places among those that differ from `first` only
/// along `axes`.
#[inline]
fn walk(
    shape: &[usize],
    axes: &[usize],
    mut index: Index,
    flat: Range<usize>,
    mut visit: impl FnMut(&Index),
) {
    if flat.is_empty() {
        return;
    }
    let mut rest = flat.start;
    for &axis in axes.iter().rev() {
        (index[axis], rest) = (rest % shape[axis], rest / shape[axis]);
    }
    for _ in flat {
        visit(&index);
        for &axis in axes.iter().rev() {
            index[axis] += 1;
            if index[axis] < shape[axis] {
                break;
            }
            index[axis] = 0;
        }
    }
}

/// An index with one axis changed.
#[inline]
pub(crate) fn moved(index: &Index, axis: usize, to: usize) -> Index {
    let mut moved = *index;
    moved[axis] = to;
    moved
}

struct Each<F> {
    shape: Vec<usize>,
    terms: usize,
    formula: F,
}

/// The reference of an output of this shape, whose elements each take about `terms` terms.
pub(crate) fn each<'a, R: Into<Expected>>(
    shape: &[usize],
    terms: usize,
    formula: impl Fn(&Index) -> R + Sync + 'a,
) -> Box<dyn Reference + 'a> {
    Box::new(Each { shape: shape.to_vec(), terms, formula })
}

impl<R: Into<Expected>, F: Fn(&Index) -> R + Sync> Reference for Each<F> {
    fn elements(&self, start: usize, expected: &mut [Expected]) {
        let (axes, mut done) = (Vec::from_iter(0..self.shape.len()), 0);
        walk(&self.shape, &axes, Index::default(), start..start + expected.len(), |index| {
            expected[done] = (self.formula)(index).into();
            done += 1;
        });
    }

    fn terms(&self) -> usize {
        self.terms.max(1)
    }
}

/// The elements of a shape that differ from one only along some axes.
pub(crate) struct Line<'a> {
    shape: &'a [usize],
    axes: &'a [usize],
    pub(crate) first: Index,
}

impl Line<'_> {
    pub(crate) fn len(&self) -> usize {
        self.axes.iter().map(|&axis| self.shape[axis]).product()
    }

    #[inline]
    pub(crate) fn for_each(&self, visit: impl FnMut(&Index)) {
        walk(self.shape, self.axes, self.first, 0..self.len(), visit);
    }

    #[inline]
    pub(crate) fn sum(&self, dtype: Dtype, term: impl Fn(&Index) -> Rounded) -> Rounded {
        let mut total = Total::new(dtype);
        self.for_each(|index| total.add(term(index)));
        total.sum()
    }
}

/// Something of each line of a shape.
pub(crate) struct ByLine<T> {
    /// The other axes, with their sizes.
    kept: Vec<(usize, usize)>,
    values: Vec<T>,
}

impl<T: Send> ByLine<T> {
    pub(crate) fn new(
        shape: &[usize],
        axes: &[usize],
        of: impl Fn(&Line) -> T + Sync,
    ) -> ByLine<T> {
        let others: Vec<usize> = (0..shape.len()).filter(|axis| !axes.contains(axis)).collect();
        let line = |flat| {
            let mut first = Index::default();
            walk(shape, &others, first, flat..flat + 1, |index| first = *index);
            of(&Line { shape, axes, first })
        };
        let len: usize = axes.iter().map(|&axis| shape[axis]).product();
        let lines = (0..others.iter().map(|&axis| shape[axis]).product()).into_par_iter();
        ByLine {
            values: lines.with_min_len(4096 / len.clamp(1, 4096)).map(line).collect(),
            kept: others.iter().map(|&axis| (axis, shape[axis])).collect(),
        }
    }

    /// That of the line through an index.
    #[inline]
    pub(crate) fn at(&self, index: &Index) -> &T {
        &self.values[self.kept.iter().fold(0, |flat, &(axis, size)| flat * size + index[axis])]
    }
}
