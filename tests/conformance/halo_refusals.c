/* Plans that can't be made are refused on every rank, with the cause. */
#include "traffic.h"

#define PLAN(...) COMM_HALO(.local = {4, 4}, __VA_ARGS__)
#define FIELD(...) .fields = &COMM_FIELD(.site_bytes = 48, __VA_ARGS__)

typedef struct {
    comm_halo_options_t options;
    const char *cause;
} refusal_t;

static comm_grid_t *ranks_along_x(comm_t *comm)
{
    comm_grid_t *grid;
    OK(comm_grid_create(comm, &COMM_GRID(.ndim = 2, .dims = {comm_size(comm), 1}), &grid));
    return grid;
}

/* Only the last rank departs from a good plan, unless `everywhere`. */
static void check_refusals(comm_t *comm, const refusal_t *refusals, int count, bool everywhere, int status)
{
    comm_grid_t *grid = ranks_along_x(comm);
    const comm_halo_options_t good = PLAN(FIELD(.type = COMM_DOUBLE));
    comm_halo_t *halo;
    for (int i = 0; i < count; i++) {
        bool bad = everywhere || comm_rank(comm) == comm_size(comm) - 1;
        int got = comm_halo_create(grid, bad ? &refusals[i].options : &good, &halo);
        CHECK(got == status && !halo && strstr(comm_error(), refusals[i].cause), "\"%s\": status %d, %s",
              refusals[i].cause, got, comm_error());
    }
    OK(comm_halo_create(grid, &good, &halo));
    OK(comm_halo_free(halo));
    OK(comm_grid_free(grid));
}

CONFORMANCE(halo, one_bad_rank_fails_all)
{
    const refusal_t refusals[] = {
        {COMM_HALO(.local = {4, 0}, .site_bytes = 8), "local[1] is 0"},
        {COMM_HALO(.local = {4, 4, 8}, .site_bytes = 8), "has 2 dimensions"},
        {PLAN(.depth = 1), "site_bytes of field 0 is 0"},
        {PLAN(.site_bytes = 8, .depth = -1), "depth is -1"},
        {PLAN(.site_bytes = 8, .depth = 2, .depths = {{1, 1}}), "both depth and depths"},
        {PLAN(.site_bytes = 8, FIELD(.batch = 1)), "both site_bytes and fields"},
        {COMM_HALO(.site_bytes = 8), "no lattice to cut it from"},
        {PLAN(.type = COMM_DOUBLE, FIELD(.batch = 1)), "both type and fields"},
        {PLAN(.site_bytes = 8, .type = COMM_INT64, .reversible = true), "raw bytes"},
        {PLAN(.site_bytes = 8, .type = COMM_COMPLEX_DOUBLE), "type's 16 bytes"},
        {PLAN(.site_bytes = 8, .corners = true), "corners is 1"},
        {PLAN(.site_bytes = 8, .ways[1] = (comm_way_t)9), "ways[1] is 9"},
        {PLAN(.site_bytes = 8, .ways[1] = COMM_WAY_LEND), "needs COMM_GHOSTS_IN_PLACE"},
        {PLAN(.site_bytes = 8, .ghosts = COMM_GHOSTS_IN_PLACE, .send_buffers = true), "send_buffers can't"},
        {PLAN(.site_bytes = 8, .ghosts = COMM_GHOSTS_IN_PLACE, .reversible = true), "reversible can't"},
        {PLAN(.site_bytes = 8, .ghosts = COMM_GHOSTS_IN_PLACE, .device = true), "device can't"},
        {PLAN(.site_bytes = 8, .corners = 7), "corners is 7"},
        {PLAN(.site_bytes = 8, .schedule = (comm_schedule_t)9), "schedule is 9"},
        {PLAN(.site_bytes = 8, .reversible = true), "raw bytes"},
        {PLAN(.site_bytes = 8, .boundary[1].phase = {-1}), "a phase needs its type"},
        {PLAN(.site_bytes = 8, .boundary[1].phase = {2}), "modulus 1"},
        {PLAN(.site_bytes = 8, .boundary[1] = {.open = true, .phase = {-1}}), "is open"},
        {PLAN(.site_bytes = 8, .boundary = {{.shift = {0, 2}}, {.shift = {2}}}), "shifted itself"},
        {PLAN(.site_bytes = 8, .send_buffers = true, .ghosts = COMM_GHOSTS_BORDER), "no field"},
        {PLAN(FIELD(.wire = COMM_WIRE_FLOAT)), "a wire format needs"},
        {PLAN(FIELD(.component_bytes = 20)), "doesn't divide"},
        {PLAN(FIELD(.type = COMM_DOUBLE, .component_bytes = 12)), "whole numbers"},
        {PLAN(FIELD(.storage = COMM_ONE_PARITY)), "one parity"},
        {PLAN(FIELD(.type = COMM_DOUBLE, .stride = {6, 24})), "overlap"},
        {PLAN(FIELD(.type = COMM_DOUBLE, .stride = {48, PTRDIFF_MAX})), "overflows"},
        {PLAN(.fields = &COMM_FIELD(.site_bytes = 8, .type = COMM_DOUBLE), .boundary[0].phase = {0, 1}), "odd count"},
    };
    check_refusals(comm, refusals, COUNT_OF(refusals), false, COMM_ERR_ARGUMENT);
}

CONFORMANCE(halo, impossible_layouts_are_refused)
{
    const int in_order[16] = {0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15};
    const refusal_t refusals[] = {
        {PLAN(FIELD(.simd = {2, 2})), "needs a type or component_bytes"},
        {PLAN(FIELD(.type = COMM_DOUBLE, .simd = {-2})), "simd of field[0] is -2"},
        {PLAN(FIELD(.type = COMM_DOUBLE, .simd = {1, 1, 2})), "has 2 dimensions"},
        {PLAN(FIELD(.type = COMM_DOUBLE, .simd = {128, 64})), "8192 SIMD lanes"},
        {PLAN(FIELD(.type = COMM_DOUBLE, .simd = {1, 3})), "doesn't divide local[1]"},
        {PLAN(FIELD(.type = COMM_DOUBLE, .simd = {2}, .simd_run = 2)), "both simd[0] and simd_run"},
        {PLAN(FIELD(.type = COMM_DOUBLE, .simd = {1, 4}, .storage = COMM_EVEN_ODD)), "mix parities"},
        {PLAN(FIELD(.type = COMM_DOUBLE, .simd = {4}), .parity = COMM_ODD), "mix parities"},
        {PLAN(FIELD(.type = COMM_DOUBLE, .simd_run = 2), .parity = COMM_ODD), "store it by parity"},
        {PLAN(FIELD(.type = COMM_DOUBLE, .simd_run = 4, .storage = COMM_EVEN_ODD)), "multiple of 8"},
        {PLAN(FIELD(.type = COMM_DOUBLE, .simd = {2, 2}, .stride = {48})), "overlap"},
        {PLAN(FIELD(.place_count = 16)), "places is NULL"},
        {PLAN(FIELD(.places = in_order, .stride = {48, 192})), "no such stride"},
        {PLAN(FIELD(.places = in_order, .storage = COMM_EVEN_ODD, .parity_stride = 384)), "parity_stride"},
        {PLAN(FIELD(.places = in_order, .stride = {40})), "overlap"},
        {PLAN(FIELD(.places = in_order, .place_count = 15)), "places[15] of field 0 is 15, and must be from 0 to 14"},
        {PLAN(FIELD(.places = (int[16]){3, -1})), "places[1] of field 0 is -1"},
        {PLAN(FIELD(.places = (int[16]){3, 1, 3})), "places[2] of field 0 is 3, as an earlier entry is"},
    };
    check_refusals(comm, refusals, COUNT_OF(refusals), true, COMM_ERR_ARGUMENT);
    const refusal_t alone = {PLAN(FIELD(.type = COMM_DOUBLE, .places = (int[16]){0})), "as an earlier entry is"};
    check_refusals(comm, &alone, 1, false, COMM_ERR_ARGUMENT);
}

CONFORMANCE(halo, impossible_lattices_are_refused)
{
    const refusal_t refusals[] = {
        {COMM_HALO(.local = {4, 3}, .site_bytes = 8, .parity = COMM_EVEN), "even global extent"},
        {COMM_HALO(.local = {4, 5}, FIELD(.storage = COMM_EVEN_ODD)), "dimension 1 has 5"},
        {PLAN(.site_bytes = 8, .parity = COMM_ODD, .boundary[1].shift = {1}), "plus shifts"},
        {PLAN(.site_bytes = 8, .boundary[0].shift = {0, 5}), "shift of boundary[0] is 5"},
        {PLAN(FIELD(.component_bytes = 16, .component_stride = 16, .batch = 2, .batch_stride = 4096)),
         "one member of the batch in field 0 overlap"},
        {PLAN(FIELD(.storage = COMM_EVEN_ODD, .component_bytes = 16, .component_stride = 8, .parity_stride = 4096)),
         "one parity of field 0 overlap"},
        {PLAN(FIELD(.stride = {2, 8}, .component_bytes = 16, .component_stride = 4096)),
         "one component of field 0 overlap"},
        {PLAN(.site_bytes = SIZE_MAX / 4 + 1), "overflows"},
        {COMM_HALO(.local = {1 << 29, 1 << 29}, .site_bytes = 64), "overflows"},
        {PLAN(FIELD(.batch = 1 << 29), .depth = 4000), "overflows"},
    };
    check_refusals(comm, refusals, COUNT_OF(refusals), true, COMM_ERR_ARGUMENT);
}

CONFORMANCE(halo, ranks_that_disagree_are_told_about_what, .min_ranks = 2)
{
    const comm_field_t field = COMM_FIELD(.site_bytes = 48, .type = COMM_DOUBLE), two[] = {field, field};
    const refusal_t refusals[] = {
        {COMM_HALO(.local = {4, 5}, .fields = &field), "local[1] is 4 on rank 0 and 5"},
        {PLAN(.site_bytes = 96), "site_bytes"},
        {PLAN(.fields = two, .field_count = 2), "field_count"},
        {PLAN(.fields = &field, .depth = 2), "depth"},
        {PLAN(.fields = &field, .corners = 2), "corners"},
        {PLAN(.fields = &field, .tune = true), "tune"},
        {PLAN(.fields = &field, .ways[0] = COMM_WAY_STREAM), "ways[0]"},
        {PLAN(.fields = &field, .parity = COMM_EVEN), "parity"},
        {PLAN(.fields = &field, .schedule = COMM_STAGED), "schedule"},
        {PLAN(.fields = &field, .boundary[1].open = true), "open"},
        {PLAN(.fields = &field, .boundary[1].phase = {-1}), "has -1000000"},
        {PLAN(.fields = &field, .boundary[1].phase = {1, 1e-12}), "bits of the imaginary part of phase[1]"},
        {PLAN(.fields = &field, .boundary[1].shift = {2}), "shift"},
        {PLAN(FIELD(.type = COMM_DOUBLE, .wire = COMM_WIRE_FIXED16)), "wire"},
        {PLAN(FIELD(.type = COMM_DOUBLE, .component_bytes = 48, .simd = {0, 2})), "simd[1] of field"},
    };
    check_refusals(comm, refusals, COUNT_OF(refusals), false, COMM_ERR_MISMATCH);
}
