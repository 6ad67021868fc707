//! Calls into OpenCL: each is traced, and each failure names its function.

use std::ffi::c_void;
use std::fmt;

use etalon_core::{Error, Status, trace};
use opencl3::error_codes::{
    CL_DEVICE_NOT_AVAILABLE, CL_EXEC_STATUS_ERROR_FOR_EVENTS_IN_WAIT_LIST,
    CL_MEM_OBJECT_ALLOCATION_FAILURE, CL_OUT_OF_HOST_MEMORY, CL_OUT_OF_RESOURCES, error_text,
};

/// A call that did not succeed.
#[derive(Clone, Copy, Debug)]
pub struct Failed<'a> {
    pub function: &'a str,
    pub code: i32,
}

pub fn status_text(code: i32) -> String {
    match (code, error_text(code)) {
        (0, _) => "CL_SUCCESS".to_owned(),
        (_, name) if name.starts_with("CL_") => format!("{name} ({code})"),
        _ => format!("status {code}"),
    }
}

impl fmt::Display for Failed<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} gave {}", self.function, status_text(self.code))
    }
}

impl From<Failed<'_>> for Error {
    fn from(failed: Failed) -> Error {
        match failed.code {
            CL_MEM_OBJECT_ALLOCATION_FAILURE | CL_OUT_OF_HOST_MEMORY => {
                Error::new(Status::OUT_OF_MEMORY, format!("out of memory: {failed}"))
            }
            // OpenCL has no status for a lost device. These are what drivers give for one.
            CL_OUT_OF_RESOURCES
            | CL_DEVICE_NOT_AVAILABLE
            | CL_EXEC_STATUS_ERROR_FOR_EVENTS_IN_WAIT_LIST => {
                Error::failed(format!("the device is lost, or out of resources: {failed}"))
            }
            _ => Error::failed(failed),
        }
    }
}

#[inline(always)]
pub fn call<T>(
    function: &str,
    arguments: impl FnOnce() -> String,
    call: impl FnOnce() -> Result<T, i32>,
) -> Result<T, Failed<'_>> {
    let status =
        |result: &Result<T, i32>| status_text(result.as_ref().err().map_or(0, |code| *code));
    trace::call(function, arguments, call, status).map_err(|code| Failed { function, code })
}

/// Makes a call, which the API log shows as this function with these variables.
macro_rules! cl {
    ($function:ident($($shown:ident),*) = $call:expr) => {
        $crate::api::call(stringify!($function), || etalon_core::arguments!($($shown),*), || $call)
    };
}
pub(crate) use cl;

/// An OpenCL object, which is released when this is dropped.
pub struct Owned {
    pub raw: *mut c_void,
    function: &'static str,
    release: unsafe fn(*mut c_void) -> Result<(), i32>,
}

/// Constructors, each for a kind of object that the caller holds a reference to.
macro_rules! kinds {
    ($($kind:ident: $function:ident = $release:path;)*) => {
        impl Owned {
            $(pub fn $kind(raw: *mut c_void) -> Owned {
                Owned { raw, function: stringify!($function), release: $release }
            })*
        }
    };
}

kinds! {
    context: clReleaseContext = opencl3::context::context::release_context;
    queue: clReleaseCommandQueue = opencl3::command_queue::release_command_queue;
    memory: clReleaseMemObject = opencl3::memory::release_mem_object;
    program: clReleaseProgram = opencl3::program::release_program;
    kernel: clReleaseKernel = opencl3::kernel::release_kernel;
    event: clReleaseEvent = opencl3::event::release_event;
}

impl Drop for Owned {
    fn drop(&mut self) {
        // SAFETY: the reference is ours, and is not used again. Nothing can be done about a failure,
        // and the API log shows it.
        let _ = call(self.function, || format!("{self:?}"), || unsafe { (self.release)(self.raw) });
    }
}

impl fmt::Debug for Owned {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.raw.fmt(f)
    }
}
