//! Convolutions, dense layers and batches of products.

mod depthwise;
mod direct;
mod gradient;
pub mod narrow;
pub mod winograd;

use etalon_core::Result;
use etalon_ops::layers::Activation;
use etalon_ops::recipe::{Correlation, Slide, Strided};

use self::direct::prepare as directly;
use super::rows::Rows;
use super::{Pass, Site, map};
use crate::fast::gemm::{Matrix, Plan, Product};
use crate::fast::real::Real;
use crate::fast::simd::on_path;
use crate::fast::sort::sort_by_key;

pub fn prepare<T: Real>(site: &Site, correlation: Correlation) -> Result<Pass> {
    let correlation = commuted(&correlation).unwrap_or(correlation);
    let simd = site.cpu.simd.for_bytes(correlation.z.shape[2] * size_of::<T>());
    let by_tiles = |own: &Correlation| on_path!(simd, T, directly(site, own));
    let Correlation { image, filter, z, slides, .. } = correlation.clone();
    let bare = Correlation::bare(image, filter, z, slides);
    let sums: Pass = if depthwise::suits(&correlation) {
        if depthwise::can_finish(&correlation) {
            return Ok(depthwise::prepare::<T>(site, correlation));
        }
        depthwise::prepare::<T>(site, bare)
    } else if let Some(product) = as_matrices::<T>(site, &correlation) {
        let mut plan = Plan::new(site.cpu, product);
        // SAFETY: each matrix is a view, and z shares nothing with the others.
        Box::new(move |pool| unsafe { plan.run(pool) })
    } else if direct::can_finish(&correlation) {
        return by_tiles(&correlation);
    } else {
        by_tiles(&bare)?
    };
    // One more pass for each thing that the correlation does to its sums.
    let maps = correlation.finishing().into_iter().map(|each| map::prepare::<T>(site, each));
    let mut passes = Vec::from_iter([sums].into_iter().chain(maps));
    Ok(Box::new(move |pool| passes.iter_mut().for_each(|pass| pass(pool))))
}

/// The same sums with the image and the filter exchanged, if the filter is about as large, as for a gradient of weights,
/// and the items would fill a vector where the filters do not.
fn commuted(
    Correlation { image, filter, bias, residual, activation, z, slides }: &Correlation,
) -> Option<Correlation> {
    let pixels = |view: &Strided| view.shape[3] * view.shape[4];
    let gains = z.shape[0] == 1
        && z.shape[2] <= 12
        && z.shape[1] >= 2 * z.shape[2].max(8)
        && pixels(image) > 1
        && 4 * pixels(filter) >= 3 * pixels(image);
    let can = bias.is_none()
        && residual.is_none()
        && activation.is_none()
        && !filter.is_constant
        && !image.is_constant;
    (gains && can && slides.iter().all(|slide| slide.dilation == 1)).then(|| {
        let slides = slides.map(|Slide { start, stride, dilation }| Slide {
            start: -start,
            stride: -stride,
            dilation,
        });
        Correlation::bare(filter.clone(), image.clone(), z.permuted(&[0, 2, 1, 3, 4]), slides)
    })
}

/// The least and the most that an activation lets through, if that is all it does.
fn limits<T: Real>(activation: Option<Activation>) -> [Option<T>; 2] {
    match activation {
        Some(Activation::Relu) => [Some(T::zero()), None],
        Some(Activation::Relu6) => [Some(T::zero()), Some(T::of(6.0))],
        Some(Activation::Gelu) | None => [None; 2],
    }
}

/// The plain product that it is, if its patches are one matrix and no constant filter is worth packing for it.
fn as_matrices<T: Real>(site: &Site, correlation: &Correlation) -> Option<Product<T>> {
    let Correlation { image, filter, z, slides, .. } = correlation;
    // The methods for short sums and few columns are faster than any tile, unless further passes must finish them.
    let (filters, terms) = (z.shape[2], filter.count() / z.shape[2].max(1));
    let is_skinny = (terms <= 32 || filters <= 16) && correlation.finishing().is_empty();
    let packs_once = filter.is_constant && z.strides[2] == 1 && !is_skinny;
    if z.shape[0] > 1 || packs_once || (0..2).any(|side| correlation.leaves_image(side)) {
        return None;
    }
    let moved = |axis: usize, by: [isize; 2]| {
        image.strides[axis] * axis.checked_sub(3).map_or(1, |side| by[side])
    };
    let pixels = [1, 3, 4]
        .map(|axis| (z.shape[axis], [moved(axis, slides.map(|own| own.stride)), z.strides[axis]]));
    let terms = [2, 3, 4].map(|axis| {
        (filter.shape[axis], [moved(axis, slides.map(|own| own.dilation)), filter.strides[axis]])
    });
    let ((m, [a_down, c_down]), (k, [a_across, b_down])) = (as_one(pixels)?, as_one(terms)?);
    let matrix = |view: &Strided, down, across| Matrix { first: site.first(view), down, across };
    let mut a: Matrix<T> = matrix(image, a_down, a_across);
    a.first = a
        .first
        .wrapping_offset(slides[0].start * image.strides[3] + slides[1].start * image.strides[4]);
    let (b, c) = (matrix(filter, b_down, filter.strides[1]), matrix(z, c_down, z.strides[2]));
    Some(Product { m, n: z.shape[2], k, a, b, c, alpha: T::one(), beta: T::zero() })
}

/// The size and the strides in two views of the one axis that some make up, if they do.
fn as_one(mut axes: [(usize, [isize; 2]); 3]) -> Option<(usize, [isize; 2])> {
    sort_by_key(&mut axes, |axis| -axis.1[1].abs());
    let [first, second] = [0, 1].map(|view| axes.map(|axis| axis.1[view]));
    Rows::new(&axes.map(|axis| axis.0), [(0, &first), (0, &second)]).only_axis()
}
