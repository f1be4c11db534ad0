/* Messages by displacement, on grids so small that several displacements reach one rank. */
#include "traffic.h"

#include <limits.h>

enum { MOST_LINKS = 80 };

typedef int displacement_t[COMM_MAX_DIMS];
typedef int order_t[2 * MOST_LINKS];

/* Request 2i sends along displacement i, and request 2i + 1 receives what was sent along it. */
typedef struct {
    comm_grid_t *grid;
    int count;
    int round;
    int sources[MOST_LINKS];
    struct stamp {
        int rank, link, round;
    } faces[MOST_LINKS], ghosts[MOST_LINKS];
    comm_request_t *requests[2 * MOST_LINKS];
} links_t;

static void open_links(comm_t *comm, const comm_grid_options_t *options, displacement_t *steps, int count, int tag,
                       links_t *links)
{
    *links = (links_t){.count = count};
    OK(comm_grid_create(comm, options, &links->grid));
    for (int i = 0; i < count; i++) {
        displacement_t back;
        int coords[COMM_MAX_DIMS];
        for (int dim = 0; dim < options->ndim; dim++) {
            back[dim] = -steps[i][dim];
            coords[dim] = comm_grid_coords(links->grid)[dim] + back[dim];
        }
        OK(comm_grid_rank_of(links->grid, coords, &links->sources[i]));
        OK(comm_declare_send_displaced(links->grid, VALUE(links->faces[i]), steps[i], tag, &links->requests[2 * i]));
        OK(comm_declare_recv_displaced(links->grid, VALUE(links->ghosts[i]), back, tag, &links->requests[2 * i + 1]));
    }
}

static void close_links(comm_t *comm, links_t *links)
{
    for (int i = 0; i < 2 * links->count; i++)
        OK(comm_request_free(links->requests[i]));
    OK(comm_grid_free(links->grid));
}

static void exchange_in_order(comm_t *comm, links_t *links, const int *order)
{
    links->round++;
    for (int i = 0; i < links->count; i++) {
        links->faces[i] = (struct stamp){comm_rank(comm), i, links->round};
        links->ghosts[i] = (struct stamp){COMM_NO_RANK, i, links->round};
    }
    for (int i = 0; i < 2 * links->count; i++)
        OK(comm_start(links->requests[order[i]]));
    for (int i = 0; i < 2 * links->count; i++)
        OK(comm_wait(links->requests[i]));
    for (int i = 0; i < links->count; i++) {
        struct stamp ghost = links->ghosts[i];
        CHECK(ghost.rank == links->sources[i] && ghost.link == i && ghost.round == links->round,
              "in round %d, ghost %d from rank %d holds face %d of rank %d from round %d", links->round, i,
              links->sources[i], ghost.link, ghost.rank, ghost.round);
    }
}

/* Permutation `number` of 0 to count - 1. */
static void numbered_order(int *order, int count, int number)
{
    for (int i = 0; i < count; i++) {
        int place = number % (i + 1);
        number /= i + 1;
        order[i] = i;
        order[i] = order[place];
        order[place] = i;
    }
}

static void exchange_shuffled(comm_t *comm, const comm_grid_options_t *options, displacement_t *steps, int count,
                              int tag)
{
    links_t links;
    open_links(comm, options, steps, count, tag, &links);
    uint64_t state = (uint64_t)comm_rank(comm);
    for (int round = 0; round < 1 + 100 / count / comm_size(comm); round++) {
        order_t order = {0};
        shuffled_order(order, 2 * count, &state);
        exchange_in_order(comm, &links, order);
    }
    close_links(comm, &links);
}

CONFORMANCE(message, both_t_faces_of_two_ranks_in_every_order, .ranks = 2)
{
    links_t links;
    open_links(comm, &COMM_GRID(.ndim = 4, .dims = {1, 1, 1, 2}), (displacement_t[]){{0, 0, 0, 1}, {0, 0, 0, -1}}, 2, 0,
               &links);
    for (int both = 0; both < 24 * 24; both++) {
        order_t order = {0};
        numbered_order(order, 4, comm_rank(comm) == 0 ? both % 24 : both / 24);
        exchange_in_order(comm, &links, order);
    }
    close_links(comm, &links);
}

CONFORMANCE(message, four_diagonals_that_reach_one_rank, .ranks = 4)
{
    exchange_shuffled(comm, &COMM_GRID(.ndim = 4, .dims = {2, 2, 1, 1}),
                      (displacement_t[]){{1, 1}, {1, -1}, {-1, 1}, {-1, -1}}, 4, 0);
}

/* Every order of the sends with every order of the receives, either first; and then both mixed. */
CONFORMANCE(message, x_and_y_faces_to_itself_in_every_order, .ranks = 1)
{
    displacement_t steps[] = {{1, 0}, {-1, 0}, {0, 1}, {0, -1}};
    for (int loop = 0; loop < 2; loop++) {
        comm_grid_options_t options = COMM_GRID(.ndim = 4, .dims = {1, 1, 1, 1}, .loopback = {loop, loop});
        links_t links;
        open_links(comm, &options, steps, 4, 0, &links);
        for (int all = 0; all < 2 * 24 * 24; all++) {
            order_t order = {0};
            numbered_order(order, 4, all % 24);
            numbered_order(order + 4, 4, all / 24 % 24);
            for (int i = 0; i < 8; i++)
                order[i] = 2 * order[i] + ((i < 4) == (all < 24 * 24));
            exchange_in_order(comm, &links, order);
        }
        close_links(comm, &links);
        exchange_shuffled(comm, &options, steps, 4, 0);
    }
}

CONFORMANCE(message, zero_displacement_is_the_rank_itself)
{
    for (int open = 0; open < 2; open++) {
        links_t links;
        open_links(comm, &COMM_GRID(.ndim = 4, .open = {open, open, open, open}), (displacement_t[]){{0}}, 1, 0,
                   &links);
        CHECK(links.sources[0] == comm_rank(comm), "the neighbour is rank %d", links.sources[0]);
        exchange_in_order(comm, &links, (order_t){0, 1});
        close_links(comm, &links);
    }
}

CONFORMANCE(message, all_80_neighbours_periodic_and_open)
{
    displacement_t steps[MOST_LINKS] = {{0}};
    for (int i = 0; i < MOST_LINKS; i++)
        for (int dim = 0, digits = i < 40 ? i : i + 1; dim < 4; dim++, digits /= 3)
            steps[i][dim] = digits % 3 - 1;
    exchange_shuffled(comm, &COMM_GRID(.ndim = 4), steps, MOST_LINKS, 1);
    exchange_shuffled(comm, &COMM_GRID(.ndim = 4, .open = {true, false, false, true}), steps, MOST_LINKS, 1);
}

CONFORMANCE(message, far_displacements_with_any_tag)
{
    enum { FAR = COMM_MAX_DISPLACEMENT };
    displacement_t steps[] = {{0, 0, 0, 4},
                              {0, 0, 0, -4},
                              {0, 0, 0, 2},
                              {4, 4, 4, 4},
                              {-4, -4, -4, -4},
                              {0, 0, 0, 5},
                              {0, 0, 0, -5},
                              {0, 0, 0, 6},
                              {0, 0, 0, 0, 1},
                              {0, 0, 0, 0, 0, 1},
                              {0, 0, 0, 0, 0, -1},
                              {1, 1, 1, 1, 1, 1},
                              {2, 0, 0, 0, 0, 1},
                              {FAR},
                              {-FAR},
                              {0, 0, 0, 0, 0, FAR},
                              {0, 0, 0, 0, 0, -FAR},
                              {FAR, FAR, FAR, FAR, FAR, FAR},
                              {-FAR, -FAR, -FAR, -FAR, -FAR, -FAR}};
    static const int tags[] = {0, 1, 32767, INT_MAX};
    for (int i = 0; i < COUNT_OF(tags); i++)
        exchange_shuffled(comm, &COMM_GRID(.ndim = 6), steps, COUNT_OF(steps), tags[i]);
}

CONFORMANCE(message, by_rank_never_meets_by_displacement)
{
    links_t links;
    open_links(comm, &COMM_GRID(.ndim = 1), (displacement_t[]){{1}}, 1, 0, &links);
    struct stamp sent = {-2, -2, -2};
    struct stamp received = {0};
    comm_request_t *send = started_send(comm, VALUE(sent), next_rank(comm), 0);
    exchange_in_order(comm, &links, (order_t){0, 1});
    finish_request(comm, started_recv(comm, VALUE(received), previous_rank(comm), 0));
    finish_request(comm, send);
    CHECK(received.rank == -2, "the receive by rank took a face of rank %d", received.rank);
    close_links(comm, &links);
}

CONFORMANCE(message, a_displacement_past_the_limit_is_refused)
{
    comm_grid_t *grid;
    comm_request_t *request;
    int value = 0;
    OK(comm_grid_create(comm, &COMM_GRID(.ndim = 2), &grid));
    FAILS(comm_declare_send_displaced(grid, VALUE(value), (int[]){0, COMM_MAX_DISPLACEMENT + 1}, 0, &request),
          COMM_ERR_ARGUMENT, "512");
    FAILS(comm_declare_recv_displaced(grid, VALUE(value), (int[]){INT_MIN, 0}, 0, &request), COMM_ERR_ARGUMENT,
          "-2147483648");
    FAILS(comm_declare_recv_displaced(grid, VALUE(value), NULL, 0, &request), COMM_ERR_ARGUMENT, "NULL");
    OK(comm_grid_free(grid));
}
