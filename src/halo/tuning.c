/* Chooses a plan's schedule and ways by timing trial plans on scratch fields. Lending saves a copy, but makes the
 * user's own reads and writes slower. So each exchange is timed with what surrounds it in a solver: a write to every
 * cache line of the faces before it, and a read of the ghosts after it. */
#include "base/clock.h"
#include "bootstrap/agree.h"
#include "box/run.h"
#include "core/shared.h"
#include "halo/halo.h"
#include "halo/host/driver.h"
#include "halo/plan/options.h"

#include <stdlib.h>

enum { MOST_CHOICES = 4, ROUNDS = 5, WARM_UPS = 2, FEWEST_EXCHANGES = 2, MOST_EXCHANGES = 64 };

/* A fixed way is chosen only if it is this many times as fast as COMM_WAY_ADAPT, which has the advantage that it
 * chooses anew when the system moves a rank to another core. */
#define WAY_MARGIN 1.2

/* The default or requested schedule is replaced only by one that is this many times as fast, so that noise alone seldom
 * changes the choice. */
#define SCHEDULE_MARGIN 1.02

typedef struct {
    comm_grid_t *grid;
    comm_t *comm;
    const char *call;
    lc_halo_spec_t spec; /* the spec from which the trial plans are built */
    void *memory;        /* one allocation that holds all the scratch fields */
    bool is_in_use;      /* an exchange failed, and the backend may yet read `memory` */
    void **fields;
    lc_job_list_t reads; /* the jobs with which read_ghost reads one field's ghosts in one region */
    int status;          /* a failure on this rank alone, kept until the ranks next agree */
} trial_t;

typedef struct {
    double bytes;   /* the size of the largest message that is timed */
    double differs; /* 1 if the schedules being compared send different messages, else 0 */
    double rounds[MOST_CHOICES][ROUNDS];
} timings_t;

/* Returns the total size of the scratch fields. If trial->memory has been allocated, it also sets their addresses. */
static double place_fields(trial_t *trial)
{
    double used = 0;
    for (int f = 0; f < trial->spec.field_count && !trial->spec.send_buffers; f++) {
        comm_view_t view = lc_halo_field_view(&trial->spec, f);
        if (trial->memory)
            trial->fields[f] = (char *)trial->memory + (size_t)used + lc_reach_below(&view, &trial->spec.fields[f]);
        used += (double)lc_align_line(view.bytes);
    }
    return used;
}

static int allocate_fields(trial_t *trial)
{
    double bytes = place_fields(trial);
    trial->fields = calloc((size_t)trial->spec.field_count, sizeof(void *));
    if (!trial->fields || comm_memory_allocate(trial->comm, (size_t)bytes, &trial->memory) != COMM_OK)
        return lc_fail(trial->comm, COMM_ERR_MEMORY, trial->call,
                       "out of memory for the %.0f bytes of fields that tuning needs", bytes);
    place_fields(trial);
    return COMM_OK;
}

static void write_faces(const trial_t *trial, const lc_program_t *program)
{
    for (int s = 0; s < program->section_count; s++) {
        const lc_section_t *section = &program->sections[s];
        for (int j = 0; j < section->jobs.count && lc_is_selected(program, section->region); j++) {
            const lc_job_t *job = &program->list.jobs[section->jobs.first + j];
            if (job->from.buffer < program->field_count)
                lc_touch_sources(job, 1, trial->fields[job->from.buffer], true);
        }
    }
}

/* Reads one field's ghosts in a region, as a solver would. It uses the loops that the planner would use to copy them,
 * which are also the fastest for reading, and treats each vector as one wide site. Ghosts in a border with a table of
 * places are skipped: the table may leave sites out, and this rank has only just written them. */
static void read_ghost(trial_t *trial, const comm_halo_t *halo, int field, unsigned region)
{
    comm_view_t view;
    if (comm_halo_view(halo, field, region, &view) != COMM_OK || !view.base || view.places)
        return;
    comm_field_t wide = trial->spec.fields[field];
    wide.site_bytes *= view.simd_lanes ? (size_t)view.simd_lanes : 1;
    wide.component_bytes *= view.simd_lanes ? (size_t)view.simd_lanes : 1;
    view.simd_lanes = 0;
    lc_box_place_t place = {view, .at = view.origin};
    lc_move_t move = {&wide, trial->spec.parity, view.extent, place, place, {1, 0}, false};
    trial->reads.count = 0;
    if (lc_add_move(&trial->reads, &move) != COMM_OK)
        trial->status = lc_out_of_memory(trial->comm, trial->call);
    lc_touch_sources(trial->reads.jobs, trial->reads.count, view.base, false);
}

static int exchange(trial_t *trial, comm_halo_t *halo)
{
    const lc_program_t *program = &halo->plan.forward;
    write_faces(trial, program);
    COMM_TRY(comm_halo_start_fields(halo, trial->fields));
    COMM_TRY(comm_halo_wait(halo));
    for (int r = 0; r < program->region_count; r++)
        for (int f = 0; f < program->field_count && lc_is_selected(program, program->regions[r].faces); f++)
            read_ghost(trial, halo, f, program->regions[r].faces);
    return comm_halo_release(halo);
}

static int time_exchanges(trial_t *trial, comm_halo_t *halo, int exchanges, double *nanoseconds)
{
    for (int i = 0; i < WARM_UPS; i++)
        COMM_TRY(exchange(trial, halo));
    uint64_t began = lc_now();
    for (int i = 0; i < exchanges; i++)
        COMM_TRY(exchange(trial, halo));
    *nanoseconds = (double)(lc_now() - began);
    return COMM_OK;
}

static void keep_larger(void *into, const void *from)
{
    timings_t *kept = into;
    const timings_t *other = from;
    kept->bytes = fmax(kept->bytes, other->bytes);
    kept->differs = fmax(kept->differs, other->differs);
    for (int c = 0; c < MOST_CHOICES; c++)
        for (int round = 0; round < ROUNDS; round++)
            kept->rounds[c][round] = fmax(kept->rounds[c][round], other->rounds[c][round]);
}

/* Collective. Replaces each number in `timings` by its maximum over the ranks, so that all ranks make the same
 * choice. */
static int take_maxima(const trial_t *trial, timings_t *timings)
{
    timings_t scratch;
    return lc_fold_all(trial->comm, trial->call, timings, &scratch, sizeof scratch, keep_larger);
}

static int ascending(const void *left, const void *right)
{
    double a = *(const double *)left, b = *(const double *)right;
    return (a > b) - (a < b);
}

/* Returns the choice with the shortest median time. Choice 0 stays unless another is `margin` times as fast. */
static int fastest(timings_t *timings, int count, double margin)
{
    int best = 0;
    double least = INFINITY;
    for (int c = 0; c < count; c++) {
        qsort(timings->rounds[c], ROUNDS, sizeof(double), ascending);
        double cost = timings->rounds[c][ROUNDS / 2] * (c ? margin : 1);
        best = cost < least ? c : best;
        least = fmin(cost, least);
    }
    return best;
}

static size_t largest_in_shared_memory(const comm_halo_t *halo)
{
    const lc_program_t *program = &halo->plan.forward;
    size_t largest = 0;
    for (const lc_halo_message_t *message = program->messages; message < program->messages + program->message_count;
         message++)
        if (halo->driver->ops->route(halo->driver, message->lane).kind == COMM_ROUTE_SHM && message->bytes > largest)
            largest = message->bytes;
    return largest;
}

static int time_way(trial_t *trial, comm_halo_t *halo, int d, comm_way_t way, int exchanges, double *nanoseconds)
{
    halo->plan.spec.ways[d] = way;
    lc_halo_host_follow_ways(halo->driver);
    return time_exchanges(trial, halo, exchanges, nanoseconds);
}

/* Times each way for one dimension. The ways take turns, so that a slow spell of the machine hits them all. */
static int choose_way(trial_t *trial, comm_halo_t *halo, int d, comm_way_t *best)
{
    static const comm_way_t ways[] = {COMM_WAY_ADAPT, COMM_WAY_STORE, COMM_WAY_STREAM, COMM_WAY_LEND};
    COMM_TRY(comm_halo_select(halo, COMM_FACE(d, -1) | COMM_FACE(d, +1)));
    timings_t timings = {.bytes = (double)largest_in_shared_memory(halo)};
    COMM_TRY(take_maxima(trial, &timings));
    if (timings.bytes == 0)
        return COMM_OK;
    int count = halo->loans ? 4 : 3, exchanges = (int)fmin(MOST_EXCHANGES, FEWEST_EXCHANGES + 0x1p19 / timings.bytes);
    COMM_TRY(time_way(trial, halo, d, COMM_WAY_ADAPT, LC_COPIES_TO_ADAPT, &timings.rounds[0][0]));
    for (int round = 0; round < ROUNDS; round++)
        for (int w = 0; w < count; w++)
            COMM_TRY(time_way(trial, halo, d, ways[w], exchanges, &timings.rounds[w][round]));
    COMM_TRY(take_maxima(trial, &timings));
    *best = ways[fastest(&timings, count, WAY_MARGIN)];
    return COMM_OK;
}

static int choose_ways(trial_t *trial, comm_way_t *ways)
{
    lc_halo_spec_t spec = trial->spec;
    /* Leave out the messages between hosts. Ways don't affect them, and their times would hide the ways'
     * differences. */
    spec.within_hosts = true;
    comm_halo_t halo = {0};
    int status = lc_halo_open(&halo, trial->grid, &spec, trial->call);
    for (int d = 0; d < spec.geometry.ndim && status == COMM_OK; d++)
        if (ways[d] == COMM_WAY_ANY)
            status = choose_way(trial, &halo, d, &ways[d]);
    trial->is_in_use |= !lc_halo_close(&halo);
    return status;
}

static int time_schedules(trial_t *trial, comm_halo_t *halos, int count, comm_schedule_t *best)
{
    const lc_program_t *first = &halos[0].plan.forward;
    timings_t timings = {.differs = count > 2 || first->message_count != halos[1].plan.forward.message_count};
    for (int m = 0; m < first->message_count; m++)
        timings.bytes = fmax(timings.bytes, (double)first->messages[m].bytes);
    COMM_TRY(take_maxima(trial, &timings));
    if (timings.differs == 0 || timings.bytes == 0)
        return COMM_OK;
    /* Times on a network vary more than in shared memory, so a round here has more exchanges than one in choose_way. */
    int exchanges = (int)fmin(MOST_EXCHANGES, FEWEST_EXCHANGES + 0x1p22 / timings.bytes);
    for (int round = 0; round < ROUNDS; round++)
        for (int c = 0; c < count; c++)
            COMM_TRY(time_exchanges(trial, &halos[c], exchanges, &timings.rounds[c][round]));
    COMM_TRY(take_maxima(trial, &timings));
    *best = halos[fastest(&timings, count, SCHEDULE_MARGIN)].plan.spec.schedule;
    return COMM_OK;
}

/* Times the schedules, and sets *schedule to the fastest. COMM_HOST_MERGED is among them only if the user asked for it,
 * because a rank's wait then depends on other ranks calling latcomm (see "Progress" in comm/halo.h). */
static int choose_schedule(trial_t *trial, comm_schedule_t *schedule)
{
    comm_schedule_t choices[] = {lc_halo_schedule_of(&trial->spec), COMM_MERGED, COMM_DIRECT};
    int count = *schedule == COMM_HOST_MERGED ? 3 : 2, status = COMM_OK;
    if (choices[0] == COMM_MERGED)
        choices[1] = COMM_DIRECT;
    comm_halo_t halos[3] = {{0}};
    for (int c = 0; c < count && status == COMM_OK; c++) {
        trial->spec.schedule = choices[c];
        status = lc_halo_open(&halos[c], trial->grid, &trial->spec, trial->call);
    }
    if (status == COMM_OK)
        status = time_schedules(trial, halos, count, schedule);
    for (int c = 0; c < count; c++)
        trial->is_in_use |= !lc_halo_close(&halos[c]);
    trial->spec.schedule = *schedule;
    return status;
}

int lc_halo_tune(comm_grid_t *grid, lc_halo_spec_t *spec, const char *call)
{
    const comm_t *comm = comm_grid_comm(grid);
    bool uses_backend = comm_host_count(comm) > 1 || !lc_shares_memory(comm, comm->rank);
    bool tunes_schedule = uses_backend && (spec->schedule == COMM_ANY_SCHEDULE || spec->schedule == COMM_HOST_MERGED);
    bool tunes_ways = false;
    for (int d = 0; d < spec->geometry.ndim; d++)
        tunes_ways |= spec->ways[d] == COMM_WAY_ANY && !spec->send_buffers;
    if (spec->device || !(tunes_schedule || tunes_ways))
        return COMM_OK;
    trial_t trial = {grid, comm_grid_comm(grid), call, .spec = *spec};
    trial.spec.reversible = false;
    if (spec->ghosts == COMM_GHOSTS_USER)
        trial.spec.ghosts = COMM_GHOSTS_FIXED;
    strcpy(trial.spec.label, "halo plan \"tuning\"");
    int status = lc_agree(trial.comm, call, allocate_fields(&trial));
    if (status == COMM_OK && tunes_schedule)
        status = choose_schedule(&trial, &spec->schedule);
    if (status == COMM_OK && tunes_ways)
        status = choose_ways(&trial, spec->ways);
    if (status == COMM_OK)
        status = lc_agree(trial.comm, call, trial.status);
    if (!trial.is_in_use)
        comm_memory_free(trial.comm, trial.memory);
    free((void *)trial.fields);
    free(trial.reads.jobs);
    return status;
}
