/* A forward exchange must make every ghost a copy of its site, and the queries must find it there. */
#include "halo_trial.h"

/* What a slot should hold. */
static site_t own_site(const trial_t *trial, int f, int slot, int round, const int *x)
{
    const comm_field_t *field = &trial->scenario->fields[f];
    int local[COMM_MAX_DIMS] = {0}, global[COMM_MAX_DIMS] = {0};
    double complex phase = 1;
    if (!site_in_slot(trial->scenario, field, &trial->block, x, slot, local) ||
        !trace(trial->scenario, &trial->block, local, global, &phase))
        return (site_t){.weight = 0};
    site_t site = invent_site(trial, f, slot % field->batch, round, global, phase);
    site.is_own = region_of(trial->scenario, &trial->block, local) == 0;
    return site;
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

void check_forward_exchange(trial_t *trial, int round, unsigned faces, uint64_t *random)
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
