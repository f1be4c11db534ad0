/* Working out the hosts of a job from what each rank says of itself. Rank 0 does it once, with no communication. */
#ifndef LC_SURVEY_H
#define LC_SURVEY_H

#include "bootstrap/tree.h"
#include "core/hosts.h"

/* What a rank says of itself. The first five members are hashes, equal for ranks that have the thing in common. */
typedef struct {
    uint64_t machine;       /* the running kernel */
    uint64_t likely_host;   /* the machine, the host name and /dev/shm */
    uint64_t host;          /* the file in /dev/shm that it opened, or `likely_host` if it needs none */
    uint64_t rack;          /* the label of COMM_RACK */
    uint64_t pid_namespace; /* 0 if unknown */
    uint64_t span;          /* the address space that it can spare for the segment */
    int open_error;         /* an errno value, if it couldn't open that file */
    int pid;
    uint16_t first_cpu, last_cpu, cpus; /* a summary of its affinity mask */
    uint16_t cpu_quota;
    char name[LC_HOST_NAME_BYTES];
} lc_card_t;

/* Rank 0's reply to a rank's card, with which that rank can map its host's segment and get the table of hosts. */
typedef struct {
    uint64_t span; /* the least address space that a rank of its host can spare */
    int host_count, name_count;
    int leader; /* its host's lowest rank */
    int member, members;
    unsigned crowd;              /* ranks for each core of its machine, rounded up */
    int failed_rank, open_error; /* the host's lowest rank that has an `open_error`, and that error; else 0 */
    int parent, children[2];     /* for a leader: its neighbours in the binary tree of leaders, or COMM_NO_RANK */
    int unused;
} lc_assignment_t;

/* Returns the size of the table of hosts. It holds each rank's host number, then each rank's lc_location_t, then the
 * host names. */
size_t lc_host_table_bytes(int ranks, int names);

/* Points the arrays of `hosts` into `table`. */
void lc_host_table_open(lc_hosts_t *hosts, void *table, int ranks);

/* The memory that lc_survey_hosts works in. */
size_t lc_survey_hosts_scratch_bytes(int ranks);

/* Fills in `table`, which has room for as many names as ranks, and each rank's assignment. It changes the cards. */
void lc_survey_hosts(lc_card_t *cards, int ranks, void *scratch, void *table, lc_assignment_t *assignments);

#endif
