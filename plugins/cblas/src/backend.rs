use std::marker::PhantomData;
use std::path::PathBuf;

use etalon_core::{Backend, Buffers, Device, Dtype, Facts, HostBuffer, Options, Result, Step};
use etalon_ops::blas::Gemm;

use crate::gemm;
use crate::library::Library;
use crate::search::{self, Known};
use crate::vendor::{self, Configured};

/// A prepared step.
pub type Call = Box<dyn Fn(&mut Buffers<HostBuffer>)>;

pub struct Blas<K> {
    library: Library,
    configured: Configured,
    known: PhantomData<K>,
}

impl<K: Known> Backend for Blas<K> {
    const NAME: &'static str = K::NAME;
    const VERSION: &'static str = env!("CARGO_PKG_VERSION");
    const ABOUT: &'static str = K::ABOUT;
    type Buffer = HostBuffer;
    type Prepared = Call;

    fn devices() -> Result<Vec<Device>> {
        let file = search::find::<K>()?.file;
        Ok(vec![Device { name: format!("host, by {}", file.display()), ..Device::host() }])
    }

    fn open(options: &Options) -> Result<Self> {
        let library = match options.get::<PathBuf>("lib")? {
            Some(path) => Library::open(&as_typed(path))?,
            None => search::find::<K>()?,
        };
        let configured = vendor::configure(&library, options.threads()?);
        Ok(Blas { library, configured, known: PhantomData })
    }

    fn threads(&self) -> usize {
        // A library that cannot be asked has started any threads of its own on the worker's CPUs.
        let running = || std::fs::read_dir("/proc/self/task").map_or(1, Iterator::count);
        self.configured.threads.unwrap_or_else(running)
    }

    fn facts(&self) -> Facts {
        self.configured.facts.clone()
    }

    fn prepare(&mut self, step: &Step, _: &Buffers<HostBuffer>) -> Result<Call> {
        let library = &self.library;
        match (step.op(), step.operands()[0].dtype, self.configured.wide) {
            ("gemm", Dtype::F32, false) => {
                gemm::prepare::<f32, i32>(library, "sgemm", Gemm::read(step)?)
            }
            ("gemm", Dtype::F32, true) => {
                gemm::prepare::<f32, i64>(library, "sgemm", Gemm::read(step)?)
            }
            ("gemm", Dtype::F64, false) => {
                gemm::prepare::<f64, i32>(library, "dgemm", Gemm::read(step)?)
            }
            ("gemm", Dtype::F64, true) => {
                gemm::prepare::<f64, i64>(library, "dgemm", Gemm::read(step)?)
            }
            _ => Err(step.unsupported()),
        }
    }

    fn run(&mut self, call: &mut Call, buffers: &mut Buffers<HostBuffer>) -> Result<()> {
        call(buffers);
        Ok(())
    }
}

/// The file that a user means: a shell leaves `~` alone after `lib=`, and the loader would not look
/// for a bare name in the current folder.
fn as_typed(path: PathBuf) -> PathBuf {
    match (path.strip_prefix("~"), dirs::home_dir()) {
        (Ok(rest), Some(home)) => home.join(rest),
        _ if path.exists() => PathBuf::from(".").join(path),
        _ => path,
    }
}
