"""NumPy, PyTorch and JAX: how each views a buffer, compiles a function, and says where a result lies."""

from __future__ import annotations

import functools
import sys
from collections.abc import Callable, Sequence
from importlib import import_module
from typing import Any, NamedTuple

from .memory import Buffer, HostBuffer
from .protocol import Operand, Unsupported

# All three libraries have these names.
DTYPES = {
    "f16": "float16",
    "bf16": "bfloat16",
    "f32": "float32",
    "f64": "float64",
    "c32": "complex64",
    "c64": "complex128",
    "i8": "int8",
    "u8": "uint8",
    "i32": "int32",
    "i64": "int64",
    "bool": "bool",
}

Function = Callable[..., Any]
Options = tuple[tuple[str, Any], ...]


class Placement(NamedTuple):
    """Where an array's elements lie."""

    address: int
    strides: Sequence[int]
    # Whether reading it takes arithmetic that the library has put off.
    is_lazy: bool = False


class Library:
    def view(self, buffer: Buffer, operand: Operand) -> Any:
        """The operand, over its buffer."""
        raise NotImplementedError

    def owns(self, value: Any) -> bool:
        """Whether it is a plain array. A subclass is not, since it could compute when it is read."""
        raise NotImplementedError

    def placement(self, array: Any) -> Placement:
        raise NotImplementedError

    def store(self, array: Any, buffer: Buffer, operand: Operand) -> None:
        raise NotImplementedError

    def adapt(
        self,
        function: Function,
        arguments: Sequence[Any],
        operands: dict[int, Operand],
        options: Options,
        compiles: bool,
    ) -> Function:
        """What to call with `arguments`, of which those at some positions are views of operands."""
        if compiles:
            raise Unsupported("compile=true needs parameters annotated torch.Tensor or jax.Array")
        return functools.partial(function, **dict(options)) if options else function

    def trace(self, function: Function, arguments: Sequence[Any]) -> Any:
        """Calls a function as cheaply as shows whether it raises."""
        return function(*arguments)


class Numpy(Library):
    def __init__(self) -> None:
        try:
            self.numpy = import_module("numpy")
        except ImportError:
            why = "NumPy is not installed; install it, or annotate a parameter torch.Tensor"
            raise Unsupported(why) from None

    def view(self, buffer: Buffer, operand: Operand) -> Any:
        if not isinstance(buffer, HostBuffer):
            raise Unsupported("device= needs parameters annotated torch.Tensor")
        if operand.dtype == "bf16":
            try:
                import_module("ml_dtypes")
            except ImportError:
                raise Unsupported("NumPy has bf16 only with the package ml_dtypes") from None
        strides = [stride * operand.item_bytes for stride in operand.strides]
        offset = operand.offset * operand.item_bytes
        return self.numpy.ndarray(
            operand.shape, DTYPES[operand.dtype], buffer.data, offset, strides
        )

    def owns(self, value: Any) -> bool:
        if isinstance(value, self.numpy.generic):
            return type(value) is self.numpy.generic.dtype.__get__(value).type
        return type(value) is self.numpy.ndarray and not value.dtype.hasobject

    def placement(self, array: Any) -> Placement:
        array = self.numpy.asarray(array)
        return Placement(array.ctypes.data, array.strides)

    def store(self, array: Any, buffer: Buffer, operand: Operand) -> None:
        self.view(buffer, operand)[...] = self.numpy.asarray(array).reshape(operand.shape)


class Torch(Library):
    def __init__(self) -> None:
        self.torch = import_module("torch")

    def view(self, buffer: Buffer, operand: Operand) -> Any:
        axes = list(zip(operand.shape, operand.strides))
        if any(stride < 0 and size > 1 for size, stride in axes):
            raise Unsupported(f"a tensor cannot have the negative stride of `{operand.name}`")
        whole, dtype = buffer.as_tensor(), getattr(self.torch, DTYPES[operand.dtype])
        strides = [abs(stride) for stride in operand.strides]
        tensor = self.torch.empty(0, dtype=dtype, device=whole.device)
        return tensor.set_(whole.untyped_storage(), operand.offset, operand.shape, strides)

    def owns(self, value: Any) -> bool:
        return type(value) is self.torch.Tensor and value.layout == self.torch.strided

    def placement(self, array: Any) -> Placement:
        return Placement(array.data_ptr(), array.stride(), array.is_conj() or array.is_neg())

    def store(self, array: Any, buffer: Buffer, operand: Operand) -> None:
        self.view(buffer, operand).copy_(array.detach().reshape(operand.shape))

    def adapt(
        self,
        function: Function,
        arguments: Sequence[Any],
        operands: dict[int, Operand],
        options: Options,
        compiles: bool,
    ) -> Function:
        if compiles:
            # Past these limits, PyTorch would run further shapes uncompiled.
            config = import_module("torch._dynamo").config
            config.cache_size_limit = config.accumulated_cache_size_limit = sys.maxsize
            function = self.torch.compile(function, dynamic=False)
        return super().adapt(function, arguments, operands, options, compiles=False)


class Arrangement(NamedTuple):
    """How to make an operand of its dense form: by permuting the axes, and then broadcasting."""

    permutation: tuple[int, ...]
    shape: tuple[int, ...]


class Jax(Library):
    """Its arrays are dense and row-major, so a transposition or a broadcast is part of the call."""

    def __init__(self) -> None:
        self.jax, self.host = import_module("jax"), Numpy()
        self.cpu = self.jax.devices("cpu")[0]
        self.array_type = type(self.jax.device_put(0, self.cpu))

    def view(self, buffer: Buffer, operand: Operand) -> Any:
        dense = self.host.view(buffer, _dense(operand)[0])
        if not dense.flags.c_contiguous:
            raise Unsupported(f"a JAX array cannot have the strides of `{operand.name}`")
        if operand.is_written and operand.is_read and _dense(operand)[1]:
            raise Unsupported(f"JAX can update `{operand.name}` only if it is row-major")
        array = self.jax.device_put(dense, self.cpu)
        if dense.size > 0 and array.unsafe_buffer_pointer() != dense.ctypes.data:
            raise Unsupported(f"JAX would copy `{operand.name}`, which is not aligned")
        return array

    def owns(self, value: Any) -> bool:
        return type(value) is self.array_type

    def placement(self, array: Any) -> Placement:
        return self.host.placement(array)

    def store(self, array: Any, buffer: Buffer, operand: Operand) -> None:
        self.host.store(array, buffer, operand)

    def adapt(
        self,
        function: Function,
        arguments: Sequence[Any],
        operands: dict[int, Operand],
        options: Options,
        compiles: bool,
    ) -> Function:
        arrangements = tuple((at, _dense(operand)[1]) for at, operand in operands.items())
        fixed = tuple(at for at in range(len(arguments)) if at not in operands)
        return self._arranging(function, arrangements, options, fixed if compiles else None)

    # JAX caches compiled code by the function's identity, and a case is prepared several times.
    @functools.lru_cache(maxsize=64)  # noqa: B019
    def _arranging(
        self,
        function: Function,
        arrangements: tuple[tuple[int, Arrangement | None], ...],
        options: Options,
        static: tuple[int, ...] | None,
    ) -> Function:
        needed = [(at, arrangement) for at, arrangement in arrangements if arrangement]
        keywords, broadcast_to = dict(options), self.jax.numpy.broadcast_to

        def arranged(*arguments: Any) -> Any:
            given = list(arguments)
            for at, (permutation, shape) in needed:
                given[at] = broadcast_to(given[at].transpose(permutation), shape)
            return function(*given, **keywords)

        if static is not None:
            return self.jax.jit(arranged, static_argnums=static)
        return arranged if needed or options else function

    def trace(self, function: Function, arguments: Sequence[Any]) -> Any:
        arrays = {at: value for at, value in enumerate(arguments) if self.owns(value)}

        def of_arrays(traced: dict[int, Any]) -> Any:
            return function(*(traced.get(at, value) for at, value in enumerate(arguments)))

        return self.jax.eval_shape(of_arrays, arrays)


def _dense(operand: Operand) -> tuple[Operand, Arrangement | None]:
    """Its distinct elements with the axes in the order of memory, and how to undo that."""
    shape = [
        size if stride else min(size, 1) for size, stride in zip(operand.shape, operand.strides)
    ]
    axes = range(len(shape))
    long = [axis for axis in axes if shape[axis] > 1]
    moved = dict(zip(long, sorted(long, key=lambda axis: -operand.strides[axis])))
    order = [moved.get(axis, axis) for axis in axes]
    dense = operand._replace(
        shape=[shape[axis] for axis in order], strides=[operand.strides[axis] for axis in order]
    )
    if order == list(axes) and shape == operand.shape:
        return dense, None
    return dense, Arrangement(tuple(order.index(axis) for axis in axes), tuple(operand.shape))


LIBRARIES: dict[str, type[Library]] = {"numpy": Numpy, "torch": Torch, "jax": Jax}


@functools.cache
def library(name: str) -> Library:
    return LIBRARIES[name]()


def owner(value: Any) -> Library | None:
    """The library of which a value is a plain array."""
    imported = (library(name) for name in LIBRARIES if name in sys.modules)
    return next((one for one in imported if one.owns(value)), None)
