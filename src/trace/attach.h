/* Starts and ends a family's observer (see observer.h). All these calls do nothing unless statistics, a recording or an
 * NVTX profiler is on. */
#ifndef LC_TRACE_ATTACH_H
#define LC_TRACE_ATTACH_H

#include "core/communicator.h"

/* Collective. `parent` is the communicator that this family is a clone of, or NULL. */
int lc_observer_attach(comm_t *root, const char *call, const comm_t *parent);

/* Call it when the application's work is over. It closes the open regions and stops the wall clock. Only a rank that
 * has `finished` records `finalize`; without that, a replay knows that the recording was cut short. */
void lc_observer_stop(comm_t *root, bool finished);

/* Collective, after the stop: aligns the clocks again, and prints the statistics. A failure is only logged. */
void lc_observer_conclude(comm_t *root, const char *call);

/* Writes out what is buffered, before the job is ended by force. */
void lc_observe_abort(struct lc_observer *observer);

void lc_observer_detach(comm_t *root);

#endif
