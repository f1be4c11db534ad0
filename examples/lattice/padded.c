#include "padded.h"

#include "threads.h"

#include <pthread.h>

enum { PLANES = NDIM * (NDIM - 1) / 2 };

int padded_create(job_t *job, const geometry_t *geometry, padded_t *padded)
{
    padded->geometry = geometry;
    ptrdiff_t places = 1;
    for (int mu = 0; mu < NDIM; mu++) {
        padded->extent[mu] = geometry->local[mu] + 2;
        padded->stride[mu] = places;
        places *= padded->extent[mu];
    }
    for (int mu = 0; mu < NDIM; mu++)
        padded->links[mu] = job_allocate(job, places, sizeof(su3_t));
    COMM_TRY(job_agree(job));
    for (int mu = 0; mu < NDIM; mu++)
        for (ptrdiff_t place = 0; place < places; place++)
            padded->links[mu][place] = su3_unit();
    return COMM_OK;
}

ptrdiff_t padded_place(const padded_t *padded, int32_t site)
{
    int x[NDIM];
    geometry_coordinates(padded->geometry, site, x);
    return box_index(padded->extent, (int[]){x[0] + 1, x[1] + 1, x[2] + 1, x[3] + 1});
}

static double plaquette_trace(const padded_t *padded, ptrdiff_t place, int mu, int nu)
{
    const su3_t *along = &padded->links[mu][place], *across = &padded->links[nu][place];
    su3_t one_way = su3_mul(along, across + padded->stride[mu]);
    su3_t other_way = su3_mul(across, along + padded->stride[nu]);
    return su3_dot(&one_way, &other_way);
}

typedef struct {
    const padded_t *padded;
    pthread_mutex_t lock;
    comm_exact_t sums[2]; /* of the plaquettes, and of the links' traces */
} measurement_t;

/* Adds the plaquettes and link traces of one thread's sites to the measurement. Exact sums may be merged in any order.
 * The statuses are ignored, since adding to a properly cleared sum can't fail. */
static void measure_range(void *arg, int32_t first, int32_t end)
{
    measurement_t *all = arg;
    const padded_t *padded = all->padded;
    comm_exact_t sums[2] = {{0}};
    for (int32_t site = first; site < end; site++) {
        ptrdiff_t place = padded_place(padded, site);
        double plaquettes = 0, traces = 0;
        for (int mu = 0; mu < NDIM; mu++) {
            traces += su3_real_trace(&padded->links[mu][place]);
            for (int nu = 0; nu < mu; nu++)
                plaquettes += plaquette_trace(padded, place, mu, nu);
        }
        comm_exact_add(&sums[0], plaquettes);
        comm_exact_add(&sums[1], traces);
    }
    pthread_mutex_lock(&all->lock);
    comm_exact_merge(&all->sums[0], &sums[0]);
    comm_exact_merge(&all->sums[1], &sums[1]);
    pthread_mutex_unlock(&all->lock);
}

int padded_measure(const padded_t *padded, observables_t *observables)
{
    const geometry_t *geometry = padded->geometry;
    measurement_t measurement = {.padded = padded, .lock = PTHREAD_MUTEX_INITIALIZER};
    comm_exact_t *sums = measurement.sums;
    threads_share(measure_range, &measurement, geometry->sites);
    COMM_TRY(comm_exact_allreduce(comm_grid_comm(geometry->grid), sums, 2));
    double volume = (double)box_volume(geometry->lattice);
    observables->plaquette = comm_exact_double(&sums[0]) / (volume * PLANES * COLORS);
    observables->link_trace = comm_exact_double(&sums[1]) / (volume * NDIM * COLORS);
    return COMM_OK;
}

/* The four directions travel as four fields, in one message per neighbour. */
static int fill_border(job_t *job, padded_t *padded)
{
    comm_field_t link = COMM_FIELD(.site_bytes = sizeof(su3_t));
    comm_halo_options_t plan = COMM_HALO(.fields = (comm_field_t[]){link, link, link, link}, .field_count = NDIM,
                                         .ghosts = COMM_GHOSTS_BORDER, .name = "links");
    comm_halo_t *halo = NULL;
    COMM_TRY(job_check(job, comm_halo_create(padded->geometry->grid, &plan, &halo)));
    COMM_TRY(comm_halo_start_fields(halo, (void *[]){FOUR(padded->links)}));
    COMM_TRY(comm_halo_wait(halo));
    return comm_halo_free(halo);
}

int gauge_measure(job_t *job, const gauge_t *gauge, observables_t *observables)
{
    padded_t padded;
    COMM_TRY(padded_create(job, &gauge->geometry, &padded));
    for (int32_t site = 0; site < gauge->geometry.sites; site++)
        for (int mu = 0; mu < NDIM; mu++)
            padded.links[mu][padded_place(&padded, site)] = gauge->links[site].link[mu];
    COMM_TRY(fill_border(job, &padded));
    return padded_measure(&padded, observables);
}
