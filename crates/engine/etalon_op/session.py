"""Answers the engine: each request is a method of `Session`.

A message is two frames, each after its length: JSON, and then f64 values or the file's source.
"""

from __future__ import annotations

import json
import sys
import types
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np

from .bound import expect
from .case import Case
from .formats import FORMATS, Array
from .kernelbench import Module
from .op_file import BadOp, Engine, Functions, Op, explain, kind_of
from .weakness import weakness

MODULE = "etalon_user_op"
# Parameters, each with a `Value` of etalon-core.
Values = list[tuple[str, dict[str, list[Any]]]]


def _value(value: Any) -> dict[str, list[Any]]:
    if isinstance(value, float):
        return {"Reals": [value]}
    return {"Ints": [int(one) for one in (value if isinstance(value, tuple) else [value])]}


def _text(default: Any) -> str:
    return "x".join(map(str, default)) if isinstance(default, tuple) else str(default).lower()


class Session:
    def __init__(self, announce: Callable[[str], None]) -> None:
        self.announce = announce
        self.cases: dict[str, Case] = {}
        # The second frames of the request and of its reply.
        self.received = b""
        self.reply: Iterable[Array] = ()

    def load(self, file: str, memory: int) -> dict[str, Any]:
        module = sys.modules[MODULE] = types.ModuleType(MODULE)
        vars(module).update(__file__=file, np=np)
        # Last, so that the file may import its neighbours, and none of them hides a library.
        sys.path.append(str(Path(file).parent))
        sys.argv = [file]
        self.announce("the file")
        try:
            exec(compile(self.received, file, "exec", dont_inherit=True), vars(module))  # noqa: S102
        except BaseException as error:  # noqa: BLE001
            raise BadOp(f"running the file raised {explain(error)}") from None
        self.op: Op
        if {"inputs", "reference"} <= vars(module).keys():
            self.op = Functions(module, Engine(self.announce, memory))
        elif {"Model", "get_inputs"} <= vars(module).keys():
            self.op = Module(module, Engine(self.announce, memory))
        else:
            raise BadOp(
                "an op needs the functions `inputs` and `reference`, or else KernelBench's "
                "`Model`, `get_inputs` and `get_init_inputs`"
            )
        about = (module.__doc__ or "").strip().partition("\n")[0].rstrip(".")
        defaults = self.op.defaults.items()
        params = [(name.lower(), kind_of(default), _text(default)) for name, default in defaults]
        tuples = [name for name, default in defaults if isinstance(default, tuple)]
        return {"about": about, "params": params, "tuples": tuples, "model": self.op.model}

    def _case(self, values: Values) -> Case:
        key = json.dumps(values)
        if key not in self.cases:
            given = {name: next(iter(value.values())) for name, value in values}
            params = {}
            for name, default in self.op.defaults.items():
                own = given[name.lower()]
                params[name] = tuple(own) if isinstance(default, tuple) else type(default)(own[0])
            self.cases[key] = Case(self.op, params)
        return self.cases[key]

    def outline(self, values: Values) -> tuple[Any, Values]:
        case = self._case(values)
        return case.operands(), [(name, _value(value)) for name, value in case.attributes.items()]

    def weakness(self, values: Values, dtype: str, mode: str, seed: int) -> str | None:
        self._case(values).require_determinism()
        return weakness(self._case(values), FORMATS[dtype], mode, seed)

    def draw(self, values: Values, dtype: str, kind: str, seed: int) -> None:
        self.reply = self._case(values).draw(FORMATS[dtype], kind, seed).values()

    def expect(self, values: Values, dtype: str, kind: str, mode: str) -> None:
        """Replies with each output's values and bounds, in pairs."""
        case = self._case(values)
        arrays = case.unflatten(np.frombuffer(self.received))
        self.reply = [np.stack(own, 1) for own in expect(case, arrays, FORMATS[dtype], kind, mode)]


def serve(reader: BinaryIO, writer: BinaryIO) -> None:
    def receive() -> bytes:
        return reader.read(int.from_bytes(reader.read(8), "little"))

    def send(kind: str, value: Any, arrays: Iterable[Array] = ()) -> None:
        header = json.dumps([kind, value], ensure_ascii=False).encode(errors="replace")
        for frame in ([header], [np.asarray(array, np.float64).tobytes() for array in arrays]):
            writer.write(sum(map(len, frame)).to_bytes(8, "little"))
            writer.writelines(frame)
        writer.flush()

    session = Session(lambda function: send("calling", function))
    while request := receive():
        method, arguments = json.loads(request)
        session.received, session.reply = receive(), ()
        try:
            # Overflow and NaN are looked for in the results.
            with np.errstate(all="ignore"):
                answer = getattr(session, method)(*arguments)
            send("ok", answer, session.reply)
        except BadOp as refusal:
            send("error", str(refusal))
        except Exception as error:  # noqa: BLE001
            send("error", explain(error))
