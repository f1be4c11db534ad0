#include "cases.h"

#include <time.h>

/* A handle on plain memory, with the description that the real QMP needs for as long as the handle lives. */
typedef struct {
    QMP_msgmem_t memory;
    QMP_msghandle_t handle;
} end_t;

enum { BY_NODE = -1 };

/* If the axis is BY_NODE, a send goes to the next node and a receive is from the previous one. */
static end_t declare(bool is_send, void *data, size_t bytes, int axis, int sign)
{
    QMP_msgmem_t memory = QMP_declare_msgmem(data, bytes);
    if (axis == BY_NODE)
        return (end_t){memory,
                       is_send ? QMP_declare_send_to(memory, next, 0) : QMP_declare_receive_from(memory, previous, 0)};
    return (end_t){memory, (is_send ? QMP_declare_send_relative : QMP_declare_receive_relative)(memory, axis, sign, 0)};
}

static void wait_and_free(end_t *ends, int count)
{
    for (int i = 0; i < count; i++) {
        OK(QMP_wait(ends[i].handle));
        QMP_free_msghandle(ends[i].handle);
        QMP_free_msgmem(ends[i].memory);
    }
}

CASE(sizes_and_short_sends, ANY_QMP)
{
    static const size_t sizes[] = {0, 1, 40, 5000, 300000, (4 << 20) + 8};
    for (size_t i = 0; i < 2 * sizeof sizes / sizeof *sizes; i++) {
        size_t bytes = sizes[i / 2], room = bytes + i % 2 * 100;
        unsigned char *out = patterned(bytes, node), *in = patterned(room, 99);
        pass_on(QMP_declare_msgmem(out, bytes), QMP_declare_msgmem(in, room));
        CHECK(has_pattern(in, bytes, previous));
        for (size_t at = bytes; at < room; at++)
            CHECK(in[at] == pattern_at(at, 99));
        free(out);
        free(in);
    }
}

/* On a ring, all three queues can join the same two nodes. */
CASE(three_queues_in_start_order, ANY_QMP)
{
    OK(QMP_declare_logical_topology((int[]){nodes, 1, 1}, 3));
    int out[6], in[6];
    end_t ends[12];
    for (int i = 5; i >= 0; i--) {
        int queue = i / 2, axis = queue ? 0 : BY_NODE, sign = queue == 1 ? 1 : -1;
        out[i] = 10 * node + i;
        ends[i] = declare(true, &out[i], sizeof(int), axis, sign);
        ends[6 + i] = declare(false, &in[i], sizeof(int), axis, -sign);
    }
    for (int i = 0; i < 6; i++)
        OK(QMP_start(ends[i].handle));
    for (int i = 11; i >= 6; i--)
        OK(QMP_start(ends[i].handle));
    wait_and_free(ends, 12);
    for (int i = 0; i < 6; i++)
        CHECK(in[i] == 10 * (i < 4 ? previous : next) + (i ^ 1));
}

/* Within a host these sends take different routes, and each receive has room for any of them. */
CASE(large_and_small_keep_their_order, ANY_QMP)
{
    enum { ROOM = (4 << 20) + 8, COUNT = 3 };
    static const size_t sizes[COUNT] = {40, ROOM, 5000};
    unsigned char *out[COUNT], *in[COUNT];
    end_t ends[2 * COUNT];
    for (int i = 0; i < COUNT; i++) {
        out[i] = patterned(sizes[i], node + i);
        in[i] = calloc(ROOM, 1);
        CHECK(in[i]);
        ends[i] = declare(true, out[i], sizes[i], BY_NODE, 0);
        ends[COUNT + i] = declare(false, in[i], ROOM, BY_NODE, 0);
    }
    for (int i = 0; i < 2 * COUNT; i++)
        OK(QMP_start(ends[i].handle));
    wait_and_free(ends, 2 * COUNT);
    for (int i = 0; i < COUNT; i++) {
        CHECK(has_pattern(in[i], sizes[i], previous + i));
        free(out[i]);
        free(in[i]);
    }
}

/* libqmp reports a large send as complete after 50 ms of waiting. Time spent computing must not count towards that. */
CASE(computing_gives_up_no_send, ANY_QMP)
{
    enum { BYTES = (64 << 20) + 8 }; /* a shorter one can really complete, through shared memory */
    if (nodes == 1)
        return;
    unsigned char *out = calloc(2, BYTES);
    CHECK(out);
    end_t ends[] = {declare(true, out, BYTES, BY_NODE, 0), declare(false, out + BYTES, BYTES, BY_NODE, 0)};
    OK(QMP_start(ends[0].handle));
    nanosleep(&(struct timespec){.tv_nsec = 60000000}, NULL);
    CHECK(!QMP_is_complete(ends[0].handle));
    OK(QMP_barrier());
    OK(QMP_start(ends[1].handle));
    wait_and_free(ends, 2);
    free(out);
}

CASE(axes_share_a_queue, ANY_QMP)
{
    OK(QMP_declare_logical_topology((int[]){nodes, 1, 1}, 3));
    int out[] = {1, 2}, in[] = {0, 0};
    end_t ends[] = {declare(false, &in[1], sizeof(int), 2, -1), declare(false, &in[0], sizeof(int), 1, -1),
                    declare(true, &out[0], sizeof(int), 1, 1), declare(true, &out[1], sizeof(int), 2, 1)};
    for (int i = 0; i < 4; i++)
        OK(QMP_start(ends[i].handle));
    wait_and_free(ends, 4);
    CHECK(in[0] == 2 && in[1] == 1);
}

CASE(restart_test_and_change_address, ANY_QMP)
{
    int out[4], in[4] = {-1, -1, -1, -1};
    end_t ends[] = {declare(false, in, sizeof(int), BY_NODE, 0), declare(true, out, sizeof(int), BY_NODE, 0)};
    CHECK(QMP_is_complete(ends[0].handle));
    for (int i = 0; i < 4; i++) {
        out[i] = 10 * node + i;
        OK(QMP_change_address(ends[0].handle, &in[3 - i]));
        OK(QMP_change_address(ends[1].handle, &out[i]));
        OK(QMP_clear_to_send(ends[0].handle, QMP_CTS_READY));
        OK(QMP_start(ends[0].handle));
        CHECK(!QMP_is_complete(ends[0].handle));
        OK(QMP_barrier());
        OK(QMP_start(ends[1].handle));
        while (!QMP_is_complete(ends[0].handle))
            ;
        CHECK(in[3 - i] == 10 * previous + i);
        OK(QMP_wait(ends[1].handle));
    }
    OK(QMP_get_error_number(ends[0].handle));
    CHECK(strcmp(QMP_get_error_string(ends[0].handle), QMP_error_string(QMP_SUCCESS)) == 0);
    wait_and_free(ends, 2);
}

static void exchange_multiple(bool change_addresses)
{
    OK(QMP_declare_logical_topology(&nodes, 1));
    int out[] = {node, node + 100}, in[4] = {-1, -1, -1, -1};
    end_t ends[] = {declare(false, &in[0], sizeof(int), 0, -1), declare(true, &out[0], sizeof(int), 0, 1),
                    declare(false, &in[1], sizeof(int), 0, 1), declare(true, &out[1], sizeof(int), 0, -1)};
    QMP_msghandle_t pair = QMP_declare_send_recv_pairs((QMP_msghandle_t[]){ends[0].handle, ends[1].handle}, 2);
    QMP_msghandle_t all = QMP_declare_multiple((QMP_msghandle_t[]){pair, ends[2].handle, ends[3].handle}, 3);
    OK(QMP_start(all));
    OK(QMP_wait(all));
    CHECK(in[0] == previous && in[1] == next + 100);
    if (change_addresses) {
        OK(QMP_change_address_multiple(all, (void *[]){&in[2], &out[1], &in[1], &out[0]}, 4));
        OK(QMP_change_address(ends[2].handle, &in[3]));
    }
    out[0] += 1000;
    OK(QMP_start(all));
    while (!QMP_is_complete(all))
        ;
    CHECK(change_addresses ? in[0] == previous && in[2] == previous + 100 && in[3] == next + 1000
                           : in[0] == previous + 1000 && in[2] == -1);
    QMP_free_msghandle(all);
    for (int i = 0; i < 4; i++)
        QMP_free_msgmem(ends[i].memory);
}

CASE(nested_multiples, ANY_QMP)
{
    exchange_multiple(false);
}

CASE(change_addresses_of_a_multiple, DIFFERENCE)
{
    exchange_multiple(true);
}

CASE(freed_send_arrives, ANY_QMP)
{
    enum { BYTES = 5 << 20 };
    unsigned char *out = patterned(BYTES, node), *in = patterned(BYTES, 99);
    end_t send = declare(true, out, BYTES, BY_NODE, 0), recv = declare(false, in, BYTES, BY_NODE, 0);
    OK(QMP_start(send.handle));
    QMP_free_msghandle(send.handle);
    OK(QMP_barrier());
    OK(QMP_start(recv.handle));
    wait_and_free(&recv, 1);
    CHECK(has_pattern(in, BYTES, previous));
    OK(QMP_barrier());
    QMP_free_msgmem(send.memory);
    free(out);
    free(in);
}

CASE(handles_outlive_their_communicator, ANY_QMP)
{
    QMP_comm_t outer = NULL, reversed = NULL;
    OK(QMP_comm_split(QMP_comm_get_default(), 0, 0, &outer));
    OK(QMP_comm_split(outer, 0, -node, &reversed));
    OK(QMP_comm_free(outer));
    OK(QMP_comm_declare_logical_topology(reversed, &nodes, 1));
    int in[] = {-1, -1}, me = nodes - 1 - node;
    QMP_msgmem_t memory[] = {QMP_declare_msgmem(&in[0], sizeof(int)), QMP_declare_msgmem(&in[1], sizeof(int)),
                             QMP_declare_msgmem(&node, sizeof(int))};
    QMP_msghandle_t all = QMP_declare_multiple(
        (QMP_msghandle_t[]){QMP_comm_declare_receive_from(reversed, memory[0], (me + 1) % nodes, 0),
                            QMP_comm_declare_send_to(reversed, memory[2], (me + nodes - 1) % nodes, 0),
                            QMP_comm_declare_receive_relative(reversed, memory[1], 0, -1, 0),
                            QMP_comm_declare_send_relative(reversed, memory[2], 0, 1, 0)},
        4);
    OK(QMP_start(all));
    OK(QMP_comm_free(reversed));
    OK(QMP_wait(all));
    CHECK(in[0] == previous && in[1] == next);
    QMP_free_msghandle(all);
    for (int i = 0; i < 3; i++)
        QMP_free_msgmem(memory[i]);
}

CASE(huge, ALONE)
{
    size_t bytes = ((size_t)1 << 32) + 8;
    unsigned char *data = patterned(bytes, node);
    end_t end = declare(node == 0, data, bytes, BY_NODE, 0);
    OK(QMP_start(end.handle));
    wait_and_free(&end, 1);
    CHECK(nodes == 2 && has_pattern(data, bytes, 0));
    data[bytes - 1] = (unsigned char)node;
    OK(QMP_broadcast(data, bytes));
    CHECK(data[bytes - 1] == 0);
    free(data);
}

CASE(send_too_long, ALONE)
{
    char out[16] = "", in[8] = "";
    pass_on(QMP_declare_msgmem(out, sizeof out), QMP_declare_msgmem(in, sizeof in));
}

CASE(no_address, ALONE)
{
    end_t end = declare(true, NULL, sizeof node, BY_NODE, 0);
    OK(QMP_change_address(end.handle, &node));
    OK(QMP_start(end.handle));
    OK(QMP_wait(end.handle));
    OK(QMP_change_address(end.handle, NULL));
    QMP_start(end.handle);
}

CASE(start_twice, ALONE)
{
    end_t end = declare(false, &next, sizeof next, BY_NODE, 0);
    QMP_start(end.handle);
    QMP_start(end.handle);
}

CASE(never_sent, ALONE)
{
    end_t end = declare(false, &next, sizeof next, BY_NODE, 0);
    QMP_start(end.handle);
    QMP_wait(end.handle);
}

CASE(no_such_node, ALONE)
{
    QMP_declare_send_to(QMP_declare_msgmem(&node, sizeof node), nodes, 0);
}

CASE(no_topology, ALONE)
{
    declare(true, &node, sizeof node, 0, 1);
}
