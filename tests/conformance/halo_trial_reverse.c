/* A reverse exchange must be the adjoint of the forward one: each site gains all the ghosts that are copies of it. */
#include "halo_trial.h"

#include <stdlib.h>

enum { REVERSE_ROUND = 1000 };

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
    return invent_site(trial, f, slot % batch, REVERSE_ROUND * (1 + slot / batch) + rank, x, phase);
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
        *next++ = invent_site(trial, f, member, round, x, 1);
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

void check_reverse_exchange(trial_t *trial, int round, unsigned faces, uint64_t *random)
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
