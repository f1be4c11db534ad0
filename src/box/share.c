#include "box/share.h"

/* Threads divide a job's run only at multiples of this many numbers, which keeps complex numbers and cache lines
 * whole. */
enum { GRAIN = 256 };

/* A job is not cut into slices smaller than lc_threads_min_bytes() divided by this. */
enum { SLICES_IN_MIN_BYTES = 32 };

/* Returns the number of cells in the loops below `loop`. */
static int64_t count_cells(const lc_job_t *job, int loop)
{
    int64_t cells = 1;
    for (int i = 0; i < loop; i++)
        cells *= job->extent[i];
    return cells;
}

static size_t job_bytes(const lc_job_t *job)
{
    int64_t to = lc_format_bytes(job->to.format), from = lc_format_bytes(job->from.format);
    return (size_t)(count_cells(job, job->loops) * job->components * job->run * (to > from ? to : from));
}

static void narrow_loop(lc_job_t *job, int loop, int64_t first, int64_t count)
{
    job->to.offset += first * job->to.stride[loop];
    job->from.offset += first * job->from.stride[loop];
    job->extent[loop] = count;
    if (job->list && loop == job->listed_loop)
        job->list += first;
}

/* Returns whether threads may divide one run of a job among them. They can't if all numbers of a site share one scale,
 * as in the 16-bit format, or if a complex number may straddle two components. */
static bool can_cut_run(const lc_job_t *job)
{
    return job->components == 1 && job->to.format != LC_FIXED16 && job->from.format != LC_FIXED16;
}

/* Narrows a job of one cell to a part of its run. */
static void narrow_run(lc_job_t *job, int64_t first, int64_t count)
{
    job->to.offset += first * lc_format_bytes(job->to.format);
    job->from.offset += first * lc_format_bytes(job->from.format);
    job->run = count;
    /* lc_run_jobs uses streaming stores only if the destination's stride equals the run's length. */
    job->to.stride[0] = count * lc_format_bytes(job->to.format);
}

/* What a thread needs to run its slice of a job. Slices are measured in grains, numbered in the order of the job's
 * loops. A grain is up to GRAIN numbers of a cell's run, or a whole cell if the run can't be divided. */
typedef struct {
    char *const *buffers;
    const lc_peer_copy_t *copy;
    int64_t cell_grains;
} slicer_t;

/* Runs grains `first` to `end` - 1 of a job whose loops outside `loop` have one iteration each. That range consists of
 * whole iterations of `loop`, with perhaps a partial iteration at either end. */
static void run_grains(const slicer_t *slicer, const lc_job_t *job, int loop, int64_t first, int64_t end)
{
    if (loop < 0) {
        lc_job_t part = *job;
        narrow_run(&part, first * GRAIN, (end * GRAIN < job->run ? end * GRAIN : job->run) - first * GRAIN);
        lc_run_jobs(&part, 1, slicer->buffers, slicer->copy);
        return;
    }
    int64_t turn_grains = count_cells(job, loop) * slicer->cell_grains;
    while (first < end) {
        int64_t turn = first / turn_grains, skipped = first % turn_grains, left = end - first;
        int64_t whole_turns = skipped ? 0 : left / turn_grains;
        lc_job_t part = *job;
        narrow_loop(&part, loop, turn, whole_turns ? whole_turns : 1);
        if (whole_turns) {
            lc_run_jobs(&part, 1, slicer->buffers, slicer->copy);
            first += whole_turns * turn_grains;
        } else {
            int64_t stop = skipped + left < turn_grains ? skipped + left : turn_grains;
            run_grains(slicer, &part, loop - 1, skipped, stop);
            first += stop - skipped;
        }
    }
}

/* Returns the first grain of slice number `index`, when `grains` grains are divided evenly into `slices` slices. */
static int64_t cut_point(int64_t grains, int slices, int index)
{
    return grains / slices * index + grains % slices * index / slices;
}

static void run_slice(const lc_batch_t *batch, const lc_job_t *job, const lc_peer_copy_t *copy, int thread)
{
    int count = batch->threads->count;
    size_t most = job_bytes(job) / (lc_threads_min_bytes(batch->threads) / SLICES_IN_MIN_BYTES + 1);
    int slices = most >= (size_t)count ? count : most ? (int)most : 1;
    /* The thread that gets a job's first slice depends on the job's position in its list. That spreads the work of jobs
     * that have fewer slices than there are threads. */
    int first_thread = (int)((uintptr_t)job / sizeof *job * (size_t)slices % (size_t)count);
    int index = (thread - first_thread + count) % count;
    if (index >= slices)
        return;
    slicer_t slicer = {batch->buffers, copy, can_cut_run(job) ? (job->run + GRAIN - 1) / GRAIN : 1};
    int64_t grains = count_cells(job, job->loops) * slicer.cell_grains;
    run_grains(&slicer, job, job->loops - 1, cut_point(grains, slices, index), cut_point(grains, slices, index + 1));
}

static void run_share(void *work, int thread)
{
    const lc_batch_t *batch = work;
    bool streams = false;
    for (int s = 0; s < batch->span_count; s++) {
        lc_peer_copy_t copy = {.kind = batch->spans[s].stores};
        streams |= copy.kind == LC_STORE_STREAMING;
        for (int i = 0; i < batch->spans[s].count; i++)
            run_slice(batch, &batch->spans[s].jobs[i], &copy, thread);
    }
    if (streams)
        lc_store_fence();
}

void lc_batch_run(lc_batch_t *batch)
{
    if (batch->threads->count && batch->bytes >= lc_threads_min_bytes(batch->threads))
        lc_threads_run(batch->threads, run_share, batch);
    else
        for (int s = 0; s < batch->span_count; s++)
            lc_run_jobs(batch->spans[s].jobs, batch->spans[s].count, batch->buffers,
                        &(lc_peer_copy_t){.kind = batch->spans[s].stores});
    batch->bytes = 0;
    batch->span_count = 0;
}

void lc_batch_add(lc_batch_t *batch, const lc_job_t *jobs, int count, const lc_peer_copy_t *copy)
{
    lc_store_kind_t stores = copy ? copy->kind : LC_STORE_PLAIN;
    for (const lc_job_t *job = jobs; job < jobs + count; job++) {
        int last = batch->span_count - 1;
        bool continues = last >= 0 && batch->spans[last].jobs + batch->spans[last].count == job &&
                         batch->spans[last].stores == stores;
        if ((job->adds && job->opens_piece) || (!continues && batch->span_count == LC_BATCH_SPANS))
            lc_batch_run(batch);
        if (!continues || !batch->span_count)
            batch->spans[batch->span_count++] = (lc_batch_span_t){job, 0, stores};
        batch->spans[batch->span_count - 1].count++;
        batch->bytes += job_bytes(job);
    }
}

void lc_share_jobs(const comm_t *comm, const lc_job_t *jobs, int count, char *const *buffers,
                   const lc_peer_copy_t *copy)
{
    if (!lc_has_threads(comm)) {
        lc_run_jobs(jobs, count, buffers, copy);
        return;
    }
    lc_batch_t batch;
    lc_batch_init(&batch, comm, buffers);
    lc_batch_add(&batch, jobs, count, copy);
    lc_batch_run(&batch);
}
