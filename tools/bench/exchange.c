/* The ways in which one halo exchange is timed. latcomm uses a plan or message handles. MPI and QMP each send faces
 * that are packed by hand, or that are described to them as strided. */
#include "exchange.h"

#include <stdlib.h>

#ifdef BENCH_QMP
#include <qmp.h>
#endif

enum { MOST_MESSAGES = 2 * MOST_REGIONS * MOST_FIELDS };

typedef struct {
    MPI_Request requests[MOST_MESSAGES];
    int count;
} mpi_way_t;

#ifdef BENCH_QMP
typedef struct {
    QMP_msgmem_t memories[4];
    QMP_msghandle_t all;
} qmp_way_t;
#endif

typedef struct {
    bench_t *bench;
    geometry_t geometry;
    void *fields[MOST_FIELDS];
    /* With scene.in_place, latcomm sends from this field, which comm_memory_allocate made. MPI still sends from
     * `fields`. */
    void *lendable;
    /* With scene.in_place and scene.handles, latcomm receives into these ghosts, also from comm_memory_allocate. */
    void *shared_ghosts;
    char *packed, *ghosts;
    comm_halo_t *plan, *plain_plan;
    comm_request_t *handles[2 * MOST_REGIONS], *group;
    mpi_way_t mpi_packed, mpi_typed;
    MPI_Datatype datatypes[MOST_REGIONS];
    MPI_Status statuses[MOST_MESSAGES];
#ifdef BENCH_QMP
    qmp_way_t qmp_packed, qmp_strided;
#endif
} exchange_t;

static uint64_t word_of(const exchange_t *exchange, uint64_t stamp, int rank, int field)
{
    return (stamp * (uint64_t)exchange->bench->size + (uint64_t)rank) * MOST_FIELDS + (uint64_t)field;
}

static char *place_in(char *buffer, const region_t *region, int field)
{
    return buffer + region->place + (size_t)field * region->bytes;
}

static void produce(const exchange_t *exchange, uint64_t stamp)
{
    for (int field = 0; field < exchange->geometry.scene.fields; field++)
        write_faces(&exchange->geometry, exchange->fields[field],
                    word_of(exchange, stamp, exchange->bench->rank, field));
}

/* Reads and checks all ghosts: those of `plan`, or those in exchange->ghosts if `plan` is NULL. */
static void consume(const exchange_t *exchange, const comm_halo_t *plan, uint64_t stamp)
{
    const geometry_t *geometry = &exchange->geometry;
    for (const region_t *region = geometry->regions; region < geometry->regions + geometry->region_count; region++)
        for (int field = 0; field < geometry->scene.fields; field++) {
            const void *ghost =
                plan ? comm_halo_ghost(plan, field, region->name) : place_in(exchange->ghosts, region, field);
            check_lines(exchange->bench, ghost, region->bytes,
                        region->written_lines * word_of(exchange, stamp, region->from, field));
        }
}

static void run_plan(const exchange_t *exchange, comm_halo_t *plan, comm_t *polled, uint64_t stamp)
{
    const scene_t *scene = &exchange->geometry.scene;
    produce(exchange, stamp);
    must(exchange->bench, comm_halo_start_fields(plan, exchange->fields));
    for (long slice = 0; slice < scene->slices; slice++) {
        compute(scene->slice_steps);
        if (polled)
            comm_progress(polled);
    }
    must(exchange->bench, comm_halo_wait(plan));
    consume(exchange, plan, stamp);
    if (scene->with_sum)
        sum_by_latcomm(exchange->bench, stamp);
}

static void plan_step(void *state, uint64_t stamp)
{
    run_plan(state, ((exchange_t *)state)->plan, NULL, stamp);
}

static void plain_plan_step(void *state, uint64_t stamp)
{
    const exchange_t *exchange = state;
    run_plan(exchange, exchange->plain_plan, exchange->geometry.scene.plain_comm, stamp);
}

/* Checks the ghosts of one face. If they are in place, they are evenly spaced runs in the neighbour's field. If they
 * were copied, they are contiguous. */
static void check_view(const exchange_t *exchange, const region_t *region, const comm_view_t *view, uint64_t word)
{
    if (!view->in_place) {
        check_lines(exchange->bench, view->base, region->bytes, region->written_lines * word);
        return;
    }
    uint64_t lines = region->runs * ((region->run_bytes + CACHE_LINE - 1) / CACHE_LINE);
    if (sum_runs(view->base, region->runs, region_stride(region), region->run_bytes) != lines * word)
        bench_fail(exchange->bench, "%zu bytes in place are stale or wrong", region->bytes);
}

static void in_place_step(void *state, uint64_t stamp)
{
    exchange_t *exchange = state;
    const bench_t *bench = exchange->bench;
    const geometry_t *geometry = &exchange->geometry;
    write_faces(geometry, exchange->lendable, word_of(exchange, stamp, bench->rank, 0));
    must(bench, comm_halo_start(exchange->plan, exchange->lendable));
    must(bench, comm_halo_wait(exchange->plan));
    for (const region_t *region = geometry->regions; region < geometry->regions + geometry->region_count; region++) {
        comm_view_t view;
        must(bench, comm_halo_view(exchange->plan, 0, region->name, &view));
        check_view(exchange, region, &view, word_of(exchange, stamp, region->from, 0));
    }
    must(bench, comm_halo_release(exchange->plan));
}

static comm_halo_t *create_plan(exchange_t *exchange, comm_grid_t *grid, bool is_plain)
{
    const scene_t *scene = &exchange->geometry.scene;
    comm_field_t fields[MOST_FIELDS];
    for (int field = 0; field < scene->fields; field++)
        fields[field] =
            COMM_FIELD(.site_bytes = scene->site_bytes, .storage = scene->even_only ? COMM_EVEN_ODD : COMM_LEXICAL);
    comm_halo_options_t options =
        COMM_HALO(.fields = fields, .field_count = scene->fields, .corners = scene->corners ? NDIM : 0,
                  .parity = scene->even_only ? COMM_EVEN : COMM_BOTH_PARITIES);
    for (int d = 0; d < NDIM; d++) {
        options.local[d] = scene->local;
        options.depths[d][0] = options.depths[d][1] = scene->all_dims || scene->grid[d] > 1 ? scene->depth : 0;
    }
    if (!is_plain) {
        options.tune = scene->tuned;
        options.schedule = scene->schedule;
    }
    if (!is_plain && scene->in_place) {
        options.ghosts = COMM_GHOSTS_IN_PLACE;
        must(exchange->bench,
             comm_memory_allocate(exchange->bench->comm, exchange->geometry.field_bytes, &exchange->lendable));
    }
    comm_halo_t *plan = NULL;
    must(exchange->bench, comm_halo_create(grid, &options, &plan));
    return plan;
}

static void handles_step(void *state, uint64_t stamp)
{
    exchange_t *exchange = state;
    produce(exchange, stamp);
    must(exchange->bench, comm_start(exchange->group));
    must(exchange->bench, comm_wait(exchange->group));
    consume(exchange, NULL, stamp);
}

static void shared_handles_step(void *state, uint64_t stamp)
{
    exchange_t *exchange = state;
    const bench_t *bench = exchange->bench;
    const geometry_t *geometry = &exchange->geometry;
    write_faces(geometry, exchange->lendable, word_of(exchange, stamp, bench->rank, 0));
    must(bench, comm_start(exchange->group));
    must(bench, comm_wait(exchange->group));
    for (const region_t *region = geometry->regions; region < geometry->regions + geometry->region_count; region++)
        check_lines(bench, place_in(exchange->shared_ghosts, region, 0), region->bytes,
                    region->written_lines * word_of(exchange, stamp, region->from, 0));
}

/* Declares a send and a receive for each face, and one group of them all. It handles only a scene with one field. */
static void declare_handles(exchange_t *exchange, comm_grid_t *grid)
{
    const bench_t *bench = exchange->bench;
    char *field = exchange->fields[0], *ghosts = exchange->ghosts;
    if (exchange->geometry.scene.in_place) {
        must(bench, comm_memory_allocate(bench->comm, exchange->geometry.field_bytes, &exchange->lendable));
        must(bench, comm_memory_allocate(bench->comm, exchange->geometry.ghost_bytes, &exchange->shared_ghosts));
        field = exchange->lendable;
        ghosts = exchange->shared_ghosts;
    }
    int count = exchange->geometry.region_count;
    for (int i = 0; i < count; i++) {
        const region_t *region = &exchange->geometry.regions[i];
        int opposite[NDIM];
        for (int d = 0; d < NDIM; d++)
            opposite[d] = -region->direction[d];
        comm_buffer_t ghost = comm_contiguous(place_in(ghosts, region, 0), region->bytes);
        comm_buffer_t face =
            comm_strided(field + region->offsets[0], region->run_bytes, region->runs, (ptrdiff_t)region_stride(region));
        must(bench, comm_declare_recv_displaced(grid, ghost, region->direction, 0, &exchange->handles[i]));
        must(bench, comm_declare_send_displaced(grid, face, opposite, 0, &exchange->handles[count + i]));
    }
    must(bench, comm_declare_group(comm_grid_comm(grid), exchange->handles, 2 * count, &exchange->group));
}

/* A message that is one run of one field needs no packing. */
static bool is_sent_in_place(const scene_t *scene, const region_t *region)
{
    return region->runs == 1 && scene->fields == 1 && !scene->corners;
}

static char *packed_source(const exchange_t *exchange, const region_t *region)
{
    return is_sent_in_place(&exchange->geometry.scene, region) ? (char *)exchange->fields[0] + region->offsets[0]
                                                               : place_in(exchange->packed, region, 0);
}

/* Packs either what goes to other ranks, or what this rank copies straight into its own ghosts. */
static void pack(const exchange_t *exchange, bool own)
{
    const geometry_t *geometry = &exchange->geometry;
    for (const region_t *region = geometry->regions; region < geometry->regions + geometry->region_count; region++) {
        if (own ? region->link != 0 : region->link == 0 || is_sent_in_place(&geometry->scene, region))
            continue;
        for (int field = 0; field < geometry->scene.fields; field++)
            pack_region(region, place_in(own ? exchange->ghosts : exchange->packed, region, field),
                        exchange->fields[field]);
    }
}

static void finish_mpi_step(exchange_t *exchange, mpi_way_t *way, bool polls, uint64_t stamp)
{
    MPI_Startall(way->count, way->requests);
    int done = 0;
    for (long slice = 0; slice < exchange->geometry.scene.slices; slice++) {
        compute(exchange->geometry.scene.slice_steps);
        if (polls && !done)
            MPI_Testall(way->count, way->requests, &done, exchange->statuses);
    }
    if (exchange->geometry.scene.all_dims)
        pack(exchange, true);
    MPI_Waitall(way->count, way->requests, exchange->statuses);
    consume(exchange, NULL, stamp);
    if (exchange->geometry.scene.with_sum)
        sum_by_mpi(exchange->bench, stamp);
}

static void mpi_packed_step(void *state, uint64_t stamp)
{
    exchange_t *exchange = state;
    produce(exchange, stamp);
    pack(exchange, false);
    finish_mpi_step(exchange, &exchange->mpi_packed, false, stamp);
}

static void mpi_polled_step(void *state, uint64_t stamp)
{
    exchange_t *exchange = state;
    produce(exchange, stamp);
    pack(exchange, false);
    finish_mpi_step(exchange, &exchange->mpi_packed, true, stamp);
}

static void mpi_typed_step(void *state, uint64_t stamp)
{
    exchange_t *exchange = state;
    produce(exchange, stamp);
    finish_mpi_step(exchange, &exchange->mpi_typed, false, stamp);
}

/* Declares the sends or the receives of the MPI way that packs by hand. All regions with the same `link` share one
 * message, with all their fields. */
static void declare_mpi_packed(exchange_t *exchange, bool sends)
{
    const geometry_t *geometry = &exchange->geometry;
    mpi_way_t *way = &exchange->mpi_packed;
    for (const region_t *next = geometry->regions, *end = next + geometry->region_count; next < end;) {
        const region_t *first = next;
        int bytes = 0;
        for (; next < end && next->link == first->link; next++)
            bytes += (int)next->bytes * geometry->scene.fields;
        if (first->link && sends)
            MPI_Send_init(packed_source(exchange, first), bytes, MPI_BYTE, first->to, first->link, MPI_COMM_WORLD,
                          &way->requests[way->count++]);
        else if (first->link)
            MPI_Recv_init(place_in(exchange->ghosts, first, 0), bytes, MPI_BYTE, first->from, first->link,
                          MPI_COMM_WORLD, &way->requests[way->count++]);
    }
}

/* Declares the sends or the receives of the MPI way that uses datatypes. Each region of each field is one message, sent
 * straight from the field. */
static void declare_mpi_typed(exchange_t *exchange, bool sends)
{
    const geometry_t *geometry = &exchange->geometry;
    mpi_way_t *way = &exchange->mpi_typed;
    for (int i = 0; i < geometry->region_count; i++) {
        const region_t *region = &geometry->regions[i];
        size_t offset = 0;
        if (sends)
            exchange->datatypes[i] = region_datatype(exchange->bench, &geometry->scene, region, &offset);
        for (int field = 0; region->link && field < geometry->scene.fields; field++) {
            int tag = i * MOST_FIELDS + field;
            MPI_Request *request = &way->requests[way->count++];
            if (sends)
                MPI_Send_init((char *)exchange->fields[field] + offset, 1, exchange->datatypes[i], region->to, tag,
                              MPI_COMM_WORLD, request);
            else
                MPI_Recv_init(place_in(exchange->ghosts, region, field), (int)region->bytes, MPI_BYTE, region->from,
                              tag, MPI_COMM_WORLD, request);
        }
    }
}

#ifdef BENCH_QMP
static void finish_qmp_step(const exchange_t *exchange, const qmp_way_t *way, uint64_t stamp)
{
    QMP_start(way->all);
    QMP_wait(way->all);
    consume(exchange, NULL, stamp);
}

static void qmp_packed_step(void *state, uint64_t stamp)
{
    exchange_t *exchange = state;
    produce(exchange, stamp);
    pack(exchange, false);
    finish_qmp_step(exchange, &exchange->qmp_packed, stamp);
}

static void qmp_strided_step(void *state, uint64_t stamp)
{
    exchange_t *exchange = state;
    produce(exchange, stamp);
    finish_qmp_step(exchange, &exchange->qmp_strided, stamp);
}

/* Declares QMP's sends and receives, as one handle. It handles only a scene with one field and two faces. */
static void declare_qmp(const exchange_t *exchange, bool strided, qmp_way_t *way)
{
    QMP_msghandle_t handles[4];
    for (int i = 0; i < 2; i++) {
        const region_t *region = &exchange->geometry.regions[i];
        way->memories[i] = QMP_declare_msgmem(place_in(exchange->ghosts, region, 0), region->bytes);
        way->memories[2 + i] =
            strided ? QMP_declare_strided_msgmem((char *)exchange->fields[0] + region->offsets[0], region->run_bytes,
                                                 (int)region->runs, (ptrdiff_t)region_stride(region))
                    : QMP_declare_msgmem(packed_source(exchange, region), region->bytes);
        handles[i] = QMP_declare_receive_from(way->memories[i], region->from, 0);
        handles[2 + i] = QMP_declare_send_to(way->memories[2 + i], region->to, 0);
    }
    way->all = QMP_declare_multiple(handles, 4);
}

static void free_qmp(qmp_way_t *way)
{
    if (!way->all)
        return;
    QMP_free_msghandle(way->all);
    for (int i = 0; i < 4; i++)
        QMP_free_msgmem(way->memories[i]);
}
#endif

static void free_exchange(exchange_t *exchange)
{
    const bench_t *bench = exchange->bench;
#ifdef BENCH_QMP
    free_qmp(&exchange->qmp_packed);
    free_qmp(&exchange->qmp_strided);
#endif
    for (int i = 0; i < exchange->mpi_packed.count; i++)
        MPI_Request_free(&exchange->mpi_packed.requests[i]);
    for (int i = 0; i < exchange->mpi_typed.count; i++)
        MPI_Request_free(&exchange->mpi_typed.requests[i]);
    for (int i = 0; i < exchange->geometry.region_count; i++)
        MPI_Type_free(&exchange->datatypes[i]);
    must(bench, comm_halo_free(exchange->plan));
    must(bench, comm_halo_free(exchange->plain_plan));
    must(bench, comm_request_free(exchange->group));
    for (int i = 0; i < 2 * MOST_REGIONS; i++)
        must(bench, comm_request_free(exchange->handles[i]));
    must(bench, comm_memory_free(bench->comm, exchange->lendable));
    must(bench, comm_memory_free(bench->comm, exchange->shared_ghosts));
    for (int field = 0; field < MOST_FIELDS; field++)
        free(exchange->fields[field]);
    free(exchange->packed);
    free(exchange->ghosts);
    geometry_free(&exchange->geometry);
    free(exchange);
}

static comm_grid_t *create_grid(const bench_t *bench, comm_t *comm, const int *dims)
{
    comm_grid_t *grid = NULL;
    must(bench, comm_grid_create(comm, &COMM_GRID(.ndim = NDIM, .dims = {dims[0], dims[1], dims[2], dims[3]}), &grid));
    return grid;
}

void time_exchange(bench_t *bench, comm_t *comm, const char *title, const scene_t *scene)
{
    comm_grid_t *grid = create_grid(bench, comm, scene->grid);
    comm_grid_t *plain_grid = scene->plain_comm ? create_grid(bench, scene->plain_comm, scene->grid) : NULL;
    exchange_t *exchange = bench_allocate(bench, sizeof *exchange);
    geometry_t *geometry = &exchange->geometry;
    exchange->bench = bench;
    geometry_create(bench, grid, scene, geometry);
    for (int field = 0; field < scene->fields; field++)
        exchange->fields[field] =
            (scene->in_place ? bench_allocate_huge : bench_allocate)(bench, geometry->field_bytes);
    exchange->packed = bench_allocate(bench, geometry->ghost_bytes);
    exchange->ghosts =
        (scene->in_place && scene->handles ? bench_allocate_huge : bench_allocate)(bench, geometry->ghost_bytes);

    if (scene->handles)
        declare_handles(exchange, grid);
    else
        exchange->plan = create_plan(exchange, grid, false);
    for (int sends = 0; sends < 2; sends++) {
        declare_mpi_packed(exchange, sends);
        declare_mpi_typed(exchange, sends);
    }
    way_t ways[MOST_WAYS] = {{"latcomm", OURS,
                              scene->handles    ? (scene->in_place ? shared_handles_step : handles_step)
                              : scene->in_place ? in_place_step
                                                : plan_step},
                             {"mpi_pack", BASELINE, mpi_packed_step},
                             {scene->subarrays ? "mpi_subarray" : "mpi_vector", BASELINE, mpi_typed_step}};
    if (plain_grid) {
        exchange->plain_plan = create_plan(exchange, plain_grid, true);
        ways[3] = (way_t){scene->slices ? "comm_polled" : "direct", PEER, plain_plan_step};
    }
    if (scene->slices)
        ways[4] = (way_t){"mpi_polled", PEER, mpi_polled_step};
#ifdef BENCH_QMP
    if (!plain_grid && !scene->subarrays && geometry->region_count == 2) {
        declare_qmp(exchange, false, &exchange->qmp_packed);
        declare_qmp(exchange, true, &exchange->qmp_strided);
        ways[3] = (way_t){"qmp_pack", PEER, qmp_packed_step};
        ways[4] = (way_t){"qmp_strided", PEER, qmp_strided_step};
    }
#endif
    /* The table shows the size of one face. With corners the regions differ in size, so it shows their total. */
    size_t bytes = scene->corners ? geometry->ghost_bytes : geometry->ghost_bytes / (size_t)geometry->region_count;
    compare_ways(bench, title, bytes, ways, exchange);
    free_exchange(exchange);
    must(bench, comm_grid_free(plain_grid));
    must(bench, comm_grid_free(grid));
}
