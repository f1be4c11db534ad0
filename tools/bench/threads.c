/* One rank with two threads fills all eight faces of its own lattice, against the same copies by hand in OpenMP. As in
 * a solver, both threads write the sites before the exchange, and read the ghosts after it. */
#include "bench.h"

#include <comm_openmp.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { THREADS = 2, DIMS = 4, FACES = 2 * DIMS, WORDS = 12 };

typedef struct {
    uint64_t words[WORDS];
} site_t;

typedef struct {
    const bench_t *bench;
    comm_halo_t *halo;
    site_t *field;
    int extent, face_sites, surface_sites;
    int *surface; /* the sites that lie in some face, in order */
    /* For each face, the site that each of its ghosts is a copy of. Face i is the one whose COMM_FACE is 1 << i. */
    int *sources[FACES];
    site_t *by_hand[FACES], *by_plan[FACES];
} lattice_t;

/* Writes the first and the last word of each site on the surface, which touches all the surface's cache lines. This
 * function and check_ghosts are called by all threads of a parallel region. */
static void write_surface(const lattice_t *lattice, uint64_t stamp)
{
#pragma omp for schedule(static) nowait
    for (int i = 0; i < lattice->surface_sites; i++) {
        site_t *site = &lattice->field[lattice->surface[i]];
        site->words[0] = site->words[WORDS - 1] = stamp + (uint64_t)lattice->surface[i];
    }
}

static void check_ghosts(const lattice_t *lattice, site_t *const *ghosts, uint64_t stamp)
{
    uint64_t wrong = 0;
    for (int face = 0; face < FACES; face++) {
#pragma omp for schedule(static) nowait
        for (int i = 0; i < lattice->face_sites; i++) {
            uint64_t expected = stamp + (uint64_t)lattice->sources[face][i];
            wrong |= (ghosts[face][i].words[0] ^ expected) | (ghosts[face][i].words[WORDS - 1] ^ expected);
        }
    }
    if (wrong)
        bench_fail(lattice->bench, "ghosts arrived stale or wrong");
}

/* Copies the longest runs that there are, but cuts a face in t into rows so that each thread gets some. */
static void copy_faces(const lattice_t *lattice)
{
    int extent = lattice->extent;
    for (int face = 0; face < FACES; face++) {
        int dim = face / 2, run = dim == 0 ? 1 : dim == 1 ? extent : extent * extent;
        ptrdiff_t stride = dim == DIMS - 1 ? run : run * extent;
        const site_t *from = &lattice->field[lattice->sources[face][0]];
        site_t *to = lattice->by_hand[face];
        if (dim == 0) {
#pragma omp for schedule(static) nowait
            for (int i = 0; i < lattice->face_sites; i++)
                to[i] = from[i * stride];
        } else {
#pragma omp for schedule(static) nowait
            for (int i = 0; i < lattice->face_sites / run; i++)
                memcpy(&to[(ptrdiff_t)i * run], &from[i * stride], (size_t)run * sizeof *to);
        }
    }
}

static int exchange(const lattice_t *lattice)
{
    COMM_TRY(comm_halo_start(lattice->halo, lattice->field));
    return comm_halo_wait(lattice->halo);
}

static void plan_outside(void *state, uint64_t stamp)
{
    const lattice_t *lattice = state;
#pragma omp parallel
    write_surface(lattice, stamp);
    must(lattice->bench, exchange(lattice));
#pragma omp parallel
    check_ghosts(lattice, lattice->by_plan, stamp);
}

static void hand_outside(void *state, uint64_t stamp)
{
    const lattice_t *lattice = state;
#pragma omp parallel
    write_surface(lattice, stamp);
#pragma omp parallel
    copy_faces(lattice);
#pragma omp parallel
    check_ghosts(lattice, lattice->by_hand, stamp);
}

static void plan_inside(void *state, uint64_t stamp)
{
    const lattice_t *lattice = state;
#pragma omp parallel
    {
        write_surface(lattice, stamp);
        must(lattice->bench, COMM_OPENMP_TOGETHER(lattice->bench->comm, exchange(lattice)));
        check_ghosts(lattice, lattice->by_plan, stamp);
    }
}

static void hand_inside(void *state, uint64_t stamp)
{
    const lattice_t *lattice = state;
#pragma omp parallel
    {
        write_surface(lattice, stamp);
#pragma omp barrier
        copy_faces(lattice);
#pragma omp barrier
        check_ghosts(lattice, lattice->by_hand, stamp);
    }
}

static void list_sites(lattice_t *lattice)
{
    int extent = lattice->extent, listed[FACES] = {0};
    for (int site = 0; site < lattice->face_sites * extent; site++) {
        bool on_surface = false;
        for (int dim = 0, rest = site; dim < DIMS; dim++, rest /= extent) {
            if (rest % extent != 0 && rest % extent != extent - 1)
                continue;
            int face = 2 * dim + (rest % extent == 0);
            lattice->sources[face][listed[face]++] = site;
            on_surface = true;
        }
        if (on_surface)
            lattice->surface[lattice->surface_sites++] = site;
    }
}

static void time_lattice(bench_t *bench, comm_grid_t *grid, int extent)
{
    static const way_t ways[2][3] = {{{"latcomm", OURS, plan_outside}, {"openmp", BASELINE, hand_outside}},
                                     {{"latcomm", OURS, plan_inside}, {"openmp", BASELINE, hand_inside}}};
    size_t face_sites = (size_t)extent * extent * extent, face_bytes = face_sites * sizeof(site_t);
    lattice_t lattice = {.bench = bench,
                         .field = bench_allocate(bench, face_bytes * extent),
                         .extent = extent,
                         .face_sites = (int)face_sites,
                         .surface = bench_allocate(bench, FACES * face_sites * sizeof(int))};
    must(bench, comm_halo_create(grid,
                                 &COMM_HALO(.local = {extent, extent, extent, extent}, .site_bytes = sizeof(site_t),
                                            .ghosts = COMM_GHOSTS_FIXED),
                                 &lattice.halo));
    for (int face = 0; face < FACES; face++) {
        lattice.sources[face] = bench_allocate(bench, face_sites * sizeof(int));
        lattice.by_hand[face] = bench_allocate(bench, face_bytes);
        lattice.by_plan[face] = comm_halo_ghost(lattice.halo, 0, 1U << face);
    }
    list_sites(&lattice);
    for (int inside = 0; inside < 2; inside++) {
        char title[32];
        snprintf(title, sizeof title, "%d^4 %s", extent, inside ? "inside" : "outside");
        compare_ways(bench, title, face_bytes, ways[inside], &lattice);
    }
    must(bench, comm_halo_free(lattice.halo));
    for (int face = 0; face < FACES; face++) {
        free(lattice.sources[face]);
        free(lattice.by_hand[face]);
    }
    free(lattice.surface);
    free(lattice.field);
}

void bench_halo_threads(bench_t *bench)
{
    comm_grid_t *grid = NULL;
    omp_set_num_threads(THREADS);
    must(bench, comm_use_openmp(bench->comm));
    must(bench, comm_grid_create(bench->comm, &COMM_GRID(.ndim = DIMS), &grid));
    if (omp_get_num_procs() < THREADS)
        fputs("halo_threads: the rank may use only one core, so its threads take turns; run it unbound\n", stderr);
    bench->round_seconds = 0.03;
    for (int extent = bench->quick ? 8 : 16; extent <= (bench->quick ? 8 : 24); extent += 8)
        time_lattice(bench, grid, extent);
    must(bench, comm_grid_free(grid));
    must(bench, comm_set_threads(bench->comm, NULL));
}
