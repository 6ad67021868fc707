"""Makes a package of the sources that the engine sends, and serves. Standard input is a socket."""

import json
import os
import sys
import types

PACKAGE = "etalon_op"


def boot() -> None:
    version = sys.version_info
    if version < (3, 9):
        sys.exit(f"Python {version.major}.{version.minor} is too old: Etalon needs 3.9 or later")
    try:
        import numpy  # noqa: F401
    except ImportError:
        sys.exit(f"{sys.executable} lacks NumPy; install that, or give --op FILE.py:python=PATH")
    # The user's file must not read the requests.
    reader, writer = os.fdopen(os.dup(0), "rb"), os.fdopen(os.dup(0), "wb")
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    sys.modules[PACKAGE] = types.ModuleType(PACKAGE)
    sys.modules[PACKAGE].__path__ = []
    for name, source in json.loads(reader.read(int.from_bytes(reader.read(8), "little"))):
        module = sys.modules[f"{PACKAGE}.{name}"] = types.ModuleType(f"{PACKAGE}.{name}")
        module.__package__ = PACKAGE
        exec(compile(source, f"<{PACKAGE}.{name}>", "exec"), vars(module))  # noqa: S102
    module.serve(reader, writer)
