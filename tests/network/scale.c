/* What enters the busiest host as a job grows: thread ranks on pretended hosts of 48, at 768 and at 3,072 ranks. */
#include "counting.h"
#include "traffic.h"

#include <limits.h>
#include <pthread.h>
#include <stdio.h>

enum { PER_HOST = 48, SMALL = 768, LARGE = 3072, KB = 1000 };
typedef enum { INIT, GRID, PLAN, WARM_UP, SUM, EXACT_SUM, SPLIT, STEPS } step_t;

typedef struct {
    pthread_barrier_t together;
    long bytes[STEPS];
} job_t;

static void end_step(comm_t *comm, job_t *job, step_t step)
{
    pthread_barrier_wait(&job->together);
    for (int first = 0; comm_rank(comm) == 0 && first < comm_size(comm); first += PER_HOST) {
        long bytes = 0;
        for (int rank = first; rank < first + PER_HOST; rank++)
            bytes += atomic_exchange(&traffic_of(rank)->bytes_received, 0);
        job->bytes[step] = bytes > job->bytes[step] ? bytes : job->bytes[step];
    }
    pthread_barrier_wait(&job->together);
}

static int take_steps(comm_t *comm, void *job)
{
    comm_grid_t *grid;
    comm_halo_t *halo;
    comm_t *half;
    CHECK(comm_host_count(comm) == comm_size(comm) / PER_HOST && comm_host_rank(comm) == comm_rank(comm) % PER_HOST,
          "%d hosts", comm_host_count(comm));
    end_step(comm, job, INIT);
    OK(comm_grid_create(comm, &COMM_GRID(.ndim = 4, .order = COMM_BY_HOST), &grid));
    end_step(comm, job, GRID);
    OK(comm_halo_create(grid, &COMM_HALO(.local = {4, 4, 4, 4}, .site_bytes = 24), &halo));
    end_step(comm, job, PLAN);
    OK(comm_barrier(comm));
    end_step(comm, job, WARM_UP);
    double sum = 1;
    OK(comm_allreduce(comm, &sum, 1, COMM_DOUBLE, COMM_SUM));
    end_step(comm, job, SUM);
    comm_exact_t exact = {0};
    OK(comm_exact_add(&exact, 1));
    OK(comm_exact_allreduce(comm, &exact, 1));
    CHECK(sum == comm_size(comm) && comm_exact_double(&exact) == sum, "the sum is %g", sum);
    end_step(comm, job, EXACT_SUM);
    OK(comm_split(comm, comm_rank(comm) % 2, 0, &half));
    CHECK(comm_rank(half) == comm_rank(comm) / 2, "rank %d of its half", comm_rank(half));
    end_step(comm, job, SPLIT);
    OK(comm_free(half));
    OK(comm_halo_free(halo));
    return comm_grid_free(grid);
}

static void run(int ranks, job_t *job)
{
    const comm_t *comm = NULL;
    pthread_barrier_init(&job->together, NULL, (unsigned)ranks);
    comm_options_t options = COMM_OPTIONS(.backend = counting_backend(comm_backend_single(), INT_MAX), .ranks = ranks,
                                          .ranks_per_host = PER_HOST, .gpu = COMM_OFF);
    OK(comm_run(NULL, NULL, &options, take_steps, job));
    pthread_barrier_destroy(&job->together);
    printf("%d ranks: init %ld, grid %ld, plan %ld, sum %ld, exact sum %ld, split %ld bytes\n", ranks, job->bytes[INIT],
           job->bytes[GRID], job->bytes[PLAN], job->bytes[SUM], job->bytes[EXACT_SUM], job->bytes[SPLIT]);
}

int main(void)
{
    const comm_t *comm = NULL;
    job_t small = {0}, large = {0};
    run(SMALL, &small);
    run(LARGE, &large);
    const long *bytes = large.bytes;
    CHECK(bytes[INIT] > 0 && bytes[INIT] <= 1000 * KB, "init");
    CHECK(bytes[GRID] <= 200 * KB && bytes[SPLIT] <= 200 * KB, "grid and split");
    CHECK(bytes[PLAN] <= 200 * KB && bytes[PLAN] < 2 * small.bytes[PLAN], "plan");
    CHECK(bytes[SUM] > 0 && bytes[SUM] <= 2 * KB && bytes[EXACT_SUM] < 2 * small.bytes[EXACT_SUM], "sums");
    return 0;
}
