/* The scalar entry points as functions of their own. clang makes latcomm_device.bc of this file. */
#define LC_SCALAR_API extern "C" __attribute__((device, used, always_inline))
#include "comm_device.cuh"
