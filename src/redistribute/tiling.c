#include "redistribute/tiling.h"

#include "core/communicator.h"
#include "grid/placement.h"

#include <stdlib.h>

int64_t lc_tile_sites(const lc_tile_t *tile)
{
    int64_t sites = 1;
    for (int d = 0; d < COMM_MAX_DIMS; d++)
        sites *= tile->extent[d];
    return sites;
}

bool lc_tile_intersect(const lc_tile_t *a, const lc_tile_t *b, lc_tile_t *common)
{
    *common = *a;
    for (int d = 0; d < COMM_MAX_DIMS; d++) {
        int a_end = a->origin[d] + a->extent[d], b_end = b->origin[d] + b->extent[d];
        common->origin[d] = a->origin[d] > b->origin[d] ? a->origin[d] : b->origin[d];
        common->extent[d] = (a_end < b_end ? a_end : b_end) - common->origin[d];
        if (common->extent[d] < 1)
            return false;
    }
    return true;
}

static int compare_tiles(const void *left, const void *right)
{
    const lc_tile_t *a = left, *b = right;
    if (a->field != b->field)
        return a->field - b->field;
    if (a->rank != b->rank)
        return a->rank - b->rank;
    for (int d = COMM_MAX_DIMS - 1; d >= 0; d--)
        if (a->origin[d] != b->origin[d])
            return a->origin[d] - b->origin[d];
    return a->piece - b->piece;
}

void lc_tiling_sort(lc_tiling_t *tiling)
{
    qsort(tiling->tiles, tiling->count, sizeof *tiling->tiles, compare_tiles);
}

static size_t tiles_before_field(const lc_tiling_t *tiling, int field)
{
    size_t low = 0, high = tiling->count;
    while (low < high) {
        size_t middle = low + (high - low) / 2;
        if (tiling->tiles[middle].field < field)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

lc_tiling_t lc_tiling_of_field(const lc_tiling_t *tiling, int field)
{
    size_t first = tiles_before_field(tiling, field);
    return (lc_tiling_t){tiling->verb, tiling->tiles + first, tiles_before_field(tiling, field + 1) - first};
}

/* Whether the tiles have fewer sites within `region` than it has, which proves a hole even if some overlap. */
static bool falls_short(const lc_tiling_t *tiling, const lc_tile_t *region)
{
    int64_t missing = lc_tile_sites(region);
    lc_tile_t common;
    for (size_t i = 0; i < tiling->count && missing > 0; i++)
        if (lc_tile_intersect(&tiling->tiles[i], region, &common))
            missing -= lc_tile_sites(&common);
    return missing > 0;
}

/* If a region falls short, one of its halves does. */
static lc_tile_t find_hole(const lc_tiling_t *tiling, lc_tile_t region)
{
    for (int d = COMM_MAX_DIMS - 1; d >= 0; d--)
        while (region.extent[d] > 1) {
            int whole = region.extent[d];
            region.extent[d] = whole / 2;
            if (!falls_short(tiling, &region)) {
                region.origin[d] += whole / 2;
                region.extent[d] = whole - whole / 2;
            }
        }
    return region;
}

static int check_overlaps(const comm_t *comm, const char *call, const lc_tiling_t *tiling, int ndim)
{
    const lc_tile_t *end = tiling->tiles + tiling->count;
    lc_tile_t common;
    for (const lc_tile_t *mine = tiling->tiles; mine < end; mine++)
        for (const lc_tile_t *later = mine + 1; mine->rank == comm->rank && later < end; later++)
            if (lc_tile_intersect(mine, later, &common))
                return lc_fail(comm, COMM_ERR_ARGUMENT, call,
                               "overlap: site (%s) of field %d is %s by piece %d of rank %d and by piece %d of rank %d",
                               lc_tuple(common.origin, ndim).text, mine->field, tiling->verb, mine->piece, mine->rank,
                               later->piece, later->rank);
    return COMM_OK;
}

int lc_tiling_check(const comm_t *comm, const char *call, const lc_tiling_t *tiling, const lc_tile_t *lattice, int ndim,
                    int fields)
{
    for (int field = 0; field < fields; field++) {
        lc_tiling_t part = lc_tiling_of_field(tiling, field);
        COMM_TRY(check_overlaps(comm, call, &part, ndim));
        if (falls_short(&part, lattice)) {
            lc_tile_t hole = find_hole(&part, *lattice);
            return lc_fail(comm, COMM_ERR_ARGUMENT, call, "hole: site (%s) of field %d is %s by no rank",
                           lc_tuple(hole.origin, ndim).text, field, tiling->verb);
        }
    }
    return COMM_OK;
}
