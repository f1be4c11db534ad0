/* The way of each piece through one rank. */
#ifndef LC_HALO_LEGS_H
#define LC_HALO_LEGS_H

#include "halo/program.h"

typedef enum { LC_LEG_RECEIVE, LC_LEG_SEND, LC_LEG_LOCAL } lc_leg_kind_t;

/* One end of one hop of a piece. */
typedef struct lc_leg {
    lc_piece_t piece;
    lc_leg_kind_t kind;
    int region; /* its index in the program */
    int stage;
    int peer[COMM_MAX_DIMS];
    uint32_t id;
    bool loopback;
    bool terminal; /* the piece starts with this send, or ends with this receive */
    bool one_hop;
    /* For the program's builder: */
    int parcel;
    size_t offset, bytes;
    const struct lc_leg *arrival; /* that brought what a send passes on */
} lc_leg_t;

typedef struct {
    lc_leg_t *legs;      /* by kind, stage, message and piece: the same order on both ends of a message */
    lc_leg_t **by_piece; /* by region and piece, and then in the order of travel */
    int count, capacity;
} lc_legs_t;

/* `program` has its regions. Fails as lc_program_build does. */
int lc_legs_find(const lc_halo_spec_t *spec, const lc_program_t *program, bool reverse, lc_legs_t *legs);
void lc_legs_free(lc_legs_t *legs);

/* 0 for legs of one message. */
int lc_compare_messages(const lc_leg_t *a, const lc_leg_t *b);

#endif
