//! A decoder in GGUF, as llama.cpp's converter and `llama-quantize` write it.

mod header;

use std::path::Path;

use etalon_ops::transformer::Pairing;

use self::header::{Metadata, Value};
use crate::config::{self, Config, Layer};
use crate::rope_scaling::{Scaling, YARN_TURNS, yarn_attention_factor};
use crate::tensors::Tensors;

/// Mistral and SmolLM2 are `llama` here.
const ARCHITECTURES: [&str; 4] = ["llama", "smollm3", "qwen2", "qwen3"];
pub(crate) const EMBEDDINGS: &str = "token_embd.weight";

fn architecture(metadata: &Metadata) -> Result<&str, String> {
    match metadata.get("general.architecture") {
        Some(Value::Text(own)) if ARCHITECTURES.contains(&own.as_str()) => Ok(own),
        Some(Value::Text(own)) => Err(config::unknown(own, &ARCHITECTURES)),
        _ => {
            Err("it names no architecture; of a model in several files, give the first".to_owned())
        }
    }
}

/// The keys that start with the architecture's name.
struct Keys<'a>(&'a Metadata, &'a str);

impl Keys<'_> {
    fn get(&self, key: &str) -> Option<&Value> {
        self.0.get(&format!("{}.{key}", self.1))
    }

    fn number(&self, key: &str) -> Result<Option<f64>, String> {
        match self.get(key) {
            None => Ok(None),
            Some(&Value::Number(number)) => Ok(Some(number)),
            Some(_) => Err(format!("its {}.{key} is not one number", self.1)),
        }
    }

    fn size_or(&self, key: &str, usual: Option<usize>) -> Result<usize, String> {
        let number = self.number(key)?.or(usual.map(|usual| usual as f64));
        let key = format!("{}.{key}", self.1);
        config::size(&key, number.ok_or_else(|| format!("it has no key {key}"))? as u64)
    }

    /// With what it multiplies q and k by.
    fn scaling(&self) -> Result<(Scaling, f64), String> {
        let factor = self.number("rope.scaling.factor")?.or(self.number("rope.scale_linear")?);
        let factor = factor.filter(|&factor| factor != 0.0).unwrap_or(1.0);
        let given = self.number("rope.scaling.attn_factor")?.unwrap_or(1.0);
        let kind = if let Some(Value::Text(kind)) = self.get("rope.scaling.type") {
            kind
        } else {
            "linear"
        };
        match kind {
            "none" => Ok((Scaling::None, given)),
            "linear" => Ok((Scaling::Linear(factor), given)),
            "yarn" => {
                let trained = self.number("context_length")?.map(|length| length as usize);
                let context = self.size_or("rope.scaling.original_context_length", trained)? as f64;
                let turns = [
                    self.number("rope.scaling.yarn_beta_slow")?.unwrap_or(YARN_TURNS[0]),
                    self.number("rope.scaling.yarn_beta_fast")?.unwrap_or(YARN_TURNS[1]),
                ];
                let truncated = self.number("rope.scaling.yarn_truncate")? != Some(0.0);
                let own = self.number("rope.scaling.yarn_attn_factor")?;
                let own = own.unwrap_or(yarn_attention_factor(factor, 1.0));
                Ok((Scaling::Yarn { factor, context, turns, truncated }, own * given))
            }
            other => Err(format!(
                "its rope scaling is `{}`, but must be linear or yarn",
                etalon_ops::excerpt(other)
            )),
        }
    }
}

/// Lists the tensors of the file, and of any others that `llama-gguf-split` has cut it into.
pub(crate) fn open(path: &Path, tensors: &mut Tensors) -> Result<Config, String> {
    let metadata = header::read(&tensors.map(path)?, tensors, |keys| architecture(keys).map(drop))?;
    if let Some(&Value::Number(count @ 2.0..)) = metadata.get("split.count") {
        let name = path.file_name().unwrap_or_default().to_string_lossy();
        let ending = |index: u64| format!("-{index:05}-of-{:05}.gguf", count as u64);
        let stem = name.strip_suffix(&ending(1));
        let stem = stem.ok_or_else(|| {
            format!("it is one of {count} files, so its name must end in {}", ending(1))
        })?;
        for index in 2..=count as u64 {
            let name = format!("{stem}{}", ending(index));
            let read = tensors
                .map(&path.with_file_name(&name))
                .and_then(|file| header::read(&file, tensors, |_| Ok(())));
            read.map_err(|why| format!("{name}: {why}"))?;
        }
    }
    configure(&Keys(&metadata, architecture(&metadata)?), tensors)
}

fn configure(keys: &Keys, tensors: &mut Tensors) -> Result<Config, String> {
    let architecture = keys.1;
    if keys.number("expert_count")?.is_some_and(|experts| experts > 0.0) {
        return Err("it is a mixture of experts".to_owned());
    }
    let (hidden, heads) =
        (keys.size_or("embedding_length", None)?, keys.size_or("attention.head_count", None)?);
    let head_dim = keys.size_or("attention.key_length", Some(hidden / heads))?;
    for key in ["attention.value_length", "rope.dimension_count"] {
        if keys.size_or(key, Some(head_dim))? != head_dim {
            return Err(format!(
                "its {architecture}.{key} is not the {head_dim} elements of a key"
            ));
        }
    }
    let (scaling, attention_factor) = keys.scaling()?;
    let mut frequencies =
        scaling.frequencies(keys.number("rope.freq_base")?.unwrap_or(1e4), head_dim);
    // Llama 3's scaling is a divisor for each frequency.
    if let Some(divisors) = tensors.optional("rope_freqs.weight", &[head_dim / 2])? {
        frequencies.iter_mut().zip(divisors.rows(0..1)).for_each(|(own, divisor)| *own /= divisor);
    }
    let has_rope = |layer: usize| match keys.get("attention.rope_pattern") {
        Some(Value::List(all)) if layer < all.len() => all[layer] != 0.0,
        _ => architecture != "smollm3" || layer % 4 != 3,
    };
    // llama.cpp gives none of these architectures a sliding window, whatever the file says.
    let layer = |index| Layer { has_rope: has_rope(index), window: None };
    Ok(Config {
        architecture: architecture.to_owned(),
        vocabulary: tensors.rows(EMBEDDINGS)?,
        hidden,
        feed_forward: keys.size_or("feed_forward_length", None)?,
        heads,
        kv_heads: keys.size_or("attention.head_count_kv", Some(heads))?,
        head_dim,
        epsilon: keys
            .number("attention.layer_norm_rms_epsilon")?
            .ok_or("it has no epsilon for its norms")?,
        // The converter reorders the rows of Llama's q and k.
        pairing: if architecture.starts_with("qwen") { Pairing::Half } else { Pairing::Adjacent },
        frequencies,
        attention_factor,
        layers: config::layers(keys.size_or("block_count", None)?, layer)?,
    })
}
