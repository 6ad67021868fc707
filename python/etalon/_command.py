"""Runs the `etalon` command."""

from __future__ import annotations

import functools
import subprocess
from collections.abc import Iterator, Mapping, Sequence
from importlib import metadata
from typing import Any

BAD_INPUT = 2


class EtalonError(Exception):
    """The command has refused its arguments, or could not make a run."""


@functools.cache
def _program() -> str:
    files = metadata.files("etalon") or []
    return str(next(file for file in files if file.parts[-2:] == ("bin", "etalon")).locate())


def flags(options: Mapping[str, Any]) -> Iterator[str]:
    """`max_time=2` is `--max-time=2`, `axis={"k": [1, 2]}` is `--axis=k=1,2`, and `cold=True` is `--cold`."""
    for name, value in options.items():
        flag = f"--{name.replace('_', '-')}"
        if isinstance(value, Mapping):
            yield from (f"{flag}={key}={_listed(values)}" for key, values in value.items())
        elif value is True:
            yield flag
        elif value is not None and value is not False:
            yield from (f"{flag}={one}" for one in _items(value))


def _items(value: Any) -> Sequence[Any]:
    return value if isinstance(value, (list, tuple, range)) else [value]


def _listed(values: Any) -> str:
    """A tuple is one shape, and a list or a range is several values."""
    several = [values] if isinstance(values, tuple) else _items(values)
    return ",".join("x".join(map(str, _items(value))) for value in several)


def etalon(*words: str) -> subprocess.CompletedProcess[str]:
    """A wrong or slower result is no exception: it is in what the command prints."""
    done = subprocess.run([_program(), *words], capture_output=True, encoding="utf-8", check=False)
    if done.returncode == BAD_INPUT or not done.stdout:
        raise EtalonError(done.stderr.strip())
    return done
