"""Halo plans."""

from __future__ import annotations

import itertools
import os
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ._arrays import Array, DeviceArray, DeviceView, HostView, Memory, pointer_to
from ._errors import ArgumentError, StateError, UnsupportedError
from ._fields import Field, Layout
from ._handle import Handle, Resource
from ._native import ffi, lib
from ._options import Struct, word_for
from ._request import Route, route_of


def face(dim: int, side: int) -> int:
    """The ghosts above (+1) or below (-1) a dimension. An edge or a corner is the | of the faces that meet there."""
    if not 0 <= dim < lib.COMM_MAX_DIMS or side not in (-1, 1):
        raise ArgumentError(f"face({dim}, {side}): expected a dimension below {lib.COMM_MAX_DIMS}, and +1 or -1")
    return int(lib.comm_face(dim, side))


class _GhostMemory:
    """What every view of a plan's own memory refers to. It is given back once the plan and all views are gone."""

    def __init__(self) -> None:
        self._kept: object = None

    def free_plan(self, halo: Any) -> int:
        kept, process = ffi.new("comm_kept_ghosts_t **"), os.getpid()
        status: int = lib.comm_halo_abandon_keeping_ghosts(halo, kept)
        # A forked child must not give back memory that it shares with its parent.
        self._kept = ffi.gc(
            kept[0], lambda it, getpid=os.getpid, free=lib.comm_kept_ghosts_free: getpid() == process and free(it)
        )
        return status


def _free_device_plan(halo: Any) -> int:
    status: int = lib.comm_halo_free(halo)  # unlike abandoning, it reports a failure on the GPU
    return lib.comm_halo_abandon(halo) if status == lib.COMM_ERR_STATE else status


class Halo(Handle):
    """A plan for the ghosts of one or more fields, from Grid.halo. It serves any arrays with the same layouts."""

    def __init__(
        self, grid: Handle, options: Struct, ndim: int, layouts: list[Layout], allocate: Callable[[int], Array] | None
    ) -> None:
        chosen, parent = options.pointer, grid._resource
        pointer = parent.create("comm_halo_t", lib.comm_halo_create, chosen)
        self._own_memory = _GhostMemory()
        free = _free_device_plan if chosen.device else self._own_memory.free_plan
        super().__init__(Resource("halo plan", parent.family, pointer, free, [parent]), grid)
        self._layouts = layouts
        self._has_border = chosen.ghosts == lib.COMM_GHOSTS_BORDER
        self._has_fields, self._on_device = not chosen.send_buffers, bool(chosen.device)
        self._both_parities = chosen.parity == lib.COMM_BOTH_PARITIES
        self._ghosts_are_writable = bool(chosen.reversible) or chosen.ghosts != lib.COMM_GHOSTS_ALTERNATING
        self._fields: Sequence[Any] = ()  # of the latest start, if the ghosts lie in them
        self._buffers: dict[tuple[int, int], Memory] = {}
        self._views: dict[tuple[int, int, Any], NDArray[Any]] = {}
        # The one case that `start` checks by itself, since it must be quick.
        is_plain = len(layouts) == 1 and self._has_fields and not self._on_device
        self._plain = (layouts[0].shape, layouts[0].strides, layouts[0].dtype) if is_plain else None

        self.origin: tuple[int, ...] = tuple(lib.comm_halo_origin(pointer)[0:ndim])
        """The global coordinates of this rank's first site."""
        self.local: tuple[int, ...] = tuple(lib.comm_halo_local(pointer)[0:ndim])
        self.lattice: tuple[int, ...] = tuple(lib.comm_halo_lattice(pointer)[0:ndim])
        self.schedule = word_for("comm_schedule_t", lib.comm_halo_schedule(pointer))
        self.ways = tuple(word_for("comm_way_t", way) for way in lib.comm_halo_ways(pointer)[0:ndim])
        if allocate:
            self._allocate_ghosts(ndim, allocate)

    def _allocate_ghosts(self, ndim: int, allocate: Callable[[int], Array]) -> None:
        view = ffi.new("comm_view_t *")
        for faces in itertools.product(*((0, face(dim, -1), face(dim, +1)) for dim in range(ndim))):
            for field, region in enumerate([sum(faces)] * len(self._layouts)):
                if not region or self._resource.ask(lib.comm_halo_view, field, region, view) or not view.bytes:
                    continue
                memory = Memory("the result of allocate", allocate(view.bytes), writes=True)
                memory.require_contiguous()
                if memory.size * memory.dtype.itemsize < view.bytes or memory.on_device != self._on_device:
                    raise ArgumentError(f"allocate gave {memory}; expected {view.bytes} bytes where the fields are")
                self._resource.follow_streams([memory])
                self._resource.arrays.append(memory)
                self._resource.call(lib.comm_halo_set_ghost, field, region, memory.pointer)
                self._buffers[field, region] = memory

    def start(self, *fields: Array | Field) -> None:
        """Starts filling the ghosts. The fields may be read, but not written, until the wait."""
        array = fields[0] if len(fields) == 1 else None
        if (
            type(array) is np.ndarray
            and (array.shape, array.strides, array.dtype) == self._plain
            and (flags := array.flags).aligned
            and (flags.writeable or not self._has_border)
        ):
            self._start(lib.comm_halo_start, pointer_to(array), fields)
        else:
            self._start_fields(lib.comm_halo_start_fields, fields, self._has_border)

    def start_reverse(self, *fields: Array | Field) -> None:
        """Starts the adjoint, which adds each ghost to the site that it is a copy of. The plan must be `reversible`."""
        self._start_fields(lib.comm_halo_start_reverse, fields, True)

    def _start_fields(self, function: Callable[..., int], fields: Sequence[Array | Field], writes: bool) -> None:
        layouts = self._layouts if self._has_fields else []
        if len(fields) != len(layouts):
            raise ArgumentError(f"{len(fields)} fields are given, but the plan takes {len(layouts)}")
        taken = [layout.take(f"field {i}", fields[i], writes) for i, layout in enumerate(layouts)]
        self._resource.follow_streams(taken)
        self._start(function, [memory.pointer for memory in taken] or ffi.NULL, [memory.array for memory in taken])

    def _start(self, function: Callable[..., int], pointers: Any, arrays: Sequence[Any]) -> None:
        resource = self._resource
        resource.started.append(arrays)  # first, since Ctrl-C may come just after the call
        status = resource.ask(function, pointers)
        if status:
            resource.started.pop()
            resource.family.raise_failure(status)
        if self._has_border:
            self._fields = arrays

    def wait(self) -> None:
        """Ends the exchange. After a timeout or Ctrl-C it may be waited for again."""
        self._resource.call(lib.comm_halo_wait)
        self._resource.started.clear()

    def test(self) -> bool:
        """As `wait` if the exchange is complete, and else returns False."""
        done = bool(self._resource.fetch("bool", lib.comm_halo_test))
        if done:
            self._resource.started.clear()
        return done

    def exchange(self, *fields: Array | Field) -> None:
        """Starts and waits."""
        self.start(*fields)
        self.wait()

    @contextmanager
    def exchanging(self, *fields: Array | Field) -> Iterator[None]:
        """Starts, and waits at the end of the `with` block, unless an exception leaves it."""
        self.start(*fields)
        yield
        self.wait()

    def wait_faces(self, faces: int) -> None:
        """Waits only for these faces, and the edges and corners among them. `wait` must still follow."""
        self._resource.call(lib.comm_halo_wait_faces, faces)

    def test_faces(self, faces: int) -> int:
        """Those of the faces whose ghosts have arrived. It never waits, and `wait` must still follow."""
        return int(self._resource.fetch("unsigned", lib.comm_halo_test_faces, faces))

    def wait_any(self, faces: int) -> int:
        """The same once at least one has arrived. Take the result out of `faces` before the next call."""
        return int(self._resource.fetch("unsigned", lib.comm_halo_wait_any, faces))

    def select(self, faces: int | None = None) -> None:
        """Limits later exchanges to these faces, or lifts the limit. All ranks must select the same."""
        self._resource.call(lib.comm_halo_select, lib.COMM_ALL_FACES if faces is None else faces)

    def ghost(self, region: int, field: int = 0) -> NDArray[Any] | None:
        """A view of a region's ghosts, with the field's axes, or None beyond an open edge.

        Its values are those of the exchange until the next start, so ask again after each wait. Its memory lasts as
        long as the view does, even if the plan is closed.
        """
        address = self._resource.ask(lib.comm_halo_ghost, field, region)
        view = self._views.get((field, region, address))
        if view is not None:
            return view.view()
        if self._on_device:
            raise ArgumentError("this plan's ghosts are on the GPU: use device_ghost")
        place = self._find_ghost(region, field)
        if not place:
            return None
        view = HostView(*place).of(self._layouts[field].dtype)
        if not self._has_border:
            self._views[field, region, address] = view
        return view.view()

    def device_ghost(self, region: int, field: int = 0) -> DeviceArray | None:
        """The same for fields on the GPU. cupy.asarray and the like take the result with no copy."""
        if not self._on_device:
            raise ArgumentError("this plan's ghosts are on the host: use ghost")
        place = self._find_ghost(region, field)
        return DeviceView(*place).of(self._layouts[field].dtype) if place else None

    def _find_ghost(self, region: int, field: int) -> tuple[object, Any, list[int], list[int], bool] | None:
        if not region:
            raise ArgumentError("region is 0; expected latcomm.face(dim, side), or several joined by |")
        view = self._resource.fetch("comm_view_t", lib.comm_halo_view, field, region)
        owner: object = self._buffers.get((field, region), self._own_memory)
        layout, base = self._layouts[field], view.base
        if self._has_border:
            if view.halved or layout.has_places:
                raise UnsupportedError("no array describes a border that is stored by parity or by places")
            if not self._fields:
                raise StateError("the ghosts lie in the field's border, so there are none before the first start")
            whole = self._resource.fetch("comm_view_t", lib.comm_halo_view, field, lib.COMM_WHOLE_FIELD)
            owner = memory = layout.take("the field", self._fields[field], True)
            base = memory.pointer + (ffi.cast("char *", base) - ffi.cast("char *", whole.base))
        return (owner, base, *layout.axes_of(view, self._both_parities), self._ghosts_are_writable) if base else None

    def send_buffer(self, region: int, field: int = 0) -> NDArray[Any] | None:
        """With `send_buffers`: where to write the sites that travel towards a region. Ask before every start."""
        view = self._resource.fetch("comm_view_t", lib.comm_halo_send_view, field, region)
        if not view.base:
            return None
        layout = self._layouts[field]
        return HostView(self._own_memory, view.base, *layout.axes_of(view, self._both_parities), True).of(layout.dtype)

    def route(self, region: int) -> Route:
        return route_of(self._resource.fetch("comm_route_t", lib.comm_halo_route, region))

    def traffic(self) -> tuple[int, int]:
        """The messages that this rank sends in an exchange, and their bytes."""
        messages, size = ffi.new("int *"), ffi.new("size_t *")
        self._resource.call(lib.comm_halo_traffic, messages, size)
        return messages[0], size[0]
