/* A halo plan on the GPU: its programs as tables for box_kernel.h, and the state of an exchange. */
#ifndef LC_HALO_CUDA_H
#define LC_HALO_CUDA_H

#include "device/links.h"
#include "grid/box_kernel.h"
#include "grid/halo_driver.h"

/* One launch, as spans of a script's tiles and flags. */
typedef struct {
    lc_span_t tiles, watches, tells;
    int stage;
} lc_step_t;

/* A program with one selection of faces. It never changes, and lives as long as the plan, since graphs point into it.
 */
typedef struct lc_script {
    struct lc_script *next;
    const lc_program_t *program;
    unsigned selected;
    lc_block_t *block;
    const lc_device_job_t *jobs;
    const uint32_t *job_of_tile;
    const lc_flag_t *flags;
    lc_step_t sends[COMM_MAX_DIMS]; /* the first is the start's, and the others pass pieces on */
    int send_count;
    lc_step_t end;       /* watches every link, and has the tiles of all regions */
    lc_step_t regions[]; /* one after another in both their spans */
} lc_script_t;

typedef struct lc_halo_device {
    lc_links_t *links;
    lc_block_t *memory; /* the tally, the table, ghosts and send buffers */
    lc_step_args_t args;
    int given_count;
    lc_script_t *scripts;
    const lc_script_t *forward, *reverse; /* with the faces now selected */

    bool ordered;        /* by a stream of the user's; else the host waits for `own` */
    cudaStream_t stream; /* that one, or `own` */
    cudaStream_t own, side;
    cudaEvent_t event;

    const lc_script_t *script; /* of this exchange */
    int next_send;
    bool captured, joined, closing;
    int status; /* the first failure, after which the plan can only be freed */
    char error[LC_ERROR_BYTES];
} lc_halo_device_t;

/* Points `forward` and `reverse` at scripts for the present selection, making them if need be. */
int lc_halo_choose_scripts(comm_halo_t *halo, const char *call);
void lc_halo_free_scripts(comm_halo_t *halo);

int lc_halo_device_start(comm_halo_t *halo, lc_program_t *program, const char *call);
int lc_halo_device_wait_faces(comm_halo_t *halo, unsigned faces, const char *call);
int lc_halo_device_finish(comm_halo_t *halo, bool *done, const char *call);
int lc_halo_device_copy(comm_halo_t *halo, void *to, const void *from, size_t bytes, const char *call);

#endif
