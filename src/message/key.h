/* A message's key, by which a send is matched with its receive. */
#ifndef LC_KEY_H
#define LC_KEY_H

#include "comm.h"

/* A key's space says what kind of traffic the message belongs to. Messages of different spaces never match. */
typedef enum {
    LC_SPACE_USER,
    LC_SPACE_BLOCKING, /* blocking collectives */
    LC_SPACE_DECLARED, /* declared collectives */
    LC_SPACE_LANE,
    LC_SPACE_SETUP, /* creations that all ranks of a communicator take part in */
    LC_SPACE_TEAM,  /* agreeing on a new context, which may involve only some of a communicator's ranks */
    LC_SPACE_EXIT   /* the end of comm_run */
} lc_space_t;

typedef struct {
    /* The low LC_DISPLACEMENT_BITS bits hold the displacement, as a number with one digit for each dimension. The bits
     * above them hold the lc_space_t. */
    uint64_t address;
    uint32_t tag;
    uint32_t context;
} lc_key_t;

#define LC_DISPLACEMENT_BASE (2 * COMM_MAX_DISPLACEMENT + 1)
#define LC_DISPLACEMENT_BITS 60
#define LC_KEY_SPACE(key) ((lc_space_t)((key).address >> LC_DISPLACEMENT_BITS & 7))

/* A message may be carried in parts that are messages themselves: the body of a large message, or a checksum. Such a
 * part has the key of the whole message, with one of these bits set in the context to tell it apart. */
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

/* Appends the key's displacement to `text`, and its tag if the message is a user's. The key holds the sender's
 * displacement, so set `negate` to show it as the receiver sees it. */
void lc_key_describe(lc_key_t key, bool negate, char *text, size_t capacity);

#endif
