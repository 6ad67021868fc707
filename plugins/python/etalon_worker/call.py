"""A step, bound to the function of its name."""

from __future__ import annotations

import functools
import itertools
import sys
from collections.abc import Callable
from typing import Any

from .backend_file import BackendFile
from .libraries import library, owner
from .memory import Buffer
from .outputs import Outputs
from .protocol import MalformedOutput, Step, Unsupported


class Call:
    def __init__(
        self, file: BackendFile, step: Step, all_buffers: dict[int, Buffer], compiles: bool
    ) -> None:
        file.build_model(step, all_buffers)
        name, parameters = step.function, file.parameters(step.function)
        inputs = [operand.name for operand in step.operands.values() if operand.is_read]
        for needed in (*inputs, *step.changed):
            if all(parameter.name != needed for parameter in parameters):
                raise Unsupported(f"{name} has no parameter `{needed}`, which the case sets")

        self.step, self.library = step, library(file.library_of(name))
        self.buffers = {own.name: all_buffers[own.buffer] for own in step.operands.values()}
        self.arguments: list[Any] = []
        # By name, the operands that the function takes, and where.
        self.positions: dict[str, int] = {}
        options = []
        for parameter in parameters:
            key, is_option = parameter.name, parameter.kind is parameter.KEYWORD_ONLY
            if key in step.operands and not is_option:
                self.positions[key] = len(self.arguments)
                value = self.library.view(self.buffers[key], step.operands[key])
            elif key in step.operands:
                raise Unsupported(f"{name} takes the operand `{key}` only by keyword")
            else:
                value = (file.options if is_option else {}).get(key, parameter.default)
                value = step.attributes.get(key, value)
            if value is parameter.empty:
                has = ", ".join([*step.operands, *step.attributes])
                raise Unsupported(f"{name} needs `{key}`, and the case has only {has}")
            options.append((key, value)) if is_option else self.arguments.append(value)

        operands = {at: step.operands[key] for key, at in self.positions.items()}
        self.function = self.library.adapt(
            file.function(name), self.arguments, operands, tuple(options), compiles
        )
        views = {key: self.arguments[at] for key, at in self.positions.items()}
        self.outputs = Outputs(step, self.buffers, views, self.library)
        self.once: Callable[[], Any] = functools.partial(self.function, *self.arguments)
        self.awaits = self.stores = False
        self.result: Any = None

    def rehearse(self, only_traces: bool = False) -> Any:
        """One call outside any clock, which compiles, and shows whether the function takes the case.

        The inputs may hold anything yet, so any other exception is left for the first real call.
        An empty output is the exception: there is nothing to get wrong, and NumPy often refuses it.
        """
        updated = [own for own in self.step.outputs if own.is_read]
        saved = [self.buffers[own.name].save(own.span) for own in updated]
        try:
            trace = self.library.trace
            result = trace(self.function, self.arguments) if only_traces else _ready(self.once())
        except NotImplementedError as error:
            raise Unsupported(str(error) or f"{self.step.function} does not take it") from None
        except Exception as error:  # noqa: BLE001
            if all(0 in output.shape for output in self.step.outputs):
                raise Unsupported(f"{self.step.function} takes no empty arrays: {error}") from None
            return None
        finally:
            for own, contents in zip(updated, saved):
                self.buffers[own.name].restore(own.span, contents)
        lacking = self.outputs.lacking(result)
        if result is not None and lacking:
            raise Unsupported(f"{self.step.function} does not return {' or '.join(lacking)}")
        return result

    def prepare(self, is_chained: bool) -> None:
        """`is_chained` says that other steps may read its outputs from their buffers."""
        result, once, store = self.rehearse(), self.once, self.outputs.store
        returned = [output for output, _ in self.outputs.returned(result)]
        self.awaits = "jax" in sys.modules
        self.stores = bool(returned) and (is_chained or self.outputs.is_put_off(result))
        fed_back = [
            (self.positions[output.name], self.step.results.index(output.name))
            for output in returned
            if output.is_read
        ]
        if self.stores:
            self.once = lambda: store(once())
        elif fed_back:
            self.repeat = functools.partial(self._accumulate, fed_back)  # type: ignore[method-assign]
        elif self.awaits:
            self.once = lambda: _ready(once())

    def repeat(self, count: int) -> None:
        """As `timeit`'s loop. Each result is dropped before the next call."""
        once, self.result = self.once, None
        for _ in itertools.repeat(None, count - 1):
            once()
        self.result = once()

    def _accumulate(self, fed_back: list[tuple[int, int]], count: int) -> None:
        """Where the function returns a new value of an operand, the next call gets that."""
        function, arguments, awaits = self.function, list(self.arguments), self.awaits
        for _ in range(count):
            result = _ready(function(*arguments)) if awaits else function(*arguments)
            values = result if isinstance(result, (tuple, list)) else (result,)
            for position, index in fed_back:
                arguments[position] = values[index]
        self.result = result

    def collect(self) -> None:
        """Fetches the last call's outputs, once the clock has stopped."""
        result, self.result = self.result, None
        if self.stores:
            return
        values = [value for _, value in self.outputs.returned(result)]
        is_unawaited = not self.awaits and any(_is_of_jax(value) for value in values)
        if is_unawaited or self.outputs.is_put_off(result):
            raise MalformedOutput(
                f"{self.step.function} returned a view or a pending array, though its first call "
                "did not, so some of its work was left until after the clock had stopped"
            )
        self.outputs.store(result)


def _is_of_jax(value: Any) -> bool:
    return "jax" in sys.modules and owner(value) is library("jax")


def _ready(result: Any) -> Any:
    """Waits for whatever JAX is still computing of a result."""
    if "jax" in sys.modules:
        owns = library("jax").owns
        for value in result if isinstance(result, (tuple, list)) else (result,):
            if owns(value):
                value.block_until_ready()
    return result
