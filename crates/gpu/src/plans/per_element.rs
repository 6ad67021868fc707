//! Kernels in which a thread makes one element at a time, with no vectors and no shared memory.

use etalon_core::Dtype;
use etalon_ops::layers::Pooled;
use etalon_ops::random::{PHILOX_KEY_STEPS, PHILOX_MULTIPLIERS};
use etalon_ops::recipe::{Distribution, Pool, Selection, Strided};

use super::walk::{Axis, Operands, X, Y, Z, axes_argument, count, joined, merged};
use crate::launch::{File, Plan, kernel_file};
use crate::{Argument, Kernel, Launch, Profile};

fn kernel(file: File, profile: Profile, dtype: Dtype) -> Kernel {
    Kernel::new(&[file], profile, [dtype.accumulator(); 2], 1)
}

/// The views are x, its extremes and z.
pub(super) fn search(plan: &mut Plan, profile: Profile, views: [&Strided; 3], axes: &[usize]) {
    /// One thread goes through the finds of all parts of an output.
    const MOST_PARTS: usize = 4096;
    let along = |is_searched| {
        Axis::all(views).enumerate().filter(move |(axis, _)| axes.contains(axis) == is_searched)
    };
    let outputs = merged(along(false).map(|(_, axis)| axis), X);
    let terms = joined(along(true).map(|(_, axis)| axis).collect());
    let nearest = |axes: &[Axis]| axes.last().map_or(i64::MAX, |axis| axis.step[X].abs());
    let wanted = profile.either(profile.groups_to_fill() * profile.threads(), profile.units);
    let parts = (wanted / count(&outputs)).min(count(&terms) / 16).clamp(1, MOST_PARTS);
    let found = plan.scratch(Dtype::I64, if parts > 1 { parts * count(&outputs) } else { 1 });
    let operands = Operands::of(views);
    for (merges, items) in [parts, 1].into_iter().enumerate().take(parts) {
        plan.launches.push(Launch {
            kernel: kernel(kernel_file!("search.c"), profile, views[X].dtype)
                .storing(operands.halves),
            groups: profile.groups_for(items * count(&outputs)),
            arguments: operands.and([
                Argument::Memory(found),
                Argument::indices(operands.start),
                axes_argument(&outputs),
                axes_argument(&terms),
                Argument::index(parts),
                Argument::index((nearest(&terms) < nearest(&outputs)).into()),
                Argument::index(merges),
            ]),
        });
    }
}

/// The views are x, the indices and z. The rest are the kernel's last arguments.
pub(super) fn pick(plan: &mut Plan, profile: Profile, views: [&Strided; 3], rest: [i64; 3]) {
    let (operands, all) = (Operands::of(views), merged(Axis::all(views), Z));
    let walk = [Argument::indices(operands.start), axes_argument(&all)];
    plan.launches.push(Launch {
        kernel: kernel(kernel_file!("pick.c"), profile, views[Z].dtype).storing(operands.halves),
        groups: profile.groups_for(count(&all)),
        arguments: operands
            .and(walk.into_iter().chain(rest.map(|index| Argument::indices([index])))),
    });
}

pub(super) fn rank(plan: &mut Plan, profile: Profile, selection: Selection) {
    let Selection { x, outputs: [z, indices], descends } = selection;
    let mut lines = Vec::from_iter(Axis::all([&x, &indices, &z]));
    let (line, kept) = (lines.pop().expect("an axis"), z.shape[z.shape.len() - 1]);
    let operands = Operands::of([&x, &indices, &z]);
    plan.launches.push(Launch {
        kernel: kernel(kernel_file!("rank.c"), profile, x.dtype),
        groups: profile.groups_for(x.count()),
        arguments: operands.and([
            Argument::indices(operands.start),
            axes_argument(&joined(lines)),
            Argument::indices(line.indices()),
            Argument::index(kept),
            Argument::index(descends.into()),
        ]),
    });
}

pub(super) fn philox(
    plan: &mut Plan,
    profile: Profile,
    distribution: Distribution,
    scalars: [f64; 2],
    seed: u64,
    z: &Strided,
) {
    let names = ["FIRST_MULTIPLIER", "SECOND_MULTIPLIER", "LOW_KEY_STEP", "HIGH_KEY_STEP"];
    let constants = names.into_iter().zip([PHILOX_MULTIPLIERS, PHILOX_KEY_STEPS].concat());
    let indices = [z.offset, z.count(), seed as usize, distribution as usize].map(Argument::index);
    let reals = scalars.map(|scalar| Argument::real(z.dtype, scalar));
    plan.launches.push(Launch {
        kernel: constants
            .fold(kernel(kernel_file!("philox.c"), profile, z.dtype), |kernel, (name, value)| {
                kernel.with(name, format!("{value}u"))
            }),
        groups: profile.groups_for((z.count() * z.dtype.size()).div_ceil(16)),
        arguments: [Argument::Memory(z.place.into())]
            .into_iter()
            .chain(indices)
            .chain(reals)
            .collect(),
    });
}

pub(super) fn pool(plan: &mut Plan, profile: Profile, Pool { pooled, windows, x, z, dx }: Pool) {
    let has_winners = dx.is_some() && pooled == Pooled::Largest;
    let winners = plan.scratch(Dtype::I64, if has_winners { z.count() } else { 1 });
    let inner = if dx.as_ref().unwrap_or(&z).strides[1] == 1 { z.shape[1] } else { 1 };
    // In the order of `making` in the kernel.
    let launches = [
        dx.is_none().then_some((&x, &z)),
        has_winners.then_some((&x, &z)),
        dx.as_ref().map(|dx| (dx, dx)),
    ];
    for (making, (x, made)) in
        launches.into_iter().enumerate().filter_map(|(making, views)| Some((making, views?)))
    {
        let slide = |side: usize| {
            let (window, axis) = (windows[side], 2 + side);
            let sizes = [x.shape[axis], z.shape[axis], window.kernel, window.pad, window.stride];
            Argument::indices(
                sizes
                    .map(|size| size as i64)
                    .into_iter()
                    .chain([x, &z].map(|view| view.strides[axis] as i64)),
            )
        };
        let operands = Operands::of([x, x, &z]).with(Y, winners);
        plan.launches.push(Launch {
            kernel: kernel(kernel_file!("pool.c"), profile, z.dtype).storing(operands.halves),
            groups: profile.groups_for(made.count()),
            arguments: operands.and([
                Argument::indices(operands.start),
                axes_argument(&joined(Axis::all([x, x, &z]).take(2).collect())),
                Argument::index(inner),
                slide(0),
                slide(1),
                Argument::index(pooled as usize),
                Argument::index(making),
            ]),
        });
    }
}
