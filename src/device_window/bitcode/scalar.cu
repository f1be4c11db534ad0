/* Compiles the comm_scalar_* calls as functions with external linkage. clang turns this file into the LLVM bitcode
 * library latcomm_device.bc. */
#define LC_SCALAR_API extern "C" __attribute__((device, used, always_inline))
#include "comm_device.cuh"
