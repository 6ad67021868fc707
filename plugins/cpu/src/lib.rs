//! Two CPU backends: `cpu`, the fast one, and `ndarray`, the one to read first.
#![cfg_attr(test, allow(dead_code, reason = "unit tests reach only some kernels"))]

mod fast;
mod plain;

pub use fast::Cpu;

// Without it, the kernels that no unit test reaches are not compiled for them, which saves minutes.
#[cfg(not(test))]
etalon_core::export_backend!(fast::Cpu, plain::Ndarray);
