//! Completions and manual pages, from the command line's own description.

use std::fs;
use std::io::Write;

use anyhow::Context;
use clap::CommandFactory;

use crate::args::{Cli, CompletionsArgs, ManArgs};
use crate::terminal;

pub fn completions(args: &CompletionsArgs) -> anyhow::Result<()> {
    // Whole, since the generator panics on a pipe that has closed.
    let mut script = Vec::new();
    clap_complete::generate(args.shell, &mut Cli::command(), "etalon", &mut script);
    Ok(terminal::print(|out| out.write_all(&script))?)
}

pub fn man(ManArgs { folder }: &ManArgs) -> anyhow::Result<()> {
    let written =
        fs::create_dir_all(folder).and_then(|()| clap_mangen::generate_to(Cli::command(), folder));
    written.with_context(|| format!("cannot write into {}", folder.display()))
}
