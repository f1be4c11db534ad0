/* What collectives cost as a job grows. Large jobs are schedules alone, built and played here without any transport. */
#include "collective/state.h"
#include "conformance.h"

#include <criterion/criterion.h>
#include <math.h>
#include <stdlib.h>

TestSuite(collective_scale, .timeout = 120);

typedef struct {
    int ranks, per_host;
    int hosts_per_rack; /* 0 for no racks */
    bool cyclic;        /* ranks are dealt round the hosts */
    size_t most_bytes;  /* that a sum of one double may bring into any host */
} shape_t;

typedef struct {
    comm_t comm;
    const shape_t *shape;
} pretended_t;

static int host_count(const shape_t *shape)
{
    return (shape->ranks + shape->per_host - 1) / shape->per_host;
}

static int *list_hosts(const shape_t *shape)
{
    int *hosts = calloc((size_t)shape->ranks, sizeof *hosts);
    cr_assert(hosts);
    for (int rank = 0; rank < shape->ranks; rank++)
        hosts[rank] = shape->cyclic ? rank % host_count(shape) : rank / shape->per_host;
    return hosts;
}

static int rack_of(const comm_t *comm, int rank)
{
    int hosts_per_rack = ((const pretended_t *)comm)->shape->hosts_per_rack;
    return hosts_per_rack ? -(comm->hosts[rank] / hosts_per_rack) : 0;
}

typedef struct message {
    struct message *next;
    int from;
    size_t bytes;
    char data[];
} message_t;

typedef struct {
    pretended_t self;
    lc_schedule_t schedule;
    double value;
    size_t next_step, next_receive;
    message_t *inbox;
} player_t;

static void build_sum(player_t *player, const shape_t *shape, int *hosts, int rank)
{
    static const lc_reducer_t sum = {.type = COMM_DOUBLE, .op = COMM_SUM, .element_bytes = sizeof(double)};
    player->self = (pretended_t){{.rank = rank, .size = shape->ranks, .host_count = host_count(shape)}, shape};
    player->self.comm.hosts = hosts;
    player->schedule = (lc_schedule_t){.comm = &player->self.comm};
    lc_operation_t operation = lc_uniform(COMM_ALLREDUCE, &player->value, &player->value, sizeof(double), 0);
    operation.reducer = &sum;
    lc_levels_t levels;
    bool found = lc_levels_find(&player->self.comm, rack_of, &levels);
    if (found)
        lc_build_collective(&player->schedule, &levels, &operation);
    lc_levels_free(&levels);
    if (!found || player->schedule.out_of_memory)
        cr_assert_fail("out of memory");
}

typedef struct {
    size_t messages, bytes;
} received_t;

static void count_received(const player_t *player, received_t *received)
{
    const comm_t *comm = &player->self.comm;
    const lc_step_t *steps = player->schedule.steps.items;
    for (size_t i = 0; i < player->schedule.steps.count; i++)
        if (steps[i].kind == LC_STEP_RECV && comm->hosts[steps[i].peer] != comm->hosts[comm->rank]) {
            received->messages++;
            received->bytes += steps[i].bytes;
        }
}

static void check_received(const shape_t *shape, received_t received)
{
    cr_assert(received.messages >= 1 && received.messages <= (size_t)log2(host_count(shape)) + 2 &&
                  received.bytes <= shape->most_bytes,
              "%zu messages and %zu bytes into a host, at %d ranks of %d a host", received.messages, received.bytes,
              shape->ranks, shape->per_host);
}

static message_t **find_message(message_t **inbox, int from)
{
    while (*inbox && (*inbox)->from != from)
        inbox = &(*inbox)->next;
    return inbox;
}

/* Completes the receives that precede the next step, and returns false if one has no message yet. */
static bool receive(player_t *player)
{
    for (; player->next_receive < player->next_step; player->next_receive++) {
        const lc_step_t *step = (lc_step_t *)player->schedule.steps.items + player->next_receive;
        if (step->kind != LC_STEP_RECV)
            continue;
        message_t **link = find_message(&player->inbox, step->peer), *message = *link;
        if (!message)
            return false;
        if (message->bytes != step->bytes)
            cr_assert_fail("%zu bytes met a receive of %zu", message->bytes, step->bytes);
        memcpy(step->data, message->data, message->bytes);
        *link = message->next;
        free(message);
    }
    return true;
}

/* Takes the steps that a rank can, and returns how many those were. */
static int play(player_t *players, int rank)
{
    player_t *player = &players[rank];
    int taken = 0;
    for (; player->next_step < player->schedule.steps.count; player->next_step++, taken++) {
        const lc_step_t *step = (lc_step_t *)player->schedule.steps.items + player->next_step;
        if (step->kind == LC_STEP_SEND) {
            message_t *message = *find_message(&players[step->peer].inbox, -1) = malloc(sizeof *message + step->bytes);
            if (!message)
                abort();
            *message = (message_t){NULL, rank, step->bytes};
            memcpy(message->data, step->data, step->bytes);
        } else if (step->kind == LC_STEP_COPY) {
            memcpy(step->data, step->copy.from, step->bytes);
        } else if (step->kind == LC_STEP_COMBINE) {
            lc_combine_tree(step->combine.reducer, step->data, step->combine.parts, (int)step->count, step->bytes,
                            step->combine.scratch);
        } else if (step->kind == LC_STEP_WAIT && !receive(player)) {
            break;
        }
    }
    return taken;
}

/* The documented order, written independently of the library's. */
static double tree_sum(const player_t *players, int count)
{
    int half = 1;
    while (2 * half < count)
        half *= 2;
    return count == 1 ? players->value : tree_sum(players, half) + tree_sum(players + half, count - half);
}

static void check_sum(const shape_t *shape)
{
    int *hosts = list_hosts(shape);
    player_t *players = calloc((size_t)shape->ranks, sizeof *players);
    received_t *by_host = calloc((size_t)host_count(shape), sizeof *by_host);
    cr_assert(players && by_host);
    uint64_t random = (uint64_t)shape->ranks;
    for (int rank = 0; rank < shape->ranks; rank++) {
        players[rank].value = ldexp((double)(int64_t)next_random(&random), random_below(&random, 8));
        build_sum(&players[rank], shape, hosts, rank);
        count_received(&players[rank], &by_host[hosts[rank]]);
    }
    for (int host = 0; host < host_count(shape) && host_count(shape) > 1; host++)
        check_received(shape, by_host[host]);

    double expected = tree_sum(players, shape->ranks);
    for (int taken = 1; taken;) {
        taken = 0;
        for (int rank = 0; rank < shape->ranks; rank++)
            taken += play(players, rank);
    }
    for (int rank = 0; rank < shape->ranks; rank++) {
        player_t *player = &players[rank];
        if (player->next_step < player->schedule.steps.count || player->inbox || player->value != expected)
            cr_assert_fail("rank %d of %d, %d a host: %a, not %a, after %zu steps", rank, shape->ranks, shape->per_host,
                           player->value, expected, player->next_step);
        lc_schedule_release(&player->schedule);
    }
    free(by_host);
    free(players);
    free(hosts);
}

Test(collective_scale, large_sums_are_logarithmic_and_follow_the_tree)
{
    static const shape_t shapes[] = {{3072, 48, 0, false, 128},
                                     {3072, 48, 5, false, 256},
                                     {8300, 47, 0, false, 768},
                                     {1000, 1, 0, false, 256},
                                     {960, 48, 0, true, 4096}};
    for (size_t i = 0; i < sizeof shapes / sizeof *shapes; i++)
        check_sum(&shapes[i]);
}

Test(collective_scale, sums_of_all_small_shapes_follow_the_tree)
{
    for (int ranks = 2; ranks <= 34; ranks++)
        for (int per_host = 1; per_host <= 7; per_host++)
            for (int variant = 0; variant < 6; variant++)
                check_sum(&(shape_t){ranks, per_host, variant / 2 ? 1 + variant / 2 : 0, variant % 2, 512});
}

/* A sample of the leaders, since only they talk across hosts. */
Test(collective_scale, a_sum_of_100000_ranks_brings_under_a_kilobyte_into_a_host)
{
    static const shape_t shapes[] = {{100000, 128, 0, false, 1024}, {100000, 56, 18, false, 1024}};
    for (const shape_t *shape = shapes; shape < shapes + 2; shape++) {
        int *hosts = list_hosts(shape);
        for (int host = 0; host < host_count(shape); host += 3 * 18) {
            player_t player;
            received_t received = {0};
            build_sum(&player, shape, hosts, host * shape->per_host);
            count_received(&player, &received);
            check_received(shape, received);
            lc_schedule_release(&player.schedule);
        }
        free(hosts);
    }
}

Test(collective_scale, a_rank_that_leads_nothing_keeps_only_its_own_host)
{
    shape_t shape = {100000, 56, 18, false, 0};
    int *hosts = list_hosts(&shape);
    pretended_t self = {{.rank = 777, .size = shape.ranks, .host_count = host_count(&shape)}, &shape};
    self.comm.hosts = hosts;
    lc_levels_t levels;
    cr_assert(lc_levels_find(&self.comm, rack_of, &levels));
    cr_assert_eq(levels.groups[0].count, 56);
    cr_assert(!levels.rank_at && !levels.groups[1].ranks && !levels.groups[2].ranks && !levels.host_leaders.ranks);
    lc_levels_free(&levels);
    free(hosts);
}

/* The rest runs on thread ranks, over a backend that counts what each rank asks of it. */

#define EXPECT(condition)                                                                                              \
    COMM_TRY((condition) ? COMM_OK : comm_fail(COMM_ERR_STATE, "line %d: %s", __LINE__, #condition))

static _Thread_local struct counts {
    size_t declared, received, bytes;
    int highest_tag, envelopes;
} counts;

static int count_declare(comm_channel_t *channel, bool is_send, int peer, int tag, comm_transfer_t **transfer)
{
    counts.declared++;
    counts.envelopes += tag == 0;
    counts.highest_tag = tag > counts.highest_tag ? tag : counts.highest_tag;
    return comm_backend_single()->declare(channel, is_send, peer, tag, transfer);
}

static int count_test(comm_transfer_t *transfer, comm_backend_result_t *result)
{
    int status = comm_backend_single()->test(transfer, result);
    counts.received += result->done && result->bytes;
    counts.bytes += result->done ? result->bytes : 0;
    return status;
}

static void run_counting(comm_options_t options, comm_main_t rank_main)
{
    comm_backend_t counting = *comm_backend_single();
    counting.declare = count_declare;
    counting.test = count_test;
    options.backend = &counting;
    options.verify = COMM_OFF;
    cr_assert_eq(comm_run(NULL, NULL, &options, rank_main, NULL), 0, "%d ranks, %d a host", options.ranks,
                 options.ranks_per_host);
}

static int sum_plainly(comm_t *comm, size_t count)
{
    double values[2] = {1, 1};
    COMM_TRY(comm_allreduce(comm, values, count, COMM_DOUBLE, COMM_SUM));
    EXPECT(values[count - 1] == comm_size(comm));
    return COMM_OK;
}

static int sum_exactly(comm_t *comm)
{
    comm_exact_t sum = {0};
    COMM_TRY(comm_exact_add(&sum, 0.1));
    COMM_TRY(comm_exact_allreduce(comm, &sum, 1));
    EXPECT(comm_exact_double(&sum) == 0.1 * comm_size(comm));
    return COMM_OK;
}

static int count_sums_across_hosts(comm_t *comm, void *arg)
{
    (void)arg;
    size_t rounds = comm_host_rank(comm) == 0 ? (size_t)log2(comm_host_count(comm)) : 0;
    counts = (struct counts){0};
    COMM_TRY(sum_plainly(comm, 1));
    EXPECT(counts.received == rounds && counts.bytes <= rounds * 3 * sizeof(double));
    counts = (struct counts){0};
    COMM_TRY(sum_exactly(comm));
    EXPECT(counts.received == rounds && counts.bytes <= rounds * 28);
    return COMM_OK;
}

Test(collective_scale, leaders_get_one_short_message_a_round)
{
    run_counting(COMM_OPTIONS(.ranks = 2, .ranks_per_host = 1), count_sums_across_hosts);
    run_counting(COMM_OPTIONS(.ranks = 96, .ranks_per_host = 24), count_sums_across_hosts);
}

static int repeat_calls(comm_t *comm, void *arg)
{
    (void)arg;
    uint64_t builds = 0;
    int word = 0;
    for (int round = 0; round < 10; round++) {
        if (round == 1) {
            builds = comm->collectives->cache.builds;
            counts = (struct counts){0};
        }
        double apart[10] = {0};
        COMM_TRY(comm_allreduce(comm, &apart[round], 1, COMM_DOUBLE, COMM_MAX));
        COMM_TRY(sum_plainly(comm, 1));
        COMM_TRY(sum_plainly(comm, 2));
        COMM_TRY(sum_exactly(comm));
        COMM_TRY(comm_barrier(comm));
        COMM_TRY(comm_broadcast(comm, &word, sizeof word, 1));
    }
    EXPECT(builds == 6 && comm->collectives->cache.builds == builds && counts.declared == 0);
    return COMM_OK;
}

Test(collective_scale, repeated_calls_build_and_declare_nothing)
{
    run_counting(COMM_OPTIONS(.ranks = 2, .ranks_per_host = 1), repeat_calls);
    run_counting(COMM_OPTIONS(.ranks = 9, .ranks_per_host = 3), repeat_calls);
}

static int declare_sum(comm_t *comm, int64_t *value, comm_request_t **request)
{
    return comm_declare_collective(
        comm, &COMM_COLLECTIVE(.kind = COMM_ALLREDUCE, .send = value, .recv = value, .count = 1, .type = COMM_INT64),
        request);
}

static int run_sum(comm_t *comm, int64_t *value, comm_request_t *request)
{
    *value = 1;
    COMM_TRY(comm_start(request));
    COMM_TRY(comm_wait(request));
    EXPECT(*value == comm_size(comm));
    return COMM_OK;
}

/* Rank 0 frees each request before the next is declared, and rank 1 after. */
static int replace_requests(comm_t *comm, void *arg)
{
    (void)arg;
    comm_request_t *old = NULL, *request = NULL;
    int64_t value = 0;
    int highest_tag = 0;
    counts = (struct counts){0};
    for (int i = 0; i < 40; i++, old = request) {
        COMM_TRY(comm_request_free(comm_rank(comm) == 0 ? old : NULL));
        COMM_TRY(declare_sum(comm, &value, &request));
        COMM_TRY(comm_request_free(comm_rank(comm) == 0 ? NULL : old));
        COMM_TRY(run_sum(comm, &value, request));
        highest_tag = i == 1 ? counts.highest_tag : highest_tag;
    }
    EXPECT(counts.highest_tag == highest_tag && counts.envelopes == 0);
    return comm_request_free(old);
}

Test(collective_scale, the_tags_of_freed_requests_are_reused)
{
    run_counting(COMM_OPTIONS(.ranks = 2, .ranks_per_host = 1), replace_requests);
}

static int leave_a_message_behind(comm_t *comm, void *arg)
{
    (void)arg;
    int64_t value = 99;
    comm_request_t *request = NULL;
    COMM_TRY(
        comm_declare_collective(comm, &COMM_COLLECTIVE(.kind = COMM_BROADCAST, .recv = &value, .count = 8), &request));
    if (comm_rank(comm) == 0) {
        COMM_TRY(comm_start(request));
        COMM_TRY(comm_wait(request));
    }
    COMM_TRY(comm_request_free(request));
    COMM_TRY(declare_sum(comm, &value, &request));
    COMM_TRY(run_sum(comm, &value, request));
    return comm_request_free(request);
}

Test(collective_scale, a_tag_with_a_message_left_over_is_not_reused)
{
    run_counting(COMM_OPTIONS(.ranks = 2, .shm = COMM_ON), leave_a_message_behind);
}

typedef struct {
    comm_t *team;
    comm_request_t *request;
} live_t;

/* The first tenth and the last must ask equally much of the backend. More are made than there are reusable tags. */
static int make_many(comm_t *comm, void *arg)
{
    (void)arg;
    enum { TENTH = LC_REUSABLE_TAGS / 9, MANY = 10 * TENTH };
    live_t live[MANY] = {0};
    struct counts first = {0};
    int64_t value = 0;
    for (int i = 0; i < MANY; i++) {
        first = i == TENTH ? counts : first;
        counts = i % TENTH ? counts : (struct counts){0};
        COMM_TRY(declare_sum(comm, &value, &live[i].request));
        COMM_TRY(run_sum(comm, &value, live[i].request));
        if (i % 4 == 0) {
            COMM_TRY(comm_team(comm, (int[]){1, 0}, 2, &live[i].team));
            COMM_TRY(sum_plainly(live[i].team, 1));
        }
    }
    EXPECT(first.received > 0 && counts.received == first.received && counts.bytes == first.bytes &&
           counts.declared <= first.declared);
    for (int i = 0; i < MANY; i++) {
        COMM_TRY(comm_request_free(live[i].request));
        COMM_TRY(comm_free(live[i].team));
    }
    return COMM_OK;
}

Test(collective_scale, the_last_of_many_teams_and_requests_costs_what_the_first_did)
{
    run_counting(COMM_OPTIONS(.ranks = 2, .ranks_per_host = 1), make_many);
}
