"""Fills C's option structs from Python values, by the types that the headers give their members."""

import os
import re
from collections.abc import Sequence
from functools import cache
from typing import Any, TypedDict, TypeVar

import numpy as np

from ._errors import ArgumentError
from ._native import ffi, lib

T = TypeVar("T")


class Options(TypedDict, total=False):
    """The members of comm_options_t. One that is left out is taken from its COMM_* variable."""

    shm: bool
    loopback: bool
    ranks_per_host: int
    rack: str
    timeout: float
    verify: bool
    shuffle: int
    multithreaded: bool
    gpu: bool
    device_copy: bool
    cuda_ipc: bool
    gpu_aware: bool
    stats: bool
    trace: str | os.PathLike[str]
    nccl: bool
    force_gpu_aware: bool
    gpu_on_demand: bool
    progress: bool
    progress_cores: str


@cache
def words(enum: str) -> dict[str, int]:
    """An enum's values by their names, in lower case and without the words that all of them start with."""
    values = ffi.typeof(enum).relements
    prefix = os.path.commonprefix(list(values)).rpartition("_")[0]
    return {name[len(prefix) + 1 :].lower(): value for name, value in values.items()}


def choice(enum: str, name: str, word: object) -> int:
    known = words(enum)
    if isinstance(word, str):
        for spelling in (word, re.sub(r"[\s-]+", "_", word.strip().lower())):
            if spelling in known:
                return known[spelling]
    raise ArgumentError(f"{name} is {word!r}; expected one of {', '.join(sorted(known, key=known.__getitem__))}")


def word_for(enum: str, value: int) -> str:
    return next(word for word, number in words(enum).items() if number == value)


def per_dim(name: str, values: Any, ndim: int) -> list[Any]:
    """One value for each dimension. A single value stands for all."""
    if isinstance(values, str) or not np.iterable(values):
        return [values] * ndim
    return coordinates(name, list(values), ndim)


def coordinates(name: str, values: Sequence[T], ndim: int) -> list[T]:
    if not np.iterable(values) or len(values) != ndim:
        raise ArgumentError(f"{name} is {values!r}; expected {ndim} entries, one for each dimension")
    return list(values)


class Struct:
    """An option struct, with all that its members point to. None leaves a member at its default."""

    def __init__(self, ctype: str, /, **members: object) -> None:
        self.pointer = ffi.new(f"{ctype} *", {"size": ffi.sizeof(ctype)})
        self._types = {name: member.type for name, member in ffi.typeof(ctype).fields}
        self._alive: list[object] = []
        self.set(**members)

    def set(self, **members: object) -> None:
        for name, value in members.items():
            if value is None:
                continue
            try:
                setattr(self.pointer, name, self._convert(name, self._types[name], value))
            except OverflowError:
                raise ArgumentError(f"{name} is {value!r}, which is out of range") from None
            except TypeError as error:
                raise TypeError(f"{name} is {value!r}: {error}") from None

    def _convert(self, name: str, ctype: Any, value: Any) -> Any:
        if ctype.cname in ("comm_switch_t", "_Bool"):
            if value not in (True, False):
                raise TypeError("expected True or False")
            return bool(value) if ctype.cname == "_Bool" else lib.COMM_ON if value else lib.COMM_OFF
        if ctype.kind == "enum":
            return choice(ctype.cname, name, value)
        if ctype.kind == "array":
            if len(value) > ctype.length:
                raise ArgumentError(f"{name} has {len(value)} entries; the limit is {ctype.length}")
            return [self._convert(name, ctype.item, item) for item in value]
        if ctype.kind != "pointer":
            return value
        self._alive.append(value)
        if ctype.item.cname == "char":
            value = ffi.new("char[]", os.fsencode(value))
        elif isinstance(value, list):
            items = [item.pointer[0] if isinstance(item, Struct) else item for item in value]
            value = ffi.new(ffi.getctype(ctype.item, "[]"), items)
        self._alive.append(value)
        return value


def family_options(options: Options) -> Struct:
    for name in options:
        if name not in Options.__annotations__:
            raise TypeError(f"there is no option {name!r}; the options are {', '.join(Options.__annotations__)}")
    return Struct("comm_options_t", **options)
