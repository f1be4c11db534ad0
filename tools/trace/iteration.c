/* A solver's iterations as a time-independent trace. */
#include "predict.h"

#include <stdlib.h>

/* What one rank does in an application of the operator. */
typedef struct {
    int rank;
    double interior_flops, boundary_flops;
    comm_scheduled_message_t *messages;
    int count, capacity;
} work_t;

int ranks_on_first_host(const model_t *model, const point_t *point)
{
    return point->ranks < model->job.ranks_per_host ? point->ranks : model->job.ranks_per_host;
}

static void write_compute(int rank, double flops, FILE *file)
{
    if (flops > 0)
        fprintf(file, "%d compute %.17g\n", rank, flops);
}

static bool leaves_host(const model_t *model, const work_t *work, const comm_planned_message_t *message)
{
    return message->peer / model->job.ranks_per_host != work->rank / model->job.ranks_per_host;
}

/* Writes the isend lines of one stage. Stage 0 also gets the irecv lines of all stages. */
static void write_starts(const work_t *work, int stage, FILE *file)
{
    for (int m = 0; m < work->count; m++) {
        const comm_planned_message_t *message = &work->messages[m].message;
        if (stage == (message->is_send ? work->messages[m].stage : 0))
            fprintf(file, "%d %s %d %d %zu\n", work->rank, message->is_send ? "isend" : "irecv", message->peer,
                    message->tag, message->bytes);
    }
}

static void write_waits(const model_t *model, const work_t *work, int stage, bool off_host, FILE *file)
{
    for (int m = 0; m < work->count; m++) {
        const comm_planned_message_t *message = &work->messages[m].message;
        if (work->messages[m].stage == stage && leaves_host(model, work, message) == off_host)
            fprintf(file, "%d wait %d %d %d\n", work->rank, message->is_send ? work->rank : message->peer,
                    message->is_send ? message->peer : work->rank, message->tag);
    }
}

/* Writes one application of the operator: a halo exchange, and the computing of the interior and the boundary. Within a
 * host the ranks do the copying themselves, so only messages between hosts travel while the interior is computed.
 * COMM_HOST_MERGED collects on each host in stage 0, sends between hosts in stage 1, and hands out in stage 2. Other
 * schedules have only stage 0. */
static void write_operator(const model_t *model, const work_t *work, FILE *file)
{
    write_starts(work, 0, file);
    write_waits(model, work, 0, false, file);
    write_starts(work, 1, file);
    write_compute(work->rank, work->interior_flops, file);
    write_waits(model, work, 0, true, file);
    write_waits(model, work, 1, true, file);
    write_starts(work, 2, file);
    write_waits(model, work, 2, false, file);
    write_compute(work->rank, work->boundary_flops, file);
}

static bool count_flops(model_t *model, const point_t *point, work_t *work)
{
    comm_exchange_t exchange;
    if (comm_placement_exchange(&model->job, &point->grid, model->order, work->rank, &exchange) != COMM_OK)
        return fail(&model->fault, "%s", comm_error());
    double sites = 1, interior = 1;
    for (int d = 0; d < point->grid.ndim; d++) {
        int local = exchange.local[d];
        sites *= local;
        interior *= point->grid.dims[d] == 1 ? local : local > 2 ? local - 2 : 0;
    }
    work->interior_flops = interior * model->site_flops;
    work->boundary_flops = (sites - interior) * model->site_flops;
    return true;
}

static bool list_messages(model_t *model, const point_t *point, work_t *work)
{
    if (comm_placement_messages(&model->job, &point->grid, model->order, work->rank, model->schedule, work->messages,
                                work->capacity, &work->count) != COMM_OK)
        return fail(&model->fault, "%s", comm_error());
    if (work->count > work->capacity) {
        free(work->messages);
        work->messages = calloc((size_t)(work->capacity = work->count), sizeof *work->messages);
        return work->messages ? list_messages(model, point, work) : fail(&model->fault, "out of memory");
    }
    /* SimGrid's links have no cost per message. So --message-gap is added to each message between hosts, as the bytes
     * that would take as long. */
    for (int m = 0; m < work->count; m++) {
        comm_planned_message_t *message = &work->messages[m].message;
        double bytes = (double)message->bytes;
        bytes += leaves_host(model, work, message) ? model->machine.message_gap * model->machine.bandwidth + 0.5 : 0;
        if (bytes >= INT32_MAX + 1.0)
            return fail(&model->fault, "on %d ranks a message counts as %.0f bytes, and SimGrid's limit is %d",
                        point->ranks, bytes, INT32_MAX);
        message->bytes = (size_t)bytes;
    }
    return true;
}

static void write_rank(const model_t *model, const work_t *work, int sums, FILE *file)
{
    fprintf(file, "%d init\n", work->rank);
    for (int iteration = 0; iteration < model->iterations; iteration++) {
        for (int i = 0; i < model->exchanges; i++)
            write_operator(model, work, file);
        for (int i = 0; i < sums; i++)
            fprintf(file, "%d allreduce %zu 0\n", work->rank, sizeof(double));
    }
    fprintf(file, "%d finalize\n", work->rank);
}

bool write_iterations(model_t *model, const point_t *point, bool communicates, FILE *file)
{
    work_t work = {0};
    bool is_well = true;
    for (; is_well && work.rank < (communicates ? point->ranks : ranks_on_first_host(model, point)); work.rank++) {
        is_well = count_flops(model, point, &work) && (!communicates || list_messages(model, point, &work));
        if (is_well)
            write_rank(model, &work, communicates ? model->sums : 0, file);
    }
    free(work.messages);
    return is_well;
}
