//! The forward pass of local response normalisation, with the channels first or last.

use etalon_core::{Buffers, HostBuffer};
use etalon_ops::layers::Lrn;

use super::lines::{Axes, Shares, along};
use crate::fast::real::Real;
use crate::fast::simd::{Lanes, Vector};
use crate::fast::{Call, Cpu};

pub fn prepare<V: Vector>(cpu: &Cpu, layer: &Lrn, buffers: &Buffers<HostBuffer>) -> Option<Call> {
    let (&Lrn { window, alpha, beta, k, .. }, output) = (layer, layer.operands.z.as_ref()?);
    let (channels, is_last) = (output.shape[1], output.strides[1] == 1);
    let (across, along) = if is_last { (vec![0, 2, 3], vec![1]) } else { (vec![0, 1], vec![2, 3]) };
    let axes = Axes { across, along, buffers };
    let (size @ [_, len], x, z) = (
        axes.size(output)?,
        axes.lines::<V::Real>(&layer.operands.x)?,
        axes.lines(&layer.operands.z)?,
    );
    let (shares, half, alpha) = (
        Shares::new::<V::Real>(cpu, size, 10)?,
        (window / 2).min(channels - 1),
        alpha / window as f64,
    );
    // SAFETY: as the module requires. Lanes beyond the first or the last channel are masked off.
    Some(unsafe {
        shares.each::<V>(
            #[inline(always)]
            move |line| {
                let channel = line % channels;
                let neighbours =
                    line - channel.min(half)..line + (channels - channel).min(half + 1);
                along!(V, len, |some| {
                    let mut squares = Lanes::<V>::splat(Real::of(0.0));
                    if is_last {
                        for first in some.0 as isize - half as isize..(some.0 + half + 1) as isize {
                            let mask = V::between(-first, len as isize - first);
                            let value =
                                Lanes::<V>::load_masked(x.at(line, 0).wrapping_offset(first), mask);
                            squares = value.mul_add(value, squares);
                        }
                    } else {
                        for other in neighbours.clone() {
                            let value = x.load::<V>(other, some);
                            squares = value.mul_add(value, squares);
                        }
                    }
                    let (own, base) = (x.load::<V>(line, some), squares.mul_add(alpha, k));
                    // ONNX's default exponent takes two roots, in place of a logarithm and an exponential.
                    let damped = if beta == 0.75 {
                        own / (base.sqrt() * base.sqrt().sqrt())
                    } else {
                        own * (base.ln() * -beta).exp()
                    };
                    z.store(line, some, damped);
                });
            },
        )
    })
}
