//! `faulty`: a plain f32 GEMM and a few layers that go wrong in the way that its option `fault` names, or fails
//! in the way that `fail` names in the phase that `in` names.
#![forbid(unsafe_code)]

mod accident;
mod gemm;
mod layers;
mod whole;

use std::time::{Duration, Instant};

use etalon_core::{Backend, Buffers, Device, Dtype, Error, HostBuffer, Options, Result, Step};
use etalon_ops::blas::Gemm;

use crate::accident::Accident;
use crate::layers::Layer;

/// Takes the fault.
type Prepared = Box<dyn FnMut(&str, &mut Buffers<HostBuffer>)>;

struct Faulty {
    fault: String,
    accident: Accident,
    /// The marks of a pretended device clock, which runs at half speed.
    timer: Option<[Instant; 2]>,
}

impl Backend for Faulty {
    const NAME: &str = "faulty";
    const VERSION: &str = "0";
    const ABOUT: &str = "misbehaves on request";
    type Buffer = HostBuffer;
    type Prepared = Prepared;

    fn open(options: &Options) -> Result<Faulty> {
        let accident = Accident::new(options)?;
        accident.happen("open")?;
        let fault: String = options.get("fault")?.unwrap_or_default();
        // Accepted, so that tests can allow a fault of precision.
        options.get::<String>("math")?;
        let timer = options.get("timer")?.unwrap_or(false).then(|| [Instant::now(); 2]);
        Ok(Faulty { fault, accident, timer })
    }

    fn prepare(&mut self, step: &Step, buffers: &Buffers<HostBuffer>) -> Result<Prepared> {
        self.accident.happen("prepare")?;
        if step.op() == "gemm" && step.operands()[0].dtype == Dtype::F32 {
            let mut gemm = gemm::Prepared::new(Gemm::read(step)?);
            return Ok(Box::new(move |fault, buffers| gemm.run(fault, buffers)));
        }
        let mut layer = Layer::new(step, buffers, &self.fault)?;
        Ok(Box::new(move |fault, buffers| layer.run(fault, buffers)))
    }

    fn run(&mut self, prepared: &mut Prepared, buffers: &mut Buffers<HostBuffer>) -> Result<()> {
        self.accident.happen("run")?;
        prepared(&self.fault, buffers);
        Ok(())
    }

    fn start_timer(&mut self) -> Result<()> {
        self.marks().map(|marks| marks[0] = Instant::now())
    }

    fn stop_timer(&mut self) -> Result<()> {
        self.marks().map(|marks| marks[1] = Instant::now())
    }

    fn elapsed(&mut self) -> Result<Duration> {
        self.marks().map(|[start, stop]| (*stop - *start) / 2)
    }
}

impl Faulty {
    fn marks(&mut self) -> Result<&mut [Instant; 2]> {
        self.timer.as_mut().ok_or_else(|| Error::unsupported("no clock"))
    }
}

impl Drop for Faulty {
    fn drop(&mut self) {
        self.accident.happen("close").expect("a clean close");
    }
}

/// A backend for a device that this machine does not have.
struct Driverless;

impl Backend for Driverless {
    const NAME: &str = "driverless";
    const VERSION: &str = "0";
    const ABOUT: &str = "never usable";
    type Buffer = HostBuffer;
    type Prepared = ();

    fn devices() -> Result<Vec<Device>> {
        Err(Error::unavailable("no driver: libwarp.so was not found; install the warp driver"))
    }

    fn open(_: &Options) -> Result<Driverless> {
        Driverless::devices().map(|_| Driverless)
    }

    fn prepare(&mut self, step: &Step, _: &Buffers<HostBuffer>) -> Result<()> {
        Err(step.unsupported())
    }

    fn run(&mut self, (): &mut (), _: &mut Buffers<HostBuffer>) -> Result<()> {
        Err(Error::failed("nothing was prepared"))
    }
}

etalon_core::export_backend!(Faulty, Driverless, whole::Whole);
