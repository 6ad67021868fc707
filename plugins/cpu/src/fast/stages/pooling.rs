//! Both passes of the pooling layers.

use std::ops::Range;

use etalon_ops::layers::{Pooled, Window};
use etalon_ops::recipe::Pool;

use super::planes::{Channels, HELD, Images, Plane, share_out};
use super::{Pass, Site};
use crate::fast::real::Real;
use crate::fast::simd::{Lanes, Vector, on_path};

/// Takes x, z and any dx, and the rows of z to make or to take. The processor must have its path.
type Kernel<T> = unsafe fn(Pooled, [Window; 2], [Plane<T>; 2], Option<Plane<T>>, Range<usize>);

/// The body of a loop over each pixel of a window.
macro_rules! in_window {
    ($row:ident, $column:ident in $window:ident $body:block) => {
        for $row in $window[0].clone() {
            for $column in $window[1].clone() $body
        }
    };
}

fn kernel<V: Vector>() -> Kernel<V::Real> {
    // SAFETY: as a kernel requires, and each window lies inside x.
    |pooled, windows, [x, z], dx, rows| unsafe {
        V::enabled(
            #[inline(always)]
            || {
                let (zero, channels) = (Lanes::<V>::splat(Real::of(0.0)), Channels::<V>::of(&z));
                if let Some(dx) = dx {
                    let all = [0..dx.size[0], 0..dx.size[1]];
                    in_window!(i, j in all { channels.store(dx.pixels.at(i, j), [zero; HELD]) });
                }
                for (row, column) in
                    rows.flat_map(|row| (0..z.size[1]).map(move |column| (row, column)))
                {
                    let window =
                        [windows[0].inside(row, x.size[0]), windows[1].inside(column, x.size[1])];
                    let share = 1.0
                        / match pooled {
                            Pooled::Mean => window[0].len() * window[1].len(),
                            _ => windows[0].kernel * windows[1].kernel,
                        } as f64;
                    let mut held = [zero; HELD];
                    if pooled == Pooled::Largest {
                        held = [zero.of(f64::NEG_INFINITY); HELD];
                        in_window!(i, j in window {
                            let [a, b] = channels.load(x.pixels.at(i, j));
                            held = [a.at_least(held[0]), b.at_least(held[1])];
                        });
                    } else if dx.is_none() {
                        in_window!(i, j in window {
                            let [a, b] = channels.load(x.pixels.at(i, j));
                            held = [held[0] + a, held[1] + b];
                        });
                        held = [held[0] * share, held[1] * share];
                    }
                    let Some(dx) = dx else {
                        channels.store(z.pixels.at(row, column), held);
                        continue;
                    };
                    let mut dz = channels.load(z.pixels.at(row, column));
                    in_window!(i, j in window {
                        let mut sums = channels.load(dx.pixels.at(i, j));
                        if pooled == Pooled::Largest {
                            // The first that is the largest takes the gradient, and leaves none.
                            for (vector, value) in channels.load(x.pixels.at(i, j)).into_iter().enumerate() {
                                let taken = dz[vector].only_if(value.equals(held[vector]), 0.0);
                                (sums[vector], dz[vector]) = (sums[vector] + taken, dz[vector] - taken);
                            }
                        } else {
                            sums = [dz[0].mul_add(share, sums[0]), dz[1].mul_add(share, sums[1])];
                        }
                        channels.store(dx.pixels.at(i, j), sums);
                    });
                }
            },
        );
    }
}

pub fn prepare<T: Real>(site: &Site, Pool { pooled, windows, x, z, dx }: Pool) -> Pass {
    let output = dx.as_ref().unwrap_or(&z);
    let (shape, all_rows) = ([output.shape[0], output.shape[1], output.shape[2]], 0..z.shape[2]);
    let terms = z.count() * windows[0].kernel * windows[1].kernel;
    let images = |view| Images::<T>::new(site, view, [0, 1, 2, 3]);
    let (x, z, dx) = (images(&x), images(&z), dx.as_ref().map(images));
    let kernel = on_path!(site.cpu.simd, T, kernel());
    // Backward, windows that overlap add to the same rows.
    share_out(site, shape, (dx.is_none(), terms), move |task, [for_x, for_z, for_dx, _]| {
        let (item, channels) = (task.item, &task.channels);
        // SAFETY: each view has the task's item and channels, and no other thread has its output.
        unsafe {
            let Some(dx) = &dx else {
                let output = z.plane(item, channels, for_z);
                kernel(
                    pooled,
                    windows,
                    [x.read(item, channels, for_x), output],
                    None,
                    task.rows.clone(),
                );
                return z.write(task, output);
            };
            let output = dx.plane(item, channels, for_dx);
            let x = if pooled == Pooled::Largest { x.read(item, channels, for_x) } else { output };
            kernel(
                pooled,
                windows,
                [x, z.read(item, channels, for_z)],
                Some(output),
                all_rows.clone(),
            );
            dx.write(task, output);
        }
    })
}
