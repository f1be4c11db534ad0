/* What QUDA does that needs care, ported as docs/porting.md says. */
#include "traffic.h"

/* QUDA sends a CUDA IPC handle to a longer receive. It frees some sends after a barrier, without waiting for them. */
CONFORMANCE(porting, a_short_send_that_is_never_waited_for)
{
    enum { SENT = 64, ROOM = 768 };
    unsigned char *out = seeded_bytes(comm, SENT, (uint64_t)comm_rank(comm)), in[ROOM];
    unsigned char *expected = seeded_bytes(comm, SENT, (uint64_t)previous_rank(comm));
    memset(in, UNTOUCHED, sizeof in);
    comm_request_t *recv = declared_recv(comm, VALUE(in), previous_rank(comm), 0);
    OK(comm_request_allow_short(recv));
    OK(comm_start(recv));
    comm_request_t *send = started_send(comm, comm_contiguous(out, SENT), next_rank(comm), 0);
    OK(comm_wait(recv));
    CHECK(memcmp(in, expected, SENT) == 0 && is_untouched(in + SENT, ROOM - SENT), "wrong bytes arrived");
    OK(comm_barrier(comm));
    free(out);
    OK(comm_request_abandon(send));
    OK(comm_request_abandon(recv));
    free(expected);
}

typedef struct {
    double diff, ref;
} deviation_t;

static void keep_larger(void *left, const void *right, size_t count, void *unused)
{
    (void)unused;
    deviation_t *kept = left;
    const deviation_t *other = right;
    for (size_t i = 0; i < count; i++)
        if (other[i].diff > kept[i].diff)
            kept[i] = other[i];
}

CONFORMANCE(porting, the_largest_deviation_keeps_its_reference)
{
    int rank = comm_rank(comm), last = comm_size(comm) - 1;
    deviation_t data[] = {{rank, 100 - rank}, {-rank, 200 + rank}};
    OK(comm_collective(comm, &COMM_COLLECTIVE(.kind = COMM_ALLREDUCE, .send = data, .recv = data, .count = 2,
                                              .op = COMM_USER_OP, .user = {keep_larger, NULL, sizeof *data})));
    CHECK(data[0].diff == last && data[0].ref == 100 - last, "%g of %g", data[0].diff, data[0].ref);
    CHECK(data[1].diff == 0 && data[1].ref == 200, "%g of %g", data[1].diff, data[1].ref);
}
