/* Applies reduction operators to arrays, and defines the one order in which the ranks' arrays are combined. */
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
    /* The array is a single element of packed data (see lc_packed_bytes), and `element_bytes` is the most it may
     * take. */
    bool packed;
    comm_user_op_t user;
} lc_reducer_t;

/* Returns the length of some packed data. Packed data is an element of a reduction whose length varies. It begins with
 * its length in bytes, as a uint64_t, and only that many bytes are copied or sent. */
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

/* Replaces any NaN by one fixed NaN. Otherwise a result's bits could vary, because which of two NaNs an operation
 * returns depends on the order in which the compiler put its operands. */
#define LC_SAME_NAN(value) (isnan(value) ? NAN : (value))

/* Returns how many scratch arrays lc_combine_tree needs to combine `count` arrays. Each is as long as an input. */
int lc_combine_scratch(const lc_reducer_t *reducer, int count);

/* Combines the `count` arrays in `parts`, of `bytes` each, into `out`. The order is that of the balanced binary tree
 * over their indices, such as ((0 1) (2 3)) 4 for five. `out` may be one of the inputs. */
void lc_combine_tree(const lc_reducer_t *reducer, char *out, const char *const *parts, int count, size_t bytes,
                     char *scratch);

#endif
