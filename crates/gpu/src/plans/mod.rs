//! From a step to its launches, one file a kernel family.

mod blas;
mod convolve;
mod correlate;
mod fold;
mod gemm;
mod low_precision;
mod map;
mod per_element;
mod stage;
mod walk;

use etalon_core::{Result, Step};
use etalon_ops::quantised::is_quantised;
use etalon_ops::recipe::Recipe;

use crate::Profile;
use crate::launch::Plan;

pub(crate) fn plan(step: &Step, profile: Profile) -> Result<Plan> {
    let is_narrow = step.operands().iter().any(|operand| operand.dtype.is_low_precision());
    if is_narrow && !is_quantised(step.op()) {
        return low_precision::plan(profile, step);
    }
    let mut plan = Plan::default();
    if step.op() == "convolve" {
        convolve::add_to(&mut plan, profile, convolve::read(step)?);
        return Ok(plan);
    }
    let Some(Recipe { dtype, stages, temporaries }) = Recipe::read(step)? else {
        return blas::plan(profile, step);
    };
    for &elements in &temporaries {
        plan.scratch(dtype, elements);
    }
    for stage in stages {
        plan.taken = temporaries.len();
        stage::add_to(&mut plan, profile, dtype, stage);
    }
    Ok(plan)
}
