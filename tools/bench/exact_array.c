/* An exact sum against a plain loop, on rank 0 alone. Only the first term changes between iterations: rewriting them
 * all would take as long as the sums, and pull the ratio towards 1. */
#include "bench.h"

#include <math.h>
#include <stdlib.h>

typedef struct {
    const bench_t *bench;
    double *terms;
    size_t count;
    comm_exact_t rest; /* the sum of all terms but the first, added one by one, for checking the results */
} array_t;

static double rewrite(array_t *array, uint64_t stamp)
{
    array->terms[0] = (double)(stamp % 1000) / 256;
    comm_exact_t sum = array->rest;
    must(array->bench, comm_exact_add(&sum, array->terms[0]));
    return comm_exact_double(&sum);
}

static void exact_step(void *state, uint64_t stamp)
{
    array_t *array = state;
    double expected = rewrite(array, stamp);
    comm_exact_t sum = {0};
    must(array->bench, comm_exact_add_array(&sum, array->terms, array->count));
    if (comm_exact_double(&sum) != expected)
        bench_fail(array->bench, "the exact sum is %.17g, not %.17g", comm_exact_double(&sum), expected);
}

static void loop_step(void *state, uint64_t stamp)
{
    array_t *array = state;
    double expected = rewrite(array, stamp), sum = 0;
    for (size_t i = 0; i < array->count; i++)
        sum += array->terms[i];
    if (fabs(sum - expected) > 1e-6)
        bench_fail(array->bench, "the plain sum is %.17g, far from %.17g", sum, expected);
}

void fill_with_normal_deviates(double *terms, size_t count)
{
    unsigned short seed[3] = {1, 2, 3};
    for (size_t i = 0; i < count; i++) {
        double radius = sqrt(-2 * log(1 - erand48(seed)));
        terms[i] = radius * cos(2 * M_PI * erand48(seed));
    }
}

static void time_sums(bench_t *bench)
{
    static const way_t ways[] = {{"latcomm", OURS, exact_step}, {"plain_loop", BASELINE, loop_step}, {0}};
    array_t array = {.bench = bench, .count = bench->quick ? 10000 : 1000000};
    array.terms = bench_allocate(bench, array.count * sizeof *array.terms);
    fill_with_normal_deviates(array.terms + 1, array.count - 1);
    for (size_t i = 1; i < array.count; i++)
        must(bench, comm_exact_add(&array.rest, array.terms[i]));
    bench->round_seconds = 0.03;
    compare_ways(bench, "normal deviates", array.count * sizeof *array.terms, ways, &array);
    free(array.terms);
}

void bench_exact_array(bench_t *bench)
{
    if (bench->rank == 0) {
        bench_t alone = *bench;
        must(bench, comm_team(bench->comm, (const int[]){0}, 1, &alone.comm));
        time_sums(&alone);
        bench->score = alone.score;
        must(bench, comm_free(alone.comm));
    }
    must(bench, comm_barrier(bench->comm));
}
