/* Ending a family: comm_finalize, the steps that it shares with comm_run, and comm_abort. */
#include "bootstrap/hosts.h"
#include "collective/attach.h"
#include "core/progress_thread.h"
#include "device_attach/attach.h"
#include "lifecycle/opening.h"
#include "path/paths.h"
#include "trace/attach.h"

#include <stdlib.h>
#include <string.h>

void lc_family_report_handles(const comm_t *root, int clones)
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
    if (clones)
        lc_append(text, sizeof text, "%sclone (%d)", used ? ", " : "", clones);
    if (*text)
        lc_log(root, "handles still alive at finalize: %s", text);
}

static void flush_envelopes(comm_t *root)
{
    lc_waiter_t waiter = lc_waiter(root, "comm_finalize");
    while (lc_envelopes_unsent(root->family) && lc_wait_step(&waiter) == COMM_OK)
        ;
}

void lc_family_drop_handles(comm_t *root)
{
    lc_progress_thread_stop(root);
    /* The newest handle is freed first, so that each goes before the handles that it was made from. */
    while (!lc_list_empty(&root->family->handles)) {
        lc_handle_t *handle = LC_CONTAINER(root->family->handles.previous, lc_handle_t, link);
        handle->destroy(handle);
    }
}

void lc_family_retire(comm_t *root)
{
    lc_family_t *family = root->family;
    lc_family_drop_handles(root);
    lc_hosts_announce_end(family);
    if (family->thread.registry && !family->thread.is_clone)
        lc_registry_end(family->thread.registry, family->thread.seat);
    family->watchdog.has_retired = true;
    flush_envelopes(root);
}

void lc_family_close(comm_t *root)
{
    lc_family_t *family = root->family;
    lc_registry_t *registry = family->thread.registry;
    lc_progress_thread_free(root);
    if (family->watchdog.has_retired && root->channel)
        flush_envelopes(root);
    lc_observer_detach(root);
    lc_collectives_detach(root);
    lc_gpu_detach(root);
    lc_hosts_announce_end(family);
    lc_paths_detach(family);
    lc_hosts_leave(family);
    if (registry)
        lc_registry_count_clone(registry, family->thread.is_clone ? -1 : 0);
    lc_family_destroy(family);
    lc_registry_release(registry);
}

int comm_finalize(comm_t *comm)
{
    if (!comm)
        return COMM_OK;
    lc_run_rank_t *run = comm->family->run;
    if (comm != lc_root(comm))
        return lc_fail(comm, COMM_ERR_ARGUMENT, __func__, "this is a split or a team; use comm_free");
    if (run && comm == run->root)
        return lc_fail(comm, COMM_ERR_STATE, __func__, "comm_run ends this communicator itself");
    if (comm->family->threads.is_leading)
        return lc_fail(comm, COMM_ERR_STATE, __func__,
                       "threads are being led, and comm_threads_dismiss must come first");
    if (run) {
        pthread_mutex_lock(&run->lock);
        lc_list_remove(&comm->family->run_link);
        pthread_mutex_unlock(&run->lock);
    }
    lc_progress_thread_stop(comm);
    lc_observer_stop(comm, true);
    lc_observer_conclude(comm, __func__);
    lc_family_report_handles(comm, 0);
    lc_family_retire(comm);
    lc_family_close(comm);
    return COMM_OK;
}

void comm_abort(const comm_t *comm, int exit_code)
{
    LC_ENTER(comm);
    if (comm && comm->observer)
        lc_observe_abort(comm->observer);
    if (comm)
        lc_backend(comm)->abort(lc_root(comm)->channel, exit_code);
    _Exit(exit_code);
}
