/* How the array calls of comm/exact.h take device pointers. */
#ifndef LC_ADDER_H
#define LC_ADDER_H

#include "exact/vector.h"

/* Whether either array is in device or managed memory. It never starts CUDA, and without a driver it is one load. */
bool lc_exact_on_device(const lc_exact_source_t *source);

/* Follows the legacy default stream, and waits. `source` has been checked. */
int lc_exact_add_on_device(const char *call, comm_exact_t *sum, const lc_exact_source_t *source);

/* Refuses arrays that neither the CPU nor the GPU could add. `count` is not 0. */
int lc_exact_check_source(const comm_t *comm, const char *call, const lc_exact_source_t *source);

#endif
