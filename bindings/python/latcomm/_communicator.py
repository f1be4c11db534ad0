"""Communicators: who is where, messages, collectives and exact sums."""

from __future__ import annotations

import importlib
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any, NoReturn, TypeVar, overload

import numpy as np
from numpy.typing import ArrayLike, NDArray

from ._arrays import Array, DeviceArray, is_on_device
from ._collectives import Collective, Op
from ._errors import ArgumentError, text
from ._exact import ExactSum, Terms, adjacent_sums, pointer_of
from ._fields import Field
from ._grid import Grid
from ._handle import Family, Handle, Rank, Resource, keep_forever
from ._moving import Move, Piece, declare_redistribution
from ._native import ffi, lib
from ._options import Options, Struct, coordinates, family_options, per_dim
from ._request import Request, Route, declare_message, route_of

if TYPE_CHECKING:
    from typing_extensions import Unpack

A = TypeVar("A", bound=Array)
Number = TypeVar("Number", bool, int, float, complex)

open_families: dict[Resource, None] = {}  # those outside `run`, in the order of their creation


def _finalize(pointer: Any) -> int:
    for resource in [resource for resource in list(open_families) if resource.pointer is None]:
        open_families.pop(resource, None)
    return int(lib.comm_finalize(pointer))


def open_family(pointer: Any, rank: Rank | None = None, parent: Resource | None = None) -> Communicator:
    """Wraps a communicator that comm_finalize ends. Unless it has a parent, that happens at exit at the latest."""
    family = Family(pointer, rank)
    resource = Resource("communicator", family, pointer, _finalize, [parent] if parent else [])
    if not parent:
        open_families[resource] = None
    return Communicator(resource)


def _as_input(value: Any) -> Any:
    """An array that C can read. It is a copy only if `value` is no C-contiguous array."""
    if value is None or is_on_device(value):
        return value
    return np.asarray(memoryview(value) if isinstance(value, bytes) else value, order="C")


def _result(send: Any, out: Any, shape: Callable[[tuple[int, ...]], tuple[int, ...]]) -> Any:
    if out is not None:
        return out
    if not isinstance(send, np.ndarray):
        raise ArgumentError("`out` must be given, unless an array on the host is sent")
    return np.empty(shape(send.shape), send.dtype)


def _total(counts: Sequence[int]) -> int:
    return sum(max(int(count), 0) for count in counts)


class Communicator(Handle):
    """A set of ranks, from `run`, `init` or `adopt`.

    A collective that has `out` puts its result there and returns it. Without `out` it returns a new array, or a number
    for a number. `counts` give each rank's entries along the first axis.
    """

    def __init__(self, resource: Resource, *parents: Handle) -> None:
        super().__init__(resource, *parents)
        pointer = resource.pointer
        self.rank: int = lib.comm_rank(pointer)
        self.size: int = lib.comm_size(pointer)
        self.global_rank: int = lib.comm_global_rank(pointer)
        self.host_rank: int = lib.comm_host_rank(pointer)
        self.host_size: int = lib.comm_host_size(pointer)
        self.host_count: int = lib.comm_host_count(pointer)
        self.backend = text(lib.comm_backend_name(pointer))

    def __repr__(self) -> str:
        return f"<Communicator: rank {self.rank} of {self.size} on {self.backend}{', closed' * self.closed}>"

    def __del__(self) -> None:
        if self._parents:  # ending a family is collective, so it can't be left to the garbage collector
            super().__del__()

    def _part(self, pointer: Any) -> Communicator:
        family = self._resource.family
        return Communicator(Resource("communicator", family, pointer, lib.comm_free, [self._resource]), self)

    def _of_sub_grid(self, pointer: Any, grid: Grid) -> Communicator:
        return Communicator(
            Resource("communicator", self._resource.family, pointer, lambda _: 0, [grid._resource]), grid
        )

    def _check_rank(self, rank: int) -> None:
        if not 0 <= rank < self.size:
            raise ArgumentError(f"rank is {rank}, but there are {self.size} ranks")

    def host_of(self, rank: int) -> int:
        self._check_rank(rank)
        return int(self._resource.ask(lib.comm_host_of, rank))

    def host_name(self, rank: int) -> str:
        self._check_rank(rank)
        return text(self._resource.ask(lib.comm_host_name, rank))

    def route(self, peer: int, size: int = 0) -> Route:
        """The route of a message of so many bytes."""
        return route_of(self._resource.fetch("comm_route_t", lib.comm_route, peer, size))

    def split(self, color: int | None, key: int = 0) -> Communicator | None:
        """Collective. Ranks of one colour form a communicator, ordered by key. A rank with None joins none."""
        with self._resource.preparing(lib.comm_split, 0, 0, ffi.NULL):
            numbers = ffi.new("int[]", [lib.COMM_NO_COLOR if color is None else color, key])
        pointer = self._resource.create("comm_t", lib.comm_split, *numbers)
        return self._part(pointer) if pointer else None

    def team(self, members: Sequence[int]) -> Communicator:
        """Collective over the listed ranks alone."""
        return self._part(self._resource.create("comm_t", lib.comm_team, list(members), len(members)))

    def clone(self, **options: Unpack[Options]) -> Communicator:
        """Collective. The same ranks, for another thread or with other options. Closing it is collective too."""
        with self._resource.preparing(lib.comm_clone, ffi.NULL, ffi.NULL):
            chosen = family_options(options)
        pointer, rank = self._resource.create("comm_t", lib.comm_clone, chosen.pointer), self._resource.family.rank
        return open_family(pointer, rank, rank.root if rank else None)

    def to_mpi4py(self) -> Any:
        """Collective. A new mpi4py communicator of the same ranks, which the caller frees."""
        native = self._resource.fetch("int", lib.comm_export_fint)
        mpi = importlib.import_module("mpi4py.MPI")
        return mpi.Intracomm(mpi.Comm.f2py(native))

    def abort(self, exit_code: int = 1) -> NoReturn:
        """Ends the whole job."""
        self._resource.ask(lib.comm_abort, exit_code)
        raise AssertionError

    def progress(self) -> None:
        """Advances all that is pending, and never waits."""
        self._resource.ask(lib.comm_progress)

    @contextmanager
    def region(self, name: str) -> Iterator[None]:
        """Names a stretch of time in the statistics and recordings."""
        self._resource.call(lib.comm_region_begin, name.encode())
        try:
            yield
        finally:
            self._resource.call(lib.comm_region_end)

    def grid(
        self,
        lattice: Sequence[int] | None = None,
        *,
        dims: Sequence[int] | None = None,
        open: bool | Sequence[bool] = False,
        loopback: bool | Sequence[bool] = False,
        order: str | Callable[[tuple[int, ...]], int] = "x_fastest",
        even: bool = False,
        multiple: int | Sequence[int] | None = None,
    ) -> Grid:
        """Collective. A grid for a lattice of these extents. Entries of `dims` that are 0 or left out are chosen.

        `order` is "x_fastest", "t_fastest", "by_host", or a function from coordinates to a rank.
        """
        with self._resource.preparing(lib.comm_grid_create, ffi.NULL, ffi.NULL):
            extents = dims if lattice is None else lattice
            if extents is None or not np.iterable(extents):
                raise ArgumentError("a grid needs `lattice` or `dims`, with an entry for each dimension")
            ndim = len(extents)
            options = Struct(
                "comm_grid_options_t",
                ndim=ndim,
                lattice=lattice,
                dims=None if dims is None else coordinates("dims", dims, ndim),
                open=per_dim("open", open, ndim),
                loopback=per_dim("loopback", loopback, ndim),
                even=even,
                multiple=None if multiple is None else per_dim("multiple", multiple, ndim),
            )
            if callable(order):
                options.set(rank_of=lib.rank_of, rank_of_arg=ffi.new_handle((self._resource.family, order, ndim)))
            else:
                options.set(order=order)
        return Grid(self._resource.create("comm_grid_t", lib.comm_grid_create, options.pointer), self, self)

    # Messages

    def declare_send(self, array: Array, peer: int | None, tag: int = 0) -> Request:
        """The array's elements, in C's order, must be evenly spaced blocks. If `peer` is None, nothing moves."""
        return declare_message(
            self, lib.comm_declare_send, array, lib.COMM_NO_RANK if peer is None else peer, tag, False
        )

    def declare_recv(self, array: Array, peer: int | None, tag: int = 0, *, short: bool = False) -> Request:
        """With `short`, the message may be shorter than the array."""
        source = lib.COMM_NO_RANK if peer is None else peer
        return declare_message(self, lib.comm_declare_recv, array, source, tag, True, short)

    def declare_group(self, members: Sequence[Request]) -> Request:
        """One request for several, which are started in this order. Closing a member closes the group."""
        members = list(members)
        pointers = [self._resource.sibling(member, Request).pointer for member in members]
        pointer = self._resource.create("comm_request_t", lib.comm_declare_group, pointers, len(pointers))
        group = Request(pointer, [self, *members])
        group._members = members
        return group

    def send(self, array: Array, peer: int | None, tag: int = 0) -> None:
        """Sends once, and may wait for the receive."""
        with self.declare_send(_as_input(array), peer, tag) as request:
            request.run()

    def recv(self, out: A, peer: int | None, tag: int = 0) -> A:
        with self.declare_recv(out, peer, tag) as request:
            request.run()
        return out

    # Collectives

    def _block_on(self, arrays: object, function: Callable[..., int], *arguments: object) -> None:
        status = self._resource.ask(function, *arguments)
        if status not in (lib.COMM_OK, lib.COMM_ERR_ARGUMENT, lib.COMM_ERR_STATE) and self.backend != "single":
            keep_forever(arrays)  # MPI can't take a collective back
        if status or self._resource.family.failure:
            self._resource.family.raise_failure(status)

    def _collective(self, kind: str, send: object, recv: Any, **details: Any) -> Any:
        collective = Collective(self._resource.family, self.rank, self.size, kind, send, recv, **details)
        self._resource.follow_streams(collective.arrays)
        self._block_on(collective, lib.comm_collective, collective.what)
        return recv

    def declare_collective(
        self,
        kind: str,
        send: Array | None = None,
        recv: Array | None = None,
        *,
        op: Op = "sum",
        root: int = 0,
        send_counts: Sequence[int] | None = None,
        recv_counts: Sequence[int] | None = None,
        to: int | None = None,
        source: int | None = None,
    ) -> Request:
        """Collective. Any kind of comm_collective_t, such as "allreduce" or "gatherv", on C-contiguous arrays."""
        resource = self._resource
        with resource.preparing(lib.comm_declare_collective, ffi.NULL, ffi.NULL):
            collective = Collective(
                resource.family, self.rank, self.size, kind, send, recv, op, root, send_counts, recv_counts, to, source
            )
        pointer = resource.create("comm_request_t", lib.comm_declare_collective, collective.what)
        return Request(pointer, [self], [collective, *collective.arrays])

    def barrier(self) -> None:
        self._resource.call(lib.comm_barrier)

    def broadcast(self, array: A, root: int = 0) -> A:
        """Overwrites the array with the root's."""
        self._collective("broadcast", None, array, root=root)
        return array

    @overload
    def allreduce(self, value: ArrayLike | DeviceArray, op: Op = ..., *, out: A) -> A: ...
    @overload
    def allreduce(self, value: Number, op: Op = ...) -> Number: ...  # type: ignore[overload-overlap]
    @overload
    def allreduce(self, value: ArrayLike, op: Op = ...) -> NDArray[Any]: ...
    def allreduce(self, value: Any, op: Op = "sum", *, out: Any = None) -> Any:
        """`op` is a word, such as "sum" or "min_location", or a function of the lower and the higher ranks' part."""
        send = _as_input(value)
        return _like(value, out, self._collective("allreduce", send, _result(send, out, tuple), op=op))

    def reduce(self, value: ArrayLike | DeviceArray, op: Op = "sum", root: int = 0, *, out: Array | None = None) -> Any:
        """Returns None except on the root, as `gather` does."""
        send = _as_input(value)
        recv = _result(send, out, tuple) if self.rank == root else None
        self._collective("reduce", send, recv, op=op, root=root)
        return None if recv is None else _like(value, out, recv)

    def reduce_scatter(
        self,
        array: ArrayLike | DeviceArray,
        op: Op = "sum",
        *,
        counts: Sequence[int] | None = None,
        out: Array | None = None,
    ) -> Any:
        """Combines array[i] of all ranks on rank i."""
        send = _as_input(array)
        rows = () if counts is None else (_total(counts[self.rank : self.rank + 1]),)
        recv = _result(send, out, lambda shape: (*rows, *shape[1:]))
        return self._collective("reduce_scatter", send, recv, op=op, send_counts=counts)

    def _gathered(self, send: Any, out: Any, counts: Sequence[int] | None) -> Any:
        return _result(send, out, lambda shape: (self.size, *shape) if counts is None else (_total(counts), *shape[1:]))

    def gather(
        self,
        value: ArrayLike | DeviceArray,
        root: int = 0,
        *,
        counts: Sequence[int] | None = None,
        out: Array | None = None,
    ) -> Any:
        """Stacks the ranks' values along a new first axis, or with `counts` joins them along their own."""
        send = _as_input(value)
        recv = self._gathered(send, out, counts) if self.rank == root else None
        return self._collective("gather" if counts is None else "gatherv", send, recv, root=root, recv_counts=counts)

    def allgather(
        self, value: ArrayLike | DeviceArray, *, counts: Sequence[int] | None = None, out: Array | None = None
    ) -> Any:
        send, kind = _as_input(value), "allgather" if counts is None else "allgatherv"
        return self._collective(kind, send, self._gathered(send, out, counts), recv_counts=counts)

    def scatter(
        self, array: ArrayLike | DeviceArray | None, root: int = 0, *, counts: Sequence[int] | None = None, out: A
    ) -> A:
        """Puts the root's array[i] into rank i's `out`. The other ranks may pass None."""
        self._collective(
            "scatter" if counts is None else "scatterv", _as_input(array), out, root=root, send_counts=counts
        )
        return out

    def alltoall(
        self,
        array: ArrayLike | DeviceArray,
        *,
        send_counts: Sequence[int] | None = None,
        recv_counts: Sequence[int] | None = None,
        out: Array | None = None,
    ) -> Any:
        """Puts rank i's array[j] at index i of rank j's result."""
        send, kind = _as_input(array), "alltoall" if send_counts is None and recv_counts is None else "alltoallv"
        recv = _result(send, out, lambda shape: shape if recv_counts is None else (_total(recv_counts), *shape[1:]))
        return self._collective(kind, send, recv, send_counts=send_counts, recv_counts=recv_counts)

    def sendrecv(
        self, value: ArrayLike | DeviceArray, to: int | None, source: int | None, *, out: Array | None = None
    ) -> Any:
        """Involves those two ranks alone. With no source, it returns `out` as it is, or None."""
        send = _as_input(value)
        recv = out if source is None else _result(send, out, tuple)
        self._collective("sendrecv", send, recv, to=to, source=source)
        return None if recv is None else _like(value, out, recv)

    # Exact sums

    def exact_allreduce(self, *sums: ExactSum) -> None:
        """Replaces each by the sum of it over all ranks. They travel together."""
        storage = ffi.new("comm_exact_t[]", [pointer_of(total)[0] for total in sums])
        self._block_on(storage, lib.comm_exact_allreduce, storage, len(sums))
        for index, total in enumerate(sums):
            total._pointer[0] = storage[index]

    def declare_exact_allreduce(self, count: int = 1) -> tuple[Request, list[ExactSum]]:
        """Collective. The same as a request, with the sums that each start reads and each wait replaces."""
        with self._resource.preparing(lib.comm_declare_exact_allreduce, ffi.NULL, 1, ffi.NULL):
            storage, sums = adjacent_sums(count)
        pointer = self._resource.create("comm_request_t", lib.comm_declare_exact_allreduce, storage, count)
        return Request(pointer, [self], [storage]), sums

    def _terms(self, *arrays: object) -> Terms:
        terms = Terms(*arrays)
        self._resource.follow_streams(terms.device_arrays)
        return terms

    def _round(self, *parts: ExactSum) -> Any:
        self.exact_allreduce(*parts)
        return float(parts[0]) if len(parts) == 1 else complex(*map(float, parts))

    def exact_sum(self, x: ArrayLike | DeviceArray) -> Any:
        """The correctly rounded sum of all ranks' elements: a float, or a complex for a complex array."""
        terms = self._terms(x)
        return self._round(*(ExactSum()._add_terms(terms, part) for part in ((0, 1) if terms.is_complex else (None,))))

    def exact_dot(self, x: Array, y: Array) -> Any:
        """The same for conj(x) * y."""
        terms = self._terms(x, y)
        return self._round(ExactSum()._add_dot(terms), *([ExactSum()._add_dot_imag(terms)] if terms.is_complex else []))

    def exact_norm2(self, x: Array) -> float:
        return float(self._round(ExactSum()._add_norm2(self._terms(x))))

    # Moving fields

    def declare_redistribution(
        self,
        lattice: Sequence[int],
        held: Sequence[Piece],
        wanted: Sequence[Piece],
        *,
        field_count: int = 1,
        like: Array | Field | None = None,
        parity: str | None = None,
        repeats: bool = False,
        back: bool = False,
    ) -> Move:
        """Collective. Copies the pieces that ranks hold into those that they want. A rank with none passes `like`."""
        return declare_redistribution(
            self, lambda: (lattice, held, wanted), like, field_count, back, parity=parity, repeats=repeats
        )


def _like(value: object, out: object, result: Any) -> Any:
    """A number, if a number was given and no `out`."""
    if out is not None or result.ndim or isinstance(value, np.ndarray):
        return result
    return result[()] if isinstance(value, np.generic) else result.item()
