/* Blocking collectives among a communicator's ranks on one host, through shared memory and without messages.
 *
 * The ranks, called members here, all go through the same numbered rounds. Each member has a few slots in shared
 * memory, which it uses in turn. In a round, a member may post data, which means writing it to its next slot, and may
 * read what the others posted straight from their slots. A member reuses a slot only after its readers have
 * acknowledged that they are done with that round. */
#ifndef LC_SHM_COLLECTIVE_H
#define LC_SHM_COLLECTIVE_H

#include "collective/schedule/operation.h"

enum {
    LC_SLOT_BYTES = 4096, /* every slot holds at least this much */
    /* Up to this many members all read one another's slots. More members reduce along a tree. */
    LC_SMALL_HOST = 16
};

typedef struct lc_shm_collective lc_shm_collective_t;

/* The data that one member posted in a round. */
typedef struct {
    const void *data; /* aligned to 8 bytes */
    size_t bytes;
} lc_contribution_t;

/* Creates this rank's private state for collectives among `count` members, or returns NULL if memory ran out. This rank
 * is member `me`. Member i is rank ranks[i], or rank i if `ranks` is NULL. The list `ranks` is not copied. */
lc_shm_collective_t *lc_shm_collective_create(comm_t *comm, const int *ranks, int count, int me);
void lc_shm_collective_destroy(lc_shm_collective_t *shm);

/* Before the first collective, one zeroed block of lc_shm_collective_shared_bytes must be taken from
 * lc_shared_allocate, and every member must pass that block to lc_shm_collective_adopt. lc_shm_collective_destroy
 * releases the member's hold on it. */
size_t lc_shm_collective_shared_bytes(const lc_shm_collective_t *shm);
void lc_shm_collective_adopt(lc_shm_collective_t *shm, void *shared);

/* Returns whether the operation can run in shared memory, and is faster there than as messages. All members get the
 * same answer. */
bool lc_shm_collective_suits(const lc_shm_collective_t *shm, const lc_operation_t *operation);
int lc_shm_collective_run(lc_shm_collective_t *shm, const char *call, const lc_operation_t *operation);

/* The calls below are for at most LC_SMALL_HOST members. */

/* Replaces *value by its sum over all members. This is a faster form of lc_shm_collective_run for that one allreduce,
 * and some members may call that function while others call this one. */
int lc_shm_collective_sum(lc_shm_collective_t *shm, const char *call, double *value);

/* An allgather that leaves the data in shared memory. Each member posts the `bytes` at `mine`, and all[member] is set
 * to where that member's data can be read. Lengths may differ between members, up to LC_SLOT_BYTES, and the buffer
 * `mine` must be that large whatever `bytes` is. This member's own entry points at `mine`. The entries stay valid until
 * this member's next collective. */
int lc_shm_collective_exchange(lc_shm_collective_t *shm, const char *call, const void *mine, size_t bytes,
                               lc_contribution_t *all);

/* Posts three words for the other of exactly two members, and sets `theirs` to what that member posted. This is
 * lc_shm_collective_exchange with the data passed in registers, and the other member may call either function. */
int lc_shm_collective_swap(lc_shm_collective_t *shm, const char *call, uint64_t first, uint64_t second, uint64_t third,
                           lc_contribution_t *theirs);

#endif
