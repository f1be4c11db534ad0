/* A walk describes a strided copy as nested loops. One flat index runs over all their iterations, so that threads with
 * consecutive indices touch neighbouring bytes. A tile is the part of a walk that one thread block copies. This header
 * is valid C11 and CUDA C++. */
#ifndef LC_DEVICE_WALK_H
#define LC_DEVICE_WALK_H

#include "comm_kernel.h"

#include <string.h>

enum {
    LC_WALK_LOOPS = 10,
    LC_TILE_THREADS = 256,
    LC_IN_FLIGHT = 4, /* how many loads a thread issues before it stores any of their values */
    LC_TILE_BYTES = LC_TILE_THREADS * LC_IN_FLIGHT * 16
};

/* One loop of a walk. A GPU has no divide instruction, so `magic` and `shift` are precomputed for dividing by `extent`:
 * index / extent is ((the high 64 bits of index * magic) + index) >> shift. */
typedef struct {
    uint64_t extent, magic, shift;
    int64_t to_stride, from_stride;
} lc_loop_t;

typedef struct {
    uint64_t count; /* the total number of iterations, which is the product of the loops' extents */
    uint32_t loops; /* the number of entries in `loop`, whose first is the innermost */
    /* The bitwise OR of the innermost extent and all the outer strides. In a copy of bytes, its lowest set bit limits
     * how wide an aligned load or store can be. */
    uint32_t low_bits;
    lc_loop_t loop[LC_WALK_LOOPS];
} lc_walk_t;

typedef struct __attribute__((aligned(16), may_alias)) {
    uint32_t words[4];
} lc_bytes16_t;

__extension__ typedef unsigned __int128 lc_wide_t;

/* Adds a loop around those that the walk already has. The walk must be zeroed before the first call. */
static inline void lc_walk_add(lc_walk_t *walk, int64_t extent, int64_t to_stride, int64_t from_stride)
{
    if (walk->loops && extent == 1)
        return;
    uint64_t size = (uint64_t)extent, shift = size == 1 ? 0 : 64 - (uint64_t)__builtin_clzll(size - 1);
    lc_loop_t loop = {size, (uint64_t)(((((lc_wide_t)1 << shift) - size) << 64) / size) + 1, shift, to_stride,
                      from_stride};
    walk->low_bits |= (uint32_t)(walk->loops ? to_stride | from_stride : extent);
    walk->count = walk->loops ? walk->count * size : size;
    walk->loop[walk->loops++] = loop;
}

/* Divides the flat index by the extent of one loop, and adds the remainder times the loop's strides to the offsets. */
COMM_BODY void lc_walk_step(const lc_loop_t *loop, uint64_t *index, int64_t *to, int64_t *from)
{
#ifdef __CUDACC__
    uint64_t outer = (__umul64hi(*index, loop->magic) + *index) >> loop->shift;
#else
    uint64_t outer = ((uint64_t)((lc_wide_t)*index * loop->magic >> 64) + *index) >> loop->shift;
#endif
    int64_t step = (int64_t)(*index - outer * loop->extent);
    *to += step * loop->to_stride;
    *from += step * loop->from_stride;
    *index = outer;
}

/* Turns `count` flat indices into offsets in the destination (`to`) and the source (`from`). Doing several at once
 * means that each loop's description is read only once. `count` must be a compile-time constant. The indices are
 * overwritten. */
COMM_BODY void lc_walk_locate_all(const lc_walk_t *walk, int count, uint64_t *indices, int64_t *to, int64_t *from)
{
    const lc_loop_t *last = walk->loop + walk->loops - 1;
    COMM_UNROLL for (int i = 0; i < count; i++) to[i] = from[i] = 0;
    COMM_NO_UNROLL for (const lc_loop_t *loop = walk->loop; loop < last; loop++)
    {
        COMM_UNROLL for (int i = 0; i < count; i++) lc_walk_step(loop, &indices[i], &to[i], &from[i]);
    }
    COMM_UNROLL for (int i = 0; i < count; i++)
    {
        to[i] += (int64_t)indices[i] * last->to_stride;
        from[i] += (int64_t)indices[i] * last->from_stride;
    }
}

COMM_BODY void lc_walk_locate(const lc_walk_t *walk, uint64_t index, int64_t *to, int64_t *from)
{
    lc_walk_locate_all(walk, 1, &index, to, from);
}

/* Defines a function that copies one thread's part of the tile that starts at the flat index `first`. It loads and
 * stores whole values of the type unit_t, so that each access is one instruction on a GPU, and so that the sanitizer
 * checks its alignment when the code runs on the CPU. */
#define LC_DEFINE_TILE_COPY(name, unit_t)                                                                              \
    COMM_BODY void name(const lc_walk_t *walk, char *to, const char *from, uint64_t first, unsigned thread)            \
    {                                                                                                                  \
        const uint32_t step = LC_TILE_THREADS * sizeof(unit_t);                                                        \
        const uint32_t end =                                                                                           \
            walk->count - first < LC_TILE_BYTES ? (uint32_t)(walk->count - first) : LC_TILE_BYTES + 0U;                \
        COMM_NO_UNROLL for (uint32_t at = thread * (uint32_t)sizeof(unit_t); at < end; at += LC_IN_FLIGHT * step)      \
        {                                                                                                              \
            unit_t values[LC_IN_FLIGHT];                                                                               \
            uint64_t indices[LC_IN_FLIGHT];                                                                            \
            int64_t targets[LC_IN_FLIGHT], sources[LC_IN_FLIGHT];                                                      \
            COMM_UNROLL for (uint32_t i = 0; i < LC_IN_FLIGHT; i++) indices[i] =                                       \
                first + (at + i * step < end ? at + i * step : at);                                                    \
            lc_walk_locate_all(walk, LC_IN_FLIGHT, indices, targets, sources);                                         \
            COMM_UNROLL for (uint32_t i = 0; i < LC_IN_FLIGHT; i++) values[i] =                                        \
                *(const unit_t *)(const void *)(from + sources[i]);                                                    \
            COMM_UNROLL for (uint32_t i = 0; i < LC_IN_FLIGHT; i++)                                                    \
            {                                                                                                          \
                if (at + i * step < end)                                                                               \
                    *(unit_t *)(void *)(to + targets[i]) = values[i];                                                  \
            }                                                                                                          \
        }                                                                                                              \
    }

LC_DEFINE_TILE_COPY(lc_copy_tile_by_16, lc_bytes16_t)
LC_DEFINE_TILE_COPY(lc_copy_tile_by_8, uint64_t)
LC_DEFINE_TILE_COPY(lc_copy_tile_by_4, uint32_t)
LC_DEFINE_TILE_COPY(lc_copy_tile_by_1, uint8_t)

/* Copies one thread's part of a tile, with the widest loads and stores that the addresses and strides keep aligned. The
 * walk's innermost loop must be over bytes. */
COMM_BODY void lc_copy_tile(const lc_walk_t *walk, char *to, const char *from, uint64_t tile, unsigned thread)
{
    uint32_t low_bits = walk->low_bits | (uint32_t)((uintptr_t)to | (uintptr_t)from);
    if (low_bits % 16 == 0)
        lc_copy_tile_by_16(walk, to, from, tile * LC_TILE_BYTES, thread);
    else if (low_bits % 8 == 0)
        lc_copy_tile_by_8(walk, to, from, tile * LC_TILE_BYTES, thread);
    else if (low_bits % 4 == 0)
        lc_copy_tile_by_4(walk, to, from, tile * LC_TILE_BYTES, thread);
    else
        lc_copy_tile_by_1(walk, to, from, tile * LC_TILE_BYTES, thread);
}

#endif
