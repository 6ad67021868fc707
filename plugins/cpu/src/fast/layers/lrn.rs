//! The forward pass of local response normalisation, with the channels first or last.

use etalon_core::{Buffers, HostBuffer};
use etalon_ops::layers::Lrn;

use super::lines::{Axes, Shares};
use crate::fast::gemm::steps;
use crate::fast::real::Real;
use crate::fast::simd::hints::opaque;
use crate::fast::simd::{Lanes, Vector, along};
use crate::fast::{Call, Cpu};

/// The vectors that share a loop over the window, so that their sums and roots do not wait for each other.
const TOGETHER: usize = 4;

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
    // SAFETY: `V` is of a path that the processor has. x and z have lines of `len` in buffers that outlive the call,
    // and each line of z goes to one thread. Neighbours are lines of the same item, or else lanes beyond the first or
    // the last channel are masked off.
    Some(unsafe {
        shares.each::<V>(
            #[inline(always)]
            move |line| {
                let channel = line % channels;
                let neighbours =
                    line - channel.min(half)..line + (channels - channel).min(half + 1);
                macro_rules! vectors {
                    ($count:expr, $first:expr, $lanes:expr) => {{
                        let some = |vector: usize| ($first + vector * V::LANES, $lanes);
                        let mut squares = [Lanes::<V>::splat(Real::of(0.0)); $count];
                        if is_last {
                            for (vector, squares) in squares.iter_mut().enumerate() {
                                let own = some(vector).0;
                                // Making a mask takes longer than the load.
                                let is_inside = own >= half && own + V::LANES + half <= len;
                                for first in own as isize - half as isize..(own + half + 1) as isize {
                                    let from = opaque(x.at(line, 0).wrapping_offset(first));
                                    let value = match is_inside {
                                        true => Lanes::<V>::load(from, V::LANES),
                                        false => Lanes::load_masked(from, V::between(-first, len as isize - first)),
                                    };
                                    *squares = value.mul_add(value, *squares);
                                }
                            }
                        } else {
                            for other in neighbours.clone() {
                                for (vector, squares) in squares.iter_mut().enumerate() {
                                    let value = x.load::<V>(other, some(vector));
                                    *squares = value.mul_add(value, *squares);
                                }
                            }
                        }
                        for (vector, squares) in squares.into_iter().enumerate() {
                            let own = x.load::<V>(line, some(vector));
                            let base = squares.mul_add(alpha, k);
                            // ONNX's default exponent takes two roots, in place of a logarithm and an exponential.
                            let damped = if beta == 0.75 {
                                own / (base.sqrt() * base.sqrt().sqrt())
                            } else {
                                own * (base.ln() * -beta).exp()
                            };
                            z.store(line, some(vector), damped);
                        }
                    }};
                }
                let together = len - len % (TOGETHER * V::LANES);
                for some in steps(together, TOGETHER * V::LANES) {
                    vectors!(TOGETHER, some.start, V::LANES);
                }
                along!(V, len - together, |some| vectors!(1, together + some.0, some.1));
            },
        )
    })
}
