//! The flags of `etalon model` and `etalon ab --model` that only decoders take.

use clap::Args;
use etalon_core::Dtype;
use etalon_engine::{Axis, Phases};

/// What one flag gives.
type Counts = Vec<usize>;

#[derive(Debug, Args)]
#[command(next_help_heading = "Decoders")]
pub struct Decoding {
    /// The tokens of prefill, or a sweep such as 128..2048:x2; 0 leaves it out [default: 512, or those of --input]
    #[arg(long, value_name = "N", value_parser = Axis::counts, allow_negative_numbers = true)]
    prompt: Vec<Counts>,
    /// The same for decoding [default: 128]
    #[arg(long, value_name = "N", value_parser = Axis::counts, allow_negative_numbers = true)]
    generate: Vec<Counts>,
    /// The tokens that are in the cache before each, such as 0,2048 [default: 0]
    #[arg(long, value_name = "N", value_parser = Axis::counts, allow_negative_numbers = true)]
    depth: Vec<Counts>,
    /// The dtype of the key-value cache: f32, f16 or bf16 [default: f16, but f32 for weights in f32]
    #[arg(long, value_name = "DTYPE", value_parser = cache_type)]
    cache_type: Option<Dtype>,
}

fn cache_type(text: &str) -> Result<Dtype, &'static str> {
    let is_named = |dtype: &Dtype| dtype.to_string().eq_ignore_ascii_case(text.trim());
    [Dtype::F32, Dtype::F16, Dtype::BF16].into_iter().find(is_named).ok_or("give f32, f16 or bf16")
}

impl Decoding {
    pub fn phases(&self) -> Phases {
        Phases {
            prompt: self.prompt.concat(),
            generate: self.generate.concat(),
            depth: self.depth.concat(),
            cache_type: self.cache_type,
        }
    }

    /// One of these flags that is given.
    pub fn given(&self) -> Option<&'static str> {
        let sweeps =
            [("--prompt", &self.prompt), ("--generate", &self.generate), ("--depth", &self.depth)];
        let sweep = sweeps.into_iter().find(|(_, counts)| !counts.is_empty());
        sweep.map(|(flag, _)| flag).or(self.cache_type.map(|_| "--cache-type"))
    }
}
