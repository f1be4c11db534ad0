/* Every collective against MPI's own, on blocks of doubles. The root moves on at each iteration, so that no rank can
 * run ahead of the other and be timed on buffering alone. */
#include "bench.h"

#include <mpi.h>
#include <stdlib.h>
#include <string.h>

enum { RANKS = 2 };

/* How many blocks a rank sends or receives in a collective. With _AT_ROOT, the other ranks have none. */
typedef enum { NO_BLOCK, ONE_BLOCK, ALL_BLOCKS, ONE_AT_ROOT, ALL_AT_ROOT } blocks_t;

/* Where a received block comes from. */
typedef enum { FROM_ROOT, FROM_EACH, FROM_PEER, SUMMED } origin_t;

static const struct kind {
    const char *name;
    comm_collective_kind_t kind;
    blocks_t sends, receives;
    origin_t origin;
} kinds[] = {
    {"barrier", COMM_BARRIER, NO_BLOCK, NO_BLOCK, FROM_EACH},
    {"broadcast", COMM_BROADCAST, ONE_AT_ROOT, ONE_BLOCK, FROM_ROOT},
    {"gather", COMM_GATHER, ONE_BLOCK, ALL_AT_ROOT, FROM_EACH},
    {"gatherv", COMM_GATHERV, ONE_BLOCK, ALL_AT_ROOT, FROM_EACH},
    {"scatter", COMM_SCATTER, ALL_AT_ROOT, ONE_BLOCK, FROM_ROOT},
    {"scatterv", COMM_SCATTERV, ALL_AT_ROOT, ONE_BLOCK, FROM_ROOT},
    {"allgather", COMM_ALLGATHER, ONE_BLOCK, ALL_BLOCKS, FROM_EACH},
    {"allgatherv", COMM_ALLGATHERV, ONE_BLOCK, ALL_BLOCKS, FROM_EACH},
    {"alltoall", COMM_ALLTOALL, ALL_BLOCKS, ALL_BLOCKS, FROM_EACH},
    {"alltoallv", COMM_ALLTOALLV, ALL_BLOCKS, ALL_BLOCKS, FROM_EACH},
    {"reduce", COMM_REDUCE, ONE_BLOCK, ONE_AT_ROOT, SUMMED},
    {"allreduce", COMM_ALLREDUCE, ONE_BLOCK, ONE_BLOCK, SUMMED},
    {"reduce_scatter", COMM_REDUCE_SCATTER, ALL_BLOCKS, ONE_BLOCK, SUMMED},
    {"sendrecv", COMM_SENDRECV, ONE_BLOCK, ONE_BLOCK, FROM_PEER},
};

typedef struct {
    const bench_t *bench;
    const struct kind *kind;
    comm_collective_t what;
    size_t count, counts[RANKS];
    int mpi_counts[RANKS], mpi_offsets[RANKS];
    double *send, *recv;
} collective_case_t;

static int block_count(const collective_case_t *job, blocks_t blocks)
{
    if (blocks == NO_BLOCK || (blocks >= ONE_AT_ROOT && job->bench->rank != job->what.root))
        return 0;
    return blocks == ONE_BLOCK || blocks == ONE_AT_ROOT ? 1 : RANKS;
}

static double value(uint64_t stamp, int rank, int block)
{
    return (double)(((int64_t)stamp * RANKS + rank) * RANKS + block);
}

static uint64_t bits(double number)
{
    uint64_t word;
    memcpy(&word, &number, sizeof word);
    return word;
}

static void write_input(collective_case_t *job, uint64_t stamp)
{
    job->what.root = (int)(stamp % RANKS);
    double *input = job->kind->kind == COMM_BROADCAST ? job->recv : job->send;
    for (int block = 0; block < block_count(job, job->kind->sends); block++)
        write_lines(input + block * job->count, job->count * sizeof *input,
                    bits(value(stamp, job->bench->rank, block)));
}

static void check_output(const collective_case_t *job, uint64_t stamp)
{
    const struct kind *kind = job->kind;
    int rank = job->bench->rank, own_block = kind->sends == ALL_BLOCKS || kind->sends == ALL_AT_ROOT ? rank : 0;
    size_t bytes = job->count * sizeof *job->recv;
    for (int block = 0; block < block_count(job, kind->receives); block++) {
        int sender = kind->origin == FROM_ROOT ? job->what.root : kind->origin == FROM_PEER ? 1 - rank : block;
        double expected = value(stamp, sender, own_block) + (kind->origin == SUMMED ? value(stamp, 1, own_block) : 0);
        check_lines(job->bench, job->recv + block * job->count, bytes,
                    bits(expected) * ((bytes + CACHE_LINE - 1) / CACHE_LINE));
    }
}

static int call_mpi(const collective_case_t *job)
{
    const int count = (int)job->count, *counts = job->mpi_counts, *offsets = job->mpi_offsets, root = job->what.root;
    double *send = job->send, *recv = job->recv;
    MPI_Datatype type = MPI_DOUBLE;
    MPI_Comm all = MPI_COMM_WORLD;
    switch (job->kind->kind) {
    case COMM_BARRIER:
        return MPI_Barrier(all);
    case COMM_BROADCAST:
        return MPI_Bcast(recv, count, type, root, all);
    case COMM_GATHER:
        return MPI_Gather(send, count, type, recv, count, type, root, all);
    case COMM_GATHERV:
        return MPI_Gatherv(send, count, type, recv, counts, offsets, type, root, all);
    case COMM_SCATTER:
        return MPI_Scatter(send, count, type, recv, count, type, root, all);
    case COMM_SCATTERV:
        return MPI_Scatterv(send, counts, offsets, type, recv, count, type, root, all);
    case COMM_ALLGATHER:
        return MPI_Allgather(send, count, type, recv, count, type, all);
    case COMM_ALLGATHERV:
        return MPI_Allgatherv(send, count, type, recv, counts, offsets, type, all);
    case COMM_ALLTOALL:
        return MPI_Alltoall(send, count, type, recv, count, type, all);
    case COMM_ALLTOALLV:
        return MPI_Alltoallv(send, counts, offsets, type, recv, counts, offsets, type, all);
    case COMM_REDUCE:
        return MPI_Reduce(send, recv, count, type, MPI_SUM, root, all);
    case COMM_ALLREDUCE:
        return MPI_Allreduce(send, recv, count, type, MPI_SUM, all);
    case COMM_REDUCE_SCATTER:
        return MPI_Reduce_scatter_block(send, recv, count, type, MPI_SUM, all);
    default:
        return MPI_Sendrecv(send, count, type, job->what.to, 0, recv, count, type, job->what.from, 0, all,
                            MPI_STATUS_IGNORE);
    }
}

static void latcomm_step(void *state, uint64_t stamp)
{
    collective_case_t *job = state;
    write_input(job, stamp);
    must(job->bench, comm_collective(job->bench->comm, &job->what));
    check_output(job, stamp);
}

static void mpi_step(void *state, uint64_t stamp)
{
    collective_case_t *job = state;
    write_input(job, stamp);
    if (call_mpi(job) != MPI_SUCCESS)
        bench_fail(job->bench, "MPI's %s failed", job->kind->name);
    check_output(job, stamp);
}

static void time_collective(bench_t *bench, const struct kind *kind, size_t bytes)
{
    static const way_t ways[] = {{"latcomm", OURS, latcomm_step}, {"mpi", BASELINE, mpi_step}, {0}};
    collective_case_t job = {.bench = bench, .kind = kind, .count = bytes / sizeof(double)};
    job.send = bench_allocate(bench, RANKS * bytes);
    job.recv = bench_allocate(bench, RANKS * bytes);
    for (int rank = 0; rank < RANKS; rank++) {
        job.counts[rank] = job.count;
        job.mpi_counts[rank] = (int)job.count;
        job.mpi_offsets[rank] = rank * (int)job.count;
    }
    job.what =
        COMM_COLLECTIVE(.kind = kind->kind, .send = job.send, .recv = job.recv, .count = job.count, .type = COMM_DOUBLE,
                        .op = COMM_SUM, .to = 1 - bench->rank, .from = 1 - bench->rank, .recv_count = job.count);
    if (kind->kind == COMM_SCATTERV || kind->kind == COMM_ALLTOALLV)
        job.what.send_counts = job.counts;
    if (kind->kind == COMM_GATHERV || kind->kind == COMM_ALLGATHERV || kind->kind == COMM_ALLTOALLV)
        job.what.recv_counts = job.counts;
    compare_ways(bench, kind->name, bytes, ways, &job);
    free(job.send);
    free(job.recv);
}

void bench_collective(bench_t *bench)
{
    static const size_t sizes[] = {8, 1 << 10, 64 << 10, 4 << 20};
    bench->round_seconds = 0.005;
    time_collective(bench, &kinds[0], 0);
    for (size_t k = 1; k < sizeof kinds / sizeof *kinds; k++)
        for (size_t s = 0; s < (bench->quick ? 2 : sizeof sizes / sizeof *sizes); s++)
            time_collective(bench, &kinds[k], sizes[s]);
}
