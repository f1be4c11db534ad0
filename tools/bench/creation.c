/* How the cost of creating things grows: each case makes and frees a usual number of them, and ten times as many. */
#include "bench.h"

#include <stdio.h>
#include <stdlib.h>

enum { SITE_BYTES = 96, EDGE = 4, FIELD_BYTES = EDGE * EDGE * EDGE * EDGE * SITE_BYTES, TENFOLD = 10 };

typedef struct creation {
    const bench_t *bench;
    comm_grid_t *grid;
    void (*make_and_free)(const struct creation *self, int count);
    int usual_count;
    void *room; /* scratch memory for ten times `usual_count` descriptions or handles */
} creation_t;

/* Declares and frees a redistribution in which each rank holds `count` pieces of one site each, in a scattered order,
 * and wants the sites of the next rank. */
static void declare_pieces(const creation_t *self, int count)
{
    enum { PRIME = 104729 };
    const bench_t *bench = self->bench;
    char *sites = bench_allocate(bench, 2 * (size_t)count);
    comm_piece_t *held = self->room;
    for (int i = 0; i < count; i++)
        held[i] = COMM_PIECE(.origin = {bench->rank * count + (int)((int64_t)i * PRIME % count)}, .extent = {1},
                             .base = sites + i);
    comm_piece_t wanted =
        COMM_PIECE(.origin = {(bench->rank + 1) % bench->size * count}, .extent = {count}, .base = sites + count);
    comm_redistribution_options_t options =
        COMM_REDISTRIBUTION(.ndim = 1, .lattice = {bench->size * count}, .site_bytes = 1, .held = held,
                            .held_count = count, .wanted = &wanted, .wanted_count = 1);
    comm_request_t *request = NULL;
    must(bench, comm_declare_redistribution(bench->comm, &options, &request, NULL));
    must(bench, comm_request_free(request));
    free(sites);
}

/* Each rank lists sites from all over the lattice, with some repeats, and declares the gather and its reverse. */
static void declare_list(const creation_t *self, int count)
{
    enum { LOCAL = 32 };
    const bench_t *bench = self->bench;
    int *sites = self->room;
    uint64_t state = (uint64_t)bench->rank;
    for (int i = 0; i < 4 * count; i++) {
        state = state * 6364136223846793005U + 1442695040888963407U;
        sites[i] = (int)(state >> 33) % (LOCAL * comm_grid_dims(self->grid)[i % 4]);
    }
    float *field = bench_allocate(bench, sizeof(float) * (size_t)(LOCAL * LOCAL * LOCAL * LOCAL + count));
    comm_gather_sites_options_t options =
        COMM_GATHER_SITES(.sites = sites, .count = count, .local = {LOCAL, LOCAL, LOCAL, LOCAL}, .site_bytes = 4,
                          .type = COMM_FLOAT);
    comm_request_t *forward = NULL, *back = NULL;
    must(bench, comm_declare_gather_sites(self->grid, &options, field + count, field, &forward, &back));
    must(bench, comm_request_free(forward));
    must(bench, comm_request_free(back));
    free(field);
}

static comm_halo_t *create_plan(const creation_t *self, const comm_field_t *fields, int count)
{
    comm_halo_t *plan = NULL;
    comm_halo_options_t options = COMM_HALO(.local = {EDGE, EDGE, EDGE, EDGE}, .fields = fields, .field_count = count);
    must(self->bench, comm_halo_create(self->grid, &options, &plan));
    return plan;
}

static void plan_fields(const creation_t *self, int count)
{
    comm_field_t *fields = self->room;
    for (int i = 0; i < count; i++)
        fields[i] = COMM_FIELD(.site_bytes = SITE_BYTES);
    must(self->bench, comm_halo_free(create_plan(self, fields, count)));
}

static void allocate_fields(const creation_t *self, int count)
{
    void **fields = self->room;
    for (int i = 0; i < count; i++)
        must(self->bench, comm_memory_allocate(self->bench->comm, FIELD_BYTES, &fields[i]));
    for (int i = 0; i < count; i++)
        must(self->bench, comm_memory_free(self->bench->comm, fields[i]));
}

static void create_plans(const creation_t *self, int count)
{
    comm_halo_t **plans = self->room;
    for (int i = 0; i < count; i++)
        plans[i] = create_plan(self, &COMM_FIELD(.site_bytes = SITE_BYTES), 1);
    for (int i = 0; i < count; i++)
        must(self->bench, comm_halo_free(plans[i]));
}

static void declare_handles(const creation_t *self, int count)
{
    const bench_t *bench = self->bench;
    comm_request_t **sends = self->room;
    for (int i = 0; i < count; i++)
        must(bench, comm_declare_send(bench->comm, comm_contiguous(NULL, 0), i % bench->size, i, &sends[i]));
    for (int i = 0; i < count; i++)
        must(bench, comm_request_free(sends[i]));
}

static void create_teams(const creation_t *self, int count)
{
    const bench_t *bench = self->bench;
    comm_t **teams = self->room;
    int *members = bench_allocate(bench, (size_t)bench->size * sizeof *members);
    for (int rank = 0; rank < bench->size; rank++)
        members[rank] = rank;
    for (int i = 0; i < count; i++)
        must(bench, comm_team(bench->comm, members, bench->size, &teams[i]));
    for (int i = 0; i < count; i++)
        must(bench, comm_free(teams[i]));
    free(members);
}

static int meet(comm_t *comm, void *arg)
{
    (void)arg;
    return comm_barrier(comm);
}

/* Starts and ends a job of `count` ranks. They are threads of rank 0, since the launcher's number of ranks can't
 * change. */
static void start_ranks(const creation_t *self, int count)
{
    comm_options_t options =
        COMM_OPTIONS(.backend = comm_backend_single(), .ranks = count, .gpu = COMM_OFF, .stats = COMM_OFF, .trace = "");
    if (self->bench->rank == 0 && comm_run(NULL, NULL, &options, meet, NULL) != 0)
        bench_fail(self->bench, "%s", comm_error());
}

static void usual_step(void *state, uint64_t stamp)
{
    (void)stamp;
    const creation_t *self = state;
    self->make_and_free(self, self->usual_count);
}

static void tenfold_step(void *state, uint64_t stamp)
{
    (void)stamp;
    const creation_t *self = state;
    self->make_and_free(self, TENFOLD * self->usual_count);
}

void bench_creation(bench_t *bench)
{
    static const struct {
        const char *things;
        int usual_count;
        void (*make_and_free)(const creation_t *self, int count);
    } cases[] = {{"pieces", 1000, declare_pieces}, {"plan fields", 12, plan_fields},   {"fields", 100, allocate_fields},
                 {"plans", 20, create_plans},      {"handles", 1000, declare_handles}, {"teams", 10, create_teams},
                 {"ranks", 16, start_ranks},       {"in a list", 100000, declare_list}};
    static const way_t ways[] = {{"usual", OURS, usual_step}, {"tenfold", PEER, tenfold_step}, {0}};
    creation_t self = {.bench = bench};
    must(bench, comm_grid_create(bench->comm, &COMM_GRID(.ndim = 4), &self.grid));
    for (size_t i = 0; i < sizeof cases / sizeof *cases; i++) {
        self.make_and_free = cases[i].make_and_free;
        self.usual_count = bench->quick ? 1 : cases[i].usual_count;
        size_t each = self.make_and_free == declare_list ? sizeof(int[4]) : sizeof(comm_piece_t) + sizeof(comm_field_t);
        self.room = bench_allocate(bench, TENFOLD * (size_t)self.usual_count * each);
        char title[32];
        snprintf(title, sizeof title, "%d %s", self.usual_count, cases[i].things);
        compare_ways(bench, title, 0, ways, &self);
        free(self.room);
    }
    must(bench, comm_grid_free(self.grid));
}
