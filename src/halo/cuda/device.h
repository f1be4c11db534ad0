/* The CUDA driver's state, and the launch tables that tell the kernel of box_kernel.h how to run a program. */
#ifndef LC_HALO_CUDA_DEVICE_H
#define LC_HALO_CUDA_DEVICE_H

#include "box/box_kernel.h"
#include "device_link/links.h"
#include "halo/cuda/driver.h"

/* One kernel launch. It waits for some links' flags, runs some tiles of jobs, and then signals other flags. */
typedef struct {
    lc_span_t tiles, waits, signals; /* `tiles` is a span of the launch table's tiles, and the other two of its flags */
    int stage;
    unsigned kinds; /* the links that it serves: LC_DIRECT_LINKS, LC_OTHER_LINKS or both */
} lc_kernel_step_t;

/* The kinds of link. On a direct link, the sender's kernel writes straight to the receiver's GPU. A start that sends
 * much data packs for the other links first, so that faces for other hosts travel while the rest is packed. */
enum { LC_DIRECT_LINKS = 1, LC_OTHER_LINKS = 2, LC_ALL_LINKS = 3 };

/* The kernel launches that run one program with one selection of faces. A CUDA graph may point into the table, so the
 * table never changes, and lives as long as the plan. */
typedef struct lc_launch_table {
    struct lc_launch_table *next;
    const lc_program_t *program;
    unsigned selected;
    void *block; /* the device memory that holds the next three arrays */
    const lc_device_job_t *jobs;
    const uint32_t *job_of_tile;
    const lc_flag_t *flags;
    const void *kernel;
    /* The start sends so much that its packing is worth running on a stream of its own. */
    bool is_large;
    /* The launches that pack messages. Those of stage 0 run at the start, and those of later stages forward pieces. */
    lc_kernel_step_t sends[COMM_MAX_DIMS + 1];
    int send_count;
    lc_kernel_step_t end; /* the launch that waits for every direct link, and unpacks all regions */
    /* For each region, the launch that unpacks it. Consecutive regions have consecutive spans, so one launch can
     * unpack several. */
    lc_kernel_step_t regions[];
} lc_launch_table_t;

typedef struct {
    lc_halo_driver_t driver;
    comm_t *comm;
    lc_links_t *links;
    void *memory; /* device memory for the kernels' table of pointers, the ghosts and the send buffers */
    lc_step_args_t args;
    /* How many addresses, from the beginning of the plan's `buffers`, are passed to the kernel anew at each start. */
    int given_count;
    lc_launch_table_t *tables;
    const lc_launch_table_t *forward, *reverse; /* the launch tables for the faces that are now selected */

    /* The user has set a stream. If not, exchanges run on the stream `own`, and a wait blocks the CPU until that stream
     * has run the exchange. */
    bool on_user_stream;
    cudaStream_t stream; /* the user's stream, or `own` */
    cudaStream_t own;
    /* A second stream, which runs the later stages and any start that sends much data. It is NULL until a launch table
     * needs it. */
    cudaStream_t side;

    const lc_launch_table_t *table; /* the launch table of the current exchange */
    int next_send;                  /* the first of table->sends that hasn't been launched */
    bool forked;                    /* `side` has work that `stream` has yet to wait for */
    bool closing;                   /* the last launch of this exchange has been queued */
} lc_halo_device_t;

/* Returns whether a message is posted together with the launch `step`. A send is posted with the launch that packs it.
 * A receive is posted at the start, except on NCCL, which must be given each receive together with the sends of its
 * stage. */
static inline bool lc_step_posts(const lc_kernel_step_t *step, const lc_halo_message_t *message,
                                 const lc_device_link_t *link)
{
    int stage = message->is_send || link->route.kind == COMM_ROUTE_NCCL ? message->stage : 0;
    return message->bytes && stage == step->stage && step->kinds & (link->direct ? LC_DIRECT_LINKS : LC_OTHER_LINKS);
}

/* Points the driver's `forward` and `reverse` at the launch tables for the selected faces, and makes those tables if
 * they don't exist yet. */
int lc_halo_choose_tables(lc_halo_driver_t *driver, const char *call);
void lc_halo_free_tables(lc_halo_device_t *device);

/* These operations of lc_halo_ops_t are defined in cuda/exchange.c. */
int lc_halo_device_start(lc_halo_driver_t *driver, const char *call);
void lc_halo_device_advance(lc_halo_driver_t *driver);
int lc_halo_device_wait_faces(lc_halo_driver_t *driver, unsigned faces, const char *call);
int lc_halo_device_finish(lc_halo_driver_t *driver, bool waits, bool *ended, const char *call);
int lc_halo_device_copy(lc_halo_driver_t *driver, void *to, const void *from, size_t bytes, const char *call);

#endif
