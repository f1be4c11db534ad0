"""Process grids, and all that is declared on one."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, DTypeLike, NDArray

from ._arrays import Array, Memory
from ._errors import ArgumentError, UnsupportedError
from ._fields import Field, Layout, as_field, boundaries, extents_of, int_array
from ._halo import Halo
from ._handle import Handle, Resource
from ._moving import End, Move, Piece, declare_move, declare_redistribution, match_sites
from ._native import ffi, lib
from ._options import Struct, choice, coordinates, per_dim
from ._request import Request, declare_message

if TYPE_CHECKING:
    from ._communicator import Communicator


class Block(NamedTuple):
    """A rank's part of the lattice: its first site and its extents."""

    origin: tuple[int, ...]
    local: tuple[int, ...]

    @property
    def slices(self) -> tuple[slice, ...]:
        """Picks it out of an array of the whole lattice."""
        return tuple(slice(first, first + count) for first, count in zip(self.origin, self.local, strict=True))


@ffi.def_extern(error=-1)  # type: ignore[untyped-decorator]
def rank_of(coords: Any, arg: Any) -> int:
    family, function, ndim = ffi.from_handle(arg)
    try:
        return int(ffi.new("int *", function(tuple(coords[0:ndim])))[0])
    except BaseException as error:
        family.failure = family.failure or error
        return -1


def _rank_or_none(rank: int) -> int | None:
    return None if rank == lib.COMM_NO_RANK else rank


class Grid(Handle):
    """Ranks in a box, from Communicator.grid. Dimension 0 is x, and is the first axis of a field's array."""

    def __init__(self, pointer: Any, parent: Handle, comm: Communicator, index: int = 0) -> None:
        resource = Resource("grid", parent._resource.family, pointer, lib.comm_grid_free, [parent._resource])
        super().__init__(resource, parent)
        own = lib.comm_grid_comm(pointer)
        self.comm: Communicator = comm if comm is parent else comm._of_sub_grid(own, self)
        self.index = index
        """Among the sub-grids of a split, counted with x fastest."""
        self.ndim: int = lib.comm_grid_ndim(pointer)
        self.dims: tuple[int, ...] = tuple(lib.comm_grid_dims(pointer)[0 : self.ndim])
        self.coords: tuple[int, ...] = tuple(lib.comm_grid_coords(pointer)[0 : self.ndim])
        lattice = lib.comm_grid_lattice(pointer)
        self.lattice: tuple[int, ...] | None = tuple(lattice[0 : self.ndim]) if lattice else None
        self.periodic: tuple[bool, ...] = tuple(lib.comm_grid_is_periodic(pointer, d) for d in range(self.ndim))
        self.partitioned: tuple[bool, ...] = tuple(lib.comm_grid_is_partitioned(pointer, d) for d in range(self.ndim))

    def __repr__(self) -> str:
        return f"<Grid {self.dims} at {self.coords}>"

    def rank_of(self, coords: Sequence[int]) -> int | None:
        """Coordinates wrap in periodic dimensions. Beyond an open edge there is no rank."""
        return _rank_or_none(
            self._resource.fetch("int", lib.comm_grid_rank_of, coordinates("coords", coords, self.ndim))
        )

    def coords_of(self, rank: int) -> tuple[int, ...]:
        coords = ffi.new("int[]", self.ndim)
        self._resource.call(lib.comm_grid_coords_of, rank, coords)
        return tuple(coords)

    def neighbor(self, dim: int, steps: int) -> int | None:
        return _rank_or_none(self._resource.fetch("int", lib.comm_grid_neighbor, dim, steps))

    def block(self, rank: int | None = None, lattice: Sequence[int] | None = None) -> Block:
        """A rank's part of a lattice. The defaults are this rank and the grid's lattice."""
        origin, local = ffi.new("int[]", self.ndim), ffi.new("int[]", self.ndim)
        sites = ffi.NULL if lattice is None else coordinates("lattice", lattice, self.ndim)
        self._resource.call(lib.comm_grid_block, sites, self.comm.rank if rank is None else rank, origin, local)
        return Block(tuple(origin), tuple(local))

    def zeros(self, site_shape: Sequence[int] = (), dtype: DTypeLike = float, *, border: int = 0) -> NDArray[Any]:
        """A field for this rank's block. Its sites lie with x fastest, in which order faces are copied soonest."""
        extents = [sites + 2 * border for sites in self.block().local]
        array = np.zeros((*reversed(extents), *site_shape), dtype)
        return array.transpose(*reversed(range(self.ndim)), *range(self.ndim, array.ndim))

    def split(self, parts: Sequence[int]) -> Grid:
        """Collective. Cuts each dimension into so many equal parts, and returns this rank's sub-grid."""
        index = ffi.new("int *")
        with self._resource.preparing(lib.comm_grid_split, ffi.NULL, ffi.NULL, ffi.NULL):
            cuts = ffi.new("int[]", coordinates("parts", parts, self.ndim))
        pointer = self._resource.create("comm_grid_t", lambda grid, sub: lib.comm_grid_split(grid, cuts, sub, index))
        return Grid(pointer, self, self.comm, index[0])

    def declare_send(self, array: Array, displacement: Sequence[int], tag: int = 0) -> Request:
        """A message to the rank at this displacement, which meets that rank's receive at the opposite one."""
        steps = coordinates("displacement", displacement, self.ndim)
        return declare_message(self, lib.comm_declare_send_displaced, array, steps, tag, False)

    def declare_recv(self, array: Array, displacement: Sequence[int], tag: int = 0, *, short: bool = False) -> Request:
        steps = coordinates("displacement", displacement, self.ndim)
        return declare_message(self, lib.comm_declare_recv_displaced, array, steps, tag, True, short)

    def _local(self, local: Sequence[int] | None, field: Field, border: Sequence[int] | None = None) -> Sequence[int]:
        if local is not None:
            extents = coordinates("local", local, self.ndim)
        else:
            extents = list(self.block().local) if self.lattice else extents_of("the field", field, self.ndim, border)
        if min(extents) < 1:
            raise ArgumentError(f"the field has the extents {tuple(extents)}, but a rank needs at least one site")
        return extents

    def halo(
        self,
        *fields: Array | Field,
        depth: int | Sequence[int | Sequence[int]] = 1,
        corners: int | bool = False,
        ghosts: str | None = None,
        phases: Sequence[complex] | None = None,
        shifts: Sequence[Sequence[int] | None] | None = None,
        open: bool | Sequence[bool] = False,
        parity: str | None = None,
        local: Sequence[int] | None = None,
        reversible: bool = False,
        send_buffers: bool = False,
        allocate: Callable[[int], Array] | None = None,
        schedule: str | None = None,
        ways: str | Sequence[str] | None = None,
        tune: bool = False,
        name: str | None = None,
    ) -> Halo:
        """Collective. A plan for arrays with the layouts of `fields`. The options are those of comm_halo_options_t.

        `depth` is a number, or for each dimension a number or a pair (below, above). `ghosts` is "alternating", "fixed"
        or "border". `allocate` takes a number of bytes, and returns an array for some ghosts to lie in.
        """
        with self._resource.preparing(lib.comm_halo_create, ffi.NULL, ffi.NULL):
            if not fields:
                raise ArgumentError("a halo plan needs a field to take its layout from")
            given = [as_field(field) for field in fields]
            memories = [Memory(f"field {i}", field.array) for i, field in enumerate(given)]
            ghosts = _check_ghosts(ghosts, allocate, send_buffers, memories)
            depths = [per_dim("an entry of depth", entry, 2) for entry in per_dim("depth", depth, self.ndim)]
            if not any(map(any, depths)) or min(map(min, depths)) < 0:
                raise ArgumentError(f"depth is {depth!r}; expected none below 0, and some above")
            has_border = choice("comm_ghosts_t", "ghosts", ghosts) == lib.COMM_GHOSTS_BORDER
            border = [below + above for below, above in depths] if has_border else None
            local = self._local(local, given[0], border)
            layouts = [
                Layout(memory, field, local, border, may_reorder=True)
                for memory, field in zip(memories, given, strict=True)
            ]
            options = Struct(
                "comm_halo_options_t",
                local=local,
                fields=[layout.struct for layout in layouts],
                field_count=len(layouts),
                depths=depths,
                corners=lib.COMM_ALL_CORNERS if corners is True else corners,
                parity=parity,
                boundary=boundaries(self.ndim, layouts, phases, shifts, open),
                ghosts=ghosts,
                schedule=schedule,
                ways=None if ways is None else per_dim("ways", ways, self.ndim),
                tune=tune,
                send_buffers=send_buffers,
                reversible=reversible,
                device=memories[0].on_device,
                name=name,
            )
        return Halo(self, options, self.ndim, layouts, allocate)

    def declare_shift(
        self,
        source: Array | Field,
        destination: Array | Field,
        displacement: Sequence[int],
        *,
        phases: Sequence[complex] | None = None,
        shifts: Sequence[Sequence[int] | None] | None = None,
        open: bool | Sequence[bool] = False,
        parity: str | None = None,
        local: Sequence[int] | None = None,
        back: bool = False,
    ) -> Move:
        """Collective. Sets destination[x] = source[x + displacement] over the whole lattice. `back` undoes it."""
        with self._resource.preparing(lib.comm_declare_shift, *[ffi.NULL] * 5):
            local = self._local(local, as_field(source))
            ends = [End("source", source, local, back), End("destination", destination, local, True)]
            options = self._move_options("comm_shift_options_t", ends, local, parity, phases, shifts, open)
            options.set(displacement=coordinates("displacement", displacement, self.ndim))
        arguments = [options.pointer, ends[0].memory.pointer, ends[1].memory.pointer]
        return declare_move(self, lib.comm_declare_shift, arguments, ends[:1], ends[1:], back)

    def declare_gather_sites(
        self,
        source: Array | Field,
        destination: Array | Field,
        sites: ArrayLike,
        *,
        phases: Sequence[complex] | None = None,
        shifts: Sequence[Sequence[int] | None] | None = None,
        open: bool | Sequence[bool] = False,
        parity: str | None = None,
        local: Sequence[int] | None = None,
        back: bool = False,
    ) -> Move:
        """Collective. Sets destination[i] to the source at the global coordinates sites[i]. `back` adds it there."""
        with self._resource.preparing(lib.comm_declare_gather_sites, *[ffi.NULL] * 5):
            shape = np.shape(sites)
            if shape != (0,) and shape[1:] != (self.ndim,):
                raise ArgumentError(f"sites has shape {shape}; expected (count, {self.ndim})")
            local = self._local(local, as_field(source))
            ends = [End("source", source, local, back), End("destination", destination, shape[:1], True)]
            options = self._move_options("comm_gather_sites_options_t", ends, local, parity, phases, shifts, open)
            options.set(sites=int_array("sites", sites), count=shape[0])
        arguments = [options.pointer, ends[0].memory.pointer, ends[1].memory.pointer]
        return declare_move(self, lib.comm_declare_gather_sites, arguments, ends[:1], ends[1:], back)

    def _move_options(
        self, ctype: str, ends: list[End], local: Sequence[int], parity: str | None, *edges: Any
    ) -> Struct:
        source, destination = ends
        match_sites(ends)
        if source.memory.size and destination.memory.size and source.memory.pointer == destination.memory.pointer:
            raise ArgumentError("source and destination must not overlap")
        options = Struct(ctype, local=local, parity=parity, boundary=boundaries(self.ndim, [source.layout], *edges))
        options.set(layout=[source.layout.struct], to_layout=[destination.layout.struct])
        return options

    def _sites(self, lattice: Sequence[int] | None) -> Sequence[int]:
        if lattice is not None:
            return coordinates("lattice", lattice, self.ndim)
        if not self.lattice:
            raise ArgumentError("the grid has no lattice, so one must be given")
        return self.lattice

    def _piece(self, array: Array | Field, lattice: Sequence[int], field: int = 0) -> Piece:
        origin, local = self.block(lattice=lattice)
        return Piece(array, origin, extent=local, field=field)

    def declare_gather_field(
        self,
        field: Array | Field,
        whole: Array | Field | None,
        root: int = 0,
        *,
        lattice: Sequence[int] | None = None,
        back: bool = False,
    ) -> Move:
        """Collective. Gathers every rank's block into `whole` on the root. `back` scatters it from there."""

        def describe() -> tuple[Sequence[int], list[Piece], list[Piece]]:
            sites = self._sites(lattice)
            if not 0 <= root < self.comm.size:
                raise ArgumentError(f"root is {root}, but there are {self.comm.size} ranks")
            if self.comm.rank != root:
                return sites, [self._piece(field, sites)], []
            if whole is None:
                raise ArgumentError("whole is None on the root")
            return sites, [self._piece(field, sites)], [Piece(whole, [0] * self.ndim, extent=sites)]

        self._resource.get()
        return declare_redistribution(self.comm, describe, back=back)

    def declare_split_fields(
        self,
        sub_grid: Grid,
        fields: Sequence[Array | Field],
        sub_field: Array | Field,
        *,
        lattice: Sequence[int] | None = None,
        back: bool = False,
    ) -> Move:
        """Collective. Spreads the whole of fields[i] over the ranks of sub-grid i, into their `sub_field`."""

        def describe() -> tuple[Sequence[int], list[Piece], list[Piece]]:
            sites = self._sites(lattice)
            if self._resource not in self._resource.sibling(sub_grid, Grid).parents:
                raise ArgumentError("sub_grid isn't a split of this grid")
            if len(fields) * sub_grid.comm.size != self.comm.size:
                raise ArgumentError(f"{len(fields)} fields are given; expected one for each sub-grid")
            held = [self._piece(field, sites, index) for index, field in enumerate(fields)]
            return sites, held, [sub_grid._piece(sub_field, sites, sub_grid.index)]

        self._resource.get()
        return declare_redistribution(self.comm, describe, field_count=len(fields), back=back)


def _check_ghosts(ghosts: str | None, allocate: object, send_buffers: bool, fields: list[Memory]) -> str:
    """Returns the word for the kind of ghosts. All that are allowed lie in memory that a view can keep alive."""
    kind = None if ghosts is None else choice("comm_ghosts_t", "ghosts", ghosts)
    on_device = fields[0].on_device
    if any(field.on_device != on_device for field in fields):
        raise ArgumentError("some fields are on the GPU, and others on the host")
    if kind == lib.COMM_GHOSTS_IN_PLACE:
        raise UnsupportedError("ghosts in place lie in another rank's field, which a Python array can't keep alive")
    if on_device and send_buffers:
        raise UnsupportedError("send buffers on the GPU lie in memory that a Python array can't keep alive")
    if kind is not None and (kind == lib.COMM_GHOSTS_USER) != bool(allocate):
        raise ArgumentError(f"ghosts is {ghosts!r}, but `allocate` goes with 'user' and with no other")
    if on_device and not allocate and kind != lib.COMM_GHOSTS_BORDER:
        raise ArgumentError(
            "fields on the GPU need ghosts='border', or memory for their ghosts: allocate=lambda n: cupy.zeros(n, 'u1')"
        )
    return ghosts or ("user" if allocate else "alternating")
