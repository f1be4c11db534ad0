/* Opening and closing a family, for comm_init, comm_run and their kin. */
#ifndef LC_OPENING_H
#define LC_OPENING_H

#include "core/family.h"

typedef struct {
    const char *call;
    comm_options_t options; /* with the backend filled in */
    bool backend_is_default;
    lc_settings_t settings;
    int status; /* of reading those, with comm_error(); a failure is told to all ranks */
    comm_backend_open_t how;
    lc_registry_t *registry; /* thread ranks */
    int chosen_device;       /* the GPU that the thread had before the backend opened, or -1 */
    bool is_clone;
    comm_t *parent;     /* a clone's */
    int pretended_host; /* a clone's, unless it pretends anew */
    const int *threads; /* a clone's ranks' places in the registry */

    /* Set by opening, for deciding who reports a failure. */
    int rank;
    bool failure_is_shared;
} lc_opening_t;

/* Fails only if there is no backend to go on with; other failures are left in `status`. */
int lc_opening_prepare(lc_opening_t *opening, const char *call, const comm_options_t *options,
                       const comm_backend_t *backend);

/* Collective. */
int lc_family_open(lc_opening_t *opening, comm_t **comm);

/* The same on a channel that exists, which it takes over. */
int lc_family_start(lc_opening_t *opening, comm_channel_t *channel, const comm_backend_limits_t *limits, comm_t **comm);

/* Frees the handles that are left, and lets the other ranks know that nothing more will come. */
void lc_family_retire(comm_t *root, bool report_handles);

void lc_family_close(comm_t *root);

#endif
