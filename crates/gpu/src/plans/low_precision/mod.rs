//! Steps with operands in f16, bf16, i8 or a block format.
//!
//! The step is read as if those were f32, which gives its passes over memory. Each pass then gets an
//! operand itself if its kernel can convert it, and otherwise a copy in f32.

mod copies;
mod dots;
mod pass;
mod product;
mod weights;

use etalon_core::{BufferId, Dtype, Result, Step};
use etalon_ops::recipe::Recipe;
use etalon_ops::widening;

use self::copies::Pair;
use self::pass::Pass;
use crate::Profile;
use crate::launch::Plan;
use crate::plans::convolve;

pub(super) fn plan(profile: Profile, step: &Step) -> Result<Plan> {
    let mut pairs = Vec::new();
    for own in step.operands() {
        pairs.push(Pair::new(own, BufferId(pairs.len()))?);
    }
    let operands = pairs.iter().map(|pair| pair.wide.clone()).collect();
    let (dtype, mut passes, temporaries) = widening::prepare(step, operands, |wide| {
        Ok(match Recipe::read(wide)? {
            Some(Recipe { dtype, stages, temporaries }) => {
                let passes = stages.into_iter().flat_map(|stage| Pass::of_stage(stage, step));
                (dtype, passes.collect(), temporaries)
            }
            None if wide.op() == "convolve" => {
                (Dtype::F32, vec![Pass::Convolve(convolve::read(wide)?)], Vec::new())
            }
            None => (Dtype::F32, Vec::from_iter(Pass::of_blas(wide, step)?), Vec::new()),
        })
    })?;

    let mut plan = Plan::default();
    for elements in temporaries {
        plan.scratch(dtype, elements);
    }
    while !passes.is_empty() {
        let mut pass = passes.remove(0);
        for mut access in pass.accesses(dtype) {
            let Some(index) = access.operand() else { continue };
            let mut later = passes.iter_mut().flat_map(|pass| pass.accesses(dtype));
            let is_needed_wide = later
                .any(|later| later.operand() == Some(index) && (later.reads || !later.converts));
            pairs[index].place(&mut plan, profile, &mut access, is_needed_wide);
        }
        let taken = plan.taken;
        pass.add_to(&mut plan, profile, dtype);
        plan.taken = taken;
    }
    pairs.iter().for_each(|pair| pair.finish(&mut plan, profile));
    Ok(plan)
}
