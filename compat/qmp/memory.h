/* The description of a message's memory, and packing by it. */
#ifndef LC_QMP_MEMORY_H
#define LC_QMP_MEMORY_H

#include "layer.h"

/* `count` blocks of `block` bytes each, `stride` bytes apart. The first is `offset` bytes after the base. */
typedef struct {
    ptrdiff_t offset, stride;
    size_t block, count;
} lc_qmp_run_t;

struct QMP_msgmem_struct {
    char *base;
    size_t bytes;
    atomic_int users; /* one for the program, and one for each message that packs by it */
    bool is_list;     /* it has room for several runs */
    size_t run_count; /* at least 1 */
    lc_qmp_run_t runs[];
};

void lc_qmp_gather(char *dense, const char *base, const lc_qmp_run_t *runs, size_t run_count);

/* Stops after `bytes`, since a message may be shorter than its receive. */
void lc_qmp_scatter(char *base, const lc_qmp_run_t *runs, const char *dense, size_t bytes);

#endif
