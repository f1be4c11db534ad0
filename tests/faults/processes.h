/* Ranks as forked processes with sockets between them. Unlike MPI's launchers, nothing here ends a job when one rank
 * dies, so what the survivors do is latcomm's doing. */
#ifndef PROCESSES_H
#define PROCESSES_H

#include "comm_backend.h"

enum { MOST_PROCESSES = 4, KILLED = 137 };

/* Calls `process` in a child for each rank, and returns the highest exit code, or 128 plus a signal's number. */
int run_processes(int ranks, int (*process)(int rank, void *arg), void *arg);

/* For comm_init within `process`. */
const comm_backend_t *socket_backend(void);

#endif
