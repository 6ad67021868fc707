"""What a function returns: whether it can be the step's outputs, and whether it has been computed."""

from __future__ import annotations

import math
from typing import Any

from .libraries import DTYPES, Library, owner
from .memory import Buffer
from .protocol import MalformedOutput, Operand, Step

NUMBERS = (bool, int, float, complex)


class Outputs:
    def __init__(
        self, step: Step, buffers: dict[str, Buffer], views: dict[str, Any], library: Library
    ) -> None:
        """`views` are the operands that the function is given, as arrays of `library`."""
        self.step, self.buffers, self.views, self.library = step, buffers, views, library

    def _by_name(self, result: Any) -> dict[str, Any]:
        values = result if type(result) in (tuple, list) else (result,)
        return {name: value for name, value in zip(self.step.results, values) if value is not None}

    def lacking(self, result: Any) -> list[str]:
        """The outputs that were neither returned nor could be written in place."""
        known = self._by_name(result).keys() | self.views.keys()
        return [output.name for output in self.step.outputs if output.name not in known]

    def returned(self, result: Any) -> list[tuple[Operand, Any]]:
        """Each output that was not written in place, with its value."""
        values = self._by_name(result)
        pairs = [(output, values.get(output.name)) for output in self.step.outputs]
        return [
            (output, value)
            for output, value in pairs
            if value is not None and value is not self.views.get(output.name)
        ]

    def is_put_off(self, result: Any) -> bool:
        """Whether an output is only a view, so that some of the work is left to whoever reads it."""
        return any(self._is_view(output, value) for output, value in self.returned(result))

    def _is_view(self, output: Operand, value: Any) -> bool:
        library = owner(value)
        if library is None or math.prod(value.shape) == 0:
            return False
        address, strides, is_lazy = library.placement(value)
        long = [stride for size, stride in zip(value.shape, strides) if size > 1]
        is_permuted = self.step.function == "transpose" and long != sorted(long, reverse=True)
        aliases = any(0 <= address - own.address < own.size for own in self.buffers.values())
        return is_lazy or is_permuted or aliases or any(stride <= 0 for stride in long)

    def store(self, result: Any) -> None:
        """Copies what was returned into the outputs' buffers."""
        name = self.step.function
        for lacking in self.lacking(result):
            why = (
                f"{name} returned no `{lacking}`, and has no parameter of that name to write it to"
            )
            raise MalformedOutput(why)
        for output, value in self.returned(result):
            buffer, wanted = self.buffers[output.name], DTYPES[output.dtype]
            if type(value) in NUMBERS and math.prod(output.shape) == 1:
                getattr(self.library, "host", self.library).view(buffer, output)[...] = value
                continue
            library = owner(value)
            if library is None:
                raise MalformedOutput(
                    f"{name} returned a {type(value).__name__} as `{output.name}`, which must be "
                    "a plain ndarray, Tensor or jax.Array"
                )
            dtype = str(value.dtype).removeprefix("torch.")
            if dtype != wanted:
                raise MalformedOutput(f"{name} returned `{output.name}` in {dtype}, not {wanted}")
            if _squeezed(value.shape) != _squeezed(output.shape):
                raise MalformedOutput(
                    f"{name} returned `{output.name}` with the shape {tuple(value.shape)}, "
                    f"not {tuple(output.shape)}"
                )
            library.store(value, buffer, output)


def _squeezed(shape: Any) -> list[int]:
    return [size for size in shape if size != 1]
