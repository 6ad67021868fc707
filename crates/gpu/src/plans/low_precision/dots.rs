//! Products in which a team of threads shares a few dot products: of few rows with weights that it
//! decodes, and of any shape in i8.

use etalon_core::Dtype;
use etalon_ops::recipe::Strided;

use super::product::{Product, is_in_vectors};
use super::weights;
use crate::launch::{File, Plan, kernel_file};
use crate::plans::map;
use crate::plans::walk::{Axis, Operands};
use crate::{Argument, Kernel, Launch, Profile};

/// The rows of x that a team takes if there are several, and the rows of w.
const ROWS: usize = 4;
const OUTPUTS: usize = 4;
/// The terms in a chunk of i8.
const BYTES: usize = 16;
const WARP: usize = 32;
/// The groups that run on a multiprocessor at once.
const RESIDENT: usize = 4;

/// x and z are in f32.
pub(super) fn of_weights(plan: &mut Plan, profile: Profile, mut product: Product) {
    let terms = product.x.shape[1];
    if !is_in_vectors(&product.x, weights::WIDTH) {
        let place = plan.temporary(product.x.count());
        let aligned =
            Strided { place, offset: 0, strides: vec![terms as isize, 1], ..product.x.clone() };
        map::copy(plan, profile, std::mem::replace(&mut product.x, aligned.clone()), aligned);
    }
    let kernel = weights::kernel(kernel_file!("dots.c"), profile, product.w.dtype);
    launch(plan, profile, kernel, product, terms / weights::CHUNK);
}

/// x and w are in i8, and z is in i32.
pub(super) fn of_bytes(plan: &mut Plan, profile: Profile, mut product: Product) {
    let chunks = product.x.shape[1].div_ceil(BYTES);
    for factor in [&mut product.x, &mut product.w] {
        if !is_in_vectors(factor, BYTES) {
            pack(plan, profile, factor, chunks);
        }
    }
    let kernel = byte_kernel(&[kernel_file!("bytes.h"), kernel_file!("dots.c")], profile);
    launch(plan, profile, kernel, product, chunks);
}

fn byte_kernel(files: &[File], profile: Profile) -> Kernel {
    Kernel::new(files, profile, [Dtype::F32; 2], 1).with_low_precision()
}

/// Replaces a matrix of i8 by a copy whose rows are whole chunks.
fn pack(plan: &mut Plan, profile: Profile, matrix: &mut Strided, chunks: usize) {
    let (rows, terms) = (matrix.shape[0], matrix.shape[1]);
    let place = plan.temporary(rows * chunks * BYTES / Dtype::F32.size());
    let [row_step, term_step] = [0, 1].map(|axis| matrix.strides[axis] as i64);
    let indices = [matrix.offset as i64, rows as i64, row_step, terms as i64, term_step];
    let memory = [matrix.place, place].map(|place| Argument::Memory(place.into()));
    plan.launches.push(Launch {
        kernel: byte_kernel(&[kernel_file!("pack_bytes.c")], profile),
        groups: profile.groups_for(rows * chunks),
        arguments: memory.into_iter().chain(indices.map(|n| Argument::indices([n]))).collect(),
    });
    (matrix.place, matrix.offset, matrix.strides) = (place, 0, vec![(chunks * BYTES) as isize, 1]);
}

fn launch(plan: &mut Plan, profile: Profile, kernel: Kernel, product: Product, chunks: usize) {
    let Product { x, w, z, alpha, beta } = &product;
    let held = if z.shape[0] == 1 { 1 } else { ROWS };
    let teams = z.shape[0].div_ceil(held) * z.shape[1].div_ceil(OUTPUTS);
    // A team is a warp, or several if that is what fills the device.
    let wanted = (profile.units * RESIDENT * profile.threads() / teams).min(chunks).max(WARP);
    let team_bits = wanted.min(profile.threads()).ilog2() as usize;

    let [x_size, w_size] = [x, w].map(|view| view.dtype.size() as i64);
    let operands = Operands::of([x, w, z]);
    let start = [x.offset as i64 * x_size, w.offset as i64 * w_size, z.offset as i64];
    let step = |view: &Strided, axis: usize| view.strides[axis] as i64;
    let rows = Axis { size: z.shape[0], step: [step(x, 0) * x_size, 0, step(z, 0)] };
    let outputs = Axis { size: z.shape[1], step: [0, step(w, 0) * w_size, step(z, 1)] };
    plan.launches.push(Launch {
        kernel: kernel.with("ROWS", held).with("OUTPUTS", OUTPUTS),
        groups: (teams << team_bits).div_ceil(profile.threads()),
        arguments: operands.and([
            Argument::indices(start),
            Argument::indices(rows.indices()),
            Argument::indices(outputs.indices()),
            Argument::index(chunks),
            Argument::index(team_bits),
            Argument::real(Dtype::F32, *alpha),
            Argument::real(Dtype::F32, *beta),
        ]),
    });
}
