"""The user's file, in the form with `inputs` and `reference`."""

from __future__ import annotations

import inspect
import random
import traceback
import types
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from .formats import F32, F64, Array, Format, is_real
from .narrow import Narrow

MAX_RANK = 8
# About ten copies in f64 are held at once.
BYTES_OF_AN_ELEMENT = 80
Params = dict[str, Any]
Arrays = dict[str, Array]


class BadOp(Exception):
    """Its text is what the user sees."""


class Engine(NamedTuple):
    # It is told of each call into the file, so that it can name one that hangs.
    announce: Callable[[str], None]
    # The bytes that are available.
    memory: int


class Inputs(NamedTuple):
    # By name, in the order of the step. Reals are f64.
    arrays: Arrays
    attributes: Params


def explain(error: BaseException) -> str:
    """The exception, and then its traceback without this package's frames."""
    frames = traceback.extract_tb(error.__traceback__)
    theirs = [frame for frame in frames if not frame.filename.startswith("<etalon_op")]
    summary = "".join(traceback.format_exception_only(type(error), error)).strip()
    lines = ["Traceback (most recent call last):\n", *traceback.format_list(theirs)]
    return f"{summary}\n{''.join(lines)}".strip() if theirs else summary


def several(result: Any) -> list[Any]:
    return list(result) if isinstance(result, (tuple, list)) else [result]


def kind_of(default: Any) -> str | None:
    """The kind of parameter that has such a default. With any other, it stays as it is."""
    if isinstance(default, bool):
        return "flag"
    if isinstance(default, int):
        return "size" if default >= 0 else "integer"
    if isinstance(default, float):
        is_moderate = default == 0 or 1e-9 <= abs(default) <= 1e9
        return "real" if is_moderate else "small" if 1e-30 <= default <= 1e9 else None
    if isinstance(default, tuple) and default and all(type(size) is int for size in default):
        return "shape" if min(default) >= 0 else "axes"
    return None


class Op:
    """What both forms of file have."""

    # What the file calls its two functions.
    names = ("inputs", "reference")

    def __init__(self, module: types.ModuleType, engine: Engine) -> None:
        self.module, self.engine = module, engine
        self.defaults: Params = {}
        self.weights: Arrays = {}
        # What a backend needs to build its `ModelNew`.
        self.model: dict[str, Any] | None = None

    def call(self, name: str, function: Callable[[], Any]) -> Any:
        self.engine.announce(name)
        try:
            return function()
        except BaseException as error:  # noqa: BLE001
            raise BadOp(f"`{name}` raised {explain(error)}") from None

    def to_array(self, value: Any, what: str) -> Array:
        """A copy in f64, or in an integer dtype that a step can have."""
        if not (hasattr(value, "__array__") or isinstance(value, (bool, int, float))):
            raise BadOp(f"{what} is a {type(value).__name__}, but must be an array or a number")
        array = np.asarray(value)
        kind = "f" if array.dtype.name == "bfloat16" else array.dtype.kind
        if kind not in "fiub":
            raise BadOp(f"{what} is in {array.dtype}, but must be real, integer or boolean")
        if array.size == 0 or array.ndim > MAX_RANK:
            raise BadOp(f"{what} has the shape {array.shape}, but needs elements and at most 8 axes")
        if array.size * BYTES_OF_AN_ELEMENT > self.engine.memory:
            raise BadOp(
                f"{what} has the shape {array.shape}, and measuring its bounds would take more than "
                f"the {self.engine.memory} bytes of memory that are available; use smaller sizes"
            )
        if kind in "iu" and max(int(array.max()), -int(array.min())) > 2**53:
            raise BadOp(f"{what} has an integer beyond 2^53, which cannot be checked")
        if kind == "f":
            return np.array(array, np.float64, order="C")
        if array.dtype.name in ("bool", "int8", "int32", "int64"):
            return np.array(array, order="C")
        return np.array(array, np.int32 if array.itemsize < 4 else np.int64, order="C")

    def seed(self, seed: int) -> None:
        """For a file that draws from the global generators."""
        random.seed(seed)
        np.random.seed(seed % 2**32)

    def draw(self, params: Params, seed: int) -> Inputs:
        raise NotImplementedError

    def evaluate(self, inputs: Inputs, precision: Format) -> list[Any]:
        raise NotImplementedError

    def run(self, inputs: Inputs, precision: Format) -> list[Array]:
        """The reference's outputs, computed in this precision."""
        try:
            outputs = self.evaluate(inputs, precision)
        except BadOp:
            # A library may lack a function in half precision.
            if not precision.is_half:
                raise
            outputs = self.evaluate(inputs, F32)
        if not outputs:
            raise BadOp(f"`{self.names[1]}` returned no output")
        return [self.to_array(output, f"what `{self.names[1]}` returned") for output in outputs]


class Functions(Op):
    def __init__(self, module: types.ModuleType, engine: Engine) -> None:
        super().__init__(module, engine)
        of_inputs, self.parameters = (_parameters(module, name) for name in self.names)
        if not of_inputs:
            raise BadOp("`inputs` must take a generator, as in `def inputs(rng, rows=64)`")
        for own in of_inputs[1:]:
            if own.default is own.empty:
                raise BadOp(f"the parameter `{own.name}` of `inputs` needs a default")
        self.of_inputs = {own.name: own.default for own in of_inputs[1:]}
        of_reference = {own.name: own.default for own in self.parameters}
        both = {**self.of_inputs, **of_reference, **self.of_inputs}
        self.defaults = {name: default for name, default in both.items() if kind_of(default)}

    def draw(self, params: Params, seed: int) -> Inputs:
        self.seed(seed)
        rng = np.random.default_rng(seed)
        given = {name: value for name, value in params.items() if name in self.of_inputs}
        drawn = several(self.call("inputs", lambda: self.module.inputs(rng, **given)))
        others = [own for own in self.parameters if own.name not in {**params, **self.of_inputs}]
        needed = sum(own.default is own.empty for own in others)
        if not max(needed, 1) <= len(drawn) <= len(others):
            names = ", ".join(own.name for own in others) or "none"
            raise BadOp(
                f"`inputs` returned {len(drawn)} values, but the operands of `reference` are: {names}"
            )
        arrays = {
            own.name: self.to_array(value, f"`{own.name}`, as `inputs` returned it,")
            for own, value in zip(others, drawn)
        }
        named = {own.name: params[own.name] for own in self.parameters if own.name in params}
        return Inputs(arrays, named)

    def evaluate(self, inputs: Inputs, precision: Format) -> list[Any]:
        names = [own.name for own in self.parameters]
        usual = {name: value for name, value in self.of_inputs.items() if name in names}

        def with_arrays(array_type: type) -> list[Any]:
            dtype = _dtype(precision)
            arrays = {
                name: array.astype(dtype).view(array_type) if is_real(array) else array.copy()
                for name, array in inputs.arrays.items()
            }
            given = {**usual, **inputs.attributes, **arrays}
            return several(self.call("reference", lambda: self.module.reference(**given)))

        try:
            return with_arrays(np.ndarray if precision is F64 else Narrow)
        except BadOp:
            # Some libraries take no subclass.
            if precision is F64:
                raise
            return with_arrays(np.ndarray)


def _parameters(module: types.ModuleType, name: str) -> list[inspect.Parameter]:
    try:
        parameters = inspect.signature(getattr(module, name)).parameters.values()
    except (TypeError, ValueError):
        raise BadOp(f"`{name}` must be a function with named parameters") from None
    return [own for own in parameters if own.kind not in (own.VAR_POSITIONAL, own.VAR_KEYWORD)]


def _dtype(precision: Format) -> Any:
    if precision.name != "bfloat16":
        return precision.name
    try:
        return __import__("ml_dtypes").bfloat16
    except ImportError:
        return F32.name
