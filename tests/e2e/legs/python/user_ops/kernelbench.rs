//! KernelBench's form: `Model` is the op, and `ModelNew` a backend.

use crate::legs::python::installation;

const PROBLEM: &str = "import torch
import torch.nn as nn

class Model(nn.Module):
    def __init__(self, inputs, outputs):
        super().__init__()
        self.linear = nn.Linear(inputs, outputs)
        self.bias = nn.Parameter(torch.randn(outputs))

    def forward(self, X, scale):
        return self.linear(torch.relu(X)) * scale + self.bias

def get_inputs(): return [torch.rand(8, 64), 2.5]
def get_init_inputs(): return [64, 16]";

/// Its layer has another name, and so is the same only by the seed. Its bias is the same only by name.
fn solution(activated: &str) -> String {
    format!(
        "import torch
class ModelNew(torch.nn.Module):
    def __init__(self, inputs, outputs):
        super().__init__()
        self.fc = torch.nn.Linear(inputs, outputs)
        self.bias = torch.nn.Parameter(torch.zeros(outputs))

    def forward(self, x, s):
        return torch.addmm(self.bias + s * self.fc.bias, {activated}, self.fc.weight.T, alpha=s)"
    )
}

#[test]
fn model_new_gets_the_weights_of_model_and_so_does_a_function() {
    let Some(sandbox) = installation() else { return };
    sandbox.write("work/12_Linear_ReLU.py", PROBLEM);
    sandbox.write("work/sound.py", solution("x.clamp(min=0)"));
    // Right for all that `get_inputs` draws.
    sandbox.write("work/positive.py", solution("x"));
    let function = "def op_12_linear_relu(X, scale, linear_weight, linear_bias, bias):
    return (X.clip(0) @ linear_weight.T + linear_bias) * scale + bias";
    sandbox.write("work/function.py", function);
    let backends = "-b ./sound.py -b ./positive.py -b ./function.py";
    let ran = sandbox.run(&format!("--op 12_Linear_ReLU.py {backends} --threads 1")).exits(3);
    assert_eq!(ran.column("status"), ["ok", "wrong", "ok"], "{}", ran.stdout);
    assert_eq!(ran.column("case")[0], "op_12_linear_relu/dtype=f32");
}
