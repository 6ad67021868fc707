"""Answers the bridge: each request is a method of `Session`."""

from __future__ import annotations

import ctypes
import itertools
import json
import os
import sys
from importlib import import_module
from pathlib import Path
from typing import Any

from .backend_file import BackendFile, inspect_file, parse_option
from .call import Call
from .kernelbench import ModelSpec
from .libraries import LIBRARIES
from .memory import Buffer, DeviceBuffer, HostBuffer
from .protocol import BadOption, Refusal, Unavailable, explain, read_step

# Libraries size their pools by these when they are imported. XLA goes by the worker's affinity.
THREAD_COUNTS = [
    "OMP_NUM_THREADS",
    "OPENBLAS_NUM_THREADS",
    "MKL_NUM_THREADS",
    "BLIS_NUM_THREADS",
    "NUMBA_NUM_THREADS",
    "NUMEXPR_NUM_THREADS",
]
# Their versions are facts of the run, if the file has imported them.
PACKAGES = [*LIBRARIES, "numba", "scipy", "triton"]


class Session:
    def __init__(self, path: Path) -> None:
        self.path = path
        self.numbers = itertools.count()
        self.buffers: dict[int, Buffer] = {}
        # Each with the number of its steps.
        self.lists: dict[int, tuple[list[Call], int]] = {}
        self.unfetched: list[Call] = []
        self.failure: BaseException | None = None
        self.device: Any = None
        self.compiles = False
        # Last, so that the file may import its neighbours, and none of them hides a library.
        sys.path.append(str(path.parent))

    def inspect(self, op_names: list[str], models: dict[str, ModelSpec]) -> None:
        inspect_file(self.path, op_names, models)

    def load(self, op_names: list[str], models: dict[str, ModelSpec], threads: int) -> list[str]:
        """Runs the file, and gives the names of its options."""
        os.environ.update(dict.fromkeys(THREAD_COUNTS, str(threads)))
        # Otherwise JAX makes 32 bits of f64 and i64.
        os.environ["JAX_ENABLE_X64"] = "1"
        self.file = BackendFile(self.path, op_names, models)
        return ["compile", "device", *self.file.defaults()]

    def configure(self, given: dict[str, str]) -> list[tuple[str, str]]:
        """Takes the options, and gives the facts."""
        defaults = self.file.defaults()
        self.file.options = {
            name: parse_option(name, text, defaults[name])
            for name, text in given.items()
            if name in defaults
        }
        usual = str(getattr(self.file.module, "COMPILE", False))
        self.compiles = parse_option("compile", given.get("compile", usual), False)
        facts = {"python": sys.version.split()[0], "interpreter": sys.executable}
        facts["compile"], facts["device_kind"] = str(self.compiles).lower(), "cpu"
        if "device" in given:
            facts.update(self._use_device(given["device"]))
        facts.update(
            {name: sys.modules[name].__version__ for name in PACKAGES if name in sys.modules}
        )
        return list(facts.items())

    def _use_device(self, name: str) -> dict[str, str]:
        if "torch" not in sys.modules:
            raise BadOption(f"device={name}: only a file that imports torch has devices")
        torch = import_module("torch")
        try:
            device = torch.device(name)
        except RuntimeError as error:
            raise BadOption(f"device={name}: {error}") from None
        try:
            torch.zeros(1, device=device).cpu()
        except Exception as error:  # noqa: BLE001
            raise Unavailable(f"PyTorch cannot use the device {name}: {error}") from None
        self.device = device
        if device.type == "cpu":
            return {}
        module = getattr(torch, device.type)
        if device.index is not None:
            module.set_device(device)
        # Convolutions would otherwise be in TF32.
        torch.backends.cudnn.allow_tf32 = False
        shown = module.get_device_name(device) if hasattr(module, "get_device_name") else name
        return {"device": shown, "device_kind": "gpu"}

    def alloc(self, size: int) -> tuple[int, int]:
        """Gives the buffer's number, and its address if the bridge can copy to it."""
        number = next(self.numbers)
        if self.device is None:
            buffer = self.buffers[number] = HostBuffer(size)
            return number, buffer.address
        self.buffers[number] = DeviceBuffer(size, self.device)
        return number, 0

    def free(self, buffer: int) -> None:
        del self.buffers[buffer]

    def upload(self, buffer: int, offset: int, address: int, size: int) -> None:
        self._on_device(buffer).transfer(offset, address, size, is_upload=True)

    def download(self, buffer: int, offset: int, address: int, size: int) -> None:
        self._on_device(buffer).transfer(offset, address, size, is_upload=False)

    def _on_device(self, number: int) -> DeviceBuffer:
        buffer = self.buffers[number]
        assert isinstance(buffer, DeviceBuffer)
        return buffer

    def supports(self, step: dict[str, Any]) -> None:
        Call(self.file, read_step(step), self.buffers, compiles=False).rehearse(only_traces=True)

    def new_list(self, length: int) -> int:
        number = next(self.numbers)
        self.lists[number] = ([], length)
        return number

    def append(self, number: int, step: dict[str, Any]) -> None:
        calls, length = self.lists[number]
        call = Call(self.file, read_step(step), self.buffers, self.compiles)
        call.prepare(is_chained=length > 1)
        calls.append(call)
        self._wait_for_device()

    def release(self, number: int) -> None:
        del self.lists[number]

    def run(self, number: int, count: int) -> None:
        """All that is inside the clock."""
        try:
            if count > 0:
                calls = self.unfetched = self.lists[number][0]
                if len(calls) == 1:
                    calls[0].repeat(count)
                else:
                    for call in calls * count:
                        call.repeat(1)
            self._wait_for_device()
        except BaseException as error:  # noqa: BLE001
            self.failure = error

    def _wait_for_device(self) -> None:
        """For every stream, also where a function has moved its work to a GPU by itself."""
        torch = sys.modules.get("torch")
        if torch and self.device is not None and self.device.type != "cpu":
            getattr(torch, self.device.type).synchronize()
        elif torch and torch.cuda.is_initialized():
            torch.cuda.synchronize()

    def collect(self) -> None:
        calls, failure, self.unfetched, self.failure = self.unfetched, self.failure, [], None
        if failure is not None:
            raise failure
        for call in calls:
            call.collect()
        # The copies must not run on into the next trial.
        self._wait_for_device()


def serve(bridge: Any, file: str, descriptors: list[str]) -> None:
    session = Session(Path(file))
    # The bridge reads a reply after the callback has returned.
    replies = [ctypes.create_string_buffer(1)]

    def ask(request: bytes) -> int:
        method, arguments = json.loads(request)
        try:
            reply = ["ok", getattr(session, method)(*arguments)]
        except Refusal as refusal:
            reply = [type(refusal).__name__, str(refusal)]
        except BaseException as error:  # noqa: BLE001
            reply = ["error", explain(error)]
        replies[0] = ctypes.create_string_buffer(
            json.dumps(reply, ensure_ascii=False).encode(errors="replace")
        )
        return ctypes.addressof(replies[0])

    bridge.etalon_python_serve(
        " ".join(descriptors).encode(),
        ctypes.CFUNCTYPE(ctypes.c_void_p, ctypes.c_char_p)(ask),
        ctypes.CFUNCTYPE(None, ctypes.c_uint64, ctypes.c_uint64)(session.run),
    )
