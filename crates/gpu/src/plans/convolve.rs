//! The full convolution of two signals.

use etalon_core::{Error, Result, Step};
use etalon_ops::recipe::Strided;

use super::walk::Operands;
use crate::launch::{Plan, kernel_file};
use crate::{Argument, Kernel, Launch, Profile};

/// The vectors of outputs that a thread makes.
const HELD: usize = 4;

/// The longer signal, the shorter one, and z.
pub(super) fn read(step: &Step) -> Result<[Strided; 3]> {
    let mut all = [step.operand("x")?, step.operand("y")?, step.operand("z")?];
    if let Some(strided) = all.iter().find(|operand| !operand.is_contiguous()) {
        return Err(Error::unsupported(format!("no convolve with gaps in `{}`", strided.name)));
    }
    // With the shorter one as the taps, more of them are shared by all outputs of a thread.
    all[..2].sort_by_key(|operand| std::cmp::Reverse(operand.count()));
    Ok(all.map(Strided::from))
}

pub(super) fn add_to(plan: &mut Plan, profile: Profile, [x, y, z]: [Strided; 3]) {
    let operands = Operands::of([&x, &y, &z]);
    // Each tap shifts the window by one element, so its vectors cannot stay aligned.
    let width = profile.either(1, profile.width(x.dtype));
    plan.launches.push(Launch {
        kernel: Kernel::new(&[kernel_file!("convolve.c")], profile, [x.dtype; 2], width)
            .with("HELD", HELD),
        groups: z.count().div_ceil(profile.threads() * HELD * width),
        arguments: operands.and([
            Argument::indices(operands.start),
            Argument::index(x.count()),
            Argument::index(y.count()),
        ]),
    });
}
