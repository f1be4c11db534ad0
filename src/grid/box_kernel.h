/* The kernel of a halo plan. One launch waits for links, runs any number of jobs, and then tells links' peers. */
#ifndef LC_BOX_KERNEL_H
#define LC_BOX_KERNEL_H

#include "device/walk.h"
#include "grid/box_job.h"

enum { LC_INLINE_POINTERS = 64, LC_TILE_CELLS = LC_TILE_THREADS * LC_IN_FLIGHT };

typedef struct {
    char *slots[2];        /* by the parity of *count */
    const uint32_t *count; /* NULL where there is one slot */
    int64_t offset;
    int32_t given; /* an index into the user's pointers, which takes the place of the slots; or -1 */
} lc_address_t;

/* A block runs one tile: LC_TILE_BYTES of a copy, or LC_TILE_CELLS cells. */
typedef struct {
    lc_address_t to, from;
    uint32_t first_tile;
    uint32_t after; /* where jobs add: the tiles before this one must be done */
    bool converts;
    lc_walk_t walk;
    lc_job_t cell;
} lc_device_job_t;

typedef struct {
    uint32_t *count, *heard, *told;
    uint32_t link;
} lc_flag_t;

/* In device memory, and zero between launches while all is well. */
typedef struct {
    uint32_t tickets, done, broken;
} lc_tally_t;

typedef struct {
    const lc_device_job_t *jobs;
    const uint32_t *job_of_tile;
    const lc_flag_t *watches, *tells;
    uint32_t first_tile, tiles, watch_count, tell_count;
    bool ordered;
    lc_tally_t *tally;
    /* In pinned memory. A wait that gives up stores its link + 1 in alarms[0]. The host sets alarms[link + 1] to make
     * it give up at once. */
    uint32_t *alarms;
    uint64_t patience;
    char **table; /* the user's pointers, if `given` can't hold them */
    char *given[LC_INLINE_POINTERS];
} lc_step_args_t;

/* One block a tile, but at least one; LC_TILE_THREADS threads. */
COMM_DECLARE_KERNEL(lc_step_kernel);

/* Stores given[i] in table[i], with a thread for each. Unlike a copy from the host, a graph replays it as it was. */
COMM_DECLARE_KERNEL(lc_table_kernel);

/* Fills in all but the addresses' buffers, and returns the number of tiles. A job that `poisons` writes the 16 bytes
 * at its source all over the destination. */
uint64_t lc_device_job_init(lc_device_job_t *made, const lc_job_t *job, bool poisons);

#endif
