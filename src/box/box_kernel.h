/* The kernels of a halo plan. One launch waits for signals on some links, runs any number of jobs, and then signals to
 * the peers of some links. */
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
    LC_ENCODED_BYTES = 12 << 10 /* the most bytes that a tile of sites may take once encoded in the 16-bit format */
};

/* The address of a job's source or destination. A link may alternate between two slots. The kernel itself works out
 * which is current, so that a replayed CUDA graph finds the right one. */
typedef struct {
    char *slots[2];        /* the address is slots[*count % 2] */
    const uint32_t *count; /* NULL if there is only one slot */
    int64_t offset;
    /* If not -1, the address is the user's pointer with this index (see lc_step_args_t), and `slots` is unused. */
    int32_t given;
} lc_address_t;

typedef enum {
    LC_JOB_COPY,    /* copies bytes; a tile has LC_TILE_BYTES of them */
    LC_JOB_LISTED,  /* as LC_JOB_COPY, for a job that steps through a list of offsets */
    LC_JOB_CONVERT, /* converts or adds numbers; a tile has LC_TILE_CELLS cells, each done by one thread */
    LC_JOB_ENCODE,  /* converts sites into the 16-bit format, by way of shared memory */
    LC_JOB_DECODE   /* converts sites from the 16-bit format */
} lc_job_kind_t;

/* A job (box/job.h) as a kernel runs it. It is cut into tiles, and a thread block runs one tile. */
typedef struct {
    lc_address_t to, from;
    uint32_t first_tile;
    /* In a launch that is `ordered`, all tiles numbered below this must be done before the job's own tiles start. */
    uint32_t after;
    lc_job_kind_t kind;
    /* The next four members are used only by LC_JOB_ENCODE and LC_JOB_DECODE. */
    uint32_t tile_sites, wire_bytes; /* the sites in a tile, and the bytes of one site on the wire */
    /* The number of 16-byte chunks in one component of a site in the field. It is 0 if the size or the stride of the
     * components isn't a multiple of 16. */
    uint32_t vectors;
    bool is_dense; /* the encoded sites follow one another in the destination without gaps */
    bool poisons;
    uint32_t listed_loop; /* the loop of `walk` that steps through `cell.list`, if there is a list */
    lc_walk_t walk;
    lc_job_t cell;
} lc_device_job_t;

typedef struct {
    const lc_device_job_t *jobs;
    const uint32_t *job_of_tile;
    /* The flags of the links to wait for before the jobs run, and of those to signal on afterwards. */
    const lc_flag_t *wait_flags, *signal_flags;
    uint32_t first_tile, tiles, wait_count, signal_count;
    /* Some jobs add to the same memory, so each tile waits for all tiles numbered below its job's `after`. */
    bool ordered;
    lc_signals_t signals;
    char **table; /* the user's pointers in device memory, or NULL if they are in `given` */
    char *given[LC_INLINE_POINTERS];
} lc_step_args_t;

/* These two kernels run the jobs of an lc_step_args_t. Launch them with one block of LC_TILE_THREADS threads for each
 * tile, and with at least one block. lc_step_kernel runs only plain strided copies (LC_JOB_COPY), and so needs far
 * fewer registers. lc_converting_step_kernel runs jobs of every kind. */
COMM_DECLARE_KERNEL(lc_step_kernel);
COMM_DECLARE_KERNEL(lc_converting_step_kernel);

/* As lc_step_kernel, for jobs that needn't run in order. It takes any number of blocks, which run several tiles
 * each. */
COMM_DECLARE_KERNEL(lc_looping_step_kernel);

/* Stores given[i] in table[i], with one thread for each i. A copy from the host would not do: a replayed CUDA graph
 * would read the host's memory anew, whereas it keeps a kernel's arguments as they were captured. */
COMM_DECLARE_KERNEL(lc_table_kernel);

/* Builds, in host memory, the arrays of jobs, tiles and offsets that a kernel will read. Initialise it to zeros. While
 * its pointers are NULL, it only counts how many entries the arrays need. */
typedef struct {
    lc_device_job_t *jobs;
    uint32_t *job_of_tile;
    lc_offsets_t *lists, *lists_on_gpu;
    uint64_t job_count, tile_count, listed_count;
    uint64_t piece_start; /* the first tile of the latest job that has `opens_piece` set */
    bool converts;        /* some job needs lc_converting_step_kernel */
} lc_job_writer_t;

/* Appends a job. Returns the new entry, in whose `to` and `from` the caller must fill in the buffers, or NULL if the
 * writer only counts. With `poisons`, the job fills its whole destination from the 16 bytes at its source address. */
lc_device_job_t *lc_write_job(lc_job_writer_t *writer, const lc_job_t *job, bool poisons);

#endif
