"""Checks and times compute backends, by the `etalon` command that is installed with this package."""

from ._backends import Backend
from ._command import EtalonError
from ._runs import Result, Results, ab, check, load, run

__all__ = ["Backend", "EtalonError", "Result", "Results", "ab", "check", "load", "run"]
