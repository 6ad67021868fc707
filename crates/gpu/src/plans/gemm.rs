//! The product of two real matrices.

use super::fold::Fold;
use super::walk::{Axis, X, Y, Z, is_aligned};
use crate::launch::{Plan, Storage, kernel_file};
use crate::{Argument, Kernel, Launch, Profile, Tiles};

/// With no more outputs than this, nearly all of any tile would lie outside C.
const FEW_OUTPUTS: usize = 64;
/// The kernels count the terms of a part in 32 bits.
const MOST_TERMS: usize = 1 << 30;

/// What a product may leave out, as `gemm.h` says.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Zeros {
    /// For A, B and C.
    pub(super) sides: [i64; 3],
    pub(super) parts: usize,
}

/// The fold keeps the rows and the columns of C, in that order, and sums one axis.
pub(super) fn add_to(plan: &mut Plan, profile: Profile, product: Fold, zeros: Zeros) {
    let [m, n, _] = axes(&product).map(|axis| axis.size);
    let rest = match profile.tiles {
        _ if m.min(n) <= 1 || m * n <= FEW_OUTPUTS => Some(product),
        Tiles::Gpu => through_shared_memory(plan, profile, product, zeros),
        Tiles::Cpu => in_registers(plan, profile, product, zeros),
    };
    if let Some(rest) = rest {
        rest.add_to(plan, profile);
    }
}

/// m, n and k.
fn axes(product: &Fold) -> [Axis; 3] {
    [product.kept[0], product.kept[1], product.summed[0]]
}

/// The size of the pieces that m, n and k are cut into.
#[derive(Clone, Copy)]
struct Cut([usize; 3]);

impl Cut {
    /// Blocks of C of this size, and as many parts of k as bring the pieces up to `wanted`, if each
    /// still has a few times `depth` terms.
    fn new(product: &Fold, [rows, columns]: [usize; 2], wanted: usize, depth: usize) -> Cut {
        let [m, n, k] = axes(product).map(|axis| axis.size);
        let parts = (wanted / (m.div_ceil(rows) * n.div_ceil(columns))).min(k / (8 * depth)).max(1);
        Cut([rows, columns, k.div_ceil(parts).next_multiple_of(depth).min(MOST_TERMS)])
    }

    /// How many pieces there are of m, n and k.
    fn counts(self, product: &Fold) -> [usize; 3] {
        std::array::from_fn(|index| axes(product)[index].size.div_ceil(self.0[index]))
    }

    /// The three pointers, the `Product`, one more argument, alpha and beta.
    fn arguments(
        self,
        product: &Fold,
        zeros: Zeros,
        own: Argument<Storage>,
    ) -> Vec<Argument<Storage>> {
        let (Cut([rows, columns, terms]), [down, across, parts]) = (self, self.counts(product));
        let (axes, Fold { dtype, operands, alpha, beta, .. }) = (axes(product), product);
        let cut = [down, across, rows, columns, parts, terms, axes[0].size * axes[1].size];
        let all = operands.start.into_iter().chain(axes.into_iter().flat_map(Axis::indices));
        let all = Argument::indices(
            all.chain(cut.map(|size| size as i64)).chain(zeros.sides).chain([zeros.parts as i64]),
        );
        operands.and([all, own, Argument::real(*dtype, *alpha), Argument::real(*dtype, *beta)])
    }
}

fn through_shared_memory(
    plan: &mut Plan,
    profile: Profile,
    mut product: Fold,
    zeros: Zeros,
) -> Option<Fold> {
    let width = profile.width(product.dtype);
    let tiled = |held: usize| {
        // Two of the large tiles fill a multiprocessor, or four of the small.
        let cut = Cut::new(&product, [16 * width * held; 2], profile.units * 4 / held, 16 / held);
        let waves = cut.counts(&product).iter().product::<usize>().div_ceil(profile.units);
        // For each multiply-add, the small tile loads twice as much from shared memory.
        (waves * cut.0.iter().product::<usize>() * if held == 1 { 3 } else { 2 }, held, cut)
    };
    let (_, held, cut) = std::cmp::min_by_key(tiled(1), tiled(2), |choice| choice.0);
    let counts = cut.counts(&product);
    let rest = product.divert(plan, counts[2]);

    let ([m, n, k], start) = (axes(&product), product.operands.start);
    let is_whole = |which: usize, line: Axis, other: Axis| {
        line.step[which] == 1
            && line.size.is_multiple_of(width)
            && is_aligned(start, &[other], which, width)
    };
    // Whether A and B are read along k, if both can be read in whole vectors.
    let along_k = |which, own| {
        [true, false]
            .into_iter()
            .find(|&along| if along { is_whole(which, k, own) } else { is_whole(which, own, k) })
    };
    let whole = along_k(X, m).zip(along_k(Y, n));
    let [a_along_k, b_along_k] = match whole {
        Some((a, b)) => [a, b].map(|along| along.to_string()),
        None => ["(p.k.step.x == 1)", "(p.k.step.y == 1)"].map(str::to_owned),
    };
    let c_is_aligned = n.step[Z] == 1 && is_aligned(start, &[m], Z, width);
    let files = [kernel_file!("gemm.h"), kernel_file!("gemm_shared.c")];
    plan.launches.push(Launch {
        kernel: Kernel::new(&files, profile, [product.dtype; 2], width)
            .with("HELD", held)
            .with("A_ALONG_K", a_along_k)
            .with("B_ALONG_K", b_along_k)
            .with("ALL_WHOLE", whole.is_some()),
        groups: counts.iter().product(),
        arguments: cut.arguments(&product, zeros, Argument::index(c_is_aligned.into())),
    });
    rest
}

fn in_registers(
    plan: &mut Plan,
    profile: Profile,
    mut product: Fold,
    zeros: Zeros,
) -> Option<Fold> {
    const ROWS: usize = 6;
    const DEPTH: usize = 256;
    /// A packed slab of B stays in any second-level cache.
    const SLAB_BYTES: usize = 256 << 10;
    // Processors with 64-byte registers have 32 of them, and the others 16.
    let held = if profile.vector_bytes == 64 { 4 } else { 2 };
    let (width, [m, n, _]) = (profile.width(product.dtype), axes(&product).map(|axis| axis.size));
    let across = n.div_ceil(SLAB_BYTES / DEPTH / product.dtype.size());
    let columns = n.div_ceil(across).next_multiple_of(held * width);
    // Each block packs its columns anew, so rows are cut only as far as evens out the cores' shares.
    let is_even = |down: &usize| {
        let blocks = down * n.div_ceil(columns);
        8 * blocks >= 7 * blocks.next_multiple_of(profile.units)
    };
    let most_down = m.div_ceil(8 * ROWS);
    let down = (1..most_down).find(is_even).unwrap_or(most_down);
    let cut = Cut::new(
        &product,
        [m.div_ceil(down).next_multiple_of(ROWS), columns],
        profile.units,
        DEPTH,
    );
    let counts = cut.counts(&product);
    let rest = product.divert(plan, counts[2]);

    let groups = profile.groups_to_fill().min(counts.iter().product());
    let packed = plan.scratch(product.dtype, groups * DEPTH * columns);
    let files = [kernel_file!("gemm.h"), kernel_file!("gemm_registers.c")];
    plan.launches.push(Launch {
        kernel: Kernel::new(&files, profile, [product.dtype; 2], width)
            .with("ROWS", ROWS)
            .with("HELD", held)
            .with("DEPTH", DEPTH),
        groups,
        arguments: cut.arguments(&product, zeros, Argument::Memory(packed)),
    });
    rest
}
