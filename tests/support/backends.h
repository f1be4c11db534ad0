/* Backends that offer less than the one they wrap, and abort the program if the core asks for more. */
#ifndef BACKENDS_H
#define BACKENDS_H

#include "comm_backend.h"

enum { RESTRICTED_LARGEST_MESSAGE = 8 << 10, FEWEST_MPI_TAGS = 32768 };

/* Thread ranks with QMP's restrictions: one tag, small messages, no received lengths, no cancel, no collectives, and
 * splits that involve all ranks and take dense colours. */
const comm_backend_t *restricted_backend(void);

enum { MOST_PROCESSES = 8 };

/* Forks so many ranks, joined by socket pairs, and returns in each of them. The caller itself waits for them and exits.
 * Call it before anything starts CUDA or a thread. */
const comm_backend_t *processes_backend(int count);

/* The build's backend with no more tags than the MPI standard promises. */
const comm_backend_t *few_tags_backend(void);

__attribute__((format(printf, 1, 2), noreturn)) void backend_violation(const char *format, ...);

#endif
