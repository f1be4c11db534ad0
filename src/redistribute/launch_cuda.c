#include "box/box_kernel.h"
#include "device/gpu.h"
#include "device_link/monitor.h"
#include "redistribute/launch.h"

#include <limits.h>
#include <stdlib.h>

struct lc_launch {
    comm_t *comm;
    const void *kernel;
    void *block; /* one block of device memory that holds everything that `args` points to */
    int buffer_count;
    lc_step_args_t args;
};

static int upload_jobs(lc_launch_t *launch, const char *call, const lc_job_list_t *list)
{
    comm_t *comm = launch->comm;
    lc_job_writer_t sizes = {0};
    for (int j = 0; j < list->count; j++)
        lc_write_job(&sizes, &list->jobs[j], false);
    if (sizes.tile_count > INT_MAX)
        return lc_fail(comm, COMM_ERR_ARGUMENT, call, "the fields are larger than one kernel can move");
    launch->kernel = sizes.converts ? lc_converting_step_kernel() : lc_step_kernel();
    size_t lists_at = sizes.job_count * sizeof(lc_device_job_t);
    size_t table_at = lists_at + sizes.listed_count * sizeof(lc_offsets_t);
    size_t tiles_at = table_at + (size_t)launch->buffer_count * sizeof(char *);
    size_t tally_at = tiles_at + sizes.tile_count * sizeof(uint32_t), bytes = tally_at + sizeof(lc_tally_t);
    COMM_TRY(lc_gpu_allocate(comm, call, bytes, &launch->block));
    char *base = launch->block, *image = calloc(1, bytes);
    if (!image)
        return lc_out_of_memory(comm, call);
    launch->args = (lc_step_args_t){.jobs = (void *)base,
                                    .job_of_tile = (void *)(base + tiles_at),
                                    .tiles = (uint32_t)sizes.tile_count,
                                    .signals.tally = (void *)(base + tally_at)};
    if (launch->buffer_count > LC_INLINE_POINTERS)
        launch->args.table = (char **)(void *)(base + table_at);
    lc_job_writer_t writer = {.jobs = (void *)image,
                              .job_of_tile = (void *)(image + tiles_at),
                              .lists = (void *)(image + lists_at),
                              .lists_on_gpu = (void *)(base + lists_at)};
    for (int j = 0; j < list->count; j++) {
        const lc_job_t *job = &list->jobs[j];
        lc_device_job_t *made = lc_write_job(&writer, job, false);
        made->to.given = job->to.buffer;
        made->from.given = job->from.buffer;
        launch->args.ordered |= job->adds;
    }
    int status = lc_gpu_copy_now(comm, call, base, image, bytes);
    free(image);
    return status;
}

int lc_launch_create(comm_t *comm, const char *call, const lc_job_list_t *jobs, int buffer_count, lc_launch_t **launch)
{
    *launch = malloc(sizeof **launch);
    if (!*launch)
        return lc_out_of_memory(comm, call);
    **launch = (lc_launch_t){.comm = comm, .buffer_count = buffer_count};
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
