#include "core/family.h"

#include <stdlib.h>

comm_t *lc_family_create(const comm_backend_t *backend, comm_channel_t *channel, const comm_backend_limits_t *limits)
{
    lc_family_t *family = calloc(1, sizeof *family);
    comm_t *root = calloc(1, sizeof *root);
    if (!family || !root) {
        free(family);
        free(root);
        return NULL;
    }
    *root = (comm_t){.family = family, .rank = limits->rank, .size = limits->size, .channel = channel};
    family->root = root;
    family->caches = lc_caches();
    family->shared.segment.file = -1;
    family->setup.next_context = 1;
    lc_backend_init(&family->backend, backend, limits);
    lc_progress_init(&family->progress);
    lc_watchdog_init(&family->watchdog);
    lc_list_init(&family->handles);
    lc_list_init(&family->run_link);
    lc_list_init(&family->fields.plans);
    return root;
}

void lc_family_destroy(lc_family_t *family)
{
    lc_threads_end(&family->threads);
    if (family->root->channel)
        family->backend.slots.close(family->root->channel);
    lc_watchdog_destroy(&family->watchdog);
    lc_pool_destroy(&family->pool);
    free(family->thread.seats);
    free(family->root->lane_tags);
    free(family->root);
    free(family);
}
