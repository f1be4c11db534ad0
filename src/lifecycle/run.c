/* comm_run: one call of the user's function per rank, and one exit code and message for the job. */
#include "bootstrap/agree.h"
#include "core/progress_thread.h"
#include "lifecycle/opening.h"
#include "path/paths.h"
#include "trace/attach.h"

#include <errno.h>
#include <pthread.h>
#include <stdlib.h>
#include <string.h>

#define SECONDS_BEFORE_ABORT 5.0
#define BEFORE_OWN_SENTENCE (500 * LC_MILLISECOND)
#define TIME_TO_FORWARD_OUTPUT (100 * LC_MILLISECOND)

enum { STACK_GAP_BYTES = 128 << 10 };

typedef struct {
    lc_opening_t opening;
    comm_main_t rank_main;
    void *arg;
    pthread_mutex_t lock;
    pthread_cond_t all_returned;
    int returned;
    lc_outcome_t outcome;
    bool is_reported; /* for thread ranks: `outcome` has already been logged, and so must no longer change */
} run_state_t;

typedef struct {
    run_state_t *job;
    int rank;
    pthread_t thread;
} rank_thread_t;

static int exit_code(int code)
{
    return code < 0 || (code && code % 256 == 0) ? 1 : code;
}

/* Puts the text of the job's failure, if there was one, in comm_error(). Returns the exit code for the process. */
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

/* Calls the user's function, with an unused gap on the stack before its frame. The function may return while a receive
 * into one of its local arrays is still active, and another thread or a network card may write there before the receive
 * can be withdrawn. The clean-up that follows has its stack frames in the gap, where such a write can't hit them. */
__attribute__((noinline)) static int call_beyond_gap(const run_state_t *job, comm_t *comm)
{
    char gap[STACK_GAP_BYTES];
    int code = job->rank_main(comm, job->arg);
    __asm__ volatile("" : : "r"(gap) : "memory");
    return code;
}

static comm_t *clone_at(const lc_list_t *node)
{
    return LC_CONTAINER(node, lc_family_t, run_link)->root;
}

/* Runs the user's function, and records in `outcome` how it ended. It then stops the progress threads, so that from
 * then on only this thread uses the rank's family and its clones. */
static void run_rank(const run_state_t *job, lc_run_rank_t *rank, comm_t *comm, lc_outcome_t *outcome)
{
    *rank = (lc_run_rank_t){.root = comm, .lock = PTHREAD_MUTEX_INITIALIZER};
    lc_list_init(&rank->clones);
    comm->family->run = rank;
    /* Clear comm_error(), so that text from an earlier comm_run isn't reported as the cause of a failure in this
     * one. */
    comm_fail(COMM_OK, "%s", "");
    int code = call_beyond_gap(job, comm);
    lc_progress_thread_stop(comm);
    lc_outcome_set(outcome, comm->rank, code);
    outcome->follows_another = comm->family->watchdog.has_lost_a_peer;
    LC_LIST_EACH (node, &rank->clones) {
        lc_progress_thread_stop(clone_at(node));
        outcome->follows_another |= clone_at(node)->family->watchdog.has_lost_a_peer;
    }
}

/* Calls lc_family_retire on the rank's family and on its clones, after the user's function has returned `code`. The
 * handles of all these families are freed before any of them finishes its queued sends. Finishing calls the backend,
 * which could otherwise deliver another family's message into a buffer that no longer exists. */
static void retire_rank(const lc_run_rank_t *rank, int code)
{
    comm_t *comm = rank->root;
    int clones = 0;
    LC_LIST_EACH (node, &rank->clones)
        clones++;
    lc_observer_stop(comm, code >= 0);
    if (code == COMM_OK)
        lc_family_report_handles(comm, clones);
    else
        lc_settings(comm)->timeout = SECONDS_BEFORE_ABORT;
    lc_family_drop_handles(comm);
    LC_LIST_EACH (node, &rank->clones) {
        lc_observer_stop(clone_at(node), code >= 0);
        lc_family_drop_handles(clone_at(node));
    }
    LC_LIST_EACH (node, &rank->clones) {
        lc_settings(clone_at(node))->timeout = SECONDS_BEFORE_ABORT;
        lc_family_retire(clone_at(node));
    }
    lc_family_retire(comm);
}

static void close_rank(const lc_run_rank_t *rank)
{
    LC_LIST_EACH (node, &rank->clones)
        lc_family_close(clone_at(node));
    lc_family_close(rank->root);
}

/* Prints the statistics and ends the recording, once all ranks have returned. `code` is the result of the whole job,
 * not of this rank. */
static void conclude(comm_t *comm, int code)
{
    lc_family_t *family = comm->family;
    lc_registry_t *registry = family->thread.registry;
    /* The thread registry lists all ranks as ended by now, which would make the waits in lc_observer_conclude fail. So
     * it is hidden from them. */
    family->thread.registry = NULL;
    family->watchdog.is_exiting = true;
    family->settings.timeout = code ? SECONDS_BEFORE_ABORT : 0;
    if (code >= 0)
        lc_observer_conclude(comm, "comm_run");
    family->thread.registry = registry;
}

/* The error message of this process, and the task that logs it at the time `due`. When all ranks fail alike, only one
 * line should be logged. So rank 0 logs its message at once. Any other rank logs its own only if the ranks choose it to
 * report, or if they haven't chosen within the time BEFORE_OWN_SENTENCE. */
typedef struct {
    lc_task_t task;
    const lc_settings_t *settings;
    lc_outcome_t outcome;
    uint64_t due;
    bool is_logged;
} sentence_t;

static void log_sentence(sentence_t *sentence)
{
    if (!sentence->is_logged && sentence->outcome.code < 0)
        report(sentence->settings, &sentence->outcome);
    sentence->is_logged = true;
}

static void log_when_due(lc_task_t *task)
{
    sentence_t *sentence = LC_CONTAINER(task, sentence_t, task);
    if (lc_now() >= sentence->due)
        log_sentence(sentence);
}

static bool explains_job(const lc_outcome_t *outcome)
{
    return outcome->code < 0 && !lc_outcome_is_secondary(outcome);
}

static void pause_for(uint64_t nanoseconds)
{
    struct timespec left = {.tv_nsec = (long)nanoseconds};
    while (nanosleep(&left, &left) != 0 && errno == EINTR)
        ;
}

/* Logs this rank's error, if it has one, and aborts the job. The rank that failed first may be about to log the cause,
 * so a rank that doesn't know the cause pauses first. A second pause lets the launcher forward the output, since on an
 * abort it drops what it hasn't yet forwarded. */
__attribute__((noreturn)) static void log_and_abort(const comm_t *comm, sentence_t *sentence)
{
    if (!explains_job(&sentence->outcome))
        pause_for(BEFORE_OWN_SENTENCE);
    log_sentence(sentence);
    pause_for(TIME_TO_FORWARD_OUTPUT);
    comm_abort(comm, exit_code(sentence->outcome.code));
}

static bool is_using_users_buffer(const comm_t *root)
{
    return root->family->backend.buffers_kept || lc_backend_has_users_buffer(root->family);
}

/* Returns whether a further call of the backend could read or write one of the user's buffers, which may no longer
 * exist now that the user's function has returned. */
static bool must_not_call_backend(const lc_run_rank_t *rank)
{
    LC_LIST_EACH (node, &rank->clones)
        if (is_using_users_buffer(clone_at(node)))
            return true;
    return is_using_users_buffer(rank->root);
}

static int run_process(run_state_t *job)
{
    comm_t *comm = NULL;
    if (lc_family_open(&job->opening, &comm) != COMM_OK) {
        if (!job->opening.failure_is_shared || !job->opening.rank)
            return report_error(&job->opening.settings);
        /* Rank 0 is logging the error, and the launcher would kill it if this rank exited now. */
        pause_for(BEFORE_OWN_SENTENCE);
        return 1;
    }
    lc_run_rank_t rank;
    lc_outcome_t *outcome = &job->outcome;
    run_rank(job, &rank, comm, outcome);
    sentence_t own = {.task.advance = log_when_due,
                      .settings = &job->opening.settings,
                      .outcome = *outcome,
                      .due = comm->rank ? lc_now() + BEFORE_OWN_SENTENCE : 0};
    if (outcome->code != COMM_OK && must_not_call_backend(&rank))
        log_and_abort(comm, &own);
    lc_list_init(&own.task.link);
    if (explains_job(outcome)) {
        lc_task_add(comm, &own.task);
        log_when_due(&own.task);
    }
    retire_rank(&rank, outcome->code);
    comm->family->watchdog.is_exiting = true;
    if (outcome->code == COMM_OK)
        lc_settings(comm)->timeout = 0; /* no timeout here, since the other ranks may have much work left */
    int status = lc_agree_on_outcome(comm, "comm_run", outcome);
    lc_task_remove(&own.task);
    if (status != COMM_OK) {
        if (own.outcome.code == COMM_OK)
            lc_outcome_set(&own.outcome, comm->rank, status);
        log_and_abort(comm, &own);
    }
    conclude(comm, outcome->code);
    if (outcome->rank == comm->rank)
        log_sentence(&own);
    close_rank(&rank);
    return explain(outcome);
}

static void record(run_state_t *job, const lc_outcome_t *outcome, int ranks)
{
    pthread_mutex_lock(&job->lock);
    if (!job->is_reported)
        lc_outcome_merge(&job->outcome, outcome);
    job->returned += ranks;
    if (job->returned == job->opening.how.size)
        pthread_cond_broadcast(&job->all_returned);
    pthread_mutex_unlock(&job->lock);
}

/* Called by a thread rank that has failed. It logs the cause unless all ranks return soon, since another rank may stay
 * busy for hours. */
static void report_unless_all_return(run_state_t *job)
{
    struct timespec now;
    clock_gettime(CLOCK_REALTIME, &now);
    uint64_t nanoseconds = (uint64_t)now.tv_nsec + BEFORE_OWN_SENTENCE;
    struct timespec due = {now.tv_sec + (time_t)(nanoseconds / LC_SECOND), (long)(nanoseconds % LC_SECOND)};
    pthread_mutex_lock(&job->lock);
    while (job->returned < job->opening.how.size && pthread_cond_timedwait(&job->all_returned, &job->lock, &due) == 0)
        ;
    if (job->returned < job->opening.how.size && !job->is_reported && explains_job(&job->outcome)) {
        report(&job->opening.settings, &job->outcome);
        job->is_reported = true;
    }
    pthread_mutex_unlock(&job->lock);
}

static int await_outcome(run_state_t *job)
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
    const rank_thread_t *worker = arg;
    lc_opening_t opening = worker->job->opening;
    opening.how.rank = worker->rank;
    comm_t *comm = NULL;
    lc_outcome_t outcome;
    lc_outcome_set(&outcome, worker->rank, lc_family_open(&opening, &comm));
    lc_run_rank_t rank;
    if (comm) {
        run_rank(worker->job, &rank, comm, &outcome);
        retire_rank(&rank, outcome.code);
    }
    lc_registry_end(opening.registry, worker->rank);
    record(worker->job, &outcome, 1);
    if (explains_job(&outcome))
        report_unless_all_return(worker->job);
    if (comm && (opening.settings.stats || *opening.settings.trace))
        conclude(comm, await_outcome(worker->job));
    if (comm)
        close_rank(&rank);
    return NULL;
}

static void run_workers(run_state_t *job, rank_thread_t *workers, int ranks)
{
    workers[0] = (rank_thread_t){.job = job};
    for (int rank = 1; rank < ranks; rank++)
        workers[rank] = (rank_thread_t){.job = job, .rank = rank};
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

static int run_threads(run_state_t *job)
{
    lc_opening_t *opening = &job->opening;
    int ranks = opening->how.size = opening->settings.ranks ? opening->settings.ranks : 1;
    if (opening->status != COMM_OK ||
        lc_registry_create("comm_run", opening->options.backend, ranks, &opening->registry) != COMM_OK)
        return report_error(&opening->settings);
    rank_thread_t *workers = malloc((size_t)ranks * sizeof *workers);
    if (workers)
        run_workers(job, workers, ranks);
    else
        lc_outcome_set(&job->outcome, 0, lc_out_of_memory(NULL, "comm_run"));
    free(workers);
    lc_registry_release(opening->registry);
    return job->is_reported ? explain(&job->outcome) : report(&opening->settings, &job->outcome);
}

int lc_run(const comm_backend_t *backend, int *argc, char ***argv, const comm_options_t *options, comm_main_t rank_main,
           void *arg)
{
    run_state_t job = {.rank_main = rank_main,
                       .arg = arg,
                       .lock = PTHREAD_MUTEX_INITIALIZER,
                       .all_returned = PTHREAD_COND_INITIALIZER};
    if (lc_opening_prepare(&job.opening, "comm_run", options, backend) != COMM_OK)
        return report_error(&job.opening.settings);
    if (!rank_main)
        job.opening.status = lc_fail(NULL, COMM_ERR_ARGUMENT, "comm_run", "rank_main is NULL");
    job.opening.how.argc = argc;
    job.opening.how.argv = argv;
    return job.opening.options.backend->prepare ? run_threads(&job) : run_process(&job);
}
