/* Plans for the faces of one field in site order. halo_property.c draws all the other options at random. */
#include "traffic.h"

#include <math.h>

enum { DIMS = 4, FACES = 2 * DIMS, SITES = 2 * 3 * 1 * 4 };

static const int local[DIMS] = {2, 3, 1, 4};

typedef struct {
    int global[DIMS], stamp;
} site_t;

typedef struct {
    comm_t *comm;
    comm_grid_t *grid;
    comm_halo_t *halo;
    site_t field[SITES];
} setup_t;

/* All ranks lie along `dim`. */
static void set_up(setup_t *setup, comm_t *comm, int dim, bool loopback, comm_halo_options_t options)
{
    comm_grid_options_t shape = COMM_GRID(.ndim = DIMS, .dims = {1, 1, 1, 1});
    shape.dims[dim] = comm_size(comm);
    for (int d = 0; d < DIMS; d++)
        shape.loopback[d] = loopback;
    setup->comm = comm;
    OK(comm_grid_create(comm, &shape, &setup->grid));
    memcpy(options.local, local, sizeof local);
    options.site_bytes = sizeof(site_t);
    OK(comm_halo_create(setup->grid, &options, &setup->halo));
}

static void tear_down(setup_t *setup)
{
    comm_t *comm = setup->comm;
    OK(comm_halo_free(setup->halo));
    OK(comm_grid_free(setup->grid));
}

/* Returns site `index`, counting with x fastest, of the slice at `height` in dimension `dim`. If `dim` is -1, it counts
 * through the whole block. */
static site_t site_at(const setup_t *setup, int dim, int height, int index, int stamp)
{
    site_t site = {.stamp = stamp};
    for (int d = 0; d < DIMS; d++) {
        int extent = local[d] * comm_grid_dims(setup->grid)[d];
        int x = d == dim ? height : index % local[d];
        index /= d == dim ? 1 : local[d];
        site.global[d] = (comm_grid_coords(setup->grid)[d] * local[d] + x + extent) % extent;
    }
    return site;
}

static void start_stamped(setup_t *setup, int stamp)
{
    comm_t *comm = setup->comm;
    for (int i = 0; i < SITES; i++)
        setup->field[i] = site_at(setup, -1, 0, i, stamp);
    OK(comm_halo_start(setup->halo, setup->field));
}

/* `face` is the position of its bit in a COMM_FACE value. */
static void check_face(const setup_t *setup, int face, int stamp)
{
    comm_t *comm = setup->comm;
    int dim = face / 2;
    const site_t *ghost = comm_halo_ghost(setup->halo, 0, 1U << face);
    CHECK(ghost && (uintptr_t)ghost % 64 == 0, "face %d is at %p", face, (const void *)ghost);
    for (int i = 0; i < SITES / local[dim]; i++) {
        site_t expected = site_at(setup, dim, face % 2 ? local[dim] : -1, i, stamp);
        CHECK(memcmp(&ghost[i], &expected, sizeof expected) == 0, "face %d, site %d: stamp %d, not %d", face, i,
              ghost[i].stamp, stamp);
    }
}

static void check_faces(const setup_t *setup, int stamp)
{
    for (int face = 0; face < FACES; face++)
        check_face(setup, face, stamp);
}

static void exchange_along_each_dimension(comm_t *comm)
{
    for (int variant = 0; variant < 2 * DIMS; variant++) {
        setup_t setup;
        set_up(&setup, comm, variant / 2, variant % 2, COMM_HALO(.name = "plain"));
        for (int stamp = 1; stamp <= 3; stamp++) {
            start_stamped(&setup, stamp);
            OK(comm_halo_wait(setup.halo));
            check_faces(&setup, stamp);
        }
        tear_down(&setup);
    }
}

CONFORMANCE(halo, faces_at_extent_1, .ranks = 1)
{
    exchange_along_each_dimension(comm);
}

CONFORMANCE(halo, faces_at_extent_2, .ranks = 2)
{
    exchange_along_each_dimension(comm);
}

CONFORMANCE(halo, faces_at_extent_3, .ranks = 3)
{
    exchange_along_each_dimension(comm);
}

CONFORMANCE(halo, plans_start_and_end_in_every_order)
{
    static const int orders[6][3] = {{0, 1, 2}, {0, 2, 1}, {1, 0, 2}, {1, 2, 0}, {2, 0, 1}, {2, 1, 0}};
    setup_t setups[3];
    for (int p = 0; p < 3; p++)
        set_up(&setups[p], comm, 3, true, COMM_HALO(.schedule = (comm_schedule_t)(COMM_DIRECT + p)));
    for (int round = 0; round < (comm_size(comm) <= 3 ? 36 : 6); round++) {
        const int *starts = orders[(comm_rank(comm) % 2 ? round : round / 6) % 6];
        const int *waits = orders[(round + comm_rank(comm)) % 6];
        for (int i = 0; i < 3; i++)
            start_stamped(&setups[starts[i]], 3 * round + starts[i]);
        for (int i = 0; i < 3; i++) {
            OK(comm_halo_wait(setups[waits[i]].halo));
            check_faces(&setups[waits[i]], 3 * round + waits[i]);
        }
    }
    for (int p = 0; p < 3; p++)
        tear_down(&setups[p]);
}

/* Rank 2 starts only after rank 1 has its face from rank 0, and has found the exchange incomplete. */
CONFORMANCE(halo, a_face_is_waited_for_alone, .ranks = 3)
{
    setup_t setup;
    set_up(&setup, comm, 0, false, COMM_HALO(.name = "late"));
    int go = 1;
    if (comm_rank(comm) == 2)
        finish_request(comm, started_recv(comm, VALUE(go), 1, 0));
    start_stamped(&setup, 1);
    if (comm_rank(comm) == 1) {
        bool done = true;
        OK(comm_halo_wait_faces(setup.halo, COMM_FACE(0, -1)));
        check_face(&setup, 0, 1);
        OK(comm_halo_test(setup.halo, &done));
        CHECK(!done, "complete before a neighbour started");
        finish_request(comm, started_send(comm, VALUE(go), 2, 0));
    }
    OK(comm_halo_wait(setup.halo));
    check_faces(&setup, 1);
    tear_down(&setup);
}

CONFORMANCE(halo, fixed_ghosts_stay_put)
{
    setup_t setup;
    set_up(&setup, comm, 1, true, COMM_HALO(.ghosts = COMM_GHOSTS_FIXED));
    const void *before = comm_halo_ghost(setup.halo, 0, COMM_FACE(1, +1));
    for (int stamp = 1; stamp <= 3; stamp++) {
        start_stamped(&setup, stamp);
        OK(comm_halo_wait(setup.halo));
        check_faces(&setup, stamp);
        CHECK(comm_halo_ghost(setup.halo, 0, COMM_FACE(1, +1)) == before, "moved in exchange %d", stamp);
    }
    tear_down(&setup);
}

CONFORMANCE(halo, send_buffers_become_ghosts)
{
    setup_t setup;
    set_up(&setup, comm, 3, false, COMM_HALO(.send_buffers = true));
    for (int stamp = 1; stamp <= 4; stamp++) {
        for (int face = 0; face < FACES; face++) {
            int dim = face / 2;
            site_t *buffer = comm_halo_send_buffer(setup.halo, 0, 1U << face);
            for (int i = 0; i < SITES / local[dim]; i++)
                buffer[i] = site_at(&setup, dim, face % 2 ? local[dim] - 1 : 0, i, stamp);
        }
        OK(comm_halo_start(setup.halo, NULL));
        OK(comm_halo_wait(setup.halo));
        check_faces(&setup, stamp);
    }
    FAILS(comm_halo_start(setup.halo, setup.field), COMM_ERR_ARGUMENT, "send_buffers");
    tear_down(&setup);
}

/* No message travels the other way, so only the lane itself keeps a fast sender from overwriting a ghost in use. */
CONFORMANCE(halo, one_way_traffic_is_never_early)
{
    setup_t setup;
    set_up(&setup, comm, 3, true, COMM_HALO(.depths = {[3] = {1, 0}}));
    for (int stamp = 1; stamp <= 60; stamp++) {
        start_stamped(&setup, stamp);
        OK(comm_halo_wait(setup.halo));
        for (int look = 0; look < (comm_rank(comm) % 2 ? 20 : 1); look++)
            check_face(&setup, 6, stamp);
    }
    tear_down(&setup);
}

CONFORMANCE(halo, routes_and_open_edges)
{
    setup_t setup;
    set_up(&setup, comm, 3, false, COMM_HALO(.boundary[3].open = true));
    start_stamped(&setup, 1);
    OK(comm_halo_wait(setup.halo));
    comm_route_t route, expected;
    OK(comm_halo_route(setup.halo, COMM_FACE(0, +1), &route));
    CHECK((route.kind == COMM_ROUTE_SELF) == !comm_grid_is_partitioned(setup.grid, 0), "route %d", route.kind);
    OK(comm_halo_route(setup.halo, COMM_FACE(3, -1), &route));
    if (comm_rank(comm) == 0) {
        CHECK(route.kind == COMM_ROUTE_NONE && !comm_halo_ghost(setup.halo, 0, COMM_FACE(3, -1)), "%d", route.kind);
    } else {
        OK(comm_route(comm, comm_rank(comm) - 1, 64, &expected));
        CHECK(route.kind == expected.kind, "route %d, not %d", route.kind, expected.kind);
        check_face(&setup, 6, 1);
    }
    CHECK(comm_halo_origin(setup.halo)[3] == 4 * comm_rank(comm), "origin %d", comm_halo_origin(setup.halo)[3]);
    CHECK(comm_halo_lattice(setup.halo)[3] == 4 * comm_size(comm), "extent %d", comm_halo_lattice(setup.halo)[3]);
    tear_down(&setup);
}

CONFORMANCE(halo, misuse_is_refused_and_harmless)
{
    setup_t setup;
    comm_view_t view;
    set_up(&setup, comm, 0, false, COMM_HALO(.name = "quark"));
    comm_halo_t *halo = setup.halo;
    OK(comm_halo_wait(halo));
    FAILS(comm_halo_start(halo, NULL), COMM_ERR_ARGUMENT, "field 0 is NULL");
    FAILS(comm_halo_start_reverse(halo, (void *[]){setup.field}), COMM_ERR_STATE, "reversible");
    FAILS(comm_halo_set_ghost(halo, 0, COMM_FACE(0, +1), setup.field), COMM_ERR_STATE, "COMM_GHOSTS_USER");
    FAILS(comm_halo_send_view(halo, 0, COMM_FACE(0, +1), &view), COMM_ERR_STATE, "send_buffers");
    FAILS(comm_halo_view(halo, 0, COMM_FACE(0, +1) | COMM_FACE(3, -1), &view), COMM_ERR_ARGUMENT, "+x-t");
    FAILS(comm_halo_view(halo, 1, COMM_FACE(0, +1), &view), COMM_ERR_ARGUMENT, "no field 1");
    FAILS(comm_halo_select(halo, 1U << 20), COMM_ERR_ARGUMENT, "0x100000");
    CHECK(!comm_halo_site(halo, 0, (int[]){-2, 0, 0, 0}) && !comm_halo_site(halo, 0, (int[]){-1, -1, 0, 0}), "found");
    start_stamped(&setup, 1);
    FAILS(comm_halo_start(halo, setup.field), COMM_ERR_STATE, "quark");
    FAILS(comm_halo_select(halo, 0), COMM_ERR_STATE, "comm_halo_wait");
    FAILS(comm_halo_free(halo), COMM_ERR_STATE, "comm_halo_wait");
    CHECK(comm_grid_free(setup.grid) == COMM_ERR_STATE, "the grid was freed under its plan");
    OK(comm_halo_wait(halo));
    check_faces(&setup, 1);
    tear_down(&setup);

    set_up(&setup, comm, 0, false, COMM_HALO(.ghosts = COMM_GHOSTS_USER));
    FAILS(comm_halo_start(setup.halo, setup.field), COMM_ERR_STATE, "-x have no buffer");
    tear_down(&setup);
}

/* With one site per rank, each gets eight terms of very different sizes, so any other order shows in the sums. */
CONFORMANCE(halo, reverse_sums_ignore_schedule_and_route)
{
    enum { DEPTH = 4, NUMBERS = 32 };
    double first[NUMBERS];
    for (int variant = 0; variant < 8; variant++) {
        comm_grid_t *grid;
        comm_halo_t *halo;
        comm_field_t field = COMM_FIELD(.site_bytes = sizeof first, .type = COMM_DOUBLE);
        OK(comm_grid_create(comm, &COMM_GRID(.ndim = 1, .loopback = {variant % 2}), &grid));
        OK(comm_halo_create(grid,
                            &COMM_HALO(.local = {1}, .fields = &field, .depth = DEPTH, .ghosts = COMM_GHOSTS_BORDER,
                                       .schedule = (comm_schedule_t)(COMM_DIRECT + variant / 2), .reversible = true),
                            &halo));
        double padded[2 * DEPTH + 1][NUMBERS];
        uint64_t random = (uint64_t)comm_rank(comm);
        for (int i = 0; i < (2 * DEPTH + 1) * NUMBERS; i++) {
            int shift = random_below(&random, 20);
            padded[i / NUMBERS][i % NUMBERS] = (double)(next_random(&random) >> shift);
        }
        double before = padded[DEPTH][0];
        OK(comm_halo_start_reverse(halo, (void *[]){padded}));
        OK(comm_halo_wait(halo));
        CHECK(padded[DEPTH][0] > before, "nothing was added");
        if (variant == 0)
            memcpy(first, padded[DEPTH], sizeof first);
        for (int n = 0; n < NUMBERS; n++)
            CHECK(padded[DEPTH][n] == first[n], "variant %d: %a, not %a", variant, padded[DEPTH][n], first[n]);
        OK(comm_halo_free(halo));
        OK(comm_grid_free(grid));
    }
}

/* As in MILC, the odd sites follow the even ones with no gap, also where a rank has one fewer of either. */
CONFORMANCE(halo, halves_of_an_odd_volume_may_touch)
{
    enum { EXTENT = 5, BATCH = 2 };
    int origin = EXTENT * comm_rank(comm), lattice = EXTENT * comm_size(comm), evens = (EXTENT + 1 - origin % 2) / 2;
    comm_field_t layout = COMM_FIELD(.site_bytes = sizeof(int), .storage = COMM_EVEN_ODD, .batch = BATCH,
                                     .parity_stride = evens * (ptrdiff_t)sizeof(int));
    comm_grid_t *grid;
    comm_halo_t *halo;
    comm_view_t view;
    OK(comm_grid_create(comm, &COMM_GRID(.ndim = 1, .open = {true}), &grid));
    OK(comm_halo_create(grid, &COMM_HALO(.local = {EXTENT}, .fields = &layout, .depth = 2), &halo));
    OK(comm_halo_view(halo, 0, 0, &view));
    int field[BATCH * (EXTENT + 1)], step = (int)(view.batch_stride / (ptrdiff_t)sizeof(int));
    for (int member = 0; member < BATCH; member++)
        for (int x = 0; x < EXTENT; x++)
            field[member * step + (origin + x) % 2 * evens + x / 2] = member * lattice + origin + x;
    OK(comm_halo_start(halo, field));
    OK(comm_halo_wait(halo));
    for (int x = -2; x < EXTENT + 2; x++) {
        if (origin + x < 0 || origin + x >= lattice)
            continue;
        OK(comm_halo_view(halo, 0, x < 0 || x >= EXTENT ? COMM_FACE(0, x) : 0, &view));
        for (int member = 0; member < BATCH; member++) {
            const int *site =
                (void *)((char *)comm_halo_site(halo, 0, (int[COMM_MAX_DIMS]){x}) + member * view.batch_stride);
            CHECK(*site == member * lattice + origin + x, "member %d at %d holds %d", member, x, *site);
        }
    }
    OK(comm_halo_free(halo));
    OK(comm_grid_free(grid));
}

/* One double on each rank of a ring. */
static comm_halo_t *plan_a_ring(comm_t *comm, comm_grid_t **grid, comm_halo_options_t options)
{
    comm_halo_t *halo;
    options.local[0] = 1;
    options.site_bytes = sizeof(double);
    options.type = COMM_DOUBLE;
    OK(comm_grid_create(comm, &COMM_GRID(.ndim = 1), grid));
    OK(comm_halo_create(*grid, &options, &halo));
    return halo;
}

/* Without checking, both mistakes read stale data on some routes and work on others. */
static void keep_addresses(comm_t *comm, bool send_buffers, comm_ghosts_t ghosts)
{
    comm_grid_t *grid;
    comm_halo_t *halo = plan_a_ring(comm, &grid, COMM_HALO(.send_buffers = send_buffers, .ghosts = ghosts));
    double *kept = send_buffers ? comm_halo_send_buffer(halo, 0, COMM_FACE(0, -1)) : NULL;
    for (int round = 1; round <= 2; round++) {
        double site = round;
        if (send_buffers)
            *kept = *(double *)comm_halo_send_buffer(halo, 0, COMM_FACE(0, +1)) = site;
        OK(comm_halo_start(halo, send_buffers ? NULL : &site));
        OK(comm_halo_wait(halo));
        double *above = comm_halo_site(halo, 0, (int[]){1}), *below = comm_halo_site(halo, 0, (int[]){-1});
        kept = kept ? kept : above;
        double seen = send_buffers ? *above : *kept;
        bool is_mistake = round == 2 && (send_buffers || ghosts != COMM_GHOSTS_FIXED);
        CHECK(*below == site && (is_mistake ? isnan(seen) : seen == site), "%g and %g in round %d", *below, seen,
              round);
        OK(comm_halo_release(halo));
    }
    OK(comm_halo_free(halo));
    OK(comm_grid_free(grid));
}

CONFORMANCE(halo, checking_and_shuffling_expose_a_kept_ghost_or_send_buffer)
{
    for (int shuffles = 0; shuffles < 2; shuffles++) {
        comm_t *family;
        OK(comm_clone(comm, shuffles ? &COMM_OPTIONS(.shuffle = 1) : &COMM_OPTIONS(.verify = COMM_ON), &family));
        keep_addresses(family, false, COMM_GHOSTS_ALTERNATING);
        keep_addresses(family, false, COMM_GHOSTS_IN_PLACE);
        keep_addresses(family, false, COMM_GHOSTS_FIXED);
        keep_addresses(family, true, COMM_GHOSTS_ALTERNATING);
        keep_addresses(family, true, COMM_GHOSTS_FIXED);
        OK(comm_finalize(family));
    }
}

CONFORMANCE(halo, a_complex_phase_pairs_adjacent_reals)
{
    comm_grid_t *grid;
    comm_halo_t *halo;
    double site[] = {1, 2, 3, 4};
    OK(comm_grid_create(comm, &COMM_GRID(.ndim = 2, .dims = {1, comm_size(comm)}), &grid));
    OK(comm_halo_create(
        grid, &COMM_HALO(.local = {1, 1}, .site_bytes = sizeof site, .type = COMM_DOUBLE, .boundary[0].phase = {0, 1}),
        &halo));
    OK(comm_halo_start(halo, site));
    OK(comm_halo_wait(halo));
    const double *ghost = comm_halo_ghost(halo, 0, COMM_FACE(0, +1));
    CHECK(ghost[0] == -2 && ghost[1] == 1 && ghost[2] == -4 && ghost[3] == 3, "%g%+gi", ghost[0], ghost[1]);
    OK(comm_halo_free(halo));
    FAILS(comm_halo_create(grid, &COMM_HALO(.local = {4, 1}, .site_bytes = 8, .boundary[1].shift = {5}), &halo),
          COMM_ERR_ARGUMENT, "a shift of boundary[1] is 5, and must be from -4 to 4");
    OK(comm_grid_free(grid));
}

/* Only even ranks start, so their exchanges can't end. */
CONFORMANCE(halo, a_plan_is_abandoned_in_mid_exchange, .min_ranks = 2)
{
    OK(comm_halo_abandon(NULL));
    for (int variant = 0; variant < 8; variant++) {
        /* With corners the messages are long, and on QMP abandoning one ends all traffic with its peer. */
        if (variant % 2 && strcmp(comm_backend_name(comm), "qmp") == 0)
            continue;
        setup_t setup, next;
        set_up(&setup, comm, 3, false,
               COMM_HALO(.schedule = (comm_schedule_t)(COMM_DIRECT + variant / 2), .corners = variant % 2 ? 2 : 0,
                         .ghosts = variant % 2 ? COMM_GHOSTS_FIXED : COMM_GHOSTS_ALTERNATING, .name = "left"));
        if (comm_rank(comm) % 2 == 0)
            start_stamped(&setup, 1);
        int status = comm_halo_abandon(setup.halo);
        CHECK(status == COMM_OK || (status == COMM_ERR_IN_USE && strstr(comm_error(), "\"left\" is freed") &&
                                    strcmp(comm_backend_name(comm), "single") != 0),
              "%s", comm_error());
        OK(comm_grid_free(setup.grid));

        /* What was sent for the abandoned plan must not reach a new one. */
        set_up(&next, comm, 3, false, COMM_HALO(.name = "next"));
        start_stamped(&next, 2);
        OK(comm_halo_wait(next.halo));
        check_faces(&next, 2);
        tear_down(&next);
    }
}
