//! Products of activations, which are rounded to 8 bits, and constant weights in a block format.

mod activations;
mod layout;
mod tile;
mod weights;

use std::marker::PhantomData;

use etalon_core::Dtype;

use self::layout::{Layout, VECTORS};
use self::tile::{Format, TILE_ROWS};
use super::kernel::{Kernel, MOST_TERMS, Packing};
use crate::fast::simd::Words;

/// The format whose dtype has this number.
struct Numbered<W, const DTYPE: u32>(PhantomData<W>);

impl<W: Words, const DTYPE: u32> Format for Numbered<W, DTYPE> {
    type Words = W;
    const LAYOUT: Layout = Layout::of(Dtype(DTYPE), W::VNNI).expect("a layout");
}

/// None for weights in any other dtype.
pub fn kernel<W: Words>(dtype: Dtype) -> Option<Kernel> {
    macro_rules! table {
        ($($name:ident)+) => {
            match dtype {
                $(Dtype::$name => Some(kernel_of::<Numbered<W, { Dtype::$name.0 }>>()),)+
                _ => None,
            }
        };
    }
    table!(Q8_0 Q4_0 Q5_0 MXFP4 Q4_K Q5_K Q6_K)
}

fn kernel_of<F: Format>() -> Kernel {
    Kernel {
        rows: TILE_ROWS,
        columns: VECTORS * F::Words::LANES,
        most_columns: 1024,
        terms: const { F::LAYOUT.terms },
        most_terms: MOST_TERMS,
        rate: (12 * F::Words::LANES) as f64,
        a: Packing {
            line_bytes: |terms| terms / const { F::LAYOUT.terms } * const { F::LAYOUT.row_bytes() },
            // SAFETY: every `Words` comes with `F32x8`, blocks of terms are whole blocks, and the target has these rows.
            pack: |from, size, to, spare| unsafe {
                activations::quantise(&F::LAYOUT, TILE_ROWS, from, size, to, spare)
            },
        },
        b: Some(Packing {
            line_bytes: |terms| {
                terms / const { F::LAYOUT.terms } * const { F::LAYOUT.column_bytes() }
            },
            // SAFETY: the kernel is for weights of this format, and the target has whole panels.
            pack: |from, size, to, _| unsafe {
                weights::repack(&F::LAYOUT, VECTORS * F::Words::LANES, from, size, to)
            },
        }),
        multiply: tile::multiply::<F>,
    }
}
