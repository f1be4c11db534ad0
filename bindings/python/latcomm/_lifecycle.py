"""Starting and ending: run, init and adopt."""

from __future__ import annotations

import atexit
import contextvars
import os
import sys
import threading
import traceback
from collections.abc import Callable
from contextlib import nullcontext
from typing import TYPE_CHECKING, Any, Final, Protocol, TypeVar

from ._communicator import Communicator, open_families, open_family
from ._errors import ArgumentError, Error, PeerError, UnsupportedError, check, error_for, text
from ._handle import Family, Rank, Resource, this_thread, warn_of_abandoning
from ._native import ffi, lib
from ._options import Options, Struct, family_options

if TYPE_CHECKING:
    from typing_extensions import Unpack

T = TypeVar("T")

BACKEND: Final[str] = text(lib.BACKEND)
"""What this build's ranks are, unless `run` is given `ranks`: "single" (threads), "mpi" or "qmp"."""

_SENTENCE_CHARACTERS = 3000  # of a traceback, which must fit in comm_error()


class _Process:
    """MPI starts only once in a process, but a program may call `run` often. So one family lasts until the exit."""

    def __init__(self) -> None:
        self.id = os.getpid()
        self.anchor: Any = None
        self.has_used_init = False

    def start_backend(self, options: Options) -> None:
        if BACKEND != "single" and not self.anchor:
            quiet = Struct(
                "comm_options_t", shm=False, gpu=False, stats=False, trace="", progress=options.get("progress")
            )
            quiet.set(multithreaded=options.get("multithreaded"))
            self.anchor = _open(lib.comm_init, ffi.NULL, ffi.NULL, quiet.pointer)

    def end(self) -> None:
        if os.getpid() != self.id:
            return
        last = getattr(sys, "last_traceback", None)
        # pytest and the prompt set that too. The outermost frame is runpy's under `python -m`.
        has_failed = (
            last and last.tb_frame.f_globals.get("__name__") in ("__main__", "runpy") and not hasattr(sys, "ps1")
        )
        if has_failed and self.has_used_init and self.anchor and lib.comm_size(self.anchor) > 1:
            sys.stdout.flush()  # MPI_Finalize would wait for ranks that may be waiting for this one
            lib.comm_abort(self.anchor, 1)
        for resource in reversed(list(open_families)):
            if resource.family.lock.locked():  # a daemon thread is in a call
                return
            with resource.family.ending_after_failure() if has_failed else nullcontext():
                resource.close()
        lib.comm_finalize(self.anchor or ffi.NULL)


_process = _Process()
atexit.register(_process.end)


def _open(function: Callable[..., int], *arguments: object) -> Any:
    comm = ffi.new("comm_t **")
    check(function(*arguments, comm))
    return comm[0]


def init(**options: Unpack[Options]) -> Communicator:
    """Collective. A communicator of all processes, which is one rank in a build without MPI."""
    chosen = family_options(options)
    _process.start_backend(options)
    _process.has_used_init = True
    return open_family(_open(lib.comm_init, ffi.NULL, ffi.NULL, chosen.pointer))


class MpiCommunicator(Protocol):
    def py2f(self) -> int: ...


def adopt(comm: MpiCommunicator, **options: Unpack[Options]) -> Communicator:
    """Collective over an mpi4py communicator. latcomm works on a duplicate, and leaves MPI running."""
    if not hasattr(comm, "py2f") or not hasattr(comm, "Is_inter"):  # mpi4py's groups and types have py2f too
        raise TypeError(f"comm must be an mpi4py communicator, not {type(comm).__name__}")
    if BACKEND != "mpi":
        raise UnsupportedError(
            f"latcomm was built for the {BACKEND} backend; install it again with CMAKE_ARGS=-DCOMM_BACKEND=mpi"
        )
    chosen = family_options(options)
    return open_family(_open(lib.comm_adopt_fint, comm.py2f(), chosen.pointer))


class _Job:
    """One call of `run`."""

    def __init__(self, function: Callable[[Communicator], Any], options: Struct, on_threads: bool) -> None:
        self.function, self.options, self.on_threads = function, options, on_threads
        self.context = contextvars.copy_context()
        self.ranks: list[Rank] = []
        self.results: dict[int, Any] = {}
        self.errors: list[BaseException] = []
        self.is_interrupted = False
        self.failure: Error | None = None  # the library's account, which may be of another process
        self.has_ended = threading.Event()

    def run(self) -> None:
        try:
            if lib.comm_run(ffi.NULL, ffi.NULL, self.options.pointer, lib.rank_main, ffi.new_handle(self)):
                self.failure = error_for(lib.COMM_ERR_PEER if self.ranks else None)
        finally:
            self.has_ended.set()

    def run_aside(self) -> None:
        """Only the main thread gets signals, so it is left to pass Ctrl-C on. A second one abandons the ranks."""
        thread = threading.Thread(target=self.run, name="latcomm.run", daemon=True)
        try:
            thread.start()
            self._await_end()
        except BaseException:
            self.is_interrupted = True
            for rank in list(self.ranks):
                rank.interrupt()
            if thread.ident:
                self._await_end()
            raise

    def _await_end(self) -> None:
        while not self.has_ended.wait(0.1):  # a signal that another thread took doesn't end a wait
            pass

    def run_rank(self, pointer: Any) -> int:
        rank, outer = Rank(lib.comm_rank(pointer)), this_thread.rank
        self.ranks.append(rank)
        if self.is_interrupted:
            rank.interrupt()
        # The function may close its communicator, but clones last until the rank ends.
        family = Family(pointer, rank)
        rank.root = root = Resource("rank", family, pointer, lambda _: 0)
        comm = Communicator(Resource("communicator", family, pointer, lambda _: 0, [root]))
        try:
            this_thread.rank = rank
            try:
                self.results[rank.number] = self.context.copy().run(self.function, comm)
                was_busy = root.is_busy()
            except BaseException:
                for clone in root.children:  # comm_finalize may wait for the other ranks, whereas comm_run won't
                    clone.free = lambda _: 0
                raise
            finally:
                _close_despite_interrupts(root)
                this_thread.rank = outer
            if was_busy:
                warn_of_abandoning("rank's communicator")
        except BaseException as error:
            return self._fail(error, comm)
        return int(lib.COMM_OK)

    def _fail(self, error: BaseException, comm: Communicator) -> int:
        note = f"on latcomm's rank {comm.rank} of {comm.size}"
        vars(error)["__notes__"] = [*getattr(error, "__notes__", []), note]  # a frozen dataclass refuses setattr
        self.errors.append(error)
        if self.on_threads or comm.size == 1:
            return 1
        # The job may be aborted before this process can raise anything. So the library logs the traceback, and tells
        # it to the other processes.
        lines = "".join(traceback.format_exception(error))[-_SENTENCE_CHARACTERS:].rstrip()
        status = lib.COMM_ERR_PEER if isinstance(error, PeerError) else lib.COMM_ERR_STATE
        return int(lib.comm_fail_text(status, f"rank {comm.rank} raised:\n{lines}".encode(errors="replace")))

    def cause(self) -> BaseException | None:
        """The first exception, passing over those that may only follow from another rank's."""
        first = min(
            self.errors,
            key=lambda error: (isinstance(error, PeerError), isinstance(error, Error) and error._from_library),
            default=None,
        )
        if isinstance(first, PeerError) and not self.on_threads and self.failure:
            self.failure.__context__ = first
            return self.failure
        return first or self.failure


def _close_despite_interrupts(root: Resource) -> None:
    """Once the rank's function has returned, C frees all handles, and no Python object may still point to one."""
    try:
        root.close()
    except Error:
        raise
    except BaseException:
        _close_despite_interrupts(root)
        raise


@ffi.def_extern(error=1)  # type: ignore[untyped-decorator]
def rank_main(comm: Any, arg: Any) -> int:
    job: _Job = ffi.from_handle(arg)
    return job.run_rank(comm)


def run(function: Callable[[Communicator], T], ranks: int | None = None, **options: Unpack[Options]) -> list[T]:
    """Calls the function once per rank, and returns the results of this process's ranks in their order.

    With `ranks`, they are that many threads, in any build. Without, they are the launcher's processes, or in a build
    without MPI as many threads as COMM_RANKS says. A rank's exception is raised here once all ranks have ended. Those
    that wait for the failed rank get a PeerError.
    """
    if not callable(function):
        raise TypeError(f"function must be callable, not {type(function).__name__}")
    chosen = family_options(options)
    if ranks is None:
        _process.start_backend(options)
    elif not 1 <= ranks <= lib.COMM_MAX_THREAD_RANKS:
        raise ArgumentError(f"ranks is {ranks}; expected 1 to {lib.COMM_MAX_THREAD_RANKS}")
    else:
        chosen.set(ranks=ranks, backend=lib.comm_backend_single())
    job = _Job(function, chosen, ranks is not None or BACKEND == "single")
    if job.on_threads and ranks != 1:
        job.run_aside()
    else:
        job.run()
    if cause := job.cause():
        raise cause
    return [job.results[rank] for rank in sorted(job.results)]
