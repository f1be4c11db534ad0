#include "halo_trial.h"

#include <math.h>
#include <sched.h>
#include <stdlib.h>

enum { GAP = 8 }; /* bytes between two arrays, which must stay untouched */

static int count_numbers(const comm_field_t *field)
{
    return (int)(field->site_bytes / number_bytes(field));
}

site_t invent_site(const trial_t *trial, int f, int member, int round, const int *x, double complex phase)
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

box_t region_vectors(const trial_t *trial, int f, unsigned region)
{
    return vectors_of(trial->scenario, &trial->scenario->fields[f], &trial->block,
                      region_box(trial->scenario, &trial->block, region));
}

void write_site(const trial_t *trial, const array_t *array, const int *x, int slot, site_t site)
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

void check_site(trial_t *trial, const array_t *array, const int *x, int slot, site_t site)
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

array_t ghost_array(const trial_t *trial, int f, unsigned region)
{
    const scenario_t *scenario = trial->scenario;
    if (scenario->plan.ghosts == COMM_GHOSTS_BORDER)
        return trial->arrays[f];
    array_t array = dense_array(scenario, &scenario->fields[f], region_vectors(trial, f, region));
    array.base = comm_halo_ghost(trial->halo, f, region);
    return array;
}

unsigned last_region(const trial_t *trial)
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

trial_t *begin_trial(comm_t *comm, const scenario_t *scenario, uint64_t *random)
{
    trial_t *trial = conformance_allocate(comm, sizeof *trial);
    trial->comm = comm;
    trial->scenario = scenario;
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
    return trial;
}

void end_trial(trial_t *trial)
{
    comm_t *comm = trial->comm;
    OK(comm_halo_free(trial->halo));
    OK(comm_grid_free(trial->grid));
    if (trial->arena_is_ours)
        free(trial->arena);
    else
        OK(comm_memory_free(comm, trial->arena));
    for (int f = 0; f < trial->scenario->plan.field_count; f++)
        free((void *)trial->arrays[f].layout.places);
    free(trial);
}

void end_exchange(trial_t *trial, uint64_t *random)
{
    comm_t *comm = trial->comm;
    bool done = false;
    for (int tests = random_below(random, 3); !done && tests > 0; tests--, sched_yield())
        OK(comm_halo_test(trial->halo, &done));
    if (!done)
        OK(comm_halo_wait(trial->halo));
}

void check_untouched(const trial_t *trial)
{
    comm_t *comm = trial->comm;
    EXPECT(memcmp(trial->arena, trial->expected, trial->arena_bytes) == 0, "%s", "a byte changed that shouldn't have");
}
