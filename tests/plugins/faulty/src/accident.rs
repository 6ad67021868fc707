//! Panics, aborts, exits, hangs and errors on request.

use std::fs::File;
use std::path::PathBuf;
use std::process;

use etalon_core::{Error, Options, Result, Status};

pub struct Accident {
    kind: Option<String>,
    phase: Option<String>,
    /// If given, the accident happens only to the worker that gets to create this file.
    once: Option<PathBuf>,
}

impl Accident {
    pub fn new(options: &Options) -> Result<Accident> {
        Ok(Accident {
            kind: options.get("fail")?,
            phase: options.get("in")?,
            once: options.get("once")?,
        })
    }

    pub fn happen(&self, phase: &str) -> Result<()> {
        let Some(kind) = self.kind.as_deref().filter(|_| self.phase.as_deref() == Some(phase))
        else {
            return Ok(());
        };
        if self.once.as_ref().is_some_and(|marker| File::create_new(marker).is_err()) {
            return Ok(());
        }
        println!("last words in {phase}");
        match kind {
            "panic" => panic!("on purpose"),
            "abort" => process::abort(),
            "exit" => process::exit(0),
            "hang" => loop {
                std::thread::park();
            },
            "full" => Err(Error::new(Status::OUT_OF_MEMORY, "the device is full")),
            other => Err(Error::bad_option(format!("no accident `{other}`"))),
        }
    }
}
