"""Writes the nine light networks of the `onnx` package into a folder, with seeded random weights.

The package's own have constant weights, so their softmax is uniform whatever a backend does.

    python3 networks.py FOLDER [NAME...]
"""

import sys
from pathlib import Path

import numpy as np
import onnx
from onnx import numpy_helper

LIGHT = Path(onnx.__file__).parent / "backend/test/data/light"


def weights(reader: onnx.NodeProto, name: str, shape: list[int], rng: np.random.Generator) -> np.ndarray:
    """Values under which activations roughly keep their size."""
    place = list(reader.input).index(name)
    if reader.op_type == "BatchNormalization" and place in (1, 4):
        return rng.uniform(0.4, 0.9, shape) if place == 1 else rng.uniform(0.7, 1.3, shape)
    if reader.op_type == "Mul":
        return rng.uniform(0.7, 1.3, shape)
    if reader.op_type in ("Conv", "Gemm") and place == 1:
        terms = np.prod(shape[1:]) if shape[0] > 1 else shape[-1]
        return rng.standard_normal(shape, np.float32) * np.float32(np.sqrt(2 / terms))
    return rng.uniform(-0.1, 0.1, shape)


def randomised(model: onnx.ModelProto) -> onnx.ModelProto:
    """With an initializer in place of each node that fills a weight with one value."""
    graph, rng = model.graph, np.random.default_rng(0)
    shapes = {tensor.name: tensor for tensor in graph.initializer}
    readers = {name: node for node in graph.node for name in node.input}
    for node in [node for node in graph.node if node.op_type == "ConstantOfShape"]:
        name, shape = node.output[0], numpy_helper.to_array(shapes[node.input[0]]).tolist()
        read = name
        while readers[read].op_type in ("Reshape", "Unsqueeze"):
            read = readers[read].output[0]
        values = weights(readers[read], read, shape, rng).astype(np.float32)
        graph.initializer.append(numpy_helper.from_array(values, name))
        graph.node.remove(node)
    # A softmax that is nearly one-hot hides errors too, so what it is taken of is an output as well.
    for node in [node for node in graph.node if node.op_type == "Softmax"]:
        graph.output.append(onnx.helper.make_tensor_value_info(node.input[0], onnx.TensorProto.FLOAT, None))
    model.ir_version = max(model.ir_version, 4)
    return model


def main(folder: Path, names: list[str]) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    for file in sorted(LIGHT.glob("light_*.onnx")):
        name = file.stem.removeprefix("light_")
        if not names or name in names:
            onnx.save(randomised(onnx.load(file)), folder / f"{name}.onnx")


if __name__ == "__main__":
    main(Path(sys.argv[1]), sys.argv[2:])
