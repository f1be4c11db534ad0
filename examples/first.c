/* Diffusion on a ring of sites that is spread over the ranks. The result doesn't depend on their number. */
#include <comm.h>
#include <stdio.h>

enum { SITES = 240, STEPS = 1000 };

static int diffuse(comm_t *comm, void *arg)
{
    (void)arg;
    comm_grid_t *grid;
    comm_halo_t *halo;
    COMM_TRY(comm_grid_create(comm, &COMM_GRID(.ndim = 1, .lattice = {SITES}), &grid));
    COMM_TRY(comm_halo_create(grid, &COMM_HALO(.site_bytes = sizeof(double), .ghosts = COMM_GHOSTS_BORDER), &halo));
    int origin = comm_halo_origin(halo)[0], local = comm_halo_local(halo)[0];

    double heat[2][SITES + 2] = {{0, origin == 0}}; /* sites 1 to `local`, with a ghost at either end */
    for (int step = 0; step < STEPS; step++) {
        double *now = heat[step % 2], *next = heat[(step + 1) % 2];
        COMM_TRY(comm_halo_start(halo, now));
        COMM_TRY(comm_halo_wait(halo));
        for (int x = 1; x <= local; x++)
            next[x] = (now[x - 1] + 2 * now[x] + now[x + 1]) / 4;
    }

    comm_exact_t norm = {0};
    COMM_TRY(comm_exact_add_norm2(&norm, &heat[STEPS % 2][1], (size_t)local));
    COMM_TRY(comm_exact_allreduce(comm, &norm, 1));
    if (comm_rank(comm) == 0)
        printf("norm2 %.17g\n", comm_exact_double(&norm));
    COMM_TRY(comm_halo_free(halo));
    return comm_grid_free(grid);
}

int main(int argc, char **argv)
{
    return comm_run(&argc, &argv, NULL, diffuse, NULL);
}
