/* Telling device memory from the host's, for calls that have no communicator. */
#ifndef LC_DEVICE_POINTER_H
#define LC_DEVICE_POINTER_H

#include <stdbool.h>

/* Whether it is device or managed memory. It starts neither CUDA nor a context, as asking the runtime would. */
bool lc_is_device_pointer(const void *pointer);

#endif
