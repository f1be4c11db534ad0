/* Blocks of the host's shared memory, for protocols above the message layer. */
#ifndef LC_SHARED_H
#define LC_SHARED_H

#include "core/communicator.h"
#include "shm/ring.h"

/* This rank's view of its host's shared memory. src/bootstrap sets it up. */
typedef struct {
    bool is_usable; /* whether every rank of the host has mapped the segment; if not, `no_shm_reason` says why */
    lc_segment_t segment;
    lc_heap_t heap;
    lc_bounce_pool_t bounce_pool;
    char no_shm_reason[160];
} lc_shared_t;

/* Returns whether this rank shares memory with `rank`, which may be this rank itself. Both ranks get the same answer,
 * and so does every other pair of ranks on their host. */
bool lc_shares_memory(const comm_t *comm, int rank);

/* Allocates a zeroed block of shared memory, or returns NULL if there is no room. The block is aligned to
 * LC_LINE_PAIR_BYTES, and its pages are already reserved. It is freed once lc_shared_release has been called on it
 * `holders` times, by any ranks of the host. */
void *lc_shared_allocate(comm_t *comm, size_t bytes, int holders);
void lc_shared_release(comm_t *comm, void *block);

/* Allocate and release shared memory for a user's field. Only the rank that allocated it releases it. The allocation
 * returns NULL if it would leave too little shared memory for messages and plans. */
void *lc_shared_allocate_field(comm_t *comm, size_t bytes);
void lc_shared_release_field(comm_t *comm, void *field);

/* Convert between a block's address and its offset in the segment, which is never 0. Ranks tell each other offsets.
 * Always get the address of another rank's block from lc_shared_at, which also makes its pages accessible in this
 * process. */
uint64_t lc_shared_offset(const comm_t *comm, const void *block);
void *lc_shared_at(const comm_t *comm, uint64_t offset);

/* Returns a rank's record in shared memory, which holds the futex word that it sleeps on and the flag that says that it
 * has ended. `rank` must share memory with this rank. */
lc_member_t *lc_shared_member(const comm_t *comm, int rank);

/* Wakes `rank` if it is asleep in a wait. Call it after writing something to shared memory that `rank` may be waiting
 * for. It costs only one load if that rank is awake. */
void lc_shared_wake(const comm_t *comm, int rank);

#endif
