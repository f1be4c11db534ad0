"""Who owns a C handle, who may call it, and when it is freed.

A Resource is a C handle with the arrays that C may touch through it. Its parent keeps it until it is freed, so C never
points to an array that has gone. The user holds a Handle, which only refers to its Resource.
"""

from __future__ import annotations

import ctypes
import re
import threading
import time
import warnings
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from threading import get_ident
from types import TracebackType
from typing import TYPE_CHECKING, Any

from ._arrays import Memory
from ._errors import ArgumentError, Error, StateError, error_for
from ._native import ffi, lib

if TYPE_CHECKING:
    from typing_extensions import Self

SECONDS_TO_END_AFTER_FAILURE = 5.0


class Rank:
    """One call of the function of `run`."""

    def __init__(self, number: int) -> None:
        self.number = number
        self.families: list[Family] = []
        self.root: Resource | None = None  # the parent of its communicator and clones
        self.is_interrupted = False

    def interrupt(self) -> None:
        self.is_interrupted = True
        for family in list(self.families):
            family.trusted_thread = None


class _ThisThread(threading.local):
    rank: Rank | None = None
    interruption: BaseException | None = None


this_thread = _ThisThread()


def _note_interruption(_kind: object, error: BaseException, _traceback: object) -> None:
    this_thread.interruption = error


@ffi.def_extern(error=True, onerror=_note_interruption)  # type: ignore[untyped-decorator]
def is_interrupted(arg: Any) -> bool:
    """Entering Python runs the main thread's signal handlers, and whatever they raise ends the wait."""
    family: Family = ffi.from_handle(arg)
    if family.rank and family.rank.is_interrupted:
        raise KeyboardInterrupt
    return family.deadline is not None and time.monotonic() >= family.deadline


def keep_forever(thing: object) -> None:
    """For arrays that the backend may use until the process ends, which is after Python has cleared its modules."""
    ctypes.pythonapi.Py_IncRef(ctypes.py_object(thing))


class Family:
    """A communicator with its splits, teams and all their handles, which one thread at a time may use."""

    def __init__(self, comm: Any, rank: Rank | None) -> None:
        self.comm, self.rank = comm, rank
        self.lock = threading.Lock()
        self.trusted_thread: int | None = None  # whose calls need no `admit`
        self.failure: BaseException | None = None  # of a user's function that C has called
        self.dropped: list[Resource] = []  # their Handles have gone, maybe on another thread
        self.deadline: float | None = None  # the time.monotonic() at which its waits give up
        self._hook_argument = ffi.new_handle(self)
        lib.comm_set_interrupt_hook(comm, lib.is_interrupted, self._hook_argument)
        if rank:
            rank.families.append(self)

    def admit(self, kind: str) -> None:
        caller = this_thread.rank
        if self.rank and caller and caller is not self.rank:
            raise StateError(f"this {kind} belongs to rank {self.rank.number}, but rank {caller.number} uses it")
        if self.lock.locked():
            raise StateError(f"this {kind}'s communicator is in another call; give each thread a clone of its own")

    @contextmanager
    def ending_after_failure(self) -> Iterator[None]:
        """With statistics or a recording, comm_finalize waits for the other ranks, which may be waiting for this one.

        That would hide the exception for ever. So the wait gets a limit, after which C logs a line and ends the family.
        """
        self.deadline = time.monotonic() + SECONDS_TO_END_AFTER_FAILURE
        try:
            yield
        finally:
            self.deadline = None

    def raise_failure(self, status: int) -> None:
        error, self.failure = self.failure, None
        if status == lib.COMM_ERR_INTERRUPTED and not error:
            error, this_thread.interruption = this_thread.interruption, None
        raise error or error_for(status)

    def free_dropped(self) -> None:
        for resource in [self.dropped.pop() for _ in range(len(self.dropped))]:
            if resource.is_busy():
                self.dropped.append(resource)
            else:
                resource.close()


class Resource:
    def __init__(
        self, kind: str, family: Family, pointer: Any, free: Callable[[Any], int], parents: Iterable[Resource] = ()
    ) -> None:
        self.kind, self.family, self.pointer, self.free = kind, family, pointer, free
        self.parents = tuple(parents)
        self.children: dict[Resource, None] = {}  # in the order of their creation
        self.arrays: list[Any] = []  # in use for as long as the handle lives
        self.started: list[Any] = []  # in use until the wait; empty unless one is due
        for parent in self.parents:
            parent.children[self] = None

    def get(self) -> Any:
        """The C handle, if this thread may use it now."""
        family = self.family
        if self.pointer is None:
            raise StateError(f"this {self.kind} is closed")
        family.admit(self.kind)
        family.trusted_thread = get_ident()
        if family.rank and family.rank.is_interrupted:
            family.trusted_thread = None
            raise KeyboardInterrupt
        return self.pointer

    def ask(self, function: Callable[..., Any], *arguments: object) -> Any:
        """Calls a C function on the handle, without the GIL, and returns its result."""
        family = self.family
        if family.trusted_thread != get_ident() or family.lock.locked():
            self.get()
        with family.lock:
            if self.pointer is None:
                self.get()
            return function(self.pointer, *arguments)

    def call(self, function: Callable[..., int], *arguments: object) -> None:
        """The same for a function that returns a status. It repeats `ask`, since every exchange comes through here."""
        family = self.family
        if family.trusted_thread != get_ident() or family.lock.locked():
            self.get()
        with family.lock:
            if self.pointer is None:
                self.get()
            status = function(self.pointer, *arguments)
        if status or family.failure:
            family.raise_failure(status)

    def fetch(self, ctype: str, function: Callable[..., int], *arguments: object) -> Any:
        """The same for a function whose last parameter takes the result."""
        result = ffi.new(f"{ctype} *")
        self.call(function, *arguments, result)
        return result[0]

    def create(self, ctype: str, function: Callable[..., int], *arguments: object) -> Any:
        self.get()
        self.family.free_dropped()
        try:
            return self.fetch(f"{ctype} *", function, *arguments)
        except ArgumentError as error:  # only `preparing` passes NULL
            error.args = (re.sub(r"(rank \d+): .* NULL$", r"\1: its arguments were refused in Python", str(error)),)
            raise

    @contextmanager
    def preparing(self, function: Callable[..., int], *bad_arguments: object) -> Iterator[None]:
        """Around the checks before a collective creation. If they fail, C is made to refuse it on the other ranks."""
        self.get()
        try:
            yield
        except Exception:
            with suppress(Error):
                self.call(function, *bad_arguments)
            raise

    def sibling(self, handle: object, kind: type[Handle]) -> Resource:
        if not isinstance(handle, kind):
            raise TypeError(f"expected a {kind.__name__}, not {type(handle).__name__}")
        handle._resource.get()
        if handle._resource.family is not self.family:
            raise ArgumentError(f"the {handle._resource.kind} comes from another communicator's family")
        return handle._resource

    def follow_streams(self, arrays: Iterable[Memory]) -> None:
        """Waits for the work that the arrays' owners have queued on other streams than the legacy default one."""
        for stream in {Memory(memory.name, memory.array).stream for memory in arrays if memory.on_device} - {None}:
            handle = ffi.cast("comm_stream_t", stream)
            self.call(lambda _, handle=handle: lib.comm_cuda_synchronize(self.family.comm, handle))

    def is_busy(self) -> bool:
        return bool(self.started) or any(child.is_busy() for child in self.children)

    def close(self) -> None:
        """Frees the handle in any state, after all that was made from it. A failure comes out once all are freed."""
        failure = None
        while self.children:
            try:
                next(reversed(self.children)).close()
            except Error as error:
                failure = failure or error
        with self.family.lock:
            pointer, self.pointer = self.pointer, None
            for parent in self.parents:
                parent.children.pop(self, None)
            status = lib.COMM_OK if pointer is None else self.free(pointer)
        if status == lib.COMM_ERR_IN_USE:
            keep_forever((self.arrays, self.started))
        elif status:
            failure = failure or error_for(status)
        self.arrays, self.started = [], []
        if failure:
            raise failure


def warn_of_abandoning(kind: str) -> None:
    message = f"a {kind} was closed between a start and its wait, so that operation was abandoned"
    warnings.warn(message, RuntimeWarning, stacklevel=3)


class Handle:
    """Something that holds resources of the C library. Use it in a `with` statement, or let it go out of use."""

    def __init__(self, resource: Resource, *parents: Handle) -> None:
        self._resource = resource
        self._parents = parents

    @property
    def closed(self) -> bool:
        return self._resource.pointer is None

    def close(self) -> None:
        """Frees this and all that was made from it. An operation that wasn't waited for is abandoned with a warning."""
        was_busy = self._resource.is_busy()
        self.abandon()
        if was_busy:
            warn_of_abandoning(self._resource.kind)

    def abandon(self) -> None:
        """As `close`, without the warning. The other ranks aren't told."""
        if not self.closed:
            self._resource.family.admit(self._resource.kind)
            self._resource.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(
        self, kind: type[BaseException] | None, error: BaseException | None, traceback: TracebackType | None
    ) -> None:
        if kind:
            with self._resource.family.ending_after_failure():
                self.abandon()
        else:
            self.close()

    def __del__(self) -> None:
        resource = getattr(self, "_resource", None)
        if resource and resource.pointer is not None and resource.parents:
            resource.family.dropped.append(resource)

    def __reduce__(self) -> Any:
        raise TypeError(f"a {self._resource.kind} can't be copied or pickled")
