/* Which sites a halo exchange moves, worked out without latcomm's plans, as a code on plain MPI would. */
#include "exchange.h"

#include <stdlib.h>
#include <string.h>

enum { DIRECTIONS = 3 * 3 * 3 * 3 };

/* Lists the byte offsets of a region's sites, with x fastest, and returns their number. Local extents are even, so a
 * site's local parity is its global parity. */
static size_t list_sites(const scene_t *scene, const region_t *region, size_t box_sites, size_t *offsets)
{
    size_t count = 0;
    for (size_t site = 0; site < box_sites; site++) {
        size_t rest = site, index = 0, step = 1, parity = 0;
        for (int d = 0; d < NDIM; d++) {
            size_t x = (size_t)region->start[d] + rest % (size_t)region->extent[d];
            rest /= (size_t)region->extent[d];
            index += x * step;
            step *= (size_t)scene->local;
            parity += x;
        }
        if (!scene->even_only || parity % 2 == 0)
            offsets[count++] = index / (scene->even_only ? 2 : 1) * scene->site_bytes;
    }
    return count;
}

static size_t common_divisor(size_t a, size_t b)
{
    return b ? common_divisor(b, a % b) : a;
}

static void find_runs(const bench_t *bench, const scene_t *scene, region_t *region)
{
    size_t box_sites = 1;
    for (int d = 0; d < NDIM; d++)
        box_sites *= (size_t)region->extent[d];
    size_t *offsets = region->offsets = bench_allocate(bench, box_sites * sizeof *offsets);
    size_t sites = list_sites(scene, region, box_sites, offsets), run = sites;
    if (sites == 0)
        bench_fail(bench, "a region of the halo has no sites");
    for (size_t i = 1; i < sites; i++)
        if (offsets[i] != offsets[i - 1] + scene->site_bytes)
            run = common_divisor(i, run);
    for (size_t i = 0; i < sites; i += run)
        offsets[region->runs++] = offsets[i];
    region->run_bytes = run * scene->site_bytes;
    region->bytes = sites * scene->site_bytes;
}

/* Sets up the region in the direction `code`, or returns false if the scene has no ghosts there. `code` has one digit
 * in base 3 for each dimension, and the digits 0, 1 and 2 stand for 0, +1 and -1. */
static bool place_region(const scene_t *scene, int code, region_t *region)
{
    *region = (region_t){0};
    for (int d = 0, digit = 1; d < NDIM; d++, digit *= 3) {
        int side = region->direction[d] = (code / digit + 1) % 3 - 1;
        region->start[d] = side < 0 ? scene->local - scene->depth : 0;
        region->extent[d] = side ? scene->depth : scene->local;
        if (!side)
            continue;
        if ((region->name && !scene->corners) || (scene->grid[d] == 1 && !scene->all_dims))
            return false;
        region->name |= COMM_FACE(d, side);
        region->link += scene->grid[d] > 1 ? code / digit % 3 * digit : 0;
    }
    return true;
}

static int rank_towards(const bench_t *bench, const comm_grid_t *grid, const region_t *region, int sign)
{
    int coords[NDIM], rank = 0;
    for (int d = 0; d < NDIM; d++)
        coords[d] = comm_grid_coords(grid)[d] + sign * region->direction[d];
    must(bench, comm_grid_rank_of(grid, coords, &rank));
    return rank;
}

static int by_link(const void *left, const void *right)
{
    const region_t *a = left, *b = right;
    return a->link != b->link ? a->link - b->link : (int)a->name - (int)b->name;
}

/* Sets each region's `written_lines` by a trial packing. Sites don't line up with cache lines, so some of the words
 * that are read from a ghost were never written, and stay 0. */
static void count_written_lines(const bench_t *bench, geometry_t *geometry)
{
    char *field = bench_allocate(bench, geometry->field_bytes), *packed = bench_allocate(bench, geometry->ghost_bytes);
    write_faces(geometry, field, 1);
    for (region_t *region = geometry->regions; region < geometry->regions + geometry->region_count; region++) {
        pack_region(region, packed, field);
        region->written_lines = sum_lines(packed, region->bytes);
        if (region->written_lines == 0)
            bench_fail(bench, "no word of the ghosts %#x would be checked", region->name);
    }
    free(field);
    free(packed);
}

void geometry_create(const bench_t *bench, const comm_grid_t *grid, const scene_t *scene, geometry_t *geometry)
{
    *geometry = (geometry_t){.scene = *scene, .field_bytes = scene->site_bytes};
    for (int d = 0; d < NDIM; d++)
        geometry->field_bytes *= (size_t)scene->local;
    for (int code = 1; code < DIRECTIONS; code++)
        if (place_region(scene, code, &geometry->regions[geometry->region_count]))
            geometry->region_count++;
    qsort(geometry->regions, (size_t)geometry->region_count, sizeof *geometry->regions, by_link);
    for (region_t *region = geometry->regions; region < geometry->regions + geometry->region_count; region++) {
        region->from = rank_towards(bench, grid, region, +1);
        region->to = rank_towards(bench, grid, region, -1);
        find_runs(bench, scene, region);
        region->place = geometry->ghost_bytes;
        geometry->ghost_bytes += region->bytes * (size_t)scene->fields;
    }
    count_written_lines(bench, geometry);
}

void geometry_free(geometry_t *geometry)
{
    for (int i = 0; i < geometry->region_count; i++)
        free(geometry->regions[i].offsets);
}

void write_faces(const geometry_t *geometry, char *field, uint64_t word)
{
    for (const region_t *region = geometry->regions; region < geometry->regions + geometry->region_count; region++)
        if ((region->name & (region->name - 1)) == 0)
            write_runs(field, region->offsets, region->runs, region->run_bytes, word);
}

static inline void pack_runs(char *packed, const char *field, const size_t *offsets, size_t runs, size_t bytes)
{
    for (size_t i = 0; i < runs; i++)
        memcpy(packed + i * bytes, field + offsets[i], bytes);
}

void pack_region(const region_t *region, char *packed, const char *field)
{
    /* A code that packs by hand knows the size of its site when it is compiled. */
    if (region->run_bytes == HALF_SPINOR_BYTES)
        pack_runs(packed, field, region->offsets, region->runs, HALF_SPINOR_BYTES);
    else
        pack_runs(packed, field, region->offsets, region->runs, region->run_bytes);
}

static MPI_Datatype subarray_type(const scene_t *scene, const region_t *region)
{
    /* Along x the subarray counts bytes, not sites. The sites of one parity form a lattice with half the extent in
     * x. */
    int x_bytes = (int)scene->site_bytes / (scene->even_only ? 2 : 1), sizes[NDIM], extents[NDIM], starts[NDIM];
    for (int d = 0; d < NDIM; d++) {
        sizes[d] = scene->local * (d ? 1 : x_bytes);
        extents[d] = region->extent[d] * (d ? 1 : x_bytes);
        starts[d] = region->start[d] * (d ? 1 : x_bytes);
    }
    MPI_Datatype type;
    MPI_Type_create_subarray(NDIM, sizes, extents, starts, MPI_ORDER_FORTRAN, MPI_BYTE, &type);
    return type;
}

static MPI_Datatype indexed_type(const bench_t *bench, const region_t *region)
{
    MPI_Aint *offsets = bench_allocate(bench, region->runs * sizeof *offsets);
    for (size_t i = 0; i < region->runs; i++)
        offsets[i] = (MPI_Aint)region->offsets[i];
    MPI_Datatype type;
    MPI_Type_create_hindexed_block((int)region->runs, (int)region->run_bytes, offsets, MPI_BYTE, &type);
    free(offsets);
    return type;
}

MPI_Datatype region_datatype(const bench_t *bench, const scene_t *scene, const region_t *region, size_t *offset)
{
    MPI_Datatype type;
    *offset = 0;
    if (!scene->subarrays || region->runs == 1) {
        *offset = region->offsets[0];
        MPI_Type_vector((int)region->runs, (int)region->run_bytes, (int)region_stride(region), MPI_BYTE, &type);
    } else if (scene->even_only && region->direction[0]) {
        type = indexed_type(bench, region); /* one parity of an x face is no subarray */
    } else {
        type = subarray_type(scene, region);
    }
    MPI_Type_commit(&type);
    return type;
}
