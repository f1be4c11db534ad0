#include "halo_scenario.h"

#include "core/shared.h"
#include "message/deferred_delivery.h"

#include <math.h>
#include <stdlib.h>

enum { MOST_PADDED_SITES = 900 };

static bool one_in(uint64_t *random, int count)
{
    return random_below(random, count) == 0;
}

/* Extents are 1 to `longest`, and the last coordinate takes what is left. */
static int extent_at(const scenario_t *scenario, int d, int coordinate)
{
    uint64_t random = scenario->seed * 4099 + (uint64_t)(coordinate * COMM_MAX_DIMS + d);
    return scenario->scale[d] * (1 + random_below(&random, scenario->ndim <= 3 ? 4 : scenario->ndim == 4 ? 3 : 2));
}

box_t block_of(const scenario_t *scenario, const int *coords)
{
    box_t block = {{0}, {0}};
    for (int d = 0; d < scenario->ndim; d++) {
        for (int c = 0; c < coords[d]; c++)
            block.low[d] += extent_at(scenario, d, c);
        bool last = coords[d] == scenario->grid.dims[d] - 1;
        block.extent[d] = last ? scenario->lattice[d] - block.low[d] : extent_at(scenario, d, coords[d]);
    }
    return block;
}

static void draw_grid(scenario_t *scenario, uint64_t *random, int ranks)
{
    int ndim = scenario->ndim = 1 + random_below(random, one_in(random, 8) ? 6 : 4);
    scenario->grid = COMM_GRID(.ndim = ndim, .order = one_in(random, 2) ? COMM_X_FASTEST : COMM_T_FASTEST);
    for (int d = 0; d < ndim; d++) {
        scenario->grid.dims[d] = scenario->scale[d] = 1;
        scenario->grid.loopback[d] = one_in(random, 3);
        scenario->open[d] = one_in(random, 6);
        *(one_in(random, 2) ? &scenario->grid.open[d] : &scenario->plan.boundary[d].open) = scenario->open[d];
    }
    for (int factor = 2; ranks > 1; factor++)
        for (; ranks % factor == 0; ranks /= factor)
            scenario->grid.dims[random_below(random, ndim)] *= factor;
    for (int d = 0; d < ndim; d++)
        for (int c = 0; c < scenario->grid.dims[d]; c++)
            scenario->lattice[d] += extent_at(scenario, d, c);
}

static void draw_depths(scenario_t *scenario, uint64_t *random)
{
    int ndim = scenario->ndim, first = random_below(random, ndim), sites = 1;
    for (int i = 0; i < ndim; i++) {
        int d = (first + i) % ndim, *depths = scenario->plan.depths[d];
        int limit = sites * pow(4, ndim - i) > MOST_PADDED_SITES ? 2 : ndim <= 2 ? 7 : 4;
        depths[0] = random_below(random, limit);
        depths[1] = one_in(random, 2) ? depths[0] : random_below(random, limit);
        if (i == 0 && depths[0] + depths[1] == 0)
            depths[random_below(random, 2)] = 1;
        sites *= 2 + depths[0] + depths[1];
    }
    scenario->plan.corners = 1 + random_below(random, one_in(random, 2) ? ndim : COMM_ALL_CORNERS);
    scenario->plan.corners -= scenario->plan.corners == 1;
}

static void draw_boundaries(scenario_t *scenario, uint64_t *random, bool by_parity)
{
    static const double phases[][2] = {{-1, 0}, {-1, 0}, {0, 1}, {0.6, -0.8}};
    int along = random_below(random, scenario->ndim);
    bool shifts = !scenario->open[along] && one_in(random, 2), has_phases = one_in(random, 2);
    for (int d = 0; d < scenario->ndim; d++) {
        comm_boundary_t *boundary = &scenario->plan.boundary[d];
        if (scenario->open[d])
            continue;
        if (has_phases && one_in(random, 2)) {
            int choice = random_below(random, 4);
            memcpy(boundary->phase, phases[choice], sizeof boundary->phase);
            scenario->rounds_phases |= choice == 3;
        }
        if (shifts && d != along && !one_in(random, 3))
            boundary->shift[along] = random_below(random, 2 * scenario->lattice[along] + 1) - scenario->lattice[along];
        if (by_parity && (scenario->lattice[d] + boundary->shift[along]) % 2)
            scenario->lattice[d]++;
    }
}

static comm_field_t draw_field(const scenario_t *scenario, uint64_t *random, bool by_parity, bool lossy)
{
    comm_field_t field = COMM_FIELD(.batch = one_in(random, 4) ? 2 : 1, .ignores_phases = one_in(random, 4));
    bool raw = field.ignores_phases && !scenario->plan.reversible && one_in(random, 2);
    field.type = raw ? COMM_BYTE : one_in(random, 2) ? COMM_FLOAT : COMM_DOUBLE;
    field.wire = raw || !lossy ? COMM_WIRE_EXACT : (comm_wire_t)random_below(random, 3);
    if (by_parity)
        field.storage = (comm_storage_t)random_below(random, scenario->plan.parity == COMM_BOTH_PARITIES ? 2 : 3);
    int numbers = field.ignores_phases ? 1 + random_below(random, MOST_NUMBERS) : 2 + 2 * random_below(random, 3);
    int together = 1 + random_below(random, numbers);
    field.site_bytes = (size_t)numbers * number_bytes(&field);
    field.component_bytes = (size_t)(numbers % together ? numbers : together) * number_bytes(&field);
    return field;
}

scenario_t draw_scenario(uint64_t seed, int ranks)
{
    scenario_t scenario = {.seed = seed, .plan = COMM_HALO(.name = "drawn")};
    comm_halo_options_t *plan = &scenario.plan;
    uint64_t random = seed;
    bool by_parity = one_in(&random, 2), lossy = one_in(&random, 3);
    draw_grid(&scenario, &random, ranks);
    draw_depths(&scenario, &random);
    draw_boundaries(&scenario, &random, by_parity);
    plan->parity = by_parity ? (comm_parity_t)random_below(&random, 3) : COMM_BOTH_PARITIES;
    plan->ghosts = one_in(&random, 4) ? COMM_GHOSTS_ALTERNATING : (comm_ghosts_t)random_below(&random, 4);
    plan->schedule = (comm_schedule_t)(1 + random_below(&random, 4));
    plan->send_buffers = plan->ghosts != COMM_GHOSTS_BORDER && one_in(&random, 4);
    plan->reversible = !plan->send_buffers && one_in(&random, 2);
    plan->field_count = one_in(&random, 2) ? 1 : 1 + random_below(&random, MOST_FIELDS);
    for (int f = 0; f < plan->field_count; f++)
        scenario.fields[f] = draw_field(&scenario, &random, by_parity, lossy);
    return scenario;
}

static void draw_lanes(scenario_t *scenario, uint64_t *random, const int *lanes, comm_field_t *field)
{
    for (int d = 0; d < scenario->ndim; d++)
        field->simd[d] = one_in(random, 6) ? 1 : lanes[d] == 4 && one_in(random, 4) ? 2 : lanes[d];
    if (one_in(random, 3) && (field->storage != COMM_LEXICAL || scenario->plan.parity == COMM_BOTH_PARITIES)) {
        field->simd_run = field->simd[0];
        field->simd[0] = 0;
    }
}

void draw_layouts(scenario_t *scenario)
{
    static const int choices[] = {2, 2, 2, 3, 4};
    uint64_t random = scenario->seed * 7;
    bool by_parity = scenario->plan.parity != COMM_BOTH_PARITIES;
    for (int f = 0; f < scenario->plan.field_count; f++)
        by_parity |= scenario->fields[f].storage != COMM_LEXICAL;
    int ndim = scenario->ndim, lanes[COMM_MAX_DIMS] = {0}, room = ndim <= 3 ? 64 : ndim == 4 ? 16 : 4;
    for (int i = 0, first = random_below(&random, ndim); i < ndim; i++) {
        int d = (first + i) % ndim, count = choices[random_below(&random, 5)], scale = by_parity ? 2 * count : count;
        if (scale > room || one_in(&random, 5))
            continue;
        lanes[d] = count;
        room /= scale;
        scenario->lattice[d] *= scenario->scale[d] = scale;
        for (int along = 0; along < ndim && by_parity; along++)
            scenario->plan.boundary[d].shift[along] -= scenario->plan.boundary[d].shift[along] % 2;
    }
    for (int f = 0; f < scenario->plan.field_count; f++) {
        int kind = random_below(&random, 8);
        scenario->has_table[f] = kind < 3;
        if (kind > 1 && (kind < 7 || f == 0))
            draw_lanes(scenario, &random, lanes, &scenario->fields[f]);
    }
}

box_t region_box(const scenario_t *scenario, const box_t *block, unsigned region)
{
    box_t box = {{0}, {0}};
    for (int d = 0; d < scenario->ndim; d++) {
        bool below = region & COMM_FACE(d, -1), above = region & COMM_FACE(d, +1);
        box.low[d] = below ? -scenario->plan.depths[d][0] : above ? block->extent[d] : 0;
        box.extent[d] = below || above ? scenario->plan.depths[d][above] : block->extent[d];
    }
    return box;
}

box_t padded_box(const scenario_t *scenario, const box_t *block)
{
    box_t box = *block;
    for (int d = 0; d < scenario->ndim; d++) {
        box.low[d] = -scenario->plan.depths[d][0];
        box.extent[d] += scenario->plan.depths[d][1] - box.low[d];
    }
    return box;
}

static int lanes_along(const comm_field_t *field, int d)
{
    return d == 0 && field->simd_run ? field->simd_run : field->simd[d] ? field->simd[d] : 1;
}

static bool has_vectors(const comm_field_t *field)
{
    static const int none[COMM_MAX_DIMS];
    return field->simd_run || memcmp(field->simd, none, sizeof none) != 0;
}

int count_slots(const comm_field_t *field)
{
    int slots = field->batch;
    for (int d = 0; d < COMM_MAX_DIMS; d++)
        slots *= lanes_along(field, d);
    return slots;
}

box_t vectors_of(const scenario_t *scenario, const comm_field_t *field, const box_t *block, box_t sites)
{
    for (int d = 0; d < scenario->ndim; d++) {
        int low = sites.low[d], high = low + sites.extent[d], lanes = lanes_along(field, d);
        if (d == 0 && field->simd_run > 1) {
            int parities = field->storage == COMM_LEXICAL ? 1 : 2;
            low = parities * (int)floor((double)low / (parities * lanes));
            high = parities * (int)ceil((double)high / (parities * lanes));
        } else {
            int other_nodes = block->extent[d] - block->extent[d] / lanes;
            low -= low > 0 ? other_nodes : 0;
            high -= high > 0 ? other_nodes : 0;
        }
        sites.low[d] = low;
        sites.extent[d] = high - low;
    }
    return sites;
}

bool site_in_slot(const scenario_t *scenario, const comm_field_t *field, const box_t *block, const int *vector,
                  int slot, int *x)
{
    bool is_within = true;
    slot /= field->batch;
    for (int d = 0; d < scenario->ndim; slot /= lanes_along(field, d++)) {
        int lanes = lanes_along(field, d), lane = slot % lanes, odd = vector[d] & 1;
        if (d > 0 || !field->simd_run)
            x[d] = vector[d] + lane * (block->extent[d] / lanes);
        else
            x[d] =
                field->storage == COMM_LEXICAL ? vector[d] * lanes + lane : (vector[d] - odd) * lanes + 2 * lane + odd;
        is_within &= x[d] >= -scenario->plan.depths[d][0] && x[d] < block->extent[d] + scenario->plan.depths[d][1];
    }
    return is_within;
}

bool next_site(const scenario_t *scenario, const box_t *box, int *x)
{
    for (int d = 0; d < scenario->ndim; d++) {
        if (++x[d] < box->low[d] + box->extent[d])
            return true;
        x[d] = box->low[d];
    }
    return false;
}

unsigned region_of(const scenario_t *scenario, const box_t *block, const int *x)
{
    unsigned region = 0;
    for (int d = 0; d < scenario->ndim; d++)
        if (x[d] < 0 || x[d] >= block->extent[d])
            region |= COMM_FACE(d, x[d]);
    return region;
}

bool has_region(const scenario_t *scenario, unsigned region)
{
    for (int d = 0; d < scenario->ndim; d++) {
        bool below = region & COMM_FACE(d, -1), above = region & COMM_FACE(d, +1);
        if ((below && above) || ((below || above) && scenario->plan.depths[d][above] == 0))
            return false;
    }
    return region != 0 && __builtin_popcount(region) <= (scenario->plan.corners ? scenario->plan.corners : 1);
}

int parity_of(const scenario_t *scenario, const box_t *block, const int *x)
{
    int sum = 0;
    for (int d = 0; d < scenario->ndim; d++)
        sum += block->low[d] + x[d];
    return abs(sum) % 2;
}

bool parity_moves(const scenario_t *scenario, const box_t *block, const int *x)
{
    return scenario->plan.parity != (parity_of(scenario, block, x) ? COMM_EVEN : COMM_ODD);
}

bool trace(const scenario_t *scenario, const box_t *block, const int *x, int *global, double complex *phase)
{
    *phase = 1;
    for (int d = 0; d < scenario->ndim; d++)
        global[d] = block->low[d] + x[d];
    for (int d = 0; d < scenario->ndim; d++) {
        if (global[d] >= 0 && global[d] < scenario->lattice[d])
            continue;
        if (scenario->open[d])
            return false;
        const comm_boundary_t *boundary = &scenario->plan.boundary[d];
        int way = global[d] < 0 ? -1 : +1;
        global[d] -= way * scenario->lattice[d];
        for (int along = 0; along < scenario->ndim; along++)
            global[along] += way * boundary->shift[along];
        if (boundary->phase[0] != 0 || boundary->phase[1] != 0)
            *phase *= boundary->phase[0] + way * boundary->phase[1] * I;
        d = -1; /* one step may have left any dimension outside */
    }
    return true;
}

bool plans_can_lend(const comm_t *comm)
{
    return lc_shares_memory(comm, comm_rank(comm)) && !lc_defers_delivery(comm);
}

size_t number_bytes(const comm_field_t *field)
{
    return field->type == COMM_DOUBLE ? 8 : field->type == COMM_FLOAT ? 4 : 1;
}

typedef struct {
    ptrdiff_t *stride;
    int extent;
} axis_t;

/* `random` is NULL for the dense order. */
static void lay_out(const scenario_t *scenario, array_t *array, uint64_t *random)
{
    comm_field_t *layout = &array->layout;
    axis_t axes[COMM_MAX_DIMS + 3];
    axis_t components = {&layout->component_stride, (int)(layout->site_bytes / layout->component_bytes)};
    int count = 0, sites = 1;
    if (has_vectors(layout))
        axes[count++] = components;
    for (int d = 0; d < scenario->ndim; d++) {
        sites *= array->box.extent[d];
        if (layout->storage == COMM_LEXICAL && !layout->places)
            axes[count++] = (axis_t){&layout->stride[d], array->box.extent[d]};
    }
    if (layout->storage != COMM_LEXICAL || layout->places)
        axes[count++] = (axis_t){&layout->stride[0], layout->places ? layout->place_count : (sites + 1) / 2};
    if (!has_vectors(layout))
        axes[count++] = components;
    if (layout->storage == COMM_EVEN_ODD && !layout->places)
        axes[count++] = (axis_t){&layout->parity_stride, 2};
    axes[count++] = (axis_t){&layout->batch_stride, layout->batch};

    array->bytes = layout->component_bytes * (size_t)(count_slots(layout) / layout->batch);
    while (count > 0) {
        int pick = random && one_in(random, 3) ? random_below(random, count) : 0;
        axis_t axis = axes[pick];
        memmove(&axes[pick], &axes[pick + 1], (size_t)(--count - pick) * sizeof axis);
        size_t stride = array->bytes + (random && one_in(random, 4) ? number_bytes(layout) : 0);
        bool backwards = random && one_in(random, 6);
        *axis.stride = backwards ? -(ptrdiff_t)stride : (ptrdiff_t)stride;
        array->below += backwards ? stride * (size_t)(axis.extent - 1) : 0;
        array->bytes = stride * (size_t)axis.extent;
    }
}

array_t dense_array(const scenario_t *scenario, const comm_field_t *field, box_t box)
{
    array_t array = {.box = box, .layout = *field};
    if (scenario->plan.parity != COMM_BOTH_PARITIES)
        array.layout.storage = COMM_ONE_PARITY;
    lay_out(scenario, &array, NULL);
    return array;
}

/* Shuffles runs of one length, and leaves out what the plan doesn't need. */
static void draw_table(comm_t *comm, const scenario_t *scenario, const box_t *block, array_t *array, uint64_t *random)
{
    int count = 1, run = 1 << random_below(random, 4), x[COMM_MAX_DIMS];
    for (int d = 0; d < scenario->ndim; d++)
        count *= array->box.extent[d];
    int runs = count / run + 1, *order = conformance_allocate(comm, (size_t)runs * sizeof *order);
    for (int i = 0; i < runs; i++) {
        int other = random_below(random, i + 1);
        order[i] = order[other];
        order[other] = i;
    }
    int *places = conformance_allocate(comm, (size_t)count * sizeof *places);
    box_t own = vectors_of(scenario, &array->layout, block, region_box(scenario, block, 0));
    memcpy(x, array->box.low, sizeof x);
    for (int i = 0; i < count; i++, next_site(scenario, &array->box, x)) {
        unsigned region = region_of(scenario, &own, x);
        bool is_needed = parity_moves(scenario, block, x) && (!region || has_region(scenario, region));
        places[i] = is_needed ? order[i / run] * run + i % run : -1;
        if (places[i] >= array->layout.place_count)
            array->layout.place_count = places[i] + 1;
    }
    array->layout.place_count += !array->layout.place_count;
    array->layout.places = places;
    free(order);
}

array_t draw_array(comm_t *comm, const scenario_t *scenario, int f, const box_t *block, uint64_t *random,
                   comm_field_t *described)
{
    box_t sites =
        scenario->plan.ghosts == COMM_GHOSTS_BORDER ? padded_box(scenario, block) : region_box(scenario, block, 0);
    array_t array = {.box = vectors_of(scenario, &scenario->fields[f], block, sites), .layout = scenario->fields[f]};
    if (scenario->has_table[f])
        draw_table(comm, scenario, block, &array, random);
    bool by_default = random_below(random, 2);
    lay_out(scenario, &array, by_default ? NULL : random);
    *described = by_default ? scenario->fields[f] : array.layout;
    described->places = array.layout.places;
    return array;
}

char *number_at(const scenario_t *scenario, const array_t *array, const box_t *block, const int *vector, int slot,
                int number)
{
    const comm_field_t *layout = &array->layout;
    ptrdiff_t offset = 0, index = 0, step = 1;
    for (int d = 0; d < scenario->ndim; d++) {
        offset += (vector[d] - array->box.low[d]) * layout->stride[d];
        index += (vector[d] - array->box.low[d]) * step;
        step *= array->box.extent[d];
    }
    if (layout->places)
        offset = layout->places[index] * layout->stride[0];
    else if (layout->storage != COMM_LEXICAL)
        offset = index / 2 * layout->stride[0] + parity_of(scenario, block, vector) * layout->parity_stride;
    size_t byte = (size_t)number * number_bytes(layout), lane = (size_t)(slot / layout->batch);
    return array->base + offset + (ptrdiff_t)(byte / layout->component_bytes) * layout->component_stride +
           lane * layout->component_bytes + byte % layout->component_bytes +
           slot % layout->batch * layout->batch_stride;
}
