"""Makes a package of the sources that the bridge holds, and serves."""

import sys
import types
from typing import Any

PACKAGE = "etalon_worker"


def boot(bridge: Any, modules: "list[list[str]]") -> None:
    version = sys.version_info
    if version < (3, 9):
        sys.exit(f"Python {version.major}.{version.minor} is too old: Etalon needs 3.9 or later")
    sys.modules[PACKAGE] = types.ModuleType(PACKAGE)
    sys.modules[PACKAGE].__path__ = []
    for name, source in modules:
        module = sys.modules[f"{PACKAGE}.{name}"] = types.ModuleType(f"{PACKAGE}.{name}")
        module.__package__ = PACKAGE
        exec(compile(source, f"<{PACKAGE}.{name}>", "exec"), vars(module))  # noqa: S102
    file, *descriptors = sys.argv[2:]
    sys.argv = [file]
    module.serve(bridge, file, descriptors)
