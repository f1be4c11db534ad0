#include "moving_model.h"

#include <stdlib.h>

enum { MOST_NUMBERS = 12 };

#define UNTOUCHED 77.0

int choose(trial_t *trial, int count)
{
    return random_below(&trial->shared, count);
}

int choose_alone(trial_t *trial, int count)
{
    return random_below(&trial->own, count);
}

bool has_parity(comm_parity_t parity, const int *x, int ndim)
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

trial_t draw_trial(comm_t *comm, uint64_t seed, const other_memory_t *memory)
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

bool wrap_site(const trial_t *trial, int *x, int *turns)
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

void allocate_memory(const trial_t *trial, array_t *array)
{
    size_t bytes = array->count * number_bytes(trial) + 1;
    array->memory = array->is_other ? trial->memory->allocate(trial->comm, bytes) : malloc(bytes);
}

void release_memory(const trial_t *trial, const array_t *array, void *memory)
{
    if (array->is_other)
        trial->memory->release(trial->comm, memory);
    else
        free(memory);
}

array_t make_array(trial_t *trial, int ndim, const int *origin, const int *extent, comm_parity_t parity)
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
    allocate_memory(trial, &array);
    return array;
}

void free_array(const trial_t *trial, array_t *array)
{
    release_memory(trial, array, array->memory);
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

bool site_at(const array_t *array, int index, int *x)
{
    for (int d = 0; d < array->ndim; index /= array->extent[d++])
        x[d] = array->origin[d] + index % array->extent[d];
    return has_parity(array->parity, x, array->ndim);
}

bool holds_site(const array_t *array, const int *x)
{
    for (int d = 0; d < array->ndim; d++)
        if (x[d] < array->origin[d] || x[d] >= array->origin[d] + array->extent[d])
            return false;
    return has_parity(array->parity, x, array->ndim);
}

void put_site(const trial_t *trial, array_t *array, const int *x, source_t source, bool adds)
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

void fill_array(const trial_t *trial, array_t *array, int salt)
{
    for (size_t i = 0; i < array->count; i++)
        store(trial, array->image, i, UNTOUCHED);
    for (int site = 0, x[NDIM] = {0}; salt && site < array->sites; site++)
        if (site_at(array, site, x))
            put_site(trial, array, x, (source_t){salt, array->ndim, x, 0}, false);
    if (array->is_other)
        trial->memory->copy(trial->comm, array->memory, array->image, array->count * number_bytes(trial));
    else
        memcpy(array->memory, array->image, array->count * number_bytes(trial));
}

void check_array(const trial_t *trial, const array_t *array, const char *what)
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
