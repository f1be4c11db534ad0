/* Lists the hops that this rank sends, receives or forwards. A hop is one piece's move from one rank to the next. */
#ifndef LC_HALO_HOPS_H
#define LC_HALO_HOPS_H

#include "halo/plan/arrays.h"

typedef enum { LC_HOP_RECEIVE, LC_HOP_SEND, LC_HOP_LOCAL } lc_hop_kind_t;

/* This rank's end of a hop. */
typedef struct lc_hop {
    lc_piece_t piece;
    lc_hop_kind_t kind;
    int region; /* the index of the piece's region in the program's `regions` */
    int stage;
    int peer[COMM_MAX_DIMS];
    /* The id of the message that carries the piece. It is twice a number that depends on the schedule, such as the
     * region or the dimension, plus 1 for a loopback. */
    uint32_t id;
    bool loopback;
    bool terminal;                /* this hop is the piece's first send, or its last receive */
    bool one_hop;                 /* the piece has no other hop */
    const struct lc_hop *arrival; /* for a send that forwards: the receive that brought the piece */
    /* Where the piece lies in its message: its section, its offset within that section, and its size. program.c fills
     * in these three members. */
    int section;
    size_t offset, bytes;
} lc_hop_t;

typedef struct {
    /* Sorted by kind, stage, message and piece, so that both ends of a message list its pieces in the same order. */
    lc_hop_t *hops;
    /* Pointers to the same hops, sorted by region and piece. The hops of one piece are in the order of travel. */
    lc_hop_t **by_piece;
    int count, capacity;
} lc_hops_t;

/* Lists this rank's hops for the forward or the reverse exchange. Of `program`, only the regions need to be filled in.
 * It fails in the same ways as lc_program_build. */
int lc_hops_find(const lc_halo_spec_t *spec, const lc_program_t *program, bool reverse, lc_hops_t *hops);
void lc_hops_free(lc_hops_t *hops);

/* Appends a copy of `hop`. If memory runs out, it returns COMM_ERR_MEMORY without setting comm_error(). */
int lc_hops_add(lc_hops_t *hops, const lc_hop_t *hop);

/* For COMM_HOST_MERGED: adds the hops of the pieces that leave or enter this rank's host. */
int lc_hops_through_gateways(const lc_halo_spec_t *spec, const lc_program_t *program, bool reverse, lc_hops_t *hops);

/* Orders hops by the message that they travel in, and returns 0 for hops of the same message. */
int lc_compare_messages(const lc_hop_t *a, const lc_hop_t *b);

#endif
