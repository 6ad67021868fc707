//! Any array op or layer as a few stages of a few kinds, for backends that compute.
//!
//! A backend that implements each [`Stage`] has them all. It may still give any op a kernel of its own.

mod array;
mod attention;
mod correlation;
mod layers;
mod movement;
mod quantised;
mod stage;
mod strided;
mod transformer;

use etalon_core::{Dtype, Result, Step};

pub use self::correlation::{Correlation, Slide};
pub use self::stage::{Combine, Distribution, Fold, Function, Map, Pool, Selection, Stage, Term};
pub use self::strided::{Place, Strided};

/// How to compute a step in f32 or f64.
#[derive(Clone, Debug)]
pub struct Recipe {
    /// What it computes in, and what its temporaries hold.
    pub dtype: Dtype,
    /// In order. None has an empty output.
    pub stages: Vec<Stage>,
    /// The elements of each piece of memory that they pass results through.
    pub temporaries: Vec<usize>,
}

impl Recipe {
    /// Reads a step; none if it is of BLAS, or of no op that has a recipe.
    pub fn read(step: &Step) -> Result<Option<Recipe>> {
        let Some(dtype) = Recipe::dtype_of(step) else { return Ok(None) };
        let mut recipe = Recipe { dtype, stages: Vec::new(), temporaries: Vec::new() };
        let is_known = recipe.array(step)?
            || recipe.movement(step)?
            || recipe.layer(step)?
            || recipe.transformer(step)?
            || recipe.quantised(step)?;
        Ok(is_known.then_some(recipe))
    }

    /// The real dtype that a step computes in: that of its first operand, or else of a cast's output.
    /// A quantised op has its own.
    pub fn dtype_of(step: &Step) -> Option<Dtype> {
        let candidates = step.operands().iter().take(1 + usize::from(step.op() == "cast"));
        let own = candidates.map(|operand| operand.dtype).find(|dtype| dtype.is_real());
        own.or_else(|| quantised::dtype_of(step.op()))
    }

    /// New memory of this shape, whose axes lie in the same order.
    fn temporary(&mut self, like: &Strided) -> Strided {
        self.temporaries.push(like.count());
        let place = Place::Temporary(self.temporaries.len() - 1);
        Strided { place, dtype: self.dtype, offset: 0, is_constant: false, ..like.compact() }
    }

    /// New memory of this shape, but with one element along these axes.
    fn reduced(&mut self, like: &Strided, axes: &[usize]) -> Strided {
        self.temporary(&axes.iter().fold(like.clone(), |x, &axis| x.part(axis, 0, 1, 1)))
    }

    /// Inputs are broadcast to the shape of z.
    fn map(&mut self, function: Function, inputs: &[&Strided], scalars: &[f64], z: &Strided) {
        let inputs = inputs.iter().map(|input| input.stretched(&z.shape)).collect();
        let scalars = std::array::from_fn(|index| scalars.get(index).copied().unwrap_or(0.0));
        if z.count() > 0 {
            self.stages.push(Stage::Map(Map { function, inputs, scalars, z: z.clone() }));
        }
    }

    /// Reduces the first input along each axis on which z has another size.
    fn fold(
        &mut self,
        (combine, term): (Combine, Term),
        inputs: &[&Strided],
        scale: f64,
        z: &Strided,
    ) {
        let (x, y) = (inputs[0].clone(), inputs.get(1).map(|y| y.stretched(&inputs[0].shape)));
        if x.count() == 0 {
            self.map(Function::Copy, &[], &[combine.identity()], z);
        } else {
            let z = z.stretched(&x.shape);
            self.stages.push(Stage::Fold(Fold { combine, term, x, y, z, scale }));
        }
    }

    /// The same along these axes, into a temporary.
    fn folded(
        &mut self,
        how: (Combine, Term),
        inputs: &[&Strided],
        scale: f64,
        axes: &[usize],
    ) -> Strided {
        let z = self.reduced(inputs[0], axes);
        self.fold(how, inputs, scale, &z);
        z
    }
}

/// A plain sum.
const SUM: (Combine, Term) = (Combine::Add, Term::X);
/// A sum of squares.
const SQUARES: (Combine, Term) = (Combine::Add, Term::SquaredDistance);
/// A sum of products.
const DOT: (Combine, Term) = (Combine::Add, Term::Product);
