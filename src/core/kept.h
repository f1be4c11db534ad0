/* Keeps a plan's ghosts and send buffers allocated after the plan is freed, and even after its family has ended. This
 * serves comm_halo_abandon_keeping_ghosts. */
#ifndef LC_KEPT_H
#define LC_KEPT_H

#include "core/communicator.h"

/* Returns a new, empty list of kept blocks, or NULL if out of memory. Until lc_kept_end is called, lc_free_or_keep and
 * lc_release_or_keep add their blocks to that list instead of freeing them. */
comm_kept_ghosts_t *lc_kept_begin(comm_t *comm);
void lc_kept_end(comm_t *comm);

/* Use these in place of free and lc_shared_release, respectively, for blocks that may hold ghosts or send buffers. */
void lc_free_or_keep(comm_t *comm, void *block);
void lc_release_or_keep(comm_t *comm, void *block);

#endif
