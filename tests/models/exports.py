"""Exports networks from PyTorch, and quantises and optimises them with ONNX Runtime's tools, as their users do.

    python3 exports.py FOLDER NAME...

Only the ResNets and MiniLM have trained weights, which are downloaded.
"""

import logging
import sys
import warnings
from pathlib import Path

import numpy as np
import torch
import transformers
from huggingface_hub import hf_hub_download
from onnxruntime import quantization
from torch import nn

IMAGE = (1, 3, 224, 224)


def block(inputs, outputs):
    first = [nn.Conv2d(inputs, outputs, 3, padding=1), nn.BatchNorm2d(outputs), nn.ReLU()]
    return nn.Sequential(*first, nn.Conv2d(outputs, outputs, 3, padding=1), nn.GroupNorm(4, outputs), nn.SiLU())


class UNet(nn.Module):
    def __init__(self):
        super().__init__()
        self.down = nn.ModuleList([block(3, 16), block(16, 32), block(32, 64)])
        self.grow, self.up = nn.ConvTranspose2d(64, 32, 2, 2), nn.ModuleList([block(64, 32), block(48, 16)])
        self.head = nn.Conv2d(16, 2, 1)

    def forward(self, x):
        top = self.down[0](x)
        middle = self.down[1](nn.functional.max_pool2d(top, 2))
        bottom = self.down[2](nn.functional.max_pool2d(middle, 2))
        middle = self.up[0](torch.cat([self.grow(bottom), middle], 1))
        grown = nn.functional.interpolate(middle, scale_factor=2, mode="bilinear")
        return self.head(self.up[1](torch.cat([grown, top], 1)))


class Tagger(nn.Module):
    def __init__(self):
        super().__init__()
        self.words, self.head = nn.Embedding(1000, 128), nn.Linear(512, 10)
        self.lstm = nn.LSTM(128, 256, 2, batch_first=True, bidirectional=True)

    def forward(self, x):
        return self.head(self.lstm(self.words(x))[0][:, -1])


class FirstOutput(nn.Module):
    """In f32, whatever the network computes in."""

    def __init__(self, network):
        super().__init__()
        self.network = network

    def forward(self, x):
        return self.network(x.to(self.network.dtype))[0].float()


class Images(quantization.CalibrationDataReader):
    def __init__(self):
        self.left = list(np.random.default_rng(0).uniform(-1, 1, (4, *IMAGE)).astype(np.float32))

    def get_next(self):
        return {"x": self.left.pop()} if self.left else None


def export(network, example, file):
    torch.onnx.export(network.eval(), example, file, dynamo=False, opset_version=17, input_names=["x"])


def in_qdq(network, file, **options):
    export(FirstOutput(network), torch.zeros(IMAGE), file)
    if options:
        quantization.quant_pre_process(file, file, skip_symbolic_shape=True)
    quantization.quantize_static(file, file, Images(), **options)


def vit():
    sizes = {"hidden_size": 192, "num_hidden_layers": 4, "num_attention_heads": 3, "intermediate_size": 768}
    return transformers.ViTModel(transformers.ViTConfig(**sizes, attn_implementation="eager"))


def resnet():
    return transformers.ResNetForImageClassification.from_pretrained("microsoft/resnet-50")


def minilm(name):
    return hf_hub_download("Xenova/all-MiniLM-L6-v2", f"onnx/{name}.onnx")


def optimised_minilm(file):
    from onnxruntime.transformers.optimizer import optimize_model

    optimize_model(minilm("model"), "bert", 12, 384).save_model_to_file(file)


UNSIGNED = {"activation_type": quantization.QuantType.QUInt8, "per_channel": True}
WRITERS = {
    "unet": lambda file: export(UNet(), torch.zeros(1, 3, 128, 128), file),
    "lstm": lambda file: export(Tagger(), torch.zeros(1, 64, dtype=torch.int64), file),
    "vit-f16": lambda file: export(FirstOutput(vit().half()), torch.zeros(IMAGE), file),
    "vit-qdq": lambda file: in_qdq(vit(), file),
    "resnet50-qdq": lambda file: in_qdq(resnet(), file, per_channel=True),
    "resnet50-qdq-7-bits": lambda file: in_qdq(resnet(), file, reduce_range=True, **UNSIGNED),
    "minilm-int8": lambda file: Path(file).write_bytes(Path(minilm("model_quantized")).read_bytes()),
    "minilm-optimised": optimised_minilm,
}

warnings.simplefilter("ignore")
logging.disable(logging.WARNING)
for name in sys.argv[2:]:
    torch.manual_seed(0)
    WRITERS[name](str(Path(sys.argv[1]) / f"{name}.onnx"))
