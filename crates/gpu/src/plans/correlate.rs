//! Convolutions, dense layers and batches of products.

use etalon_ops::recipe::Correlation;

use super::fold::{Fold, How};
use super::gemm::{self, Zeros};
use super::map;
use super::walk::{Axis, Operands, X, Y, Z, count, merged};
use crate::launch::{Plan, kernel_file};
use crate::{Argument, Kernel, Launch, Profile};

/// With its steps in the image, the filter and z, and along the image's height and width.
type Reach = Axis<5>;

/// With fewer filters or pixels than this in a group, nearly all of a tile would lie outside z.
const FEW: usize = 4;

pub(super) fn add_to(plan: &mut Plan, profile: Profile, correlation: Correlation) {
    let Correlation { image, filter, z, slides, .. } = &correlation;
    // Where no tap leaves the image, positions along that side do not matter, and more axes merge.
    let counted = [0, 1].map(|side| i64::from(correlation.leaves_image(side)));
    let [x_steps, y_steps, z_steps] =
        [image, filter, z].map(|view| Vec::from_iter(view.strides.iter().map(|&step| step as i64)));
    let sliding = |axis: usize, by: isize, [y, z]: [i64; 2]| {
        let mut step = [by as i64 * x_steps[axis], y, z, 0, 0];
        step[axis] = by as i64 * counted[axis - 3];
        step
    };
    let pixels = [3, 4].map(|axis| Reach {
        size: z.shape[axis],
        step: sliding(axis, slides[axis - 3].stride, [0, z_steps[axis]]),
    });
    let taps = [3, 4].map(|axis| Reach {
        size: filter.shape[axis],
        step: sliding(axis, slides[axis - 3].dilation, [y_steps[axis], 0]),
    });
    let reach = |size, [x, y, z]: [i64; 3]| Reach { size, step: [x, y, z, 0, 0] };
    let pixels =
        merged(pixels.into_iter().chain([reach(z.shape[1], [x_steps[1], 0, z_steps[1]])]), Z);
    let terms =
        merged(taps.into_iter().chain([reach(filter.shape[2], [x_steps[2], y_steps[2], 0])]), X);
    let filters = reach(z.shape[2], [0, y_steps[1], z_steps[2]]);
    let groups = reach(z.shape[0], [x_steps[0], y_steps[0], z_steps[0]]);

    let [top, left] = [3, 4].map(|axis| sliding(axis, slides[axis - 3].start, [0; 2]));
    let mut operands = Operands::of([image, filter, z]);
    operands.start[X] += top[X] + left[X];
    let mut fold = Fold {
        dtype: z.dtype,
        operands,
        how: How::DOT,
        kept: Vec::new(),
        summed: Vec::new(),
        alpha: 1.0,
        beta: 0.0,
    };
    if groups.size == 1 && counted == [0; 2] && pixels.len().max(terms.len()) <= 1 {
        let only = |axes: &[Reach]| axes.first().map_or(Axis::ONE, |&axis| in_memory(axis));
        (fold.kept, fold.summed) = (vec![only(&pixels), in_memory(filters)], vec![only(&terms)]);
        // Its vectors lie along the rows of C.
        if fold.kept[0].step[Z] == 1 {
            fold.swap_inputs();
            fold.kept.reverse();
        }
        gemm::add_to(plan, profile, fold, Zeros::default());
    } else {
        let limits =
            [0, 1].map(|side| if counted[side] == 0 { 1 } else { image.shape[3 + side] as i64 });
        Sliding { fold, corner: [top[3], left[4]], limits, pixels, terms, filters, groups }
            .add_to(plan, profile);
    }
    correlation.finishing().into_iter().for_each(|each| map::add_to(plan, profile, z.dtype, each));
}

fn in_memory(Axis { size, step }: Reach) -> Axis {
    Axis { size, step: [step[X], step[Y], step[Z]] }
}

/// So many axes, the innermost first.
fn inner_first(axes: &[Reach], len: usize) -> Vec<Reach> {
    axes.iter().rev().copied().chain(std::iter::repeat(Axis::ONE)).take(len).collect()
}

/// A correlation that is no product of two matrices.
struct Sliding {
    /// Its operands. If it is cut into parts, this adds them up.
    fold: Fold,
    /// Where the first tap of the first pixel is, and the size of the image.
    corner: [i64; 2],
    limits: [i64; 2],
    pixels: Vec<Reach>,
    terms: Vec<Reach>,
    filters: Reach,
    groups: Reach,
}

impl Sliding {
    fn add_to(self, plan: &mut Plan, profile: Profile) {
        let Sliding { mut fold, corner, limits, pixels, terms, filters, groups } = self;
        let (dtype, terms) = (fold.dtype, inner_first(&terms, 3));
        let mut outputs = [inner_first(&pixels, 3), vec![filters, groups]].concat();
        let files = |file| [kernel_file!("correlate.h"), file];
        let is_tiled = count(&pixels).min(filters.size) >= FEW;
        // The kernel, how many groups whole sums take, and the number and size of what parts are made of.
        let (kernel, blocks, pieces, piece) = if is_tiled {
            let width = profile.width(dtype);
            let (side, stack, rows, depth) = profile.either((16, 1, 4, 16), (1, 8, 6, 32));
            let held = profile.either(4 / width, if profile.vector_bytes == 64 { 4 } else { 2 });
            let macros = [
                ("SIDE", side),
                ("STACK", stack),
                ("ROWS", rows),
                ("HELD", held),
                ("DEPTH", depth),
            ];
            let kernel =
                Kernel::new(&files(kernel_file!("correlate_tiled.c")), profile, [dtype; 2], width);
            let blocks = count(&pixels).div_ceil(side * stack * rows)
                * filters.size.div_ceil(side * held * width);
            (
                macros.into_iter().fold(kernel, |kernel, (name, value)| kernel.with(name, value)),
                blocks * groups.size,
                count(&terms),
                1,
            )
        } else {
            // Neighbouring threads read neighbouring elements of the image.
            outputs.sort_by_key(|axis| axis.step[X].abs());
            let kernel =
                Kernel::new(&files(kernel_file!("correlate_direct.c")), profile, [dtype; 2], 1);
            (kernel, count(&outputs).div_ceil(profile.threads()), count(&terms[1..]), terms[0].size)
        };
        // Few outputs with long sums, as the weights' gradient has, are cut along their terms.
        let wanted = profile.units * profile.either(4, 1);
        let each = pieces.div_ceil((wanted / blocks).min(pieces * piece / 128).clamp(1, pieces));
        let parts = pieces.div_ceil(each);
        fold.kept = outputs.iter().rev().map(|&axis| in_memory(axis)).collect();
        let rest = fold.divert(plan, parts);
        outputs
            .iter_mut()
            .rev()
            .zip(&fold.kept)
            .for_each(|(axis, diverted)| axis.step[Z] = diverted.step[Z]);

        let axes = terms.iter().chain(&outputs).flat_map(|axis| axis.indices());
        let cut = [parts, each, count(&outputs)].map(|size| size as i64);
        let all =
            fold.operands.start.into_iter().chain(corner).chain(limits).chain(axes).chain(cut);
        let groups =
            if is_tiled { parts * blocks } else { profile.groups_for(parts * count(&outputs)) };
        plan.launches.push(Launch {
            kernel,
            groups,
            arguments: fold.operands.and([Argument::indices(all)]),
        });
        if let Some(rest) = rest {
            rest.add_to(plan, profile);
        }
    }
}
