//! From a stage of a recipe to its launches.

use etalon_core::Dtype;
use etalon_ops::recipe::Stage;

use super::fold::Fold;
use super::{correlate, map, per_element};
use crate::Profile;
use crate::launch::Plan;

/// The dtype is the one that the recipe computes in.
pub(super) fn add_to(plan: &mut Plan, profile: Profile, dtype: Dtype, stage: Stage) {
    match stage {
        Stage::Map(map) => map::add_to(plan, profile, dtype, map),
        Stage::Fold(fold) => Fold::from(fold).add_to(plan, profile),
        Stage::Correlation(correlation) => correlate::add_to(plan, profile, *correlation),
        Stage::Pool(pool) => per_element::pool(plan, profile, *pool),
        Stage::Selection(selection) => per_element::rank(plan, profile, *selection),
        Stage::Search { x, extremes, z, axes } => {
            per_element::search(plan, profile, [&x, &extremes, &z], &axes)
        }
        Stage::Gather { x, indices, step, choices, z, subtracts } => {
            let rest = [step as i64, choices as i64, subtracts.into()];
            per_element::pick(plan, profile, [&x, &indices, &z], rest);
        }
        Stage::Random { distribution, scalars, seed, z } => {
            per_element::philox(plan, profile, distribution, scalars, seed, &z);
        }
    }
}
