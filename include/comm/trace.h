/* Counters of calls, bytes and time, and named regions of the application's time.
 *
 * They work while `stats` or `trace` is set in comm_options_t, or by COMM_STATS or COMM_TRACE, or in a build with NVTX
 * while a profiler is attached. Otherwise there are no counters, and the calls for regions do nothing. A communicator
 * shares its counters with its splits and teams (its family), and a clone has its own. All calls here are local. */
#ifndef COMM_TRACE_H
#define COMM_TRACE_H

#include "base.h"

enum {
    /* Once a family has this many counters, all further names share the last one, which is called "all others". */
    COMM_MAX_COUNTERS = 4096,
    COMM_MAX_NAME_BYTES = 255,
    COMM_MAX_REGION_DEPTH = 256
};

/* What a counter measures. The time of each start, wait, test and blocking collective is added to exactly one counter
 * of the kinds PLAN, COLLECTIVE and REQUEST. The time of a request from comm_declare_group goes to the counter "group",
 * not to its members. The kinds DIRECTION, ROUTE and REGION break down the same time in other ways, so don't add them
 * to the first three. */
typedef enum {
    COMM_COUNTER_PLAN,       /* all halo plans of one name, or all shifts, site gathers or redistributions */
    COMM_COUNTER_DIRECTION,  /* the messages to or from one side: "halo plan, send +x", "receive (0,0,0,-1)" */
    COMM_COUNTER_COLLECTIVE, /* the collectives of one kind, blocking or declared: "allreduce" */
    COMM_COUNTER_ROUTE,      /* what took one route: "shm send", "backend receive", "shm collective" */
    COMM_COUNTER_REQUEST,    /* declared messages: "send", "receive" and "group" */
    /* All regions of one name. Its `waiting`, `overlapped` and `starting` add up to the time spent in them. */
    COMM_COUNTER_REGION
} comm_counter_kind_t;

/* This rank's totals. An operation adds to `calls`, `bytes` and `overlapped` only once it has completed. */
typedef struct {
    comm_counter_kind_t kind;
    const char *name; /* valid until the family ends */
    uint64_t calls;
    /* The bytes sent. For a receive, they are the bytes received, and for a blocking collective those of this rank's
     * block or blocks. */
    uint64_t bytes;
    double waiting; /* seconds in waits, tests and blocking collectives */
    /* The seconds that the rank spent outside starts, waits, tests and blocking collectives, while the operation was in
     * flight or the region was open. */
    double overlapped;
    double starting; /* seconds in starts, where faces are packed; 0 for directions and routes */
    uint64_t reserved[5];
} comm_counter_t;

/* These give the number of counters, and read one of them. Counters are numbered from 0 in the order of their first
 * use, which may differ between ranks. */
COMM_API int comm_counter_count(const comm_t *comm);
COMM_API int comm_counter(const comm_t *comm, int index, comm_counter_t *counter);

/* Zeroes this rank's counters, to leave out a warm-up. The wall time in the table that COMM_STATS logs at the end also
 * starts anew. A recording (COMM_TRACE) is not affected. */
COMM_API int comm_counters_reset(comm_t *comm);

/* Marks a stretch of the application's time, for the counters, COMM_TRACE's recording and NVTX. Regions nest, and an
 * end closes the one that began last. `name` is any text; it is copied, and cut at COMM_MAX_NAME_BYTES. */
COMM_API int comm_region_begin(comm_t *comm, const char *name);
COMM_API int comm_region_end(comm_t *comm);

#endif
