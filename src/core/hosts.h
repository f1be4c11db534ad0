/* Where each rank of a family runs. src/bootstrap fills this in, from a table that the ranks of a host share. */
#ifndef LC_CORE_HOSTS_H
#define LC_CORE_HOSTS_H

#include <stdbool.h>

enum { LC_HOST_NAME_BYTES = 72 };

/* Racks, names and PID namespaces are each numbered from 0. */
typedef struct {
    int rack, name;
    int member;        /* how many lower ranks its host has */
    int pid_namespace; /* -1 if unknown, and among threads */
    int pid;
} lc_location_t;

/* The pointers are NULL until the hosts have been discovered. */
typedef struct {
    const int *host_of;          /* by global rank */
    const lc_location_t *places; /* by global rank */
    const char *names;           /* LC_HOST_NAME_BYTES for each */
    int count;
    int pretended; /* the number of this rank's pretended host under COMM_RANKS_PER_HOST, else 0 */
    void *table;   /* the memory behind the three arrays */
    bool table_is_shared;
} lc_hosts_t;

#endif
