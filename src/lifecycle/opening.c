#include "lifecycle/opening.h"

#include "bootstrap/agree.h"
#include "bootstrap/hosts.h"
#include "collective/attach.h"
#include "core/wait.h"
#include "device_attach/attach.h"
#include "path/paths.h"
#include "trace/attach.h"

#include <stdlib.h>
#include <string.h>

const comm_backend_t *LC_DEFAULT_BACKEND(void);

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

/* Else a program of the single build under mpiexec, or one under another MPI's, would pass for a parallel job. */
static void warn_of_launcher(const lc_opening_t *opening)
{
    const char *size = getenv("OMPI_COMM_WORLD_SIZE");
    size = size ? size : getenv("PMI_SIZE");
    long processes = size ? strtol(size, NULL, 10) : 1;
    if (processes <= 1)
        return;
    char line[LC_ERROR_BYTES] = "";
    lc_append(line, sizeof line,
              "%s: the launcher started %ld processes, but on the %s backend each is a job of its own; build latcomm "
              "with that launcher's MPI",
              opening->call, processes, opening->options.backend->name);
    lc_settings_log(&opening->settings, line);
}

int lc_opening_prepare(lc_opening_t *opening, const char *call, const comm_options_t *options,
                       const comm_backend_t *backend)
{
    *opening = (lc_opening_t){.call = call, .failure_is_shared = true, .pretended_host = -1};
    opening->status = lc_read_options(NULL, call, options, &opening->options, sizeof opening->options);
    opening->backend_is_default = !opening->options.backend && !backend;
    if (!opening->options.backend)
        opening->options.backend = backend ? backend : LC_DEFAULT_BACKEND();
    opening->settings = (lc_settings_t){.log = opening->options.log, .log_arg = opening->options.log_arg};
    COMM_TRY(check_backend(call, opening->options.backend));
    if (opening->status == COMM_OK)
        opening->status = lc_settings_read(NULL, call, &opening->options, &opening->settings);
    opening->how = (comm_backend_open_t){.multithreaded = opening->options.multithreaded, .size = 1};
    return COMM_OK;
}

int lc_family_open(lc_opening_t *opening, comm_t **comm)
{
    char settings_error[LC_ERROR_BYTES] = "";
    lc_append(settings_error, sizeof settings_error, "%s", comm_error());
    opening->failure_is_shared = false;
    opening->how.shared = opening->registry ? lc_registry_backend_state(opening->registry) : NULL;
    /* Some MPIs make a context on device 0 as they start, which would pass for the user's choice. */
    opening->chosen_device = lc_gpu_chosen(&opening->settings);
    comm_channel_t *channel = NULL;
    comm_backend_limits_t limits = {0};
    int status = opening->options.backend->open(&opening->how, &channel, &limits);
    if (status != COMM_OK)
        return lc_fail(NULL, status, opening->call, "%s", comm_error());
    comm_fail(COMM_OK, "%s", settings_error);
    if (limits.rank < 0 || limits.rank >= limits.size || limits.largest_message < 256) {
        opening->options.backend->close(channel);
        return lc_fail(NULL, COMM_ERR_ARGUMENT, opening->call,
                       "the backend gave rank %d of %d and a largest message of %zu bytes", limits.rank, limits.size,
                       limits.largest_message);
    }
    if (opening->backend_is_default && (opening->registry ? limits.rank == 0 : limits.size == 1))
        warn_of_launcher(opening);
    return lc_family_start(opening, channel, &limits, comm);
}

static int join_others(const lc_opening_t *opening, comm_t *root)
{
    const lc_settings_t *settings = &opening->settings;
    lc_agreed_value_t terms[] = {{"COMM_SHM", -1, settings->shm},
                                 {"COMM_LOOPBACK", -1, settings->loopback},
                                 {"COMM_RANKS_PER_HOST", -1, settings->ranks_per_host},
                                 {"COMM_VERIFY", -1, settings->verify},
                                 {"COMM_NCCL", -1, settings->nccl},
                                 {"COMM_STATS", -1, settings->stats},
                                 {"whether COMM_TRACE is set", -1, *settings->trace != 0}};
    int status = opening->status;
    if (status != COMM_OK && strncmp(comm_error(), opening->call, strlen(opening->call)) == 0)
        lc_set_error(root, opening->call, "%s", comm_error() + strlen(opening->call) + strlen(": "));
    COMM_TRY(lc_agree_on(root, opening->call, status, terms, sizeof terms / sizeof *terms));
    root->family->settings.verify = settings->verify; /* it changes the protocol, so only once all agree */
    COMM_TRY(lc_hosts_discover(root, opening->call));
    COMM_TRY(lc_gpu_attach(root, opening->call, opening->chosen_device, opening->is_clone));
    COMM_TRY(lc_collectives_attach(root, opening->call));
    return lc_observer_attach(root, opening->call, opening->parent);
}

int lc_family_start(lc_opening_t *opening, comm_channel_t *channel, const comm_backend_limits_t *limits, comm_t **comm)
{
    const comm_backend_t *backend = opening->options.backend;
    /* Closing is collective among processes, and would hang where the others don't know of the failure. */
    bool may_close_alone = opening->registry || limits->size == 1;
    opening->rank = limits->rank;
    comm_t *root = lc_family_create(backend, channel, limits);
    int status = root ? COMM_OK : lc_out_of_memory(opening->parent, opening->call);
    if (opening->parent) /* a rank without a family has no other way to tell the rest */
        status = lc_agree(opening->parent, opening->call, status);
    if (!root || status != COMM_OK) {
        if (root)
            lc_family_destroy(root->family);
        else if (may_close_alone || opening->parent)
            backend->close(channel);
        return status;
    }
    lc_family_t *family = root->family;
    family->settings = opening->settings;
    family->settings.verify = false;
    family->registry = opening->registry;
    family->thread = opening->how.rank;
    family->leads_thread = !opening->is_clone;
    family->pretended_host = opening->pretended_host >= 0      ? opening->pretended_host
                             : family->settings.ranks_per_host ? root->rank / family->settings.ranks_per_host
                                                               : 0;
    if (opening->is_clone)
        for (int rank = 0; rank < root->size; rank++)
            family->places[rank].thread = opening->threads[rank];
    if (family->registry) {
        lc_registry_hold(family->registry);
        lc_registry_count_clone(family->registry, opening->is_clone);
    }
    status = join_others(opening, root);
    if (status == COMM_OK) {
        *comm = root;
        return COMM_OK;
    }
    char error[LC_ERROR_BYTES] = "";
    lc_append(error, sizeof error, "%s", comm_error());
    opening->failure_is_shared = family->agreed;
    if (family->agreed)
        lc_family_retire(root, false);
    else if (!may_close_alone)
        root->channel = NULL;
    lc_family_close(root);
    return comm_fail(status, "%s", error);
}

static void report_live_handles(const comm_t *root)
{
    enum { MOST_KINDS = 16 };
    const char *kinds[MOST_KINDS];
    int counts[MOST_KINDS] = {0}, used = 0;
    LC_LIST_EACH (node, &root->family->handles) {
        const char *kind = LC_CONTAINER(node, lc_handle_t, link)->kind;
        int i = 0;
        while (i < used && i < MOST_KINDS - 1 && strcmp(kinds[i], kind) != 0)
            i++;
        if (i == used)
            kinds[used++] = kind;
        counts[i]++;
    }
    char text[LC_ERROR_BYTES] = "";
    for (int i = 0; i < used; i++)
        lc_append(text, sizeof text, "%s%s (%d)", i ? ", " : "", kinds[i], counts[i]);
    if (used)
        lc_log(root, "handles still alive at finalize: %s", text);
}

static void flush_envelopes(comm_t *root)
{
    lc_waiter_t waiter = lc_waiter(root, "comm_finalize");
    while (lc_envelopes_unsent(root->family) && lc_wait_step(&waiter) == COMM_OK)
        ;
}

void lc_family_retire(comm_t *root, bool report_handles)
{
    lc_family_t *family = root->family;
    if (report_handles)
        report_live_handles(root);
    /* Newest first, so that each goes before what it was made from. */
    while (!lc_list_empty(&family->handles)) {
        lc_handle_t *handle = LC_CONTAINER(family->handles.previous, lc_handle_t, link);
        handle->destroy(handle);
    }
    lc_hosts_announce_end(family);
    if (family->registry && family->leads_thread)
        lc_registry_end(family->registry, family->thread);
    family->retired = true;
    flush_envelopes(root);
}

void lc_family_close(comm_t *root)
{
    lc_family_t *family = root->family;
    lc_registry_t *registry = family->registry;
    if (family->retired && root->channel)
        flush_envelopes(root);
    lc_observer_detach(root);
    lc_collectives_detach(root);
    lc_gpu_detach(root);
    lc_hosts_announce_end(family);
    lc_hosts_leave(family);
    if (registry)
        lc_registry_count_clone(registry, family->leads_thread ? 0 : -1);
    lc_family_destroy(family);
    lc_registry_release(registry);
}
