"""Writes ONNX's own tests of some operators, each into a folder of its own, and lists them as JSON.

    python3 operator_tests.py FOLDER OPERATOR...
"""

import json
import sys
import warnings
from pathlib import Path

import numpy as np
import onnx
from onnx import TensorProto, numpy_helper
from onnx.backend.test.case.node import collect_testcases
from onnx.backend.test.case.test_case import TestCase

WINDOWED = {"ConvTranspose", "MaxPool", "AveragePool"}


def operators_of(graph: onnx.GraphProto) -> set[str]:
    """With those of its subgraphs."""
    inner = (attribute.g for node in graph.node for attribute in node.attribute if attribute.HasField("g"))
    return {node.op_type for node in graph.node}.union(*map(operators_of, inner))


def is_required(case: TestCase) -> bool:
    """Whether it is in f32, with at most indices and masks beside, and has no pool or transposed convolution over 3 axes."""
    graph = case.model.graph
    elements = {info.type.tensor_type.elem_type for info in [*graph.input, *graph.output]}
    allowed = {TensorProto.FLOAT, TensorProto.INT32, TensorProto.INT64, TensorProto.BOOL}
    has_window = any(node.op_type in WINDOWED for node in graph.node)
    is_deep = has_window and len(graph.input[0].type.tensor_type.shape.dim) > 4
    return TensorProto.FLOAT in elements and elements <= allowed and not is_deep


def write(case: TestCase, folder: Path) -> list[str]:
    """Gives the arguments of `etalon model` that run it. What is no tensor has no file."""
    folder.mkdir(parents=True)
    onnx.save(case.model, folder / "model.onnx")
    words, (inputs, outputs), graph = [str(folder / "model.onnx")], case.data_sets[0], case.model.graph
    for flag, infos, values in [("input", graph.input, inputs), ("expect", graph.output, outputs)]:
        for index, (info, value) in enumerate(zip(infos, values)):
            if info.type.HasField("tensor_type"):
                tensor = value if isinstance(value, TensorProto) else numpy_helper.from_array(np.asarray(value))
                onnx.save_tensor(tensor, folder / f"{flag}{index}.pb")
                words.append(f"--{flag}={info.name}={folder / f'{flag}{index}.pb'}")
    return words


def main(folder: Path, operators: set[str]) -> None:
    warnings.simplefilter("ignore")
    cases = [case for case in collect_testcases() if operators_of(case.model.graph) <= operators]
    listed = [
        {
            "name": case.name,
            "operator": case.model.graph.node[-1].op_type,
            "required": is_required(case),
            "words": write(case, folder / case.name),
        }
        for case in cases
        if all(node.domain in ("", "ai.onnx") for node in case.model.graph.node)
    ]
    (folder / "tests.json").write_text(json.dumps(listed))


if __name__ == "__main__":
    main(Path(sys.argv[1]), set(sys.argv[2:]))
