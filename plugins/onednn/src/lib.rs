//! `onednn`: oneDNN 3, opened at run time and driven through its C API, in strict f32.

mod api;
mod backend;
mod gemm;
mod layers;
mod linear;
mod program;

etalon_core::export_backend!(backend::Onednn);
