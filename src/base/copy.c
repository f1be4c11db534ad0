#include "base/copy.h"

#include <string.h>

/* Copies `bytes` bytes, which must be between `size` and twice `size`. It copies the first `size` bytes and the last
 * `size` bytes, which may overlap. `size` is a constant, so the compiler turns both copies into plain moves. */
static inline void copy_both_ends(char *to, const char *from, size_t bytes, size_t size)
{
    memcpy(to, from, size);
    memcpy(to + bytes - size, from + bytes - size, size);
}

/* Copies blocks of between `half` and twice `half` bytes, without calling memcpy. For blocks as short as one site, the
 * call would take longer than the copy. */
static inline __attribute__((always_inline)) void copy_short_blocks(char *to, ptrdiff_t to_stride, const char *from,
                                                                    ptrdiff_t from_stride, size_t block, size_t count,
                                                                    size_t half)
{
    for (ptrdiff_t i = 0; i < (ptrdiff_t)count; i++) {
        if (half >= 32)
            lc_fetch_ahead(from + i * from_stride, from_stride, block);
        copy_both_ends(to + i * to_stride, from + i * from_stride, block, half);
    }
}

void lc_copy_blocks(void *to, ptrdiff_t to_stride, const void *from, ptrdiff_t from_stride, size_t block, size_t count)
{
    if (!block || !count)
        return;
    if (count == 1 || (to_stride == (ptrdiff_t)block && from_stride == (ptrdiff_t)block))
        memcpy(to, from, block * count);
    else if (block > LC_SHORT_BLOCK || block < 4)
        for (ptrdiff_t i = 0; i < (ptrdiff_t)count; i++)
            memcpy((char *)to + i * to_stride, (const char *)from + i * from_stride, block);
    else if (block > 96)
        copy_short_blocks(to, to_stride, from, from_stride, block, count, 96);
    else if (block > 48)
        copy_short_blocks(to, to_stride, from, from_stride, block, count, 48);
    else if (block > 32)
        copy_short_blocks(to, to_stride, from, from_stride, block, count, 32);
    else if (block > 16)
        copy_short_blocks(to, to_stride, from, from_stride, block, count, 16);
    else if (block > 8)
        copy_short_blocks(to, to_stride, from, from_stride, block, count, 8);
    else
        copy_short_blocks(to, to_stride, from, from_stride, block, count, 4);
}

/* Packs `strided` into `dense` with the stores that `copy` names, or unpacks if `copy` is NULL. */
static inline void move_blocks(const lc_peer_copy_t *copy, char *dense, char *strided, ptrdiff_t stride, size_t block,
                               size_t count)
{
    if (!copy)
        lc_copy_blocks(strided, stride, dense, (ptrdiff_t)block, block, count);
    else if (copy->kind == LC_STORE_PLAIN)
        lc_copy_blocks(dense, (ptrdiff_t)block, strided, stride, block, count);
    else
        lc_peer_copy_blocks(copy, dense, strided, stride, block, count);
}

static inline void move_range(const lc_peer_copy_t *copy, char *dense, const comm_buffer_t *buffer, size_t offset,
                              size_t bytes)
{
    if (!bytes)
        return;
    if (lc_is_dense(buffer)) {
        move_blocks(copy, dense, (char *)buffer->base + offset, 0, bytes, 1);
        return;
    }
    while (bytes) {
        size_t within = offset % buffer->block;
        char *strided = (char *)buffer->base + (ptrdiff_t)(offset / buffer->block) * buffer->stride + within;
        size_t block = buffer->block - within < bytes ? buffer->block - within : bytes;
        size_t count = block == buffer->block ? bytes / block : 1;
        move_blocks(copy, dense, strided, buffer->stride, block, count);
        dense += block * count;
        offset += block * count;
        bytes -= block * count;
    }
}

void lc_pack(void *to, const comm_buffer_t *from, size_t offset, size_t bytes)
{
    move_range(&(const lc_peer_copy_t){.kind = LC_STORE_PLAIN}, to, from, offset, bytes);
}

void lc_pack_for_peer(const lc_peer_copy_t *copy, void *to, const comm_buffer_t *from, size_t offset, size_t bytes)
{
    move_range(copy, to, from, offset, bytes);
}

void lc_unpack(const comm_buffer_t *to, size_t offset, const void *from, size_t bytes)
{
    move_range(NULL, (char *)from, to, offset, bytes);
}

void lc_copy_strided_buffer(const comm_buffer_t *to, const comm_buffer_t *from, size_t bytes)
{
    if (lc_is_dense(to)) {
        lc_pack(to->base, from, 0, bytes);
    } else if (lc_is_dense(from)) {
        lc_unpack(to, 0, from->base, bytes);
    } else if (to->block == from->block && bytes % to->block == 0) {
        lc_copy_blocks(to->base, to->stride, from->base, from->stride, to->block, bytes / to->block);
    } else {
        const char *block = from->base;
        for (size_t offset = 0, i = 0; offset < bytes; offset += from->block, i++)
            lc_unpack(to, offset, block + (ptrdiff_t)i * from->stride,
                      bytes - offset < from->block ? bytes - offset : from->block);
    }
}
