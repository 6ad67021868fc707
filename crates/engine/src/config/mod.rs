//! What was asked for: backend specs, suites, tables, sweeps and settings.

pub(crate) mod machine;
pub(crate) mod model;
pub(crate) mod option_sweep;
pub(crate) mod select;
pub(crate) mod shard;
pub(crate) mod shell;
pub(crate) mod spec;
