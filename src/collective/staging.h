/* Stages collectives on device memory: they run on copies in pinned host memory. Each rank decides this by itself, so
 * some ranks may pass device memory and others host memory. The results have the same bits either way. */
#ifndef LC_COLLECTIVE_STAGING_H
#define LC_COLLECTIVE_STAGING_H

#include "collective/describe.h"
#include "message/gpu_memory.h"

typedef struct {
    char *device, *pinned; /* the user's buffer and its pinned copy; both are NULL for a buffer in host memory */
    size_t bytes;
} lc_staged_side_t;

typedef struct {
    lc_staged_side_t in, out;
    struct lc_byte_range {
        size_t offset, bytes;
    } * ranges; /* where the blocks of `out` lie, if there are gaps between them; otherwise NULL */
    int range_count;
} lc_collective_staging_t;

/* Takes pinned memory for each of the operation's buffers that is on the device, and changes `described` to use it.
 * Call lc_staging_release afterwards, even if this fails. */
int lc_staging_prepare(comm_t *comm, const char *call, lc_described_t *described, lc_collective_staging_t *staging);
void lc_staging_release(comm_t *comm, lc_collective_staging_t *staging);

/* lc_staging_fetch copies the input from the device, and is called before each run of the collective.
 * lc_staging_deliver copies the result to the device, and is called after each run that succeeded. */
int lc_staging_fetch(comm_t *comm, const char *call, const lc_collective_staging_t *staging);
int lc_staging_deliver(comm_t *comm, const char *call, const lc_collective_staging_t *staging);

#endif
