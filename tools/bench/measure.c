/* How cases are timed. The ways take turns in short rounds, so that a drift in the machine's speed affects all alike.
 * Each way's median round is reported. */
#include "bench.h"

#include <math.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <time.h>

enum { ROUNDS = 9, FEWEST_ITERATIONS = 4, PAGE = 4096, HUGE_PAGE = 2 << 20 };

void bench_fail(const bench_t *bench, const char *format, ...)
{
    char fault[1024];
    va_list values;
    va_start(values, format);
    vsnprintf(fault, sizeof fault, format, values);
    va_end(values);
    fprintf(stderr, "latcomm bench: %s: rank %d: %s\n", bench->row, bench->rank, fault);
    comm_abort(bench->comm, EXIT_FAILURE);
}

static void *allocate_pages(const bench_t *bench, size_t bytes, size_t page)
{
    void *data = aligned_alloc(page, (bytes / page + 1) * page);
    if (!data)
        bench_fail(bench, "out of memory for %zu bytes", bytes);
    if (page == HUGE_PAGE)
        madvise(data, bytes, MADV_HUGEPAGE);
    return memset(data, 0, bytes);
}

void *bench_allocate(const bench_t *bench, size_t bytes)
{
    return allocate_pages(bench, bytes, PAGE);
}

void *bench_allocate_huge(const bench_t *bench, size_t bytes)
{
    return allocate_pages(bench, bytes, bytes < HUGE_PAGE ? PAGE : HUGE_PAGE);
}

void write_lines(void *data, size_t bytes, uint64_t word)
{
    for (size_t at = 0; at < bytes; at += CACHE_LINE)
        memcpy((char *)data + at, &word, sizeof word);
}

void write_runs(char *base, const size_t *offsets, size_t count, size_t bytes, uint64_t word)
{
    for (size_t i = 0; i < count; i++)
        write_lines(base + offsets[i], bytes, word);
}

uint64_t sum_lines(const void *data, size_t bytes)
{
    uint64_t sum = 0, word;
    for (size_t at = 0; at < bytes; at += CACHE_LINE) {
        memcpy(&word, (const char *)data + at, sizeof word);
        sum += word;
    }
    return sum;
}

uint64_t sum_runs(const char *base, size_t count, size_t stride, size_t bytes)
{
    uint64_t sum = 0;
    for (size_t i = 0; i < count; i++)
        sum += sum_lines(base + i * stride, bytes);
    return sum;
}

void check_lines(const bench_t *bench, const void *data, size_t bytes, uint64_t expected)
{
    if (sum_lines(data, bytes) != expected)
        bench_fail(bench, "%zu bytes arrived stale or wrong", bytes);
}

void sum_by_latcomm(void *bench, uint64_t stamp)
{
    double sum = term_of(bench, stamp);
    must(bench, comm_allreduce(((bench_t *)bench)->comm, &sum, 1, COMM_DOUBLE, COMM_SUM));
    check_sum(bench, sum, stamp);
}

static double now(void)
{
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return (double)time.tv_sec + (double)time.tv_nsec * 1e-9;
}

void compute(long steps)
{
    for (uint64_t value = 3; steps > 0; steps--) {
        value *= value;
        __asm__ volatile("" : "+r"(value));
    }
}

/* The trials are far shorter than a time slice, so the fastest has had the core to itself. */
double compute_steps_per_second(void)
{
    enum { TRIALS = 100, STEPS = 200000 };
    double fastest = INFINITY;
    for (int trial = 0; trial < TRIALS; trial++) {
        double start = now();
        compute(STEPS);
        fastest = fmin(fastest, now() - start);
    }
    return STEPS / fastest;
}

/* Runs a way for `iterations`, and returns the seconds per iteration on the slowest rank. */
static double time_round(bench_t *bench, const way_t *way, void *state, int iterations)
{
    must(bench, comm_barrier(bench->comm));
    way->step(state, ++bench->stamp); /* brings ranks into step, and this way's buffers into the caches */
    double start = now();
    for (int i = 0; i < iterations; i++)
        way->step(state, ++bench->stamp);
    double seconds = (now() - start) / iterations;
    must(bench, comm_allreduce(bench->comm, &seconds, 1, COMM_DOUBLE, COMM_MAX));
    return seconds;
}

/* Returns how many iterations of a way fill a round. Each way gets its own count, since one may be a thousand times
 * slower than another. The trials also warm the way up. */
static int iterations_per_round(bench_t *bench, const way_t *way, void *state)
{
    double fastest = INFINITY;
    for (int iterations = FEWEST_ITERATIONS;; iterations *= 4) {
        fastest = fmin(fastest, time_round(bench, way, state, iterations));
        if (fastest * iterations * 8 >= bench->round_seconds)
            break;
    }
    fastest = fmin(fastest, time_round(bench, way, state, FEWEST_ITERATIONS * 2));
    return (int)fmax(FEWEST_ITERATIONS, fmin(bench->round_seconds / fastest, 1e6));
}

static int ascending(const void *left, const void *right)
{
    double a = *(const double *)left, b = *(const double *)right;
    return (a > b) - (a < b);
}

static void time_ways(bench_t *bench, const way_t *ways, int count, void *state, double *microseconds)
{
    int rounds = bench->quick ? 1 : ROUNDS, iterations[MOST_WAYS];
    double seconds[MOST_WAYS][ROUNDS];
    for (int w = 0; w < count; w++)
        iterations[w] = bench->quick ? 2 : iterations_per_round(bench, &ways[w], state);
    for (int round = 0; round < rounds; round++)
        for (int w = 0; w < count; w++)
            seconds[w][round] = time_round(bench, &ways[w], state, iterations[w]);
    for (int w = 0; w < count; w++) {
        qsort(seconds[w], (size_t)rounds, sizeof seconds[w][0], ascending);
        microseconds[w] = seconds[w][rounds / 2] * 1e6;
    }
}

static void print_heading(const way_t *ways)
{
    printf("%-18s %9s", "case", "bytes");
    for (const way_t *way = ways; way->name; way++)
        printf(" %12s", way->name);
    printf(" %8s\n", "speedup");
}

/* Prints the speed-up, and ends the line. A case without a baseline has an infinite speed-up, which is left out. */
static void print_speedup(double speedup, int width, int decimals)
{
    if (isfinite(speedup))
        printf("%*.*f", width, decimals, speedup);
    putchar('\n');
}

void compare_ways(bench_t *bench, const char *title, size_t bytes, const way_t *ways, void *state)
{
    int count = 0;
    while (count < MOST_WAYS && ways[count].name)
        count++;
    double *microseconds = bench->microseconds, baseline = INFINITY;
    time_ways(bench, ways, count, state, microseconds);
    for (int w = 0; w < count; w++)
        if (ways[w].role == BASELINE)
            baseline = fmin(baseline, microseconds[w]);
    double speedup = baseline / microseconds[0];
    bench->score.cases++;
    bench->score.log_sum += log(speedup);
    bench->score.worst = fmin(bench->score.worst, speedup);
    if (bench->rank != 0)
        return;

    if (bench->csv) {
        for (int w = 0; w < count; w++) {
            printf("%s,%s,%zu,%s,%.4f,", bench->row, title, bytes, ways[w].name, microseconds[w]);
            print_speedup(baseline / microseconds[w], 0, 3);
        }
    } else {
        if (bench->score.cases == 1)
            print_heading(ways);
        printf("%-18s %9zu", title, bytes);
        for (int w = 0; w < count; w++)
            printf(" %12.3f", microseconds[w]);
        print_speedup(speedup, 9, 2);
    }
    fflush(stdout);
}
