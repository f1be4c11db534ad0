/* QMP's descriptions of a message's memory (QMP_msgmem_t), and the packing of memory that no single stride
 * describes. */
#include "memory.h"

#include "spares.h"

#include <string.h>

static lc_qmp_spares_t spares; /* freed descriptions that have room for one run */

static inline QMP_msgmem_t create(const char *call, const void *base, int most_runs)
{
    if (most_runs < 0)
        lc_qmp_die(call, "the number of pieces is %d", most_runs);
    size_t bytes = sizeof(struct QMP_msgmem_struct) + ((size_t)most_runs + 1) * sizeof(lc_qmp_run_t);
    QMP_msgmem_t memory = most_runs ? lc_qmp_allocate(call, bytes) : lc_qmp_spare_take(call, &spares, bytes);
    if (memory) {
        memory->is_list = most_runs;
        memory->base = (char *)base;
        memory->bytes = 0;
        atomic_init(&memory->users, 1);
        memory->run_count = 1;
        memory->runs[0] = (lc_qmp_run_t){.count = 1};
    }
    return memory;
}

/* Tries to merge the run of blocks `next` into the run `last`, and returns whether it could. That works if both are
 * single blocks and `next` starts where `last` ends, or if `next` continues `last` with the same block size and
 * stride. */
static bool extend(lc_qmp_run_t *last, lc_qmp_run_t next)
{
    ptrdiff_t distance = next.offset - last->offset;
    if (last->count == 1 && next.count == 1 && distance == (ptrdiff_t)last->block) {
        last->block += next.block;
        return true;
    }
    ptrdiff_t stride = last->count == 1 ? distance : last->stride;
    if (next.block != last->block || (next.count > 1 && next.stride != stride) ||
        distance != stride * (ptrdiff_t)last->count)
        return false;
    last->stride = stride;
    last->count += next.count;
    return true;
}

static void add(const char *call, QMP_msgmem_t memory, ptrdiff_t offset, size_t block, int count, ptrdiff_t stride)
{
    size_t bytes = 0, before = memory->bytes;
    ptrdiff_t span = 0;
    if (count < 0 || __builtin_mul_overflow(block, count, &bytes) || __builtin_mul_overflow(stride, count, &span) ||
        __builtin_add_overflow(before, bytes, &memory->bytes) || memory->bytes > PTRDIFF_MAX / 2)
        lc_qmp_die(call, "there can't be %d blocks of %zu bytes at stride %td", count, block, stride);
    if (!bytes)
        return;
    lc_qmp_run_t run = {offset, stride, block, (size_t)count};
    if (count == 1 || stride == (ptrdiff_t)block)
        run = (lc_qmp_run_t){offset, 0, bytes, 1};
    if (!before)
        memory->runs[0] = run;
    else if (!extend(&memory->runs[memory->run_count - 1], run))
        memory->runs[memory->run_count++] = run;
}

QMP_msgmem_t QMP_declare_msgmem(const void *base, size_t bytes)
{
    QMP_msgmem_t memory = create(__func__, base, 0);
    if (memory)
        memory->bytes = memory->runs[0].block = bytes;
    return memory;
}

QMP_msgmem_t QMP_declare_strided_msgmem(void *base, size_t block, int count, ptrdiff_t stride)
{
    QMP_msgmem_t memory = create(__func__, base, 0);
    if (memory)
        add(__func__, memory, 0, block, count, stride);
    return memory;
}

QMP_msgmem_t QMP_declare_strided_array_msgmem(void *bases[], size_t blocks[], int counts[], ptrdiff_t strides[],
                                              int length)
{
    QMP_msgmem_t memory = create(__func__, length > 0 ? bases[0] : NULL, length);
    for (int i = 0; memory && i < length; i++)
        add(__func__, memory, (intptr_t)bases[i] - (intptr_t)bases[0], blocks[i], counts[i], strides[i]);
    return memory;
}

QMP_msgmem_t QMP_declare_indexed_msgmem(void *base, int lengths[], int starts[], int element_bytes, int count)
{
    if (element_bytes < 0)
        lc_qmp_die(__func__, "an element has %d bytes", element_bytes);
    QMP_msgmem_t memory = create(__func__, base, count);
    for (int i = 0; memory && i < count; i++)
        add(__func__, memory, (ptrdiff_t)starts[i] * element_bytes, (size_t)element_bytes, lengths[i], element_bytes);
    return memory;
}

void QMP_free_msgmem(QMP_msgmem_t memory)
{
    /* The last user of a description can skip the atomic decrement, which is slow. */
    if (!memory || (memory->users != 1 && --memory->users != 0))
        return;
    if (memory->is_list)
        free(memory);
    else
        lc_qmp_spare_give(&spares, memory);
}

/* Blocks are mostly a few words, for which calling memcpy costs more than the copy. */
static inline void copy_block(char *restrict to, const char *restrict from, size_t bytes)
{
    if (bytes > 128 || bytes < 4) {
        memcpy(to, from, bytes);
    } else if (bytes >= 16) {
        for (size_t done = 0; done + 16 < bytes; done += 16) {
            memcpy(to + done, from + done, 16);
            __asm__ volatile(""); /* else the compiler makes this loop a memcpy again */
        }
        memcpy(to + bytes - 16, from + bytes - 16, 16);
    } else if (bytes >= 8) {
        memcpy(to, from, 8);
        memcpy(to + bytes - 8, from + bytes - 8, 8);
    } else {
        memcpy(to, from, 4);
        memcpy(to + bytes - 4, from + bytes - 4, 4);
    }
}

void lc_qmp_gather(char *dense, const char *base, const lc_qmp_run_t *runs, size_t run_count)
{
    for (size_t r = 0; r < run_count; r++) {
        const lc_qmp_run_t run = runs[r];
        for (ptrdiff_t i = 0; i < (ptrdiff_t)run.count; i++, dense += run.block)
            copy_block(dense, base + (run.offset + i * run.stride), run.block);
    }
}

void lc_qmp_scatter(char *base, const lc_qmp_run_t *runs, const char *dense, size_t bytes)
{
    for (const char *end = dense + bytes;; runs++) {
        const lc_qmp_run_t run = *runs;
        for (ptrdiff_t i = 0; i < (ptrdiff_t)run.count; i++, dense += run.block) {
            char *to = base + (run.offset + i * run.stride);
            if ((size_t)(end - dense) <= run.block) {
                memcpy(to, dense, (size_t)(end - dense));
                return;
            }
            copy_block(to, dense, run.block);
        }
    }
}
