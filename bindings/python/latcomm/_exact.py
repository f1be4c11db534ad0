"""Exact sums, which have the same bits whatever the order of the terms and the number of ranks."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

import numpy as np

from ._arrays import Array, Memory, is_on_device, pointer_to
from ._errors import ArgumentError, check
from ._native import ffi, lib

_REALS = {np.dtype(name): real for real, names in (("double", "dD"), ("float", "fF")) for name in names}


class Terms:
    """One array, or two of one shape and type, as runs of reals in any order."""

    def __init__(self, *arrays: Any) -> None:
        self._on_device = is_on_device(arrays[0])
        if any(is_on_device(array) != self._on_device for array in arrays):
            raise ArgumentError("one array is on the GPU, and the other on the host")
        self.arrays: list[Any] = [Memory("x", a) if self._on_device else np.asarray(a) for a in arrays]
        first, last = self.arrays[0], self.arrays[-1]
        if first.dtype not in _REALS:
            raise TypeError(f"an exact sum needs float32, float64, complex64 or complex128, not {first.dtype}")
        if (first.shape, first.dtype) != (last.shape, last.dtype):
            raise ArgumentError(
                f"x is {first.dtype} of shape {first.shape}, but y is {last.dtype} of shape {last.shape}"
            )
        self.real, self.is_complex = _REALS[first.dtype], first.dtype.kind == "c"

    @property
    def device_arrays(self) -> list[Memory]:
        return self.arrays if self._on_device else []

    def runs(self) -> Iterator[tuple[list[Any], int]]:
        """Yields a pointer into each array, and the number of reals there."""
        ctype, per_element = f"{self.real} *", 1 + self.is_complex
        if self._on_device:
            first = self.arrays[0]
            axes = sorted(range(len(first.shape)), key=lambda axis: -first.strides[axis])
            if not all(memory.is_dense(axes) for memory in self.arrays):
                raise ArgumentError("an exact sum on the GPU needs contiguous arrays, all in one order")
            yield [ffi.cast(ctype, memory.pointer) for memory in self.arrays], first.size * per_element
            return
        # Contiguous arrays come whole. Others pass through a buffer that fits in the cache.
        flags: Any = ["external_loop", "buffered", "grow_inner", "zerosize_ok"]
        each: Any = [["readonly", "contig", "aligned"]] * len(self.arrays)
        with np.nditer(self.arrays, flags, each) as iterator:
            for step in iterator:
                chunks: Any = step if len(self.arrays) > 1 else [step]
                yield [ffi.cast(ctype, pointer_to(chunk)) for chunk in chunks], chunks[0].size * per_element


class ExactSum:
    """A sum with no error, which is rounded once, by float(). Each product is first rounded to a double."""

    def __init__(self) -> None:
        self._storage = ffi.new("comm_exact_t[1]")
        self._pointer = self._storage + 0

    def _add(self, double: Any, single: Any, terms: Terms, part: int | None = None) -> ExactSum:
        function = double if terms.real == "double" else single
        for pointers, count in terms.runs():
            if part is None:
                check(function(self._pointer, *pointers, count))
            elif count:
                check(function(self._pointer, pointers[0] + part, count // 2, 2))
        return self

    def _add_terms(self, terms: Terms, part: int | None = None) -> ExactSum:
        if part is None:
            return self._add(lib.comm_exact_add_array, lib.comm_exact_add_array_float, terms)
        return self._add(lib.comm_exact_add_strided, lib.comm_exact_add_strided_float, terms, part)

    def _add_dot(self, terms: Terms) -> ExactSum:
        return self._add(lib.comm_exact_add_dot, lib.comm_exact_add_dot_float, terms)

    def _add_dot_imag(self, terms: Terms) -> ExactSum:
        return self._add(lib.comm_exact_add_dot_imag, lib.comm_exact_add_dot_imag_float, terms)

    def _add_norm2(self, terms: Terms) -> ExactSum:
        return self._add(lib.comm_exact_add_norm2, lib.comm_exact_add_norm2_float, terms)

    def add(self, x: Array | float) -> ExactSum:
        """Adds a real number, or all of a real array."""
        terms = _ready_terms(float(x) if isinstance(x, int) else x)
        if terms.is_complex:
            raise TypeError("an ExactSum is real: add x.real and x.imag to one each")
        return self._add_terms(terms)

    def add_dot(self, x: Array, y: Array) -> ExactSum:
        """Adds the real part of the sum of conj(x) * y."""
        return self._add_dot(_ready_terms(x, y))

    def add_dot_imag(self, x: Array, y: Array) -> ExactSum:
        """Adds its imaginary part."""
        terms = _ready_terms(x, y)
        return self._add_dot_imag(terms) if terms.is_complex else self

    def add_norm2(self, x: Array) -> ExactSum:
        return self._add_norm2(_ready_terms(x))

    def merge(self, other: ExactSum) -> ExactSum:
        check(lib.comm_exact_merge(self._pointer, pointer_of(other)))
        return self

    def clear(self) -> None:
        check(lib.comm_exact_clear(self._pointer))

    def __float__(self) -> float:
        return float(lib.comm_exact_double(self._pointer))

    def float32(self) -> np.float32:
        """Rounded from the exact sum, not from the double."""
        return np.float32(lib.comm_exact_float(self._pointer))

    def __copy__(self) -> ExactSum:
        return ExactSum().merge(self)

    def __repr__(self) -> str:
        return f"<ExactSum {float(self)!r}>"


def _ready_terms(*arrays: object) -> Terms:
    terms = Terms(*arrays)
    if any(memory.stream for memory in terms.device_arrays):
        raise ArgumentError("an ExactSum can't wait for the array's stream; a communicator's exact sums can")
    return terms


def pointer_of(total: object) -> Any:
    if not isinstance(total, ExactSum):
        raise TypeError(f"expected an ExactSum, not {type(total).__name__}")
    return total._pointer


def adjacent_sums(count: int) -> tuple[Any, list[ExactSum]]:
    """A C array of empty sums, and its elements."""
    if not 0 <= count < 1 << 20:
        raise ArgumentError(f"the number of sums is {count}; expected 0 to {(1 << 20) - 1}")
    storage, sums = ffi.new("comm_exact_t[]", count), [ExactSum() for _ in range(count)]
    for index, total in enumerate(sums):
        total._storage, total._pointer = storage, storage + index
    return storage, sums
