/* Blocking collectives among a communicator's ranks on one host, through shared memory and without messages.
 *
 * The ranks, called members here, all go through the same numbered rounds. Each has a small ring of slots. In a round a
 * member may post its data in its next slot, and read the others' data where they posted it. A slot is reused only
 * after its readers have acknowledged the round. */
#ifndef LC_SHM_COLLECTIVE_H
#define LC_SHM_COLLECTIVE_H

#include "collective/schedule/operation.h"

enum {
    LC_SLOT_BYTES = 4096, /* every slot holds at least this much */
    LC_SMALL_HOST = 16    /* up to this many members all read one another; more form a tree */
};

typedef struct lc_shm_collective lc_shm_collective_t;

/* What one member posted. */
typedef struct {
    const void *data; /* aligned to 8 bytes */
    size_t bytes;
} lc_contribution_t;

/* Makes this rank's private state, or returns NULL if memory ran out. Member i is ranks[i], or rank i if `ranks` is
 * NULL. The list is not copied. */
lc_shm_collective_t *lc_shm_collective_create(comm_t *comm, const int *ranks, int count, int me);
void lc_shm_collective_destroy(lc_shm_collective_t *shm);

/* All members must adopt one zeroed block of this size from lc_shared_allocate. Each releases it when destroyed. */
size_t lc_shm_collective_shared_bytes(const lc_shm_collective_t *shm);
void lc_shm_collective_adopt(lc_shm_collective_t *shm, void *shared);

/* Whether the operation is faster in shared memory than as messages. All members get the same answer. */
bool lc_shm_collective_suits(const lc_shm_collective_t *shm, const lc_operation_t *operation);
int lc_shm_collective_run(lc_shm_collective_t *shm, const char *call, const lc_operation_t *operation);

/* The calls below are for at most LC_SMALL_HOST members. */

/* A faster form of lc_shm_collective_run for an allreduce of one double. Members may mix the two calls. */
int lc_shm_collective_sum(lc_shm_collective_t *shm, const char *call, double *value);

/* An allgather without copies, of up to LC_SLOT_BYTES from each member; the lengths may differ. all[member] stays valid
 * until this member's next collective, and its own entry points at `mine`, which has room for LC_SLOT_BYTES. */
int lc_shm_collective_exchange(lc_shm_collective_t *shm, const char *call, const void *mine, size_t bytes,
                               lc_contribution_t *all);

/* As lc_shm_collective_exchange, for two members and three words, which stay in registers. The partner may be in either
 * of the two calls. */
int lc_shm_collective_swap(lc_shm_collective_t *shm, const char *call, uint64_t first, uint64_t second, uint64_t third,
                           lc_contribution_t *theirs);

#endif
