"""Saves decoders in the current folder, with tokens and transformers' logits for them, and prints their paths.

`decoders.py tiny` makes a random one of each architecture. Any other argument is a model of the Hugging Face hub.
"""

import sys

import gguf
import huggingface_hub
import numpy as np
import torch
import transformers

SIZES = {
    "vocab_size": 131,
    "hidden_size": 48,
    "intermediate_size": 80,
    "num_hidden_layers": 4,
    "num_attention_heads": 6,
    "num_key_value_heads": 2,
    "max_position_embeddings": 128,
    "pad_token_id": 0,
    "bos_token_id": 1,
    "eos_token_id": 2,
}
YARN = {"rope_type": "yarn", "factor": 4.0, "original_max_position_embeddings": 32, "rope_theta": 100.0}
LLAMA3 = YARN | {"rope_type": "llama3", "low_freq_factor": 1.0, "high_freq_factor": 4.0}
LINEAR = {"rope_type": "linear", "factor": 2.5, "rope_theta": 500.0}
TINY = {
    "llama": ("llama", {"num_key_value_heads": 6}),
    "llama3": ("llama", {"rope_parameters": LLAMA3, "tie_word_embeddings": True}),
    "llama-biases": ("llama", {"rope_parameters": LINEAR, "attention_bias": True, "mlp_bias": True}),
    "mistral": ("mistral", {"head_dim": 16, "sliding_window": None}),
    "mistral-window": ("mistral", {"sliding_window": 17}),
    "smollm3": ("smollm3", {"tie_word_embeddings": True}),
    "qwen2": ("qwen2", {"rope_parameters": YARN, "tie_word_embeddings": True}),
    "qwen2-window": ("qwen2", {"use_sliding_window": True, "sliding_window": 9, "max_window_layers": 2}),
    "qwen3": ("qwen3", {"head_dim": 32}),
    "qwen3-yarn": ("qwen3", {"head_dim": 16, "rope_parameters": YARN, "attention_bias": True}),
}


def save_logits(model, name, tokens):
    with torch.no_grad():
        np.save(f"{name}.logits.npy", model(tokens).logits[0, -1].numpy())
    np.save(f"{name}.tokens.npy", tokens.numpy())


def save_gguf(model, name):
    """As llama.cpp's converter does, but with no tokenizer."""
    config, rope = model.config, model.config.rope_parameters
    architecture = config.model_type.replace("mistral", "llama")
    head_dim = model.model.layers[0].self_attn.head_dim
    writer = gguf.GGUFWriter(f"{name}.gguf", architecture)
    writer.add_block_count(config.num_hidden_layers)
    writer.add_embedding_length(config.hidden_size)
    writer.add_feed_forward_length(config.intermediate_size)
    writer.add_head_count(config.num_attention_heads)
    writer.add_head_count_kv(config.num_key_value_heads)
    writer.add_key_length(head_dim)
    writer.add_layer_norm_rms_eps(config.rms_norm_eps)
    writer.add_rope_freq_base(rope["rope_theta"])
    if rope["rope_type"] == "llama3":
        plain = rope["rope_theta"] ** (-np.arange(0, head_dim, 2) / head_dim)
        writer.add_tensor("rope_freqs.weight", (plain / model.model.rotary_emb.inv_freq.numpy()).astype(np.float32))
    elif rope["rope_type"] != "default":
        writer.add_rope_scaling_type(gguf.RopeScalingType(rope["rope_type"]))
        writer.add_rope_scaling_factor(rope["factor"])
        writer.add_rope_scaling_orig_ctx_len(rope.get("original_max_position_embeddings", 128))
    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH[architecture.upper()], config.num_hidden_layers)
    for key, parameter in model.named_parameters():
        values = parameter.detach().numpy()
        if not architecture.startswith("qwen") and ("q_proj" in key or "k_proj" in key):
            values = values.reshape(-1, 2, head_dim // 2, *values.shape[1:]).swapaxes(1, 2).reshape(values.shape)
        writer.add_tensor(names.get_name(key, try_suffixes=(".weight", ".bias")), values)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


def tiny():
    for index, (name, (kind, settings)) in enumerate(TINY.items()):
        torch.manual_seed(index)
        model = transformers.AutoModelForCausalLM.from_config(transformers.AutoConfig.for_model(kind, **SIZES | settings))
        # The usual start has biases of 0, norms of 1 and even attention, which would hide mistakes.
        stored = torch.bfloat16 if name == "mistral" else torch.float32
        for key, parameter in model.named_parameters():
            parameter.data = torch.normal(float("norm" in key), 0.2, parameter.shape).to(stored).float()
        save_logits(model.eval(), name, torch.randint(SIZES["vocab_size"], (1, 70)))
        # llama.cpp gives these architectures no window.
        if "window" not in name:
            save_gguf(model, name)
            print(f"{name}.gguf")
        model.to(stored).save_pretrained(name, max_shard_size="100KB" if index % 2 else "1GB")
        print(name)


def real(name):
    try:
        folder = huggingface_hub.snapshot_download(name, allow_patterns=["config.json", "tokenizer*", "*.safetensors"])
    except OSError as error:
        print(error, file=sys.stderr)
        return
    text = "The capital of France is Paris, and the capital of Italy is Rome. " * 3
    tokens = transformers.AutoTokenizer.from_pretrained(folder)(text, return_tensors="pt").input_ids[:, :33]
    save_logits(transformers.AutoModelForCausalLM.from_pretrained(folder, dtype=torch.float32), "real", tokens)
    print(folder)


if __name__ == "__main__":
    if sys.argv[1] == "tiny":
        tiny()
    else:
        real(sys.argv[1])
