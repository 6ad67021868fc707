//! cuBLAS, on the queue's stream.

use std::ffi::c_int;
use std::ptr;

use cudarc::cublas::sys::{
    self, cublasHandle_t, cublasMath_t, cublasOperation_t::*, libraryPropertyType,
};
use etalon_core::{Buffers, Dtype, Error, Facts, Operand, Options, Result, Step};
use etalon_gpu::{Memory, Routines};
use etalon_ops::blas::Gemm;

use crate::api::cu;
use crate::driver::{self, Version};
use crate::queue::Queue;
use crate::toolkit::Component;

const CUBLAS: Component = Component {
    title: "cuBLAS",
    file: "libcublas",
    companion: "libcublasLt",
    wheel: "nvidia-cublas",
    is_present: sys::is_culib_present,
};

/// Puts a routine in the stream of a handle.
type Call = Box<dyn Fn(cublasHandle_t) -> Result<()>>;

pub struct Cublas {
    handle: cublasHandle_t,
    facts: Facts,
}

fn load(driver: Version) -> Result<Facts> {
    CUBLAS.load(driver)?;
    let (mut major, mut minor) = (0, 0);
    // SAFETY: the library is present, each call gets room for a number, and a symbol is an address.
    let symbol = unsafe {
        cu!(cublasGetProperty(libraryPropertyType::MAJOR_VERSION, &mut major), [])?;
        cu!(cublasGetProperty(libraryPropertyType::MINOR_VERSION, &mut minor), [])?;
        sys::culib().get("cublasGetProperty").ok().map(|symbol| *symbol)
    };
    CUBLAS.accept(Version { major, minor }, driver, symbol)
}

impl Routines for Cublas {
    const NAME: &'static str = "cublas";
    const ABOUT: &'static str = "cuBLAS, on an NVIDIA GPU; strict f32 unless math=tf32";
    type Queue = Queue;
    type Prepared = Call;

    fn probe() -> Result<()> {
        load(driver::start()?).map(drop)
    }

    fn open(queue: &Queue, options: &Options) -> Result<Cublas> {
        let math = match options.get::<String>("math")?.as_deref() {
            // This keeps at least the precision of the routine's own type.
            None | Some("strict") => cublasMath_t::CUBLAS_DEFAULT_MATH,
            Some("tf32") => cublasMath_t::CUBLAS_TF32_TENSOR_OP_MATH,
            Some(other) => {
                return Err(Error::bad_option(format!("math={other}: it must be strict or tf32")));
            }
        };
        let (mut facts, mut handle, stream) = (load(queue.driver)?, ptr::null_mut(), queue.stream);
        facts.push(("math_mode".into(), format!("{math:?}")));
        // SAFETY: the library is present, the context is current, and the stream outlives the handle.
        unsafe {
            cu!(cublasCreate_v2(&mut handle), [])?;
            let cublas = Cublas { handle, facts };
            cu!(cublasSetStream_v2(handle, stream.cast()), [handle, stream])?;
            cu!(cublasSetMathMode(handle, math), [handle, math])?;
            Ok(cublas)
        }
    }

    fn facts(&self, _: &Queue) -> Facts {
        self.facts.clone()
    }

    fn prepare(
        &mut self,
        _: &Queue,
        step: &Step,
        buffers: &Buffers<Memory<Queue>>,
    ) -> Result<Call> {
        match step.op() {
            "gemm" => gemm(&Gemm::read(step)?, buffers),
            _ => Err(step.unsupported()),
        }
    }

    fn run(&self, _: &Queue, call: &mut Call) -> Result<()> {
        call(self.handle)
    }
}

impl Drop for Cublas {
    fn drop(&mut self) {
        let handle = self.handle;
        // SAFETY: it is ours, and is not used again.
        let _ = unsafe { cu!(cublasDestroy_v2(handle), [handle]) };
    }
}

fn gemm(gemm: &Gemm, buffers: &Buffers<Memory<Queue>>) -> Result<Call> {
    let integer = |value: usize| {
        c_int::try_from(value)
            .map_err(|_| Error::unsupported(format!("{value} is too large for cuBLAS's integers")))
    };
    let address = |matrix: &Operand| {
        buffers.get(matrix.buffer).0.0 as usize + matrix.offset * matrix.dtype.size()
    };
    let ([m, n, k], [lda, ldb, ldc]) =
        (gemm.sizes().map(integer), gemm.leading_dimensions()?.map(integer));
    let [trans_a, trans_b] =
        gemm.transposed.map(|trans| if trans { CUBLAS_OP_T } else { CUBLAS_OP_N });
    let mut factors =
        [(trans_a, m?, address(&gemm.a), lda?), (trans_b, n?, address(&gemm.b), ldb?)];
    // cuBLAS is column-major, in which a row-major C = A B reads as C' = B' A'.
    if gemm.row_major {
        factors.reverse();
    }
    let ([(trans_a, m, a, lda), (trans_b, n, b, ldb)], k, c, ldc) =
        (factors, k?, address(&gemm.c), ldc?);
    macro_rules! typed {
        ($function:ident, $real:ty) => {{
            let (alpha, beta) = (gemm.alpha as $real, gemm.beta as $real);
            let [a, b, c] = [a, b, c].map(ptr::without_provenance_mut::<$real>);
            Box::new(move |handle| {
                // SAFETY: the sizes and leading dimensions describe exactly the step's operands, which
                // outlive it. The scalars are read before the call returns.
                Ok(unsafe {
                    cu!(
                        $function(
                            handle, trans_a, trans_b, m, n, k, &alpha, a, lda, b, ldb, &beta, c,
                            ldc
                        ),
                        [trans_a, trans_b, m, n, k, alpha, a, lda, b, ldb, beta, c, ldc]
                    )
                }?)
            })
        }};
    }
    Ok(if gemm.c.dtype == Dtype::F32 {
        typed!(cublasSgemm_v2, f32)
    } else {
        typed!(cublasDgemm_v2, f64)
    })
}
