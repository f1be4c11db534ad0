/* The exported copies of the inline functions that describe a buffer. */
#include "comm/base.h"

extern inline comm_buffer_t comm_strided(const void *base, size_t block, size_t count, ptrdiff_t stride);
extern inline comm_buffer_t comm_contiguous(const void *base, size_t bytes);
