/* Operators on arrays, and the one order in which ranks' arrays are combined. */
#ifndef LC_COMBINE_H
#define LC_COMBINE_H

#include "comm.h"

#include <math.h>
#include <string.h>

typedef struct {
    comm_type_t type;
    comm_op_t op;
    size_t element_bytes;
    bool any_order; /* the result doesn't depend on the order of combining */
    bool packed;    /* the array is one element of packed data, and `element_bytes` is its capacity */
    comm_user_op_t user;
} lc_reducer_t;

/* Packed data varies in length. It begins with that length in bytes, as a uint64_t, and no more is copied or sent. */
static inline size_t lc_packed_bytes(const void *packed)
{
    uint64_t bytes;
    memcpy(&bytes, packed, sizeof bytes);
    return bytes;
}

static inline bool lc_is_integer(comm_type_t type)
{
    return type < COMM_FLOAT;
}

/* Which NaN an operation returns depends on the order that the compiler gave its operands, so every NaN is replaced by
 * the same one. */
#define LC_SAME_NAN(value) (isnan(value) ? NAN : (value))

/* How many arrays of scratch lc_combine_tree needs. */
int lc_combine_scratch(const lc_reducer_t *reducer, int count);

/* Combines `count` arrays of `bytes` each, in the balanced binary tree over their indices: ((0 1) (2 3)) 4. `out` may
 * be one of them. */
void lc_combine_tree(const lc_reducer_t *reducer, char *out, const char *const *parts, int count, size_t bytes,
                     char *scratch);

#endif
