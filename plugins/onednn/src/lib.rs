//! `onednn`: oneDNN 3, opened at run time and driven through its C API, in f32, f16, bf16 and i8.

mod api;
mod backend;
mod gemm;
mod int8;
mod layers;
mod linear;
mod matmul;
mod program;
mod transformer;

etalon_core::export_backend!(backend::Onednn);
