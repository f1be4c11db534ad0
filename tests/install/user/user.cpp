#include <comm.h>
#include <comm_backend.h>

#include <cstdio>
#include <vector>

static int exchange(comm_t *comm, void *)
{
    comm_grid_options_t grid_options{};
    grid_options.size = sizeof grid_options;
    grid_options.ndim = 1;
    comm_grid_t *grid;
    COMM_TRY(comm_grid_create(comm, &grid_options, &grid));

    comm_halo_options_t halo_options{};
    halo_options.size = sizeof halo_options;
    halo_options.local[0] = 4;
    halo_options.site_bytes = sizeof(double);
    comm_halo_t *halo;
    COMM_TRY(comm_halo_create(grid, &halo_options, &halo));

    std::vector<double> field(4, comm_rank(comm) + 1);
    COMM_TRY(comm_halo_start(halo, field.data()));
    COMM_TRY(comm_halo_wait(halo));
    double sum = *static_cast<const double *>(comm_halo_ghost(halo, 0, COMM_FACE(0, +1))) * field[0];
    COMM_TRY(comm_allreduce(comm, &sum, 1, COMM_DOUBLE, COMM_SUM));
    if (comm_rank(comm) == 0)
        std::printf("sum %g\n", sum);
    COMM_TRY(comm_halo_free(halo));
    return comm_grid_free(grid);
}

int main(int argc, char **argv)
{
    return comm_run(&argc, &argv, nullptr, exchange, nullptr);
}
