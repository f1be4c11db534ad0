/* The GPU code for tiles that do arithmetic: boundary phases, the sums of a reverse exchange, and wire formats. This
 * header is valid C11 and CUDA C++.
 *
 * The arithmetic itself is the same code as on the CPU, from box/job.h. Wherever alignment allows, it is done on copies
 * in registers, so that global memory, which may be a peer's, is read and written in chunks of 16 bytes. In this file's
 * names, "vector" means such a chunk, and not a vector of SIMD lanes. */
#ifndef LC_BOX_CONVERT_KERNEL_H
#define LC_BOX_CONVERT_KERNEL_H

#include "box/box_kernel.h"

/* The tile that a thread block runs: its job, the addresses of that job's destination and source, and its index. */
typedef struct {
    const lc_device_job_t *job;
    char *to;
    const char *from;
    uint64_t index; /* the tile's index among those of its job */
} lc_tile_position_t;

/* A thread block's shared memory while it encodes sites in the 16-bit format. */
typedef struct {
    /* The encoded sites. In a dense tile they start at the same offset modulo 16 as their destination does. */
    lc_bytes16_t image[LC_ENCODED_BYTES / 16 + 1];
    uint32_t scales[LC_TILE_THREADS]; /* for each thread, the largest magnitude in its share of a site */
} lc_encoder_t;

/* Turns a flat index into offsets, as lc_walk_locate does, for a job that may step through a list. */
COMM_BODY void lc_locate_cell(const lc_device_job_t *job, uint64_t index, int64_t *to, int64_t *from)
{
    if (!job->cell.list) {
        lc_walk_locate(&job->walk, index, to, from);
        return;
    }
    *to = *from = 0;
    COMM_NO_UNROLL for (uint32_t i = 0; i < job->walk.loops; i++)
    {
        uint64_t before = index;
        lc_walk_step(&job->walk.loop[i], &index, to, from);
        if (i == job->listed_loop) {
            lc_offsets_t step = job->cell.list[before - index * job->walk.loop[i].extent];
            *to += step.to;
            *from += job->poisons ? 0 : step.from;
        }
    }
}

/* Copies a thread's share of a tile whose job steps through a list of offsets, with the widest accesses that are
 * aligned. */
COMM_RARE_BODY void lc_copy_listed_tile(lc_tile_position_t tile, unsigned thread)
{
    uint32_t low_bits = tile.job->walk.low_bits | (uint32_t)((uintptr_t)tile.to | (uintptr_t)tile.from);
    uint64_t unit = low_bits % 16 == 0 ? 16 : low_bits % 4 == 0 ? 4 : 1, first = tile.index * LC_TILE_BYTES;
    uint64_t end = first + LC_TILE_BYTES < tile.job->walk.count ? first + LC_TILE_BYTES : tile.job->walk.count;
    for (uint64_t at = first + thread * unit; at < end; at += LC_TILE_THREADS * unit) {
        int64_t to, from;
        lc_locate_cell(tile.job, at, &to, &from);
        if (unit == 16)
            *(lc_bytes16_t *)(void *)(tile.to + to) = *(const lc_bytes16_t *)(const void *)(tile.from + from);
        else if (unit == 4)
            *(uint32_t *)(void *)(tile.to + to) = *(const uint32_t *)(const void *)(tile.from + from);
        else
            tile.to[to] = tile.from[from];
    }
}

/* Returns a job like `job`, but for a single run whose length is the constant `numbers`. The compiler then knows the
 * length of every loop, and keeps the data in registers. */
COMM_BODY lc_job_t lc_short_job(const lc_job_t *job, int numbers)
{
    lc_job_t cell;
    cell.run = numbers;
    cell.components = 1;
    cell.to.component_stride = cell.from.component_stride = 0;
    cell.in_registers = true;
    cell.adds = job->adds;
    cell.phase[0] = job->phase[0];
    cell.phase[1] = job->phase[1];
    return cell;
}

/* Converts a cell that can't be read in aligned chunks of 16 bytes. If this were inlined, it would take registers from
 * the common case. */
COMM_RARE_BODY void lc_convert_numbers(const lc_job_t *job, char *to, const char *from)
{
    lc_convert_cell(job, job->to.format, to, job->from.format, from);
}

COMM_BODY void lc_move_vectors(void *to, const void *from, int count)
{
    lc_bytes16_t *targets = (lc_bytes16_t *)to;
    COMM_UNROLL for (int i = 0; i < count; i++) targets[i] = ((const lc_bytes16_t *)from)[i];
}

/* Converts an aligned cell that takes 16 bytes in the narrower of its two formats. */
COMM_BODY void lc_convert_vectors(const lc_job_t *job, lc_format_t to_format, char *to, lc_format_t from_format,
                                  const char *from)
{
    const int numbers = to_format == LC_FLOAT || from_format == LC_FLOAT ? 4 : 2;
    const int to_count = numbers * (int)lc_format_bytes(to_format) / 16;
    lc_job_t cell = lc_short_job(job, numbers);
    lc_bytes16_t source[2], target[2] = {{{0}}, {{0}}};
    lc_move_vectors(source, from, numbers * (int)lc_format_bytes(from_format) / 16);
    if (cell.adds)
        lc_move_vectors(target, to, to_count);
    lc_convert_run(&cell, to_format, (char *)target, from_format, (const char *)source, 0, cell.phase[0], 1);
    lc_move_vectors(to, target, to_count);
}

COMM_BODY void lc_convert_tile(lc_tile_position_t tile, unsigned thread)
{
    const lc_job_t *cell = &tile.job->cell;
    lc_format_t to_format = cell->to.format, from_format = cell->from.format;
    bool has_vectors = cell->components == 1 && to_format != LC_FIXED16 && from_format != LC_FIXED16 &&
                       cell->run == (to_format == LC_FLOAT || from_format == LC_FLOAT ? 4 : 2);
    uint64_t first = tile.index * LC_TILE_CELLS, count = tile.job->walk.count;
    for (uint64_t index = first + thread; index < first + LC_TILE_CELLS && index < count; index += LC_TILE_THREADS) {
        int64_t to_offset, from_offset;
        lc_locate_cell(tile.job, index, &to_offset, &from_offset);
        char *to = tile.to + to_offset;
        const char *from = tile.from + from_offset;
        if (!has_vectors || ((uintptr_t)to | (uintptr_t)from) % 16)
            lc_convert_numbers(cell, to, from);
        else if (from_format == LC_DOUBLE && to_format == LC_DOUBLE)
            lc_convert_vectors(cell, LC_DOUBLE, to, LC_DOUBLE, from);
        else if (from_format == LC_DOUBLE)
            lc_convert_vectors(cell, LC_FLOAT, to, LC_DOUBLE, from);
        else if (to_format == LC_DOUBLE)
            lc_convert_vectors(cell, LC_DOUBLE, to, LC_FLOAT, from);
        else
            lc_convert_vectors(cell, LC_FLOAT, to, LC_FLOAT, from);
    }
}

/* The site that a thread works on, in a tile of the 16-bit format. LC_SITE_THREADS threads share a site, and take its
 * 16-byte chunks in turn. */
typedef struct {
    char *to;
    const char *from;
    /* `number` is the site's index in its tile, and `share` is this thread's index among the site's threads. */
    unsigned number, share;
    bool exists;
    /* Whether the site can be accessed in aligned 16-byte chunks. If not, its first thread converts all its numbers. */
    bool has_vectors;
} lc_site_t;

COMM_BODY lc_site_t lc_site_of(lc_tile_position_t tile, unsigned thread)
{
    const lc_device_job_t *job = tile.job;
    lc_site_t site = {NULL, NULL, thread / LC_SITE_THREADS, thread % LC_SITE_THREADS, false, false};
    uint64_t index = tile.index * job->tile_sites + site.number;
    site.exists = site.number < job->tile_sites && index < job->walk.count;
    if (!site.exists)
        return site;
    int64_t to_offset, from_offset;
    lc_locate_cell(job, index, &to_offset, &from_offset);
    site.to = tile.to + to_offset;
    site.from = tile.from + from_offset;
    site.has_vectors = job->vectors && (uintptr_t)(job->kind == LC_JOB_ENCODE ? site.from : site.to) % 16 == 0;
    return site;
}

/* Returns the offset of 16-byte chunk number `v` from the start of its site in the field. Each component has `vectors`
 * chunks. */
COMM_BODY int64_t lc_vector_offset(uint32_t vectors, int64_t component_stride, uint32_t v)
{
    return v < vectors ? v * 16 : v / vectors * component_stride + v % vectors * 16;
}

/* Loads up to LC_IN_FLIGHT of this thread's 16-byte chunks of a site, from chunk `first` on. All are loaded before any
 * is used, so that the loads overlap. */
COMM_BODY void lc_load_share(const lc_device_job_t *job, const char *from, uint32_t first, uint32_t end,
                             lc_bytes16_t *values)
{
    COMM_UNROLL for (uint32_t i = 0; i < LC_IN_FLIGHT; i++)
    {
        uint32_t v = first + i * LC_SITE_THREADS < end ? first + i * LC_SITE_THREADS : first;
        values[i] = *(const lc_bytes16_t *)(const void *)(from + lc_vector_offset(job->vectors,
                                                                                  job->cell.from.component_stride, v));
    }
}

COMM_BODY uint32_t lc_measure_share(const lc_device_job_t *job, lc_format_t format, lc_site_t site)
{
    lc_job_t cell = lc_short_job(&job->cell, 16 / (int)lc_format_bytes(format));
    uint32_t scale = 0, end = job->vectors * (uint32_t)job->cell.components;
    for (uint32_t first = site.share; first < end; first += LC_IN_FLIGHT * LC_SITE_THREADS) {
        lc_bytes16_t values[LC_IN_FLIGHT];
        lc_load_share(job, site.from, first, end, values);
        COMM_UNROLL for (int i = 0; i < LC_IN_FLIGHT; i++)
        {
            uint32_t found = lc_cell_scale(&cell, format, (const char *)&values[i]);
            scale = found > scale ? found : scale;
        }
    }
    return scale;
}

/* The first of the three phases that encode a tile: each thread finds the largest magnitude in its share of a site. */
COMM_BODY void lc_measure_tile(lc_tile_position_t tile, lc_encoder_t *encoder, unsigned thread)
{
    lc_site_t site = lc_site_of(tile, thread);
    if (site.has_vectors)
        encoder->scales[thread] = tile.job->cell.from.format == LC_DOUBLE ? lc_measure_share(tile.job, LC_DOUBLE, site)
                                                                          : lc_measure_share(tile.job, LC_FLOAT, site);
}

COMM_BODY void lc_encode_share(const lc_device_job_t *job, lc_format_t format, lc_site_t site, uint32_t scale,
                               uint32_t *words)
{
    const int words_per_vector = 8 / (int)lc_format_bytes(format);
    lc_job_t cell = lc_short_job(&job->cell, 2 * words_per_vector);
    cell.adds = false;
    double gain = LC_FIXED_LIMIT / lc_scale_value(scale);
    uint32_t end = job->vectors * (uint32_t)job->cell.components;
    for (uint32_t first = site.share; first < end; first += LC_IN_FLIGHT * LC_SITE_THREADS) {
        lc_bytes16_t values[LC_IN_FLIGHT];
        lc_load_share(job, site.from, first, end, values);
        COMM_UNROLL for (uint32_t i = 0; i < LC_IN_FLIGHT; i++)
        {
            uint32_t v = first + i * LC_SITE_THREADS;
            lc_bytes16_t encoded = {{0}};
            if (scale < LC_INFINITE_SCALE)
                lc_convert_run(&cell, LC_FIXED16, (char *)&encoded, format, (const char *)&values[i], 0, cell.phase[0],
                               gain);
            COMM_UNROLL for (int w = 0; w < words_per_vector; w++) if (v < end) words[v * words_per_vector + w] =
                encoded.words[w];
        }
    }
}

/* Returns where the tile's first site lies in shared memory. */
COMM_BODY char *lc_image_of(lc_tile_position_t tile, lc_encoder_t *encoder)
{
    const lc_device_job_t *job = tile.job;
    return (char *)encoder->image +
           (job->is_dense ? ((uintptr_t)tile.to + tile.index * job->tile_sites * job->wire_bytes) % 16 : 0);
}

/* The second phase of encoding: scales each site by its largest magnitude, and writes its 16-bit numbers to shared
 * memory. */
COMM_BODY void lc_encode_tile(lc_tile_position_t tile, lc_encoder_t *encoder, unsigned thread)
{
    const lc_device_job_t *job = tile.job;
    lc_site_t site = lc_site_of(tile, thread);
    if (!site.exists)
        return;
    uint32_t *words = (uint32_t *)(void *)(lc_image_of(tile, encoder) + site.number * job->wire_bytes);
    if (!site.has_vectors) {
        if (site.share == 0)
            lc_convert_numbers(&job->cell, (char *)words, site.from);
        return;
    }
    uint32_t scale = 0;
    COMM_UNROLL for (unsigned share = 0; share < LC_SITE_THREADS; share++)
    {
        uint32_t found = encoder->scales[thread - site.share + share];
        scale = found > scale ? found : scale;
    }
    if (site.share == 0)
        words[0] = scale;
    if (job->cell.from.format == LC_DOUBLE)
        lc_encode_share(job, LC_DOUBLE, site, scale, words + 1);
    else
        lc_encode_share(job, LC_FLOAT, site, scale, words + 1);
}

/* The last phase of encoding: copies the encoded bytes from shared memory to their destination. If the sites are
 * contiguous there, it stores 16 bytes at a time, and single words only at the tile's unaligned ends. */
COMM_BODY void lc_store_tile(lc_tile_position_t tile, lc_encoder_t *encoder, unsigned thread)
{
    const lc_device_job_t *job = tile.job;
    const char *image = lc_image_of(tile, encoder);
    if (!job->is_dense) {
        lc_site_t site = lc_site_of(tile, thread);
        for (uint32_t at = 4 * site.share; site.exists && at < job->wire_bytes; at += 4 * LC_SITE_THREADS)
            *(uint32_t *)(void *)(site.to + at) =
                *(const uint32_t *)(const void *)(image + site.number * job->wire_bytes + at);
        return;
    }
    uint64_t first = tile.index * job->tile_sites, left = job->walk.count - first;
    char *to = tile.to + first * job->wire_bytes;
    uint32_t bytes = (left < job->tile_sites ? (uint32_t)left : job->tile_sites) * job->wire_bytes;
    uint32_t head = (uint32_t)(-(uintptr_t)to % 16), body = bytes < head ? 0 : (bytes - head) / 16 * 16;
    for (uint32_t at = head + 16 * thread; at < head + body; at += 16 * LC_TILE_THREADS)
        lc_move_vectors(to + at, image + at, 1);
    uint32_t at = 4 * thread < head ? 4 * thread : body + 4 * thread;
    if (at < bytes)
        *(uint32_t *)(void *)(to + at) = *(const uint32_t *)(const void *)(image + at);
}

COMM_BODY void lc_decode_share(const lc_device_job_t *job, lc_format_t format, lc_site_t site)
{
    const int words_per_vector = 8 / (int)lc_format_bytes(format);
    const uint32_t *words = (const uint32_t *)(const void *)site.from;
    lc_job_t cell = lc_short_job(&job->cell, 2 * words_per_vector);
    cell.phase[1] = 0; /* the sender has applied the phase */
    uint32_t vectors = job->vectors, end = vectors * (uint32_t)job->cell.components;
    int64_t component_stride = job->cell.to.component_stride;
    for (uint32_t first = site.share; first < end; first += LC_IN_FLIGHT * LC_SITE_THREADS) {
        lc_bytes16_t encoded[LC_IN_FLIGHT];
        COMM_UNROLL for (uint32_t i = 0; i < LC_IN_FLIGHT; i++)
        {
            uint32_t v = first + i * LC_SITE_THREADS < end ? first + i * LC_SITE_THREADS : first;
            COMM_UNROLL for (int w = 0; w < words_per_vector; w++) encoded[i].words[w] =
                words[1 + v * words_per_vector + w];
        }
        double factor = lc_scale_value(words[0]) / LC_FIXED_LIMIT;
        COMM_UNROLL for (uint32_t i = 0; i < LC_IN_FLIGHT; i++)
        {
            uint32_t v = first + i * LC_SITE_THREADS;
            if (v >= end)
                break;
            char *to = site.to + lc_vector_offset(vectors, component_stride, v);
            lc_bytes16_t target = {{0}};
            if (cell.adds)
                lc_move_vectors(&target, to, 1);
            lc_convert_run(&cell, format, (char *)&target, LC_FIXED16, (const char *)&encoded[i], 0, factor, 1);
            lc_move_vectors(to, &target, 1);
        }
    }
}

COMM_BODY void lc_decode_tile(lc_tile_position_t tile, unsigned thread)
{
    const lc_job_t *cell = &tile.job->cell;
    lc_site_t site = lc_site_of(tile, thread);
    if (site.has_vectors && cell->to.format == LC_DOUBLE)
        lc_decode_share(tile.job, LC_DOUBLE, site);
    else if (site.has_vectors)
        lc_decode_share(tile.job, LC_FLOAT, site);
    else if (site.exists && site.share == 0)
        lc_convert_numbers(cell, site.to, site.from);
}

#endif
