//! From a step to its launches, one file a kernel family.

mod blas;
mod convolve;
mod correlate;
mod fold;
mod gemm;
mod map;
mod per_element;
mod walk;

use etalon_core::{Result, Step};
use etalon_ops::recipe::{Recipe, Stage};

use self::fold::Fold;
use crate::Profile;
use crate::launch::Plan;

pub(crate) fn plan(step: &Step, profile: Profile) -> Result<Plan> {
    let Some(Recipe { dtype, stages, temporaries }) = Recipe::read(step)? else {
        return if step.op() == "convolve" {
            convolve::plan(profile, step)
        } else {
            blas::plan(profile, step)
        };
    };
    let mut plan = Plan::default();
    for &elements in &temporaries {
        plan.scratch(dtype, elements);
    }
    for stage in stages {
        let plan = &mut plan;
        plan.taken = temporaries.len();
        match stage {
            Stage::Map(map) => map::add_to(plan, profile, dtype, map),
            Stage::Fold(fold) => Fold::from(fold).add_to(plan, profile),
            Stage::Correlation(correlation) => correlate::add_to(plan, profile, *correlation),
            Stage::Pool(pool) => per_element::pool(plan, profile, *pool),
            Stage::Search { x, extremes, z, axes } => {
                per_element::search(plan, profile, [&x, &extremes, &z], &axes)
            }
            Stage::Gather { x, indices, step, choices, z, subtracts } => {
                per_element::pick(
                    plan,
                    profile,
                    [&x, &indices, &z],
                    [step as i64, choices as i64, subtracts.into()],
                );
            }
            Stage::Random { distribution, scalars, seed, z } => {
                per_element::philox(plan, profile, distribution, scalars, seed, &z);
            }
        }
    }
    Ok(plan)
}
