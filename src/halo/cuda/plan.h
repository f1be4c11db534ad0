/* A halo plan on the GPU: its programs as tables for box_kernel.h, and the state of an exchange. */
#ifndef LC_HALO_CUDA_H
#define LC_HALO_CUDA_H

#include "box/box_kernel.h"
#include "device_link/links.h"
#include "halo/driver.h"

/* One launch, as spans of a script's tiles and flags. */
typedef struct {
    lc_span_t tiles, watches, tells;
    int stage;
    unsigned kinds; /* of the links whose part in this stage it does */
} lc_step_t;

/* A large start packs for other hosts first, so that those faces travel while the rest is packed. */
enum { LC_DIRECT_LINKS = 1, LC_OTHER_LINKS = 2, LC_ALL_LINKS = 3 };

/* A program with one selection of faces. It never changes, and lives as long as the plan, since graphs point into it.
 */
typedef struct lc_script {
    struct lc_script *next;
    const lc_program_t *program;
    unsigned selected;
    void *block;
    const lc_device_job_t *jobs;
    const uint32_t *job_of_tile;
    const lc_flag_t *flags;
    const void *kernel;
    bool is_large;                      /* packing takes long enough to be worth a stream of its own */
    lc_step_t sends[COMM_MAX_DIMS + 1]; /* those of stage 0 are the start's, and the others pass pieces on */
    int send_count;
    lc_step_t end;       /* watches every link, and has the tiles of all regions */
    lc_step_t regions[]; /* one after another in both their spans */
} lc_script_t;

typedef struct lc_halo_device {
    lc_links_t *links;
    void *memory; /* the table of pointers, ghosts and send buffers */
    lc_step_args_t args;
    int given_count;
    lc_script_t *scripts;
    const lc_script_t *forward, *reverse; /* with the faces now selected */

    bool ordered;        /* by a stream of the user's; else the host waits for `own` */
    cudaStream_t stream; /* that one, or `own` */
    cudaStream_t own;
    cudaStream_t side; /* for large faces and later stages; NULL until a script needs it */

    const lc_script_t *script; /* of this exchange */
    int next_send;
    bool forked; /* `side` has work that `stream` has yet to wait for */
    bool closing;
} lc_halo_device_t;

/* Whether this step posts the message. The host posts all receives at the start, but NCCL must be given each together
 * with the sends of its stage. */
static inline bool lc_step_posts(const lc_step_t *step, const lc_halo_message_t *message, const lc_device_link_t *link)
{
    int stage = message->is_send || link->route.kind == COMM_ROUTE_NCCL ? message->stage : 0;
    return message->bytes && stage == step->stage && step->kinds & (link->direct ? LC_DIRECT_LINKS : LC_OTHER_LINKS);
}

/* Points `forward` and `reverse` at scripts for the present selection, making them if need be. */
int lc_halo_choose_scripts(comm_halo_t *halo, const char *call);
void lc_halo_free_scripts(comm_halo_t *halo);

int lc_halo_device_start(comm_halo_t *halo, lc_program_t *program, const char *call);
int lc_halo_device_wait_faces(comm_halo_t *halo, unsigned faces, const char *call);
int lc_halo_device_finish(comm_halo_t *halo, bool *done, const char *call);
int lc_halo_device_copy(comm_halo_t *halo, void *to, const void *from, size_t bytes, const char *call);

#endif
