//! Walks several strided views of one shape together, a row at a time.

use std::ops::Range;

use etalon_ops::recipe::Strided;

use crate::fast::gemm::steps;

/// A shape with `N` sets of strides. Axes that continue one another in all of them are merged.
#[derive(Clone, Debug)]
pub struct Rows<const N: usize> {
    /// Sizes and strides, the innermost first. There is at least one.
    axes: Vec<(usize, [isize; N])>,
    offsets: [usize; N],
}

impl<const N: usize> Rows<N> {
    /// With their axes in this order. A view that is missing stands still.
    pub fn of(views: [Option<&Strided>; N], order: &[usize]) -> Rows<N> {
        let views = views.map(|view| view.map(|view| view.permuted(order)));
        let shape = &views.iter().flatten().next().expect("a view").shape;
        let still = vec![0; shape.len()];
        Rows::new(
            shape,
            views
                .each_ref()
                .map(|view| view.as_ref().map_or((0, &still[..]), |v| (v.offset, &v.strides))),
        )
    }

    /// Each view is an offset and strides.
    pub fn new(shape: &[usize], views: [(usize, &[isize]); N]) -> Rows<N> {
        let mut axes: Vec<(usize, [isize; N])> = Vec::new();
        for (axis, &size) in shape.iter().enumerate().rev().filter(|(_, size)| **size != 1) {
            let strides = views.map(|view| view.1[axis]);
            match axes.last_mut() {
                Some(inner) if inner.1.map(|stride| stride * inner.0 as isize) == strides => {
                    inner.0 *= size
                }
                _ => axes.push((size, strides)),
            }
        }
        if axes.is_empty() {
            axes.push((1, [0; N]));
        }
        Rows { axes, offsets: views.map(|view| view.0) }
    }

    /// The strides along a row.
    pub fn strides(&self) -> [isize; N] {
        self.axes[0].1
    }

    /// The strides from one row to the next.
    pub fn down(&self) -> [isize; N] {
        self.axes.get(1).map_or([0; N], |axis| axis.1)
    }

    /// The elements in a row.
    pub fn width(&self) -> usize {
        self.axes[0].0
    }

    /// The size and the strides, if all its axes have merged into one.
    pub fn only_axis(&self) -> Option<(usize, [isize; N])> {
        (self.axes.len() == 1).then_some(self.axes[0])
    }

    /// The size and strides of the outermost axis.
    pub fn outermost(&self) -> (usize, [isize; N]) {
        self.axes[self.axes.len() - 1]
    }

    /// Cuts these flat indices into blocks of neighbouring rows, of at most so many rows and columns,
    /// and calls `visit` with the positions of each one's first element, its rows and its columns.
    #[inline(always)]
    pub fn for_each_block(
        &self,
        mut flat: Range<usize>,
        most: [usize; 2],
        mut visit: impl FnMut([usize; N], usize, usize),
    ) {
        let (width, height) = (self.width(), self.axes.get(1).map_or(1, |axis| axis.0));
        while !flat.is_empty() {
            let (mut at, mut rest, mut index) = (self.offsets, flat.start, [0; 2]);
            // Dividing is slow beside a small block.
            for (axis, &(size, strides)) in self.axes.iter().enumerate() {
                let (own, outer) = if rest < size { (rest, 0) } else { (rest % size, rest / size) };
                index.get_mut(axis).into_iter().for_each(|index| *index = own);
                (at, rest) = (moved(at, strides, own as isize), outer);
            }
            let (rows, len) = match index {
                [0, row] if flat.len() >= (height - row) * width => (height - row, width),
                [0, _] if flat.len() >= width => (flat.len() / width, width),
                [column, _] => (1, flat.len().min(width - column)),
            };
            for band in steps(rows, most[0].min(rows)) {
                for piece in steps(len, most[1].min(len)) {
                    let at = moved(
                        moved(at, self.down(), band.start as isize),
                        self.strides(),
                        piece.start as isize,
                    );
                    visit(at, band.len(), piece.len());
                }
            }
            flat.start += rows * len;
        }
    }

    /// The same, a row at a time, with its flat indices counted from `flat.start`.
    #[inline(always)]
    pub fn for_each(&self, flat: Range<usize>, mut visit: impl FnMut([usize; N], Range<usize>)) {
        let mut done = 0;
        self.for_each_block(flat, [1, usize::MAX], |at, _, len| {
            visit(at, done..done + len);
            done += len;
        });
    }
}

#[inline(always)]
fn moved<const N: usize>(at: [usize; N], strides: [isize; N], steps: isize) -> [usize; N] {
    std::array::from_fn(|view| at[view].wrapping_add_signed(strides[view] * steps))
}

#[cfg(test)]
mod tests {
    use super::Rows;

    #[test]
    fn a_range_that_starts_and_ends_in_mid_row_is_covered_once() {
        let rows = Rows::new(&[2, 2, 1, 3], [(100, &[6, 3, 9, 1]), (0, &[3, 0, 0, 1])]);
        let mut visited = Vec::new();
        rows.for_each(2..10, |at, part| visited.push((at, part)));
        assert_eq!(
            visited,
            [([102, 2], 0..1), ([103, 0], 1..4), ([106, 3], 4..7), ([109, 3], 7..8)]
        );
    }
}
