//! Runs the release binary as a user would, on real plugins.

mod api_log;
mod check;
mod cold;
mod command_line;
mod discovery;
mod harness;
mod layers;
mod legs;
mod model;
mod recorder;
mod report;
mod timing;
mod workers;
mod wrong;
