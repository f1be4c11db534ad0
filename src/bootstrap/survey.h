/* Working out the hosts of a job from what each rank says of itself. Rank 0 does it once, with no communication. */
#ifndef LC_SURVEY_H
#define LC_SURVEY_H

#include "bootstrap/tree.h"
#include "core/hosts.h"

/* A card: what a rank tells rank 0 about itself. The first five members are identifiers, most of them hashes, which are
 * only compared between ranks. */
typedef struct {
    uint64_t machine;     /* equal for ranks under the same running kernel */
    uint64_t likely_host; /* equal for ranks with the same kernel, host name and /dev/shm */
    /* Equal for ranks that opened the same file in /dev/shm. A rank that opened none has its `likely_host` here. */
    uint64_t host;
    uint64_t rack;          /* equal for ranks with the same COMM_RACK label */
    uint64_t pid_namespace; /* equal for ranks in the same PID namespace; 0 if that is unknown */
    uint64_t span;          /* how many bytes of address space the rank can spare for the segment */
    int open_error;         /* an errno value if the rank couldn't open the file in /dev/shm, else 0 */
    int pid;
    uint16_t first_cpu, last_cpu, cpus; /* the lowest and highest core in its affinity mask, and how many it has */
    uint16_t cpu_quota;
    char name[LC_HOST_NAME_BYTES];
} lc_card_t;

/* An assignment: rank 0's reply to a rank's card. It has what that rank needs to map its host's segment and to get the
 * table of hosts. */
typedef struct {
    uint64_t span; /* the smallest `span` on the cards of the host's ranks */
    int host_count, name_count;
    int leader; /* the lowest rank of the host */
    /* The rank's index among the ranks of its host, and how many those are. */
    int member, members;
    /* How many ranks there are for each core of the machine or of the CPU quota, whichever gives more, rounded up. */
    unsigned crowd;
    /* The host's lowest rank that couldn't open the file in /dev/shm, and its errno value. Both are 0 if all could. */
    int failed_rank, open_error;
    /* The leaders form a binary tree, down which the table of hosts is passed. These are the ranks of a leader's
     * neighbours in that tree, or COMM_NO_RANK where it has none. */
    int parent, children[2];
    int unused;
} lc_assignment_t;

/* Returns the size of the table of hosts. It holds each rank's host number, then each rank's lc_location_t, then the
 * host names. */
size_t lc_host_table_bytes(int ranks, int names);

/* Points the arrays of `hosts` into `table`. */
void lc_host_table_open(lc_hosts_t *hosts, void *table, int ranks);

/* Returns the size of the `scratch` that lc_survey_hosts needs. */
size_t lc_survey_hosts_scratch_bytes(int ranks);

/* Works out the table of hosts and each rank's assignment from the cards of all ranks. `table` must have
 * lc_host_table_bytes(ranks, ranks) bytes. The call may change the cards. */
void lc_survey_hosts(lc_card_t *cards, int ranks, void *scratch, void *table, lc_assignment_t *assignments);

#endif
