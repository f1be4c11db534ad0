#include "moving_scenario.h"

#include "moving_model.h"

enum { MOST_LISTED = 96, MOST_WANTED = 3 };

/* The start is done with the sources, so they are then overwritten. */
static void run(const trial_t *trial, comm_request_t *request, array_t *sources, int count)
{
    comm_t *comm = trial->comm;
    OK(comm_start(request));
    for (int i = 0; i < count; i++)
        fill_array(trial, &sources[i], 0);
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
        allocate_memory(trial, &arrays[i]);
        fresh[i] = arrays[i].memory;
    }
    OK(comm_request_rebind_fields(forward, fresh, held, fresh + held, wanted));
    OK(comm_request_rebind_fields(back, fresh + held, wanted, NULL, 0));
    OK(comm_request_rebind_fields(back, NULL, 0, fresh, held));
    for (int i = 0; i < held + wanted; i++)
        release_memory(trial, &arrays[i], old[i]);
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

/* Sets each site of `to` that a shift by `sign` times the displacement writes. */
static void expect_shift(const trial_t *trial, array_t *to, const int *displacement, int sign, int salt)
{
    for (int site = 0; site < to->sites; site++) {
        int x[NDIM] = {0}, y[NDIM] = {0}, turns;
        bool moves = site_at(to, site, x);
        for (int d = 0; d < trial->ndim; d++)
            y[d] = x[d] + sign * displacement[d];
        if (moves && wrap_site(trial, y, &turns))
            put_site(trial, to, x, (source_t){salt, trial->ndim, y, turns}, false);
    }
}

void try_random_shift(comm_t *comm, uint64_t seed, const other_memory_t *memory)
{
    trial_t trial = draw_trial(comm, seed, memory);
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
            fill_array(&trial, source, salt);
            fill_array(&trial, target, 0);
            run(&trial, sign > 0 ? forward : back, source, 1);
            expect_shift(&trial, target, options.displacement, sign, salt);
            check_array(&trial, target, sign > 0 ? "forward" : "back");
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
    fill_array(trial, from, salt);
    fill_array(trial, to, 0);
    run(trial, forward, from, 1);
    for (int i = 0; i < count; i++)
        if (wrap_site(trial, &sites[i * trial->ndim], &turns))
            put_site(trial, to, &i, (source_t){salt, trial->ndim, &sites[i * trial->ndim], turns}, false);
    check_array(trial, to, "forward");
}

static void check_additions(const trial_t *trial, comm_request_t *back, array_t *from, array_t *to, int salt)
{
    fill_array(trial, from, salt);
    fill_array(trial, to, 10 * salt + comm_rank(trial->comm));
    run(trial, back, to, 1);
    for (int rank = 0; rank < comm_size(trial->comm); rank++) {
        int sites[MOST_LISTED * NDIM] = {0}, count = list_of(trial, rank, sites), turns;
        for (int i = 0; i < count; i++)
            if (wrap_site(trial, &sites[i * trial->ndim], &turns) && holds_site(from, &sites[i * trial->ndim]))
                put_site(trial, from, &sites[i * trial->ndim], (source_t){10 * salt + rank, 1, &i, -turns}, true);
    }
    check_array(trial, from, "back");
}

void try_random_gather(comm_t *comm, uint64_t seed, const other_memory_t *memory)
{
    trial_t trial = draw_trial(comm, seed, memory);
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
        fill_array(trial, &arrays[i], i ? 0 : salt);
    run(trial, forward, arrays, 1);
    for (int i = 1; i <= wanted; i++) {
        expect_shift(trial, &arrays[i], (int[NDIM]){0}, 1, salt);
        check_array(trial, &arrays[i], "forward");
    }
}

static void check_sums(const trial_t *trial, comm_request_t *back, array_t *arrays, int wanted, int salt)
{
    for (int i = 0; i <= wanted; i++)
        fill_array(trial, &arrays[i], i ? 10 * (salt + comm_rank(trial->comm)) + i : salt);
    run(trial, back, arrays + 1, wanted);
    for (int rank = 0; rank < comm_size(trial->comm); rank++) {
        array_t boxes[MOST_WANTED];
        for (int i = 0, count = boxes_of(trial, rank, boxes); i < count; i++)
            for (int site = 0, x[NDIM] = {0}; site < boxes[i].sites; site++)
                if (site_at(&boxes[i], site, x) && holds_site(arrays, x))
                    put_site(trial, arrays, x, (source_t){10 * (salt + rank) + i + 1, trial->ndim, x, 0}, true);
    }
    check_array(trial, arrays, "back");
}

void try_random_redistribution(comm_t *comm, uint64_t seed, const other_memory_t *memory)
{
    trial_t trial = draw_trial(comm, seed, memory);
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
        COMM_REDISTRIBUTION(.ndim = trial.ndim, .site_bytes = arrays[0].layout.site_bytes,
                            .type = arrays[0].layout.type, .parity = trial.parity, .repeats = true, .held = pieces,
                            .held_count = 1, .wanted = pieces + 1, .wanted_count = wanted);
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
