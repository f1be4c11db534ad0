/* All options of a plan, drawn at random and checked site by site. */
#include "halo_scenario.h"
#include "pool.h"

#include <math.h>
#include <sched.h>
#include <stdlib.h>

enum { REGIONS = COMM_ALL_FACES + 1, GAP = 8, REVERSE_ROUND = 1000 };

typedef struct {
    comm_t *comm;
    const scenario_t *scenario;
    comm_grid_t *grid;
    comm_halo_t *halo;
    box_t block;
    array_t arrays[MOST_FIELDS];
    void *fields[MOST_FIELDS];
    char *arena, *expected; /* all the memory that the user owns, and what it should hold */
    size_t arena_bytes;
    bool arena_is_ours;
    int filled_in[REGIONS]; /* the last round that brought each region, or 0 */
    uint64_t sites_in_place;
    uint64_t digest; /* of every number that was checked */
} trial_t;

typedef struct {
    double numbers[MOST_NUMBERS];
    double weight; /* how many sites were added up in it */
    bool is_own;   /* one of the rank's own sites, which no wire format rounds */
} site_t;

#define EACH_SITE(x, box)                                                                                              \
    for (int x[COMM_MAX_DIMS], more = memcpy(x, (box).low, sizeof x) != NULL; more;                                    \
         more = next_site(trial->scenario, &(box), x))

#define EXPECT(condition, format, ...)                                                                                 \
    CHECK(condition, "seed %llu: " format, (unsigned long long)trial->scenario->seed, __VA_ARGS__)

static int count_numbers(const comm_field_t *field)
{
    return (int)(field->site_bytes / number_bytes(field));
}

/* Numbers that the field can hold exactly, of magnitude up to 1, and that depend on every argument. */
static site_t invent(const trial_t *trial, int f, int member, int round, const int *x, double complex phase)
{
    const comm_field_t *field = &trial->scenario->fields[f];
    uint64_t random = ((uint64_t)round * MOST_FIELDS + (uint64_t)f) * 2 + (uint64_t)member;
    for (int d = 0; d < trial->scenario->ndim; d++)
        random = next_random(&random) + (uint64_t)x[d];
    site_t site = {.weight = 1};
    for (int n = 0; n < MOST_NUMBERS; n++) {
        double value = (double)(int64_t)next_random(&random) * 0x1p-63;
        site.numbers[n] = field->type == COMM_DOUBLE  ? value
                          : field->type == COMM_FLOAT ? trunc(value * 0x1p24) * 0x1p-24
                                                      : floor(fabs(value) * 255);
    }
    for (int n = 0; n < MOST_NUMBERS && !field->ignores_phases; n += 2) {
        double complex turned = (site.numbers[n] + site.numbers[n + 1] * I) * phase;
        site.numbers[n] = creal(turned);
        site.numbers[n + 1] = cimag(turned);
    }
    return site;
}

/* What a slot should hold. Here and below, `x` names a vector. */
static site_t own_site(const trial_t *trial, int f, int slot, int round, const int *x)
{
    const comm_field_t *field = &trial->scenario->fields[f];
    int local[COMM_MAX_DIMS] = {0}, global[COMM_MAX_DIMS] = {0};
    double complex phase = 1;
    if (!site_in_slot(trial->scenario, field, &trial->block, x, slot, local) ||
        !trace(trial->scenario, &trial->block, local, global, &phase))
        return (site_t){.weight = 0};
    site_t site = invent(trial, f, slot % field->batch, round, global, phase);
    site.is_own = region_of(trial->scenario, &trial->block, local) == 0;
    return site;
}

static box_t region_vectors(const trial_t *trial, int f, unsigned region)
{
    return vectors_of(trial->scenario, &trial->scenario->fields[f], &trial->block,
                      region_box(trial->scenario, &trial->block, region));
}

static void write_site(const trial_t *trial, const array_t *array, const int *x, int slot, site_t site)
{
    for (int n = 0; n < count_numbers(&array->layout); n++) {
        char *at = number_at(trial->scenario, array, &trial->block, x, slot, n);
        if (array->layout.type == COMM_DOUBLE)
            memcpy(at, &site.numbers[n], 8);
        else if (array->layout.type == COMM_FLOAT)
            memcpy(at, &(float){(float)site.numbers[n]}, 4);
        else
            *(unsigned char *)at = (unsigned char)site.numbers[n];
    }
}

static double tolerance(const trial_t *trial, const comm_field_t *field, double weight)
{
    double rounding = field->type == COMM_FLOAT ? 0x1p-23 : 0x1p-46;
    double wire = field->wire == COMM_WIRE_FIXED16 ? 1.5 / 65000 : field->wire == COMM_WIRE_FLOAT ? 0x1p-23 : 0;
    bool rounds = weight > 1 || (trial->scenario->rounds_phases && !field->ignores_phases);
    return weight * (wire + (rounds ? weight * rounding : 0));
}

/* Checks a site, which is then allowed to have changed. */
static void check_site(trial_t *trial, const array_t *array, const int *x, int slot, site_t site)
{
    comm_t *comm = trial->comm;
    size_t bytes = number_bytes(&array->layout);
    for (int n = 0; n < count_numbers(&array->layout); n++) {
        const char *at = number_at(trial->scenario, array, &trial->block, x, slot, n);
        union {
            double wide;
            float narrow;
            unsigned char byte;
            uint64_t bits;
        } got = {.bits = 0};
        memcpy(&got, at, bytes);
        double value = bytes == 8 ? got.wide : bytes == 4 ? (double)got.narrow : (double)got.byte;
        EXPECT(fabs(value - site.numbers[n]) <= (site.is_own ? 0 : tolerance(trial, &array->layout, site.weight)),
               "number %d of the site at %d,%d,.. in region %#x is %.17g, not %.17g", n, x[0], x[1],
               region_of(trial->scenario, &trial->block, x), value, site.numbers[n]);
        trial->digest = next_random(&trial->digest) ^ got.bits;
        if ((uintptr_t)at - (uintptr_t)trial->arena < trial->arena_bytes)
            memcpy(trial->expected + (at - trial->arena), at, bytes);
    }
}

static array_t ghost_array(const trial_t *trial, int f, unsigned region)
{
    const scenario_t *scenario = trial->scenario;
    if (scenario->plan.ghosts == COMM_GHOSTS_BORDER)
        return trial->arrays[f];
    array_t array = dense_array(scenario, &scenario->fields[f], region_vectors(trial, f, region));
    array.base = comm_halo_ghost(trial->halo, f, region);
    return array;
}

static unsigned last_region(const trial_t *trial)
{
    return (1U << 2 * trial->scenario->ndim) - 1;
}

/* Gives out the user's ghosts from `used` on, or only measures them before there is an arena. */
static size_t place_user_ghosts(trial_t *trial, size_t used)
{
    comm_t *comm = trial->comm;
    for (unsigned region = 1; region <= last_region(trial); region++) {
        for (int f = 0; f < trial->scenario->plan.field_count && has_region(trial->scenario, region); f++) {
            comm_view_t view;
            OK(comm_halo_view(trial->halo, f, region, &view));
            EXPECT(view.bytes == ghost_array(trial, f, region).bytes, "%zu bytes in region %#x", view.bytes, region);
            if (trial->arena)
                OK(comm_halo_set_ghost(trial->halo, f, region, trial->arena + used));
            used += view.bytes + GAP;
        }
    }
    return used;
}

static void set_up(trial_t *trial, uint64_t *random)
{
    comm_t *comm = trial->comm;
    const scenario_t *scenario = trial->scenario;
    OK(comm_grid_create(comm, &scenario->grid, &trial->grid));
    trial->block = block_of(scenario, comm_grid_coords(trial->grid));
    comm_halo_options_t options = scenario->plan;
    comm_field_t fields[MOST_FIELDS];
    size_t used = GAP;
    for (int f = 0; f < options.field_count; f++) {
        trial->arrays[f] = draw_array(comm, scenario, f, &trial->block, random, &fields[f]);
        used += trial->arrays[f].bytes + GAP;
    }
    options.fields = fields;
    memcpy(options.local, trial->block.extent, sizeof options.local);
    EXPECT(comm_halo_create(trial->grid, &options, &trial->halo) == COMM_OK, "%s", comm_error());

    trial->arena_bytes = options.ghosts == COMM_GHOSTS_USER ? place_user_ghosts(trial, used) : used;
    void *arena = NULL;
    if (options.ghosts == COMM_GHOSTS_IN_PLACE && random_below(random, 8))
        OK(comm_memory_allocate(comm, 2 * trial->arena_bytes, &arena));
    trial->arena_is_ours = !arena;
    trial->arena = arena ? arena : conformance_allocate(comm, 2 * trial->arena_bytes);
    trial->expected = trial->arena + trial->arena_bytes;
    memset(trial->arena, 0x5a, trial->arena_bytes);
    if (options.ghosts == COMM_GHOSTS_USER)
        place_user_ghosts(trial, used);
    used = GAP;
    for (int f = 0; f < options.field_count; f++) {
        trial->fields[f] = trial->arrays[f].base = trial->arena + used + trial->arrays[f].below;
        used += trial->arrays[f].bytes + GAP;
    }
}

static void fill_array(const trial_t *trial, const array_t *array, box_t box, int f, int round)
{
    EACH_SITE(x, box)
    {
        for (int slot = 0; slot < count_slots(&array->layout) && parity_moves(trial->scenario, &trial->block, x);
             slot++)
            write_site(trial, array, x, slot, own_site(trial, f, slot, round, x));
    }
}

static void fill_send_buffers(const trial_t *trial, int f, int round)
{
    comm_t *comm = trial->comm;
    for (unsigned region = 1; region <= last_region(trial); region++) {
        unsigned towards = (region & 0x555) << 1 | (region & 0xaaa) >> 1;
        comm_view_t view;
        if (!has_region(trial->scenario, region))
            continue;
        OK(comm_halo_send_view(trial->halo, f, towards, &view));
        if (!view.base)
            continue;
        box_t box;
        memcpy(box.low, view.origin, sizeof box.low);
        memcpy(box.extent, view.extent, sizeof box.extent);
        array_t array = dense_array(trial->scenario, &trial->scenario->fields[f], box);
        array.base = comm_halo_send_buffer(trial->halo, f, towards);
        fill_array(trial, &array, box, f, round);
    }
}

/* The queries find a site in its own region, so they are right for a slot if that is this vector's region, and if the
 * vector belongs to the nearest virtual node. Returns where comm_halo_site must then point, or else NULL. */
static const char *locate(const trial_t *trial, int f, const int *x, int slot)
{
    comm_t *comm = trial->comm;
    const comm_field_t *field = &trial->scenario->fields[f];
    int local[COMM_MAX_DIMS] = {0}, vector[COMM_MAX_DIMS] = {0}, lane = -1;
    if (slot % field->batch || !site_in_slot(trial->scenario, field, &trial->block, x, slot, local))
        return NULL;
    for (int d = 0; d < trial->scenario->ndim; d++) {
        int extent = trial->block.extent[d] / (field->simd[d] ? field->simd[d] : 1);
        if (field->simd[d] > 1 &&
            (x[d] < 0 ? local[d] != x[d] : x[d] >= extent && local[d] - x[d] != trial->block.extent[d] - extent))
            return NULL;
    }
    OK(comm_halo_locate(trial->halo, f, local, vector, &lane));
    EXPECT(lane == slot / field->batch && !memcmp(vector, x, (size_t)trial->scenario->ndim * sizeof *x),
           "comm_halo_locate gives lane %d of %d,%d,.. for slot %d of %d,%d,..", lane, vector[0], vector[1], slot, x[0],
           x[1]);
    const char *site = comm_halo_site(trial->halo, f, local);
    EXPECT(site, "%s", comm_error());
    return site;
}

static void check_region(trial_t *trial, int f, unsigned region, int round)
{
    comm_t *comm = trial->comm;
    const scenario_t *scenario = trial->scenario;
    bool owned = scenario->plan.ghosts == COMM_GHOSTS_ALTERNATING || scenario->plan.ghosts == COMM_GHOSTS_FIXED;
    /* The spare lanes of a run that alternates may hold anything. */
    bool keeps_zeros = owned && (scenario->plan.ghosts == COMM_GHOSTS_FIXED || !scenario->fields[f].simd_run);
    array_t array = ghost_array(trial, f, region);
    box_t box = region_vectors(trial, f, region);
    if (!owned && trial->filled_in[region] != round)
        return; /* the arena's comparison covers it */
    comm_view_t view;
    OK(comm_halo_view(trial->halo, f, region, &view));
    EACH_SITE(x, box)
    {
        for (int slot = 0; slot < count_slots(&array.layout) && parity_moves(scenario, &trial->block, x); slot++) {
            site_t site = own_site(trial, f, slot, trial->filled_in[region], x);
            EXPECT(array.base || site.weight == 0, "region %#x has no memory", region);
            if (!array.base)
                continue;
            if (site.weight > 0 ? trial->filled_in[region] || keeps_zeros : keeps_zeros)
                check_site(trial, &array, x, slot, trial->filled_in[region] ? site : (site_t){.weight = 0});
            const char *at = number_at(scenario, &array, &trial->block, x, slot, 0), *found = locate(trial, f, x, slot);
            EXPECT(!found || found == at, "comm_halo_site is wrong in region %#x", region);
            EXPECT((char *)view.base + comm_view_offset(&view, x) + slot / array.layout.batch * view.simd_stride +
                           slot % array.layout.batch * view.batch_stride ==
                       at,
                   "the view of region %#x is wrong", region);
        }
    }
}

static void check_view(trial_t *trial, int f, unsigned region, int round)
{
    comm_t *comm = trial->comm;
    const scenario_t *scenario = trial->scenario;
    comm_view_t view;
    box_t box = region_vectors(trial, f, region);
    if (trial->filled_in[region] != round) {
        FAILS(comm_halo_view(trial->halo, f, region, &view), COMM_ERR_STATE, "aren't selected");
        return;
    }
    OK(comm_halo_view(trial->halo, f, region, &view));
    EXPECT(!memcmp(view.origin, box.low, sizeof box.low) && !memcmp(view.extent, box.extent, sizeof box.extent),
           "the view of region %#x has another box", region);
    array_t one_vector = {.layout = scenario->fields[f]};
    one_vector.layout.storage = COMM_LEXICAL;
    one_vector.layout.component_stride = view.component_stride;
    one_vector.layout.batch_stride = view.batch_stride;
    EACH_SITE(x, box)
    {
        for (int slot = 0; slot < count_slots(&one_vector.layout) && parity_moves(scenario, &trial->block, x); slot++) {
            site_t site = own_site(trial, f, slot, round, x);
            if (site.weight == 0)
                continue;
            one_vector.base = (char *)view.base + comm_view_offset(&view, x);
            const char *found = locate(trial, f, x, slot);
            EXPECT(!found || found == number_at(scenario, &one_vector, &trial->block, x, slot, 0),
                   "comm_halo_site is wrong in region %#x", region);
            check_site(trial, &one_vector, x, slot, site);
            trial->sites_in_place += view.in_place;
        }
    }
}

static void check_regions(trial_t *trial, unsigned faces, int round)
{
    for (unsigned region = 1; region <= last_region(trial); region++)
        for (int f = 0; !(region & ~faces) && f < trial->scenario->plan.field_count; f++)
            if (has_region(trial->scenario, region))
                (trial->scenario->plan.ghosts == COMM_GHOSTS_IN_PLACE ? check_view : check_region)(trial, f, region,
                                                                                                   round);
}

static void end_exchange(trial_t *trial, uint64_t *random)
{
    comm_t *comm = trial->comm;
    bool done = false;
    for (int tests = random_below(random, 3); !done && tests > 0; tests--, sched_yield())
        OK(comm_halo_test(trial->halo, &done));
    if (!done)
        OK(comm_halo_wait(trial->halo));
}

/* Their order varies, so it must leave no trace in the digest or in the caller's random numbers. */
static void check_faces_as_they_arrive(trial_t *trial, unsigned faces, int round, uint64_t random)
{
    comm_t *comm = trial->comm;
    uint64_t digest = trial->digest;
    for (unsigned left = faces, arrived = 0; left; left &= ~arrived) {
        OK((random_below(&random, 2) ? comm_halo_test_faces : comm_halo_wait_any)(trial->halo, left, &arrived));
        EXPECT(!(arrived & ~left), "faces %#x arrived, of %#x", arrived, left);
        for (unsigned face = 1; face <= last_region(trial); face *= 2)
            if (arrived & face)
                check_regions(trial, face, round);
    }
    trial->digest = digest;
}

static void check_untouched(const trial_t *trial)
{
    comm_t *comm = trial->comm;
    EXPECT(memcmp(trial->arena, trial->expected, trial->arena_bytes) == 0, "%s", "a byte changed that shouldn't have");
}

static void go_forward(trial_t *trial, int round, unsigned faces, uint64_t *random)
{
    comm_t *comm = trial->comm;
    const scenario_t *scenario = trial->scenario;
    OK(comm_halo_select(trial->halo, faces));
    for (int f = 0; f < scenario->plan.field_count; f++) {
        if (scenario->plan.send_buffers)
            fill_send_buffers(trial, f, round);
        else
            fill_array(trial, &trial->arrays[f], region_vectors(trial, f, 0), f, round);
    }
    for (unsigned region = 1; region <= last_region(trial); region++)
        if (!(region & ~faces))
            trial->filled_in[region] = round;
    memcpy(trial->expected, trial->arena, trial->arena_bytes);
    OK(comm_halo_start_fields(trial->halo, scenario->plan.send_buffers ? NULL : trial->fields));
    unsigned early = (unsigned)random_below(random, REGIONS);
    if (random_below(random, 2)) {
        OK(comm_halo_wait_faces(trial->halo, early));
        check_regions(trial, early, round);
    } else if (random_below(random, 2)) {
        check_faces_as_they_arrive(trial, early, round, *random);
    }
    end_exchange(trial, random);
    check_regions(trial, COMM_ALL_FACES, round);
    if (random_below(random, 2))
        OK(comm_halo_start_release(trial->halo));
    OK(comm_halo_release(trial->halo));
    check_untouched(trial);
}

static size_t index_in(const trial_t *trial, const box_t *block, const int *global)
{
    size_t index = 0;
    for (int d = trial->scenario->ndim - 1; d >= 0; d--) {
        if (global[d] < block->low[d] || global[d] >= block->low[d] + block->extent[d])
            return SIZE_MAX;
        index = index * (size_t)block->extent[d] + (size_t)(global[d] - block->low[d]);
    }
    return index;
}

/* A different value for each slot of each vector. */
static site_t reverse_ghost(const trial_t *trial, int f, int slot, int rank, const int *x, double complex phase)
{
    int batch = trial->scenario->fields[f].batch;
    return invent(trial, f, slot % batch, REVERSE_ROUND * (1 + slot / batch) + rank, x, phase);
}

/* The forward exchange's matrix, transposed and conjugated: one entry for each ghost of `rank`. */
static void add_ghosts_of(const trial_t *trial, int rank, unsigned faces, int f, int member, site_t *sums)
{
    comm_t *comm = trial->comm;
    const scenario_t *scenario = trial->scenario;
    const comm_field_t *field = &scenario->fields[f];
    int coords[COMM_MAX_DIMS], local[COMM_MAX_DIMS], global[COMM_MAX_DIMS];
    OK(comm_grid_coords_of(trial->grid, rank, coords));
    box_t block = block_of(scenario, coords),
          padded = vectors_of(scenario, field, &block, padded_box(scenario, &block));
    box_t own = vectors_of(scenario, field, &block, region_box(scenario, &block, 0));
    EACH_SITE(x, padded)
    {
        unsigned region = region_of(scenario, &own, x);
        if (!has_region(scenario, region) || (region & ~faces) || !parity_moves(scenario, &block, x))
            continue;
        for (int slot = member; slot < count_slots(field); slot += field->batch) {
            double complex phase;
            if (!site_in_slot(scenario, field, &block, x, slot, local) ||
                !trace(scenario, &block, local, global, &phase) || index_in(trial, &trial->block, global) == SIZE_MAX)
                continue;
            site_t *sum = &sums[index_in(trial, &trial->block, global)];
            site_t ghost = reverse_ghost(trial, f, slot, rank, x, conj(phase));
            for (int n = 0; n < MOST_NUMBERS; n++)
                sum->numbers[n] += ghost.numbers[n];
            sum->weight++;
        }
    }
}

static void check_sums(trial_t *trial, int round, unsigned faces, int f, int member)
{
    const comm_field_t *field = &trial->scenario->fields[f];
    box_t own = region_box(trial->scenario, &trial->block, 0), vectors = region_vectors(trial, f, 0);
    size_t count = 0;
    EACH_SITE(x, own)
    {
        count++;
    }
    site_t *sums = conformance_allocate(trial->comm, count * sizeof *sums), *next = sums;
    EACH_SITE(x, trial->block)
    {
        *next++ = invent(trial, f, member, round, x, 1);
    }
    for (int rank = 0; rank < comm_size(trial->comm); rank++)
        add_ghosts_of(trial, rank, faces, f, member, sums);
    EACH_SITE(x, vectors)
    {
        for (int slot = member, local[COMM_MAX_DIMS]; slot < count_slots(field); slot += field->batch) {
            site_in_slot(trial->scenario, field, &trial->block, x, slot, local);
            if (sums[index_in(trial, &own, local)].weight > 1)
                check_site(trial, &trial->arrays[f], x, slot, sums[index_in(trial, &own, local)]);
        }
    }
    free(sums);
}

static void go_back(trial_t *trial, int round, unsigned faces, uint64_t *random)
{
    comm_t *comm = trial->comm;
    const scenario_t *scenario = trial->scenario;
    for (unsigned region = 1; region <= last_region(trial); region++) {
        for (int f = 0; f < scenario->plan.field_count && has_region(scenario, region); f++) {
            array_t array = ghost_array(trial, f, region);
            box_t box = region_vectors(trial, f, region);
            EACH_SITE(x, box)
            {
                for (int s = 0;
                     array.base && s < count_slots(&array.layout) && parity_moves(scenario, &trial->block, x); s++)
                    write_site(trial, &array, x, s, reverse_ghost(trial, f, s, comm_rank(comm), x, 1));
            }
        }
    }
    memcpy(trial->expected, trial->arena, trial->arena_bytes);
    OK(comm_halo_select(trial->halo, faces));
    OK(comm_halo_start_reverse(trial->halo, trial->fields));
    end_exchange(trial, random);
    for (int f = 0; f < scenario->plan.field_count; f++)
        for (int member = 0; member < scenario->fields[f].batch; member++)
            check_sums(trial, round, faces, f, member);
    check_untouched(trial);
}

static unsigned draw_faces(uint64_t *random)
{
    unsigned some = (unsigned)random_below(random, REGIONS), more = (unsigned)random_below(random, REGIONS);
    return random_below(random, 3) ? some | more : COMM_ALL_FACES;
}

/* Returns a digest of all results. */
static uint64_t play(comm_t *comm, const scenario_t *scenario, uint64_t *sites_in_place)
{
    trial_t *trial = conformance_allocate(comm, sizeof *trial);
    trial->comm = comm;
    trial->scenario = scenario;
    uint64_t shared = ~scenario->seed, mine = scenario->seed + ((uint64_t)comm_rank(comm) << 32);
    set_up(trial, &mine);
    enum { ROUNDS = 3 };
    for (int round = 1; round <= ROUNDS; round++)
        go_forward(trial, round, draw_faces(&shared), &mine);
    if (scenario->plan.reversible)
        go_back(trial, ROUNDS, draw_faces(&shared), &mine);
    uint64_t digest = trial->digest;
    *sites_in_place += trial->sites_in_place;
    OK(comm_halo_free(trial->halo));
    OK(comm_grid_free(trial->grid));
    if (trial->arena_is_ours)
        free(trial->arena);
    else
        OK(comm_memory_free(comm, trial->arena));
    for (int f = 0; f < scenario->plan.field_count; f++)
        free((void *)trial->arrays[f].layout.places);
    free(trial);
    return digest;
}

static void draw_ways(scenario_t *scenario, uint64_t *random)
{
    bool in_place = scenario->plan.ghosts == COMM_GHOSTS_IN_PLACE;
    scenario->plan.tune = random_below(random, 16) == 0;
    for (int d = 0; d < scenario->ndim; d++) {
        comm_way_t way = random_below(random, 2) ? COMM_WAY_LEND : (comm_way_t)random_below(random, 5);
        scenario->plan.ways[d] = way == COMM_WAY_LEND && !in_place ? COMM_WAY_ANY : way;
    }
}

enum { PLAIN, IN_PLACE, LAYOUTS };

/* Returns how many ghosts this rank read in place. */
static uint64_t play_seeds(comm_t *comm, uint64_t first, uint64_t count, unsigned kind)
{
    uint64_t sites_in_place = 0;
    for (uint64_t seed = first; seed < first + count; seed++) {
        scenario_t scenario = draw_scenario(seed, comm_size(comm));
        if (kind & LAYOUTS)
            draw_layouts(&scenario);
        if (kind & IN_PLACE) {
            scenario.plan.ghosts = COMM_GHOSTS_IN_PLACE;
            scenario.plan.send_buffers = scenario.plan.reversible = false;
        }
        uint64_t random = seed * 3;
        draw_ways(&scenario, &random);
        uint64_t digest = play(comm, &scenario, &sites_in_place);
        if (seed % 2)
            continue;
        scenario.plan.schedule = (comm_schedule_t)(scenario.plan.schedule % 4 + 1);
        for (int d = 0; d < scenario.ndim; d++)
            scenario.grid.loopback[d] = !scenario.grid.loopback[d];
        draw_ways(&scenario, &random);
        bool has_threads = comm_size(comm) <= 4 && random_below(&random, 2);
        pool_t *pool = has_threads ? pool_lend(comm, 2 + random_below(&random, 4), seed % 4) : NULL;
        CHECK(play(comm, &scenario, &sites_in_place) == digest,
              "seed %llu: other routes, ways, threads and another schedule give other bits", (unsigned long long)seed);
        pool_take_back(pool);
    }
    return sites_in_place;
}

/* Each rank count has seeds of its own, and about as much work. */
CONFORMANCE(halo, random_plans)
{
    play_seeds(comm, 1000 * (uint64_t)comm_size(comm), 160 / (uint64_t)comm_size(comm) + 2, PLAIN);
}

CONFORMANCE(halo, random_plans_in_place)
{
    uint64_t lent =
        play_seeds(comm, 1000 * (uint64_t)comm_size(comm) + 500, 80 / (uint64_t)comm_size(comm) + 4, IN_PLACE);
    OK(comm_allreduce(comm, &lent, 1, COMM_UINT64, COMM_SUM));
    CHECK(lent > 0 || !plans_can_lend(comm), "no ghost was in place");
}

CONFORMANCE(halo, many_random_plans, .slow = true)
{
    play_seeds(comm, 1000000 * (uint64_t)comm_size(comm), 3000, PLAIN);
    play_seeds(comm, 1000000 * (uint64_t)comm_size(comm) + 500000, 3000, IN_PLACE);
}

CONFORMANCE(halo, random_layouts)
{
    play_seeds(comm, 1000 * (uint64_t)comm_size(comm) + 200, 40 / (uint64_t)comm_size(comm) + 1, LAYOUTS);
    play_seeds(comm, 1000 * (uint64_t)comm_size(comm) + 700, 6 / (uint64_t)comm_size(comm), LAYOUTS | IN_PLACE);
}

CONFORMANCE(halo, many_random_layouts, .slow = true)
{
    play_seeds(comm, 1000000 * (uint64_t)comm_size(comm) + 200000, 1000 / (uint64_t)comm_size(comm), LAYOUTS);
    play_seeds(comm, 1000000 * (uint64_t)comm_size(comm) + 700000, 100 / (uint64_t)comm_size(comm), LAYOUTS | IN_PLACE);
}
