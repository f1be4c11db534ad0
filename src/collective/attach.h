/* Gives a communicator what its collectives need, and takes it away again. */
#ifndef LC_COLLECTIVE_ATTACH_H
#define LC_COLLECTIVE_ATTACH_H

#include "core/communicator.h"

/* Collective, as the last step of making any communicator; fails on all ranks or none. Sets comm->collectives. */
int lc_collectives_attach(comm_t *comm, const char *call);

/* Local. It is safe after an attach that failed or never ran. */
void lc_collectives_detach(comm_t *comm);

#endif
