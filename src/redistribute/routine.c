#include "redistribute/routine.h"

#include "core/communicator.h"

#include <stdlib.h>
#include <string.h>

typedef struct {
    const lc_movement_t *movement;
    int source, target; /* the sides that are read and written: LC_HELD and LC_WANTED, in either order */
    bool adds;
    const bool *on_device;
    lc_routine_t *routine;
} routine_builder_t;

/* One site of a part that is a list. The sites are sorted into groups, and each group is moved by one job. */
typedef struct {
    /* The key of the site's group. If phases are applied, it is the bits of the site's phase. If sites are added, it is
     * the number of earlier sites in the list that have the same destination. */
    uint64_t group[2];
    lc_offsets_t offsets;
} listed_site_t;

static int compare(uint64_t a, uint64_t b)
{
    return (a > b) - (a < b);
}

static int by_group(const void *left, const void *right)
{
    const listed_site_t *a = left, *b = right;
    return a->group[0] != b->group[0] ? compare(a->group[0], b->group[0]) : compare(a->group[1], b->group[1]);
}

static int by_destination_and_source(const void *left, const void *right)
{
    const lc_offsets_t *a = &((const listed_site_t *)left)->offsets, *b = &((const listed_site_t *)right)->offsets;
    return a->to != b->to ? compare((uint64_t)a->to, (uint64_t)b->to) : compare((uint64_t)a->from, (uint64_t)b->from);
}

/* Groups sites that are to be added, so that no job adds to a destination twice. The first addition to every
 * destination forms one group, the second the next, and so on. The sources lie in a message in the order of the list,
 * so sorting by source keeps each destination's additions in that order. */
static void group_by_repetition(listed_site_t *sites, int count)
{
    qsort(sites, (size_t)count, sizeof *sites, by_destination_and_source);
    for (int i = 1; i < count; i++)
        if (sites[i].offsets.to == sites[i - 1].offsets.to)
            sites[i].group[0] = sites[i - 1].group[0] + 1;
}

/* Returns the offset in bytes of a list's site `i` within the array of `end`, or within the packed list if `end` is
 * NULL. */
static int64_t listed_offset(const routine_builder_t *builder, const lc_end_t *end, const lc_box_place_t *place, int i)
{
    if (!end)
        return i * place->view.stride[0];
    const lc_array_t *array = &builder->movement->arrays[end->array];
    int x[COMM_MAX_DIMS];
    int64_t index = end->sites[i];
    for (int d = 0; d < array->view.ndim; index /= array->extent[d++])
        x[d] = (int)(index % array->extent[d]);
    return lc_site_offset(place, &array->field, x);
}

/* One copy of a part's sites: from an array into a message, from a message into an array, or between two arrays. */
typedef struct {
    const lc_part_t *part;
    const lc_end_t *from, *to; /* an end is NULL if it is the message */
    lc_move_t move;
    bool has_phases; /* the part's boundary phases are applied in this step */
    lc_job_list_t *jobs;
} step_t;

static void set_phase(const routine_builder_t *builder, step_t *step, const double *phase)
{
    step->move.phase[0] = phase[0];
    step->move.phase[1] = builder->source == LC_HELD ? phase[1] : 0 - phase[1];
}

/* Marks job `first` as the beginning of a new set of additions, if it exists and adds. It then starts only when all
 * earlier jobs are done, which keeps each site's additions in order (see box/share.h). */
static void open_piece(lc_job_list_t *jobs, int first)
{
    if (first < jobs->count)
        jobs->jobs[first].opens_piece = jobs->jobs[first].adds;
}

static int add_groups(const routine_builder_t *builder, step_t *step, listed_site_t *sites, lc_offsets_t *scratch)
{
    int count = step->part->extent[0], sorted = 1;
    while (sorted < count && by_group(&sites[sorted - 1], &sites[sorted]) <= 0)
        sorted++;
    if (sorted < count)
        qsort(sites, (size_t)count, sizeof *sites, by_group);
    for (int first = 0, size; first < count; first += size) {
        for (size = 0; first + size < count && by_group(&sites[first], &sites[first + size]) == 0; size++)
            scratch[size] = sites[first + size].offsets;
        double phase[2];
        memcpy(phase, sites[first].group, sizeof phase);
        if (step->has_phases)
            set_phase(builder, step, phase);
        int first_job = step->jobs->count;
        COMM_TRY(lc_add_listed_move(step->jobs, &step->move, scratch, size));
        open_piece(step->jobs, first_job);
    }
    return COMM_OK;
}

static int add_list(const routine_builder_t *builder, step_t *step)
{
    int count = step->part->extent[0];
    listed_site_t *sites = calloc((size_t)count, sizeof *sites);
    lc_offsets_t *scratch = malloc((size_t)count * sizeof *scratch);
    int status = sites && scratch ? COMM_OK : COMM_ERR_MEMORY;
    step->has_phases = step->has_phases && step->part->phases;
    for (int i = 0; status == COMM_OK && i < count; i++) {
        sites[i].offsets.from = listed_offset(builder, step->from, &step->move.from, i);
        sites[i].offsets.to = listed_offset(builder, step->to, &step->move.to, i);
        if (step->has_phases)
            memcpy(sites[i].group, step->part->phases + 2 * (size_t)i, sizeof sites[i].group);
    }
    if (status == COMM_OK && step->move.adds)
        group_by_repetition(sites, count);
    if (status == COMM_OK)
        status = add_groups(builder, step, sites, scratch);
    free(sites);
    free(scratch);
    return status;
}

static bool is_list(const lc_part_t *part)
{
    return part->ends[LC_HELD].sites != NULL;
}

static lc_box_place_t place_of(const routine_builder_t *builder, const lc_end_t *end)
{
    const lc_array_t *array = &builder->movement->arrays[end->array];
    return (lc_box_place_t){.view = array->view, .buffer = end->array, .at = end->at, .layout = &array->field};
}

/* Adds the jobs of one step to the routine. `in_message` says where the part lies in its message, if the step uses one.
 * Boundary phases are applied on the rank that wants the sites, because only that rank knows the phases of a list.
 * Additions happen on the rank that holds the sites, so a job that adds never has a phase. */
static int add_step(const routine_builder_t *builder, step_t step, const lc_box_place_t *in_message)
{
    const lc_end_t *own = step.from ? step.from : step.to, *wanted = &step.part->ends[LC_WANTED];
    step.move = (lc_move_t){.field = &builder->movement->arrays[own->array].field,
                            .parity = own->parity,
                            .extent = step.part->extent,
                            .from = step.from ? place_of(builder, step.from) : *in_message,
                            .to = step.to ? place_of(builder, step.to) : *in_message,
                            .phase = {1, 0},
                            .adds = builder->adds && step.to};
    step.has_phases = step.from == wanted || step.to == wanted;
    lc_job_list_t *lists = builder->on_device[own->array] ? builder->routine->on_device : builder->routine->on_host;
    step.jobs = &lists[step.from ? LC_AT_START : LC_AT_WAIT];
    if (is_list(step.part))
        return add_list(builder, &step);
    if (step.has_phases)
        set_phase(builder, &step, step.part->phase);
    int first_job = step.jobs->count;
    COMM_TRY(lc_add_move(step.jobs, &step.move));
    open_piece(step.jobs, first_job);
    return COMM_OK;
}

/* Returns the routine's last message if it has this peer and direction, and otherwise appends a new one and returns
 * that. Returns NULL if out of memory. */
static lc_routine_message_t *message_for(lc_routine_t *routine, int peer, bool is_send)
{
    int count = routine->message_count;
    if (count && routine->messages[count - 1].peer == peer && routine->messages[count - 1].is_send == is_send)
        return &routine->messages[count - 1];
    lc_routine_message_t *messages =
        lc_make_room(routine->messages, sizeof *messages, count, &routine->message_capacity);
    if (!messages)
        return NULL;
    routine->messages = messages;
    routine->send_count += is_send;
    messages[routine->message_count++] =
        (lc_routine_message_t){.peer = peer, .is_send = is_send, .first_job = routine->on_host[LC_AT_START].count};
    return &messages[count];
}

static comm_field_t whole_sites(const comm_field_t *field)
{
    return (comm_field_t){.site_bytes = field->site_bytes,
                          .component_bytes = field->site_bytes,
                          .type = field->type,
                          .batch = field->batch};
}

/* Returns the layout of a part in a message. Its sites have the parities that they have in the array of `end`. */
static comm_view_t packed_view(const routine_builder_t *builder, const lc_part_t *part, const lc_end_t *end)
{
    const lc_array_t *array = &builder->movement->arrays[end->array];
    comm_field_t whole = whole_sites(&array->field);
    int ndim = is_list(part) ? 1 : array->view.ndim;
    lc_box_t box = {.parity = array->view.origin_parity};
    for (int d = 0; d < ndim; d++) {
        box.extent[d] = part->extent[d];
        box.parity ^= end->at[d] & 1;
    }
    return lc_dense_view(&whole, end->parity, &box, ndim);
}

static int add_to_message(const routine_builder_t *builder, const lc_part_t *part, bool is_send)
{
    static const int origin[COMM_MAX_DIMS];
    const lc_movement_t *movement = builder->movement;
    lc_routine_t *routine = builder->routine;
    const lc_end_t *from = &part->ends[builder->source], *to = &part->ends[builder->target], *own = is_send ? from : to;
    lc_routine_message_t *message = message_for(routine, is_send ? to->rank : from->rank, is_send);
    if (!message)
        return COMM_ERR_MEMORY;
    comm_field_t whole = whole_sites(&movement->arrays[own->array].field);
    int array_count = movement->array_counts[LC_HELD] + movement->array_counts[LC_WANTED];
    lc_box_place_t in_message = {.view = packed_view(builder, part, own),
                                 .buffer = array_count + routine->message_count - 1,
                                 .offset = message->bytes,
                                 .at = origin,
                                 .layout = &whole};
    if (in_message.view.bytes == SIZE_MAX || (double)message->bytes > LC_MAX_ARRAY_BYTES)
        return COMM_ERR_MEMORY;
    message->bytes += in_message.view.bytes;
    message->loopback = message->loopback || part->loopback;
    step_t step = {.part = part, .from = is_send ? from : NULL, .to = is_send ? NULL : to};
    COMM_TRY(add_step(builder, step, &in_message));
    message->job_count = routine->on_host[LC_AT_START].count - message->first_job;
    return COMM_OK;
}

/* Returns whether a part stays on this rank and can be copied straight from array to array. A part that stays but can't
 * be copied so becomes a message from the rank to itself. That includes every part that is added, so that it takes its
 * turn among the additions from other ranks. */
static bool is_direct(const routine_builder_t *builder, const lc_part_t *part)
{
    const lc_end_t *held = &part->ends[LC_HELD], *wanted = &part->ends[LC_WANTED];
    if (held->rank != wanted->rank || part->loopback || builder->adds)
        return false;
    const comm_field_t *a = &builder->movement->arrays[held->array].field;
    const comm_field_t *b = &builder->movement->arrays[wanted->array].field;
    bool components_fit = a->component_bytes == b->component_bytes || a->component_bytes == a->site_bytes ||
                          b->component_bytes == b->site_bytes;
    return components_fit && builder->on_device[held->array] == builder->on_device[wanted->array];
}

static int add_messages(const routine_builder_t *builder, bool is_send)
{
    const lc_movement_t *movement = builder->movement;
    for (int i = 0; i < movement->part_count; i++) {
        const lc_part_t *part = &movement->parts[i];
        if (part->ends[is_send ? builder->source : builder->target].rank == movement->comm->rank &&
            !is_direct(builder, part))
            COMM_TRY(add_to_message(builder, part, is_send));
    }
    return COMM_OK;
}

int lc_routine_build(const lc_movement_t *movement, int source, const bool *on_device, lc_routine_t *routine)
{
    routine_builder_t builder = {movement,  source, 1 - source, source == LC_WANTED && movement->back_adds,
                                 on_device, routine};
    COMM_TRY(add_messages(&builder, true));
    routine->first_local_job = routine->on_host[LC_AT_START].count;
    for (int i = 0; i < movement->part_count; i++) {
        const lc_part_t *part = &movement->parts[i];
        step_t step = {.part = part, .from = &part->ends[builder.source], .to = &part->ends[builder.target]};
        if (is_direct(&builder, part))
            COMM_TRY(add_step(&builder, step, NULL));
    }
    return add_messages(&builder, false);
}

void lc_routine_free(lc_routine_t *routine)
{
    for (int when = LC_AT_START; when <= LC_AT_WAIT; when++) {
        lc_free_jobs(&routine->on_host[when]);
        lc_free_jobs(&routine->on_device[when]);
    }
    free(routine->messages);
}
