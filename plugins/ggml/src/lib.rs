//! `ggml`: the tensor library of llama.cpp, opened at run time and driven through its C API.
//!
//! Each step becomes one ggml graph, over tensors that lie in the step's own buffers.

mod api;
mod backend;
mod buffer;
mod device;
mod graph;
mod layout;
mod library;
mod ops;
mod types;
mod weights;

etalon_core::export_backend!(backend::Ggml);
