//! cuBLAS, on the queue's stream.

mod call;
mod gemm_ex;
mod typed;

use std::cell::Cell;
use std::ffi::c_uint;
use std::ptr;

use cudarc::cublas::sys::{
    self, cublasHandle_t, cublasMath_t::*, cublasPointerMode_t, cublasStatus_t, libraryPropertyType,
};
use etalon_core::{Buffers, Error, Facts, Options, Result, Step, arguments};
use etalon_gpu::{Memory, Routines};

use self::call::Prepared;
use crate::api::{self, cu};
use crate::driver::Version;
use crate::queue::Queue;
use crate::toolkit::{Component, Platform};

const CUBLAS: Component = Component {
    title: "cuBLAS",
    file: "libcublas",
    companion: "libcublasLt",
    wheel: "nvidia-cublas",
    is_present: sys::is_culib_present,
};

/// `cublasSetMathMode`. cudarc's enum cannot hold a mode together with a flag.
type SetMathMode = unsafe extern "C" fn(cublasHandle_t, c_uint) -> cublasStatus_t;

pub struct Cublas {
    handle: cublasHandle_t,
    pointers: Cell<cublasPointerMode_t>,
    facts: Facts,
}

fn load(platform: Platform) -> Result<Facts> {
    CUBLAS.load(platform)?;
    let (mut major, mut minor) = (0, 0);
    // SAFETY: the library is present, each call gets room for a number, and a symbol is an address.
    let symbol = unsafe {
        cu!(cublasGetProperty(libraryPropertyType::MAJOR_VERSION, &mut major), [])?;
        cu!(cublasGetProperty(libraryPropertyType::MINOR_VERSION, &mut minor), [])?;
        sys::culib().get("cublasGetProperty").ok().map(|symbol| *symbol)
    };
    CUBLAS.accept(Version { major, minor }, platform, symbol)
}

impl Routines for Cublas {
    const NAME: &'static str = "cublas";
    const ABOUT: &'static str = "cuBLAS, on an NVIDIA GPU; strict f32 unless math=tf32";
    const LOW_PRECISION: bool = true;
    type Queue = Queue;
    type Prepared = Prepared;

    fn probe() -> Result<()> {
        load(Platform::newest()?).map(drop)
    }

    fn open(queue: &Queue, options: &Options) -> Result<Cublas> {
        let math = match options.get::<String>("math")?.as_deref() {
            // This keeps at least the precision of the routine's own type.
            None | Some("strict") => CUBLAS_DEFAULT_MATH,
            Some("tf32") => CUBLAS_TF32_TENSOR_OP_MATH,
            Some(other) => {
                return Err(Error::bad_option(format!("math={other}: it must be strict or tf32")));
            }
        };
        let (mut facts, mut handle, stream) =
            (load(queue.platform)?, ptr::null_mut(), queue.stream);
        facts.push(("math_mode".into(), format!("{math:?}")));
        // Without the flag, cuBLAS may add the parts of a split sum in the output's half precision.
        let mode = math as c_uint | CUBLAS_MATH_DISALLOW_REDUCED_PRECISION_REDUCTION as c_uint;
        // SAFETY: the library is present, the context is current, the stream outlives the handle, and
        // the function has that type.
        unsafe {
            cu!(cublasCreate_v2(&mut handle), [])?;
            let cublas = Cublas {
                handle,
                pointers: cublasPointerMode_t::CUBLAS_POINTER_MODE_HOST.into(),
                facts,
            };
            cu!(cublasSetStream_v2(handle, stream.cast()), [handle, stream])?;
            let name = "cublasSetMathMode";
            let set_mode = sys::culib().get::<SetMathMode>(name).map_err(Error::failed)?;
            api::call(name, || arguments!(handle, mode), || set_mode(handle, mode))?;
            Ok(cublas)
        }
    }

    fn facts(&self, _: &Queue) -> Facts {
        self.facts.clone()
    }

    fn prepare(
        &mut self,
        queue: &Queue,
        step: &Step,
        buffers: &Buffers<Memory<Queue>>,
    ) -> Result<Prepared> {
        match step.operands().first().is_some_and(|first| first.dtype.is_low_precision()) {
            true => gemm_ex::prepare(self.handle, queue.platform, step, buffers),
            false => typed::prepare(self.handle, step, buffers),
        }
    }

    fn run(&self, _: &Queue, call: &mut Prepared) -> Result<()> {
        let (handle, mode) = (self.handle, call.pointers);
        if self.pointers.replace(mode) != mode {
            // SAFETY: the handle is live.
            unsafe { cu!(cublasSetPointerMode_v2(handle, mode), [handle, mode]) }?;
        }
        Ok(api::call(&call.function, || call.shown.clone(), &call.enqueue)?)
    }
}

impl Drop for Cublas {
    fn drop(&mut self) {
        let handle = self.handle;
        // SAFETY: it is ours, and is not used again.
        let _ = unsafe { cu!(cublasDestroy_v2(handle), [handle]) };
    }
}
