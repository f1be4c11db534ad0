/* Displaced messages, where several displacements reach one rank and only the displacement tells them apart. */
#include "conformance.h"

enum { NDIM = 4, MOST = 4 };

typedef struct {
    int rank, direction, round;
} note_t;

typedef struct {
    comm_grid_t *grid;
    int count;
    const int (*displacements)[NDIM];
    note_t sent[MOST], received[MOST]; /* received[i] is what a neighbour sent by displacement i */
    int senders[MOST];
    comm_request_t *sends[MOST], *receives[MOST];
} star_t;

static void declare_star(comm_t *comm, const comm_grid_options_t *options, star_t *star)
{
    OK(comm_grid_create(comm, options, &star->grid));
    for (int i = 0; i < star->count; i++) {
        int opposite[NDIM], there[NDIM];
        for (int d = 0; d < NDIM; d++) {
            opposite[d] = -star->displacements[i][d];
            there[d] = comm_grid_coords(star->grid)[d] + opposite[d];
        }
        OK(comm_grid_rank_of(star->grid, there, &star->senders[i]));
        OK(comm_declare_send_displaced(star->grid, comm_contiguous(&star->sent[i], sizeof(note_t)),
                                       star->displacements[i], 0, &star->sends[i]));
        OK(comm_declare_recv_displaced(star->grid, comm_contiguous(&star->received[i], sizeof(note_t)), opposite, 0,
                                       &star->receives[i]));
    }
}

static void free_star(comm_t *comm, star_t *star)
{
    for (int i = 0; i < star->count; i++) {
        OK(comm_request_free(star->sends[i]));
        OK(comm_request_free(star->receives[i]));
    }
    OK(comm_grid_free(star->grid));
}

/* Starts the requests in the permutation with this number. */
static void start_permuted(comm_t *comm, comm_request_t **requests, int count, int permutation)
{
    comm_request_t *left[2 * MOST];
    memcpy(left, requests, (size_t)count * sizeof(comm_request_t *));
    for (; count > 0; permutation /= count--) {
        OK(comm_start(left[permutation % count]));
        left[permutation % count] = left[count - 1];
    }
}

/* With two displacements, sends and receives are permuted together; with four, the sends against fixed receives. */
static void exchange(comm_t *comm, star_t *star, int round)
{
    int permutation = round + 7 * comm_rank(comm);
    for (int i = 0; i < star->count; i++) {
        star->sent[i] = (note_t){comm_rank(comm), i, round};
        star->received[i] = (note_t){COMM_NO_RANK, i, round};
    }
    if (star->count == 2) {
        start_permuted(comm, (comm_request_t *[]){star->sends[0], star->sends[1], star->receives[0], star->receives[1]},
                       4, permutation);
    } else {
        start_permuted(comm, star->receives, star->count, 0);
        start_permuted(comm, star->sends, star->count, permutation);
    }
    for (int i = 0; i < star->count; i++) {
        OK(comm_wait(star->receives[i]));
        OK(comm_wait(star->sends[i]));
        note_t got = star->received[i];
        CHECK(got.rank == star->senders[i] && got.direction == i && got.round == round,
              "round %d, direction %d: got round %d, direction %d of rank %d", round, i, got.round, got.direction,
              got.rank);
    }
}

static void exchange_in_every_order(comm_t *comm, const comm_grid_options_t *options, const int (*displacements)[NDIM],
                                    int count)
{
    star_t star = {.count = count, .displacements = displacements};
    declare_star(comm, options, &star);
    for (int round = 0; round < (count > 1 ? 24 : 1); round++)
        exchange(comm, &star, round);
    free_star(comm, &star);
}

static const int t_faces[][NDIM] = {{0, 0, 0, 1}, {0, 0, 0, -1}};
static const int xy_faces[][NDIM] = {{1, 0, 0, 0}, {-1, 0, 0, 0}, {0, 1, 0, 0}, {0, -1, 0, 0}};

CONFORMANCE(grid, both_faces_to_one_neighbour, .ranks = 2)
{
    exchange_in_every_order(comm, &COMM_GRID(.ndim = NDIM, .dims = {1, 1, 1, 2}), t_faces, 2);
}

CONFORMANCE(grid, four_diagonals_to_one_rank, .ranks = 4)
{
    static const int diagonals[][NDIM] = {{1, 1, 0, 0}, {1, -1, 0, 0}, {-1, 1, 0, 0}, {-1, -1, 0, 0}};
    exchange_in_every_order(comm, &COMM_GRID(.ndim = NDIM, .dims = {2, 2, 1, 1}), diagonals, 4);
}

CONFORMANCE(grid, faces_to_itself, .ranks = 1)
{
    exchange_in_every_order(comm, &COMM_GRID(.ndim = NDIM), xy_faces, 4);
    exchange_in_every_order(comm, &COMM_GRID(.ndim = NDIM, .loopback = {true, true}), xy_faces, 4);
}

CONFORMANCE(grid, nothing_crosses_an_open_edge)
{
    exchange_in_every_order(comm, &COMM_GRID(.ndim = NDIM, .dims = {1, 1, 1, 0}, .open[3] = true), t_faces, 2);
}

CONFORMANCE(grid, far_displacements)
{
    static const int far[][NDIM] = {
        {0, 0, 0, 4}, {0, 0, 0, -4}, {4, -4, 4, 5}, {0, 0, -COMM_MAX_DISPLACEMENT, COMM_MAX_DISPLACEMENT}};
    exchange_in_every_order(comm, &COMM_GRID(.ndim = NDIM), far, 4);
}

static comm_route_kind_t route_of(comm_t *comm, const comm_request_t *request)
{
    comm_route_t route;
    OK(comm_request_route(request, &route));
    return route.kind;
}

CONFORMANCE(grid, zero_displacement_is_the_rank_itself)
{
    static const int zero[][NDIM] = {{0}};
    star_t star = {.count = 1, .displacements = zero};
    declare_star(comm, &COMM_GRID(.ndim = NDIM, .open = {true, true, true, true}, .loopback = {true, true, true, true}),
                 &star);
    exchange(comm, &star, 0);
    CHECK(star.received[0].rank == comm_rank(comm), "from %d", star.received[0].rank);
    CHECK(route_of(comm, star.sends[0]) == COMM_ROUTE_SELF, "it looped back");
    free_star(comm, &star);
}

CONFORMANCE(grid, loopback_takes_a_real_route)
{
    star_t star = {.count = 4, .displacements = xy_faces};
    declare_star(comm, &COMM_GRID(.ndim = NDIM, .dims = {1, 1, 1, 0}, .loopback = {true}), &star);
    exchange(comm, &star, 0);
    CHECK(comm_grid_is_partitioned(star.grid, 0), "x is looped back");
    for (int i = 0; i < 4; i++) {
        /* y loops back too under COMM_LOOPBACK. */
        bool copied = !comm_grid_is_partitioned(star.grid, i / 2);
        CHECK((route_of(comm, star.sends[i]) == COMM_ROUTE_SELF) == copied, "send %d", i);
        CHECK((route_of(comm, star.receives[i]) == COMM_ROUTE_SELF) == copied, "receive %d", i);
    }
    free_star(comm, &star);
}
