/* Starts and ends a family's observer, which keeps its statistics and writes its recording (see observer.h). These
 * calls do nothing unless statistics, a recording or an NVTX profiler is on. `root` is the family's first
 * communicator. */
#ifndef LC_TRACE_ATTACH_H
#define LC_TRACE_ATTACH_H

#include "core/communicator.h"

/* Collective. Creates root->observer, and begins the recording if one is asked for. If the family is a clone, `parent`
 * is the communicator that it was cloned from, and otherwise NULL. */
int lc_observer_attach(comm_t *root, const char *call, const comm_t *parent);

/* Closes the open profiling regions and stops the wall clock of the statistics. Call it when the application's work is
 * over. The recording gets its `finalize` action only if `finished` is set. If that action is missing, a replay knows
 * that the recording was cut short. */
void lc_observer_stop(comm_t *root, bool finished);

/* Collective, after lc_observer_stop. Prints the statistics, and records the offsets between the ranks' clocks a second
 * time. A failure is only logged. */
void lc_observer_conclude(comm_t *root, const char *call);

/* Writes the recording's buffered lines to its files. Call it before the job is aborted. */
void lc_observe_abort(struct lc_observer *observer);

void lc_observer_detach(comm_t *root);

#endif
