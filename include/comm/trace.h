/* Counters and named regions. They belong to a family, and work while `stats` or `trace` is set in comm_options_t.
 * Otherwise there are no counters, and the calls for regions do nothing. All calls here are local. */
#ifndef COMM_TRACE_H
#define COMM_TRACE_H

#include "base.h"

enum {
    COMM_MAX_COUNTERS = 4096, /* further names share a last counter, "all others" */
    COMM_MAX_NAME_BYTES = 255,
    COMM_MAX_REGION_DEPTH = 256
};

typedef enum {
    COMM_COUNTER_PLAN,       /* the halo plans of one name, or the redistributions */
    COMM_COUNTER_DIRECTION,  /* messages one way: "halo plan, send +x", "receive (0,0,0,-1)" */
    COMM_COUNTER_COLLECTIVE, /* of one kind, blocking or declared */
    COMM_COUNTER_ROUTE,      /* "shm send", "backend receive", "shm collective" */
    COMM_COUNTER_REQUEST,    /* "send", "receive" and "group" */
    COMM_COUNTER_REGION      /* `waiting` is the time in waits within it, and `overlapped` the rest */
} comm_counter_kind_t;

/* This rank's totals over the operations that have ended. */
typedef struct {
    comm_counter_kind_t kind;
    const char *name; /* valid as long as the family */
    uint64_t calls;
    uint64_t bytes;    /* sent; for a receive, received; for a blocking collective, this rank's block or blocks */
    double waiting;    /* seconds in waits, tests and blocking calls */
    double overlapped; /* seconds between a start and its wait */
    uint64_t reserved[6];
} comm_counter_t;

/* Counters are numbered from 0 in the order of their first use, which may differ between ranks. */
COMM_API int comm_counter_count(const comm_t *comm);
COMM_API int comm_counter(const comm_t *comm, int index, comm_counter_t *counter);

/* Zeroes this rank's counters, after a warm-up for one. A recording goes on. */
COMM_API int comm_counters_reset(comm_t *comm);

/* A stretch of the application's time, for the counters, the timeline and NVTX. Regions nest, and an end closes the
 * latest. `name` is any text; it is copied, and cut at COMM_MAX_NAME_BYTES. */
COMM_API int comm_region_begin(comm_t *comm, const char *name);
COMM_API int comm_region_end(comm_t *comm);

#endif
