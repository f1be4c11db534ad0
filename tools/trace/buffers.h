/* The memory that a replaying rank sends from and receives into.
 *
 * The first touch of a page costs more than copying it, and would be timed as communication. So a dry run of the trace
 * announces each buffer with the `expect` calls, and buffers_allocate touches them all before the clock starts. */
#ifndef LATCOMM_BUFFERS_H
#define LATCOMM_BUFFERS_H

#include "action.h"

enum { SIZE_CLASSES = 41 }; /* powers of two up to LARGEST_MESSAGE */

typedef struct {
    void *data;
    size_t bytes;
} buffer_t;

/* The buffers for receives whose sizes round up to one power of two. */
typedef struct {
    size_t bytes;               /* of each: the largest of those receives */
    size_t in_use, most_in_use; /* in the dry run */
    void *unused;               /* a list, linked through the first bytes of each buffer */
} pool_t;

/* Start with all members 0. */
typedef struct {
    buffer_t outgoing;      /* every send reads this one */
    buffer_t collective[2]; /* RECEIVING and SENDING */
    pool_t pools[SIZE_CLASSES];
} buffers_t;

/* An expected receive counts as in use until buffers_give_back, with a NULL buffer. */
void buffers_expect_message(buffers_t *buffers, int side, size_t bytes);
void buffers_expect_collective(buffers_t *buffers, int side, size_t bytes);

double buffers_total_bytes(const buffers_t *buffers);
int buffers_allocate(buffers_t *buffers);
void buffers_free(buffers_t *buffers);

/* A buffer for one receive, or NULL with comm_error() set. */
void *buffers_take(buffers_t *buffers, size_t bytes);
void buffers_give_back(buffers_t *buffers, void *buffer, size_t bytes);

/* Zeroed memory, or NULL with comm_error() set. */
void *allocate(size_t bytes);

#endif
