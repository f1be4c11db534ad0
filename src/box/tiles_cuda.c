/* Cuts a copy job into tiles, each of which one GPU thread block runs. */
#include "box/box_kernel.h"

#include <string.h>

/* Cuts the runs of a converting job into cells that take up to 16 bytes in the narrower of the job's two formats. A GPU
 * thread then converts one cell. A job whose cells have several components is left as it is, since their numbers must
 * be converted together. */
static void split_run(lc_device_job_t *made)
{
    lc_job_t *cell = &made->cell;
    int64_t to_bytes = lc_format_bytes(cell->to.format), from_bytes = lc_format_bytes(cell->from.format);
    if (cell->components > 1)
        return;
    int64_t numbers = 16 / (to_bytes < from_bytes ? to_bytes : from_bytes);
    while (cell->run % numbers)
        numbers /= 2;
    lc_walk_add(&made->walk, cell->run / numbers, numbers * to_bytes, numbers * from_bytes);
    cell->run = numbers;
}

static bool is_dense(const lc_job_t *job, int64_t site_bytes)
{
    for (int i = 0; i < job->loops; site_bytes *= job->extent[i++])
        if (job->extent[i] > 1 && job->to.stride[i] != site_bytes)
            return false;
    return true;
}

/* Chooses the tiles of a job in the 16-bit format, which normally pass through a thread block's shared memory. Sites
 * that are too large for that are converted by one thread each instead (LC_JOB_CONVERT). */
static void choose_16_bit_tiles(lc_device_job_t *made)
{
    const lc_job_t *job = &made->cell;
    bool encodes = job->to.format == LC_FIXED16;
    const lc_job_end_t *field = encodes ? &job->from : &job->to;
    int64_t wire_bytes = LC_SCALE_BYTES + (job->run * job->components + 1) / 2 * 4;
    int64_t run_bytes = job->run * lc_format_bytes(field->format), fitting = LC_ENCODED_BYTES / wire_bytes;
    if (job->to.format == job->from.format || fitting == 0)
        return;
    made->kind = encodes ? LC_JOB_ENCODE : LC_JOB_DECODE;
    made->wire_bytes = (uint32_t)wire_bytes;
    made->tile_sites = (uint32_t)(encodes && fitting < LC_TILE_SITES ? fitting : LC_TILE_SITES);
    made->vectors =
        run_bytes % 16 || (job->components > 1 && field->component_stride % 16) ? 0 : (uint32_t)(run_bytes / 16);
    made->is_dense = encodes && is_dense(job, wire_bytes);
}

/* Fills in `made`, which is `job` as a kernel runs it, and returns the number of its tiles. */
static uint64_t cut_into_tiles(lc_device_job_t *made, const lc_job_t *job, bool poisons)
{
    *made = (lc_device_job_t){.to = {.offset = job->to.offset, .given = -1},
                              .from = {.offset = poisons ? 0 : job->from.offset, .given = -1},
                              .kind = job->from.format == LC_BYTES || poisons ? LC_JOB_COPY : LC_JOB_CONVERT,
                              .poisons = poisons,
                              .cell = *job};
    if (made->kind == LC_JOB_COPY) {
        lc_walk_add(&made->walk, job->run * lc_format_bytes(job->to.format), 1, !poisons);
        lc_walk_add(&made->walk, job->components, job->to.component_stride, 0);
    } else if (job->to.format == LC_FIXED16 || job->from.format == LC_FIXED16) {
        choose_16_bit_tiles(made);
    } else {
        split_run(made);
    }
    for (int i = 0; i < job->loops; i++) {
        made->listed_loop = i == job->listed_loop ? made->walk.loops : made->listed_loop;
        lc_walk_add(&made->walk, job->extent[i], job->to.stride[i], poisons ? 0 : job->from.stride[i]);
    }
    bool copies = made->kind == LC_JOB_COPY;
    if (copies && job->list)
        made->kind = LC_JOB_LISTED;
    for (int64_t i = 0; job->list && i < job->extent[job->listed_loop]; i++)
        made->walk.low_bits |= (uint32_t)(job->list[i].to | job->list[i].from);
    uint64_t per_tile = copies ? LC_TILE_BYTES : made->kind == LC_JOB_CONVERT ? LC_TILE_CELLS : made->tile_sites;
    return (made->walk.count - 1) / per_tile + 1;
}

lc_device_job_t *lc_write_job(lc_job_writer_t *writer, const lc_job_t *job, bool poisons)
{
    lc_device_job_t counted, *made = writer->jobs ? &writer->jobs[writer->job_count] : &counted;
    uint64_t tiles = cut_into_tiles(made, job, poisons);
    size_t listed = job->list ? (size_t)job->extent[job->listed_loop] : 0;
    writer->converts |= made->kind != LC_JOB_COPY;
    if (job->opens_piece)
        writer->piece_start = writer->tile_count;
    made->first_tile = (uint32_t)writer->tile_count;
    made->after = (uint32_t)writer->piece_start;
    if (writer->jobs && listed) {
        memcpy(writer->lists + writer->listed_count, job->list, listed * sizeof *job->list);
        made->cell.list = writer->lists_on_gpu + writer->listed_count;
    }
    for (uint64_t t = 0; writer->jobs && t < tiles; t++)
        writer->job_of_tile[writer->tile_count + t] = (uint32_t)writer->job_count;
    writer->job_count++;
    writer->tile_count += tiles;
    writer->listed_count += listed;
    return writer->jobs ? &writer->jobs[writer->job_count - 1] : NULL;
}
