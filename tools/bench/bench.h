/* What the benchmarks of `latcomm bench` share. Each benchmark is called a row, and is a list of cases. A case times
 * several ways of doing the same work, such as latcomm's and MPI's. */
#ifndef LATCOMM_BENCH_H
#define LATCOMM_BENCH_H

#include "comm.h"

enum { CACHE_LINE = 64, MOST_WAYS = 8 };

typedef struct {
    comm_t *comm;
    int rank, size;
    bool csv, quick;
    double round_seconds;
    uint64_t stamp; /* counts iterations, equally on all ranks; each iteration's data is derived from it */
    const char *row;
    double microseconds[MOST_WAYS]; /* the time of an iteration for each way of the latest case */
    struct score {
        int cases;
        double log_sum, worst;
        double graph_microseconds; /* the time of a CUDA graph's replay, if the row has one */
    } score;                       /* the row's speed-ups so far */
} bench_t;

typedef enum {
    OURS,
    BASELINE, /* speed-ups are relative to the fastest way with this role */
    PEER      /* timed and printed, but not used for the speed-up */
} role_t;

/* One implementation of a case. `step` runs one iteration: it writes data derived from `stamp`, does the work being
 * timed, and reads and checks the result. */
typedef struct {
    const char *name;
    role_t role;
    void (*step)(void *state, uint64_t stamp);
} way_t;

/* Collective. Times the ways of one case, prints the times, and adds the speed-up to the row's score. ways[0] is
 * latcomm's, and an entry without a name ends the list. */
void compare_ways(bench_t *bench, const char *title, size_t bytes, const way_t *ways, void *state);

/* These end the job on failure: a benchmark that went wrong has nothing to report. */
__attribute__((format(printf, 2, 3), noreturn)) void bench_fail(const bench_t *bench, const char *format, ...);
void *bench_allocate(const bench_t *bench, size_t bytes); /* zeroed, and aligned to a page */

/* As bench_allocate, but asks for huge pages as comm_memory_allocate does, so that a baseline's field is as fast to
 * touch as latcomm's. */
void *bench_allocate_huge(const bench_t *bench, size_t bytes);

static inline void must(const bench_t *bench, int status)
{
    if (status != COMM_OK)
        bench_fail(bench, "%s", comm_error());
}

/* These write `word` to every cache line of a buffer, or add up one word from every line. The _runs forms do that for
 * `count` runs of `bytes` each. A solver would touch its faces and ghosts likewise, and without that the data would
 * never leave a cache. */
void write_lines(void *data, size_t bytes, uint64_t word);
void write_runs(char *base, const size_t *offsets, size_t count, size_t bytes, uint64_t word);
uint64_t sum_lines(const void *data, size_t bytes);
uint64_t sum_runs(const char *base, size_t count, size_t stride, size_t bytes);

/* Ends the job unless sum_lines of `data` is `expected`. */
void check_lines(const bench_t *bench, const void *data, size_t bytes, uint64_t expected);

/* Computes for a fixed number of instructions rather than a fixed time, so that time lost to polling or to another
 * thread shows. */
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

/* Fills `terms` with normally distributed numbers. The seed is fixed, so every call gives the same ones. */
void fill_with_normal_deviates(double *terms, size_t count);

/* Sums one double over all ranks with comm_allreduce, and checks the result. It serves as the `step` of a way_t, with
 * the bench_t as its state. */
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
