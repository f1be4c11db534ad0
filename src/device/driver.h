/* Queries to CUDA's driver API. Unlike the runtime, it answers without initialising CUDA or creating a context. */
#ifndef LC_DEVICE_DRIVER_H
#define LC_DEVICE_DRIVER_H

#include "comm_cuda.h"

/* Returns whether the calling thread has chosen or used a device. cudaGetDevice can't tell, since it gives device 0 for
 * a thread that has done neither. */
bool lc_thread_has_context(void);

typedef void (*lc_function_t)(void);

/* Finds the function `name`. `linked` is a weak reference to that function, and is returned if it isn't NULL. Otherwise
 * the shared library `library` is loaded and searched. Returns NULL if that fails, and dlerror() then says why. */
lc_function_t lc_find_function(lc_function_t linked, const char *library, const char *name);

#endif
