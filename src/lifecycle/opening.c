#include "lifecycle/opening.h"

#include "base/cpus.h"
#include "base/spelling.h"
#include "bootstrap/agree.h"
#include "bootstrap/hosts.h"
#include "collective/attach.h"
#include "core/progress_thread.h"
#include "device_attach/attach.h"
#include "path/paths.h"
#include "trace/attach.h"

#include <stdlib.h>
#include <string.h>

static int check_backend(const char *call, const comm_backend_t *backend)
{
    if (backend->size < offsetof(comm_backend_t, cancel) || backend->size % sizeof backend->cancel != 0)
        return lc_fail(NULL, COMM_ERR_ARGUMENT, call, "the backend's size member is %zu; set it to %zu", backend->size,
                       sizeof *backend);
    if (!backend->name || !backend->open || !backend->close || !backend->split || !backend->declare ||
        !backend->start || !backend->test || !backend->release || !backend->abort ||
        !backend->prepare != !backend->dispose)
        return lc_fail(NULL, COMM_ERR_ARGUMENT, call, "the backend lacks its name or a required slot");
    return COMM_OK;
}

/* Warns if a launcher started several processes, but each of them is running as a job of its own. That happens to a
 * program of the single backend under mpiexec, and to an MPI program under another MPI's launcher. Without the warning,
 * the user would take them for one parallel job. */
static void warn_of_launcher(const lc_opening_t *opening)
{
    const char *size = getenv("OMPI_COMM_WORLD_SIZE");
    size = size ? size : getenv("PMI_SIZE");
    bool is_srun = !size && getenv("SLURM_STEP_NUM_TASKS");
    size = is_srun ? getenv("SLURM_STEP_NUM_TASKS") : size;
    long processes = size ? strtol(size, NULL, 10) : 1;
    if (processes <= 1)
        return;
    char line[LC_ERROR_BYTES] = "";
    lc_append(line, sizeof line,
              "%s: the launcher started %ld processes, but on the %s backend each is a job of its own; build latcomm "
              "with that launcher's MPI%s",
              opening->call, processes, opening->options.backend->name,
              is_srun ? ", and give srun the --mpi that it needs" : "");
    lc_settings_log(&opening->settings, line);
}

/* Warns of settings that have no effect. One rank calls this for the job. An adopted communicator may be any part of
 * the job, so its size isn't compared with COMM_RANKS. */
static void warn_of_unused_settings(const lc_opening_t *opening, int size)
{
    lc_warn_of_misspelt_settings(&opening->settings, opening->call);
    int ranks = opening->options.ranks || opening->how.native ? 0 : opening->settings.ranks;
    if (!ranks || ranks == size)
        return;
    char line[LC_ERROR_BYTES] = "";
    lc_append(line, sizeof line, "%s: COMM_RANKS is %d, but the job has %d rank%s; ", opening->call, ranks, size,
              size == 1 ? "" : "s");
    if (opening->registry)
        lc_append(line, sizeof line, "only comm_run starts thread ranks");
    else
        lc_append(line, sizeof line, "on the %s backend a launcher sets the number, as in mpiexec -n %d",
                  opening->options.backend->name, ranks);
    lc_settings_log(&opening->settings, line);
}

int lc_opening_prepare(lc_opening_t *opening, const char *call, const comm_options_t *options,
                       const comm_backend_t *backend)
{
    *opening = (lc_opening_t){.call = call, .failure_is_shared = true, .pretended_host = -1};
    opening->status = lc_read_options(NULL, call, options, &opening->options, sizeof opening->options);
    opening->backend_is_default = !opening->options.backend;
    if (!opening->options.backend)
        opening->options.backend = backend;
    opening->settings = (lc_settings_t){.log = opening->options.log, .log_arg = opening->options.log_arg};
    COMM_TRY(check_backend(call, opening->options.backend));
    if (opening->status == COMM_OK)
        opening->status = lc_settings_read(call, &opening->options, &opening->settings);
    opening->how =
        (comm_backend_open_t){.multithreaded = opening->options.multithreaded || opening->settings.progress, .size = 1};
    return COMM_OK;
}

int lc_family_open(lc_opening_t *opening, comm_t **comm)
{
    char settings_error[LC_ERROR_BYTES] = "";
    lc_append(settings_error, sizeof settings_error, "%s", comm_error());
    opening->failure_is_shared = false;
    opening->how.shared = opening->registry ? lc_registry_backend_state(opening->registry) : NULL;
    /* The thread's current GPU is read before the backend opens. Some MPIs create a CUDA context on device 0 as they
     * start, which would look as if the user had chosen that device. */
    opening->chosen_device = lc_gpu_chosen(&opening->settings);
    comm_channel_t *channel = NULL;
    comm_backend_limits_t limits = {0};
    int status = opening->options.backend->open(&opening->how, &channel, &limits);
    if (status != COMM_OK)
        return lc_fail(NULL, status, opening->call, "%s%s", comm_error(),
                       status == COMM_ERR_UNSUPPORTED && opening->settings.progress
                           ? "; COMM_PROGRESS needs that too, since its thread calls the backend"
                           : "");
    comm_fail(COMM_OK, "%s", settings_error);
    if (limits.rank < 0 || limits.rank >= limits.size || limits.largest_message < 256) {
        opening->options.backend->close(channel);
        return lc_fail(NULL, COMM_ERR_ARGUMENT, opening->call,
                       "the backend gave rank %d of %d and a largest message of %zu bytes", limits.rank, limits.size,
                       limits.largest_message);
    }
    if (opening->backend_is_default && (opening->registry ? limits.rank == 0 : limits.size == 1))
        warn_of_launcher(opening);
    if (limits.rank == 0)
        warn_of_unused_settings(opening, limits.size);
    return lc_family_start(opening, channel, &limits, comm);
}

/* Checks that the backend's thread level is enough for the option `multithreaded` or for COMM_PROGRESS. The backend's
 * `open` normally checks that, but it isn't called for a clone, and it can't ask a QMP that was already running. */
static int check_threads(const lc_opening_t *opening, const comm_t *root)
{
    comm_backend_threads_t threads = lc_backend_limits(root)->threads;
    if (!opening->how.multithreaded || threads == COMM_BACKEND_ANY_THREADS)
        return COMM_OK;
    const char *wish = opening->settings.progress ? "COMM_PROGRESS" : "multithreaded";
    if (opening->settings.progress && threads != COMM_BACKEND_UNKNOWN_THREADS)
        return lc_fail(root, COMM_ERR_UNSUPPORTED, opening->call,
                       "%s needs MPI_THREAD_MULTIPLE, but the %s backend was started at a lower level; set "
                       "multithreaded in the first communicator's options",
                       wish, comm_backend_name(root));
    if (root->rank == 0)
        lc_log(root, "%s: %s needs MPI_THREAD_MULTIPLE, but the %s backend %s", opening->call, wish,
               comm_backend_name(root),
               threads == COMM_BACKEND_UNKNOWN_THREADS ? "was already running, and can't tell its level"
                                                       : "was started at a lower level");
    return COMM_OK;
}

static int start_progress_thread(comm_t *root, const char *call)
{
    int status = lc_progress_thread_start(root, call);
    LC_ENTER(root);
    return lc_agree(root, call, status);
}

static int join_others(const lc_opening_t *opening, comm_t *root)
{
    const lc_settings_t *settings = &opening->settings;
    lc_agreed_value_t values[] = {{"COMM_SHM", -1, settings->shm},
                                  {"COMM_LOOPBACK", -1, settings->loopback},
                                  {"COMM_RANKS_PER_HOST", -1, settings->ranks_per_host},
                                  {"COMM_VERIFY", -1, settings->verify},
                                  {"COMM_NCCL", -1, settings->nccl},
                                  {"COMM_STATS", -1, settings->stats},
                                  {"whether COMM_TRACE is set", -1, *settings->trace != 0}};
    int status = opening->status;
    if (status != COMM_OK && strncmp(comm_error(), opening->call, strlen(opening->call)) == 0)
        lc_set_error(root, opening->call, "%s", comm_error() + strlen(opening->call) + strlen(": "));
    if (status == COMM_OK)
        status = check_threads(opening, root);
    COMM_TRY(lc_agree_on(root, opening->call, status, values, sizeof values / sizeof *values));
    /* Checking mode changes the protocol, so it starts only once all ranks have agreed on it. */
    root->family->settings.verify = settings->verify;
    COMM_TRY(lc_hosts_discover(root, opening->call));
    COMM_TRY(lc_gpu_attach(root, opening->call, opening->chosen_device, opening->parent));
    COMM_TRY(lc_collectives_attach(root, opening->call));
    COMM_TRY(lc_observer_attach(root, opening->call, opening->parent));
    return start_progress_thread(root, opening->call);
}

/* For thread ranks, records which seat of the thread registry each rank of the family has. Returns false if out of
 * memory. */
static bool take_seats(const lc_opening_t *opening, comm_t *root)
{
    const comm_t *parent = opening->parent;
    lc_thread_rank_t *thread = &root->family->thread;
    thread->is_clone = parent;
    thread->seat = opening->how.rank;
    if (!parent || !opening->registry)
        return true;
    thread->seats = malloc((size_t)root->size * sizeof(int));
    for (int rank = 0; thread->seats && rank < root->size; rank++)
        thread->seats[rank] = lc_seat_of(&parent->family->thread, lc_global_rank(parent, rank));
    return thread->seats;
}

static void configure(const lc_opening_t *opening, comm_t *root)
{
    lc_family_t *family = root->family;
    family->settings = opening->settings;
    family->settings.verify = false;
    int per_host = family->settings.ranks_per_host;
    family->hosts.pretended = opening->pretended_host >= 0 ? opening->pretended_host
                              : per_host                   ? root->rank / per_host
                                                           : 0;
    family->thread.registry = opening->registry;
    if (!opening->registry)
        return;
    lc_registry_hold(opening->registry);
    lc_registry_count_clone(opening->registry, family->thread.is_clone);
    /* Until the hosts are known, estimate how many thread ranks share a core, so that thousands of them don't spin
     * while they start. */
    int cores = lc_usable_cpus();
    if (root->size > cores)
        lc_progress_set_crowd(&family->progress, (unsigned)((root->size + cores - 1) / cores));
}

int lc_family_start(lc_opening_t *opening, comm_channel_t *channel, const comm_backend_limits_t *limits, comm_t **comm)
{
    const comm_backend_t *backend = opening->options.backend;
    /* Among processes, closing a channel is collective. So after a failure that the other ranks don't know of, closing
     * it would hang, and it is left open. */
    bool may_close_alone = opening->registry || limits->size == 1;
    opening->rank = limits->rank;
    comm_t *root = lc_family_create(backend, channel, limits);
    bool is_made = root && lc_paths_attach(root) && take_seats(opening, root);
    int status = is_made ? COMM_OK : lc_out_of_memory(opening->parent, opening->call);
    if (opening->parent) /* without a clone, a rank can report its failure only through the parent */
        status = lc_agree(opening->parent, opening->call, status);
    if (!is_made || status != COMM_OK) {
        if (root) {
            root->channel = NULL;
            lc_paths_detach(root->family);
            lc_family_destroy(root->family);
        }
        if (may_close_alone || opening->parent)
            backend->close(channel);
        return status;
    }
    lc_family_t *family = root->family;
    configure(opening, root);
    status = join_others(opening, root);
    if (status == COMM_OK) {
        *comm = root;
        return COMM_OK;
    }
    char error[LC_ERROR_BYTES] = "";
    lc_append(error, sizeof error, "%s", comm_error());
    opening->failure_is_shared = family->setup.all_know;
    if (family->setup.all_know)
        lc_family_retire(root);
    else if (!may_close_alone)
        root->channel = NULL;
    lc_family_close(root);
    return comm_fail(status, "%s", error);
}
