/* Creates and frees the state that a communicator keeps for its collectives. */
#ifndef LC_COLLECTIVE_ATTACH_H
#define LC_COLLECTIVE_ATTACH_H

#include "core/communicator.h"

/* Creates comm->collectives. All ranks call this as the last step of making any communicator, and it fails on all of
 * them or on none. */
int lc_collectives_attach(comm_t *comm, const char *call);

/* Frees comm->collectives, without involving other ranks. It may be called even if lc_collectives_attach failed or
 * never ran. */
void lc_collectives_detach(comm_t *comm);

#endif
