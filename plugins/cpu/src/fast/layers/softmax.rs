//! Softmax along neighbouring elements, a line at a time.

use std::ops::Add;

use etalon_core::{Buffers, HostBuffer};
use etalon_ops::layers::Operands;
use num_traits::Float;

use super::lines::{Axes, Lines, Shares, combined};
use crate::fast::real::Real;
use crate::fast::simd::{Lanes, Vector, along};
use crate::fast::{Call, Cpu};

pub fn prepare<V: Vector>(
    cpu: &Cpu,
    operands: &Operands,
    axis: usize,
    buffers: &Buffers<HostBuffer>,
) -> Option<Call> {
    let others = (0..operands.output().shape.len()).filter(|&other| other != axis);
    let axes = Axes { across: others.collect(), along: vec![axis], buffers };
    let (size @ [_, len], z) = (axes.size(operands.output())?, axes.lines::<V::Real>(&operands.z)?);
    if operands.dz.is_some() {
        let (dz, dx, shares) = (
            axes.lines(&operands.dz)?,
            axes.lines(&operands.dx)?,
            Shares::new::<V::Real>(cpu, size, 3)?,
        );
        // SAFETY: `V` is of a path that the processor has. z, dz and dx have lines of `len` in buffers that outlive the
        // call, lanes past `len` are masked off, and each line goes to one thread.
        return Some(unsafe {
            shares.each::<V>(
                #[inline(always)]
                move |line| {
                    let [sum] = combined!(V, len, [0.0; 1], Add::add, |some| {
                        let own = z.load::<V>(line, some);
                        [own * dz.load(line, some)]
                    });
                    let sum = Lanes::<V>::splat(sum.sum());
                    along!(V, len, |some| dx.store(
                        line,
                        some,
                        (dz.load(line, some) - sum) * z.load(line, some)
                    ));
                },
            )
        });
    }
    let (x, shares) = (axes.lines(&operands.x)?, Shares::new::<V::Real>(cpu, size, 6)?);
    // SAFETY: `V` is of a path that the processor has. x and z have lines of `len` in buffers that outlive the call,
    // lanes past `len` are masked off, and each line goes to one thread.
    Some(unsafe {
        shares.each::<V>(
            #[inline(always)]
            move |line| forward::<V>([x, z], line, len),
        )
    })
}

/// # Safety
/// The processor has `V`, and both have this line of `len`. They may be the same.
#[inline(always)]
pub unsafe fn forward<V: Vector>([x, z]: [Lines<V::Real>; 2], line: usize, len: usize) {
    // SAFETY: lanes past `len` are masked off.
    unsafe {
        // A NaN that this misses reaches every element by way of the sum.
        let [largest] = combined!(V, len, [f64::NEG_INFINITY; 1], Lanes::at_least, |some| [
            x.load::<V>(line, some)
        ]);
        let largest = Lanes::<V>::splat(largest.largest());
        let [sum] = combined!(V, len, [0.0; 1], Add::add, |some| {
            let power = (x.load(line, some) - largest).exp();
            z.store(line, some, power);
            [power]
        });
        let scale = Lanes::<V>::splat(sum.sum().recip());
        along!(V, len, |some| z.store(line, some, z.load(line, some) * scale));
    }
}
