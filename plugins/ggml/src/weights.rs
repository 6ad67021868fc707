//! Constant weights, which are loaded as llama.cpp loads a model's: into the first buffer type whose kernels take them.

use etalon_core::Result;
use etalon_ops::recipe::Strided;

use crate::api::{self, Handle, Raw, call};
use crate::graph::{Graph, op};
use crate::layout;

impl Graph<'_> {
    /// A row-major tensor for `w`, in a new buffer of this type.
    fn allocate(&self, w: &Strided, buffer_type: Raw) -> Result<(Raw, (Handle, String))> {
        let (api, tensor) = (self.api, self.new_tensor(w.dtype, &w.shape)?);
        let bytes = call!(api.backend_buft_get_alloc_size, buffer_type, tensor);
        let buffer = api.buffer(buffer_type, bytes)?;
        call!(api.backend_buffer_set_usage, buffer.raw, api::USAGE_WEIGHTS);
        api.place(tensor, &buffer, 0)?;
        Ok((tensor, (buffer, api::name(call!(api.backend_buft_name, buffer_type)))))
    }

    /// A constant matrix in an extra buffer type, if one has a kernel for its product with these activations.
    pub fn repacked(&self, w: &Strided, activations: Raw) -> Result<Option<Strided>> {
        if !w.is_constant || w.shape.len() != 2 {
            return Ok(None);
        }
        for &buffer_type in &self.device.extra_buffer_types {
            let (tensor, buffer) = self.allocate(w, buffer_type)?;
            if self.device.supports(op!(self, mul_mat(tensor, activations))) {
                return self.adopt(tensor, buffer, w).map(Some);
            }
        }
        Ok(None)
    }

    /// Weights that are put in row-major order once, if they are constant and need it. Others stay as they are.
    pub fn preloaded(&self, w: &Strided) -> Result<Strided> {
        // A GPU's kernels read padding after a tensor of blocks, which only its own allocation has.
        let needs_padding = !self.device.is_cpu && w.dtype.block().is_some();
        let is_usable = layout::is_contiguous(w) && self.is_aligned(w) && !needs_padding;
        if !w.is_constant || is_usable {
            return Ok(w.clone());
        }
        let (tensor, buffer) = self.allocate(w, self.device.buffer_type)?;
        self.adopt(tensor, buffer, w)
    }
}
