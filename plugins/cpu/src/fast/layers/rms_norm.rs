//! RMS norm, a line at a time.

use std::ops::Add;

use etalon_core::{Buffers, HostBuffer};
use etalon_ops::layers::Operands;
use num_traits::Float;

use super::lines::{Axes, Lines, Shares, combined};
use crate::fast::real::Real;
use crate::fast::simd::{Lanes, Vector, along};
use crate::fast::{Call, Cpu};

/// The lines are along the last axis. w gets the rank of x, as that of `layer_norm` does.
pub fn lines<'a>(operands: &mut Operands, buffers: &'a Buffers<HostBuffer>) -> Axes<'a> {
    let last = operands.output().shape.len() - 1;
    if let Some(w) = &mut operands.w {
        w.shape.splice(0..0, vec![1; last]);
        w.strides.splice(0..0, vec![0; last]);
    }
    Axes { across: (0..last).collect(), along: vec![last], buffers }
}

pub fn prepare<V: Vector>(
    cpu: &Cpu,
    mut operands: Operands,
    epsilon: f64,
    buffers: &Buffers<HostBuffer>,
) -> Option<Call> {
    let (axes, epsilon) = (lines(&mut operands, buffers), V::Real::of(epsilon));
    let size @ [_, len] = axes.size(operands.output())?;
    let all = [axes.lines(&operands.x)?, axes.lines(&operands.w)?, axes.lines(&operands.z)?];
    // SAFETY: `V` is of a path that the processor has. x and z have lines of `len`, and w has one, in buffers that
    // outlive the call. Each line goes to one thread.
    Some(unsafe {
        Shares::new::<V::Real>(cpu, size, 2)?.each::<V>(
            #[inline(always)]
            move |line| forward::<V>(all, line, len, epsilon),
        )
    })
}

/// # Safety
/// The processor has `V`. x and z, which may be the same, have this line of `len`, and w has one.
#[inline(always)]
pub unsafe fn forward<V: Vector>(
    [x, w, z]: [Lines<V::Real>; 3],
    line: usize,
    len: usize,
    epsilon: V::Real,
) {
    // SAFETY: lanes past `len` are masked off.
    unsafe {
        let [squares] = combined!(V, len, [0.0; 1], Add::add, |some| {
            let own = x.load::<V>(line, some);
            [own * own]
        });
        let mean = squares.sum() / V::Real::of(len as f64);
        let scale = Lanes::<V>::splat((mean + epsilon).sqrt().recip());
        along!(V, len, |some| z.store(line, some, x.load(line, some) * scale * w.load(0, some)));
    }
}
