#include "buffers.h"

#include "comm_backend.h"

#include <stdlib.h>

enum { SMALLEST_PAGE = 4096, SMALLEST_CLASS = 6 };

void *allocate(size_t bytes)
{
    void *memory = calloc(bytes ? bytes : 1, 1);
    if (!memory)
        comm_fail(COMM_ERR_MEMORY, "out of memory for %zu bytes", bytes);
    return memory;
}

/* Allocates zeroed memory, and writes to each of its pages. Buffers that are only sent from need this too. Until they
 * are written, all their pages are one shared page of zeros, which would stay in the cache and make sends look faster
 * than they are. */
static void *allocate_touched(size_t bytes)
{
    char *memory = allocate(bytes);
    for (size_t at = 0; memory && at < bytes; at += SMALLEST_PAGE)
        ((volatile char *)memory)[at] = 0;
    if (memory && bytes)
        ((volatile char *)memory)[bytes - 1] = 0;
    return memory;
}

static void raise_to(size_t *value, size_t least)
{
    *value = *value < least ? least : *value;
}

static pool_t *pool_for(buffers_t *buffers, size_t bytes)
{
    int size_class = SMALLEST_CLASS;
    while ((size_t)1 << size_class < bytes)
        size_class++;
    return &buffers->pools[size_class];
}

void buffers_expect_message(buffers_t *buffers, int side, size_t bytes)
{
    if (side == SENDING) {
        raise_to(&buffers->outgoing.bytes, bytes);
        return;
    }
    pool_t *pool = pool_for(buffers, bytes);
    raise_to(&pool->bytes, bytes < sizeof pool->unused ? sizeof pool->unused : bytes);
    raise_to(&pool->most_in_use, ++pool->in_use);
}

void buffers_expect_collective(buffers_t *buffers, int side, size_t bytes)
{
    raise_to(&buffers->collective[side].bytes, bytes);
}

double buffers_total_bytes(const buffers_t *buffers)
{
    double total = (double)buffers->outgoing.bytes + (double)buffers->collective[SENDING].bytes +
                   (double)buffers->collective[RECEIVING].bytes;
    for (const pool_t *pool = buffers->pools; pool < buffers->pools + SIZE_CLASSES; pool++)
        total += (double)pool->bytes * (double)pool->most_in_use;
    return total;
}

int buffers_allocate(buffers_t *buffers)
{
    buffer_t *fixed[] = {&buffers->outgoing, &buffers->collective[SENDING], &buffers->collective[RECEIVING]};
    for (int i = 0; i < 3; i++) {
        fixed[i]->data = allocate_touched(fixed[i]->bytes);
        if (!fixed[i]->data)
            return COMM_ERR_MEMORY;
    }
    for (const pool_t *pool = buffers->pools; pool < buffers->pools + SIZE_CLASSES; pool++)
        for (size_t i = 0; i < pool->most_in_use; i++) {
            void *buffer = allocate_touched(pool->bytes);
            if (!buffer)
                return COMM_ERR_MEMORY;
            buffers_give_back(buffers, buffer, pool->bytes);
        }
    return COMM_OK;
}

/* The pool can be empty, and a new buffer is then allocated. That happens only if a test finds a receive incomplete,
 * since the dry run takes every tested receive for complete. */
void *buffers_take(buffers_t *buffers, size_t bytes)
{
    pool_t *pool = pool_for(buffers, bytes);
    void *buffer = pool->unused;
    if (!buffer)
        return allocate(pool->bytes);
    pool->unused = *(void **)buffer;
    return buffer;
}

void buffers_give_back(buffers_t *buffers, void *buffer, size_t bytes)
{
    pool_t *pool = pool_for(buffers, bytes);
    if (!buffer) {
        pool->in_use--;
        return;
    }
    *(void **)buffer = pool->unused;
    pool->unused = buffer;
}

void buffers_free(buffers_t *buffers)
{
    free(buffers->outgoing.data);
    free(buffers->collective[SENDING].data);
    free(buffers->collective[RECEIVING].data);
    for (pool_t *pool = buffers->pools; pool < buffers->pools + SIZE_CLASSES; pool++)
        while (pool->unused)
            free(buffers_take(buffers, pool->bytes));
}
