/* `latcomm check`: tests a job's links, and reports on them. */
#ifndef LATCOMM_CHECK_H
#define LATCOMM_CHECK_H

#include "comm.h"

enum { CHECK_DIMS = 4, REASON_BYTES = 160 };

typedef struct {
    int dims[CHECK_DIMS]; /* 0 where the library chooses */
    int bytes;            /* of the messages that measure bandwidth */
    double slow_factor;
    bool lists_links, strict;
} check_options_t;

/* A comm_route_t with a copy of its text, so that it can be sent to rank 0. */
typedef struct {
    comm_route_kind_t kind;
    char reason[REASON_BYTES];
} taken_route_t;

/* The kinds of traffic that are tested on each link. */
typedef enum { MESSAGES, LONG_MESSAGES, HOST_PLANS, DEVICE_PLANS, USES } use_t;

/* The link from a rank to the next one along a dimension. At extent 1 that is the rank itself. */
typedef struct {
    int rank, peer, dim;
    bool is_timed, on_host;
    double latency, bandwidth; /* seconds one way, and bytes a second */
    taken_route_t routes[USES];
    int wrong[USES][2]; /* for each use, how many damaged messages this rank got from below and from above */
    int below;          /* the previous rank along the dimension */
} link_t;

/* Runs all the tests on one rank, as the function of comm_run. Returns 1 on all ranks if any found a fault. */
int check_job(comm_t *comm, void *options);

/* Prints the findings on all links of all ranks, and returns whether they are a fault. */
bool report_links(const comm_t *comm, const check_options_t *options, link_t *links, int count);
void report_hosts(const comm_t *comm);

#endif
