/* Seeded trials of shifts, gathers and redistributions in random layouts, against an oracle of global coordinates. */
#ifndef MOVING_SCENARIO_H
#define MOVING_SCENARIO_H

#include "conformance.h"

/* Another kind of memory than the host's. A trial puts about two thirds of its arrays there. */
typedef struct {
    void *(*allocate)(const comm_t *comm, size_t bytes);
    void (*copy)(const comm_t *comm, void *to, const void *from, size_t bytes);
    void (*release)(const comm_t *comm, void *memory);
} other_memory_t;

/* Collective. `memory` is NULL for host memory alone. Each trial runs both requests, points them at other arrays, and
 * runs them again. */
void try_random_shift(comm_t *comm, uint64_t seed, const other_memory_t *memory);
void try_random_gather(comm_t *comm, uint64_t seed, const other_memory_t *memory);
void try_random_redistribution(comm_t *comm, uint64_t seed, const other_memory_t *memory);

#endif
