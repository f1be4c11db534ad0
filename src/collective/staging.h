/* Collectives on device memory run on pinned copies. Each rank stages by itself, so some may pass device memory
 * and others host memory, and the results have the same bits either way. */
#ifndef LC_COLLECTIVE_STAGING_H
#define LC_COLLECTIVE_STAGING_H

#include "collective/describe.h"
#include "message/gpu_memory.h"

typedef struct {
    char *device, *pinned; /* NULL unless this side is on the device */
    size_t bytes;
} lc_staged_side_t;

typedef struct {
    lc_staged_side_t in, out;
    struct lc_byte_range {
        size_t offset, bytes;
    } * ranges; /* the blocks of `out`, if there are gaps between them */
    int range_count;
} lc_collective_staging_t;

/* Points the sides of the operation that are on the device at pinned memory. Release `staging` whatever the outcome. */
int lc_staging_prepare(comm_t *comm, const char *call, lc_described_t *described, lc_collective_staging_t *staging);
void lc_staging_release(comm_t *comm, lc_collective_staging_t *staging);

/* Copy the input from the device before each run, and the result to it after a run that succeeded. */
int lc_staging_fetch(comm_t *comm, const char *call, const lc_collective_staging_t *staging);
int lc_staging_deliver(comm_t *comm, const char *call, const lc_collective_staging_t *staging);

#endif
