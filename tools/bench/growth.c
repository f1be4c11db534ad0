/* How costs grow with the size of a face and with the number of ranks. The ranks form a ring, and there is no baseline
 * to compare with. */
#include "bench.h"

typedef struct {
    const bench_t *bench;
    comm_grid_t *grid;
    int place; /* this rank's coordinate on the ring */
    comm_halo_t *copying, *in_place;
    void *field;
    size_t bytes; /* the size of a face; each face is a single large site */
} ring_t;

static comm_halo_t *create_plan(const ring_t *ring, comm_ghosts_t ghosts)
{
    comm_halo_t *plan = NULL;
    must(ring->bench,
         comm_halo_create(ring->grid, &COMM_HALO(.local = {2}, .site_bytes = ring->bytes, .ghosts = ghosts), &plan));
    return plan;
}

/* Returns the word that the rank `steps` further up the ring writes into its face on `side`. */
static uint64_t word_of(const ring_t *ring, uint64_t stamp, int steps, int side)
{
    int size = ring->bench->size, place = (ring->place + steps + size) % size;
    return (stamp * (uint64_t)size + (uint64_t)place) * 2 + (side > 0);
}

static void exchange(const ring_t *ring, comm_halo_t *plan, uint64_t stamp)
{
    const bench_t *bench = ring->bench;
    for (int side = -1; side <= 1; side += 2)
        write_lines((char *)ring->field + (side > 0) * ring->bytes, ring->bytes, word_of(ring, stamp, 0, side));
    must(bench, comm_halo_start(plan, ring->field));
    must(bench, comm_halo_wait(plan));
    for (int side = -1; side <= 1; side += 2) {
        comm_view_t view;
        must(bench, comm_halo_view(plan, 0, COMM_FACE(0, side), &view));
        check_lines(bench, view.base, ring->bytes, ring->bytes / CACHE_LINE * word_of(ring, stamp, side, -side));
    }
    must(bench, comm_halo_release(plan));
}

static void copying_step(void *ring, uint64_t stamp)
{
    exchange(ring, ((ring_t *)ring)->copying, stamp);
}

static void in_place_step(void *ring, uint64_t stamp)
{
    exchange(ring, ((ring_t *)ring)->in_place, stamp);
}

static void creating_step(void *ring, uint64_t stamp)
{
    (void)stamp;
    must(((ring_t *)ring)->bench, comm_halo_free(create_plan(ring, COMM_GHOSTS_ALTERNATING)));
}

static void summing_step(void *ring, uint64_t stamp)
{
    sum_by_latcomm((void *)((ring_t *)ring)->bench, stamp);
}

void bench_growth(bench_t *bench)
{
    static const struct {
        const char *title;
        size_t sites;
    } faces[] = {{"8^3", 512}, {"10 x 8^3", 5120}, {"24^3", 13824}, {"10 x 24^3", 138240}};
    static const way_t ways[] = {{"latcomm", OURS, copying_step},
                                 {"in_place", PEER, in_place_step},
                                 {"create", PEER, creating_step},
                                 {"sum", PEER, summing_step},
                                 {0}};
    enum { SITE_BYTES = 96, MOST_RANKS_FOR_LARGE_FACES = 8 };
    ring_t ring = {.bench = bench};
    must(bench, comm_grid_create(bench->comm, &COMM_GRID(.ndim = 1), &ring.grid));
    ring.place = comm_grid_coords(ring.grid)[0];
    bench->round_seconds = 0.05; /* ranks may share cores */
    int count = bench->quick || bench->size > MOST_RANKS_FOR_LARGE_FACES ? 1 : (int)(sizeof faces / sizeof *faces);
    for (int i = 0; i < count; i++) {
        ring.bytes = faces[i].sites * SITE_BYTES;
        ring.copying = create_plan(&ring, COMM_GHOSTS_ALTERNATING);
        ring.in_place = create_plan(&ring, COMM_GHOSTS_IN_PLACE);
        must(bench, comm_memory_allocate(bench->comm, 2 * ring.bytes, &ring.field));
        compare_ways(bench, faces[i].title, ring.bytes, ways, &ring);
        must(bench, comm_memory_free(bench->comm, ring.field));
        must(bench, comm_halo_free(ring.in_place));
        must(bench, comm_halo_free(ring.copying));
    }
    must(bench, comm_grid_free(ring.grid));
}
