//! The passes over memory that a low-precision step is made of, and what each does with its views.

use etalon_core::{Dtype, Result, Step};
use etalon_ops::blas::{self, Routine};
use etalon_ops::recipe::{Correlation, Fold, Function, Map, Place, Pool, Stage, Strided};

use super::dots;
use super::product::{Method, Product};
use crate::Profile;
use crate::launch::Plan;
use crate::plans::{convolve, stage};

pub(super) enum Pass {
    Stage(Stage),
    Product(Product, Method),
    Convolve([Strided; 3]),
}

/// A view of a pass.
pub(super) struct Access<'a> {
    pub(super) view: &'a mut Strided,
    pub(super) reads: bool,
    pub(super) writes: bool,
    /// Whether the kernel can take it in its operand's own dtype.
    pub(super) converts: bool,
}

impl<'a> Access<'a> {
    fn read(view: &'a mut Strided, converts: bool) -> Access<'a> {
        Access { view, reads: true, writes: false, converts }
    }

    fn write(view: &'a mut Strided, converts: bool) -> Access<'a> {
        Access { view, reads: false, writes: true, converts }
    }

    /// Its operand's index in the step, until it is placed. A temporary has none.
    pub(super) fn operand(&self) -> Option<usize> {
        if let Place::Buffer(id) = self.view.place { Some(id.0) } else { None }
    }
}

impl Pass {
    /// The bias, residual and activation of a correlation are passes of their own, so that the last
    /// can round the result. `step` has the operands' own dtypes.
    pub(super) fn of_stage(stage: Stage, step: &Step) -> Vec<Pass> {
        let Stage::Correlation(correlation) = stage else { return vec![Pass::Stage(stage)] };
        let finishing = correlation.finishing().into_iter().map(|map| Pass::Stage(Stage::Map(map)));
        let Correlation { image, filter, z, slides, .. } = *correlation;
        let is_matrix = |view: &&Strided| view.shape[0] == 1 && view.shape[3..] == [1, 1];
        let is_product = [&image, &filter, &z].iter().all(is_matrix)
            && slides.iter().all(|slide| slide.start == 0);
        let sums = if is_product {
            let [x, w, z] = [image, filter, z].map(|view| view.permuted(&[1, 2]));
            Pass::of_product(Product { x, w, z, alpha: 1.0, beta: 0.0 }, step)
        } else {
            Pass::Stage(Stage::Correlation(Box::new(Correlation::bare(image, filter, z, slides))))
        };
        [sums].into_iter().chain(finishing).collect()
    }

    /// Of `gemm` or `gemv`; none if the step changes nothing.
    pub(super) fn of_blas(wide: &Step, step: &Step) -> Result<Option<Pass>> {
        let blas::Product { terms, beta, c } = match Routine::read(wide)? {
            Routine::Nothing => return Ok(None),
            Routine::MatrixVector(product) | Routine::MatrixMatrix(product)
                if ["gemm", "gemv"].contains(&step.op()) =>
            {
                product
            }
            _ => return Err(step.unsupported()),
        };
        let (z, beta) = (Strided::from(c), beta.re);
        let Some(&blas::Term { alpha, a, b }) = terms.first() else {
            // Beta = 0 must not read C, which may hold NaN.
            let (function, inputs) = match beta == 0.0 {
                true => (Function::Copy, Vec::new()),
                false => (Function::Multiply, vec![z.clone()]),
            };
            let scaling = Map { function, inputs, scalars: [beta, 0.0, 0.0], z };
            return Ok(Some(Pass::Stage(Stage::Map(scaling))));
        };
        let [x, w] = [a, b.transposed()].map(Strided::from);
        Ok(Some(Pass::of_product(Product { x, w, z, alpha: alpha.re, beta }, step)))
    }

    fn of_product(mut product: Product, step: &Step) -> Pass {
        let method = product.choose(step);
        Pass::Product(product, method)
    }

    /// Inputs come first. The dtype is the one that the step computes in.
    pub(super) fn accesses(&mut self, dtype: Dtype) -> Vec<Access<'_>> {
        // Kernels convert half precision to and from f32 only.
        let converts = dtype == Dtype::F32;
        let (inputs, z): (Vec<&mut Strided>, _) = match self {
            Pass::Product(product, method) => {
                let (Product { x, w, z, beta, .. }, [of_x, of_w, of_z]) =
                    (product, method.converts());
                let z = Access { reads: *beta != 0.0, ..Access::write(z, of_z) };
                return vec![Access::read(x, of_x), Access::read(w, of_w), z];
            }
            Pass::Stage(Stage::Correlation(correlation)) => {
                let Correlation { image, filter, z, .. } = &mut **correlation;
                let [image, filter] = [image, filter].map(|view| Access::read(view, false));
                return vec![image, filter, Access::write(z, false)];
            }
            Pass::Convolve([x, y, z]) => {
                return vec![
                    Access::read(x, false),
                    Access::read(y, false),
                    Access::write(z, false),
                ];
            }
            Pass::Stage(Stage::Selection(_)) => unreachable!("`top_k` has no half precision"),
            Pass::Stage(Stage::Random { z, .. }) => return vec![Access::write(z, false)],
            Pass::Stage(Stage::Gather { x, indices, z, subtracts: true, .. }) => {
                let x = Access { reads: true, ..Access::write(x, converts) };
                return vec![Access::read(indices, converts), Access::read(z, converts), x];
            }
            Pass::Stage(Stage::Gather { x, indices, z, .. }) => (vec![x, indices], z),
            Pass::Stage(Stage::Map(Map { inputs, z, .. })) => (inputs.iter_mut().collect(), z),
            Pass::Stage(Stage::Fold(Fold { x, y, z, .. })) => {
                ([x].into_iter().chain(y).collect(), z)
            }
            Pass::Stage(Stage::Search { x, extremes, z, .. }) => (vec![x, extremes], z),
            Pass::Stage(Stage::Pool(pool)) => match &mut **pool {
                Pool { x, z, dx: Some(dx), .. } => (vec![x, z], dx),
                Pool { x, z, .. } => (vec![x], z),
            },
        };
        let inputs = inputs.into_iter().map(|view| Access::read(view, converts));
        inputs.chain([Access::write(z, converts)]).collect()
    }

    pub(super) fn add_to(self, plan: &mut Plan, profile: Profile, dtype: Dtype) {
        match self {
            Pass::Stage(stage) => stage::add_to(plan, profile, dtype, stage),
            Pass::Convolve(views) => convolve::add_to(plan, profile, views),
            Pass::Product(product, Method::Fold) => product.fold().add_to(plan, profile),
            Pass::Product(product, Method::Tiles) => product.in_tiles(plan, profile),
            Pass::Product(product, Method::Weights) => dots::of_weights(plan, profile, product),
            Pass::Product(product, Method::Bytes) => dots::of_bytes(plan, profile, product),
        }
    }
}
