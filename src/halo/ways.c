/* Tuning runs a twin of the plan on fields of its own. Lending moves the cost into the user's code, so each exchange is
 * timed with what surrounds it: a write to every cache line of the faces before, and a read of the ghosts after. */
#include "halo/ways.h"

#include "base/clock.h"
#include "bootstrap/agree.h"
#include "box/run.h"
#include "core/family.h"
#include "halo/loans.h"

#include <stdlib.h>

enum { WAYS = 4, ROUNDS = 5, WARM_UPS = 2, FEWEST_EXCHANGES = 2, MOST_EXCHANGES = 64 };

/* A fixed way must be this much faster than adapting, which also follows ranks that the system moves. */
#define MARGIN 1.2

typedef struct {
    comm_halo_t *twin;
    void **memory, **fields;
    lc_job_list_t reads; /* of one ghost */
    int status;          /* this rank's alone, until the ranks next agree */
    const char *call;
} trial_t;

typedef struct {
    double bytes, rounds[WAYS][ROUNDS];
} timings_t;

/* A message of several regions is copied as its first is. */
static void pin_pushes(comm_halo_t *halo, const lc_program_t *program)
{
    for (int m = program->receive_count; m < program->message_count; m++) {
        const lc_halo_message_t *message = &program->messages[m];
        comm_way_t way = lc_halo_way_of(halo, program->parcels[message->parcels.first].region);
        lc_store_policy_t *policy = lc_lane_store_policy(halo->lanes, message->lane, message->capacity);
        if (policy)
            policy->pinned = way;
    }
}

static void follow_ways(comm_halo_t *halo)
{
    pin_pushes(halo, &halo->reverse);
    pin_pushes(halo, &halo->forward);
    if (halo->loans)
        lc_loans_follow_ways(halo);
}

static int allocate_fields(trial_t *trial)
{
    const comm_halo_t *twin = trial->twin;
    trial->memory = calloc(2 * (size_t)twin->spec.field_count, sizeof(void *));
    if (!trial->memory)
        return lc_out_of_memory(twin->comm, trial->call);
    trial->fields = trial->memory + twin->spec.field_count;
    for (int f = 0; f < twin->spec.field_count; f++) {
        comm_view_t view;
        COMM_TRY(comm_halo_view(twin, f, 0, &view));
        if (comm_memory_allocate(twin->comm, view.bytes, &trial->memory[f]) != COMM_OK)
            return lc_fail(twin->comm, COMM_ERR_MEMORY, trial->call,
                           "out of memory for the %zu bytes that tuning needs for field %d", view.bytes, f);
        trial->fields[f] = (char *)trial->memory[f] + lc_reach_below(&view, &twin->spec.fields[f]);
    }
    return COMM_OK;
}

static void write_faces(const trial_t *trial)
{
    const lc_program_t *program = &trial->twin->forward;
    for (const lc_parcel_t *parcel = program->parcels; parcel < program->parcels + program->parcel_count; parcel++)
        for (int j = 0; j < parcel->jobs.count && lc_is_selected(program, parcel->region); j++) {
            const lc_job_t *job = &program->list.jobs[parcel->jobs.first + j];
            if (job->from.buffer < program->field_count)
                lc_touch_sources(job, 1, trial->fields[job->from.buffer], true);
        }
}

/* The planner's loops for copying a ghost are also the fastest for reading it. */
static void read_ghost(trial_t *trial, int field, unsigned region)
{
    const lc_halo_spec_t *spec = &trial->twin->spec;
    comm_view_t view;
    if (comm_halo_view(trial->twin, field, region, &view) != COMM_OK || !view.base)
        return;
    lc_box_place_t place = {view, .at = view.origin};
    lc_move_t move = {&spec->fields[field], spec->parity, view.extent, place, place, {1, 0}, false};
    trial->reads.count = 0;
    if (lc_add_move(&trial->reads, &move) != COMM_OK)
        trial->status = lc_out_of_memory(trial->twin->comm, trial->call);
    lc_touch_sources(trial->reads.jobs, trial->reads.count, view.base, false);
}

static int exchange(trial_t *trial)
{
    const lc_program_t *program = &trial->twin->forward;
    write_faces(trial);
    COMM_TRY(comm_halo_start_fields(trial->twin, trial->fields));
    COMM_TRY(comm_halo_wait(trial->twin));
    for (int r = 0; r < program->region_count; r++)
        for (int f = 0; f < program->field_count && lc_is_selected(program, program->regions[r].faces); f++)
            read_ghost(trial, f, program->regions[r].faces);
    return comm_halo_release(trial->twin);
}

static int time_way(trial_t *trial, int d, comm_way_t way, int exchanges, double *nanoseconds)
{
    trial->twin->ways[d] = way;
    follow_ways(trial->twin);
    for (int i = 0; i < WARM_UPS; i++)
        COMM_TRY(exchange(trial));
    uint64_t began = lc_now();
    for (int i = 0; i < exchanges; i++)
        COMM_TRY(exchange(trial));
    *nanoseconds = (double)(lc_now() - began);
    return COMM_OK;
}

/* Leaves out what doesn't pass through shared memory, for which there is no way to choose. Returns the size of the
 * largest message that is left. */
static size_t keep_to_the_host(comm_halo_t *twin)
{
    lc_program_t *program = &twin->forward;
    size_t largest = 0;
    for (lc_halo_message_t *message = program->messages; message < program->messages + program->message_count;
         message++) {
        if (message->route == COMM_ROUTE_BACKEND)
            message->bytes = 0;
        else if (message->route == COMM_ROUTE_SHM && message->bytes > largest)
            largest = message->bytes;
    }
    for (lc_region_t *region = program->regions; region < program->regions + program->region_count; region++)
        for (int p = region->first_arrival; p >= 0; p = program->parcels[p].next_arrival)
            if (program->messages[program->parcels[p].message].route == COMM_ROUTE_BACKEND) {
                region->ghosts.parcel = -1;
                region->finish.count = 0;
            }
    return largest;
}

static void keep_larger(void *into, const void *from)
{
    timings_t *kept = into;
    const timings_t *other = from;
    kept->bytes = fmax(kept->bytes, other->bytes);
    for (int w = 0; w < WAYS; w++)
        for (int round = 0; round < ROUNDS; round++)
            kept->rounds[w][round] = fmax(kept->rounds[w][round], other->rounds[w][round]);
}

static int take_slowest(const trial_t *trial, timings_t *timings)
{
    timings_t scratch;
    return lc_fold_all(trial->twin->comm, trial->call, timings, &scratch, sizeof scratch, keep_larger);
}

static int ascending(const void *left, const void *right)
{
    double a = *(const double *)left, b = *(const double *)right;
    return (a > b) - (a < b);
}

/* Ways take turns, and each is judged by its median round on the slowest rank, which all ranks know. */
static int choose_way(trial_t *trial, int d, comm_way_t *best)
{
    static const comm_way_t ways[] = {COMM_WAY_ADAPT, COMM_WAY_STORE, COMM_WAY_STREAM, COMM_WAY_LEND};
    comm_halo_t *twin = trial->twin;
    COMM_TRY(comm_halo_select(twin, COMM_FACE(d, -1) | COMM_FACE(d, +1)));
    timings_t timings = {.bytes = (double)keep_to_the_host(twin)};
    COMM_TRY(take_slowest(trial, &timings));
    if (timings.bytes == 0)
        return COMM_OK;
    int count = twin->loans ? WAYS : WAYS - 1,
        exchanges = (int)fmin(MOST_EXCHANGES, FEWEST_EXCHANGES + 0x1p19 / timings.bytes);
    COMM_TRY(time_way(trial, d, COMM_WAY_ADAPT, LC_COPIES_TO_ADAPT, &timings.rounds[0][0]));
    for (int round = 0; round < ROUNDS; round++)
        for (int w = 0; w < count; w++)
            COMM_TRY(time_way(trial, d, ways[w], exchanges, &timings.rounds[w][round]));
    COMM_TRY(take_slowest(trial, &timings));
    double least = INFINITY;
    for (int w = 0; w < count; w++) {
        qsort(timings.rounds[w], ROUNDS, sizeof(double), ascending);
        double cost = timings.rounds[w][ROUNDS / 2] * (ways[w] == COMM_WAY_ADAPT ? 1 : MARGIN);
        if (cost < least) {
            least = cost;
            *best = ways[w];
        }
    }
    return COMM_OK;
}

static int run_trial(trial_t *trial, comm_halo_t *halo)
{
    COMM_TRY(lc_agree(halo->comm, trial->call, allocate_fields(trial)));
    for (int d = 0; d < halo->spec.geometry.ndim; d++)
        if (halo->ways[d] == COMM_WAY_ANY)
            COMM_TRY(choose_way(trial, d, &halo->ways[d]));
    return lc_agree(halo->comm, trial->call, trial->status);
}

static int tune(comm_halo_t *halo, const comm_halo_options_t *given, const char *call)
{
    comm_halo_options_t options;
    COMM_TRY(lc_read_options(halo->comm, call, given, &options, sizeof options));
    options.size = sizeof options;
    options.tune = options.reversible = false;
    options.name = "tuning";
    if (options.schedule == COMM_STAGED) /* which could pass on what keep_to_the_host has left out */
        options.schedule = COMM_MERGED;
    if (options.ghosts == COMM_GHOSTS_USER)
        options.ghosts = COMM_GHOSTS_FIXED;
    trial_t trial = {.call = call};
    COMM_TRY(comm_halo_create(halo->grid, &options, &trial.twin));
    int status = run_trial(&trial, halo);
    trial.twin->handle.destroy(&trial.twin->handle); /* in any state */
    for (int f = 0; trial.memory && f < halo->spec.field_count; f++)
        comm_memory_free(halo->comm, trial.memory[f]);
    free((void *)trial.memory);
    free(trial.reads.jobs);
    return status;
}

int lc_halo_settle_ways(comm_halo_t *halo, const comm_halo_options_t *options, const char *call)
{
    if (halo->spec.device)
        return COMM_OK;
    bool has_choice = false;
    for (int d = 0; d < halo->spec.geometry.ndim; d++)
        has_choice |= halo->ways[d] == COMM_WAY_ANY;
    if (halo->tunes && has_choice && !halo->spec.send_buffers)
        COMM_TRY(tune(halo, options, call));
    follow_ways(halo);
    return COMM_OK;
}
