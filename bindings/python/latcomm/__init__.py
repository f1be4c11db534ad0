"""Halo exchange and global sums for lattice codes, on NumPy and CUDA arrays. The manual is docs/python.md."""

from typing import Final

from ._arrays import Array, DeviceArray
from ._collectives import located
from ._communicator import Communicator
from ._errors import (
    ArgumentError,
    BackendError,
    CorruptError,
    DeadlockError,
    DeviceError,
    Error,
    InterruptedWaitError,
    InUseError,
    LengthError,
    MismatchError,
    OutOfMemoryError,
    PeerError,
    SettingError,
    StateError,
    SystemCallError,
    TimedOutError,
    UnsupportedError,
)
from ._exact import ExactSum
from ._fields import Field
from ._grid import Block, Grid
from ._halo import Halo, face
from ._lifecycle import BACKEND, adopt, init, run
from ._moving import Move, Piece
from ._native import lib as _lib
from ._options import Options
from ._request import Request, Route, wait_any

__version__: Final[str] = (
    f"{_lib.comm_version() // 10000}.{_lib.comm_version() // 100 % 100}.{_lib.comm_version() % 100}"
)

__all__ = [
    "BACKEND",
    "ArgumentError",
    "Array",
    "BackendError",
    "Block",
    "Communicator",
    "CorruptError",
    "DeadlockError",
    "DeviceArray",
    "DeviceError",
    "Error",
    "ExactSum",
    "Field",
    "Grid",
    "Halo",
    "InUseError",
    "InterruptedWaitError",
    "LengthError",
    "MismatchError",
    "Move",
    "Options",
    "OutOfMemoryError",
    "PeerError",
    "Piece",
    "Request",
    "Route",
    "SettingError",
    "StateError",
    "SystemCallError",
    "TimedOutError",
    "UnsupportedError",
    "adopt",
    "face",
    "init",
    "located",
    "run",
    "wait_any",
]
