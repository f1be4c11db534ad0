"""Moving whole fields: redistributions, shifts, and gathers by a list of sites."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import KW_ONLY, dataclass
from typing import Any

from ._arrays import Array, Memory
from ._errors import ArgumentError, StateError
from ._fields import Field, Layout, as_field, extents_of
from ._handle import Handle
from ._native import ffi, lib
from ._options import Struct, coordinates
from ._request import Request


@dataclass(frozen=True, eq=False)
class Piece:
    """An array that holds a box of a field's sites, from the global coordinates `origin` on."""

    array: Array | Field
    origin: Sequence[int]
    _: KW_ONLY
    field: int = 0
    extent: Sequence[int] | None = None  # where the array's shape doesn't tell it


class End:
    """An array that a move reads or writes."""

    def __init__(self, name: str, array: Array | Field, extent: Sequence[int], writes: bool) -> None:
        field = as_field(array)
        self.memory = Memory(name, field.array, writes=writes)
        self.layout = Layout(self.memory, field, extent)


def match_sites(ends: Sequence[End]) -> None:
    for end in ends[1:]:
        first, this = ends[0].layout, end.layout
        if (first.dtype, first.site_shape) != (this.dtype, this.site_shape):
            raise ArgumentError(
                f"a site of {ends[0].memory.name} is {first.dtype} of shape {first.site_shape}, "
                f"but one of {end.memory.name} is {this.dtype} of shape {this.site_shape}"
            )
    if batch_axes := max(end.layout.batch_axes for end in ends):
        for end in ends:
            end.layout.set_batch_axes(end.memory, batch_axes)


class Move(Request):
    """A request that moves fields from their sources to their destinations."""

    def __init__(self, pointer: Any, parents: Sequence[Handle], sources: list[End], destinations: list[End]) -> None:
        self._layouts = [[end.layout for end in side] for side in (sources, destinations)]
        self._sides = [[end.memory for end in side] for side in (sources, destinations)]
        super().__init__(pointer, parents, self._sides[0] + self._sides[1])
        self._back: Move | None = None

    @property
    def back(self) -> Move:
        """The request that goes the other way, which is closed with this one."""
        if not self._back:
            raise StateError("this request wasn't declared with back=True")
        return self._back

    def abandon(self) -> None:
        if self._back:
            self._back.abandon()
        super().abandon()

    def rebind_fields(self, sources: Sequence[Array | Field] = (), destinations: Sequence[Array | Field] = ()) -> None:
        """Points it at other arrays with the same layouts. An empty list leaves that side as it is."""
        sides = list(self._sides)
        for side, (name, given) in enumerate((("source", sources), ("destination", destinations))):
            layouts = self._layouts[side]
            if not isinstance(given, list | tuple) or len(given) not in (0, len(layouts)):
                raise ArgumentError(f"{name}s must be a list of {len(layouts)} arrays, as were declared")
            if given:
                sides[side] = [layout.take(f"{name} {i}", given[i], bool(side)) for i, layout in enumerate(layouts)]
        self._resource.arrays += sides[0] + sides[1]
        lists = [[memory.pointer for memory in side] for side in sides]
        self._resource.call(lib.comm_request_rebind_fields, lists[0], len(lists[0]), lists[1], len(lists[1]))
        self._sides = sides
        self._use(sides[0] + sides[1])


def declare_move(
    parent: Handle,
    function: Callable[..., int],
    arguments: Sequence[object],
    sources: list[End],
    destinations: list[End],
    back: bool,
) -> Move:
    other = ffi.new("comm_request_t **") if back else ffi.NULL
    forward = parent._resource.create(
        "comm_request_t", lambda handle, result: function(handle, *arguments, result, other)
    )
    move = Move(forward, [parent], sources, destinations)
    if back:
        move._back = Move(other[0], [parent], destinations, sources)
    return move


def declare_redistribution(
    comm: Handle,
    describe: Callable[[], tuple[Sequence[int], Sequence[Piece], Sequence[Piece]]],
    like: Array | Field | None = None,
    field_count: int = 1,
    back: bool = False,
    **more: object,
) -> Move:
    """`describe` gives the lattice and the pieces that are held and wanted. If it fails, all ranks fail."""
    with comm._resource.preparing(lib.comm_declare_redistribution, ffi.NULL, ffi.NULL, ffi.NULL):
        lattice, held, wanted = describe()
        ndim = len(lattice)
        options = Struct("comm_redistribution_options_t", ndim=ndim, lattice=lattice, field_count=field_count, **more)
        sides: list[list[End]] = []
        structs: list[list[Struct]] = []
        for name, pieces, writes in (("held", held, back), ("wanted", wanted, True)):
            read = [_read_piece(f"{name}[{i}]", piece, ndim, writes) for i, piece in enumerate(pieces)]
            structs.append([struct for _, struct in read])
            sides.append([end for end, _ in read])
        ends = sides[0] + sides[1]
        if like is not None:
            ends.append(End("like", like, extents_of("like", as_field(like), ndim), False))
        if not ends:
            raise ArgumentError("a rank with no pieces must pass `like`, an array with the sites' type and shape")
        match_sites(ends)
        for end, struct in zip(sides[0] + sides[1], structs[0] + structs[1], strict=True):
            struct.set(layout=[end.layout.struct])
        options.set(held=structs[0], held_count=len(held), wanted=structs[1], wanted_count=len(wanted))
        site = ends[0].layout.struct.pointer
        options.pointer.site_bytes, options.pointer.type = site.site_bytes, site.type
    return declare_move(comm, lib.comm_declare_redistribution, [options.pointer], sides[0], sides[1], back)


def _read_piece(name: str, piece: Piece, ndim: int, writes: bool) -> tuple[End, Struct]:
    if not isinstance(piece, Piece):
        raise TypeError(f"{name} must be a Piece, not {type(piece).__name__}")
    given = piece.extent
    extent = extents_of(name, as_field(piece.array), ndim) if given is None else coordinates("extent", given, ndim)
    end = End(name, piece.array, extent, writes)
    origin = coordinates(f"the origin of {name}", piece.origin, ndim)
    return end, Struct("comm_piece_t", field=piece.field, origin=origin, extent=extent, base=end.memory.pointer)
