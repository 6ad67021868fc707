"""What the bridge sends, and the refusals that it knows by their names."""

from __future__ import annotations

import traceback
from typing import Any, NamedTuple


class Refusal(Exception):
    """Its text is the reason that the user sees."""


class Unsupported(Refusal):
    pass


class Unavailable(Refusal):
    pass


class BadOption(Refusal):
    pass


class MalformedOutput(Refusal):
    """A function has returned something that cannot be its output, so the result is wrong."""


def explain(error: BaseException) -> str:
    """The exception, and then its traceback without the worker's own frames."""
    frames = traceback.extract_tb(error.__traceback__)
    theirs = [frame for frame in frames if not frame.filename.startswith("<etalon_worker")]
    summary = "".join(traceback.format_exception_only(type(error), error)).strip()
    lines = ["Traceback (most recent call last):\n", *traceback.format_list(theirs)]
    return f"{summary}\n{''.join(lines)}".strip() if theirs else summary


class Operand(NamedTuple):
    name: str
    buffer: int
    dtype: str
    item_bytes: int
    shape: list[int]
    # These two count elements.
    strides: list[int]
    offset: int
    # The bytes of the buffer, from the lowest that it uses to the highest.
    span: list[int]
    is_read: bool
    is_written: bool


class Step(NamedTuple):
    function: str
    operands: dict[str, Operand]
    attributes: dict[str, Any]
    # The attributes that are not at their defaults, which a function must name.
    changed: list[str]
    # The names of what a function returns, in order. The step may want only some.
    results: list[str]

    @property
    def outputs(self) -> list[Operand]:
        return [operand for operand in self.operands.values() if operand.is_written]


def read_step(sent: dict[str, Any]) -> Step:
    operands = {fields["name"]: Operand(**fields) for fields in sent["operands"]}
    attributes = {name: _attribute(value) for name, value in sent["attributes"].items()}
    attributes.setdefault("outputs", tuple(key for key, own in operands.items() if own.is_written))
    return Step(sent["function"], operands, attributes, sent["changed"], sent["results"])


def _attribute(value: Any) -> Any:
    if isinstance(value, dict):
        parts = [float(part) for part in value["parts"]]
        return complex(*parts) if len(parts) == 2 else parts[0]
    return tuple(value) if isinstance(value, list) else value
