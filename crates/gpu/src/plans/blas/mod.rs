//! All of BLAS, from a few kernels over views.

mod level1;
mod level2;
mod level3;
mod placed;

use etalon_core::{Result, Step};
use etalon_ops::blas::{Routine, Scalar};

use self::placed::Placed;
use crate::Profile;
use crate::launch::Plan;

/// A plan in the making.
struct Planner {
    plan: Plan,
    profile: Profile,
}

pub(super) fn plan(profile: Profile, step: &Step) -> Result<Plan> {
    let mut planner = Planner { plan: Plan::default(), profile };
    match Routine::read(step)? {
        Routine::Nothing => {}
        Routine::Vectors(change, both) => planner.vectors(change, both),
        Routine::Measure(measure, [x, result]) => planner.measure(measure, x, result),
        Routine::Rotg([a, b, c, s]) => planner.rotation([a, b, c, s, s], false),
        Routine::Rotmg(all) => planner.rotation(all, true),
        Routine::Dot(product) | Routine::MatrixVector(product) | Routine::MatrixMatrix(product)
            if product.terms.is_empty() =>
        {
            planner.scale(product.c.into(), product.beta)
        }
        Routine::Dot(product) => planner.dot(product.terms[0], product.c),
        Routine::MatrixVector(product) => {
            planner.matrix_vector(product.terms[0], product.beta, product.c)
        }
        Routine::Update(product) => planner.update(product),
        Routine::MatrixMatrix(product) => planner.matrix_matrix(product, step)?,
        Routine::TriangleVector(problem) | Routine::TriangleMatrix(problem) if problem.solves => {
            planner.solve(problem.on_the_left())
        }
        Routine::TriangleVector(problem) => {
            planner.matrix_vector(problem.term(problem.b), Scalar::ZERO, problem.b)
        }
        Routine::TriangleMatrix(problem) => planner.triangle_matrix(problem),
    }
    Ok(planner.plan)
}

impl Planner {
    /// Scratch memory that is asked for within `part` is used again after it.
    fn scoped(&mut self, part: impl FnOnce(&mut Planner)) {
        let taken = self.plan.taken;
        part(self);
        self.plan.taken = taken;
    }

    fn scale(&mut self, target: Placed, factor: Scalar) {
        self.assign(Scalar::ZERO, (target, 0), factor, target);
    }
}
