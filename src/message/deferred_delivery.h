/* Under COMM_SHUFFLE or COMM_VERIFY, the buffer of a user's receive is filled with NaN at its start, and gets the
 * message only in the wait for that receive. A solver that reads the buffer too early is then wrong every time, rather
 * than once in a million. */
#ifndef LC_DEFERRED_DELIVERY_H
#define LC_DEFERRED_DELIVERY_H

#include "message/carrying.h"

static inline bool lc_defers_delivery(const comm_t *comm)
{
    return comm->family->settings.shuffle || comm->family->settings.verify;
}

/* Returns the buffer on which to start a message that the user declared on `buffer`. A send keeps `buffer`. A receive
 * gets a hidden buffer, which is allocated in *held, or keeps `buffer` if memory runs out. *held must be NULL before
 * the first call, and the caller frees it. */
comm_buffer_t lc_defer_delivery(const lc_message_t *message, comm_buffer_t buffer, void **held);

/* Copies a received message from the hidden buffer `held` to the user's `buffer`. Call it in the wait for a receive
 * that has succeeded, if `held` isn't NULL. */
void lc_deliver_deferred(const lc_message_t *message, const comm_buffer_t *buffer, const void *held);

#endif
