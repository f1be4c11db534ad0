/* Opening and closing a family, for comm_init, comm_run, comm_clone and adoptions. */
#ifndef LC_OPENING_H
#define LC_OPENING_H

#include "core/family.h"

/* One rank of comm_run. It knows its clones, so that it can end those that the user's function leaves alive. */
typedef struct lc_run_rank {
    comm_t *root;
    pthread_mutex_t lock; /* other threads make and end clones too */
    lc_list_t clones;
} lc_run_rank_t;

typedef struct {
    const char *call;
    comm_options_t options; /* with the backend filled in */
    bool backend_is_default;
    lc_settings_t settings;
    int status; /* the result of reading the options; a failure stays in comm_error() until all ranks are told */
    comm_backend_open_t how;
    lc_registry_t *registry; /* NULL unless ranks are threads */
    int chosen_device;       /* the GPU that the thread had before the backend opened, or -1 */
    comm_t *parent;          /* NULL unless this is a clone */
    int pretended_host;      /* under COMM_RANKS_PER_HOST, a clone may keep its parent's host number; else -1 */

    /* Opening the family sets these, so that the ranks can decide which of them reports a failure. */
    int rank;
    bool failure_is_shared;
} lc_opening_t;

/* Reads the options before a family is opened. `backend` is used unless the options name one. This fails only if that
 * backend is unusable. Other failures are left in `status`, since the ranks need the backend to tell each other of
 * them. */
int lc_opening_prepare(lc_opening_t *opening, const char *call, const comm_options_t *options,
                       const comm_backend_t *backend);

/* Collective. Opens the backend, and makes a family on it. */
int lc_family_open(lc_opening_t *opening, comm_t **comm);

/* The same on a channel that exists, which it takes over. */
int lc_family_start(lc_opening_t *opening, comm_channel_t *channel, const comm_backend_limits_t *limits, comm_t **comm);

/* Logs one line that counts the handles and the clones that are still alive, if there are any. */
void lc_family_report_handles(const comm_t *root, int clones);

/* Frees the handles that are left. This calls the backend only to withdraw their messages. */
void lc_family_drop_handles(comm_t *root);

/* Frees those handles, lets the other ranks know that nothing more will come, and finishes the queued sends. */
void lc_family_retire(comm_t *root);

/* Closes the backend's channel, and frees the family. */
void lc_family_close(comm_t *root);

/* comm_init and comm_run, given the build's default backend. */
int lc_init(const comm_backend_t *backend, int *argc, char ***argv, const comm_options_t *options, comm_t **comm);
int lc_run(const comm_backend_t *backend, int *argc, char ***argv, const comm_options_t *options, comm_main_t rank_main,
           void *arg);

#endif
