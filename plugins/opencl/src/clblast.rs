//! CLBlast, opened at run time. The types are those of clblast_c.h.

use std::ffi::{c_int, c_void};
use std::fmt::Debug;
use std::path::PathBuf;
use std::ptr;

use etalon_core::library::{self, Library, file_of};
use etalon_core::{Buffers, DeviceKind, Dtype, Error, Facts, Options, Result, Step, arguments};
use etalon_gpu::{Memory, Queue as _, Routines};
use etalon_ops::blas::Gemm;

use crate::api;
use crate::devices;
use crate::queue::Queue;

const FILES: [&str; 2] = ["libclblast.so.1", "libclblast.so"];
const REMEDY: &str = "CLBlast was not found; install it (Debian's libclblast1), or add its folder \
                      to ETALON_LIBRARY_PATH";

const ON_REQUEST: &str = "on a CPU device it can take longer than all other backends together";

const ROW_MAJOR: c_int = 101;
const COLUMN_MAJOR: c_int = 102;
const NO_TRANS: c_int = 111;
const TRANS: c_int = 112;

type Handle = *mut c_void;
/// Each matrix is a buffer, an offset and a leading dimension.
#[rustfmt::skip]
type GemmFunction<T> = unsafe extern "C" fn(
    c_int, c_int, c_int, usize, usize, usize,
    T, Handle, usize, usize, Handle, usize, usize, T, Handle, usize, usize,
    *mut Handle, *mut Handle,
) -> c_int;

/// Puts a routine in the queue.
type Call = Box<dyn Fn(&Queue) -> Result<()>>;

pub struct Clblast {
    library: Library,
    /// The dtypes whose program has been built.
    built: Vec<Dtype>,
}

fn find() -> Result<Library> {
    Library::find(&FILES, &library::folders(&[]), REMEDY)
}

impl Routines for Clblast {
    const NAME: &'static str = "clblast";
    const ABOUT: &'static str = "CLBlast, on any OpenCL device";
    type Queue = Queue;
    type Prepared = Call;

    fn probe() -> Result<()> {
        shares_our_opencl(&find()?)
    }

    fn open(_: &Queue, options: &Options) -> Result<Clblast> {
        let library = options
            .get::<PathBuf>("lib")?
            .map_or_else(find, |path| Library::open_as_typed(&path))?;
        shares_our_opencl(&library)?;
        Ok(Clblast { library, built: Vec::new() })
    }

    fn facts(&self, queue: &Queue) -> Facts {
        let file = self.library.address("CLBlastSgemm").and_then(file_of);
        let file = file.map(|file| ("library".into(), file.display().to_string()));
        let is_cpu = queue.device().kind == DeviceKind::CPU;
        file.into_iter().chain(is_cpu.then(|| ("on_request".into(), ON_REQUEST.into()))).collect()
    }

    fn prepare(
        &mut self,
        queue: &Queue,
        step: &Step,
        buffers: &Buffers<Memory<Queue>>,
    ) -> Result<Call> {
        if step.op() != "gemm" {
            return Err(step.unsupported());
        }
        let gemm = Gemm::read(step)?;
        if gemm.sizes().contains(&0) {
            return Err(Error::unsupported("CLBlast refuses a size of 0"));
        }
        let matrices = [&gemm.a, &gemm.b, &gemm.c];
        let leading = gemm.leading_dimensions()?;
        // Its kernels compute every index in an `int`.
        if let Some(large) =
            matrices.iter().find(|matrix| i32::try_from(matrix.span().end).is_err())
        {
            return Err(Error::unsupported(format!(
                "`{}` is too large for CLBlast's integers",
                large.name
            )));
        }
        if !self.built.contains(&gemm.c.dtype) {
            // It builds a routine's program in the first call, so that call is made here.
            let scratch = [queue.alloc(8)?, queue.alloc(8)?];
            scratch.iter().try_for_each(|memory| queue.write(memory, 0, &[0; 8]))?;
            let [input, output] = scratch.each_ref().map(|memory| (memory.raw, 0, 1));
            self.gemm(&gemm, [1; 3], [input, input, output])?(queue)?;
            queue.read(&scratch[1], 0, &mut [0; 8])?;
            self.built.push(gemm.c.dtype);
        }
        let place = |index: usize| {
            (buffers.get(matrices[index].buffer).0.raw, matrices[index].offset, leading[index])
        };
        self.gemm(&gemm, gemm.sizes(), std::array::from_fn(place))
    }

    fn run(&self, queue: &Queue, call: &mut Call) -> Result<()> {
        call(queue)
    }
}

/// The objects of one OpenCL library would crash another.
fn shares_our_opencl(clblast: &Library) -> Result<()> {
    if clblast.address("CLBlastSgemm").is_none() {
        return Err(Error::unavailable("the library is not CLBlast: it has no CLBlastSgemm"));
    }
    if clblast.address("clGetPlatformIDs") != devices::library()?.address("clGetPlatformIDs") {
        return Err(Error::unavailable(
            "CLBlast is linked to another OpenCL library than the one in use; unset OPENCL_DYLIB_PATH",
        ));
    }
    Ok(())
}

impl Clblast {
    /// `gemm` gives all but the sizes and the places of the matrices.
    fn gemm(
        &self,
        gemm: &Gemm,
        sizes: [usize; 3],
        places: [(Handle, usize, usize); 3],
    ) -> Result<Call> {
        match gemm.c.dtype {
            Dtype::F32 => self.typed(
                "CLBlastSgemm",
                gemm,
                sizes,
                places,
                [gemm.alpha as f32, gemm.beta as f32],
            ),
            _ => self.typed("CLBlastDgemm", gemm, sizes, places, [gemm.alpha, gemm.beta]),
        }
    }

    fn typed<T: Copy + Debug + 'static>(
        &self,
        name: &'static str,
        gemm: &Gemm,
        [m, n, k]: [usize; 3],
        [a, b, c]: [(Handle, usize, usize); 3],
        [alpha, beta]: [T; 2],
    ) -> Result<Call> {
        // SAFETY: `T` is the type that this name stands for.
        let function = unsafe { self.library.function::<GemmFunction<T>>(name) };
        let function =
            function.ok_or_else(|| Error::unsupported(format!("the library has no {name}")))?;
        let order = if gemm.row_major { ROW_MAJOR } else { COLUMN_MAJOR };
        let [trans_a, trans_b] = gemm.transposed.map(|trans| if trans { TRANS } else { NO_TRANS });
        Ok(Box::new(move |queue| {
            let (mut queue, no_event) = (queue.queue.raw, ptr::null_mut());
            // SAFETY: the buffers outlive the step, and CLBlast checks the matrices against their sizes.
            let enqueue = || match unsafe {
                function(
                    order, trans_a, trans_b, m, n, k, alpha, a.0, a.1, a.2, b.0, b.1, b.2, beta,
                    c.0, c.1, c.2, &mut queue, no_event,
                )
            } {
                0 => Ok(()),
                code => Err(code),
            };
            let shown = || arguments!(order, trans_a, trans_b, m, n, k, alpha, a, b, beta, c);
            Ok(api::call(name, shown, enqueue)?)
        }))
    }
}
