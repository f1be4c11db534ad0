/* What only thread ranks can show about halo plans: copies, progress, memory, checking mode and rounding. */
#include "footprint.h"
#include "traffic.h"

#include <criterion/criterion.h>
#include <fenv.h>
#include <float.h>
#include <math.h>
#include <pthread.h>

TestSuite(halo, .timeout = 100);

typedef struct {
    pthread_barrier_t barrier; /* stands for the application's MPI_Barrier */
    comm_halo_options_t options;
    void *address;
} job_t;

typedef void (*body_t)(comm_t *comm, comm_halo_t *halo, job_t *job);

typedef struct {
    job_t job;
    body_t body;
} launch_t;

static int with_plan(comm_t *comm, void *arg)
{
    launch_t *launch = arg;
    comm_grid_t *grid;
    comm_halo_t *halo;
    OK(comm_grid_create(comm, &COMM_GRID(.ndim = 2, .dims = {comm_size(comm) == 4 ? 2 : 1}), &grid));
    OK(comm_halo_create(grid, &launch->job.options, &halo));
    launch->body(comm, halo, &launch->job);
    OK(comm_halo_free(halo));
    return comm_grid_free(grid);
}

/* On a grid of 1 by `ranks`, or 2 by 2. */
static void run(comm_options_t settings, comm_halo_options_t options, body_t body)
{
    launch_t launch = {{.options = options}, body};
    settings.timeout = 60;
    pthread_barrier_init(&launch.job.barrier, NULL, (unsigned)settings.ranks);
    cr_assert_eq(comm_run(NULL, NULL, &settings, with_plan, &launch), 0);
    pthread_barrier_destroy(&launch.job.barrier);
}

static void exchange(comm_t *comm, comm_halo_t *halo, const void *field)
{
    OK(comm_halo_start(halo, field));
    OK(comm_halo_wait(halo));
}

static void compare_addresses(comm_t *comm, comm_halo_t *halo, job_t *job)
{
    for (int round = 0; round < 3; round++) {
        if (comm_rank(comm) == 0)
            job->address = comm_halo_send_buffer(halo, 0, COMM_FACE(1, +1));
        pthread_barrier_wait(&job->barrier);
        exchange(comm, halo, NULL);
        CHECK(comm_rank(comm) == 0 || job->address == comm_halo_ghost(halo, 0, COMM_FACE(1, -1)), "a second copy");
        pthread_barrier_wait(&job->barrier);
    }
}

Test(halo, a_send_buffer_is_the_neighbours_ghost)
{
    run(COMM_OPTIONS(.ranks = 2, .shm = COMM_ON, .verify = COMM_OFF),
        COMM_HALO(.local = {4, 4}, .site_bytes = 96, .send_buffers = true), compare_addresses);
}

static void wait_beside_a_barrier(comm_t *comm, comm_halo_t *halo, job_t *job)
{
    size_t bytes = 4 * job->options.site_bytes;
    char *field = conformance_allocate(comm, bytes);
    for (int round = 0; round < 4; round++) {
        memset(field, 2 * round + comm_rank(comm), bytes);
        OK(comm_halo_start(halo, field));
        if (comm_rank(comm) == round % 2)
            OK(comm_halo_wait(halo));
        pthread_barrier_wait(&job->barrier);
        OK(comm_halo_wait(halo));
        const char *ghost = comm_halo_ghost(halo, 0, COMM_FACE(1, +1));
        CHECK(ghost[bytes / 2 - 1] == 2 * round + 1 - comm_rank(comm), "round %d", round);
    }
    free(field);
}

Test(halo, a_wait_ends_while_the_neighbour_is_elsewhere)
{
    for (comm_switch_t shm = COMM_ON; shm <= COMM_OFF; shm++)
        for (size_t site_bytes = 8; site_bytes <= 8 << 20; site_bytes <<= 20)
            run(COMM_OPTIONS(.ranks = 2, .shm = shm), COMM_HALO(.local = {2, 2}, .site_bytes = site_bytes),
                wait_beside_a_barrier);
}

/* Rank 0's corners pass through ranks that are waiting for something else. */
static void pass_corners_on(comm_t *comm, comm_halo_t *halo, job_t *job)
{
    int field = comm_rank(comm), go = 0;
    OK(comm_halo_start(halo, &field));
    if (comm_rank(comm) == 0)
        OK(comm_halo_wait(halo));
    for (int rank = 1; rank < 4 && comm_rank(comm) == 0; rank++)
        finish_request(comm, started_send(comm, VALUE(go), rank, 0));
    if (comm_rank(comm) != 0)
        finish_request(comm, started_recv(comm, VALUE(go), 0, 0));
    OK(comm_halo_wait(halo));
    int corner = *(int *)comm_halo_site(halo, 0, (int[]){-1, 1}), messages;
    size_t bytes;
    OK(comm_halo_traffic(halo, &messages, &bytes));
    CHECK(corner == 3 - comm_rank(comm), "the corner is %d", corner);
    CHECK(messages == 2 || job->options.schedule != COMM_STAGED, "%d messages", messages);
}

Test(halo, stages_advance_in_any_wait)
{
    for (comm_schedule_t schedule = COMM_STAGED; schedule <= COMM_HOST_MERGED; schedule++)
        run(COMM_OPTIONS(.ranks = 4, .ranks_per_host = 2),
            COMM_HALO(.local = {1, 1}, .site_bytes = sizeof(int), .corners = 2, .schedule = schedule), pass_corners_on);
}

/* Each rank in turn waits, while the others sit outside latcomm and only their progress threads can forward. */
static void forward_in_the_background(comm_t *comm, comm_halo_t *halo, job_t *job)
{
    for (int round = 0; round < 8; round++) {
        int field = 10 * round + comm_rank(comm);
        OK(comm_halo_start(halo, &field));
        if (comm_rank(comm) == round % 4)
            OK(comm_halo_wait(halo));
        pthread_barrier_wait(&job->barrier);
        OK(comm_halo_wait(halo));
        int corner = *(int *)comm_halo_site(halo, 0, (int[]){-1, 1});
        CHECK(corner == 10 * round + 3 - comm_rank(comm), "the corner is %d in round %d", corner, round);
    }
}

Test(halo, stages_advance_on_the_progress_thread)
{
    for (comm_schedule_t schedule = COMM_STAGED; schedule <= COMM_HOST_MERGED; schedule++)
        run(COMM_OPTIONS(.ranks = 4, .ranks_per_host = 2, .progress = COMM_ON),
            COMM_HALO(.local = {1, 1}, .site_bytes = sizeof(int), .corners = 2, .schedule = schedule),
            forward_in_the_background);
}

/* Rank 1 starts only once rank 0's first wait has failed. */
static void wait_twice(comm_t *comm, comm_halo_t *halo, job_t *job)
{
    (void)job;
    int field = comm_rank(comm), go = 0;
    if (comm_rank(comm) == 0) {
        OK(comm_halo_start(halo, &field));
        FAILS(comm_halo_wait(halo), COMM_ERR_DEADLOCK, "quark");
        FAILS(comm_halo_free(halo), COMM_ERR_STATE, "was started");
        finish_request(comm, started_send(comm, VALUE(go), 1, 0));
    } else {
        comm_request_t *request = started_recv(comm, VALUE(go), 0, 0);
        while (comm_wait(request) == COMM_ERR_DEADLOCK)
            continue;
        finish_request(comm, request);
        OK(comm_halo_start(halo, &field));
    }
    OK(comm_halo_wait(halo));
    int ghost = *(int *)comm_halo_ghost(halo, 0, COMM_FACE(1, +1));
    CHECK(ghost == 1 - field, "the ghost is %d", ghost);
}

Test(halo, a_failed_wait_names_the_plan_and_may_be_repeated)
{
    for (comm_switch_t shm = COMM_ON; shm <= COMM_OFF; shm++)
        run(COMM_OPTIONS(.ranks = 2, .shm = shm),
            COMM_HALO(.local = {1, 1}, .site_bytes = sizeof(int), .name = "quark"), wait_twice);
}

static void look_too_early(comm_t *comm, comm_halo_t *halo, job_t *job)
{
    double field = 1 + comm_rank(comm);
    for (int round = 0; round < 2; round++) {
        OK(comm_halo_start(halo, &field));
        pthread_barrier_wait(&job->barrier);
        const double *own = comm_halo_ghost(halo, 0, COMM_FACE(0, -1));
        const double *below = comm_halo_ghost(halo, 0, COMM_FACE(1, -1));
        const double *above = comm_halo_ghost(halo, 0, COMM_FACE(1, +1));
        CHECK(isnan(*own) && isnan(*below), "%g and %g before the wait", *own, *below);
        OK(comm_halo_wait_faces(halo, COMM_FACE(1, -1)));
        CHECK(*below == 3 - field && isnan(*above), "%g and %g after one face", *below, *above);
        OK(comm_halo_wait(halo));
        CHECK(*own == field && *above == 3 - field, "%g and %g after the wait", *own, *above);
    }
}

Test(halo, checking_mode_poisons_ghosts_until_their_wait)
{
    run(COMM_OPTIONS(.ranks = 2, .verify = COMM_ON),
        COMM_HALO(.local = {1, 1}, .site_bytes = sizeof(double), .schedule = COMM_MERGED), look_too_early);
}

enum { LARGE_SITE = MIB, LARGE_FACES = 2 * 2 * 4 * LARGE_SITE }; /* of both ranks */

static int measure_memory(comm_t *comm, void *arg)
{
    job_t *job = arg;
    comm_grid_t *grid;
    comm_halo_t *halo;
    void *field = conformance_allocate(comm, 4 * LARGE_SITE);
    OK(comm_grid_create(comm, &COMM_GRID(.ndim = 2, .dims = {1, 2}), &grid));
    footprint_t steps[3];
    for (int step = 0; step < 3; step++) {
        if (step == 1)
            OK(comm_halo_create(grid, &job->options, &halo));
        for (int round = 0; round < 3 * step; round++) {
            exchange(comm, halo, field);
            OK(comm_halo_start_reverse(halo, &field));
            OK(comm_halo_wait(halo));
        }
        pthread_barrier_wait(&job->barrier);
        steps[step] = footprint_now();
        pthread_barrier_wait(&job->barrier);
    }
    long held = steps[1].heap_bytes + steps[1].shared_bytes - steps[0].heap_bytes - steps[0].shared_bytes;
    CHECK(held < 3.1 * LARGE_FACES, "%ld bytes for faces of %d", held, LARGE_FACES);
    CHECK(steps[2].heap_bytes - steps[1].heap_bytes < 16 * KIB, "exchanging allocates");
    free(field);
    OK(comm_halo_free(halo));
    return comm_grid_free(grid);
}

Test(halo, a_large_plan_takes_three_times_its_faces)
{
    comm_field_t field = COMM_FIELD(.site_bytes = LARGE_SITE, .type = COMM_DOUBLE);
    job_t job = {.options = COMM_HALO(.local = {4, 1}, .fields = &field, .depths = {[1] = {1, 1}}, .reversible = true)};
    pthread_barrier_init(&job.barrier, NULL, 2);
    for (comm_switch_t shm = COMM_ON; shm <= COMM_OFF; shm++)
        cr_assert_eq(comm_run(NULL, NULL, &COMM_OPTIONS(.ranks = 2, .shm = shm), measure_memory, &job), 0);
    pthread_barrier_destroy(&job.barrier);
}

enum { NUMBERS = 24 };

/* Sends one site to the rank itself, and returns the largest error over the largest magnitude. */
static double round_trip(comm_t *comm, comm_halo_t *halo, const comm_field_t *field, const double *site, double *got)
{
    float narrow[NUMBERS];
    bool floats = field->type == COMM_FLOAT;
    for (int n = 0; n < NUMBERS; n++)
        narrow[n] = (float)site[n];
    exchange(comm, halo, floats ? (const void *)narrow : site);
    const void *ghost = comm_halo_ghost(halo, 0, COMM_FACE(0, +1));
    double largest = 0, error = 0;
    for (int n = 0; n < NUMBERS; n++) {
        double sent = floats ? narrow[n] : site[n];
        got[n] = floats ? ((const float *)ghost)[n] : ((const double *)ghost)[n];
        CHECK(!isnan(got[n]) || !isfinite(site[1]), "number %d is NaN", n);
        largest = fmax(largest, fabs(sent));
        error = fmax(error, fabs(got[n] - sent));
    }
    return error / largest;
}

static void check_fixed_point(comm_t *comm, comm_halo_t *halo, job_t *job)
{
    const comm_field_t *field = job->options.fields;
    bool floats = field->type == COMM_FLOAT;
    double site[NUMBERS], got[NUMBERS], worst = 0;
    uint64_t random = 1;
    for (int exponent = floats ? -121 : -995; exponent <= (floats ? 127 : 1023); exponent++) {
        for (int n = 0; n < NUMBERS; n++)
            site[n] = ldexp((double)(int64_t)next_random(&random) * 0x1p-63, exponent);
        worst = fmax(worst, round_trip(comm, halo, field, site, got));
    }
    site[0] = floats ? -FLT_MAX : -DBL_MAX;
    worst = fmax(worst, round_trip(comm, halo, field, site, got));
    CHECK(worst <= 1.0 / 65000 && worst > 1.0 / 70000, "the worst error is 1/%g", 1 / worst);

    const double specials[] = {0, INFINITY, NAN};
    for (int i = 0; i < COUNT_OF(specials); i++) {
        memset(site, 0, sizeof site);
        site[1] = specials[i];
        round_trip(comm, halo, field, site, got);
        for (int n = 0; n < NUMBERS; n++)
            CHECK(i ? isnan(got[n]) : got[n] == 0, "%g beside %g", got[n], specials[i]);
    }
    int messages;
    size_t bytes;
    OK(comm_halo_traffic(halo, &messages, &bytes));
    CHECK(bytes == (size_t)messages * (4 + 2 * NUMBERS) && messages == 4, "%zu bytes in %d messages", bytes, messages);
}

Test(halo, sixteen_bits_keep_their_bound)
{
    for (comm_type_t type = COMM_FLOAT; type <= COMM_DOUBLE; type++) {
        comm_field_t field =
            COMM_FIELD(.site_bytes = NUMBERS * (type == COMM_FLOAT ? 4 : 8), .type = type, .wire = COMM_WIRE_FIXED16);
        run(COMM_OPTIONS(.ranks = 1, .loopback = COMM_ON), COMM_HALO(.local = {1, 1}, .fields = &field),
            check_fixed_point);
    }
}

static void check_floats(comm_t *comm, comm_halo_t *halo, job_t *job)
{
    double site[NUMBERS], got[NUMBERS];
    for (int n = 0; n < NUMBERS; n++)
        site[n] = ldexp(1.0 / (2 * n - 21), 10 * n - 115);
    round_trip(comm, halo, job->options.fields, site, got);
    for (int n = 0; n < NUMBERS; n++)
        CHECK(got[n] == (float)site[n] && fabs(got[n] / site[n] - 1) <= 0x1p-24, "%a for %a", got[n], site[n]);
}

Test(halo, doubles_travel_as_the_nearest_float_even_to_the_rank_itself)
{
    comm_field_t field = COMM_FIELD(.site_bytes = 8 * NUMBERS, .type = COMM_DOUBLE, .wire = COMM_WIRE_FLOAT);
    run(COMM_OPTIONS(.ranks = 1), COMM_HALO(.local = {1, 1}, .fields = &field), check_floats);
}

/* Sets a directed rounding, and makes the processor flush subnormal inputs and results to zero. */
static void set_odd_modes(int rounding)
{
    fesetround(rounding);
#ifdef __x86_64__
    __builtin_ia32_ldmxcsr(__builtin_ia32_stmxcsr() | 0x8040);
#elif defined(__aarch64__)
    __asm__ volatile("mrs x9, fpcr\n orr x9, x9, 1 << 24\n msr fpcr, x9" ::: "x9");
#endif
}

static void compare_modes(comm_t *comm, comm_halo_t *halo, job_t *job)
{
    const comm_field_t *field = job->options.fields;
    uint64_t random = 1;
    for (int trial = 0; trial < 300; trial++) {
        double wide[NUMBERS], usual[NUMBERS];
        float narrow[NUMBERS];
        for (int n = 0; n < NUMBERS; n++)
            narrow[n] = (float)(wide[n] = ldexp((double)(int64_t)next_random(&random), trial % 2 ? -63 : -186));
        const void *site = field->type == COMM_FLOAT ? (const void *)narrow : wide;
        exchange(comm, halo, site);
        memcpy(usual, comm_halo_ghost(halo, 0, COMM_FACE(0, +1)), field->site_bytes);
        int rounding = (int[]){FE_TOWARDZERO, FE_UPWARD, FE_DOWNWARD}[trial % 3];
        set_odd_modes(rounding);
        exchange(comm, halo, site);
        volatile float tiny = FLT_MIN, half = tiny / 2;
        bool kept_modes = fegetround() == rounding;
        fesetenv(FE_DFL_ENV);
#if defined(__x86_64__) || defined(__aarch64__)
        kept_modes &= half == 0;
#endif
        CHECK(kept_modes, "the caller's modes were changed");
        CHECK(!memcmp(usual, comm_halo_ghost(halo, 0, COMM_FACE(0, +1)), field->site_bytes), "trial %d", trial);
    }
}

Test(halo, wire_formats_ignore_the_callers_floating_point_modes)
{
    const comm_field_t fields[] = {
        COMM_FIELD(.site_bytes = 8 * NUMBERS, .type = COMM_DOUBLE, .wire = COMM_WIRE_FLOAT),
        COMM_FIELD(.site_bytes = 8 * NUMBERS, .type = COMM_DOUBLE, .wire = COMM_WIRE_FIXED16),
        COMM_FIELD(.site_bytes = 4 * NUMBERS, .type = COMM_FLOAT, .wire = COMM_WIRE_FIXED16)};
    for (int f = 0; f < COUNT_OF(fields); f++)
        run(COMM_OPTIONS(.ranks = 1), COMM_HALO(.local = {1, 1}, .fields = &fields[f]), compare_modes);
}

/* Site 1 of a line of two is a ghost of rank 0 on two ranks, and its own site on one. */
static void read_the_next_site(comm_t *comm, comm_halo_t *halo, job_t *job)
{
    (void)job;
    double field[] = {0.1, 0.1};
    exchange(comm, halo, field);
    double next = *(double *)comm_halo_site(halo, 0, (int[]){0, 1});
    CHECK(next == (comm_size(comm) == 1 ? 0.1 : (double)0.1F), "%.17g on %d ranks", next, comm_size(comm));
}

Test(halo, a_wire_format_rounds_only_ghosts_so_results_depend_on_the_grid)
{
    comm_field_t field = COMM_FIELD(.site_bytes = 8, .type = COMM_DOUBLE, .wire = COMM_WIRE_FLOAT);
    for (int ranks = 1; ranks <= 2; ranks++)
        run(COMM_OPTIONS(.ranks = ranks), COMM_HALO(.local = {1, 2 / ranks}, .fields = &field), read_the_next_site);
}
