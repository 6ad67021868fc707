"""The buffers that operands lie in: on the host, or on a device of PyTorch's."""

from __future__ import annotations

import contextlib
import ctypes
import mmap
from importlib import import_module
from typing import Any, Union

HUGE_PAGE = 2 << 20
# Any dtype can view so many bytes.
GRAIN = 16


class HostBuffer:
    """As `HostBuffer` in Rust, so that a Python backend's operands lie as any other's do."""

    def __init__(self, size: int) -> None:
        self.size = size // GRAIN * GRAIN + GRAIN
        self.data = mmap.mmap(-1, self.size, flags=mmap.MAP_PRIVATE)
        if size >= HUGE_PAGE:
            with contextlib.suppress(OSError):
                self.data.madvise(mmap.MADV_HUGEPAGE)
        self.address = ctypes.addressof(ctypes.c_char.from_buffer(self.data))

    def as_tensor(self) -> Any:
        torch = import_module("torch")
        return torch.frombuffer(self.data, dtype=torch.uint8)

    def save(self, span: list[int]) -> Any:
        return self.data[span[0] : span[1]]

    def restore(self, span: list[int], saved: Any) -> None:
        self.data[span[0] : span[1]] = saved


class DeviceBuffer:
    def __init__(self, size: int, device: Any) -> None:
        self.torch = import_module("torch")
        self.size = size // GRAIN * GRAIN + GRAIN
        self.data = self.torch.zeros(self.size, dtype=self.torch.uint8, device=device)
        self.address = self.data.data_ptr()

    def as_tensor(self) -> Any:
        return self.data

    def save(self, span: list[int]) -> Any:
        return self.data[span[0] : span[1]].clone()

    def restore(self, span: list[int], saved: Any) -> None:
        self.data[span[0] : span[1]] = saved

    def transfer(self, offset: int, address: int, size: int, is_upload: bool) -> None:
        """Copies between the buffer and the host's memory at `address`."""
        if size > 0:
            memory = (ctypes.c_char * size).from_address(address)
            host = self.torch.frombuffer(memory, dtype=self.torch.uint8)
            own = self.data[offset : offset + size]
            own.copy_(host) if is_upload else host.copy_(own)


Buffer = Union[HostBuffer, DeviceBuffer]
