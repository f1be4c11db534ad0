/* What the watchdog says, what checking mode and shuffling catch, and how far a sender may run ahead. */
#include "core/family.h"
#include "traffic.h"

#include <math.h>
#include <time.h>

/* From now on. As an option it would cover set-up too, which a busy machine can make slow. */
static void set_timeout(comm_t *comm, double seconds)
{
    lc_settings(comm)->timeout = seconds;
}

static void check_said(const comm_t *comm, const char *words)
{
    CHECK(strstr(comm_error(), words), "no \"%s\" in: %s", words, comm_error());
}

static comm_t *cloned(comm_t *comm, comm_options_t options)
{
    comm_t *clone;
    OK(comm_clone(comm, &options, &clone));
    return clone;
}

static comm_grid_t *ring_along_t(comm_t *comm)
{
    comm_grid_t *grid;
    OK(comm_grid_create(comm, &COMM_GRID(.ndim = 4, .dims = {1, 1, 1, 0}), &grid));
    return grid;
}

static void receive_what_nobody_sends(comm_t *comm)
{
    comm_grid_t *grid = ring_along_t(comm);
    char data[24] = "", stray[12] = "";
    comm_request_t *wanted;
    comm_request_t *unwanted =
        (comm_rank(comm) ? started_send : declared_recv)(comm, VALUE(stray), !comm_rank(comm), 9);
    OK((comm_rank(comm) ? comm_declare_send_displaced : comm_declare_recv_displaced)(
        grid, VALUE(data), (int[]){0, 0, 0, comm_rank(comm) ? +1 : -1}, 2, &wanted));
    await_all_ranks(comm);
    if (comm_rank(comm) == 0) {
        comm_route_t route;
        OK(comm_request_route(wanted, &route));
        OK(comm_start(wanted));
        set_timeout(comm, 0.01);
        FAILS(comm_wait(wanted), COMM_ERR_TIMEOUT, "receive of 24 bytes from rank 1");
        set_timeout(comm, 0);
        check_said(comm, comm_host_name(comm, 1));
        check_said(comm, "displacement (0,0,0,-1), tag 2, route");
        check_said(comm, comm_route_name(route.kind));
        check_said(comm, "unmatched from that rank: 12 bytes, tag 9");
        OK(comm_start(unwanted));
    }
    await_all_ranks(comm);
    if (comm_rank(comm) == 1) {
        strcpy(data, "late");
        OK(comm_start(wanted));
    }
    finish_request(comm, wanted);
    finish_request(comm, unwanted);
    CHECK(strcmp(data, "late") == 0, "the second wait got \"%s\"", data);
    OK(comm_grid_free(grid));
}

/* A backend shows only its oldest unmatched message, and earlier cases may have abandoned some on `comm`. */
CONFORMANCE(watchdog, names_a_receive_that_nobody_sends_to, .ranks = 2)
{
    comm_t *family = cloned(comm, COMM_OPTIONS());
    receive_what_nobody_sends(family);
    OK(comm_finalize(family));
}

enum { SITES = 16, TOP = COMM_FACE(3, +1) };

static comm_halo_t *small_plan(comm_grid_t *grid, comm_schedule_t schedule)
{
    comm_t *comm = comm_grid_comm(grid);
    comm_halo_t *halo;
    OK(comm_halo_create(grid,
                        &COMM_HALO(.local = {2, 2, 2, 2}, .site_bytes = sizeof(double), .ghosts = COMM_GHOSTS_FIXED,
                                   .schedule = schedule, .name = "quarks"),
                        &halo));
    return halo;
}

CONFORMANCE(watchdog, names_a_plan_and_its_directions, .ranks = 2)
{
    comm_grid_t *grid = ring_along_t(comm);
    for (comm_schedule_t schedule = COMM_DIRECT; schedule <= COMM_MERGED; schedule++) {
        comm_halo_t *halo = small_plan(grid, schedule);
        double field[SITES] = {0};
        if (comm_rank(comm) == 0) {
            OK(comm_halo_start(halo, field));
            set_timeout(comm, 0.01);
            FAILS(comm_halo_wait(halo), COMM_ERR_TIMEOUT, "quarks");
            set_timeout(comm, 0);
            check_said(comm, "+t");
            check_said(comm, "-t");
        }
        await_all_ranks(comm);
        if (comm_rank(comm) == 1)
            OK(comm_halo_start(halo, field));
        OK(comm_halo_wait(halo));
        OK(comm_halo_free(halo));
    }
    OK(comm_grid_free(grid));
}

CONFORMANCE(checking, catches_a_send_buffer_changed_in_flight)
{
    comm_t *clone = cloned(comm, COMM_OPTIONS(.verify = COMM_ON));
    int sent[50] = {0}, received[50];
    comm_request_t *send = started_send(clone, VALUE(sent), next_rank(comm), 4);
    comm_request_t *recv = started_recv(clone, VALUE(received), previous_rank(comm), 4);
    OK(comm_wait(recv));
    await_all_ranks(clone);
    sent[49] = 1;
    FAILS(comm_wait(send), COMM_ERR_CORRUPT, "changed between its start and its wait");

    FAILS(comm_request_skip_buffer_check(recv), COMM_ERR_ARGUMENT, "not a send");
    OK(comm_start(recv));
    OK(comm_start(send));
    OK(comm_wait(recv));
    await_all_ranks(clone);
    sent[49] = 2;
    OK(comm_request_skip_buffer_check(send));
    OK(comm_wait(send));
    OK(comm_request_free(send));
    OK(comm_request_free(recv));
    OK(comm_finalize(clone));
}

CONFORMANCE(checking, catches_a_field_changed_in_flight)
{
    comm_t *clone = cloned(comm, COMM_OPTIONS(.verify = COMM_ON));
    comm_grid_t *grid = ring_along_t(clone);
    comm_halo_t *halo = small_plan(grid, COMM_ANY_SCHEDULE);
    double field[SITES] = {0};
    for (int changes = 1; changes >= 0; changes--) {
        OK(comm_halo_start(halo, field));
        OK(comm_halo_wait_faces(halo, COMM_ALL_FACES));
        await_all_ranks(clone);
        field[SITES - 1] += changes;
        if (changes)
            FAILS(comm_halo_wait(halo), COMM_ERR_CORRUPT, "quarks");
        else
            OK(comm_halo_wait(halo));
    }
    OK(comm_halo_free(halo));
    OK(comm_grid_free(grid));
    OK(comm_finalize(clone));
}

/* Everything has long arrived when it is read, so only withholding it shows the race. */
static void read_before_the_wait(comm_t *comm)
{
    comm_grid_t *grid = ring_along_t(comm);
    comm_halo_t *halo = small_plan(grid, COMM_ANY_SCHEDULE);
    double field[SITES] = {7}, received = 7;
    for (int round = 0; round < 2; round++) {
        OK(comm_halo_start(halo, field));
        comm_request_t *recv = started_recv(comm, VALUE(received), previous_rank(comm), 0);
        finish_request(comm, started_send(comm, VALUE(field[0]), next_rank(comm), 0));
        await_all_ranks(comm);
        const double *ghost = comm_halo_ghost(halo, 0, TOP);
        CHECK(isnan(*ghost) && isnan(received), "an early read gave %g and %g", *ghost, received);
        OK(comm_halo_wait(halo));
        finish_request(comm, recv);
        CHECK(*ghost == 7 && received == 7, "the waits gave %g and %g", *ghost, received);
    }
    OK(comm_halo_free(halo));
    OK(comm_grid_free(grid));
}

CONFORMANCE(checking, poisons_ghosts_and_receives_until_their_wait)
{
    comm_t *clone = cloned(comm, COMM_OPTIONS(.verify = COMM_ON));
    read_before_the_wait(clone);
    OK(comm_finalize(clone));
}

CONFORMANCE(shuffle, set_on_one_rank_exposes_reads_before_the_wait)
{
    comm_t *clone = cloned(comm, COMM_OPTIONS(.shuffle = comm_rank(comm) == comm_size(comm) - 1 ? 5 : 0));
    read_before_the_wait(clone);
    OK(comm_finalize(clone));
}

CONFORMANCE(checking, tells_ranks_which_collectives_differ, .ranks = 2)
{
    comm_t *clone = cloned(comm, COMM_OPTIONS(.verify = COMM_ON));
    double values[3] = {0};
    FAILS(comm_rank(comm) ? comm_barrier(clone) : comm_allreduce(clone, values, 1, COMM_DOUBLE, COMM_SUM),
          COMM_ERR_MISMATCH, "rank 0 calls allreduce");
    check_said(comm, "rank 1 calls barrier");
    FAILS(comm_allreduce(clone, values, 2 + (size_t)comm_rank(comm), COMM_DOUBLE, COMM_SUM), COMM_ERR_MISMATCH,
          "of 2 x");
    check_said(comm, "of 3 x");
    OK(comm_finalize(clone));
}

static bool completes_soon(comm_t *comm, comm_request_t *request)
{
    bool done = false;
    for (int tests = 0; !done && tests < 200; tests++) {
        OK(comm_test(request, &done));
        if (!done)
            nanosleep(&(struct timespec){.tv_nsec = 50000}, NULL);
    }
    return done;
}

/* The receiver waits in another family, which keeps the backend taking in all that it can. */
CONFORMANCE(flood, a_sender_that_runs_ahead_is_held_back, .ranks = 2)
{
    enum { FAR_TOO_MANY = 20000 };
    comm_t *aside = cloned(comm, COMM_OPTIONS(.ranks = 0));
    for (int enveloped = 0; enveloped < 2; enveloped++) {
        int tag = enveloped << 30;
        int64_t payload[100] = {0}, count = 0;
        comm_request_t *request =
            (comm_rank(comm) ? declared_recv : declared_send)(comm, VALUE(payload), !comm_rank(comm), tag);
        while (comm_rank(comm) == 0 && count < FAR_TOO_MANY) {
            payload[0] = count++;
            OK(comm_start(request));
            if (!completes_soon(comm, request))
                break;
        }
        OK(comm_broadcast(aside, &count, sizeof count, 0));
        CHECK(count < FAR_TOO_MANY, "nothing stopped the sender with tag %d", tag);
        for (int64_t i = 0; comm_rank(comm) == 1 && i < count; i++) {
            OK(comm_start(request));
            OK(comm_wait(request));
            CHECK(payload[0] == i, "message %lld is number %lld", (long long)i, (long long)payload[0]);
        }
        finish_request(comm, request);
    }
    OK(comm_finalize(aside));
}

CONFORMANCE(flood, holding_back_never_stops_a_message_whose_receive_is_started, .ranks = 2)
{
    enum { AHEAD = 2700 };
    comm_request_t **ahead = conformance_allocate(comm, AHEAD * sizeof(comm_request_t *));
    int value = 0, last = comm_rank(comm) ? 0 : 12;
    for (int i = 0; comm_rank(comm) == 0 && i < AHEAD; i++)
        ahead[i] = started_send(comm, VALUE(value), 1, 0);
    finish_request(comm, (comm_rank(comm) ? started_recv : started_send)(comm, VALUE(last), !comm_rank(comm), 1));
    await_all_ranks(comm);
    for (int i = 0; i < AHEAD; i++)
        finish_request(comm, comm_rank(comm) ? started_recv(comm, VALUE(value), 0, 0) : ahead[i]);
    CHECK(last == 12, "the last message was %d", last);
    free(ahead);
}
