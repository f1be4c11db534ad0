/* Reductions that keep the bits of the balanced binary tree over rank numbers, however the ranks are grouped.
 *
 * A subtree of that tree is 2^k consecutive ranks from a multiple of 2^k, cut short only by the last rank. A host
 * reduces each of the largest subtrees among its ranks, and passes on that list of partial results: ranks 48 to 95 give
 * one for 48 to 63 and one for 64 to 95. Whoever holds two lists merges them, and combines subtrees that are siblings.
 * A run of n consecutive ranks has at most 2 log2(n) such subtrees, so the lists stay short. */
#ifndef LC_COLLECTIVE_SUBTREES_H
#define LC_COLLECTIVE_SUBTREES_H

#include "collective/algorithms/group.h"

typedef struct {
    int first, end; /* its leaves are `first` to `end` - 1 */
} lc_subtree_t;

/* A reduction while its schedule is built, with the partial results that this rank holds after the steps so far. */
typedef struct {
    lc_schedule_t *schedule;
    const lc_reducer_t *reducer;
    size_t bytes;           /* of one array */
    int leaves;             /* of the tree: ranks, or the members of a group that has no `firsts` */
    const int *position_of; /* by leaf, as in levels.h */
    char *result;           /* one array, which gets the final result and may hold partial ones before */

    int count;
    const lc_subtree_t *subtrees; /* in ascending order */
    const char *arrays;           /* one for each subtree */
} lc_partials_t;

/* Begins a reduction, with the `send` array of `leaf` as the only partial result. The operation's `recv` must be
 * writable on every rank that will combine. */
lc_partials_t lc_partials_of(lc_schedule_t *schedule, const lc_operation_t *operation, int leaf, int leaves,
                             const int *position_of);

/* Each of these adds nothing on a rank that is not a member of the group. */

/* Members hold one leaf each, in ascending order. Member 0 ends with the partial results of all. */
void lc_partials_reduce_host(lc_partials_t *partials, const lc_group_t *host);

/* Each member holds the partial results of the ranks that it leads. Member 0 ends with those of all. */
void lc_partials_reduce(lc_partials_t *partials, const lc_group_t *group);

/* The same for a group that leads all the leaves. Every member ends with the final result. */
void lc_partials_allreduce(lc_partials_t *partials, const lc_group_t *group);

#endif
