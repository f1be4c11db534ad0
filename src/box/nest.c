#include "box/nest.h"

#include <limits.h>
#include <stdlib.h>

enum { LONGEST_SPARSE_RUN = 32 };

void *lc_make_room(void *items, size_t item_bytes, int count, int *capacity)
{
    if (count < *capacity)
        return items;
    if (count > INT_MAX / 4)
        return NULL;
    void *grown = realloc(items, (size_t)(2 * count + 8) * item_bytes);
    if (grown)
        *capacity = 2 * count + 8;
    return grown;
}

void lc_free_jobs(lc_job_list_t *list)
{
    for (int i = 0; i < list->count; i++)
        free((void *)list->jobs[i].list);
    free(list->jobs);
    *list = (lc_job_list_t){0};
}

/* Inserts a loop into a nest. Loops are sorted by their strides in the destination, so that the destination is written
 * from front to back. */
static void insert_loop(lc_nest_t *nest, lc_nest_loop_t loop)
{
    if (loop.extent == 1)
        return;
    int at = nest->count++;
    for (; at > 0 && llabs(nest->loops[at - 1].to) > llabs(loop.to); at--)
        nest->loops[at] = nest->loops[at - 1];
    nest->loops[at] = loop;
}

void lc_nest_add_loop(lc_nest_t *nest, int64_t extent, int64_t to_stride, int64_t from_stride)
{
    insert_loop(nest, (lc_nest_loop_t){extent, to_stride, from_stride, false});
}

static int by_destination(const void *left, const void *right)
{
    int64_t a = ((const lc_offsets_t *)left)->to, b = ((const lc_offsets_t *)right)->to;
    return (a > b) - (a < b);
}

static int64_t common_divisor(int64_t a, int64_t b)
{
    return b ? common_divisor(b, a % b) : a;
}

/* If the sites come in groups that are consecutive in both source and destination, each group becomes an inner loop,
 * which will usually merge into the job's run. The groups are cut to one common length, because all runs of a job must
 * be equally long for threads and GPUs to divide the job by index. */
void lc_nest_add_list(lc_nest_t *nest, const lc_move_t *move, lc_offsets_t *sites, int64_t count)
{
    int64_t sorted = 1, together = count, to = move->to.view.stride[0], from = move->from.view.stride[0];
    while (sorted < count && sites[sorted - 1].to < sites[sorted].to)
        sorted++;
    if (sorted < count)
        qsort(sites, (size_t)count, sizeof *sites, by_destination);
    for (int64_t i = 1; i < count && together > 1; i++)
        if (sites[i].to - sites[i - 1].to != to || sites[i].from - sites[i - 1].from != from)
            together = common_divisor(i, together);
    lc_nest_add_loop(nest, together, to, from);
    nest->first = together == count ? sites[0] : (lc_offsets_t){0, 0};
    if (together == count)
        return;
    for (int64_t i = 1; i < count / together; i++)
        sites[i] = sites[i * together];
    nest->list = sites;
    insert_loop(nest, (lc_nest_loop_t){count / together, sites[1].to - sites[0].to, 0, true});
}

/* Simplifies a nest. A loop is merged into the loop inside it, or into the job's run of numbers, if it continues that
 * one without a gap in both the source and the destination. */
static void collapse(lc_nest_t *nest, lc_job_t *job, bool cell_is_site)
{
    int64_t to_bytes = lc_format_bytes(job->to.format), from_bytes = lc_format_bytes(job->from.format);
    int kept = 0;
    for (int i = 0; i < nest->count; i++) {
        lc_nest_loop_t loop = nest->loops[i], *inner = &nest->loops[kept ? kept - 1 : 0];
        bool merges = !loop.is_listed && !(kept && inner->is_listed);
        if (merges && !kept && !cell_is_site && loop.to == job->run * to_bytes && loop.from == job->run * from_bytes)
            job->run *= loop.extent;
        else if (merges && kept && loop.to == inner->to * inner->extent && loop.from == inner->from * inner->extent)
            inner->extent *= loop.extent;
        else
            nest->loops[kept++] = loop;
    }
    if (kept == 0)
        nest->loops[kept++] = (lc_nest_loop_t){1, job->run * to_bytes, job->run * from_bytes, false};
    nest->count = kept;
}

static int append(lc_job_list_t *list, const lc_nest_t *nest, lc_job_t job)
{
    lc_job_t *jobs = lc_make_room(list->jobs, sizeof *jobs, list->count, &list->capacity);
    if (!jobs)
        return COMM_ERR_MEMORY;
    list->jobs = jobs;
    size_t list_bytes = 0;
    for (int i = 0; i < job.loops; i++) {
        const lc_nest_loop_t *loop = &nest->loops[i];
        job.extent[i] = loop->extent;
        job.to.stride[i] = loop->is_listed ? 0 : loop->to;
        job.from.stride[i] = loop->from;
        job.listed_loop = loop->is_listed ? i : job.listed_loop;
        list_bytes += loop->is_listed ? (size_t)loop->extent * sizeof *nest->list : 0;
    }
    if (list_bytes) {
        void *copy = malloc(list_bytes);
        if (!copy)
            return COMM_ERR_MEMORY;
        job.list = memcpy(copy, nest->list, list_bytes);
        job.is_sparse = true;
    }
    jobs[list->count++] = job;
    return COMM_OK;
}

/* If a nest has more loops than one job can hold, this appends a job for each step of the outer ones. */
static int unroll(lc_job_list_t *list, const lc_nest_t *nest, lc_job_t job)
{
    if (job.loops <= LC_JOB_LOOPS)
        return append(list, nest, job);
    const lc_nest_loop_t *loop = &nest->loops[--job.loops];
    for (int64_t i = 0; i < loop->extent; i++) {
        lc_job_t part = job;
        part.to.offset += loop->is_listed ? nest->list[i].to : i * loop->to;
        part.from.offset += loop->is_listed ? nest->list[i].from : i * loop->from;
        COMM_TRY(unroll(list, nest, part));
    }
    return COMM_OK;
}

int lc_add_box_copy(lc_job_list_t *list, int to, size_t to_offset, int from, size_t from_offset, size_t bytes)
{
    lc_nest_t nest = {.loops = {{1, (int64_t)bytes, (int64_t)bytes, false}}};
    return append(list, &nest,
                  (lc_job_t){.from = {.buffer = from, .offset = (int64_t)from_offset},
                             .to = {.buffer = to, .offset = (int64_t)to_offset},
                             .run = (int64_t)bytes,
                             .components = 1,
                             .loops = 1,
                             .phase = {1, 0}});
}

static lc_format_t format_of(const comm_field_t *field, bool in_flight)
{
    if (in_flight && field->wire != COMM_WIRE_EXACT)
        return field->wire == COMM_WIRE_FLOAT ? LC_FLOAT : LC_FIXED16;
    return field->type == COMM_DOUBLE ? LC_DOUBLE : field->type == COMM_FLOAT ? LC_FLOAT : LC_BYTES;
}

static size_t component_bytes(const lc_move_t *move, const lc_box_place_t *place)
{
    return (place->layout ? place->layout : move->field)->component_bytes;
}

/* Returns the source or the destination of a job. `piece` is the smaller component_bytes of the two, and is the size of
 * the job's components. An array that keeps each site whole is treated as consecutive components of that size. */
static lc_job_end_t describe_end(const lc_move_t *move, const lc_box_place_t *place, int64_t first, size_t piece)
{
    lc_job_end_t end = {.buffer = place->buffer,
                        .format = format_of(move->field, place->in_flight),
                        .offset = (int64_t)place->offset + first,
                        .component_stride = place->view.component_stride};
    if (component_bytes(move, place) != piece)
        end.component_stride =
            (int64_t)piece / lc_format_bytes(format_of(move->field, false)) * lc_format_bytes(end.format);
    return end;
}

int lc_nest_finish(lc_nest_t *nest, const lc_move_t *move, lc_job_list_t *list)
{
    const comm_field_t *field = move->field;
    size_t piece = component_bytes(move, &move->to);
    piece = piece < component_bytes(move, &move->from) ? piece : component_bytes(move, &move->from);
    lc_job_t job = {.from = describe_end(move, &move->from, nest->first.from, piece),
                    .to = describe_end(move, &move->to, nest->first.to, piece),
                    .run = (int64_t)piece / lc_format_bytes(format_of(field, false)),
                    .components = (int64_t)(field->site_bytes / piece),
                    .adds = move->adds,
                    .phase = {move->phase[0], move->phase[1]}};
    if (job.to.format == job.from.format && !job.adds && job.phase[0] == 1 && job.phase[1] == 0) {
        job.to.format = job.from.format = LC_BYTES;
        job.run = (int64_t)piece;
    }

    bool cell_is_site = field->wire == COMM_WIRE_FIXED16 || (job.phase[1] != 0 && job.run % 2);
    if (!cell_is_site) {
        lc_nest_add_loop(nest, job.components, job.to.component_stride, job.from.component_stride);
        job.to.component_stride = job.from.component_stride = 0;
        job.components = 1;
    }
    lc_nest_add_loop(nest, field->batch, move->to.view.batch_stride, move->from.view.batch_stride);
    collapse(nest, &job, cell_is_site);
    job.loops = nest->count;
    job.is_sparse = (move->to.view.simd_lanes > 1 || move->from.view.simd_lanes > 1) && job.components == 1 &&
                    job.run * lc_format_bytes(job.from.format) <= LONGEST_SPARSE_RUN;
    return unroll(list, nest, job);
}

int lc_add_listed_move(lc_job_list_t *list, const lc_move_t *move, lc_offsets_t *sites, int64_t count)
{
    if (count == 0)
        return COMM_OK;
    lc_nest_t nest = {0};
    lc_nest_add_list(&nest, move, sites, count);
    return lc_nest_finish(&nest, move, list);
}
