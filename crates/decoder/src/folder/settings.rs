//! The keys of `config.json`.

use etalon_ops::excerpt;
use etalon_ops::transformer::Pairing;
use serde_json::Value;

use crate::config::{self, Config, Layer};
use crate::rope_scaling::{Scaling, YARN_TURNS, yarn_attention_factor};

/// SmolLM and SmolLM2 are `llama`.
const ARCHITECTURES: [&str; 5] = ["llama", "mistral", "smollm3", "qwen2", "qwen3"];

/// None if the key is left out or null, as with the next two.
fn number(within: &Value, key: &str) -> Result<Option<f64>, String> {
    match &within[key] {
        Value::Null => Ok(None),
        Value::Number(number) => Ok(number.as_f64()),
        other => Err(format!("its {key} is {}, but must be a number", excerpt(&other.to_string()))),
    }
}

fn size(within: &Value, key: &str) -> Result<Option<usize>, String> {
    let whole = |own: f64| match own.fract() == 0.0 && own >= 0.0 {
        true => config::size(key, own as u64),
        false => Err(format!("its {key} is {own}, but must be a whole number above 0")),
    };
    number(within, key)?.map(whole).transpose()
}

fn flag(within: &Value, key: &str) -> Result<Option<bool>, String> {
    match &within[key] {
        Value::Null => Ok(None),
        &Value::Bool(own) => Ok(Some(own)),
        other => {
            Err(format!("its {key} is {}, but must be true or false", excerpt(&other.to_string())))
        }
    }
}

fn needed<T>(found: Result<Option<T>, String>, key: &str) -> Result<T, String> {
    found?.ok_or_else(|| format!("it has no {key}"))
}

/// With whether the embeddings are tied.
pub(super) fn configure(all: &Value) -> Result<(Config, bool), String> {
    let architecture = all["model_type"].as_str().ok_or("it has no model_type")?;
    if !ARCHITECTURES.contains(&architecture) {
        return Err(config::unknown(architecture, &ARCHITECTURES));
    }
    if !all["quantization_config"].is_null() {
        return Err("it has a quantization_config; of quantised models, only GGUF files are read"
            .to_owned());
    }
    if let Some(other) = all["hidden_act"].as_str().filter(|own| !["silu", "swish"].contains(own)) {
        return Err(format!("its hidden_act is `{}`, but must be silu", excerpt(other)));
    }
    let required = |key| needed(size(all, key), key);
    let (hidden, heads) = (required("hidden_size")?, required("num_attention_heads")?);
    let usual = if architecture == "qwen3" { 128 } else { hidden / heads };
    let head_dim =
        size(all, "head_dim")?.map_or_else(|| config::size("head_dim", usual as u64), Ok)?;
    // Version 5 of transformers renamed the one key, and moved the base into it.
    let rope =
        Some(&all["rope_scaling"]).filter(|own| own.is_object()).unwrap_or(&all["rope_parameters"]);
    let either = |key| Ok::<_, String>(number(rope, key)?.or(number(all, key)?));
    if either("partial_rotary_factor")?.is_some_and(|share| share != 1.0) {
        return Err("its rope turns only a part of each head".to_owned());
    }
    let base = either("rope_theta")?.unwrap_or(if architecture == "smollm3" { 2e6 } else { 1e4 });
    let (scaling, attention_factor) = scaling(all, rope)?;
    let config = Config {
        architecture: architecture.to_owned(),
        vocabulary: required("vocab_size")?,
        hidden,
        feed_forward: required("intermediate_size")?,
        heads,
        kv_heads: size(all, "num_key_value_heads")?.unwrap_or(heads),
        head_dim,
        epsilon: number(all, "rms_norm_eps")?.unwrap_or(1e-6),
        pairing: Pairing::Half,
        frequencies: scaling.frequencies(base, head_dim),
        attention_factor,
        layers: layers(all, architecture, required("num_hidden_layers")?)?,
    };
    Ok((config, flag(all, "tie_word_embeddings")?.unwrap_or(architecture == "smollm3")))
}

/// With what it multiplies q and k by.
fn scaling(all: &Value, rope: &Value) -> Result<(Scaling, f64), String> {
    let required = |key| needed(number(rope, key), key);
    let context = || {
        let key = "original_max_position_embeddings";
        let found = size(all, key)?.or(size(rope, key)?).or(size(all, "max_position_embeddings")?);
        needed(Ok(found), key).map(|context| context as f64)
    };
    Ok(match rope["rope_type"].as_str().or(rope["type"].as_str()).unwrap_or("default") {
        "default" => (Scaling::None, 1.0),
        "linear" => (Scaling::Linear(required("factor")?), 1.0),
        "llama3" => {
            let turns = [required("low_freq_factor")?, required("high_freq_factor")?];
            (Scaling::Llama3 { factor: required("factor")?, context: context()?, turns }, 1.0)
        }
        "yarn" => {
            let nonzero = |key| number(rope, key).map(|own| own.filter(|&own| own != 0.0));
            let (factor, [slow, fast]) = (required("factor")?, YARN_TURNS);
            let turns =
                [nonzero("beta_slow")?.unwrap_or(slow), nonzero("beta_fast")?.unwrap_or(fast)];
            let usual = match nonzero("mscale")?.zip(nonzero("mscale_all_dim")?) {
                Some((own, of_all)) => {
                    yarn_attention_factor(factor, own) / yarn_attention_factor(factor, of_all)
                }
                None => yarn_attention_factor(factor, 1.0),
            };
            let truncated = flag(rope, "truncate")?.unwrap_or(true);
            let yarn = Scaling::Yarn { factor, context: context()?, turns, truncated };
            (yarn, number(rope, "attention_factor")?.unwrap_or(usual))
        }
        other => {
            return Err(format!(
                "its rope scaling is `{}`, but must be linear, llama3 or yarn",
                excerpt(other)
            ));
        }
    })
}

fn layers(all: &Value, architecture: &str, count: usize) -> Result<Vec<Layer>, String> {
    let slides = match architecture {
        "llama" => false,
        "mistral" => true,
        _ => flag(all, "use_sliding_window")? == Some(true),
    };
    // Null stands for no window, and no key for the default.
    let window = match all.get("sliding_window") {
        _ if !slides => None,
        None => (architecture != "smollm3").then_some(4096),
        Some(_) => size(all, "sliding_window")?,
    };
    let interval = size(all, "no_rope_layer_interval")?.unwrap_or(4);
    let first_sliding = number(all, "max_window_layers")?.unwrap_or(28.0) as usize;
    config::layers(count, |index| {
        let listed = all["no_rope_layers"][index].as_u64().map(|own| own != 0);
        let has_rope = architecture != "smollm3" || listed.unwrap_or((index + 1) % interval != 0);
        let slides = match (architecture, all["layer_types"][index].as_str()) {
            ("mistral", _) => true,
            (_, Some(kind)) => kind == "sliding_attention",
            ("smollm3", None) => !has_rope,
            _ => index >= first_sliding,
        };
        Layer { has_rope, window: window.filter(|_| slides) }
    })
}
