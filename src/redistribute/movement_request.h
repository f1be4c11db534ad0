/* The request that runs a movement in one direction, with one message for each peer. */
#ifndef LC_MOVEMENT_REQUEST_H
#define LC_MOVEMENT_REQUEST_H

#include "redistribute/movement.h"

/* Collective. Makes a request that reads the arrays of the side `source`, LC_HELD or LC_WANTED, and writes those of the
 * other side. The movement's parts must already be sorted. `status` is this rank's outcome so far, and a failure on any
 * rank is returned on all. */
int lc_movement_request_create(const lc_movement_t *movement, int source, int status, comm_request_t **request);

#endif
