//! `onnxruntime`: ONNX Runtime, opened at run time and given models whole.

mod api;
mod backend;
mod profile;
mod provider;
mod search;
mod session;

etalon_core::export_backend!(backend::Onnxruntime);
