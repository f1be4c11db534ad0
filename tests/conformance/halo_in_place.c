/* Ghosts that are their owner's sites: where they are used, how long they last, and what misuse gets. */
#include "halo_scenario.h"

#include "base/peer_copy.h"
#include "core/family.h"

#include <stdlib.h>
#include <time.h>

enum { SLICES = 3, LARGE = 1 << 15, SMALL = 2 }; /* doubles in a slice, which is one site */

typedef struct {
    comm_t *comm;
    comm_grid_t *grid;
    comm_halo_t *halo;
    double *field;
    size_t numbers;
    int above; /* the rank */
} ring_t;

static ring_t open_ring(comm_t *comm, size_t numbers, comm_halo_options_t options)
{
    ring_t ring = {comm, .numbers = numbers, .above = (comm_rank(comm) + 1) % comm_size(comm)};
    options.site_bytes = numbers * sizeof(double);
    options.type = COMM_DOUBLE;
    options.ghosts = COMM_GHOSTS_IN_PLACE;
    void *field = NULL;
    OK(comm_grid_create(comm, &COMM_GRID(.ndim = 1, .lattice = {SLICES * comm_size(comm)}, .loopback = {true}),
                        &ring.grid));
    OK(comm_halo_create(ring.grid, &options, &ring.halo));
    OK(comm_memory_allocate(comm, SLICES * options.site_bytes, &field));
    ring.field = field;
    return ring;
}

static void close_ring(ring_t *ring)
{
    comm_t *comm = ring->comm;
    OK(comm_halo_free(ring->halo));
    OK(comm_memory_free(comm, ring->field));
    OK(comm_grid_free(ring->grid));
}

static void stamp(const ring_t *ring, double *field, int round)
{
    for (size_t i = 0; i < SLICES * ring->numbers; i++)
        field[i] = 1000 * round + comm_rank(ring->comm);
}

/* Returns the view of the ghost above, which stays held. */
static comm_view_t exchange(const ring_t *ring, double *field, int round)
{
    comm_t *comm = ring->comm;
    comm_view_t view;
    stamp(ring, field, round);
    OK(comm_halo_start(ring->halo, field));
    OK(comm_halo_wait(ring->halo));
    OK(comm_halo_view(ring->halo, 0, COMM_FACE(0, +1), &view));
    return view;
}

static void check_ghost(const ring_t *ring, const comm_view_t *view, int round, int sign)
{
    comm_t *comm = ring->comm;
    for (size_t i = 0; i < ring->numbers; i++)
        CHECK(((const double *)view->base)[i] == sign * (1000 * round + ring->above), "round %d brought %g", round,
              ((const double *)view->base)[i]);
}

/* `cause` is why the ghost above is a copy even where it could be lent, or NULL. */
static void check_exchange(const ring_t *ring, double *field, int sign, const char *cause)
{
    comm_t *comm = ring->comm;
    comm_route_t route;
    comm_view_t view = exchange(ring, field, 1);
    check_ghost(ring, &view, 1, sign);
    OK(comm_halo_route(ring->halo, COMM_FACE(0, +1), &route));
    bool could = route.kind == COMM_ROUTE_SHM && plans_can_lend(comm);
    CHECK(view.in_place == (could && !cause), "in place: %d, \"%s\"", view.in_place, route.reason);
    CHECK(view.in_place == !route.reason[0] && (!could || !cause || strstr(route.reason, cause)), "%s", route.reason);
    OK(comm_halo_release(ring->halo));
}

CONFORMANCE(in_place, copies_only_where_it_must_and_says_why)
{
    ring_t ring = open_ring(comm, LARGE, COMM_HALO(.name = "large"));
    double *private = conformance_allocate(comm, sizeof(double) * SLICES * LARGE);
    check_exchange(&ring, ring.field, 1, NULL);
    check_exchange(&ring, private, 1, "isn't from comm_memory_allocate");
    check_exchange(&ring, comm_rank(comm) % 2 ? private : ring.field, 1, ring.above % 2 ? "isn't from" : NULL);
    check_exchange(&ring, ring.field, 1, NULL);
    free(private);
    close_ring(&ring);

    ring = open_ring(comm, SMALL, COMM_HALO(.name = "small"));
    check_exchange(&ring, ring.field, 1, "small");
    close_ring(&ring);

    ring = open_ring(comm, SMALL, COMM_HALO(.ways = {COMM_WAY_LEND}, .boundary[0].phase = {-1}));
    check_exchange(&ring, ring.field, ring.above ? 1 : -1, ring.above ? NULL : "phase");
    close_ring(&ring);

    for (comm_way_t way = COMM_WAY_STORE; way <= COMM_WAY_STREAM; way++) {
        ring = open_ring(comm, LARGE, COMM_HALO(.ways = {way}));
        check_exchange(&ring, ring.field, 1, "way");
        close_ring(&ring);
    }
}

CONFORMANCE(in_place, a_rank_that_is_its_own_neighbour_reads_any_field_where_it_lies)
{
    comm_grid_t *grid;
    comm_halo_t *halo;
    int field[3] = {1, 2, 3};
    OK(comm_grid_create(comm, &COMM_GRID(.ndim = 2, .dims = {1, comm_size(comm)}), &grid));
    OK(comm_halo_create(
        grid,
        &COMM_HALO(.local = {3, 1}, .site_bytes = sizeof(int), .depths = {{1, 1}}, .ghosts = COMM_GHOSTS_IN_PLACE),
        &halo));
    OK(comm_halo_start(halo, field));
    OK(comm_halo_wait(halo));
    const int *below = comm_halo_site(halo, 0, (int[]){-1, 0});
    comm_route_t route;
    OK(comm_halo_route(halo, COMM_FACE(0, -1), &route));
    CHECK(*below == 3 && (below == &field[2]) == !route.reason[0], "%d, \"%s\"", *below, route.reason);
    CHECK(below == &field[2] || comm_grid_is_partitioned(grid, 0) || !plans_can_lend(comm), "%s", route.reason);
    OK(comm_halo_release(halo));
    OK(comm_halo_free(halo));
    OK(comm_grid_free(grid));
}

/* Each rank in turn dawdles over its ghost, while the others go on to write their fields as soon as they may. */
CONFORMANCE(in_place, a_slow_reader_never_sees_the_next_round)
{
    ring_t ring = open_ring(comm, SMALL, COMM_HALO(.ways = {COMM_WAY_LEND}));
    void *other = NULL;
    OK(comm_memory_allocate(comm, sizeof(double) * SLICES * SMALL, &other));
    for (int round = 1; round <= 24; round++) {
        comm_view_t view = exchange(&ring, round % 3 ? ring.field : other, round);
        if (round % comm_size(comm) == comm_rank(comm))
            nanosleep(&(struct timespec){.tv_nsec = 1000000}, NULL);
        check_ghost(&ring, &view, round, 1);
        OK(comm_halo_release(ring.halo));
    }
    OK(comm_memory_free(comm, other));
    close_ring(&ring);
}

/* Ghosts travel one way, so only the release holds an owner back. Each rank lends in some rounds and copies in others.
 */
CONFORMANCE(in_place, one_way_traffic_keeps_step_whether_lent_or_copied)
{
    ring_t ring = open_ring(comm, SMALL, COMM_HALO(.depths = {{0, 1}}, .ways = {COMM_WAY_LEND}));
    double private[SLICES * SMALL];
    uint64_t random = (uint64_t)comm_rank(comm);
    for (int round = 1; round <= 32; round++) {
        comm_view_t view = exchange(&ring, random_below(&random, 3) ? ring.field : private, round);
        if (random_below(&random, 4) == 0)
            nanosleep(&(struct timespec){.tv_nsec = 500000}, NULL);
        check_ghost(&ring, &view, round, 1);
        OK(comm_halo_release(ring.halo));
    }
    close_ring(&ring);
}

CONFORMANCE(in_place, plans_are_released_in_any_order_once_all_have_begun_to)
{
    ring_t rings[2];
    for (int i = 0; i < 2; i++)
        rings[i] = open_ring(comm, SMALL, COMM_HALO(.ways = {COMM_WAY_LEND}));
    for (int i = 0; i < 2; i++) {
        comm_view_t view = exchange(&rings[i], rings[i].field, i);
        check_ghost(&rings[i], &view, i, 1);
    }
    for (int i = 0; i < 4; i++)
        OK((i < 2 ? comm_halo_start_release : comm_halo_release)(rings[(i + comm_rank(comm)) % 2].halo));
    for (int i = 0; i < 2; i++)
        close_ring(&rings[i]);
}

/* The others sit outside the plan's family meanwhile, so rank 0 finishes with no help from them. */
CONFORMANCE(in_place, a_release_needs_only_the_neighbours_start_release)
{
    comm_t *family;
    OK(comm_clone(comm, NULL, &family));
    ring_t ring = open_ring(family, SMALL, COMM_HALO(.ways = {COMM_WAY_LEND}));
    (void)exchange(&ring, ring.field, 1);
    OK((comm_rank(comm) ? comm_halo_start_release : comm_halo_release)(ring.halo));
    OK(comm_barrier(comm));
    OK(comm_halo_release(ring.halo));
    close_ring(&ring);
    OK(comm_finalize(family));
}

/* Checking mode copies, but must wait too, or a program's deadlock would vanish there. */
CONFORMANCE(in_place, a_release_that_times_out_names_the_plan_and_is_repeated, .ranks = 2)
{
    for (int verifies = 0; verifies < 2; verifies++) {
        comm_t *family;
        comm_route_t route;
        OK(comm_clone(comm, verifies ? &COMM_OPTIONS(.verify = COMM_ON) : NULL, &family));
        ring_t ring = open_ring(family, SMALL, COMM_HALO(.ways = {COMM_WAY_LEND}, .name = "quarks"));
        (void)exchange(&ring, ring.field, 1);
        OK(comm_halo_route(ring.halo, COMM_FACE(0, +1), &route));
        if (comm_rank(comm) == 0 && route.kind == COMM_ROUTE_SHM) {
            double usual = lc_settings(family)->timeout;
            lc_settings(family)->timeout = 0.01;
            FAILS(comm_halo_release(ring.halo), COMM_ERR_TIMEOUT, "release of halo plan \"quarks\"");
            lc_settings(family)->timeout = usual;
            FAILS(comm_memory_free(family, ring.field), COMM_ERR_STATE, "comm_halo_release must come first");
        }
        OK(comm_barrier(comm));
        OK(comm_halo_release(ring.halo));
        close_ring(&ring);
        OK(comm_finalize(family));
    }
}

/* Both faces go to the one neighbour, in one message. */
CONFORMANCE(in_place, a_face_that_was_lent_before_it_was_left_out_needs_no_release, .ranks = 2)
{
    ring_t ring = open_ring(comm, SMALL, COMM_HALO(.schedule = COMM_MERGED, .ways = {COMM_WAY_LEND}));
    double private[SLICES * SMALL];
    for (int round = 0; round < 6; round++) {
        OK(comm_halo_select(ring.halo, round % 3 ? COMM_FACE(0, +1) : COMM_ALL_FACES));
        comm_view_t view = exchange(&ring, round % 3 ? private : ring.field, round);
        check_ghost(&ring, &view, round, 1);
        OK(comm_halo_release(ring.halo));
    }
    close_ring(&ring);
}

/* Rank 0 leaves while rank 1 holds its sites, and rank 1 after it has got its own back. */
CONFORMANCE(in_place, abandoning_says_whether_sites_are_still_lent, .ranks = 2)
{
    ring_t ring = open_ring(comm, SMALL, COMM_HALO(.ways = {COMM_WAY_LEND}, .name = "quarks"));
    comm_view_t view = exchange(&ring, ring.field, 1);
    if (comm_rank(comm) == 0 && view.in_place)
        FAILS(comm_halo_abandon(ring.halo), COMM_ERR_IN_USE, "\"quarks\" is freed, but a neighbour may yet read");
    else if (comm_rank(comm) == 0)
        OK(comm_halo_abandon(ring.halo));
    OK(comm_barrier(comm));
    if (comm_rank(comm) == 1) {
        check_ghost(&ring, &view, 1, 1);
        OK(comm_halo_abandon(ring.halo));
    }
    OK(comm_barrier(comm));
    ring.halo = NULL;
    close_ring(&ring);
}

static void say_nothing(const char *line, void *unused)
{
    (void)line;
    (void)unused;
}

/* Rank 0 gives its ghosts back and ends. Its neighbours' releases succeed, so the sites that they borrowed from it must
 * still have been intact. */
CONFORMANCE(in_place, lent_sites_outlive_an_owner_that_ends_early, .min_ranks = 2)
{
    comm_t *family;
    OK(comm_clone(comm, &COMM_OPTIONS(.log = say_nothing), &family));
    ring_t ring = open_ring(family, LARGE, COMM_HALO(.ways = {COMM_WAY_LEND}));
    comm_view_t view = exchange(&ring, ring.field, 1);
    OK(comm_barrier(comm));
    if (comm_rank(comm) == 0) {
        OK(comm_halo_start_release(ring.halo));
    } else {
        nanosleep(&(struct timespec){.tv_nsec = 20000000}, NULL);
        check_ghost(&ring, &view, 1, 1);
        OK(comm_halo_release(ring.halo));
        close_ring(&ring);
    }
    OK(comm_finalize(family));
}

/* The same on every route, so that a mistake shows on one rank too. */
CONFORMANCE(in_place, calls_out_of_turn_are_refused)
{
    ring_t ring = open_ring(comm, SMALL, COMM_HALO(.name = "quarks"));
    comm_halo_t *halo = ring.halo;
    comm_view_t view;
    OK(comm_halo_release(halo));
    FAILS(comm_halo_view(halo, 0, COMM_FACE(0, +1), &view), COMM_ERR_STATE, "between their wait and the release");
    FAILS(comm_halo_start(halo, ring.field + 1), COMM_ERR_ARGUMENT, "needs 48 bytes from byte 8");
    OK(comm_halo_start(halo, ring.field));
    FAILS(comm_halo_view(halo, 0, COMM_FACE(0, +1), &view), COMM_ERR_STATE, "between their wait and the release");
    FAILS(comm_halo_release(halo), COMM_ERR_STATE, "comm_halo_wait must come first");
    FAILS(comm_memory_free(comm, ring.field), COMM_ERR_STATE, "\"quarks\" was started");
    OK(comm_halo_wait(halo));
    CHECK(!comm_halo_ghost(halo, 0, COMM_FACE(0, +1)) && strstr(comm_error(), "use comm_halo_view"), "%s",
          comm_error());
    for (int half = 0; half < 2; half++) {
        FAILS(comm_halo_start(halo, ring.field), COMM_ERR_STATE, "comm_halo_release must come first");
        FAILS(comm_halo_select(halo, 0), COMM_ERR_STATE, "comm_halo_release must come first");
        FAILS(comm_halo_free(halo), COMM_ERR_STATE, "comm_halo_release must come first");
        FAILS(comm_memory_free(comm, ring.field), COMM_ERR_STATE, "comm_halo_release must come first");
        OK(comm_halo_start_release(halo));
    }
    CHECK(!comm_halo_site(halo, 0, (int[]){-1}) && strstr(comm_error(), "the release"), "%s", comm_error());
    OK(comm_halo_release(halo));
    close_ring(&ring);
}

CONFORMANCE(in_place, checking_mode_catches_a_write_before_the_release)
{
    comm_t *checked;
    OK(comm_clone(comm, &COMM_OPTIONS(.verify = COMM_ON), &checked));
    ring_t ring = open_ring(checked, SMALL, COMM_HALO(.name = "quarks"));

    (void)exchange(&ring, ring.field, 1);
    OK(comm_halo_start_release(ring.halo));
    ring.field[SLICES * SMALL - 1] = -1;
    FAILS(comm_halo_release(ring.halo), COMM_ERR_CORRUPT, "\"quarks\": sites that it lends were changed");

    comm_view_t view = exchange(&ring, ring.field, 2);
    *(double *)view.base = -1;
    FAILS(comm_halo_release(ring.halo), COMM_ERR_CORRUPT, "a ghost was written");

    view = exchange(&ring, ring.field, 3);
    ring.field[SMALL] = -1; /* the middle slice isn't lent */
    check_ghost(&ring, &view, 3, 1);
    OK(comm_halo_release(ring.halo));
    CHECK(__builtin_isnan(*(const double *)view.base), "a released ghost still holds %g", *(const double *)view.base);
    close_ring(&ring);
    OK(comm_finalize(checked));
}

CONFORMANCE(in_place, memory_is_zeroed_aligned_and_freed_once)
{
    void *memory = NULL;
    static const size_t sizes[] = {0,       100,    4100,
                                   5 << 20, 100000, 5 << 20}; /* some in huge pages, and again in theirs */
    for (size_t i = 0; i < sizeof sizes / sizeof *sizes; i++) {
        size_t bytes = sizes[i];
        OK(comm_memory_allocate(comm, bytes, &memory));
        char *data = memory;
        CHECK((uintptr_t)data % 64 == 0 && (!bytes || (!data[0] && !memcmp(data, data + 1, bytes - 1))), "%zu", bytes);
        memset(data, 1, bytes);
        FAILS(comm_memory_free(comm, data + 1), COMM_ERR_ARGUMENT, "isn't from comm_memory_allocate");
        OK(comm_memory_free(comm, memory));
        FAILS(comm_memory_free(comm, memory), COMM_ERR_ARGUMENT, "freed already");
    }
    OK(comm_memory_free(comm, NULL));
    FAILS(comm_memory_allocate(comm, SIZE_MAX, &memory), COMM_ERR_ARGUMENT, "limit");
    CHECK(!memory, "a failure left an address");
}

CONFORMANCE(in_place, kept_memory_outlives_its_family)
{
    static _Atomic(char *) reachable[64]; /* so that a search for leaks passes over ordinary memory */
    char *kept;
    comm_t *clone;
    OK(comm_clone(comm, NULL, &clone));
    OK(comm_memory_allocate(clone, 10000, (void **)&kept));
    reachable[comm_rank(comm) % 64] = memset(kept, 7, 10000);
    FAILS(comm_memory_keep(clone, kept + 1), COMM_ERR_ARGUMENT, "isn't from comm_memory_allocate");
    OK(comm_memory_keep(clone, kept));
    FAILS(comm_memory_free(clone, kept), COMM_ERR_ARGUMENT, "freed already");
    OK(comm_finalize(clone));
    OK(comm_barrier(comm));
    kept = reachable[comm_rank(comm) % 64];
    CHECK(kept[0] == 7 && !memcmp(kept, kept + 1, 9999), "the contents are gone");
}

static void check_rounds(const ring_t *ring, int rounds)
{
    comm_t *comm = ring->comm;
    comm_way_t way = comm_halo_ways(ring->halo)[0];
    for (int round = 1; round <= rounds; round++) {
        comm_view_t view = exchange(ring, ring->field, round);
        check_ghost(ring, &view, round, 1);
        CHECK(!view.in_place || (way != COMM_WAY_STORE && way != COMM_WAY_STREAM), "way %d lent", way);
        OK(comm_halo_release(ring->halo));
    }
}

/* Long enough for each link to time its stores twice. In between, it lends or streams, whichever it found faster. */
CONFORMANCE(in_place, links_that_adapt_bring_every_round)
{
    ring_t ring = open_ring(comm, LARGE / 16, COMM_HALO(.ways = {COMM_WAY_ADAPT}));
    check_rounds(&ring, 80);
    close_ring(&ring);
}

/* Which way wins depends on the machine, but the link must make the copies that let it find out. */
CONFORMANCE(in_place, the_default_way_lends_at_first_and_then_adapts)
{
    ring_t ring = open_ring(comm, LARGE / 4, COMM_HALO(.name = "untuned"));
    comm_route_t route;
    OK(comm_halo_route(ring.halo, COMM_FACE(0, +1), &route));
    bool can_lend = route.kind == COMM_ROUTE_SHM && plans_can_lend(comm);
    int copies = 0;
    for (int round = 1; round <= 30; round++) {
        comm_view_t view = exchange(&ring, ring.field, round);
        check_ghost(&ring, &view, round, 1);
        CHECK(round > 8 || view.in_place == can_lend, "round %d", round);
        copies += !view.in_place;
        OK(comm_halo_release(ring.halo));
    }
#ifdef __x86_64__
    CHECK(copies >= LC_COPIES_TO_ADAPT || ring.above == comm_rank(comm), "only %d copies", copies);
#else
    CHECK(copies == 0 || !can_lend, "%d copies, with no streaming stores to compare", copies);
#endif
    close_ring(&ring);
}

CONFORMANCE(in_place, all_ranks_agree_on_a_tuned_way_which_can_be_pinned)
{
    ring_t ring = open_ring(comm, LARGE, COMM_HALO(.tune = true));
    comm_way_t way = comm_halo_ways(ring.halo)[0];
    comm_route_t route;
    OK(comm_halo_route(ring.halo, COMM_FACE(0, +1), &route));
    int most[] = {(int)way, -(int)way, route.kind == COMM_ROUTE_SHM};
    OK(comm_allreduce(comm, most, 3, COMM_INT32, COMM_MAX));
    CHECK(most[0] == -most[1], "ways from %d to %d", -most[1], most[0]);
    CHECK((way != COMM_WAY_ANY) == most[2], "way %d, with shared memory: %d", way, most[2]);
    check_rounds(&ring, 2);
    close_ring(&ring);

    ring = open_ring(comm, LARGE, COMM_HALO(.tune = true, .ways = {way}));
    CHECK(comm_halo_ways(ring.halo)[0] == way, "way %d became %d", way, comm_halo_ways(ring.halo)[0]);
    check_rounds(&ring, 2);
    close_ring(&ring);
}

/* The shift makes a face travel in two stages, of which only one lies within a host. */
CONFORMANCE(in_place, tuning_copes_with_stages_that_leave_the_host, .ranks = 4)
{
    comm_t *mixed;
    comm_grid_t *grid;
    comm_halo_t *halo;
    OK(comm_clone(comm, &COMM_OPTIONS(.ranks_per_host = 3), &mixed));
    OK(comm_grid_create(mixed, &COMM_GRID(.ndim = 2, .dims = {2, 2}), &grid));
    OK(comm_halo_create(grid,
                        &COMM_HALO(.local = {4, 4}, .site_bytes = 4096, .schedule = COMM_STAGED, .tune = true,
                                   .boundary[0].shift[1] = 4),
                        &halo));
    CHECK(comm_halo_ways(halo)[0] != COMM_WAY_ANY || !plans_can_lend(mixed), "no way was chosen");
    OK(comm_halo_free(halo));
    OK(comm_grid_free(grid));
    OK(comm_finalize(mixed));
}
