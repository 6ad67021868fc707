use std::ffi::c_int;
use std::path::PathBuf;

use etalon_core::library::{self, Library};
use etalon_core::{
    Backend, Buffers, Device, Dtype, Error, Facts, HostBuffer, Options, Result, Status, Step,
};

use crate::api::{self, Api, Handle, Threading, Version, make};
use crate::program::{Program, Purpose};
use crate::{gemm, int8, layers, linear, matmul, transformer};

const REMEDY: &str =
    "oneDNN 3 was not found; install it, and set DNNLROOT or add its folder to ETALON_LIBRARY_PATH";
/// Variables with these prefixes steer the library, or the OpenMP runtime below it.
const STEERING: [&str; 5] = ["ONEDNN_", "DNNL_", "OMP_", "GOMP_", "KMP_"];

pub struct Onednn {
    pub api: Api,
    // Before the engine, so that it is destroyed first.
    pub stream: Handle,
    pub engine: Handle,
    /// The name of the best instruction set that it may use.
    isa: String,
    has_vnni: bool,
    pub has_rms_norm: bool,
    threads: usize,
    facts: Facts,
}

pub enum Prepared {
    Gemm(gemm::Call),
    Int8(int8::Call),
    Primitives(crate::program::Calls),
}

fn find() -> Result<Library> {
    Library::find(&["libdnnl.so.3"], &library::folders(&["DNNLROOT"]), REMEDY)
}

/// Its file, its version and its threading runtime, if the version is 3.
fn identify(library: &Library) -> Result<(PathBuf, String, Threading)> {
    // SAFETY: every version has this function, whose structure is constant and starts so.
    let version = unsafe {
        library
            .function::<unsafe extern "C" fn() -> *const Version>("dnnl_version")
            .map(|get| &*get())
    };
    let build @ Version { numbers: [major, minor, patch], .. } = version
        .ok_or_else(|| Error::unavailable("the library is not oneDNN: it has no dnnl_version"))?;
    let version = format!("{major}.{minor}.{patch}");
    if *major != 3 {
        return Err(Error::unavailable(format!(
            "the library is oneDNN {version}, but must be 3.x"
        )));
    }
    let file = library.address("dnnl_version").and_then(library::file_of).unwrap_or_default();
    Ok((file, version, build.threading()))
}

/// Gives the count that is in effect.
fn set_threads(library: &Library, threading: Threading, threads: usize) -> usize {
    let all_cpus = || std::thread::available_parallelism().map_or(1, usize::from);
    match threading {
        // A threadpool build works on the calling thread unless it is lent a pool, which it is not.
        Threading::Sequential | Threading::Threadpool => 1,
        Threading::OpenMp => set_openmp_threads(library, threads).unwrap_or_else(all_cpus),
        // These take the worker's CPUs.
        Threading::Tbb | Threading::Sycl | Threading::Unknown => all_cpus(),
    }
}

fn set_openmp_threads(library: &Library, threads: usize) -> Option<usize> {
    // SAFETY: the types are those of omp.h.
    unsafe {
        library.function::<unsafe extern "C" fn(c_int)>("omp_set_num_threads")?(threads as c_int);
        Some(library.function::<unsafe extern "C" fn() -> c_int>("omp_get_max_threads")?() as usize)
    }
}

impl Onednn {
    fn plan(
        &self,
        step: &Step,
        buffers: &Buffers<HostBuffer>,
        purpose: Purpose,
    ) -> Result<Prepared> {
        let dtype = step.operands()[0].dtype;
        let mut program = Program::new(self, buffers, dtype, purpose);
        let added = match step.op() {
            "gemm" if dtype == Dtype::I8 => {
                return int8::Call::new(step, buffers, self.has_vnni).map(Prepared::Int8);
            }
            _ if api::data_type(dtype).is_err() => return Err(step.unsupported()),
            "gemm" if dtype == Dtype::F32 => {
                return gemm::Call::new(step, buffers).map(Prepared::Gemm);
            }
            "gemm" => matmul::gemm(&mut program, step),
            "dense" if step.attribute("format").is_some() => matmul::dense(&mut program, step),
            "conv2d" | "dense" => linear::add(&mut program, step),
            "max_pool" | "avg_pool" => layers::pooling(&mut program, step),
            "softmax" => layers::softmax(&mut program, step),
            "lrn" => layers::lrn(&mut program, step),
            "batch_norm" | "layer_norm" => layers::normalisation(&mut program, step),
            "rms_norm" => transformer::rms_norm(&mut program, step),
            "swiglu" => transformer::swiglu(&mut program, step),
            _ => Err(step.unsupported()),
        };
        added.map_err(|error| self.explained(error, step))?;
        Ok(Prepared::Primitives(program.finish()))
    }

    /// The library says only "unimplemented" where the processor lacks the instructions for a type.
    fn explained(&self, error: Error, step: &Step) -> Error {
        let half = step.operands().iter().map(|own| own.dtype).find(|own| own.is_half_precision());
        match half {
            Some(half)
                if error.status == Status::UNSUPPORTED && error.reason.starts_with("dnnl_") =>
            {
                let (op, isa) = (step.op(), &self.isa);
                Error::unsupported(format!("oneDNN has no such {op} with {half} on {isa}: {error}"))
            }
            _ => error,
        }
    }
}

impl Backend for Onednn {
    const NAME: &str = "onednn";
    const VERSION: &str = env!("CARGO_PKG_VERSION");
    const ABOUT: &str = "oneDNN 3, with strict arithmetic; lib=PATH";
    const LOW_PRECISION: &[Dtype] = &[Dtype::F16, Dtype::BF16, Dtype::I8];
    type Buffer = HostBuffer;
    type Prepared = Prepared;

    fn devices() -> Result<Vec<Device>> {
        let (file, ..) = identify(&find()?)?;
        Ok(vec![Device { name: format!("host, by {}", file.display()), ..Device::host() }])
    }

    fn open(options: &Options) -> Result<Onednn> {
        // SAFETY: the worker has no other thread that uses the environment before a library is loaded.
        unsafe { library::bind_openmp_threads() };
        let library = options
            .get::<PathBuf>("lib")?
            .map_or_else(find, |path| Library::open_as_typed(&path))?;
        let ((file, version, threading), api) = (identify(&library)?, Api::load(&library)?);
        let threads = set_threads(&library, threading, options.threads()?);
        // SAFETY: these take and give plain numbers, and a constant string. The mode wins over
        // ONEDNN_DEFAULT_FPMATH_MODE, which could allow bf16.
        let (status, has_vnni, isa) = unsafe {
            let isa = (api.get_effective_cpu_isa)();
            let name = library::text((api.cpu_isa2str)(isa)).unwrap_or_default();
            ((api.set_default_fpmath_mode)(api::STRICT_MATH), isa & api::VNNI != 0, name)
        };
        api.check("set_default_fpmath_mode", status)?;
        let engine = make!(api, engine_create(api::CPU_ENGINE, 0), engine_destroy)?;
        let stream = make!(api, stream_create(engine.raw, api::IN_ORDER), stream_destroy)?;
        let has_rms_norm =
            version.split('.').nth(1).and_then(|minor| minor.parse().ok()) >= Some(9);
        let mut facts = vec![
            ("device_kind".into(), "cpu".into()),
            ("library".into(), file.display().to_string()),
            ("library_version".into(), version),
            ("threading".into(), threading.name().into()),
            ("kernel".into(), isa.clone()),
            ("int8_gemm".into(), if has_vnni { "s8s8s32" } else { "u8s8s32, split" }.into()),
        ];
        facts.extend(library::steering(&STEERING));
        Ok(Onednn { api, stream, engine, isa, has_vnni, has_rms_norm, threads, facts })
    }

    fn threads(&self) -> usize {
        self.threads
    }

    fn facts(&self) -> Facts {
        self.facts.clone()
    }

    fn prepare(&mut self, step: &Step, buffers: &Buffers<HostBuffer>) -> Result<Prepared> {
        self.plan(step, buffers, Purpose::Run)
    }

    fn supports(&mut self, step: &Step, buffers: &Buffers<HostBuffer>) -> Result<()> {
        self.plan(step, buffers, Purpose::Ask).map(drop)
    }

    fn run(&mut self, prepared: &mut Prepared, _: &mut Buffers<HostBuffer>) -> Result<()> {
        match prepared {
            Prepared::Gemm(call) => call.run(&self.api),
            Prepared::Int8(call) => call.run(&self.api),
            Prepared::Primitives(calls) => calls.run(self),
        }
    }

    fn sync(&mut self) -> Result<()> {
        // SAFETY: the stream is live.
        self.api.check("stream_wait", unsafe { (self.api.stream_wait)(self.stream.raw) })
    }
}
