//! Writes a tiny Llama with seeded weights, as GGUF and as a Hugging Face folder.

use serde_json::{Value, json};

use crate::harness::Sandbox;
use crate::model::files::{floats, npy};

pub const VOCABULARY: usize = 96;
const HIDDEN: usize = 64;
const WIDE: usize = 128;
const LAYERS: usize = 2;
const HEADS: [usize; 2] = [4, 2];

pub fn ids(tokens: &[i64]) -> Vec<u8> {
    let bytes = Vec::from_iter(tokens.iter().flat_map(|id| id.to_le_bytes()));
    npy("<i8", false, &format!("({},)", tokens.len()), &bytes)
}

/// The weights of every format are those of q8_0 with one step, or else the nearest of q4_0.
pub struct Tiny(&'static str);

pub struct Tensor {
    pub name: String,
    /// The innermost first.
    pub sizes: Vec<u64>,
    pub kind: u32,
    data: Vec<u8>,
}

pub struct Gguf {
    pub keys: Vec<(&'static str, Value)>,
    pub tensors: Vec<Tensor>,
}

/// Each has its name in GGUF and in transformers, and its shape.
fn modules() -> Vec<([String; 2], Vec<usize>)> {
    let shared = HIDDEN / HEADS[0] * HEADS[1];
    let of_a_layer = [
        ("attn_norm", "input_layernorm", vec![HIDDEN]),
        ("attn_q", "self_attn.q_proj", vec![HIDDEN, HIDDEN]),
        ("attn_k", "self_attn.k_proj", vec![shared, HIDDEN]),
        ("attn_v", "self_attn.v_proj", vec![shared, HIDDEN]),
        ("attn_output", "self_attn.o_proj", vec![HIDDEN, HIDDEN]),
        ("ffn_norm", "post_attention_layernorm", vec![HIDDEN]),
        ("ffn_gate", "mlp.gate_proj", vec![WIDE, HIDDEN]),
        ("ffn_up", "mlp.up_proj", vec![WIDE, HIDDEN]),
        ("ffn_down", "mlp.down_proj", vec![HIDDEN, WIDE]),
    ];
    let mut all = vec![
        (["token_embd".into(), "model.embed_tokens".into()], vec![VOCABULARY, HIDDEN]),
        (["output_norm".into(), "model.norm".into()], vec![HIDDEN]),
    ];
    for (layer, (own, other, shape)) in
        (0..LAYERS).flat_map(|layer| of_a_layer.clone().map(|own| (layer, own)))
    {
        all.push(([format!("blk.{layer}.{own}"), format!("model.layers.{layer}.{other}")], shape));
    }
    all
}

impl Tiny {
    pub fn of(format: &'static str) -> Tiny {
        Tiny(format)
    }

    /// The number of its type in ggml, and its bytes.
    fn weights(&self, seed: usize, shape: &[usize]) -> (u32, Vec<u8>) {
        let code = |at: usize| {
            let bits = ((seed << 20 | at) as u64).wrapping_mul(0x9E37_79B9_7F4A_7C15);
            ((bits ^ bits >> 31).wrapping_mul(0xBF58_476D_1CE4_E5B9) >> 56) as i8
        };
        let codes = Vec::from_iter((0..shape.iter().product()).map(code));
        let nibble = |code: i8| ((f32::from(code) / 16.0).round().min(7.0) + 8.0) as u8;
        // The scales are 2^-9 and 2^-5 in f16.
        let of_8_bits = |block: &[i8]| {
            [0, 0x18].into_iter().chain(block.iter().map(|&own| own as u8)).collect::<Vec<_>>()
        };
        let of_4_bits = |block: &[i8]| {
            Vec::from_iter(
                [0, 0x28]
                    .into_iter()
                    .chain((0..16).map(|at| nibble(block[at]) | nibble(block[at + 16]) << 4)),
            )
        };
        match (shape.len(), self.0) {
            (1, _) => (0, floats(codes.iter().map(|&own| 1.0 + f32::from(own) / 512.0))),
            (_, "q8_0") => (8, codes.chunks(32).flat_map(of_8_bits).collect()),
            (_, "q4_0") => (2, codes.chunks(32).flat_map(of_4_bits).collect()),
            _ => (0, floats(codes.iter().map(|&own| f32::from(own) / 512.0))),
        }
    }

    pub fn gguf(&self) -> Gguf {
        let tensor = |(seed, (names, shape)): (usize, ([String; 2], Vec<usize>))| {
            let ((kind, data), sizes) =
                (self.weights(seed, &shape), shape.iter().rev().map(|&size| size as u64));
            Tensor { name: format!("{}.weight", names[0]), sizes: sizes.collect(), kind, data }
        };
        let keys = vec![
            ("general.architecture", json!("llama")),
            ("llama.block_count", json!(LAYERS)),
            ("llama.embedding_length", json!(HIDDEN)),
            ("llama.feed_forward_length", json!(WIDE)),
            ("llama.attention.head_count", json!(HEADS[0])),
            ("llama.attention.head_count_kv", json!(HEADS[1])),
            ("llama.attention.layer_norm_rms_epsilon", json!(1e-5)),
        ];
        Gguf { keys, tensors: modules().into_iter().enumerate().map(tensor).collect() }
    }

    pub fn config(&self) -> Value {
        json!({
            "model_type": "llama", "vocab_size": VOCABULARY, "hidden_size": HIDDEN, "intermediate_size": WIDE,
            "num_hidden_layers": LAYERS, "num_attention_heads": HEADS[0], "num_key_value_heads": HEADS[1],
            "rms_norm_eps": 1e-5, "tie_word_embeddings": true, "rope_theta": 1e4,
            "rope_scaling": {"rope_type": "yarn", "factor": 4, "original_max_position_embeddings": 64},
        })
    }

    /// Only of f32.
    pub fn safetensors(&self) -> Vec<u8> {
        let (mut header, mut data) = (json!({}), Vec::new());
        for (seed, (names, shape)) in modules().into_iter().enumerate() {
            let start = data.len();
            data.extend(self.weights(seed, &shape).1);
            header[format!("{}.weight", names[1])] =
                json!({"dtype": "F32", "shape": shape, "data_offsets": [start, data.len()]});
        }
        let header = header.to_string();
        [&(header.len() as u64).to_le_bytes(), header.as_bytes(), &data].concat()
    }

    pub fn save_folder(&self, sandbox: &Sandbox, name: &str) {
        sandbox.write(&format!("work/{name}/config.json"), self.config().to_string());
        sandbox.write(&format!("work/{name}/model.safetensors"), self.safetensors());
    }
}

fn text(own: &str) -> Vec<u8> {
    [&(own.len() as u64).to_le_bytes(), own.as_bytes()].concat()
}

impl Gguf {
    pub fn set(&mut self, key: &str, value: Value) {
        self.keys.iter_mut().find(|own| own.0 == key).unwrap().1 = value;
    }

    pub fn header(&self) -> Vec<u8> {
        let mut all = b"GGUF\x03\0\0\0".to_vec();
        all.extend(
            [self.tensors.len(), self.keys.len()]
                .map(|count| (count as u64).to_le_bytes())
                .concat(),
        );
        for (key, value) in &self.keys {
            let (kind, bytes) = match (value.as_str(), value.as_u64()) {
                (Some(own), _) => (8u32, text(own)),
                (_, Some(own)) => (10, own.to_le_bytes().to_vec()),
                _ => (6, floats([value.as_f64().unwrap() as f32])),
            };
            all.extend([text(key), kind.to_le_bytes().to_vec(), bytes].concat());
        }
        let mut offset = 0u64;
        for Tensor { name, sizes, kind, data } in &self.tensors {
            all.extend(text(name));
            all.extend((sizes.len() as u32).to_le_bytes());
            all.extend(sizes.iter().flat_map(|size| size.to_le_bytes()));
            all.extend([&kind.to_le_bytes()[..], &offset.to_le_bytes()].concat());
            offset += data.len() as u64;
        }
        all.resize(all.len().next_multiple_of(32), 0);
        all
    }

    /// Each tensor's size is a multiple of the alignment.
    pub fn data(&self) -> Vec<u8> {
        self.tensors.iter().flat_map(|own| own.data.clone()).collect()
    }

    pub fn bytes(&self) -> Vec<u8> {
        [self.header(), self.data()].concat()
    }
}
