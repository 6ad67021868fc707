//! Matrix products, and the dense layer.

use etalon_core::{Dtype, Error, Result, Step};
use etalon_ops::layers::{Activation, Epilogue};
use etalon_ops::recipe::Strided;

use super::{operand, optional};
use crate::api::{Raw, call, precision};
use crate::graph::{Graph, op};
use crate::layout::{self, transposed};

/// With no more rows of activations than this, transposing the weights would cost more than `ggml_out_prod` loses.
const FEW_ROWS: usize = 32;

impl Graph<'_> {
    /// `x` times the transpose of `w`, in f32. Both end in the axis that is summed, and may have a batch in front.
    pub(super) fn product(&self, x: &Strided, w: &Strided) -> Result<Strided> {
        let mut shape = x.shape.clone();
        shape[x.shape.len() - 1] = w.shape[w.shape.len() - 2];
        let node = match self.outer_products(x, w)? {
            Some(node) => node,
            None => self.mul_mat(x, w)?,
        };
        self.node(node, Dtype::F32, &shape)
    }

    /// The product for weights that lie transposed, as ggml's own backward pass makes it.
    fn outer_products(&self, x: &Strided, w: &Strided) -> Result<Option<Raw>> {
        let (&[rows, terms], &[outputs, _]) = (&x.shape[..], &w.shape[..]) else { return Ok(None) };
        let lies_transposed = w.strides[0] == 1 && outputs > 1 && !w.is_constant;
        let is_in_f32 = x.dtype == Dtype::F32 && w.dtype == Dtype::F32;
        if !(is_in_f32 && lies_transposed && (rows <= FEW_ROWS || terms == 1)) {
            return Ok(None);
        }
        let w = self.rows(&transposed(w), Dtype::F32)?;
        let x = if self.device.is_cpu { x.clone() } else { self.contiguous(x, Dtype::F32)? };
        let node = op!(self, out_prod(self.tensor(&w)?, self.tensor(&transposed(&x))?));
        Ok(Some(node).filter(|&node| self.device.supports(node)))
    }

    fn mul_mat(&self, x: &Strided, w: &Strided) -> Result<Raw> {
        let may_round = self.math.0 == Some(w.dtype);
        let is_narrower = w.dtype.is_half_precision() && w.dtype != x.dtype;
        if is_narrower && !may_round && self.device.rounds_activations(w.dtype) {
            let to = w.dtype;
            return Err(Error::unsupported(format!(
                "ggml rounds the activations to {to} beside weights in {to}, which needs math={to}"
            )));
        }
        // Its kernels for two factors in f16 keep their sums in f16 on Arm.
        let sums_in_f16 = cfg!(target_arch = "aarch64") && w.dtype == Dtype::F16;
        let dtype = if x.dtype == w.dtype && !sums_in_f16 { x.dtype } else { Dtype::F32 };
        // The kernels for repacked weights quantise four rows at a time, and ignore any gaps between them.
        let x = if w.is_constant { self.contiguous(x, dtype)? } else { self.rows(x, dtype)? };
        let activations = self.tensor(&x)?;
        // ggml repeats weights along a batch itself.
        let w = match w.shape.len() {
            3 if w.strides[0] == 0 => w.part(0, 0, 1, 1),
            _ => w.clone(),
        };
        let w = match self.repacked(&w, activations)? {
            Some(repacked) => repacked,
            None => self.rows(&self.preloaded(&w)?, w.dtype)?,
        };
        let node = op!(self, mul_mat(self.tensor(&w)?, activations));
        self.demand_precision(node, w.dtype);
        Ok(node)
    }

    /// Tells the device how far it may round, where the library has a way to.
    fn demand_precision(&self, node: Raw, weights: Dtype) {
        if self.math.0 != Some(Dtype::F16) {
            match (self.api.prec_set_acc, self.api.mul_mat_set_prec) {
                (Some(set), _) => drop(call!(set, node, precision::F32)),
                (None, Some(set)) => call!(set, node, precision::F32),
                (None, None) => {}
            }
        }
        let least = match self.math.0 {
            _ if weights.block().is_some() => precision::Q8,
            Some(Dtype::F16) => precision::F16,
            Some(_) => precision::BF16,
            None => precision::F32,
        };
        if let Some(set) = self.api.prec_set_src {
            call!(set, node, least, 1);
        }
    }

    /// Adds a layer's bias along the second axis and its residual, applies its activation, and stores z.
    pub(super) fn epilogue(&self, mut sums: Strided, step: &Step) -> Result<()> {
        let Epilogue { residual, activation } = Epilogue::read(step)?;
        let others = Vec::from_iter((0..sums.shape.len()).filter(|&axis| axis != 1));
        let bias = optional(step, "b").map(|b| b.with_axes(&others));
        for term in bias.into_iter().chain(residual.as_ref().map(Strided::from)) {
            sums = self.binary(self.api.add, &sums, &self.widened(&term)?)?;
        }
        let z = match activation {
            None => sums,
            Some(Activation::Relu) => self.unary(self.api.relu, &sums)?,
            Some(Activation::Relu6) => self.clamp(&sums, 0.0, 6.0)?,
            Some(Activation::Gelu) => self.gelu(&sums)?,
        };
        self.store(&z, &operand(step, "z")?)
    }

    /// Stores `db`, if the step has it.
    pub(super) fn bias_gradient(&self, dz: &Strided, step: &Step) -> Result<()> {
        let others = Vec::from_iter((0..dz.shape.len()).filter(|&axis| axis != 1));
        optional(step, "db").map_or(Ok(()), |db| self.sum_into(dz, &db.with_axes(&others)))
    }

    /// Stores `x` times the transpose of `w`.
    fn product_into(&self, x: &Strided, w: &Strided, z: &Strided) -> Result<()> {
        if x.count() * w.count() == 0 {
            self.fill(0.0, z)
        } else {
            self.store(&self.product(x, w)?, z)
        }
    }
}

pub fn batch_matmul(graph: &Graph, step: &Step) -> Result<()> {
    let w = layout::transposed(&operand(step, "y")?);
    graph.product_into(&operand(step, "x")?, &w, &operand(step, "z")?)
}

pub fn dense(graph: &Graph, step: &Step) -> Result<()> {
    // The weights' dtype says as much.
    step.ignore("format");
    let (x, w) = (operand(step, "x"), operand(step, "w"));
    let Some(dz) = optional(step, "dz") else {
        return graph.epilogue(graph.product(&x?, &w?)?, step);
    };
    if let Some(dx) = optional(step, "dx") {
        graph.product_into(&dz, &transposed(&w?), &dx)?;
    }
    if let Some(dw) = optional(step, "dw") {
        graph.product_into(&transposed(&dz), &transposed(&x?), &dw)?;
    }
    graph.bias_gradient(&dz, step)
}
