"""maturin's build backend, with the plugins in the wheel."""

from __future__ import annotations

import subprocess
from typing import Any

import maturin


def build_wheel(
    wheel_directory: str,
    config_settings: dict[str, Any] | None = None,
    metadata_directory: str | None = None,
) -> str:
    subprocess.run(["cargo", "xtask", "wheel", "--data-only"], check=True)
    return maturin.build_wheel(wheel_directory, config_settings, metadata_directory)
