/* The CUDA driver's state, and the launch tables that tell the kernel of box_kernel.h how to run a program. */
#ifndef LC_HALO_CUDA_DEVICE_H
#define LC_HALO_CUDA_DEVICE_H

#include "box/box_kernel.h"
#include "device_link/links.h"
#include "halo/cuda/driver.h"

/* One kernel launch. It waits for some links' flags, runs some tiles of jobs, and then signals other flags. */
typedef struct {
    lc_span_t tiles, waits, signals; /* spans of the launch table's tiles and flags */
    int stage;
    unsigned kinds; /* the kinds of links that it serves */
} lc_kernel_step_t;

/* A large start packs for the links that aren't direct first, so that faces for other hosts travel while the rest is
 * packed. */
enum { LC_DIRECT_LINKS = 1, LC_OTHER_LINKS = 2, LC_ALL_LINKS = 3 };

/* The launches of one program with one selection of faces. A CUDA graph may point into it, so it never changes, and it
 * lives as long as the plan. */
typedef struct lc_launch_table {
    struct lc_launch_table *next;
    const lc_program_t *program;
    unsigned selected;
    void *block; /* the device memory that holds the next three arrays */
    const lc_device_job_t *jobs;
    const uint32_t *job_of_tile;
    const lc_flag_t *flags;
    const void *kernel;
    bool is_large;                             /* packing takes long enough to be worth a stream of its own */
    lc_kernel_step_t sends[COMM_MAX_DIMS + 1]; /* stage 0 runs at the start, and later stages forward pieces */
    int send_count;
    lc_kernel_step_t end; /* waits for every link, and unpacks all regions */
    lc_kernel_step_t
        regions[]; /* each unpacks one region; their spans follow one another, so neighbours can be joined */
} lc_launch_table_t;

typedef struct {
    lc_halo_driver_t driver;
    comm_t *comm;
    lc_links_t *links;
    void *memory; /* holds the kernels' table of pointers, the ghosts and the send buffers */
    lc_step_args_t args;
    int given_count; /* the plan's first so many buffers have their addresses passed to the kernel at each start */
    lc_launch_table_t *tables;
    const lc_launch_table_t *forward, *reverse; /* for the selected faces */

    bool on_user_stream; /* else a wait blocks the host until `own` has run the exchange */
    cudaStream_t stream; /* the user's stream, or `own` */
    cudaStream_t own;
    cudaStream_t side; /* runs large starts and later stages; NULL until a launch table needs it */

    const lc_launch_table_t *table; /* of this exchange */
    int next_send;                  /* the first of its `sends` that hasn't been launched */
    bool forked;                    /* `side` has work that `stream` has yet to wait for */
    bool closing;                   /* the last launch of this exchange has been queued */
} lc_halo_device_t;

/* Whether this launch is the one that posts the message. The host posts all receives at the start, but NCCL must be
 * given each receive together with the sends of its stage. */
static inline bool lc_step_posts(const lc_kernel_step_t *step, const lc_halo_message_t *message,
                                 const lc_device_link_t *link)
{
    int stage = message->is_send || link->route.kind == COMM_ROUTE_NCCL ? message->stage : 0;
    return message->bytes && stage == step->stage && step->kinds & (link->direct ? LC_DIRECT_LINKS : LC_OTHER_LINKS);
}

/* Points `forward` and `reverse` at the launch tables for the selected faces, and makes them if they are new. */
int lc_halo_choose_tables(lc_halo_driver_t *driver, const char *call);
void lc_halo_free_tables(lc_halo_device_t *device);

/* The operations of lc_halo_ops_t that exchange.c holds. */
int lc_halo_device_start(lc_halo_driver_t *driver, const char *call);
void lc_halo_device_advance(lc_halo_driver_t *driver);
int lc_halo_device_wait_faces(lc_halo_driver_t *driver, unsigned faces, const char *call);
int lc_halo_device_finish(lc_halo_driver_t *driver, bool waits, bool *ended, const char *call);
int lc_halo_device_copy(lc_halo_driver_t *driver, void *to, const void *from, size_t bytes, const char *call);

#endif
