/* Under COMM_SHUFFLE and COMM_VERIFY a user's receive is poisoned at its start and filled only in its own wait, so that
 * a solver that reads it early is wrong every time, rather than once in a million. */
#ifndef LC_DEFERRED_DELIVERY_H
#define LC_DEFERRED_DELIVERY_H

#include "message/carrying.h"

static inline bool lc_defers_delivery(const comm_t *comm)
{
    return comm->family->settings.shuffle || comm->family->settings.verify;
}

/* Returns the buffer on which to start a message that the user declared on `buffer`: for a receive, a hidden one. *held
 * starts as NULL, and is the caller's to free. */
comm_buffer_t lc_defer_delivery(const lc_message_t *message, comm_buffer_t buffer, void **held);

/* Copies the hidden buffer to the user's. Call it in the wait of a message that succeeded, if `held` is set. */
void lc_deliver_deferred(const lc_message_t *message, const comm_buffer_t *buffer, const void *held);

#endif
