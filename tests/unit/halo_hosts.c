/* What halo plans send between hosts, seen by a backend that counts. Ranks are threads, and hosts are pretended. */
#include "comm_backend.h"
#include "traffic.h"

#include <criterion/criterion.h>
#include <math.h>
#include <pthread.h>
#include <stdatomic.h>

TestSuite(halo_hosts, .timeout = 200);

enum { MOST_HOSTS = 64, MOST_EVENTS = 16 };

typedef struct {
    atomic_int messages[MOST_HOSTS]; /* by the host that sent them */
    atomic_long bytes;
} inflow_t;

static inflow_t inflows[MOST_HOSTS];
static int per_host;
static pthread_barrier_t together;
static _Thread_local int my_rank;

/* What this rank has asked of the backend since it last set `count` to 0. */
static _Thread_local struct {
    int count, declared;
    struct {
        bool is_send;
        const void *data;
    } starts[MOST_EVENTS];
    size_t largest_send;
} events;

typedef struct {
    comm_transfer_t *inner;
    bool is_send, is_counted;
    int peer;
} transfer_t;

static int open_channel(const comm_backend_open_t *how, comm_channel_t **channel, comm_backend_limits_t *limits)
{
    my_rank = how->rank;
    return comm_backend_single()->open(how, channel, limits);
}

static int declare(comm_channel_t *channel, bool is_send, int peer, int tag, comm_transfer_t **made)
{
    transfer_t *transfer = *made = conformance_allocate(NULL, sizeof *transfer);
    *transfer = (transfer_t){.is_send = is_send, .peer = peer};
    events.declared++;
    return comm_backend_single()->declare(channel, is_send, peer, tag, &transfer->inner);
}

static int start(comm_transfer_t *self, void *data, size_t bytes)
{
    transfer_t *transfer = self;
    transfer->is_counted = transfer->is_send;
    events.starts[events.count % MOST_EVENTS].is_send = transfer->is_send;
    events.starts[events.count++ % MOST_EVENTS].data = data;
    if (transfer->is_send && bytes > events.largest_send)
        events.largest_send = bytes;
    return comm_backend_single()->start(transfer->inner, data, bytes);
}

static int test(comm_transfer_t *self, comm_backend_result_t *result)
{
    transfer_t *transfer = self;
    COMM_TRY(comm_backend_single()->test(transfer->inner, result));
    if (result->done && !transfer->is_counted) {
        inflows[my_rank / per_host].messages[transfer->peer / per_host]++;
        inflows[my_rank / per_host].bytes += (long)result->bytes;
    }
    transfer->is_counted |= result->done;
    return COMM_OK;
}

static bool cancel(comm_transfer_t *self)
{
    return comm_backend_single()->cancel(((transfer_t *)self)->inner);
}

static bool release(comm_transfer_t *self)
{
    bool is_safe = comm_backend_single()->release(((transfer_t *)self)->inner);
    free(self);
    return is_safe;
}

static void run(int ranks, int ranks_per_host, comm_main_t rank_main, void *arg)
{
    const comm_backend_t *plain = comm_backend_single();
    comm_backend_t counting = {.size = sizeof counting,
                               .name = "counting",
                               .prepare = plain->prepare,
                               .dispose = plain->dispose,
                               .open = open_channel,
                               .close = plain->close,
                               .split = plain->split,
                               .declare = declare,
                               .start = start,
                               .test = test,
                               .release = release,
                               .abort = plain->abort,
                               .cancel = cancel};
    per_host = ranks_per_host;
    pthread_barrier_init(&together, NULL, (unsigned)ranks);
    comm_options_t options =
        COMM_OPTIONS(.backend = &counting, .ranks = ranks, .ranks_per_host = per_host, .verify = COMM_OFF);
    cr_assert_eq(comm_run(NULL, NULL, &options, rank_main, arg), 0, "%s", comm_error());
    pthread_barrier_destroy(&together);
}

/* The most that any host has received since the last call. */
typedef struct {
    long bytes;
    int messages, from_one_host;
} busiest_t;

static busiest_t take_counts(const comm_t *comm)
{
    static busiest_t busiest;
    pthread_barrier_wait(&together);
    if (comm_rank(comm) == 0) {
        busiest = (busiest_t){0};
        for (inflow_t *inflow = inflows; inflow < inflows + MOST_HOSTS; inflow++) {
            int messages = 0;
            for (int from = 0; from < MOST_HOSTS; from++) {
                int count = atomic_exchange(&inflow->messages[from], 0);
                messages += count;
                busiest.from_one_host = count > busiest.from_one_host ? count : busiest.from_one_host;
            }
            long bytes = atomic_exchange(&inflow->bytes, 0);
            busiest.bytes = bytes > busiest.bytes ? bytes : busiest.bytes;
            busiest.messages = messages > busiest.messages ? messages : busiest.messages;
        }
    }
    pthread_barrier_wait(&together);
    return busiest;
}

enum { EDGE = 2, SITES = EDGE * EDGE * EDGE * EDGE };

/* Each site holds its rank. */
static void exchange_and_check(comm_t *comm, comm_grid_t *grid, comm_halo_t *halo)
{
    double field[SITES];
    for (int i = 0; i < SITES; i++)
        field[i] = comm_rank(comm);
    OK(comm_halo_start(halo, field));
    OK(comm_halo_wait(halo));
    for (int face = 0; face < 8; face++) {
        int coords[COMM_MAX_DIMS], d = face / 2, extent = comm_grid_dims(grid)[d], owner;
        memcpy(coords, comm_grid_coords(grid), 4 * sizeof(int));
        coords[d] = (coords[d] + extent + (face % 2 ? 1 : -1)) % extent;
        OK(comm_grid_rank_of(grid, coords, &owner));
        const double *ghost = comm_halo_ghost(halo, 0, 1U << face);
        CHECK(ghost[0] == owner && ghost[SITES / EDGE - 1] == owner, "face %d has %g, not %d", face, ghost[0], owner);
    }
}

static int count_messages(comm_t *comm, void *arg)
{
    comm_grid_t *grid;
    OK(comm_grid_create(comm, &COMM_GRID(.ndim = 4, .order = COMM_BY_HOST), &grid));
    for (int merges = 0; merges < 2; merges++) {
        comm_halo_t *halo;
        OK(comm_halo_create(grid,
                            &COMM_HALO(.local = {EDGE, EDGE, EDGE, EDGE}, .site_bytes = 8, .type = COMM_DOUBLE,
                                       .corners = *(int *)arg, .reversible = true,
                                       .schedule = merges ? COMM_HOST_MERGED : COMM_MERGED),
                            &halo));
        take_counts(comm);
        exchange_and_check(comm, grid, halo);
        busiest_t forward = take_counts(comm);
        double field[SITES] = {0};
        OK(comm_halo_start_reverse(halo, (void *[]){field}));
        OK(comm_halo_wait(halo));
        busiest_t reverse = take_counts(comm);
        CHECK((forward.from_one_host == 1) == merges && (reverse.from_one_host == 1) == merges,
              "%d and %d messages from one host", forward.from_one_host, reverse.from_one_host);
        OK(comm_halo_free(halo));
    }
    return comm_grid_free(grid);
}

Test(halo_hosts, a_host_receives_one_merged_message_from_each_neighbouring_host)
{
    run(192, 48, count_messages, &(int){0});
}

Test(halo_hosts, so_do_uneven_hosts_with_corners)
{
    run(24, 5, count_messages, &(int){COMM_ALL_CORNERS});
}

static int count_creation(comm_t *comm, void *arg)
{
    comm_grid_t *grid;
    comm_halo_t *halo;
    OK(comm_grid_create(comm, &COMM_GRID(.ndim = 4, .order = COMM_BY_HOST), &grid));
    take_counts(comm);
    OK(comm_halo_create(grid, &COMM_HALO(.local = {EDGE, EDGE, EDGE, EDGE}, .site_bytes = 8), &halo));
    long bytes = take_counts(comm).bytes;
    if (comm_rank(comm) == 0)
        *(long *)arg = bytes;
    OK(comm_halo_free(halo));
    return comm_grid_free(grid);
}

/* Gathering even one integer from every rank would make the bytes grow fourfold. */
Test(halo_hosts, creating_a_plan_on_four_times_the_ranks_brings_a_host_under_twice_the_bytes)
{
    long few = 0, many = 0;
    run(96, 8, count_creation, &few);
    run(384, 8, count_creation, &many);
    cr_assert(few > 0 && many < 2 * few, "%ld bytes became %ld", few, many);
    cr_assert_lt(many, 200000 * 8 / 48, "200 KB are allowed for 48 ranks a host");
}

enum { WIDE = 16, FACE_BYTES = WIDE * 1024 };

/* Two hosts of one rank, with the lattice cut along its slowest dimension. */
static comm_halo_t *plan_for_two(comm_t *comm, comm_grid_t **grid, comm_halo_options_t options)
{
    comm_halo_t *halo;
    options.local[0] = WIDE;
    options.local[1] = 2;
    options.site_bytes = FACE_BYTES / WIDE;
    OK(comm_grid_create(comm, &COMM_GRID(.ndim = 2, .dims = {1, 2}), grid));
    OK(comm_halo_create(*grid, &options, &halo));
    return halo;
}

static int watch_the_backend(comm_t *comm, void *arg)
{
    (void)arg;
    comm_grid_t *grid;
    comm_halo_t *halo = plan_for_two(comm, &grid, COMM_HALO(.name = "lean"));
    char *field = conformance_allocate(comm, 2 * FACE_BYTES);
    for (int round = 0; round < 3; round++) {
        events.count = events.declared = 0;
        OK(comm_halo_start(halo, field));
        OK(comm_halo_wait(halo));
        CHECK(events.count == 4 && events.declared == 0, "%d starts and %d declarations", events.count,
              events.declared);
        for (int i = 0; i < 4; i++) {
            const void *data = events.starts[i].data;
            CHECK(events.starts[i].is_send == (i >= 2), "receives must come first");
            CHECK(i >= 2 ? data == field || data == field + FACE_BYTES
                         : data == comm_halo_ghost(halo, 0, COMM_FACE(1, -1)) ||
                               data == comm_halo_ghost(halo, 0, COMM_FACE(1, +1)),
                  "transfer %d goes through a copy", i);
        }
    }
    free(field);
    OK(comm_halo_free(halo));
    return comm_grid_free(grid);
}

Test(halo_hosts, a_default_plan_posts_receives_first_and_copies_no_contiguous_face)
{
    run(2, 1, watch_the_backend, NULL);
}

static int tune(comm_t *comm, void *arg)
{
    comm_schedule_t asked = *(comm_schedule_t *)arg;
    comm_grid_t *grid;
    events.largest_send = 0;
    comm_halo_t *halo = plan_for_two(comm, &grid, COMM_HALO(.tune = true, .schedule = asked));
    CHECK((events.largest_send == 2 * FACE_BYTES) == (asked != COMM_DIRECT), "tuning sent %zu bytes at once",
          events.largest_send);
    comm_schedule_t chosen = comm_halo_schedule(halo);
    CHECK(chosen == asked || (asked != COMM_DIRECT && (chosen == COMM_DIRECT || chosen == COMM_MERGED)), "%d", chosen);
    CHECK(chosen != COMM_ANY_SCHEDULE && pass_round(comm, (int)chosen, 0) == (int)chosen, "the ranks differ");
    int messages;
    size_t bytes;
    OK(comm_halo_traffic(halo, &messages, &bytes));
    CHECK(messages == (chosen == COMM_DIRECT ? 2 : 1), "%d messages under schedule %d", messages, chosen);
    OK(comm_halo_free(halo));
    return comm_grid_free(grid);
}

Test(halo_hosts, tuning_tries_the_schedules_that_the_user_allows)
{
    run(2, 1, tune, &(comm_schedule_t){COMM_ANY_SCHEDULE});
    run(2, 1, tune, &(comm_schedule_t){COMM_HOST_MERGED});
    run(2, 1, tune, &(comm_schedule_t){COMM_DIRECT});
}

/* The forecast of each rank's sends must be what the running plan reports. */
static int compare_forecast(comm_t *comm, void *arg)
{
    (void)arg;
    comm_placement_options_t job = COMM_PLACEMENT(.ndim = 2, .lattice = {13, 9}, .ranks = comm_size(comm),
                                                  .ranks_per_host = per_host, .dims = {4, 3}, .site_bytes = 24);
    comm_placement_t placement;
    comm_grid_t *grid;
    OK(comm_placement_list(&job, &placement, 1, &(int){0}));
    OK(comm_grid_create(comm, &COMM_GRID(.ndim = 2, .dims = {4, 3}, .lattice = {13, 9}, .order = COMM_X_FASTEST),
                        &grid));
    for (comm_schedule_t schedule = COMM_ANY_SCHEDULE; schedule <= COMM_HOST_MERGED; schedule++) {
        comm_scheduled_message_t listed[32];
        comm_halo_t *halo;
        int count, sends;
        size_t bytes;
        OK(comm_placement_messages(&job, &placement, COMM_X_FASTEST, comm_rank(comm), schedule, listed, 32, &count));
        OK(comm_halo_create(grid, &COMM_HALO(.site_bytes = 24, .schedule = schedule), &halo));
        OK(comm_halo_traffic(halo, &sends, &bytes));
        for (int m = 0; m < count; m++) {
            sends -= listed[m].message.is_send;
            bytes -= listed[m].message.is_send ? listed[m].message.bytes : 0;
        }
        CHECK(count > 0 && sends == 0 && bytes == 0, "schedule %d: %d sends too few", schedule, sends);
        OK(comm_halo_free(halo));
    }
    FAILS(comm_placement_messages(&job, &placement, COMM_X_FASTEST, 0, (comm_schedule_t)9, NULL, 0, &(int){0}),
          COMM_ERR_ARGUMENT, "schedule is 9");
    return comm_grid_free(grid);
}

Test(halo_hosts, a_forecast_lists_the_messages_of_a_real_plan)
{
    run(12, 5, compare_forecast, NULL);
}

/* Four ranks on a ring, as two hosts. One of them returns after the first exchange. */
static int exchange_without_one(comm_t *comm, void *arg)
{
    int quitter = *(int *)arg;
    comm_grid_t *grid;
    comm_halo_t *halo;
    OK(comm_grid_create(comm, &COMM_GRID(.ndim = 1), &grid));
    OK(comm_halo_create(grid, &COMM_HALO(.local = {1}, .site_bytes = sizeof(double), .schedule = COMM_HOST_MERGED),
                        &halo));
    OK(comm_halo_start(halo, &(double){1}));
    OK(comm_halo_wait(halo));
    if (comm_rank(comm) != quitter) {
        double site = 2;
        OK(comm_halo_start(halo, &site));
        int status = comm_halo_wait(halo);
        CHECK(status == COMM_OK || status == COMM_ERR_PEER, "%s", comm_error());
        for (int side = -1; side <= 1 && status == COMM_OK; side += 2) {
            double ghost = *(double *)comm_halo_ghost(halo, 0, COMM_FACE(0, side));
            CHECK(ghost == site || isnan(ghost), "the ghost is %g without rank %d", ghost, quitter);
        }
    }
    OK(comm_halo_free(halo));
    return comm_grid_free(grid);
}

Test(halo_hosts, a_gateway_never_forwards_old_sites_for_a_rank_that_has_ended)
{
    for (int quitter = 0; quitter < 4; quitter++)
        cr_assert_eq(
            comm_run(NULL, NULL, &COMM_OPTIONS(.ranks = 4, .ranks_per_host = 2), exchange_without_one, &quitter), 0);
}
