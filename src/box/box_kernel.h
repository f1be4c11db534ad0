/* The kernels of a halo plan. One launch waits for links, runs any number of jobs, and then signals to links' peers. */
#ifndef LC_BOX_KERNEL_H
#define LC_BOX_KERNEL_H

#include "box/job.h"
#include "device/signals.h"
#include "device/walk.h"

enum {
    LC_INLINE_POINTERS = 64,
    LC_TILE_CELLS = LC_TILE_THREADS * LC_IN_FLIGHT,
    LC_SITE_THREADS = 4, /* threads that share the work on one site in the 16-bit format */
    LC_TILE_SITES = LC_TILE_THREADS / LC_SITE_THREADS,
    LC_ENCODED_BYTES = 12 << 10 /* the most that a tile of such sites may take on the wire */
};

/* One end of a job. The kernel works out the address, so that a replayed graph finds the right slot of a link. */
typedef struct {
    char *slots[2];        /* the address is slots[*count % 2] */
    const uint32_t *count; /* NULL where there is one slot */
    int64_t offset;
    int32_t given; /* an index into the user's pointers, which takes the place of the slots; or -1 */
} lc_address_t;

typedef enum {
    LC_JOB_COPY,    /* a tile is LC_TILE_BYTES */
    LC_JOB_LISTED,  /* the same, for a job with a list */
    LC_JOB_CONVERT, /* a tile is LC_TILE_CELLS cells, a thread to a cell */
    LC_JOB_ENCODE,  /* sites into the 16-bit format, by way of shared memory */
    LC_JOB_DECODE   /* sites out of it */
} lc_job_kind_t;

/* A job (box/job.h) as a kernel runs it. It is cut into tiles, and a thread block runs one tile. */
typedef struct {
    lc_address_t to, from;
    uint32_t first_tile;
    uint32_t after; /* if jobs add to the same memory: the tiles numbered below this must be done first */
    lc_job_kind_t kind;
    /* For the 16-bit format: */
    uint32_t tile_sites, wire_bytes; /* the sites in a tile, and the bytes of one site on the wire */
    /* 16-byte pieces in one component of a site; 0 if its size isn't a multiple of 16. */
    uint32_t vectors;
    bool is_dense; /* the sites follow one another on the wire */
    bool poisons;
    uint32_t listed_loop; /* which loop of the walk steps through the list, if `cell` has one */
    lc_walk_t walk;
    lc_job_t cell;
} lc_device_job_t;

typedef struct {
    const lc_device_job_t *jobs;
    const uint32_t *job_of_tile;
    const lc_flag_t *wait_flags, *signal_flags; /* the links to wait for first, and those to signal on last */
    uint32_t first_tile, tiles, wait_count, signal_count;
    bool ordered; /* jobs add to the same memory, so a tile waits for those before its job's `after` */
    lc_signals_t signals;
    char **table; /* the user's pointers, if `given` can't hold them */
    char *given[LC_INLINE_POINTERS];
} lc_step_args_t;

/* Both kernels take one block of LC_TILE_THREADS threads for each tile, but at least one block. The first runs only
 * plain strided copies (LC_JOB_COPY), and so needs far fewer registers. */
COMM_DECLARE_KERNEL(lc_step_kernel);
COMM_DECLARE_KERNEL(lc_converting_step_kernel);

/* As lc_step_kernel, for jobs that needn't run in order. It takes any number of blocks, which run several tiles
 * each. */
COMM_DECLARE_KERNEL(lc_looping_step_kernel);

/* Stores given[i] in table[i], with a thread for each. Unlike a copy from the host, a graph replays it as it was. */
COMM_DECLARE_KERNEL(lc_table_kernel);

/* Writes the host's image of a kernel's arrays. It starts as zeros, and only counts unless its pointers are set. */
typedef struct {
    lc_device_job_t *jobs;
    uint32_t *job_of_tile;
    lc_offsets_t *lists, *lists_on_gpu;
    uint64_t job_count, tile_count, listed_count;
    uint64_t piece_start; /* the first tile of the latest piece */
    bool converts;        /* some job needs lc_converting_step_kernel */
} lc_job_writer_t;

/* Appends a job, and returns it for the caller to fill in its addresses' buffers, or NULL if the writer only counts. A
 * job that `poisons` writes the 16 bytes at its source all over the destination. */
lc_device_job_t *lc_write_job(lc_job_writer_t *writer, const lc_job_t *job, bool poisons);

#endif
