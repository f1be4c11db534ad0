/* NVTX ranges, which NVIDIA's profilers show beside the kernels. Without CUDA these calls do nothing. */
#ifndef LC_RANGES_H
#define LC_RANGES_H

#include <stdbool.h>

bool lc_profiler_is_attached(void);
void lc_range_push(const char *verb, const char *name);
void lc_range_pop(void);

#endif
