//! Both passes of the pooling layers.

use etalon_ops::layers::{Pooled, Window};
use etalon_ops::recipe::Pool;

use super::planes::{Channels, Grain, HELD, Images, Plane, share_out, tasks};
use super::window::{Sweep, kernel};
use super::{Pass, Site};
use crate::fast::real::Real;
use crate::fast::simd::{Lanes, Vector, on_path};

/// Takes x, dz and dx, which have up to [`HELD`] vectors of channels. The processor must have its path.
type Backward<T> = unsafe fn(Pooled, [Window; 2], [Plane<T>; 3]);

/// The body of a loop over each pixel of a window.
macro_rules! in_window {
    ($row:ident, $column:ident in $window:ident $body:block) => {
        for $row in $window[0].clone() {
            for $column in $window[1].clone() $body
        }
    };
}

fn backward<V: Vector>() -> Backward<V::Real> {
    // SAFETY: as a kernel requires, and each window lies inside x.
    |pooled, windows, [x, z, dx]| unsafe {
        V::enabled(
            #[inline(always)]
            || {
                let (zero, channels) = (Lanes::<V>::splat(Real::of(0.0)), Channels::<V>::of(&z));
                let (inputs, outputs) =
                    ([0..dx.size[0], 0..dx.size[1]], [0..z.size[0], 0..z.size[1]]);
                in_window!(i, j in inputs { channels.store(dx.pixels.at(i, j), [zero; HELD]) });
                in_window!(row, column in outputs {
                    let window = [windows[0].inside(row, x.size[0]), windows[1].inside(column, x.size[1])];
                    let mut dz = channels.load(z.pixels.at(row, column));
                    if pooled != Pooled::Largest {
                        let share = 1.0 / match pooled {
                            Pooled::Mean => window[0].len() * window[1].len(),
                            _ => windows[0].kernel * windows[1].kernel,
                        } as f64;
                        in_window!(i, j in window {
                            let [a, b] = channels.load(dx.pixels.at(i, j));
                            channels.store(dx.pixels.at(i, j), [dz[0].mul_add(share, a), dz[1].mul_add(share, b)]);
                        });
                        continue;
                    }
                    let mut largest = [zero.of(f64::NEG_INFINITY); HELD];
                    in_window!(i, j in window {
                        let [a, b] = channels.load(x.pixels.at(i, j));
                        largest = [a.at_least(largest[0]), b.at_least(largest[1])];
                    });
                    in_window!(i, j in window {
                        let mut sums = channels.load(dx.pixels.at(i, j));
                        // The first that is the largest takes the gradient, and leaves none.
                        for (vector, value) in channels.load(x.pixels.at(i, j)).into_iter().enumerate() {
                            let taken = dz[vector].only_if(value.equals(largest[vector]), 0.0);
                            (sums[vector], dz[vector]) = (sums[vector] + taken, dz[vector] - taken);
                        }
                        channels.store(dx.pixels.at(i, j), sums);
                    });
                });
            },
        );
    }
}

pub fn prepare<T: Real>(site: &Site, Pool { pooled, windows, x, z, dx }: Pool) -> Pass {
    let output = dx.as_ref().unwrap_or(&z);
    let (shape, taps) =
        ([output.shape[0], output.shape[1], output.shape[2]], windows.map(|own| own.kernel));
    let terms = z.count() * taps[0] * taps[1];
    let images = |view| Images::<T>::new(site, view, [0, 1, 2, 3]);
    let (x, z) = (images(&x), images(&z));
    let Some(dx) = dx.as_ref().map(images) else {
        let sweep = Sweep::new(windows.map(Into::into), taps, x.size(), z.size()[1]);
        let grain = if x.is_copied() || z.is_copied() {
            Grain::Bands(sweep.pixels_a_row())
        } else {
            Grain::Any
        };
        let kernel = on_path!(site.cpu.simd, T, kernel());
        // SAFETY: each view has the task's item and channels, and no other thread has its output.
        return share_out(
            tasks::<T>(site, shape, grain, terms),
            move |task, [for_x, for_z, ..]| unsafe {
                let planes =
                    [x.read(&task.with_rows(sweep.reach(&task.rows)), for_x), z.plane(task, for_z)];
                kernel(&sweep, pooled.into(), planes, task.rows.clone());
                z.write(task, planes[1]);
            },
        );
    };
    let backward = on_path!(site.cpu.simd, T, backward());
    // SAFETY: likewise. Windows that overlap add to the same rows, so a task has them all.
    share_out(
        tasks::<T>(site, shape, Grain::Planes, terms),
        move |task, [for_x, for_z, for_dx, _]| unsafe {
            let output = dx.plane(task, for_dx);
            let x = if pooled == Pooled::Largest { x.read(task, for_x) } else { output };
            backward(pooled, windows, [x, z.read(&task.with_rows(0..z.size()[0]), for_z), output]);
            dx.write(task, output);
        },
    )
}
