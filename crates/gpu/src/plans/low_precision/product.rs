//! A product of two matrices of which one or both are of low precision, and the choice of its kernel.

use etalon_core::{Dtype, Step};
use etalon_ops::recipe::{Place, Strided};

use super::weights::CHUNK;
use crate::Profile;
use crate::launch::Plan;
use crate::plans::fold::{Fold, How};
use crate::plans::gemm::{self, Zeros};
use crate::plans::walk::{Axis, Operands};

/// With more rows than this, `dots` would decode each weight so often that a copy in f32 costs less.
const FEW_ROWS: usize = 32;

/// `z[i, j] = alpha * (row i of x times row j of w) + beta * z[i, j]`. No matrix is empty.
pub(super) struct Product {
    pub(super) x: Strided,
    pub(super) w: Strided,
    pub(super) z: Strided,
    pub(super) alpha: f64,
    pub(super) beta: f64,
}

#[derive(Clone, Copy)]
pub(super) enum Method {
    /// `dots`, in i8.
    Bytes,
    /// `dots`, which decodes w.
    Weights,
    /// A fold, for a matrix times a vector.
    Fold,
    /// The kernels of f32.
    Tiles,
}

impl Method {
    /// Whether it takes x, w and z in their own dtypes.
    pub(super) fn converts(self) -> [bool; 3] {
        match self {
            Method::Bytes | Method::Fold => [true; 3],
            Method::Weights => [false, true, false],
            Method::Tiles => [false; 3],
        }
    }
}

/// Whether each row of a matrix is aligned vectors of this many consecutive elements.
pub(super) fn is_in_vectors(matrix: &Strided, width: usize) -> bool {
    let between_rows = if matrix.shape[0] > 1 { matrix.strides[0].unsigned_abs() } else { 0 };
    matrix.strides[1] == 1
        && [matrix.offset, between_rows, matrix.shape[1]].iter().all(|n| n.is_multiple_of(width))
}

impl Product {
    /// Picks a method, and transposes the product if that suits it. The views are not placed yet, and
    /// `step` has their operands.
    pub(super) fn choose(&mut self, step: &Step) -> Method {
        let own = |view: &Strided| {
            let Place::Buffer(id) = view.place else { return view.clone() };
            let operand = &step.operands()[id.0];
            let offset = view.offset + operand.span().start;
            Strided { dtype: operand.dtype, offset, ..view.clone() }
        };
        if own(&self.x).dtype == own(&self.w).dtype && self.x.shape[0] > self.w.shape[0] {
            self.transpose();
        }
        let (x, w) = (own(&self.x), own(&self.w));
        let (has_few_rows, is_vector) = (x.shape[0] <= FEW_ROWS, self.z.shape.contains(&1));
        match w.dtype {
            Dtype::I8 => Method::Bytes,
            blocks if blocks.block().is_some() && has_few_rows => Method::Weights,
            blocks if blocks.block().is_some() => Method::Tiles,
            // One launch, where `dots` would need x and z in f32.
            _ if is_vector && x.dtype != Dtype::F32 => Method::Fold,
            half if half.is_half_precision() && has_few_rows && is_in_vectors(&w, CHUNK) => {
                Method::Weights
            }
            _ if is_vector => Method::Fold,
            _ => Method::Tiles,
        }
    }

    fn transpose(&mut self) {
        std::mem::swap(&mut self.x, &mut self.w);
        self.z = self.z.permuted(&[1, 0]);
    }

    /// It keeps the rows and the columns of z, in that order.
    pub(super) fn fold(&self) -> Fold {
        let Product { x, w, z, alpha, beta } = self;
        let axis = |size, step: [isize; 3]| Axis { size, step: step.map(|step| step as i64) };
        Fold {
            dtype: Dtype::F32,
            operands: Operands::of([x, w, z]),
            how: How::DOT,
            kept: vec![
                axis(z.shape[0], [x.strides[0], 0, z.strides[0]]),
                axis(z.shape[1], [0, w.strides[0], z.strides[1]]),
            ],
            summed: vec![axis(x.shape[1], [x.strides[1], w.strides[1], 0])],
            alpha: *alpha,
            beta: *beta,
        }
    }

    /// All three are in f32.
    pub(super) fn in_tiles(mut self, plan: &mut Plan, profile: Profile) {
        // The kernels' vectors lie along the rows of z.
        if self.z.strides[0] == 1 {
            self.transpose();
        }
        gemm::add_to(plan, profile, self.fold(), Zeros::default());
    }
}
