/* A Criterion test of a parallel solver. Its ranks are threads, so it needs no launcher, whatever the backend.
 * Don't assert on a rank: a failed cr_assert ends the test with the other ranks still running. Let each rank return
 * its status and leave its results in the argument, and assert once comm_run has returned. */
#include <comm.h>
#include <criterion/criterion.h>
#include <math.h>

enum { SITES = 101, MAX_RANKS = 4 };

static const double mass2 = 0.25;

/* The input and the results of one solve. The ranks are threads that share this struct, and each writes only its own
 * part. */
typedef struct {
    int limit;
    int iterations[MAX_RANKS];
    double solution[SITES];
} job_t;

static double source(int site)
{
    return site % 7 - 3;
}

/* out = (mass2 - Laplacian) in, on a ring. The inner sites are done while the ends travel. */
static int apply(comm_halo_t *halo, double *out, const double *in, int n)
{
    COMM_TRY(comm_halo_start(halo, in));
    for (int x = 1; x < n - 1; x++)
        out[x] = (2 + mass2) * in[x] - (in[x - 1] + in[x + 1]);
    COMM_TRY(comm_halo_wait(halo));
    const double *below = comm_halo_ghost(halo, 0, COMM_FACE(0, -1));
    const double *above = comm_halo_ghost(halo, 0, COMM_FACE(0, +1));
    out[0] = (2 + mass2) * in[0] - (*below + in[1]);
    out[n - 1] = (2 + mass2) * in[n - 1] - (in[n - 2] + *above);
    return COMM_OK;
}

static int dot(comm_t *comm, const double *a, const double *b, int n, double *result)
{
    comm_exact_t sum = {0};
    COMM_TRY(comm_exact_add_dot(&sum, a, b, (size_t)n));
    COMM_TRY(comm_exact_allreduce(comm, &sum, 1));
    *result = comm_exact_double(&sum);
    return COMM_OK;
}

static int conjugate_gradient(comm_t *comm, comm_halo_t *halo, job_t *job)
{
    int origin = comm_halo_origin(halo)[0], n = comm_halo_local(halo)[0];
    double *x = job->solution + origin, r[SITES] = {0}, p[SITES] = {0}, ap[SITES], rr, next_rr, pap;
    for (int i = 0; i < n; i++)
        p[i] = r[i] = source(origin + i);
    COMM_TRY(dot(comm, r, r, n, &rr));
    for (int *done = &job->iterations[comm_rank(comm)]; rr > 1e-24; ++*done) {
        if (*done == job->limit)
            return comm_fail(COMM_ERR_STATE, "no convergence in %d iterations", *done);
        COMM_TRY(apply(halo, ap, p, n));
        COMM_TRY(dot(comm, p, ap, n, &pap));
        for (int i = 0; i < n; i++) {
            x[i] += rr / pap * p[i];
            r[i] -= rr / pap * ap[i];
        }
        COMM_TRY(dot(comm, r, r, n, &next_rr));
        for (int i = 0; i < n; i++)
            p[i] = r[i] + next_rr / rr * p[i];
        rr = next_rr;
    }
    return COMM_OK;
}

static int rank_main(comm_t *comm, void *job)
{
    comm_grid_t *grid;
    comm_halo_t *halo;
    COMM_TRY(comm_grid_create(comm, &COMM_GRID(.ndim = 1, .lattice = {SITES}), &grid));
    COMM_TRY(comm_halo_create(grid, &COMM_HALO(.site_bytes = sizeof(double)), &halo));
    COMM_TRY(conjugate_gradient(comm, halo, job));
    COMM_TRY(comm_halo_free(halo));
    return comm_grid_free(grid);
}

/* In checking mode, a ghost that is read before its wait is NaN, and a field written too early is an error. */
static int solve(job_t *job, int ranks)
{
    comm_options_t options = COMM_OPTIONS(.backend = comm_backend_single(), .ranks = ranks, .verify = COMM_ON);
    return comm_run(NULL, NULL, &options, rank_main, job);
}

Test(cg, four_ranks_solve_the_equation)
{
    job_t job = {.limit = SITES};
    cr_assert_eq(solve(&job, 4), 0, "%s", comm_error());
    const double *x = job.solution;
    for (int i = 0; i < SITES; i++)
        cr_assert(fabs((2 + mass2) * x[i] - x[(i + SITES - 1) % SITES] - x[(i + 1) % SITES] - source(i)) < 1e-11,
                  "site %d", i);
}

Test(cg, four_ranks_give_the_bits_of_one)
{
    job_t one = {.limit = SITES}, four = one;
    cr_assert_eq(solve(&one, 1), 0, "%s", comm_error());
    cr_assert_eq(solve(&four, 4), 0, "%s", comm_error());
    cr_assert_arr_eq(four.solution, one.solution, sizeof one.solution);
    for (int rank = 0; rank < 4; rank++)
        cr_assert_eq(four.iterations[rank], one.iterations[0], "rank %d", rank);
}

Test(cg, a_failure_on_a_rank_reaches_the_test)
{
    cr_assert_eq(solve(&(job_t){.limit = 5}, 4), 1);
    cr_assert_str_eq(comm_error(), "no convergence in 5 iterations");
}
