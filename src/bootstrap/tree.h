/* Broadcasts, gathers and scatters over trees of ranks, for use during a collective creation. The calls that
 * communicate are collective over `comm`, and allocate nothing. Data that goes to all ranks crosses the network only
 * once for each host. */
#ifndef LC_TREE_H
#define LC_TREE_H

#include "core/communicator.h"

/* A rank's parent and children in the tree that broadcasts follow, with COMM_NO_RANK where there is none. The hosts'
 * leaders form one binary tree, and each leader is also the root of a binary tree of its own host's ranks. */
typedef struct {
    int parent;
    int children[4];
} lc_tree_node_t;

/* Receives the data from the parent, if there is one, and passes it on to the children. */
int lc_tree_pass_down(comm_t *comm, const char *call, const lc_tree_node_t *node, void *data, size_t bytes);

/* Gathers and scatters use a binomial tree, in which a rank's subtree is itself and the ranks just above it. This
 * returns the size of this rank's subtree: comm->size for rank 0, and 1 for every odd rank. */
int lc_subtree_size(const comm_t *comm);

/* Gather all ranks' records, of `bytes` bytes each, to rank 0, or scatter them from it. On every rank, `records` has
 * room for lc_subtree_size records, and the first is that rank's own. */
int lc_tree_gather(comm_t *comm, const char *call, void *records, size_t bytes);
int lc_tree_scatter(comm_t *comm, const char *call, void *records, size_t bytes);

/* An allgather: gives every rank the record `mine` of each rank. `all` has room for comm->size records of `bytes` bytes
 * each. */
int lc_gather_all(comm_t *comm, const char *call, const void *mine, void *all, size_t bytes);

/* An allgather in place, in which each rank's record has sizes[rank] bytes. The records lie in `all` in rank order with
 * no gaps, and this rank's must be there already. */
int lc_gather_varied(comm_t *comm, const char *call, void *all, const size_t *sizes);

/* An allreduce: replaces `record` on every rank by the merge of all ranks' records, each taken exactly once. In each
 * call of `merge`, `from` comes from higher ranks than `into`. `scratch` has room for one record. */
int lc_fold_all(comm_t *comm, const char *call, void *record, void *scratch, size_t bytes,
                void (*merge)(void *into, const void *from));

#endif
