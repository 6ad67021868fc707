//! The table of targets.

use etalon_results::Record;

use super::work::Part;

/// The least ratios of some cases of a part to their best peer.
pub struct Goal {
    pub work: &'static str,
    pub part: Part,
    pub has: fn(&Record) -> bool,
    /// By geometric mean, and in the worst case.
    pub mean: f64,
    pub worst: f64,
}

const fn goal(
    work: &'static str,
    part: Part,
    [mean, worst]: [f64; 2],
    has: fn(&Record) -> bool,
) -> Goal {
    Goal { work, part, has, mean, worst }
}

fn is_level(result: &Record, level: u8) -> bool {
    etalon_ops::Registry::builtin()
        .iter()
        .any(|op| op.name == result.op && op.level() == Some(level))
}

fn is_backward(result: &Record) -> bool {
    result.pass.as_deref() == Some("backward")
}

fn is_decoding(result: &Record) -> bool {
    result.params.get("queries").is_some_and(|queries| queries == "1")
}

fn is_int8(result: &Record) -> bool {
    ["minilm-int8", "resnet50-qdq"].iter().any(|name| result.case.contains(name))
}

/// Whether oneDNN's time includes reordering the images.
fn is_nchw(result: &Record) -> bool {
    result.params.get("layout").is_some_and(|layout| layout == "nchw")
}

pub const GOALS: [Goal; 21] = [
    goal("sgemm over the best peer", Part::Sgemm, [1.15, 0.9], |_| true),
    goal("drawn sgemms over the best peer", Part::DrawnSgemm, [1.15, 0.9], |_| true),
    goal("drawn convolutions forward over oneDNN", Part::DrawnConv, [1.15, 0.8], |own| {
        !is_backward(own)
    }),
    goal("drawn convolutions backward over oneDNN", Part::DrawnConv, [1.15, 0.8], is_backward),
    goal("the rest of level 3 over OpenBLAS", Part::Blas, [1.1, 0.85], |own| {
        is_level(own, 3) && own.routine != "sgemm"
    }),
    goal("level 2 over OpenBLAS", Part::Blas, [1.1, 0.85], |own| is_level(own, 2)),
    goal("level 1 over OpenBLAS", Part::Blas, [1.0, 0.7], |own| is_level(own, 1)),
    goal("convolution forward over oneDNN", Part::Layers, [1.15, 0.8], |own| {
        own.op == "conv2d" && !is_backward(own) && !is_nchw(own)
    }),
    goal("convolution backward over oneDNN", Part::Layers, [1.15, 0.8], |own| {
        own.op == "conv2d" && is_backward(own) && !is_nchw(own)
    }),
    goal("convolution in nchw over oneDNN with its reorders", Part::Layers, [0.9, 0.6], is_nchw),
    goal("softmax over oneDNN", Part::Layers, [0.9, 0.6], |own| own.op == "softmax"),
    goal("norms over oneDNN", Part::Layers, [0.9, 0.6], |own| {
        own.op.ends_with("_norm") || own.op == "lrn"
    }),
    goal("pooling over oneDNN", Part::Layers, [0.9, 0.6], |own| own.op.ends_with("_pool")),
    goal("models over ONNX Runtime", Part::Models, [1.25, 1.05], |_| true),
    goal("int8 MiniLM and ResNet-50 over ONNX Runtime", Part::Deployed, [1.0, 1.0], is_int8),
    goal("other exports over ONNX Runtime", Part::Deployed, [0.9, 0.9], |own| !is_int8(own)),
    goal("dense in block formats over ggml", Part::Quantised, [1.1, 0.85], |_| true),
    goal("gemm in bf16 over oneDNN", Part::Bf16, [1.0, 0.8], |_| true),
    goal("gemm in i8 over oneDNN", Part::I8, [1.0, 0.8], |_| true),
    goal(
        "attention in prefill over the faster of ggml and PyTorch",
        Part::Attention,
        [1.1, 0.85],
        |own| !is_decoding(own),
    ),
    goal(
        "attention in decoding over the faster of ggml and PyTorch",
        Part::Attention,
        [1.1, 0.85],
        is_decoding,
    ),
];
