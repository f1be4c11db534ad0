"""Works out a comm_field_t from an array's shape and strides."""

import math
from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from ._arrays import Array, Memory, Run, type_of
from ._errors import ArgumentError
from ._native import ffi, lib
from ._options import Struct, choice, coordinates, per_dim


@dataclass(frozen=True, eq=False)
class Field:
    """An array with what its shape can't tell. The members are those of comm_field_t.

    A plain array has one axis for each dimension of the grid, and then the site's own axes. In place of the first,
    "even_odd" storage has two axes (2, half), "one_parity" has (half,), and `places` has one for the places. With
    `simd` or `simd_run` those count vectors, and one last axis holds the lanes.
    """

    array: Array
    _: KW_ONLY
    storage: str = "lexical"
    wire: str = "exact"
    ignores_phases: bool = False
    simd: Sequence[int] | None = None
    simd_run: int | None = None
    places: ArrayLike | None = None


def as_field(field: Array | Field) -> Field:
    return field if isinstance(field, Field) else Field(field)


def array_of(field: Array | Field) -> Array:
    return field.array if isinstance(field, Field) else field


def _cuts(field: Field, ndim: int) -> list[int]:
    """The lanes along each dimension."""
    cuts = [1] * ndim if field.simd is None else coordinates("simd", field.simd, ndim)
    return [max(cut, 1) for cut in (field.simd_run or cuts[0], *cuts[1:])]


def extents_of(name: str, field: Field, ndim: int, border: Sequence[int] | None = None) -> list[int]:
    """The sites along each dimension, if the array's shape tells them."""
    shape = Memory(name, field.array).shape
    if choice("comm_storage_t", "storage", field.storage) != lib.COMM_LEXICAL or field.places is not None:
        raise ArgumentError(f"the shape of {name} doesn't tell its extents, so they must be given")
    if len(shape) < ndim:
        raise ArgumentError(f"{name} has shape {shape}, but needs an axis for each of {ndim} dimensions")
    border = border or [0] * ndim
    return [(shape[dim] - border[dim]) * cut for dim, cut in enumerate(_cuts(field, ndim))]


def int_array(name: str, values: ArrayLike, order: Any = "C") -> Any:
    """A pointer to a copy of the values as C's ints, which it keeps alive."""
    given = np.asarray(values)
    if given.size and given.dtype.kind not in "iu":
        raise TypeError(f"{name} must hold integers, not {given.dtype}")
    ints = given.astype(np.intc).ravel(order)
    if not np.array_equal(ints, given.ravel(order)):
        raise ArgumentError(f"{name} has an entry that doesn't fit in 32 bits")
    return ffi.from_buffer("int[]", ints)


class Layout:
    """How a field of `local` sites, and of `border` more along each dimension, lies in an array."""

    def __init__(
        self,
        memory: Memory,
        field: Field,
        local: Sequence[int],
        border: Sequence[int] | None = None,
        *,
        may_reorder: bool = False,
    ) -> None:
        self.form, self.description = memory.form, str(memory)
        self.shape, self.strides, self.dtype = memory.shape, memory.strides, memory.dtype
        self.on_device = memory.on_device
        self.storage = choice("comm_storage_t", "storage", field.storage)
        self.has_places = field.places is not None
        self.has_lanes = field.simd is not None or field.simd_run is not None
        self.struct = Struct(
            "comm_field_t",
            type=type_of(memory.dtype),
            storage=field.storage,
            wire=field.wire,
            ignores_phases=field.ignores_phases,
        )
        cuts, border = _cuts(field, len(local)), border or [0] * len(local)
        if field.simd_run and any(border):
            raise ArgumentError(f"{memory.name} has a simd_run, so its ghosts can't be in a border")
        extents = tuple(int(sites // cut + more) for sites, cut, more in zip(local, cuts, border, strict=True))
        outer = self._read_lattice_axes(memory, field, extents)
        lanes = (math.prod(cuts),) if self.has_lanes else ()
        self._site_axes = range(len(outer), len(self.shape) - len(lanes))
        self.site_shape = self.shape[self._site_axes.start : self._site_axes.stop]
        if self.shape != outer + self.site_shape + lanes:
            expected = ", ".join(map(str, (*outer, "...", *lanes)))
            raise ArgumentError(
                f"{memory.name} has shape {self.shape}; expected ({expected}) for the sites {tuple(map(int, local))}"
                + " and their border" * any(border)
            )
        if self.has_lanes:
            if self.shape[-1] > 1 and self.strides[-1] != self.dtype.itemsize:
                raise ArgumentError(f"{memory.name} is {memory}, but its lanes must be adjacent")
            self.struct.set(simd=field.simd, simd_run=field.simd_run)
        self._read_site_axes(memory, may_reorder)

    def _read_lattice_axes(self, memory: Memory, field: Field, extents: tuple[int, ...]) -> tuple[int, ...]:
        """Returns the shape that they must have."""
        strides = [s if n > 1 else 0 for n, s in zip(self.shape, self.strides, strict=True)] + [0, 0]
        half = (math.prod(extents) + 1) // 2
        if field.places is not None:
            if np.shape(field.places) != extents:
                raise ArgumentError(
                    f"the places of {memory.name} have shape {np.shape(field.places)}; expected {extents}"
                )
            count = self.shape[0] if self.shape and self.shape[0] else 1
            self.struct.set(places=int_array("places", field.places, "F"), place_count=count, stride=strides[:1])
            return (count,)
        if self.storage == lib.COMM_EVEN_ODD:
            self.struct.set(parity_stride=strides[0], stride=strides[1:2])
            return (2, half)
        outer = extents if self.storage == lib.COMM_LEXICAL else (half,)
        self.struct.set(stride=strides[: len(outer)])
        return outer

    def _read_site_axes(self, memory: Memory, may_reorder: bool) -> None:
        """C knows three axes within a site: the bytes of a component, the components, and the batch.

        The array's axes may be taken in another order only if the sites go to memory that is read by this same layout.
        """
        runs = memory.runs(self._site_axes)
        if len(runs) > 3 and may_reorder:
            runs = memory.runs(sorted(self._site_axes, key=lambda axis: -abs(self.strides[axis])))
        self._set_runs(memory, runs[:2], runs[2:])

    def _set_runs(self, memory: Memory, site: list[Run], batch: list[Run]) -> None:
        if len(site) > 2 or len(batch) > 1:
            raise ArgumentError(
                f"{memory.name} is {memory}, but a site may have only two strides beside its contiguous part"
            )
        self._runs = [*site, (1, 0, {})][:2] + (batch or [(1, 0, {})])
        (piece, _, _), (components, component_stride, _), (members, batch_stride, _) = self._runs
        self.struct.set(site_bytes=piece * components, component_bytes=piece, component_stride=component_stride)
        self.struct.set(batch=members, batch_stride=batch_stride)

    @property
    def batch_axes(self) -> int:
        """How many of the site's first axes make the batch."""
        return len(self._runs[2][2])

    def set_batch_axes(self, memory: Memory, count: int) -> None:
        """Both ends of a move must have the same batch, though only one may need it."""
        runs = memory.runs(self._site_axes[:count])
        if runs[0][0] > self.dtype.itemsize:  # they are the innermost in memory
            runs = [runs[0], (runs[0][0] // self.dtype.itemsize, self.dtype.itemsize, {}), *runs[1:]]
        self._set_runs(memory, memory.runs(self._site_axes[count:]), runs[1:])

    def take(self, name: str, array: Array | Field, writes: bool) -> Memory:
        """Another array with this layout."""
        memory = Memory(name, array_of(array), writes=writes)
        memory.require_form(self.form, self.description)
        return memory

    def axes_of(self, view: Any, both_parities: bool) -> tuple[list[int], list[int]]:
        """The shape and strides of a comm_view_t of this field."""
        shape, strides = list(view.extent)[: view.ndim], list(view.stride)[: view.ndim]
        if view.halved:
            shape, strides = [(math.prod(shape) + 1) // 2], strides[:1]
            if both_parities and self.storage == lib.COMM_EVEN_ODD:
                shape, strides = [2, *shape], [view.parity_stride, *strides]
        units = (1, view.component_stride, view.batch_stride)
        steps = {
            axis: step * unit for run, unit in zip(self._runs, units, strict=True) for axis, step in run[2].items()
        }
        shape += self.site_shape
        strides += [steps[axis] for axis in self._site_axes]
        if self.has_lanes:
            shape, strides = [*shape, self.shape[-1]], [*strides, self.dtype.itemsize]
        return shape, strides


def boundaries(
    ndim: int,
    layouts: Sequence[Layout],
    phases: Sequence[complex] | None,
    shifts: Sequence[Sequence[int] | None] | None,
    open: bool | Sequence[bool],
) -> list[dict[str, object]]:
    """The comm_boundary_t of each dimension."""
    factors = [complex(phase) for phase in coordinates("phases", [1] * ndim if phases is None else phases, ndim)]
    if 0 in factors:
        raise ArgumentError(f"phases is {phases!r}, but each must have modulus 1; `open` makes an edge open")
    for layout in layouts:
        is_exempt = layout.has_lanes or layout.struct.pointer.ignores_phases
        if any(factor.imag for factor in factors) and layout.dtype.kind != "c" and not is_exempt:
            raise TypeError(f"a complex phase needs a complex field, not one of {layout.dtype}")
    each = zip(per_dim("open", open, ndim), factors, coordinates("shifts", shifts or [None] * ndim, ndim), strict=True)
    return [
        {
            "open": bool(is_open),
            "phase": [] if factor == 1 else [factor.real, factor.imag],
            "shift": [] if shift is None else coordinates("an entry of shifts", shift, ndim),
        }
        for is_open, factor, shift in each
    ]
