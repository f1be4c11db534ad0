/* Choosing a grid and placing it on hosts. These calls are arithmetic alone: they need no communicator, and answer for
 * a job that isn't running. comm_grid_create makes its choices by the same rules. */
#ifndef COMM_PLACEMENT_H
#define COMM_PLACEMENT_H

#include "halo.h"

enum { COMM_MAX_PLACED_RANKS = 1 << 24 };

typedef struct {
    size_t size;
    int ndim;
    int lattice[COMM_MAX_DIMS]; /* global sites per dimension */
    int ranks;
    int ranks_per_host;       /* consecutive ranks on each host; default: 1 */
    int dims[COMM_MAX_DIMS];  /* ranks per dimension; entries left 0 are chosen */
    bool open[COMM_MAX_DIMS]; /* true where a dimension has open edges, and so isn't periodic */
    size_t site_bytes;        /* default: 1 */
    /* Each rank's number of sites along dimension d must be a multiple of multiple[d]. If that is over 1, the number
     * must also be the same on all ranks. */
    int multiple[COMM_MAX_DIMS];
    bool even;      /* all ranks' blocks of sites have the same extents */
    bool unused[7]; /* leave them 0 */
} comm_placement_options_t;

#define COMM_PLACEMENT(...) ((comm_placement_options_t){.size = sizeof(comm_placement_options_t), __VA_ARGS__})

/* A grid, and the bytes that all its ranks together send to other ranks in one exchange of faces at depth 1. */
typedef struct {
    int ndim;
    int dims[COMM_MAX_DIMS];
    int local[COMM_MAX_DIMS]; /* the extents of the largest rank's block */
    bool even;                /* all ranks' blocks of sites have the same extents */
    /* Whether COMM_BY_HOST can be applied. It is false if hosts have different numbers of ranks, and COMM_BY_HOST then
     * numbers the ranks as COMM_X_FASTEST does. */
    bool by_host;
    /* The box of the grid that one host gets under COMM_BY_HOST, in ranks per dimension. All are 1 if `by_host` is
     * false. */
    int host_block[COMM_MAX_DIMS];
    /* The bytes that stay within a host, and those that go between hosts, if ranks are numbered by COMM_BY_HOST. */
    uint64_t on_host_bytes;
    uint64_t off_host_bytes;
    uint64_t plain_off_host_bytes; /* off_host_bytes under COMM_X_FASTEST, for comparison */
    uint64_t reserved[4];
} comm_placement_t;

/* Sorts the grids that give every rank at least one site and meet `dims`, `multiple` and `even`. It writes up to
 * `capacity` of them to `best`, the best first, and sets *count to how many there are in all. If all hosts have the
 * same number of ranks, the best grid is the one that sends the fewest bytes between hosts. Ties go to the fewest bytes
 * in all, then to equal blocks, to the blocks closest to a hypercube, and to the most ranks in the last dimensions.
 * Refused if there is no such grid. */
COMM_API int comm_placement_list(const comm_placement_options_t *options, comm_placement_t *best, int capacity,
                                 int *count);

/* These convert between ranks and grid coordinates under the numbering `order`. Of `placement`, they read only `ndim`,
 * `dims` and, for COMM_BY_HOST, `host_block`. */
COMM_API int comm_placement_coords_of(const comm_placement_t *placement, comm_order_t order, int rank, int *coords);
COMM_API int comm_placement_rank_of(const comm_placement_t *placement, comm_order_t order, const int *coords,
                                    int *rank);

typedef struct {
    bool is_send;
    int peer;
    int tag; /* the same on both ends, and different for each message from one rank to another */
    size_t bytes;
} comm_planned_message_t;

typedef struct {
    int local[COMM_MAX_DIMS]; /* the extents of the rank's block */
    int count;
    comm_planned_message_t messages[4 * COMM_MAX_DIMS]; /* receives, then sends, in the order of their starts */
    uint64_t reserved[4];
} comm_exchange_t;

/* Lists the messages that `rank` would send and receive in one halo exchange on the grid `placement`. The plan is taken
 * to set only `local` and `site_bytes`, so it exchanges faces at depth 1. */
COMM_API int comm_placement_exchange(const comm_placement_options_t *options, const comm_placement_t *placement,
                                     comm_order_t order, int rank, comm_exchange_t *exchange);

typedef struct {
    comm_planned_message_t message;
    /* The step of the exchange in which the message travels, from 0. Only COMM_STAGED and COMM_HOST_MERGED have
     * several. A send starts once the rank's receives of all earlier stages have arrived. */
    int stage;
    int unused;
} comm_scheduled_message_t;

/* As comm_placement_exchange, but for any `schedule`. It lists the receives and then the sends, each in the order of
 * `stage`. Writes the first `capacity` of them, and sets *count to how many there are in all. */
COMM_API int comm_placement_messages(const comm_placement_options_t *options, const comm_placement_t *placement,
                                     comm_order_t order, int rank, comm_schedule_t schedule,
                                     comm_scheduled_message_t *messages, int capacity, int *count);

#endif
