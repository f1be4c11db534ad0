/* Matching and the states of requests. */
#include "traffic.h"

#include <limits.h>
#include <sched.h>

CONFORMANCE(message, handles_restart_with_fresh_data)
{
    int sent = -1;
    int received = -1;
    comm_request_t *send = declared_send(comm, VALUE(sent), next_rank(comm), 0);
    comm_request_t *recv = declared_recv(comm, VALUE(received), previous_rank(comm), 0);
    for (int round = 0; round < 50; round++) {
        sent = 1000 * round + comm_rank(comm);
        OK(comm_start(round % 2 ? send : recv));
        OK(comm_start(round % 2 ? recv : send));
        OK(comm_wait(round % 3 ? send : recv));
        OK(comm_wait(round % 3 ? recv : send));
        CHECK(received == 1000 * round + previous_rank(comm), "round %d brought %d", round, received);
    }
    OK(comm_request_free(send));
    OK(comm_request_free(recv));
}

CONFORMANCE(message, every_rank_reaches_every_rank)
{
    struct link {
        int sent, received;
        comm_request_t *send, *recv;
    } *links = conformance_allocate(comm, (size_t)comm_size(comm) * sizeof *links);
    for (int peer = 0; peer < comm_size(comm); peer++) {
        links[peer].sent = 1000 * comm_rank(comm) + peer;
        links[peer].send = started_send(comm, VALUE(links[peer].sent), peer, 1);
    }
    for (int peer = comm_size(comm) - 1; peer >= 0; peer--)
        links[peer].recv = started_recv(comm, VALUE(links[peer].received), peer, 1);
    for (int peer = 0; peer < comm_size(comm); peer++) {
        finish_request(comm, links[peer].recv);
        finish_request(comm, links[peer].send);
        CHECK(links[peer].received == 1000 * peer + comm_rank(comm), "rank %d sent %d", peer, links[peer].received);
    }
    free(links);
}

/* Starts a send per tag, and then takes them one by one from the last. */
static void receive_in_reverse(comm_t *comm, const int *tags, int count)
{
    comm_request_t **sends = conformance_allocate(comm, (size_t)count * sizeof(comm_request_t *));
    int last = comm_size(comm) - 1;
    for (int i = 0; comm_rank(comm) == 0 && i < count; i++)
        sends[i] = started_send(comm, VALUE(tags[i]), last, tags[i]);
    for (int i = count - 1; comm_rank(comm) == last && i >= 0; i--) {
        int received = -1;
        finish_request(comm, started_recv(comm, VALUE(received), 0, tags[i]));
        CHECK(received == tags[i], "tag %d brought the message of tag %d", tags[i], received);
    }
    for (int i = 0; i < count; i++)
        finish_request(comm, sends[i]);
    free(sends);
}

CONFORMANCE(message, tags_that_differ_in_any_bit_are_kept_apart)
{
    int tags[64] = {0, INT_MAX};
    int count = 2;
    for (int bit = 0; bit < 31; bit++) {
        tags[count++] = 1 << bit;
        if (bit > 1)
            tags[count++] = (1 << bit) - 1;
    }
    receive_in_reverse(comm, tags, count);
}

CONFORMANCE(message, thousands_in_flight_received_in_reverse)
{
    int tags[2000];
    for (int i = 0; i < COUNT_OF(tags); i++)
        tags[i] = i;
    receive_in_reverse(comm, tags, COUNT_OF(tags));
}

/* The sizes take different protocols and routes, and the small ones must not overtake. */
CONFORMANCE(message, one_tag_keeps_its_order_across_sizes)
{
    static const size_t sizes[] = {COMM_SHM_MESSAGE_LIMIT + 1, 8, 300 * KIB, 0, 5000, 8, 64 * KIB, 8};
    enum { COUNT = COUNT_OF(sizes) };
    int last = comm_size(comm) - 1;
    if (comm_rank(comm) != 0 && comm_rank(comm) != last)
        return;
    unsigned char *source = seeded_bytes(comm, sizes[0] + COUNT, 1);
    comm_request_t *sends[COUNT] = {0};
    for (int i = 0; comm_rank(comm) == 0 && i < COUNT; i++)
        sends[i] = started_send(comm, comm_contiguous(source + i, sizes[i]), last, 2);
    if (comm_rank(comm) == last) {
        unsigned char *targets[COUNT];
        comm_request_t *recvs[COUNT];
        for (int i = 0; i < COUNT; i++) {
            targets[i] = conformance_allocate(comm, sizes[i]);
            recvs[i] = started_recv(comm, comm_contiguous(targets[i], sizes[i]), 0, 2);
        }
        for (int i = COUNT - 1; i >= 0; i--) {
            finish_request(comm, recvs[i]);
            CHECK(memcmp(targets[i], source + i, sizes[i]) == 0, "message %d is wrong", i);
            free(targets[i]);
        }
    }
    for (int i = 0; i < COUNT; i++)
        finish_request(comm, sends[i]);
    free(source);
}

CONFORMANCE(message, no_rank_moves_nothing)
{
    int value = 7;
    comm_request_t *recv = started_recv(comm, VALUE(value), COMM_NO_RANK, 0);
    comm_route_t route;
    OK(comm_request_route(recv, &route));
    CHECK(route.kind == COMM_ROUTE_NONE, "the route is %s", comm_route_name(route.kind));
    finish_request(comm, recv);
    CHECK(value == 7, "the buffer became %d", value);
    finish_request(comm, started_send(comm, VALUE(value), COMM_NO_RANK, 0));
}

CONFORMANCE(message, testing_alone_completes_a_message)
{
    size_t bytes = 100 * KIB;
    unsigned char *sent = seeded_bytes(comm, bytes, (uint64_t)comm_rank(comm));
    unsigned char *expected = seeded_bytes(comm, bytes, (uint64_t)previous_rank(comm));
    unsigned char *received = conformance_allocate(comm, bytes);
    comm_request_t *recv = declared_recv(comm, comm_contiguous(received, bytes), previous_rank(comm), 3);
    bool done = false;
    OK(comm_test(recv, &done));
    CHECK(done, "a request that isn't started is not complete");
    OK(comm_wait(recv));

    OK(comm_start(recv));
    OK(comm_test(recv, &done));
    CHECK(!done, "complete before the send");
    await_all_ranks(comm);
    comm_request_t *send = started_send(comm, comm_contiguous(sent, bytes), next_rank(comm), 3);
    while (!done) {
        sched_yield();
        OK(comm_test(recv, &done));
    }
    CHECK(memcmp(received, expected, bytes) == 0, "wrong data");
    OK(comm_request_free(recv));
    finish_request(comm, send);
    free(sent);
    free(expected);
    free(received);
}

CONFORMANCE(message, a_started_request_refuses_start_free_and_rebind)
{
    int received = -1;
    int other = -1;
    comm_request_t *recv = started_recv(comm, VALUE(received), previous_rank(comm), 4);
    FAILS(comm_start(recv), COMM_ERR_STATE, "comm_start");
    FAILS(comm_request_free(recv), COMM_ERR_STATE, "comm_request_free");
    FAILS(comm_request_rebind(recv, &other), COMM_ERR_STATE, "comm_request_rebind");
    await_all_ranks(comm);

    int sent = comm_rank(comm);
    comm_request_t *send = started_send(comm, VALUE(sent), next_rank(comm), 4);
    FAILS(comm_start(send), COMM_ERR_STATE, "comm_start");
    FAILS(comm_request_free(send), COMM_ERR_STATE, "comm_request_free");
    finish_request(comm, recv);
    finish_request(comm, send);
    CHECK(received == previous_rank(comm) && other == -1, "received %d, and %d elsewhere", received, other);
    CHECK(pass_round(comm, -5, 4) == -5, "a refused start sent a message");
}

CONFORMANCE(message, rebind_moves_both_ends)
{
    int sent[3][3];
    int received[3][3] = {{0}};
    comm_request_t *send =
        declared_send(comm, comm_strided(sent[0], sizeof(int), 2, 2 * sizeof(int)), next_rank(comm), 5);
    comm_request_t *recv = declared_recv(comm, comm_contiguous(received[0], 2 * sizeof(int)), previous_rank(comm), 5);
    for (int row = 0; row < 3; row++) {
        for (int column = 0; column < 3; column++)
            sent[row][column] = 10 * row + column + 1;
        OK(comm_request_rebind(send, sent[row]));
        OK(comm_request_rebind(recv, received[2 - row]));
        OK(comm_start(send));
        OK(comm_start(recv));
        OK(comm_wait(send));
        OK(comm_wait(recv));
    }
    CHECK(memcmp(received, (int[3][3]){{21, 23, 0}, {11, 13, 0}, {1, 3, 0}}, sizeof received) == 0, "wrong data");
    FAILS(comm_request_rebind(recv, NULL), COMM_ERR_ARGUMENT, "comm_request_rebind");
    OK(comm_request_free(send));
    OK(comm_request_free(recv));
}

CONFORMANCE(message, groups_nest_and_start_in_order)
{
    int sent[2];
    int received[2];
    comm_request_t *sends[2];
    comm_request_t *recvs[2];
    for (int i = 0; i < 2; i++) {
        sends[i] = declared_send(comm, VALUE(sent[i]), next_rank(comm), 6);
        recvs[i] = declared_recv(comm, VALUE(received[i]), previous_rank(comm), 6);
    }
    comm_request_t *inner;
    comm_request_t *outer;
    OK(comm_declare_group(comm, sends, 2, &inner));
    OK(comm_declare_group(comm, (comm_request_t *[]){recvs[1], inner, recvs[0]}, 3, &outer));
    for (int round = 0; round < 3; round++) {
        sent[0] = round;
        sent[1] = 100 + round;
        OK(comm_start(outer));
        FAILS(comm_start(outer), COMM_ERR_STATE, "comm_start");
        FAILS(comm_start(sends[0]), COMM_ERR_STATE, "comm_start");
        FAILS(comm_request_free(outer), COMM_ERR_STATE, "comm_request_free");
        if (round == 1)
            OK(comm_wait(recvs[0]));
        bool done = false;
        while (round == 2 && !done && sched_yield() == 0)
            OK(comm_test(outer, &done));
        OK(comm_wait(outer));
        CHECK(received[1] == round && received[0] == 100 + round, "received %d, %d", received[0], received[1]);
    }

    /* A member works alone, and a group that it keeps from starting starts nothing. */
    sent[0] = 42;
    OK(comm_start(recvs[0]));
    FAILS(comm_start(outer), COMM_ERR_STATE, "comm_start");
    OK(comm_start(sends[0]));
    OK(comm_wait(recvs[0]));
    OK(comm_wait(sends[0]));
    CHECK(received[0] == 42, "received %d", received[0]);

    FAILS(comm_request_free(inner), COMM_ERR_STATE, "group");
    OK(comm_request_free(outer));
    FAILS(comm_request_free(sends[0]), COMM_ERR_STATE, "group");
    OK(comm_request_free(inner));
    for (int i = 0; i < 2; i++) {
        OK(comm_request_free(sends[i]));
        OK(comm_request_free(recvs[i]));
    }
}

CONFORMANCE(message, an_empty_group_completes)
{
    comm_request_t *group;
    OK(comm_declare_group(comm, NULL, 0, &group));
    OK(comm_start(group));
    finish_request(comm, group);
}

CONFORMANCE(message, bad_arguments_are_named)
{
    char data[16];
    comm_buffer_t good = comm_contiguous(data, sizeof data);
    comm_request_t *request;
    for (int is_send = 0; is_send < 2; is_send++) {
        int (*declare)(comm_t *, comm_buffer_t, int, int, comm_request_t **) =
            is_send ? comm_declare_send : comm_declare_recv;
        const char *call = is_send ? "comm_declare_send" : "comm_declare_recv";
        FAILS(declare(NULL, good, 0, 0, &request), COMM_ERR_ARGUMENT, call);
        FAILS(declare(comm, good, 0, 0, NULL), COMM_ERR_ARGUMENT, call);
        FAILS(declare(comm, good, comm_size(comm), 0, &request), COMM_ERR_ARGUMENT, call);
        CHECK(error_names(comm_size(comm)) && error_names(comm_rank(comm)), "%s", comm_error());
        FAILS(declare(comm, good, -7, 0, &request), COMM_ERR_ARGUMENT, "-7");
        FAILS(declare(comm, good, 0, -3, &request), COMM_ERR_ARGUMENT, "-3");
        FAILS(declare(comm, comm_contiguous(NULL, 8), 0, 0, &request), COMM_ERR_ARGUMENT, "NULL");
        FAILS(declare(comm, comm_strided(data, SIZE_MAX / 2, 4, 8), 0, 0, &request), COMM_ERR_ARGUMENT, call);
        FAILS(declare(comm, comm_strided(data, 1, 5, PTRDIFF_MAX / 2), 0, 0, &request), COMM_ERR_ARGUMENT, call);
        FAILS(declare(comm, comm_strided(data, 1, 3, PTRDIFF_MIN), 0, 0, &request), COMM_ERR_ARGUMENT, call);
    }
    bool done;
    size_t bytes;
    FAILS(comm_start(NULL), COMM_ERR_ARGUMENT, "comm_start");
    FAILS(comm_wait(NULL), COMM_ERR_ARGUMENT, "comm_wait");
    FAILS(comm_test(NULL, &done), COMM_ERR_ARGUMENT, "comm_test");
    OK(comm_request_free(NULL));

    comm_request_t *send = declared_send(comm, good, 0, 0);
    FAILS(comm_test(send, NULL), COMM_ERR_ARGUMENT, "comm_test");
    FAILS(comm_request_allow_short(send), COMM_ERR_ARGUMENT, "comm_request_allow_short");
    FAILS(comm_request_received(send, &bytes), COMM_ERR_ARGUMENT, "comm_request_received");
    FAILS(comm_declare_group(comm, &send, -1, &request), COMM_ERR_ARGUMENT, "-1");
    FAILS(comm_declare_group(comm, (comm_request_t *[]){send, NULL}, 2, &request), COMM_ERR_ARGUMENT, "NULL");
    FAILS(comm_declare_group(comm, (comm_request_t *[]){send, send}, 2, &request), COMM_ERR_ARGUMENT, "twice");
    OK(comm_request_free(send));
}
