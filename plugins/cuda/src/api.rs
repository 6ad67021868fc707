//! Calls into the driver, NVRTC and cuBLAS: each is traced, and each failure names its function.

use std::ffi::c_char;
use std::{fmt, ptr};

use cudarc::cublas::sys::cublasStatus_t;
use cudarc::driver::sys::{CUresult, cuGetErrorName, cuGetErrorString};
use cudarc::nvrtc::sys::{nvrtcGetErrorString, nvrtcResult};
use etalon_core::library::text;
use etalon_core::{Error, Status, trace};

/// What a function of one of the three returns.
pub trait Code: Copy {
    fn is_success(self) -> bool;
    fn is_out_of_memory(self) -> bool;
    fn name(self) -> String;
    /// Whether nothing more can be done on the device, in this process.
    fn is_fatal(self) -> bool {
        false
    }
    /// What the library says that it means.
    fn meaning(self) -> Option<String> {
        None
    }
}

/// By the driver's own words, since it may be newer than cudarc's list of codes.
fn driver_text(
    code: CUresult,
    ask: unsafe fn(CUresult, *mut *const c_char) -> CUresult,
) -> Option<String> {
    let mut pointer = ptr::null();
    // SAFETY: the driver leaves null or a static string there.
    unsafe {
        ask(code, &mut pointer);
        text(pointer)
    }
}

impl Code for CUresult {
    fn is_success(self) -> bool {
        self == CUresult::CUDA_SUCCESS
    }

    fn is_out_of_memory(self) -> bool {
        self == CUresult::CUDA_ERROR_OUT_OF_MEMORY
    }

    fn name(self) -> String {
        driver_text(self, cuGetErrorName).unwrap_or_else(|| format!("status {}", self as u32))
    }

    fn is_fatal(self) -> bool {
        // Those that cuda.h says leave the process in an inconsistent state, and hardware faults.
        matches!(self as u32, 214 | 220 | 226 | 700 | 702 | 710 | 714..=719 | 721 | 810 | 911)
    }

    fn meaning(self) -> Option<String> {
        driver_text(self, cuGetErrorString)
    }
}

impl Code for nvrtcResult {
    fn is_success(self) -> bool {
        self == nvrtcResult::NVRTC_SUCCESS
    }

    fn is_out_of_memory(self) -> bool {
        self == nvrtcResult::NVRTC_ERROR_OUT_OF_MEMORY
    }

    fn name(self) -> String {
        // SAFETY: NVRTC returns a static string.
        unsafe { text(nvrtcGetErrorString(self)) }.unwrap_or_default()
    }
}

impl Code for cublasStatus_t {
    fn is_success(self) -> bool {
        self == cublasStatus_t::CUBLAS_STATUS_SUCCESS
    }

    fn is_out_of_memory(self) -> bool {
        self == cublasStatus_t::CUBLAS_STATUS_ALLOC_FAILED
    }

    fn name(self) -> String {
        format!("{self:?}")
    }
}

/// A call that did not succeed.
#[derive(Clone, Copy, Debug)]
pub struct Failed<'a, C> {
    pub function: &'a str,
    pub code: C,
}

impl<C: Code> fmt::Display for Failed<'_, C> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} gave {}", self.function, self.code.name())?;
        self.code.meaning().map_or(Ok(()), |meaning| write!(f, " ({meaning})"))
    }
}

impl<C: Code> From<Failed<'_, C>> for Error {
    fn from(failed: Failed<C>) -> Error {
        if failed.code.is_out_of_memory() {
            Error::new(Status::OUT_OF_MEMORY, format!("out of memory: {failed}"))
        } else if failed.code.is_fatal() {
            Error::failed(format!("the device is lost: {failed}"))
        } else {
            Error::failed(failed)
        }
    }
}

#[inline(always)]
pub fn call<C: Code>(
    function: &str,
    arguments: impl FnOnce() -> String,
    call: impl FnOnce() -> C,
) -> Result<(), Failed<'_, C>> {
    let code = trace::call(function, arguments, call, |code| code.name());
    if code.is_success() { Ok(()) } else { Err(Failed { function, code }) }
}

/// Calls a function of the module `sys` that is in scope. The variables in brackets are for the API log.
macro_rules! cu {
    ($function:ident($($argument:expr),*), [$($shown:ident),*]) => {
        $crate::api::call(stringify!($function), || etalon_core::arguments!($($shown),*), || {
            sys::$function($($argument),*)
        })
    };
}
pub(crate) use cu;
