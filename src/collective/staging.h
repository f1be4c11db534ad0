/* Collectives on device memory run on pinned copies. That is local, so ranks may differ in the memory that they give,
 * and the results have the host's bits. */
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
    struct lc_piece {
        size_t offset, bytes;
    } * pieces; /* the blocks of `out`, if there are gaps between them */
    int piece_count;
} lc_collective_staging_t;

/* Points the sides of the operation that are on the device at pinned memory. Release `staging` whatever the outcome. */
int lc_staging_prepare(comm_t *comm, const char *call, lc_described_t *described, lc_collective_staging_t *staging);
void lc_staging_release(comm_t *comm, lc_collective_staging_t *staging);

/* Before each run, and after a good one. Both do nothing for a zeroed struct. */
int lc_staging_fetch(comm_t *comm, const char *call, const lc_collective_staging_t *staging);
int lc_staging_deliver(comm_t *comm, const char *call, const lc_collective_staging_t *staging);

#endif
