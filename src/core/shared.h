/* Blocks of the host's shared memory, for protocols above the message layer. */
#ifndef LC_SHARED_H
#define LC_SHARED_H

#include "core/communicator.h"
#include "shm/ring.h"

/* This rank's view of its host's shared memory. src/bootstrap sets it up. */
typedef struct {
    bool is_usable; /* every rank of the host has mapped it; if one couldn't, `no_shm_reason` says why */
    lc_segment_t segment;
    lc_heap_t heap;
    lc_bounce_pool_t bounce_pool;
    char no_shm_reason[160];
} lc_shared_t;

/* Whether this rank and `rank` (maybe itself) share memory. The same on both ends, and for all pairs of a host. */
bool lc_shares_memory(const comm_t *comm, int rank);

/* A zeroed block, aligned to LC_LINE_PAIR_BYTES and backed by real memory, or NULL if there is no room. It lives until
 * `holders` calls of lc_shared_release have been made, by any ranks of the host. */
void *lc_shared_allocate(comm_t *comm, size_t bytes, int holders);
void lc_shared_release(comm_t *comm, void *block);

/* The same for a user's field, which only its owner releases. A field is refused, with NULL, if it would leave too
 * little shared memory for messages and plans. */
void *lc_shared_allocate_field(comm_t *comm, size_t bytes);
void lc_shared_release_field(comm_t *comm, void *field);

/* Blocks are named to other ranks by offset, which is never 0. Only lc_shared_at makes another's block accessible. */
uint64_t lc_shared_offset(const comm_t *comm, const void *block);
void *lc_shared_at(const comm_t *comm, uint64_t offset);

/* The record in shared memory that holds a rank's futex word and end flag. `rank` must share memory with this one. */
lc_member_t *lc_shared_member(const comm_t *comm, int rank);

/* Call after publishing something that `rank` may wait for. It costs one load unless that rank sleeps. */
void lc_shared_wake(const comm_t *comm, int rank);

#endif
