/* Links of one direction and parity share no plaquette, so all ranks update them at once and in any order. Only those
 * links are then exchanged. A staple reaches x + μ − ν, which is why the plans include edges. */
#include "generate.h"

#include "link_update.h"
#include "padded.h"
#include "threads.h"
#include "vec4.h"

enum { PARITIES = 2, OVERRELAXATIONS_PER_SWEEP = 4, PROGRESS_LINES = 10 };

typedef struct {
    ptrdiff_t place;
    uint64_t global_site;
} chain_site_t;

typedef struct {
    const options_t *options;
    padded_t padded;
    struct {
        comm_halo_t *halo;
        chain_site_t *sites;
        int32_t count;
    } half[PARITIES];
} chain_t;

static int prepare(job_t *job, const geometry_t *geometry, chain_t *chain)
{
    for (int parity = 0; parity < PARITIES; parity++)
        chain->half[parity].sites = job_allocate(job, geometry->sites / 2 + 1, sizeof(chain_site_t));
    COMM_TRY(padded_create(job, geometry, &chain->padded));
    for (int32_t site = 0; site < geometry->sites; site++) {
        int x[NDIM];
        geometry_global_coordinates(geometry, site, x);
        int parity = (x[0] + x[1] + x[2] + x[3]) % PARITIES;
        chain->half[parity].sites[chain->half[parity].count++] =
            (chain_site_t){padded_place(&chain->padded, site), geometry_global_site(geometry, site)};
    }
    for (int parity = 0; parity < PARITIES; parity++) {
        comm_halo_options_t plan =
            COMM_HALO(.site_bytes = sizeof(su3_t), .corners = 2, .parity = parity ? COMM_ODD : COMM_EVEN,
                      .ghosts = COMM_GHOSTS_BORDER, .name = parity ? "odd links" : "even links");
        COMM_TRY(job_check(job, comm_halo_create(geometry->grid, &plan, &chain->half[parity].halo)));
    }
    return COMM_OK;
}

/* Sums the six staples of the link from `place` along mu: the paths that close a plaquette with it. */
VECTORIZED static void sum_staples(const padded_t *padded, ptrdiff_t place, int mu, su3_t *staples)
{
    su3_t sum = {0};
    for (int nu = 0; nu < NDIM; nu++) {
        if (nu == mu)
            continue;
        const su3_t *along = &padded->links[mu][place], *across = &padded->links[nu][place];
        ptrdiff_t ahead = padded->stride[mu], aside = padded->stride[nu];

        su3_t corner = su3_mul(across, along + aside);
        su3_t back = su3_adjoint(&corner);
        su3_t staple = su3_mul(across + ahead, &back);
        su3_accumulate(&sum, &staple);

        corner = su3_mul(along - aside, across + ahead - aside);
        back = su3_adjoint(&corner);
        staple = su3_mul(&back, across - aside);
        su3_accumulate(&sum, &staple);
    }
    *staples = sum;
}

/* One pass that updates the links of one direction and parity. */
typedef struct {
    const chain_t *chain;
    int sweep, mu, parity;
    bool heat_bath;
} update_t;

static void update_links(void *arg, int32_t first, int32_t end)
{
    const update_t *update = arg;
    const chain_t *chain = update->chain;
    su3_t *links = chain->padded.links[update->mu];
    for (int32_t i = first; i < end; i++) {
        chain_site_t site = chain->half[update->parity].sites[i];
        su3_t staples;
        sum_staples(&chain->padded, site.place, update->mu, &staples);
        if (update->heat_bath) {
            random_t random = random_stream(chain->options->seed, site.global_site, update->sweep * NDIM + update->mu);
            link_heat_bath(&links[site.place], &staples, chain->options->beta, &random);
        } else {
            link_overrelax(&links[site.place], &staples);
        }
    }
}

static int update_all_links(chain_t *chain, int sweep, bool heat_bath)
{
    for (int mu = 0; mu < NDIM; mu++)
        for (int parity = 0; parity < PARITIES; parity++) {
            threads_share(update_links, &(update_t){chain, sweep, mu, parity, heat_bath}, chain->half[parity].count);
            COMM_TRY(comm_halo_start(chain->half[parity].halo, chain->padded.links[mu]));
            COMM_TRY(comm_halo_wait(chain->half[parity].halo));
        }
    return COMM_OK;
}

static int run_chain(job_t *job, chain_t *chain, gauge_t *gauge, observables_t *last, estimate_t *plaquette)
{
    int sweeps = chain->options->sweeps, discarded = sweeps / 5;
    double *history = job_allocate(job, sweeps, sizeof *history);
    COMM_TRY(prepare(job, &gauge->geometry, chain));
    geometry_log(job, &gauge->geometry);

    double start = seconds_now();
    for (int sweep = 1; sweep <= sweeps; sweep++) {
        for (int pass = 0; pass <= OVERRELAXATIONS_PER_SWEEP; pass++)
            COMM_TRY(update_all_links(chain, sweep, pass == OVERRELAXATIONS_PER_SWEEP));
        COMM_TRY(padded_measure(&chain->padded, last));
        history[sweep - 1] = last->plaquette;
        if (sweep % ((sweeps + PROGRESS_LINES - 1) / PROGRESS_LINES) == 0)
            job_log(job, "sweep %d of %d: plaquette %.6f after %.2f s", sweep, sweeps, last->plaquette,
                    seconds_now() - start);
    }
    *plaquette = estimate_mean(history + discarded, sweeps - discarded);
    job_log(job, "autocorrelation time: %.2f sweeps", plaquette->autocorrelation_time);

    for (int32_t site = 0; site < gauge->geometry.sites; site++)
        for (int mu = 0; mu < NDIM; mu++)
            gauge->links[site].link[mu] = chain->padded.links[mu][padded_place(&chain->padded, site)];
    return COMM_OK;
}

int generate(job_t *job, const options_t *options, gauge_t *gauge, observables_t *last, estimate_t *plaquette)
{
    chain_t chain = {.options = options};
    int status = run_chain(job, &chain, gauge, last, plaquette);
    for (int parity = 0; parity < PARITIES; parity++)
        comm_halo_free(chain.half[parity].halo);
    return status;
}
