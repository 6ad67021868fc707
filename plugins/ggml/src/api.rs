//! The part of `ggml.h`, `ggml-backend.h` and `ggml-alloc.h` that is used. Tensors, contexts, buffers
//! and devices are opaque pointers, and every enum is an `int`.

use std::ffi::{c_char, c_int, c_void};

use etalon_core::library::Library;
use etalon_core::{Error, Result, Status};

pub type Raw = *mut c_void;
type Text = *const c_char;

/// `GGML_MAX_DIMS`.
pub const MAX_DIMS: usize = 4;
/// `GGML_BACKEND_BUFFER_USAGE_WEIGHTS`.
pub const USAGE_WEIGHTS: c_int = 1;

/// `enum ggml_backend_dev_type`.
pub mod device_type {
    pub const CPU: i32 = 0;
    pub const GPU: i32 = 1;
}

/// `enum ggml_prec`.
pub mod precision {
    pub const F32: i32 = 10;
    pub const BF16: i32 = 15;
    pub const F16: i32 = 20;
    pub const Q8: i32 = 30;
}

/// `enum ggml_op_pool`.
pub mod pool {
    pub const MAX: i32 = 0;
    pub const AVERAGE: i32 = 1;
}

/// `GGML_ROPE_TYPE_*`.
pub mod rope_type {
    pub const NORMAL: i32 = 0;
    pub const NEOX: i32 = 2;
}

/// `struct ggml_init_params`.
#[repr(C)]
pub struct InitParams {
    pub mem_size: usize,
    pub mem_buffer: Raw,
    pub no_alloc: bool,
}

pub type Unary = unsafe extern "C" fn(Raw, Raw) -> Raw;
pub type Binary = unsafe extern "C" fn(Raw, Raw, Raw) -> Raw;

macro_rules! api {
    (
        required { $($name:ident($($parameter:ty),*) $(-> $result:ty)?;)* }
        optional { $($extra:ident($($own:ty),*) $(-> $answer:ty)?;)* }
    ) => {
        /// Each is `ggml_NAME`.
        pub struct Api {
            $(pub $name: unsafe extern "C" fn($($parameter),*) $(-> $result)?,)*
            $(pub $extra: Option<unsafe extern "C" fn($($own),*) $(-> $answer)?>,)*
        }

        impl Api {
            /// The library is of a version whose headers these were read from.
            pub fn load(library: &Library) -> Result<Api> {
                let lacks = |name| Error::unavailable(format!("this ggml is too old: it has no {name}"));
                Ok(Api {
                    $($name: {
                        let name = concat!("ggml_", stringify!($name));
                        // SAFETY: the types are those of that version's header.
                        unsafe { library.function(name) }.ok_or_else(|| lacks(name))?
                    },)*
                    // SAFETY: the types are those of the header of each version that has the function.
                    $($extra: unsafe { library.function(concat!("ggml_", stringify!($extra))) },)*
                })
            }
        }
    };
}

api! {
    required {
        backend_load_all_from_path(Text);
        backend_dev_count() -> usize;
        backend_dev_get(usize) -> Raw;
        backend_dev_name(Raw) -> Text;
        backend_dev_description(Raw) -> Text;
        backend_dev_type(Raw) -> c_int;
        backend_dev_memory(Raw, *mut usize, *mut usize);
        backend_dev_backend_reg(Raw) -> Raw;
        backend_dev_init(Raw, Text) -> Raw;
        backend_dev_buffer_type(Raw) -> Raw;
        backend_dev_buffer_from_host_ptr(Raw, Raw, usize, usize) -> Raw;
        backend_dev_supports_op(Raw, Raw) -> bool;
        backend_reg_get_proc_address(Raw, Text) -> *const c_void;
        backend_graph_compute_async(Raw, Raw) -> c_int;
        backend_synchronize(Raw);
        backend_free(Raw);
        threadpool_params_init(Raw, c_int);

        backend_buft_name(Raw) -> Text;
        backend_buft_is_host(Raw) -> bool;
        backend_buft_get_alignment(Raw) -> usize;
        backend_buft_get_alloc_size(Raw, Raw) -> usize;
        backend_buft_alloc_buffer(Raw, usize) -> Raw;
        backend_buffer_get_base(Raw) -> Raw;
        backend_buffer_set_usage(Raw, c_int);
        backend_buffer_free(Raw);
        backend_tensor_alloc(Raw, Raw, Raw) -> c_int;
        backend_tensor_set(Raw, *const u8, usize, usize);
        backend_tensor_get(Raw, *mut u8, usize, usize);
        gallocr_new(Raw) -> Raw;
        gallocr_alloc_graph(Raw, Raw) -> bool;
        gallocr_free(Raw);

        init(InitParams) -> Raw;
        free(Raw);
        used_mem(Raw) -> usize;
        tensor_overhead() -> usize;
        graph_overhead_custom(usize, bool) -> usize;
        new_graph_custom(Raw, usize, bool) -> Raw;
        build_forward_expand(Raw, Raw);
        op_desc(Raw) -> Text;
        set_input(Raw);
        set_output(Raw);

        new_tensor_4d(Raw, c_int, i64, i64, i64, i64) -> Raw;
        view_4d(Raw, Raw, i64, i64, i64, i64, usize, usize, usize, usize) -> Raw;
        permute(Raw, Raw, c_int, c_int, c_int, c_int) -> Raw;
        cpy(Raw, Raw, Raw) -> Raw;
        repeat_4d(Raw, Raw, i64, i64, i64, i64) -> Raw;
        concat(Raw, Raw, Raw, c_int) -> Raw;
        get_rows(Raw, Raw, Raw) -> Raw;
        pad_ext(Raw, Raw, c_int, c_int, c_int, c_int, c_int, c_int, c_int, c_int) -> Raw;

        abs(Raw, Raw) -> Raw;
        neg(Raw, Raw) -> Raw;
        exp(Raw, Raw) -> Raw;
        log(Raw, Raw) -> Raw;
        sqr(Raw, Raw) -> Raw;
        sqrt(Raw, Raw) -> Raw;
        sin(Raw, Raw) -> Raw;
        cos(Raw, Raw) -> Raw;
        tanh(Raw, Raw) -> Raw;
        sigmoid(Raw, Raw) -> Raw;
        relu(Raw, Raw) -> Raw;
        step(Raw, Raw) -> Raw;
        gelu_erf(Raw, Raw) -> Raw;
        floor(Raw, Raw) -> Raw;
        leaky_relu(Raw, Raw, f32, bool) -> Raw;
        clamp(Raw, Raw, f32, f32) -> Raw;
        scale_bias(Raw, Raw, f32, f32) -> Raw;
        add(Raw, Raw, Raw) -> Raw;
        sub(Raw, Raw, Raw) -> Raw;
        mul(Raw, Raw, Raw) -> Raw;
        div(Raw, Raw, Raw) -> Raw;

        sum(Raw, Raw) -> Raw;
        sum_rows(Raw, Raw) -> Raw;
        mean(Raw, Raw) -> Raw;
        repeat_back(Raw, Raw, Raw) -> Raw;
        norm(Raw, Raw, f32) -> Raw;
        soft_max(Raw, Raw) -> Raw;
        rms_norm(Raw, Raw, f32) -> Raw;
        swiglu_split(Raw, Raw, Raw) -> Raw;
        rope_ext(Raw, Raw, Raw, Raw, c_int, c_int, c_int, f32, f32, f32, f32, f32, f32) -> Raw;
        flash_attn_ext(Raw, Raw, Raw, Raw, Raw, f32, f32, f32) -> Raw;
        soft_max_ext(Raw, Raw, Raw, f32, f32) -> Raw;
        soft_max_ext_back(Raw, Raw, Raw, f32, f32) -> Raw;

        mul_mat(Raw, Raw, Raw) -> Raw;
        out_prod(Raw, Raw, Raw) -> Raw;
        solve_tri(Raw, Raw, Raw, bool, bool, bool) -> Raw;
        conv_transpose_1d(Raw, Raw, Raw, c_int, c_int, c_int) -> Raw;
        conv_2d_direct(Raw, Raw, Raw, c_int, c_int, c_int, c_int, c_int, c_int) -> Raw;
        conv_2d_dw_direct(Raw, Raw, Raw, c_int, c_int, c_int, c_int, c_int, c_int) -> Raw;
        im2col(Raw, Raw, Raw, c_int, c_int, c_int, c_int, c_int, c_int, bool, c_int) -> Raw;
        im2col_back(Raw, Raw, Raw, *const i64, c_int, c_int, c_int, c_int, c_int, c_int, bool) -> Raw;
        pool_2d(Raw, Raw, c_int, c_int, c_int, c_int, c_int, f32, f32) -> Raw;
        pool_2d_back(Raw, Raw, Raw, c_int, c_int, c_int, c_int, c_int, f32, f32) -> Raw;
    }
    optional {
        prec_set_acc(Raw, c_int) -> bool;
        prec_set_src(Raw, c_int, c_int) -> bool;
        mul_mat_set_prec(Raw, c_int);
        flash_attn_ext_set_prec(Raw, c_int);
    }
}

/// Calls a function of the API. Each argument is a number, a live object of the library of the kind
/// that the header names, or memory of the length that it asks for.
macro_rules! call {
    ($function:expr $(, $argument:expr)*) => {{
        #[allow(clippy::macro_metavars_in_unsafe, reason = "no argument is unsafe to evaluate")]
        #[allow(unused_unsafe, reason = "one call may be an argument of another")]
        // SAFETY: each use passes only numbers, live objects of the right kinds, and memory of the lengths that the
        // header asks for. ggml asserts the tensors' shapes itself.
        let result = unsafe { ($function)($($argument),*) };
        result
    }};
}
pub(crate) use call;

/// What an `enum ggml_status` means.
#[inline]
pub fn check(function: &str, status: c_int) -> Result<()> {
    match status {
        0 => Ok(()),
        -2 => Err(out_of_memory(function)),
        _ => Err(Error::failed(format!("ggml_{function} failed with status {status}"))),
    }
}

pub fn out_of_memory(function: &str) -> Error {
    Error::new(Status::OUT_OF_MEMORY, format!("ggml_{function} could not allocate memory"))
}

/// A name that the library has returned.
pub fn name(text: Text) -> String {
    // SAFETY: every name in ggml's API is null or ends in NUL.
    unsafe { etalon_core::library::text(text) }.unwrap_or_default()
}

/// An object of the library, which is freed when this is dropped.
pub struct Handle {
    pub raw: Raw,
    free: unsafe extern "C" fn(Raw),
}

impl Handle {
    /// Takes what `function` has returned, which is null if it had no memory.
    pub fn new(function: &str, raw: Raw, free: unsafe extern "C" fn(Raw)) -> Result<Handle> {
        if raw.is_null() { Err(out_of_memory(function)) } else { Ok(Handle { raw, free }) }
    }
}

impl Drop for Handle {
    fn drop(&mut self) {
        call!(self.free, self.raw);
    }
}

impl Api {
    /// A context of so many bytes, for tensors whose data lies elsewhere.
    pub fn context(&self, mem_size: usize) -> Result<Handle> {
        let params = InitParams { mem_size, mem_buffer: std::ptr::null_mut(), no_alloc: true };
        Handle::new("init", call!(self.init, params), self.free)
    }

    pub fn buffer(&self, buffer_type: Raw, bytes: usize) -> Result<Handle> {
        let raw = call!(self.backend_buft_alloc_buffer, buffer_type, bytes);
        Handle::new("backend_buft_alloc_buffer", raw, self.backend_buffer_free)
    }

    /// Puts a tensor's data so many bytes into a buffer.
    pub fn place(&self, tensor: Raw, buffer: &Handle, offset: usize) -> Result<()> {
        let address = call!(self.backend_buffer_get_base, buffer.raw).wrapping_byte_add(offset);
        check("backend_tensor_alloc", call!(self.backend_tensor_alloc, buffer.raw, tensor, address))
    }
}
