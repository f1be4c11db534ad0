/* Queries to CUDA's driver API. Unlike the runtime, it answers without initialising CUDA or creating a context. */
#ifndef LC_DEVICE_DRIVER_H
#define LC_DEVICE_DRIVER_H

#include "comm_cuda.h"

/* Whether the calling thread has chosen or used a device. cudaGetDevice can't tell, since it returns 0 if it hasn't. */
bool lc_thread_has_context(void);

typedef void (*lc_function_t)(void);

/* Returns `linked`, a weak reference, if the program has that function. Otherwise it loads `library` and looks there.
 * NULL if that fails, and dlerror() then says why. */
lc_function_t lc_find_function(lc_function_t linked, const char *library, const char *name);

#endif
