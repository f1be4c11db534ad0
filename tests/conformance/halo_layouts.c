/* The examples of docs/layouts.md, and faces large enough for the widest loops. halo_property.c draws layouts at
 * random. */
#include "traffic.h"

#include <stdlib.h>

enum { L = 8, VOLUME = L * L * L * L, SIMD_LANES = 8 };

typedef double lanes_t __attribute__((vector_size(64), aligned(8)));

static int add_neighbours(comm_halo_t *halo, const lanes_t *in, lanes_t *out)
{
    COMM_TRY(comm_halo_start(halo, in));
    COMM_TRY(comm_halo_wait(halo));
    comm_view_t own, ghosts;
    COMM_TRY(comm_halo_view(halo, 0, COMM_WHOLE_FIELD, &own));
    const int *n = own.extent;
    for (int d = 0; d < 4; d++)
        for (int side = -1; side <= 1; side += 2) {
            COMM_TRY(comm_halo_view(halo, 0, COMM_FACE(d, side), &ghosts));
            for (int i = 0; i < n[0] * n[1] * n[2] * n[3]; i++) {
                int v[4] = {i % n[0], i / n[0] % n[1], i / n[0] / n[1] % n[2], i / n[0] / n[1] / n[2]};
                v[d] += side;
                const comm_view_t *view = v[d] < 0 || v[d] >= n[d] ? &ghosts : &own;
                out[i] += *(const lanes_t *)((char *)view->base + comm_view_offset(view, v));
            }
        }
    return COMM_OK;
}

/* At global coordinates, on a lattice that is antiperiodic in t. */
static double value_at(const comm_t *comm, const int *x)
{
    int extent = L * comm_size(comm), t = (x[3] + extent) % extent;
    double value = 1 + (x[0] + L) % L + L * ((x[1] + L) % L + L * ((x[2] + L) % L + L * t));
    return t == x[3] ? value * value : -value * value;
}

static void find_site(const comm_t *comm, int index, int *x)
{
    int vector = index / SIMD_LANES, lane = index % SIMD_LANES;
    x[0] = vector % L;
    vector /= L;
    for (int d = 1; d < 4; d++, vector /= L / 2, lane /= 2)
        x[d] = vector % (L / 2) + lane % 2 * (L / 2);
    x[3] += L * comm_rank(comm);
}

static comm_grid_t *ranks_along_t(comm_t *comm)
{
    comm_grid_t *grid;
    OK(comm_grid_create(comm, &COMM_GRID(.ndim = 4, .dims = {1, 1, 1, comm_size(comm)}), &grid));
    return grid;
}

CONFORMANCE(halo, a_kernel_loads_ghost_vectors_like_any_others)
{
    comm_grid_t *grid = ranks_along_t(comm);
    comm_field_t field = COMM_FIELD(.site_bytes = 8, .type = COMM_DOUBLE, .simd = {1, 2, 2, 2});
    comm_halo_t *halo;
    OK(comm_halo_create(grid, &COMM_HALO(.local = {L, L, L, L}, .fields = &field, .boundary[3].phase = {-1}), &halo));
    double *in = conformance_allocate(comm, 2 * VOLUME * sizeof *in), *out = in + VOLUME;
    int x[4];
    for (int i = 0; i < VOLUME; i++) {
        find_site(comm, i, x);
        in[i] = value_at(comm, x);
    }
    OK(add_neighbours(halo, (lanes_t *)in, (lanes_t *)out));
    for (int i = 0; i < VOLUME; i++) {
        double sum = 0;
        for (int face = 0; face < 8; face++) {
            find_site(comm, i, x);
            x[face / 2] += face % 2 ? 1 : -1;
            sum += value_at(comm, x);
        }
        CHECK(out[i] == sum, "number %d is %g, not %g", i, out[i], sum);
    }
    int messages, lane;
    size_t bytes, expected = 0;
    for (int d = 0; d < 4; d++)
        expected += comm_grid_is_partitioned(grid, d) ? 2 * VOLUME / L * sizeof *in : 0;
    OK(comm_halo_traffic(halo, &messages, &bytes));
    CHECK(bytes == expected, "%zu bytes travel, not %zu", bytes, expected);
    FAILS(comm_halo_locate(halo, 0, (int[]){0, 0, -2, 0}, x, &lane), COMM_ERR_ARGUMENT, "beyond the plan's depths");
    free(in);
    OK(comm_halo_free(halo));
    OK(comm_grid_free(grid));
}

static float number_of(const comm_t *comm, const int *vector, int index, int round)
{
    enum { LANES = 16 };
    int site = 0;
    for (int d = 3; d >= 0; d--) {
        int extent = d == 3 ? L * comm_size(comm) : L, x = vector[d] + (index % LANES >> d & 1) * (L / 2);
        site = site * L + (x + (d == 3 ? L * comm_rank(comm) : 0) + extent) % extent;
    }
    int component = index / LANES;
    return (float)((site * 16 + component) * 2 + round);
}

/* Writes the vectors of a view, or checks them. */
static void visit_vectors(comm_t *comm, const comm_view_t *view, int round, bool writes)
{
    const int *n = view->extent, *low = view->origin;
    for (int i = 0; i < n[0] * n[1] * n[2] * n[3]; i++) {
        int v[4] = {low[0] + i % n[0], low[1] + i / n[0] % n[1], low[2] + i / n[0] / n[1] % n[2],
                    low[3] + i / n[0] / n[1] / n[2]};
        float *numbers = (float *)(void *)((char *)view->base + comm_view_offset(view, v));
        for (int index = 0; index < view->stride[0] / (int)sizeof(float); index++) {
            if (writes)
                numbers[index] = number_of(comm, v, index, round);
            CHECK(numbers[index] == number_of(comm, v, index, round), "number %d of vector %d", index, i);
        }
    }
}

/* Across x, y, z and t, the lanes alternate in runs of 4, 8, 16 and 32 bytes. The second round is out of alignment. */
CONFORMANCE(halo, large_faces_of_sixteen_lanes)
{
    comm_grid_t *grid;
    OK(comm_grid_create(
        comm, &COMM_GRID(.ndim = 4, .dims = {1, 1, 1, comm_size(comm)}, .loopback = {true, true, true, true}), &grid));
    comm_field_t field = COMM_FIELD(.site_bytes = 24, .type = COMM_FLOAT, .simd = {2, 2, 2, 2});
    comm_halo_t *halo;
    OK(comm_halo_create(
        grid, &COMM_HALO(.local = {L, L, L, L}, .fields = &field, .ways = {COMM_WAY_STREAM, [3] = COMM_WAY_STREAM}),
        &halo));
    comm_view_t own, ghosts;
    OK(comm_halo_view(halo, 0, COMM_WHOLE_FIELD, &own));
    char *memory = conformance_allocate(comm, own.bytes + 128);
    for (int round = 0; round < 2; round++) {
        own.base = memory + -(uintptr_t)memory % 64 + 60 * round;
        visit_vectors(comm, &own, round, true);
        OK(comm_halo_start(halo, own.base));
        OK(comm_halo_wait(halo));
        for (int face = 0; face < 8; face++) {
            OK(comm_halo_view(halo, 0, 1U << face, &ghosts));
            visit_vectors(comm, &ghosts, round, false);
        }
    }
    free(memory);
    OK(comm_halo_free(halo));
    OK(comm_grid_free(grid));
}

/* As in openQCD, ghosts follow the sites in one array, and there are none beyond the open ends of t. */
CONFORMANCE(halo, a_table_puts_ghosts_after_the_sites)
{
    enum { SLICE = L * L * L };
    int *table = conformance_allocate(comm, (VOLUME + 2 * SLICE) * sizeof *table), rank = comm_rank(comm);
    double *sites = conformance_allocate(comm, (VOLUME + 2 * SLICE) * sizeof *sites);
    for (int i = 0; i < SLICE; i++) {
        table[i] = rank == 0 ? -1 : VOLUME + i;
        table[VOLUME + SLICE + i] = rank == comm_size(comm) - 1 ? -1 : VOLUME + SLICE + i;
    }
    for (int i = 0; i < VOLUME; i++) {
        table[SLICE + i] = i % SLICE * L + i / SLICE;
        sites[table[SLICE + i]] = 1 + rank * VOLUME + i;
    }
    comm_grid_t *grid = ranks_along_t(comm);
    comm_halo_t *halo;
    OK(comm_halo_create(grid,
                        &COMM_HALO(.local = {L, L, L, L}, .fields = &COMM_FIELD(.site_bytes = 8, .places = table),
                                   .depths[3] = {1, 1}, .boundary[3].open = true, .ghosts = COMM_GHOSTS_BORDER),
                        &halo));
    free(table);
    OK(comm_halo_start(halo, sites));
    OK(comm_halo_wait(halo));
    for (int i = 0; i < SLICE; i++) {
        CHECK(sites[VOLUME + i] == (rank ? 1 + rank * VOLUME - SLICE + i : 0), "ghost %d below", i);
        CHECK(sites[VOLUME + SLICE + i] == (rank < comm_size(comm) - 1 ? 1 + (rank + 1) * VOLUME + i : 0),
              "ghost %d above", i);
    }
    CHECK(comm_halo_site(halo, 0, (int[]){1, 0, 0, -1}) == (rank ? &sites[VOLUME + 1] : NULL), "%s", comm_error());
    free(sites);
    OK(comm_halo_free(halo));
    OK(comm_grid_free(grid));
}
