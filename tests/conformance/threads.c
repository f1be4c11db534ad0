/* Threads that share a plan's copying. halo_property.c draws small plans with threads, and the runner's --threads lends
 * them to every other case. */
#include "pool.h"
#include "traffic.h"

enum { NUMBERS = 12, SITE_BYTES = NUMBERS * sizeof(double), MOST_THREADS = 5 };

/* A field with its ghosts in a border, so that one array holds all that an exchange writes. */
typedef struct {
    comm_t *comm;
    comm_grid_t *grid;
    comm_halo_t *halo;
    double *field;
    size_t bytes;
} bordered_t;

static bordered_t make_bordered(comm_t *comm, bool loopback, comm_halo_options_t options)
{
    bordered_t made = {.comm = comm};
    comm_view_t view;
    OK(comm_grid_create(
        comm, &COMM_GRID(.ndim = 3, .dims = {1, comm_size(comm), 1}, .loopback = {loopback, 0, loopback}), &made.grid));
    options.ghosts = COMM_GHOSTS_BORDER;
    options.reversible = true;
    OK(comm_halo_create(made.grid, &options, &made.halo));
    OK(comm_halo_view(made.halo, 0, COMM_WHOLE_FIELD, &view));
    made.bytes = view.bytes;
    made.field = conformance_allocate(comm, made.bytes);
    return made;
}

static void free_bordered(bordered_t *bordered)
{
    comm_t *comm = bordered->comm;
    OK(comm_halo_free(bordered->halo));
    OK(comm_grid_free(bordered->grid));
    free(bordered->field);
}

/* Full mantissas, so that additions in another order give other bits. */
static void fill(const bordered_t *bordered)
{
    uint64_t random = (uint64_t)comm_rank(bordered->comm);
    for (size_t i = 0; i < bordered->bytes / sizeof(double); i++)
        bordered->field[i] = (double)(int64_t)next_random(&random) * 0x1p-63;
}

static void go_there_and_back(const bordered_t *bordered)
{
    comm_t *comm = bordered->comm;
    OK(comm_halo_start(bordered->halo, bordered->field));
    OK(comm_halo_wait(bordered->halo));
    OK(comm_halo_start_reverse(bordered->halo, (void *[]){bordered->field}));
    OK(comm_halo_wait(bordered->halo));
}

typedef struct {
    const bordered_t *bordered;
    int count;
} region_t;

/* Every thread has its part in each call, as inside a parallel region. */
static void go_together(void *work, int thread)
{
    const region_t *region = work;
    const bordered_t *bordered = region->bordered;
    comm_t *comm = bordered->comm;
    if (thread == region->count - 1) /* the first call must wait for this */
        fill(bordered);
    OK(COMM_TOGETHER(comm, thread, region->count, comm_halo_start(bordered->halo, bordered->field)));
    OK(COMM_TOGETHER(comm, thread, region->count, comm_halo_wait(bordered->halo)));
    OK(COMM_TOGETHER(comm, thread, region->count,
                     comm_halo_start_reverse(bordered->halo, (void *[]){bordered->field})));
    OK(COMM_TOGETHER(comm, thread, region->count, comm_halo_wait(bordered->halo)));
}

static void compare_thread_counts(comm_t *comm, int variant, comm_field_t field, comm_halo_options_t options)
{
    field.site_bytes = SITE_BYTES;
    field.type = COMM_DOUBLE;
    options.fields = &field;
    memcpy(options.local, (int[]){46, 4, 6}, 3 * sizeof(int)); /* a row along x is long enough to be cut */
    bordered_t bordered = make_bordered(comm, variant % 2, options);
    double *expected = conformance_allocate(comm, bordered.bytes);
    fill(&bordered);
    go_there_and_back(&bordered);
    memcpy(expected, bordered.field, bordered.bytes);
    for (int count = 1; count <= MOST_THREADS; count++) {
        pool_t *pool = pool_lend(comm, count, false);
        fill(&bordered);
        go_there_and_back(&bordered);
        CHECK(!memcmp(expected, bordered.field, bordered.bytes), "variant %d differs on %d threads", variant, count);
        pool_for(go_together, &(region_t){&bordered, count}, count, pool);
        CHECK(!memcmp(expected, bordered.field, bordered.bytes), "variant %d differs on %d threads that help", variant,
              count);
        pool_take_back(pool);
    }
    free(expected);
    free_bordered(&bordered);
}

CONFORMANCE(threads, any_number_gives_the_same_bits, .ranks = 2)
{
    const comm_boundary_t twisted = {.phase = {0.6, 0.8}};
    const struct {
        comm_field_t field;
        comm_halo_options_t options;
    } variants[] = {
        {COMM_FIELD(.wire = COMM_WIRE_EXACT), COMM_HALO(.corners = 3, .depth = 2)},
        {COMM_FIELD(.wire = COMM_WIRE_EXACT), COMM_HALO(.ways = {COMM_WAY_STREAM, COMM_WAY_STREAM, COMM_WAY_STORE})},
        {COMM_FIELD(.wire = COMM_WIRE_FLOAT), COMM_HALO(.corners = 2, .boundary = {twisted, twisted, twisted})},
        {COMM_FIELD(.wire = COMM_WIRE_FIXED16), COMM_HALO(.corners = 3, .schedule = COMM_STAGED)},
        {COMM_FIELD(.storage = COMM_EVEN_ODD), COMM_HALO(.parity = COMM_ODD, .schedule = COMM_MERGED)},
        {COMM_FIELD(.component_bytes = 8), COMM_HALO(.depth = 5, .boundary = {twisted, twisted, twisted})}};
    for (int v = 0; v < COUNT_OF(variants); v++)
        compare_thread_counts(comm, v, variants[v].field, variants[v].options);
}

/* Runs the shares one after another, or only one of them. */
typedef struct {
    int loops;
    int only; /* -1 for all */
} serial_t;

static void serial_for(comm_share_t share, void *work, int count, void *arg)
{
    serial_t *serial = arg;
    serial->loops++;
    for (int i = count - 1; i >= 0; i--)
        if (serial->only < 0 || serial->only == i)
            share(work, i);
}

CONFORMANCE(threads, small_faces_stay_on_one_thread)
{
    serial_t serial = {.only = -1};
    OK(comm_set_threads(comm, &COMM_THREADS(.run = serial_for, .arg = &serial, .count = 4)));
    for (int extent = 4; extent <= 40; extent += 36) {
        bordered_t bordered = make_bordered(
            comm, false, COMM_HALO(.local = {extent, 2, extent}, .site_bytes = SITE_BYTES, .type = COMM_DOUBLE));
        serial.loops = 0;
        OK(comm_halo_start(bordered.halo, bordered.field));
        OK(comm_halo_wait(bordered.halo));
        int forward = serial.loops;
        OK(comm_halo_start_reverse(bordered.halo, (void *[]){bordered.field}));
        OK(comm_halo_wait(bordered.halo));
        CHECK(extent == 4 ? serial.loops == 0 : forward > 0 && serial.loops > forward,
              "at extent %d, %d parallel loops forward and %d in all", extent, forward, serial.loops);
        free_bordered(&bordered);
    }
    OK(comm_set_threads(comm, NULL));
}

enum { EXTENT = 12, PADDED = EXTENT + 2 };

/* Exchanges with one share alone, marks in `fills` the numbers that are then set, and counts those of the border. */
static int fill_one_share(const bordered_t *bordered, char *fills)
{
    comm_t *comm = bordered->comm;
    memset(bordered->field, 0, bordered->bytes);
    for (int z = 1; z <= EXTENT; z++)
        for (int y = 1; y <= EXTENT; y++)
            for (int i = 0; i < EXTENT * NUMBERS; i++)
                bordered->field[((z * PADDED + y) * PADDED + 1) * NUMBERS + i] = 1;
    OK(comm_halo_start(bordered->halo, bordered->field));
    OK(comm_halo_wait(bordered->halo));
    int filled = -EXTENT * EXTENT * EXTENT * NUMBERS;
    for (size_t i = 0; i < bordered->bytes / sizeof(double); i++) {
        fills[i] = (char)(bordered->field[i] == 1);
        filled += fills[i];
    }
    return filled;
}

CONFORMANCE(threads, each_has_an_equal_share_and_keeps_it, .ranks = 1)
{
    enum { COUNT = 3, GHOSTS = 6 * EXTENT * EXTENT * NUMBERS, ALL = PADDED * PADDED * PADDED * NUMBERS };
    serial_t serial = {.only = -1};
    OK(comm_set_threads(comm, &COMM_THREADS(.run = serial_for, .arg = &serial, .count = COUNT, .min_bytes = 1)));
    bordered_t bordered = make_bordered(
        comm, false, COMM_HALO(.local = {EXTENT, EXTENT, EXTENT}, .site_bytes = SITE_BYTES, .type = COMM_DOUBLE));
    char *first = conformance_allocate(comm, 2 * (size_t)ALL), *second = first + ALL;
    for (serial.only = 0; serial.only < COUNT; serial.only++) {
        int filled = fill_one_share(&bordered, first);
        CHECK(filled == GHOSTS / COUNT, "share %d fills %d of %d numbers", serial.only, filled, GHOSTS);
        fill_one_share(&bordered, second);
        CHECK(!memcmp(first, second, ALL), "share %d has moved", serial.only);
    }
    free(first);
    free_bordered(&bordered);
    OK(comm_set_threads(comm, NULL));
}

CONFORMANCE(threads, bad_settings_are_refused, .ranks = 1)
{
    serial_t lazy = {.only = 1};
    FAILS(comm_set_threads(comm, &COMM_THREADS(.count = 2)), COMM_ERR_ARGUMENT, "run is NULL");
    FAILS(comm_set_threads(comm, &COMM_THREADS(.run = serial_for, .count = -1)), COMM_ERR_ARGUMENT, "count is -1");
    FAILS(comm_set_threads(comm, &COMM_THREADS(.run = serial_for, .count = COMM_MAX_THREADS + 1)), COMM_ERR_ARGUMENT,
          "1 to 16384 threads");
    FAILS(comm_set_threads(comm, &COMM_THREADS(.run = serial_for, .arg = &lazy, .count = 3)), COMM_ERR_ARGUMENT,
          "each of the shares 0 to 2 once");
    FAILS(comm_threads_help(comm, 0, 2), COMM_ERR_ARGUMENT, "thread is 0");
    FAILS(comm_threads_help(comm, 2, 2), COMM_ERR_ARGUMENT, "thread is 2");
    FAILS(comm_threads_dismiss(comm, COMM_OK), COMM_ERR_STATE, "comm_threads_lead must come first");
    FAILS(COMM_TOGETHER(comm, 0, 0, COMM_OK), COMM_ERR_ARGUMENT, "count is 0");
    OK(comm_threads_lead(comm, 1));
    FAILS(comm_threads_lead(comm, 1), COMM_ERR_STATE, "comm_threads_dismiss must come first");
    FAILS(comm_set_threads(comm, NULL), COMM_ERR_STATE, "comm_threads_dismiss must come first");
    OK(comm_threads_dismiss(comm, COMM_OK));
}

static void fail_together(void *work, int thread)
{
    comm_t *comm = work;
    FAILS(COMM_TOGETHER(comm, thread, 3, comm_halo_start(NULL, NULL)), COMM_ERR_ARGUMENT, "comm_halo_start: halo is");
    FAILS(COMM_TOGETHER(comm, thread ? 1 : 0, 3, COMM_OK), COMM_ERR_MISMATCH, "the same number twice");
    FAILS(COMM_TOGETHER(comm, thread, thread ? 4 : 3, COMM_OK), COMM_ERR_MISMATCH, "another count");
    OK(COMM_TOGETHER(comm, thread, 3, comm_barrier(comm)));
    if (thread < 2) /* while the third may not have left yet */
        OK(COMM_TOGETHER(comm, thread, 2, COMM_OK));
}

CONFORMANCE(threads, all_get_the_same_status_and_sentence, .ranks = 1)
{
    pool_t *pool = pool_create(comm, 3);
    for (int round = 0; round < 10; round++)
        pool_for(fail_together, comm, 3, pool);
    pool_free(pool);
}

CONFORMANCE(threads, one_that_stays_away_is_a_timeout, .ranks = 1)
{
    comm_t *hasty;
    OK(comm_clone(comm, &COMM_OPTIONS(.timeout = 0.02), &hasty));
    FAILS(COMM_TOGETHER(hasty, 0, 3, COMM_OK), COMM_ERR_TIMEOUT, "only 0 of the other 2 threads");
    OK(COMM_TOGETHER(hasty, 0, 1, COMM_OK));
    OK(comm_finalize(hasty));
}

typedef struct {
    comm_t *comm, *clone;
} ending_t;

/* A sanitizer sees it if the family is freed under a thread that is still leaving. */
static void finalize_in_region(void *work, int thread)
{
    const ending_t *ending = work;
    comm_t *comm = ending->comm, *clone = ending->clone;
    FAILS(COMM_TOGETHER(clone, thread, 3, comm_finalize(clone)), COMM_ERR_STATE,
          "comm_threads_dismiss must come first");
    if (thread == 0)
        OK(comm_finalize(clone));
}

CONFORMANCE(threads, finalize_may_follow_a_dismissal_at_once, .ranks = 1)
{
    pool_t *pool = pool_create(comm, 3);
    for (int round = 0; round < 10; round++) {
        ending_t ending = {.comm = comm};
        OK(comm_clone(comm, NULL, &ending.clone));
        pool_for(finalize_in_region, &ending, 3, pool);
    }
    pool_free(pool);
}

/* The pool fails the case if it is used from within itself, or from the progress thread. */
static void poll_in_region(void *work, int thread)
{
    comm_t *comm = work;
    if (thread == 0) {
        comm_progress(comm);
        await_all_ranks(comm);
    }
}

CONFORMANCE(threads, other_calls_forward_stages_without_the_pool, .ranks = 2)
{
    bordered_t bordered = make_bordered(comm, true,
                                        COMM_HALO(.local = {8, 8, 8}, .site_bytes = SITE_BYTES, .type = COMM_DOUBLE,
                                                  .corners = 3, .schedule = COMM_STAGED));
    pool_t *pool = pool_lend(comm, 2, false);
    OK(comm_halo_start(bordered.halo, bordered.field));
    pool_for(poll_in_region, comm, 2, pool);
    OK(comm_halo_wait(bordered.halo));
    pool_take_back(pool);
    free_bordered(&bordered);
}

/* The other ranks start their exchange between the two meetings. */
static void let_others_start(void *work, int thread)
{
    comm_t *comm = work;
    if (thread == 0) {
        await_all_ranks(comm);
        await_all_ranks(comm);
        comm_progress(comm);
    }
}

typedef struct {
    comm_t *comm;
    pool_t *pool;
    bool has_run;
} idler_t;

static bool use_pool_while_idle(double idle_seconds, void *arg)
{
    (void)idle_seconds;
    idler_t *idler = arg;
    if (idler->has_run)
        return false;
    idler->has_run = true;
    pool_for(let_others_start, idler->comm, 2, idler->pool);
    return true;
}

CONFORMANCE(threads, calls_during_an_idle_hook_forward_stages_without_the_pool, .ranks = 2)
{
    bordered_t bordered = make_bordered(comm, true,
                                        COMM_HALO(.local = {8, 8, 8}, .site_bytes = SITE_BYTES, .type = COMM_DOUBLE,
                                                  .corners = 3, .schedule = COMM_STAGED));
    idler_t idler = {comm, pool_lend(comm, 2, false), false};
    bool idles = comm_rank(comm) == 0;
    if (!idles)
        await_all_ranks(comm);
    OK(comm_halo_start(bordered.halo, bordered.field));
    if (idles)
        OK(comm_set_idle_hook(comm, use_pool_while_idle, &idler));
    else
        await_all_ranks(comm);
    OK(comm_halo_wait(bordered.halo));
    OK(comm_set_idle_hook(comm, NULL, NULL));
    CHECK(idler.has_run == idles, "the hook never ran");
    pool_take_back(idler.pool);
    free_bordered(&bordered);
}
