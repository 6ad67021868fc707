//! What a decoder's file says of its shape, whichever kind of file it is.

use etalon_ops::transformer::Pairing;

/// Far beyond any model, and small enough that no product of sizes overflows.
const LARGEST_SIZE: u64 = 1 << 24;
const MOST_LAYERS: usize = 1024;

/// The hyperparameters of a decoder like Llama.
#[derive(Clone, Debug)]
pub struct Config {
    /// As its file names it.
    pub architecture: String,
    /// The tokens that it knows.
    pub vocabulary: usize,
    pub(crate) hidden: usize,
    pub(crate) feed_forward: usize,
    pub(crate) heads: usize,
    pub(crate) kv_heads: usize,
    pub(crate) head_dim: usize,
    pub(crate) epsilon: f64,
    pub(crate) pairing: Pairing,
    pub(crate) frequencies: Vec<f64>,
    /// What YaRN multiplies q and k by as it rotates them.
    pub(crate) attention_factor: f64,
    pub(crate) layers: Vec<Layer>,
}

/// What differs between the layers of one model.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Layer {
    /// SmolLM3 leaves it out of some.
    pub(crate) has_rope: bool,
    pub(crate) window: Option<usize>,
}

impl Config {
    /// The number of its layers.
    pub fn layer_count(&self) -> usize {
        self.layers.len()
    }

    /// The elements of a token's embedding.
    pub fn hidden_size(&self) -> usize {
        self.hidden
    }

    /// The elements of a token's keys in one layer, and of its values.
    pub fn cache_width(&self) -> usize {
        self.kv_heads * self.head_dim
    }

    pub(crate) fn checked(self) -> Result<Config, String> {
        let Config { heads, kv_heads, head_dim, epsilon, .. } = self;
        let is_usable = |number: &f64| number.is_finite() && *number >= 0.0;
        match () {
            _ if heads % kv_heads != 0 => {
                Err(format!("its {heads} heads do not divide into groups for {kv_heads} kv heads"))
            }
            _ if head_dim % 2 != 0 => {
                Err(format!("its heads have {head_dim} elements, which rope cannot pair"))
            }
            _ if !(1e-30..=1.0).contains(&epsilon) => {
                Err(format!("its norms have an epsilon of {epsilon}"))
            }
            _ if !self.frequencies.iter().all(is_usable)
                || !(1e-3..1e3).contains(&self.attention_factor) =>
            {
                Err("its rope has a base or a factor that is not a positive number".to_owned())
            }
            _ => Ok(self),
        }
    }
}

/// A size that a header gives under this key.
pub(crate) fn size(key: &str, value: u64) -> Result<usize, String> {
    match value {
        1..=LARGEST_SIZE => Ok(value as usize),
        _ => Err(format!("its {key} is {value}, but must be from 1 to {LARGEST_SIZE}")),
    }
}

/// Each of so many layers.
pub(crate) fn layers(count: usize, layer: impl Fn(usize) -> Layer) -> Result<Vec<Layer>, String> {
    match count {
        ..=MOST_LAYERS => Ok((0..count).map(layer).collect()),
        _ => Err(format!("it has {count} layers, but may have at most {MOST_LAYERS}")),
    }
}

/// The refusal of an architecture that is not among these.
pub(crate) fn unknown(architecture: &str, known: &[&str]) -> String {
    let architecture = etalon_ops::excerpt(architecture);
    format!("its architecture is `{architecture}`, but must be one of {}", known.join(", "))
}
