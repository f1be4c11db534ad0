/* Taking faces and requests in the order of their arrival. */
#include "traffic.h"

#include <sched.h>

enum { BELOW = COMM_FACE(1, -1), ABOVE = COMM_FACE(1, +1), OWN = COMM_FACE(0, -1) | COMM_FACE(0, +1), GO = 7 };

typedef struct {
    comm_t *comm;
    comm_grid_t *grid;
    comm_halo_t *halo;
    double field[2 * 2];
} line_t;

/* The ranks lie along y, and each site holds its rank's number plus 1. */
static void set_up(line_t *line, comm_t *comm, comm_ghosts_t ghosts)
{
    line->comm = comm;
    OK(comm_grid_create(comm, &COMM_GRID(.ndim = 2, .dims = {1, comm_size(comm)}), &line->grid));
    OK(comm_halo_create(line->grid,
                        &COMM_HALO(.local = {2, 2}, .site_bytes = sizeof(double), .type = COMM_DOUBLE, .corners = 2,
                                   .ghosts = ghosts, .reversible = ghosts == COMM_GHOSTS_FIXED),
                        &line->halo));
    for (int i = 0; i < COUNT_OF(line->field); i++)
        line->field[i] = comm_rank(comm) + 1;
}

static void tear_down(line_t *line)
{
    comm_t *comm = line->comm;
    OK(comm_halo_free(line->halo));
    OK(comm_grid_free(line->grid));
}

static void check_ghost(const line_t *line, int x, int y, int owner)
{
    comm_t *comm = line->comm;
    const double *ghost = comm_halo_site(line->halo, 0, (int[]){x, y});
    CHECK(ghost && *ghost == owner + 1, "the ghost at %d,%d isn't rank %d's", x, y, owner);
}

/* Rank 2 starts only when rank 1 has had all its other faces. */
static void take_faces_of_rank_1(const line_t *line)
{
    comm_t *comm = line->comm;
    unsigned arrived = 0;
    OK(comm_halo_wait_any(line->halo, BELOW | ABOVE, &arrived));
    CHECK(arrived == BELOW, "faces %#x arrived", arrived);
    check_ghost(line, 1, -1, 0);
    for (; arrived != (COMM_ALL_FACES & ~ABOVE); sched_yield()) {
        OK(comm_halo_test_faces(line->halo, COMM_ALL_FACES, &arrived));
        CHECK((arrived & (BELOW | ABOVE)) == BELOW, "faces %#x arrived", arrived);
    }
    check_ghost(line, -1, 0, 1);
    OK(comm_halo_test_faces(line->halo, ABOVE, &arrived));
    CHECK(arrived == 0, "faces %#x arrived", arrived);
    OK(comm_halo_wait_any(line->halo, 0, &arrived));
    finish_request(comm, started_send(comm, VALUE(arrived), 2, GO));
    OK(comm_halo_wait_any(line->halo, ABOVE, &arrived));
    CHECK(arrived == ABOVE, "faces %#x arrived", arrived);
    check_ghost(line, 0, 2, 2);
}

CONFORMANCE(wait_any, a_late_neighbour_holds_up_only_its_own_face, .ranks = 3)
{
    static const comm_ghosts_t kinds[] = {COMM_GHOSTS_ALTERNATING, COMM_GHOSTS_FIXED, COMM_GHOSTS_IN_PLACE};
    for (int k = 0; k < COUNT_OF(kinds); k++) {
        line_t line;
        set_up(&line, comm, kinds[k]);
        unsigned go;
        if (comm_rank(comm) == 2)
            finish_request(comm, started_recv(comm, VALUE(go), 1, GO));
        OK(comm_halo_start(line.halo, line.field));
        if (comm_rank(comm) == 1)
            take_faces_of_rank_1(&line);
        OK(comm_halo_wait(line.halo));
        check_ghost(&line, 2, 2, next_rank(comm));
        OK(comm_halo_release(line.halo));
        tear_down(&line);
    }
}

CONFORMANCE(wait_any, in_reverse_and_between_exchanges_all_faces_come_at_once)
{
    line_t line;
    set_up(&line, comm, COMM_GHOSTS_FIXED);
    unsigned arrived = 0;
    OK(comm_halo_test_faces(line.halo, OWN, &arrived));
    CHECK(arrived == OWN, "faces %#x arrived", arrived);
    FAILS(comm_halo_wait_any(line.halo, 1U << 20, &arrived), COMM_ERR_ARGUMENT, "COMM_FACE");
    FAILS(comm_halo_test_faces(line.halo, OWN, NULL), COMM_ERR_ARGUMENT, "arrived is NULL");
    OK(comm_halo_start(line.halo, line.field));
    OK(comm_halo_wait(line.halo));
    OK(comm_halo_start_reverse(line.halo, (void *[]){line.field}));
    OK(comm_halo_wait_any(line.halo, OWN | ABOVE, &arrived));
    CHECK(arrived == (OWN | ABOVE), "faces %#x arrived", arrived);
    for (int i = 0; i < COUNT_OF(line.field); i++) /* itself, two faces and a corner */
        CHECK(line.field[i] == 4 * (comm_rank(comm) + 1), "site %d is %g", i, line.field[i]);
    OK(comm_halo_wait(line.halo));
    tear_down(&line);
}

CONFORMANCE(wait_any, requests_end_in_the_order_of_their_messages, .ranks = 2)
{
    static const int order[] = {3, 0, 2};
    int values[4] = {0}, index = 0;
    comm_request_t *requests[5] = {0};
    for (int i = 0; i < COUNT_OF(order) && comm_rank(comm) == 0; i++)
        requests[order[i]] = started_recv(comm, VALUE(values[order[i]]), 1, order[i]);
    requests[1] = declared_recv(comm, VALUE(values[1]), 1, 1); /* never started */
    for (int i = 0; i < COUNT_OF(order); i++) {
        int value = 10 + i;
        if (comm_rank(comm) == 1) {
            finish_request(comm, started_send(comm, VALUE(value), 0, order[i]));
        } else {
            OK(comm_wait_any(requests, COUNT_OF(requests), &index));
            CHECK(index == order[i] && values[index] == value, "request %d ended, not %d", index, order[i]);
        }
        await_all_ranks(comm);
    }
    OK(comm_wait_any(requests, COUNT_OF(requests), &index));
    CHECK(index == -1, "request %d ended twice", index);
    for (int i = 0; i < COUNT_OF(requests); i++)
        OK(comm_request_free(requests[i]));
}

CONFORMANCE(wait_any, collectives_and_groups_are_requests_too)
{
    int one = 1, sum = 0, sent = comm_rank(comm), got = -1, index = 0;
    comm_request_t *pair[] = {declared_recv(comm, VALUE(got), previous_rank(comm), 0),
                              declared_send(comm, VALUE(sent), next_rank(comm), 0)},
                   *requests[2];
    OK(comm_declare_group(comm, pair, 2, &requests[0]));
    OK(comm_declare_collective(
        comm, &COMM_COLLECTIVE(.kind = COMM_ALLREDUCE, .send = &one, .recv = &sum, .count = 1, .type = COMM_INT32),
        &requests[1]));
    OK(comm_start(requests[0]));
    OK(comm_start(requests[1]));
    for (int left = 3; left; left ^= 1 << index) {
        OK(comm_wait_any(requests, 2, &index));
        CHECK(index >= 0 && left >> index & 1, "request %d ended", index);
        CHECK(index ? sum == comm_size(comm) : got == previous_rank(comm), "request %d isn't complete", index);
    }
    for (int i = 0; i < 4; i++)
        OK(comm_request_free(i < 2 ? requests[i] : pair[i - 2]));
}

CONFORMANCE(wait_any, failures_name_their_request, .ranks = 1)
{
    comm_t *hasty;
    OK(comm_clone(comm, &COMM_OPTIONS(.timeout = 0.02), &hasty));
    int value = 0, index = 0;
    char shorter = 0;
    comm_request_t *requests[] = {NULL, started_recv(hasty, VALUE(value), 0, 0),
                                  declared_recv(comm, VALUE(value), 0, 0)};
    FAILS(comm_wait_any(requests, 3, &index), COMM_ERR_ARGUMENT, "requests[2] is of another family");
    FAILS(comm_wait_any(NULL, 1, &index), COMM_ERR_ARGUMENT, "requests is NULL");
    FAILS(comm_wait_any(requests, 2, &index), COMM_ERR_TIMEOUT, "comm_wait_any");
    CHECK(index == -1, "a timeout names request %d", index);
    comm_request_t *send = started_send(hasty, VALUE(shorter), 0, 0);
    FAILS(comm_wait_any(requests, 2, &index), COMM_ERR_LENGTH, "comm_wait_any");
    CHECK(index == 1, "the failure names request %d", index);
    finish_request(hasty, send);
    OK(comm_request_free(requests[1]));
    OK(comm_request_free(requests[2]));
    OK(comm_finalize(hasty));
}
