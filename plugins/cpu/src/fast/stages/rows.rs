//! Walks several strided views of one shape together, a row at a time.

use std::ops::Range;

use etalon_ops::recipe::Strided;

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
    fn new(shape: &[usize], views: [(usize, &[isize]); N]) -> Rows<N> {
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

    /// The elements in a row.
    pub fn width(&self) -> usize {
        self.axes[0].0
    }

    /// The size and strides of the outermost axis.
    pub fn outermost(&self) -> (usize, [isize; N]) {
        self.axes[self.axes.len() - 1]
    }

    /// Calls `visit(positions, part)` for each row that these flat indices touch, with the positions
    /// of its first element, and its flat indices counted from `flat.start`.
    #[inline(always)]
    pub fn for_each(&self, flat: Range<usize>, mut visit: impl FnMut([usize; N], Range<usize>)) {
        let (width, mut done) = (self.axes[0].0, 0);
        let (rows, down) = self.axes.get(1).copied().unwrap_or((1, [0; N]));
        while done < flat.len() {
            // Dividing is slow beside a short row, so it is done once for each plane of rows.
            let (mut at, mut rest) = (self.offsets, flat.start + done);
            let (mut column, row) = (rest % width, rest / width % rows);
            for &(size, strides) in &self.axes {
                at = moved(at, strides, (rest % size) as isize);
                rest /= size;
            }
            for _ in row..rows {
                let len = (width - column).min(flat.len() - done);
                if len == 0 {
                    break;
                }
                visit(at, done..done + len);
                at = moved(moved(at, self.strides(), -(column as isize)), down, 1);
                (done, column) = (done + len, 0);
            }
        }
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
