/* The OpenMP threads that --threads asks for. One thread does all of a site's arithmetic, and sums are exact, so the
 * results have the same bits on any number of threads. */
#ifndef LATTICE_THREADS_H
#define LATTICE_THREADS_H

#include "job.h"

/* Gives the calling rank `count` threads, for its own loops and for latcomm's copying. Notes a problem if it can't. */
void threads_start(job_t *job, int count);

/* Cuts the numbers from 0 to count - 1 into a range for each of the rank's threads, and runs `loop` on each range. */
typedef void range_loop_t(void *arg, int32_t first, int32_t end);
void threads_share(range_loop_t *loop, void *arg, int32_t count);

#endif
