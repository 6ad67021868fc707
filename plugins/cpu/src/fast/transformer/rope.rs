//! `rope`, a token at a time: its sines and cosines are computed once, for all its heads.

use etalon_core::{Buffers, HostBuffer, Operand};
use etalon_ops::transformer::{Pairing, Rope};

use super::{Heads, LONGEST_HEAD};
use crate::fast::gemm::Matrix;
use crate::fast::pool::{NANOSECONDS_A_BYTE, share};
use crate::fast::simd::{Lanes, Vector, along};
use crate::fast::{Call, Cpu};

fn vector<T: bytemuck::Pod>(operand: &Operand, buffers: &Buffers<HostBuffer>) -> Matrix<T> {
    Matrix {
        first: buffers.get(operand.buffer).address(operand),
        down: 0,
        across: operand.strides[0],
    }
}

/// # Safety
/// The processor has `V`, and the line has these elements: a start, and a count.
#[inline(always)]
unsafe fn load<V: Vector<Real = f32>>(line: *const f32, (at, count): (usize, usize)) -> Lanes<V> {
    // SAFETY: lanes past `count` are masked off.
    unsafe { Lanes::load(line.add(at), count) }
}

pub fn prepare<V: Vector<Real = f32>>(
    cpu: &Cpu,
    rope: &Rope,
    buffers: &Buffers<HostBuffer>,
) -> Call {
    let [x, z] = [&rope.x, &rope.z].map(|operand| Heads::of(operand, buffers));
    let (positions, frequencies) =
        (vector::<i64>(&rope.positions, buffers), vector::<f32>(&rope.frequencies, buffers));
    let [batch, heads, tokens, head_dim] = [0, 1, 2, 3].map(|axis| rope.x.shape[axis]);
    let parts = cpu.pool.parts((12 * rope.x.count()) as f64 * NANOSECONDS_A_BYTE).min(tokens);
    let (is_adjacent, pairs) = (rope.pairing == Pairing::Adjacent, head_dim / 2);
    // Adjacent elements each get an angle, the first one's negated, so that both are x cos t + the other's x sin t.
    let angles = if is_adjacent { head_dim } else { pairs };
    Box::new(move |cpu, _| {
        // SAFETY: the processor has `V`, and scratch memory holds five heads. Each operand has the elements that its
        // shape says, in a buffer that outlives the call. Each token goes to one thread.
        cpu.pool.run(parts, |part, scratch| unsafe {
            let [rates, cos, sin, from, to] = [0, 1, 2, 3, 4]
                .map(|line| scratch.start().cast::<f32>().add(line * (LONGEST_HEAD + 16)));
            for at in 0..angles {
                let own = *frequencies.at(0, at >> usize::from(is_adjacent)).first;
                *rates.add(at) = if is_adjacent && at % 2 == 0 { -own } else { own };
            }
            V::enabled(
                #[inline(always)]
                move || {
                    for token in share(tokens, parts, 1, part) {
                        let position = Lanes::<V>::splat(*positions.at(0, token).first as f32);
                        for (quarters, table) in [(0.0, sin), (1.0, cos)] {
                            for at in (0..angles).step_by(V::LANES) {
                                let angle = Lanes::load(rates.add(at), angles - at) * position;
                                angle.sine(angle.of(quarters)).store(table.add(at), V::LANES);
                            }
                        }
                        for row in 0..batch * heads {
                            let place = [row / heads, row % heads, token];
                            let (input, output) = (x.in_place(place), z.in_place(place));
                            if input.is_none() {
                                x.read(place, from, head_dim);
                            }
                            let (a, new_a) = (input.unwrap_or(from), output.unwrap_or(to));
                            if is_adjacent {
                                along!(V, head_dim, |some| {
                                    let own = load::<V>(a, some);
                                    let turned = own
                                        .swap_pairs()
                                        .mul_add(load::<V>(sin, some), own * load::<V>(cos, some));
                                    turned.store(new_a.add(some.0), some.1)
                                });
                            } else {
                                along!(V, pairs, |some| {
                                    let (a, b) =
                                        (load::<V>(a, some), load::<V>(a.add(pairs), some));
                                    let (cos, sin) = (load::<V>(cos, some), load::<V>(sin, some));
                                    (-b).mul_add(sin, a * cos).store(new_a.add(some.0), some.1);
                                    a.mul_add(sin, b * cos).store(new_a.add(pairs + some.0), some.1)
                                });
                            }
                            if output.is_none() {
                                z.write(place, to, head_dim);
                            }
                        }
                    }
                },
            );
        });
    })
}
