/* Backends that offer less than the one they wrap, and abort the program if the core asks for more. */
#ifndef BACKENDS_H
#define BACKENDS_H

#include "comm_backend.h"

enum { RESTRICTED_LARGEST_MESSAGE = 8 << 10, FEWEST_MPI_TAGS = 32768 };

/* Thread ranks with QMP's restrictions: one tag, small messages, no received lengths, no cancel, no collectives, and
 * splits that involve all ranks and take dense colours. */
const comm_backend_t *restricted_backend(void);

enum { MOST_PROCESSES = 8, KILLED = 137 };

/* Ranks as processes, for use in the children of the next two. Call those before anything starts CUDA or a thread. */
const comm_backend_t *socket_backend(void);

/* Forks so many ranks, and returns in each of them. The caller itself exits at the first failure, which ends the rest.
 */
void become_processes(int ranks);

/* Calls `process` in a child for each rank, and returns the highest exit code, or 128 plus a signal's number. Nothing
 * ends the job when one rank dies, so what the survivors do is latcomm's doing. */
int run_processes(int ranks, int (*process)(int rank, void *arg), void *arg);

/* The build's backend with no more tags than the MPI standard promises. */
const comm_backend_t *few_tags_backend(void);

__attribute__((format(printf, 1, 2), noreturn)) void backend_violation(const char *format, ...);

#endif
