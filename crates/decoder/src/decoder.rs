//! A model's files, opened: its weights, each in its place in a layer.

use std::io::Read;
use std::path::{Path, PathBuf};

use etalon_core::Dtype;

use crate::tensors::{Tensors, Weights, lacks};
use crate::{Config, folder, gguf};

/// A decoder like Llama.
#[derive(Debug)]
pub struct Decoder {
    /// Its hyperparameters.
    pub config: Config,
    /// All that it was read from.
    pub files: Vec<PathBuf>,
    /// The numbers in its weights.
    pub parameters: usize,
    pub(crate) embeddings: Weights,
    pub(crate) layers: Vec<LayerWeights>,
    pub(crate) last_norm: Module,
    pub(crate) head: Module,
}

/// A norm or a dense layer, under its name in the file.
#[derive(Clone, Debug)]
pub(crate) struct Module {
    pub(crate) name: String,
    pub(crate) weights: Weights,
    pub(crate) bias: Option<Weights>,
}

#[derive(Debug)]
pub(crate) struct LayerWeights {
    /// What the names of its modules start with.
    pub(crate) prefix: String,
    pub(crate) attention_norm: Module,
    /// q, k, v and the output.
    pub(crate) projections: [Module; 4],
    /// Of each head of q and of k, in Qwen3.
    pub(crate) head_norms: Option<[Module; 2]>,
    pub(crate) feed_forward_norm: Module,
    /// Gate, up and down.
    pub(crate) feed_forward: [Module; 3],
}

/// Takes modules out of a file. Each has a name in GGUF and one in transformers.
struct Reader {
    tensors: Tensors,
    is_gguf: bool,
    parameters: usize,
}

impl Reader {
    fn name(&self, prefix: &str, names: [&str; 2]) -> String {
        format!("{prefix}{}", names[usize::from(!self.is_gguf)])
    }

    fn optional(&mut self, name: String, shape: &[usize]) -> Result<Option<Module>, String> {
        let Some(weights) = self.tensors.optional(&format!("{name}.weight"), shape)? else {
            return Ok(None);
        };
        let is_dense = shape.len() == 2;
        let bias = if is_dense {
            self.tensors.optional(&format!("{name}.bias"), &shape[..1])?
        } else {
            None
        };
        self.parameters += shape.iter().product::<usize>() + bias.as_ref().map_or(0, |_| shape[0]);
        Ok(Some(Module { name, weights, bias }))
    }

    fn module(
        &mut self,
        prefix: &str,
        names: [&str; 2],
        shape: &[usize],
    ) -> Result<Module, String> {
        let name = self.name(prefix, names);
        self.optional(name.clone(), shape)?.ok_or_else(|| lacks(&format!("{name}.weight")))
    }

    fn layer(&mut self, config: &Config, index: usize) -> Result<LayerWeights, String> {
        let Config { hidden, feed_forward: wide, head_dim, .. } = *config;
        let (queries, keys) = (config.heads * head_dim, config.cache_width());
        let prefix = format!("{}{index}.", self.name("", ["blk.", "model.layers."]));
        let mut module = |names, shape: &[usize]| self.module(&prefix, names, shape);
        Ok(LayerWeights {
            attention_norm: module(["attn_norm", "input_layernorm"], &[hidden])?,
            projections: [
                module(["attn_q", "self_attn.q_proj"], &[queries, hidden])?,
                module(["attn_k", "self_attn.k_proj"], &[keys, hidden])?,
                module(["attn_v", "self_attn.v_proj"], &[keys, hidden])?,
                module(["attn_output", "self_attn.o_proj"], &[hidden, queries])?,
            ],
            head_norms: match config.architecture == "qwen3" {
                true => Some([
                    module(["attn_q_norm", "self_attn.q_norm"], &[head_dim])?,
                    module(["attn_k_norm", "self_attn.k_norm"], &[head_dim])?,
                ]),
                false => None,
            },
            feed_forward_norm: module(["ffn_norm", "post_attention_layernorm"], &[hidden])?,
            feed_forward: [
                module(["ffn_gate", "mlp.gate_proj"], &[wide, hidden])?,
                module(["ffn_up", "mlp.up_proj"], &[wide, hidden])?,
                module(["ffn_down", "mlp.down_proj"], &[hidden, wide])?,
            ],
            prefix,
        })
    }
}

impl Decoder {
    /// The GGUF file or the folder that a path stands for, if it is of a decoder. A file of a Hugging Face folder stands
    /// for that folder.
    pub fn locate(path: &Path) -> Option<PathBuf> {
        let ends_in =
            |ending: &str| path.extension().is_some_and(|own| own.eq_ignore_ascii_case(ending));
        if path.is_file() && (path.ends_with("config.json") || ends_in("safetensors")) {
            return std::path::absolute(path).ok()?.parent().map(Path::to_owned);
        }
        // Ollama's files have no extension. A pipe must not be read from here.
        let mut magic = [0; 4];
        let is_read = path.is_file()
            && std::fs::File::open(path).and_then(|mut file| file.read_exact(&mut magic)).is_ok();
        (path.is_dir() || ends_in("gguf") || is_read && &magic == b"GGUF").then(|| path.to_owned())
    }

    /// Reads the headers of a GGUF file or of a folder, and maps the weights.
    pub fn open(path: &Path) -> Result<Decoder, String> {
        let (mut tensors, is_gguf) = (Tensors::default(), !path.is_dir());
        let (config, may_tie) = match is_gguf {
            true => (gguf::open(path, &mut tensors)?, true),
            false => folder::open(path, &mut tensors)?,
        };
        let (config, name) =
            (config.checked()?, if is_gguf { gguf::EMBEDDINGS } else { folder::EMBEDDINGS });
        let table = [config.vocabulary, config.hidden];
        let embeddings = tensors.take(name, &table)?;
        let mut reader = Reader { tensors, is_gguf, parameters: table[0] * table[1] };
        let layers = (0..config.layers.len()).map(|index| reader.layer(&config, index));
        let layers = layers.collect::<Result<_, _>>()?;
        let last_norm = reader.module("", ["output_norm", "model.norm"], &[config.hidden])?;
        let name = reader.name("", ["output", "lm_head"]);
        let head = match reader.optional(name.clone(), &table)? {
            Some(own) => own,
            None if may_tie => Module { name, weights: embeddings.clone(), bias: None },
            None => {
                return Err(format!(
                    "it has no tensor `{name}.weight`, and its embeddings are not tied"
                ));
            }
        };
        reader.tensors.refuse_leftovers()?;
        let Reader { tensors: Tensors { files, .. }, parameters, .. } = reader;
        Ok(Decoder { config, files, parameters, embeddings, layers, last_norm, head })
    }

    /// The matrices that each token is multiplied by.
    pub fn matrices(&self) -> impl Iterator<Item = &Weights> {
        let modules = self
            .layers
            .iter()
            .flat_map(|layer| layer.projections.iter().chain(&layer.feed_forward));
        modules.chain([&self.head]).map(|module| &module.weights)
    }

    /// f32 for a model that is all in f32, and otherwise f16, as in llama.cpp.
    pub fn usual_cache_dtype(&self) -> Dtype {
        if self.matrices().all(|own| own.dtype == Dtype::F32) { Dtype::F32 } else { Dtype::F16 }
    }

    /// The embeddings of some tokens, one after another.
    pub fn embed(&self, tokens: &[usize]) -> Vec<f32> {
        let rows = tokens.iter().flat_map(|&token| self.embeddings.rows(token..token + 1));
        rows.map(|value| value as f32).collect()
    }
}
