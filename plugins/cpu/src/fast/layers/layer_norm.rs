//! Layer norm, a line at a time.

use std::ops::Add;

use etalon_core::{Buffers, HostBuffer};
use etalon_ops::layers::Normalisation;
use num_traits::Float;

use super::lines::{Axes, Lines, Shares, Totals, combined};
use crate::fast::real::Real;
use crate::fast::simd::{Lanes, Vector, along};
use crate::fast::{Call, Cpu};

pub fn prepare<V: Vector>(
    cpu: &Cpu,
    layer: &Normalisation,
    buffers: &Buffers<HostBuffer>,
) -> Option<Call> {
    let (axes, operands) = (
        Axes { across: layer.shared.clone(), along: layer.axes.clone(), buffers },
        &layer.operands,
    );
    let (size @ [_, len], x, w) = (
        axes.size(operands.output())?,
        axes.lines::<V::Real>(&operands.x)?,
        axes.lines(&operands.w)?,
    );
    let saved = axes.moments::<V::Real>(&layer.moments)?;
    let [share, epsilon] = [1.0 / len as f64, layer.epsilon].map(V::Real::of);
    if operands.dz.is_none() {
        let (b, z, shares) = (
            axes.lines(&operands.b)?,
            axes.lines(&operands.z)?,
            Shares::new::<V::Real>(cpu, size, 3)?,
        );
        // SAFETY: `V` is of a path that the processor has. Each line has `len` elements in x and z and one in each
        // moment, and w and b have `len`, in buffers that outlive the call. Each line goes to one thread.
        return Some(unsafe {
            shares.each::<V>(
                #[inline(always)]
                move |line| {
                    let moments = forward::<V>([x, w, b, z], line, len, epsilon);
                    if let Some([mean, variance]) = saved {
                        [*mean.at(line, 0), *variance.at(line, 0)] = moments;
                    }
                },
            )
        });
    }
    let [mean, variance] = saved?;
    let (dz, dx, shares) = (
        axes.lines(&operands.dz)?,
        axes.lines(&operands.dx)?,
        Shares::new::<V::Real>(cpu, size, 5)?,
    );
    let wanted = [axes.any_lines::<V::Real>(&operands.dw)?, axes.any_lines(&operands.db)?];
    let mut totals = Totals::<V::Real, 2>::new(shares, len);
    // SAFETY: `V` is of a path that the processor has. The lines of x, dz, dx, w, dw, db and the totals have `len`
    // elements, and each moment has one for a line, in memory that outlives the call. Each thread has its own lines and
    // totals, which are copied out only after all have finished.
    Some(Box::new(move |cpu, _| unsafe {
        totals.run(&mut cpu.pool, shares, |lines, [dw, db]| {
            V::enabled(
                #[inline(always)]
                move || {
                    for line in lines {
                        let middle = Lanes::<V>::splat(*mean.at(line, 0));
                        let scale =
                            Lanes::<V>::splat((*variance.at(line, 0) + epsilon).sqrt().recip());
                        let [shift, tilt] = combined!(V, len, [0.0; 2], Add::add, |some| {
                            let (normal, own) =
                                ((x.load(line, some) - middle) * scale, dz.load::<V>(line, some));
                            dw.store(0, some, own.mul_add(normal, dw.load(0, some)));
                            db.store(0, some, own + db.load(0, some));
                            let weighted = own * w.load(0, some);
                            [weighted, weighted * normal]
                        });
                        let (shift, tilt) = (
                            Lanes::<V>::splat(shift.sum() * share),
                            Lanes::<V>::splat(tilt.sum() * share),
                        );
                        along!(V, len, |some| {
                            let (normal, weighted) = (
                                (x.load(line, some) - middle) * scale,
                                dz.load::<V>(line, some) * w.load(0, some),
                            );
                            dx.store(line, some, (weighted - normal.mul_add(tilt, shift)) * scale);
                        });
                    }
                },
            );
        });
        for (to, total) in wanted.into_iter().zip(totals.added()) {
            to.inspect(|to| to.at(0, 0).copy_from_nonoverlapping(total.at(0, 0), len));
        }
    }))
}

/// Gives the line's mean and variance.
///
/// # Safety
/// The processor has `V`. x and z, which may be the same, have this line of `len`, and w and b have one.
#[inline(always)]
pub unsafe fn forward<V: Vector>(
    [x, w, b, z]: [Lines<V::Real>; 4],
    line: usize,
    len: usize,
    epsilon: V::Real,
) -> [V::Real; 2] {
    let share = V::Real::of(1.0 / len as f64);
    // SAFETY: lanes past `len` are masked off.
    unsafe {
        let [sum] = combined!(V, len, [0.0; 1], Add::add, |some| [x.load::<V>(line, some)]);
        let middle = Lanes::<V>::splat(sum.sum() * share);
        let [squares] = combined!(V, len, [0.0; 1], Add::add, |some| {
            let away = x.load(line, some) - middle;
            [away * away]
        });
        let moments = [sum.sum() * share, squares.sum() * share];
        let scale = Lanes::<V>::splat((moments[1] + epsilon).sqrt().recip());
        along!(V, len, |some| {
            let normal = (x.load(line, some) - middle) * scale;
            z.store(line, some, normal.mul_add(w.load(0, some), b.load(0, some)));
        });
        moments
    }
}
