/* Seeded collectives, checked against a serial model. Each call is collective with equal arguments, and returns
 * COMM_OK or sets comm_error(). Buffers lie apart, in place or partly overlapping, differently on each rank, and every
 * byte around and between the blocks must stay as it was. */
#ifndef COLLECTIVE_TRIAL_H
#define COLLECTIVE_TRIAL_H

#include "comm.h"

typedef struct {
    comm_collective_kind_t kind;
    comm_type_t type;
    comm_op_t op; /* reductions only */
    size_t bytes; /* of a block, roughly */
    size_t user_element_bytes;
    uint64_t seed;
} trial_spec_t;

/* Any type and operator, with blocks of up to `most_bytes`. */
trial_spec_t random_trial(comm_collective_kind_t kind, size_t most_bytes, uint64_t *random);

int try_blocking(comm_t *comm, trial_spec_t spec);

/* Declares all, then twice starts them in an order of each rank's own, makes a blocking collective, and waits in
 * another order. */
int try_declared(comm_t *comm, const trial_spec_t *specs, int count);

/* Every kind, blocking and then in flight together. */
int try_every_kind(comm_t *comm, size_t most_bytes, uint64_t seed);

#endif
