/* Finds the machine's NUMA nodes, so that a field's pages can be spread over them. */
#ifndef LC_NUMA_H
#define LC_NUMA_H

enum { LC_MOST_NODES = 1024, LC_NO_NODE = -1 };

typedef struct {
    int count;
    short numbers[LC_MOST_NODES];
} lc_nodes_t;

/* Lists the NUMA nodes over which memory should be spread: those with a core on which some thread of this process may
 * run. The list is empty, which leaves the placement of memory to the kernel, in these cases:
 *  - there is only one such node;
 *  - the user has set a memory policy, as with numactl;
 *  - the process isn't bound to cores, and the host has at least one rank for each node, so that each rank probably
 *    runs within one node. */
void lc_nodes_to_spread_over(int ranks_on_host, lc_nodes_t *nodes);

/* Asks the kernel to put the pages that this thread allocates from now on in NUMA node `node`. LC_NO_NODE restores the
 * default. */
void lc_prefer_node(int node);

#endif
