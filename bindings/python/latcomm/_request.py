"""Requests: operations that are declared once, and then started and waited for many times."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

from ._arrays import Array, Memory
from ._errors import ArgumentError, text
from ._handle import Handle, Resource
from ._native import ffi, lib

if TYPE_CHECKING:
    from typing_extensions import Self

_STILL_STARTED = (lib.COMM_ERR_TIMEOUT, lib.COMM_ERR_DEADLOCK, lib.COMM_ERR_INTERRUPTED)


class Route(NamedTuple):
    """How bytes reach a peer: "self", "shm", "backend" and so on, and why no faster route is used."""

    kind: str
    reason: str


def route_of(route: Any) -> Route:
    return Route(text(lib.comm_route_name(route.kind)), text(route.reason))


def _free(request: Any) -> int:
    status: int = lib.comm_request_free(request)  # unlike abandoning, it reports a failure on the GPU
    return lib.comm_request_abandon(request) if status == lib.COMM_ERR_STATE else status


class Request(Handle):
    """A declared message, collective or group. Leave its arrays alone from a start until the wait."""

    def __init__(self, pointer: Any, parents: Sequence[Handle], arrays: Iterable[object] = ()) -> None:
        resources = [parent._resource for parent in parents]
        super().__init__(Resource("request", resources[0].family, pointer, _free, resources), *parents)
        self._members: Sequence[Request] = ()
        self._message: Memory | None = None
        self._writes = False
        self._use(arrays)

    def _use(self, arrays: Iterable[object]) -> None:
        self._resource.arrays = list(arrays)
        self._on_device = [array for array in self._resource.arrays if isinstance(array, Memory) and array.on_device]

    def _prepare(self) -> None:
        if self._on_device:
            self._resource.follow_streams(self._on_device)
        for member in self._members:
            member._prepare()

    def _mark(self, started: bool) -> None:
        self._resource.started = [True] if started else []
        for member in self._members:
            member._mark(started)

    def _finish(self, function: Callable[..., int], *arguments: object) -> None:
        status = self._resource.ask(function, *arguments)
        if status and status not in _STILL_STARTED:
            self._mark(False)
        if status or self._resource.family.failure:
            self._resource.family.raise_failure(status)

    def start(self) -> Self:
        self._prepare()
        self._resource.call(lib.comm_start)
        self._mark(True)
        return self

    def wait(self) -> None:
        """Returns when the request is complete. After a timeout or Ctrl-C it may be waited for again."""
        self._finish(lib.comm_wait)
        self._mark(False)

    def test(self) -> bool:
        """As `wait` if the request is complete, and else returns False."""
        done = ffi.new("bool *")
        self._finish(lib.comm_test, done)
        if done[0]:
            self._mark(False)
        return bool(done[0])

    def run(self) -> None:
        """Starts it and waits for it."""
        self.start().wait()

    def rebind(self, array: Array) -> None:
        """Points a message that isn't started at another array of the same type, shape and strides."""
        if not self._message:
            raise ArgumentError("this request isn't a message")
        memory = Memory("array", array, writes=self._writes)
        memory.require_form(self._message.form, str(self._message))
        self._resource.arrays.append(memory)
        self._resource.call(lib.comm_request_rebind, memory.pointer)
        self._message = memory
        self._use([memory])

    @property
    def received_bytes(self) -> int:
        """The size of the message that a receive last completed with."""
        return int(self._resource.fetch("size_t", lib.comm_request_received))

    @property
    def route(self) -> Route:
        return route_of(self._resource.fetch("comm_route_t", lib.comm_request_route))


def declare_message(
    parent: Handle, function: Callable[..., int], array: Array, to: object, tag: int, writes: bool, short: bool = False
) -> Request:
    memory = Memory("array", array, writes=writes)
    pointer = parent._resource.create("comm_request_t", function, memory.as_buffer(), to, tag)
    request = Request(pointer, [parent], [memory])
    request._message, request._writes = memory, writes
    if short:
        request._resource.call(lib.comm_request_allow_short)
    return request


def wait_any(requests: Sequence[Request]) -> int | None:
    """Ends one of the started requests as its `wait` does, and returns its index, or None if none is started."""
    if not requests:
        return None
    first = requests[0]._resource
    pointers = [first.sibling(request, Request).pointer for request in requests]
    index = ffi.new("int *", -1)
    try:
        first.call(lambda _: lib.comm_wait_any(pointers, len(pointers), index))
    finally:
        if index[0] >= 0:
            requests[index[0]]._mark(False)
    return int(index[0]) if index[0] >= 0 else None
