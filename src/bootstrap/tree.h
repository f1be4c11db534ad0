/* Moving records between all ranks during a collective creation, up and down trees. All calls are collective over
 * `comm`, and allocate nothing. What all ranks get crosses the network once for each host. */
#ifndef LC_TREE_H
#define LC_TREE_H

#include "core/communicator.h"

/* A rank's neighbours in the tree of broadcasts, or COMM_NO_RANK. The lowest ranks of the hosts form one binary tree,
 * and each of them is the root of another within its host. */
typedef struct {
    int parent;
    int children[4];
} lc_tree_node_t;

/* Receives the data from the parent, if there is one, and passes it on to the children. */
int lc_tree_pass_down(comm_t *comm, const char *call, const lc_tree_node_t *node, void *data, size_t bytes);

/* Gathers and scatters use a binomial tree, in which a rank's subtree is itself and the ranks just above it. This
 * returns the size of this rank's subtree: comm->size for rank 0, and 1 for every odd rank. */
int lc_subtree_size(const comm_t *comm);

/* `records` has room for the records of this rank's subtree, and its own is the first. A gather leaves all records on
 * rank 0. */
int lc_tree_gather(comm_t *comm, const char *call, void *records, size_t bytes);
int lc_tree_scatter(comm_t *comm, const char *call, void *records, size_t bytes);

/* An allgather. `all` has room for comm->size records of `bytes`. */
int lc_gather_all(comm_t *comm, const char *call, const void *mine, void *all, size_t bytes);

/* The same in place, with sizes[rank] bytes from each rank. */
int lc_gather_varied(comm_t *comm, const char *call, void *all, const size_t *sizes);

/* Leaves every rank with the merge of all records, each taken once. Records of higher ranks are merged into those of
 * lower ones. `scratch` has room for one. */
int lc_fold_all(comm_t *comm, const char *call, void *record, void *scratch, size_t bytes,
                void (*merge)(void *into, const void *from));

#endif
