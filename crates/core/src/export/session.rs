//! An open backend with its type erased, so that one table serves all backends of a plugin.

use std::any::Any;
use std::time::Duration;

use super::guard::guard;
use crate::abi::Reply;
use crate::{
    Backend, Buffer, BufferId, Buffers, Device, Dtype, Error, Facts, Model, ModelFile, Options,
    Result, Status, Step,
};

/// One backend of a plugin.
pub struct Entry {
    pub(super) name: &'static str,
    pub(super) version: &'static str,
    pub(super) about: &'static str,
    pub(super) devices: fn() -> Result<Vec<Device>>,
    pub(super) open: fn(&Options) -> Result<Box<dyn Session>>,
}

impl Entry {
    /// The entry for backend `B`.
    pub const fn of<B: Backend>() -> Entry {
        Entry {
            name: B::NAME,
            version: B::VERSION,
            about: B::ABOUT,
            devices: B::devices,
            open: |options| {
                let backend = B::open(options)?;
                options.refuse_unasked()?;
                Ok(Box::new(Open { buffers: Buffers::default(), backend }))
            },
        }
    }
}

/// A prepared list: a `Vec<B::Prepared>`.
pub(super) type List = Box<dyn Any>;

pub(super) trait Session {
    fn facts(&self) -> Facts;
    fn alloc(&mut self, bytes: usize) -> Result<BufferId>;
    fn write(&mut self, id: BufferId, offset: usize, data: &[u8]) -> Result<()>;
    fn read(&mut self, id: BufferId, offset: usize, data: &mut [u8]) -> Result<()>;
    fn free(&mut self, id: BufferId);
    fn prepare(&mut self, steps: &[Step]) -> Result<List>;
    fn supports(&mut self, step: &Step) -> Result<()>;
    fn transform_tile(&mut self, step: &Step) -> usize;
    /// Guards itself, which saves every timed call a stack frame.
    ///
    /// # Safety
    /// The list came from this session, and the reply is the current call's.
    unsafe fn enqueue(&mut self, list: &mut List, repeat: u64, reply: *const Reply) -> Status;
    fn sync(&mut self) -> Result<()>;
    fn start_timer(&mut self) -> Result<()>;
    fn stop_timer(&mut self) -> Result<()>;
    fn elapsed(&mut self) -> Result<Duration>;
    fn load_model(&mut self, file: &ModelFile) -> Result<Box<dyn Model>>;
}

struct Open<B: Backend> {
    // First, so that buffers are dropped while their device is still open.
    buffers: Buffers<B::Buffer>,
    backend: B,
}

/// Refuses a step in a low-precision dtype that its backend does not list.
fn refuse_unlisted(step: &Step, listed: &[Dtype]) -> Result<()> {
    let mut dtypes = step.operands().iter().map(|operand| operand.dtype);
    match dtypes.find(|dtype| dtype.is_low_precision() && !listed.contains(dtype)) {
        Some(dtype) => Err(Error::unsupported(format!("no {} in {dtype}", step.op()))),
        None => Ok(()),
    }
}

impl<B: Backend> Session for Open<B> {
    fn facts(&self) -> Facts {
        let mut facts = self.backend.facts();
        facts.push(("threads".to_owned(), self.backend.threads().to_string()));
        facts.extend(B::MODEL_FORMAT.map(|format| ("model_format".to_owned(), format.to_owned())));
        facts.extend(cfg!(debug_assertions).then(|| ("debug_build".to_owned(), "true".to_owned())));
        facts
    }

    fn alloc(&mut self, bytes: usize) -> Result<BufferId> {
        Ok(self.buffers.insert(B::Buffer::alloc(&mut self.backend, bytes)?))
    }

    fn write(&mut self, id: BufferId, offset: usize, data: &[u8]) -> Result<()> {
        self.buffers.get_mut(id).write(&mut self.backend, offset, data)
    }

    fn read(&mut self, id: BufferId, offset: usize, data: &mut [u8]) -> Result<()> {
        self.buffers.get(id).read(&mut self.backend, offset, data)
    }

    fn free(&mut self, id: BufferId) {
        self.buffers.remove(id);
    }

    fn prepare(&mut self, steps: &[Step]) -> Result<List> {
        for (index, step) in steps.iter().enumerate() {
            refuse_unlisted(step, B::LOW_PRECISION).map_err(|error| error.at_step(index))?;
        }
        let list = self.backend.prepare_list(steps, &self.buffers)?;
        for (index, step) in steps.iter().enumerate() {
            step.refuse_unasked().map_err(|error| error.at_step(index))?;
        }
        Ok(Box::new(list))
    }

    fn supports(&mut self, step: &Step) -> Result<()> {
        refuse_unlisted(step, B::LOW_PRECISION)?;
        self.backend.supports(step, &self.buffers)?;
        step.refuse_unasked()
    }

    fn transform_tile(&mut self, step: &Step) -> usize {
        self.backend.transform_tile(step)
    }

    unsafe fn enqueue(&mut self, list: &mut List, repeat: u64, reply: *const Reply) -> Status {
        // SAFETY: `prepare` boxed this type. A checked downcast would add to every timed call.
        let list = unsafe { &mut *std::ptr::from_mut(&mut **list).cast::<Vec<B::Prepared>>() };
        let run = || {
            for _ in 0..repeat {
                for step in list.iter_mut() {
                    // Opaque, so that the compiler cannot merge the repeats of a step that it inlined.
                    self.backend.run(step, std::hint::black_box(&mut self.buffers))?;
                }
            }
            Ok(())
        };
        // SAFETY: `reply` is the one that the host passed to `enqueue`, and is valid until that returns.
        unsafe { guard(reply, run) }
    }

    fn sync(&mut self) -> Result<()> {
        self.backend.sync()
    }

    fn start_timer(&mut self) -> Result<()> {
        self.backend.start_timer()
    }

    fn stop_timer(&mut self) -> Result<()> {
        self.backend.stop_timer()
    }

    fn elapsed(&mut self) -> Result<Duration> {
        self.backend.elapsed()
    }

    fn load_model(&mut self, file: &ModelFile) -> Result<Box<dyn Model>> {
        self.backend.load_model(file)
    }
}
