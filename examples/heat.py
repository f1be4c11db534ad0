"""The plate of heat.c, held hot along one edge and cold along the others. It prints the same number."""

import latcomm

NX, NY, STEPS, HOT = 37, 23, 200, 100


def simulate(comm: latcomm.Communicator) -> float:
    with comm.grid((NX, NY), open=True) as grid:
        # Each array has a border of ghosts. A plan leaves those beyond an open edge alone: they hold the temperatures.
        now, later = grid.zeros(border=1), grid.zeros(border=1)
        halo = grid.halo(now, ghosts="border")
        if halo.origin[1] == 0:
            now[1:-1, 0] = later[1:-1, 0] = HOT

        for _ in range(STEPS):
            halo.exchange(now)  # one plan serves both arrays
            later[1:-1, 1:-1] = (
                now[:-2, 1:-1] + now[2:, 1:-1] + now[1:-1, :-2] + now[1:-1, 2:] + 4 * now[1:-1, 1:-1]
            ) / 8
            now, later = later, now

    heat: float = comm.exact_sum(now[1:-1, 1:-1])
    if comm.rank == 0:
        print(f"heat {heat:.17g}")
    return heat


if __name__ == "__main__":
    latcomm.run(simulate)
