//! The part of `dnnl.h` that is used. Every handle is a pointer, and every enum an `int`.

use std::ffi::{c_char, c_int, c_uint, c_void};
use std::ptr;

use etalon_core::library::Library;
use etalon_core::{Dtype, Error, Result, Status};

pub type Raw = *mut c_void;
type Made = *mut Raw;
type Dims = *const i64;

pub const CPU_ENGINE: c_int = 1;
pub const IN_ORDER: c_uint = 1;
pub const STRICT_MATH: c_int = 0;
pub const ANY_FORMAT: c_int = 1;
pub const QUERY_ARGUMENT: c_int = 255;
/// As a memory's data, this has the library allocate it.
pub const ALLOCATE: Raw = ptr::without_provenance_mut(usize::MAX);

/// The bits of `dnnl_cpu_isa_t` for AVX-VNNI and AVX-512 VNNI.
pub const VNNI: c_int = 0x8 | 0x40;

/// `dnnl_data_type_t`.
pub fn data_type(dtype: Dtype) -> Result<c_int> {
    match dtype {
        Dtype::F16 => Ok(1),
        Dtype::BF16 => Ok(2),
        Dtype::F32 => Ok(3),
        _ => Err(Error::unsupported(format!("oneDNN has no such primitive in {dtype}"))),
    }
}

/// `dnnl_prop_kind_t`.
pub mod pass {
    pub const TRAINING: i32 = 64;
    pub const INFERENCE: i32 = 96;
    pub const BACKWARD: i32 = 128;
    pub const BACKWARD_DATA: i32 = 160;
}

/// `dnnl_alg_kind_t`.
pub mod method {
    pub const DIRECT: i32 = 0x1;
    pub const LINEAR: i32 = 0x26;
    pub const SWISH: i32 = 0x2C;
    pub const MULTIPLY: i32 = 0x1FFF1;
    pub const MAX: i32 = 0x1FF;
    pub const MEAN_WITH_PADDING: i32 = 0x2FF;
    pub const MEAN: i32 = 0x3FF;
    pub const ACROSS_CHANNELS: i32 = 0xAFF;
    pub const SOFTMAX: i32 = 0x30000;
}

/// `dnnl_normalization_flags_t`.
pub mod norm {
    pub const GIVEN_STATISTICS: u32 = 1;
    pub const SCALE_AND_SHIFT: u32 = 2 | 4;
    pub const RMS_AND_SCALE: u32 = 0x20 | 2;
}

/// The `DNNL_ARG_` macros.
pub mod arg {
    pub const SRC: i32 = 1;
    pub const SECOND_SRC: i32 = 2;
    pub const DST: i32 = 17;
    pub const WEIGHTS: i32 = 33;
    pub const BIAS: i32 = 41;
    pub const MEAN: i32 = 49;
    pub const VARIANCE: i32 = 50;
    pub const SCALE: i32 = 51;
    pub const SHIFT: i32 = 52;
    pub const WORKSPACE: i32 = 64;
    pub const DIFF_SRC: i32 = 129;
    pub const DIFF_DST: i32 = 145;
    pub const DIFF_WEIGHTS: i32 = 161;
    pub const DIFF_BIAS: i32 = 169;
    pub const DIFF_SCALE: i32 = 255;
    pub const DIFF_SHIFT: i32 = 256;
}

/// `dnnl_exec_arg_t`.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct Argument {
    pub which: c_int,
    pub memory: Raw,
}

/// The start of `dnnl_version_t`.
#[repr(C)]
pub struct Version {
    pub numbers: [c_int; 3],
    _hash: *const c_char,
    cpu_runtime: c_uint,
}

/// How a build runs in parallel, which is fixed when it is compiled.
#[derive(Clone, Copy)]
pub enum Threading {
    Sequential,
    OpenMp,
    Tbb,
    Threadpool,
    Sycl,
    Unknown,
}

impl Version {
    pub fn threading(&self) -> Threading {
        // `DNNL_RUNTIME_*`, of dnnl_config.h.
        match self.cpu_runtime {
            1 => Threading::Sequential,
            2 => Threading::OpenMp,
            4 => Threading::Tbb,
            8 => Threading::Threadpool,
            512 => Threading::Sycl,
            _ => Threading::Unknown,
        }
    }
}

impl Threading {
    pub fn name(self) -> &'static str {
        match self {
            Threading::Sequential => "sequential",
            Threading::OpenMp => "openmp",
            Threading::Tbb => "tbb",
            Threading::Threadpool => "threadpool",
            Threading::Sycl => "sycl",
            Threading::Unknown => "unknown",
        }
    }
}

macro_rules! api {
    ($($name:ident($($parameter:ty),*) $(-> $result:ty)?;)*) => {
        /// Each is `dnnl_NAME`. Most return a status.
        pub struct Api {
            $(pub $name: unsafe extern "C" fn($($parameter),*) -> api!(@ $($result)?),)*
        }

        impl Api {
            /// The library is of version 3.
            pub fn load(library: &Library) -> Result<Api> {
                let lacks = |name| Error::unavailable(format!("this oneDNN has no {name}"));
                Ok(Api {$(
                    $name: {
                        let name = concat!("dnnl_", stringify!($name));
                        // SAFETY: the types are those of that version's header.
                        unsafe { library.function(name) }.ok_or_else(|| lacks(name))?
                    },
                )*})
            }
        }
    };
    (@) => { c_int };
    (@ $result:ty) => { $result };
}

api! {
    set_default_fpmath_mode(c_int);
    get_effective_cpu_isa() -> c_int;
    cpu_isa2str(c_int) -> *const c_char;
    status2str(c_int) -> *const c_char;
    engine_create(Made, c_int, usize);
    engine_destroy(Raw);
    stream_create(Made, Raw, c_uint);
    stream_wait(Raw);
    stream_destroy(Raw);
    memory_desc_create_with_strides(Made, c_int, Dims, c_int, Dims);
    memory_desc_create_with_tag(Made, c_int, Dims, c_int, c_int);
    memory_desc_equal(Raw, Raw) -> c_int;
    memory_desc_get_size(Raw) -> usize;
    memory_desc_destroy(Raw);
    memory_create(Made, Raw, Raw, Raw);
    memory_destroy(Raw);
    primitive_desc_query_md(Raw, c_int, c_int) -> Raw;
    primitive_desc_destroy(Raw);
    primitive_create(Made, Raw);
    primitive_execute(Raw, Raw, c_int, *const Argument);
    primitive_destroy(Raw);
    sgemm(c_char, c_char, i64, i64, i64, f32, *const f32, i64, *const f32, i64, f32, *mut f32, i64);
    gemm_u8s8s32(c_char, c_char, c_char, i64, i64, i64, f32, *const u8, i64, u8, *const i8, i64, i8, f32, *mut i32, i64, *const i32);
    gemm_s8s8s32(c_char, c_char, c_char, i64, i64, i64, f32, *const i8, i64, i8, *const i8, i64, i8, f32, *mut i32, i64, *const i32);
    primitive_attr_create(Made);
    primitive_attr_set_post_ops(Raw, Raw);
    primitive_attr_destroy(Raw);
    post_ops_create(Made);
    post_ops_append_eltwise(Raw, c_int, f32, f32);
    post_ops_append_sum(Raw, f32, i32, c_int);
    post_ops_destroy(Raw);
    matmul_primitive_desc_create(Made, Raw, Raw, Raw, Raw, Raw, Raw);
    reorder_primitive_desc_create(Made, Raw, Raw, Raw, Raw, Raw);
    convolution_forward_primitive_desc_create(Made, Raw, c_int, c_int, Raw, Raw, Raw, Raw, Dims, Dims, Dims, Dims, Raw);
    convolution_backward_data_primitive_desc_create(Made, Raw, c_int, Raw, Raw, Raw, Dims, Dims, Dims, Dims, Raw, Raw);
    convolution_backward_weights_primitive_desc_create(Made, Raw, c_int, Raw, Raw, Raw, Raw, Dims, Dims, Dims, Dims, Raw, Raw);
    inner_product_forward_primitive_desc_create(Made, Raw, c_int, Raw, Raw, Raw, Raw, Raw);
    inner_product_backward_data_primitive_desc_create(Made, Raw, Raw, Raw, Raw, Raw, Raw);
    inner_product_backward_weights_primitive_desc_create(Made, Raw, Raw, Raw, Raw, Raw, Raw, Raw);
    pooling_forward_primitive_desc_create(Made, Raw, c_int, c_int, Raw, Raw, Dims, Dims, Dims, Dims, Dims, Raw);
    pooling_backward_primitive_desc_create(Made, Raw, c_int, Raw, Raw, Dims, Dims, Dims, Dims, Dims, Raw, Raw);
    eltwise_forward_primitive_desc_create(Made, Raw, c_int, c_int, Raw, Raw, f32, f32, Raw);
    binary_primitive_desc_create(Made, Raw, c_int, Raw, Raw, Raw, Raw);
    softmax_forward_primitive_desc_create(Made, Raw, c_int, c_int, Raw, Raw, c_int, Raw);
    softmax_backward_primitive_desc_create(Made, Raw, c_int, Raw, Raw, Raw, c_int, Raw, Raw);
    lrn_forward_primitive_desc_create(Made, Raw, c_int, c_int, Raw, Raw, i64, f32, f32, f32, Raw);
    lrn_backward_primitive_desc_create(Made, Raw, c_int, Raw, Raw, Raw, i64, f32, f32, f32, Raw, Raw);
    batch_normalization_forward_primitive_desc_create(Made, Raw, c_int, Raw, Raw, f32, c_uint, Raw);
    batch_normalization_backward_primitive_desc_create(Made, Raw, c_int, Raw, Raw, Raw, f32, c_uint, Raw, Raw);
    layer_normalization_forward_primitive_desc_create(Made, Raw, c_int, Raw, Raw, Raw, f32, c_uint, Raw);
    layer_normalization_backward_primitive_desc_create(Made, Raw, c_int, Raw, Raw, Raw, Raw, f32, c_uint, Raw, Raw);
}

impl Api {
    /// What the function of this name meant by a status.
    #[inline]
    pub fn check(&self, name: &str, status: c_int) -> Result<()> {
        let kind = match status {
            0 => return Ok(()),
            1 => Status::OUT_OF_MEMORY,
            3 => Status::UNSUPPORTED,
            _ => Status::ERROR,
        };
        // SAFETY: it gives a constant string for any number.
        let word = unsafe { etalon_core::library::text((self.status2str)(status)) };
        Err(Error::new(kind, format!("dnnl_{name} gave {}", word.unwrap_or_default())))
    }
}

/// Something of the library's, which is destroyed when this is dropped.
pub struct Handle {
    pub raw: Raw,
    pub destroy: unsafe extern "C" fn(Raw) -> c_int,
}

impl Drop for Handle {
    fn drop(&mut self) {
        // SAFETY: it was made to be destroyed so, and once.
        unsafe { (self.destroy)(self.raw) };
    }
}

/// Calls a function that makes a handle, with the rest of its arguments. Those are live handles and
/// lists of the lengths that the header asks for, which is all that the call needs to be safe.
macro_rules! make {
    ($api:expr, $create:ident($($argument:expr),*), $destroy:ident) => {{
        let mut raw = std::ptr::null_mut();
        #[allow(clippy::macro_metavars_in_unsafe, reason = "no argument is unsafe to evaluate")]
        // SAFETY: `raw` has room for the new handle. Each use passes only live handles, and lists of the lengths that
        // the header asks for.
        let status = unsafe { ($api.$create)(&mut raw, $($argument),*) };
        $api.check(stringify!($create), status).map(|()| $crate::api::Handle { raw, destroy: $api.$destroy })
    }};
}
pub(crate) use make;
