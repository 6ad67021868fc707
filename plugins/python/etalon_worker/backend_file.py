"""The user's file: what it needs, its functions, and their options."""

from __future__ import annotations

import inspect
import re
import sys
import types
import typing
from collections.abc import Iterator
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from .kernelbench import CLASS, ModelSpec, as_function
from .libraries import Function
from .memory import Buffer
from .protocol import BadOption, Step, Unavailable, Unsupported, explain

MODULE = "etalon_backend"
TRUTHS = {"true": True, "false": False}


def _compiled(file: Path, flags: int = 0) -> Any:
    # Not by `import`, whose cache can miss an edit within the same second.
    try:
        return compile(file.read_bytes(), str(file), "exec", flags, dont_inherit=True)
    except (SyntaxError, ValueError) as error:
        raise Unavailable(explain(error)) from None


def _lacks(module: str) -> Unavailable:
    return Unavailable(
        f"it imports {module}, which {sys.executable} lacks; install that, "
        "or name another interpreter with python=PATH"
    )


def _has_no_op() -> Unavailable:
    return Unavailable(
        "the file has no function that is named after an op; `etalon ops` lists them, and "
        "--op adds one of your own"
    )


def inspect_file(file: Path, op_names: list[str], models: dict[str, ModelSpec]) -> None:
    """Refuses a file that could not be loaded, as far as that shows without running it."""
    import ast

    imported = []
    for statement in _compiled(file, ast.PyCF_ONLY_AST).body:
        if isinstance(statement, ast.Import):
            imported += [alias.name for alias in statement.names]
        elif isinstance(statement, ast.ImportFrom) and statement.module and not statement.level:
            imported.append(statement.module)
    for package in (name.partition(".")[0] for name in imported):
        if find_spec(package) is None:
            raise _lacks(package)
    if {*op_names, *([CLASS] if models else [])}.isdisjoint(_compiled(file).co_names):
        raise _has_no_op()


class BackendFile:
    def __init__(self, file: Path, op_names: list[str], models: dict[str, ModelSpec]) -> None:
        self.module = sys.modules[MODULE] = types.ModuleType(MODULE)
        self.module.__file__ = str(file)
        code = _compiled(file)
        try:
            exec(code, vars(self.module))  # noqa: S102
        except ModuleNotFoundError as error:
            raise _lacks(error.name or "a module") from None
        found = {name: getattr(self.module, name, None) for name in op_names}
        self.functions = {name: value for name, value in found.items() if callable(value)}
        has_model = hasattr(self.module, CLASS)
        self.models = {name: spec for name, spec in models.items() if has_model}
        if not self.functions and not self.models:
            raise _has_no_op()
        self.options: dict[str, Any] = {}

    def _keyword_only(self) -> Iterator[inspect.Parameter]:
        for name in self.functions:
            try:
                parameters = self.parameters(name)
            except Unsupported:
                continue
            yield from (own for own in parameters if own.kind is own.KEYWORD_ONLY)

    def defaults(self) -> dict[str, Any]:
        """The file's own options: its functions' keyword-only parameters that have defaults."""
        return {
            own.name: own.default for own in self._keyword_only() if own.default is not own.empty
        }

    def build_model(self, step: Step, buffers: dict[int, Buffer]) -> None:
        """Makes `ModelNew` the function of a step, if the op has a `Model`."""
        if step.function in self.models:
            model_class, spec = getattr(self.module, CLASS), self.models[step.function]
            self.functions[step.function] = as_function(model_class, spec, step, buffers)

    def function(self, name: str) -> Function:
        if name not in self.functions:
            raise Unsupported(f"no function {name}")
        return self.functions[name]

    def parameters(self, name: str) -> list[inspect.Parameter]:
        try:
            parameters = inspect.signature(self.function(name)).parameters.values()
        except (TypeError, ValueError):
            raise Unsupported(f"{name} has no signature; wrap it in a function") from None
        return [own for own in parameters if own.kind not in (own.VAR_POSITIONAL, own.VAR_KEYWORD)]

    def library_of(self, name: str) -> str:
        """The library whose arrays a function's annotations ask for."""
        scope = getattr(inspect.unwrap(self.function(name)), "__globals__", vars(self.module))
        classes = [one for own in self.parameters(name) for one in _classes(own.annotation, scope)]
        for library, array in (("torch", "Tensor"), ("jax", "Array")):
            if library in sys.modules and getattr(sys.modules[library], array) in classes:
                return library
        return "numpy"


def _classes(annotation: Any, scope: dict[str, Any]) -> Iterator[Any]:
    """All that an annotation names. One in quotes is not evaluated, since Python 3.9 lacks `X | None`."""
    if not isinstance(annotation, str):
        yield annotation
        for argument in typing.get_args(annotation):
            yield from _classes(argument, scope)
        return
    for dotted in re.findall(r"[\w.]+", annotation):
        first, *rest = dotted.split(".")
        value = scope.get(first)
        for attribute in rest:
            value = getattr(value, attribute, None)
        if not isinstance(value, str):
            yield from _classes(value, scope)


def parse_option(name: str, text: str, default: Any) -> Any:
    """In the type of its default."""
    try:
        if isinstance(default, bool):
            return TRUTHS[text.lower()]
        return type(default)(text) if isinstance(default, (int, float)) else text
    except (KeyError, ValueError):
        kinds = {bool: "true or false", int: "an integer"}
        raise BadOption(
            f"{name}={text}: it must be {kinds.get(type(default), 'a number')}"
        ) from None
