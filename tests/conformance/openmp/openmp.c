/* comm_openmp.h in a program that is built with OpenMP. */
#include "comm_openmp.h"
#include "conformance.h"

#include <stdlib.h>

enum { EXTENT = 48, FACE = EXTENT * EXTENT, SITES = 2 * FACE, NUMBERS = 8, MOST_THREADS = 5 };

typedef double site_t[NUMBERS];

/* Two slices on each rank. A face is large enough to be shared by default. */
typedef struct {
    comm_t *comm;
    comm_halo_t *halo;
    site_t *field;
} slab_t;

static double number_of(int rank, int site, int round)
{
    return (rank * SITES + site) * 16 + round;
}

/* Outside a parallel region, these loops run on one thread. Neither ends with a barrier. */
static void fill(const slab_t *slab, int round)
{
#pragma omp for nowait
    for (int site = 0; site < SITES; site++)
        for (int n = 0; n < NUMBERS; n++)
            slab->field[site][n] = number_of(comm_rank(slab->comm), site, round);
}

static void check(const slab_t *slab, const void *above, int round)
{
    comm_t *comm = slab->comm;
    int next = (comm_rank(comm) + 1) % comm_size(comm);
#pragma omp for nowait schedule(static, 1)
    for (int i = 0; i < FACE * NUMBERS; i++)
        CHECK(((const double *)above)[i] == number_of(next, i / NUMBERS, round), "number %d in round %d", i, round);
}

static void exchange_outside(const slab_t *slab, int round)
{
    comm_t *comm = slab->comm;
    OK(comm_use_openmp(comm));
    fill(slab, round);
    OK(comm_halo_start(slab->halo, slab->field));
    OK(comm_halo_wait(slab->halo));
    check(slab, comm_halo_ghost(slab->halo, 0, COMM_FACE(2, +1)), round);
}

static void exchange_inside(const slab_t *slab, const void *above, int round)
{
    comm_t *comm = slab->comm;
#pragma omp parallel
    {
        fill(slab, round);
        OK(COMM_OPENMP_TOGETHER(comm, comm_halo_start(slab->halo, slab->field)));
        FAILS(COMM_OPENMP_TOGETHER(comm, comm_halo_start(slab->halo, slab->field)), COMM_ERR_STATE, "was started");
        OK(COMM_OPENMP_TOGETHER(comm, comm_halo_wait(slab->halo)));
        check(slab, above, round);
    }
}

/* The master alone makes the calls, so the library's parallel loop is a nested one, with a single thread. */
static void exchange_on_master(const slab_t *slab, int round)
{
#pragma omp parallel
    {
        comm_t *comm = slab->comm;
        fill(slab, round);
#pragma omp barrier
        if (omp_get_thread_num() == 0) {
            OK(comm_halo_start(slab->halo, slab->field));
            OK(comm_halo_wait(slab->halo));
        }
    }
    check(slab, comm_halo_ghost(slab->halo, 0, COMM_FACE(2, +1)), round);
}

CONFORMANCE(openmp, outside_and_inside_a_region)
{
    comm_grid_t *grid;
    slab_t slab = {.comm = comm, .field = conformance_allocate(comm, SITES * sizeof(site_t))};
    OK(comm_grid_create(comm, &COMM_GRID(.ndim = 3, .dims = {1, 1, comm_size(comm)}), &grid));
    OK(comm_halo_create(
        grid, &COMM_HALO(.local = {EXTENT, EXTENT, 2}, .site_bytes = sizeof(site_t), .ghosts = COMM_GHOSTS_FIXED),
        &slab.halo));
    for (int count = 1; count <= MOST_THREADS; count++) {
        omp_set_num_threads(count);
        exchange_outside(&slab, 3 * count);
        exchange_inside(&slab, comm_halo_ghost(slab.halo, 0, COMM_FACE(2, +1)), 3 * count - 1);
        exchange_on_master(&slab, 3 * count - 2);
    }
    OK(comm_halo_free(slab.halo));
    OK(comm_grid_free(grid));
    free(slab.field);
}
