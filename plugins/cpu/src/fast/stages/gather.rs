//! Elements that are picked by indices.

use etalon_ops::recipe::Strided;

use super::rows::Rows;
use super::{LINE, Pass, Site, share};
use crate::fast::pool::NANOSECONDS_A_BYTE;
use crate::fast::real::Real;

/// An index moves x by `step`, and one that is not below `choices` counts as the last that is.
pub fn prepare<T: Real>(
    site: &Site,
    views: [Strided; 3],
    (step, choices): (isize, usize),
    subtracts: bool,
) -> Pass {
    let (rows, count) =
        (Rows::of(views.each_ref().map(Some), &views[2].memory_order()), views[2].count());
    let (x, indices, z) =
        (site.memory::<T>(&views[0]), site.memory::<u64>(&views[1]), site.memory::<T>(&views[2]));
    let parts = site.cpu.pool.parts((3 * count * size_of::<T>()) as f64 * NANOSECONDS_A_BYTE);
    Box::new(move |pool| {
        pool.run(parts, |part, _| {
            let [x_step, index_step, z_step] = rows.strides();
            // SAFETY: each view has the row, and x has each choice. No two rows subtract from one element.
            rows.for_each(share(count, parts, LINE, part), |at, row| unsafe {
                let picked = |index: isize| {
                    let choice =
                        (*indices.at(at[1]).offset(index * index_step)).min(choices as u64 - 1);
                    x.at(at[0]).offset(index * x_step + choice as isize * step)
                };
                if rows.strides() == [1, 0, 1] && !subtracts {
                    return z.at(at[2]).copy_from_nonoverlapping(picked(0), row.len());
                }
                for index in 0..row.len() as isize {
                    let z = z.at(at[2]).offset(index * z_step);
                    if subtracts { *picked(index) -= *z } else { *z = *picked(index) }
                }
            });
        });
    })
}
