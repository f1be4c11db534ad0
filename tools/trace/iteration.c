/* A solver's iterations as a time-independent trace. */
#include "predict.h"

int ranks_on_first_host(const model_t *model, const point_t *point)
{
    return point->ranks < model->job.ranks_per_host ? point->ranks : model->job.ranks_per_host;
}

static void write_compute(int rank, double flops, FILE *file)
{
    if (flops > 0)
        fprintf(file, "%d compute %.17g\n", rank, flops);
}

static void write_waits(const model_t *model, int rank, const comm_exchange_t *exchange, bool on_host, FILE *file)
{
    int per_host = model->job.ranks_per_host;
    for (const comm_planned_message_t *message = exchange->messages; message < exchange->messages + exchange->count;
         message++)
        if ((message->peer / per_host == rank / per_host) == on_host)
            fprintf(file, "%d wait %d %d %d\n", rank, message->is_send ? rank : message->peer,
                    message->is_send ? message->peer : rank, message->tag);
}

/* Ranks copy the faces that stay on their host themselves, so only the others travel while the interior is computed. */
static void write_operator(const model_t *model, const point_t *point, int rank, const comm_exchange_t *exchange,
                           FILE *file)
{
    double sites = 1, interior = 1;
    for (int d = 0; d < point->grid.ndim; d++) {
        int local = exchange->local[d];
        sites *= local;
        interior *= point->grid.dims[d] == 1 ? local : local > 2 ? local - 2 : 0;
    }
    for (int m = 0; m < exchange->count; m++) {
        const comm_planned_message_t *message = &exchange->messages[m];
        fprintf(file, "%d %s %d %d %zu\n", rank, message->is_send ? "isend" : "irecv", message->peer, message->tag,
                message->bytes);
    }
    write_waits(model, rank, exchange, true, file);
    write_compute(rank, interior * model->site_flops, file);
    write_waits(model, rank, exchange, false, file);
    write_compute(rank, (sites - interior) * model->site_flops, file);
}

bool write_iterations(model_t *model, const point_t *point, bool communicates, FILE *file)
{
    for (int rank = 0; rank < (communicates ? point->ranks : ranks_on_first_host(model, point)); rank++) {
        comm_exchange_t exchange;
        if (comm_placement_exchange(&model->job, &point->grid, model->order, rank, &exchange) != COMM_OK)
            return fail(&model->fault, "%s", comm_error());
        exchange.count = communicates ? exchange.count : 0;
        fprintf(file, "%d init\n", rank);
        for (int iteration = 0; iteration < model->iterations; iteration++) {
            for (int i = 0; i < model->exchanges; i++)
                write_operator(model, point, rank, &exchange, file);
            for (int i = 0; communicates && i < model->sums; i++)
                fprintf(file, "%d allreduce %zu 0\n", rank, sizeof(double));
        }
        fprintf(file, "%d finalize\n", rank);
    }
    return true;
}
