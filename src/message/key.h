/* What a message is matched by. */
#ifndef LC_KEY_H
#define LC_KEY_H

#include "comm.h"

/* Messages of different spaces never match. */
typedef enum {
    LC_SPACE_USER,
    LC_SPACE_BLOCKING, /* blocking collectives */
    LC_SPACE_DECLARED, /* declared collectives */
    LC_SPACE_LANE,
    LC_SPACE_SETUP, /* creations that all ranks of a communicator take part in */
    LC_SPACE_TEAM,  /* the agreement on a new context, which may involve only some of them */
    LC_SPACE_EXIT   /* the end of comm_run */
} lc_space_t;

typedef struct {
    uint64_t address; /* the displacement, as the digits of one number, and above those the space */
    uint32_t tag;
    uint32_t context;
} lc_key_t;

#define LC_DISPLACEMENT_BASE (2 * COMM_MAX_DISPLACEMENT + 1)
#define LC_DISPLACEMENT_BITS 60
#define LC_KEY_SPACE(key) ((lc_space_t)((key).address >> LC_DISPLACEMENT_BITS & 7))

/* The top bits of the context mark a message's parts, such as its body or its checksum, whose keys are otherwise the
 * same. */
#define LC_KEY_BODY (1U << 30)
#define LC_KEY_CHECKSUM (1U << 29)
#define LC_LAST_CONTEXT (LC_KEY_CHECKSUM - 1)

static inline bool lc_same_key(lc_key_t a, lc_key_t b)
{
    return a.address == b.address && a.tag == b.tag && a.context == b.context;
}

static inline uint64_t lc_displacement_digits(const int *displacement, int ndim)
{
    uint64_t digits = 0;
    for (int dim = ndim - 1; dim >= 0; dim--)
        digits = digits * LC_DISPLACEMENT_BASE +
                 (uint64_t)(displacement[dim] + (displacement[dim] < 0) * LC_DISPLACEMENT_BASE);
    return digits;
}

void lc_key_displacement(lc_key_t key, int displacement[COMM_MAX_DIMS]);

/* Appends the displacement, negated for a receiver's point of view, and a user's tag. */
void lc_key_describe(lc_key_t key, bool negate, char *text, size_t capacity);

#endif
