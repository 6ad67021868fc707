"""KernelBench's `ModelNew`, as the function of an op whose file has a `Model`."""

from __future__ import annotations

import ast
import inspect
import random
import sys
from importlib import import_module
from typing import Any, TypedDict

from .libraries import DTYPES, Function, library
from .memory import Buffer
from .protocol import Step

CLASS = "ModelNew"


class ModelSpec(TypedDict):
    # What `get_init_inputs` returned, as a literal, and the seed that `Model` was built with.
    init: str
    seed: int
    # The operands and attributes that `forward` takes, in order.
    arguments: list[str]
    # For each constant operand, its key among the parameters and buffers of `Model`.
    weights: dict[str, str]


def as_function(
    model_class: Any, spec: ModelSpec, step: Step, buffers: dict[int, Buffer]
) -> Function:
    """It is built under the seed of `Model`, and then given each of its weights that has the same name."""
    torch = import_module("torch")
    torch.set_grad_enabled(False)
    torch.manual_seed(spec["seed"])
    random.seed(spec["seed"])
    if "numpy" in sys.modules:
        sys.modules["numpy"].random.seed(spec["seed"])
    model = model_class(*ast.literal_eval(spec["init"]))
    dtypes = [getattr(torch, DTYPES[own.dtype]) for own in step.operands.values()]
    dtype = next((own for own in dtypes if own.is_floating_point), None)
    device = buffers[step.outputs[0].buffer].as_tensor().device
    model = model.to(device=device, dtype=dtype)
    own_weights = dict((*model.named_parameters(), *model.named_buffers()))
    for name, key in spec["weights"].items():
        operand = step.operands[name]
        if key in own_weights and list(own_weights[key].shape or [1]) == operand.shape:
            given = library("torch").view(buffers[operand.buffer], operand)
            own_weights[key].copy_(given.reshape(own_weights[key].shape))

    names = [name for name in spec["arguments"] if name in step.operands or name in step.attributes]
    count = len(names)

    def forward(*arguments: Any) -> Any:
        return model(*arguments[:count])

    kind = inspect.Parameter.POSITIONAL_OR_KEYWORD
    parameters = [
        inspect.Parameter(name, kind, annotation=torch.Tensor)
        for name in (*names, *spec["weights"])
    ]
    forward.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
    return forward
