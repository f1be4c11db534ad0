/* The lattice command. Start reading at wilson.c and solver.c to see latcomm at work in a solver. */
#include "generate.h"
#include "padded.h"
#include "pion.h"
#include "threads.h"

#include <inttypes.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>

typedef struct {
    options_t options;
    problem_t problem;
} invocation_t;

/* Compares the measured plaquette with the one in the file's header. A checksum covers only the links, so if a header
 * has its extents in the wrong order, only the plaquette shows it. */
static int check_stated_plaquette(job_t *job, const char *path, const gauge_header_t *header, double plaquette)
{
    if (fabs(header->plaquette - plaquette) > 1e-4) {
        if (header->checksum_kind == CHECKSUM_ABSENT)
            problem_set(&job->problem, "%s: damaged: its PLAQUETTE is %g, but its links give %g", path,
                        header->plaquette, plaquette);
        else
            job_log(job, "warning: %s states PLAQUETTE %g, but its links give %g; check its DIMENSION lines", path,
                    header->plaquette, plaquette);
    }
    return job_agree(job);
}

static int run_measurements(job_t *job, const options_t *options, gauge_t *gauge)
{
    observables_t observables;
    pion_t pion = {0};
    COMM_TRY(options->file ? gauge_read(job, options, gauge) : gauge_randomize(job, options, gauge));
    COMM_TRY(gauge_measure(job, gauge, &observables));
    COMM_TRY(check_stated_plaquette(job, options->file, &gauge->header, observables.plaquette));
    geometry_log(job, &gauge->geometry);
    if (options->command == PION_COMMAND)
        COMM_TRY(pion_compute(job, options, gauge, &pion));

    job_result(job, "plaquette " RESULT_REAL, observables.plaquette);
    job_result(job, "link_trace " RESULT_REAL, observables.link_trace);
    job_result(job, "checksum %s", gauge->header.checksum_kind == CHECKSUM_ABSENT ? "absent" : "ok");
    if (options->command == PION_COMMAND) {
        for (int t = 0; t < gauge->geometry.lattice[TIME]; t++)
            job_result(job, "pion %d " RESULT_REAL, t, comm_exact_double(&pion.slices[t]));
        job_result(job, "iterations %" PRId64, pion.iterations);
    }
    return job_agree(job);
}

static int run_generate(job_t *job, const options_t *options, gauge_t *gauge)
{
    observables_t last;
    estimate_t plaquette;
    COMM_TRY(gauge_create(job, options, options->dims, gauge));
    COMM_TRY(gauge_check_writable(job, options->out, gauge));
    COMM_TRY(generate(job, options, gauge, &last, &plaquette));
    COMM_TRY(gauge_write(job, options->out, gauge, &last));
    job_result(job, "mean_plaquette " RESULT_REAL " " RESULT_REAL, plaquette.mean, plaquette.error);
    return job_agree(job);
}

static int run_command(job_t *job, const options_t *options, gauge_t *gauge)
{
    if (options->ranks != 0 && options->ranks != comm_size(job->comm))
        problem_set(&job->problem,
                    "%s asks for %d ranks, but the job has %d (set by the launcher, or at most %d threads on single)",
                    options->grid[0] ? "--grid" : "--ranks", options->ranks, comm_size(job->comm),
                    COMM_MAX_THREAD_RANKS);
    threads_start(job, options->threads);
    COMM_TRY(job_agree(job));
    if (options->help) {
        job_result(job, "%s", options_usage);
        return job_agree(job);
    }
    return (options->command == GENERATE_COMMAND ? run_generate : run_measurements)(job, options, gauge);
}

static int rank_main(comm_t *comm, void *arg)
{
    const invocation_t *invocation = arg;
    job_t job = {.comm = comm, .problem = invocation->problem};
    gauge_t gauge = {0};
    int status = run_command(&job, &invocation->options, &gauge);
    comm_grid_free(gauge.geometry.grid);
    job_end(&job);
    return status;
}

static int count_thread_ranks(const options_t *options)
{
    const char *setting = getenv("COMM_RANKS");
    bool is_set = setting && setting[strspn(setting, " \t\r\n")]; /* the library takes a blank value as none */
    int wanted = options->ranks != 0 || is_set ? options->ranks : options->sub_grids;
    return wanted <= COMM_MAX_THREAD_RANKS ? wanted : 1;
}

int main(int argc, char **argv)
{
    signal(SIGXFSZ, SIG_IGN); /* a write past `ulimit -f` then fails, and is reported */
    invocation_t invocation = {0};
    bool parsed = options_parse(argc, argv, &invocation.options, &invocation.problem);
    int ranks = parsed ? count_thread_ranks(&invocation.options) : 1;
    return comm_run(&argc, &argv, &COMM_OPTIONS(.ranks = ranks), rank_main, &invocation);
}
