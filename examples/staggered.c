/* The free staggered operator with Naik's three-link term, antiperiodic in time. Its ghosts are three sites deep, which
 * may be more than a neighbour holds, and the plan negates those that cross the boundary in time. The ghosts are in
 * place: where it can, a rank reads them in its neighbour's field. The program checks the operator. */
#include <comm.h>
#include <complex.h>
#include <math.h>
#include <stdio.h>

enum { NDIM = 4, T = 3, NS = 6, NT = 8, VOLUME = NS * NS * NS * NT, FIELDS = 5 };

static const double one_link = 9.0 / 8, three_link = -1.0 / 24;

typedef struct {
    comm_t *comm;
    comm_halo_t *halo;
    const int *origin, *local;
    ptrdiff_t volume;
} block_t;

static void coordinates(const block_t *block, int site, int *x)
{
    for (int d = 0; d < NDIM; d++) {
        x[d] = site % block->local[d];
        site /= block->local[d];
    }
}

/* Returns the field at `steps` sites above x along d, minus the field at `steps` sites below. Either site may be a
 * ghost. */
static double complex difference(const comm_halo_t *halo, const int *x, int d, int steps)
{
    int y[NDIM] = {x[0], x[1], x[2], x[3]};
    y[d] = x[d] + steps;
    const double complex *above = comm_halo_site(halo, 0, y);
    y[d] = x[d] - steps;
    const double complex *below = comm_halo_site(halo, 0, y);
    return *above - *below;
}

static int dslash(const block_t *block, double complex *out, const double complex *in)
{
    COMM_TRY(comm_halo_start(block->halo, in));
    COMM_TRY(comm_halo_wait(block->halo));
    for (int site = 0; site < block->volume; site++) {
        int x[NDIM], eta = 1;
        coordinates(block, site, x);
        out[site] = 0;
        for (int d = 0; d < NDIM; d++) {
            out[site] += 0.5 * eta *
                         (one_link * difference(block->halo, x, d, 1) + three_link * difference(block->halo, x, d, 3));
            if ((block->origin[d] + x[d]) % 2) /* staggered phases come from global coordinates */
                eta = -eta;
        }
    }
    return comm_halo_release(block->halo); /* the neighbours are done with `in` too, so it may be written again */
}

/* The sum of conj(a) b over the lattice. */
static int dot(const block_t *block, const double complex *a, const double complex *b, double complex *result)
{
    comm_exact_t sums[2] = {0};
    size_t reals = 2 * (size_t)block->volume;
    COMM_TRY(comm_exact_add_dot(&sums[0], (const double *)a, (const double *)b, reals));
    COMM_TRY(comm_exact_add_dot_imag(&sums[1], (const double *)a, (const double *)b, reals));
    COMM_TRY(comm_exact_allreduce(block->comm, sums, 2));
    *result = comm_exact_double(&sums[0]) + comm_exact_double(&sums[1]) * I;
    return COMM_OK;
}

static int check(const block_t *block, double complex *fields)
{
    /* An odd multiple of pi / NT in time makes the plane wave antiperiodic. */
    const double pi = acos(-1), k = 2 * pi / NS, p[NDIM] = {k, k, -k, 3 * pi / NT};
    double complex *wave = fields, *d_wave = wave + block->volume, *dd_wave = d_wave + block->volume;
    double complex *noise = dd_wave + block->volume, *d_noise = noise + block->volume;
    for (int site = 0; site < block->volume; site++) {
        int x[NDIM], index = 0;
        double angle = 0;
        coordinates(block, site, x);
        for (int d = 0; d < NDIM; d++) {
            angle += p[d] * (block->origin[d] + x[d]);
            index = index * NT + block->origin[d] + x[d];
        }
        wave[site] = cexp(angle * I);
        noise[site] = cexp(index * index * I);
    }
    COMM_TRY(dslash(block, d_wave, wave));
    COMM_TRY(dslash(block, dd_wave, d_wave));
    COMM_TRY(dslash(block, d_noise, noise));

    double complex left, right, square;
    COMM_TRY(dot(block, noise, d_wave, &left));
    COMM_TRY(dot(block, d_noise, wave, &right));
    COMM_TRY(dot(block, wave, dd_wave, &square));
    double eigenvalue = -creal(square) / VOLUME, expected = 0;
    for (int d = 0; d < NDIM; d++)
        expected += pow(one_link * sin(p[d]) + three_link * sin(3 * p[d]), 2);
    if (comm_rank(block->comm) == 0)
        printf("(a, D b) %.17g, (D a, b) %.17g\n-D^2 on a plane wave %.17g, expected %.17g\n", creal(left),
               creal(right), eigenvalue, expected);
    bool correct = cabs(left + right) < 1e-12 && fabs(eigenvalue - expected) < 1e-12;
    return correct ? COMM_OK : comm_fail(COMM_ERR_CORRUPT, "D isn't anti-Hermitian, or has the wrong eigenvalue");
}

static int rank_main(comm_t *comm, void *arg)
{
    (void)arg;
    comm_grid_t *grid;
    comm_halo_t *halo;
    comm_halo_options_t options = COMM_HALO(.site_bytes = sizeof(double complex), .type = COMM_COMPLEX_DOUBLE,
                                            .depth = 3, .boundary[T].phase = {-1}, .ghosts = COMM_GHOSTS_IN_PLACE);
    COMM_TRY(comm_grid_create(comm, &COMM_GRID(.ndim = NDIM, .lattice = {NS, NS, NS, NT}), &grid));
    COMM_TRY(comm_halo_create(grid, &options, &halo));
    block_t block = {comm, halo, comm_halo_origin(halo), comm_halo_local(halo), 1};
    for (int d = 0; d < NDIM; d++)
        block.volume *= block.local[d];

    void *fields; /* in memory that the other ranks of this host can see */
    COMM_TRY(comm_memory_allocate(comm, FIELDS * (size_t)block.volume * sizeof(double complex), &fields));
    COMM_TRY(check(&block, fields));
    COMM_TRY(comm_memory_free(comm, fields));
    COMM_TRY(comm_halo_free(halo));
    return comm_grid_free(grid);
}

int main(int argc, char **argv)
{
    return comm_run(&argc, &argv, NULL, rank_main, NULL);
}
