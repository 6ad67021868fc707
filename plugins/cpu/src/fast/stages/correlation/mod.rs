//! Convolutions, dense layers and batches of products.

mod depthwise;
mod implicit;
mod spread;

use std::ops::Range;

use etalon_core::Result;
use etalon_ops::recipe::Correlation;

use super::{Pass, Site};
use crate::fast::real::Real;

pub fn prepare<T: Real>(site: &Site, correlation: Correlation) -> Result<Pass> {
    match depthwise::suits(&correlation) {
        true => Ok(depthwise::prepare::<T>(site, correlation)),
        false => implicit::prepare::<T>(site, correlation),
    }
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
