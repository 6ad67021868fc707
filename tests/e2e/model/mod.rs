//! `etalon model`.

mod checks;
pub mod files;
mod inputs;
mod output;
pub mod refusals;
mod rest;
mod sweeps;
