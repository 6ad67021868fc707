//! `etalon model` on language models.

mod checks;
pub mod files;
mod output;
mod refusals;

use self::files::Tiny;
use crate::harness::Sandbox;

/// With `cpu`, and with the same weights as `f32.gguf`, `q8_0.gguf` and `q4_0.gguf`.
fn with_files() -> Sandbox {
    let sandbox = Sandbox::new();
    sandbox.write_decoders();
    sandbox
}

impl Sandbox {
    pub fn write_decoders(&self) {
        for format in ["f32", "q8_0", "q4_0"] {
            self.write(&format!("work/{format}.gguf"), Tiny::of(format).gguf().bytes());
        }
    }
}
