/* All options of a plan, drawn at random: the GPU must give the bits that the host does. */
#include "../conformance/halo_scenario.h"
#include "device_memory.h"
#include "stamps.h"

enum { HOST, GPU, SIDES };

typedef struct {
    comm_t *comm;
    scenario_t scenario;
    box_t block;
    comm_halo_t *halos[SIDES];
    char *arenas[SIDES]; /* all the memory that the user owns */
    void *fields[SIDES][MOST_FIELDS];
    size_t bytes;
    uint64_t random;
} twins_t;

#define EACH_GHOST(region, f)                                                                                          \
    for (unsigned region = 1; region < 1U << 2 * twins->scenario.ndim; region++)                                       \
        for (int f = 0; f < twins->scenario.plan.field_count && has_region(&twins->scenario, region); f++)

/* Any four or eight of these bytes are a number of moderate size. */
static void scribble(twins_t *twins, char *host, void *device, size_t bytes)
{
    comm_t *comm = twins->comm;
    char *source = conformance_allocate(comm, bytes + 1);
    for (size_t i = 0; i < bytes; i++)
        source[i] = (char)(0x3d + random_below(&twins->random, 4) + 0x80 * random_below(&twins->random, 2));
    memcpy(host, source, bytes);
    CUDA(cudaMemcpy(device, source, bytes, cudaMemcpyDefault));
    free(source);
}

/* The gaps call for every width of access. */
static size_t place_user_ghosts(twins_t *twins, size_t used, size_t gap)
{
    comm_t *comm = twins->comm;
    EACH_GHOST(region, f)
    {
        comm_view_t view;
        OK(comm_halo_view(twins->halos[HOST], f, region, &view));
        for (int side = 0; side < SIDES && twins->arenas[side]; side++)
            OK(comm_halo_set_ghost(twins->halos[side], f, region, twins->arenas[side] + used));
        used += view.bytes + gap;
    }
    return used;
}

static void set_up(twins_t *twins, comm_grid_t *grid)
{
    comm_t *comm = twins->comm;
    const scenario_t *scenario = &twins->scenario;
    comm_halo_options_t options = scenario->plan;
    comm_field_t fields[MOST_FIELDS];
    size_t places[MOST_FIELDS] = {0}, gap = (size_t)1 << random_below(&twins->random, 5) & 15, used = gap;
    twins->block = block_of(scenario, comm_grid_coords(grid));
    for (int f = 0; f < options.field_count; f++) {
        array_t array = draw_array(comm, scenario, f, &twins->block, &twins->random, &fields[f]);
        places[f] = used + array.below;
        used += array.bytes + gap;
    }
    options.fields = fields;
    memcpy(options.local, twins->block.extent, sizeof options.local);
    OK(comm_halo_create(grid, &options, &twins->halos[HOST]));
    options.device = options.send_buffers || scenario->seed % 4;
    OK(comm_halo_create(grid, &options, &twins->halos[GPU]));
    for (int f = 0; f < options.field_count; f++)
        free((void *)fields[f].places);

    twins->bytes = options.ghosts == COMM_GHOSTS_USER ? place_user_ghosts(twins, used, gap) : used;
    twins->arenas[HOST] = conformance_allocate(comm, twins->bytes);
    twins->arenas[GPU] = copied_to_device(comm, twins->arenas[HOST], twins->bytes);
    if (options.ghosts == COMM_GHOSTS_USER)
        place_user_ghosts(twins, used, gap);
    for (int f = 0; f < options.field_count; f++)
        for (int side = 0; side < SIDES; side++)
            twins->fields[side][f] = twins->arenas[side] + places[f];
}

static void fill(twins_t *twins, bool reverse)
{
    comm_t *comm = twins->comm;
    scribble(twins, twins->arenas[HOST], twins->arenas[GPU], twins->bytes);
    bool own_ghosts = reverse && twins->scenario.plan.ghosts <= COMM_GHOSTS_FIXED;
    EACH_GHOST(region, f)
    {
        comm_view_t views[SIDES] = {{0}, {0}};
        for (int side = 0; side < SIDES && twins->scenario.plan.send_buffers; side++)
            OK(comm_halo_send_view(twins->halos[side], f, (region & 0x555) << 1 | (region & 0xaaa) >> 1, &views[side]));
        for (int side = 0; side < SIDES && own_ghosts; side++)
            OK(comm_halo_view(twins->halos[side], f, region, &views[side]));
        if (views[HOST].base)
            scribble(twins, views[HOST].base, views[GPU].base, views[HOST].bytes);
    }
}

/* Site by site, since a halved array may have holes. */
static void compare_ghosts(const twins_t *twins, int f, unsigned region)
{
    comm_t *comm = twins->comm;
    const scenario_t *scenario = &twins->scenario;
    const comm_field_t *field = &scenario->fields[f];
    box_t box = vectors_of(scenario, field, &twins->block, region_box(scenario, &twins->block, region));
    array_t host = dense_array(scenario, field, box), copy = host;
    host.base = comm_halo_ghost(twins->halos[HOST], f, region);
    if (!host.base)
        return;
    copy.base = copied_to_host(comm, comm_halo_ghost(twins->halos[GPU], f, region), host.bytes);
    int x[COMM_MAX_DIMS], numbers = (int)(field->site_bytes / number_bytes(field));
    memcpy(x, box.low, sizeof x);
    do {
        for (int n = 0; n < numbers * count_slots(field) && parity_moves(scenario, &twins->block, x); n++)
            CHECK(memcmp(number_at(scenario, &host, &twins->block, x, n / numbers, n % numbers),
                         number_at(scenario, &copy, &twins->block, x, n / numbers, n % numbers),
                         number_bytes(field)) == 0,
                  "seed %llu: field %d differs in region %#x", (unsigned long long)scenario->seed, f, region);
    } while (next_site(scenario, &box, x));
    free(copy.base);
}

static void compare_own_ghosts(const twins_t *twins, unsigned faces)
{
    EACH_GHOST(region, f)
    {
        if (!(region & ~faces) && twins->scenario.plan.ghosts <= COMM_GHOSTS_FIXED)
            compare_ghosts(twins, f, region);
    }
}

static void exchange(twins_t *twins, unsigned faces, bool reverse)
{
    comm_t *comm = twins->comm;
    for (int side = 0; side < SIDES; side++)
        OK(comm_halo_select(twins->halos[side], faces));
    fill(twins, reverse);
    for (int side = 0; side < SIDES; side++) {
        void *const *fields = twins->scenario.plan.send_buffers ? NULL : twins->fields[side];
        OK((reverse ? comm_halo_start_reverse : comm_halo_start_fields)(twins->halos[side], fields));
        if (side == HOST)
            OK(comm_halo_wait(twins->halos[HOST]));
    }
    int way = random_below(&twins->random, 4);
    if (way == 0) {
        unsigned early = (unsigned)random_below(&twins->random, COMM_ALL_FACES);
        OK(comm_halo_wait_faces(twins->halos[GPU], early));
        compare_own_ghosts(twins, early);
    }
    if (way == 2) {
        unsigned arrived = 0;
        OK(comm_halo_test_faces(twins->halos[GPU], COMM_ALL_FACES, &arrived));
        if (!arrived)
            OK(comm_halo_wait_any(twins->halos[GPU], COMM_ALL_FACES, &arrived));
        CHECK(arrived == COMM_ALL_FACES, "only faces %#x arrived", arrived);
        compare_own_ghosts(twins, arrived);
    }
    for (bool done = way != 1; !done; sched_yield())
        OK(comm_halo_test(twins->halos[GPU], &done));
    OK(comm_halo_wait(twins->halos[GPU]));
    compare_own_ghosts(twins, COMM_ALL_FACES);
    char *copy = copied_to_host(comm, twins->arenas[GPU], twins->bytes);
    CHECK(memcmp(copy, twins->arenas[HOST], twins->bytes) == 0, "seed %llu: the user's memory differs after going %s",
          (unsigned long long)twins->scenario.seed, reverse ? "back" : "forward");
    free(copy);
}

static void play(comm_t *comm, uint64_t seed, bool draws_layouts)
{
    twins_t twins = {comm, draw_scenario(seed, comm_size(comm)), .random = seed + ((uint64_t)comm_rank(comm) << 32)};
    if (draws_layouts)
        draw_layouts(&twins.scenario);
    comm_grid_t *grid;
    OK(comm_grid_create(comm, &twins.scenario.grid, &grid));
    set_up(&twins, grid);
    uint64_t shared = ~seed;
    for (int round = 0; round < 3 + twins.scenario.plan.reversible; round++) {
        uint64_t bits = next_random(&shared);
        exchange(&twins, round == 0 || bits >> 63 ? COMM_ALL_FACES : (bits | bits >> 20) & COMM_ALL_FACES, round == 3);
    }
    for (int side = 0; side < SIDES; side++)
        OK(comm_halo_free(twins.halos[side]));
    OK(comm_grid_free(grid));
    free(twins.arenas[HOST]);
    CUDA(cudaFree(twins.arenas[GPU]));
}

/* Routes are all direct, direct within pairs of ranks, and staged in checking mode. */
static void play_seeds(comm_t *comm, uint64_t first, int count, bool draws_layouts)
{
    comm_t *families[] = {comm, family_with(comm, 2, COMM_OPTIONS(.shm = comm_size(comm) > 2 ? COMM_ON : COMM_OFF)),
                          family_with(comm, comm_size(comm), COMM_OPTIONS(.verify = COMM_ON))};
    for (int i = 0; i < count; i++)
        play(families[i % 5 < 3 ? 0 : i % 5 - 2], first + (uint64_t)i, draws_layouts);
    OK(comm_finalize(families[1]));
    OK(comm_finalize(families[2]));
}

CONFORMANCE(gpu_halo, random_plans_match_the_host)
{
    play_seeds(comm, 1000 * (uint64_t)comm_size(comm), 60 / comm_size(comm) / comm_size(comm) + 5, false);
}

CONFORMANCE(gpu_halo, many_random_plans_match_the_host, .slow = true)
{
    play_seeds(comm, 1000000 * (uint64_t)comm_size(comm), 600 / comm_size(comm), false);
}

CONFORMANCE(gpu_halo, random_layouts_match_the_host)
{
    play_seeds(comm, 1000 * (uint64_t)comm_size(comm) + 200, 24 / comm_size(comm) / comm_size(comm) + 2, true);
}

CONFORMANCE(gpu_halo, many_random_layouts_match_the_host, .slow = true)
{
    play_seeds(comm, 1000000 * (uint64_t)comm_size(comm) + 200000, 200 / comm_size(comm), true);
}

static void compare_on_nccl(comm_t *comm)
{
    for (uint64_t seed = 1000; seed < 1012; seed++)
        play(comm, seed, false);
}

CONFORMANCE(gpu_nccl, random_plans_match_the_host)
{
    run_on_nccl(comm, COMM_OPTIONS(.shm = COMM_ON), compare_on_nccl);
}
