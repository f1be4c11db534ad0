/* Faults that need thread ranks, or a backend that misbehaves. */
#include "core/family.h"
#include "lane/lanes.h"
#include "traffic.h"

#include <criterion/criterion.h>
#include <sched.h>
#include <stdatomic.h>
#include <unistd.h>

TestSuite(faults, .timeout = 100);

static void ignore_line(const char *line, void *arg)
{
    (void)line;
    (void)arg;
}

static int run_quietly(comm_options_t options, comm_main_t rank_main, void *arg)
{
    options.log = ignore_line;
    return comm_run(NULL, NULL, &options, rank_main, arg);
}

typedef struct {
    _Atomic uint64_t last_began, first_told;
} moments_t;

static int receive_in_a_circle(comm_t *comm, void *arg)
{
    moments_t *moments = arg;
    int value = 0;
    comm_request_t *recv = started_recv(comm, VALUE(value), next_rank(comm), 3);
    moments->last_began = lc_now();
    int status = comm_wait(recv);
    atomic_compare_exchange_strong(&moments->first_told, &(uint64_t){0}, lc_now());
    return status;
}

/* The best of a few tries, since a busy machine can hold up any one. */
Test(faults, deadlock_is_reported_within_a_second_with_who_waits_for_whom)
{
    for (int variant = 0; variant < 4; variant++) {
        comm_options_t options = COMM_OPTIONS(.ranks = variant & 1 ? 256 : 2, .shm = variant & 2 ? COMM_OFF : COMM_ON);
        uint64_t took = UINT64_MAX;
        for (int tries = 0; tries < 5 && took > LC_SECOND; tries++) {
            moments_t moments = {0};
            cr_assert_eq(run_quietly(options, receive_in_a_circle, &moments), 1);
            cr_assert(strstr(comm_error(), "deadlock") &&
                          strstr(comm_error(), "rank 0 is in comm_wait; receive of 4 bytes from rank 1") &&
                          strstr(comm_error(), "rank 1 is in comm_wait; receive of 4 bytes from rank"),
                      "%s", comm_error());
            took = moments.first_told - moments.last_began;
        }
        double load = 0;
        if (took > LC_SECOND && getloadavg(&load, 1) == 1 && load > 4.0 * (double)sysconf(_SC_NPROCESSORS_ONLN))
            cr_skip_test("the reports are right, but the machine is too busy to time them");
        cr_assert_leq(took, LC_SECOND, "variant %d", variant);
    }
}

static int barrier_against_receive(comm_t *comm, void *arg)
{
    (void)arg;
    if (comm_rank(comm) == 0)
        return comm_barrier(comm);
    finish_request(comm, started_send(comm, comm_contiguous("stray", 5), 0, 8));
    return comm_wait(started_recv(comm, comm_contiguous(NULL, 0), 0, 0));
}

Test(faults, deadlock_names_the_rank_that_a_collective_lacks)
{
    cr_assert_eq(run_quietly(COMM_OPTIONS(.ranks = 2), barrier_against_receive, NULL), 1);
    cr_assert(strstr(comm_error(), "rank 0 is in comm_barrier; collective: the part of rank 1"), "%s", comm_error());
    cr_assert(strstr(comm_error(), "unmatched from that rank: 5 bytes, tag 8"), "%s", comm_error());
}

static int one_rank_computes(comm_t *comm, void *arg)
{
    (void)arg;
    if (comm_rank(comm) == 1)
        nanosleep(&(struct timespec){.tv_nsec = 700000000}, NULL);
    return comm_barrier(comm);
}

Test(faults, a_slow_rank_is_no_deadlock)
{
    cr_assert_eq(run_quietly(COMM_OPTIONS(.ranks = 3), one_rank_computes, NULL), 0, "%s", comm_error());
}

/* Has collectives of its own, as MPI does, and they never end. */
static int start_endless(comm_channel_t *channel, const comm_backend_collective_t *what, comm_transfer_t **transfer)
{
    (void)what;
    COMM_TRY(comm_backend_single()->declare(channel, false, 0, 1, transfer));
    return comm_backend_single()->start(*transfer, NULL, 0);
}

static int sum_with_a_timeout(comm_t *comm, void *arg)
{
    (void)arg;
    int64_t values[3] = {0};
    lc_settings(comm)->timeout = 0.01;
    return comm_allreduce(comm, values, 3, COMM_INT64, COMM_SUM);
}

Test(faults, a_timeout_names_a_collective_of_the_backend)
{
    comm_backend_t backend = *comm_backend_single();
    backend.collective = start_endless;
    cr_assert_eq(
        run_quietly(COMM_OPTIONS(.backend = &backend, .ranks = 2, .ranks_per_host = 1), sum_with_a_timeout, NULL), 1);
    cr_assert(strstr(comm_error(), "own allreduce of 24 bytes between 2 hosts"), "%s", comm_error());
}

/* A wire that damages sends of one size, and in the last case the checksums beside them too. */
enum { DAMAGED_BYTES = 800, CHECKSUM_ENVELOPE_BYTES = 48 };
typedef enum { INTACT, FLIP_A_BIT, REPEAT_THE_BYTES, REPEAT_WITH_THE_CHECKSUM } damage_t;
static _Thread_local damage_t damage;

static int start_damaged(comm_transfer_t *transfer, void *data, size_t bytes)
{
    static _Thread_local char wire[DAMAGED_BYTES], checksum[CHECKSUM_ENVELOPE_BYTES];
    if (bytes == sizeof wire && damage < REPEAT_THE_BYTES) {
        memcpy(wire, data, bytes);
        wire[77] ^= (char)(damage == FLIP_A_BIT);
    }
    if (bytes == sizeof checksum && damage == REPEAT_WITH_THE_CHECKSUM)
        data = checksum;
    else if (bytes == sizeof checksum)
        memcpy(checksum, data, bytes);
    return comm_backend_single()->start(transfer, bytes == sizeof wire ? wire : data, bytes);
}

static int send_two_and_damage_one(comm_t *comm, void *how)
{
    char data[DAMAGED_BYTES];
    for (int i = 1; i <= 2; i++) {
        memset(data, i, sizeof data);
        damage = i == 2 && comm_rank(comm) == 1 ? *(damage_t *)how : INTACT;
        comm_request_t *request =
            (comm_rank(comm) ? started_send : started_recv)(comm, VALUE(data), !comm_rank(comm), 6);
        damage = INTACT;
        COMM_TRY(comm_wait(request));
        OK(comm_request_free(request));
    }
    return COMM_OK;
}

Test(faults, checking_names_the_link_and_sequence_number_of_a_damaged_message)
{
    static const char *const causes[] = {"", "arrived with", "has the bytes of", "came after"};
    comm_backend_t backend = *comm_backend_single();
    backend.start = start_damaged;
    for (damage_t how = INTACT; how <= REPEAT_WITH_THE_CHECKSUM; how++) {
        comm_options_t options = COMM_OPTIONS(.backend = &backend, .ranks = 2, .shm = COMM_OFF, .verify = COMM_OFF);
        cr_assert_eq(run_quietly(options, send_two_and_damage_one, &how), 0, "unchecked, damage goes unseen");
        options.verify = COMM_ON;
        cr_assert_eq(run_quietly(options, send_two_and_damage_one, &how), how != INTACT);
        cr_assert(how == INTACT || (strstr(comm_error(), "rank 0: receive of 800 bytes from rank 1") &&
                                    strstr(comm_error(), "sequence number") && strstr(comm_error(), causes[how])),
                  "%s", comm_error());
    }
}

static int flip_a_bit_in_shared_memory(comm_t *comm, void *arg)
{
    (void)arg;
    lc_lanes_t *lanes;
    lc_lane_spec_t spec = {.is_send = comm_rank(comm), .rank = !comm_rank(comm), .capacity = 64, .name = "+t"};
    COMM_TRY(lc_lanes_create(comm, "test", "quarks", &spec, 1, &lanes));
    if (spec.is_send) {
        char *outbox = memset(lc_lane_outbox(lanes, 0), 0, spec.capacity);
        lc_lane_send(lanes, 0, spec.capacity);
        outbox[5] ^= 1;
    } else {
        lc_lane_receive(lanes, 0, spec.capacity);
    }
    lc_lanes_flush(lanes);
    lc_waiter_t waiter = lc_waiter(comm, "test");
    while (!lc_lane_done(lanes, 0))
        OK(lc_wait_step(&waiter));
    int status = lc_lane_result(lanes, 0, "test");
    lc_lanes_destroy(lanes);
    return status;
}

Test(faults, checking_covers_the_lanes_of_plans)
{
    cr_assert_eq(run_quietly(COMM_OPTIONS(.ranks = 2, .verify = COMM_ON), flip_a_bit_in_shared_memory, NULL), 1);
    cr_assert(strstr(comm_error(), "quarks, +t: receive of 64 bytes from rank 1") &&
                  strstr(comm_error(), "route shm: sequence number 1 "),
              "%s", comm_error());
}

static int sum_on_one_core(comm_t *comm, void *core)
{
    CHECK(sched_setaffinity(0, sizeof(cpu_set_t), core) == 0, "no affinity");
    unsigned fewest = comm->family->progress.spins = LC_MOST_SPINS;
    for (int i = 0; i < 100; i++) {
        comm->family->progress.no_yields_until = 0; /* a busy machine would suspend the yields that waits learn from */
        OK(comm_barrier(comm));
        fewest = comm->family->progress.spins < fewest ? comm->family->progress.spins : fewest;
    }
    OK(comm_allreduce(comm, &fewest, 1, COMM_UINT32, COMM_MIN));
    CHECK(fewest < LC_MOST_SPINS / 16, "a wait still spins %u times", fewest);
    return COMM_OK;
}

Test(faults, ranks_that_find_themselves_on_one_core_stop_spinning)
{
    cpu_set_t core;
    CPU_ZERO(&core);
    CPU_SET(sched_getcpu(), &core);
    cr_assert_eq(run_quietly(COMM_OPTIONS(.ranks = 2), sum_on_one_core, &core), 0);
}

static int test_rarely(comm_t *comm, void *arg)
{
    (void)arg;
    if (comm_rank(comm) == 1)
        return COMM_OK;
    comm_request_t *recv = started_recv(comm, comm_contiguous(NULL, 0), 1, 0);
    bool done = false;
    int status = COMM_OK;
    for (int tests = 0; tests < 1000 && !done; tests++) {
        status = comm_test(recv, &done);
        nanosleep(&(struct timespec){.tv_nsec = 1000000}, NULL);
    }
    return status;
}

Test(faults, a_rank_that_only_tests_learns_of_an_end)
{
    cr_assert_eq(run_quietly(COMM_OPTIONS(.ranks = 2), test_rarely, NULL), 1);
    cr_assert(strstr(comm_error(), "that rank has ended"), "%s", comm_error());
}
