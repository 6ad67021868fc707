"""The commands as functions, and their results."""

from __future__ import annotations

import html
import io
import json
import os
import sys
from collections.abc import Iterator
from dataclasses import dataclass, field
from importlib import import_module
from pathlib import Path
from typing import Any

from ._backends import Backend, op_file, spec
from ._command import etalon, flags

# The line on which the command names a run's folder.
FOLDER = "results: "
COLUMNS = ["case", "backend", "threads", "status", "median_ns", "speedup", "verdict", "reason"]


@dataclass(frozen=True)
class Result:
    """One case on one backend. `fields` has all that is stored of it."""

    case: str
    backend: str
    threads: int
    status: str
    reason: str | None
    median_ns: float | None
    speedup: float | None
    verdict: str | None
    fields: dict[str, Any] = field(repr=False)

    @staticmethod
    def of(fields: dict[str, Any]) -> Result:
        return Result(
            **{name: fields[name] for name in ("case", "backend", "threads", "status", "reason")},
            median_ns=fields.get("time_ns", {}).get("median"),
            speedup=fields["speedup"],
            verdict=fields.get("gate", {}).get("verdict"),
            fields=fields,
        )


@dataclass(frozen=True, repr=False)
class Results:
    """A stored run. `exit_code` is the command's: 0 good, 1 slower, 3 wrong, 4 not measured."""

    folder: Path
    results: list[Result]
    exit_code: int | None

    def __iter__(self) -> Iterator[Result]:
        return iter(self.results)

    def __len__(self) -> int:
        return len(self.results)

    def __getitem__(self, index: int) -> Result:
        return self.results[index]

    def to_pandas(self) -> Any:
        """A `DataFrame` with the columns of the CSV export."""
        table = etalon("report", "--partial", "--format=csv", "--", str(self.folder)).stdout
        return import_module("pandas").read_csv(io.StringIO(table))

    def __repr__(self) -> str:
        file = self.folder / "report.txt"
        return file.read_text("utf-8") if file.exists() else "\n".join(map(repr, self.results))

    def _repr_html_(self) -> str:
        names = [name for name in COLUMNS if any(getattr(own, name) is not None for own in self)]
        rows = (_row([getattr(result, name) for name in names], "td") for result in self)
        return f"<table>{_row(names, 'th')}{''.join(rows)}</table>"


def _row(values: list[Any], tag: str) -> str:
    texts = (f"{own:,.2f}" if isinstance(own, float) else str(own or "") for own in values)
    cells = (f"<{tag}>{html.escape(text)}</{tag}>" for text in texts)
    return f"<tr>{''.join(cells)}</tr>"


def _read(folder: Path, document: str, exit_code: int | None) -> Results:
    results = [Result.of(own) for own in json.loads(document)["results"]]
    return Results(folder.absolute(), results, exit_code)


def _make(command: str, words: list[str], select: Any, options: dict[str, Any]) -> Results:
    options = {"run": select, **options, "op": op_file(options.get("op"))}
    done = etalon(command, "--format=json", *flags(options), *words)
    lines = done.stderr.splitlines()
    for line in lines:
        if line.startswith(("error: ", "warning: ")):
            print(line, file=sys.stderr)
    folder = next(line for line in reversed(lines) if line.startswith(FOLDER))
    return _read(Path(folder.removeprefix(FOLDER)), done.stdout, done.returncode)


def run(*backends: Backend, select: str | list[str] | None = None, **options: Any) -> Results:
    """`etalon run`. `select` is its `-r`, and each option is the flag of that name."""
    return _make("run", [f"--backend={spec(own)}" for own in backends], select, options)


def check(*backends: Backend, select: str | list[str] | None = None, **options: Any) -> Results:
    """`etalon check`, with arguments as for `run`."""
    return _make("check", [f"--backend={spec(own)}" for own in backends], select, options)


def ab(
    old: Backend, new: Backend, select: str | list[str] | None = None, **options: Any
) -> Results:
    """`etalon ab`, with arguments as for `run`. NEW's results have the verdicts."""
    return _make("ab", ["--", spec(old), spec(new)], select, options)


def load(folder: str | os.PathLike[str]) -> Results:
    """A run that was stored earlier."""
    document = etalon("report", "--partial", "--format=json", "--", os.fspath(folder)).stdout
    return _read(Path(folder), document, None)
