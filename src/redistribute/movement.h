/* What a shift, a gather or a redistribution moves, as one rank sees it. Each of the three lists its parts here, and
 * both of its requests are made from that one list: `back` runs the parts the other way. */
#ifndef LC_MOVEMENT_H
#define LC_MOVEMENT_H

#include "redistribute/array.h"

enum { LC_HELD, LC_WANTED };

/* Where a part's sites are held, or where they are wanted. Of another rank's end, only `rank` is known. */
typedef struct {
    int rank;
    int array;             /* an index into the movement's arrays */
    comm_parity_t parity;  /* of the box's sites that move; a shift may give them the other parity at its other end */
    int at[COMM_MAX_DIMS]; /* the box's first site, in the array's coordinates */
    const int64_t *sites;  /* instead of a box: the index of each site in the array, counted with x fastest */
} lc_end_t;

/* A box, or a list of extent[0] sites, that goes from one array to another. One or both ends are this rank's. */
typedef struct {
    lc_end_t ends[2]; /* by LC_HELD and LC_WANTED */
    int extent[COMM_MAX_DIMS];
    int64_t order;        /* sorts the parts of one pair of ranks, and is the same on both */
    const double *phases; /* of a list: two numbers for each site, or NULL for none. Only the wanted end has them. */
    double phase[2];      /* of a box */
    bool loopback;        /* though it stays on the rank, it goes by the route to a neighbour */
} lc_part_t;

typedef struct {
    comm_t *comm;
    const char *call;
    const char *kind; /* of its requests, for reports */
    comm_request_t **forward, **back;
    bool back_adds;
    bool needs_two_arrays; /* the source can't be the destination */
    lc_array_t *arrays;    /* the held ones, and then the wanted ones */
    int array_counts[2];
    lc_part_t *parts;
    int part_count, part_capacity;
} lc_movement_t;

/* Clears the user's request pointers, and refuses if there is none. */
int lc_movement_begin(const lc_movement_t *movement);

int lc_movement_add(lc_movement_t *movement, const lc_part_t *part);

/* Collective. Makes the requests. `status` is the outcome of planning on this rank, and a failure on any rank is
 * returned on all. */
int lc_movement_declare(lc_movement_t *movement, int status);

#endif
