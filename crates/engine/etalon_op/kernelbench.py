"""The user's file, in KernelBench's form: `Model`, `get_inputs` and `get_init_inputs`."""

from __future__ import annotations

import ast
import inspect
import types
from importlib import import_module
from typing import Any

from .formats import Array, Format, is_real
from .op_file import BadOp, Engine, Inputs, Op, Params, several

# KernelBench's own, which a backend's `ModelNew` is built with too.
WEIGHTS_SEED = 42


class Module(Op):
    names = ("get_inputs", "Model.forward")

    def __init__(self, module: types.ModuleType, engine: Engine) -> None:
        super().__init__(module, engine)
        self.torch = import_module("torch")
        self.torch.set_grad_enabled(False)
        self.seed(WEIGHTS_SEED)
        init = self.call("get_init_inputs", getattr(module, "get_init_inputs", list))
        try:
            ast.literal_eval(repr(list(init)))
        except (SyntaxError, TypeError, ValueError):
            raise BadOp(
                "`get_init_inputs` must return a list of numbers, strings, tuples and the like"
            ) from None
        self.seed(WEIGHTS_SEED)
        self.network = self.call("Model", lambda: module.Model(*init))
        if not isinstance(self.network, self.torch.nn.Module):
            raise BadOp("`Model` must be a torch.nn.Module")
        parameters = inspect.signature(self.network.forward).parameters.values()
        self.arguments = [own.name for own in parameters if own.kind < own.VAR_POSITIONAL]
        self.arguments += [f"x{at}" for at in range(len(self.arguments), len(self._drawn(0)))]

        self.tensors, keys = {}, {}
        for key, tensor in (*self.network.named_parameters(), *self.network.named_buffers()):
            name = key.replace(".", "_")
            while name in self.arguments or name in keys or not name.isidentifier():
                name = f"self_{name}"
            if tensor.is_floating_point():
                self.tensors[name], keys[name] = tensor, key
                self.weights[name] = self.to_array(self._to_numpy(tensor), f"the weight `{key}`")
        # Tensors that the model keeps without registering them, which must follow its precision too.
        self.loose = [
            (layer, key, value)
            for layer in self.network.modules()
            for key, value in vars(layer).items()
            if isinstance(value, self.torch.Tensor) and value.is_floating_point()
        ]
        self.model = {
            "init": repr(list(init)),
            "seed": WEIGHTS_SEED,
            "arguments": self.arguments,
            "weights": keys,
        }

    def seed(self, seed: int) -> None:
        super().seed(seed)
        self.torch.manual_seed(seed)

    def _to_numpy(self, value: Any) -> Any:
        if not isinstance(value, self.torch.Tensor):
            return value
        value = value.detach().cpu()
        return (value.float() if value.dtype is self.torch.bfloat16 else value).numpy()

    def _drawn(self, seed: int) -> list[Any]:
        self.seed(seed)
        return several(self.call("get_inputs", self.module.get_inputs))

    def draw(self, params: Params, seed: int) -> Inputs:
        arrays, attributes = {}, {}
        for name, value in zip(self.arguments, self._drawn(seed)):
            if isinstance(value, (int, float)):
                attributes[name] = value
            else:
                what = f"`{name}`, as `get_inputs` returned it,"
                arrays[name] = self.to_array(self._to_numpy(value), what)
        return Inputs({**arrays, **self.weights}, attributes)

    def evaluate(self, inputs: Inputs, precision: Format) -> list[Any]:
        torch, dtype = self.torch, getattr(self.torch, precision.name)

        def tensor(array: Array) -> Any:
            return torch.tensor(array, dtype=dtype if is_real(array) else None)

        given = {name: tensor(array) for name, array in inputs.arrays.items()}
        # Anew for each call, since a layer may update its buffers.
        for name, weight in self.tensors.items():
            weight.data = given[name]
        for layer, key, value in self.loose:
            setattr(layer, key, value.to(dtype))
        given.update(inputs.attributes)
        arguments = [given[name] for name in self.arguments if name in given]
        usual = torch.get_default_dtype()
        torch.set_default_dtype(dtype)
        try:
            outputs = self.call("Model.forward", lambda: self.network(*arguments))
        finally:
            torch.set_default_dtype(usual)
        return [self._to_numpy(output) for output in several(outputs)]
