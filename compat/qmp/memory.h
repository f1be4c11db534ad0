/* The description of a message's memory, and the functions that pack and unpack such memory. */
#ifndef LC_QMP_MEMORY_H
#define LC_QMP_MEMORY_H

#include "layer.h"

/* A run of blocks: `count` blocks of `block` bytes each, whose starts are `stride` bytes apart. The first block is
 * `offset` bytes after the message's base address. */
typedef struct {
    ptrdiff_t offset, stride;
    size_t block, count;
} lc_qmp_run_t;

struct QMP_msgmem_struct {
    char *base;
    size_t bytes;
    atomic_int users; /* a reference count: one for the program, and one for each message that keeps this */
    bool is_list;     /* allocated with room for several runs, so it can't go into the cache of spares.h */
    size_t run_count; /* at least 1 */
    lc_qmp_run_t runs[];
};

void lc_qmp_gather(char *dense, const char *base, const lc_qmp_run_t *runs, size_t run_count);

/* Unpacks contiguous data from `dense` into the runs. It stops after `bytes`, since a message may be shorter than its
 * receive. */
void lc_qmp_scatter(char *base, const lc_qmp_run_t *runs, const char *dense, size_t bytes);

#endif
