//! Two CPU backends: `cpu`, the fast one, and `ndarray`, the one to read first.

mod fast;
mod plain;

etalon_core::export_backend!(fast::Cpu, plain::Ndarray);
