/* Rows where the cost of a call is everything: sums of one number, and short-lived handles. */
#include "exchange.h"

#include <stdlib.h>

#ifdef BENCH_QMP
#include <qmp.h>
#endif

enum { MESSAGE_BYTES = 1024 };

void sum_by_mpi(void *bench, uint64_t stamp)
{
    double own = term_of(bench, stamp), sum = 0;
    MPI_Allreduce(&own, &sum, 1, MPI_DOUBLE, MPI_SUM, MPI_COMM_WORLD);
    check_sum(bench, sum, stamp);
}

/* Does one whole exact sum: it adds a term to an empty accumulator, reduces it over the ranks, and rounds it to a
 * double. */
static void sum_exactly(void *bench, uint64_t stamp)
{
    comm_exact_t sum = {0};
    must(bench, comm_exact_add(&sum, term_of(bench, stamp)));
    must(bench, comm_exact_allreduce(((bench_t *)bench)->comm, &sum, 1));
    check_sum(bench, comm_exact_double(&sum), stamp);
}

typedef struct {
    const bench_t *bench;
    int peer;
    char *out, *in;
} swap_t;

static void write_message(const swap_t *swap, uint64_t stamp)
{
    write_lines(swap->out, MESSAGE_BYTES, 2 * stamp + (uint64_t)swap->bench->rank);
}

static void check_message(const swap_t *swap, uint64_t stamp)
{
    check_lines(swap->bench, swap->in, MESSAGE_BYTES,
                (2 * stamp + (uint64_t)swap->peer) * (MESSAGE_BYTES / CACHE_LINE));
}

static void swap_by_latcomm(void *state, uint64_t stamp)
{
    const swap_t *swap = state;
    const bench_t *bench = swap->bench;
    comm_request_t *receive, *send;
    write_message(swap, stamp);
    must(bench, comm_declare_recv(bench->comm, comm_contiguous(swap->in, MESSAGE_BYTES), swap->peer, 0, &receive));
    must(bench, comm_declare_send(bench->comm, comm_contiguous(swap->out, MESSAGE_BYTES), swap->peer, 0, &send));
    must(bench, comm_start(receive));
    must(bench, comm_start(send));
    must(bench, comm_wait(send));
    must(bench, comm_wait(receive));
    must(bench, comm_request_free(send));
    must(bench, comm_request_free(receive));
    check_message(swap, stamp);
}

static void swap_by_mpi_init(void *state, uint64_t stamp)
{
    const swap_t *swap = state;
    MPI_Request requests[2];
    MPI_Status statuses[2];
    write_message(swap, stamp);
    MPI_Recv_init(swap->in, MESSAGE_BYTES, MPI_BYTE, swap->peer, 0, MPI_COMM_WORLD, &requests[0]);
    MPI_Send_init(swap->out, MESSAGE_BYTES, MPI_BYTE, swap->peer, 0, MPI_COMM_WORLD, &requests[1]);
    MPI_Startall(2, requests);
    MPI_Waitall(2, requests, statuses);
    MPI_Request_free(&requests[0]);
    MPI_Request_free(&requests[1]);
    check_message(swap, stamp);
}

static void swap_by_mpi_isend(void *state, uint64_t stamp)
{
    const swap_t *swap = state;
    MPI_Request requests[2];
    MPI_Status statuses[2];
    write_message(swap, stamp);
    MPI_Irecv(swap->in, MESSAGE_BYTES, MPI_BYTE, swap->peer, 0, MPI_COMM_WORLD, &requests[0]);
    MPI_Isend(swap->out, MESSAGE_BYTES, MPI_BYTE, swap->peer, 0, MPI_COMM_WORLD, &requests[1]);
    MPI_Waitall(2, requests, statuses);
    check_message(swap, stamp);
}

#ifdef BENCH_QMP
static void sum_by_qmp(void *bench, uint64_t stamp)
{
    double sum = term_of(bench, stamp);
    QMP_sum_double(&sum);
    check_sum(bench, sum, stamp);
}

static void swap_by_qmp(void *state, uint64_t stamp)
{
    const swap_t *swap = state;
    write_message(swap, stamp);
    QMP_msgmem_t in = QMP_declare_msgmem(swap->in, MESSAGE_BYTES), out = QMP_declare_msgmem(swap->out, MESSAGE_BYTES);
    QMP_msghandle_t receive = QMP_declare_receive_from(in, swap->peer, 0),
                    send = QMP_declare_send_to(out, swap->peer, 0);
    QMP_start(receive);
    QMP_start(send);
    QMP_wait(send);
    QMP_wait(receive);
    QMP_free_msghandle(send);
    QMP_free_msghandle(receive);
    QMP_free_msgmem(out);
    QMP_free_msgmem(in);
    check_message(swap, stamp);
}
#endif

void bench_allreduce(bench_t *bench)
{
    static const way_t ways[] = {{"latcomm", OURS, sum_by_latcomm},
                                 {"mpi", BASELINE, sum_by_mpi},
#ifdef BENCH_QMP
                                 {"qmp", PEER, sum_by_qmp},
#endif
                                 {0}};
    bench->round_seconds = 0.03;
    compare_ways(bench, "one double", sizeof(double), ways, bench);
}

void bench_exact_allreduce(bench_t *bench)
{
    static const way_t ways[] = {{"latcomm", OURS, sum_exactly}, {"mpi", BASELINE, sum_by_mpi}, {0}};
    bench->round_seconds = 0.03;
    compare_ways(bench, "one term", sizeof(double), ways, bench);
}

void bench_declare(bench_t *bench)
{
    static const way_t ways[] = {{"latcomm", OURS, swap_by_latcomm},
                                 {"mpi_init", BASELINE, swap_by_mpi_init},
                                 {"mpi_isend", BASELINE, swap_by_mpi_isend},
#ifdef BENCH_QMP
                                 {"qmp", PEER, swap_by_qmp},
#endif
                                 {0}};
    swap_t swap = {bench, 1 - bench->rank, bench_allocate(bench, MESSAGE_BYTES), bench_allocate(bench, MESSAGE_BYTES)};
    bench->round_seconds = 0.03;
    compare_ways(bench, "send and receive", MESSAGE_BYTES, ways, &swap);
    free(swap.out);
    free(swap.in);
}
