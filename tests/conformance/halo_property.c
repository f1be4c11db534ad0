/* All options of a plan, drawn at random and checked site by site. */
#include "halo_trial.h"
#include "pool.h"

static unsigned draw_faces(uint64_t *random)
{
    unsigned some = (unsigned)random_below(random, REGIONS), more = (unsigned)random_below(random, REGIONS);
    return random_below(random, 3) ? some | more : COMM_ALL_FACES;
}

/* Returns a digest of all results. */
static uint64_t play(comm_t *comm, const scenario_t *scenario, uint64_t *sites_in_place)
{
    uint64_t shared = ~scenario->seed, mine = scenario->seed + ((uint64_t)comm_rank(comm) << 32);
    trial_t *trial = begin_trial(comm, scenario, &mine);
    enum { ROUNDS = 3 };
    for (int round = 1; round <= ROUNDS; round++)
        check_forward_exchange(trial, round, draw_faces(&shared), &mine);
    if (scenario->plan.reversible)
        check_reverse_exchange(trial, ROUNDS, draw_faces(&shared), &mine);
    uint64_t digest = trial->digest;
    *sites_in_place += trial->sites_in_place;
    end_trial(trial);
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
