#include "base/numa.h"

#include <dirent.h>
#include <limits.h>
#include <linux/mempolicy.h>
#include <sched.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/syscall.h>
#include <unistd.h>

#define NODE_DIRECTORY "/sys/devices/system/node/"

/* A set of core numbers or of NUMA node numbers. It has several cpu_set_t, since each holds only 1,024 numbers. */
typedef struct {
    cpu_set_t bits[8];
} set_t;

/* Reads a list such as "0-3,8-11". The set is empty if the file can't be read. */
static void read_set(const char *path, set_t *set)
{
    CPU_ZERO_S(sizeof *set, set->bits);
    FILE *file = fopen(path, "re");
    if (!file)
        return;
    char *line = NULL;
    size_t size = 0;
    for (char *at = getline(&line, &size, file) > 0 ? line : ""; *at >= '0' && *at <= '9'; at += *at == ',') {
        size_t first = strtoul(at, &at, 10), last = *at == '-' ? strtoul(at + 1, &at, 10) : first;
        for (; first <= last && first < CHAR_BIT * sizeof *set; first++)
            CPU_SET_S(first, sizeof *set, set->bits);
    }
    free(line);
    (void)fclose(file);
}

/* Finds the cores on which any thread of this process may run. The calling thread's own mask would not do, because
 * OpenMP may have bound that thread to one core. */
static void read_cores_of_process(set_t *cores)
{
    CPU_ZERO_S(sizeof *cores, cores->bits);
    DIR *threads = opendir("/proc/self/task");
    if (!threads)
        return;
    set_t more;
    for (const struct dirent *entry = readdir(threads); entry; entry = readdir(threads))
        if (sched_getaffinity((pid_t)strtol(entry->d_name, NULL, 10), sizeof more, more.bits) == 0)
            CPU_OR_S(sizeof more, cores->bits, cores->bits, more.bits);
    closedir(threads);
}

void lc_nodes_to_spread_over(int ranks_on_host, lc_nodes_t *nodes)
{
    nodes->count = 0;
    set_t all_nodes, own_cores, cores;
    read_set(NODE_DIRECTORY "has_cpu", &all_nodes);
    int policy = MPOL_DEFAULT;
    if (CPU_COUNT_S(sizeof all_nodes, all_nodes.bits) < 2 ||
        syscall(SYS_get_mempolicy, &policy, NULL, 0UL, NULL, 0UL) || policy != MPOL_DEFAULT)
        return;
    read_cores_of_process(&own_cores);
    bool is_bound = false;
    for (size_t node = 0; node < LC_MOST_NODES; node++) {
        if (!CPU_ISSET_S(node, sizeof all_nodes, all_nodes.bits))
            continue;
        char path[64];
        (void)snprintf(path, sizeof path, NODE_DIRECTORY "node%zu/cpulist", node);
        read_set(path, &cores);
        int there = CPU_COUNT_S(sizeof cores, cores.bits);
        CPU_AND_S(sizeof cores, cores.bits, cores.bits, own_cores.bits);
        int own = CPU_COUNT_S(sizeof cores, cores.bits);
        is_bound |= own < there;
        if (own)
            nodes->numbers[nodes->count++] = (short)node;
    }
    if (nodes->count == 1 || (!is_bound && ranks_on_host >= nodes->count))
        nodes->count = 0;
}

void lc_prefer_node(int node)
{
    enum { WORD_BITS = CHAR_BIT * sizeof(unsigned long) };
    unsigned long mask[LC_MOST_NODES / WORD_BITS] = {0};
    if (node != LC_NO_NODE)
        mask[node / WORD_BITS] = 1UL << node % WORD_BITS;
    /* set_mempolicy reads one bit of the mask fewer than its last argument says. */
    syscall(SYS_set_mempolicy, node == LC_NO_NODE ? MPOL_DEFAULT : MPOL_PREFERRED, mask, LC_MOST_NODES + 1UL);
}
