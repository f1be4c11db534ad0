/* comm_run: one call of the user's function per rank, and one exit code and message for the job. */
#include "bootstrap/agree.h"
#include "lifecycle/opening.h"
#include "trace/attach.h"

#include <pthread.h>
#include <stdlib.h>
#include <string.h>

#define SECONDS_BEFORE_ABORT 5.0

typedef struct {
    lc_opening_t opening;
    comm_main_t rank_main;
    void *arg;
    pthread_mutex_t lock;
    pthread_cond_t all_returned;
    int returned;
    lc_outcome_t outcome;
} job_t;

typedef struct {
    job_t *job;
    int rank;
    pthread_t thread;
} worker_t;

static int exit_code(int code)
{
    return code < 0 || (code && code % 256 == 0) ? 1 : code;
}

/* Leaves the job's failure, if any, in comm_error(). */
static int explain(const lc_outcome_t *outcome)
{
    if (outcome->code < 0 && *outcome->error)
        comm_fail(outcome->code, "%s", outcome->error);
    else if (outcome->code != 0)
        lc_set_error(NULL, "comm_run", "rank %d returned %d", outcome->rank, outcome->code);
    return exit_code(outcome->code);
}

static int report(const lc_settings_t *settings, const lc_outcome_t *outcome)
{
    int code = explain(outcome);
    if (outcome->code < 0)
        lc_settings_log(settings, comm_error());
    return code;
}

static int report_error(const lc_settings_t *settings)
{
    lc_settings_log(settings, comm_error());
    return 1;
}

static void run_rank(const job_t *job, comm_t *comm, lc_outcome_t *outcome)
{
    comm->family->belongs_to_run = true;
    comm_fail(COMM_OK, "%s", ""); /* an earlier job's sentence must not explain this one's failure */
    lc_outcome_set(outcome, comm->rank, job->rank_main(comm, job->arg));
    outcome->follows_another = comm->family->lost_a_peer;
    if (outcome->code != COMM_OK)
        comm->family->settings.timeout = SECONDS_BEFORE_ABORT;
    lc_observer_stop(comm, outcome->code >= 0);
    lc_family_retire(comm, outcome->code == COMM_OK);
}

/* Once all ranks have returned, and none with a failure of the library's. */
static void conclude(comm_t *comm, int code)
{
    lc_family_t *family = comm->family;
    lc_registry_t *registry = family->registry;
    family->registry = NULL; /* in which every rank has ended by now */
    family->exiting = true;
    family->settings.timeout = code ? SECONDS_BEFORE_ABORT : 0;
    if (code >= 0)
        lc_observer_conclude(comm, "comm_run");
    family->registry = registry;
}

static int run_process(job_t *job)
{
    comm_t *comm = NULL;
    if (lc_family_open(&job->opening, &comm) != COMM_OK)
        return job->opening.failure_is_shared && job->opening.rank ? 1 : report_error(&job->opening.settings);
    lc_outcome_t *outcome = &job->outcome;
    run_rank(job, comm, outcome);
    comm->family->exiting = true;
    if (outcome->code == COMM_OK)
        comm->family->settings.timeout = 0; /* the others may have much left to do */
    int status = lc_agree_on_outcome(comm, "comm_run", outcome);
    if (status != COMM_OK) {
        if (outcome->code == COMM_OK)
            lc_outcome_set(outcome, comm->rank, status);
        comm_abort(comm, report(&job->opening.settings, outcome));
    }
    conclude(comm, outcome->code);
    if (outcome->rank == comm->rank)
        report(&job->opening.settings, outcome);
    lc_family_close(comm);
    return explain(outcome);
}

static void record(job_t *job, const lc_outcome_t *outcome, int ranks)
{
    pthread_mutex_lock(&job->lock);
    lc_outcome_merge(&job->outcome, outcome);
    job->returned += ranks;
    if (job->returned == job->opening.how.size)
        pthread_cond_broadcast(&job->all_returned);
    pthread_mutex_unlock(&job->lock);
}

static int await_outcome(job_t *job)
{
    pthread_mutex_lock(&job->lock);
    while (job->returned < job->opening.how.size)
        pthread_cond_wait(&job->all_returned, &job->lock);
    int code = job->outcome.code;
    pthread_mutex_unlock(&job->lock);
    return code;
}

static void *run_thread(void *arg)
{
    const worker_t *worker = arg;
    lc_opening_t opening = worker->job->opening;
    opening.how.rank = worker->rank;
    comm_t *comm = NULL;
    lc_outcome_t outcome;
    lc_outcome_set(&outcome, worker->rank, lc_family_open(&opening, &comm));
    if (comm)
        run_rank(worker->job, comm, &outcome);
    lc_registry_end(opening.registry, worker->rank);
    record(worker->job, &outcome, 1);
    if (comm && (opening.settings.stats || *opening.settings.trace))
        conclude(comm, await_outcome(worker->job));
    if (comm)
        lc_family_close(comm);
    return NULL;
}

static void run_workers(job_t *job, worker_t *workers, int ranks)
{
    workers[0] = (worker_t){.job = job};
    for (int rank = 1; rank < ranks; rank++)
        workers[rank] = (worker_t){.job = job, .rank = rank};
    int started = 1, error = 0;
    while (started < ranks && !(error = pthread_create(&workers[started].thread, NULL, run_thread, &workers[started])))
        started++;
    if (error) {
        lc_outcome_t outcome;
        lc_outcome_set(&outcome, started,
                       lc_fail(NULL, COMM_ERR_SYSTEM, "comm_run", "can't start the thread of rank %d of %d: %s",
                               started, ranks, strerror(error)));
        record(job, &outcome, ranks - started);
    }
    for (int rank = started; rank < ranks; rank++)
        lc_registry_end(job->opening.registry, rank);
    run_thread(&workers[0]);
    for (int rank = 1; rank < started; rank++)
        pthread_join(workers[rank].thread, NULL);
}

static int run_threads(job_t *job)
{
    lc_opening_t *opening = &job->opening;
    int ranks = opening->how.size = opening->settings.ranks ? opening->settings.ranks : 1;
    if (opening->status != COMM_OK ||
        lc_registry_create("comm_run", opening->options.backend, ranks, &opening->registry) != COMM_OK)
        return report_error(&opening->settings);
    worker_t *workers = malloc((size_t)ranks * sizeof *workers);
    if (workers)
        run_workers(job, workers, ranks);
    else
        lc_outcome_set(&job->outcome, 0, lc_out_of_memory(NULL, "comm_run"));
    free(workers);
    lc_registry_release(opening->registry);
    return report(&opening->settings, &job->outcome);
}

int comm_run(int *argc, char ***argv, const comm_options_t *options, comm_main_t rank_main, void *arg)
{
    job_t job = {.rank_main = rank_main,
                 .arg = arg,
                 .lock = PTHREAD_MUTEX_INITIALIZER,
                 .all_returned = PTHREAD_COND_INITIALIZER};
    if (lc_opening_prepare(&job.opening, __func__, options, NULL) != COMM_OK)
        return report_error(&job.opening.settings);
    if (!rank_main)
        job.opening.status = lc_fail(NULL, COMM_ERR_ARGUMENT, __func__, "rank_main is NULL");
    job.opening.how.argc = argc;
    job.opening.how.argv = argv;
    return job.opening.options.backend->prepare ? run_threads(&job) : run_process(&job);
}
