/* Collectives on thread ranks: many rank counts and shapes of machine, message counts, and failures. */
#include "collective/schedule/shm_round.h"
#include "collective/state.h"
#include "collective_trial.h"
#include "conformance.h"
#include "core/family.h"
#include "message/message.h"

#include <criterion/criterion.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>

#define EXPECT(condition)                                                                                              \
    COMM_TRY((condition) ? COMM_OK : comm_fail(COMM_ERR_STATE, "line %d: %s", __LINE__, #condition))

static void run(comm_options_t options, comm_main_t rank_main, void *arg)
{
    options.backend = comm_backend_single();
    cr_assert_eq(comm_run(NULL, NULL, &options, rank_main, arg), 0, "%d ranks, %d a host", options.ranks,
                 options.ranks_per_host);
}

static int try_small(comm_t *comm, void *arg)
{
    (void)arg;
    uint64_t seed = 100 * (uint64_t)comm_size(comm) + (uint64_t)comm_host_count(comm);
    COMM_TRY(try_every_kind(comm, 24, seed));
    return try_every_kind(comm, 1500, seed + 50);
}

Test(collective, one_to_seventeen_ranks_with_shared_memory_on_off_and_mixed)
{
    for (int ranks = 1; ranks <= 17; ranks++) {
        run(COMM_OPTIONS(.ranks = ranks), try_small, NULL);
        run(COMM_OPTIONS(.ranks = ranks, .shm = COMM_OFF), try_small, NULL);
        run(COMM_OPTIONS(.ranks = ranks, .ranks_per_host = 1 + ranks % 4), try_small, NULL);
    }
}

Test(collective, wide_hosts)
{
    run(COMM_OPTIONS(.ranks = 70), try_small, NULL);
    run(COMM_OPTIONS(.ranks = 37, .ranks_per_host = 32), try_small, NULL);
    run(COMM_OPTIONS(.ranks = 43, .ranks_per_host = 21), try_small, NULL);
}

static int try_long_reductions(comm_t *comm, void *arg)
{
    (void)arg;
    for (comm_collective_kind_t kind = COMM_REDUCE; kind <= COMM_REDUCE_SCATTER; kind++) {
        trial_spec_t spec = {.kind = kind, .op = COMM_USER_OP, .bytes = 80000, .user_element_bytes = 24, .seed = kind};
        COMM_TRY(try_blocking(comm, spec));
        COMM_TRY(try_declared(comm, &spec, 1));
        spec.bytes = 20000; /* goes by subtrees, and takes several rounds in shared memory */
        COMM_TRY(try_blocking(comm, spec));
    }
    return COMM_OK;
}

Test(collective, long_reductions_follow_the_tree)
{
    static const int shapes[][2] = {{2, 0}, {3, 0}, {8, 0}, {7, 0}, {7, 2}, {8, 3}, {10, 4}, {11, 6}};
    for (size_t i = 0; i < sizeof shapes / sizeof *shapes; i++)
        run(COMM_OPTIONS(.ranks = shapes[i][0], .ranks_per_host = shapes[i][1]), try_long_reductions, NULL);
}

static int clone_with_racks(comm_t *comm, int per_host, int rack, comm_t **racked)
{
    char label[16];
    snprintf(label, sizeof label, "rack%d", rack);
    return comm_clone(comm, &COMM_OPTIONS(.ranks_per_host = per_host, .rack = label), racked);
}

/* Racks that are subtrees, then random ranks in random order, whose hosts and racks are uneven and interleaved. */
static int try_racks(comm_t *comm, void *arg)
{
    comm_t *racked = NULL;
    COMM_TRY(clone_with_racks(comm, 4, comm_rank(comm) / 8, &racked));
    COMM_TRY(try_small(racked, arg));
    uint64_t random = (uint64_t)comm_rank(comm);
    for (int round = 0; round < 4; round++) {
        comm_t *part = NULL;
        int color = random_below(&random, 3) == 0;
        COMM_TRY(comm_split(racked, color, random_below(&random, 1000), &part));
        COMM_TRY(try_small(part, arg));
        COMM_TRY(comm_free(part));
    }
    return comm_finalize(racked);
}

Test(collective, racks_and_shuffled_teams)
{
    run(COMM_OPTIONS(.ranks = 22), try_racks, NULL);
}

static int add_off_host(comm_t *comm, trial_spec_t spec, atomic_int *messages)
{
    uint64_t before = lc_messages_off_host(comm);
    COMM_TRY(try_blocking(comm, spec));
    *messages += (int)(lc_messages_off_host(comm) - before);
    return COMM_OK;
}

static int count_alltoall(comm_t *comm, void *messages)
{
    COMM_TRY(add_off_host(comm, (trial_spec_t){.kind = COMM_ALLTOALL, .bytes = 8}, messages));
    return add_off_host(comm, (trial_spec_t){.kind = COMM_ALLTOALLV, .bytes = 8}, (atomic_int *)messages + 1);
}

Test(collective, alltoall_messages_grow_with_hosts_and_not_with_ranks)
{
    static const int shapes[][2] = {{8, 2}, {64, 16}, {256, 64}, {250, 32}, {256, 16}};
    for (size_t i = 0; i < sizeof shapes / sizeof *shapes; i++) {
        int hosts = (shapes[i][0] + shapes[i][1] - 1) / shapes[i][1];
        atomic_int messages[2] = {0, 0};
        run(COMM_OPTIONS(.ranks = shapes[i][0], .ranks_per_host = shapes[i][1]), count_alltoall, messages);
        cr_assert(messages[0] >= hosts && messages[0] <= hosts * (hosts - 1), "%d messages, %d hosts", messages[0],
                  hosts);
        /* With counts per rank, the hosts first agree on the largest. */
        cr_assert(messages[1] >= hosts && messages[1] <= 2 * hosts * (hosts - 1), "%d messages, %d hosts", messages[1],
                  hosts);
    }
}

static int count_with_racks(comm_t *comm, void *messages)
{
    comm_t *racked = NULL;
    trial_spec_t sum = {.kind = COMM_ALLREDUCE, .type = COMM_INT64, .bytes = 8};
    COMM_TRY(clone_with_racks(comm, 2, comm_rank(comm) / 8, &racked));
    COMM_TRY(add_off_host(comm, sum, messages));
    COMM_TRY(add_off_host(racked, sum, (atomic_int *)messages + 1));
    return comm_finalize(racked);
}

Test(collective, only_leaders_talk_across_hosts_and_racks)
{
    atomic_int messages[2] = {0, 0};
    run(COMM_OPTIONS(.ranks = 16, .ranks_per_host = 2), count_with_racks, messages);
    cr_assert_eq(messages[0], 8 * 3, "8 hosts swap sums 3 times, not %d in all", messages[0]);
    cr_assert_eq(messages[1], 2 * (3 + 1 + 3), "each rack sends 3 up, 1 across and 3 down, not %d in all", messages[1]);
}

static int note_rack(comm_t *comm, void *rack)
{
    *(uint64_t *)rack = lc_settings(comm)->rack;
    return COMM_OK;
}

static uint64_t rack_at(const char *address)
{
    uint64_t rack = 0;
    setenv("SLURM_TOPOLOGY_ADDR", address, 1);
    run(COMM_OPTIONS(.ranks = 1), note_rack, &rack);
    return rack;
}

Test(collective, the_rack_is_the_switch_in_slurms_address)
{
    unsetenv("COMM_RACK");
    cr_assert_eq(rack_at("top.leaf1.node1"), rack_at("top.leaf1.node2"));
    cr_assert_neq(rack_at("top.leaf1.node1"), rack_at("top.leaf2.node1"));
    cr_assert_eq(rack_at("node1"), rack_at("node2"), "without switches there is one rack");
    setenv("COMM_RACK", "east", 1);
    cr_assert_eq(rack_at("top.leaf1.node1"), rack_at("top.leaf2.node1"), "the user's label comes first");
}

/* Rank 0 leads the first host, and finds no room for its shared-memory collective. */
static int try_without_shared_memory(comm_t *comm, void *arg)
{
    comm_t *part = NULL;
    lc_heap_t *heap = &comm->family->shared.heap;
    size_t end = heap->end;
    if (comm_rank(comm) == 0)
        heap->end = heap->top;
    COMM_TRY(comm_split(comm, 0, 0, &part));
    heap->end = end;
    EXPECT(!part->collectives->levels.groups[0].shm == (comm_host_of(part, comm_rank(part)) == 0));
    comm_exact_t sum = {0};
    COMM_TRY(comm_exact_add(&sum, 0.5));
    COMM_TRY(comm_exact_allreduce(part, &sum, 1));
    EXPECT(comm_exact_double(&sum) == 0.5 * comm_size(part));
    COMM_TRY(try_small(part, arg));
    return comm_free(part);
}

Test(collective, a_host_without_room_does_without_shared_memory)
{
    run(COMM_OPTIONS(.ranks = 3), try_without_shared_memory, NULL);
    run(COMM_OPTIONS(.ranks = 7, .ranks_per_host = 4), try_without_shared_memory, NULL);
}

static int pass_barriers(comm_t *comm, void *arrivals)
{
    for (int round = 1; round <= 30; round++) {
        ++*(atomic_int *)arrivals;
        COMM_TRY(comm_barrier(comm));
        EXPECT(*(atomic_int *)arrivals >= round * comm_size(comm));
    }
    return COMM_OK;
}

Test(collective, nobody_leaves_a_barrier_before_all_have_come)
{
    static const int shapes[][2] = {{5, 0}, {20, 0}, {7, 1}, {11, 3}};
    for (size_t i = 0; i < sizeof shapes / sizeof *shapes; i++) {
        atomic_int arrivals = 0;
        run(COMM_OPTIONS(.ranks = shapes[i][0], .ranks_per_host = shapes[i][1]), pass_barriers, &arrivals);
    }
}

static int sum_without_rank_one(comm_t *comm, void *arg)
{
    (void)arg;
    double value = 1;
    if (comm_rank(comm) == 1)
        return COMM_OK;
    EXPECT(comm_allreduce(comm, &value, 1, COMM_DOUBLE, COMM_SUM) == COMM_ERR_PEER);
    EXPECT(comm_allreduce(comm, &value, 1, COMM_DOUBLE, COMM_SUM) == COMM_ERR_STATE);
    EXPECT(comm_barrier(comm) == COMM_ERR_STATE && strstr(comm_error(), "out of step: comm_allreduce"));
    return COMM_OK;
}

Test(collective, a_failure_is_remembered)
{
    run(COMM_OPTIONS(.ranks = 2), sum_without_rank_one, NULL);
    run(COMM_OPTIONS(.ranks = 2, .shm = COMM_OFF), sum_without_rank_one, NULL);
}

static int sum_unequal_counts(comm_t *comm, void *arg)
{
    (void)arg;
    double values[2] = {0};
    EXPECT(comm_allreduce(comm, values, 1 + (size_t)comm_rank(comm), COMM_DOUBLE, COMM_SUM) == COMM_ERR_MISMATCH);
    return COMM_OK;
}

Test(collective, shared_memory_notices_unequal_calls)
{
    run(COMM_OPTIONS(.ranks = 2), sum_unequal_counts, NULL);
}

static int sum_against_a_barrier(comm_t *comm, void *arg)
{
    (void)arg;
    double value = 1;
    COMM_TRY(comm_allreduce(comm, &value, 1, COMM_DOUBLE, COMM_SUM));
    EXPECT((comm_rank(comm) ? comm_barrier(comm) : comm_allreduce(comm, &value, 1, COMM_DOUBLE, COMM_SUM)) ==
           COMM_ERR_MISMATCH);
    return COMM_OK;
}

Test(collective, the_sum_of_a_pair_notices_another_call)
{
    run(COMM_OPTIONS(.ranks = 2), sum_against_a_barrier, NULL);
}

static int sum_in_background(comm_t *comm, void *finished)
{
    int64_t sum = comm_rank(comm);
    comm_request_t *request = NULL;
    COMM_TRY(comm_declare_collective(
        comm, &COMM_COLLECTIVE(.kind = COMM_ALLREDUCE, .send = &sum, .recv = &sum, .count = 1, .type = COMM_INT64),
        &request));
    COMM_TRY(comm_start(request));
    /* The last rank needs a second step of every other host's leader, and those call nothing until it has finished. */
    while (comm_rank(comm) < comm_size(comm) - 1 && !*(atomic_bool *)finished)
        nanosleep(&(struct timespec){.tv_nsec = 200000}, NULL);
    COMM_TRY(comm_wait(request));
    *(atomic_bool *)finished = true;
    EXPECT(sum == comm_size(comm) * (comm_size(comm) - 1) / 2);
    return comm_request_free(request);
}

Test(collective, the_progress_thread_advances_a_request, .timeout = 60)
{
    atomic_bool finished = false;
    run(COMM_OPTIONS(.ranks = 8, .ranks_per_host = 2, .progress = COMM_ON), sum_in_background, &finished);
}

static void ignore_line(const char *line, void *arg)
{
    (void)line, (void)arg;
}

/* Two ranks sum in a cache line and trade its cells, which no other algorithm does. */
static int sum_in_cells(comm_t *comm, void *arg)
{
    (void)arg;
    const lc_shm_collective_t *shm = comm->collectives->shm;
    const cell_t *first = shm->own_cell;
    EXPECT(comm->observer);
    COMM_TRY(comm_allreduce(comm, &(double){1}, 1, COMM_DOUBLE, COMM_SUM));
    EXPECT(shm->own_cell != first);
    COMM_TRY(comm_exact_allreduce(comm, &(comm_exact_t){0}, 1));
    EXPECT(shm->own_cell == first);
    return COMM_OK;
}

Test(collective, statistics_leave_sums_their_usual_algorithm)
{
    run(COMM_OPTIONS(.ranks = 2, .stats = COMM_ON, .log = ignore_line), sum_in_cells, NULL);
}
