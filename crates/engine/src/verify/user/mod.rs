//! The user's own ops. Each file runs in a process of its own, with the package in `etalon_op/`, which draws its
//! inputs and measures its bounds. Outputs are compared here, as any other op's are.

mod file;
mod op;
mod process;

pub use self::file::{OpFile, with_user_ops};
pub(crate) use self::op::UserOp;
