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
    return 1 + random_below(&random, scenario->ndim <= 3 ? 4 : scenario->ndim == 4 ? 3 : 2);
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
        scenario->grid.dims[d] = 1;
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
    int count = 0, sites = 1;
    for (int d = 0; d < scenario->ndim; d++) {
        sites *= array->box.extent[d];
        if (layout->storage == COMM_LEXICAL)
            axes[count++] = (axis_t){&layout->stride[d], array->box.extent[d]};
    }
    if (layout->storage != COMM_LEXICAL)
        axes[count++] = (axis_t){&layout->stride[0], (sites + 1) / 2};
    axes[count++] = (axis_t){&layout->component_stride, (int)(layout->site_bytes / layout->component_bytes)};
    if (layout->storage == COMM_EVEN_ODD)
        axes[count++] = (axis_t){&layout->parity_stride, 2};
    axes[count++] = (axis_t){&layout->batch_stride, layout->batch};

    array->bytes = layout->component_bytes;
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

array_t dense_array(const scenario_t *scenario, const comm_field_t *field, box_t box, bool both_halves)
{
    array_t array = {.box = box, .layout = *field};
    if (!both_halves && scenario->plan.parity != COMM_BOTH_PARITIES)
        array.layout.storage = COMM_ONE_PARITY;
    lay_out(scenario, &array, NULL);
    return array;
}

array_t scrambled_array(const scenario_t *scenario, const comm_field_t *field, box_t box, uint64_t *random)
{
    array_t array = {.box = box, .layout = *field};
    lay_out(scenario, &array, random);
    return array;
}

char *number_at(const scenario_t *scenario, const array_t *array, const box_t *block, const int *x, int member,
                int number)
{
    const comm_field_t *layout = &array->layout;
    ptrdiff_t offset = 0, index = 0, step = 1;
    for (int d = 0; d < scenario->ndim; d++) {
        offset += (x[d] - array->box.low[d]) * layout->stride[d];
        index += (x[d] - array->box.low[d]) * step;
        step *= array->box.extent[d];
    }
    if (layout->storage != COMM_LEXICAL)
        offset = index / 2 * layout->stride[0] + parity_of(scenario, block, x) * layout->parity_stride;
    size_t byte = (size_t)number * number_bytes(layout);
    return array->base + offset + (ptrdiff_t)(byte / layout->component_bytes) * layout->component_stride +
           byte % layout->component_bytes + member * layout->batch_stride;
}
