/* A program for recordings: it does some of everything. With "hang" it then waits for ever, with "names" it opens more
 * regions than there are counters, and with "long" it makes a long recording. */
#include "comm.h"

#include <stdio.h>
#include <string.h>
#include <unistd.h>

enum { MOST_RANKS = 8, BLOCK = 9000 }; /* doubles; so many that SimGrid's sends wait for their receives */

typedef struct {
    double out[MOST_RANKS * BLOCK], in[MOST_RANKS * BLOCK];
} buffers_t;

static int every_collective(comm_t *comm, buffers_t *buffers)
{
    size_t rising[MOST_RANKS], own[MOST_RANKS];
    int rank = comm_rank(comm), size = comm_size(comm);
    for (int i = 0; i < size; i++) {
        rising[i] = (size_t)i + 1;
        own[i] = (size_t)rank + 1;
    }
    for (comm_collective_kind_t kind = COMM_BARRIER; kind <= COMM_SENDRECV; kind++) {
        bool is_varied = (kind >= COMM_GATHERV && kind <= COMM_ALLTOALLV) || kind == COMM_REDUCE_SCATTER;
        comm_collective_t what =
            COMM_COLLECTIVE(.kind = kind, .send = buffers->out, .recv = buffers->in, .count = is_varied ? *own : BLOCK,
                            .type = COMM_DOUBLE, .root = size - 1, .to = (rank + 1) % size,
                            .from = (rank + size - 1) % size, .recv_count = BLOCK);
        what.send_counts = is_varied ? rising : NULL;
        what.recv_counts = !is_varied ? NULL : kind == COMM_ALLTOALLV ? own : rising;
        COMM_TRY(comm_collective(comm, &what));
    }
    return COMM_OK;
}

/* Rank 0 waits for a declared sum before a barrier, and the others after it, so that it advances within theirs. */
static int sum_around_a_barrier(comm_t *comm, buffers_t *buffers)
{
    comm_request_t *sum = NULL;
    COMM_TRY(comm_declare_collective(comm,
                                     &COMM_COLLECTIVE(.kind = COMM_ALLREDUCE, .send = buffers->out, .recv = buffers->in,
                                                      .count = MOST_RANKS * BLOCK, .type = COMM_DOUBLE),
                                     &sum));
    COMM_TRY(comm_start(sum));
    if (comm_rank(comm) == 0)
        COMM_TRY(comm_wait(sum));
    COMM_TRY(comm_barrier(comm));
    COMM_TRY(comm_wait(sum));
    return comm_request_free(sum);
}

static int exchange(comm_t *comm, comm_schedule_t schedule, buffers_t *buffers)
{
    comm_grid_t *grid = NULL;
    comm_halo_t *halo = NULL;
    COMM_TRY(comm_grid_create(comm, &COMM_GRID(.ndim = 2), &grid));
    COMM_TRY(comm_halo_create(
        grid, &COMM_HALO(.local = {4, 4}, .site_bytes = 96, .corners = 2, .schedule = schedule, .name = "<a \"plan\">"),
        &halo));
    for (int i = 0; i < 3; i++) {
        COMM_TRY(comm_halo_start(halo, buffers->out));
        COMM_TRY(comm_barrier(comm));
        COMM_TRY(comm_halo_wait(halo));
    }
    COMM_TRY(comm_halo_free(halo));
    return comm_grid_free(grid);
}

static int pass_on(comm_t *comm, buffers_t *buffers, bool hangs)
{
    comm_request_t *send = NULL, *recv = NULL;
    int rank = comm_rank(comm), size = comm_size(comm);
    COMM_TRY(comm_declare_send(comm, comm_contiguous(buffers->out, 123), (rank + 1) % size, 77, &send));
    COMM_TRY(
        comm_declare_recv(comm, comm_contiguous(buffers->in, 123), (rank + size - 1) % size, hangs ? 78 : 77, &recv));
    COMM_TRY(comm_start(recv));
    COMM_TRY(comm_start(send));
    for (bool done = false; !done; usleep(100))
        COMM_TRY(comm_test(recv, &done));
    COMM_TRY(comm_wait(send));
    COMM_TRY(comm_request_free(recv));
    return comm_request_free(send);
}

static int run(comm_t *comm, void *mode)
{
    static buffers_t all[MOST_RANKS];
    if (comm_size(comm) > MOST_RANKS)
        return 1;
    buffers_t *buffers = &all[comm_rank(comm)];
    comm_t *team = NULL;
    COMM_TRY(comm_region_begin(comm, "a \"name\"\nof 100%0A \\ caf\xc3\xa9 \xff"));
    COMM_TRY(every_collective(comm, buffers));
    COMM_TRY(comm_split(comm, 0, -comm_rank(comm), &team));
    COMM_TRY(every_collective(team, buffers));
    COMM_TRY(comm_free(team));
    COMM_TRY(sum_around_a_barrier(comm, buffers));
    COMM_TRY(exchange(comm, COMM_DIRECT, buffers));
    COMM_TRY(exchange(comm, COMM_STAGED, buffers));
    for (int i = 0; strcmp(mode, "names") == 0 && comm_rank(comm) == 0 && i <= COMM_MAX_COUNTERS; i++) {
        char name[16];
        snprintf(name, sizeof name, "%d", i);
        COMM_TRY(comm_region_begin(comm, name));
        COMM_TRY(comm_region_end(comm));
    }
    for (int i = 0; strcmp(mode, "long") == 0 && i < 2000; i++)
        COMM_TRY(comm_barrier(comm));
    COMM_TRY(pass_on(comm, buffers, strcmp(mode, "hang") == 0));
    return comm_region_end(comm);
}

int main(int argc, char **argv)
{
    return comm_run(&argc, &argv, NULL, run, argc > 1 ? argv[1] : "");
}
