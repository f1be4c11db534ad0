#include "box/geometry.h"

#include "bootstrap/agree.h"
#include "grid/grid.h"

#include <limits.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

enum { MAX_EXTENT = 1 << 29 };

#define refuse(...) lc_fail(comm, COMM_ERR_ARGUMENT, call, __VA_ARGS__)

/* The least and the greatest `local` among the ranks at one grid coordinate of one dimension, and the ranks that gave
 * them. */
typedef struct {
    int least, least_rank, greatest, greatest_rank;
} extent_range_t;

typedef struct {
    size_t count;
    extent_range_t ranges[]; /* one for each grid coordinate of dimension 0, then of dimension 1, and so on */
} extents_t;

static int read_local(const comm_grid_t *grid, const char *call, const int *local, int *own)
{
    static const int none[COMM_MAX_DIMS];
    const comm_t *comm = comm_grid_comm(grid);
    int ndim = comm_grid_ndim(grid);
    memcpy(own, local, (size_t)ndim * sizeof *own);
    if (memcmp(local, none, sizeof none) == 0) {
        if (!comm_grid_lattice(grid))
            return refuse("local isn't set, and the grid's options gave no lattice to cut it from");
        COMM_TRY(lc_grid_block(grid, call, NULL, comm->rank, NULL, own));
    }
    for (int d = 0; d < COMM_MAX_DIMS; d++) {
        if (d >= ndim && local[d] > 1)
            return refuse(
                "local[%d] is set, but the grid has %d dimensions; one that isn't split can be a field's batch", d,
                ndim);
        if (d < ndim && (own[d] < 1 || own[d] > MAX_EXTENT))
            return refuse("local[%d] is %d, and must be from 1 to %d", d, own[d], MAX_EXTENT);
    }
    return COMM_OK;
}

static int read_boundaries(const comm_grid_t *grid, const char *call, const comm_boundary_t *given,
                           lc_geometry_t *geometry)
{
    const comm_t *comm = comm_grid_comm(grid);
    for (int d = 0; d < COMM_MAX_DIMS; d++) {
        comm_boundary_t *boundary = &geometry->boundary[d];
        *boundary = given[d];
        double *phase = boundary->phase;
        phase[0] = phase[0] == 0 && phase[1] == 0 ? 1 : phase[0] + 0.0; /* the sum turns -0 into 0 */
        phase[1] += 0.0;
        if (!(fabs(hypot(phase[0], phase[1]) - 1) < 1e-6))
            return refuse("boundary[%d].phase is %g%+gi, and must have modulus 1", d, phase[0], phase[1]);
        bool twisted = phase[0] != 1 || phase[1] != 0 || lc_boundary_shifts(boundary);
        if (d >= geometry->ndim && (twisted || boundary->open))
            return refuse("boundary[%d] is set, but the grid has %d dimensions", d, geometry->ndim);
        boundary->open = boundary->open || (d < geometry->ndim && !comm_grid_is_periodic(grid, d));
        if (boundary->open && twisted)
            return refuse("dimension %d is open, so it can't have a phase or a shift", d);
    }
    for (int d = 0; d < geometry->ndim; d++) {
        for (int along = 0; along < COMM_MAX_DIMS; along++) {
            const comm_boundary_t *target = &geometry->boundary[along];
            if (geometry->boundary[d].shift[along] &&
                (along >= geometry->ndim || target->open || lc_boundary_shifts(target)))
                return refuse("boundary[%d] shifts along dimension %d, which is absent, open or shifted itself", d,
                              along);
        }
    }
    return COMM_OK;
}

int lc_read_geometry(const comm_grid_t *grid, const char *call, const int *local, const comm_boundary_t *boundary,
                     lc_geometry_t *geometry, int *own)
{
    geometry->ndim = comm_grid_ndim(grid);
    for (int d = 0; d < geometry->ndim; d++) {
        geometry->ranks[d] = comm_grid_dims(grid)[d];
        geometry->coords[d] = comm_grid_coords(grid)[d];
        geometry->loopback[d] = lc_grid_loops_back(grid, d);
    }
    COMM_TRY(read_local(grid, call, local, own));
    return read_boundaries(grid, call, boundary, geometry);
}

static int agree_on_boundaries(comm_t *comm, const char *call, int status, const lc_geometry_t *geometry)
{
    static const char *const shift_names[] = {"boundary[0].shift", "boundary[1].shift", "boundary[2].shift",
                                              "boundary[3].shift", "boundary[4].shift", "boundary[5].shift"};
    lc_agreed_value_t terms[(5 + COMM_MAX_DIMS) * COMM_MAX_DIMS];
    int count = 0;
    for (int d = 0; d < geometry->ndim; d++) {
        const comm_boundary_t *boundary = &geometry->boundary[d];
        int64_t bits[2];
        memcpy(bits, boundary->phase, sizeof bits);
        terms[count++] = (lc_agreed_value_t){"open", d, boundary->open};
        /* Ranks compare the phase twice. A rounded value comes first, since it makes a readable error, and the exact
         * bits then catch any smaller difference. */
        terms[count++] =
            (lc_agreed_value_t){"millionths in the real part of phase", d, llround(1e6 * boundary->phase[0])};
        terms[count++] =
            (lc_agreed_value_t){"millionths in the imaginary part of phase", d, llround(1e6 * boundary->phase[1])};
        terms[count++] = (lc_agreed_value_t){"bits of the real part of phase", d, bits[0]};
        terms[count++] = (lc_agreed_value_t){"bits of the imaginary part of phase", d, bits[1]};
        for (int along = 0; along < geometry->ndim; along++)
            terms[count++] = (lc_agreed_value_t){shift_names[d], along, boundary->shift[along]};
    }
    return lc_agree_on(comm, call, status, terms, count);
}

static void list_own_extents(const lc_geometry_t *geometry, int rank, const int *own, extent_range_t *range)
{
    for (int d = 0; d < geometry->ndim; d++)
        for (int c = 0; c < geometry->ranks[d]; c++)
            *range++ = c == geometry->coords[d] ? (extent_range_t){own[d], rank, own[d], rank}
                                                : (extent_range_t){INT_MAX, 0, 0, 0};
}

/* Merges two lists of extent ranges. Ties go to the lower rank, so the result doesn't depend on the order of
 * merging. */
static void merge_extents(void *into, const void *from)
{
    extents_t *extents = into;
    const extent_range_t *other = ((const extents_t *)from)->ranges;
    for (extent_range_t *range = extents->ranges; range < extents->ranges + extents->count; range++, other++) {
        if (other->least < range->least || (other->least == range->least && other->least_rank < range->least_rank)) {
            range->least = other->least;
            range->least_rank = other->least_rank;
        }
        if (other->greatest > range->greatest ||
            (other->greatest == range->greatest && other->greatest_rank < range->greatest_rank)) {
            range->greatest = other->greatest;
            range->greatest_rank = other->greatest_rank;
        }
    }
}

static int find_cuts(const comm_t *comm, const char *call, const extent_range_t *range, lc_geometry_t *geometry,
                     int *cuts)
{
    for (int d = 0; d < geometry->ndim; cuts += geometry->ranks[d++] + 1) {
        for (int c = 0; c < geometry->ranks[d]; c++, range++) {
            if (range->least != range->greatest)
                return lc_fail(comm, COMM_ERR_MISMATCH, call,
                               "local[%d] is %d on rank %d and %d on rank %d, which both have grid coordinate %d there",
                               d, range->least, range->least_rank, range->greatest, range->greatest_rank, c);
            if ((cuts[c + 1] = cuts[c] + range->least) > MAX_EXTENT)
                return refuse("the global extent of dimension %d overflows the limit of %d", d, MAX_EXTENT);
        }
        geometry->cuts[d] = cuts;
    }
    return COMM_OK;
}

static int check_shifts(const comm_t *comm, const char *call, const lc_geometry_t *geometry)
{
    for (int d = 0; d < geometry->ndim; d++)
        for (int along = 0; along < geometry->ndim; along++) {
            int shift = geometry->boundary[d].shift[along], most = lc_global_extent(geometry, along);
            if (shift < -most || shift > most)
                return refuse("a shift of boundary[%d] is %d, and must be from %d to %d", d, shift, -most, most);
        }
    return COMM_OK;
}

/* Ranks learn one extent for each grid coordinate, not one for each rank, so the traffic grows only with the sum of the
 * grid's extents. All ranks then check the same numbers, and fail alike. */
int lc_agree_on_geometry(comm_t *comm, const char *call, const int *own, lc_geometry_t *geometry, int **cuts)
{
    size_t count = 0;
    for (int d = 0; d < geometry->ndim; d++)
        count += (size_t)geometry->ranks[d];
    size_t bytes = sizeof(extents_t) + count * sizeof(extent_range_t);
    extents_t *extents = malloc(bytes), *scratch = malloc(bytes);
    *cuts = calloc(count + COMM_MAX_DIMS, sizeof **cuts);
    bool has_memory = extents && scratch && *cuts;
    int status = agree_on_boundaries(comm, call, has_memory ? COMM_OK : lc_out_of_memory(comm, call), geometry);
    if (has_memory && status == COMM_OK) {
        extents->count = count;
        list_own_extents(geometry, comm->rank, own, extents->ranges);
        status = lc_fold_all(comm, call, extents, scratch, bytes, merge_extents);
        if (status == COMM_OK)
            status = find_cuts(comm, call, extents->ranges, geometry, *cuts);
        if (status == COMM_OK)
            status = check_shifts(comm, call, geometry);
    }
    free(extents);
    free(scratch);
    return status;
}

int lc_check_parity_is_periodic(const comm_t *comm, const char *call, const lc_geometry_t *geometry)
{
    for (int d = 0; d < geometry->ndim; d++) {
        int64_t shifts = 0;
        for (int along = 0; along < geometry->ndim; along++)
            shifts += geometry->boundary[d].shift[along];
        int64_t period = lc_global_extent(geometry, d) + shifts;
        if (!geometry->boundary[d].open && period % 2)
            return refuse(
                "even-odd needs an even global extent%s in every periodic dimension, but dimension %d has %lld",
                shifts ? " plus shifts" : "", d, (long long)period);
    }
    return COMM_OK;
}
