"""From functions to a file that a worker can load."""

from __future__ import annotations

import base64
import hashlib
import os
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any, Union

import cloudpickle

from ._command import EtalonError

Function = Callable[..., Any]
Backend = Union[str, "os.PathLike[str]", Function, Sequence[Function], Mapping[str, Function]]
"""A spec as `-b` takes it, a file, functions named after their ops, or a mapping from ops to functions."""


def spec(backend: Backend) -> str:
    if isinstance(backend, str):
        return backend
    if isinstance(backend, os.PathLike):
        return os.path.abspath(backend)
    if not isinstance(backend, Mapping):
        several = [backend] if callable(backend) else backend
        backend = {getattr(function, "__name__", ""): function for function in several}
    if not backend or not all(name.isidentifier() for name in backend):
        raise EtalonError('name each function after its op, or give a mapping such as {"relu": f}')
    first = getattr(next(iter(backend.values())), "__name__", "")
    return str(save(first if first.isidentifier() else "function", backend))


def op_file(op: Any) -> Any:
    """An op is a path, or the functions `(inputs, reference)`, of which the second has the op's name."""
    if not (isinstance(op, tuple) and len(op) == 2 and all(map(callable, op))):
        return op
    inputs, reference = op
    return save(reference.__name__, {"inputs": inputs, "reference": reference})


def save(name: str, functions: Mapping[str, Function]) -> Path:
    """The file stays in the cache folder, so that a result's command can be run again."""
    pickled = base64.b64encode(cloudpickle.dumps(dict(functions)))
    lines = ["import base64, pickle", f"_all = pickle.loads(base64.b64decode({pickled!r}))"]
    source = "\n".join([*lines, *(f"{key} = _all[{key!r}]" for key in functions), ""]).encode()
    cache = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")
    file = cache / "etalon/functions" / hashlib.sha256(source).hexdigest()[:16] / f"{name}.py"
    if not file.exists():
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_bytes(source)
    return file
