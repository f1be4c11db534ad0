#include "device_link/monitor.h"

#include "base/thread.h"
#include "core/family.h"
#include "core/progress_thread.h"

#include <pthread.h>
#include <stdlib.h>
#include <string.h>

#define INTERVAL (100 * LC_MILLISECOND)

typedef struct lc_monitor {
    pthread_mutex_t lock; /* guards changes to `links`, and the thread's reading of them */
    pthread_cond_t stopping;
    pthread_t thread;
    bool runs, stops;
    lc_list_t links;
    /* Whether each rank of the host has ended, and when the thread last checked, indexed by member of the segment. This
     * saves checking a peer again for each of its links. */
    struct {
        uint64_t looked_at;
        bool is_gone;
    } peers[];
} lc_monitor_t;

static bool has_remote_end(const lc_links_t *links, const lc_device_link_t *link)
{
    return link->direct && link->spec.rank != links->comm->rank;
}

static void look_for_ends(lc_monitor_t *monitor, const lc_links_t *links, uint64_t now)
{
    const lc_family_t *family = links->comm->family;
    for (int i = 0; i < links->count; i++) {
        if (!has_remote_end(links, &links->links[i]))
            continue;
        int rank = lc_global_rank(links->comm, links->links[i].spec.rank), member = lc_member_index(family, rank);
        if (monitor->peers[member].looked_at != now)
            monitor->peers[member].is_gone = lc_peer_is_gone(family, rank);
        monitor->peers[member].looked_at = now;
        if (monitor->peers[member].is_gone)
            comm_store_release(&links->signals.alarms->give_up[i], 1);
    }
}

/* Aborts NCCL if it reports an error, or if one operation has run for too long. The time is measured by counting the
 * monitor's checks rather than by the clock, so that any time for which the process was suspended doesn't count. */
static void look_at_nccl(lc_links_t *links)
{
    uint32_t in_nccl = comm_load_acquire(&links->signals.alarms->in_nccl);
    links->watch.waited = in_nccl == links->watch.in_nccl ? links->watch.waited + INTERVAL : 0;
    links->watch.in_nccl = in_nccl;
    if (in_nccl == 0)
        return;
    lc_nccl_look_for_errors(links->nccl, links->label);
    uint64_t timeout = atomic_load(&links->nccl_timeout);
    /* The operation that connects NCCL has a longer timeout than later ones. If it has just ended, `timeout` may
     * already be the shorter one. So `in_nccl` is read again, to make sure that the operation is still running. */
    if (links->watch.waited > timeout && comm_load_acquire(&links->signals.alarms->in_nccl) == in_nccl)
        lc_nccl_abort(links->nccl, COMM_ERR_TIMEOUT,
                      "%s, route nccl: timed out after %g s; a rank has stopped, or starts its plans and sums in "
                      "another order, which COMM_VERIFY=1 would show",
                      links->label, (double)timeout * 1e-9);
}

static void *watch(void *arg)
{
    lc_monitor_t *monitor = arg;
    pthread_mutex_lock(&monitor->lock);
    while (!monitor->stops) {
        uint64_t now = lc_now(), next = now + INTERVAL;
        LC_LIST_EACH (node, &monitor->links) {
            lc_links_t *links = LC_CONTAINER(node, lc_links_t, watch.link);
            look_for_ends(monitor, links, now);
            if (links->nccl)
                look_at_nccl(links);
        }
        struct timespec deadline = {(time_t)(next / LC_SECOND), (long)(next % LC_SECOND)};
        pthread_cond_timedwait(&monitor->stopping, &monitor->lock, &deadline);
    }
    pthread_mutex_unlock(&monitor->lock);
    return NULL;
}

static lc_monitor_t *make_monitor(const comm_t *comm)
{
    lc_monitor_t *monitor = calloc(1, sizeof *monitor + (size_t)lc_segment(comm)->members * sizeof *monitor->peers);
    if (!monitor)
        return NULL;
    pthread_condattr_t attributes;
    pthread_condattr_init(&attributes);
    pthread_condattr_setclock(&attributes, CLOCK_MONOTONIC);
    pthread_cond_init(&monitor->stopping, &attributes);
    pthread_condattr_destroy(&attributes);
    pthread_mutex_init(&monitor->lock, NULL);
    lc_list_init(&monitor->links);
    return monitor;
}

int lc_monitor_add(lc_links_t *links, const char *call)
{
    lc_gpu_t *gpu = lc_gpu(links->comm);
    lc_monitor_t *monitor = gpu->monitor = gpu->monitor ? gpu->monitor : make_monitor(links->comm);
    if (!monitor)
        return lc_out_of_memory(links->comm, call);
    bool needs_thread = links->nccl;
    for (int i = 0; i < links->count; i++)
        needs_thread |= has_remote_end(links, &links->links[i]);
    if (needs_thread && !monitor->runs) {
        int error = lc_thread_start(&monitor->thread, watch, monitor);
        if (error)
            return lc_fail(links->comm, COMM_ERR_SYSTEM, call, "can't start a thread: %s", strerror(error));
        monitor->runs = true;
    }
    pthread_mutex_lock(&monitor->lock);
    lc_list_append(&monitor->links, &links->watch.link);
    pthread_mutex_unlock(&monitor->lock);
    return COMM_OK;
}

void lc_monitor_remove(lc_links_t *links)
{
    if (lc_list_empty(&links->watch.link))
        return;
    lc_monitor_t *monitor = lc_gpu(links->comm)->monitor;
    pthread_mutex_lock(&monitor->lock);
    lc_list_remove(&links->watch.link);
    pthread_mutex_unlock(&monitor->lock);
}

int lc_monitor_check(const comm_t *comm, const char *call)
{
    lc_monitor_t *monitor = lc_gpu(comm)->monitor;
    if (!monitor)
        return COMM_OK;
    LC_LIST_EACH (node, &monitor->links)
        COMM_TRY(lc_links_check(LC_CONTAINER(node, lc_links_t, watch.link), call));
    return COMM_OK;
}

void lc_monitor_close(lc_gpu_t *gpu)
{
    lc_monitor_t *monitor = gpu->monitor;
    if (!monitor)
        return;
    pthread_mutex_lock(&monitor->lock);
    monitor->stops = true;
    pthread_cond_signal(&monitor->stopping);
    pthread_mutex_unlock(&monitor->lock);
    if (monitor->runs)
        pthread_join(monitor->thread, NULL);
    pthread_cond_destroy(&monitor->stopping);
    pthread_mutex_destroy(&monitor->lock);
    free(monitor);
    gpu->monitor = NULL;
}

int comm_cuda_synchronize(comm_t *comm, comm_stream_t stream)
{
    LC_REQUIRE(NULL, __func__, comm);
    LC_ENTER(comm);
    COMM_TRY(lc_gpu_require(comm, __func__));
    COMM_TRY(lc_gpu_drain(comm, __func__, stream ? stream : cudaStreamLegacy));
    return lc_monitor_check(comm, __func__);
}
