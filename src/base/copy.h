/* Copies between strided and dense memory. */
#ifndef LC_COPY_H
#define LC_COPY_H

#include "base/peer_copy.h"

#include <string.h>

static inline bool lc_is_dense(const comm_buffer_t *buffer)
{
    return buffer->count <= 1 || buffer->stride == (ptrdiff_t)buffer->block;
}

enum { LC_SHORT_BLOCK = 3 * LC_LINE_BYTES };

/* Prefetches the block that a strided copy will read a few steps after the one at `from`. Hardware prefetchers lose
 * track of short blocks that lie far apart. */
static inline void lc_fetch_ahead(const char *from, ptrdiff_t stride, size_t block)
{
    enum { BLOCKS_AHEAD = 12 };
    /* This may lie past the end of the buffer, which is harmless for a prefetch. */
    const char *ahead = (const char *)((uintptr_t)from + BLOCKS_AHEAD * (uintptr_t)stride);
    __builtin_prefetch(ahead);
    __builtin_prefetch((const char *)((uintptr_t)ahead + block - 1));
}

/* Copies `count` blocks of `block` bytes. Source and destination don't overlap. */
void lc_copy_blocks(void *to, ptrdiff_t to_stride, const void *from, ptrdiff_t from_stride, size_t block, size_t count);

/* The two packing functions copy `bytes` bytes from a strided buffer to dense memory, and lc_unpack copies them the
 * opposite way. They start at `offset` in the strided buffer, which counts only the bytes of its blocks, and not the
 * gaps. lc_pack_for_peer uses the kind of stores that was chosen for `copy`. */
void lc_pack(void *to, const comm_buffer_t *from, size_t offset, size_t bytes);
void lc_pack_for_peer(const lc_peer_copy_t *copy, void *to, const comm_buffer_t *from, size_t offset, size_t bytes);
void lc_unpack(const comm_buffer_t *to, size_t offset, const void *from, size_t bytes);

/* Both functions below copy the first `bytes` bytes of `from` into `to`, whose blocks and strides may differ.
 * lc_copy_strided_buffer requires `bytes` to be more than 0. */
void lc_copy_strided_buffer(const comm_buffer_t *to, const comm_buffer_t *from, size_t bytes);

static inline void lc_copy_buffer(const comm_buffer_t *to, const comm_buffer_t *from, size_t bytes)
{
    if (bytes && lc_is_dense(to) && lc_is_dense(from))
        memcpy(to->base, from->base, bytes);
    else if (bytes)
        lc_copy_strided_buffer(to, from, bytes);
}

#endif
