//! Repacks constant weights from ggml's blocks into panels, with no loss.

use std::slice;

use half::{bf16, f16};

use super::layout::{CHUNK, Layout, MXFP4_LEVELS};
use crate::fast::mixed::kernel::Lines;

/// Fills panels of `width` columns. Columns past the last get a scale of zero.
///
/// # Safety
/// The weights have these lines and terms, in the layout's format, and `to` has room for whole panels.
pub unsafe fn repack(
    layout: &Layout,
    width: usize,
    from: Lines,
    [lines, terms]: [usize; 2],
    to: *mut u8,
) {
    let (blocks, block_bytes) = (terms / layout.terms, width * layout.column_bytes());
    // SAFETY: that is the size of the whole panels, and no other thread has them.
    let panels =
        unsafe { slice::from_raw_parts_mut(to, lines.div_ceil(width) * blocks * block_bytes) };
    panels.fill(0);
    for line in 0..lines {
        for block in 0..blocks {
            // SAFETY: the line has this block.
            let source = unsafe {
                slice::from_raw_parts(from.at(line, block * layout.terms).first, from.dtype.size())
            };
            let target =
                &mut panels[(line / width * blocks + block) * block_bytes..][..block_bytes];
            put(layout, source, target, width, line % width);
        }
    }
}

/// Adds one column's block to a panel's, whose bits for it are zero.
fn put(layout: &Layout, source: &[u8], target: &mut [u8], width: usize, column: usize) {
    let format = layout.dtype.block().expect("a block format");
    for (index, field) in [format.scale].into_iter().chain(format.min_scale).enumerate() {
        let scale = field.get(source) as f32;
        let bytes = match index {
            _ if layout.is_mxfp4() => bf16::from_f32(scale / 2.0).to_ne_bytes(),
            0 => f16::from_f32(scale).to_ne_bytes(),
            // The kernel then only adds.
            _ => f16::from_f32(-scale).to_ne_bytes(),
        };
        target[2 * (index * width + column)..][..2].copy_from_slice(&bytes);
    }
    for group in 0..layout.groups {
        let (scale, minimum) = format.group_scales(source, group);
        target[(layout.scales() + group) * width + column] = scale.cast_unsigned();
        if layout.has_minima {
            target[(4 + group / 2 * 2) * width + 2 * column + group % 2] = minimum;
        }
    }

    let (mut codes, mut done) = ([0u8; 256], 0);
    format.for_each_group(source, &mut |group| {
        let pairs = codes[done..].iter_mut().zip(group.levels);
        if layout.is_mxfp4() {
            pairs.for_each(|(code, level)| *code = MXFP4_CODES[(2.0 * level + 12.0) as usize]);
        } else {
            let offset = if layout.bits == 8 { 128.0 } else { 0.0 };
            pairs.for_each(|(code, level)| *code = (level + offset) as u8);
        }
        done += group.levels.len();
    });
    for (chunk, codes) in codes[..layout.terms].as_chunks::<CHUNK>().0.iter().enumerate() {
        let mut registers = [0u32; 8];
        for (step, fields) in codes.as_chunks::<4>().0.iter().zip(&layout.fields) {
            let mut word = u32::from_ne_bytes(*step);
            for field in fields.iter().take_while(|field| field.bits > 0) {
                registers[field.register] |= (word & field.mask()) << field.lowest;
                word >>= field.bits;
            }
        }
        for (index, word) in registers[..layout.bits].iter().enumerate() {
            let register = (layout.codes() + 4 * (chunk * layout.bits + index)) * width;
            target[register + 4 * column..][..4].copy_from_slice(&word.to_ne_bytes());
        }
    }
}

/// The inverse of [`MXFP4_LEVELS`].
const MXFP4_CODES: [u8; 25] = {
    let (mut codes, mut code) = ([0; 25], 0);
    while code < MXFP4_LEVELS.len() {
        codes[MXFP4_LEVELS[code] as usize] = code as u8;
        code += 1;
    }
    codes
};
