/* Opening and closing a family, for comm_init, comm_run, comm_clone and adoptions. */
#ifndef LC_OPENING_H
#define LC_OPENING_H

#include "core/family.h"

/* What comm_run keeps for one rank. It lists the rank's clones, so that comm_run can end those that the user's function
 * leaves alive. */
typedef struct lc_run_rank {
    comm_t *root;
    pthread_mutex_t lock; /* guards `clones`, since the rank's other threads may make and end clones too */
    lc_list_t clones;
} lc_run_rank_t;

typedef struct {
    const char *call;
    comm_options_t options; /* a copy of the user's options, in which `backend` is never NULL */
    bool backend_is_default;
    lc_settings_t settings;
    /* The result of reading the options and settings. After a failure, its text stays in comm_error() until the other
     * ranks can be told. */
    int status;
    comm_backend_open_t how;
    lc_registry_t *registry; /* NULL unless ranks are threads */
    int chosen_device;       /* the GPU that the thread had before the backend opened, or -1 */
    comm_t *parent;          /* NULL unless this is a clone */
    /* The number of the host that COMM_RANKS_PER_HOST put the parent's rank on, if a clone inherits that. Otherwise it
     * is -1, and the number is worked out from the rank. */
    int pretended_host;

    /* Opening the family sets these, so that the ranks can decide which of them reports a failure. `failure_is_shared`
     * means that all ranks know of the failure, so that only rank 0 need log it. */
    int rank;
    bool failure_is_shared;
} lc_opening_t;

/* Fills in `opening` from the options and the environment. `backend` is used unless the options name one. This fails
 * only if the backend's vtable is invalid. Other failures are left in `opening->status`, since the ranks must open the
 * backend before they can tell each other of them. */
int lc_opening_prepare(lc_opening_t *opening, const char *call, const comm_options_t *options,
                       const comm_backend_t *backend);

/* Collective. Opens the backend, and makes a family on it. */
int lc_family_open(lc_opening_t *opening, comm_t **comm);

/* Collective. Makes a family on a channel that is already open, and takes over that channel. */
int lc_family_start(lc_opening_t *opening, comm_channel_t *channel, const comm_backend_limits_t *limits, comm_t **comm);

/* Logs one line that counts the handles and the clones that are still alive, if there are any. */
void lc_family_report_handles(const comm_t *root, int clones);

/* Stops the progress thread, and frees the handles that the user left alive. This calls the backend only to withdraw
 * their messages. */
void lc_family_drop_handles(comm_t *root);

/* Ends this rank's part in the family. It calls lc_family_drop_handles, lets the other ranks know that nothing more
 * will come from this one, and finishes the sends that are still queued. */
void lc_family_retire(comm_t *root);

/* Closes the backend's channel, and frees the family. */
void lc_family_close(comm_t *root);

/* These implement comm_init and comm_run. `backend` is the build's default backend. */
int lc_init(const comm_backend_t *backend, int *argc, char ***argv, const comm_options_t *options, comm_t **comm);
int lc_run(const comm_backend_t *backend, int *argc, char ***argv, const comm_options_t *options, comm_main_t rank_main,
           void *arg);

#endif
