/* Messages whose buffers are from comm_memory_allocate, which either end may copy. */
#include "traffic.h"

#include <limits.h>
#include <string.h>
#include <unistd.h>

enum { MESSAGES = 12, TAGS = 2, GAP = 24 };

static unsigned char *buffer_of(comm_t *comm, size_t bytes, bool is_shared)
{
    void *memory = NULL;
    if (is_shared)
        OK(comm_memory_allocate(comm, bytes, &memory));
    return memset(is_shared ? memory : conformance_allocate(comm, bytes), UNTOUCHED, bytes);
}

static void give_back(comm_t *comm, void *memory, bool is_shared)
{
    if (is_shared)
        OK(comm_memory_free(comm, memory));
    else
        free(memory);
}

typedef struct {
    unsigned char *memory;
    bool is_shared;
    comm_buffer_t buffer;
    comm_request_t *request;
} end_t;

/* The buffer is contiguous, or has 8 or 64 blocks that run forward or backward with gaps between them. */
static end_t random_end(comm_t *comm, size_t bytes, uint64_t *state)
{
    size_t count = (size_t)1 << 3 * random_below(state, 3), block = bytes / count, step = block + GAP;
    end_t end = {.is_shared = random_below(state, 4)};
    end.memory = buffer_of(comm, count * step, end.is_shared);
    end.buffer = random_below(state, 2) ? comm_strided(end.memory, block, count, (ptrdiff_t)step)
                                        : comm_strided(end.memory + (count - 1) * step, block, count, -(ptrdiff_t)step);
    return end;
}

static unsigned char *block_at(const comm_buffer_t *buffer, size_t index)
{
    return (unsigned char *)buffer->base + (ptrdiff_t)index * buffer->stride;
}

static void check_received(comm_t *comm, const comm_buffer_t *buffer, uint64_t seed)
{
    unsigned char *expected = seeded_bytes(comm, buffer->block * buffer->count, seed);
    for (size_t i = 0; i < buffer->count; i++)
        CHECK(memcmp(block_at(buffer, i), expected + i * buffer->block, buffer->block) == 0 &&
                  is_untouched(block_at(buffer, i) + buffer->block, GAP),
              "block %zu of message %d, of %zu bytes, is wrong", i, (int)seed, buffer->block);
    free(expected);
}

static void write_seeded(comm_t *comm, const comm_buffer_t *buffer, uint64_t seed)
{
    unsigned char *data = seeded_bytes(comm, buffer->block * buffer->count, seed);
    for (size_t i = 0; i < buffer->count; i++)
        memcpy(block_at(buffer, i), data + i * buffer->block, buffer->block);
    free(data);
}

/* All ranks draw the same sizes and tags, but each draws its own kinds of memory, order of starts and pauses. */
static void random_round(comm_t *comm, uint64_t *common, uint64_t *own, size_t largest)
{
    const size_t sizes[] = {64, 2 * KIB, 16 * KIB, 16 * KIB, 40 * KIB, largest};
    end_t ends[2][MESSAGES];
    for (int i = 0; i < MESSAGES; i++) {
        size_t bytes = sizes[random_below(common, COUNT_OF(sizes))];
        int tag = random_below(common, TAGS);
        end_t *send = &ends[0][i], *recv = &ends[1][i];
        *send = random_end(comm, bytes, own);
        *recv = random_end(comm, bytes, own);
        write_seeded(comm, &send->buffer, (uint64_t)i);
        send->request = declared_send(comm, send->buffer, next_rank(comm), tag);
        recv->request = declared_recv(comm, recv->buffer, previous_rank(comm), tag);
    }
    await_all_ranks(comm);
    for (int started[2] = {0, 0}; started[0] + started[1] < 2 * MESSAGES;) {
        int side = started[0] == MESSAGES || (started[1] < MESSAGES && random_below(own, 2));
        comm_request_t *request = ends[side][started[side]++].request;
        OK(comm_start(request));
        bool done = false;
        for (int tests = random_below(own, 4) ? 0 : random_below(own, 300); tests && !done; tests--)
            OK(comm_test(request, &done));
    }
    for (int i = 0; i < MESSAGES; i++) {
        finish_request(comm, ends[0][i].request);
        write_seeded(comm, &ends[0][i].buffer, 99); /* a peer that read it after the wait would get these bytes */
        finish_request(comm, ends[1][i].request);
        check_received(comm, &ends[1][i].buffer, (uint64_t)i);
        for (int side = 0; side < 2; side++)
            give_back(comm, ends[side][i].memory, ends[side][i].is_shared);
    }
}

CONFORMANCE(one_copy, any_mix_of_memories_shapes_and_timings_arrives_in_order)
{
    uint64_t common = 1, own = (uint64_t)comm_rank(comm) + 2;
    for (int round = 0; round < 12; round++)
        random_round(comm, &common, &own, 130 * KIB);
}

CONFORMANCE(one_copy, large_messages_mix_with_those_of_the_backend, .ranks = 2)
{
    uint64_t common = 5, own = (uint64_t)comm_rank(comm) + 6;
    random_round(comm, &common, &own, COMM_SHM_MESSAGE_LIMIT + 64);
}

CONFORMANCE(one_copy, a_wrong_size_is_named_and_nothing_is_written_past_the_buffer, .ranks = 2)
{
    enum { BYTES = 32 * KIB };
    unsigned char *memory = buffer_of(comm, 2 * BYTES, true);
    for (int variant = 0; variant < 4; variant++) {
        size_t sent = variant & 1 ? BYTES + 8 : BYTES - 8;
        bool is_sender = comm_rank(comm) == 0, is_first = is_sender == (variant >= 2);
        memset(memory, is_sender ? 1 : UNTOUCHED, 2 * BYTES);
        comm_request_t *request = is_sender ? declared_send(comm, comm_contiguous(memory, sent), 1, 0)
                                            : declared_recv(comm, comm_contiguous(memory, BYTES), 0, 0);
        if (is_first)
            OK(comm_start(request));
        await_all_ranks(comm);
        if (!is_first)
            OK(comm_start(request));
        if (!is_sender) {
            FAILS(comm_wait(request), COMM_ERR_LENGTH, "32768");
            CHECK(is_untouched(memory + BYTES, BYTES), "bytes past the buffer were written");
        }
        finish_request(comm, request);
    }
    give_back(comm, memory, true);
}

CONFORMANCE(one_copy, an_abandoned_receive_is_not_written_and_the_next_gets_its_message, .ranks = 2)
{
    enum { BYTES = 64 * KIB };
    unsigned char *first = buffer_of(comm, BYTES, true), *second = buffer_of(comm, BYTES + GAP, true);
    comm_buffer_t buffer = comm_contiguous(second, BYTES);
    comm_request_t *request = NULL;
    if (comm_rank(comm) == 1) {
        comm_request_t *abandoned = started_recv(comm, comm_contiguous(first, BYTES), 0, 0);
        request = started_recv(comm, buffer, 0, 0);
        OK(comm_request_abandon(abandoned));
        memset(first, UNTOUCHED, BYTES); /* checking mode has poisoned it */
    }
    await_all_ranks(comm);
    if (comm_rank(comm) == 0) {
        write_seeded(comm, &buffer, 3);
        request = started_send(comm, buffer, 1, 0);
    }
    finish_request(comm, request);
    check_received(comm, &buffer, 3);
    CHECK(is_untouched(first, BYTES), "the abandoned receive's buffer was written");
    give_back(comm, first, true);
    give_back(comm, second, true);
}

/* The first receive is posted to the backend at its start, but its message takes the ring. */
CONFORMANCE(one_copy, a_large_private_message_does_not_land_in_a_shared_ones_receive, .ranks = 2)
{
    const size_t sizes[] = {COMM_SHM_MESSAGE_LIMIT + 64, COMM_SHM_MESSAGE_LIMIT + 128};
    bool is_sender = comm_rank(comm) == 0;
    comm_buffer_t buffers[2];
    comm_request_t *requests[2];
    for (int i = 0; i < 2; i++) {
        buffers[i] = comm_contiguous(buffer_of(comm, sizes[i] + GAP, is_sender && i == 0), sizes[i]);
        if (is_sender)
            write_seeded(comm, &buffers[i], (uint64_t)i);
        requests[i] = is_sender ? declared_send(comm, buffers[i], 1, 0) : started_recv(comm, buffers[i], 0, 0);
    }
    await_all_ranks(comm);
    usleep(is_sender ? 10000 : 100000); /* the receiver should read the ring only after both starts */
    for (int i = 0; is_sender && i < 2; i++)
        OK(comm_start(requests[i]));
    for (int i = 0; i < 2; i++) {
        finish_request(comm, requests[i]);
        check_received(comm, &buffers[i], (uint64_t)i);
        give_back(comm, buffers[i].base, is_sender && i == 0);
    }
}

CONFORMANCE(one_copy, a_send_too_large_to_keep_for_a_late_receiver_goes_from_a_copy, .ranks = 2)
{
    enum { LARGE = 17 << 20 };
    bool is_sender = comm_rank(comm) == 0;
    comm_buffer_t buffer = comm_contiguous(buffer_of(comm, LARGE + GAP, is_sender), LARGE);
    comm_request_t *request = NULL;
    if (is_sender) {
        write_seeded(comm, &buffer, 5);
        request = declared_send(comm, buffer, 1, 0);
        comm_route_t route;
        OK(comm_request_route(request, &route));
        bool is_offered = route.kind == COMM_ROUTE_SHM, done = false;
        OK(comm_start(request));
        while (route.kind == COMM_ROUTE_SHM && !done) {
            OK(comm_test(request, &done));
            OK(comm_request_route(request, &route));
        }
        if (is_offered) {
            OK(comm_request_skip_buffer_check(request));
            memset(buffer.base, 0, LARGE);
        }
    }
    await_all_ranks(comm);
    if (!is_sender)
        request = started_recv(comm, buffer, 0, 0);
    finish_request(comm, request);
    if (!is_sender)
        check_received(comm, &buffer, 5);
    give_back(comm, buffer.base, is_sender);
}

/* A family whose two ranks share memory, whatever the settings of this run are. */
static comm_t *family_on_one_host(comm_t *comm, comm_switch_t progress)
{
    comm_t *family = NULL;
    OK(comm_clone(comm, &COMM_OPTIONS(.shm = COMM_ON, .ranks_per_host = 2, .verify = COMM_OFF, .progress = progress),
                  &family));
    return family;
}

static comm_route_kind_t route_of(comm_t *comm, const comm_request_t *request)
{
    comm_route_t route;
    OK(comm_request_route(request, &route));
    return route.kind;
}

/* The receiver's part in the cases below. It starts only after a barrier of `comm`. */
static void receive_late(comm_t *comm, comm_t *family, size_t bytes, int tag, uint64_t seed)
{
    await_all_ranks(comm);
    if (comm_rank(comm) == 0)
        return;
    comm_buffer_t buffer = comm_contiguous(buffer_of(comm, bytes + GAP, false), bytes);
    finish_request(family, started_recv(family, buffer, 0, tag));
    check_received(comm, &buffer, seed);
    free(buffer.base);
}

static comm_request_t *started_seeded_send(comm_t *family, comm_buffer_t *buffer, bool is_shared, int tag,
                                           uint64_t seed)
{
    buffer->base = buffer_of(family, buffer->block, is_shared);
    write_seeded(family, buffer, seed);
    return started_send(family, *buffer, 1, tag);
}

/* The family is new, so the sender knows of no receive that was ever posted to the backend, and gives it the second. */
CONFORMANCE(one_copy, a_late_receive_does_not_catch_the_body_behind_its_message, .ranks = 2, .backend = "single")
{
    comm_t *family = family_on_one_host(comm, COMM_OFF);
    comm_buffer_t shared = comm_contiguous(NULL, 5 * MIB), private = comm_contiguous(NULL, 6 * MIB);
    comm_request_t *second = NULL;
    if (comm_rank(comm) == 0) {
        finish_request(family, started_seeded_send(family, &shared, true, 0, 10));
        second = started_seeded_send(family, &private, false, 0, 11);
    }
    receive_late(comm, family, shared.block, 0, 10);
    receive_late(comm, family, private.block, 0, 11);
    finish_request(family, second);
    free(private.base);
    OK(comm_memory_free(family, shared.base));
    OK(comm_finalize(family));
}

CONFORMANCE(one_copy, the_route_changes_only_when_the_progress_thread_has_made_the_copy, .ranks = 2,
            .backend = "single")
{
    comm_t *family = family_on_one_host(comm, COMM_ON);
    comm_buffer_t buffer = comm_contiguous(NULL, 17 * MIB);
    comm_request_t *send = comm_rank(comm) == 0 ? started_seeded_send(family, &buffer, true, 0, 6) : NULL;
    while (send && route_of(family, send) == COMM_ROUTE_SHM)
        usleep(100);
    if (send)
        memset((char *)buffer.base + buffer.block - KIB, 0, KIB);
    receive_late(comm, family, buffer.block, 0, 6);
    finish_request(family, send);
    OK(comm_memory_free(family, buffer.base));
    OK(comm_finalize(family));
}

/* A copy for the backend would be withdrawn with the send, after the receiver had been told to expect it. */
CONFORMANCE(one_copy, an_abandoned_offer_stays_in_shared_memory_if_it_fits, .ranks = 2, .backend = "single")
{
    comm_t *family = family_on_one_host(comm, COMM_OFF);
    comm_buffer_t buffer = comm_contiguous(NULL, 17 * MIB);
    if (comm_rank(comm) == 0)
        OK(comm_request_abandon(started_seeded_send(family, &buffer, true, 0, 7)));
    OK(comm_memory_free(family, buffer.base));
    receive_late(comm, family, buffer.block, 0, 7);
    await_all_ranks(comm);
    OK(comm_finalize(family));
}

/* The tag needs envelopes, and abandoning the second send fails the first, which MPI goes on sending. Its copy is so
 * large that freeing it would unmap it. */
CONFORMANCE(one_copy, a_copy_stays_while_the_backend_may_read_it, .ranks = 2, .backend = "mpi")
{
    comm_t *family = family_on_one_host(comm, COMM_OFF);
    comm_buffer_t shared = comm_contiguous(NULL, 33 * MIB), private = comm_contiguous(NULL, 5 * MIB);
    if (comm_rank(comm) == 0) {
        comm_request_t *send = started_seeded_send(family, &shared, true, INT_MAX, 8);
        for (bool done = false; route_of(family, send) == COMM_ROUTE_SHM;)
            OK(comm_test(send, &done));
        FAILS(comm_request_abandon(started_seeded_send(family, &private, false, INT_MAX, 9)), COMM_ERR_IN_USE,
              "can't withdraw");
        FAILS(comm_wait(send), COMM_ERR_PEER, "send of");
        OK(comm_request_free(send));
    }
    receive_late(comm, family, shared.block, INT_MAX, 8);
    receive_late(comm, family, private.block, INT_MAX, 9);
    await_all_ranks(comm);
    free(private.base);
    OK(comm_memory_free(family, shared.base));
    OK(comm_finalize(family));
}
