//! The forward pass of `attention`, and `rope`: computed in f32, on operands in f32, f16 or bf16 with any strides.

mod decoding;
mod flash;
mod heads;
mod rope;

use etalon_core::{Buffers, Dtype, HostBuffer, Result, Step};
use etalon_ops::transformer::{Attention, Mask, Rope};

use self::heads::Heads;
use super::real::Real;
use super::simd::{Vector, on_path};
use super::{Call, Cpu};

/// Scratch memory has room for tiles of heads this long.
const LONGEST_HEAD: usize = 1024;
/// Masks number the keys in f32.
const MOST_KEYS: usize = 1 << 24;

/// A step of attention. Its rows are the pairs of a query and a head that share a kv head, query by query.
#[derive(Clone, Copy)]
struct Problem {
    q: Heads,
    k: Heads,
    v: Heads,
    z: Heads,
    batch: usize,
    kv_heads: usize,
    group: usize,
    head_dim: usize,
    mask: Mask,
    /// With log2(e) in it, so that weights are powers of two.
    scale: f32,
}

impl Problem {
    fn rows(&self) -> usize {
        self.mask.queries * self.group
    }

    /// The item, head and token of a row.
    #[inline(always)]
    fn place(&self, [item, kv_head]: [usize; 2], row: usize) -> [usize; 3] {
        [item, kv_head * self.group + row % self.group, row / self.group]
    }

    /// Roughly what one thread takes, if it makes so many multiply-adds in a nanosecond.
    fn nanoseconds(&self, rate: f64) -> f64 {
        let heads = self.batch * self.kv_heads * self.group;
        2.0 * (heads * self.head_dim) as f64 * self.mask.pairs() / rate
    }
}

/// None if the step has no kernel here.
pub fn prepare(cpu: &mut Cpu, step: &Step, buffers: &Buffers<HostBuffer>) -> Result<Option<Call>> {
    let converts = |dtype: Dtype| match dtype.is_half_precision() {
        true => !cpu.simd.is_portable(),
        false => dtype == Dtype::F32 || dtype == Dtype::I64,
    };
    let suits = ["attention", "rope"].contains(&step.op())
        && step.operands().iter().all(|own| converts(own.dtype))
        && step.operands()[0].shape[3] <= LONGEST_HEAD;
    if suits { on_path!(cpu.simd, f32, prepare_on(cpu, step, buffers)) } else { Ok(None) }
}

fn prepare_on<V: Vector<Real = f32>>(
    cpu: &mut Cpu,
    step: &Step,
    buffers: &Buffers<HostBuffer>,
) -> Result<Option<Call>> {
    if step.op() == "rope" {
        return Ok(Some(rope::prepare::<V>(cpu, &Rope::read(step)?, buffers)));
    }
    let attention = Attention::read(step)?;
    let Attention { q, k, v, z, gradients: None, mask, scale } = &attention else {
        return Ok(None);
    };
    if mask.keys > MOST_KEYS {
        return Ok(None);
    }
    let [q, k, v, z] = [q, k, v, z].map(|operand| Heads::of(operand, buffers));
    let (&[batch, kv_heads, _, head_dim], group) = (&attention.k.shape[..], attention.group())
    else {
        unreachable!("a tensor of heads has four axes")
    };
    let scale = f32::of(scale * std::f64::consts::LOG2_E);
    let problem = Problem { q, k, v, z, batch, kv_heads, group, head_dim, mask: *mask, scale };
    if !cpu.simd.is_portable() && decoding::suits(&problem) {
        return decoding::prepare(cpu, problem).map(Some);
    }
    Ok(Some(flash::prepare::<V>(cpu, problem)))
}
