"""Reads where an array's elements lie, and makes arrays of memory that C points to."""

import math
from collections.abc import Iterable, Sequence
from typing import Any, Protocol, TypeAlias

import numpy as np
from numpy.typing import NDArray

from ._errors import ArgumentError
from ._native import ffi, lib


class DeviceArray(Protocol):
    """An array on the GPU, such as CuPy's, Numba's or PyTorch's."""

    @property
    def __cuda_array_interface__(self) -> dict[str, Any]: ...


Array: TypeAlias = NDArray[Any] | DeviceArray | bytes | bytearray | memoryview
Run: TypeAlias = tuple[int, int, dict[int, int]]

_TYPES = {np.dtype(f"{kind}{bits}"): f"{kind}{bits}" for kind in ("int", "uint") for bits in (8, 16, 32, 64)} | {
    np.dtype("float32"): "float",
    np.dtype("float64"): "double",
    np.dtype("complex64"): "complex_float",
    np.dtype("complex128"): "complex_double",
}
_POINTER_TO_POINTER, _OBJECT_HEAD = ffi.typeof("char **"), object.__basicsize__
_LEGACY_STREAM = 1


def type_of(dtype: np.dtype[Any]) -> str:
    """The word for its comm_type_t, which is "byte" for anything that C can't compute with."""
    return _TYPES.get(dtype, "byte")


def pointer_to(array: NDArray[Any]) -> Any:
    """The first element, found as the macro PyArray_DATA finds it. The array interface would take five times as long.

    The result doesn't keep the array alive.
    """
    return ffi.cast(_POINTER_TO_POINTER, id(array) + _OBJECT_HEAD)[0]


def is_on_device(array: object) -> bool:
    return not isinstance(array, np.ndarray) and hasattr(array, "__cuda_array_interface__")


class Memory:
    """An array on the host or the GPU. It keeps the array alive, and `name` is the argument's, for messages."""

    __slots__ = ("array", "dtype", "name", "on_device", "pointer", "shape", "stream", "strides")
    array: Any
    dtype: np.dtype[Any]
    shape: tuple[int, ...]
    strides: tuple[int, ...]
    stream: int | None  # whose work must finish first, unless the library follows it anyway

    def __init__(self, name: str, array: object, *, writes: bool = False) -> None:
        self.name, self.on_device = name, is_on_device(array)
        writable = self._read_device(array) if self.on_device else self._read_host(array)
        if 0 in self.shape:  # the strides of an empty array may be anything
            self.strides = dense_strides(self.shape, self.dtype.itemsize)
        if writes and not writable:
            raise ArgumentError(f"{name} is read-only, but would be written")

    def _read_host(self, array: Any) -> bool:
        if not isinstance(array, np.ndarray):
            try:
                array = np.asarray(memoryview(array))
            except TypeError:
                raise TypeError(f"{self.name} must be an array or a buffer, not {type(array).__name__}") from None
        # An array of its own, whose shape nobody else can set, and which stops the user's from being resized.
        self.array = array = array.view(np.ndarray)
        self.dtype, self.shape, self.strides, self.stream = array.dtype, array.shape, array.strides, None
        self._check_elements(array.flags.aligned)
        self.pointer = pointer_to(array)
        return bool(array.flags.writeable)

    def _read_device(self, array: Any) -> bool:
        interface = array.__cuda_array_interface__
        address, read_only = interface["data"]
        self.array, self.dtype, self.shape = array, np.dtype(interface["typestr"]), tuple(interface["shape"])
        self.strides = tuple(interface.get("strides") or dense_strides(self.shape, self.dtype.itemsize))
        self.stream = None if interface.get("stream") == _LEGACY_STREAM else interface.get("stream")
        self.pointer = ffi.cast("char *", address or 0)
        self._check_elements(not any(offset % self.dtype.alignment for offset in (address or 0, *self.strides)))
        if interface.get("mask") is not None:
            raise ArgumentError(f"{self.name} has a mask, which latcomm can't follow")
        if self.size and not lib.comm_cuda_is_device_memory(self.pointer):
            raise ArgumentError(f"{self.name} isn't in device or managed memory, or latcomm was built without CUDA")
        return not read_only

    def _check_elements(self, is_aligned: bool) -> None:
        if self.dtype.hasobject:
            raise TypeError(f"{self.name} holds Python objects, which mean nothing on another rank")
        if not is_aligned:
            raise ArgumentError(f"{self.name} isn't aligned for {self.dtype}")
        if (
            0 in self.strides
            and self.size
            and any(n > 1 and not s for n, s in zip(self.shape, self.strides, strict=True))
        ):
            raise ArgumentError(f"{self.name} is broadcast, with strides {self.strides}; pass a copy")

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def form(self) -> tuple[object, ...]:
        """Equal for arrays that can stand in for one another. The stride of an axis of one element means nothing."""
        strides = tuple(s if n > 1 else 0 for n, s in zip(self.shape, self.strides, strict=True))
        return self.shape, strides, self.dtype, self.on_device

    def __str__(self) -> str:
        return f"{self.dtype} of shape {self.shape} and strides {self.strides}{' on the GPU' * self.on_device}"

    def require_form(self, form: tuple[object, ...], declared: str) -> None:
        if self.form != form:
            raise ArgumentError(f"{self.name} is {self}, but what was declared is {declared}")

    def require_contiguous(self) -> None:
        if not (self.array.flags.c_contiguous if not self.on_device else self.is_dense(range(len(self.shape)))):
            raise ArgumentError(f"{self.name} must be C-contiguous, but is {self}")

    def is_dense(self, axes: Iterable[int]) -> bool:
        return not self.size or len(self.runs(axes)) == 1

    def runs(self, axes: Iterable[int]) -> list[Run]:
        """Merges axes, given from the outermost, into evenly spaced runs, and lists those from the innermost.

        A run is its length, its stride, and the steps along it that each of its axes takes. The first run is of bytes.
        """
        runs: list[Run] = [(self.dtype.itemsize, 1, {})]
        for axis in reversed(list(axes)):
            length, stride, steps = runs[-1]
            if self.shape[axis] == 1 or self.strides[axis] == length * stride:
                runs[-1] = (length * self.shape[axis], stride, steps | {axis: length})
            else:
                runs.append((self.shape[axis], self.strides[axis], {axis: 1}))
        return runs

    def as_buffer(self) -> Any:
        """The comm_buffer_t of the elements in C's order."""
        runs = self.runs(range(len(self.shape))) if self.size else [(0, 1, {})]
        if len(runs) > 2:
            raise ArgumentError(
                f"{self.name} is {self}, but a message must be evenly spaced blocks in C's order; "
                "transpose or copy it, or use a halo plan"
            )
        count, stride, _ = runs[1] if len(runs) == 2 else (1, 0, None)
        return lib.comm_strided(self.pointer, runs[0][0], count, stride)


def dense_strides(shape: Sequence[int], itemsize: int) -> tuple[int, ...]:
    return tuple(itemsize * math.prod(shape[axis + 1 :]) for axis in range(len(shape)))


class _View:
    def __init__(self, owner: object, pointer: Any, shape: Sequence[int], strides: Sequence[int], writable: bool):
        self._owner = owner
        self._interface = {
            "version": 3,
            "data": (int(ffi.cast("uintptr_t", pointer)), not writable),
            "shape": tuple(shape),
            "strides": tuple(strides),
        }


class HostView(_View):
    """Memory on the host. Every array that is made from it keeps `owner` alive."""

    def of(self, dtype: np.dtype[Any]) -> NDArray[Any]:
        self.__array_interface__ = self._interface | {"typestr": f"|V{dtype.itemsize}"}
        return np.asarray(self).view(dtype)


class DeviceView(_View):
    """The same on the GPU, for cupy.asarray and the like."""

    def of(self, dtype: np.dtype[Any]) -> DeviceArray:
        self.__cuda_array_interface__ = self._interface | {"typestr": dtype.str}
        return self
