/* Lets the calls of comm/exact.h that add arrays accept arrays in device memory. */
#ifndef LC_ADDER_H
#define LC_ADDER_H

#include "exact/vector.h"

/* Returns whether `source->x` or `source->y` is in device or managed memory. It never initialises CUDA, and costs only
 * one load if there is no CUDA driver. */
bool lc_exact_on_device(const lc_exact_source_t *source);

/* Adds the terms of `source` to `sum` with a kernel on the legacy default stream, and waits for the result. `source`
 * must have passed lc_exact_check_source. */
int lc_exact_add_on_device(const char *call, comm_exact_t *sum, const lc_exact_source_t *source);

/* Refuses arrays that neither the CPU nor the GPU could add. `source->count` must not be 0. */
int lc_exact_check_source(const comm_t *comm, const char *call, const lc_exact_source_t *source);

#endif
