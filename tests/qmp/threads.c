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
    nanosleep(&(struct timespec){.tv_nsec = 50000000}, NULL);
    return send_rounds(unused);
}

/* Node 0 is already freeing when its other thread sends what node 1 awaits before it frees. Under COMM_STATS, freeing
 * waits for every node. */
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
