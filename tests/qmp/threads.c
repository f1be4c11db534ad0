#include "cases.h"

#include <pthread.h>
#include <time.h>

enum { ROUNDS = 100 };

static QMP_comm_t own;

static void *sum_on_own_communicator(void *unused)
{
    for (int i = 0; i < ROUNDS; i++) {
        int value = i;
        OK(QMP_comm_sum_int(own, &value));
        CHECK(value == i * nodes);
    }
    return unused;
}

static void *send_rounds(void *unused)
{
    for (int i = 0; i < ROUNDS; i++) {
        QMP_msgmem_t memory = QMP_declare_msgmem(&i, sizeof i);
        QMP_msghandle_t handle = QMP_declare_send_to(memory, next, 0);
        OK(QMP_start(handle));
        OK(QMP_wait(handle));
        QMP_free_msghandle(handle);
        QMP_free_msgmem(memory);
    }
    return unused;
}

static void *send_late(void *unused)
{
    nanosleep(&(struct timespec){.tv_nsec = 200000000}, NULL);
    return send_rounds(unused);
}

/* Node 0 is already in QMP_comm_free when its other thread sends what node 1 needs before it frees too. */
static void free_while_a_thread_sends(QMP_msghandle_t receive)
{
    pthread_t sender;
    bool sends = node == 0;
    if (sends)
        CHECK(pthread_create(&sender, NULL, send_late, NULL) == 0);
    for (int i = 0; i < ROUNDS && previous == 0; i++) {
        OK(QMP_start(receive));
        OK(QMP_wait(receive));
    }
    OK(QMP_comm_free(own));
    if (sends)
        CHECK(pthread_join(sender, NULL) == 0);
}

/* Each wait needs another thread to get on, and the nodes enter the two communicators' collectives in any order. */
CASE(threads, ALONE)
{
    CHECK(thread_level == QMP_THREAD_MULTIPLE);
    OK(QMP_comm_split(first_default, 0, 0, &own));
    int value = -1;
    pthread_t summer, sender;
    QMP_msgmem_t memory = QMP_declare_msgmem(&value, sizeof value);
    QMP_msghandle_t handle = QMP_declare_receive_from(memory, previous, 0);
    CHECK(pthread_create(&summer, NULL, sum_on_own_communicator, NULL) == 0);
    CHECK(pthread_create(&sender, NULL, send_rounds, NULL) == 0);
    for (int i = 0; i < ROUNDS; i++) {
        OK(QMP_start(handle));
        OK(QMP_wait(handle));
        CHECK(value == i);
        OK(QMP_barrier());
    }
    CHECK(pthread_join(summer, NULL) == 0 && pthread_join(sender, NULL) == 0);
    free_while_a_thread_sends(handle);
    QMP_free_msghandle(handle);
    QMP_free_msgmem(memory);
}

typedef struct {
    QMP_comm_t parent;
    int index;
} splitter_t;

/* Each node's two threads take turns at being late, and neighbouring nodes make opposite choices. */
static void *split_repeatedly(void *arg)
{
    const splitter_t *self = arg;
    for (int round = 0; round < 12; round++) {
        if (round % 3 && (round + node + self->index) % 2)
            nanosleep(&(struct timespec){.tv_nsec = 2000000}, NULL);
        QMP_comm_t part = NULL;
        OK(QMP_comm_split(self->parent, 0, self->index ? -node : node, &part));
        CHECK(QMP_comm_get_node_number(part) == (self->index ? nodes - 1 - node : node));
        int value = self->index + round;
        OK(QMP_comm_sum_int(part, &value));
        CHECK(value == (self->index + round) * nodes);
        OK(QMP_comm_free(part));
    }
    return NULL;
}

CASE(threads_split_in_any_order, ALONE)
{
    CHECK(thread_level == QMP_THREAD_MULTIPLE);
    splitter_t splitters[2] = {{.index = 0}, {.index = 1}};
    pthread_t threads[2];
    for (int i = 0; i < 2; i++)
        OK(QMP_comm_split(first_default, 0, 0, &splitters[i].parent));
    for (int i = 0; i < 2; i++)
        CHECK(pthread_create(&threads[i], NULL, split_repeatedly, &splitters[i]) == 0);
    for (int i = 0; i < 2; i++) {
        CHECK(pthread_join(threads[i], NULL) == 0);
        OK(QMP_comm_free(splitters[i].parent));
    }
}

static void *pass_token_late(void *unused)
{
    nanosleep(&(struct timespec){.tv_nsec = 30000000}, NULL);
    int in = -1;
    pass_on(QMP_declare_msgmem(&node, sizeof node), QMP_declare_msgmem(&in, sizeof in));
    CHECK(in == previous);
    return unused;
}

static void split_and_free(void)
{
    QMP_comm_t part = NULL;
    OK(QMP_comm_split(own, 0, 0, &part));
    OK(QMP_comm_free(part));
}

static void barrier(void)
{
    OK(QMP_comm_barrier(own));
}

static void sum(void)
{
    double value = 1;
    OK(QMP_comm_sum_double(own, &value));
    CHECK(value == nodes);
}

static void sum_many(void)
{
    enum { COUNT = 100000 };
    double *values = calloc(COUNT, sizeof *values);
    CHECK(values);
    values[COUNT - 1] = 1;
    OK(QMP_comm_sum_double_array(own, values, COUNT));
    CHECK(values[COUNT - 1] == nodes);
    free(values);
}

static void alltoall(void)
{
    char out[64] = "", in[64] = "";
    CHECK(nodes <= (int)sizeof out);
    memset(out, node, sizeof out);
    OK(QMP_comm_alltoall(own, in, out, 1));
    CHECK(in[nodes - 1] == nodes - 1);
}

static void exchange(size_t bytes, bool polls)
{
    unsigned char *out = patterned(bytes, node), *in = patterned(bytes, 99);
    QMP_msgmem_t memory[] = {QMP_declare_msgmem(out, bytes), QMP_declare_msgmem(in, bytes)};
    QMP_msghandle_t both =
        QMP_declare_multiple((QMP_msghandle_t[]){QMP_comm_declare_send_to(own, memory[0], next, 0),
                                                 QMP_comm_declare_receive_from(own, memory[1], previous, 0)},
                             2);
    OK(QMP_start(both));
    while (polls && !QMP_is_complete(both))
        ;
    OK(QMP_wait(both));
    CHECK(has_pattern(in, bytes, previous));
    QMP_free_msghandle(both);
    QMP_free_msgmem(memory[0]);
    QMP_free_msgmem(memory[1]);
    free(out);
    free(in);
}

static void wait_for_short_message(void)
{
    exchange(8, false);
}

static void wait_for_long_message(void)
{
    exchange(5 << 20, false);
}

static void poll_for_message(void)
{
    exchange(8, true);
}

/* Node 0 makes each call first. The others join it only after a message from node 0's second thread. */
CASE(no_wait_blocks_other_threads, ALONE)
{
    void (*const calls[])(void) = {
        split_and_free,        barrier,         sum, sum_many, alltoall, wait_for_short_message,
        wait_for_long_message, poll_for_message};
    CHECK(thread_level == QMP_THREAD_MULTIPLE);
    OK(QMP_comm_split(first_default, 0, 0, &own));
    for (size_t i = 0; i < sizeof calls / sizeof *calls; i++) {
        pthread_t thread;
        CHECK(pthread_create(&thread, NULL, pass_token_late, NULL) == 0);
        if (node == 0)
            calls[i]();
        CHECK(pthread_join(thread, NULL) == 0);
        if (node != 0)
            calls[i]();
    }
    OK(QMP_comm_free(own));
}

/* A node that waits for its own second thread is not deadlocked. */
CASE(message_from_another_thread, ALONE)
{
    CHECK(thread_level == QMP_THREAD_MULTIPLE && nodes == 1);
    int value = -1;
    pthread_t sender;
    QMP_msgmem_t memory = QMP_declare_msgmem(&value, sizeof value);
    QMP_msghandle_t handle = QMP_declare_receive_from(memory, node, 0);
    CHECK(pthread_create(&sender, NULL, send_late, NULL) == 0);
    for (int i = 0; i < ROUNDS; i++) {
        OK(QMP_start(handle));
        OK(QMP_wait(handle));
        CHECK(value == i);
    }
    CHECK(pthread_join(sender, NULL) == 0);
    QMP_free_msghandle(handle);
    QMP_free_msgmem(memory);
}
