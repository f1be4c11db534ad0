/* A plate that is held hot along one edge and cold along the others. Each rank's array has a border of ghosts, so the
 * stencil needs no special case. A plan leaves ghosts beyond an open edge alone: those hold the fixed temperatures. */
#include <comm.h>
#include <stdio.h>
#include <stdlib.h>

enum { NX = 37, NY = 23, STEPS = 200, HOT = 100 };

/* Returns the index of site (x, y), which may be a ghost, in an array that is laid out as `view` says. */
static ptrdiff_t at(const comm_view_t *view, int x, int y)
{
    return comm_view_offset(view, (int[]){x, y}) / (ptrdiff_t)sizeof(double);
}

static void diffuse(const comm_view_t *view, const int *local, double *next, const double *now)
{
    ptrdiff_t row = at(view, 0, 1) - at(view, 0, 0);
    for (int y = 0; y < local[1]; y++)
        for (ptrdiff_t i = at(view, 0, y), end = i + local[0]; i < end; i++)
            next[i] = (now[i - 1] + now[i + 1] + now[i - row] + now[i + row] + 4 * now[i]) / 8;
}

static int simulate(comm_t *comm, comm_halo_t *halo, const comm_view_t *view, double *plates[2])
{
    const int *local = comm_halo_local(halo);
    if (comm_halo_origin(halo)[1] == 0)
        for (int x = 0; x < local[0]; x++)
            plates[0][at(view, x, -1)] = plates[1][at(view, x, -1)] = HOT;

    for (int step = 0; step < STEPS; step++) {
        COMM_TRY(comm_halo_start(halo, plates[step % 2])); /* one plan serves both arrays */
        COMM_TRY(comm_halo_wait(halo));
        diffuse(view, local, plates[(step + 1) % 2], plates[step % 2]);
    }

    comm_exact_t heat = {0};
    for (int y = 0; y < local[1]; y++) /* row by row, to leave out the ghosts */
        COMM_TRY(comm_exact_add_array(&heat, &plates[STEPS % 2][at(view, 0, y)], (size_t)local[0]));
    COMM_TRY(comm_exact_allreduce(comm, &heat, 1));
    if (comm_rank(comm) == 0)
        printf("heat %.17g\n", comm_exact_double(&heat));
    return COMM_OK;
}

static int rank_main(comm_t *comm, void *arg)
{
    (void)arg;
    comm_grid_t *grid;
    comm_halo_t *halo;
    comm_view_t view;
    COMM_TRY(comm_grid_create(comm, &COMM_GRID(.ndim = 2, .lattice = {NX, NY}, .open = {true, true}), &grid));
    COMM_TRY(comm_halo_create(grid, &COMM_HALO(.site_bytes = sizeof(double), .ghosts = COMM_GHOSTS_BORDER), &halo));
    COMM_TRY(comm_halo_view(halo, 0, COMM_WHOLE_FIELD, &view));

    double *plates[2] = {calloc(1, view.bytes), calloc(1, view.bytes)};
    int status = plates[0] && plates[1] ? simulate(comm, halo, &view, plates)
                                        : comm_fail(COMM_ERR_MEMORY, "no memory for the plates");
    free(plates[0]);
    free(plates[1]);
    COMM_TRY(status);
    COMM_TRY(comm_halo_free(halo));
    return comm_grid_free(grid);
}

int main(int argc, char **argv)
{
    return comm_run(&argc, &argv, NULL, rank_main, NULL);
}
