//! The image, the filter and the output of a correlation, each seen as matrices.

use etalon_ops::recipe::{Correlation, Strided};

use super::spread::{Block, Position, Side, Spread};
use crate::fast::gemm::Matrix;
use crate::fast::real::Real;
use crate::fast::simd::Vector;
use crate::fast::stages::{Address, Site};

/// One matrix for each group.
pub struct Factor<T> {
    memory: Address<T>,
    apart: isize,
    pub spread: Spread,
}

impl<T: Real> Factor<T> {
    /// With its rows and its columns along these axes of a view.
    pub fn plain(site: &Site, view: &Strided, sides: [&[usize]; 2]) -> Factor<T> {
        let [rows, columns] = sides
            .map(|axes| Side::new(axes.iter().map(|&a| (view.shape[a], [view.strides[a], 0, 0]))));
        Factor::new(site, view, Spread { origin: [0; 3], limits: [1; 2], rows, columns })
    }

    /// The patches of a correlation's image, with its pixels and its terms along these axes.
    pub fn patches(site: &Site, correlation: &Correlation, sides: [&[usize]; 2]) -> Factor<T> {
        Factor::new(site, &correlation.image, patches(correlation, sides))
    }

    fn new(site: &Site, view: &Strided, spread: Spread) -> Factor<T> {
        Factor { memory: Address(site.first(view)), apart: view.strides[0], spread }
    }

    pub fn transposed(self) -> Factor<T> {
        Factor { spread: self.spread.transposed(), ..self }
    }

    pub fn of_group(&self, group: usize) -> *mut T {
        self.memory.0.wrapping_offset(group as isize * self.apart)
    }

    /// A block where it lies, if it is a matrix, or else gathered into the buffer.
    ///
    /// # Safety
    /// The processor has `V`, the group has the block, and the buffer has room for it.
    pub unsafe fn block<V: Vector<Real = T>>(
        &self,
        group: usize,
        block: Block,
        buffer: *mut T,
    ) -> Matrix<T> {
        if let Some(matrix) = self.spread.as_matrix(self.of_group(group)) {
            return matrix.at(block[0].start, block[1].start);
        }
        let room = Spread::room(&block, self.spread.lies_in_rows(), buffer);
        // SAFETY: the caller's promise.
        unsafe { self.spread.gather::<V>(self.of_group(group), block, room) };
        room
    }
}

/// The patches of the image: a row for each pixel of z, and a column for each term.
fn patches(
    correlation @ Correlation { image, filter, z, slides, .. }: &Correlation,
    [pixels, terms]: [&[usize]; 2],
) -> Spread {
    // Along the width, positions count channels if those lie between neighbouring pixels. The taps
    // of a row are then one stretch.
    let innermost =
        |axes: &[usize], shape: &[usize]| axes.iter().copied().rfind(|&axis| shape[axis] > 1);
    let between = [innermost(terms, &filter.shape), innermost(pixels, &z.shape)]
        .into_iter()
        .flatten()
        .find(|&axis| {
            axis < 3 && image.strides[axis] * image.shape[axis] as isize == image.strides[4]
        });
    let (mut origin, mut limits, mut units) = ([0; 3], [1; 2], [0; 2]);
    for (side, slide) in slides.iter().enumerate() {
        // Where no tap leaves the image, its position along this side does not matter.
        if correlation.leaves_image(side) {
            let unit = between.filter(|_| side == 1).map_or(1, |axis| image.shape[axis]);
            (units[side], limits[side]) = (unit as isize, unit * image.shape[3 + side]);
        }
        origin[0] += slide.start * image.strides[3 + side];
        origin[1 + side] = slide.start * units[side];
    }
    let step = |axis: usize, by: [isize; 2]| -> Position {
        match axis {
            3 => [by[0] * image.strides[3], by[0] * units[0], 0],
            4 => [by[1] * image.strides[4], 0, by[1] * units[1]],
            _ => [image.strides[axis], 0, isize::from(between == Some(axis) && units[1] != 0)],
        }
    };
    Spread {
        origin,
        limits,
        rows: Side::new(
            pixels.iter().map(|&axis| (z.shape[axis], step(axis, slides.map(|own| own.stride)))),
        ),
        columns: Side::new(
            terms
                .iter()
                .map(|&axis| (filter.shape[axis], step(axis, slides.map(|own| own.dilation)))),
        ),
    }
}
