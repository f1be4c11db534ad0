/* Works out the messages of a halo plan for a job that isn't running, with the planner that real plans use. */
#include "core/error.h"
#include "grid/placement.h"
#include "halo/plan/program.h"

#include <stdlib.h>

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

/* The hosts of a job in which every `per_host` consecutive ranks share a host. */
typedef struct {
    const comm_placement_t *placement;
    comm_order_t order;
    int per_host, rank;
} hosts_t;

static int host_at(const void *job, const int *coords)
{
    const hosts_t *hosts = job;
    return lc_place_rank(hosts->placement, hosts->order, coords) / hosts->per_host;
}

static bool next_member(const void *job, int *cursor, int *coords)
{
    const hosts_t *hosts = job;
    int64_t rank = (int64_t)hosts->rank / hosts->per_host * hosts->per_host + *cursor, ranks = 1;
    for (int d = 0; d < hosts->placement->ndim; d++)
        ranks *= hosts->placement->dims[d];
    return (*cursor)++ < hosts->per_host && rank < ranks &&
           comm_placement_coords_of(hosts->placement, hosts->order, (int)rank, coords) == COMM_OK;
}

static int check_job(const char *call, const comm_placement_options_t *job, const comm_placement_t *placement,
                     size_t site_bytes)
{
    if (job->ndim != placement->ndim)
        return lc_fail(NULL, COMM_ERR_ARGUMENT, call, "the lattice has %d dimensions, and the placement %d", job->ndim,
                       placement->ndim);
    COMM_TRY(lc_check_lattice(NULL, call, job->lattice, job->ndim, site_bytes, 2 * job->ndim));
    return lc_check_sites(NULL, call, placement->dims, job->lattice, job->ndim);
}

/* Builds the forward program of rank hosts.rank, for one field with faces of depth 1, and sets `local` to that rank's
 * extents. Free the program even after a failure. */
static int plan_rank(const char *call, const comm_placement_options_t *options, hosts_t hosts, comm_schedule_t schedule,
                     lc_program_t *program, int *local)
{
    const comm_placement_t *placement = hosts.placement;
    LC_REQUIRE(NULL, call, options);
    LC_REQUIRE(NULL, call, placement);
    comm_placement_options_t job;
    COMM_TRY(lc_read_options(NULL, call, options, &job, sizeof job));
    hosts.per_host = job.ranks_per_host > 0 ? job.ranks_per_host : 1;
    size_t site_bytes = job.site_bytes ? job.site_bytes : 1, cut_count = COMM_MAX_DIMS;
    comm_field_t field = COMM_FIELD(.site_bytes = site_bytes, .component_bytes = site_bytes, .batch = 1);
    lc_halo_spec_t spec = {
        .hosts = {&hosts, host_at, next_member}, .fields = &field, .field_count = 1, .schedule = schedule};
    COMM_TRY(comm_placement_coords_of(placement, hosts.order, hosts.rank, spec.geometry.coords));
    COMM_TRY(check_job(call, &job, placement, site_bytes));
    for (int d = 0; d < job.ndim; d++) {
        local[d] = lc_share_extent(job.lattice[d], placement->dims[d], spec.geometry.coords[d]);
        cut_count += (size_t)placement->dims[d];
    }
    int *cuts = malloc(cut_count * sizeof *cuts);
    if (!cuts)
        return lc_out_of_memory(NULL, call);
    describe_geometry(&job, placement, cuts, &spec.geometry);
    int status = lc_program_build(&spec, false, program);
    free(cuts);
    return status == COMM_OK ? COMM_OK : lc_fail(NULL, status, call, "the plan of rank %d is too large", hosts.rank);
}

static comm_planned_message_t describe(const lc_halo_message_t *message, const hosts_t *hosts)
{
    return (comm_planned_message_t){message->is_send, lc_place_rank(hosts->placement, hosts->order, message->peer),
                                    (int)message->id, message->bytes};
}

int comm_placement_exchange(const comm_placement_options_t *options, const comm_placement_t *placement,
                            comm_order_t order, int rank, comm_exchange_t *exchange)
{
    LC_REQUIRE(NULL, __func__, exchange);
    comm_exchange_t made = {0};
    hosts_t hosts = {placement, order, .rank = rank};
    lc_program_t program = {0};
    int status = plan_rank(__func__, options, hosts, COMM_DIRECT, &program, made.local);
    for (int m = 0; status == COMM_OK && m < program.message_count; m++)
        made.messages[made.count++] = describe(&program.messages[m], &hosts);
    if (status == COMM_OK)
        *exchange = made;
    lc_program_free(&program);
    return status;
}

int comm_placement_messages(const comm_placement_options_t *options, const comm_placement_t *placement,
                            comm_order_t order, int rank, comm_schedule_t schedule, comm_scheduled_message_t *messages,
                            int capacity, int *count)
{
    LC_REQUIRE(NULL, __func__, count);
    *count = 0;
    if (capacity > 0)
        LC_REQUIRE(NULL, __func__, messages);
    if ((unsigned)schedule > COMM_HOST_MERGED)
        return lc_fail(NULL, COMM_ERR_ARGUMENT, __func__, "schedule is %d, which is no comm_schedule_t", (int)schedule);
    hosts_t hosts = {placement, order, .rank = rank};
    lc_program_t program = {0};
    int local[COMM_MAX_DIMS];
    int status = plan_rank(__func__, options, hosts, schedule ? schedule : COMM_DIRECT, &program, local);
    *count = status == COMM_OK ? program.message_count : 0;
    for (int m = 0; m < *count && m < capacity; m++)
        messages[m] = (comm_scheduled_message_t){describe(&program.messages[m], &hosts), program.messages[m].stage, 0};
    lc_program_free(&program);
    return status;
}
