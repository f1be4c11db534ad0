/* What the backend is asked to do between two pretended hosts, with and without the progress thread. */
#include "counting.h"
#include "traffic.h"

#include <sched.h>
#include <stdio.h>
#include <time.h>

enum { LONG = 300 * KIB, LANE_TAGS = COMM_BACKEND_FEWEST_TAGS / 16, LANES_PER_PLAN = 2 };

static traffic_count_t *own_traffic(const comm_t *comm)
{
    return traffic_of(comm_rank(comm));
}

static bool has_tags(const comm_t *comm)
{
    long envelopes = own_traffic(comm)->envelopes;
    pass_round((comm_t *)comm, 0, 0);
    return own_traffic(comm)->envelopes == envelopes;
}

static void pause_for(long microseconds)
{
    nanosleep(&(struct timespec){.tv_nsec = 1000 * microseconds}, NULL);
}

typedef struct {
    unsigned char *out, *in;
    comm_request_t *send, *recv;
    size_t bytes;
} swap_t;

static swap_t start_swap(comm_t *comm, size_t bytes)
{
    swap_t swap = {seeded_bytes(comm, bytes, (uint64_t)comm_rank(comm)), conformance_allocate(comm, bytes),
                   .bytes = bytes};
    swap.recv = started_recv(comm, comm_contiguous(swap.in, bytes), 1 - comm_rank(comm), 1);
    swap.send = started_send(comm, comm_contiguous(swap.out, bytes), 1 - comm_rank(comm), 1);
    return swap;
}

static void finish_swap(comm_t *comm, swap_t swap)
{
    finish_request(comm, swap.recv);
    finish_request(comm, swap.send);
    unsigned char *expected = seeded_bytes(comm, swap.bytes, (uint64_t)(1 - comm_rank(comm)));
    CHECK(memcmp(swap.in, expected, swap.bytes) == 0, "%zu bytes arrived wrong", swap.bytes);
    free(expected);
    free(swap.out);
    free(swap.in);
}

static void a_long_send_is_one_message(comm_t *comm)
{
    long before = own_traffic(comm)->sends;
    finish_swap(comm, start_swap(comm, LONG));
    CHECK(own_traffic(comm)->sends == before + 1, "%ld messages", own_traffic(comm)->sends - before);
}

static comm_halo_t *create_plan(comm_t *comm, comm_grid_t *grid)
{
    comm_halo_t *halo;
    OK(comm_halo_create(grid, &COMM_HALO(.local = {2}, .site_bytes = sizeof(int)), &halo));
    return halo;
}

static bool takes_envelopes(comm_t *comm, comm_halo_t *halo, int stamp)
{
    long envelopes = own_traffic(comm)->envelopes;
    OK(comm_halo_start(halo, (int[]){stamp, stamp + 1}));
    OK(comm_halo_wait(halo));
    CHECK(*(int *)comm_halo_ghost(halo, 0, COMM_FACE(0, +1)) == stamp, "the ghost is wrong");
    return own_traffic(comm)->envelopes > envelopes;
}

static void plans_reuse_tags_and_then_take_envelopes(comm_t *comm)
{
    enum { FITTING = LANE_TAGS / LANES_PER_PLAN };
    comm_grid_t *grid;
    comm_halo_t *live[FITTING + 1];
    OK(comm_grid_create(comm, &COMM_GRID(.ndim = 1), &grid));
    for (int i = 0; i <= FITTING; i++)
        live[i] = create_plan(comm, grid);
    CHECK(!takes_envelopes(comm, live[FITTING - 1], 1), "the tags ran out early");
    CHECK(takes_envelopes(comm, live[FITTING], 2), "a tag was given out twice");
    for (int again = 0; again < 20; again++) {
        OK(comm_halo_free(live[7 * again]));
        live[7 * again] = create_plan(comm, grid);
        CHECK(!takes_envelopes(comm, live[7 * again], again), "a freed plan's tags weren't reused");
    }
    for (int i = 0; i <= FITTING; i++)
        OK(comm_halo_free(live[i]));
    OK(comm_grid_free(grid));
}

/* The rank calls nothing of latcomm's meanwhile, except comm_progress if it `polls`. */
static void await_receives(comm_t *comm, long count, bool polls)
{
    for (int naps = 0; own_traffic(comm)->receives < count; naps++) {
        CHECK(naps < 100000, "nothing advanced the message");
        if (polls)
            comm_progress(comm);
        pause_for(100);
    }
}

static void polling_advances_a_long_message(comm_t *comm)
{
    long bytes = own_traffic(comm)->bytes_received, receives = own_traffic(comm)->receives;
    swap_t swap = start_swap(comm, LONG);
    await_receives(comm, receives + 1, true);
    finish_swap(comm, swap);
    CHECK(own_traffic(comm)->tests_elsewhere == 0, "there is a thread, though none was asked for");
    CHECK(!has_tags(comm) || own_traffic(comm)->bytes_received >= bytes + LONG, "the message wasn't counted");
}

static void expect_thread_asleep(comm_t *comm)
{
    pause_for(20000); /* for the round in which it finds that its work is done */
    swap_t swap = start_swap(comm, 64);
    long before = own_traffic(comm)->tests_elsewhere;
    pause_for(20000);
    CHECK(own_traffic(comm)->tests_elsewhere == before, "the thread polls a short message");
    finish_swap(comm, swap);
}

static void the_thread_advances_long_messages_only(comm_t *comm)
{
    long messages = has_tags(comm) ? 1 : 2;
    for (int round = 0; round < 3; round++) {
        long receives = own_traffic(comm)->receives;
        swap_t swap = start_swap(comm, LONG);
        await_receives(comm, receives + messages, false);
        finish_swap(comm, swap);
        expect_thread_asleep(comm);
    }
}

/* The second stage is sent only after the first has arrived. */
static void the_thread_advances_a_staged_plan(comm_t *comm)
{
    enum { SITE_BYTES = 32 * KIB };
    comm_grid_t *grid;
    comm_halo_t *halo;
    char *field = conformance_allocate(comm, 4 * SITE_BYTES);
    OK(comm_grid_create(comm, &COMM_GRID(.ndim = 2, .dims = {1, 2}), &grid));
    OK(comm_halo_create(
        grid, &COMM_HALO(.local = {2, 2}, .site_bytes = SITE_BYTES, .corners = 2, .schedule = COMM_STAGED), &halo));
    long before = own_traffic(comm)->receives;
    OK(comm_halo_start(halo, field));
    OK(comm_halo_wait(halo));
    long each = own_traffic(comm)->receives - before;
    OK(comm_halo_start(halo, field));
    await_receives(comm, before + 2 * each, false);
    OK(comm_halo_wait(halo));
    OK(comm_halo_free(halo));
    OK(comm_grid_free(grid));
    free(field);
}

static atomic_bool is_combining, has_combined;

static void combine_slowly(void *left, const void *right, size_t count, void *arg)
{
    (void)left, (void)right, (void)count, (void)arg;
    is_combining = true;
    pause_for(10000);
    has_combined = true;
}

static void say_nothing(const char *line, void *arg)
{
    (void)line, (void)arg;
}

enum { BEGIN_REGION, END_REGION, COUNT_COUNTERS, READ_COUNTER, RESET_COUNTERS, COUNTER_CALLS };

static int use_counters(comm_t *comm, int call)
{
    switch (call) {
    case BEGIN_REGION:
        return comm_region_begin(comm, "interior");
    case END_REGION:
        return comm_region_end(comm);
    case COUNT_COUNTERS:
        return comm_counter_count(comm) > 0 ? COMM_OK : COMM_ERR_STATE;
    case READ_COUNTER:
        return comm_counter(comm, 0, &(comm_counter_t){0});
    default:
        return comm_counters_reset(comm);
    }
}

/* The thread counts and records the messages that it sends. Rank 0 makes each call while its thread is in a round. */
static void counters_wait_for_the_threads_round(comm_t *comm)
{
    comm_t *threaded;
    comm_request_t *reduce;
    char term = 0, result;
    OK(comm_clone(comm, &COMM_OPTIONS(.progress = COMM_ON, .stats = COMM_ON, .log = say_nothing), &threaded));
    OK(comm_declare_collective(threaded,
                               &COMM_COLLECTIVE(.kind = COMM_REDUCE, .send = &term, .recv = &result, .count = 1,
                                                .op = COMM_USER_OP, .user = {combine_slowly, NULL, 1}),
                               &reduce));
    for (int call = 0; call < COUNTER_CALLS; call++) {
        if (comm_rank(comm) == 0) {
            is_combining = has_combined = false;
            OK(comm_start(reduce));
        }
        await_all_ranks(comm);
        if (comm_rank(comm) == 0) {
            while (!is_combining)
                pause_for(100);
            OK(use_counters(threaded, call));
            CHECK(has_combined, "call %d ran beside the thread", call);
        } else {
            OK(comm_start(reduce));
        }
        OK(comm_wait(reduce));
        await_all_ranks(comm);
    }
    OK(comm_request_free(reduce));
    OK(comm_finalize(threaded));
}

static void with_the_thread(comm_t *comm, const char *cores)
{
    comm_t *threaded;
    OK(comm_clone(comm, &COMM_OPTIONS(.progress = COMM_ON, .progress_cores = cores, .loopback = COMM_ON), &threaded));
    the_thread_advances_long_messages_only(threaded);
    if (has_tags(threaded))
        the_thread_advances_a_staged_plan(threaded);
    OK(comm_finalize(threaded));
}

static void bad_cores_are_named(comm_t *comm)
{
    comm_t *clone;
    FAILS(comm_clone(comm, &COMM_OPTIONS(.progress = COMM_ON, .progress_cores = "1023"), &clone), COMM_ERR_SETTING,
          "core 1023");
    FAILS(comm_clone(comm, &COMM_OPTIONS(.progress_cores = "3-1"), &clone), COMM_ERR_ARGUMENT, "\"3-1\"");
}

static int run_cases(comm_t *comm, void *arg)
{
    (void)arg;
    if (has_tags(comm)) {
        a_long_send_is_one_message(comm);
        plans_reuse_tags_and_then_take_envelopes(comm);
    } else if (comm_rank(comm) == 0) {
        puts("skipped the cases of tags: this backend has none");
    }
    polling_advances_a_long_message(comm);
    with_the_thread(comm, NULL);
    char cores[32];
    snprintf(cores, sizeof cores, " %d, ", sched_getcpu());
    with_the_thread(comm, cores);
    counters_wait_for_the_threads_round(comm);
    bad_cores_are_named(comm);
    return 0;
}

int main(int argc, char **argv)
{
    comm_options_t options = COMM_OPTIONS(.backend = counting_backend(NULL, COMM_BACKEND_FEWEST_TAGS), .ranks = 2,
                                          .ranks_per_host = 1, .multithreaded = true, .gpu = COMM_OFF);
    return comm_run(&argc, &argv, &options, run_cases, NULL);
}
