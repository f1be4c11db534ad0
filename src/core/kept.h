/* Memory that outlives its plan, and maybe its family: see comm_halo_abandon_keeping_ghosts. */
#ifndef LC_KEPT_H
#define LC_KEPT_H

#include "core/communicator.h"

/* From this call until lc_kept_end, the two calls below add their blocks to the returned list instead of freeing them.
 * It returns NULL if out of memory. */
comm_kept_ghosts_t *lc_kept_begin(comm_t *comm);
void lc_kept_end(comm_t *comm);

/* free and lc_shared_release, for blocks that may hold ghosts or send buffers. */
void lc_free_or_keep(comm_t *comm, void *block);
void lc_release_or_keep(comm_t *comm, void *block);

#endif
