//! The commands that write files for a user, and run nothing.

use std::path::PathBuf;

use clap::{Args, ValueEnum};
use clap_complete::Shell;

#[derive(Debug, Args)]
pub struct NewPluginArgs {
    /// A new folder, whose last part also names the backend
    pub name: PathBuf,
    /// What to write it in; the project in C is valid C++ too
    #[arg(long, value_enum, ignore_case = true)]
    pub lang: Language,
    /// The op to start from. Any but gemm has its operands and attributes ready, and an empty kernel
    #[arg(long, value_name = "NAME", default_value = "gemm")]
    pub op: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, ValueEnum)]
pub enum Language {
    Rust,
    C,
    Python,
}

#[derive(Debug, Args)]
pub struct CompletionsArgs {
    /// The shell that will read it
    #[arg(value_enum, ignore_case = true)]
    pub shell: Shell,
}

#[derive(Debug, Args)]
pub struct ManArgs {
    /// The folder for etalon.1, and a page for each command
    #[arg(value_name = "DIR")]
    pub folder: PathBuf,
}
