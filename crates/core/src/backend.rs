use std::time::Duration;

use crate::{Buffer, Buffers, DeviceKind, Dtype, Error, Model, ModelFile, Options, Result, Step};

/// A processor that a backend can run on.
#[derive(Clone, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "serde", derive(serde::Serialize, serde::Deserialize))]
pub struct Device {
    /// What the user knows it as.
    pub name: String,
    /// What sort of processor it is.
    pub kind: DeviceKind,
    /// Its own memory; 0 where that is unknown or the host's.
    pub memory_bytes: u64,
}

impl Device {
    /// The host's own processors.
    pub fn host() -> Device {
        Device { name: "host".to_owned(), kind: DeviceKind::CPU, memory_bytes: 0 }
    }
}

/// Keys and values that are recorded with a run, such as a library's version.
///
/// Those that the host reads itself are listed at [`Reply::fact`](crate::abi::Reply::fact).
pub type Facts = Vec<(String, String)>;

/// One implementation of some ops. Export it with [`export_backend!`](crate::export_backend).
///
/// Any method may panic: the host gets an error. Closing the backend drops it.
///
/// ```
/// use etalon_core::{Backend, Buffers, Dtype, HostBuffer, Operand, Options, Result, Step};
///
/// struct Mine;
///
/// impl Backend for Mine {
///     const NAME: &str = "mine";
///     const VERSION: &str = "0.1.0";
///     const ABOUT: &str = "sums a whole array";
///     type Buffer = HostBuffer;
///     type Prepared = (Operand, Operand);
///
///     fn open(_: &Options) -> Result<Self> {
///         Ok(Mine)
///     }
///
///     fn prepare(&mut self, step: &Step, _: &Buffers<HostBuffer>) -> Result<Self::Prepared> {
///         if step.op() != "sum" {
///             return Err(step.unsupported());
///         }
///         let (x, z) = (step.operand("x")?, step.operand("z")?);
///         let all_axes = step.ints("axes")?.len() == x.shape.len();
///         if x.dtype != Dtype::F32 || !all_axes {
///             return Err(step.unsupported());
///         }
///         Ok((x.clone(), z.clone()))
///     }
///
///     fn run(&mut self, (x, z): &mut Self::Prepared, all: &mut Buffers<HostBuffer>) -> Result<()> {
///         let elements = all.get(x.buffer).elements::<f32>();
///         let total: f32 = x.positions().map(|at| elements[at]).sum();
///         all.get_mut(z.buffer).elements_mut()[z.offset] = total;
///         Ok(())
///     }
/// }
///
/// etalon_core::export_backend!(Mine);
/// ```
pub trait Backend: Sized + 'static {
    /// What users type after `-b`: letters, digits, `-`, `_` and `.`.
    const NAME: &'static str;
    /// Recorded with each run.
    const VERSION: &'static str;
    /// One line for `etalon backends`.
    const ABOUT: &'static str;

    /// `Some("onnx")` if it takes models whole, by [`load_model`](Backend::load_model). Otherwise
    /// it gets them as steps.
    const MODEL_FORMAT: Option<&'static str> = None;

    /// The [low-precision](Dtype::is_low_precision) dtypes that it is to be shown. A step with an operand in any other
    /// of those is unsupported without a call of `prepare`, so code that tells f32 from f64 never meets f16.
    const LOW_PRECISION: &'static [Dtype] = &[];

    /// Memory on the device; [`HostBuffer`](crate::HostBuffer) for the CPU.
    type Buffer: Buffer<Self>;
    /// A step, ready to run.
    type Prepared;

    /// The devices that the backend can use, or the reason and remedy if there are none.
    fn devices() -> Result<Vec<Device>> {
        Ok(vec![Device::host()])
    }

    /// Starts the backend.
    fn open(options: &Options) -> Result<Self>;

    /// The number of host threads that it computes on.
    fn threads(&self) -> usize {
        1
    }

    /// Whatever else would explain its results.
    fn facts(&self) -> Facts {
        Facts::new()
    }

    /// Does all compiling and planning for one step. Only constant operands have contents yet.
    fn prepare(&mut self, step: &Step, buffers: &Buffers<Self::Buffer>) -> Result<Self::Prepared>;

    /// Prepares a whole list. Override it to fuse steps or to choose layouts between them.
    fn prepare_list(
        &mut self,
        steps: &[Step],
        buffers: &Buffers<Self::Buffer>,
    ) -> Result<Vec<Self::Prepared>> {
        let prepare = |(index, step)| self.prepare(step, buffers).map_err(|e| e.at_step(index));
        steps.iter().enumerate().map(prepare).collect()
    }

    /// Answers as preparing the step would, for `etalon ops`. Override it if preparing compiles: read
    /// the same operands and attributes, refuse the same steps, and build nothing.
    fn supports(&mut self, step: &Step, buffers: &Buffers<Self::Buffer>) -> Result<()> {
        self.prepare_list(std::slice::from_ref(step), buffers).map(drop)
    }

    /// Declares a step of `conv2d` to be transform-based, as Winograd's is, by the side of its tiles of outputs, from 2 to 6.
    /// The result then says so, and the error bound of `z` and `dx` follows from a whole tile's inputs. 0 is a direct sum.
    fn transform_tile(&mut self, _step: &Step) -> usize {
        0
    }

    /// Runs a step once, or puts it in the device's queue.
    fn run(&mut self, step: &mut Self::Prepared, buffers: &mut Buffers<Self::Buffer>)
    -> Result<()>;

    /// Waits until all queued work is done.
    fn sync(&mut self) -> Result<()> {
        Ok(())
    }

    /// Puts a mark in the device's queue, if the device has a clock of its own.
    fn start_timer(&mut self) -> Result<()> {
        Err(no_clock())
    }

    /// Puts a second mark in the queue, without waiting for it.
    fn stop_timer(&mut self) -> Result<()> {
        Err(no_clock())
    }

    /// The time between the two marks. Called after [`sync`](Backend::sync).
    fn elapsed(&mut self) -> Result<Duration> {
        Err(no_clock())
    }

    /// Reads and compiles a model; unsupported if it has operators that the backend lacks.
    fn load_model(&mut self, _file: &ModelFile) -> Result<Box<dyn Model>> {
        Err(Error::unsupported("it takes no whole model"))
    }
}

fn no_clock() -> Error {
    Error::unsupported("the device has no clock of its own")
}
