"""An exception for each status of the C library."""

from typing import Any, ClassVar

from ._native import ffi, lib


class Error(Exception):
    """The base of latcomm's exceptions. The text is the C library's sentence, or the binding's own."""

    status: ClassVar[int | None] = None
    _from_library = False


class ArgumentError(Error, ValueError):
    """A bad argument; nothing was sent."""

    status = lib.COMM_ERR_ARGUMENT


class StateError(Error, RuntimeError):
    """The handle can't do this now: it is started, closed, or another rank's."""

    status = lib.COMM_ERR_STATE


class SettingError(Error, ValueError):
    """A bad COMM_* variable."""

    status = lib.COMM_ERR_SETTING


class OutOfMemoryError(Error, MemoryError):
    """An allocation failed."""

    status = lib.COMM_ERR_MEMORY


class LengthError(Error):
    """A send and its receive differ in size."""

    status = lib.COMM_ERR_LENGTH


class MismatchError(Error):
    """Ranks disagree about a collective call or a setting."""

    status = lib.COMM_ERR_MISMATCH


class PeerError(Error):
    """A rank that this one waits for has ended."""

    status = lib.COMM_ERR_PEER


class TimedOutError(Error, TimeoutError):
    """A wait outlasted the timeout. A request or plan may be waited for again."""

    status = lib.COMM_ERR_TIMEOUT


class DeadlockError(Error):
    """All thread ranks wait for one another."""

    status = lib.COMM_ERR_DEADLOCK


class CorruptError(Error):
    """Checking mode found changed or repeated data."""

    status = lib.COMM_ERR_CORRUPT


class UnsupportedError(Error):
    """This build or backend can't do it."""

    status = lib.COMM_ERR_UNSUPPORTED


class BackendError(Error):
    """MPI or QMP reported an error."""

    status = lib.COMM_ERR_BACKEND


class SystemCallError(Error):
    """A system call failed."""

    status = lib.COMM_ERR_SYSTEM


class DeviceError(Error):
    """CUDA reported an error."""

    status = lib.COMM_ERR_DEVICE


class InUseError(Error):
    """An operation was abandoned, but its buffers may still be read or written."""

    status = lib.COMM_ERR_IN_USE


class InterruptedWaitError(Error):
    """Another rank's wait was interrupted. The rank that gets Ctrl-C raises KeyboardInterrupt instead."""

    status = lib.COMM_ERR_INTERRUPTED


_BY_STATUS = {kind.status: kind for kind in Error.__subclasses__()}


def text(characters: Any) -> str:
    return str(ffi.string(characters), errors="replace")


def error_for(status: int | None) -> Error:
    """The exception for this thread's latest failed call."""
    error = _BY_STATUS.get(status, Error)(text(lib.comm_error()))
    error._from_library = True
    return error


def check(status: int) -> None:
    if status:
        raise error_for(status)
