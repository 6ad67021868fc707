//! The micro-kernel of a product of bytes: a few pixels by a panel of filters.

use super::block::BLOCK;
use super::panel::{Panel, WORD};
use crate::fast::simd::hints::{opaque, prefetch};
use crate::fast::simd::{OnWords, Words};

/// Some pixels by a panel. It is *valid* if the image has each word of the panel at each pixel, and `sums` has a row
/// of the panel's width for each pixel.
pub struct Strip<'a> {
    pub image: *const u8,
    pub pixels: &'a [isize],
    pub panel: &'a Panel,
    pub sums: *mut i32,
    /// Memory for later strips, and the bytes of it for each word of each tile.
    pub prefetch: (*const u8, usize),
}

#[derive(Clone, Copy)]
pub struct Kernel {
    /// The pixels of a tile.
    pub rows: usize,
    /// The blocks of filters in a panel.
    pub blocks: usize,
    /// Whether it sums products in 16 bits.
    pub saturates: bool,
    /// Takes a valid strip.
    pub multiply: unsafe fn(&Strip),
}

/// The kernel of a path.
pub struct BestKernel;

impl OnWords for BestKernel {
    type Output = Kernel;

    fn call<W: Words, V: Words, H: Words>(self) -> Kernel {
        kernel::<V>()
    }
}

pub fn kernel<W: Words>() -> Kernel {
    // Without VNNI, a double word takes twice the registers for each factor.
    if const { W::REGISTERS == 16 } {
        shaped::<W, 4, 2>()
    } else if const { W::VNNI } {
        shaped::<W, 6, 4>()
    } else {
        shaped::<W, 8, 2>()
    }
}

fn shaped<W: Words, const ROWS: usize, const VECTORS: usize>() -> Kernel {
    Kernel {
        rows: ROWS,
        blocks: VECTORS * W::LANES / BLOCK,
        saturates: !W::VNNI,
        // SAFETY: each part of a valid strip is valid.
        multiply: |strip| unsafe {
            let (whole, rest) = strip.pixels.as_chunks::<ROWS>();
            tiles::<W, ROWS, VECTORS>(strip, whole, strip.sums);
            let sums = strip.sums.add(whole.len() * ROWS * VECTORS * W::LANES);
            tiles::<W, 1, VECTORS>(strip, rest.as_chunks().0, sums);
        },
    }
}

/// # Safety
/// The processor has `W`, and the strip is valid with these pixels and sums.
#[inline(always)]
unsafe fn tiles<W: Words, const ROWS: usize, const VECTORS: usize>(
    &Strip { image, panel, prefetch: (mut next, step), .. }: &Strip,
    tiles: &[[isize; ROWS]],
    to: *mut i32,
) {
    // SAFETY: the image has each word at each pixel, the panel has `VECTORS` registers for each word, and `to` as many for each pixel.
    unsafe {
        W::enabled(
            #[inline(always)]
            move || {
                let (doubles, singles) = panel.offsets.split_at(panel.doubles);
                let (ones, register) = (W::splat(0x0001_0001).pinned(), WORD * W::LANES);
                for (tile, pixels) in tiles.iter().enumerate() {
                    let (mut sums, mut rows) = ([[W::splat(0); VECTORS]; ROWS], [image; ROWS]);
                    let mut weights = panel.words.as_ptr().cast::<u8>();
                    for row in 0..ROWS {
                        rows[row] = opaque(image.offset(pixels[row]));
                    }
                    macro_rules! add {
                        ($offsets:expr, $words:literal) => {
                            for &offset in $offsets {
                                let mut b = [[W::splat(0); VECTORS]; $words];
                                for word in 0..$words {
                                    for vector in 0..VECTORS {
                                        b[word][vector] = W::load(
                                            weights.add((word * VECTORS + vector) * register),
                                        );
                                    }
                                }
                                for row in 0..ROWS {
                                    let mut a = [W::splat(0); $words];
                                    for word in 0..$words {
                                        a[word] = W::broadcast(
                                            rows[row].add(offset as usize + word * WORD),
                                        );
                                    }
                                    for vector in 0..VECTORS {
                                        let own = sums[row][vector];
                                        let mut sum =
                                            if const { W::VNNI } { own } else { W::splat(0) };
                                        for word in 0..$words {
                                            sum = sum.dot_bytes(a[word], b[word][vector]);
                                        }
                                        sums[row][vector] = if const { W::VNNI } {
                                            sum
                                        } else {
                                            own.add_i32(sum.dot_i16(ones)).pinned()
                                        };
                                    }
                                }
                                prefetch::<false>(next, 1);
                                next = next.wrapping_add($words * step);
                                weights = weights.add($words * VECTORS * register);
                            }
                        };
                    }
                    if const { !W::VNNI } {
                        add!(doubles, 2);
                    }
                    add!(singles, 1);
                    for row in 0..ROWS {
                        for vector in 0..VECTORS {
                            let at = ((tile * ROWS + row) * VECTORS + vector) * W::LANES;
                            sums[row][vector].store(to.add(at).cast());
                        }
                    }
                }
            },
        );
    }
}
