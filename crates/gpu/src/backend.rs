//! A backend as two halves: a queue on a device, and routines that put work in it.

use std::time::Duration;

use etalon_core::{Backend, Buffer, Buffers, Device, Dtype, Error, Facts, Options, Result, Step};
use etalon_ops::widening;

/// An open device, with one queue that runs its work in order.
pub trait Queue: Sized + 'static {
    /// Memory on the device, freed when dropped.
    type Memory;

    /// Every device of this API, or the reason and remedy if there are none.
    fn devices() -> Result<Vec<Device>>;
    /// Opens the device that the options name.
    fn open(options: &Options) -> Result<Self>;
    /// The device in use.
    fn device(&self) -> &Device;
    /// Whether it can compute in f64.
    fn has_fp64(&self) -> bool;
    /// The host threads that it computes on.
    fn threads(&self) -> usize;
    /// Whatever identifies the device and its driver.
    fn facts(&self) -> Facts;
    /// Facts that were measured, and so differ each time.
    fn measurements(&self) -> Facts {
        Facts::new()
    }
    /// Allocates at least one byte.
    fn alloc(&self, bytes: usize) -> Result<Self::Memory>;
    /// Copies from the host, and returns when that is done.
    fn write(&self, memory: &Self::Memory, offset: usize, data: &[u8]) -> Result<()>;
    /// Copies to the host, and returns when that is done.
    fn read(&self, memory: &Self::Memory, offset: usize, data: &mut [u8]) -> Result<()>;
    /// As [`Backend::sync`].
    fn sync(&mut self) -> Result<()>;
    /// As [`Backend::start_timer`].
    fn start_timer(&mut self) -> Result<()>;
    /// As [`Backend::stop_timer`].
    fn stop_timer(&mut self) -> Result<()>;
    /// As [`Backend::elapsed`].
    fn elapsed(&mut self) -> Result<Duration>;
}

/// Implementations of ops, for one kind of queue.
pub trait Routines: Sized + 'static {
    /// As [`Backend::NAME`].
    const NAME: &'static str;
    /// As [`Backend::ABOUT`].
    const ABOUT: &'static str;
    /// Whether `prepare` is to be shown steps in f16, bf16, i8 and the block formats.
    const LOW_PRECISION: bool = false;
    /// Where the work goes.
    type Queue: Queue;
    /// A step, ready to run.
    type Prepared;

    /// Fails if something that the routines need, beyond a device, is not on this machine.
    fn probe() -> Result<()>;
    /// Runs before the driver is loaded, while the worker has one thread.
    fn before_driver() {}
    /// Starts the routines.
    fn open(queue: &Self::Queue, options: &Options) -> Result<Self>;
    /// Whatever else would explain their results.
    fn facts(&self, queue: &Self::Queue) -> Facts;
    /// Facts about the device that the options ask them to measure.
    fn measurements(&self, _: &mut Self::Queue, _: &Options) -> Result<Facts> {
        Ok(Facts::new())
    }

    /// As [`Backend::prepare`].
    fn prepare(
        &mut self,
        queue: &Self::Queue,
        step: &Step,
        buffers: &Buffers<Memory<Self::Queue>>,
    ) -> Result<Self::Prepared>;
    /// As [`Backend::supports`].
    fn supports(
        &mut self,
        queue: &Self::Queue,
        step: &Step,
        buffers: &Buffers<Memory<Self::Queue>>,
    ) -> Result<()> {
        self.prepare(queue, step, buffers).map(drop)
    }
    /// Puts a step in the queue.
    fn run(&self, queue: &Self::Queue, step: &mut Self::Prepared) -> Result<()>;
}

/// A buffer on a queue's device.
pub struct Memory<Q: Queue>(pub Q::Memory);

/// The backend that runs these routines.
pub struct Gpu<R: Routines> {
    // First, so that they are dropped while their device is still open.
    routines: R,
    queue: R::Queue,
    measured: Facts,
}

impl<R: Routines> Gpu<R> {
    fn check_fp64(&self, step: &Step) -> Result<()> {
        if step.operands().iter().any(|operand| operand.dtype.part() == Dtype::F64)
            && !self.queue.has_fp64()
        {
            let device = &self.queue.device().name;
            return Err(Error::unsupported(format!("the device has no fp64: {device}")));
        }
        Ok(())
    }
}

// Drivers refuse empty allocations and copies.
impl<R: Routines> Buffer<Gpu<R>> for Memory<R::Queue> {
    fn alloc(gpu: &mut Gpu<R>, bytes: usize) -> Result<Self> {
        gpu.queue.alloc(bytes.max(1)).map(Memory)
    }

    fn write(&mut self, gpu: &mut Gpu<R>, offset: usize, data: &[u8]) -> Result<()> {
        if data.is_empty() { Ok(()) } else { gpu.queue.write(&self.0, offset, data) }
    }

    fn read(&self, gpu: &mut Gpu<R>, offset: usize, data: &mut [u8]) -> Result<()> {
        if data.is_empty() { Ok(()) } else { gpu.queue.read(&self.0, offset, data) }
    }
}

impl<R: Routines> Backend for Gpu<R> {
    const NAME: &'static str = R::NAME;
    const VERSION: &'static str = env!("CARGO_PKG_VERSION");
    const ABOUT: &'static str = R::ABOUT;
    const LOW_PRECISION: &'static [Dtype] = if R::LOW_PRECISION { widening::DTYPES } else { &[] };
    type Buffer = Memory<R::Queue>;
    type Prepared = R::Prepared;

    fn devices() -> Result<Vec<Device>> {
        let devices = R::Queue::devices()?;
        R::probe().map(|()| devices)
    }

    fn open(options: &Options) -> Result<Self> {
        R::before_driver();
        let mut queue = R::Queue::open(options)?;
        let routines = R::open(&queue, options)?;
        let measured = [queue.measurements(), routines.measurements(&mut queue, options)?].concat();
        Ok(Gpu { routines, queue, measured })
    }

    fn threads(&self) -> usize {
        self.queue.threads()
    }

    fn facts(&self) -> Facts {
        let Device { name, kind, .. } = self.queue.device();
        let device =
            vec![("device".into(), name.clone()), ("device_kind".into(), kind.to_string())];
        [device, self.queue.facts(), self.measured.clone(), self.routines.facts(&self.queue)]
            .concat()
    }

    fn prepare(&mut self, step: &Step, buffers: &Buffers<Self::Buffer>) -> Result<R::Prepared> {
        self.check_fp64(step)?;
        self.routines.prepare(&self.queue, step, buffers)
    }

    fn supports(&mut self, step: &Step, buffers: &Buffers<Self::Buffer>) -> Result<()> {
        self.check_fp64(step)?;
        self.routines.supports(&self.queue, step, buffers)
    }

    fn run(&mut self, step: &mut R::Prepared, _: &mut Buffers<Self::Buffer>) -> Result<()> {
        self.routines.run(&self.queue, step)
    }

    fn sync(&mut self) -> Result<()> {
        self.queue.sync()
    }

    fn start_timer(&mut self) -> Result<()> {
        self.queue.start_timer()
    }

    fn stop_timer(&mut self) -> Result<()> {
        self.queue.stop_timer()
    }

    fn elapsed(&mut self) -> Result<Duration> {
        self.queue.elapsed()
    }
}
