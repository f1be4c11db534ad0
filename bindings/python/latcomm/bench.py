"""Times a halo exchange from Python and from C, on the same plan and field: python -m latcomm.bench [--ranks N]."""

import argparse
import statistics
import time
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from . import Communicator, Halo, face, run
from ._arrays import pointer_to
from ._native import lib

SITE_SHAPE = (12,)  # 96 bytes of doubles


def from_c(halo: Halo, field: NDArray[Any], count: int) -> None:
    halo._resource.call(lib.exchange_repeatedly, pointer_to(field), count)


def from_python(halo: Halo, field: NDArray[Any], count: int) -> None:
    for _ in range(count):
        halo.start(field)
        halo.wait()


def measure(comm: Communicator, side: int, rounds: int, count: int) -> tuple[float, float, float]:
    """The median microseconds from C and from Python, and the median of their difference."""
    with comm.grid((side, side, side, side * comm.size), dims=(1, 1, 1, comm.size)) as grid:
        field = grid.zeros(SITE_SHAPE)
        halo = grid.halo(field, depth=(0, 0, 0, 1))
        loops: list[Callable[[Halo, NDArray[Any], int], None]] = [from_c, from_python]
        times = np.zeros((rounds, len(loops)))
        for turn, index in np.ndindex(times.shape):
            field[...] = stamp = (turn * len(loops) + index) * comm.size
            field += comm.rank
            comm.barrier()
            began = time.perf_counter()
            loops[index](halo, field, count)
            times[turn, index] = (time.perf_counter() - began) / count * 1e6
            if not np.all(halo.ghost(face(3, +1)) == stamp + (comm.rank + 1) % comm.size):
                raise RuntimeError(f"the ghosts of {side}^4 are wrong after {loops[index].__name__}")
    c, python = comm.allreduce(times, "max").T
    return statistics.median(c), statistics.median(python), statistics.median(python - c)


def positive(word: str) -> int:
    if int(word) < 1:
        raise ValueError
    return int(word)


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m latcomm.bench", description=__doc__)
    parser.add_argument("--ranks", type=positive, help="thread ranks; by default, the launcher's processes")
    parser.add_argument("--rounds", type=positive, default=31, help="timings of each loop, which take turns")
    parser.add_argument("--count", type=positive, default=1000, help="exchanges in each timing")
    arguments = parser.parse_args()

    def rank_main(comm: Communicator) -> None:
        say = print if comm.rank == 0 else lambda line: None
        say(f"microseconds for an exchange of two faces; ranks: {comm.size}, backend: {comm.backend}")
        say(f"{'local':>6} {'face bytes':>11} {'C':>8} {'Python':>8} {'more':>8}")
        for side in (2, 4, 8):
            c, python, more = measure(comm, side, arguments.rounds, arguments.count)
            say(f"{side:>4}^4 {side**3 * 96:>11} {c:>8.2f} {python:>8.2f} {more:>8.2f}")

    run(rank_main, arguments.ranks)


if __name__ == "__main__":
    main()
