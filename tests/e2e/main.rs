//! Runs the release binary as a user would, on real plugins.

mod backends;
mod blas;
mod command_line;
mod discovery;
mod harness;
mod timing;
mod workers;
mod wrong;
