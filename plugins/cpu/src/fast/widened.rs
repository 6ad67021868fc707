//! Any step with operands in f16, bf16, i8 or a block format, on the kernels of f32 or f64.
//!
//! Each input is copied into a wider dtype, the same step runs on the copies, and each output is rounded once on its way
//! back. Constant operands are copied when the step is prepared. Nothing here is tuned: it gets what
//! `Cpu::prepare_narrow` has no kernel for.

use bytemuck::{Pod, cast_slice, cast_slice_mut};
use etalon_core::{Backend, BufferId, Buffers, Dtype, Flags, HostBuffer, Operand, Result, Step};
use etalon_ops::widening;
use half::slice::HalfFloatSliceExt;
use half::{bf16, f16};

use super::pool::{NANOSECONDS_A_BYTE, Pool};
use super::{Call, Cpu};

/// Threads get multiples of this many elements, so that no two write to one cache line.
const LINE: usize = 64;

/// An operand, and the copy that kernels see. The copy has the same gaps.
struct Pair {
    own: Operand,
    wide: Operand,
}

pub fn prepare(cpu: &mut Cpu, step: &Step, buffers: &Buffers<HostBuffer>) -> Result<Call> {
    // A product of i8 outgrows the integers of f32, and not those of f64.
    let is_of_integers = step.operands()[0].dtype == Dtype::I8;
    let (mut copies, mut pairs) = (Buffers::default(), Vec::new());
    for own in step.operands() {
        let dtype = match own.dtype {
            _ if is_of_integers => Dtype::F64,
            low if low.is_low_precision() => low.accumulator(),
            same => same,
        };
        let mut wide = widening::operand(own, dtype)?;
        wide.buffer = copies.insert(HostBuffer::new(wide.span().end.max(1) * dtype.size())?);
        pairs.push(Pair { own: own.clone(), wide });
    }
    let operands = pairs.iter().map(|pair| pair.wide.clone()).collect();

    let is_constant = |pair: &mut Pair| pair.own.flags.contains(Flags::CONSTANT);
    pairs
        .extract_if(.., is_constant)
        .for_each(|pair| pair.widen(&mut cpu.pool, buffers, &mut copies));
    let mut call = widening::prepare(step, operands, |wide| cpu.prepare(wide, &copies))?;

    Ok(Box::new(move |cpu, buffers| {
        let with = |flag| pairs.iter().filter(move |pair| pair.own.flags.contains(flag));
        with(Flags::READ).for_each(|pair| pair.widen(&mut cpu.pool, buffers, &mut copies));
        call(cpu, &mut copies);
        with(Flags::WRITE).for_each(|pair| pair.narrow(&mut cpu.pool, &copies, buffers));
    }))
}

impl Pair {
    /// Copies all that the operand spans.
    fn widen(
        &self,
        pool: &mut Pool,
        buffers: &Buffers<HostBuffer>,
        copies: &mut Buffers<HostBuffer>,
    ) {
        let (span, format) = (self.own.span(), self.own.dtype.format());
        let from =
            &bytes(buffers, self.own.buffer)[span.start * format.size..span.end * format.size];
        let to: &mut [u8] = copies.get_mut(self.wide.buffer).elements_mut();
        let to = &mut to[..span.len() * format.numbers() * self.wide.dtype.size()];
        let convert: Convert = match (self.own.dtype, self.wide.dtype) {
            (own, wide) if own == wide => copy,
            (Dtype::F16, _) => {
                |_, from, to| cast_slice::<_, f16>(from).convert_to_f32_slice(cast_slice_mut(to))
            }
            (Dtype::BF16, _) => |_, from, to| each(from, to, |bits: u16| u32::from(bits) << 16),
            (_, Dtype::F64) => |dtype, from, to| dtype.format().decode(from, cast_slice_mut(to)),
            _ => decode_blocks,
        };
        in_parallel(pool, span.len(), from, to, |from, to| convert(self.own.dtype, from, to));
    }

    /// Copies the operand's elements back, and leaves its gaps alone.
    fn narrow(
        &self,
        pool: &mut Pool,
        copies: &Buffers<HostBuffer>,
        buffers: &mut Buffers<HostBuffer>,
    ) {
        let convert: Convert = match (self.wide.dtype, self.own.dtype) {
            (wide, own) if own == wide => copy,
            (_, Dtype::F16) => {
                |_, from, to| cast_slice_mut::<_, f16>(to).convert_from_f32_slice(cast_slice(from))
            }
            (_, Dtype::BF16) => |_, from, to| each(from, to, bf16::from_f32),
            _ => |_, from, to| each(from, to, |sum: f64| sum as i32),
        };
        let (span, size, wide_size) =
            (self.own.span(), self.own.dtype.size(), self.wide.dtype.size());
        let from = &bytes(copies, self.wide.buffer)[..span.len() * wide_size];
        let to = &mut buffers.get_mut(self.own.buffer).elements_mut()
            [span.start * size..span.end * size];
        if span.len() == self.own.count() {
            return in_parallel(pool, span.len(), from, to, |from, to| {
                convert(self.own.dtype, from, to)
            });
        }
        for at in self.wide.positions() {
            convert(
                self.own.dtype,
                &from[at * wide_size..][..wide_size],
                &mut to[at * size..][..size],
            );
        }
    }
}

/// From consecutive elements to as many of another dtype. The first argument is the operand's own dtype.
type Convert = fn(Dtype, &[u8], &mut [u8]);

fn bytes(buffers: &Buffers<HostBuffer>, id: BufferId) -> &[u8] {
    buffers.get(id).elements()
}

fn copy(_: Dtype, from: &[u8], to: &mut [u8]) {
    to.copy_from_slice(from);
}

fn each<A: Pod, B: Pod>(from: &[u8], to: &mut [u8], convert: impl Fn(A) -> B) {
    let pairs = cast_slice_mut(to).iter_mut().zip(cast_slice(from));
    pairs.for_each(|(to, &from): (&mut B, &A)| *to = convert(from));
}

fn decode_blocks(dtype: Dtype, from: &[u8], to: &mut [u8]) {
    let (format, to) = (dtype.format(), cast_slice_mut::<_, f32>(to));
    let mut weights = vec![0.0; format.numbers()];
    for (block, to) in from.chunks(format.size).zip(to.chunks_mut(weights.len())) {
        format.decode(block, &mut weights);
        to.iter_mut().zip(&weights).for_each(|(to, &weight)| *to = weight as f32);
    }
}

/// Shares out `count` elements, which fill both `from` and `to`.
fn in_parallel(
    pool: &mut Pool,
    count: usize,
    from: &[u8],
    to: &mut [u8],
    convert: impl Fn(&[u8], &mut [u8]) + Sync,
) {
    if count == 0 {
        return;
    }
    let (from_size, to_size) = (from.len() / count, to.len() / count);
    let parts = pool.parts((from.len() + to.len()) as f64 * NANOSECONDS_A_BYTE);
    pool.split(parts, to, LINE * to_size, |start, to| {
        convert(&from[start / to_size * from_size..][..to.len() / to_size * from_size], to)
    });
}
