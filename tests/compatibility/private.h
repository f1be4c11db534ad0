/* What the old conformance suite took from the library's private headers. Those are no part of the promise, so these
 * few calls answer from today's. */
#ifndef PRIVATE_H
#define PRIVATE_H

#include <comm.h>

double *timeout_of(const comm_t *comm);
bool shares_memory(const comm_t *comm, int rank);
bool withholds(const comm_t *comm);

#endif
