#include "box/sparse.h"

#include "base/copy.h"

#include <stdlib.h>

#ifdef __x86_64__
#include <immintrin.h>

/* With two virtual nodes along a dimension, a face consists of every second run of each vector. extract, insert and
 * permute copy such runs with AVX-512, a cache line at a time, and return how many runs they have copied. Masks keep
 * them from touching the runs in between, which another thread may be writing. */
#define AVX512 __attribute__((target("avx512f")))

/* A source or destination of which only every second run is copied. It is loaded or stored in windows of 64 bytes. The
 * first window starts one run before the first copied run if that improves its alignment. */
typedef struct {
    char *window;
    int skew; /* how far the first copied run lies into the window, in words of 4 bytes */
    __mmask16 mask;
} alternate_t;

static inline alternate_t every_second_run(const char *first, int run)
{
    int skew = (int)((uintptr_t)first & (uintptr_t)run);
    unsigned mask = run == 4 ? 0x5555 : run == 8 ? 0x3333 : run == 16 ? 0x0f0f : 0x00ff;
    return (alternate_t){(char *)((uintptr_t)first - (uintptr_t)skew), skew / 4, (__mmask16)(mask << skew / 4)};
}

AVX512 static inline __m512i word_numbers(void)
{
    return _mm512_setr_epi32(0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15);
}

AVX512 static int64_t extract(char *to, const char *from, int run, int64_t count, bool streams)
{
    alternate_t source = every_second_run(from, run);
    __m512i words = word_numbers(), starts = _mm512_andnot_si512(_mm512_set1_epi32(run / 4 - 1), words);
    __m512i order = _mm512_add_epi32(_mm512_add_epi32(words, starts), _mm512_set1_epi32(source.skew));
    int64_t lines = count * run / 64;
    streams = streams && (uintptr_t)to % 64 == 0;
    for (int64_t i = 0; i < lines; i++) {
        __m512i low = _mm512_maskz_loadu_epi32(source.mask, source.window + 128 * i);
        __m512i high = _mm512_maskz_loadu_epi32(source.mask, source.window + 128 * i + 64);
        __m512i line = _mm512_permutex2var_epi32(low, order, high);
        if (streams)
            _mm512_stream_si512((void *)(to + 64 * i), line);
        else
            _mm512_storeu_si512(to + 64 * i, line);
    }
    return lines * (64 >> __builtin_ctz((unsigned)run));
}

/* Suppose that a cache line is filled from two dense sources, which take turns to give a run of `run` bytes. For each
 * 4-byte word of the line, this returns the word's index in the source that it comes from. */
AVX512 static inline __m512i packed_words(int run)
{
    __m512i words = word_numbers(), within = _mm512_set1_epi32(run / 4 - 1);
    return _mm512_or_si512(_mm512_andnot_si512(within, _mm512_srli_epi32(words, 1)), _mm512_and_si512(within, words));
}

AVX512 static int64_t insert(char *to, const char *from, int run, int64_t count)
{
    alternate_t target = every_second_run(to, run);
    int64_t lines = count * run / 64;
    __m512i low = packed_words(run), high = _mm512_add_epi32(low, _mm512_set1_epi32(8));
    for (int64_t i = 0; i < lines; i++) {
        __m512i line = _mm512_loadu_si512(from + 64 * i);
        _mm512_mask_storeu_epi32(target.window + 128 * i, target.mask, _mm512_permutexvar_epi32(low, line));
        _mm512_mask_storeu_epi32(target.window + 128 * i + 64, target.mask, _mm512_permutexvar_epi32(high, line));
    }
    return lines * (64 >> __builtin_ctz((unsigned)run));
}

AVX512 static int64_t permute(char *to, const char *from, int run, int64_t count)
{
    alternate_t target = every_second_run(to, run), source = every_second_run(from, run);
    __m512i order = _mm512_xor_si512(word_numbers(), _mm512_set1_epi32(target.skew ^ source.skew));
    int64_t lines = count * run / 32;
    for (int64_t i = 0; i < lines; i++) {
        __m512i line = _mm512_maskz_loadu_epi32(source.mask, source.window + 64 * i);
        _mm512_mask_storeu_epi32(target.window + 64 * i, target.mask, _mm512_permutexvar_epi32(order, line));
    }
    return lines * (32 >> __builtin_ctz((unsigned)run));
}

static bool fits_lines(int64_t run)
{
    return run >= 4 && run <= 32 && (run & (run - 1)) == 0 && __builtin_cpu_supports("avx512f");
}

bool lc_can_merge_simd_lanes(const lc_job_t *own, const lc_job_t *packed)
{
    int64_t run = own->run, count = 1;
    if (!own->is_sparse || own->list || own->from.format != LC_BYTES || packed->from.format != LC_BYTES ||
        !fits_lines(run))
        return false;
    for (int i = 0; i < own->loops; count *= own->extent[i++])
        if (own->to.stride[i] != 2 * run * count)
            return false;
    return own->from.stride[0] == 2 * run && own->extent[0] * run % 32 == 0 && packed->run == run &&
           packed->loops == 1 && packed->extent[0] == count && packed->from.stride[0] == run &&
           packed->to.stride[0] == 2 * run && packed->to.buffer == own->to.buffer &&
           llabs(packed->to.offset - own->to.offset) == run;
}

/* Writes whole vectors from two jobs whose runs alternate. `own_first` says which job has the first run of each cache
 * line. */
AVX512 static void merge(const lc_job_t *own, int loop, char *to, const char *from, const char *packed, bool own_first)
{
    for (int64_t i = 0; loop > 0 && i < own->extent[loop]; i++)
        merge(own, loop - 1, to + i * own->to.stride[loop], from + i * own->from.stride[loop],
              packed + i * own->to.stride[loop] / 2, own_first);
    if (loop > 0)
        return;
    int run = (int)own->run, skew = own_first ? 0 : run / 4;
    alternate_t source = every_second_run(from, run);
    __m512i words = word_numbers(), permuted = _mm512_xor_si512(words, _mm512_set1_epi32(skew ^ source.skew));
    __m512i order = _mm512_mask_blend_epi32((__mmask16)(source.mask >> source.skew << skew),
                                            _mm512_add_epi32(packed_words(run), _mm512_set1_epi32(16)), permuted);
    for (int64_t i = 0, lines = own->extent[0] * run / 32; i < lines; i++) {
        __m512i line = _mm512_maskz_loadu_epi32(source.mask, source.window + 64 * i);
        __m512i half = _mm512_castsi256_si512(_mm256_loadu_si256((const void *)(packed + 32 * i)));
        _mm512_storeu_si512(to + 64 * i, _mm512_permutex2var_epi32(line, order, half));
    }
}

void lc_merge_simd_lanes(const lc_job_t *own, const lc_job_t *packed, char *const *buffers)
{
    bool own_first = own->to.offset < packed->to.offset;
    merge(own, own->loops - 1, buffers[own->to.buffer] + (own_first ? own : packed)->to.offset,
          buffers[own->from.buffer] + own->from.offset, buffers[packed->from.buffer] + packed->from.offset, own_first);
}

static int64_t copy_by_lines(const lc_job_t *job, char *to, const char *from, lc_store_kind_t stores)
{
    int64_t run = job->run, to_stride = job->to.stride[0], from_stride = job->from.stride[0];
    if (!fits_lines(run))
        return 0;
    if (to_stride == run && from_stride == 2 * run)
        return extract(to, from, (int)run, job->extent[0], stores == LC_STORE_STREAMING);
    if (to_stride == 2 * run && from_stride == run)
        return insert(to, from, (int)run, job->extent[0]);
    return to_stride == 2 * run && from_stride == 2 * run ? permute(to, from, (int)run, job->extent[0]) : 0;
}
#else
bool lc_can_merge_simd_lanes(const lc_job_t *own, const lc_job_t *packed)
{
    (void)own, (void)packed;
    return false;
}

void lc_merge_simd_lanes(const lc_job_t *own, const lc_job_t *packed, char *const *buffers)
{
    (void)own, (void)packed, (void)buffers;
}

static int64_t copy_by_lines(const lc_job_t *job, char *to, const char *from, lc_store_kind_t stores)
{
    (void)job, (void)to, (void)from, (void)stores;
    return 0;
}
#endif

/* Copies the runs of loop 0 from number `first` on. `run` is a constant, so each copy is one or two move
 * instructions. */
LC_JOB_FUNCTION void copy_runs(const lc_job_t *job, char *to, const char *from, int64_t first, size_t run)
{
    const int64_t to_stride = job->to.stride[0], from_stride = job->from.stride[0], count = job->extent[0];
#pragma GCC unroll 4
    for (int64_t i = first; i < count; i++)
        memcpy(to + i * to_stride, from + i * from_stride, run);
}

void lc_copy_simd_lanes(const lc_job_t *job, char *to, const char *from, lc_store_kind_t stores)
{
    int64_t done = copy_by_lines(job, to, from, stores);
    if (done == job->extent[0])
        return;
    if (job->run == 4)
        copy_runs(job, to, from, done, 4);
    else if (job->run == 8)
        copy_runs(job, to, from, done, 8);
    else if (job->run == 16)
        copy_runs(job, to, from, done, 16);
    else if (job->run == 32)
        copy_runs(job, to, from, done, 32);
    else
        lc_copy_blocks(to, job->to.stride[0], from, job->from.stride[0], (size_t)job->run, (size_t)job->extent[0]);
}

/* Converts the cells of loop 0. The formats and `run` are passed as constants, so that the compiler can drop the loops
 * within a cell. Those loops would take longer than converting the cell's few numbers. */
LC_JOB_FUNCTION void convert_runs(const lc_job_t *job, lc_format_t to_format, char *to, lc_format_t from_format,
                                  const char *from, int64_t run)
{
    const lc_job_t cell = {.run = run, .components = 1, .adds = job->adds, .phase = {job->phase[0], 0}};
    const int64_t to_stride = job->to.stride[0], from_stride = job->from.stride[0], count = job->extent[0];
    for (int64_t i = 0; i < count; i++)
        lc_convert_cell(&cell, to_format, to + i * to_stride, from_format, from + i * from_stride);
}

LC_JOB_FUNCTION void convert_runs_of(const lc_job_t *job, char *to, const char *from, int64_t run)
{
    if (job->from.format == LC_DOUBLE && job->to.format == LC_DOUBLE)
        convert_runs(job, LC_DOUBLE, to, LC_DOUBLE, from, run);
    else if (job->from.format == LC_DOUBLE)
        convert_runs(job, LC_FLOAT, to, LC_DOUBLE, from, run);
    else if (job->to.format == LC_DOUBLE)
        convert_runs(job, LC_DOUBLE, to, LC_FLOAT, from, run);
    else
        convert_runs(job, LC_FLOAT, to, LC_FLOAT, from, run);
}

bool lc_convert_simd_lanes(const lc_job_t *job, char *to, const char *from)
{
    if (job->phase[1] != 0 || job->to.format == LC_FIXED16 || job->from.format == LC_FIXED16)
        return false;
    if (job->run == 1)
        convert_runs_of(job, to, from, 1);
    else if (job->run == 2)
        convert_runs_of(job, to, from, 2);
    else if (job->run == 4)
        convert_runs_of(job, to, from, 4);
    else if (job->run == 8)
        convert_runs_of(job, to, from, 8);
    else
        return false;
    return true;
}

/* Prefetches the source of a later entry of the job's list, since hardware prefetchers can't follow a list. */
static inline void fetch_ahead(const lc_job_t *job, const char *from, int64_t i)
{
    enum { RUNS_AHEAD = 12 };
    if (i + RUNS_AHEAD >= job->extent[0])
        return;
    __builtin_prefetch(from + job->list[i + RUNS_AHEAD].from);
    __builtin_prefetch(from + job->list[i + RUNS_AHEAD].from + job->run - 1);
}

/* Copies the listed runs of loop 0, each in chunks of `unit` bytes. `unit` is a constant, and no more than a run's
 * length. A run's last chunk may overlap the one before. `is_short` promises that two chunks cover a run. */
LC_JOB_FUNCTION void copy_listed_by(const lc_job_t *shared, char *to, const char *from, int64_t unit, bool is_short)
{
    const lc_job_t job = *shared; /* A local copy tells the compiler that the stores below don't change the job. */
    for (int64_t i = 0; i < job.extent[0]; i++) {
        char *target = to + job.list[i].to;
        const char *source = from + job.list[i].from;
        fetch_ahead(&job, from, i);
        memcpy(target, source, (size_t)unit);
        for (int64_t at = unit; !is_short && at < job.run - unit; at += unit)
            memcpy(target + at, source + at, (size_t)unit);
        memcpy(target + job.run - unit, source + job.run - unit, (size_t)unit);
    }
}

void lc_copy_listed(const lc_job_t *job, char *to, const char *from, lc_store_kind_t stores)
{
    /* Streaming stores pay only if whole cache lines are written, one run after the other. */
    int64_t last = job->extent[0] - 1;
    if (stores == LC_STORE_STREAMING && job->list[last].to - job->list[0].to == last * job->run) {
        const lc_peer_copy_t copy = {.kind = stores};
        for (int64_t i = 0; i <= last; i++) {
            fetch_ahead(job, from, i);
            lc_peer_copy_blocks(&copy, to + job->list[i].to, from + job->list[i].from, 0, (size_t)job->run, 1);
        }
    } else if (job->run > 96) {
        copy_listed_by(job, to, from, 64, false);
    } else if (job->run >= 48) {
        copy_listed_by(job, to, from, 48, true);
    } else if (job->run >= 16) {
        copy_listed_by(job, to, from, 16, false);
    } else if (job->run >= 4) {
        copy_listed_by(job, to, from, 4, false);
    } else {
        copy_listed_by(job, to, from, 1, false);
    }
}
