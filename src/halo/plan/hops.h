/* Lists the hops that this rank sends, receives or forwards. A hop is one piece's move from one rank to the next. */
#ifndef LC_HALO_HOPS_H
#define LC_HALO_HOPS_H

#include "halo/plan/arrays.h"

typedef enum { LC_HOP_RECEIVE, LC_HOP_SEND, LC_HOP_LOCAL } lc_hop_kind_t;

/* This rank's end of a hop. */
typedef struct lc_hop {
    lc_piece_t piece;
    lc_hop_kind_t kind;
    int region; /* its index in the program */
    int stage;
    int peer[COMM_MAX_DIMS];
    uint32_t id; /* identifies its message: twice a number that the schedule gives it, plus 1 for a loopback */
    bool loopback;
    bool terminal;                /* the piece starts with this send, or ends with this receive */
    bool one_hop;                 /* the piece has no other hop */
    const struct lc_hop *arrival; /* for a send that forwards: the receive that brought the piece */
    int section;                  /* program.c fills in this and the next two */
    size_t offset, bytes;
} lc_hop_t;

typedef struct {
    lc_hop_t *hops;      /* sorted by kind, stage, message and piece, so both ends of a message agree on its order */
    lc_hop_t **by_piece; /* sorted by region and piece, and then in the order of travel */
    int count, capacity;
} lc_hops_t;

/* Needs only the regions of `program`. Fails as lc_program_build does. */
int lc_hops_find(const lc_halo_spec_t *spec, const lc_program_t *program, bool reverse, lc_hops_t *hops);
void lc_hops_free(lc_hops_t *hops);

/* Returns COMM_ERR_MEMORY without a message. */
int lc_hops_add(lc_hops_t *hops, const lc_hop_t *hop);

/* For COMM_HOST_MERGED: adds the hops of the pieces that leave or enter this rank's host. */
int lc_hops_through_gateways(const lc_halo_spec_t *spec, const lc_program_t *program, bool reverse, lc_hops_t *hops);

/* Orders hops by the message that they travel in, and returns 0 for hops of the same message. */
int lc_compare_messages(const lc_hop_t *a, const lc_hop_t *b);

#endif
