//! From a step to its launches, one file a kernel family.

mod blas;
mod convolve;
mod fold;
mod gemm;
mod map;
mod walk;

use etalon_core::{Dtype, Result, Step};
use etalon_ops::accumulation::Reduction;
use etalon_ops::pairwise::{Pairwise, Second};
use etalon_ops::transform::Transform;

use crate::Profile;
use crate::launch::Plan;

pub(crate) fn plan(step: &Step, profile: Profile) -> Result<Plan> {
    if !step.operands().first().is_some_and(|first| [Dtype::F32, Dtype::F64].contains(&first.dtype))
    {
        return blas::plan(profile, step);
    }
    let transform = |function| {
        let Transform { x, z } = Transform::read(step)?;
        Ok(map::plan(profile, function, Pairwise { x, y: Second::Scalar(0.0), z }))
    };
    let pairwise = |function| Ok(map::plan(profile, function, Pairwise::read(step)?));
    match step.op() {
        "sigmoid" => transform("splat(1) / (splat(1) + exp(-a))"),
        "add" => pairwise("a + b"),
        "less" => pairwise("less(a, b)"),
        "sum" => Ok(fold::sum(profile, &Reduction::read(step)?, 1.0)),
        "mean" => {
            Reduction::read(step).map(|all| fold::sum(profile, &all, 1.0 / all.terms() as f64))
        }
        "convolve" => convolve::plan(profile, step),
        _ => blas::plan(profile, step),
    }
}
