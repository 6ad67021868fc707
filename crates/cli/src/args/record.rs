//! The arguments of `etalon record`.

use std::ffi::OsString;
use std::path::PathBuf;

use clap::Args;

#[derive(Debug, Args)]
pub struct RecordArgs {
    /// The table to write, for `etalon run --cases`
    #[arg(long, value_name = "FILE.csv", default_value = "cases.csv", value_parser = super::new_file)]
    pub out: PathBuf,
    /// Read the log of MKL_VERBOSE, ONEDNN_VERBOSE or cuBLAS, in place of running a program; - is stdin. Repeat it for several
    #[arg(long, value_name = "LOG", conflicts_with = "program")]
    pub from: Vec<PathBuf>,
    /// The program and its arguments
    #[arg(value_name = "PROGRAM", trailing_var_arg = true, required_unless_present = "from")]
    pub program: Vec<OsString>,
}
