/* Operators on arrays, and the one order in which ranks' arrays are combined. */
#ifndef LC_COMBINE_H
#define LC_COMBINE_H

#include "comm.h"

#include <math.h>

typedef struct {
    comm_type_t type;
    comm_op_t op;
    size_t element_bytes;
    bool any_order; /* the result doesn't depend on the tree */
    comm_user_op_t user;
} lc_reducer_t;

static inline bool lc_is_integer(comm_type_t type)
{
    return type < COMM_FLOAT;
}

/* Which NaN an operation returns depends on the order that the compiler gave its operands, so all become one. */
#define LC_SAME_NAN(value) (isnan(value) ? NAN : (value))

/* How many arrays of scratch lc_combine_tree needs. */
int lc_combine_scratch(const lc_reducer_t *reducer, int count);

/* Combines `count` arrays of `bytes` in the balanced tree over their indices. `out` may be one of them. */
void lc_combine_tree(const lc_reducer_t *reducer, char *out, const char *const *parts, int count, size_t bytes,
                     char *scratch);

#endif
