//! The plugin boundary of Etalon.
//!
//! A plugin is a shared library that exports one C symbol, `etalon_query`, which returns the
//! function tables of [`abi`]. In Rust, implement [`Backend`] and call [`export_backend!`]. In C,
//! include `include/etalon.h`. `etalon new-plugin` writes a project of either kind.

pub mod abi;
mod backend;
mod buffer;
mod dtype;
mod error;
#[doc(hidden)]
pub mod export;
// Apple's AArch64 packs narrow arguments on the stack, so one prototype cannot reach every function there.
#[cfg(all(feature = "library", not(all(target_vendor = "apple", target_arch = "aarch64"))))]
pub mod foreign;
pub mod format;
#[cfg(feature = "library")]
pub mod library;
mod model;
mod options;
mod step;
mod text;
pub mod trace;

pub use abi::{DeviceKind, Dtype, Flags, Status};
pub use backend::{Backend, Device, Facts};
pub use buffer::{Buffer, Buffers, HostBuffer, OtherBuffers};
pub use error::{Error, Result};
pub use model::{Model, ModelFile, ModelTensor, NodeCall};
pub use options::Options;
pub use step::{BufferId, Operand, Step, Value};
