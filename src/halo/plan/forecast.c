/* Works out the messages of a halo plan for a job that isn't running, with the planner that real plans use. */
#include "core/error.h"
#include "grid/placement.h"
#include "halo/plan/program.h"

#include <stdlib.h>

static const char call[] = "comm_placement_exchange";

static void describe_geometry(const comm_placement_options_t *job, const comm_placement_t *placement, int *cuts,
                              lc_geometry_t *geometry)
{
    geometry->ndim = job->ndim;
    geometry->corners = 1;
    for (int d = 0; d < COMM_MAX_DIMS; d++)
        geometry->boundary[d] = (comm_boundary_t){.open = job->open[d], .phase = {1}};
    for (int d = 0; d < job->ndim; cuts += placement->dims[d++] + 1) {
        geometry->ranks[d] = placement->dims[d];
        geometry->depths[d][0] = geometry->depths[d][1] = 1;
        geometry->cuts[d] = cuts;
        for (int at = 0; at <= placement->dims[d]; at++)
            cuts[at] = lc_share_origin(job->lattice[d], placement->dims[d], at);
    }
}

static void list_messages(const lc_program_t *program, const comm_placement_t *placement, comm_order_t order,
                          comm_exchange_t *exchange)
{
    for (int m = 0; m < program->message_count; m++) {
        const lc_halo_message_t *message = &program->messages[m];
        exchange->messages[exchange->count++] = (comm_planned_message_t){
            message->is_send, lc_place_rank(placement, order, message->peer), (int)message->id, message->bytes};
    }
}

static int check_job(const comm_placement_options_t *job, const comm_placement_t *placement, size_t site_bytes)
{
    if (job->ndim != placement->ndim)
        return lc_fail(NULL, COMM_ERR_ARGUMENT, call, "the lattice has %d dimensions, and the placement %d", job->ndim,
                       placement->ndim);
    COMM_TRY(lc_check_lattice(NULL, call, job->lattice, job->ndim, site_bytes, 2 * job->ndim));
    return lc_check_sites(NULL, call, placement->dims, job->lattice, job->ndim);
}

int comm_placement_exchange(const comm_placement_options_t *options, const comm_placement_t *placement,
                            comm_order_t order, int rank, comm_exchange_t *exchange)
{
    LC_REQUIRE(NULL, call, options);
    LC_REQUIRE(NULL, call, placement);
    LC_REQUIRE(NULL, call, exchange);
    comm_placement_options_t job;
    COMM_TRY(lc_read_options(NULL, call, options, &job, sizeof job));
    size_t site_bytes = job.site_bytes ? job.site_bytes : 1, cut_count = COMM_MAX_DIMS;
    comm_field_t field = COMM_FIELD(.site_bytes = site_bytes, .component_bytes = site_bytes, .batch = 1);
    lc_halo_spec_t spec = {.fields = &field, .field_count = 1, .schedule = COMM_DIRECT};
    COMM_TRY(comm_placement_coords_of(placement, order, rank, spec.geometry.coords));
    COMM_TRY(check_job(&job, placement, site_bytes));

    *exchange = (comm_exchange_t){0};
    for (int d = 0; d < job.ndim; d++) {
        exchange->local[d] = lc_share_extent(job.lattice[d], placement->dims[d], spec.geometry.coords[d]);
        cut_count += (size_t)placement->dims[d];
    }
    int *cuts = malloc(cut_count * sizeof *cuts);
    if (!cuts)
        return lc_out_of_memory(NULL, call);
    describe_geometry(&job, placement, cuts, &spec.geometry);
    lc_program_t program;
    int status = lc_program_build(&spec, false, &program);
    if (status == COMM_OK)
        list_messages(&program, placement, order, exchange);
    lc_program_free(&program);
    free(cuts);
    return status == COMM_OK ? COMM_OK : lc_fail(NULL, status, call, "the plan of rank %d is too large", rank);
}
