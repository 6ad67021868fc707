//! Convolutions, dense layers and batches of products.

mod depthwise;
mod factor;
mod finish;
mod implicit;
mod spread;

use std::ops::Range;

use etalon_core::Result;
use etalon_ops::recipe::{Correlation, Strided};

use self::factor::Factor;
use self::finish::Finish;
use self::implicit::planned;
use super::{Pass, Site, map};
use crate::fast::gemm::{Plan, Product};
use crate::fast::real::Real;
use crate::fast::simd::on_path;

pub fn prepare<T: Real>(site: &Site, correlation: Correlation) -> Result<Pass> {
    match depthwise::suits(&correlation) {
        true => {
            let rest = Correlation { bias: None, ..correlation.clone() };
            Ok(finished::<T>(site, depthwise::prepare::<T>(site, correlation), &rest))
        }
        false => as_product::<T>(site, correlation),
    }
}

/// A pass that makes the sums, and then one for each thing that the correlation does to them.
fn finished<T: Real>(site: &Site, sums: Pass, correlation: &Correlation) -> Pass {
    let maps = correlation.finishing().into_iter().map(|each| map::prepare::<T>(site, each));
    let mut passes = Vec::from_iter([sums].into_iter().chain(maps));
    Box::new(move |pool| passes.iter_mut().for_each(|pass| pass(pool)))
}

/// As a product of patches and filters: a plain one, if each of the three is one matrix.
fn as_product<T: Real>(site: &Site, correlation: Correlation) -> Result<Pass> {
    let Correlation { image, filter, bias, residual, activation, z, .. } = &correlation;
    let by_stride = |view: &Strided, mut axes: [usize; 3]| {
        axes.sort_by_key(|&axis| std::cmp::Reverse(view.strides[axis].abs()));
        axes
    };
    let (pixels, terms) = (by_stride(z, [1, 3, 4]), by_stride(image, [2, 3, 4]));
    let a = Factor::<T>::patches(site, &correlation, [&pixels, &terms]);
    let (b, c) = (
        Factor::<T>::plain(site, filter, [&terms, &[1]]),
        Factor::<T>::plain(site, z, [&pixels, &[2]]),
    );
    let [m, n, k] = [c.spread.rows.len(), c.spread.columns.len(), b.spread.rows.len()];

    // Tiles hold rows of C in vectors, so those should be contiguous.
    let is_upright = c.spread.columns.nearness() <= c.spread.rows.nearness();
    let packs_once = is_upright && filter.is_constant;
    let matrices = [&a, &b, &c].map(|factor| factor.spread.as_matrix(factor.of_group(0)));
    if let (1, false, [Some(a), Some(b), Some(c)]) = (z.shape[0], packs_once, matrices) {
        let mut plan =
            Plan::new(site.cpu, Product { m, n, k, a, b, c, alpha: T::one(), beta: T::zero() });
        // SAFETY: each matrix is a view, and z shares nothing with the others.
        let sums = Box::new(move |pool: &mut _| unsafe { plan.run(pool) });
        return Ok(finished::<T>(site, sums, &correlation));
    }
    let like_c = |view: &Strided| {
        let factor = Factor::plain(site, view, [&pixels, &[2]]);
        if is_upright { factor } else { factor.transposed() }
    };
    let factors = if is_upright { [a, b, c] } else { [b, a, c].map(Factor::transposed) };
    let finish = Finish {
        added: [bias, residual].map(|view| view.as_ref().map(like_c)),
        activation: *activation,
    };
    on_path!(site.cpu.simd, T, planned(site, factors, finish, z.shape[0], packs_once))
}

/// Those of `count` positions, `step` apart from `start` on, that are from 0 to `limit - 1`.
#[inline(always)]
fn inside(start: isize, step: isize, count: usize, limit: usize) -> Range<usize> {
    let (limit, last) = (limit as isize, start + (count as isize - 1) * step);
    if (0..limit).contains(&start) && (0..limit).contains(&last) {
        return 0..count;
    }
    // Backwards is forwards from the other end.
    let (start, step) = if step < 0 { (limit - 1 - start, -step) } else { (start, step) };
    let before = |end: isize| match step {
        _ if start >= end => 0,
        0 => count,
        1 => count.min((end - start) as usize),
        2 => count.min(((end - start) as usize).div_ceil(2)),
        _ => count.min(((end - start) as usize).div_ceil(step as usize)),
    };
    before(0)..before(limit)
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..ProptestConfig::default() })]

        #[test]
        fn exactly_the_positions_within_the_limit_are_inside(
            start in -20isize..20, step in -4isize..5, count in 1usize..9, limit in 1usize..12
        ) {
            let is_inside = |&index: &usize| (0..limit as isize).contains(&(start + index as isize * step));
            prop_assert!(super::inside(start, step, count, limit).eq((0..count).filter(is_inside)));
        }
    }
}
