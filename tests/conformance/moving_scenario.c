/* The phases here are powers of i, and the oracle adds in the promised order, so every comparison is exact. */
#include "moving_scenario.h"

#include <stdlib.h>

enum { NDIM = 4, MOST_NUMBERS = 12, MOST_LISTED = 96, MOST_WANTED = 3 };

#define UNTOUCHED 77.0

/* What all ranks know of a trial. */
typedef struct {
    comm_t *comm;
    uint64_t seed, shared, own; /* the last two are streams of random numbers; all ranks draw alike from the first */
    const other_memory_t *memory;
    comm_grid_t *grid;
    int ndim, lattice[NDIM], origin[NDIM], local[NDIM];
    bool gives_local;
    comm_boundary_t boundary[COMM_MAX_DIMS];
    int turns[NDIM]; /* each phase is i to this power */
    comm_parity_t parity;
    bool is_float, ignores_phases;
    int numbers, batch;
} trial_t;

typedef struct {
    comm_field_t layout;
    int ndim, origin[NDIM], extent[NDIM], sites;
    comm_parity_t parity; /* of the sites that move */
    int piece;            /* numbers in a component */
    int lanes, slots;     /* in a vector; and vectors in the array, or in a half of it */
    int *places;
    size_t count; /* of numbers */
    char *image;  /* what the memory should hold */
    void *memory;
    bool is_other;
} array_t;

static int choose(trial_t *trial, int count)
{
    return random_below(&trial->shared, count);
}

static int choose_alone(trial_t *trial, int count)
{
    return random_below(&trial->own, count);
}

static bool has_parity(comm_parity_t parity, const int *x, int ndim)
{
    int sum = 0;
    for (int d = 0; d < ndim; d++)
        sum += x[d];
    return parity == COMM_BOTH_PARITIES || (sum & 1) == (parity == COMM_ODD);
}

static void choose_boundaries(trial_t *trial)
{
    static const double powers[4][2] = {{1, 0}, {0, 1}, {-1, 0}, {0, -1}};
    for (int d = 0; d < trial->ndim; d++) {
        trial->boundary[d].open = choose(trial, 6) == 0;
        trial->turns[d] = trial->boundary[d].open || choose(trial, 2) ? 0 : choose(trial, 4);
        memcpy(trial->boundary[d].phase, powers[trial->turns[d]], sizeof powers[0]);
    }
    int d = choose(trial, trial->ndim), along = choose(trial, trial->ndim);
    int shift = choose(trial, 2 * trial->lattice[along] + 1) - trial->lattice[along];
    if (d != along && !trial->boundary[d].open && !trial->boundary[along].open)
        trial->boundary[d].shift[along] = trial->parity == COMM_BOTH_PARITIES ? shift : shift / 2 * 2;
}

/* Extents are multiples of 1, 2 or 4, so that some allow vectors. */
static void choose_blocks(trial_t *trial, comm_grid_options_t *options)
{
    comm_t *comm = trial->comm;
    int rest = comm_rank(comm);
    for (int d = 0; d < trial->ndim; rest /= options->dims[d++]) {
        int unit = 1 << choose(trial, d < 2 ? 3 : 2), ranks = options->dims[d];
        for (int c = 0; c < ranks; c++) {
            int extent = unit * (1 + choose(trial, trial->ndim < NDIM ? 3 : 2));
            extent += c == ranks - 1 && trial->parity != COMM_BOTH_PARITIES && (trial->lattice[d] + extent) % 2;
            trial->origin[d] = c == rest % ranks ? trial->lattice[d] : trial->origin[d];
            trial->local[d] = c == rest % ranks ? extent : trial->local[d];
            trial->lattice[d] += extent;
        }
        options->lattice[d] = trial->lattice[d];
    }
    OK(comm_grid_create(comm, options, &trial->grid));
    trial->gives_local = choose(trial, 3);
    if (!trial->gives_local)
        OK(comm_grid_block(trial->grid, NULL, comm_rank(comm), trial->origin, trial->local));
}

static trial_t begin_trial(comm_t *comm, uint64_t seed, const other_memory_t *memory)
{
    trial_t trial = {comm, seed, seed, seed * 1000 + (uint64_t)comm_rank(comm) + 500, .memory = memory};
    trial.ndim = 1 + choose(&trial, NDIM);
    trial.parity = choose(&trial, 3) ? COMM_BOTH_PARITIES : choose(&trial, 2) ? COMM_EVEN : COMM_ODD;
    trial.is_float = choose(&trial, 2);
    trial.ignores_phases = choose(&trial, 8) == 0;
    trial.numbers = (int[]){2, 6, MOST_NUMBERS}[choose(&trial, 3)];
    trial.batch = 1 + (choose(&trial, 4) == 0);
    comm_grid_options_t options = COMM_GRID(.ndim = trial.ndim, .dims = {1, 1, 1, 1});
    for (int rest = comm_size(comm), factor = 2; rest > 1; factor += rest % factor != 0)
        if (rest % factor == 0) {
            options.dims[choose(&trial, trial.ndim)] *= factor;
            rest /= factor;
        }
    options.loopback[0] = choose(&trial, 4) == 0;
    choose_blocks(&trial, &options);
    choose_boundaries(&trial);
    return trial;
}

static size_t number_bytes(const trial_t *trial)
{
    return trial->is_float ? sizeof(float) : sizeof(double);
}

static comm_type_t type_of(const trial_t *trial)
{
    return trial->is_float ? COMM_FLOAT : COMM_DOUBLE;
}

static void choose_vectors(trial_t *trial, array_t *array)
{
    comm_field_t *layout = &array->layout;
    bool halved = layout->storage != COMM_LEXICAL, by_parity = halved || array->parity != COMM_BOTH_PARITIES;
    int kind = choose_alone(trial, 4);
    if (kind == 0 && array->extent[0] % (halved ? 4 : 2) == 0 && halved == by_parity)
        array->lanes = layout->simd_run = 2;
    for (int d = layout->simd_run ? 1 : 0; kind <= 1 && d < array->ndim; d++)
        if (array->extent[d] % (by_parity ? 4 : 2) == 0 && choose_alone(trial, 3))
            array->lanes *= layout->simd[d] = 2;
}

static void choose_table(trial_t *trial, array_t *array)
{
    int vectors = array->sites / array->lanes;
    array->slots = array->layout.place_count = vectors + choose_alone(trial, 3);
    int *places = conformance_allocate(trial->comm, (size_t)array->slots * sizeof *places);
    for (int i = 0; i < array->slots; i++) {
        int other = choose_alone(trial, i + 1);
        places[i] = places[other];
        places[other] = i;
    }
    array->layout.places = array->places = places;
}

static void allocate(const trial_t *trial, array_t *array)
{
    size_t bytes = array->count * number_bytes(trial) + 1;
    array->memory = array->is_other ? trial->memory->allocate(trial->comm, bytes) : malloc(bytes);
}

static void release(const trial_t *trial, const array_t *array, void *memory)
{
    if (array->is_other)
        trial->memory->release(trial->comm, memory);
    else
        free(memory);
}

/* Each rank chooses its own layouts. */
static array_t make_array(trial_t *trial, int ndim, const int *origin, const int *extent, comm_parity_t parity)
{
    array_t array = {.ndim = ndim, .sites = 1, .parity = parity, .lanes = 1};
    for (int d = 0; d < ndim; d++) {
        array.origin[d] = origin[d];
        array.sites *= array.extent[d] = extent[d];
    }
    do
        array.piece = choose_alone(trial, 2) ? trial->numbers : 1 + choose_alone(trial, 4);
    while (trial->numbers % array.piece);
    array.layout = COMM_FIELD(.site_bytes = (size_t)trial->numbers * number_bytes(trial), .type = type_of(trial),
                              .component_bytes = (size_t)array.piece * number_bytes(trial), .batch = trial->batch,
                              .ignores_phases = trial->ignores_phases,
                              .storage = (comm_storage_t)choose_alone(trial, parity == COMM_BOTH_PARITIES ? 2 : 3));
    choose_vectors(trial, &array);
    int vectors = array.sites / array.lanes;
    array.slots = array.layout.storage == COMM_LEXICAL ? vectors : (vectors + 1) / 2;
    if (choose_alone(trial, 4) == 0)
        choose_table(trial, &array);
    int halves = array.layout.storage == COMM_EVEN_ODD && !array.places ? 2 : 1;
    array.count = (size_t)(trial->batch * halves * array.slots * array.lanes) * (size_t)trial->numbers;
    array.image = conformance_allocate(trial->comm, array.count * number_bytes(trial) + 1);
    array.is_other = trial->memory && choose_alone(trial, 3);
    allocate(trial, &array);
    return array;
}

static void free_array(const trial_t *trial, array_t *array)
{
    release(trial, array, array->memory);
    free(array->image);
    free(array->places);
}

/* Where number `n` of the site at global coordinates `x` lies, as halo.h describes it. */
static size_t index_of(const trial_t *trial, const array_t *array, const int *x, int member, int n)
{
    const comm_t *comm = trial->comm;
    const comm_field_t *layout = &array->layout;
    int vector = 0, lane = 0;
    for (int d = array->ndim - 1; d >= 0; d--) {
        int at = x[d] - array->origin[d], lanes = d == 0 && layout->simd_run ? 2 : layout->simd[d] ? 2 : 1;
        int width = array->extent[d] / lanes;
        CHECK(width > 0, "the array has no sites");
        int v = at % width, l = at / width;
        if (d == 0 && layout->simd_run) {
            v = layout->storage == COMM_LEXICAL ? at / 2 : at / 4 * 2 + at % 2;
            l = layout->storage == COMM_LEXICAL ? at % 2 : at / 2 % 2;
        }
        vector = vector * width + v;
        lane = lane * lanes + l;
    }
    int slot = array->places ? array->places[vector] : layout->storage == COMM_LEXICAL ? vector : vector / 2;
    int outer = member, components = trial->numbers / array->piece, c = n / array->piece;
    if (layout->storage == COMM_EVEN_ODD && !array->places)
        outer = 2 * member + has_parity(COMM_ODD, x, array->ndim);
    int piece = array->lanes > 1 ? ((outer * array->slots + slot) * components + c) * array->lanes + lane
                                 : (outer * components + c) * array->slots + slot;
    return (size_t)piece * (size_t)array->piece + (size_t)(n % array->piece);
}

static double load(const trial_t *trial, const void *numbers, size_t i)
{
    return trial->is_float ? ((const float *)numbers)[i] : ((const double *)numbers)[i];
}

static void store(const trial_t *trial, void *numbers, size_t i, double value)
{
    if (trial->is_float)
        ((float *)numbers)[i] = (float)value;
    else
        ((double *)numbers)[i] = value;
}

/* Sets `x` to the global coordinates of the array's site `index`. Returns whether that site moves. */
static bool site_at(const array_t *array, int index, int *x)
{
    for (int d = 0; d < array->ndim; index /= array->extent[d++])
        x[d] = array->origin[d] + index % array->extent[d];
    return has_parity(array->parity, x, array->ndim);
}

static bool holds(const array_t *array, const int *x)
{
    for (int d = 0; d < array->ndim; d++)
        if (x[d] < array->origin[d] || x[d] >= array->origin[d] + array->extent[d])
            return false;
    return has_parity(array->parity, x, array->ndim);
}

/* The sites of a field, each a function of its coordinates and of `salt`. */
typedef struct {
    int salt, ndim;
    const int *x;
    int turns; /* the site is multiplied by i so often */
} source_t;

/* Sets or adds to a site of the image. */
static void put(const trial_t *trial, array_t *array, const int *x, source_t source, bool adds)
{
    uint64_t state = (uint64_t)source.salt;
    for (int d = 0; d < source.ndim; d++)
        state = state * 1009 + (uint64_t)source.x[d];
    state = next_random(&state);
    for (int member = 0; member < trial->batch; member++)
        for (int n = 0; n < trial->numbers; n += 2) {
            double z[2];
            for (int part = 0; part < 2; part++) {
                z[part] = (double)(int64_t)next_random(&state) / 0x1p63;
                z[part] = trial->is_float ? (float)z[part] : z[part];
            }
            for (int turn = 0; !trial->ignores_phases && turn < (source.turns & 3); turn++)
                memcpy(z, (double[]){-z[1], z[0]}, sizeof z);
            for (int part = 0; part < 2; part++) {
                size_t i = index_of(trial, array, x, member, n + part);
                store(trial, array->image, i, z[part] + (adds ? load(trial, array->image, i) : 0));
            }
        }
}

/* With a salt of 0, no site is written. */
static void fill(const trial_t *trial, array_t *array, int salt)
{
    for (size_t i = 0; i < array->count; i++)
        store(trial, array->image, i, UNTOUCHED);
    for (int site = 0, x[NDIM] = {0}; salt && site < array->sites; site++)
        if (site_at(array, site, x))
            put(trial, array, x, (source_t){salt, array->ndim, x, 0}, false);
    if (array->is_other)
        trial->memory->copy(trial->comm, array->memory, array->image, array->count * number_bytes(trial));
    else
        memcpy(array->memory, array->image, array->count * number_bytes(trial));
}

static void compare(const trial_t *trial, const array_t *array, const char *what)
{
    comm_t *comm = trial->comm;
    void *found = conformance_allocate(comm, array->count * number_bytes(trial) + 1);
    if (array->is_other)
        trial->memory->copy(comm, found, array->memory, array->count * number_bytes(trial));
    else
        memcpy(found, array->memory, array->count * number_bytes(trial));
    for (size_t i = 0; i < array->count; i++)
        CHECK(load(trial, found, i) == load(trial, array->image, i), "seed %d, %s: number %zu is %g, not %g",
              (int)trial->seed, what, i, load(trial, found, i), load(trial, array->image, i));
    free(found);
}

/* The start is done with the sources, so they are then overwritten. */
static void run(const trial_t *trial, comm_request_t *request, array_t *sources, int count)
{
    comm_t *comm = trial->comm;
    OK(comm_start(request));
    for (int i = 0; i < count; i++)
        fill(trial, &sources[i], 0);
    OK(comm_wait(request));
}

/* The first `held` arrays are the sources of `forward`. */
static void rebind(const trial_t *trial, comm_request_t *forward, comm_request_t *back, array_t *arrays, int held,
                   int wanted)
{
    comm_t *comm = trial->comm;
    void *fresh[1 + MOST_WANTED], *old[1 + MOST_WANTED];
    for (int i = 0; i < held + wanted; i++) {
        old[i] = arrays[i].memory;
        allocate(trial, &arrays[i]);
        fresh[i] = arrays[i].memory;
    }
    OK(comm_request_rebind_fields(forward, fresh, held, fresh + held, wanted));
    OK(comm_request_rebind_fields(back, fresh + held, wanted, NULL, 0));
    OK(comm_request_rebind_fields(back, NULL, 0, fresh, held));
    for (int i = 0; i < held + wanted; i++)
        release(trial, &arrays[i], old[i]);
}

static void end_trial(trial_t *trial, comm_request_t *forward, comm_request_t *back, array_t *arrays, int count)
{
    comm_t *comm = trial->comm;
    OK(comm_request_free(forward));
    OK(comm_request_free(back));
    OK(comm_grid_free(trial->grid));
    for (int i = 0; i < count; i++)
        free_array(trial, &arrays[i]);
}

/* Steps `x` into the lattice one boundary at a time, and counts its phase. Returns false beyond an open edge. */
static bool wrap(const trial_t *trial, int *x, int *turns)
{
    *turns = 0;
    for (int d = 0; d < trial->ndim; d++) {
        int side = x[d] < 0 ? -1 : x[d] >= trial->lattice[d];
        if (!side)
            continue;
        if (trial->boundary[d].open)
            return false;
        x[d] -= side * trial->lattice[d];
        for (int along = 0; along < trial->ndim; along++)
            x[along] += side * trial->boundary[d].shift[along];
        *turns += side * trial->turns[d];
        d = -1;
    }
    return true;
}

/* Sets each site of `to` that a shift by `sign` times the displacement writes. */
static void expect_shift(const trial_t *trial, array_t *to, const int *displacement, int sign, int salt)
{
    for (int site = 0; site < to->sites; site++) {
        int x[NDIM] = {0}, y[NDIM] = {0}, turns;
        bool moves = site_at(to, site, x);
        for (int d = 0; d < trial->ndim; d++)
            y[d] = x[d] + sign * displacement[d];
        if (moves && wrap(trial, y, &turns))
            put(trial, to, x, (source_t){salt, trial->ndim, y, turns}, false);
    }
}

void try_random_shift(comm_t *comm, uint64_t seed, const other_memory_t *memory)
{
    trial_t trial = begin_trial(comm, seed, memory);
    comm_shift_options_t options = COMM_SHIFT(.parity = trial.parity);
    for (int d = 0; d < trial.ndim; d++) {
        int reach = trial.boundary[d].open || choose(&trial, 2) ? 1 : 3 * trial.lattice[d];
        options.displacement[d] = choose(&trial, 2 * reach + 1) - reach;
        options.local[d] = trial.gives_local ? trial.local[d] : 0;
    }
    memcpy(options.boundary, trial.boundary, sizeof options.boundary);
    comm_parity_t source_parity = trial.parity;
    if (trial.parity != COMM_BOTH_PARITIES && has_parity(COMM_ODD, options.displacement, trial.ndim))
        source_parity = trial.parity == COMM_EVEN ? COMM_ODD : COMM_EVEN;
    bool has_one_layout = choose_alone(&trial, 2);
    uint64_t before = trial.own;
    array_t arrays[2], *from = &arrays[0], *to = &arrays[1];
    *from = make_array(&trial, trial.ndim, trial.origin, trial.local, source_parity);
    trial.own = has_one_layout ? before : trial.own;
    *to = make_array(&trial, trial.ndim, trial.origin, trial.local, trial.parity);
    options.layout = &from->layout;
    options.to_layout = has_one_layout ? NULL : &to->layout;
    comm_request_t *forward = NULL, *back = NULL;
    OK(comm_declare_shift(trial.grid, &options, from->memory, to->memory, &forward, &back));
    for (int salt = 1; salt <= 3; salt++) {
        for (int sign = 1; sign >= -1; sign -= 2) {
            array_t *source = sign > 0 ? from : to, *target = sign > 0 ? to : from;
            fill(&trial, source, salt);
            fill(&trial, target, 0);
            run(&trial, sign > 0 ? forward : back, source, 1);
            expect_shift(&trial, target, options.displacement, sign, salt);
            compare(&trial, target, sign > 0 ? "forward" : "back");
        }
        rebind(&trial, forward, back, arrays, 1, 1);
    }
    end_trial(&trial, forward, back, arrays, 2);
}

/* Any rank's list. Some are empty, and most have repeats and sites outside the lattice. Returns its length. */
static int list_of(const trial_t *trial, int rank, int *sites)
{
    uint64_t state = trial->seed * 77 + (uint64_t)rank;
    int count = random_below(&state, 5) ? 4 + 4 * random_below(&state, MOST_LISTED / 4) : 0, ndim = trial->ndim;
    for (int i = 0; i < count; i++) {
        int *x = &sites[i * ndim], laps = random_below(&state, 4) ? 0 : 2;
        for (int d = 0; d < ndim; d++)
            x[d] = random_below(&state, (2 * laps + 1) * trial->lattice[d]) - laps * trial->lattice[d];
        x[0] += !has_parity(trial->parity, x, ndim);
        if (i && random_below(&state, 3) == 0)
            memcpy(x, &sites[random_below(&state, i) * ndim], (size_t)ndim * sizeof *x);
    }
    return count;
}

static void check_gather(const trial_t *trial, comm_request_t *forward, array_t *from, array_t *to, int salt)
{
    int sites[MOST_LISTED * NDIM] = {0}, count = list_of(trial, comm_rank(trial->comm), sites), turns;
    fill(trial, from, salt);
    fill(trial, to, 0);
    run(trial, forward, from, 1);
    for (int i = 0; i < count; i++)
        if (wrap(trial, &sites[i * trial->ndim], &turns))
            put(trial, to, &i, (source_t){salt, trial->ndim, &sites[i * trial->ndim], turns}, false);
    compare(trial, to, "forward");
}

static void check_additions(const trial_t *trial, comm_request_t *back, array_t *from, array_t *to, int salt)
{
    fill(trial, from, salt);
    fill(trial, to, 10 * salt + comm_rank(trial->comm));
    run(trial, back, to, 1);
    for (int rank = 0; rank < comm_size(trial->comm); rank++) {
        int sites[MOST_LISTED * NDIM] = {0}, count = list_of(trial, rank, sites), turns;
        for (int i = 0; i < count; i++)
            if (wrap(trial, &sites[i * trial->ndim], &turns) && holds(from, &sites[i * trial->ndim]))
                put(trial, from, &sites[i * trial->ndim], (source_t){10 * salt + rank, 1, &i, -turns}, true);
    }
    compare(trial, from, "back");
}

void try_random_gather(comm_t *comm, uint64_t seed, const other_memory_t *memory)
{
    trial_t trial = begin_trial(comm, seed, memory);
    int sites[MOST_LISTED * NDIM] = {0}, count = list_of(&trial, comm_rank(comm), sites);
    array_t arrays[2], *from = &arrays[0], *to = &arrays[1];
    *from = make_array(&trial, trial.ndim, trial.origin, trial.local, trial.parity);
    *to = make_array(&trial, 1, (int[]){0}, &count, COMM_BOTH_PARITIES);
    comm_gather_sites_options_t options = COMM_GATHER_SITES(.sites = sites, .count = count, .layout = &from->layout,
                                                            .to_layout = &to->layout, .parity = trial.parity);
    for (int d = 0; trial.gives_local && d < trial.ndim; d++)
        options.local[d] = trial.local[d];
    memcpy(options.boundary, trial.boundary, sizeof options.boundary);
    comm_request_t *forward = NULL, *back = NULL;
    OK(comm_declare_gather_sites(trial.grid, &options, from->memory, to->memory, &forward, &back));
    memset(sites, 0, sizeof sites);
    for (int salt = 1; salt <= 3; salt++) {
        check_gather(&trial, forward, from, to, salt);
        check_additions(&trial, back, from, to, salt);
        rebind(&trial, forward, back, arrays, 1, 1);
    }
    end_trial(&trial, forward, back, arrays, 2);
}

/* The boxes that any rank wants, which may overlap. Returns how many they are. */
static int boxes_of(const trial_t *trial, int rank, array_t *boxes)
{
    uint64_t state = trial->seed * 99 + (uint64_t)rank;
    int count = random_below(&state, MOST_WANTED + 1);
    for (int i = 0; i < count; i++) {
        boxes[i] = (array_t){.ndim = trial->ndim, .sites = 1, .parity = trial->parity};
        for (int d = 0; d < trial->ndim; d++) {
            boxes[i].extent[d] = 1 + random_below(&state, trial->lattice[d] < 8 ? trial->lattice[d] : 8);
            boxes[i].origin[d] = random_below(&state, trial->lattice[d] - boxes[i].extent[d] + 1);
            boxes[i].sites *= boxes[i].extent[d];
        }
    }
    return count;
}

static void check_copies(const trial_t *trial, comm_request_t *forward, array_t *arrays, int wanted, int salt)
{
    for (int i = 0; i <= wanted; i++)
        fill(trial, &arrays[i], i ? 0 : salt);
    run(trial, forward, arrays, 1);
    for (int i = 1; i <= wanted; i++) {
        expect_shift(trial, &arrays[i], (int[NDIM]){0}, 1, salt);
        compare(trial, &arrays[i], "forward");
    }
}

static void check_sums(const trial_t *trial, comm_request_t *back, array_t *arrays, int wanted, int salt)
{
    for (int i = 0; i <= wanted; i++)
        fill(trial, &arrays[i], i ? 10 * (salt + comm_rank(trial->comm)) + i : salt);
    run(trial, back, arrays + 1, wanted);
    for (int rank = 0; rank < comm_size(trial->comm); rank++) {
        array_t boxes[MOST_WANTED];
        for (int i = 0, count = boxes_of(trial, rank, boxes); i < count; i++)
            for (int site = 0, x[NDIM] = {0}; site < boxes[i].sites; site++)
                if (site_at(&boxes[i], site, x) && holds(arrays, x))
                    put(trial, arrays, x, (source_t){10 * (salt + rank) + i + 1, trial->ndim, x, 0}, true);
    }
    compare(trial, arrays, "back");
}

void try_random_redistribution(comm_t *comm, uint64_t seed, const other_memory_t *memory)
{
    trial_t trial = begin_trial(comm, seed, memory);
    array_t arrays[1 + MOST_WANTED], boxes[MOST_WANTED];
    comm_piece_t pieces[1 + MOST_WANTED];
    int wanted = boxes_of(&trial, comm_rank(comm), boxes);
    CHECK(wanted >= 0 && wanted <= MOST_WANTED, "%d boxes", wanted);
    arrays[0] = make_array(&trial, trial.ndim, trial.origin, trial.local, trial.parity);
    for (int i = 0; i < wanted; i++)
        arrays[1 + i] = make_array(&trial, trial.ndim, boxes[i].origin, boxes[i].extent, trial.parity);
    for (int i = 0; i <= wanted; i++) {
        pieces[i] = COMM_PIECE(.base = arrays[i].memory, .layout = &arrays[i].layout);
        memcpy(pieces[i].origin, arrays[i].origin, sizeof arrays[i].origin);
        memcpy(pieces[i].extent, arrays[i].extent, sizeof arrays[i].extent);
    }
    comm_redistribution_options_t options =
        COMM_REDISTRIBUTION(.ndim = trial.ndim, .site_bytes = arrays[0].layout.site_bytes, .type = type_of(&trial),
                            .parity = trial.parity, .repeats = true, .held = pieces, .held_count = 1,
                            .wanted = pieces + 1, .wanted_count = wanted);
    memcpy(options.lattice, trial.lattice, sizeof trial.lattice);
    comm_request_t *forward = NULL, *back = NULL;
    OK(comm_declare_redistribution(comm, &options, &forward, &back));
    for (int salt = 1; salt <= 2; salt++) {
        check_copies(&trial, forward, arrays, wanted, salt);
        check_sums(&trial, back, arrays, wanted, salt);
        rebind(&trial, forward, back, arrays, 1, wanted);
    }
    end_trial(&trial, forward, back, arrays, 1 + wanted);
}
