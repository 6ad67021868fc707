//! The names that ops are grouped under for a reader.
//!
//! They follow from a result's `op` and `family`, which every stored run has. A family is a level of
//! BLAS or one of libnd4j's groups, whose `custom` holds convolution, softmax and `concat` alike.

use etalon_results::Record;

pub(crate) fn category(record: &Record) -> &'static str {
    match (record.op.as_str(), record.family.as_str()) {
        _ if record.model.is_some() => "models",
        ("gemm" | "batch_matmul" | "dense" | "qdense" | "qmatmul", _) => "GEMM",
        ("conv2d" | "qconv2d" | "convolve" | "resample", _) => "convolution",
        ("max_pool" | "avg_pool", _) => "pooling",
        ("batch_norm" | "layer_norm" | "rms_norm" | "lrn", _) => "normalisation",
        ("attention", _) => "attention",
        ("rope" | "swiglu" | "quantize" | "dequantize" | "qadd", _) => "elementwise",
        ("top_k", _) => "reductions",
        ("softmax" | "softmax_cross_entropy", _) => "softmax",
        ("transpose" | "concat" | "slice" | "gather" | "pad" | "img_crop", _) => "data movement",
        (_, "level 1") => "BLAS level 1",
        (_, "level 2") => "BLAS level 2",
        (_, "level 3") => "BLAS level 3",
        (_, "transform" | "scalar" | "pairwise" | "broadcast") => "elementwise",
        (_, "accumulation" | "accumulation3" | "index_accumulation" | "summary_statistics") => {
            "reductions"
        }
        (_, "random") => "random numbers",
        (_, "memory") => "memory management",
        _ => "other ops",
    }
}

/// What backends are ranked at: a category of ops, a phase of decoders, or one ONNX model.
pub(crate) fn ranked_as(record: &Record) -> &str {
    let model = record.name.as_deref().filter(|_| record.model.is_some());
    record.phase.map(|phase| phase.word()).or(model).unwrap_or(category(record))
}
