//! A buffer on a ggml device.

use etalon_core::{Dtype, HostBuffer, Result};

use crate::api::{Handle, Raw, call};
use crate::device::Device;
use crate::types;

pub struct Buffer {
    pub handle: Handle,
    /// All its bytes as one tensor, because ggml transfers only tensors.
    whole: Raw,
    _context: Handle,
    /// On the CPU, the memory is mapped here and lent to ggml, as llama.cpp lends it a model's file.
    memory: Option<HostBuffer>,
}

impl Buffer {
    pub fn new(device: &Device, bytes: usize) -> Result<Buffer> {
        // A buffer of no bytes has no address.
        let (api, bytes) = (&device.api, bytes.max(1));
        let memory = device.is_cpu.then(|| HostBuffer::new(bytes)).transpose()?;
        let handle = match memory.as_ref().map(|memory| memory.start().cast()) {
            Some(start) => {
                let lent =
                    call!(api.backend_dev_buffer_from_host_ptr, device.raw, start, bytes, bytes);
                Handle::new("backend_dev_buffer_from_host_ptr", lent, api.backend_buffer_free)?
            }
            None => api.buffer(device.buffer_type, bytes)?,
        };
        let (context, i8) = (api.context(call!(api.tensor_overhead))?, types::number(Dtype::I8)?);
        let whole = call!(api.new_tensor_4d, context.raw, i8, bytes as i64, 1, 1, 1);
        api.place(whole, &handle, 0)?;
        Ok(Buffer { handle, whole, _context: context, memory })
    }

    /// Gives its memory back, if it is the host's.
    pub fn discard(&self) {
        // SAFETY: only ggml uses the memory, and only during a call.
        self.memory.iter().for_each(|memory| unsafe { memory.discard() });
    }

    pub fn set(&self, Device { api, backend, .. }: &Device, offset: usize, data: &[u8]) {
        // A transfer is not ordered with the graphs that the backend has queued.
        call!(api.backend_synchronize, backend.raw);
        call!(api.backend_tensor_set, self.whole, data.as_ptr(), offset, data.len());
    }

    pub fn get(&self, Device { api, backend, .. }: &Device, offset: usize, data: &mut [u8]) {
        call!(api.backend_synchronize, backend.raw);
        call!(api.backend_tensor_get, self.whole, data.as_mut_ptr(), offset, data.len());
    }
}
