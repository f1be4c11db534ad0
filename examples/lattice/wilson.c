#include "wilson.h"

#include "threads.h"

/* Finds a site's neighbours, and appends the site to the interior or the boundary, and to each face that it lies on. A
 * face lists its sites with x fastest, as the plan's buffers do. So a site's index in that list is also the index of
 * its neighbour in the ghost on that side. */
static void connect_site(wilson_t *wilson, int32_t site, neighbors_t *neighbors)
{
    const geometry_t *geometry = wilson->geometry;
    int x[NDIM];
    geometry_coordinates(geometry, site, x);
    site_list_t *part = &wilson->interior;
    int32_t stride = 1;
    for (int mu = 0; mu < NDIM; stride *= geometry->local[mu++])
        for (int side = BEHIND; side < SIDES; side++) {
            int step = side == AHEAD ? +1 : -1, extent = geometry->local[mu];
            int wrapped = (x[mu] + step + extent) % extent;
            if (wrapped == x[mu] + step || !comm_grid_is_partitioned(geometry->grid, mu)) {
                neighbors->site[mu][side] = site + (wrapped - x[mu]) * stride;
                continue;
            }
            site_list_t *face = &wilson->face[mu][side];
            neighbors->site[mu][side] = ~face->count;
            face->sites[face->count++] = site;
            part = &wilson->boundary;
        }
    part->sites[part->count++] = site;
}

int wilson_create(job_t *job, const geometry_t *geometry, const site_links_t *links, const options_t *options,
                  wilson_t *wilson)
{
    neighbors_t *neighbors = job_allocate(job, geometry->sites, sizeof *neighbors);
    wilson->geometry = geometry;
    wilson->stencil = (stencil_t){.links = links, .neighbors = neighbors, .kappa = options->kappa};
    wilson->interior.sites = job_allocate(job, geometry->sites, sizeof(int32_t));
    wilson->boundary.sites = job_allocate(job, geometry->sites, sizeof(int32_t));
    unsigned partitioned_faces = 0;
    for (int mu = 0; mu < NDIM; mu++)
        for (int side = BEHIND; side < SIDES && comm_grid_is_partitioned(geometry->grid, mu); side++) {
            wilson->face[mu][side].sites = job_allocate(job, geometry->sites / geometry->local[mu], sizeof(int32_t));
            partitioned_faces |= face_region(mu, side);
        }
    COMM_TRY(job_agree(job));
    for (int32_t site = 0; site < geometry->sites; site++)
        connect_site(wilson, site, &neighbors[site]);

    comm_halo_options_t plan =
        COMM_HALO(.site_bytes = sizeof(half_spinor_t), .send_buffers = true, .name = "half spinors",
                  .device = options->device, .ghosts = options->graph ? COMM_GHOSTS_FIXED : COMM_GHOSTS_ALTERNATING);
    COMM_TRY(job_check(job, comm_halo_create(geometry->grid, &plan, &wilson->halo)));
    return comm_halo_select(wilson->halo, partitioned_faces);
}

void wilson_free(wilson_t *wilson)
{
    wilson_free_in_place(wilson);
    comm_halo_free(wilson->halo);
}

VECTORIZED static void project_face(const stencil_t *stencil, int sign, int mu, int side, site_list_t face,
                                    half_spinor_t *restrict buffer)
{
    for (int32_t i = 0; i < face.count; i++)
        buffer[i] = wilson_offer(stencil, sign, mu, side, face.sites[i]);
}

/* There is one loop for M and one for M†, so that the compiler sees the sign as a constant. */
SITE_FUNCTION void apply_on(const stencil_t *stencil, bool whole, int sign, site_list_t list, spinor_t *restrict out)
{
    if (sign == WILSON_M)
        for (int32_t i = 0; i < list.count; i++)
            wilson_site(stencil, whole, WILSON_M, list.sites[i], out);
    else
        for (int32_t i = 0; i < list.count; i++)
            wilson_site(stencil, whole, WILSON_M_DAGGER, list.sites[i], out);
}

VECTORIZED static void apply_with_halves(const stencil_t *stencil, int sign, site_list_t list, spinor_t *restrict out)
{
    apply_on(stencil, false, sign, list, out);
}

VECTORIZED static void apply_with_wholes(const stencil_t *stencil, int sign, site_list_t list, spinor_t *restrict out)
{
    apply_on(stencil, true, sign, list, out);
}

static site_list_t part_of(site_list_t list, int32_t first, int32_t end)
{
    return (site_list_t){.sites = list.sites + first, .count = end - first};
}

typedef struct {
    const stencil_t *stencil;
    bool whole_ghosts;
    int sign;
    site_list_t list;
    spinor_t *out;
} application_t;

static void apply_on_range(void *arg, int32_t first, int32_t end)
{
    const application_t *all = arg;
    (all->whole_ghosts ? apply_with_wholes : apply_with_halves)(all->stencil, all->sign, part_of(all->list, first, end),
                                                                all->out);
}

void wilson_apply_on(const stencil_t *stencil, bool whole_ghosts, int sign, site_list_t list, spinor_t *out)
{
    threads_share(apply_on_range, &(application_t){stencil, whole_ghosts, sign, list, out}, list.count);
}

typedef struct {
    const wilson_t *wilson;
    int sign;
    half_spinor_t *buffers[NDIM][SIDES];
} projection_t;

/* Projects one thread's part of every face into the send buffers. `first` and `end` count the boundary's sites, and the
 * thread takes the same fraction of each face. So one parallel loop serves all the faces. */
static void project_range(void *arg, int32_t first, int32_t end)
{
    const projection_t *projection = arg;
    const wilson_t *wilson = projection->wilson;
    for (int mu = 0; mu < NDIM; mu++)
        for (int side = BEHIND; side < SIDES && wilson->face[mu][side].count > 0; side++) {
            site_list_t face = wilson->face[mu][side];
            int32_t from = (int32_t)((int64_t)face.count * first / wilson->boundary.count),
                    to = (int32_t)((int64_t)face.count * end / wilson->boundary.count);
            project_face(&wilson->stencil, projection->sign, mu, side, part_of(face, from, to),
                         projection->buffers[mu][side] + from);
        }
}

/* A plan's ghosts may alternate between two addresses, so the addresses are fetched again after every wait. */
int wilson_await_ghosts(const wilson_t *wilson, stencil_t *stencil)
{
    COMM_TRY(comm_halo_wait(wilson->halo));
    for (int mu = 0; mu < NDIM; mu++)
        for (int side = BEHIND; side < SIDES; side++)
            if (wilson->face[mu][side].count > 0)
                stencil->ghost[mu][side] = comm_halo_ghost(wilson->halo, 0, face_region(mu, side));
    return COMM_OK;
}

int wilson_apply(wilson_t *wilson, int sign, spinor_t *out, const spinor_t *in)
{
    stencil_t *stencil = &wilson->stencil;
    stencil->in = in;

    /* Within a host a send buffer is the neighbour's ghost, so the projection is the only copy. */
    projection_t projection = {.wilson = wilson, .sign = sign};
    for (int mu = 0; mu < NDIM; mu++)
        for (int side = BEHIND; side < SIDES; side++)
            if (wilson->face[mu][side].count > 0)
                projection.buffers[mu][side] = comm_halo_send_buffer(wilson->halo, 0, face_region(mu, side));
    threads_share(project_range, &projection, wilson->boundary.count);
    COMM_TRY(comm_halo_start(wilson->halo, NULL));

    wilson_apply_on(stencil, false, sign, wilson->interior, out);

    COMM_TRY(wilson_await_ghosts(wilson, stencil));
    wilson_apply_on(stencil, false, sign, wilson->boundary, out);
    return COMM_OK;
}
