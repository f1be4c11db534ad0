"""Under a launcher every process runs the same tests, and `spmd` uses those processes. Elsewhere it starts threads."""

import os

import numpy as np
import pytest

import latcomm

LAUNCHED = bool(os.environ.get("LAUNCHED"))


def pytest_configure(config):
    config.addinivalue_line("markers", "alone: runs in one process only, since it starts its own ranks")


def pytest_collection_modifyitems(items):
    if LAUNCHED:
        items[:] = [item for item in items if not item.get_closest_marker("alone")]


@pytest.fixture(params=[None] if LAUNCHED else [1, 2, 4])
def spmd(request):
    """A decorator that runs a function on all ranks at once."""
    return lambda function, **options: latcomm.run(function, request.param, **{"timeout": 30, "gpu": False} | options)


def numbered(shape, dtype=float):
    """An array of a whole lattice, with no two elements alike."""
    values = np.arange(1, np.prod(shape, dtype=int) + 1).reshape(shape)
    return (values * (1 + 0.5j) if np.dtype(dtype).kind == "c" else values).astype(dtype)


def around(whole, block, ranges):
    """The sites of a periodic lattice at these ranges of local coordinates."""
    return whole[np.ix_(*[(np.array(r) + o) % n for r, o, n in zip(ranges, block.origin, whole.shape, strict=False)])]
