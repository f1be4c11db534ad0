#include "box/run.h"

#include "base/caches.h"
#include "base/copy.h"
#include "box/sparse.h"

#include <fenv.h>

/* A function that processes one row of a job, that is, one pass of its innermost loop. */
typedef void (*row_t)(const lc_job_t *job, char *to, const char *from);

static void copy_row(const lc_job_t *job, char *to, const char *from)
{
    lc_copy_blocks(to, job->to.stride[0], from, job->from.stride[0], (size_t)job->run, (size_t)job->extent[0]);
}

static void stream_row(const lc_job_t *job, char *to, const char *from)
{
    static const lc_peer_copy_t copy = {.kind = LC_STORE_STREAMING};
    lc_peer_copy_blocks(&copy, to, from, job->from.stride[0], (size_t)job->run, (size_t)job->extent[0]);
}

static void store_row(const lc_job_t *job, char *to, const char *from)
{
    static const lc_peer_copy_t copy = {.kind = LC_STORE_CACHED};
    lc_peer_copy_blocks(&copy, to, from, job->from.stride[0], (size_t)job->run, (size_t)job->extent[0]);
}

static void poison_row(const lc_job_t *job, char *to, const char *from)
{
    (void)from;
    for (int64_t i = 0; i < job->extent[0]; i++)
        for (int64_t c = 0; c < job->components; c++)
            memset(to + i * job->to.stride[0] + c * job->to.component_stride, 0xff,
                   (size_t)(job->run * lc_format_bytes(job->to.format)));
}

static void dirty_row(const lc_job_t *job, char *to, const char *from)
{
    (void)to;
    for (int64_t i = 0; i < job->extent[0]; i++)
        for (int64_t at = 0; at < job->run; at += LC_LINE_BYTES)
            *(volatile char *)(from + i * job->from.stride[0] + at) = 0;
}

static void fetch_row(const lc_job_t *job, char *to, const char *from)
{
    (void)to;
    for (int64_t i = 0; i < job->extent[0]; i++)
        for (int64_t at = 0; at < job->run; at += LC_LINE_BYTES)
            (void)*(const volatile char *)(from + i * job->from.stride[0] + at);
}

LC_JOB_FUNCTION void convert_cells(const lc_job_t *job, lc_format_t to_format, char *to, lc_format_t from_format,
                                   const char *from)
{
    for (int64_t i = 0; i < job->extent[0]; i++)
        lc_convert_cell(job, to_format, to + i * job->to.stride[0], from_format, from + i * job->from.stride[0]);
}

LC_JOB_FUNCTION void convert_cells_from(const lc_job_t *job, char *to, lc_format_t from_format, const char *from)
{
    if (job->to.format == LC_DOUBLE)
        convert_cells(job, LC_DOUBLE, to, from_format, from);
    else if (job->to.format == LC_FLOAT)
        convert_cells(job, LC_FLOAT, to, from_format, from);
    else if (from_format != LC_FIXED16)
        convert_cells(job, LC_FIXED16, to, from_format, from);
}

static void convert_row(const lc_job_t *job, char *to, const char *from)
{
    if (job->is_sparse && !job->list && lc_convert_simd_lanes(job, to, from))
        return;
    if (job->from.format == LC_DOUBLE)
        convert_cells_from(job, to, LC_DOUBLE, from);
    else if (job->from.format == LC_FLOAT)
        convert_cells_from(job, to, LC_FLOAT, from);
    else
        convert_cells_from(job, to, LC_FIXED16, from);
}

static void run_loop(const lc_job_t *job, int loop, row_t row, char *to, const char *from)
{
    for (int64_t i = 0; i < job->extent[loop]; i++) {
        if (loop == 1)
            row(job, to + i * job->to.stride[1], from + i * job->from.stride[1]);
        else
            run_loop(job, loop - 1, row, to + i * job->to.stride[loop], from + i * job->from.stride[loop]);
    }
}

LC_JOB_FUNCTION void run_rows(const lc_job_t *job, row_t row, char *to, const char *from)
{
    if (job->loops == 1)
        row(job, to, from);
    else
        run_loop(job, job->loops - 1, row, to, from);
}

/* Runs loops `loop` down to 0 of a job in which one loop steps through a list. If the listed loop is loop 0, `row` is
 * called once for each step, and is given `single`: a copy of the job whose rows have one cell. */
static void run_listed_loop(const lc_job_t *job, const lc_job_t *single, int loop, row_t row, char *to,
                            const char *from)
{
    if (loop < 0 || (loop == 0 && job->listed_loop)) {
        row(loop ? single : job, to, from);
        return;
    }
    for (int64_t i = 0; i < job->extent[loop]; i++) {
        lc_offsets_t step = lc_job_step(job, loop, i, (lc_offsets_t){0, 0});
        run_listed_loop(job, single, loop - 1, row, to + step.to, from + step.from);
    }
}

static void run_any_rows(const lc_job_t *job, row_t row, char *to, const char *from)
{
    if (!job->list) {
        run_rows(job, row, to, from);
        return;
    }
    lc_job_t single = *job;
    single.extent[0] = 1;
    run_listed_loop(job, &single, job->loops - 1, row, to, from);
}

static void copy_sparse(const lc_job_t *job, int loop, char *to, const char *from, lc_store_kind_t stores)
{
    if (loop == 0) {
        (job->list && job->listed_loop == 0 ? lc_copy_listed : lc_copy_simd_lanes)(job, to, from, stores);
        return;
    }
    for (int64_t i = 0; i < job->extent[loop]; i++) {
        lc_offsets_t step = lc_job_step(job, loop, i, (lc_offsets_t){0, 0});
        copy_sparse(job, loop - 1, to + step.to, from + step.from, stores);
    }
}

/* Runs a job that does arithmetic, in IEEE 754's default modes, whatever modes the calling thread has set. Rounding
 * towards zero or flushing to zero would break the wire formats' error bounds, and would give different bits from a GPU
 * or the progress thread. */
static __attribute__((noinline)) void convert(const lc_job_t *job, char *to, const char *from)
{
    femode_t callers;
    fegetmode(&callers);
    fesetmode(FE_DFL_MODE);
    run_any_rows(job, convert_row, to, from);
    fesetmode(&callers);
}

void lc_run_jobs(const lc_job_t *jobs, int count, char *const *buffers, const lc_peer_copy_t *copy)
{
    for (int i = 0; i < count; i++) {
        const lc_job_t *job = &jobs[i];
        char *to = buffers[job->to.buffer] + job->to.offset;
        const char *from = buffers[job->from.buffer] + job->from.offset;
        if (job->from.format != LC_BYTES)
            convert(job, to, from);
        else if (job->is_sparse && job->merges_next && i + 1 < count)
            lc_merge_simd_lanes(job, &jobs[++i], buffers);
        else if (job->is_sparse)
            copy_sparse(job, job->loops - 1, to, from, copy ? copy->kind : LC_STORE_PLAIN);
        else if (copy && copy->kind != LC_STORE_PLAIN && job->to.stride[0] == job->run)
            run_rows(job, copy->kind == LC_STORE_STREAMING ? stream_row : store_row, to, from);
        else
            run_rows(job, copy_row, to, from);
    }
}

void lc_poison_jobs(const lc_job_t *jobs, int count, char *const *buffers)
{
    for (int i = 0; i < count; i++) {
        lc_job_t job = jobs[i];
        job.from = job.to; /* the real source may have no address yet */
        char *to = buffers[job.to.buffer] + job.to.offset;
        run_any_rows(&job, poison_row, to, to);
    }
}

void lc_touch_sources(const lc_job_t *jobs, int count, char *base, bool writes)
{
    for (int i = 0; i < count; i++) {
        lc_job_t job = jobs[i];
        job.to = job.from;
        job.run *= lc_format_bytes(job.from.format);
        for (int64_t c = 0; c < job.components; c++) {
            char *first = base + job.from.offset + c * job.from.component_stride;
            run_any_rows(&job, writes ? dirty_row : fetch_row, first, first);
        }
    }
}
