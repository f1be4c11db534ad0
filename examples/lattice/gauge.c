#include "gauge.h"

#include "random.h"

int gauge_create(job_t *job, const options_t *options, const int *lattice, gauge_t *gauge)
{
    COMM_TRY(geometry_create(job, options, lattice, &gauge->geometry));
    gauge->links = job_allocate(job, gauge->geometry.sites, sizeof *gauge->links);
    return job_agree(job);
}

int gauge_randomize(job_t *job, const options_t *options, gauge_t *gauge)
{
    gauge->header = (gauge_header_t){.plaquette = NAN};
    COMM_TRY(gauge_create(job, options, options->dims, gauge));
    for (int32_t site = 0; site < gauge->geometry.sites; site++) {
        random_t random = random_stream(options->seed, geometry_global_site(&gauge->geometry, site), 0);
        for (int mu = 0; mu < NDIM; mu++)
            gauge->links[site].link[mu] = random_su3(&random);
    }
    return COMM_OK;
}
