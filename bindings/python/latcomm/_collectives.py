"""Describes a collective to C, once the arrays are known to be as long as C will take them to be."""

import math
from collections.abc import Callable, Sequence
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import DTypeLike, NDArray

from ._arrays import HostView, Memory, type_of
from ._errors import ArgumentError
from ._handle import Family
from ._native import ffi, lib
from ._options import choice, words

Op: TypeAlias = str | Callable[[NDArray[Any], NDArray[Any]], Any]

# For each kind: how many blocks `send` and `recv` hold, and which of the two only the root uses.
_ONE, _EACH, _COUNTED = range(3)
_SHAPES: dict[int, tuple[int | None, int | None, str]] = {
    lib.COMM_BARRIER: (None, None, ""),
    lib.COMM_BROADCAST: (None, _ONE, ""),
    lib.COMM_GATHER: (_ONE, _EACH, "recv"),
    lib.COMM_SCATTER: (_EACH, _ONE, "send"),
    lib.COMM_ALLGATHER: (_ONE, _EACH, ""),
    lib.COMM_ALLTOALL: (_EACH, _EACH, ""),
    lib.COMM_GATHERV: (_ONE, _COUNTED, "recv"),
    lib.COMM_SCATTERV: (_COUNTED, _ONE, "send"),
    lib.COMM_ALLGATHERV: (_ONE, _COUNTED, ""),
    lib.COMM_ALLTOALLV: (_COUNTED, _COUNTED, ""),
    lib.COMM_REDUCE: (_ONE, _ONE, "recv"),
    lib.COMM_ALLREDUCE: (_ONE, _ONE, ""),
    lib.COMM_REDUCE_SCATTER: (_EACH, _ONE, ""),
    lib.COMM_SENDRECV: (_ONE, _ONE, ""),
}
_REDUCTIONS = (lib.COMM_REDUCE, lib.COMM_ALLREDUCE, lib.COMM_REDUCE_SCATTER)


def located(dtype: DTypeLike) -> np.dtype[Any]:
    """The element of "min_location" and "max_location": a `value` of this type, and a `location`."""
    offsets = [ffi.offsetof("comm_located_t", name) for name in ("value", "location")]
    itemsize = ffi.sizeof("comm_located_t")
    members: Any = {"names": ["value", "location"], "formats": [dtype, "i8"], "offsets": offsets, "itemsize": itemsize}
    element: np.dtype[Any] = np.dtype(members, align=True)
    return element


@ffi.def_extern()  # type: ignore[untyped-decorator]
def combine(left: Any, right: Any, count: int, arg: Any) -> None:
    family, op, dtype = ffi.from_handle(arg)
    try:
        # The operator gets copies, since it might keep what it is given.
        lower, upper = (HostView(None, side, [count], [dtype.itemsize], True).of(dtype) for side in (left, right))
        lower[...] = op(lower.copy(), upper.copy())
    except BaseException as error:
        family.failure = family.failure or error


class Collective:
    """A comm_collective_t. Counts are of rows, which are the entries of an array's first axis."""

    def __init__(
        self,
        family: Family,
        rank: int,
        size: int,
        kind: str,
        send: object,
        recv: object,
        op: Op = "sum",
        root: int = 0,
        send_counts: Sequence[int] | None = None,
        recv_counts: Sequence[int] | None = None,
        to: int | None = None,
        source: int | None = None,
    ) -> None:
        code = choice("comm_collective_kind_t", "kind", kind)
        self.what = what = ffi.new("comm_collective_t *")
        what.size, what.kind, what.root = ffi.sizeof("comm_collective_t"), code, root
        self.arrays: list[Memory] = []
        self._size = size
        self._alive: list[object] = []
        sends, receives, roots_own = _SHAPES[code]
        if roots_own and rank != root:
            sends, receives = (None, receives) if roots_own == "send" else (sends, None)
        if code == lib.COMM_SENDRECV:
            what.to = lib.COMM_NO_RANK if to is None else to
            setattr(what, "from", lib.COMM_NO_RANK if source is None else source)
            sends, receives = None if to is None else _ONE, None if source is None else _ONE
        if code == lib.COMM_REDUCE_SCATTER and send_counts is not None:
            sends = _COUNTED
        sent = self._take("send", send, sends, False)
        received = self._take("recv", recv, receives, code != lib.COMM_BROADCAST or rank != root)
        if not self.arrays:
            return
        dtype = self.arrays[0].dtype
        if self.arrays[-1].dtype != dtype:
            raise ArgumentError(f"the array that is sent holds {dtype}, but the result holds {self.arrays[-1].dtype}")
        # Only a reduction looks at the elements. All else moves bytes, so any dtype will do.
        unit = 1 if code in _REDUCTIONS else dtype.itemsize
        if code in _REDUCTIONS:
            self._set_operator(family, op, dtype)
        blocks = [
            self._block(memory, shape, counts, unit, rank)
            for memory, shape, counts in ((sent, sends, send_counts), (received, receives, recv_counts))
        ]
        if code == lib.COMM_SENDRECV:
            what.count, what.recv_count = blocks[0] or 0, blocks[1] or 0
        elif code != lib.COMM_ALLTOALLV:
            if None not in blocks and blocks[0] != blocks[1]:
                raise ArgumentError(
                    f"in this {kind} on {size} ranks, a result of shape {self.arrays[1].shape} doesn't fit "
                    f"an array of shape {self.arrays[0].shape}"
                )
            what.count = blocks[0] or blocks[1] or 0

    def _take(self, side: str, array: object, shape: int | None, writes: bool) -> Memory | None:
        if shape is None:
            return None
        memory = Memory(side, array, writes=writes)
        memory.require_contiguous()
        setattr(self.what, side, memory.pointer)
        self.arrays.append(memory)
        return memory

    def _block(
        self, memory: Memory | None, shape: int | None, counts: Sequence[int] | None, unit: int, rank: int
    ) -> int | None:
        """The length of this rank's block on one side."""
        if not memory:
            return None
        if shape == _ONE:
            return memory.size * unit
        if shape == _EACH:
            if memory.size % self._size:
                raise ArgumentError(f"{memory.name} has {memory.size} elements, which {self._size} ranks can't share")
            return memory.size // self._size * unit
        rows = memory.shape[0] if memory.shape else 1
        if counts is None or len(counts) != self._size or min(counts) < 0 or sum(map(int, counts)) != rows:
            raise ArgumentError(
                f"the counts of {memory.name} are {counts!r}; expected one for each of {self._size} ranks, "
                f"and {rows} in all"
            )
        lengths = ffi.new("size_t[]", [int(count) * math.prod(memory.shape[1:]) * unit for count in counts])
        setattr(self.what, f"{memory.name}_counts", lengths)
        self._alive.append(lengths)
        return int(lengths[rank])

    def _set_operator(self, family: Family, op: Op, dtype: np.dtype[Any]) -> None:
        what = self.what
        if callable(op):
            argument = ffi.new_handle((family, op, dtype))
            self._alive.append(argument)
            what.op, what.user = lib.COMM_USER_OP, (lib.combine, argument, dtype.itemsize)
            return
        what.op = choice("comm_op_t", "op", op)
        if what.op in (lib.COMM_MIN_LOCATION, lib.COMM_MAX_LOCATION):
            if not dtype.names or dtype[0].itemsize > 8 or dtype != located(dtype[0]):
                raise TypeError(f"{op} needs an array of latcomm.located(...), not of {dtype}")
            dtype = dtype[0]
        elif dtype.kind == "b" and what.op in (lib.COMM_AND, lib.COMM_OR, lib.COMM_XOR, lib.COMM_MIN, lib.COMM_MAX):
            dtype = np.dtype("uint8")
        if type_of(dtype) == "byte":
            raise TypeError(f"{op} isn't defined for {dtype}; convert the array, or pass a function as op")
        what.type = words("comm_type_t")[type_of(dtype)]
