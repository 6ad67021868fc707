//! What the OpenCL and CUDA plugins share: kernel sources, launch plans, and the backend around them.
//!
//! A plugin implements [`Queue`] and [`Compiler`] with its API's calls, and exports
//! `Gpu<Kernels<ItsCompiler>>`. A vendor's library on the same queue implements [`Routines`].
//! Nothing here knows which API it serves, so a plan that is right on one is right on the other.
#![forbid(unsafe_code)]

mod backend;
mod cache;
mod kernels;
mod launch;
mod peaks;
mod pick;
mod plans;
mod profile;

pub use backend::{Gpu, Memory, Queue, Routines};
pub use kernels::{Compiler, Kernels};
pub use launch::{Argument, Dialect, Kernel, Launch, Value};
pub use pick::pick;
pub use profile::{Profile, Tiles};
