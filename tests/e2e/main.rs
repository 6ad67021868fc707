//! Runs the release binary as a user would, on real plugins.

mod api_log;
mod cold;
mod command_line;
mod discovery;
mod harness;
mod legs;
mod timing;
mod workers;
mod wrong;
