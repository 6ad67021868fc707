//! The copies that give a value the layout and the type that an op takes, and that store a result.

use etalon_core::{Dtype, Result};
use etalon_ops::recipe::Strided;

use crate::api::MAX_DIMS;
use crate::graph::{Graph, dimensions, op};
use crate::layout;

impl Graph<'_> {
    /// Copies between views of one shape, and converts the type.
    pub(super) fn copy(&self, from: &Strided, to: &Strided) -> Result<()> {
        if to.count() == 0 {
            return Ok(());
        }
        let order = to.memory_order();
        let views = layout::coalesced([from.permuted(&order), to.permuted(&order)]);
        let [from, to] = layout::in_rows(views, self.device.threads);
        if layout::is_broadcast(&from) && from.shape.len() <= MAX_DIMS {
            return self.store(&self.repeated(&from)?, &to);
        }
        if layout::fits_a_tensor(&from) && layout::fits_a_tensor(&to) {
            return self.cpy(&from, &to);
        }
        let axis = (0..to.shape.len()).min_by_key(|&axis| to.shape[axis]).expect("several axes");
        (0..to.shape[axis])
            .try_for_each(|at| self.copy(&from.part(axis, at, 1, 1), &to.part(axis, at, 1, 1)))
    }

    /// A broadcast view of at most four axes in full, since a ggml view may not repeat its elements.
    fn repeated(&self, x: &Strided) -> Result<Strided> {
        let once = self.tensor(&self.contiguous(&layout::without_repeats(x), x.dtype)?)?;
        let [a, b, c, d] = dimensions(x.dtype, &x.shape);
        self.node(op!(self, repeat_4d(once, a, b, c, d)), x.dtype, &x.shape)
    }

    /// Puts a result in an operand, with no copy if its op can write there.
    pub(super) fn store(&self, x: &Strided, to: &Strided) -> Result<()> {
        if self.redirect(x, to)? { Ok(()) } else { self.copy(x, to) }
    }

    pub(super) fn fill(&self, value: f64, to: &Strided) -> Result<()> {
        if to.count() == 0 { Ok(()) } else { self.copy(&self.scalar(value, &to.shape)?, to) }
    }

    /// A row-major copy in a type.
    pub(super) fn packed(&self, x: &Strided, dtype: Dtype) -> Result<Strided> {
        let packed = self.temporary(dtype, &x.shape)?;
        self.copy(x, &packed).map(|()| packed)
    }

    /// Row-major with no gaps, and in a type: as it lies, or else as a copy.
    pub(super) fn contiguous(&self, x: &Strided, dtype: Dtype) -> Result<Strided> {
        if layout::is_broadcast(x) && x.shape.len() <= MAX_DIMS {
            return self.contiguous(&self.repeated(x)?, dtype);
        }
        let is_usable = x.dtype == dtype && layout::is_contiguous(x) && self.is_aligned(x);
        if is_usable { Ok(x.clone()) } else { self.packed(x, dtype) }
    }

    /// The same, but on the CPU there may be gaps between its rows.
    pub(super) fn rows(&self, x: &Strided, dtype: Dtype) -> Result<Strided> {
        match self.device.is_cpu && x.dtype == dtype && layout::has_contiguous_rows(x) {
            true => Ok(x.clone()),
            false => self.contiguous(x, dtype),
        }
    }

    /// In another shape, and with no gaps.
    pub(super) fn reshaped(&self, x: &Strided, dtype: Dtype, shape: &[usize]) -> Result<Strided> {
        Ok(layout::reshaped(&self.contiguous(x, dtype)?, shape))
    }

    /// In f32, with its axes in the same order in memory, and broadcast as it was.
    pub(super) fn widened(&self, x: &Strided) -> Result<Strided> {
        if x.dtype == Dtype::F32 {
            return Ok(x.clone());
        }
        let order = x.memory_order();
        let packed = self.packed(&layout::without_repeats(x).permuted(&order), Dtype::F32)?;
        Ok(packed.permuted(&layout::inverse(&order)).stretched(&x.shape))
    }
}
