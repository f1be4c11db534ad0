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
    size_t bytes;               /* the size of each buffer, which is that of the largest such receive */
    size_t in_use, most_in_use; /* how many buffers the dry run holds now, and the most that it has held */
    void *unused;               /* the free buffers, in a list that is linked through their first bytes */
} pool_t;

/* All the buffers of one rank. Start with all members 0. */
typedef struct {
    buffer_t outgoing;      /* every send reads this one */
    buffer_t collective[2]; /* the buffers of all collectives, indexed by RECEIVING and SENDING */
    pool_t pools[SIZE_CLASSES];
} buffers_t;

/* The dry run calls these to announce a buffer of `bytes` that the replay will need. A receive's buffer counts as in
 * use until buffers_give_back is called with the same size and a NULL buffer. */
void buffers_expect_message(buffers_t *buffers, int side, size_t bytes);
void buffers_expect_collective(buffers_t *buffers, int side, size_t bytes);

double buffers_total_bytes(const buffers_t *buffers);
int buffers_allocate(buffers_t *buffers);
void buffers_free(buffers_t *buffers);

/* Returns a buffer for one receive, or NULL with comm_error() set. */
void *buffers_take(buffers_t *buffers, size_t bytes);
void buffers_give_back(buffers_t *buffers, void *buffer, size_t bytes);

/* Returns zeroed memory, or NULL with comm_error() set. */
void *allocate(size_t bytes);

#endif
