//! A function of each element, or of each pair.

use etalon_ops::pairwise::{Pairwise, Second};

use super::walk::{
    Axis, BATCH, Operands, Split, Z, axes_argument, count, merged, team_for, usable_width,
};
use crate::launch::{Plan, kernel_file};
use crate::{Argument, Kernel, Launch, Profile};

/// Less is not worth a core's waking up.
const LEAST_FOR_A_CORE: usize = 1 << 14;

/// `function` is an expression of the vectors `a` and `b`.
pub(super) fn plan(profile: Profile, function: &str, step: Pairwise) -> Plan {
    let (x, z) = (&step.x, step.output());
    let (y, scalar) = match &step.y {
        Second::Array(y) => (Some(y), 0.0),
        Second::Scalar(scalar) => (None, *scalar),
    };
    if z.count() == 0 {
        return Plan::default();
    }
    let all = [x, y.unwrap_or(x), z];
    let axis = |(index, &size): (usize, &usize)| Axis {
        size,
        step: all.map(|operand| operand.strides[index] as i64),
    };
    let mut rows = merged(z.shape.iter().enumerate().map(axis), Z);
    let line = rows.pop().unwrap_or(Axis::ONE);
    let operands = Operands::of(all);
    let width = usable_width(profile, profile.width(x.dtype), operands.start, &rows, line);
    let team = team_for(profile, line.size, width * BATCH);
    // A GPU does best when each thread takes one batch and ends; a CPU, with a few long stretches.
    let pieces = profile.either(
        count(&rows) * line.size.div_ceil(team * width * BATCH),
        (z.count() / LEAST_FOR_A_CORE).min(profile.groups_to_fill()),
    );
    let split = Split::new(pieces, count(&rows), line.size, team, width);
    let launch = Launch {
        kernel: Kernel::new(&[kernel_file!("map.c")], profile, [x.dtype, z.dtype], width)
            .with("BATCH", profile.either(BATCH, 1))
            .with("LINE_STEP", line.step_macro([1, 1, 1]))
            .with("FUNCTION", function),
        groups: (split.pieces() * team).div_ceil(profile.threads()),
        arguments: operands.and([
            Argument::indices(operands.start),
            axes_argument(&rows),
            Argument::indices(line.indices()),
            split.argument(),
            Argument::index(y.is_some().into()),
            Argument::real(x.dtype, scalar),
        ]),
    };
    Plan { launches: vec![launch], ..Plan::default() }
}
