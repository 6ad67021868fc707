//! Kernels that decode weights, with a block's layout from the table of number formats.

use etalon_core::format::{BlockLayout, GroupScales, Levels, Scale};
use etalon_core::{Dtype, Operand};
use etalon_ops::recipe::Place;

use crate::launch::{File, Plan, Storage, kernel_file};
use crate::{Argument, Kernel, Launch, Profile};

/// The weights that a thread decodes at a time, and those in each of their vectors.
pub(super) const CHUNK: usize = 8;
pub(super) const WIDTH: usize = 4;

/// The kernel of a file that follows `weights.h`, for weights in this dtype.
pub(super) fn kernel(file: File, profile: Profile, dtype: Dtype) -> Kernel {
    let kernel = Kernel::new(&[kernel_file!("weights.h"), file], profile, [Dtype::F32; 2], WIDTH)
        .with_low_precision();
    let Some(layout) = dtype.block() else { return kernel.storing([None, Some(dtype)]) };
    macros(layout).into_iter().fold(kernel, |kernel, (name, value)| kernel.with(name, value))
}

fn macros(layout: &BlockLayout) -> Vec<(&'static str, usize)> {
    let (low, high) = layout.planes;
    let mut all = vec![("BLOCK_BYTES", layout.size), ("BLOCK_WEIGHTS", layout.weights)];
    all.extend([("LOW_AT", low.start), ("LOW_BITS", low.bits), ("LOW_RUN", low.run)]);
    if let Some(high) = high {
        all.extend([("HIGH_AT", high.start), ("HIGH_BITS", high.bits), ("HIGH_RUN", high.run)]);
    }
    match (layout.scale, layout.min_scale) {
        (Scale::F16(at), None) => all.push(("SCALE_AT", at)),
        (Scale::F16(at), Some(Scale::F16(min_at))) => {
            all.extend([("SCALE_AT", at), ("MIN_SCALE_AT", min_at)]);
        }
        (Scale::E8M0(at), None) => all.push(("E8M0_SCALE_AT", at)),
        other => unreachable!("weights.h has no {other:?}"),
    }
    match layout.groups {
        GroupScales::None => {}
        GroupScales::Signed(at) => all.push(("SIGNED_SCALES_AT", at)),
        GroupScales::WithMinima(at) => all.push(("SCALES_WITH_MINIMA_AT", at)),
        other => unreachable!("weights.h has no {other:?}"),
    }
    match layout.levels {
        Levels::Unsigned { zero } => all.push(("ZERO_CODE", zero.into())),
        // With its sign bit flipped, an i8 is an unsigned code.
        Levels::Signed => all.extend([("SIGNED_CODES", 1), ("ZERO_CODE", 128)]),
        Levels::E2M1 => {}
        other => unreachable!("weights.h has no {other:?}"),
    }
    all
}

/// Writes the weights of contiguous blocks to the start of some memory, in f32.
pub(super) fn dequantise(plan: &mut Plan, profile: Profile, blocks: &Operand, to: Place) {
    let chunks = blocks.count() * blocks.dtype.format().numbers() / CHUNK;
    plan.launches.push(Launch {
        kernel: kernel(kernel_file!("dequantise.c"), profile, blocks.dtype),
        groups: profile.groups_for(chunks),
        arguments: vec![
            Argument::Memory(Storage::Buffer(blocks.buffer)),
            Argument::Memory(to.into()),
            Argument::index(blocks.offset * blocks.dtype.size()),
            Argument::index(chunks),
        ],
    });
}
