/* What a communicator keeps for its collectives. */
#ifndef LC_COLLECTIVE_ATTACH_H
#define LC_COLLECTIVE_ATTACH_H

#include "core/communicator.h"

/* Collective, as the last step of making any communicator; fails on all ranks or none. Sets comm->collectives. */
int lc_collectives_attach(comm_t *comm, const char *call);

/* Local. Also called after a failed or missing attach. */
void lc_collectives_detach(comm_t *comm);

#endif
