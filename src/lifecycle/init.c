/* The ways to get a family outside comm_run: comm_init, adopting a communicator, and cloning. */
#include "bootstrap/agree.h"
#include "bootstrap/channel.h"
#include "core/progress_thread.h"
#include "device_attach/attach.h"
#include "lifecycle/opening.h"

#include <stdlib.h>

static int open_here(lc_opening_t *opening, comm_t **comm)
{
    if (opening->options.backend->prepare)
        COMM_TRY(lc_registry_create(opening->call, opening->options.backend, 1, &opening->registry));
    int status = lc_family_open(opening, comm);
    lc_registry_release(opening->registry);
    return status;
}

int lc_init(const comm_backend_t *backend, int *argc, char ***argv, const comm_options_t *options, comm_t **comm)
{
    const char *call = "comm_init";
    LC_REQUIRE(NULL, call, comm);
    *comm = NULL;
    lc_opening_t opening;
    COMM_TRY(lc_opening_prepare(&opening, call, options, backend));
    if (opening.options.backend->prepare && opening.options.ranks > 1)
        return lc_fail(NULL, COMM_ERR_ARGUMENT, call, "options.ranks is %d, but only comm_run starts thread ranks",
                       opening.options.ranks);
    opening.how.argc = argc;
    opening.how.argv = argv;
    return open_here(&opening, comm);
}

int comm_backend_adopt(const comm_backend_t *backend, const void *native, const comm_options_t *options, comm_t **comm)
{
    const char *call = "comm_adopt";
    LC_REQUIRE(NULL, call, comm);
    *comm = NULL;
    LC_REQUIRE(NULL, call, backend);
    lc_opening_t opening;
    COMM_TRY(lc_opening_prepare(&opening, call, options, backend));
    opening.backend_is_default = false;
    opening.how.native = native;
    return open_here(&opening, comm);
}

static int duplicate_channel(comm_t *comm, const char *call, int status, comm_channel_t **channel)
{
    int *members = malloc((size_t)comm->size * sizeof(int));
    if (!members && status == COMM_OK)
        status = lc_out_of_memory(comm, call);
    for (int rank = 0; members && rank < comm->size; rank++)
        members[rank] = rank;
    comm_backend_split_t how = {.members = members, .count = comm->size, .index = comm->rank};
    status = lc_context_agree(comm, call, NULL, 0, 0, status, &how.serial);
    if (status == COMM_OK)
        status = lc_channel_split(comm, call, &how, true, channel);
    free(members);
    if (status == COMM_OK && !*channel)
        return comm->channel ? COMM_ERR_BACKEND : COMM_ERR_UNSUPPORTED;
    return status;
}

int comm_backend_export(comm_t *comm, const comm_backend_t *backend, comm_channel_t **channel)
{
    const char *call = "comm_export";
    LC_REQUIRE(NULL, call, comm);
    LC_REQUIRE(comm, call, backend);
    LC_ENTER(comm);
    if (comm->family->backend.given != backend)
        return lc_fail(comm, COMM_ERR_UNSUPPORTED, call, "the communicator runs on the %s backend, not on %s",
                       comm->family->backend.slots.name, backend->name);
    comm_channel_t *made = NULL;
    COMM_TRY(duplicate_channel(
        comm, call, channel ? COMM_OK : lc_fail(comm, COMM_ERR_ARGUMENT, call, "the place for the result is NULL"),
        &made));
    if (channel)
        *channel = made;
    return COMM_OK;
}

static comm_switch_t inherited(comm_switch_t option, bool parents)
{
    return option != COMM_DEFAULT ? option : parents ? COMM_ON : COMM_OFF;
}

static int prepare_clone(comm_t *comm, const comm_options_t *given, lc_opening_t *opening)
{
    const lc_family_t *family = comm->family;
    const lc_settings_t *parent = &family->settings;
    comm_options_t options;
    COMM_TRY(lc_read_options(comm, "comm_clone", given, &options, sizeof options));
    if (options.backend && options.backend != family->backend.given)
        return lc_fail(comm, COMM_ERR_ARGUMENT, "comm_clone", "a clone can't have another backend");
    options.shm = inherited(options.shm, parent->shm);
    options.loopback = inherited(options.loopback, parent->loopback);
    options.verify = inherited(options.verify, parent->verify);
    options.gpu = inherited(options.gpu, parent->gpu);
    options.device_copy = inherited(options.device_copy, parent->device_copy);
    options.cuda_ipc = inherited(options.cuda_ipc, parent->cuda_ipc);
    options.gpu_aware = inherited(options.gpu_aware, parent->gpu_aware);
    options.force_gpu_aware = inherited(options.force_gpu_aware, parent->force_gpu_aware);
    options.gpu_on_demand = inherited(options.gpu_on_demand, parent->gpu_on_demand);
    options.nccl = inherited(options.nccl, parent->nccl);
    options.stats = inherited(options.stats, parent->stats);
    options.progress = inherited(options.progress, parent->progress);
    options.trace = options.trace ? options.trace : parent->trace;
    COMM_TRY(lc_opening_prepare(opening, "comm_clone", &options, family->backend.given));
    lc_settings_t *settings = &opening->settings;
    if (!options.ranks_per_host) {
        settings->ranks_per_host = parent->ranks_per_host;
        opening->pretended_host = family->hosts.pretended;
    }
    settings->rack = options.rack ? settings->rack : parent->rack;
    settings->timeout = options.timeout > 0 ? settings->timeout : parent->timeout;
    settings->shuffle = options.shuffle ? settings->shuffle : parent->shuffle;
    if (!options.progress_cores)
        settings->progress_cores = parent->progress_cores;
    if (!options.log) {
        settings->log = parent->log;
        settings->log_arg = parent->log_arg;
    }
    opening->registry = family->thread.registry;
    opening->how.rank = family->thread.seat;
    opening->parent = comm;
    opening->chosen_device = lc_gpu_chosen(settings);
    return opening->status;
}

int comm_clone(comm_t *comm, const comm_options_t *options, comm_t **clone)
{
    LC_REQUIRE(NULL, __func__, comm);
    LC_ENTER(comm);
    comm_channel_t *channel = NULL;
    if (!clone)
        return duplicate_channel(comm, __func__, lc_fail(comm, COMM_ERR_ARGUMENT, __func__, "clone is NULL"), &channel);
    *clone = NULL;
    lc_opening_t opening = {0};
    COMM_TRY(duplicate_channel(comm, __func__, prepare_clone(comm, options, &opening), &channel));
    comm_backend_limits_t limits = *lc_backend_limits(comm);
    limits.rank = comm->rank;
    limits.size = comm->size;
    COMM_TRY(lc_family_start(&opening, channel, &limits, clone));
    lc_family_t *family = (*clone)->family;
    family->backend.opener = comm->family->backend.opener;
    family->run = comm->family->run;
    if (family->run) {
        pthread_mutex_lock(&family->run->lock);
        lc_list_append(&family->run->clones, &family->run_link);
        pthread_mutex_unlock(&family->run->lock);
    }
    return COMM_OK;
}
