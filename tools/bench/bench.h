/* What the rows of `latcomm bench` share. A row is a list of cases; a case times several ways of doing one job. */
#ifndef LATCOMM_BENCH_H
#define LATCOMM_BENCH_H

#include "comm.h"

enum { CACHE_LINE = 64, MOST_WAYS = 8 };

typedef struct {
    comm_t *comm;
    int rank, size;
    bool csv, quick;
    double round_seconds;
    uint64_t stamp; /* counts iterations, alike on all ranks */
    const char *row;
    double microseconds[MOST_WAYS]; /* of the latest case's ways */
    struct score {
        int cases;
        double log_sum, worst;
        double graph_microseconds; /* if the row replays one */
    } score;                       /* the row's speed-ups so far */
} bench_t;

typedef enum {
    OURS,
    BASELINE, /* the fastest of these is what a speed-up refers to */
    PEER      /* shown alongside */
} role_t;

/* A step writes data derived from `stamp`, does the job, and reads and checks the result. */
typedef struct {
    const char *name;
    role_t role;
    void (*step)(void *state, uint64_t stamp);
} way_t;

/* Collective. Times the ways, of which the first is ours and the last has no name; prints them and scores the case. */
void compare_ways(bench_t *bench, const char *title, size_t bytes, const way_t *ways, void *state);

/* These end the job on failure: a benchmark that went wrong has nothing to report. */
__attribute__((format(printf, 2, 3), noreturn)) void bench_fail(const bench_t *bench, const char *format, ...);
void *bench_allocate(const bench_t *bench, size_t bytes); /* zeroed, and aligned to a page */

/* The same, but asks for huge pages as comm_memory_allocate does, so that a baseline's field is as fast to touch. */
void *bench_allocate_huge(const bench_t *bench, size_t bytes);

static inline void must(const bench_t *bench, int status)
{
    if (status != COMM_OK)
        bench_fail(bench, "%s", comm_error());
}

/* One word per cache line, as a solver would touch them: without that, data never leaves a cache. */
void write_lines(void *data, size_t bytes, uint64_t word);
void write_runs(char *base, const size_t *offsets, size_t count, size_t bytes, uint64_t word);
uint64_t sum_lines(const void *data, size_t bytes);
uint64_t sum_runs(const char *base, size_t count, size_t stride, size_t bytes);

/* Fails unless the lines of `data` add up to `expected`. */
void check_lines(const bench_t *bench, const void *data, size_t bytes, uint64_t expected);

/* Work of a fixed number of instructions, so that time lost to polling or to another thread shows. */
void compute(long steps);
double compute_steps_per_second(void);

static inline double term_of(const bench_t *bench, uint64_t stamp)
{
    return (double)(int64_t)stamp + bench->rank;
}

static inline void check_sum(const bench_t *bench, double sum, uint64_t stamp)
{
    double expected = ((double)(int64_t)stamp + 0.5 * (bench->size - 1)) * bench->size;
    if (sum != expected)
        bench_fail(bench, "a sum is %.17g, not %.17g", sum, expected);
}

/* The same seeded ones on every call. */
void fill_with_normal_deviates(double *terms, size_t count);

/* A step whose state is the bench_t. */
void sum_by_latcomm(void *bench, uint64_t stamp);

void bench_halo(bench_t *bench);
void bench_halo_best(bench_t *bench);
void bench_halo_tuned(bench_t *bench);
void bench_overlap(bench_t *bench);
void bench_merged(bench_t *bench);
void bench_message(bench_t *bench);
void bench_message_shared(bench_t *bench);
void bench_qmp(bench_t *bench);
void bench_allreduce(bench_t *bench);
void bench_declare(bench_t *bench);
void bench_backend(bench_t *bench);
void bench_crowded(bench_t *bench);
void bench_exact_array(bench_t *bench);
void bench_exact_allreduce(bench_t *bench);
void bench_collective(bench_t *bench);
void bench_halo_even_odd(bench_t *bench);
void bench_halo_deep(bench_t *bench);
void bench_halo_corners(bench_t *bench);
void bench_halo_fields(bench_t *bench);
void bench_halo_threads(bench_t *bench);
void bench_halo_simd(bench_t *bench);
void bench_halo_table(bench_t *bench);
void bench_shift(bench_t *bench);
void bench_growth(bench_t *bench);
void bench_creation(bench_t *bench);
void bench_device_pack(bench_t *bench);
void bench_device_halo(bench_t *bench);
void bench_device_staged(bench_t *bench);
void bench_device_exact(bench_t *bench);
void bench_device_wire(bench_t *bench);

void bench_describe_device(const bench_t *bench, int ordinal);

#endif
