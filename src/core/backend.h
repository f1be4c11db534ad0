/* A family's backend, with a check of which thread calls it, and a count of the transfers that it couldn't withdraw. */
#ifndef LC_CORE_BACKEND_H
#define LC_CORE_BACKEND_H

#include "core/communicator.h"

#include <pthread.h>

typedef struct {
    comm_backend_t slots;        /* a copy, with NULL for the slots that the given vtable is too old to have */
    const comm_backend_t *given; /* the user's vtable, whose address tells backends apart */
    comm_backend_limits_t limits;
    bool matches; /* it has enough tags, and reports lengths, so receives can be posted to it directly */

    bool checks_thread; /* only `opener` may call it, and no warning has been given yet */
    pthread_t opener;

    /* Counts the released transfers whose buffers, the user's or latcomm's, the backend may still use. */
    uint64_t transfers_kept;
    uint64_t buffers_kept; /* counts only those of them whose buffers are the user's */
    uint64_t gave_up_at;   /* when `buffers_kept` last rose */
} lc_backend_t;

void lc_backend_init(lc_backend_t *backend, const comm_backend_t *given, const comm_backend_limits_t *limits);

/* Warns, once, if this thread may not call the backend. Call it only if `checks_thread` is set. */
void lc_backend_check_thread(const comm_t *comm);

/* Whose memory a transfer reads or writes, which decides how it is released while still in flight. */
typedef enum {
    LC_OWN_MEMORY,     /* the library's, which the caller leaks if the backend keeps it */
    LC_USERS_CANCELED, /* the user's, in a receive that the backend can cancel */
    LC_USERS_AWAITED   /* the user's, in a transfer that can't be canceled, and is given a moment to finish */
} lc_buffer_owner_t;

/* Releases a transfer in any state. Returns false if the backend may still use the buffer. */
bool lc_backend_release(lc_family_t *family, comm_transfer_t *transfer, lc_buffer_owner_t owner);

#endif
