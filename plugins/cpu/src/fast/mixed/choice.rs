//! Chooses a product's orientation, its method and its kernel.

use etalon_core::Dtype;

use super::arithmetic::{Bf16, Bf16Pairs, F16, F32, I8Pairs, I8Quads, U8Quads};
use super::blocking::Product;
use super::kernel::{Kernel, Lines};
use super::quantised;
use super::tiles::{self, Method, TILE_ROWS};
use crate::fast::simd::{OnWords, Words};

/// Up to this many rows, dot products take less time than packing B would.
const DOT_ROWS: usize = 32;
/// The same for adding up the rows of B, which loads and stores the sums more often.
const AXPY_ROWS: usize = 12;
/// With fewer terms, adding up the lanes of each dot product takes longer than packing.
const DOT_TERMS: usize = 64;
/// An element of an output that is not contiguous takes about as long as this many products.
const SCATTERED: usize = 64;

/// Gives the kernel for a product's factors and a method, if there is one.
pub type Kernels = fn(&Product, Method) -> Option<Kernel>;

/// The product or its transpose, whichever is faster, and the method for it.
pub fn oriented(mut product: Product) -> (Product, Method) {
    // The stride along an axis of one element is never used, so such a matrix counts as contiguous along it.
    let Product { m, n, k, a, b, epilogue, .. } = &mut product;
    for (matrix, lines, len) in [(a, *m, *k), (b, *n, *k), (&mut epilogue.output, *m, *n)] {
        let size = matrix.dtype.size() as isize;
        matrix.apart = if lines == 1 { size } else { matrix.apart };
        matrix.along = if len == 1 { size } else { matrix.along };
    }
    let Product { m, n, k, a, b, is_b_constant, .. } = product;
    let output = product.epilogue.output;
    let (own, flipped) = (method([m, n, k], b), method([n, m, k], a));
    let cost = |rows: usize, columns: usize, output: Lines| {
        let scattering = if is_contiguous(output) { 0 } else { SCATTERED };
        rows.next_multiple_of(2) as f64
            * columns.next_multiple_of(16) as f64
            * (k + scattering) as f64
    };
    let flips = match (own, flipped) {
        _ if a.dtype != b.dtype => false,
        (Method::Packed, Method::Packed) => {
            !is_b_constant && cost(n, m, output.transposed()) < cost(m, n, output)
        }
        (Method::Packed, _) => !is_b_constant,
        (_, Method::Packed) => false,
        _ => n < m,
    };
    if !flips {
        return (product, own);
    }
    (
        Product {
            m: n,
            n: m,
            k,
            a: b,
            b: a,
            is_b_constant: false,
            epilogue: product.epilogue.transposed(),
        },
        flipped,
    )
}

fn is_contiguous(lines: Lines) -> bool {
    lines.along == lines.dtype.size() as isize
}

fn method([m, n, k]: [usize; 3], b: Lines) -> Method {
    match (is_contiguous(b), is_contiguous(b.transposed())) {
        (true, _) if m <= DOT_ROWS && k >= DOT_TERMS * m.div_ceil(TILE_ROWS) => Method::Dots,
        (_, true) if m <= AXPY_ROWS && n >= 16 => Method::Axpy,
        _ => Method::Packed,
    }
}

/// The kernels of a path.
pub struct AllKernels;

impl OnWords for AllKernels {
    type Output = Kernels;

    fn call<W: Words, V: Words, H: Words>(self) -> Kernels {
        kernels::<W, V, H>
    }
}

pub fn kernels<W: Words, V: Words, H: Words>(product: &Product, method: Method) -> Option<Kernel> {
    let (rows, dtypes) = (product.m, (product.a.dtype, product.b.dtype));
    Some(match dtypes {
        (Dtype::I8, Dtype::I8) if const { V::SDOT } => {
            tiles::kernel::<V, I8Quads, I8Quads>(method, rows)
        }
        (Dtype::I8, Dtype::I8) => match const { V::VNNI } {
            true => tiles::kernel::<V, I8Quads, U8Quads>(method, rows),
            false => tiles::kernel::<W, I8Pairs, I8Pairs>(method, rows),
        },
        (Dtype::BF16, Dtype::BF16) if const { H::BF16 } => {
            tiles::kernel::<H, Bf16Pairs, Bf16Pairs>(method, rows)
        }
        (Dtype::F32 | Dtype::F16 | Dtype::BF16, weights) => {
            let kernel = match weights {
                Dtype::F16 => tiles::kernel::<W, F32, F16>(method, rows),
                Dtype::BF16 => tiles::kernel::<W, F32, Bf16>(method, rows),
                // Repacking in every call would cost more than decoding.
                _ => return quantised::kernel::<V>(weights).filter(|_| product.is_b_constant),
            };
            match dtypes.0 {
                Dtype::F16 => Kernel { a: super::pack::rows::<W, F16>(), ..kernel },
                Dtype::BF16 => Kernel { a: super::pack::rows::<W, Bf16>(), ..kernel },
                _ => kernel,
            }
        }
        _ => return None,
    })
}
