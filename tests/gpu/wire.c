/* Wire formats on the layouts that solvers use, whose aligned sites take the kernels' wide paths, over several tiles.
 */
#include "device_memory.h"

#include <math.h>

static char *random_field(const comm_t *comm, comm_type_t type, size_t bytes)
{
    uint64_t seed = bytes;
    char *field = conformance_allocate(comm, bytes);
    for (size_t i = 0; i < bytes / (type == COMM_FLOAT ? sizeof(float) : sizeof(double)); i++) {
        double value = ldexp((double)(int64_t)next_random(&seed), random_below(&seed, 8) - 70);
        if (type == COMM_FLOAT)
            ((float *)(void *)field)[i] = (float)value;
        else
            ((double *)(void *)field)[i] = value;
    }
    return field;
}

static void expect_same(const comm_t *comm, const void *host, const void *device, size_t bytes,
                        const comm_field_t *field)
{
    char *got = copied_to_host(comm, device, bytes);
    CHECK(memcmp(got, host, bytes) == 0, "type %d, wire %d, sites of %zu bytes in pieces of %zu, storage %d",
          field->type, field->wire, field->site_bytes, field->component_bytes, field->storage);
    free(got);
}

static void compare_wire(comm_t *comm, comm_grid_t *grid, comm_field_t field)
{
    comm_halo_options_t options = COMM_HALO(.local = {6, 14, 10}, .fields = &field, .reversible = true,
                                            .boundary = {[1].phase = {-1}, [2].phase = {0.6, 0.8}});
    comm_halo_t *halos[2];
    comm_view_t view;
    size_t bytes = field.site_bytes * 6 * 14 * 10;
    void *fields[2] = {random_field(comm, field.type, bytes)};
    fields[1] = copied_to_device(comm, fields[0], bytes);
    for (int i = 0; i < 2; i++) {
        options.device = i;
        OK(comm_halo_create(grid, &options, &halos[i]));
        OK(comm_halo_start(halos[i], fields[i]));
        OK(comm_halo_wait(halos[i]));
        OK(comm_halo_start_reverse(halos[i], &fields[i]));
        OK(comm_halo_wait(halos[i]));
    }
    for (int face = 0; face < 6; face++) {
        OK(comm_halo_view(halos[0], 0, 1U << face, &view));
        expect_same(comm, view.base, comm_halo_ghost(halos[1], 0, 1U << face), view.bytes, &field);
    }
    expect_same(comm, fields[0], fields[1], bytes, &field);
    OK(comm_halo_free(halos[0]));
    OK(comm_halo_free(halos[1]));
    free(fields[0]);
    CUDA(cudaFree(fields[1]));
}

CONFORMANCE(gpu_halo, wire_formats_match_the_host_on_aligned_sites, .ranks = 1)
{
    static const size_t shapes[][2] = {{192, 0}, {96, 16}, {48, 8}, {1152, 64}};
    comm_grid_t *grid;
    OK(comm_grid_create(comm, &COMM_GRID(.ndim = 3, .loopback = {true, true, true}), &grid));
    for (int shape = 0; shape < COUNT_OF(shapes); shape++)
        for (int variant = 0; variant < 3; variant++)
            compare_wire(comm, grid,
                         COMM_FIELD(.site_bytes = shapes[shape][0], .component_bytes = shapes[shape][1],
                                    .type = variant == 2 ? COMM_FLOAT : COMM_DOUBLE,
                                    .wire = variant ? COMM_WIRE_FIXED16 : COMM_WIRE_FLOAT,
                                    .storage = (shape + variant) % 3 ? COMM_LEXICAL : COMM_EVEN_ODD));
    OK(comm_grid_free(grid));
}
