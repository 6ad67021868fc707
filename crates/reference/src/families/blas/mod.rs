//! Routines of BLAS.

mod measure;
mod product;
mod rotation;
mod vectors;

use etalon_core::{Result, Step};
use etalon_ops::blas::{self, Routine, Scalar};

use self::product::Product;
pub use self::product::Solve;
pub use self::rotation::{Identity, Rotation};
use crate::{Claim, Expected, Math, Output, Reference};

/// Values that are known at the outset.
struct Known(Vec<Expected>);

impl Reference for Known {
    fn elements(&self, start: usize, expected: &mut [Expected]) {
        expected.copy_from_slice(&self.0[start..][..expected.len()]);
    }
}

pub(super) fn claim<'a>(step: &Step, math: Math, buffers: &[&'a [u8]]) -> Result<Claim<'a>> {
    let only = |reference: Box<dyn Reference + 'a>| Claim::Elements(vec![reference]);
    Ok(match Routine::read(step)? {
        Routine::Nothing => {
            let unchanged = |output: Output| -> Box<dyn Reference> {
                let values = output.with_values(buffers, |array| array.to_vec());
                Box::new(Known(values.into_iter().map(Expected::exactly).collect()))
            };
            Claim::Elements(Output::all(step).into_iter().map(unchanged).collect())
        }
        Routine::Vectors(change, _) => Claim::Elements(vectors::references(step, change, buffers)?),
        Routine::Measure(measure, _) => {
            only(Box::new(Known(vec![measure::expected(measure, step.operand("x")?, buffers)])))
        }
        Routine::Rotg(_) | Routine::Rotmg(_) => Claim::Identities(Rotation::new(step, buffers)),
        Routine::Dot(product)
        | Routine::MatrixVector(product)
        | Routine::Update(product)
        | Routine::MatrixMatrix(product) => only(Box::new(Product::new(&product, math, buffers)?)),
        Routine::TriangleVector(problem) | Routine::TriangleMatrix(problem) => match problem.solves
        {
            true => Claim::Residual(Solve::new(problem, math, buffers)?),
            false => {
                let product = blas::Product {
                    terms: vec![problem.term(problem.b)],
                    beta: Scalar::ZERO,
                    c: problem.b,
                };
                only(Box::new(Product::new(&product, math, buffers)?))
            }
        },
    })
}
