use std::fmt::Debug;
use std::marker::PhantomData;
use std::path::PathBuf;

use bytemuck::Pod;
use etalon_core::{
    Backend, Buffers, Device, Dtype, Facts, HostBuffer, Options, Result, Step, library,
};
use etalon_ops::blas::Gemm;
use num_traits::AsPrimitive;

use crate::gemm;
use crate::library::Library;
use crate::search::{self, Known};
use crate::vendor::{self, Configured};

/// A prepared step.
pub type Call = Box<dyn Fn()>;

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
        let file = search::find::<K>()?.file.unwrap_or_default();
        Ok(vec![Device { name: format!("host, by {}", file.display()), ..Device::host() }])
    }

    fn open(options: &Options) -> Result<Self> {
        let library = match options.get::<PathBuf>("lib")? {
            Some(path) => {
                let mut library = Library::new(library::Library::open_as_typed(&path)?);
                library.file.get_or_insert(path);
                library
            }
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

    fn prepare(&mut self, step: &Step, buffers: &Buffers<HostBuffer>) -> Result<Call> {
        match step.operands()[0].dtype {
            Dtype::F32 => self.routine::<f32>('s', step, buffers),
            Dtype::F64 => self.routine::<f64>('d', step, buffers),
            _ => Err(step.unsupported()),
        }
    }

    fn run(&mut self, call: &mut Call, _: &mut Buffers<HostBuffer>) -> Result<()> {
        call();
        Ok(())
    }
}

impl<K> Blas<K> {
    /// `letter` is what BLAS puts before the names of routines on `T`.
    fn routine<T: Pod + Debug>(
        &self,
        letter: char,
        step: &Step,
        buffers: &Buffers<HostBuffer>,
    ) -> Result<Call>
    where
        f64: AsPrimitive<T>,
    {
        let (library, name) = (&self.library, format!("{letter}{}", step.op()));
        match (step.op(), self.configured.wide) {
            ("gemm", false) => gemm::prepare::<T, i32>(library, &name, Gemm::read(step)?, buffers),
            ("gemm", true) => gemm::prepare::<T, i64>(library, &name, Gemm::read(step)?, buffers),
            _ => Err(step.unsupported()),
        }
    }
}
