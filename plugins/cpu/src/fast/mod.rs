//! `cpu`: SIMD kernels chosen at run time, on a persistent pool of threads.
#![allow(
    clippy::needless_range_loop,
    reason = "iterators are compiled anew for each shape of tile"
)]

mod blas;
mod convolve;
mod gemm;
mod integer;
mod layers;
mod mixed;
mod pool;
mod real;
mod resample;
mod simd;
mod sort;
mod stages;
mod transformer;
mod widened;

use etalon_core::{Backend, Buffers, Dtype, Error, Facts, HostBuffer, Options, Result, Step};
use etalon_ops::blas::Gemm;
use etalon_ops::quantised::is_quantised;
use etalon_ops::recipe::Recipe;

use self::pool::Pool;
use self::real::Real;
use self::simd::Simd;

/// The backend `cpu`.
pub struct Cpu {
    simd: Simd,
    pool: Pool,
    /// The bytes of one core's second-level cache.
    l2_bytes: usize,
}

/// A prepared step.
type Call = Box<dyn FnMut(&mut Cpu, &mut Buffers<HostBuffer>)>;

impl Backend for Cpu {
    const NAME: &str = "cpu";
    const VERSION: &str = env!("CARGO_PKG_VERSION");
    const ABOUT: &str = simd::arch::ABOUT;
    const LOW_PRECISION: &[Dtype] = etalon_ops::widening::DTYPES;
    type Buffer = HostBuffer;
    type Prepared = Call;

    fn open(options: &Options) -> Result<Cpu> {
        let simd = match options.get::<String>("simd")? {
            Some(name) => Simd::named(&name)?,
            None => Simd::best(),
        };
        // SAFETY: `sysconf` only reads. It gives 0 or -1 where it does not know.
        let reported = unsafe { libc::sysconf(libc::_SC_LEVEL2_CACHE_SIZE) };
        let l2_bytes = match options.get::<usize>("l2_kib")? {
            None => reported.clamp(256 << 10, 2 << 20) as usize,
            Some(kib @ 16..=2048) => kib << 10,
            Some(kib) => {
                return Err(Error::bad_option(format!(
                    "l2_kib is {kib}, but must be from 16 to 2048"
                )));
            }
        };
        Ok(Cpu { simd, pool: Pool::new(options.threads()?)?, l2_bytes })
    }

    fn threads(&self) -> usize {
        self.pool.threads()
    }

    fn facts(&self) -> Facts {
        vec![
            ("device_kind".into(), "cpu".into()),
            ("simd".into(), self.simd.to_string()),
            ("l2_bytes".into(), self.l2_bytes.to_string()),
        ]
    }

    fn prepare(&mut self, step: &Step, buffers: &Buffers<HostBuffer>) -> Result<Call> {
        if let Some(call) = transformer::prepare(self, step, buffers)? {
            return Ok(call);
        }
        match step.operands().iter().any(|operand| operand.dtype.is_low_precision()) {
            true if is_quantised(step.op()) => self.prepare_quantised(step, buffers),
            true => self.prepare_narrow(step, buffers),
            false if stages::transform_tile(self, step) > 0 => {
                stages::prepare_transformed(self, step, buffers)
            }
            false => self.prepare_wide(step, buffers),
        }
    }

    fn transform_tile(&mut self, step: &Step) -> usize {
        stages::transform_tile(self, step)
    }

    fn run(&mut self, call: &mut Call, buffers: &mut Buffers<HostBuffer>) -> Result<()> {
        call(self, buffers);
        Ok(())
    }
}

impl Cpu {
    fn prepare_quantised(&mut self, step: &Step, buffers: &Buffers<HostBuffer>) -> Result<Call> {
        if let Some(call) = integer::prepare(self, step, buffers)? {
            return Ok(call);
        }
        self.prepare_wide(step, buffers)
    }

    /// For any other step with an operand of low precision.
    fn prepare_narrow(&mut self, step: &Step, buffers: &Buffers<HostBuffer>) -> Result<Call> {
        if !self.simd.is_portable() {
            let tuned = match step.op() {
                "gemm" | "gemv" | "dense" => mixed::prepare(self, step, buffers)?,
                op if layers::OPS.contains(&op) => layers::half::prepare(self, step, buffers)?,
                _ => stages::half::recipe(step)
                    .map(|recipe| stages::prepare::<f32>(self, step, recipe, buffers))
                    .transpose()?,
            };
            if let Some(call) = tuned {
                return Ok(call);
            }
        }
        widened::prepare(self, step, buffers)
    }

    /// For a step that is computed in f32 or f64.
    fn prepare_wide(&self, step: &Step, buffers: &Buffers<HostBuffer>) -> Result<Call> {
        match Recipe::dtype_of(step) {
            Some(Dtype::F32) => self.prepare_as::<f32>(step, buffers),
            Some(Dtype::F64) => self.prepare_as::<f64>(step, buffers),
            _ => blas::prepare(self, step, buffers),
        }
    }

    fn prepare_as<T: Real>(&self, step: &Step, buffers: &Buffers<HostBuffer>) -> Result<Call> {
        if let Some(call) = layers::prepare::<T>(self, step, buffers)? {
            return Ok(call);
        }
        if step.op() == "resample"
            && let Some(call) = resample::prepare::<T>(self, step, buffers)?
        {
            return Ok(call);
        }
        match step.op() {
            "gemm" => Ok(gemm::prepare::<T>(self, Gemm::read(step)?, buffers)),
            "convolve" => convolve::prepare::<T>(self, step),
            _ => match Recipe::read(step)? {
                Some(recipe) => stages::prepare::<T>(self, step, recipe, buffers),
                None => blas::prepare(self, step, buffers),
            },
        }
    }
}

fn unsupported_layout(name: &str) -> Error {
    Error::unsupported(format!("no kernel for these strides of `{name}`"))
}
