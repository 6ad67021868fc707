//! Device memory, as Rust backends see it.

use std::slice;

use bytemuck::Pod;
use memmap2::{MmapMut, MmapRaw, UncheckedAdvice};

use crate::{BufferId, Error, Operand, Result, Status};

/// Memory on the device of backend `B`, freed when dropped. Offsets are in bytes.
pub trait Buffer<B>: Sized {
    /// Allocates memory of any contents.
    fn alloc(backend: &mut B, bytes: usize) -> Result<Self>;

    /// Copies from the host, and returns when that is done.
    fn write(&mut self, backend: &mut B, offset: usize, data: &[u8]) -> Result<()>;

    /// Copies to the host, and returns when that is done.
    fn read(&self, backend: &mut B, offset: usize, data: &mut [u8]) -> Result<()>;
}

/// Page-aligned host memory: the buffer for any backend that runs on the CPU.
#[derive(Debug)]
pub struct HostBuffer(MmapRaw);

impl HostBuffer {
    /// A buffer of zeros.
    pub fn new(bytes: usize) -> Result<HostBuffer> {
        let memory = MmapMut::map_anon(bytes).map_err(|why| {
            Error::new(Status::OUT_OF_MEMORY, format!("cannot allocate {bytes} bytes: {why}"))
        })?;
        #[cfg(target_os = "linux")]
        if bytes >= 2 << 20 {
            // Huge pages make cache placement, and so times, repeat between processes. A kernel
            // that has none refuses the hint, and the memory works all the same.
            let _ = memory.advise(memmap2::Advice::HugePage);
        }
        Ok(HostBuffer(memory.into()))
    }

    /// The whole buffer as elements. Index it as an operand's offset and strides say.
    #[inline]
    pub fn elements<T: Pod>(&self) -> &[T] {
        // SAFETY: the mapping is ours, aligned to a page, and any bytes are a valid `T`.
        unsafe { slice::from_raw_parts(self.0.as_ptr().cast(), self.0.len() / size_of::<T>()) }
    }

    /// The whole buffer as elements to write.
    #[inline]
    pub fn elements_mut<T: Pod>(&mut self) -> &mut [T] {
        // SAFETY: the mapping is ours, aligned to a page and borrowed exclusively, and any bytes are a valid `T`.
        unsafe {
            slice::from_raw_parts_mut(self.0.as_mut_ptr().cast(), self.0.len() / size_of::<T>())
        }
    }

    /// Gives its pages back to the system, as [`Flags::DISCARDABLE`](crate::Flags::DISCARDABLE) allows. On Linux it
    /// then reads as zeros.
    ///
    /// # Safety
    /// No slice of its elements is alive.
    pub unsafe fn discard(&self) {
        // SAFETY: nothing borrows the contents, which this changes. If it fails, only memory is lost.
        let _ = unsafe { self.0.unchecked_advise(UncheckedAdvice::DontNeed) };
    }

    /// The same for the whole pages among its first so many bytes, so that a copy need not coexist with all of it.
    ///
    /// # Safety
    /// No slice of its elements is alive.
    pub unsafe fn discard_first(&self, bytes: usize) {
        // A multiple of every size of page, and of huge pages on x86-64.
        let bytes = bytes.min(self.0.len()) >> 21 << 21;
        // SAFETY: nothing borrows the contents, and the range is within the mapping.
        let _ = unsafe { self.0.unchecked_advise_range(UncheckedAdvice::DontNeed, 0, bytes) };
    }

    /// The address of its first byte.
    pub fn start(&self) -> *mut u8 {
        self.0.as_mut_ptr()
    }

    /// The address of an operand's element (0, 0, ...), for a library or kernel that takes pointers.
    /// A buffer never moves and outlives the steps that use it, so `prepare` may keep this.
    ///
    /// # Panics
    /// If the operand does not lie inside the buffer.
    pub fn address<T: Pod>(&self, operand: &Operand) -> *mut T {
        assert!(
            operand.span().end <= self.elements::<T>().len(),
            "`{}` is out of bounds",
            operand.name
        );
        self.0.as_mut_ptr().cast::<T>().wrapping_add(operand.offset)
    }

    /// The address of an operand's lowest element, which is what BLAS takes. Otherwise as
    /// [`address`](HostBuffer::address).
    pub fn lowest_address(&self, operand: &Operand) -> *mut u8 {
        let (span, size) = (operand.span(), operand.dtype.size());
        assert!(span.end * size <= self.0.len(), "`{}` is out of bounds", operand.name);
        self.0.as_mut_ptr().wrapping_add(span.start * size)
    }
}

impl<B> Buffer<B> for HostBuffer {
    fn alloc(_: &mut B, bytes: usize) -> Result<Self> {
        HostBuffer::new(bytes)
    }

    fn write(&mut self, _: &mut B, offset: usize, data: &[u8]) -> Result<()> {
        self.elements_mut()[offset..][..data.len()].copy_from_slice(data);
        Ok(())
    }

    fn read(&self, _: &mut B, offset: usize, data: &mut [u8]) -> Result<()> {
        data.copy_from_slice(&self.elements()[offset..][..data.len()]);
        Ok(())
    }
}

/// The buffers of a session. Its methods panic on an id that is not allocated.
#[derive(Debug)]
pub struct Buffers<T>(Vec<Option<T>>);

impl<T> Default for Buffers<T> {
    fn default() -> Self {
        Buffers(Vec::new())
    }
}

impl<T> Buffers<T> {
    /// Adds a buffer.
    pub fn insert(&mut self, buffer: T) -> BufferId {
        let free = self.0.iter().position(Option::is_none).unwrap_or_else(|| {
            self.0.push(None);
            self.0.len() - 1
        });
        self.0[free] = Some(buffer);
        BufferId(free)
    }

    /// Takes a buffer out.
    pub fn remove(&mut self, id: BufferId) -> T {
        self.0[id.0].take().expect("an allocated buffer")
    }

    /// A buffer to read.
    #[inline]
    pub fn get(&self, id: BufferId) -> &T {
        self.0[id.0].as_ref().expect("an allocated buffer")
    }

    /// A buffer to write.
    #[inline]
    pub fn get_mut(&mut self, id: BufferId) -> &mut T {
        self.0[id.0].as_mut().expect("an allocated buffer")
    }

    /// One buffer to write, and all the others to read.
    #[inline]
    pub fn split(&mut self, id: BufferId) -> (&mut T, OtherBuffers<'_, T>) {
        let (before, rest) = self.0.split_at_mut(id.0);
        let (written, after) = rest.split_first_mut().expect("an allocated buffer");
        (written.as_mut().expect("an allocated buffer"), OtherBuffers { before, after })
    }
}

/// The buffers that [`Buffers::split`] leaves for reading.
#[derive(Debug)]
pub struct OtherBuffers<'a, T> {
    before: &'a [Option<T>],
    after: &'a [Option<T>],
}

impl<'a, T> OtherBuffers<'a, T> {
    /// A buffer to read.
    #[inline]
    pub fn get(&self, id: BufferId) -> &'a T {
        let slot = match id.0.checked_sub(self.before.len()) {
            None => &self.before[id.0],
            Some(0) => panic!("buffer {} is being written", id.0),
            Some(beyond) => &self.after[beyond - 1],
        };
        slot.as_ref().expect("an allocated buffer")
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_split_reaches_the_buffers_on_both_sides() {
        let mut buffers = Buffers::default();
        let ids = [1, 2, 3].map(|value| buffers.insert(value));
        let (middle, others) = buffers.split(ids[1]);
        *middle = others.get(ids[0]) + others.get(ids[2]);
        assert_eq!(buffers.remove(ids[1]), 4);
        assert_eq!(buffers.insert(5), ids[1]);
    }
}
