//! Backends on NVIDIA's GPUs: `cuda` runs Etalon's own kernels, and `cublas` runs cuBLAS.
//!
//! cudarc panics on a library or a symbol that is not there. So each library is probed before its
//! first call, and every function that is called directly is in all of CUDA 12 and 13.

mod api;
mod compiler;
mod cublas;
mod driver;
mod nvrtc;
mod queue;
mod toolkit;

use etalon_gpu::{Gpu, Kernels};

etalon_core::export_backend!(Gpu<Kernels<compiler::Cuda>>, Gpu<cublas::Cublas>);
