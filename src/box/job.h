/* Copy jobs, which are plain data, and the arithmetic that they do. This header is also valid CUDA C++. It gives the
 * same bits on a GPU as on the CPU, because no product is fused with a sum. */
#ifndef LC_BOX_JOB_H
#define LC_BOX_JOB_H

#include <math.h>
#include <stdbool.h>
#include <stdint.h>
#include <string.h>

#ifdef __CUDACC__
#define LC_JOB_FUNCTION static __host__ __device__ __forceinline__
#else
#define LC_JOB_FUNCTION static inline __attribute__((always_inline))
#endif

#ifdef __CUDA_ARCH__
#define LC_PRODUCT(a, b) __dmul_rn(a, b)
/* A GPU's memcpy moves single bytes unless the compiler is told of the alignment. */
#define LC_LOAD(job, value, at)                                                                                        \
    ((job)->in_registers || (uintptr_t)(at) % sizeof(value)                                                            \
         ? memcpy(&(value), at, sizeof(value))                                                                         \
         : memcpy(&(value), __builtin_assume_aligned(at, sizeof(value)), sizeof(value)))
#define LC_STORE(job, at, value)                                                                                       \
    ((job)->in_registers || (uintptr_t)(at) % sizeof(value)                                                            \
         ? memcpy(at, &(value), sizeof(value))                                                                         \
         : memcpy(__builtin_assume_aligned(at, sizeof(value)), &(value), sizeof(value)))
#else
#define LC_PRODUCT(a, b) ((a) * (b))
#define LC_LOAD(job, value, at) ((void)(job), memcpy(&(value), at, sizeof(value)))
#define LC_STORE(job, at, value) ((void)(job), memcpy(at, &(value), sizeof(value)))
#endif

enum {
    /* Enough loops for six dimensions, the components and the batch. A copy that needs more becomes several jobs. */
    LC_JOB_LOOPS = 8,
    /* In the 16-bit format, a site's numbers follow its scale, which is stored as the upper 4 bytes of a double. */
    LC_SCALE_BYTES = 4,
    LC_FIXED_LIMIT = 32767 /* the 16-bit code of a number that equals its site's scale */
};

/* A scale at or above this value means that the site has an infinity or a NaN. */
#define LC_INFINITE_SCALE 0x7ff00000U

typedef enum { LC_BYTES, LC_FLOAT, LC_DOUBLE, LC_FIXED16 } lc_format_t;

typedef struct {
    int32_t buffer; /* an index into the table of addresses that the job is run with */
    lc_format_t format;
    int64_t offset;
    int64_t component_stride;
    int64_t stride[LC_JOB_LOOPS];
} lc_job_end_t;

typedef struct {
    int64_t to, from;
} lc_offsets_t;

/* A job is a nest of loops over cells, with loop 0 innermost. A cell has `components` runs of `run` contiguous numbers.
 * Where a site's numbers must be converted together, a cell is one site. Otherwise it is a single run, as long as the
 * two layouts allow. No two cells of a job overlap. A job in the format LC_BYTES is a plain copy, with one component.
 */
typedef struct {
    lc_job_end_t from, to;
    int64_t run, components;
    int64_t extent[LC_JOB_LOOPS];
    int32_t loops; /* at least 1 */
    bool adds;     /* The job adds to the destination instead of overwriting it. Such a job has no phase. */
    /* This is the first of the jobs that move one piece (box/box.h). The jobs of one piece never write the same memory,
     * but jobs of different pieces may add to the same site. */
    bool opens_piece;
    /* A kernel has copied the source and the destination to registers. Loads and stores then must not test the
     * alignment of their addresses, since that would force the data back into memory. */
    bool in_registers;
    /* The job has a `list`, or each of its runs is only a few SIMD lanes long. box/sparse.h has the loops for such
     * jobs. */
    bool is_sparse;
    /* The next job fills the gaps between this job's runs, so the CPU may do both jobs in one pass. */
    bool merges_next;
    double phase[2];
    /* If not NULL, entry i gives the offsets of step i of loop number `listed_loop`. That loop's strides are then 0. */
    const lc_offsets_t *list;
    int32_t listed_loop;
} lc_job_t;

/* Returns `offsets` plus the offsets of step `i` of a loop, in the source and in the destination. */
LC_JOB_FUNCTION lc_offsets_t lc_job_step(const lc_job_t *job, int loop, int64_t i, lc_offsets_t offsets)
{
    bool is_listed = job->list && loop == job->listed_loop;
    offsets.to += is_listed ? job->list[i].to : i * job->to.stride[loop];
    offsets.from += is_listed ? job->list[i].from : i * job->from.stride[loop];
    return offsets;
}

LC_JOB_FUNCTION int64_t lc_format_bytes(lc_format_t format)
{
    return format == LC_DOUBLE ? 8 : format == LC_FLOAT ? 4 : format == LC_FIXED16 ? 2 : 1;
}

LC_JOB_FUNCTION double lc_load_number(const lc_job_t *job, lc_format_t format, const char *run, int64_t index)
{
    double wide;
    float narrow;
    int16_t fixed;
    if (format == LC_DOUBLE) {
        LC_LOAD(job, wide, run + index * 8);
        return wide;
    }
    if (format == LC_FLOAT) {
        LC_LOAD(job, narrow, run + index * 4);
        return narrow;
    }
    LC_LOAD(job, fixed, run + index * 2);
    return fixed;
}

LC_JOB_FUNCTION void lc_store_number(const lc_job_t *job, lc_format_t format, char *run, int64_t index, double value)
{
    if (format == LC_DOUBLE) {
        LC_STORE(job, run + index * 8, value);
    } else if (format == LC_FLOAT) {
        float narrow = (float)value;
        LC_STORE(job, run + index * 4, narrow);
    } else {
        int16_t fixed = (int16_t)(value + copysign(0.5, value));
        LC_STORE(job, run + index * 2, fixed);
    }
}

/* Loads numbers `index` and `index + 1` of a component as a complex number, and multiplies it by the job's phase. If
 * `index` is the component's last number, the imaginary part is the first number of the next component. */
LC_JOB_FUNCTION void lc_load_complex(const lc_job_t *job, lc_format_t format, const char *run, int64_t index,
                                     double *re, double *im)
{
    double x = lc_load_number(job, format, run, index);
    double y = index + 1 < job->run ? lc_load_number(job, format, run, index + 1)
                                    : lc_load_number(job, format, run + job->from.component_stride, 0);
    *re = LC_PRODUCT(x, job->phase[0]) - LC_PRODUCT(y, job->phase[1]);
    *im = LC_PRODUCT(x, job->phase[1]) + LC_PRODUCT(y, job->phase[0]);
}

/* Returns the larger of `scale` and the upper 32 bits of the magnitude of `value`. As integers, those bits are ordered
 * as the magnitudes are, with infinities and NaNs above all others. */
LC_JOB_FUNCTION uint32_t lc_larger_scale(uint32_t scale, double value)
{
    uint64_t bits;
    memcpy(&bits, &value, 8);
    uint32_t upper = (uint32_t)(bits >> 32) & 0x7fffffffU;
    return upper > scale ? upper : scale;
}

/* Returns a site's scale for the 16-bit format: the largest magnitude among its numbers after the phase, truncated to
 * the upper half of a double. Truncating loses so little that no number is rounded past LC_FIXED_LIMIT. */
LC_JOB_FUNCTION uint32_t lc_cell_scale(const lc_job_t *job, lc_format_t format, const char *from)
{
    uint32_t scale = 0x01700000U; /* The smallest scale is 2^-1000, so that dividing by the scale can't overflow. */
    for (int64_t c = 0; c < job->components; c++, from += job->from.component_stride) {
        if (job->phase[1] == 0) {
            for (int64_t i = 0; i < job->run; i++)
                scale = lc_larger_scale(scale, LC_PRODUCT(lc_load_number(job, format, from, i), job->phase[0]));
            continue;
        }
        for (int64_t i = c * job->run & 1; i < job->run; i += 2) {
            double re, im;
            lc_load_complex(job, format, from, i, &re, &im);
            scale = lc_larger_scale(lc_larger_scale(scale, re), im);
        }
    }
    return scale;
}

LC_JOB_FUNCTION double lc_scale_value(uint32_t scale)
{
    uint64_t bits = (uint64_t)(scale < LC_INFINITE_SCALE ? scale : 0x7ff80000U) << 32;
    double value;
    memcpy(&value, &bits, 8);
    return value;
}

/* Converts one component, from its number `first` on, and multiplies it by a complex phase. Numbers that are stored in
 * the 16-bit format are also multiplied by `gain`. */
LC_JOB_FUNCTION void lc_rotate_run(const lc_job_t *job, lc_format_t to_format, char *to, lc_format_t from_format,
                                   const char *from, int64_t first, double gain)
{
    for (int64_t i = first; i < job->run; i += 2) {
        double re, im;
        lc_load_complex(job, from_format, from, i, &re, &im);
        bool together = i + 1 < job->run;
        lc_store_number(job, to_format, to, i, to_format == LC_FIXED16 ? LC_PRODUCT(re, gain) : re);
        lc_store_number(job, to_format, together ? to : to + job->to.component_stride, together ? i + 1 : 0,
                        to_format == LC_FIXED16 ? LC_PRODUCT(im, gain) : im);
    }
}

/* Converts component `c` of a cell. Each number that is loaded is multiplied by `factor`, or by the job's phase if that
 * is complex. Numbers that are stored in the 16-bit format are also multiplied by `gain`. */
LC_JOB_FUNCTION void lc_convert_run(const lc_job_t *job, lc_format_t to_format, char *to, lc_format_t from_format,
                                    const char *from, int64_t c, double factor, double gain)
{
    const int64_t run = job->run;
    if (job->phase[1] != 0) {
        lc_rotate_run(job, to_format, to, from_format, from, c * run & 1, gain);
    } else if (job->adds) {
        for (int64_t i = 0; i < run; i++) {
            double value = LC_PRODUCT(lc_load_number(job, from_format, from, i), factor);
            lc_store_number(job, to_format, to, i, lc_load_number(job, to_format, to, i) + value);
        }
    } else {
        for (int64_t i = 0; i < run; i++) {
            double value = LC_PRODUCT(lc_load_number(job, from_format, from, i), factor);
            lc_store_number(job, to_format, to, i, to_format == LC_FIXED16 ? LC_PRODUCT(value, gain) : value);
        }
    }
}

/* Converts one cell of a job that isn't a plain copy; `to` may equal `from`. The two formats must be the job's own.
 * They are separate arguments so that a caller can pass constants, and get code that is specialised for them. */
LC_JOB_FUNCTION void lc_convert_cell(const lc_job_t *job, lc_format_t to_format, char *to, lc_format_t from_format,
                                     const char *from)
{
    const int64_t run = job->run;
    double factor = job->phase[0], gain = 1;
    uint32_t scale;
    if (to_format == LC_FIXED16) {
        scale = lc_cell_scale(job, from_format, from);
        memcpy(to, &scale, LC_SCALE_BYTES);
        to += LC_SCALE_BYTES;
        if (scale >= LC_INFINITE_SCALE) {
            memset(to, 0, (size_t)(job->components * run * 2));
            return;
        }
        gain = LC_FIXED_LIMIT / lc_scale_value(scale);
    }
    if (from_format == LC_FIXED16) {
        memcpy(&scale, from, LC_SCALE_BYTES);
        from += LC_SCALE_BYTES;
        factor = lc_scale_value(scale) / LC_FIXED_LIMIT;
    }
    for (int64_t c = 0; c < job->components; c++, from += job->from.component_stride, to += job->to.component_stride)
        lc_convert_run(job, to_format, to, from_format, from, c, factor, gain);
}

#endif
