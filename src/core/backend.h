/* A family's backend, with a check of which thread calls it, and a count of the transfers that it couldn't withdraw. */
#ifndef LC_CORE_BACKEND_H
#define LC_CORE_BACKEND_H

#include "core/communicator.h"

#include <pthread.h>

typedef struct {
    /* A copy of the backend's vtable. Slots that the given vtable is too old to have are NULL. */
    comm_backend_t slots;
    /* The vtable as it was given. Its address identifies the backend. */
    const comm_backend_t *given;
    comm_backend_limits_t limits;
    /* Whether the backend can match messages itself, so that receives can be posted to it without envelopes. That takes
     * enough tags, no limit on a message's size, and `cancel`. Such a backend also reports received lengths. */
    bool matches;

    /* Set if only the thread `opener` may call the backend. It is cleared once another thread has caused a warning. */
    bool checks_thread;
    pthread_t opener;

    /* Counts the transfers that were released unfinished and that the backend couldn't withdraw. It may still use their
     * buffers, which may be the user's or latcomm's. */
    uint64_t transfers_kept;
    uint64_t buffers_kept; /* how many of those transfers have a buffer of the user's */
    uint64_t gave_up_at;   /* the time at which `buffers_kept` last rose */
} lc_backend_t;

void lc_backend_init(lc_backend_t *backend, const comm_backend_t *given, const comm_backend_limits_t *limits);

/* Warns, once, if this thread may not call the backend. Call it only if `checks_thread` is set. */
void lc_backend_check_thread(const comm_t *comm);

/* Whose memory a transfer reads or writes, which decides how it is released while still in flight. */
typedef enum {
    /* The memory is the library's. If the backend can't withdraw the transfer, the caller must never free it. */
    LC_OWN_MEMORY,
    /* The memory is the user's, and the transfer is released without waiting. This is for a receive that the backend
     * can cancel, and for a collective that has failed. */
    LC_USERS_CANCELED,
    /* The memory is the user's, and the transfer can't be canceled. So it is given a moment to finish first. */
    LC_USERS_AWAITED
} lc_buffer_owner_t;

/* Releases a transfer in any state. Returns false if the backend may still use the buffer. */
bool lc_backend_release(lc_family_t *family, comm_transfer_t *transfer, lc_buffer_owner_t owner);

#endif
