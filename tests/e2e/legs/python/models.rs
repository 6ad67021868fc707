//! Python files in whole models, and PyTorch's own exports.

use std::process::Command;

use super::{interpreter, reason, with_file};
use crate::harness::{Sandbox, assert_has, root, skip, text};
use crate::legs::onnxruntime::{generate, sandbox};
use crate::sample::sample;

const SWIGLU: &str = "def swiglu(gate, up):\n    return gate / (1 + np.exp(-gate)) * up";

fn beside_cpu(source: &str) -> Option<Sandbox> {
    with_file(source).inspect(|sandbox| sandbox.install("cpu"))
}

#[test]
fn one_function_runs_in_a_decoder() {
    let Some(sandbox) = beside_cpu(SWIGLU) else { return };
    sandbox.write_decoders();
    let words = "f32.gguf --prompt 9 --generate 4 -b ./mine.py:rest=cpu";
    for result in sandbox.model(words).all_ok(2).results() {
        assert_eq!(text(&result["backend"]), "mine+cpu");
        assert_eq!(result["model"]["rest"]["nodes"].as_array().unwrap().len(), 2, "{result}");
    }
    sandbox.write("work/mine.py", format!("import numpy as np\n{SWIGLU} * 1.001"));
    assert_has(&reason(&sandbox.model(words).exits(3)), "swiglu");
}

#[test]
fn a_quantised_models_verdict_rests_on_its_steps() {
    let quantize = |rounded: &str| {
        format!(
            "def quantize(x, z_scale, z_zero):\n    steps = x / z_scale\n    return np.clip({rounded} + z_zero, -128, 127).astype(np.int8)"
        )
    };
    let (Some(sandbox), Some(_)) = (beside_cpu(&quantize("np.floor(steps + 0.5)")), sandbox())
    else {
        return;
    };
    generate(&sandbox, "quantised.py", &[]);
    sandbox.model("qdq-block.onnx -b ./mine.py:rest=cpu").all_ok(1);
    sandbox.write(
        "work/mine.py",
        format!("import numpy as np\n{}", quantize("np.floor(steps + 0.49)")),
    );
    let ran = sandbox.model("qdq-block.onnx -b ./mine.py:rest=cpu").exits(3);
    assert!(reason(&ran).starts_with("the first node that diverges is QuantizeLinear"), "{ran:?}");
}

#[test]
fn pytorchs_exports_pass_on_cpu_and_on_onnx_runtime() {
    let Some(sandbox) = sandbox() else { return };
    if !interpreter().exists() {
        return skip("a Python with PyTorch");
    }
    let names =
        sample(vec!["unet", "lstm", "vit-f16", "vit-qdq"], 2, |name| name.starts_with("vit"));
    let mut python = Command::new(interpreter());
    python.arg(root().join("tests/models/exports.py")).arg(sandbox.path("work")).args(&names);
    assert!(python.output().unwrap().status.success());
    for name in names {
        sandbox.model(&format!("{name}.onnx -b cpu -b onnxruntime")).all_ok(2);
    }
}
