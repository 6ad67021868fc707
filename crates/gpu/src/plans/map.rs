//! A function of each element of up to three inputs.

use etalon_core::Dtype;
use etalon_ops::recipe::{Function, Map, Strided};

use super::walk::{
    Axis, BATCH, Split, Z, axes_argument, count, half_of, merged, team_for, usable_width,
};
use crate::launch::{Plan, c_type, kernel_file};
use crate::{Argument, Kernel, Launch, Profile, Tiles};

/// Less is not worth a core's waking up.
const LEAST_FOR_A_CORE: usize = 1 << 14;
/// `LINE_STEP` for inputs of which each is consecutive or broadcast.
const BROADCASTS: &str = "{line.step.x!=0,line.step.y!=0,1,line.step.w!=0}";

/// Its `FAMILY` in `functions.h`.
fn family(function: Function) -> usize {
    use Function::*;
    match function {
        Sqrt | Reciprocal | Divide | Exp | Sigmoid | ExpScale | SwiGlu | RootScale => 1,
        Log | Sin | Cos | Atan | Tanh | Pow | Damp | Erf | Gelu | GeluSlope => 2,
        _ => 0,
    }
}

/// z = x, where each is in f32 or in half precision.
pub(super) fn copy(plan: &mut Plan, profile: Profile, x: Strided, z: Strided) {
    let map = Map { function: Function::Copy, inputs: vec![x], scalars: [0.0; 3], z };
    add_to(plan, profile, Dtype::F32, map);
}

pub(super) fn add_to(
    plan: &mut Plan,
    profile: Profile,
    dtype: Dtype,
    Map { function, inputs, scalars, z }: Map,
) {
    // The kernel is given z again for each input that it lacks.
    let input = |index: usize| inputs.get(index).unwrap_or(&z);
    let all = [input(0), input(1), &z, input(2)];
    let mut rows = merged(Axis::all(all), Z);
    let (line, start) = (rows.pop().unwrap_or(Axis::ONE), all.map(|view| view.offset as i64));
    let halves = all.map(half_of);
    let narrowest = halves[Z].filter(|_| !halves.contains(&None));
    let width = usable_width(profile, profile.width_as(narrowest, dtype), start, &rows, line);
    let team = team_for(profile, line.size, width * BATCH);
    // A GPU does best when each thread takes one batch and ends; a CPU, with a few long stretches.
    let pieces = profile.either(
        count(&rows) * line.size.div_ceil(team * width * BATCH),
        (z.count() / LEAST_FOR_A_CORE).min(profile.groups_to_fill()),
    );
    let split = Split::new(pieces, count(&rows), line.size, team, width);
    let widened = |view: &Strided| half_of(view).map_or(view.dtype, |_| dtype);
    let (out, third) = (widened(&z), inputs.get(2).map_or(dtype, widened));
    let is_usual = out == dtype && third == dtype;
    let mut steps = line.step_macro([1; 4], if is_usual { width } else { 1 });
    let is_strided = line.step[Z] != 1 || line.step.iter().any(|step| ![0, 1].contains(step));
    if profile.tiles == Tiles::Gpu && width > 1 && line.step != [1; 4] && !is_strided {
        // With no strided loads to allow for, the kernel is a quarter as long.
        steps = BROADCASTS.to_owned();
    }
    // A costly function hides the wait for memory, as do the many loads of a strided vector of halves.
    // Either would be compiled once for each vector of a batch.
    let is_batched = family(function) < 2 && !(is_strided && halves != [None; 4]);
    let memory = all.map(|view| Argument::Memory(view.place.into()));
    let walk = [
        Argument::indices(start),
        axes_argument(&rows),
        Argument::indices(line.indices()),
        split.argument(),
        Argument::index(function as usize),
        Argument::index(inputs.len()),
    ];
    plan.launches.push(Launch {
        kernel: Kernel::new(
            &[kernel_file!("functions.h"), kernel_file!("map.c")],
            profile,
            [dtype, out],
            width,
        )
        .storing(halves)
        .with("THIRD", c_type(third))
        .with("FAMILY", family(function))
        .with("BATCH", if is_batched { profile.either(BATCH, 1) } else { 1 })
        .with("LINE_STEP", steps),
        groups: (split.pieces() * team).div_ceil(profile.threads()),
        arguments: memory
            .into_iter()
            .chain(walk)
            .chain(scalars.map(|scalar| Argument::real(dtype, scalar)))
            .collect(),
    });
}
