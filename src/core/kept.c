#include "core/kept.h"

#include "core/family.h"

#include <stdlib.h>

typedef struct kept_memory {
    struct kept_memory *next;
    void *memory;
    bool is_shared;
} kept_memory_t;

struct comm_kept_ghosts {
    kept_memory_t *blocks;
    lc_segment_t segment; /* keeps the host's shared memory mapped; unset unless one of the blocks lies in it */
};

comm_kept_ghosts_t *lc_kept_begin(comm_t *comm)
{
    return comm->family->kept = calloc(1, sizeof(comm_kept_ghosts_t));
}

void lc_kept_end(comm_t *comm)
{
    comm->family->kept = NULL;
}

/* Adds `memory` to the list of kept blocks. If the list entry can't be allocated, `memory` is never freed, which is
 * safe. */
static void keep(comm_kept_ghosts_t *kept, void *memory, bool is_shared)
{
    kept_memory_t *block = malloc(sizeof *block);
    if (!block)
        return;
    *block = (kept_memory_t){kept->blocks, memory, is_shared};
    kept->blocks = block;
}

void lc_free_or_keep(comm_t *comm, void *block)
{
    if (comm->family->kept)
        keep(comm->family->kept, block, false);
    else
        free(block);
}

void lc_release_or_keep(comm_t *comm, void *block)
{
    comm_kept_ghosts_t *kept = comm->family->kept;
    if (!kept || !block) {
        lc_shared_release(comm, block);
        return;
    }
    if (!kept->segment.base)
        kept->segment = lc_segment_hold(lc_segment(comm));
    keep(kept, block, true);
}

void comm_kept_ghosts_free(comm_kept_ghosts_t *kept)
{
    if (!kept)
        return;
    /* `kept->segment` only keeps the mapping alive, and owns no slice. So the blocks are released as if by another rank
     * of the host, which doesn't touch the heap of the rank that allocated them. That heap may be gone by now. */
    lc_heap_t heap = {.segment = &kept->segment};
    while (kept->blocks) {
        kept_memory_t *block = kept->blocks;
        kept->blocks = block->next;
        if (block->is_shared)
            lc_heap_release(&heap, block->memory);
        else
            free(block->memory);
        free(block);
    }
    if (kept->segment.base)
        lc_segment_close(&kept->segment);
    free(kept);
}
