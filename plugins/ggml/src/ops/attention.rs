//! Attention: by `ggml_flash_attn_ext`, as llama.cpp does where the device has it, and otherwise by products and a softmax.

use etalon_core::{Dtype, Result, Step};
use etalon_ops::recipe::Strided;
use etalon_ops::transformer::{Attention, Gradients, Mask};

use crate::api::{Raw, call, precision};
use crate::graph::{Graph, op, within_int};
use crate::layout::{self, transposed};

/// Between heads before tokens, and tokens before heads.
pub(super) const TOKENS_FIRST: [usize; 4] = [0, 2, 1, 3];
/// Before 1.0, flash attention needs the rows of its mask padded to this.
const MASK_ROWS: usize = 64;
const MINUS_INFINITY_IN_F16: u16 = 0xFC00;

pub fn add(graph: &Graph, step: &Step) -> Result<()> {
    let Attention { q, k, v, z, gradients, mask, scale } = Attention::read(step)?;
    let [q, k, v, z] = [&q, &k, &v, &z].map(Strided::from);
    match gradients {
        None if graph.flash([&q, &k, &v, &z], mask, scale as f32)? => Ok(()),
        _ => graph.by_products([&q, &k, &v, &z], gradients, mask, scale as f32),
    }
}

impl Graph<'_> {
    /// What is added to the scores; null if no key is hidden.
    fn mask(&self, mask: Mask) -> Result<Raw> {
        if mask.pairs() == (mask.queries * mask.keys) as f64 {
            return Ok(std::ptr::null_mut());
        }
        let shape = [mask.queries.next_multiple_of(MASK_ROWS), mask.keys];
        let bytes = || {
            let row = |query: usize| {
                let visible = mask.visible(query.min(mask.queries - 1));
                (0..mask.keys)
                    .map(move |key| if visible.contains(&key) { 0 } else { MINUS_INFINITY_IN_F16 })
            };
            (0..shape[0]).flat_map(row).flat_map(u16::to_ne_bytes).collect()
        };
        self.tensor(&self.table(format!("{mask:?}"), Dtype::F16, &shape, bytes)?)
    }

    /// Whether the device takes it.
    fn flash(&self, [q, k, v, z]: [&Strided; 4], mask: Mask, scale: f32) -> Result<bool> {
        // The kernels of GPUs round keys and values to f16.
        if !self.device.is_cpu && k.dtype != Dtype::F16 {
            return Ok(false);
        }
        let rows = |x: &Strided, dtype| self.tensor(&self.rows(x, dtype)?);
        let (queries, keys, values) = (rows(q, Dtype::F32)?, rows(k, k.dtype)?, rows(v, v.dtype)?);
        let node =
            op!(self, flash_attn_ext(queries, keys, values, self.mask(mask)?, scale, 0.0, 0.0));
        match (self.api.prec_set_acc, self.api.flash_attn_ext_set_prec) {
            (Some(set), _) => drop(call!(set, node, precision::F32)),
            (None, Some(set)) => call!(set, node, precision::F32),
            (None, None) => {}
        }
        if !self.device.supports(node) {
            return Ok(false);
        }
        let z = z.permuted(&TOKENS_FIRST);
        self.store(&self.node(node, Dtype::F32, &z.shape)?, &z).map(|()| true)
    }

    /// In f32, with a matrix for each kv head, whose rows are those of all the heads that share it.
    fn by_products(
        &self,
        views: [&Strided; 4],
        gradients: Option<Gradients>,
        mask: Mask,
        scale: f32,
    ) -> Result<()> {
        let matrices = views[1].shape[0] * views[1].shape[1];
        let stacked = |x: &Strided| {
            self.reshaped(x, Dtype::F32, &[matrices, x.count() / matrices / x.shape[3], x.shape[3]])
        };
        let store = |x: Strided, to: &Strided| self.store(&layout::reshaped(&x, &to.shape), to);
        let (q, k, v) = (stacked(views[0])?, stacked(views[1])?, stacked(views[2])?);
        let by_head = [q.count() / q.shape[2] / mask.queries, mask.queries, mask.keys];
        within_int(&layout::dense(q.place, Dtype::F32, &by_head))?;
        let heads = |scores: &Strided| self.tensor(&layout::reshaped(scores, &by_head));
        let scores = self.product(&q, &k)?;
        let weights = op!(self, soft_max_ext(heads(&scores)?, self.mask(mask)?, scale, 0.0));
        let weights = layout::reshaped(&self.node(weights, Dtype::F32, &by_head)?, &scores.shape);
        let Some(Gradients { dq, dk, dv }) = &gradients else {
            return store(self.product(&weights, &transposed(&v))?, views[3]);
        };
        let dz = stacked(views[3])?;
        let slopes = op!(
            self,
            soft_max_ext_back(heads(&self.product(&dz, &v)?)?, heads(&weights)?, scale, 0.0)
        );
        let slopes = layout::reshaped(&self.node(slopes, Dtype::F32, &by_head)?, &scores.shape);
        store(self.product(&slopes, &transposed(&k))?, &dq.into())?;
        store(self.product(&transposed(&slopes), &transposed(&q))?, &dk.into())?;
        store(self.product(&transposed(&weights), &transposed(&dz))?, &dv.into())
    }
}
