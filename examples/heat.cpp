/* heat.c in C++: a plate that is held hot along one edge and cold along the others. It prints the same number. */
#include <comm.hpp>

#include <cstdio>
#include <utility>
#include <vector>

enum { NX = 37, NY = 23, STEPS = 200, HOT = 100 };

using plate = std::vector<double>;

static void diffuse(const latcomm::view<double> &layout, const latcomm::coordinates &local, plate &next,
                    const plate &now)
{
    const std::ptrdiff_t row = layout.index({0, 1}) - layout.index({0, 0});
    for (int y = 0; y < local[1]; y++)
        for (std::ptrdiff_t i = layout.index({0, y}), end = i + local[0]; i < end; i++)
            next[i] = (now[i - 1] + now[i + 1] + now[i - row] + now[i + row] + 4 * now[i]) / 8;
}

static void simulate(latcomm::communicator &comm)
{
    latcomm::grid_options shape;
    shape.ndim = 2;
    latcomm::assign(shape.lattice, {NX, NY});
    latcomm::assign(shape.open, {true, true});
    const latcomm::grid grid(comm, shape);

    /* Each array has a border of ghosts. Those beyond an open edge are left alone, and hold the fixed temperatures. */
    auto options = latcomm::sites_of<double>(latcomm::halo_options());
    options.ghosts = COMM_GHOSTS_BORDER;
    latcomm::halo halo(grid, options);
    const auto layout = halo.view<double>(COMM_WHOLE_FIELD);
    const auto local = halo.local();

    plate now(layout.count());
    if (halo.origin()[1] == 0)
        for (int x = 0; x < local[0]; x++)
            now[layout.index({x, -1})] = HOT;
    plate next = now;

    for (int step = 0; step < STEPS; step++) {
        halo.exchange(now);
        diffuse(layout, local, next, now);
        std::swap(now, next);
    }

    latcomm::exact_sum heat;
    for (int y = 0; y < local[1]; y++) /* row by row, to leave out the ghosts */
        heat.add(latcomm::span(&now[layout.index({0, y})], local[0]));
    const double total = comm.sum(heat);
    if (comm.rank() == 0)
        std::printf("heat %.17g\n", total);
}

int main(int argc, char **argv)
{
    return latcomm::run(&argc, &argv, simulate);
}
