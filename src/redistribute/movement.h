/* A movement is what a shift, a gather or a redistribution moves, as one rank sees it. Each of the three lists its
 * parts in an lc_movement_t, and both of its requests are made from that one list. The request `forward` copies each
 * part from where it is held to where it is wanted, and `back` moves it the other way. */
#ifndef LC_MOVEMENT_H
#define LC_MOVEMENT_H

#include "redistribute/array.h"

enum { LC_HELD, LC_WANTED };

/* One end of a part: where its sites are held, or where they are wanted. If the end is on another rank, only `rank` is
 * meaningful. */
typedef struct {
    int rank;
    int array; /* an index into the movement's arrays */
    /* Which parity of the box's sites moves. The two ends of a shift differ in this if its displacement is odd. */
    comm_parity_t parity;
    int at[COMM_MAX_DIMS]; /* the box's first site, in the array's coordinates */
    /* If the part is a list and not a box: the index of each of its sites in the array, counted with x fastest. */
    const int64_t *sites;
} lc_end_t;

/* A box, or a list of extent[0] sites, that goes from one array to another. One or both ends are this rank's. */
typedef struct {
    lc_end_t ends[2]; /* indexed by LC_HELD and LC_WANTED */
    int extent[COMM_MAX_DIMS];
    /* A sort key for the parts between one pair of ranks. Both ranks compute the same key for a part. */
    int64_t order;
    /* If the part is a list: each site's boundary phase, as a real and an imaginary part, or NULL for no phases. Only
     * the rank that wants the sites has them. */
    const double *phases;
    double phase[2]; /* the boundary phase, if the part is a box */
    bool loopback;   /* the part stays on this rank, but takes the route that a neighbour would need */
} lc_part_t;

typedef struct {
    comm_t *comm;
    const char *call;
    const char *kind; /* what reports call the movement's requests, such as "shift" */
    comm_request_t **forward, **back;
    bool back_adds;
    bool needs_two_arrays; /* the source can't be the destination */
    lc_array_t *arrays;    /* the arrays that hold sites, followed by those that want them */
    int array_counts[2];
    lc_part_t *parts;
    int part_count, part_capacity;
} lc_movement_t;

/* Sets the user's *forward and *back to NULL. Fails if the user asked for neither request. */
int lc_movement_begin(const lc_movement_t *movement);

int lc_movement_add(lc_movement_t *movement, const lc_part_t *part);

/* Collective. Makes whichever of the requests `forward` and `back` the user asked for. `status` is the outcome of
 * planning on this rank, and a failure on any rank is returned on all. */
int lc_movement_declare(lc_movement_t *movement, int status);

#endif
