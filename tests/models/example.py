"""Writes example.onnx: a small residual image classifier with seeded random weights."""

from pathlib import Path

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper

rng = np.random.default_rng(0)
nodes: list[onnx.NodeProto] = []
stored: list[TensorProto] = []


def weight(name: str, values: np.ndarray) -> str:
    stored.append(numpy_helper.from_array(values.astype(np.float32), name))
    return name


def node(kind: str, name: str, inputs: list[str], **attributes: int | list[int]) -> str:
    nodes.append(helper.make_node(kind, inputs, [name], name, **attributes))
    return name


def conv(name: str, x: str, channels: int, filters: int, stride: int = 1) -> str:
    """A 3x3 convolution and its batch norm."""
    w = weight(f"{name}.w", rng.normal(0, np.sqrt(2 / (9 * channels)), (filters, channels, 3, 3)))
    z = node("Conv", name, [x, w], pads=[1] * 4, strides=[stride] * 2)
    ranges = {"scale": (0.5, 1.5), "bias": (-0.2, 0.2), "mean": (-0.2, 0.2), "variance": (0.5, 1.5)}
    statistics = [weight(f"{name}.{part}", rng.uniform(*ends, filters)) for part, ends in ranges.items()]
    return node("BatchNormalization", f"{name}.norm", [z, *statistics])


def main() -> None:
    stem = node("Relu", "stem.relu", [conv("stem", "image", 3, 16)])
    pooled = node("MaxPool", "pool", [stem], kernel_shape=[2, 2], strides=[2, 2])
    inner = node("Relu", "block1.relu", [conv("block1", pooled, 16, 16)])
    block = node("Relu", "block2.relu", [node("Add", "block2.add", [conv("block2", inner, 16, 16), pooled])])
    wide = node("Relu", "head.relu", [conv("head", block, 16, 32, stride=2)])
    features = node("Flatten", "features", [node("GlobalAveragePool", "average", [wide])])
    dense = [weight("logits.w", rng.normal(0, 0.2, (10, 32))), weight("logits.b", rng.normal(0, 0.1, 10))]
    node("Softmax", "classes", [node("Gemm", "logits", [features, *dense], transB=1)])
    image = helper.make_tensor_value_info("image", TensorProto.FLOAT, ["batch", 3, 64, 64])
    classes = helper.make_tensor_value_info("classes", TensorProto.FLOAT, ["batch", 10])
    graph = helper.make_graph(nodes, "example", [image], [classes], stored)
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=8)
    onnx.checker.check_model(model, full_check=True)
    onnx.save(model, Path(__file__).with_suffix(".onnx"))


if __name__ == "__main__":
    main()
