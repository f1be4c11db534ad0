/* The request that runs a movement in one direction, with one message for each peer. */
#ifndef LC_MOVEMENT_REQUEST_H
#define LC_MOVEMENT_REQUEST_H

#include "redistribute/movement.h"

/* Collective. The request reads the side `source`, LC_HELD or LC_WANTED, and writes the other. The parts are sorted.
 * `status` is this rank's outcome so far, and a failure on any rank is returned on all. */
int lc_movement_request_create(const lc_movement_t *movement, int source, int status, comm_request_t **request);

#endif
