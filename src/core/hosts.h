/* Where each rank of a family runs. src/bootstrap fills this in, from a table that the ranks of a host share. */
#ifndef LC_CORE_HOSTS_H
#define LC_CORE_HOSTS_H

#include <stdbool.h>

enum { LC_HOST_NAME_BYTES = 72 };

/* Where one rank runs. The job's distinct racks, host names and PID namespaces are each numbered from 0, and `rack`,
 * `name` and `pid_namespace` are such numbers. */
typedef struct {
    int rack, name;
    int member;        /* the rank's index among the ranks of its host */
    int pid_namespace; /* -1 if it is unknown, or if ranks are threads */
    int pid;
} lc_location_t;

/* The pointers are NULL until the hosts have been discovered. */
typedef struct {
    /* The host number and the location of each rank, both indexed by global rank. */
    const int *host_of;
    const lc_location_t *places;
    /* The distinct host names, in LC_HOST_NAME_BYTES bytes each. A location's `name` is an index into them. */
    const char *names;
    int count;
    /* COMM_RANKS_PER_HOST divides the ranks into pretended hosts, and this is the number of this rank's. It is 0
     * without that setting. */
    int pretended;
    void *table; /* the one block of memory that holds `host_of`, `places` and `names` */
    bool table_is_shared;
} lc_hosts_t;

#endif
