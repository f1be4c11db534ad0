/* The machine's NUMA nodes, as far as placing a field needs them. */
#ifndef LC_NUMA_H
#define LC_NUMA_H

enum { LC_MOST_NODES = 1024, LC_NO_NODE = -1 };

typedef struct {
    int count;
    short numbers[LC_MOST_NODES];
} lc_nodes_t;

/* Lists the nodes that have a core on which some thread of this process may run, if memory should be spread over them.
 * The list is empty, which leaves the choice to the kernel, in these cases:
 *  - there is only one such node;
 *  - the user has set a memory policy, as with numactl;
 *  - the process isn't bound, and the host has a rank for each node, so that each probably runs within one. */
void lc_nodes_to_spread_over(int ranks_on_host, lc_nodes_t *nodes);

/* Asks that the pages which this thread allocates next come from that node. LC_NO_NODE restores the default. */
void lc_prefer_node(int node);

#endif
