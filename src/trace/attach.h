/* The life of a family's observer. Each call does nothing if there is none to make, or none was made. */
#ifndef LC_TRACE_ATTACH_H
#define LC_TRACE_ATTACH_H

#include "core/communicator.h"

/* Collective. */
int lc_observer_attach(comm_t *root, const char *call);

/* The application's work is over: closes its regions, and ends its list of actions. */
void lc_observer_stop(comm_t *root, bool finished);

/* Collective, after the stop: aligns the clocks again, and prints the statistics. A failure is only logged. */
void lc_observer_conclude(comm_t *root, const char *call);

void lc_observer_detach(comm_t *root);

#endif
