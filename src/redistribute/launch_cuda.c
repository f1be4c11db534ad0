#include "box/box_kernel.h"
#include "device/gpu.h"
#include "device_link/monitor.h"
#include "redistribute/launch.h"

#include <limits.h>
#include <stdlib.h>

struct lc_launch {
    comm_t *comm;
    const void *kernel;
    void *block; /* in device memory: all that `args` points to */
    int buffer_count;
    lc_step_args_t args;
};

/* Where each array starts in the block. The jobs come first, and the tally last. */
typedef struct {
    size_t lists, table, job_of_tile, tally, end;
} offsets_t;

static size_t listed_count(const lc_job_t *job)
{
    return job->list ? (size_t)job->extent[job->listed_loop] : 0;
}

static void write_jobs(lc_launch_t *launch, const lc_job_list_t *list, offsets_t at, char *image)
{
    lc_device_job_t *made = (void *)image;
    uint32_t *job_of_tile = (void *)(image + at.job_of_tile), tiles = 0, piece_start = 0;
    for (int j = 0; j < list->count; j++) {
        const lc_job_t *job = &list->jobs[j];
        uint64_t own_tiles = lc_device_job_init(&made[j], job, false);
        piece_start = job->opens_piece ? tiles : piece_start;
        made[j].first_tile = tiles;
        made[j].after = piece_start;
        made[j].to.given = job->to.buffer;
        made[j].from.given = job->from.buffer;
        if (job->list) {
            memcpy(image + at.lists, job->list, listed_count(job) * sizeof *job->list);
            made[j].cell.list = (void *)((char *)launch->block + at.lists);
            at.lists += listed_count(job) * sizeof *job->list;
        }
        for (uint64_t t = 0; t < own_tiles; t++)
            job_of_tile[tiles++] = (uint32_t)j;
        launch->args.ordered = launch->args.ordered || job->adds;
        if (made[j].kind != LC_JOB_COPY)
            launch->kernel = lc_converting_step_kernel();
    }
}

static int upload_jobs(lc_launch_t *launch, const char *call, const lc_job_list_t *list)
{
    comm_t *comm = launch->comm;
    uint64_t tiles = 0, listed = 0;
    for (int j = 0; j < list->count; j++) {
        lc_device_job_t made;
        tiles += lc_device_job_init(&made, &list->jobs[j], false);
        listed += listed_count(&list->jobs[j]);
    }
    if (tiles > INT_MAX)
        return lc_fail(comm, COMM_ERR_ARGUMENT, call, "the fields are larger than one kernel can move");
    offsets_t at = {.lists = (size_t)list->count * sizeof(lc_device_job_t)};
    at.table = at.lists + listed * sizeof(lc_offsets_t);
    at.job_of_tile = at.table + (size_t)launch->buffer_count * sizeof(char *);
    at.tally = at.job_of_tile + tiles * sizeof(uint32_t);
    at.end = at.tally + sizeof(lc_tally_t);
    COMM_TRY(lc_gpu_allocate(comm, call, at.end, &launch->block));
    char *base = launch->block, *image = calloc(1, at.end);
    if (!image)
        return lc_out_of_memory(comm, call);
    launch->args = (lc_step_args_t){.jobs = (void *)base,
                                    .job_of_tile = (void *)(base + at.job_of_tile),
                                    .tiles = (uint32_t)tiles,
                                    .signals.tally = (void *)(base + at.tally)};
    if (launch->buffer_count > LC_INLINE_POINTERS)
        launch->args.table = (char **)(void *)(base + at.table);
    write_jobs(launch, list, at, image);
    int status = lc_gpu_copy_now(comm, call, base, image, at.end);
    free(image);
    return status;
}

int lc_launch_create(comm_t *comm, const char *call, const lc_job_list_t *jobs, int buffer_count, lc_launch_t **launch)
{
    *launch = malloc(sizeof **launch);
    if (!*launch)
        return lc_out_of_memory(comm, call);
    **launch = (lc_launch_t){.comm = comm, .kernel = lc_step_kernel(), .buffer_count = buffer_count};
    COMM_TRY(upload_jobs(*launch, call, jobs));
    return lc_gpu_preload(comm, call, (*launch)->kernel);
}

int lc_launch_admit(const comm_t *comm, const char *call, const void *array)
{
    COMM_TRY(lc_gpu_require(comm, call));
    return lc_gpu_admit(comm, call, array, NULL);
}

int lc_launch_run(lc_launch_t *launch, const char *call, char *const *buffers)
{
    comm_t *comm = launch->comm;
    lc_step_args_t *args = &launch->args;
    COMM_TRY(lc_gpu_require(comm, call));
    const lc_gpu_t *gpu = lc_gpu(comm);
    size_t bytes = (size_t)launch->buffer_count * sizeof *buffers;
    if (args->table)
        COMM_TRY(lc_gpu_copy_now(comm, call, (void *)args->table, (const void *)buffers, bytes));
    else
        memcpy((void *)args->given, (const void *)buffers, bytes);
    COMM_TRY(lc_gpu_follow(comm, call, gpu->stream, cudaStreamLegacy, gpu->event));
    COMM_TRY(lc_gpu_launch(comm, call, launch->kernel, args->tiles, LC_TILE_THREADS, args, gpu->stream));
    COMM_TRY(lc_gpu_drain(comm, call, gpu->stream));
    return lc_monitor_check(comm, call);
}

void lc_launch_free(lc_launch_t *launch)
{
    if (!launch)
        return;
    LC_ON_RANKS_GPU(launch->comm);
    lc_gpu_free(launch->block);
    free(launch);
}
