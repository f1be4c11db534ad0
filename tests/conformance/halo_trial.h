/* One rank's trial of a random plan: its memory, the numbers that sites should hold, and the exchanges that are checked
 * against those. Coordinates name vectors, which in a field without SIMD lanes are single sites. */
#ifndef HALO_TRIAL_H
#define HALO_TRIAL_H

#include "halo_scenario.h"

enum { REGIONS = COMM_ALL_FACES + 1 };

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

/* Collective. Makes the scenario's grid and plan, and fields in layouts that are drawn from `random`. */
trial_t *begin_trial(comm_t *comm, const scenario_t *scenario, uint64_t *random);
void end_trial(trial_t *trial);

/* Numbers that field `f` can hold exactly, of magnitude up to 1, and that depend on every argument. */
site_t invent_site(const trial_t *trial, int f, int member, int round, const int *x, double complex phase);

void write_site(const trial_t *trial, const array_t *array, const int *x, int slot, site_t site);

/* Checks a site, which is then allowed to have changed. */
void check_site(trial_t *trial, const array_t *array, const int *x, int slot, site_t site);

/* Checks that the arena equals `expected`, but for the sites that check_site has seen. */
void check_untouched(const trial_t *trial);

unsigned last_region(const trial_t *trial);
box_t region_vectors(const trial_t *trial, int f, unsigned region);
array_t ghost_array(const trial_t *trial, int f, unsigned region);

/* Tests up to twice, and then waits if it must. */
void end_exchange(trial_t *trial, uint64_t *random);

/* Collective. One exchange of these faces. For the reverse one, `round` is that of the last forward one. */
void check_forward_exchange(trial_t *trial, int round, unsigned faces, uint64_t *random);
void check_reverse_exchange(trial_t *trial, int round, unsigned faces, uint64_t *random);

#endif
