/* A program that owns MPI or QMP and uses latcomm beside it. With the argument `borrowed`, latcomm owns it instead. */
#include "footprint.h"
#include "native.h"
#include "traffic.h"

#include <stdio.h>

static void open_and_close_twice(void)
{
    for (int round = 0; round < 2; round++) {
        comm_t *comm = NULL;
        OK(comm_init(NULL, NULL, NULL, &comm));
        CHECK(comm_rank(comm) == native_rank() && comm_size(comm) == native_size(), "the ranks differ");
        CHECK(pass_round(comm, round, 0) == round, "a message went astray");
        OK(comm_finalize(comm));
        comm = NULL;
        CHECK(native_is_running(), "latcomm ended what it hadn't started");
        native_barrier();
    }
}

static void idle_family_is_small(void)
{
    comm_t *comm = NULL;
    footprint_t before = footprint_now();
    OK(native_adopt_all(NULL, &comm));
    footprint_t growth = footprint_since(before);
    CHECK(growth.heap_bytes + growth.shared_bytes < 4 * MIB, "%ld bytes of heap and %ld shared", growth.heap_bytes,
          growth.shared_bytes);
    OK(comm_finalize(comm));
}

static void only_the_last_two_ranks_use_it(void)
{
    comm_t *comm = NULL;
    int first = native_size() - 2;
    OK(native_adopt_from(first, &comm));
    if (comm) {
        int32_t sum = native_rank();
        OK(comm_allreduce(comm, &sum, 1, COMM_INT32, COMM_SUM));
        CHECK(comm_size(comm) == 2 && comm_global_rank(comm) == native_rank() - first && sum == 2 * first + 1,
              "the sum of the ranks is %d", sum);
        CHECK(pass_round(comm, native_rank(), 0) == first + previous_rank(comm), "a message went astray");
        OK(comm_finalize(comm));
    }
}

static void pass_own_message(comm_t *comm, int tag)
{
    CHECK(pass_round(comm, 1000 + tag, tag) == 1000 + tag, "latcomm received the host's message of tag %d", tag);
    OK(comm_barrier(comm));
}

static void same_tags_do_not_meet(void)
{
    static const int tags[] = {0, 1, 2, 11, 32767};
    comm_t *comm = NULL;
    OK(native_adopt_all(&COMM_OPTIONS(.shm = COMM_OFF), &comm));
    for (int i = 0; i < COUNT_OF(tags); i++) {
        int sent = -5;
        int received = 0;
        native_exchange((native_traffic_t){VALUE(sent), VALUE(received), next_rank(comm), previous_rank(comm), tags[i]},
                        pass_own_message, comm);
        CHECK(received == sent, "the host received %d", received);
    }
    OK(comm_finalize(comm));
}

static void export_keeps_the_order(void)
{
    comm_t *comm = NULL;
    comm_t *half;
    int rank;
    OK(native_adopt_all(NULL, &comm));
    CHECK(native_sum_on_export(comm, 1, &rank) == comm_size(comm) && rank == comm_rank(comm), "exported as rank %d",
          rank);
    OK(comm_split(comm, comm_rank(comm) / 2, -comm_rank(comm), &half));
    CHECK(native_sum_on_export(half, 1, &rank) == comm_size(half) && rank == comm_rank(half), "exported as rank %d",
          rank);
    OK(comm_free(half));
    OK(comm_finalize(comm));
}

static void one_rank_has_another_variable(void)
{
    static const struct {
        const char *name, *value;
        int status;
    } faults[] = {{"COMM_SHM", "0", COMM_ERR_MISMATCH},
                  {"COMM_RANKS_PER_HOST", "1", COMM_ERR_MISMATCH},
                  {"COMM_SHM", "perhaps", COMM_ERR_SETTING}};
    comm_t *comm = NULL;
    for (int i = 0; i < COUNT_OF(faults); i++) {
        if (native_rank() == 1)
            setenv(faults[i].name, faults[i].value, 1);
        FAILS(comm_init(NULL, NULL, NULL, &comm), faults[i].status, faults[i].name);
        unsetenv(faults[i].name);
    }
}

/* Rank 0 sends to rank 1. One of them waits for the message, while the other sits in the host's barrier until then. */
static void finish_beside_barrier(comm_t *comm, size_t bytes, bool strided, int starts_first, int waiter)
{
    unsigned char *expected = seeded_bytes(comm, bytes, 1);
    unsigned char *data = seeded_bytes(comm, bytes, comm_rank(comm) == 0);
    size_t block = bytes / 8;
    comm_buffer_t buffer =
        strided ? comm_strided(data + 7 * block, block, 8, -(ptrdiff_t)block) : comm_contiguous(data, bytes);
    comm_request_t *request =
        (comm_rank(comm) == 0 ? declared_send : declared_recv)(comm, buffer, 1 - comm_rank(comm), 0);
    if (comm_rank(comm) == starts_first)
        OK(comm_start(request));
    native_barrier();
    if (comm_rank(comm) != starts_first)
        OK(comm_start(request));
    if (comm_rank(comm) == waiter)
        OK(comm_wait(request));
    native_barrier();
    finish_request(comm, request);
    CHECK(memcmp(data, expected, bytes) == 0, "%zu bytes arrived wrong", bytes);
    free(expected);
    free(data);
}

static void waits_finish_beside_the_hosts_barrier(void)
{
    static const size_t sizes[] = {8, 48 * KIB, MIB, COMM_SHM_MESSAGE_LIMIT, COMM_SHM_MESSAGE_LIMIT + 8};
    for (comm_switch_t shm = COMM_ON; shm <= COMM_OFF; shm++) {
        comm_t *comm = NULL;
        OK(native_adopt_all(&COMM_OPTIONS(.shm = shm, .timeout = 30), &comm));
        for (int i = 0; i < COUNT_OF(sizes); i++) {
            /* message.h exempts messages in envelopes. */
            bool promised = native_traits.has_tags || (shm == COMM_ON && sizes[i] <= COMM_SHM_MESSAGE_LIMIT);
            for (int variant = 0; promised && variant < 8; variant++)
                finish_beside_barrier(comm, sizes[i], variant & 1, variant >> 1 & 1, variant >> 2);
        }
        OK(comm_finalize(comm));
    }
}

enum { SHARED_SEND = 1, SHARED_RECV = 2 };

static unsigned char *filled_buffer(comm_t *comm, size_t bytes, int shared, int value)
{
    void *memory = NULL;
    if (shared & (comm_rank(comm) == 0 ? SHARED_SEND : SHARED_RECV))
        OK(comm_memory_allocate(comm, bytes, &memory));
    return memset(memory ? memory : conformance_allocate(comm, bytes), value, bytes);
}

static void free_buffer(comm_t *comm, void *memory, int shared)
{
    if (shared & (comm_rank(comm) == 0 ? SHARED_SEND : SHARED_RECV))
        OK(comm_memory_free(comm, memory));
    else
        free(memory);
}

/* As finish_beside_barrier, but it also breaks the rules for buffers to see that no copy lies between them: the
 * receiver looks before its wait, or the sender writes after its start. */
static void copy_once_beside_barrier(comm_t *comm, size_t bytes, int shared, int starts_first, int waiter)
{
    bool is_sender = comm_rank(comm) == 0;
    bool pulls = waiter == 1 && shared & SHARED_SEND && (starts_first == 0 || !(shared & SHARED_RECV));
    bool pushes = waiter == 0 && shared & SHARED_RECV && (starts_first == 1 || shared & SHARED_SEND) &&
                  bytes <= COMM_SHM_MESSAGE_LIMIT;
    unsigned char *data = filled_buffer(comm, bytes, shared, is_sender);
    comm_request_t *request =
        (is_sender ? declared_send : declared_recv)(comm, comm_contiguous(data, bytes), 1 - comm_rank(comm), 0);
    for (int turn = 0; turn < 2; turn++) {
        if ((comm_rank(comm) == starts_first) != turn)
            OK(comm_start(request));
        native_barrier();
    }
    if (pulls && is_sender)
        data[bytes - 1] = 2;
    native_barrier();
    if (comm_rank(comm) == waiter)
        OK(comm_wait(request));
    native_barrier();
    CHECK(!pushes || data[bytes - 1] == 1, "the sender didn't copy %zu bytes into the receive's buffer", bytes);
    finish_request(comm, request);
    CHECK(data[0] == 1 && data[bytes - 1] == 1 + pulls, "%zu bytes arrived as %d", bytes, data[bytes - 1]);
    free_buffer(comm, data, shared);
}

/* Neither end's leaving loses a message: one whose sender freed it unwaited, or one already in an abandoned buffer. */
static void leave_beside_barrier(comm_t *comm, int shared)
{
    enum { BYTES = 48 * KIB };
    bool is_sender = comm_rank(comm) == 0;
    unsigned char *data = filled_buffer(comm, BYTES, shared, is_sender);
    comm_buffer_t buffer = comm_contiguous(data, BYTES);
    comm_request_t *request = is_sender ? NULL : started_recv(comm, buffer, 0, 0);
    native_barrier();
    if (is_sender)
        OK(comm_request_abandon(started_send(comm, buffer, 1, 0)));
    native_barrier();
    OK(comm_request_abandon(request));
    memset(data, 0, BYTES);
    native_barrier();
    if (!is_sender)
        finish_request(comm, started_recv(comm, buffer, 0, 0));
    CHECK(is_sender || (data[0] == 1 && data[BYTES - 1] == 1), "the message was lost");
    free_buffer(comm, data, shared);
}

static void library_memory_is_copied_once_by_either_end(void)
{
    static const size_t sizes[] = {48 * KIB, MIB, COMM_SHM_MESSAGE_LIMIT + 8};
    comm_t *comm = NULL;
    OK(native_adopt_all(&COMM_OPTIONS(.shm = COMM_ON, .timeout = 30), &comm));
    for (int shared = SHARED_SEND; shared <= (SHARED_SEND | SHARED_RECV); shared++) {
        for (int i = 0; i < COUNT_OF(sizes); i++) {
            bool promised = native_traits.has_tags || shared & SHARED_SEND || sizes[i] <= COMM_SHM_MESSAGE_LIMIT;
            for (int variant = 0; promised && variant < 4; variant++)
                copy_once_beside_barrier(comm, sizes[i], shared, variant & 1, variant >> 1);
        }
        leave_beside_barrier(comm, shared);
    }
    OK(comm_finalize(comm));
}

static void await_signal(comm_t *comm, int tag)
{
    finish_request(comm, started_recv(comm, comm_contiguous(NULL, 0), 0, tag));
}

/* Rank 0's large send finishes only if rank 1's wait in shared memory lets the host's receive advance. */
static void the_hosts_traffic_advances_during_a_wait(void)
{
    comm_t *comm = NULL;
    OK(native_adopt_all(&COMM_OPTIONS(.timeout = 30), &comm));
    unsigned char *data = conformance_allocate(comm, 8 * MIB);
    comm_buffer_t buffer = comm_contiguous(data, 8 * MIB);
    if (comm_rank(comm) == 0) {
        data[8 * MIB - 1] = 1;
        native_exchange((native_traffic_t){buffer, buffer, 1, -1, 0}, NULL, comm);
        finish_request(comm, started_send(comm, comm_contiguous(NULL, 0), 1, 0));
    } else {
        native_exchange((native_traffic_t){buffer, buffer, -1, 0, 0}, await_signal, comm);
    }
    CHECK(data[8 * MIB - 1] == 1, "the host's message is missing");
    free(data);
    OK(comm_finalize(comm));
}

static void the_last_finalize_ends_what_latcomm_started(int *argc, char ***argv)
{
    comm_t *comm = NULL;
    comm_t *second;
    OK(comm_init(argc, argv, NULL, &comm));
    OK(comm_init(argc, argv, NULL, &second));
    OK(comm_finalize(comm));
    comm = second;
    CHECK(native_is_running() && pass_round(comm, 1, 0) == 1, "the first finalize ended the second family");
    OK(comm_finalize(comm));
    comm = NULL;
    CHECK(native_is_running() == native_traits.ends_at_exit, "the last finalize ended it, or failed to");
}

/* A static C++ object frees its handles this late. The messages go one way, so that a sender's wait needs no progress,
 * and the backend has not yet seen its send complete. */
static void a_family_outlives_the_hosts_finalize(void)
{
    comm_t *comm = NULL;
    comm_request_t *request;
    int value = native_rank(), peer = native_rank() ^ 1;
    OK(native_adopt_all(&COMM_OPTIONS(.shm = COMM_OFF), &comm));
    OK((peer % 2 ? comm_declare_send : comm_declare_recv)(comm, comm_contiguous(&value, sizeof value), peer, 0,
                                                          &request));
    OK(comm_start(request));
    OK(comm_wait(request));
    CHECK(value == (peer & ~1), "the value is %d", value);
    native_barrier();
    native_finalize();
    OK(comm_request_free(request));
    OK(comm_finalize(comm));
}

#define RUN(scenario) (conformance_current = #scenario, scenario(), native_barrier())

int main(int argc, char **argv)
{
    if (argc > 1 && strcmp(argv[1], "borrowed") == 0) {
        the_last_finalize_ends_what_latcomm_started(&argc, &argv);
        return 0;
    }
    native_init(&argc, &argv);
    if (native_size() % 2) {
        fputs("hosted: needs an even number of ranks\n", stderr);
        return 2;
    }
    RUN(idle_family_is_small);
    RUN(open_and_close_twice);
    RUN(only_the_last_two_ranks_use_it);
    RUN(same_tags_do_not_meet);
    RUN(export_keeps_the_order);
    RUN(one_rank_has_another_variable);
    RUN(native_check_extras);
    if (native_size() == 2) {
        RUN(waits_finish_beside_the_hosts_barrier);
        RUN(library_memory_is_copied_once_by_either_end);
        RUN(the_hosts_traffic_advances_during_a_wait);
    }
    a_family_outlives_the_hosts_finalize();
    return 0;
}
