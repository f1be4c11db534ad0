/* Sizes and shapes of buffers. Rank 0 sends to the last rank, which on one rank is itself. */
#include "traffic.h"

enum { TAG = 77, GUARD = 64, LARGEST = COMM_SHM_MESSAGE_LIMIT + 8 };

/* Either side of each size at which a route changes its protocol. */
static const size_t sizes[] = {
    0, 8, 33, 4 * KIB, 16 * KIB - 1, 16 * KIB, 16 * KIB + 1, 64 * KIB - 1, 64 * KIB, 64 * KIB + 1, MIB, LARGEST};

typedef struct {
    comm_t *comm;
    int last;
    bool sends, receives;
    unsigned char *source; /* the same on both ends */
    unsigned char *target; /* GUARD bytes into its allocation */
    size_t round;          /* the offset in `source`, so that stale data shows */
} pair_t;

static bool join_pair(comm_t *comm, size_t capacity, pair_t *pair)
{
    int last = comm_size(comm) - 1;
    *pair = (pair_t){.comm = comm, .last = last, .sends = comm_rank(comm) == 0, .receives = comm_rank(comm) == last};
    if (!pair->sends && !pair->receives)
        return false;
    pair->source = seeded_bytes(comm, capacity + KIB, 9);
    pair->target = (unsigned char *)conformance_allocate(comm, capacity + 2 * GUARD) + GUARD;
    return true;
}

static void leave_pair(pair_t *pair)
{
    free(pair->source);
    free(pair->target - GUARD);
}

/* Starts both ends. Rounds take turns in which end comes first; a message of another tag tells the second. */
static comm_request_t *start_both(pair_t *pair, comm_buffer_t source, comm_request_t *recv)
{
    comm_t *comm = pair->comm;
    comm_buffer_t nothing = comm_contiguous(NULL, 0);
    bool send_first = pair->round % 2;
    comm_request_t *send = pair->sends ? declared_send(comm, source, pair->last, TAG) : NULL;
    comm_request_t *first = send_first ? send : recv;
    comm_request_t *second = send_first ? recv : send;
    comm_request_t *signal = NULL;
    if (first) {
        OK(comm_start(first));
        signal = started_send(comm, nothing, send_first ? pair->last : 0, TAG + 1);
    }
    if (second) {
        finish_request(comm, started_recv(comm, nothing, send_first ? 0 : pair->last, TAG + 1));
        OK(comm_start(second));
    }
    finish_request(comm, signal);
    return send;
}

static void check_length_error(comm_t *comm, comm_request_t *recv, size_t sent, size_t expected)
{
    FAILS(comm_wait(recv), COMM_ERR_LENGTH, "rank 0");
    CHECK(error_names(TAG) && error_names((long long)expected), "%s", comm_error());
    /* MPI doesn't tell the size of a message that it has truncated. */
    comm_route_t route;
    OK(comm_request_route(recv, &route));
    bool may_be_unknown = sent > expected && route.kind == COMM_ROUTE_BACKEND;
    CHECK(error_names((long long)sent) || (may_be_unknown && strstr(comm_error(), "more")), "%zu sent: %s", sent,
          comm_error());
}

static void transfer(pair_t *pair, size_t sent, size_t expected, bool allow_short)
{
    comm_t *comm = pair->comm;
    const unsigned char *data = pair->source + ++pair->round % KIB;
    comm_request_t *recv = NULL;
    if (pair->receives) {
        memset(pair->target - GUARD, UNTOUCHED, expected + 2 * GUARD);
        recv = declared_recv(comm, comm_contiguous(pair->target, expected), 0, TAG);
        if (allow_short)
            OK(comm_request_allow_short(recv));
    }
    comm_request_t *send = start_both(pair, comm_contiguous(data, sent), recv);
    if (recv && (sent == expected || (allow_short && sent < expected))) {
        size_t received;
        OK(comm_wait(recv));
        OK(comm_request_received(recv, &received));
        CHECK(received == sent && memcmp(pair->target, data, sent) == 0, "%zu of %zu bytes, or wrong ones", received,
              sent);
        CHECK(is_untouched(pair->target + sent, expected - sent), "%zu bytes changed the rest of %zu", sent, expected);
    } else if (recv) {
        check_length_error(comm, recv, sent, expected);
    }
    CHECK(!recv || (is_untouched(pair->target - GUARD, GUARD) && is_untouched(pair->target + expected, GUARD)),
          "%zu bytes were written outside a buffer of %zu", sent, expected);
    OK(comm_request_free(recv));
    finish_request(comm, send);
}

CONFORMANCE(message, every_size_arrives)
{
    pair_t pair;
    if (!join_pair(comm, LARGEST, &pair))
        return;
    for (size_t bytes = 0; bytes < 130; bytes++)
        transfer(&pair, bytes, bytes, false);
    for (size_t bytes = 256; bytes <= 128 * KIB; bytes *= 2)
        for (size_t near = bytes - 1; near <= bytes + 1; near++)
            transfer(&pair, near, near, false);
    for (size_t bytes = COMM_SHM_MESSAGE_LIMIT; bytes <= COMM_SHM_MESSAGE_LIMIT + 1; bytes++) {
        transfer(&pair, bytes, bytes, false);
        transfer(&pair, bytes, bytes, false);
    }
    leave_pair(&pair);
}

static void try_unequal_sizes(comm_t *comm, bool allow_short)
{
    pair_t pair;
    if (!join_pair(comm, LARGEST + 8, &pair))
        return;
    for (int i = 0; i < COUNT_OF(sizes); i++) {
        for (int j = 0; j < COUNT_OF(sizes); j++) {
            /* In the place of equal sizes, two that differ by little. */
            transfer(&pair, sizes[i] + (i == j ? 8 : 0), sizes[j], allow_short);
            size_t next = j == i ? sizes[j] : sizes[(i + j) % 8];
            transfer(&pair, next, next, false);
            pair.round += (size_t)(i + j) % 3 != 0;
        }
    }
    leave_pair(&pair);
}

CONFORMANCE(message, unequal_sizes_fail_and_the_tag_works_on)
{
    try_unequal_sizes(comm, false);
}

CONFORMANCE(message, short_receives_take_less_but_never_more)
{
    try_unequal_sizes(comm, true);
}

typedef struct {
    size_t block;
    ptrdiff_t stride;
} shape_t;

/* A buffer of that shape whose lowest byte is at `memory`. */
static comm_buffer_t lay_out(unsigned char *memory, size_t bytes, shape_t shape)
{
    if (shape.block == 0)
        return comm_contiguous(memory, bytes);
    size_t count = bytes / shape.block;
    return comm_strided(memory + (shape.stride < 0 ? (size_t)-shape.stride * (count - 1) : 0), shape.block, count,
                        shape.stride);
}

static unsigned char *byte_of(comm_buffer_t buffer, size_t index)
{
    return (unsigned char *)buffer.base + (ptrdiff_t)(index / buffer.block) * buffer.stride + index % buffer.block;
}

/* `room` is the size of the receive, which may exceed that of the message. No stride is over twice its block. */
static void transfer_shaped(pair_t *pair, size_t bytes, size_t room, shape_t from, shape_t to)
{
    comm_t *comm = pair->comm;
    comm_buffer_t source = lay_out(pair->source + ++pair->round % KIB, bytes, from);
    comm_buffer_t target = lay_out(pair->target, room, to);
    comm_request_t *recv = NULL;
    if (pair->receives) {
        memset(pair->target - GUARD, UNTOUCHED, 2 * room + 2 * GUARD);
        recv = declared_recv(comm, target, 0, TAG);
        if (room > bytes)
            OK(comm_request_allow_short(recv));
    }
    finish_request(comm, start_both(pair, source, recv));
    if (!recv)
        return;
    finish_request(comm, recv);
    for (size_t at = 0, run; at < bytes; at += run) {
        run = source.block - at % source.block;
        if (run > target.block - at % target.block)
            run = target.block - at % target.block;
        CHECK(memcmp(byte_of(target, at), byte_of(source, at), run) == 0,
              "byte %zu of %zu, from blocks of %zu every %td to %zu every %td", at, bytes, from.block, from.stride,
              to.block, to.stride);
        memset(byte_of(target, at), UNTOUCHED, run);
    }
    CHECK(is_untouched(pair->target - GUARD, 2 * room + 2 * GUARD), "a gap between blocks of %zu was written",
          to.block);
}

CONFORMANCE(message, unlike_strides_on_the_two_sides)
{
    static const shape_t shapes[] = {{0, 0}, {1, 2}, {3, -5}, {8, 16}, {16, -16}, {24, 24}, {48, 96}, {96, -101}};
    pair_t pair;
    if (!join_pair(comm, 2 * 4800, &pair))
        return;
    for (int from = 0; from < COUNT_OF(shapes); from++) {
        for (int to = 0; to < COUNT_OF(shapes); to++) {
            transfer_shaped(&pair, 96, 96, shapes[from], shapes[to]);
            transfer_shaped(&pair, 4800, 4800, shapes[from], shapes[to]);
            transfer_shaped(&pair, 192, 960, shapes[from], shapes[to]);
        }
        transfer_shaped(&pair, 100, 960, shapes[0], shapes[from]);
        transfer_shaped(&pair, 960, 960, (shape_t){32, 0}, shapes[from]);
    }
    leave_pair(&pair);
}

CONFORMANCE(message, large_strided_messages_cross_fragments_in_mid_block)
{
    static const shape_t shapes[] = {{0, 0}, {1000, 1024}, {700, -703}, {70000, 70001}};
    enum { SOME = 3 * 70000, MANY = 60 * 70000 };
    _Static_assert((size_t)MANY > COMM_SHM_MESSAGE_LIMIT, "the larger size must take the backend");
    pair_t pair;
    if (!join_pair(comm, 2 * MANY, &pair))
        return;
    for (int from = 0; from < COUNT_OF(shapes); from++) {
        for (int to = 0; to < COUNT_OF(shapes); to++)
            transfer_shaped(&pair, SOME, SOME, shapes[from], shapes[to]);
        transfer_shaped(&pair, MANY, MANY, shapes[from], shapes[(from + 1) % COUNT_OF(shapes)]);
    }
    leave_pair(&pair);
}

/* Open MPI's datatypes take a stride of -1 to mean that there is none. */
CONFORMANCE(message, sent_blocks_may_overlap_and_run_backwards)
{
    enum { BYTES = 24 };
    pair_t pair;
    if (!join_pair(comm, 16 * BYTES, &pair))
        return;
    for (size_t block = 1; block <= 4; block++)
        for (ptrdiff_t stride = -5; stride <= 5; stride++)
            transfer_shaped(&pair, BYTES, BYTES, (shape_t){block, stride}, (shape_t){0, 0});
    leave_pair(&pair);
}
