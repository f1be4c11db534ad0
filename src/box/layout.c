#include "box/layout.h"

#include <limits.h>
#include <stdlib.h>

/* The size of an array while its axes are added from the innermost outwards. It is kept in doubles, which can't
 * overflow and are exact up to LC_MAX_ARRAY_BYTES. */
typedef struct {
    double next;  /* the stride that steps over everything so far */
    double reach; /* from the lowest byte to the highest */
} growth_t;

static ptrdiff_t add_axis(growth_t *growth, ptrdiff_t given, double extent)
{
    double stride = given ? (double)given : growth->next;
    growth->reach += fabs(stride) * (extent - 1);
    growth->next = fmax(fmax(growth->next, growth->reach), fabs(stride) * extent);
    return growth->next < LC_MAX_ARRAY_BYTES ? (ptrdiff_t)stride : 0;
}

comm_view_t lc_field_view(const comm_field_t *field, const lc_box_t *box, int ndim)
{
    comm_view_t view = {.ndim = ndim, .origin_parity = box->parity, .halved = field->storage != COMM_LEXICAL};
    memcpy(view.origin, box->origin, sizeof view.origin);
    memcpy(view.extent, box->extent, sizeof view.extent);
    memcpy(view.array_extent, box->extent, sizeof view.array_extent);
    growth_t growth = {(double)field->component_bytes, (double)field->component_bytes};
    double sites = 1;
    for (int d = 0; d < ndim; d++) {
        sites *= box->extent[d];
        if (!view.halved)
            view.stride[d] = add_axis(&growth, field->stride[d], box->extent[d]);
    }
    if (view.halved) {
        view.stride[0] = add_axis(&growth, field->stride[0], ceil(sites / 2));
        for (int d = 1; d < ndim; d++)
            view.stride[d] = view.stride[d - 1] * box->extent[d - 1];
    }
    size_t components = field->site_bytes / field->component_bytes;
    view.component_stride = add_axis(&growth, field->component_stride, (double)components);
    if (field->storage == COMM_EVEN_ODD)
        view.parity_stride = add_axis(&growth, field->parity_stride, 2);
    view.batch_stride = add_axis(&growth, field->batch_stride, field->batch);
    view.bytes = growth.next < LC_MAX_ARRAY_BYTES ? (size_t)growth.reach : SIZE_MAX;
    return view;
}

size_t lc_reach_below(const comm_view_t *view, const comm_field_t *field)
{
    int64_t sites = 1, below = 0;
    for (int d = 0; d < view->ndim; sites *= view->extent[d++])
        below += !view->halved && view->stride[d] < 0 ? view->stride[d] * (view->extent[d] - 1) : 0;
    below += view->halved && view->stride[0] < 0 ? view->stride[0] * ((sites - 1) / 2) : 0;
    if (view->component_stride < 0)
        below += view->component_stride * (int64_t)(field->site_bytes / field->component_bytes - 1);
    below += view->parity_stride < 0 ? view->parity_stride : 0;
    below += view->batch_stride < 0 ? view->batch_stride * (field->batch - 1) : 0;
    return (size_t)-below;
}

comm_view_t lc_dense_view(const comm_field_t *field, comm_parity_t parity, const lc_box_t *box, int ndim)
{
    comm_field_t dense = {.site_bytes = field->site_bytes,
                          .component_bytes = field->component_bytes,
                          .batch = field->batch,
                          .storage = parity == COMM_BOTH_PARITIES ? field->storage : COMM_ONE_PARITY};
    return lc_field_view(&dense, box, ndim);
}

static int64_t index_in_array(const comm_view_t *view, const int *at)
{
    int64_t index = 0;
    for (int d = view->ndim - 1; d >= 0; d--)
        index = index * view->array_extent[d] + at[d] - view->origin[d];
    return index + view->origin_in_pair;
}

ptrdiff_t lc_narrow_view(comm_view_t *view, const int *at, const lc_box_t *box)
{
    int64_t index = index_in_array(view, at);
    ptrdiff_t offset = view->halved ? index / 2 * view->stride[0] : comm_view_offset(view, at);
    view->origin_in_pair = view->halved ? (int)(index % 2) : 0;
    view->origin_parity = box->parity;
    view->bytes = 0;
    memcpy(view->origin, box->origin, sizeof view->origin);
    memcpy(view->extent, box->extent, sizeof view->extent);
    return offset;
}

static lc_format_t format_of(const comm_field_t *field, bool in_flight)
{
    if (in_flight && field->wire != COMM_WIRE_EXACT)
        return field->wire == COMM_WIRE_FLOAT ? LC_FLOAT : LC_FIXED16;
    return field->type == COMM_DOUBLE ? LC_DOUBLE : field->type == COMM_FLOAT ? LC_FLOAT : LC_BYTES;
}

comm_view_t lc_wire_view(const comm_field_t *field, comm_parity_t parity, const lc_box_t *box, int ndim)
{
    comm_field_t wire = *field;
    size_t shrink = field->wire == COMM_WIRE_EXACT ? 1 : 2;
    if (field->wire == COMM_WIRE_FIXED16 && field->type == COMM_DOUBLE)
        shrink = 4;
    wire.site_bytes /= shrink;
    wire.component_bytes /= shrink;
    if (field->wire != COMM_WIRE_FIXED16)
        return lc_dense_view(&wire, parity, box, ndim);

    /* A site travels as its scale and then all its numbers, padded so that the next scale is aligned. */
    wire.component_bytes = wire.site_bytes = LC_SCALE_BYTES + ((wire.site_bytes + 3) & ~(size_t)3);
    comm_view_t view = lc_dense_view(&wire, parity, box, ndim);
    view.component_stride = (ptrdiff_t)(field->component_bytes / shrink);
    return view;
}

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

/* Keeps the loops in the order of the destination, so that it is written from front to back. */
static void add_loop(lc_job_t *job, int64_t extent, int64_t to_stride, int64_t from_stride)
{
    if (extent == 1)
        return;
    int at = job->loops++;
    for (; at > 0 && llabs(job->to.stride[at - 1]) > llabs(to_stride); at--) {
        job->extent[at] = job->extent[at - 1];
        job->to.stride[at] = job->to.stride[at - 1];
        job->from.stride[at] = job->from.stride[at - 1];
    }
    job->extent[at] = extent;
    job->to.stride[at] = to_stride;
    job->from.stride[at] = from_stride;
}

/* Merges a loop into the one inside it, or into the innermost run of numbers, wherever memory is contiguous across
 * the two on both ends. */
static void collapse(lc_job_t *job, bool cell_is_site)
{
    int64_t to_bytes = lc_format_bytes(job->to.format), from_bytes = lc_format_bytes(job->from.format);
    int kept = 0;
    for (int i = 0; i < job->loops; i++) {
        int64_t to = job->to.stride[i], from = job->from.stride[i];
        if (kept == 0 && !cell_is_site && to == job->run * to_bytes && from == job->run * from_bytes) {
            job->run *= job->extent[i];
        } else if (kept > 0 && to == job->to.stride[kept - 1] * job->extent[kept - 1] &&
                   from == job->from.stride[kept - 1] * job->extent[kept - 1]) {
            job->extent[kept - 1] *= job->extent[i];
        } else {
            job->extent[kept] = job->extent[i];
            job->to.stride[kept] = to;
            job->from.stride[kept++] = from;
        }
    }
    if (kept == 0) {
        job->extent[0] = 1;
        job->to.stride[0] = job->run * to_bytes;
        job->from.stride[kept++] = job->run * from_bytes;
    }
    job->loops = kept;
}

static int append(lc_job_list_t *list, lc_job_t *job, bool cell_is_site)
{
    lc_job_t *jobs = lc_make_room(list->jobs, sizeof *jobs, list->count, &list->capacity);
    if (!jobs)
        return COMM_ERR_MEMORY;
    collapse(job, cell_is_site);
    list->jobs = jobs;
    jobs[list->count++] = *job;
    return COMM_OK;
}

int lc_add_box_copy(lc_job_list_t *list, int to, size_t to_offset, int from, size_t from_offset, size_t bytes)
{
    lc_job_t job = {.from = {.buffer = from, .offset = (int64_t)from_offset},
                    .to = {.buffer = to, .offset = (int64_t)to_offset},
                    .run = (int64_t)bytes,
                    .components = 1,
                    .phase = {1, 0}};
    return append(list, &job, false);
}

/* Takes a job with its loops over sites and its offsets within the views, fills in the rest, and appends it. */
static int add_job(lc_job_list_t *list, const lc_move_t *move, lc_job_t *job)
{
    const comm_field_t *field = move->field;
    const comm_view_t *to = &move->to.view, *from = &move->from.view;
    job->to.buffer = move->to.buffer;
    job->from.buffer = move->from.buffer;
    job->to.offset += (int64_t)move->to.offset;
    job->from.offset += (int64_t)move->from.offset;
    job->to.format = format_of(field, move->to.in_flight);
    job->from.format = format_of(field, move->from.in_flight);
    job->run = (int64_t)field->component_bytes / lc_format_bytes(format_of(field, false));
    job->components = (int64_t)(field->site_bytes / field->component_bytes);
    job->adds = move->adds;
    memcpy(job->phase, move->phase, sizeof job->phase);
    if (job->to.format == job->from.format && !job->adds && job->phase[0] == 1 && job->phase[1] == 0) {
        job->to.format = job->from.format = LC_BYTES;
        job->run = (int64_t)field->component_bytes;
    }

    bool cell_is_site = field->wire == COMM_WIRE_FIXED16 || (job->phase[1] != 0 && job->run % 2);
    if (cell_is_site) {
        job->to.component_stride = to->component_stride;
        job->from.component_stride = from->component_stride;
    } else {
        add_loop(job, job->components, to->component_stride, from->component_stride);
        job->components = 1;
    }
    add_loop(job, field->batch, to->batch_stride, from->batch_stride);
    return append(list, job, cell_is_site);
}

static bool parity_moves(const lc_move_t *move, int parity)
{
    return move->parity == COMM_BOTH_PARITIES || parity == (move->parity == COMM_ODD);
}

/* In an array stored by parity, sites 2k and 2k + 1 (counting with x fastest) form a pair, and have place k in opposite
 * halves. A row is the part of the box that spans dimensions 0 to `last`. Returns the place of the box's origin if
 * every row starts with a pair, and else -1. */
static int64_t first_pair(const lc_box_place_t *place, const int *extent, int last)
{
    int64_t index = index_in_array(&place->view, place->at), step = 1;
    for (int d = 0; d < place->view.ndim; step *= place->view.array_extent[d++])
        if (d > last && extent[d] > 1 && step % 2)
            return -1;
    return index % 2 ? -1 : index / 2;
}

/* If both arrays are stored by parity and each row is made of whole pairs, a row is contiguous in each half. This adds
 * the jobs for that fast case, and leaves *done false for any other box. */
static int add_pairs(lc_job_list_t *list, const lc_move_t *move, bool *done)
{
    const comm_view_t *to = &move->to.view, *from = &move->from.view;
    int last = 0;
    int64_t row = move->extent[0];
    while (last + 1 < to->ndim && move->extent[last] == to->array_extent[last] &&
           move->extent[last] == from->array_extent[last])
        row *= move->extent[++last];
    int64_t to_pair = first_pair(&move->to, move->extent, last),
            from_pair = first_pair(&move->from, move->extent, last);
    *done = row % 2 == 0 && to_pair >= 0 && from_pair >= 0;
    for (int parity = 0; *done && parity < 2; parity++) {
        if (!parity_moves(move, parity))
            continue;
        lc_job_t job = {.to.offset = to_pair * to->stride[0] + parity * to->parity_stride,
                        .from.offset = from_pair * from->stride[0] + parity * from->parity_stride};
        add_loop(&job, row / 2, to->stride[0], from->stride[0]);
        for (int d = last + 1; d < to->ndim; d++)
            add_loop(&job, move->extent[d], to->stride[d] / 2, from->stride[d] / 2);
        COMM_TRY(add_job(list, move, &job));
    }
    return COMM_OK;
}

/* Adds the job for every `step`th site of the box along each dimension. It starts at site 1 in the dimensions whose bit
 * is set in `odd`, and at site 0 in the others. With a step of 2, those sites have one parity, and lie at constant
 * strides in any layout. */
static int add_sublattice(lc_job_list_t *list, const lc_move_t *move, int step, unsigned odd)
{
    const comm_view_t *to = &move->to.view, *from = &move->from.view;
    int to_at[COMM_MAX_DIMS] = {0}, from_at[COMM_MAX_DIMS] = {0};
    int parity = from->origin_parity;
    lc_job_t job = {0};
    for (int d = 0; d < to->ndim; d++) {
        int first = (int)(odd >> d & 1);
        if (first >= move->extent[d])
            return COMM_OK;
        to_at[d] = move->to.at[d] + first;
        from_at[d] = move->from.at[d] + first;
        parity ^= (from_at[d] - from->origin[d]) & 1;
        add_loop(&job, (move->extent[d] - first + step - 1) / step, to->stride[d] * (to->halved ? 1 : step),
                 from->stride[d] * (from->halved ? 1 : step));
    }
    job.to.offset = comm_view_offset(to, to_at);
    job.from.offset = comm_view_offset(from, from_at);
    return parity_moves(move, parity) ? add_job(list, move, &job) : COMM_OK;
}

int lc_add_move(lc_job_list_t *list, const lc_move_t *move)
{
    if (move->parity == COMM_BOTH_PARITIES && !move->from.view.halved)
        return add_sublattice(list, move, 1, 0);
    bool done = false;
    if (move->from.view.halved && move->to.view.halved)
        COMM_TRY(add_pairs(list, move, &done));
    for (unsigned odd = 0; !done && odd < 1U << move->to.view.ndim; odd++)
        COMM_TRY(add_sublattice(list, move, 2, odd));
    return COMM_OK;
}
